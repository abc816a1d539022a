"""The audit log's queries."""

import sqlite3
from dataclasses import dataclass

from netconfigd.model import Caller, Json, Owner

ENTRIES_KEPT_PER_SLIVER = 5000
ENTRIES_KEPT = 200_000
MAX_TEXT_CHARACTERS = 1000

# Counting the whole log is too slow for every entry.
_TRIM_EVERY = 1000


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
        """`what` is the name of a link or profile, and its settings."""
        who, whose = (caller.uid, caller.pid) if caller else (None, None), (owner.kind, owner.identity)
        of_sliver = "sliver_kind = ? AND sliver_identity = ?"
        (last,) = self._db.execute(f"SELECT coalesce(max(ordinal), 0) FROM audit WHERE {of_sliver}", whose).fetchone()
        texts = (text if len(text) <= MAX_TEXT_CHARACTERS else text[:MAX_TEXT_CHARACTERS] + "..." for text in what)
        entry = self._db.execute(
            "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (time_ms, *who, *whose, action, *texts, expires_ms, last + 1),
        ).lastrowid
        self._db.execute(
            f"DELETE FROM audit WHERE {of_sliver} AND ordinal <= ?", (*whose, last + 1 - ENTRIES_KEPT_PER_SLIVER)
        )
        if entry and entry % _TRIM_EVERY == 0:
            self._db.execute(
                "DELETE FROM audit WHERE id <= (SELECT id FROM audit ORDER BY id DESC LIMIT 1 OFFSET ?)",
                (ENTRIES_KEPT,),
            )

    def find(self, wanted: AuditFilter, most: int) -> list[tuple[Owner, Json]]:
        """Return the newest entries that fit."""
        tests: dict[str, object] = {
            "sliver_kind = ?": wanted.owner and wanted.owner.kind,
            "sliver_identity = ?": wanted.owner and wanted.owner.identity,
            "instr(lower(sliver_identity || ' ' || action || ' ' || link || ' ' || settings), lower(?))": wanted.search,
            "action = ?": wanted.action,
            "time_ms >= ?": wanted.since_ms,
            "id < ?": wanted.before,
        }
        used = {test: value for test, value in tests.items() if value is not None}
        rows = self._db.execute(
            f"SELECT * FROM audit WHERE {' AND '.join(used) or 1} ORDER BY id DESC LIMIT ?", (*used.values(), most)
        )
        return [(Owner(row["sliver_kind"], row["sliver_identity"]), _entry(row)) for row in rows]


def _entry(row: sqlite3.Row) -> Json:
    copied = {name: row[name] for name in ("id", "caller_uid", "caller_pid", "action", "link", "settings")}
    return copied | {"time": row["time_ms"] // 1000, "expires": -(-row["expires_ms"] // 1000) or None}
