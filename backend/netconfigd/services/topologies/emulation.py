"""Keeps the engine's topologies equal to the database's, for as long as their keepers live."""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from netconfig.shared.errors import quote
from netconfig.shared.record import Json
from netconfigd.core import Core
from netconfigd.engine.client import EngineDownError, TopologyEngine, TopologyStalledError
from netconfigd.engine.load import Load
from netconfigd.errors import RequestError
from netconfigd.linux.descriptors import close_in_background
from netconfigd.model import Caller, Context, Counters, Gap, GapCause, Owner, Sliver
from netconfigd.services.topologies.documents import Document
from netconfigd.services.topologies.results import Results
from netconfigd.services.topologies.tunnel import Tunnel
from netconfigd.store.topologies import Topology

# After a start, keepers get this long to come back. Those that do not have died, or the node has rebooted.
KEEPER_GRACE_SECONDS = 15

_ROUND_SECONDS = 1
# The least time over which a load is measured, however often a topology is looked at.
_LOAD_SECONDS = 1.5
# They take turns on the worker as one party, so that many topologies keep no request waiting.
_ROUNDS = "topologies' rounds"
# With no traffic, the last sign of life is written this seldom.
_IDLE_CHECKPOINT_MS = 60_000

log = logging.getLogger(__name__)


@dataclass
class Attachment:
    """What a keeper has passed. Either end learns of the other's death by the `lifeline`."""

    hub: int
    lifeline: int
    is_cut: bool = False


@dataclass
class LastSurvey:
    """What was last heard from the engine, which may be newer than the database's."""

    survey: Json
    seen_ms: int
    loads: list[list[int]] = field(default_factory=list)
    # The cause of the gap that has lasted since then, if there is one.
    gap_cause: GapCause | None = None


class TopologyEmulation:
    def __init__(self, core: Core) -> None:
        self.engine = TopologyEngine(core.engine.socket_path.parent)
        self._core = core
        self._records = core.topologies
        self._worker = core.worker
        self._tunnel = Tunnel()
        self._attachments: dict[int, Attachment] = {}
        self._last_surveys: dict[int, LastSurvey] = {}
        # Kept here until they are in the database, so that a full disk loses none.
        self._ended_gaps: dict[int, list[Gap]] = {}
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._node_lock = asyncio.Lock()
        self._upkeep: dict[int, asyncio.Task[None]] = {}
        self._has_news = asyncio.Event()
        self._started_at = time.monotonic()
        self._problems: dict[int, str] = {}
        # The monotonic time and the counters from which each topology's next load is worked out.
        self._load_baselines: dict[int, tuple[float, Counters]] = {}
        self._loads = core.emulation.series.loads.topologies

    @asynccontextmanager
    async def holding(self, topology_id: int, party: object) -> AsyncIterator[tuple[Sliver, Topology]]:
        """Give a living topology's row, which nobody else changes meanwhile."""
        async with self._locks.setdefault(topology_id, asyncio.Lock()):
            if (found := await self._worker.run_for(party, lambda: self._records.by_id(topology_id))) is None:
                raise RequestError(
                    "topology_not_found", "the topology has ended: 'netconfig topology list --all' says how"
                )
            yield found

    def attach(self, topology: Topology, hub: int, lifeline: int) -> None:
        self._detach(topology.id)
        attachment = self._attachments[topology.id] = Attachment(os.dup(hub), os.dup(lifeline))

        def cut() -> None:
            attachment.is_cut = True
            asyncio.get_running_loop().remove_reader(attachment.lifeline)
            self._has_news.set()

        asyncio.get_running_loop().add_reader(attachment.lifeline, cut)
        self._has_news.set()

    def request_fields(self, owner: Owner, topology: Topology | None) -> Json:
        """Return what the engine's `up` needs of the policy."""
        fleet, sliver = self._core.policy.config.fleet, self._core.policy.name(owner)
        identity = (topology.name, topology.plan_sha256) if topology else ("", "")
        return {"quota": self._quota(owner), "fleet": fleet and (fleet.name, fleet.id_of(sliver, *identity))}

    def check_machines(self, machines: list[str]) -> None:
        fleet = self._core.policy.config.fleet
        for name in machines:
            if not fleet or name not in fleet.machines:
                raise RequestError(
                    "bad_topology", f"machine {quote(name)} is not in this node's fleet: ask the administrator"
                )

    async def install(self, sliver: Sliver, topology: Topology, contents: Document) -> None:
        last = self._last_survey(topology)
        self.check_machines(topology.outline["machines"])
        await self._set_up_node()
        await self.engine.call(
            "up",
            self._attachments[topology.id].hub,
            id=topology.id,
            seed=topology.seed,
            plan=contents.plan,
            changes=contents.changes,
            files=contents.tables,
            recordings=str(self._core.engine.recordings_dir),
            restore=last.survey,
            judged_as_link=topology.outline.get("judged_as_link"),
            **self.request_fields(sliver.owner, topology),
        )
        self._end_gap(topology, last)

    async def survey(self, sliver: Sliver, topology: Topology, *, with_loads: bool = False) -> LastSurvey:
        """Ask the engine for the topology's counters. Without an answer, return the last ones and the reason."""
        try:
            reply = await self.engine.call("survey", id=topology.id, loads=with_loads, quota=self._quota(sliver.owner))
        except TopologyStalledError:
            return self.note_gap(topology, "unresponsive")
        except EngineDownError:
            is_suspended = self._last_survey(topology).gap_cause == "suspended"
            return self.note_gap(topology, "suspended" if is_suspended else "engine")
        if self.is_stalled(topology):
            self._end_gap(topology, self._last_survey(topology))
        last = self._last_surveys[topology.id] = LastSurvey(reply["survey"], self._core.clock())
        self._measure_load(topology, last.survey["counters"])
        return replace(last, loads=reply["loads"])

    async def results(self, topology: Topology) -> Results:
        """Return the counters of its single pipes, or none if the engine does not answer, which the verdict tells."""
        try:
            results: Results = (await self.engine.call("results", id=topology.id))["results"]
        except (EngineDownError, TopologyStalledError):
            return []
        return results

    def is_stalled(self, topology: Topology) -> bool:
        return self._last_survey(topology).gap_cause == "unresponsive"

    def note_gap(self, topology: Topology, cause: GapCause) -> LastSurvey:
        """Note that a gap has lasted since the last survey."""
        last = self._last_surveys[topology.id] = replace(self._last_survey(topology), gap_cause=cause)
        self._forget_load(topology)
        return last

    def unsaved_gaps(self, topology: Topology, last: LastSurvey, end_ms: int | None) -> list[Gap]:
        """Return the gaps that the database lacks. One that still lasts is given `end_ms` as its end."""
        lasting = [Gap(last.seen_ms, end_ms, last.gap_cause)] if last.gap_cause else []
        return [gap for gap in self._ended_gaps.get(topology.id, []) if gap not in topology.gaps] + lasting

    async def end(self, caller: Caller | None, sliver: Sliver, topology: Topology, ending: str, dry_run: bool) -> None:
        last = await self.survey(sliver, topology)
        results = [] if last.gap_cause else await self.results(topology)
        topology.survey = last.survey
        topology.gaps += self.unsaved_gaps(topology, last, self._core.clock())
        await self._worker.run_for(
            sliver.owner, lambda: self._records.end(caller, sliver, topology, ending, results, dry_run=dry_run)
        )
        if not dry_run:
            self._last_surveys.pop(topology.id, None)
            self._forget_load(topology)
            self._ended_gaps.pop(topology.id, None)
            self._problems.pop(topology.id, None)
            with suppress(RequestError):
                await self._set_up_node()
            self._detach(topology.id)

    async def end_all(self, context: Context) -> None:
        for _, topology in await self._worker.run(lambda: self._records.of_owner(context.owner)):
            if not topology.ended_ms:
                async with self.holding(topology.id, context.owner) as (sliver, held):
                    await self.end(context.caller, sliver, held, "down", context.dry_run)

    async def keep_in_step(self) -> None:
        self._started_at = time.monotonic()
        while True:
            self._has_news.clear()
            living = []
            is_in_step = False
            with suppress(sqlite3.Error):
                living = await self._worker.run(self._records.living)
                is_in_step = True
            for _, topology in living:
                # Each has a task, so that one whose thread is stalled keeps no other waiting.
                if topology.id not in self._upkeep:
                    self._upkeep[topology.id] = asyncio.create_task(self._maintain(topology.id))
            try:
                await self._set_up_node()
            except (RequestError, sqlite3.Error):
                is_in_step = False
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), None if is_in_step and not living else _ROUND_SECONDS)

    async def stop(self, *, engine_goes_on: Callable[[], bool]) -> None:
        for task in list(self._upkeep.values()):
            task.cancel()
        with suppress(sqlite3.Error):
            for sliver, topology in await self._worker.run(self._records.living):
                await self._checkpoint(topology, await self.survey(sliver, topology), is_due=True)
        if not engine_goes_on():
            self._tunnel.close()

    async def _maintain(self, topology_id: int) -> None:
        try:
            async with self.holding(topology_id, _ROUNDS) as (sliver, topology):
                await self._maintain_locked(sliver, topology)
            self._problems.pop(topology_id, None)
        except (RequestError, sqlite3.Error) as error:
            is_told = isinstance(error, EngineDownError) or getattr(error, "code", "") == "topology_not_found"
            if not is_told and self._problems.get(topology_id) != str(error):
                log.error("cannot look after topology %d: %s", topology_id, error)
                self._problems[topology_id] = str(error)
        finally:
            del self._upkeep[topology_id]

    async def _maintain_locked(self, sliver: Sliver, topology: Topology) -> None:
        attachment, now_ms = self._attachments.get(topology.id), self._core.clock()
        # The keepers of a private backend end with it.
        grace_seconds = KEEPER_GRACE_SECONDS if self._core.policy.mode == "service" else 0
        is_lost = attachment.is_cut if attachment else time.monotonic() - self._started_at > grace_seconds
        if is_lost or topology.expires_ms <= now_ms:
            return await self.end(None, sliver, topology, "lost" if is_lost else "expired", False)
        last = await self.survey(sliver, topology)
        if sliver.suspension:
            await self._checkpoint(topology, last, is_due=True)
            self.note_gap(topology, "suspended")
            await self.engine.call("down", id=topology.id)
        elif last.gap_cause in ("engine", "suspended") and attachment and self._core.engine.connected:
            contents = await self._worker.run(lambda: self._records.contents(sliver, topology))
            await self.install(sliver, topology, contents)
            await self._checkpoint(topology, self._last_survey(topology), is_due=True)
        else:
            await self._checkpoint(topology, last, is_due=now_ms - topology.seen_ms > _IDLE_CHECKPOINT_MS)

    async def _checkpoint(self, topology: Topology, last: LastSurvey, *, is_due: bool) -> None:
        def news(survey: Json) -> object:
            return survey.get("counters"), [(each["state"], each["outages"]) for each in survey.get("machines", [])]

        gaps = self.unsaved_gaps(topology, last, None)
        if not last.gap_cause and (is_due or gaps or news(last.survey) != news(topology.survey)):
            await self._worker.run_for(_ROUNDS, lambda: self._records.checkpoint(topology, last.survey, gaps))
            self._ended_gaps.pop(topology.id, None)

    async def _set_up_node(self) -> None:
        """Give the engine the node's settings, and take from it the topologies that have ended."""
        async with self._node_lock:
            config, living = self._core.policy.config, await self._worker.run(self._records.living)
            tunnel = failure = None
            try:
                if config.fleet and any(topology.outline["machines"] for _, topology in living):
                    tunnel = await asyncio.to_thread(self._tunnel.open, config.fleet)
                else:
                    await asyncio.to_thread(self._tunnel.close)
            except RequestError as error:
                failure = error
            running = (await self.engine.call("node", memory=config.memory, tunnel=tunnel))["topologies"]
            for topology_id in set(running) - {topology.id for _, topology in living}:
                await self.engine.call("down", id=topology_id)
            if failure:
                raise failure

    def _measure_load(self, topology: Topology, counters: Counters) -> None:
        now = time.monotonic()
        then, old = self._load_baselines.setdefault(topology.id, (now, counters))
        if now - then >= _LOAD_SECONDS:
            self._loads[topology.id] = Load.between(old, counters, now - then)
            self._load_baselines[topology.id] = now, counters

    def _forget_load(self, topology: Topology) -> None:
        self._loads.pop(topology.id, None)
        self._load_baselines.pop(topology.id, None)

    def _end_gap(self, topology: Topology, last: LastSurvey) -> None:
        self._ended_gaps[topology.id] = self.unsaved_gaps(topology, last, self._core.clock())
        self._last_surveys[topology.id] = LastSurvey(last.survey, self._core.clock())

    def _last_survey(self, topology: Topology) -> LastSurvey:
        return self._last_surveys.get(topology.id) or LastSurvey(topology.survey, topology.seen_ms)

    def _quota(self, owner: Owner) -> Json:
        limits = self._core.policy.limits(owner)
        return {"memory": limits.buffered_bytes, "pps": limits.packets_per_second}

    def _detach(self, topology_id: int) -> None:
        if attachment := self._attachments.pop(topology_id, None):
            asyncio.get_running_loop().remove_reader(attachment.lifeline)
            close_in_background([attachment.lifeline, attachment.hub])
