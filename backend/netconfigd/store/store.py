"""The queries on slivers, links and what they cite. Those that serve a request touch one sliver's rows, by an index."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, astuple

from netconfig.shared.record import Json
from netconfig.shared.records import Profile
from netconfigd.access.limits import Storage, check_node_tables
from netconfigd.engine.fidelity import FAULT_COUNTERS
from netconfigd.engine.rules import MAX_SLIVER_ID, block
from netconfigd.errors import RequestError
from netconfigd.model import (
    NEVER_MS,
    Account,
    Counters,
    Gap,
    Link,
    LinkKey,
    Owner,
    SearchWord,
    Sliver,
    StoredProfile,
    Suspension,
)
from netconfigd.store import runs as run_store
from netconfigd.store.accounts import AccountStore
from netconfigd.store.audit import AuditStore
from netconfigd.store.link_rows import LinkReader, pipe_columns
from netconfigd.store.paging import Page
from netconfigd.store.recordings import RecordingStore
from netconfigd.store.reports import ReportStore
from netconfigd.store.reserve import Reserve
from netconfigd.store.search import search_test
from netconfigd.store.tokens import TokenStore
from netconfigd.store.topologies import TopologyStore

CHANGES_KEPT = 100

_LINK_BY_KEY = "sliver_id = ? AND scope = ? AND type = ? AND selector = ?"
_LINK_ID = f"(SELECT id FROM links WHERE {_LINK_BY_KEY})"
_IN_USE = (
    "(suspended_ms IS NOT NULL OR id IN "
    "(SELECT sliver_id FROM links UNION SELECT sliver_id FROM profiles UNION SELECT sliver_id FROM runs "
    "UNION SELECT sliver_id FROM recordings UNION SELECT sliver_id FROM topologies))"
)


class Store:
    def __init__(self, connection: sqlite3.Connection, reserve: Reserve | None = None) -> None:
        self._db = connection
        self._links = LinkReader(connection)
        self.reserve = reserve or Reserve()
        self.owners = AccountStore(connection)
        self.audit = AuditStore(connection)
        self.recordings = RecordingStore(connection)
        self.reports = ReportStore(connection)
        self.tokens = TokenStore(connection)
        self.topologies = TopologyStore(connection)
        self.runs = run_store.RunStore(connection)

    @contextmanager
    def transaction(self, *, dry_run: bool = False, is_removal: bool = False) -> Iterator[None]:
        """Make the block's writes durable together, or undo them all. A dry run always undoes them.

        A removal works on a full disk too.
        """
        with self.reserve.drawn_on() if is_removal else nullcontext():
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
                if not dry_run:
                    self._db.execute("COMMIT")
            finally:
                self._db.rollback()

    @contextmanager
    def checkpointing(self) -> Iterator[None]:
        """Give a transaction that waits for no disk. A power cut may undo it, unless a durable one has followed."""
        self._db.execute("PRAGMA synchronous = NORMAL")
        try:
            with self.transaction():
                yield
        finally:
            self._db.execute("PRAGMA synchronous = FULL")

    def used_bytes(self) -> int:
        pages, free, size = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    # Slivers

    def find_sliver(self, owner: Owner) -> Sliver | None:
        row = self._db.execute(
            "SELECT * FROM slivers WHERE kind = ? AND identity = ?", (owner.kind, owner.identity)
        ).fetchone()
        return _sliver(row) if row else None

    def sliver(self, sliver_id: int) -> Sliver:
        return _sliver(self._db.execute("SELECT * FROM slivers WHERE id = ?", (sliver_id,)).fetchone())

    def free_sliver_id(self) -> int:
        """Return an id never used or, once those run out, that of a sliver that holds nothing."""
        (next_id,) = self._db.execute("SELECT coalesce(max(id), 0) + 1 FROM slivers").fetchone()
        if next_id <= MAX_SLIVER_ID:
            return int(next_id)
        row = self._db.execute(f"SELECT id FROM slivers WHERE NOT {_IN_USE}").fetchone()
        if row is None:
            message = f"{MAX_SLIVER_ID} slivers have links or profiles on this node, which is the limit: try later"
            raise RequestError("limit_exceeded", message)
        return int(row["id"])

    def sliver_for(self, owner: Owner) -> Sliver:
        """Return the owner's sliver, or the one that it would get."""
        return self.find_sliver(owner) or Sliver(self.free_sliver_id(), owner)

    def save_sliver(self, sliver: Sliver, account: Account | None = None) -> None:
        suspension = (sliver.suspension.since_ms, sliver.suspension.reason) if sliver.suspension else (None, None)
        self._db.execute(
            "INSERT INTO slivers VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE SET "
            "(kind, identity, suspended_ms, suspended_for, account) = (?2, ?3, ?4, ?5, ?6) "
            "WHERE (kind, identity, suspended_ms, suspended_for, account) IS NOT (?2, ?3, ?4, ?5, ?6)",
            (sliver.id, sliver.owner.kind, sliver.owner.identity, *suspension, account and json.dumps(asdict(account))),
        )

    def accounts(self) -> list[Account]:
        rows = self._db.execute("SELECT account FROM slivers WHERE account IS NOT NULL")
        found = (json.loads(row["account"]) for row in rows)
        return [Account(each["name"], each["uid"], tuple(each["groups"])) for each in found]

    def slivers_in_use(self) -> list[Sliver]:
        return [_sliver(row) for row in self._db.execute(f"SELECT * FROM slivers WHERE {_IN_USE} ORDER BY id")]

    def page_of_slivers_with_links(self, page: Page) -> tuple[int, list[Sliver]]:
        (total,) = self._db.execute("SELECT count(DISTINCT sliver_id) FROM links").fetchone()
        query = "SELECT DISTINCT sliver_id FROM links ORDER BY sliver_id LIMIT ? OFFSET ?"
        return total, [self.sliver(row[0]) for row in self._db.execute(query, (page.limit, page.offset)).fetchall()]

    def slivers_with_expired_links(self, now_ms: int, max_links: int) -> list[Sliver]:
        rows = self._db.execute(
            "SELECT * FROM slivers WHERE id IN (SELECT sliver_id FROM links WHERE expires_ms <= ? LIMIT ?)",
            (now_ms, max_links),
        )
        return [_sliver(row) for row in rows]

    # Links

    def count_links(self, owner: Owner | None = None) -> int:
        whose = "WHERE sliver_id = (SELECT id FROM slivers WHERE kind = ? AND identity = ?)" if owner else ""
        return int(
            self._db.execute(f"SELECT count(*) FROM links {whose}", astuple(owner) if owner else ()).fetchone()[0]
        )

    def find_links(
        self, owner: Owner | None, search: Sequence[SearchWord], ranks: Mapping[int, int], page: Page
    ) -> tuple[int, list[tuple[int, int]]]:
        """Return how many fit, and a page of their slivers' ids and their own.

        `ranks` has a figure for some pipes, by number. The links whose pipes have most come first.
        """
        test, words = search_test(search, "identity || ' ' || type || ' ' || selector", ["identity"])
        values = {"ranks": json.dumps(ranks), **words, **asdict(page), **(asdict(owner) if owner else {})}
        test += " AND kind = :kind AND identity = :identity" if owner else ""
        links = "slivers JOIN links ON sliver_id = slivers.id"
        (total,) = self._db.execute(f"SELECT count(*) FROM {links} WHERE {test}", values).fetchone()
        ranked = (
            "SELECT link_id, total(value) AS rank FROM json_each(:ranks) "
            "CROSS JOIN pipes ON number = CAST(key AS INTEGER) GROUP BY link_id"
        )
        rows = self._db.execute(
            f"SELECT sliver_id, links.id FROM {links} LEFT JOIN ({ranked}) ON link_id = links.id WHERE {test} "
            f"ORDER BY {'coalesce(rank, 0) DESC, ' if ranks else ''}slivers.id, links.id LIMIT :limit OFFSET :offset",
            values,
        )
        return total, [tuple(row) for row in rows]

    def outline(self, sliver: Sliver) -> tuple[list[str], int, list[int]]:
        """Return a sliver's selectors, its number of runs and its pipes' numbers, without reading its links whole."""
        rows = self._db.execute("SELECT selector, scope FROM links WHERE sliver_id = ?", (sliver.id,)).fetchall()
        span = block(sliver)
        pipes = self._db.execute("SELECT number FROM pipes WHERE number BETWEEN ? AND ?", (span[0], span[-1]))
        return [row[0] for row in rows], sum(bool(row[1]) for row in rows), [row[0] for row in pipes]

    def verdict_rows(self, owner: Owner | None) -> list[sqlite3.Row]:
        """Return for each link what its fidelity rests on, as of the last checkpoint."""
        # Stored counters lack whatever is zero or empty.
        found = ", ".join(f"json_extract(counters, '$.{name}')" for name in (*FAULT_COUNTERS, "episodes"))
        has_fault = f"max(coalesce({found}) IS NOT NULL OR json_extract(counters, '$.trace.phase') IS 'missing')"
        return self._db.execute(
            f"SELECT links.id, sliver_id, kind, identity, scope, retired, {has_fault} AS has_fault, "
            "suspended_ms IS NOT NULL OR EXISTS "
            "(SELECT 1 FROM gaps WHERE gaps.sliver_id IS NULL AND gaps.id > last_earlier_gap) OR EXISTS "
            "(SELECT 1 FROM gaps WHERE gaps.sliver_id = slivers.id AND gaps.id > last_earlier_gap) AS has_gap "
            "FROM links JOIN slivers ON sliver_id = slivers.id LEFT JOIN pipes ON link_id = links.id "
            f"{'WHERE kind = :kind AND identity = :identity' if owner else ''} GROUP BY links.id",
            asdict(owner) if owner else {},
        ).fetchall()

    def links(self, sliver: Sliver, ids: Iterable[int] | None = None) -> list[Link]:
        own = [row[0] for row in self._db.execute("SELECT id FROM links WHERE sliver_id = ? ORDER BY id", (sliver.id,))]
        return self._links.read(own if ids is None else sorted(set(ids).intersection(own)))

    def all_links(self) -> Iterator[tuple[Sliver, list[Link]]]:
        """Give each sliver that has links, with them, in one pass over the tables."""
        slivers = self._db.execute("SELECT * FROM slivers WHERE id IN (SELECT sliver_id FROM links) ORDER BY id")
        return zip(map(_sliver, slivers), self._links.read_by_sliver(), strict=True)

    def save_link(self, sliver: Sliver, link: Link) -> None:
        """Insert or update a link. The pipes that it keeps keep their counters."""
        key = _key(sliver, link.key)
        changing = (link.expires_ms, link.counted_since_ms, link.last_earlier_gap)
        self._db.execute(
            "INSERT INTO links VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) "
            "ON CONFLICT (sliver_id, scope, type, selector) DO UPDATE SET "
            "(expires_ms, counted_since_ms, last_earlier_gap, profiles, retired, files) = (?6, ?7, ?8, ?9, ?10, ?11)",
            (*key, link.created_ms, *changing, *map(json.dumps, (link.profiles, link.retired, link.files))),
        )
        (link_id,) = self._db.execute(f"SELECT id FROM links WHERE {_LINK_BY_KEY}", key).fetchone()
        self._links.forget(link_id)
        for (number,) in self._db.execute("SELECT number FROM pipes WHERE link_id = ?", (link_id,)).fetchall():
            if number not in link.pipe_numbers:
                self._db.execute("DELETE FROM pipes WHERE number = ?", (number,))
        for direction, pipe in link.pipes.items():
            values = pipe_columns(pipe.settings)
            names = ", ".join(values)
            marks = ", ".join(f":{name}" for name in values)
            self._db.execute(
                f"INSERT INTO pipes (number, link_id, direction, {names}) VALUES (:number, :link, :direction, {marks}) "
                f"ON CONFLICT (number) DO UPDATE SET ({names}) = ({marks})",
                values | {"number": pipe.number, "link": link_id, "direction": direction},
            )

    def delete_link(self, sliver: Sliver, key: LinkKey) -> None:
        self._db.execute(f"DELETE FROM links WHERE {_LINK_BY_KEY}", _key(sliver, key))

    def next_expiry_ms(self) -> int | None:
        """Return None if the node has no links."""
        expiry: int | None = self._db.execute("SELECT min(expires_ms) FROM links").fetchone()[0]
        return expiry

    def add_change(self, sliver: Sliver, link: Link, time_ms: int, action: str) -> None:
        """Add to a link's history. Of a long one, only the creation and the latest changes are kept."""
        link_id, last = self._db.execute(
            f"SELECT id, (SELECT coalesce(max(ordinal), 0) FROM changes WHERE link_id = id) FROM links "
            f"WHERE {_LINK_BY_KEY}",
            _key(sliver, link.key),
        ).fetchone()
        self._db.execute(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)",
            (link_id, last + 1, time_ms, action, link.settings_text, json.dumps(link.profiles), json.dumps(link.rates)),
        )
        self._db.execute(
            "DELETE FROM changes WHERE link_id = ? AND ordinal BETWEEN 2 AND ?", (link_id, last + 2 - CHANGES_KEPT)
        )

    def changes(self, sliver: Sliver, key: LinkKey) -> list[Json]:
        rows = self._db.execute(f"SELECT * FROM changes WHERE link_id = {_LINK_ID} ORDER BY ordinal", _key(sliver, key))
        return [{**dict(row), **{name: json.loads(row[name]) for name in ("profiles", "rates")}} for row in rows]

    # Profiles

    def storage(self, sliver: Sliver) -> Storage:
        count, size = self._db.execute(
            "SELECT count(*), total(length(definition) + length(tables) + length(summary)) + "
            "(SELECT total(bytes) FROM tables WHERE sliver_id = ?1) FROM profiles WHERE sliver_id = ?1",
            (sliver.id,),
        ).fetchone()
        return Storage(count, int(size))

    def disk_bytes(self, sliver: Sliver) -> int:
        """Return what the sliver's profiles, tables and topologies take in the database."""
        return self.storage(sliver).bytes + self.topologies.part_bytes(sliver)

    def profiles(self, sliver: Sliver) -> list[StoredProfile]:
        return [_profile(row) for row in self._db.execute("SELECT * FROM profiles WHERE sliver_id = ?", (sliver.id,))]

    def find_profile(self, sliver: Sliver, name: str) -> StoredProfile | None:
        row = self._db.execute("SELECT * FROM profiles WHERE sliver_id = ? AND name = ?", (sliver.id, name)).fetchone()
        return _profile(row) if row else None

    def save_profile(self, sliver: Sliver, profile: StoredProfile) -> None:
        texts = map(json.dumps, (profile.definition, profile.tables, profile.summary.to_dict(), profile.recordings))
        self._db.execute("INSERT OR REPLACE INTO profiles VALUES (?, ?, ?, ?, ?, ?)", (sliver.id, profile.name, *texts))

    def delete_profile(self, sliver: Sliver, name: str) -> None:
        self._db.execute("DELETE FROM profiles WHERE sliver_id = ? AND name = ?", (sliver.id, name))

    # Tables

    def tables(self, sliver: Sliver, names: Iterable[str]) -> dict[str, str]:
        """Return the texts of those that the sliver has."""
        query = "SELECT name, content FROM tables WHERE sliver_id = ? AND name = ?"
        return {row["name"]: row["content"] for name in names for row in self._db.execute(query, (sliver.id, name))}

    def save_tables(self, sliver: Sliver, tables: Mapping[str, str]) -> None:
        """Follow any change to the sliver's links or profiles: add the tables given, and drop those no longer cited.

        Raise RequestError, so that the transaction is undone, if the new ones are too much for the node.
        """
        added = self._db.executemany(
            "INSERT OR IGNORE INTO tables VALUES (?, ?, ?, ?)",
            [(sliver.id, name, len(text.encode()), text) for name, text in tables.items()],
        ).rowcount
        self._db.execute(
            "DELETE FROM tables WHERE sliver_id = ?1 AND NOT EXISTS (SELECT 1 FROM links JOIN pipes "
            "ON link_id = links.id WHERE links.sliver_id = ?1 AND instr(table_names, tables.name)) AND NOT EXISTS "
            "(SELECT 1 FROM profiles WHERE profiles.sliver_id = ?1 AND instr(profiles.tables, tables.name)) "
            "AND name NOT IN (SELECT name FROM topology_parts WHERE sliver_id = ?1 AND kind = 'table')",
            (sliver.id,),
        )
        self.recordings.drop_unused(sliver.id)
        if added > 0:
            query = "SELECT total(bytes * (sliver_id = ?)), total(bytes) FROM tables WHERE name GLOB 'table:*'"
            check_node_tables(*map(int, self._db.execute(query, (sliver.id,)).fetchone()))

    # Counters

    def counters(self, pipe_numbers: Iterable[int]) -> dict[int, Counters]:
        """Return the last checkpoints of those pipes that have one."""
        found = {}
        for number in pipe_numbers:
            row = self._db.execute("SELECT counters FROM pipes WHERE number = ?", (number,)).fetchone()
            if row and row["counters"]:
                found[number] = json.loads(row["counters"])
        return found

    def all_counters(self) -> dict[int, str]:
        """Return every checkpoint as its JSON, which is far quicker than reading them."""
        return dict(self._db.execute("SELECT number, counters FROM pipes WHERE counters != '{}'"))

    def save_counters(self, counters: Mapping[int, Counters]) -> None:
        self._db.executemany(
            "UPDATE pipes SET counters = ?1 WHERE number = ?2 AND counters IS NOT ?1",
            ((json.dumps(_without_zeros(values), sort_keys=True), number) for number, values in counters.items()),
        )

    def clear_counters(self, pipe_numbers: Iterable[int]) -> None:
        self._db.executemany("UPDATE pipes SET counters = NULL WHERE number = ?", ((n,) for n in pipe_numbers))

    # The engine, and gaps in its service

    def last_engine(self) -> tuple[str, int] | None:
        """Return the instance that last held the links, and when it was last seen."""
        row = self._db.execute("SELECT instance, seen_ms FROM engine").fetchone()
        return (row["instance"], row["seen_ms"]) if row else None

    def save_engine(self, instance: str, seen_ms: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO engine VALUES (1, ?, ?)", (instance, seen_ms))

    def add_gap(self, gap: Gap, sliver: Sliver | None = None) -> None:
        """Record a gap against one sliver's links or every link, and forget the gaps that count against none."""
        self._db.execute("DELETE FROM gaps WHERE id <= (SELECT min(last_earlier_gap) FROM links)")
        self._db.execute(
            "INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?)", (gap.start_ms, gap.end_ms, sliver and sliver.id, gap.cause)
        )

    def last_gap_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM gaps").fetchone()[0])

    def gaps(self, sliver: Sliver, link: Link) -> list[Gap]:
        rows = self._db.execute(
            "SELECT * FROM gaps WHERE sliver_id IS NULL AND id > ?1 "
            "UNION ALL SELECT * FROM gaps WHERE sliver_id = ?2 AND id > ?1 ORDER BY id",
            (link.last_earlier_gap, sliver.id),
        )
        return [Gap(row["start_ms"], row["end_ms"], row["cause"]) for row in rows]

    # The clock

    def boot_time(self, boot_id: str) -> int | None:
        row = self._db.execute("SELECT time_ms FROM boot WHERE id = ?", (boot_id,)).fetchone()
        return row["time_ms"] if row else None

    def save_boot_time(self, boot_id: str, time_ms: int, step_ms: int) -> None:
        """Move, by a step of the clock, every time from which a length is yet to be measured."""
        self._db.execute("INSERT OR REPLACE INTO boot VALUES (1, ?, ?)", (boot_id, time_ms))
        if step_ms:
            self._links.forget_all()
            self._db.execute("UPDATE links SET expires_ms = expires_ms + ? WHERE expires_ms < ?", (step_ms, NEVER_MS))
            self._db.execute("UPDATE links SET counted_since_ms = counted_since_ms + ?", (step_ms,))
            self._db.execute("UPDATE gaps SET start_ms = start_ms + ?1, end_ms = end_ms + ?1", (step_ms,))
            self._db.execute("UPDATE slivers SET suspended_ms = suspended_ms + ?", (step_ms,))
            self._db.execute("UPDATE changes SET time_ms = time_ms + ?", (step_ms,))
            self._db.execute("UPDATE topologies SET expires_ms = expires_ms + ?1, seen_ms = seen_ms + ?1", (step_ms,))
            self._db.execute("UPDATE engine SET seen_ms = seen_ms + ?", (step_ms,))


def _key(sliver: Sliver, key: LinkKey) -> tuple[int, str, str, str]:
    return sliver.id, "" if key.run is None else str(key.run), key.type, str(key.selector)


def _sliver(row: sqlite3.Row) -> Sliver:
    suspension = None if row["suspended_ms"] is None else Suspension(row["suspended_ms"], row["suspended_for"])
    return Sliver(row["id"], Owner(row["kind"], row["identity"]), suspension)


def _without_zeros(counters: Counters) -> Counters:
    """Leave out the zeros, which a new engine would otherwise have to read, and the tolerance, which it is told."""
    return {
        name: value
        for name, value in counters.items()
        if name != "tolerance_ns" and (any(value.values()) if isinstance(value, dict) else value)
    }


def _profile(row: sqlite3.Row) -> StoredProfile:
    definition, tables, summary = (json.loads(row[column]) for column in ("definition", "tables", "summary"))
    return StoredProfile(row["name"], definition, tables, Profile.from_dict(summary), json.loads(row["recordings"]))
