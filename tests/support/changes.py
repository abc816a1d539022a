"""Random changes to users' links, each with what the node must hold after it."""

import random
from dataclasses import dataclass, field

from tests.support.channel import Json, link_fields
from tests.support.holdings import Rule

# In canonical form. They overlap, so that a change renumbers other rules.
LINKS = (
    "client 80",
    "client 80,443",
    "client tcp/80@192.0.2.0/24",
    "client any",
    "server 22",
    "server udp/1000-2000@2001:db8::/32",
    "service 80",
)
_SIDES = (("IN", "OUT"), ("IN", "OUT"), ("IN",), ("OUT",), ("SHARED",))


@dataclass(frozen=True)
class Change:
    uid: int
    op: str
    fields: Json = field(default_factory=dict)
    removes: frozenset[str] = frozenset()
    adds: tuple[Rule, ...] = ()

    def applied_to(self, rules: list[Rule]) -> list[Rule]:
        kept = (rule for rule in rules if rule.uid != self.uid or rule.link not in self.removes)
        return sorted([*kept, *self.adds])


def random_change(chance: random.Random, uids: list[int], rules: list[Rule]) -> Change:
    """One that the backend must accept on a node that holds `rules`."""
    uid = chance.choice(uids)
    existing = sorted({rule.link for rule in rules if rule.uid == uid})
    kinds = {"config": 6, "delete_all": 1} | ({"delete": 4, "refresh": 1, "reset": 1} if existing else {})
    (op,) = chance.choices(list(kinds), list(kinds.values()))
    if op == "delete_all":
        return Change(uid, op, removes=frozenset(existing))
    if op == "config":
        link = chance.choice(LINKS)
        delays = _random_delays(chance)
        words = " ".join(f"{side} delay {delay}ms" for side, delay in delays.items())
        return Change(uid, op, link_fields(f"{link} {words}"), frozenset([link]), _rules(uid, link, delays))
    link = chance.choice(existing)
    return Change(uid, op, link_fields(link), frozenset([link] if op == "delete" else []))


def _random_delays(chance: random.Random) -> dict[str, int]:
    return {side: chance.randrange(1, 10_000) for side in chance.choice(_SIDES)}


def _rules(uid: int, link: str, delays: dict[str, int]) -> tuple[Rule, ...]:
    return tuple(Rule(uid, link, side.lower(), delays.get(side, delays.get("SHARED"))) for side in ("IN", "OUT"))
