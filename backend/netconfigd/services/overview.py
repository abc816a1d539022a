"""Pages of links and rules, a link's recent past, and the node's health: what a dashboard asks for."""

import json
import os
import sqlite3
from bisect import bisect
from dataclasses import dataclass
from itertools import groupby

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.links.pipes import chosen_options
from netconfig.shared.record import Json
from netconfigd import __version__
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine
from netconfigd.engine.emulation import Emulation
from netconfigd.engine.fidelity import has_fault
from netconfigd.engine.rules import BLOCK_SIZE
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Context, Link, Owner, Sliver
from netconfigd.services.admin import AdminService
from netconfigd.services.links import LinkService
from netconfigd.serving import serves
from netconfigd.store.paging import Page, check_sort, read_page
from netconfigd.store.store import Store

MAX_SLIVERS_OF_RULES = 20
MAX_LINES = 2000

_ENGINE_FIELDS = tuple(records.EngineState.field_types())
_ENGINE_DETAILS = ("pid", "interfaces", "pipes", "rules", "taken", "returned", "admin_problems")


@dataclass
class Overview:
    _store: Store
    _engine: Engine
    _emulation: Emulation
    _links: LinkService
    _admin: AdminService
    _policy: Policy
    _clock: Clock

    @serves(ops.ListLinks)
    def links(self, context: Context, request: ops.ListLinks) -> records.LinkPage:
        """List one sliver's links or everyone's: by load if asked, then by sliver, and then in order of creation."""
        check_sort(sort := request.sort)
        search, page = self._policy.read_search(request.search), read_page(request.offset, request.limit)
        ranks = {number: load.rank(sort) for number, load in self._emulation.loads.pipes.items()} if sort else {}
        total, found = self._store.find_links(context.scope, search, ranks, page)
        return records.LinkPage(links=self._by_ids(found), total=total)

    @serves(ops.DigestLinks)
    def digest(self, context: Context, request: ops.DigestLinks) -> records.LinkDigest:
        """Count the degraded links, and describe some standing ones, the degraded first."""
        most = read_page(0, request.limit).limit
        rows = [(self._is_degraded(row), row) for row in self._store.verdict_rows(context.scope)]
        standing = sorted((each for each in rows if not each[1]["scope"]), key=lambda each: not each[0])
        links = self._by_ids(sorted((row["sliver_id"], row["id"]) for _, row in standing[:most]))
        return records.LinkDigest(links=links, total=len(rows), degraded=sum(verdict for verdict, _ in rows))

    @serves(ops.FetchLink)
    def link(self, context: Context, request: ops.FetchLink) -> ops.OneLink:
        sliver, link = self._find(context.owner, request.name)
        return ops.OneLink(link=self._described(sliver, [link])[0])

    @serves(ops.FetchSettings)
    def settings(self, context: Context, request: ops.FetchSettings) -> records.LinkSettings:
        sliver, link = self._find(context.owner, request.name)
        (described,) = self._emulation.describe(sliver, [link])
        tables = self._store.tables(sliver, link.table_names)
        pipes: dict[str, records.PipeChoices] = {}
        for direction, pipe in link.pipes.items():
            cited = {name: tables[name] for name in pipe.settings.table_names}
            options = self._engine.read_options(pipe.settings.options.split(), cited)
            chosen = chosen_options(options, link.round_trip_ns)
            pipes[direction] = records.PipeChoices(options=chosen, loss=options.mean_loss)
        return records.LinkSettings(link=described, pipes=pipes)

    @serves(ops.FetchSeries)
    def series(self, context: Context, request: ops.FetchSeries) -> records.Series:
        sliver, link = self._find(context.owner, request.name)
        now_ms, since_ms = self._clock(), max(1000 * (request.since or 0), link.counted_since_ms)
        times, columns = self._emulation.series.read(now_ms, since_ms, link.pipe_numbers)
        self._add_idle_capacity(link, columns)
        changes = self._store.changes(sliver, link.key)
        starts = [change["time_ms"] / 1000 for change in changes]
        rates = [changes[max(0, bisect(starts, time) - 1)]["rates"] if changes else link.rates for time in times]
        pipes: dict[str, Json] = {
            direction: columns[pipe.number] | {"rate_bps": [each.get(direction) for each in rates]}
            for direction, pipe in link.pipes.items()
        }
        return records.Series(now=now_ms / 1000, times=times, pipes=pipes)

    @serves(ops.ShowNode)
    def node(self, context: Context, request: ops.ShowNode) -> ops.OneNode:
        """Describe the node, as one sliver or the administrator may see it."""
        owner = context.scope
        status, problem = self._admin.engine_state()
        shown = _ENGINE_FIELDS if owner else _ENGINE_FIELDS + _ENGINE_DETAILS
        has_problems = status and (status["problems"] or (not owner and status["admin_problems"]))
        node = records.Node(
            hostname=os.uname().nodename,
            release=__version__,
            kernel=os.uname().release,
            health="down" if status is None else "warning" if has_problems or not status["realtime"] else "ok",
            engine=status and {name: status[name] for name in shown},
            engine_problem=problem,
            links=self._store.count_links(owner),
            use=None if owner else self._admin.node_usage(),
        )
        return ops.OneNode(node=node)

    @serves(ops.ShowRuleset)
    def ruleset(self, context: Context, request: ops.ShowRuleset) -> records.Ruleset:
        """Show what is installed: the administrator's own, the dispatch rules, and a page of the slivers' blocks."""
        page = read_page(request.offset, request.limit)
        total, slivers = self._store.page_of_slivers_with_links(
            Page(page.offset, min(page.limit, MAX_SLIVERS_OF_RULES))
        )
        blocks: list[records.SliverListing] = [
            {
                "sliver": self._policy.name(sliver.owner),
                "account": self._policy.account_name(sliver.owner),
                "rules": _cut(self._links.rule_lines(sliver.owner)),
                "pipes": _cut(self._links.pipe_lines(sliver.owner)),
            }
            for sliver in slivers
        ]
        own = records.Listing(
            rules=_cut(self._engine.show_admin("show")), pipes=_cut(self._engine.show_admin("pipe show"))
        )
        dispatch = self._engine.run([f"show 1-{BLOCK_SIZE - 1}"]).splitlines()
        return records.Ruleset(administrator=own, dispatch=dispatch, slivers=blocks, total=total)

    def _add_idle_capacity(self, link: Link, columns: dict[int, Json]) -> None:
        """Give the latest sample what a trace allows now. Only pipes with traffic are sampled, but a trace plays on."""
        traced = [pipe.number for pipe in link.pipes.values() if pipe.settings.trace]
        if not traced or not self._engine.connected:
            return
        for number, counters in self._emulation.counters(traced).items():
            capacities = columns[number]["capacity_bps"]
            if capacities and capacities[-1] is None:
                capacities[-1] = counters.get("trace", {}).get("rate_bps")

    def _is_degraded(self, row: sqlite3.Row) -> bool:
        """Judge a link by what the database has (counters, ended gaps, suspension), and then by what still lasts."""
        if row["has_fault"] or row["has_gap"] or (row["retired"] != "{}" and has_fault(json.loads(row["retired"]))):
            return True
        return self._emulation.has_lasting_fault(Owner(row["kind"], row["identity"]), is_run=bool(row["scope"]))

    def _by_ids(self, found: list[tuple[int, int]]) -> list[records.OwnedLink]:
        """Describe links, given as pairs of a sliver's id and a link's id."""
        pages = []
        for sliver_id, rows in groupby(found, key=lambda row: row[0]):
            sliver = self._store.sliver(sliver_id)
            ids = [link_id for _, link_id in rows]
            by_id = dict(zip(sorted(ids), self._store.links(sliver, ids), strict=True))
            pages.append((sliver, [by_id[link_id] for link_id in ids]))
        # All are read first, since describing many gives way to other requests.
        return [link for sliver, links in pages for link in self._described(sliver, links)]

    def _described(self, sliver: Sliver, links: list[Link]) -> list[records.OwnedLink]:
        return [
            records.OwnedLink(
                **vars(described),
                sliver=self._policy.name(sliver.owner),
                account=self._policy.account_name(sliver.owner),
                load=self._emulation.loads.of(link.pipe_numbers).describe(),
            )
            for link, described in zip(links, self._emulation.describe(sliver, links), strict=True)
        ]

    def _find(self, owner: Owner, link_id: str) -> tuple[Sliver, Link]:
        if sliver := self._store.find_sliver(owner):
            for link in self._store.links(sliver):
                if link.key.id == link_id:
                    return sliver, link
        raise RequestError("link_not_found", "you have no link with that id: it may have expired, or been deleted")


def _cut(lines: list[str]) -> list[str]:
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], f"... and {len(lines) - MAX_LINES} more lines"]
