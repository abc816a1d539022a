"""The audit log's queries."""

import json
import sqlite3
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import get_args

from netconfig.shared.records import AuditEntry
from netconfigd.model import Action, Caller, Owner, round_up_to_seconds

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
# By the field of a filter.
_TESTS = {
    "owner": "sliver_kind = :kind AND sliver_identity = :identity",
    "search": "(instr(lower(sliver_identity || ' ' || action || ' ' || link || ' ' || settings), lower(:search)) "
    "OR sliver_identity IN (SELECT value FROM json_each(:uids)))",
    "action": "action = :action",
    "since_ms": "time_ms >= :since_ms",
    "before": "id < :before",
}


@dataclass(frozen=True)
class AuditFilter:
    owner: Owner | None = None
    search: str | None = None
    action: str | None = None
    since_ms: int | None = None
    before: int | None = None


class AuditStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add(
        self, time_ms: int, caller: Caller | None, owner: Owner, action: str, what: tuple[str, str], expires_ms: int = 0
    ) -> None:
        """Append to the audit log. `what` is the name of a link or profile, and its settings."""
        who, whose = (caller.uid, caller.pid) if caller else (None, None), (owner.kind, owner.identity)
        of_sliver = "sliver_kind = ? AND sliver_identity = ?"
        (last,) = self._db.execute(f"SELECT coalesce(max(ordinal), 0) FROM audit WHERE {of_sliver}", whose).fetchone()
        texts = (text if len(text) <= MAX_TEXT_CHARACTERS else text[:MAX_TEXT_CHARACTERS] + "..." for text in what)
        entry = self._db.execute(
            "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (time_ms, *who, *whose, action, *texts, expires_ms, last + 1, caller and caller.token and caller.token.id),
        ).lastrowid
        self._db.execute(
            f"DELETE FROM audit WHERE {of_sliver} AND ordinal <= ?", (*whose, last + 1 - ENTRIES_KEPT_PER_SLIVER)
        )
        if entry and entry % _TRIM_EVERY == 0:
            self._trim()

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
        self, wanted: AuditFilter, uids: list[str], most: int, name_of: Callable[[Owner], str]
    ) -> list[AuditEntry]:
        """Return the newest entries that fit. Those of `uids` fit any search."""
        values = {**vars(wanted), **(asdict(wanted.owner) if wanted.owner else {}), "uids": json.dumps(uids)}
        tests = [test for name, test in _TESTS.items() if values[name] is not None]
        rows = self._db.execute(
            f"SELECT * FROM audit WHERE {' AND '.join(tests) or 1} ORDER BY id DESC LIMIT :most",
            values | {"most": most},
        )
        return [_entry(row, name_of(Owner(row["sliver_kind"], row["sliver_identity"]))) for row in rows]


def _entry(row: sqlite3.Row, sliver: str) -> AuditEntry:
    copied = {name: row[name] for name in ("id", "caller_uid", "caller_pid", "token", "action", "link", "settings")}
    return AuditEntry(
        **copied, time=row["time_ms"] // 1000, expires=round_up_to_seconds(row["expires_ms"]) or None, sliver=sliver
    )
