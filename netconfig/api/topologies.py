"""`Client.topologies`. The command is a thin layer over it."""

from __future__ import annotations

import json
import os
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

from netconfig.api.backend import Backend, IfMatch, Lifetime, lifetime_text, revisions
from netconfig.api.channel import carries_pid
from netconfig.shared import operations as ops
from netconfig.shared.errors import InvalidInputError, NotPermittedError, UnavailableError, quote
from netconfig.shared.protocol import ETHERNET_MTU
from netconfig.shared.record import Json
from netconfig.shared.records import Route, Topology

if TYPE_CHECKING:
    from netconfig.api.capture import Capture
    from netconfig.tools.maps.pipes import EdgePipes
    from netconfig.topology.changes import Changer
    from netconfig.topology.plan import TopologyState
    from netconfig.topology.timeline import Step

# A timed change is sent this early, so that it is on disk by its time. The engine waits out the rest.
_LEAD_NS = 50_000_000
_SEED_BITS = 32
# A timeline waits this long for a backend or an engine that is starting again.
_PATIENCE_SECONDS = 30
_RETRY_SECONDS = 0.1


class Topologies:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def up(
        self,
        path: str | os.PathLike[str],
        name: str,
        *,
        options: Mapping[str, str] | None = None,
        seed: int | None = None,
        lifetime: Lifetime | None = None,
        dry_run: bool = False,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> Topology:
        """Bring a map up, wholly or not at all. `options` are the map's flags, such as {"--hosts": "2"}.

        `on_progress` is called with the hosts that have been made, and their total.
        """
        from netconfig.tools.maps.reading import MapOptions, load_map
        from netconfig.topology.keeping import new_keeper
        from netconfig.topology.plan import make_plan, plan_text

        if not carries_pid(self._backend.path):
            message = "a topology needs a socket, and this sliver has FIFOs: ask the administrator for fd_netconfig"
            raise NotPermittedError("not_permitted", message)
        with self.pipes() as pipes:
            network = load_map(os.fspath(path), MapOptions.from_flags(options or {}), pipes)
            plan = make_plan(network, pipes)
        pipes.files.note_source(os.fspath(path))
        document = {"plan": plan_text(plan), "tables": pipes.tables_of(plan["options"]), "sources": pipes.files.sources}
        # No router fragments, so every host keeps to what the narrowest pipe takes.
        mtu = min((pipes.parse(text).mtu for text in plan["options"]), default=ETHERNET_MTU)
        seed = secrets.randbits(_SEED_BITS) if seed is None else seed
        request = ops.StartTopology(name=name, document=document | {"seed": seed}, lifetime=lifetime_text(lifetime))
        with self._backend.kept_running():
            reply = self._backend.call(request.replace(dry_run=True))
            if not dry_run:
                service = self._backend.path if reply.topology.mode == "service" else None
                with new_keeper(plan, mtu, name, reply.machine, service, on_progress) as (keeper, descriptors):
                    request.document["keeper"] = keeper
                    send = partial(self._backend.call, request, descriptors)
                    reply = self._backend.with_uploads(send, pipes.files.recordings)
        return reply.topology.replace(notes=[*network.notes, *pipes.files.notes])

    def down(self, name: str, *, if_match: IfMatch = None, dry_run: bool = False) -> Topology:
        """End it, and the processes on its hosts. Return its final report."""
        from netconfig.topology.keeping import awaiting_end

        request = ops.EndTopology(name=name, if_match=revisions(if_match), dry_run=dry_run)
        does_not_wait = dry_run or self._backend.token
        with self._backend.kept_running(), nullcontext() if does_not_wait else awaiting_end(self.keeper(name)):
            return self._backend.call(request).topology

    def refresh(
        self, name: str, *, lifetime: Lifetime | None = None, if_match: IfMatch = None, dry_run: bool = False
    ) -> Topology:
        request = ops.RefreshTopology(name=name, lifetime=lifetime_text(lifetime), dry_run=dry_run)
        return self._backend.call(request.replace(if_match=revisions(if_match))).topology

    def all(self, *, with_ended: bool = False) -> list[Topology]:
        """List your topologies. Root, if it names no sliver, gets those that are up on the whole node."""
        found = self._backend.call(ops.ListTopologies()).topologies
        return [topology for topology in found if with_ended or not topology.end]

    def show(self, name: str, *, in_full: bool = True) -> Topology:
        """Describe a topology. If none of that name is up, return the final report of the last one.

        Without `in_full`, it lacks `results`, `history` and `files`, and is quicker for a large map.
        """
        return self._backend.call(ops.ShowTopology(name=name, in_full=in_full)).topology

    def capture(self, name: str, one: str, other: str, *, snap_bytes: int | None = None) -> Capture:
        """Start to capture the edge between two nodes. Packets that leave `one` have the direction "out"."""
        from netconfig.api.capture import Capture

        edges = self._state(name).edges_between(one, other)
        if len(edges) > 1:
            message = f"{len(edges)} edges join {quote(one)} and {quote(other)}: capture one that stands alone"
            raise InvalidInputError("bad_topology", message)
        ((edge, is_reversed),) = edges
        capture = Capture.start(self._backend, ops.CaptureEdge(name=name, edge=edge, limit=snap_bytes))
        capture.is_reversed = is_reversed
        capture.link = f"topology {name}, from {one} to {other}"
        return capture

    def layout(self, name: str) -> Json:
        """Return a topology's `nodes`, `edges`, `radio` and `cross_traffic` as they stand."""
        return self._state(name).to_dict()

    def route(self, name: str, source: str, destination: str) -> Route | None:
        state = self._state(name)
        request = ops.FindPath(name=name, source=state.find(source), destination=state.find(destination))
        found = self._backend.call(request).path
        return Route.from_dict(found | {"nodes": list(map(state.name, found["nodes"]))}) if found else None

    def change(self, name: str, *changes: str | Sequence[str], dry_run: bool = False) -> list[Json]:
        """Make changes such as "fail NL DE" together. Return them, or nothing if all was so already."""
        with self.changer(name) as changer:
            before = _states(changer.state)
            made = [
                each
                for words in changes
                for each in changer.changes(shlex.split(words) if isinstance(words, str) else words)
            ]
        self._send(name, made, changer, dry_run=dry_run)
        return made if _states(changer.state) != before else []

    def play(
        self,
        name: str,
        steps: Sequence[Step],
        changer: Changer,
        *,
        start_unix_ns: int | None = None,
        dry_run: bool = False,
        source: str = "the timeline",
    ) -> list[int | None]:
        """Check a timeline whole, and then make each change at its time. Return how late each moment's were, in ns."""
        from netconfig.topology.timeline import schedule, trials

        moments = schedule(steps, changer, source)
        for trial in trials(moments):
            self._send(name, trial, changer, dry_run=True)
        start = time.time_ns() + _LEAD_NS if start_unix_ns is None else start_unix_ns
        lateness = []
        for at_ns, made in [] if dry_run else moments:
            time.sleep(max(0, start + at_ns - _LEAD_NS - time.time_ns()) / 1e9)
            lateness.append(_patiently(partial(self._send, name, made, changer, at_unix_ns=start + at_ns)))
        return lateness

    @contextmanager
    def changer(self, name: str, directory: str = "") -> Iterator[Changer]:
        from netconfig.topology.changes import Changer

        with self.pipes() as pipes:
            yield Changer(self._state(name), pipes, directory)

    def keeper(self, name: str) -> str:
        return self._backend.call(ops.FindKeeper(name=name)).keeper

    def pipes(self) -> AbstractContextManager[EdgePipes]:
        from netconfig.api.offline import edge_pipes

        if self._backend.token:
            raise NotPermittedError(
                "not_permitted", "a client with a token reads no files, and so only shows or ends topologies"
            )
        return edge_pipes(self._backend)

    def _state(self, name: str) -> TopologyState:
        from netconfig.topology.plan import TopologyState

        reply = self._backend.call(ops.FetchPlan(name=name))
        return TopologyState(json.loads(reply.plan), reply.changes, reply.keeper)

    def _send(
        self, name: str, made: list[Json], changer: Changer, *, dry_run: bool = False, at_unix_ns: int = 0
    ) -> int | None:
        pipes = changer.pipes
        tables = pipes.tables_of(text for each in made for text in each.get("pipes", ()))
        document = {"changes": made, "tables": tables, "at_unix_ns": at_unix_ns, "keeper": changer.state.keeper}
        document["sources"] = pipes.files.sources
        request = ops.ChangeTopology(name=name, document=document, dry_run=dry_run)
        return self._backend.with_uploads(lambda: self._backend.call(request), pipes.files.recordings).late_ns


def _patiently(send: Callable[[], int | None]) -> int | None:
    """Send a change again while the node is unavailable. That is safe, since a change states the wanted result."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(UnavailableError):
            return send()
        time.sleep(_RETRY_SECONDS)
    return send()


def _states(state: TopologyState) -> str:
    return json.dumps([state.nodes, [(edge.pipes, edge.is_up) for edge in state.edges], state.demands])
