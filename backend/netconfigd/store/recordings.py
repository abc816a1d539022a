"""The queries on recordings: which sliver has uploaded which, and for how long one that nothing uses is kept."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from netconfigd.model import NEVER_MS, Sliver

_IS_CITED = (
    "sha256 IN (SELECT recording FROM links JOIN pipes ON link_id = links.id "
    "WHERE sliver_id = ?1 AND recording IS NOT NULL "
    "UNION SELECT value FROM profiles, json_each(profiles.recordings) WHERE sliver_id = ?1 "
    "UNION SELECT topology_parts.name FROM topologies JOIN topology_parts ON topology_id = topologies.id "
    "WHERE topologies.sliver_id = ?1 AND kind = 'recording')"
)


@dataclass(frozen=True)
class StoredRecording:
    sha256: str
    bytes: int
    is_whole: bool
    kept_until_ms: int


class RecordingStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        # The sliver and the hash of each row that a transaction has dropped, or would have.
        self.dropped: set[tuple[int, str]] = set()

    def find(self, sliver: Sliver, sha256: str) -> StoredRecording | None:
        query = "SELECT sha256, bytes, is_whole, kept_until_ms FROM recordings WHERE sliver_id = ? AND sha256 = ?"
        row = self._db.execute(query, (sliver.id, sha256)).fetchone()
        return StoredRecording(*row) if row else None

    def save(self, sliver: Sliver, recording: StoredRecording) -> None:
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
        return self._memory_bytes("1")

    def memory_bytes(self, pipe_numbers: range) -> int:
        return self._memory_bytes("number BETWEEN ?1 AND ?2", pipe_numbers[0], pipe_numbers[-1])

    def all(self) -> list[tuple[int, str, int]]:
        return [tuple(row) for row in self._db.execute("SELECT sliver_id, sha256, bytes FROM recordings")]

    def stated_sizes(self, sha256: str) -> dict[int, int]:
        """Return the size that each sliver has stated for it."""
        return dict(map(tuple, self._db.execute("SELECT sliver_id, bytes FROM recordings WHERE sha256 = ?", (sha256,))))

    def kept_for_good(self, sliver: Sliver) -> list[str]:
        query = "SELECT sha256 FROM recordings WHERE sliver_id = ? AND kept_until_ms = ?"
        return [row[0] for row in self._db.execute(query, (sliver.id, NEVER_MS))]

    def drop_unused(self, sliver_id: int) -> None:
        self._drop(sliver_id, f"kept_until_ms = 0 AND NOT (is_whole AND {_IS_CITED})")

    def drop_all(self, sliver_id: int) -> None:
        self._drop(sliver_id, "1")

    def slivers_with_lapsed(self, now_ms: int) -> list[int]:
        query = "SELECT DISTINCT sliver_id FROM recordings WHERE kept_until_ms > 0 AND kept_until_ms <= ?"
        return [row[0] for row in self._db.execute(query, (now_ms,))]

    def drop_lapsed(self, sliver_id: int, now_ms: int) -> None:
        query = "UPDATE recordings SET kept_until_ms = 0 WHERE sliver_id = ? AND kept_until_ms <= ?"
        self._db.execute(query, (sliver_id, now_ms))
        self.drop_unused(sliver_id)

    def _drop(self, sliver_id: int, test: str) -> None:
        found = self._db.execute(
            f"SELECT sliver_id, sha256 FROM recordings WHERE sliver_id = ?1 AND {test}", (sliver_id,)
        )
        rows = list(map(tuple, found))
        self._db.executemany("DELETE FROM recordings WHERE sliver_id = ? AND sha256 = ?", rows)
        self.dropped.update(rows)

    def _memory_bytes(self, test: str, *values: int) -> int:
        own = f"SELECT total(trace_memory_bytes) FROM pipes WHERE trace_memory_bytes > 0 AND {test}"
        played = f"SELECT DISTINCT recording, recording_bytes FROM pipes WHERE recording IS NOT NULL AND {test}"
        return int(self._db.execute(f"SELECT ({own}) + total(recording_bytes) FROM ({played})", values).fetchone()[0])
