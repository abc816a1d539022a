"""A link's full report: all that it takes to describe an experiment, and to repeat it."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.records import REPORT_FORMAT, REPORT_VERSION
from netconfig.shared.sockets import tcp_settings
from netconfigd import __version__
from netconfigd.access.policy import Policy
from netconfigd.engine.emulation import Emulation
from netconfigd.engine.fidelity import count_of, degrade
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.linux.netlink import bytes_left_behind
from netconfigd.model import Action, Context, Link, LinkKey, Owner, Run, Sliver, link_key
from netconfigd.services.run_connections import KeptConnections
from netconfigd.services.run_processes import count_outliving
from netconfigd.serving import serves
from netconfigd.sources import describe_sources
from netconfigd.store.store import Store
from netconfigd.worker import give_way

# The kernel's limit for a congestion control.
_MAX_NAME_CHARACTERS = 16


class ReportService:
    def __init__(self, store: Store, emulation: Emulation, policy: Policy, clock: Clock) -> None:
        self._store = store
        self._emulation = emulation
        self._policy = policy
        self._clock = clock
        self._kept_connections = KeptConnections()
        self._congestion_controls: dict[int, list[str]] = {}

    @serves(ops.ListReports)
    def summaries(self, context: Context, request: ops.ListReports) -> ops.Reports:
        return ops.Reports(reports=self._store.reports.summaries(context.owner))

    @serves(ops.FetchReport)
    def fetch(self, context: Context, request: ops.FetchReport) -> ops.OneReport:
        if request.id is not None:
            report = _found(self._store.reports.by_id(context.owner, request.id), f"kept report {request.id}")
        elif request.run is not None:
            report = self.by_run(context.owner, request.run)
        else:
            report = self._by_key(context.owner, link_key(request.type, request.selector))
        return ops.OneReport(report=report)

    def by_run(self, owner: Owner, run: int) -> records.Report:
        living = [(sliver, link) for sliver, link in self._living(owner) if link.key.run == run]
        return self._live(*living[0]) if living else _found(self._store.reports.by_run(owner, run), f"run {run}")

    def _by_key(self, owner: Owner, key: LinkKey) -> records.Report:
        living = [(sliver, link) for sliver, link in self._living(owner) if link.key == key]
        return self._live(*living[0]) if living else _found(self._store.reports.by_key(owner, key), f"link '{key}'")

    def final(self, sliver: Sliver, links: list[Link], end: Action) -> list[records.Report]:
        ended = self._clock() // 1000
        described = self._emulation.describe(sliver, links, ended=True)
        reports = []
        for link, last in zip(links, described, strict=True):
            if link.run:
                self._add_loose_ends(link, link.run, last, end)
            reports.append(self._compose(sliver, link, last).replace(ended=ended, end=end))
            give_way(sliver.owner)
        return reports

    def _add_loose_ends(self, link: Link, run: Run, described: records.Link, end: Action) -> None:
        """Add to the last report of a run's link what will now go on without it."""
        now_ms = self._clock()
        if held := sum(pipe.held_packets for pipe in described.pipes.values()):
            reason = f"the link ended with {count_of(held, 'packet')} still on it, which left early"
            degrade(described, "cut_short", reason, now_ms)
        elif described.matched and (unsent := bytes_left_behind(run.cgroup.id)):
            reason = f"the link ended while TCP still had {count_of(unsent, 'byte')} of the command's to send"
            degrade(described, "cut_short", reason, now_ms)
        if end == "finished" and (processes := count_outliving(run)):
            reason = f"{count_of(processes, 'process')} outlived the run, and lost its link"
            degrade(described, "outlived_run", reason, now_ms)
        if kept := self._kept_connections.count_used(run, link.key.selector, now_ms - link.created_ms):
            reason = f"{count_of(kept, 'connection')} from an earlier run carried data without this link"
            degrade(described, "kept_connection", reason, now_ms)

    def _living(self, owner: Owner) -> list[tuple[Sliver, Link]]:
        sliver = self._store.find_sliver(owner)
        return [(sliver, link) for link in self._store.links(sliver)] if sliver else []

    def _live(self, sliver: Sliver, link: Link) -> records.Report:
        return self._compose(sliver, link, self._emulation.describe(sliver, [link])[0])

    def _compose(self, sliver: Sliver, link: Link, described: records.Link) -> records.Report:
        changes = self._store.changes(sliver, link.key)
        used = [*(profile for change in changes for profile in change["profiles"]), *link.profiles]
        tables = self._store.tables(sliver, sorted(link.table_names))
        # A sliver that is known by its interface has a network namespace of its own, which we do not see.
        has_own_stack = self._policy.known_by(sliver.owner)[0] == "interface"
        return self.compose(sliver.owner, replace(link, profiles=used), described, tables).replace(
            command=self._store.runs.command(link.run) if link.run else None,
            tcp=None if has_own_stack else describe_tcp(tcp_settings(), self.congestion_controls(link.key.run)),
            changes=[
                records.LinkEvent(time=change["time_ms"] // 1000, action=change["action"], settings=change["settings"])
                for change in changes
            ],
            changes_omitted=changes[-1]["ordinal"] - len(changes) if changes else 0,
        )

    def compose(self, owner: Owner, link: Link, described: records.Link, tables: dict[str, str]) -> records.Report:
        """Return all that a report says of the link itself, without its history or its command."""
        profiles = {tuple(each.values()): records.ProfileHash.from_dict(each) for each in link.profiles}
        return records.Report(
            format=REPORT_FORMAT,
            version=REPORT_VERSION,
            id=None,
            release=__version__,
            engine_release=self._emulation.status.get("release"),
            kernel=os.uname().release,
            sliver=self._policy.name(owner),
            run=link.key.run,
            command=None,
            ended=None,
            end=None,
            link=described,
            profiles=list(profiles.values()),
            tables={name: hashlib.sha256(text.encode()).hexdigest() for name, text in tables.items()},
            files=describe_sources(link.files),
            contents=records.Contents(tables=tables, recordings=dict.fromkeys(sorted(link.recordings))),
            changes=[],
            changes_omitted=0,
            mode=self._policy.mode,
        )

    @contextmanager
    def having_seen(self, run: int, congestion_controls: list[str]) -> Iterator[None]:
        """Have the reports of a run that are made within the block name these."""
        names = sorted({name[:_MAX_NAME_CHARACTERS] for name in congestion_controls})
        self._congestion_controls[run] = names
        try:
            yield
        finally:
            self._congestion_controls.pop(run, None)

    def congestion_controls(self, run: int | None) -> list[str]:
        return self._congestion_controls.get(run or 0, [])


def describe_tcp(sysctls: dict[str, str], in_use: Sequence[str] = ()) -> records.TcpSettings:
    default = sysctls.get("net.ipv4.tcp_congestion_control")
    return records.TcpSettings(congestion_control=default, in_use=list(in_use), sysctls=sysctls)


def _found(report: records.Report | None, what: str) -> records.Report:
    if report is None:
        raise RequestError("link_not_found", f"you have no {what}: 'netconfig report' lists those that are kept")
    return report
