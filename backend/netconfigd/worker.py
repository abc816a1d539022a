"""Threads for work that blocks. Only the job whose turn it is touches the database and the engine's connection."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

Result = TypeVar("Result")
Item = TypeVar("Item")

# A job that can give way does so after this long.
_SLICE_SECONDS = 0.005
_LONG_JOB_SECONDS = 0.02
# Any job can be made long by a busy machine or by garbage collection, so this much of recent long jobs is forgiven.
_FORGIVEN_SECONDS = 0.1
_REST_FACTOR = 2
# A rest is longer by the number of parties that have had long jobs lately, so that they leave half of the time.
_MOST_RESTING_TOGETHER = 8
# What a party has used counts for about this long.
_MEMORY_SECONDS = 5
# Its next job is put back by these multiples of that use. One who often asks for little thus waits little.
_DELAY_FACTOR = 0.05
_LONG_JOB_DELAY_FACTOR = 10
# More than there can be requests in hand. A thread starts only if none is idle.
_MOST_THREADS = 8192
_FIRST_SWEEP_PARTIES = 1024

_this_thread = threading.local()


@dataclass
class _Use:
    """What a party has had of the worker lately."""

    seconds: float = 0
    # The part of that which went into long jobs.
    long_seconds: float = 0
    noted_at: float = 0
    rested_at: float = 0

    def fade(self, now: float) -> "_Use":
        factor = math.exp((self.noted_at - now) / _MEMORY_SECONDS)
        self.seconds *= factor
        self.long_seconds *= factor
        self.noted_at = now
        return self

    @property
    def is_heavy(self) -> bool:
        return self.long_seconds > _FORGIVEN_SECONDS

    @property
    def delay_seconds(self) -> float:
        return _DELAY_FACTOR * self.seconds + (_LONG_JOB_DELAY_FACTOR * self.long_seconds if self.is_heavy else 0)


@dataclass(eq=False)
class _Job:
    """A party of None is the backend itself, or the administrator."""

    worker: "Worker"
    party: object
    start: Callable[[], object] = lambda: None
    rank: float = 0
    turn_began: float = 0
    held_seconds: float = 0
    has_turn: threading.Event = field(default_factory=threading.Event)

    def is_keeping_others(self) -> bool:
        return bool(self.worker._waiting) and time.monotonic() > self.turn_began + _SLICE_SECONDS


class Worker:
    """Runs jobs one at a time, so they need no locks. Of those that wait, the party that has used least goes first."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "worker")
        self._state = threading.Condition()
        self._is_taken = False
        self._unfinished = 0
        self._waiting: list[_Job] = []
        self._giving_way: list[_Job] = []
        self._uses: dict[object, _Use] = {}
        self._one_at_a_time: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._sweep_at = _FIRST_SWEEP_PARTIES

    async def run(self, job: Callable[[], Result]) -> Result:
        return await self._submit(None, job)

    async def run_for(self, party: object, job: Callable[[], Result]) -> Result:
        """Run a job of one who may have many. After long ones they rest, and so take a third of the time at most."""
        async with self._one_at_a_time.setdefault(party, asyncio.Lock()):
            use = self._uses.get(party)
            if use and (rest := use.rested_at - time.monotonic()) > 0:
                await asyncio.sleep(rest)
            return await self._submit(party, job)

    def close(self) -> None:
        with self._state:
            self._state.wait_for(lambda: not self._unfinished)
        self._threads.shutdown()

    def _submit(self, party: object, work: Callable[[], Result]) -> "asyncio.Future[Result]":
        outcome: Future[Result] = Future()
        job = _Job(self, party)
        job.start = lambda: self._threads.submit(self._carry_out, job, work, outcome)
        with self._state:
            self._unfinished += 1
            self._enqueue(job)
        return asyncio.wrap_future(outcome)

    def _carry_out(self, job: _Job, work: Callable[[], Result], outcome: "Future[Result]") -> None:
        _this_thread.job = job
        job.start = job.has_turn.set
        job.turn_began = time.monotonic()
        cpu_began = time.thread_time()
        tell = None
        try:
            if outcome.set_running_or_notify_cancel():
                tell = partial(outcome.set_result, work())
        except BaseException as error:
            tell = partial(outcome.set_exception, error)
        _this_thread.job = None
        with self._state:
            self._charge(job)
            self._note_end(job, time.thread_time() - cpu_began)
            # Only now, so that the party's next job finds this one charged.
            if tell:
                tell()
            self._pass_on()

    def _enqueue(self, job: _Job) -> None:
        now, use = time.monotonic(), self._uses.get(job.party)
        job.rank = now + (use.fade(now).delay_seconds if use else 0)
        self._waiting.append(job)
        if not self._is_taken:
            self._pass_on()

    def _pass_on(self) -> None:
        allowed = filter(self._may_come_between, self._waiting) if self._giving_way else self._waiting
        job = min(allowed, key=lambda each: each.rank, default=None)
        self._is_taken = job is not None
        if job:
            self._waiting.remove(job)
            job.start()

    def _may_come_between(self, job: _Job) -> bool:
        """Say whether a job may run while another is half done. The backend's own may not: they touch any sliver."""
        if job in self._giving_way:
            return True
        use = self._uses.get(job.party)
        is_heavy = use is not None and use.is_heavy
        return job.party is not None and not is_heavy and all(job.party != other.party for other in self._giving_way)

    def _charge(self, job: _Job) -> None:
        now = time.monotonic()
        job.held_seconds += now - job.turn_began
        if job.party is not None:
            self._uses.setdefault(job.party, _Use()).fade(now).seconds += now - job.turn_began

    def _note_end(self, job: _Job, cpu_seconds: float) -> None:
        now = time.monotonic()
        # One that has hardly computed was only kept waiting, unless that happens all the time.
        use = self._uses.get(job.party)
        is_to_blame = cpu_seconds > _SLICE_SECONDS or (use is not None and use.seconds > _MEMORY_SECONDS / 4)
        if use and is_to_blame and job.held_seconds > _LONG_JOB_SECONDS:
            use.long_seconds += job.held_seconds
            if use.is_heavy:
                others = sum(each.rested_at > now - _MEMORY_SECONDS for each in self._uses.values() if each is not use)
                use.rested_at = now + job.held_seconds * _REST_FACTOR * min(1 + others, _MOST_RESTING_TOGETHER)
        if len(self._uses) >= self._sweep_at:
            self._uses = {party: use for party, use in self._uses.items() if use.fade(now).seconds > _SLICE_SECONDS}
            self._sweep_at = max(_FIRST_SWEEP_PARTIES, 2 * len(self._uses))
        self._unfinished -= 1
        self._state.notify_all()

    def _leave(self, job: _Job) -> None:
        with self._state:
            self._charge(job)
            job.has_turn.clear()
            self._pass_on()

    def _come_back(self, job: _Job) -> None:
        with self._state:
            self._enqueue(job)
        job.has_turn.wait()
        job.turn_began = time.monotonic()

    def _give_way(self, job: _Job) -> None:
        with self._state:
            self._giving_way.append(job)
            # It goes behind those that wait now, but a stream of later ones cannot keep it from its end.
            job.rank = max((each.rank for each in self._waiting if self._may_come_between(each)), default=0)
            self._waiting.append(job)
            self._leave(job)
        job.has_turn.wait()
        job.turn_began = time.monotonic()
        with self._state:
            self._giving_way.remove(job)


class Threads:
    """Runs jobs that block and need no turn. Each has a thread, so that none waits for another."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "aside")

    async def run(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, job)

    def close(self) -> None:
        self._threads.shutdown()


@contextmanager
def stepping_aside() -> Iterator[None]:
    """Give up the turn for a block that uses neither the database nor the engine's own connection.

    Any job may run meanwhile, so nothing that was read before it can be relied on afterwards.
    """
    job: _Job | None = getattr(_this_thread, "job", None)
    if job:
        job.worker._leave(job)
    try:
        yield
    finally:
        if job:
            job.worker._come_back(job)


def pause() -> None:
    """Let any other job run now and then. Only a job that has read nothing of the database or engine may call this."""
    job: _Job | None = getattr(_this_thread, "job", None)
    if job and job.is_keeping_others():
        with stepping_aside():
            pass


def give_way(party: object) -> None:
    """In a long job of this party's, let other parties' short jobs run. Never call it inside a transaction.

    What the job has read of its own party stays true. With None, for the backend's own jobs, nothing does.
    """
    job: _Job | None = getattr(_this_thread, "job", None)
    if job and job.party == party and job.is_keeping_others():
        job.worker._give_way(job)


def in_parts(items: Sequence[Item], size: int, party: object) -> Iterator[Sequence[Item]]:
    """Give the items a few at a time, and `give_way` between the parts."""
    for start in range(0, len(items), size):
        if start:
            give_way(party)
        yield items[start : start + size]
