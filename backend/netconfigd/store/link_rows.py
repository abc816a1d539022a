"""Turns the rows of links and pipes into links, and a pipe's settings into its row."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from netconfig.shared.links.model import PipeSettings, ProfileUse
from netconfigd.model import Link, LinkKey, Pipe
from netconfigd.selector import parse_selector
from netconfigd.store import runs as run_store

# A row for each pipe. They are read by position, since a look-up by name searches the columns.
_LINK_ROWS = (
    "SELECT links.sliver_id, links.id, type, selector, created_ms, expires_ms, counted_since_ms, last_earlier_gap, "
    "profiles, retired, files, direction, pipes.number, options, bandwidth_bps, delay_ns, profile_name, "
    "profile_origin, mean_rate_bps, trace_memory_bytes, recording, recording_bytes, trace, seed, trace_seed, spills, "
    f"table_names, {run_store.COLUMNS} "
    "FROM links LEFT JOIN pipes ON link_id = links.id LEFT JOIN runs ON runs.id = CAST(scope AS INTEGER)"
)
_LINK_COLUMNS = slice(2, 11)
_PIPE_COLUMNS = slice(11, 27)
_MOST_REMEMBERED = 2048
# So few are read in a moment, and are not worth a place in the cache.
_FEW_LINKS = 4


class LinkReader:
    """Reads links, and remembers recent ones, since each change needs all of its sliver's and alters only one.

    Whatever writes a link's row or its pipes' settings must have it forgotten.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._remembered: dict[int, Link] = {}

    def read(self, ids: Sequence[int]) -> list[Link]:
        missing = [link_id for link_id in ids if link_id not in self._remembered]
        query = f"{_LINK_ROWS} WHERE links.id IN (SELECT value FROM json_each(?)) ORDER BY links.id, direction"
        fresh = _links_by_id(self._db.execute(query, (json.dumps(missing),))) if missing else {}
        links = [fresh.get(link_id) or self._remembered[link_id] for link_id in ids]
        # What a transaction reads may yet be undone.
        if len(ids) > _FEW_LINKS and not self._db.in_transaction:
            if len(self._remembered) + len(fresh) > _MOST_REMEMBERED:
                self.forget_all()
            # A run's link changes with the run's row too.
            self._remembered.update((link_id, link) for link_id, link in fresh.items() if not link.run)
        return links

    def read_by_sliver(self) -> Iterator[list[Link]]:
        """Give the links of each sliver that has any, in the order of the slivers' ids."""
        rows = self._db.execute(f"{_LINK_ROWS} ORDER BY links.sliver_id, links.id, direction")
        for _, own_rows in groupby(rows, itemgetter(0)):
            yield list(_links_by_id(own_rows).values())

    def forget(self, link_id: int) -> None:
        self._remembered.pop(link_id, None)

    def forget_all(self) -> None:
        self._remembered.clear()


def _links_by_id(rows: Iterable[sqlite3.Row]) -> dict[int, Link]:
    return {link_id: _link(list(own_rows)) for link_id, own_rows in groupby(rows, itemgetter(1))}


def pipe_columns(settings: PipeSettings) -> dict[str, object]:
    columns = vars(settings) | {
        "profile_name": settings.profile and settings.profile.name,
        "profile_origin": settings.profile and settings.profile.origin,
        "seed": None if settings.seed is None else str(settings.seed),
        "trace_seed": None if settings.trace_seed is None else str(settings.trace_seed),
        "table_names": " ".join(sorted(settings.table_names)),
    }
    del columns["profile"]
    return columns


def _pipe_settings(columns: list[Any]) -> PipeSettings:
    options, bandwidth, delay, name, origin, rate, memory, recording, size, trace, *rest = columns
    seed, trace_seed, spills, table_names = rest
    profile = ProfileUse(name, origin) if name else None
    return PipeSettings(
        *(options, bandwidth, delay, profile, rate, memory, recording, size, trace),
        seed=seed and int(seed),
        trace_seed=trace_seed and int(trace_seed),
        spills=bool(spills),
        table_names=frozenset(table_names.split()),
    )


def _link(rows: Sequence[sqlite3.Row]) -> Link:
    pipes = {}
    for row in rows:
        direction, number, *settings = row[_PIPE_COLUMNS]
        if number is not None:
            pipes[direction] = Pipe(number, _pipe_settings(settings))
    link_type, selector, created, expires, counted_since, last_gap, *texts = rows[0][_LINK_COLUMNS]
    of_run = rows[0][_PIPE_COLUMNS.stop :]
    run = None if of_run[0] is None else run_store.read_run(of_run)
    key = LinkKey(link_type, parse_selector(selector), run.id if run else None)
    profiles, retired, files = map(json.loads, texts)
    return Link(key, pipes, created, expires, counted_since, last_gap, profiles, retired, run, files)
