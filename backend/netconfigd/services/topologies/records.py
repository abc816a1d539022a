"""What the database knows of topologies, within the slivers' limits and on the record. It runs on the worker."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from netconfig.shared import records
from netconfig.shared.errors import quote
from netconfig.shared.protocol import RUN_TOPOLOGY
from netconfig.shared.record import Json, json_fields
from netconfigd.access import limits
from netconfigd.access.policy import Policy
from netconfigd.engine.fidelity import MAX_GAPS_LISTED, count_of
from netconfigd.engine.load import Load
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Caller, Context, Gap, Owner, Sliver
from netconfigd.services.reports import ReportService
from netconfigd.services.topologies.documents import Document, key_of
from netconfigd.services.topologies.report import describe
from netconfigd.services.topologies.results import Results, describe_edges, without_derived_seeds
from netconfigd.services.topologies.run_report import update_report
from netconfigd.services.traces import RecordingService
from netconfigd.services.transactions import AuditEvent, Transactions
from netconfigd.sources import describe_sources, with_sources
from netconfigd.store.store import Store
from netconfigd.store.topologies import Topology
from netconfigd.worker import stepping_aside

MAX_CHANGE_BYTES = 32 * limits.MIB
MAX_HISTORY_BYTES = 2 * limits.MIB

_CHANGES_AUDITED = 5


@dataclass(frozen=True)
class ServerRun:
    """What makes a topology a run: the report of its start, and what its lateness is judged by."""

    report: records.Report
    round_trip_ns: int
    tolerance_ns: int | None


@dataclass
class TopologyRecords:
    _store: Store
    _transactions: Transactions
    _recordings: RecordingService
    _reports: ReportService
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
        if not named and self._policy.mode != "service":
            advice += ", and without the service nothing is kept of one that has ended or expired"
        raise RequestError("topology_not_found", f"no topology {quote(name)} is up: {advice}")

    def contents(self, sliver: Sliver, topology: Topology) -> Document:
        plan, changes, tables = (self._rows.parts(topology, kind) for kind in ("plan", "change", "table"))
        return Document(
            plan.get("", ""), changes=list(map(json.loads, changes.values())), tables=self._store.tables(sliver, tables)
        )

    def check_room(self, owner: Owner, name: str, *, is_run: bool) -> None:
        sliver = self._store.sliver_for(owner)
        self._transactions.check_not_suspended(sliver)
        living = self._rows.living(sliver)
        if any(each.name == name for each in living):
            message = f"your topology {quote(name)} is up already: take it down first, or give another --name"
            raise RequestError("bad_topology", message)
        check = limits.check_server_runs if is_run else limits.check_topologies
        check(self._policy.limits(owner), sum((each.run is not None) == is_run for each in living))

    def create(
        self, context: Context, name: str, document: Document, checked: Json, lifetime: int, run: ServerRun | None
    ) -> Topology:
        """Store a new topology. `checked` is the engine's reply to a check of its plan. A run's is named here."""
        self.check_room(context.owner, name, is_run=run is not None)
        sliver, now_ms = self._store.sliver_for(context.owner), self._clock()
        sha256, outline = hashlib.sha256(document.plan.encode()).hexdigest(), checked["outline"]
        times = (now_ms, now_ms + lifetime * 1000, now_ms)
        topology = Topology(0, sliver.id, name, document.keeper, document.seed, sha256, outline, 0, 0, *times)
        size = ", ".join(count_of(outline[f"{kind}s"], kind) for kind in ("host", "router", "edge"))
        with self._growing(context, sliver, topology, document, checked) as events:
            self._rows.save_parts(topology, "plan", [("", document.plan)])
            if run:
                self._make_run(sliver, topology, run)
            events.append(AuditEvent(sliver.owner, "topology up", topology.name, size))
        return topology

    def _make_run(self, sliver: Sliver, topology: Topology, run: ServerRun) -> None:
        taken = {each.name for each in self._rows.living(sliver)}
        while topology.name in taken:
            run_id = self._store.runs.take_id()
            topology.name = RUN_TOPOLOGY.format(run_id)
        topology.outline |= {"run": run_id, "judged_as_link": [run.round_trip_ns, run.tolerance_ns]}
        report = run.report.replace(run=run_id, link=run.report.link.replace(run=run_id))
        self._rows.save(topology)
        self._rows.save_parts(topology, "run", [("", json.dumps(report.to_dict()))])

    def change(self, context: Context, topology: Topology, document: Document, checked: Json) -> None:
        with stepping_aside():
            changes = {key_of(change): json.dumps(change, separators=(",", ":")) for change in document.changes}
        sliver = self._store.sliver(topology.sliver_id)
        self._transactions.check_not_suspended(sliver)
        topology.changes += 1
        described = [without_derived_seeds(each) for each in checked["described"]]
        history = self._history_entry(topology, max(document.at_unix_ns // 1_000_000, self._clock()), described)
        with self._growing(context, sliver, topology, document, checked) as events:
            self._rows.save_parts(topology, "history", history)
            self._rows.save_parts(topology, "change", changes.items())
            if self._rows.change_bytes(topology) > MAX_CHANGE_BYTES:
                message = f"a topology's changes may take {MAX_CHANGE_BYTES} bytes: put them in its map instead"
                raise RequestError("limit_exceeded", message)
            # Moves come ten times a second, and would push all else out of the log.
            if audited := [each for each in described if not each.startswith("moved ")]:
                events.append(AuditEvent(sliver.owner, "topology changed", topology.name, _summary(audited)))

    @staticmethod
    def _history_entry(topology: Topology, time_ms: int, described: list[str]) -> list[tuple[str, str]]:
        """Return the part that records these changes. Past the history's limit, they are only counted."""
        entry = json.dumps([time_ms, described])
        used = topology.outline.get("history_bytes", 0) + len(entry)
        topology.outline["history_bytes"] = used
        if used <= MAX_HISTORY_BYTES:
            return [(f"{topology.changes:012}", entry)]
        topology.outline["history_omitted"] = topology.outline.get("history_omitted", 0) + len(described)
        return []

    def in_full(self, topology: Topology, described: records.Topology, results: Results) -> records.Topology:
        """Add to a topology's report its edges, its history and its files. `results` are for one that is up."""
        edges = self._edges(topology, results)
        for kept in self._rows.parts(topology, "results").values():
            edges = list(map(records.EdgeResult.from_dict, json.loads(kept)))
        entries = map(json.loads, self._rows.parts(topology, "history").values())
        return described.replace(
            results=edges,
            history=[records.TopologyEvent(time=ms / 1000, change=each) for ms, made in entries for each in made],
            history_omitted=topology.outline.get("history_omitted", 0),
            files=describe_sources(self._files(topology)),
        )

    def run_report(self, topology: Topology, described: records.Topology, results: Results) -> records.Report:
        if (text := self._rows.parts(topology, "run").get("")) is None:
            raise RequestError("link_not_found", "the run has just ended: ask again for its final report")
        report = update_report(
            records.Report.from_dict(json.loads(text)),
            self.in_full(topology, described, []),
            results,
            was_cut_short="was_cut_short" in topology.outline,
        )
        return report.replace(
            tcp=report.tcp and report.tcp.replace(in_use=self._reports.congestion_controls(topology.run))
        )

    def _edges(self, topology: Topology, results: Results) -> list[records.EdgeResult]:
        if not results:
            return []
        contents = self.contents(self._store.sliver(topology.sliver_id), topology)
        with stepping_aside():
            return describe_edges(contents, results) if contents.plan else []

    def _files(self, topology: Topology) -> list[list[str]]:
        return list(json.loads(self._rows.parts(topology, "files").get("", "[]")))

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

    def end(
        self, caller: Caller | None, sliver: Sliver, topology: Topology, ending: str, results: Results, *, dry_run: bool
    ) -> None:
        edges = [] if topology.run else self._edges(topology, results)
        topology.ended_ms, topology.ending = self._clock(), ending
        with self._transactions.audited(caller, dry_run=dry_run, is_removal=True) as events:
            if topology.run:
                self._end_run(sliver, topology, results)
            else:
                self._rows.save_parts(topology, "results", [("", json.dumps(edges, default=json_fields))])
                self._rows.retire(topology)
            self._store.save_tables(sliver, {})
            events.append(AuditEvent(sliver.owner, "topology down", topology.name, ending))
        self._recordings.remove_files()

    def _end_run(self, sliver: Sliver, topology: Topology, results: Results) -> None:
        """Keep its report among those of runs, where a sweep's hundreds push no topology's out."""
        described = describe(topology, sliver.owner, self._policy, [], Load())
        report = self.run_report(topology, described, results)
        if topology.ending != "failed":
            self._store.reports.keep(sliver.owner, report, self._policy.limits(sliver.owner).reports)
        self._rows.delete(topology)

    @contextmanager
    def _growing(
        self, context: Context, sliver: Sliver, topology: Topology, document: Document, checked: Json
    ) -> Iterator[list[AuditEvent]]:
        """Give a transaction in which the topology is saved with its new size and tables, if there is room."""
        store, tables = self._store, document.tables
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
            if document.sources:
                files = with_sources(self._files(topology), document.sources)
                self._rows.save_parts(topology, "files", [("", json.dumps(files))])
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
    return "; ".join(changes[:_CHANGES_AUDITED]) + (f"; and {others} more" if others > 0 else "")
