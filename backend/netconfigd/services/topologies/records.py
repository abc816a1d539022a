"""What the database knows of topologies, within the slivers' limits and on the record. It runs on the worker."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from netconfig.shared.errors import quote
from netconfig.shared.record import Json
from netconfigd.access import limits
from netconfigd.access.policy import Policy
from netconfigd.engine.fidelity import MAX_GAPS_LISTED, count_of
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Caller, Context, Gap, Owner, Sliver
from netconfigd.services.topologies.documents import Document, key_of
from netconfigd.services.traces import RecordingService
from netconfigd.services.transactions import AuditEvent, Transactions
from netconfigd.store.store import Store
from netconfigd.store.topologies import Topology
from netconfigd.worker import stepping_aside

MAX_CHANGE_BYTES = 32 * limits.MIB

_CHANGES_AUDITED = 5


@dataclass
class TopologyRecords:
    _store: Store
    _transactions: Transactions
    _recordings: RecordingService
    _policy: Policy
    _clock: Clock

    def __post_init__(self) -> None:
        self._rows = self._store.topologies

    def living(self) -> list[tuple[Sliver, Topology]]:
        return [(self._store.sliver(each.sliver_id), each) for each in self._rows.living()]

    def of_owner(self, owner: Owner) -> list[tuple[Sliver, Topology]]:
        sliver = self._store.find_sliver(owner)
        return [(sliver, each) for each in self._rows.of_sliver(sliver)] if sliver else []

    def by_id(self, topology_id: int) -> tuple[Sliver, Topology] | None:
        """Return the topology with its sliver, unless it has ended."""
        topology = self._rows.by_id(topology_id)
        return (self._store.sliver(topology.sliver_id), topology) if topology and not topology.ended_ms else None

    def find(self, owner: Owner, name: str, *, or_ended: bool = False) -> tuple[Sliver, Topology]:
        known = self.of_owner(owner)
        named = [(sliver, each) for sliver, each in known if each.name == name]
        if named and (or_ended or not named[-1][1].ended_ms):
            return named[-1]
        names = ", ".join(each.name for _, each in known if not each.ended_ms)
        advice = (
            f"it has ended ({named[-1][1].ending})" if named else f"yours are {names}" if names else "you have none"
        )
        raise RequestError("topology_not_found", f"no topology {quote(name)} is up: {advice}")

    def contents(self, sliver: Sliver, topology: Topology) -> Document:
        plan, changes, tables = (self._rows.parts(topology, kind) for kind in ("plan", "change", "table"))
        return Document(
            plan.get("", ""), changes=list(map(json.loads, changes.values())), tables=self._store.tables(sliver, tables)
        )

    def check_room(self, owner: Owner, name: str) -> None:
        sliver = self._store.sliver_for(owner)
        self._transactions.check_not_suspended(sliver)
        names = [each.name for each in self._rows.living(sliver)]
        if name in names:
            message = f"your topology {quote(name)} is up already: take it down first, or give another --name"
            raise RequestError("bad_topology", message)
        limits.check_topologies(self._policy.limits(owner), len(names))

    def create(self, context: Context, name: str, document: Document, checked: Json, lifetime: int) -> Topology:
        """Store a new topology. `checked` is the engine's reply to a check of its plan."""
        self.check_room(context.owner, name)
        sliver, now_ms = self._store.sliver_for(context.owner), self._clock()
        sha256, outline = hashlib.sha256(document.plan.encode()).hexdigest(), checked["outline"]
        times = (now_ms, now_ms + lifetime * 1000, now_ms)
        topology = Topology(0, sliver.id, name, document.keeper, document.seed, sha256, outline, 0, 0, *times)
        size = ", ".join(count_of(outline[f"{kind}s"], kind) for kind in ("host", "router", "edge"))
        with self._growing(context, sliver, topology, document.tables, checked) as events:
            self._rows.save_parts(topology, "plan", [("", document.plan)])
            events.append(AuditEvent(sliver.owner, "topology up", name, size))
        return topology

    def change(self, context: Context, topology: Topology, document: Document, checked: Json) -> None:
        with stepping_aside():
            changes = {key_of(change): json.dumps(change, separators=(",", ":")) for change in document.changes}
        sliver = self._store.sliver(topology.sliver_id)
        self._transactions.check_not_suspended(sliver)
        topology.changes += 1
        with self._growing(context, sliver, topology, document.tables, checked) as events:
            self._rows.save_parts(topology, "change", changes.items())
            if self._rows.change_bytes(topology) > MAX_CHANGE_BYTES:
                message = f"a topology's changes may take {MAX_CHANGE_BYTES} bytes: put them in its map instead"
                raise RequestError("limit_exceeded", message)
            if described := checked["described"]:
                events.append(AuditEvent(sliver.owner, "topology changed", topology.name, _summary(described)))

    def refresh(self, context: Context, topology: Topology, lifetime: int) -> None:
        self._transactions.check_not_suspended(self._store.sliver(topology.sliver_id))
        topology.expires_ms = self._clock() + lifetime * 1000
        with self._transactions.audited(context.caller, dry_run=context.dry_run) as events:
            self._rows.save(topology)
            events.append(AuditEvent(context.owner, "topology refreshed", topology.name))

    def checkpoint(self, topology: Topology, survey: Json, gaps: list[Gap]) -> None:
        topology.survey, topology.seen_ms = survey, self._clock()
        topology.gaps = [*topology.gaps, *gaps][-MAX_GAPS_LISTED:]
        with self._store.checkpointing():
            self._rows.save(topology)

    def end(self, caller: Caller | None, sliver: Sliver, topology: Topology, ending: str, *, dry_run: bool) -> None:
        topology.ended_ms, topology.ending = self._clock(), ending
        with self._transactions.audited(caller, dry_run=dry_run, is_removal=True) as events:
            self._rows.retire(topology)
            self._store.save_tables(sliver, {})
            events.append(AuditEvent(sliver.owner, "topology down", topology.name, ending))
        self._recordings.remove_files()

    @contextmanager
    def _growing(
        self, context: Context, sliver: Sliver, topology: Topology, tables: Mapping[str, str], checked: Json
    ) -> Iterator[list[AuditEvent]]:
        """Give a transaction in which the topology is saved with its new size and tables, if there is room."""
        store = self._store
        allowed = self._policy.limits(sliver.owner)
        config = self._policy.config
        # Tables are shared by name, so a name must be that of the content.
        if checked["files"] != tables:
            raise RequestError("bad_topology", "the tables must be those that the options cite, in canonical form")
        recordings = checked["recordings"]
        if not context.dry_run:
            self._recordings.require(sliver.owner, recordings)
        own, added = sum(each.bytes for each in self._rows.living(sliver)), checked["bytes"] - topology.bytes
        limits.check_topology_bytes(allowed, own, added, self._rows.node_bytes(), config.topology_memory)
        topology.bytes = checked["bytes"]
        with self._transactions.audited(context.caller, dry_run=context.dry_run) as events:
            storage, used = store.storage(sliver), store.used_bytes()
            store.save_sliver(sliver, self._policy.account(sliver.owner))
            self._rows.save(topology)
            yield events
            if tables:
                self._rows.save_parts(topology, "table", ((name, "") for name in tables))
                self._rows.save_parts(topology, "recording", ((sha256, "") for sha256 in recordings))
                store.recordings.keep_until(sliver, recordings, 0)
                store.save_tables(sliver, tables)
                limits.check_storage(allowed, storage, store.storage(sliver))
            if store.used_bytes() > used:
                limits.check_node_disk(store.disk_bytes(sliver), store.used_bytes(), config.disk)


def _summary(changes: list[str]) -> str:
    others = len(changes) - _CHANGES_AUDITED
    # A seed of 0 stands for the one that the topology derives, so nobody gave it.
    shown = re.sub(r" (trace-)?seed 0\b", "", "; ".join(changes[:_CHANGES_AUDITED]))
    return shown + (f"; and {others} more" if others > 0 else "")
