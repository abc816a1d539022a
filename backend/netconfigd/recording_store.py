"""The queries on recordings: which sliver has uploaded which, and for how long one that nothing uses is kept."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from netconfigd.model import Sliver

_IS_CITED = (
    "EXISTS (SELECT 1 FROM tables WHERE tables.sliver_id = recordings.sliver_id "
    "AND tables.bytes < 65536 AND instr(content, sha256))"
)


@dataclass(frozen=True)
class Recording:
    sha256: str
    bytes: int
    is_whole: bool
    kept_until_ms: int


class RecordingStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        # Files may be left that no row names. At a start, that is unknown.
        self.has_dropped_rows = True

    def find(self, sliver: Sliver, sha256: str) -> Recording | None:
        query = "SELECT sha256, bytes, is_whole, kept_until_ms FROM recordings WHERE sliver_id = ? AND sha256 = ?"
        row = self._db.execute(query, (sliver.id, sha256)).fetchone()
        return Recording(*row) if row else None

    def save(self, sliver: Sliver, recording: Recording) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO recordings VALUES (?, ?, ?, ?, ?)", (sliver.id, *vars(recording).values())
        )

    def keep_until(self, sliver: Sliver, hashes: Iterable[str], time_ms: int) -> None:
        self._db.executemany(
            "UPDATE recordings SET kept_until_ms = ? WHERE sliver_id = ? AND sha256 = ?",
            ((time_ms, sliver.id, sha256) for sha256 in hashes),
        )

    def use(self, sliver: Sliver) -> tuple[int, int]:
        """Return how many a sliver has, and their bytes."""
        query = "SELECT count(*), total(bytes) FROM recordings WHERE sliver_id = ?"
        count, size = self._db.execute(query, (sliver.id,)).fetchone()
        return count, int(size)

    def node_bytes(self) -> int:
        return int(self._db.execute("SELECT total(bytes) FROM recordings").fetchone()[0])

    def node_memory_bytes(self) -> int:
        query = "SELECT total(trace_memory_bytes) FROM pipes WHERE trace_memory_bytes > 0"
        return int(self._db.execute(query).fetchone()[0])

    def memory_bytes(self, pipe_numbers: range) -> int:
        query = "SELECT total(trace_memory_bytes) FROM pipes WHERE number BETWEEN ? AND ?"
        return int(self._db.execute(query, (pipe_numbers[0], pipe_numbers[-1])).fetchone()[0])

    def all(self) -> list[tuple[int, str, int]]:
        return [tuple(row) for row in self._db.execute("SELECT sliver_id, sha256, bytes FROM recordings")]

    def drop_unused(self, sliver_id: int) -> None:
        query = f"DELETE FROM recordings WHERE sliver_id = ? AND kept_until_ms = 0 AND NOT (is_whole AND {_IS_CITED})"
        self.has_dropped_rows |= self._db.execute(query, (sliver_id,)).rowcount > 0

    def slivers_with_lapsed(self, now_ms: int) -> list[int]:
        query = "SELECT DISTINCT sliver_id FROM recordings WHERE kept_until_ms > 0 AND kept_until_ms <= ?"
        return [row[0] for row in self._db.execute(query, (now_ms,))]

    def drop_lapsed(self, sliver_id: int, now_ms: int) -> None:
        query = "UPDATE recordings SET kept_until_ms = 0 WHERE sliver_id = ? AND kept_until_ms <= ?"
        self._db.execute(query, (sliver_id, now_ms))
        self.drop_unused(sliver_id)
