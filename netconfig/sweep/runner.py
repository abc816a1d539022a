"""Runs trials, some at a time, each in a process of its own."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from netconfig.api.backend import Backend
from netconfig.api.runs import plan_run
from netconfig.shared.errors import InvalidInputError, NetconfigError, backend_error
from netconfig.shared.records import Change
from netconfig.sweep.design import Design, Trial
from netconfig.sweep.directory import Directory, Outcome
from netconfig.sweep.trial import attempt, link_text, spec_of

# Takes a trial, the outcome of an attempt at it, and whether it will be run again.
OnOutcome = Callable[[Trial, Outcome, bool], object]


def is_due(design: Design, outcomes: Sequence[Outcome], *, retry_failed: bool = False) -> bool:
    """Say whether a trial needs a further attempt."""
    if not outcomes:
        return True
    if outcomes[-1].status == "degraded":
        return sum(each.status == "degraded" for each in outcomes) <= design.retries
    return retry_failed and outcomes[-1].status == "failed"


def check_links(backend: Backend, directory: Directory, trials: Sequence[Trial]) -> list[str]:
    """Refuse a bad link before hours are spent on the others, and one that has changed. Return the notes on them."""
    previews: dict[object, Change] = {}
    for trial in trials:
        if (key := (*trial.link, trial.to, trial.tolerance)) not in previews:
            try:
                previews[key] = plan_run(backend, spec_of(trial)).preview
            except InvalidInputError as error:
                raise InvalidInputError(error.code, f"the link of {trial}: {error}") from None
        now = link_text(previews[key].links[0])
        if earlier := {outcome.link for outcome in directory.outcomes(trial)} - {now}:
            problem = f"the link of {trial} was '{min(earlier)}' when it ran, and is now '{now}'"
            raise InvalidInputError("bad_link", f"{problem}, since a profile has changed: name a new directory")
    return list(dict.fromkeys(note for preview in previews.values() for note in preview.notes))


class Runner:
    def __init__(self, backend: Backend, design: Design, directory: Directory, on_outcome: OnOutcome) -> None:
        self._backend = backend
        self._design = design
        self._directory = directory
        self._on_outcome = on_outcome
        self._waiting: deque[Trial] = deque()
        self._running: dict[Connection, tuple[Trial, BaseProcess]] = {}
        self._refusal: NetconfigError | None = None

    def run(self, trials: Sequence[Trial], jobs: int) -> None:
        """A fault of the node's lets the trials under way end, and is then raised."""
        self._waiting.extend(trials)
        try:
            while self._running or (self._waiting and not self._refusal):
                while self._waiting and not self._refusal and len(self._running) < jobs:
                    self._start(self._waiting.popleft())
                for replies in wait(list(self._running)):
                    assert isinstance(replies, Connection)
                    self._collect(replies)
        finally:
            for _, worker in self._running.values():
                _end(worker)
        if self._refusal:
            raise self._refusal

    def _start(self, trial: Trial) -> None:
        context = multiprocessing.get_context("fork")
        replies, far_end = context.Pipe(duplex=False)
        outcomes = self._directory.outcomes(trial)
        number = len(outcomes) + 1
        if outcomes and outcomes[-1].status == "ok":
            # Another sweep in this directory has done it meanwhile.
            number -= 1
        worker = context.Process(target=self._work, args=(trial, number, far_end))
        worker.start()
        far_end.close()
        self._running[replies] = trial, worker

    def _work(self, trial: Trial, number: int, replies: Connection) -> None:
        # Ctrl-C is the sweep's to handle, and must not pass for a trial's failure.
        os.setsid()
        threading.Thread(target=_die_with_parent, daemon=True).start()
        try:
            attempt(self._backend, self._design, self._directory, trial, number)
            replies.send(None)
        except NetconfigError as error:
            replies.send((error.code, error.message))
        except OSError as error:
            replies.send(("write_failed", f"cannot go on in the sweep's directory: {error.strerror}"))

    def _collect(self, replies: Connection) -> None:
        trial, worker = self._running.pop(replies)
        try:
            refusal = replies.recv()
        except EOFError:
            refusal = ("not_started", f"the process of the trial {trial} has died: run the sweep again, to go on")
        replies.close()
        _end(worker)
        if refusal:
            self._refusal = self._refusal or backend_error(*refusal)
            return
        outcomes = self._directory.outcomes(trial)
        # It goes to the back, since what disturbed it may well last a little longer.
        if is_repeated := is_due(self._design, outcomes):
            self._waiting.append(trial)
        self._on_outcome(trial, outcomes[-1], is_repeated)


def _end(worker: BaseProcess) -> None:
    """End a worker, and its command if that is still running."""
    assert worker.pid is not None
    worker.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker.pid, signal.SIGKILL)
    worker.join()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os.killpg(0, signal.SIGKILL)
