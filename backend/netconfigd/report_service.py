"""A link's full report: all that it takes to describe an experiment, and to repeat it."""

import hashlib
import os

from netconfigd import __version__
from netconfigd.clock import Clock
from netconfigd.emulation import Emulation
from netconfigd.errors import RequestError
from netconfigd.fidelity import count_of, degrade
from netconfigd.model import Action, Json, Link, LinkKey, Owner, Run, Sliver
from netconfigd.netlink import bytes_left_behind
from netconfigd.policy import Policy
from netconfigd.run_connections import KeptConnections
from netconfigd.run_processes import count_outliving
from netconfigd.store import Store
from netconfigd.worker import give_way

FORMAT_VERSION = 1


class ReportService:
    def __init__(self, store: Store, emulation: Emulation, policy: Policy, clock: Clock) -> None:
        self._store = store
        self._emulation = emulation
        self._policy = policy
        self._clock = clock
        self._kept_connections = KeptConnections()

    def summaries(self, owner: Owner) -> list[Json]:
        return self._store.reports.summaries(owner)

    def by_id(self, owner: Owner, report_id: int) -> Json:
        return _found(self._store.reports.by_id(owner, report_id), f"kept report {report_id}")

    def by_run(self, owner: Owner, run: int) -> Json:
        living = [(sliver, link) for sliver, link in self._living(owner) if link.key.run == run]
        return self._live(*living[0]) if living else _found(self._store.reports.by_run(owner, run), f"run {run}")

    def by_key(self, owner: Owner, key: LinkKey) -> Json:
        living = [(sliver, link) for sliver, link in self._living(owner) if link.key == key]
        return self._live(*living[0]) if living else _found(self._store.reports.by_key(owner, key), f"link '{key}'")

    def final(self, sliver: Sliver, links: list[Link], end: Action) -> list[Json]:
        ending = {"ended": self._clock() // 1000, "end": end}
        described = self._emulation.describe(sliver, links, ended=True)
        reports = []
        for link, last in zip(links, described, strict=True):
            whole = self._with_loose_ends(link, link.run, last, end) if link.run else last
            reports.append(self._compose(sliver, link, whole) | ending)
            give_way(sliver.owner)
        return reports

    def _with_loose_ends(self, link: Link, run: Run, described: Json, end: Action) -> Json:
        """Add to the last report of a run's link what will now go on without it."""
        now_ms = self._clock()
        if held := sum(pipe["held_packets"] for pipe in described["pipes"].values()):
            reason = f"the link ended with {count_of(held, 'packet')} still on it, which left early"
            described = degrade(described, "cut_short", reason, now_ms)
        elif described["matched"] and (unsent := bytes_left_behind(run.cgroup.id)):
            reason = f"the link ended while TCP still had {count_of(unsent, 'byte')} of the command's to send"
            described = degrade(described, "cut_short", reason, now_ms)
        if end == "finished" and (processes := count_outliving(run)):
            reason = f"{count_of(processes, 'process')} outlived the run, and lost its link"
            described = degrade(described, "outlived_run", reason, now_ms)
        if kept := self._kept_connections.count_used(run, link.key.selector, now_ms - link.created_ms):
            reason = f"{count_of(kept, 'connection')} from an earlier run carried data without this link"
            described = degrade(described, "kept_connection", reason, now_ms)
        return described

    def _living(self, owner: Owner) -> list[tuple[Sliver, Link]]:
        sliver = self._store.find_sliver(owner)
        return [(sliver, link) for link in self._store.links(sliver)] if sliver else []

    def _live(self, sliver: Sliver, link: Link) -> Json:
        return self._compose(sliver, link, self._emulation.describe(sliver, [link])[0])

    def _compose(self, sliver: Sliver, link: Link, described: Json) -> Json:
        changes = self._store.changes(sliver, link.key)
        used = [*(profile for change in changes for profile in change["profiles"]), *link.profiles]
        tables = self._store.tables(sliver, sorted(link.table_names))
        return {
            "format": "netconfig-report",
            "version": FORMAT_VERSION,
            "id": None,
            "release": __version__,
            "engine_release": self._emulation.status.get("release"),
            "kernel": os.uname().release,
            "sliver": self._policy.name(sliver.owner),
            "run": link.key.run,
            "command": self._store.runs.command(link.run) if link.run else None,
            "ended": None,
            "end": None,
            "link": described,
            "profiles": list({tuple(profile.values()): profile for profile in used}.values()),
            "tables": [
                {"name": name, "sha256": hashlib.sha256(text.encode()).hexdigest()} for name, text in tables.items()
            ],
            "changes": [
                {"time": change["time_ms"] // 1000, "action": change["action"], "settings": change["settings"]}
                for change in changes
            ],
            "changes_omitted": changes[-1]["ordinal"] - len(changes) if changes else 0,
        }


def _found(report: Json | None, what: str) -> Json:
    if report is None:
        raise RequestError("link_not_found", f"you have no {what}: 'netconfig report' lists those that are kept")
    return report
