"""The audit log's queries."""

import json
import re
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import get_args

from netconfig.shared.records import AuditEntry
from netconfigd.model import Action, Caller, Owner, SearchWord, round_up_to_seconds
from netconfigd.store.search import search_test

ACTIONS = (
    *get_args(Action),
    *("profile added", "profile replaced", "profile deleted", "suspended", "resumed"),
    *("account replaced", "sliver forgotten", "backup restored"),
    *("logged in", "token created", "token revoked"),
    *("topology up", "topology changed", "topology refreshed", "topology down"),
    *("entry added", "entry changed", "entry deleted", "entry change failed"),
    *("entries zeroed", "entries enabled", "entries disabled"),
)
ENTRIES_KEPT_PER_SLIVER = 5000
ENTRIES_KEPT = 200_000
MAX_TEXT_CHARACTERS = 1000

# Counting the whole log is too slow for every entry.
_TRIM_EVERY = 1000
_TYPICAL_BYTES = 200
_ALWAYS_KEPT = 100
_BY_SLIVER = "SELECT count(*), sliver_kind, sliver_identity FROM audit GROUP BY 2, 3 ORDER BY 1 DESC"
_SEARCHED = "sliver_identity || ' ' || coalesce(actor, '') || ' ' || action || ' ' || link || ' ' || settings"
# A link is found by whole words, so that "80" and "client 443" both find "client 80,443@10.0.0.1".
_LINK_WORDS = "' ' || lower(replace(replace(replace(link, ',', ' '), '@', ' '), '/', ' ')) || ' '"
# By the field of a filter.
_TESTS = {
    "owner": "sliver_kind = :kind AND sliver_identity = :identity",
    "action": "action = :action",
    "actor": "(lower(actor) = lower(:actor) OR CAST(actor_uid AS TEXT) = :actor)",
    "link": f"NOT EXISTS (SELECT 1 FROM json_each(:link) WHERE NOT instr({_LINK_WORDS}, ' ' || value || ' '))",
    "since_ms": "time_ms >= :since_ms",
    "until_ms": "time_ms < :until_ms",
    "before": "id < :before",
}
_INSERT = (
    "INSERT INTO audit VALUES (NULL, :time_ms, :uid, :pid, :kind, :identity, :action, :link, :settings, :expires_ms, "
    ":ordinal, :token, :actor_uid, coalesce(:actor, (SELECT name FROM accounts WHERE uid = :actor_uid)), :via)"
)


@dataclass(frozen=True, kw_only=True)
class AuditFilter:
    owner: Owner | None
    search: Sequence[SearchWord]
    action: str | None
    actor: str | None
    link: str | None
    since_ms: int | None
    until_ms: int | None
    before: int | None


class AuditStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add(
        self, time_ms: int, caller: Caller | None, owner: Owner, action: str, what: tuple[str, str], expires_ms: int = 0
    ) -> None:
        """Append to the audit log. `what` is the name of a link or profile, and its settings."""
        whose = (owner.kind, owner.identity)
        of_sliver = "sliver_kind = ? AND sliver_identity = ?"
        (last,) = self._db.execute(f"SELECT coalesce(max(ordinal), 0) FROM audit WHERE {of_sliver}", whose).fetchone()
        actor = caller and caller.actor
        values = {
            **vars(owner),
            "time_ms": time_ms,
            "uid": caller and caller.uid,
            "pid": caller and caller.pid,
            "action": action,
            "link": _shortened(what[0]),
            "settings": _shortened(what[1]),
            "expires_ms": expires_ms,
            "ordinal": last + 1,
            "token": caller and caller.token and caller.token.id,
            "actor_uid": actor and actor.uid,
            "actor": actor and ("root" if actor.uid == 0 else actor.name),
            "via": actor and actor.via,
        }
        entry = self._db.execute(_INSERT, values).lastrowid
        self._db.execute(
            f"DELETE FROM audit WHERE {of_sliver} AND ordinal <= ?", (*whose, last + 1 - ENTRIES_KEPT_PER_SLIVER)
        )
        if entry and entry % _TRIM_EVERY == 0:
            self._trim()

    def name_actor(self, uid: int, name: str | None) -> None:
        """Name the entries that were made before the name service had answered for this uid."""
        self._db.execute("UPDATE audit SET actor = ? WHERE actor_uid = ? AND actor IS NULL", (name, uid))

    def _trim(self) -> None:
        """Drop the oldest entries of the slivers that have most, so that a busy few cannot push out everyone's."""
        excess = self._db.execute("SELECT count(*) FROM audit").fetchone()[0] - ENTRIES_KEPT
        for entries, *owner in self._db.execute(_BY_SLIVER).fetchall() if excess > 0 else []:
            if excess > 0 and entries > _ALWAYS_KEPT:
                self.halve(Owner(*owner))
                excess -= entries // 2
        if excess > 0:
            self._db.execute("DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT ?)", (excess,))

    def heaviest(self) -> tuple[int, Owner] | None:
        """Return the sliver with most entries, and roughly their bytes."""
        row = self._db.execute(f"{_BY_SLIVER} LIMIT 1").fetchone()
        return (row[0] * _TYPICAL_BYTES, Owner(row[1], row[2])) if row and row[0] > _ALWAYS_KEPT else None

    def halve(self, owner: Owner) -> None:
        of_sliver = "FROM audit WHERE sliver_kind = ?1 AND sliver_identity = ?2"
        self._db.execute(
            f"DELETE {of_sliver} AND ordinal <= (SELECT (min(ordinal) + max(ordinal)) / 2 {of_sliver})",
            (owner.kind, owner.identity),
        )

    def find(
        self, wanted: AuditFilter, most: int, names: Callable[[Owner], tuple[str, str | None]]
    ) -> list[AuditEntry]:
        """Return the newest entries that fit. `names` gives those of a sliver and of its account."""
        search, words = search_test(wanted.search, _SEARCHED, ("sliver_identity", "actor_uid"))
        values = {**vars(wanted), **(asdict(wanted.owner) if wanted.owner else {}), **words, "most": most}
        if wanted.link is not None:
            values["link"] = json.dumps(sorted(set(re.findall(r"[^\s,@/]+", wanted.link.lower()))))
        tests = [search, *(test for name, test in _TESTS.items() if values[name] is not None)]
        rows = self._db.execute(f"SELECT * FROM audit WHERE {' AND '.join(tests)} ORDER BY id DESC LIMIT :most", values)
        return [_entry(row, *names(Owner(row["sliver_kind"], row["sliver_identity"]))) for row in rows]


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_TEXT_CHARACTERS else text[:MAX_TEXT_CHARACTERS] + "..."


def _entry(row: sqlite3.Row, sliver: str, account: str | None) -> AuditEntry:
    copied = ("id", "actor", "actor_uid", "via", "caller_uid", "caller_pid", "token", "action", "link", "settings")
    return AuditEntry(
        **{name: row[name] for name in copied},
        time=row["time_ms"] // 1000,
        expires=round_up_to_seconds(row["expires_ms"]) or None,
        sliver=sliver,
        account=account,
    )
