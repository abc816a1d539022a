"""The queries on runs."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

from netconfigd.engine.rules import MAX_RUN_NUMBER
from netconfigd.errors import RequestError
from netconfigd.linux.cgroups import Cgroup
from netconfigd.model import Guard, Run, Sliver

COLUMNS = (
    "runs.id AS run_id, runs.number AS run_number, cgroup, cgroup_id, pid, started,"
    " guard_pid, guard_started, tolerance_ns"
)


class RunStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add(self, sliver: Sliver, run: Run, command: list[str]) -> Run:
        """Return it with its id and its number."""
        run_id = self.take_id()
        used = {number for (number,) in self._db.execute("SELECT number FROM runs WHERE sliver_id = ?", (sliver.id,))}
        # Numbers go round, since the classifier remembers an ended run's flows for a while.
        candidates = ((run_id - 1 + step) % MAX_RUN_NUMBER + 1 for step in range(MAX_RUN_NUMBER))
        if (number := next((each for each in candidates if each not in used), None)) is None:
            raise RequestError("limit_exceeded", f"you have {len(used)} runs, which is the limit: let some end")
        processes = (run.pid, run.started, json.dumps(command), *(astuple(run.guard) if run.guard else (None, None)))
        self._db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, NULL, ?, ?, ?, ?, ?, ?)",
            (run_id, sliver.id, number, run.cgroup.path, *processes, run.tolerance_ns),
        )
        return replace(run, id=run_id, number=number)

    def take_id(self) -> int:
        """Return an id that no other run has had, or will have. A run with a server has one, but no row here."""
        row = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'runs'").fetchone()
        run_id: int = row["seq"] + 1 if row else 1
        self._db.execute("DELETE FROM sqlite_sequence WHERE name = 'runs'")
        self._db.execute("INSERT INTO sqlite_sequence VALUES ('runs', ?)", (run_id,))
        return run_id

    def save_cgroup(self, run: Run) -> None:
        self._db.execute("UPDATE runs SET cgroup_id = ? WHERE id = ?", (run.cgroup.id, run.id))

    def command(self, run: Run) -> list[str]:
        return list(json.loads(self._db.execute("SELECT command FROM runs WHERE id = ?", (run.id,)).fetchone()[0]))

    def count(self, sliver: Sliver) -> int:
        return int(self._db.execute("SELECT count(*) FROM runs WHERE sliver_id = ?", (sliver.id,)).fetchone()[0])

    def all(self) -> list[tuple[int, Run, bool]]:
        """Return each run, newest first, with its sliver's id and whether it still has its link."""
        rows = self._db.execute(
            f"SELECT {COLUMNS}, sliver_id, EXISTS (SELECT 1 FROM links WHERE links.sliver_id = runs.sliver_id "
            "AND scope = CAST(runs.id AS TEXT)) AS has_link FROM runs ORDER BY runs.id DESC"
        )
        return [(row["sliver_id"], read_run(row[:-2]), bool(row["has_link"])) for row in rows]

    def delete(self, run: Run) -> None:
        self._db.execute("DELETE FROM runs WHERE id = ?", (run.id,))


def read_run(values: Sequence[Any]) -> Run:
    """From those of COLUMNS."""
    run_id, number, cgroup, cgroup_id, pid, started, guard_pid, guard_started, tolerance_ns = values
    guard = Guard(guard_pid, guard_started) if guard_pid else None
    return Run(run_id, number, Cgroup(cgroup, cgroup_id), pid, started, guard, tolerance_ns)
