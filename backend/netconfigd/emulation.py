"""Keeps the engine's state equal to the database's, and the database's counters close to the engine's."""

import logging
from collections.abc import Callable, Iterable, Sequence

from netconfigd.engine import Engine, EngineDownError
from netconfigd.errors import RequestError
from netconfigd.model import Counters, Gap, Json, Link
from netconfigd.report import describe_link
from netconfigd.rules import DISPATCH_COMMANDS, change_commands
from netconfigd.store import Store

# Milliseconds since the Unix epoch.
Clock = Callable[[], int]

# With no traffic, the engine's last sign of life is written this seldom. It dates a gap after a power cut.
_IDLE_CHECKPOINT_MS = 60_000

log = logging.getLogger(__name__)


class Emulation:
    def __init__(self, store: Store, engine: Engine, clock: Clock) -> None:
        self._store = store
        self._engine = engine
        self._clock = clock
        self._instance, self._seen_ms = store.last_engine() or ("", clock())
        self._saved_seen_ms = self._seen_ms
        # Counters read since the last checkpoint. Holding them means that a figure once shown survives the engine.
        self._unsaved: dict[int, Counters] = {}

    def reconcile(self) -> Json:
        """Give a newly connected engine the database's links, record any gap, and return the engine's status."""
        status = self._engine.status()
        pipe_numbers = self.install_all()
        now_ms = self._clock()
        if status["instance"] == self._instance:
            # An earlier backend may have been told of counters that it did not live to save.
            self._unsaved |= self._engine.counters(pipe_numbers)
        else:
            with self._store.transaction():
                if self._store.next_expiry_ms() is not None:
                    self._store.add_gap(min(self._seen_ms, now_ms), now_ms)
                self._store.save_engine(status["instance"], now_ms)
            self._instance, self._saved_seen_ms = status["instance"], now_ms
        self._seen_ms = now_ms
        return status

    def install_all(self) -> list[int]:
        """Replace the engine's whole ruleset with the database's, and return the pipes' numbers."""
        commands = list(DISPATCH_COMMANDS)
        pipe_numbers: list[int] = []
        tables: dict[str, str] = {}
        for sliver in self._store.slivers_with_links():
            links = self._store.links(sliver)
            commands += change_commands(sliver, [], links)
            pipe_numbers += (number for link in links for number in link.pipe_numbers)
            tables |= self._store.tables(sliver, {name for link in links for name in link.table_names})
        self._engine.replace(commands, tables, self._last_known_counters(pipe_numbers))
        return pipe_numbers

    def follow(self, commands: Sequence[str]) -> None:
        """Tell the engine of a change that is already durable. An engine that misses it is reconciled instead."""
        try:
            self._engine.run(commands)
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
        """Collect the counters that moved. Raise EngineDownError if the engine is gone."""
        self._unsaved |= self._engine.moved_counters()
        self._seen_ms = self._clock()

    def checkpoint(self, *, final: bool = False) -> None:
        overdue = abs(self._seen_ms - self._saved_seen_ms) >= _IDLE_CHECKPOINT_MS
        if self._unsaved or ((final or overdue) and self._store.next_expiry_ms() is not None):
            with self._store.transaction():
                self._store.save_counters(self._unsaved)
                self._store.save_engine(self._instance, self._seen_ms)
            self._unsaved.clear()
            self._saved_seen_ms = self._seen_ms

    def forget(self, pipe_numbers: Iterable[int]) -> None:
        """Drop what was read from pipes that have since been deleted or zeroed."""
        for number in pipe_numbers:
            self._unsaved.pop(number, None)

    def describe(self, links: Sequence[Link]) -> list[Json]:
        """Report on links, with the engine's counters or, if it is down, the last that it gave."""
        pipe_numbers = [number for link in links for number in link.pipe_numbers]
        try:
            counters = self._engine.counters(pipe_numbers)
            self._unsaved |= counters
        except EngineDownError:
            counters = self._last_known_counters(pipe_numbers)
        return [describe_link(link, counters, self._gaps(link)) for link in links]

    def _gaps(self, link: Link) -> list[Gap]:
        gaps = self._store.gaps(link)
        if not self._engine.connected:
            gaps.append(Gap(self._seen_ms, None))
        # A gap is dated from the engine's last sign of life, which may be older than the link.
        return [
            Gap(min(max(gap.start_ms, link.counted_since_ms), gap.end_ms or self._clock()), gap.end_ms) for gap in gaps
        ]

    def _last_known_counters(self, pipe_numbers: Sequence[int]) -> dict[int, Counters]:
        unsaved = {number: self._unsaved[number] for number in pipe_numbers if number in self._unsaved}
        return self._store.counters(pipe_numbers) | unsaved
