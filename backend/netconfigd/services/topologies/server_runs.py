"""Runs with a server at the far end of their link. Each is a topology, which ends with the command that keeps it."""

from functools import partial

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.links.pipes import ResolvedLink
from netconfig.shared.protocol import ETHERNET_MTU
from netconfigd.core import Core
from netconfigd.engine.link_state import describe_link
from netconfigd.model import NEVER_MS, Context, Link, Pipe, Sliver, link_key
from netconfigd.services.links import describe_change
from netconfigd.services.reports import describe_tcp
from netconfigd.services.topologies.documents import Document, read_document
from netconfigd.services.topologies.emulation import TopologyEmulation
from netconfigd.services.topologies.records import ServerRun
from netconfigd.services.topologies.run_report import plan_of
from netconfigd.services.topologies.service import TopologyService
from netconfigd.serving import serves
from netconfigd.sources import with_sources
from netconfigd.store.topologies import Topology


class ServerRuns:
    def __init__(self, core: Core, topologies: TopologyService, emulation: TopologyEmulation) -> None:
        self._core = core
        self._records = core.topologies
        self._worker = core.worker
        self._topologies = topologies
        self._emulation = emulation

    @serves(ops.StartServerRun)
    async def start(self, context: Context, request: ops.StartServerRun) -> ops.ServerRunStarted:
        owner = context.owner
        keeper = read_document({"keeper": request.keeper}, "keeper").keeper
        resolved, run = await self._worker.run_for(owner, partial(self._draft, context, request))
        document = Document(plan_of(resolved.pipes), keeper, tables=resolved.tables)
        lifetime = self._core.policy.limits(owner).max_lifetime
        topology = await self._topologies.bring_up(context, "", document, lifetime, run)
        link = run.report.link.replace(run=topology.run)
        change = self._core.setup.with_forecast(context, resolved, describe_change(context, "created", [link], []))
        mtu = min((options.mtu for options in resolved.parsed.values()), default=ETHERNET_MTU)
        return ops.ServerRunStarted(**vars(change), run=topology.run, mtu=mtu, mode=self._core.policy.mode)

    @serves(ops.ShowServerRun)
    async def show(self, context: Context, request: ops.ShowServerRun) -> ops.OneReport:
        if (found := await self._find(context, request.run)) is None:
            return await self._kept(context, request.run)
        sliver, topology = found
        described = await self._topologies.describe(sliver, topology)
        results = await self._emulation.results(topology)
        job = partial(self._records.run_report, topology, described, results)
        return ops.OneReport(report=await self._worker.run_for(context.owner, job))

    @serves(ops.FinishServerRun)
    async def finish(self, context: Context, request: ops.FinishServerRun) -> ops.OneReport:
        """End a run, unless it has ended, and return its final report."""
        if found := await self._find(context, request.run):
            async with self._emulation.holding(found[1].id, context.owner) as (sliver, topology):
                if request.was_cut_short:
                    topology.outline["was_cut_short"] = True
                with self._core.reports.having_seen(request.run, request.congestion_controls):
                    await self._emulation.end(context.caller, sliver, topology, "finished", False)
        return await self._kept(context, request.run)

    def _draft(self, context: Context, request: ops.StartServerRun) -> tuple[ResolvedLink, ServerRun]:
        """Work out the link, and the report that it starts with."""
        setup, now_ms = self._core.setup, self._core.clock()
        resolved = setup.resolve(context.owner, request)
        files = with_sources([], resolved.sources)
        pipes = {direction: Pipe(0, settings) for direction, settings in resolved.pipes.items()}
        link = Link(link_key("client", "any"), pipes, now_ms, NEVER_MS, now_ms, 0, resolved.profiles, files=files)
        tolerance_ns = setup.tolerance_ns(request.tolerance)
        described = describe_link(link, {}, []).replace(expires=None, tolerance_ns=tolerance_ns)
        created = records.LinkEvent(time=now_ms // 1000, action="created", settings=link.settings_text)
        settings = dict(each.partition("=")[::2] for each in request.tcp_settings)
        report = self._core.reports.compose(context.owner, link, described, resolved.tables).replace(
            command=request.command, server=request.server, changes=[created], tcp=describe_tcp(settings)
        )
        return resolved, ServerRun(report, link.round_trip_ns, tolerance_ns)

    async def _find(self, context: Context, run: int) -> tuple[Sliver, Topology] | None:
        own = await self._worker.run_for(context.owner, partial(self._records.of_owner, context.owner))
        return next((found for found in own if found[1].run == run and not found[1].ended_ms), None)

    async def _kept(self, context: Context, run: int) -> ops.OneReport:
        job = partial(self._core.reports.by_run, context.owner, run)
        return ops.OneReport(report=await self._worker.run_for(context.owner, job))
