"""The queries on topologies."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from itertools import accumulate

from netconfig.shared.record import Json
from netconfigd.model import Gap, Sliver
from netconfigd.revisions import revision

ENDED_KEPT = 20
# The details of a sliver's ended topologies. The latest's are kept in any case.
MAX_DETAIL_BYTES = 4 * 1024 * 1024

# The kinds of part that outlast their topology.
_DETAILS = "('results', 'history', 'files')"


@dataclass
class Topology:
    """A topology's row. Times are milliseconds since the Unix epoch. `id` is 0 until it is saved."""

    id: int
    sliver_id: int
    name: str
    keeper: str
    seed: int
    plan_sha256: str
    outline: Json
    bytes: int
    changes: int
    created_ms: int
    expires_ms: int
    seen_ms: int
    survey: Json = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    ended_ms: int | None = None
    ending: str | None = None

    @property
    def run(self) -> int | None:
        """The id of the run with a server, if it is the network of one."""
        run: int | None = self.outline.get("run")
        return run

    @property
    def revision(self) -> str:
        return revision((self.keeper, self.created_ms), (self.changes, self.expires_ms))


class TopologyStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def living(self, sliver: Sliver | None = None) -> list[Topology]:
        return self._find(
            "ended_ms IS NULL" + (" AND sliver_id = ?" if sliver else ""), *([sliver.id] if sliver else [])
        )

    def of_sliver(self, sliver: Sliver) -> list[Topology]:
        return self._find("sliver_id = ?", sliver.id)

    def by_id(self, topology_id: int) -> Topology | None:
        return next(iter(self._find("id = ?", topology_id)), None)

    def node_bytes(self) -> int:
        return int(self._db.execute("SELECT total(bytes) FROM topologies WHERE ended_ms IS NULL").fetchone()[0])

    def save(self, topology: Topology) -> None:
        values = vars(topology) | {
            "id": topology.id or None,
            "outline": json.dumps(topology.outline),
            "survey": json.dumps(topology.survey),
            "gaps": json.dumps([astuple(gap) for gap in topology.gaps]),
        }
        names, marks = ", ".join(values), ", ".join(f":{name}" for name in values)
        query = (
            f"INSERT INTO topologies ({names}) VALUES ({marks}) ON CONFLICT (id) DO UPDATE SET ({names}) = ({marks})"
        )
        saved = self._db.execute(query, values)
        topology.id = topology.id or saved.lastrowid or 0

    def save_parts(self, topology: Topology, kind: str, parts: Iterable[tuple[str, str]]) -> None:
        rows = ((topology.id, topology.sliver_id, kind, name, content) for name, content in parts)
        self._db.executemany("INSERT OR REPLACE INTO topology_parts VALUES (?, ?, ?, ?, ?)", rows)

    def parts(self, topology: Topology, kind: str) -> dict[str, str]:
        query = "SELECT name, content FROM topology_parts WHERE topology_id = ? AND kind = ? ORDER BY name"
        return dict(map(tuple, self._db.execute(query, (topology.id, kind))))

    def change_bytes(self, topology: Topology) -> int:
        query = "SELECT total(length(content)) FROM topology_parts WHERE topology_id = ? AND kind = 'change'"
        return int(self._db.execute(query, (topology.id,)).fetchone()[0])

    def part_bytes(self, sliver: Sliver) -> int:
        query = (
            "SELECT total(length(content)) FROM topology_parts "
            "WHERE topology_id IN (SELECT id FROM topologies WHERE sliver_id = ?)"
        )
        return int(self._db.execute(query, (sliver.id,)).fetchone()[0])

    def retire(self, topology: Topology) -> None:
        """Keep only its report, and only the sliver's latest."""
        self.save(topology)
        self._db.execute(f"DELETE FROM topology_parts WHERE topology_id = ? AND kind NOT IN {_DETAILS}", (topology.id,))
        sizes = self._db.execute(
            "SELECT id, (SELECT total(length(content)) FROM topology_parts WHERE topology_id = id) FROM topologies "
            "WHERE sliver_id = ? AND ended_ms IS NOT NULL ORDER BY ended_ms DESC, id DESC",
            (topology.sliver_id,),
        ).fetchall()
        for (older, _), total in zip(sizes, accumulate(size for _, size in sizes), strict=True):
            if total > MAX_DETAIL_BYTES and older != topology.id:
                self._db.execute("DELETE FROM topology_parts WHERE topology_id = ?", (older,))
        self._db.execute(
            "DELETE FROM topologies WHERE id IN (SELECT id FROM topologies WHERE sliver_id = ? "
            "AND ended_ms IS NOT NULL ORDER BY ended_ms DESC, id DESC LIMIT -1 OFFSET ?)",
            (topology.sliver_id, ENDED_KEPT),
        )

    def delete(self, topology: Topology) -> None:
        self._db.execute("DELETE FROM topologies WHERE id = ?", (topology.id,))

    def _find(self, test: str, *values: object) -> list[Topology]:
        found = []
        for row in self._db.execute(f"SELECT * FROM topologies WHERE {test} ORDER BY id", values):
            outline, survey, gaps = (json.loads(row[name]) for name in ("outline", "survey", "gaps"))
            found.append(Topology(**{**row, "outline": outline, "survey": survey, "gaps": [Gap(*gap) for gap in gaps]}))
        return found
