"""Every query on the database. Those that serve a request go by an index, and touch one sliver's rows."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from netconfig.resolve.model import PipeSettings, ProfileUse
from netconfigd.errors import RequestError
from netconfigd.limits import check_table_limits
from netconfigd.model import (
    Caller,
    Counters,
    Gap,
    Link,
    LinkKey,
    Owner,
    Pipe,
    Sliver,
    StoredProfile,
)
from netconfigd.rules import MAX_SLIVER_ID
from netconfigd.selector import parse_selector

AUDIT_ENTRIES_KEPT = 100_000

_LINK_BY_KEY = "sliver_id = ? AND scope = '' AND type = ? AND selector = ?"


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    @contextmanager
    def transaction(self, *, dry_run: bool = False) -> Iterator[None]:
        """Make the block's writes durable together, or undo them all. A dry run always undoes them."""
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            if not dry_run:
                self._db.execute("COMMIT")
        finally:
            self._db.rollback()

    # Slivers

    def find_sliver(self, owner: Owner) -> Sliver | None:
        row = self._db.execute(
            "SELECT id FROM slivers WHERE kind = ? AND identity = ?", (owner.kind, owner.identity)
        ).fetchone()
        return Sliver(row["id"], owner) if row else None

    def free_sliver_id(self) -> int:
        """Return an id never used or, once those run out, that of a sliver with no links and no profiles."""
        (next_id,) = self._db.execute("SELECT coalesce(max(id), 0) + 1 FROM slivers").fetchone()
        if next_id <= MAX_SLIVER_ID:
            return int(next_id)
        row = self._db.execute(
            "SELECT id FROM slivers WHERE id NOT IN (SELECT sliver_id FROM links UNION SELECT sliver_id FROM profiles)"
        ).fetchone()
        if row is None:
            message = f"{MAX_SLIVER_ID} slivers have links or profiles on this node, which is the limit: try later"
            raise RequestError("limit_exceeded", message)
        return int(row["id"])

    def sliver_for(self, owner: Owner) -> Sliver:
        """Return the owner's sliver, or the one that it would get."""
        return self.find_sliver(owner) or Sliver(self.free_sliver_id(), owner)

    def save_sliver(self, sliver: Sliver) -> None:
        self._db.execute(
            "INSERT INTO slivers VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, identity = excluded.identity",
            (sliver.id, sliver.owner.kind, sliver.owner.identity),
        )

    def slivers_with_links(self) -> list[Sliver]:
        rows = self._db.execute("SELECT * FROM slivers WHERE id IN (SELECT sliver_id FROM links) ORDER BY id")
        return [_sliver(row) for row in rows]

    def slivers_with_expired_links(self, now_ms: int, max_links: int) -> list[Sliver]:
        rows = self._db.execute(
            "SELECT * FROM slivers WHERE id IN (SELECT sliver_id FROM links WHERE expires_ms <= ? LIMIT ?)",
            (now_ms, max_links),
        )
        return [_sliver(row) for row in rows]

    # Links

    def links(self, sliver: Sliver) -> list[Link]:
        rows = self._db.execute(
            "SELECT * FROM links LEFT JOIN pipes ON link_id = links.id WHERE sliver_id = ? AND scope = '' "
            "ORDER BY links.id, direction",
            (sliver.id,),
        )
        links: dict[int, Link] = {}
        for row in rows:
            if row["id"] not in links:
                links[row["id"]] = _link_without_pipes(row)
            if row["number"] is not None:
                links[row["id"]].pipes[row["direction"]] = _pipe(row)
        return list(links.values())

    def save_link(self, sliver: Sliver, link: Link) -> None:
        """Insert or update a link. The pipes that it keeps keep their counters."""
        key = _key(sliver, link.key)
        self._db.execute(
            "INSERT INTO links (sliver_id, type, selector, created_ms, expires_ms, counted_since_ms, last_earlier_gap) "
            "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (sliver_id, scope, type, selector) DO UPDATE SET "
            "expires_ms = excluded.expires_ms, counted_since_ms = excluded.counted_since_ms, "
            "last_earlier_gap = excluded.last_earlier_gap",
            (*key, link.created_ms, link.expires_ms, link.counted_since_ms, link.last_earlier_gap),
        )
        (link_id,) = self._db.execute(f"SELECT id FROM links WHERE {_LINK_BY_KEY}", key).fetchone()
        for (number,) in self._db.execute("SELECT number FROM pipes WHERE link_id = ?", (link_id,)).fetchall():
            if number not in link.pipe_numbers:
                self._db.execute("DELETE FROM pipes WHERE number = ?", (number,))
        for direction, pipe in link.pipes.items():
            settings = pipe.settings
            profile = (settings.profile.name, settings.profile.origin) if settings.profile else (None, None)
            self._db.execute(
                "INSERT INTO pipes VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?) ON CONFLICT (number) DO UPDATE SET "
                "options = excluded.options, bandwidth_bps = excluded.bandwidth_bps, delay_ns = excluded.delay_ns, "
                "profile_name = excluded.profile_name, profile_origin = excluded.profile_origin, "
                "mean_rate_bps = excluded.mean_rate_bps",
                (
                    pipe.number,
                    link_id,
                    direction,
                    settings.options,
                    settings.bandwidth_bps,
                    settings.delay_ns,
                    *profile,
                    settings.mean_rate_bps,
                ),
            )

    def delete_link(self, sliver: Sliver, key: LinkKey) -> None:
        self._db.execute(f"DELETE FROM links WHERE {_LINK_BY_KEY}", _key(sliver, key))

    def next_expiry_ms(self) -> int | None:
        """Return None if the node has no links."""
        expiry: int | None = self._db.execute("SELECT min(expires_ms) FROM links").fetchone()[0]
        return expiry

    # Profiles

    def profiles(self, sliver: Sliver) -> list[StoredProfile]:
        return [_profile(row) for row in self._db.execute("SELECT * FROM profiles WHERE sliver_id = ?", (sliver.id,))]

    def find_profile(self, sliver: Sliver, name: str) -> StoredProfile | None:
        row = self._db.execute("SELECT * FROM profiles WHERE sliver_id = ? AND name = ?", (sliver.id, name)).fetchone()
        return _profile(row) if row else None

    def save_profile(self, sliver: Sliver, profile: StoredProfile) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO profiles VALUES (?, ?, ?, ?, ?)",
            (sliver.id, profile.name, *map(json.dumps, (profile.definition, profile.tables, profile.summary))),
        )

    def delete_profile(self, sliver: Sliver, name: str) -> None:
        self._db.execute("DELETE FROM profiles WHERE sliver_id = ? AND name = ?", (sliver.id, name))

    # Tables

    def tables(self, sliver: Sliver, names: Iterable[str]) -> dict[str, str]:
        """Return the texts of those that the sliver has."""
        query = "SELECT name, content FROM tables WHERE sliver_id = ? AND name = ?"
        return {row["name"]: row["content"] for name in names for row in self._db.execute(query, (sliver.id, name))}

    def save_tables(self, sliver: Sliver, tables: Mapping[str, str]) -> None:
        """Follow any change to the sliver's links or profiles: add the tables given, and drop those no longer cited.

        Raise RequestError, so that the transaction is undone, if the new ones are too much.
        """
        added = self._db.executemany(
            "INSERT OR IGNORE INTO tables VALUES (?, ?, ?, ?)",
            [(sliver.id, name, len(text.encode()), text) for name, text in tables.items()],
        ).rowcount
        self._db.execute(
            "DELETE FROM tables WHERE sliver_id = ?1 AND NOT EXISTS (SELECT 1 FROM links JOIN pipes "
            "ON link_id = links.id WHERE links.sliver_id = ?1 AND instr(options, tables.name)) AND NOT EXISTS "
            "(SELECT 1 FROM profiles WHERE profiles.sliver_id = ?1 AND instr(profiles.tables, tables.name))",
            (sliver.id,),
        )
        if added > 0:
            count, size = self._db.execute(
                "SELECT count(*), total(bytes) FROM tables WHERE sliver_id = ?", (sliver.id,)
            ).fetchone()
            (node_size,) = self._db.execute("SELECT total(bytes) FROM tables WHERE name GLOB 'table:*'").fetchone()
            check_table_limits(count, int(size), int(node_size))

    # Counters

    def counters(self, pipe_numbers: Iterable[int]) -> dict[int, Counters]:
        """Return the last checkpoints of those pipes that have one."""
        found = {}
        for number in pipe_numbers:
            row = self._db.execute("SELECT counters FROM pipes WHERE number = ?", (number,)).fetchone()
            if row and row["counters"]:
                found[number] = json.loads(row["counters"])
        return found

    def save_counters(self, counters: Mapping[int, Counters]) -> None:
        self._db.executemany(
            "UPDATE pipes SET counters = ?1 WHERE number = ?2 AND counters IS NOT ?1",
            ((json.dumps(values, sort_keys=True), number) for number, values in counters.items()),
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

    def add_gap(self, start_ms: int, end_ms: int) -> None:
        """Record a gap against every link, and forget the gaps that count against none."""
        self._db.execute("DELETE FROM gaps WHERE id <= (SELECT min(last_earlier_gap) FROM links)")
        self._db.execute("INSERT INTO gaps (start_ms, end_ms) VALUES (?, ?)", (start_ms, end_ms))

    def last_gap_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM gaps").fetchone()[0])

    def gaps(self, link: Link) -> list[Gap]:
        rows = self._db.execute("SELECT * FROM gaps WHERE id > ? ORDER BY id", (link.last_earlier_gap,))
        return [Gap(row["start_ms"], row["end_ms"]) for row in rows]

    # The audit log

    def add_audit_entry(self, time_ms: int, caller: Caller | None, owner: Owner, action: str, link: Link) -> None:
        self._audit(time_ms, caller, owner, (action, str(link.key), link.settings_text, link.expires_ms))

    def add_profile_audit_entry(
        self, time_ms: int, caller: Caller, owner: Owner, action: str, name: str, settings: str
    ) -> None:
        self._audit(time_ms, caller, owner, (action, name, settings, 0))

    def _audit(self, time_ms: int, caller: Caller | None, owner: Owner, what: tuple[str, str, str, int]) -> None:
        who = (caller.uid, caller.pid) if caller else (None, None)
        cursor = self._db.execute(
            "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (time_ms, *who, owner.kind, owner.identity, *what),
        )
        self._db.execute("DELETE FROM audit WHERE id <= ? - ?", (cursor.lastrowid, AUDIT_ENTRIES_KEPT))


def _key(sliver: Sliver, key: LinkKey) -> tuple[int, str, str]:
    return sliver.id, key.type, str(key.selector)


def _sliver(row: sqlite3.Row) -> Sliver:
    return Sliver(row["id"], Owner(row["kind"], row["identity"]))


def _link_without_pipes(row: sqlite3.Row) -> Link:
    return Link(
        key=LinkKey(row["type"], parse_selector(row["selector"])),
        pipes={},
        created_ms=row["created_ms"],
        expires_ms=row["expires_ms"],
        counted_since_ms=row["counted_since_ms"],
        last_earlier_gap=row["last_earlier_gap"],
    )


def _pipe(row: sqlite3.Row) -> Pipe:
    profile = ProfileUse(row["profile_name"], row["profile_origin"]) if row["profile_name"] else None
    settings = PipeSettings(row["options"], row["bandwidth_bps"], row["delay_ns"], profile, row["mean_rate_bps"])
    return Pipe(row["number"], settings)


def _profile(row: sqlite3.Row) -> StoredProfile:
    return StoredProfile(row["name"], *(json.loads(row[column]) for column in ("definition", "tables", "summary")))
