"""Keeps the engine's state equal to the database's, and the database's counters close to the engine's."""

import json
import logging
import socket
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from netconfig.shared import records
from netconfig.shared.record import Json
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine, EngineDownError, RulesetPart
from netconfigd.engine.coverage import Coverage
from netconfigd.engine.link_state import describe_link
from netconfigd.engine.load import Loads
from netconfigd.engine.rules import binding_command, change_commands, dispatch_commands
from netconfigd.engine.series import Series
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Binding, Counters, Gap, Link, Owner, PrebuiltPipes, Sliver
from netconfigd.store.store import Store
from netconfigd.worker import in_parts

# With no traffic, the engine's last sign of life is written this seldom. It dates a gap after a power cut.
_IDLE_CHECKPOINT_MS = 60_000
_SLIVERS_IN_PART = 500
_LINKS_IN_PART = 10
_PIPES_IN_PART = 20
_PIPES_IN_CHECKPOINT = 100

log = logging.getLogger(__name__)


class Emulation:
    def __init__(self, store: Store, engine: Engine, policy: Policy, clock: Clock) -> None:
        self._store = store
        self._engine = engine
        self._policy = policy
        self._clock = clock
        self._instance, self._seen_ms = store.last_engine() or ("", clock())
        self._saved_instance, self._saved_seen_ms = self._instance, self._seen_ms
        # What was learnt since the last checkpoint. Holding it means that a figure once shown survives the engine, and
        # that emulation goes on while the disk is full.
        self._unsaved: dict[int, Counters] = {}
        self._unsaved_gaps: list[tuple[Sliver | None, Gap]] = []
        # What the engine was told of each sliver that has links, and when that was last known to be right.
        self._bound: dict[Owner, tuple[Binding, int]] = {}
        self.status: Json = {}
        self._coverage = Coverage(self._seen_ms)
        self.series = Series()
        # The counters at the last poll, where the database lacks them.
        self._polled: dict[int, Counters] = {}

    def reconcile(self) -> None:
        """Give a newly connected engine the database's links, and record any gap."""
        self.status = self._engine.status()
        has_classifier = self.status["attach"] != "none"
        pipe_numbers = self.install_all(by_parts=not self.status["slivers"]) if has_classifier else []
        now_ms = self._clock()
        if self.status["instance"] == self._instance:
            # An earlier backend may have been told of counters that it did not live to save.
            self._unsaved |= self._engine.counters(pipe_numbers)
        elif self._store.next_expiry_ms() is not None:
            self._unsaved_gaps.append((None, Gap(min(self._seen_ms, now_ms), now_ms)))
        self._instance, self._seen_ms = self.status["instance"], now_ms
        self._note_faults(self.status)
        self._polled = dict(self._unsaved)
        self.series.restart(now_ms)
        with suppress(sqlite3.Error):
            self.checkpoint()

    def install_all(self, *, by_parts: bool = False) -> list[int]:
        """Replace the engine's whole ruleset with the database's, and return the pipes' numbers.

        Parts are quicker, but the first would remove the links of the others from an engine that has them.
        """
        pipe_numbers: list[int] = []
        bindings: list[tuple[Sliver, Binding]] = []
        counters = self._store.all_counters() | {number: json.dumps(each) for number, each in self._unsaved.items()}

        def parts() -> Iterator[RulesetPart]:
            part = RulesetPart(dispatch_commands(self._policy.config.reserved_ports))
            for sliver, links in self._store.all_links():
                binding, numbers = self._policy.binding(sliver.owner), [n for link in links for n in link.pipe_numbers]
                bindings.append((sliver, binding))
                pipe_numbers.extend(numbers)
                part.commands += change_commands(sliver, [], links, binding)
                part.links += links
                part.counters |= {number: counters[number] for number in numbers if number in counters}
                part.tables |= self._store.tables(sliver, {name for link in links for name in link.table_names})
                if by_parts and len(bindings) % _SLIVERS_IN_PART == 0:
                    yield part
                    part = RulesetPart()
            yield part

        self._engine.replace(parts(), self._policy.config.memory)
        for sliver, binding in bindings:
            self.note_binding(sliver, binding)
        return pipe_numbers

    def rebind(self) -> None:
        """Follow the cgroups that were made anew, and the accounts whose groups have changed."""
        changed = {Owner("uid", str(account.uid)) for account in self._policy.accounts.take_changed()}
        watched = {Owner("name", definition.name) for definition in self._policy.config.by_cgroup.values()}
        commands = []
        for owner in (changed | watched) & self._bound.keys():
            if sliver := self._store.find_sliver(owner):
                binding = self._policy.binding(owner)
                commands += [binding_command(sliver, binding)] if binding != self._bound[owner][0] else []
                self.note_binding(sliver, binding)
        if commands:
            self.follow(commands)
        if slivers := [sliver for owner in changed if (sliver := self._store.find_sliver(owner))]:
            with self._store.transaction():
                for sliver in slivers:
                    self._store.save_sliver(sliver, self._policy.account(sliver.owner))

    def follow_new_owners(self, transfers: Sequence[tuple[Owner, Owner]]) -> None:
        """Tell the engine of slivers that have passed from one owner to another, in this order."""
        commands = []
        for old, new in transfers:
            if (bound := self._bound.pop(old, None)) and (sliver := self._store.find_sliver(new)):
                self._bound[new] = bound
                self.note_binding(sliver, self._policy.binding(new))
                commands.append(binding_command(sliver, self._policy.binding(new)))
        if commands:
            self.follow(commands)

    def note_binding(self, sliver: Sliver, binding: Binding | None) -> None:
        """Note what the engine now holds for a sliver, which is nothing once its last link has gone."""
        now_ms = self._clock()
        old, right_at_ms = self._bound.pop(sliver.owner, (binding, now_ms))
        if binding is None:
            return
        if old and binding.identity not in (None, old.identity):
            self._unsaved_gaps.append((sliver, Gap(right_at_ms, now_ms, "unbound")))
        is_still_undefined = old == binding and self._policy.known_by(sliver.owner)[0] == "nothing"
        self._bound[sliver.owner] = binding, right_at_ms if is_still_undefined else now_ms

    def follow(
        self,
        commands: Sequence[str],
        tables: Mapping[str, str] | None = None,
        links: Sequence[Link] = (),
        prebuilt: PrebuiltPipes | None = None,
    ) -> None:
        """Tell the engine of a change that is already durable. An engine that misses it is reconciled instead."""
        try:
            self._engine.run(commands, tables, links, prebuilt=prebuilt)
        except EngineDownError:
            pass
        except RequestError as error:
            log.error("the engine's ruleset is not what the database says (%s); installing it anew", error)
            self.repair()

    def repair(self) -> None:
        """Undo whatever the engine holds that the database does not, now or else at the next connection."""
        try:
            self.install_all()
        except Exception as error:
            self._engine.disconnect(error.reason if isinstance(error, EngineDownError) else str(error))

    def poll(self) -> None:
        """Collect the counters that moved, and give way meanwhile. Raise EngineDownError if the engine is gone."""
        numbers = self._engine.moved_pipes()
        self._seen_ms = self._clock()

        def moved() -> Iterator[tuple[int, Counters]]:
            for some in in_parts(numbers, _PIPES_IN_PART, None):
                part = self._engine.counters(some)
                self._unsaved |= part
                yield from part.items()
                self._polled |= part

        self.series.record(self._seen_ms, moved(), self._baseline)
        self.status = self._engine.status()
        self._note_faults(self.status)

    def checkpoint(self, *, final: bool = False) -> None:
        """Save the counters and gaps that the database lacks. In a job of the backend's own, this gives way."""
        has_news = self._unsaved or self._unsaved_gaps or self._instance != self._saved_instance
        overdue = abs(self._seen_ms - self._saved_seen_ms) >= _IDLE_CHECKPOINT_MS
        if has_news or ((final or overdue) and self._store.next_expiry_ms() is not None):
            for some in in_parts(list(self._unsaved), _PIPES_IN_CHECKPOINT, None) if self._unsaved else [[]]:
                self._save(some)

    def _save(self, pipe_numbers: Sequence[int]) -> None:
        with self._store.checkpointing():
            self._store.save_counters(
                {number: self._unsaved[number] for number in pipe_numbers if number in self._unsaved}
            )
            self._store.save_engine(self._instance, self._seen_ms)
            for sliver, gap in self._unsaved_gaps:
                self._store.add_gap(gap, sliver)
        for number in pipe_numbers:
            self._unsaved.pop(number, None)
            self._polled.pop(number, None)
        self._unsaved_gaps.clear()
        self._saved_instance, self._saved_seen_ms = self._instance, self._seen_ms

    def last_gap_id(self) -> int:
        """Return the id after which gaps count against a link that starts counting now."""
        # The engine may know of one that has ended since it was last asked.
        self.counters([])
        if self._unsaved_gaps:
            self._save([])
        return self._store.last_gap_id()

    def step_clock(self, step_ms: int) -> None:
        self._seen_ms += step_ms
        self.series.step_clock(step_ms)
        self._coverage.step_clock(step_ms)
        self._bound = {owner: (binding, at_ms + step_ms) for owner, (binding, at_ms) in self._bound.items()}

    def forget(self, pipe_numbers: Iterable[int]) -> None:
        """Drop what was read from pipes that have since been deleted or zeroed."""
        for number in pipe_numbers:
            self._unsaved.pop(number, None)
            self._polled.pop(number, None)
            self.series.forget(number)

    def counters(self, pipe_numbers: Sequence[int]) -> dict[int, Counters]:
        """Return the engine's counters or, if it is down, the last that it gave."""
        try:
            counters = self._engine.counters(pipe_numbers)
        except EngineDownError:
            return self._last_known_counters(pipe_numbers)
        self._unsaved |= counters
        self._note_faults(self._engine.faults)
        return counters

    def describe(
        self, sliver: Sliver, links: Sequence[Link], *, ended: bool = False, counters: dict[int, Counters] | None = None
    ) -> list[records.Link]:
        """Describe links to their owner. `counters` spare a call to the engine, if the caller has just read them."""
        described: list[records.Link] = []
        for part in in_parts(links, _LINKS_IN_PART, sliver.owner):
            numbers = [number for link in part for number in link.pipe_numbers]
            known = self.counters(numbers) if counters is None else counters
            problems = self._problems(sliver.owner)
            described += (describe_link(link, known, self._gaps(sliver, link, ended), problems) for link in part)
        return described

    @property
    def loads(self) -> Loads:
        """Return the latest loads. Without an engine nothing is emulated, whatever they last were."""
        return self.series.loads if self._engine.connected else Loads()

    def has_lasting_fault(self, owner: Owner, *, is_run: bool) -> bool:
        """Say whether something that still lasts, and so is not in the database, degrades the owner's link."""
        return bool(self._lasting_gaps(owner, None, is_run=is_run) or self._problems(owner))

    def _note_faults(self, faults: Json) -> None:
        self._unsaved_gaps += ((None, gap) for gap in self._coverage.note(faults, self._clock()))

    def _problems(self, owner: Owner) -> list[str]:
        binding, _ = self._bound.get(owner, (None, 0))
        problems = [binding.problem] if binding and binding.problem else []
        kind, name = self._policy.known_by(owner)
        if kind == "interface" and not _has_interface(name):
            problems.append(f"the sliver's interface, {name}, does not exist now: its links take effect when it does")
        return problems + (self._coverage.problems if self._engine.connected else [])

    def _gaps(self, sliver: Sliver, link: Link, ended: bool) -> list[Gap]:
        now_ms = self._clock()
        end_ms = now_ms if ended else None
        gaps = self._store.gaps(sliver, link)
        gaps += (gap for whose, gap in self._unsaved_gaps if whose is None or whose.id == sliver.id)
        gaps += self._lasting_gaps(sliver.owner, end_ms, is_run=bool(link.run))
        if sliver.suspension:
            gaps.append(Gap(sliver.suspension.since_ms, end_ms, "suspended"))
        # A gap is dated from the engine's last sign of life, which may be older than the link.
        return [
            replace(gap, start_ms=min(max(gap.start_ms, link.counted_since_ms), gap.end_ms or now_ms)) for gap in gaps
        ]

    def _lasting_gaps(self, owner: Owner, end_ms: int | None, *, is_run: bool) -> list[Gap]:
        kind, _ = self._policy.known_by(owner)
        if self._engine.connected:
            gaps = self._coverage.lasting_gaps(needs_cgroups=is_run or kind == "cgroup", end_ms=end_ms)
        else:
            gaps = [Gap(self._seen_ms, end_ms)]
        if kind == "nothing":
            gaps.append(Gap(self._bound.get(owner, (None, self._clock()))[1], end_ms, "unbound"))
        return gaps

    def _baseline(self, pipe_number: int) -> Counters:
        with suppress(sqlite3.Error):
            return self._polled.get(pipe_number) or self._store.counters([pipe_number]).get(pipe_number, {})
        return {}

    def _last_known_counters(self, pipe_numbers: Sequence[int]) -> dict[int, Counters]:
        unsaved = {number: self._unsaved[number] for number in pipe_numbers if number in self._unsaved}
        return self._store.counters(pipe_numbers) | unsaved


def _has_interface(name: str) -> bool:
    try:
        return bool(socket.if_nametoindex(name))
    except OSError:
        return False
