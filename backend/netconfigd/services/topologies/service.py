"""What a sliver can do with its topologies. Each operation is all or nothing, and durable when it returns."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfigd.core import Core
from netconfigd.engine.client import EngineDownError, TopologyStalledError
from netconfigd.engine.fidelity import count_of
from netconfigd.engine.load import Load
from netconfigd.errors import RequestError
from netconfigd.linux.descriptors import families
from netconfigd.model import Context, Sliver
from netconfigd.revisions import check_revision
from netconfigd.services.topologies.documents import Document, check_name, read_document
from netconfigd.services.topologies.emulation import TopologyEmulation
from netconfigd.services.topologies.records import ServerRun
from netconfigd.services.topologies.report import describe
from netconfigd.serving import serves
from netconfigd.store.topologies import Topology
from netconfigd.worker import Result

_STALLED = "this topology's thread did not answer, so {}: try again, or take the topology down"


class TopologyService:
    def __init__(self, core: Core, emulation: TopologyEmulation) -> None:
        self._core = core
        self._records = core.topologies
        self._worker = core.worker
        self._emulation = emulation

    @serves(ops.ListTopologies)
    async def listing(self, context: Context, request: ops.ListTopologies) -> ops.Topologies:
        find = self._records.living if context.is_whole_node else partial(self._records.of_owner, context.owner)
        return ops.Topologies(topologies=[await self.describe(*found) for found in await self._run(context, find)])

    @serves(ops.ShowTopology)
    async def show(self, context: Context, request: ops.ShowTopology) -> ops.OneTopology:
        sliver, topology = await self._find(context, request.name, or_ended=True)
        described = await self.describe(sliver, topology, with_loads=True)
        return ops.OneTopology(
            topology=await self._in_full(context, topology, described) if request.in_full else described
        )

    @serves(ops.FetchPlan)
    async def plan(self, context: Context, request: ops.FetchPlan) -> ops.Plan:
        sliver, topology = await self._find(context, request.name)
        contents = await self._run(context, lambda: self._records.contents(sliver, topology))
        return ops.Plan(plan=contents.plan, changes=contents.changes, keeper=topology.keeper)

    @serves(ops.FindKeeper)
    async def keeper(self, context: Context, request: ops.FindKeeper) -> ops.Keeper:
        _, topology = await self._find(context, request.name)
        return ops.Keeper(keeper=topology.keeper)

    @serves(ops.FindPath)
    async def path(self, context: Context, request: ops.FindPath) -> ops.FoundPath:
        _, topology = await self._find(context, request.name)
        ends = {"from": request.source, "to": request.destination}
        return ops.FoundPath(path=(await self._emulation.engine.call("path", None, id=topology.id, **ends))["path"])

    @serves(ops.AttachTopology)
    async def attach(self, context: Context, request: ops.AttachTopology) -> ops.Done:
        # A run's keeper starts before its topology has a name.
        own = await self._run(context, partial(self._records.of_owner, context.owner))
        name = next((each.name for _, each in own if each.keeper == request.keeper), request.name)
        async with self._holding(context, name) as (_, topology):
            _check_is_same(topology, request.keeper)
            self._emulation.attach(topology, *_descriptors(context))
        return ops.Done()

    @serves(ops.RefreshTopology)
    async def refresh(self, context: Context, request: ops.RefreshTopology) -> ops.OneTopology:
        async with self._holding(context, request.name) as (sliver, topology):
            _check_revision(request, topology)
            lifetime = self._core.policy.lifetime(context.owner, request.lifetime)
            await self._run(context, lambda: self._records.refresh(context, topology, lifetime))
            return ops.OneTopology(topology=await self.describe(sliver, topology))

    @serves(ops.EndTopology)
    async def down(self, context: Context, request: ops.EndTopology) -> ops.OneTopology:
        async with self._holding(context, request.name) as (sliver, topology):
            _check_revision(request, topology)
            await self._emulation.end(context.caller, sliver, topology, "down", context.dry_run)
            return ops.OneTopology(
                topology=await self._in_full(context, topology, await self.describe(sliver, topology))
            )

    @serves(ops.CaptureEdge)
    async def capture(self, context: Context, request: ops.CaptureEdge) -> ops.Captured:
        captures = self._core.captures
        try:
            _, topology = await self._find(context, request.name)
        except RequestError:
            await self._run(context, partial(captures.forget, context.owner, request.id))
            raise
        fetch = await self._run(context, partial(captures.admit, context.owner, (topology.id, request.edge), request))
        reply = await self._emulation.engine.call("capture", id=topology.id, edge=request.edge, order=fetch.order)
        return fetch.reply(f"topology {topology.name}, edge {request.edge}", reply["pipes"])

    @serves(ops.ChangeTopology)
    async def change(self, context: Context, request: ops.ChangeTopology) -> ops.TopologyChanged:
        async with self._holding(context, request.name) as (_, topology):
            return ops.TopologyChanged(late_ns=await self._change(context, request, topology))

    @serves(ops.StartTopology)
    async def up(self, context: Context, request: ops.StartTopology) -> ops.OneTopology:
        name = check_name(request.name)
        document = read_document(request.document, "plan", "keeper", "seed", "tables", "sources")
        lifetime = self._core.policy.lifetime(context.owner, request.lifetime)
        topology = await self.bring_up(context, name, document, lifetime, None)
        if context.dry_run:
            fleet = self._core.policy.config.fleet
            described = describe(topology, context.owner, self._core.policy, [], Load())
            return ops.OneTopology(topology=described, machine=fleet.name if fleet else None)
        return ops.OneTopology(topology=await self.describe(*await self._find(context, name, or_ended=True)))

    async def bring_up(
        self, context: Context, name: str, document: Document, lifetime: int, run: ServerRun | None
    ) -> Topology:
        owner = context.owner
        descriptors = () if context.dry_run else _descriptors(context)
        await self._run(context, lambda: self._records.check_room(owner, name, is_run=run is not None))
        fields = {"id": 0, "seed": 0, "plan": document.plan, "files": document.tables, "check": True}
        checked = await self._emulation.engine.call("up", None, **fields, **self._emulation.request_fields(owner, None))
        self._emulation.check_machines(checked["outline"]["machines"])
        draft = await self._run(context, lambda: self._records.create(context, name, document, checked, lifetime, run))
        if not descriptors:
            return draft
        self._emulation.attach(draft, *descriptors)
        # Nothing is awaited since the row was made, so no round can have found it without its descriptors.
        async with self._emulation.holding(draft.id, owner) as (sliver, topology):
            try:
                await self._emulation.install(sliver, topology, document)
            except RequestError:
                await self._emulation.end(context.caller, sliver, topology, "failed", False)
                raise
            return topology

    async def _change(self, context: Context, request: ops.ChangeTopology, topology: Topology) -> int | None:
        """Return how late the change was made, in nanoseconds, if that is known."""
        document = read_document(request.document, "changes", "tables", "at_unix_ns", "keeper", "sources")
        _check_is_same(topology, document.keeper or topology.keeper)
        if self._emulation.is_stalled(topology):
            # The thread's queue may be full, and a change that misses it would be stored but never made.
            raise TopologyStalledError("engine_unavailable", _STALLED.format("nothing was changed"))
        call = partial(
            self._emulation.engine.call, "change", id=topology.id, changes=document.changes, files=document.tables
        )
        checked = await call(check=True)
        await self._run(context, lambda: self._records.change(context, topology, document, checked))
        if context.dry_run:
            return None
        try:
            made = await call(recordings=str(self._core.engine.recordings_dir), at_unix_ns=document.at_unix_ns or None)
        except TopologyStalledError:
            self._emulation.note_gap(topology, "unresponsive")
            outcome = "the change is stored, and is made when the thread goes on"
            raise TopologyStalledError("engine_unavailable", _STALLED.format(outcome)) from None
        except RequestError:
            # The change is durable, so the topology is set up anew from the database, and tells of the gap.
            with suppress(EngineDownError):
                await self._emulation.engine.call("down", id=topology.id)
            return None
        late_ns: int | None = made["late_ns"]
        return late_ns

    async def describe(self, sliver: Sliver, topology: Topology, *, with_loads: bool = False) -> records.Topology:
        gaps, loads = [], []
        if not topology.ended_ms:
            last = await self._emulation.survey(sliver, topology, with_loads=with_loads)
            topology, loads = replace(topology, survey=last.survey), last.loads
            gaps = self._emulation.unsaved_gaps(topology, last, None)
        load = self._core.emulation.loads.of(topology_ids=[topology.id])
        described = describe(topology, sliver.owner, self._core.policy, gaps, load)
        return described.replace(loads=loads, now_ms=self._core.clock()) if with_loads else described

    async def _in_full(self, context: Context, topology: Topology, described: records.Topology) -> records.Topology:
        results = [] if topology.ended_ms else await self._emulation.results(topology)
        return await self._run(context, partial(self._records.in_full, topology, described, results))

    def _find(self, context: Context, name: str, *, or_ended: bool = False) -> Awaitable[tuple[Sliver, Topology]]:
        return self._run(context, lambda: self._records.find(context.owner, name, or_ended=or_ended))

    @asynccontextmanager
    async def _holding(self, context: Context, name: str) -> AsyncIterator[tuple[Sliver, Topology]]:
        _, topology = await self._find(context, name)
        async with self._emulation.holding(topology.id, context.owner) as held:
            yield held

    def _run(self, context: Context, job: Callable[[], Result]) -> Awaitable[Result]:
        return self._worker.run_for(context.owner, job)


def _check_revision(condition: ops.Conditional, topology: Topology) -> None:
    def describe_life() -> str:
        started = datetime.fromtimestamp(topology.created_ms // 1000, timezone.utc).isoformat()
        return f"been up since {started}, with {count_of(topology.changes, 'change')}"

    check_revision(condition, f"topology {topology.name}", topology.revision, describe_life)


def _check_is_same(topology: Topology, keeper: str) -> None:
    if keeper != topology.keeper:
        raise RequestError("topology_not_found", "that topology has ended, and another has its name")


def _descriptors(context: Context) -> tuple[int, int]:
    """Return the hub and the lifeline. Any namespace will do, since the engine does only what the caller could."""
    passed = context.caller.descriptors
    if families(passed) != [socket.AF_PACKET, socket.AF_UNIX]:
        message = "a topology needs its hub's socket and its keeper's, and vsys's FIFOs carry neither: use a socket"
        raise RequestError("not_permitted", message)
    return passed[0], passed[1]
