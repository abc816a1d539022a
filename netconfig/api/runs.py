"""Runs as the Python API gives them: a link for this process, or for a command."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from netconfig.api.backend import Backend
from netconfig.api.run_plan import FilePath, Plan, RunSpec
from netconfig.shared import operations as ops
from netconfig.shared.errors import FidelityError, InvalidInputError, NetconfigError
from netconfig.shared.records import Link, Report


class Run:
    """A link that this process has to itself. `link` is as it began, and `final_report` is set when it ends."""

    def __init__(self, backend: Backend, id: int, link: Link) -> None:
        self._backend = backend
        self.id = id
        self.link = link
        self.final_report: Report | None = None

    def report(self) -> Report:
        """Return the report as it stands now."""
        return self.final_report or self._backend.call(ops.FetchReport(run=self.id)).report

    def __repr__(self) -> str:
        return f"Run(id={self.id})"


class CompletedRun:
    """A command that has ended. The first four fields are those of `subprocess.CompletedProcess`."""

    def __init__(self, args: list[str], returncode: int, stdout: Any, stderr: Any, report: Report) -> None:
        self.args = args
        self.returncode = returncode
        self.stdout = stdout
        self.stderr = stderr
        self.report = report

    def __repr__(self) -> str:
        return f"CompletedRun(args={self.args!r}, returncode={self.returncode}, fidelity={self.report.link.fidelity!r})"


def plan_run(backend: Backend, spec: RunSpec) -> Plan:
    if spec.server is None:
        return Plan(backend, spec)
    from netconfig.api.server_plan import ServerPlan

    return ServerPlan(backend, spec)


def require_fidelity(report: Report) -> None:
    if report.faults:
        error = FidelityError("fidelity", "; ".join(report.faults))
        error.report = report
        raise error


@contextmanager
def _stand_in() -> Iterator[int]:
    """Give the pid of an idle process that stays in our cgroup, for a batch system to find when it ends the job."""
    import subprocess

    # Its input ends when we do, but also when we execute another program.
    script = 'read line; while kill -0 "$PPID"; do sleep 1; done'
    with subprocess.Popen(
        ["/bin/sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@contextmanager
def own_link(plan: Plan, *, strict: bool) -> Iterator[Run]:
    with _stand_in() as guard, _own_link(plan, guard, strict=strict) as run:
        yield run


@contextmanager
def _own_link(plan: Plan, guard: int, *, strict: bool) -> Iterator[Run]:
    started = plan.start(guard)
    assert started.run is not None
    run = Run(plan.backend, started.run, started.links[0])
    try:
        yield run
    except BaseException:
        # The block's own failure is the one to tell.
        with suppress(NetconfigError):
            run.final_report = plan.finish(run.id)
            plan.save(run.final_report, None)
        raise
    plan.drain(run.id)
    run.final_report = plan.finish(run.id)
    plan.save(run.final_report, None)
    if strict:
        require_fidelity(run.final_report)


def command_words(command: Sequence[FilePath]) -> list[str]:
    if isinstance(command, str | bytes) or not command:
        raise InvalidInputError("usage", "the command must be a list of words, such as ['curl', 'http://example.org']")
    return [os.fsdecode(word) for word in command]


def run_command(plan: Plan, options: dict[str, Any], *, strict: bool) -> CompletedRun:
    """Run the plan's command. `options` are those of `subprocess.run`."""
    import shutil
    import subprocess

    command = list(plan.spec.command)
    check, prepare, environment = options.pop("check", False), options.pop("preexec_fn", None), options.pop("env", None)
    if environment is not None and "/" not in command[0] and not options.get("shell"):
        # The run's id is known only in the child, which therefore sets its environment itself.
        path = os.pathsep.join(os.get_exec_path(environment))
        if not options.setdefault("executable", shutil.which(command[0], path=path)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command[0])

    def join_or_leave() -> None:
        if (added := plan.join_in_child()) is None:
            os._exit(1)
        if environment is not None:
            kept = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
            os.environ.clear()
            os.environ.update(kept)
        os.environ.update(added)
        if prepare:
            prepare()

    with plan:
        plan.watcher.start()
        try:
            done = subprocess.run(command, preexec_fn=join_or_leave, **options)
        except BaseException:
            with suppress(NetconfigError):
                if (run := plan.watcher.run_id()) is not None:
                    plan.save(plan.finish(run), None)
            raise
        if (run := plan.watcher.run_id()) is None:
            raise NetconfigError("not_started", "the command was killed before it had its link: run it again")
        plan.drain(run)
        server_fault = plan.server_fault()
        report = plan.finish(run)
    plan.save(report, done.returncode)
    if check:
        done.check_returncode()
    if plan.watcher.problem:
        raise plan.watcher.problem
    if server_fault and done.returncode == 0:
        raise NetconfigError("server_failed", f"{server_fault}: see its output")
    if strict and done.returncode == 0:
        require_fidelity(report)
    return CompletedRun(command, done.returncode, done.stdout, done.stderr, report)
