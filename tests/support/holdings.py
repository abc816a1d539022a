"""What the database and the engine each hold, read apart and in one form, so that they can be compared."""

import re
import sqlite3
from contextlib import closing
from typing import NamedTuple

from tests.support.node import Node


class Rule(NamedTuple):
    """One direction of a uid's link. Tests give each pipe a delay of its own, by which it is known."""

    uid: int
    link: str
    direction: str
    delay_ms: int | None  # None where the direction is not emulated


_LINKS = """
SELECT identity, type || ' ' || selector, side.column1, delay_ns / 1000000
FROM links JOIN slivers ON slivers.id = sliver_id JOIN (VALUES ('in'), ('out')) AS side
LEFT JOIN pipes ON link_id = links.id AND direction IN (side.column1, 'shared')
"""
_RULE = re.compile(r"\d+ (?:pipe (\d+)|allow) ip from any to any (in|out) .*sliver (\d+)(?: accepting)? // (.*)")


def in_database(node: Node) -> list[Rule]:
    with closing(sqlite3.connect(f"file:{node.state_dir}/netconfig.db?mode=ro", uri=True)) as database:
        return sorted(Rule(int(uid), *rest) for uid, *rest in database.execute(_LINKS))


def in_engine(node: Node) -> list[Rule]:
    """Also checks that the engine holds nothing besides what these rules need."""
    uids = {sliver: int(uid) for sliver, uid in re.findall(r"(\d+) .*uid (\d+)", _listing(node, "sliver list"))}
    delays = dict(re.findall(r"^(\d+):.* (\d+) ms burst", _listing(node, "pipe show"), re.MULTILINE))
    listed = _listing(node, "list")
    found = _RULE.findall(listed)
    assert len(found) == listed.count(" // "), f"a rule has a form that this test does not know:\n{listed}"
    assert set(delays) == {pipe for pipe, *_ in found if pipe}, "the engine's pipes are not those that its rules name"
    assert set(uids) == {sliver for _, _, sliver, _ in found}, "the engine's slivers are not those that have rules"
    assert len(_listing(node, "table 1 list").splitlines()) == len(uids), "the dispatch table differs from the slivers"
    return sorted(
        Rule(uids[sliver], link, direction, int(delays[pipe]) if pipe else None)
        for pipe, direction, sliver, link in found
    )


def _listing(node: Node, command: str) -> str:
    return str(node.ask_engine("run", ruleset="slivers", commands=[command])["output"])
