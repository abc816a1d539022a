"""What a sliver can do with its topologies. Each operation is all or nothing, and durable when it returns."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from netconfigd.core import Core
from netconfigd.descriptors import families
from netconfigd.engine import EngineDownError
from netconfigd.errors import RequestError
from netconfigd.model import Context, Json, Sliver
from netconfigd.operations import lifetime_of
from netconfigd.protocol import Request
from netconfigd.topologies.documents import check_name, read_document
from netconfigd.topologies.emulation import TopologyEmulation
from netconfigd.topologies.report import describe
from netconfigd.topologies.store import Topology
from netconfigd.worker import Result, Worker


class TopologyService:
    def __init__(self, core: Core, worker: Worker, emulation: TopologyEmulation) -> None:
        self._core = core
        self._records = core.topologies
        self._worker = worker
        self._emulation = emulation

    async def carry_out(self, context: Context, request: Request) -> Json:
        if request.op == "topology_up":
            return await self._up(context, request)
        if request.op == "topology_list":
            find = self._records.living if context.is_whole_node else partial(self._records.of_owner, context.owner)
            return {"topologies": [await self._describe(*found) for found in await self._run(context, find)]}
        may_have_ended = request.op == "topology_show"
        sliver, topology = await self._run(
            context, lambda: self._records.find(context.owner, request.name, or_ended=may_have_ended)
        )
        match request.op:
            case "topology_show":
                return {"topology": await self._describe(sliver, topology, with_loads=True)}
            case "topology_plan":
                contents = await self._run(context, lambda: self._records.contents(sliver, topology))
                return {"plan": contents.plan, "changes": contents.changes, "keeper": topology.keeper}
            case "topology_keeper":
                return {"keeper": topology.keeper}
            case "topology_path":
                ends = {"from": request.source, "to": request.destination}
                return {"path": (await self._emulation.engine.call("path", None, id=topology.id, **ends))["path"]}
        async with self._emulation.holding(topology.id, context.owner) as (sliver, topology):
            return await self._alter(context, request, sliver, topology)

    async def _alter(self, context: Context, request: Request, sliver: Sliver, topology: Topology) -> Json:
        match request.op:
            case "topology_change":
                return await self._change(context, request, topology)
            case "topology_attach":
                _check_is_same(topology, request.keeper)
                self._emulation.attach(topology, *_descriptors(context))
                return {}
            case "topology_refresh":
                lifetime = lifetime_of(request, context.owner, self._core.policy)
                await self._run(context, lambda: self._records.refresh(context, topology, lifetime))
            case "topology_down":
                await self._emulation.end(context.caller, sliver, topology, "down", context.dry_run)
        return {"topology": await self._describe(sliver, topology)}

    async def _up(self, context: Context, request: Request) -> Json:
        owner, name = context.owner, check_name(request.name)
        document = read_document(request.document, "plan", "keeper", "seed", "tables")
        lifetime = lifetime_of(request, owner, self._core.policy)
        descriptors = () if context.dry_run else _descriptors(context)
        await self._run(context, lambda: self._records.check_room(owner, name))
        fields = {"id": 0, "seed": 0, "plan": document.plan, "files": document.tables, "check": True}
        checked = await self._emulation.engine.call("up", None, **fields, **self._emulation.request_fields(owner, None))
        self._emulation.check_machines(checked["outline"]["machines"])
        draft = await self._run(context, lambda: self._records.create(context, name, document, checked, lifetime))
        if not descriptors:
            fleet = self._core.policy.config.fleet
            return {"topology": describe(draft, self._core.policy.name(owner), []), "machine": fleet and fleet.name}
        self._emulation.attach(draft, *descriptors)
        # Nothing is awaited since the row was made, so no round can have found it without its descriptors.
        async with self._emulation.holding(draft.id, owner) as (sliver, topology):
            try:
                await self._emulation.install(sliver, topology, document)
            except RequestError:
                await self._emulation.end(context.caller, sliver, topology, "failed", False)
                raise
            return {"topology": await self._describe(sliver, topology)}

    async def _change(self, context: Context, request: Request, topology: Topology) -> Json:
        document = read_document(request.document, "changes", "tables", "at_unix_ns", "keeper")
        _check_is_same(topology, document.keeper or topology.keeper)
        call = partial(
            self._emulation.engine.call, "change", id=topology.id, changes=document.changes, files=document.tables
        )
        checked = await call(check=True)
        await self._run(context, lambda: self._records.change(context, topology, document, checked))
        if context.dry_run:
            return {"late_ns": None}
        try:
            made = await call(recordings=str(self._core.engine.recordings_dir), at_unix_ns=document.at_unix_ns or None)
        except RequestError:
            # The change is durable, so the topology is set up anew from the database, and tells of the gap.
            with suppress(EngineDownError):
                await self._emulation.engine.call("down", id=topology.id)
            return {"late_ns": None}
        return {"late_ns": made["late_ns"]}

    async def _describe(self, sliver: Sliver, topology: Topology, *, with_loads: bool = False) -> Json:
        gaps, loads = [], []
        if not topology.ended_ms:
            last = await self._emulation.look(sliver, topology, with_loads=with_loads)
            topology, loads = replace(topology, survey=last.survey), last.loads
            gaps = self._emulation.unsaved_gaps(topology, last, None)
        described = describe(topology, self._core.policy.name(sliver.owner), gaps)
        return described | {"loads": loads, "now_ms": self._core.clock()} if with_loads else described

    def _run(self, context: Context, job: Callable[[], Result]) -> Awaitable[Result]:
        return self._worker.run_for(context.owner, job)


def _check_is_same(topology: Topology, keeper: str) -> None:
    if keeper != topology.keeper:
        raise RequestError("topology_not_found", "that topology has ended, and another has its name")


def _descriptors(context: Context) -> tuple[int, int]:
    """The engine does with the hub only what its holder could, so it matters not whose namespace it is in."""
    passed = context.caller.descriptors
    if families(passed) != [socket.AF_PACKET, socket.AF_UNIX]:
        message = "a topology needs its hub's socket and its keeper's, and vsys's FIFOs carry neither: use a socket"
        raise RequestError("not_permitted", message)
    return passed[0], passed[1]
