"""A link's full report: all that it takes to describe an experiment, and to repeat it."""

import hashlib
import os

from netconfigd import __version__
from netconfigd.clock import Clock
from netconfigd.emulation import Emulation
from netconfigd.errors import RequestError
from netconfigd.model import Action, Json, Link, LinkKey, Owner, Sliver
from netconfigd.netlink import bytes_left_behind
from netconfigd.policy import Policy
from netconfigd.report import cut_short
from netconfigd.store import Store

FORMAT_VERSION = 1


class ReportService:
    def __init__(self, store: Store, emulation: Emulation, policy: Policy, clock: Clock) -> None:
        self._store = store
        self._emulation = emulation
        self._policy = policy
        self._clock = clock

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
        return [
            self._compose(sliver, link, cut_short(last, bytes_left_behind(link.run.cgroup.id)) if link.run else last)
            | ending
            for link, last in zip(links, described, strict=True)
        ]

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
