"""Runs one attempt at a trial. It takes over the process: its output, its directory and its environment."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from netconfig.api.backend import Backend
from netconfig.api.run_plan import RunSpec
from netconfig.api.runs import plan_run, run_command
from netconfig.shared.errors import NetconfigError, quote
from netconfig.shared.records import Link
from netconfig.sweep.design import Design, Trial
from netconfig.sweep.directory import Directory, Outcome
from netconfig.sweep.measures import MeasureError, read_figures

MAX_OUTPUT_BYTES = 64 * 1024 * 1024

_PLACE_VARIABLE = "NETCONFIG_TRIAL_DIR"
_STREAMS = {1: "stdout", 2: "stderr"}


def spec_of(trial: Trial) -> RunSpec:
    server = trial.server and f"exec {shlex.join(trial.server)}"
    return RunSpec(trial.link, trial.command, trial.to, None, trial.tolerance, trial.seed, server or None)


def link_text(link: Link) -> str:
    """Return a link's options without the seeds. They name each table and trace by its content."""
    options = " ".join(f"{direction.upper()} {pipe.options}" for direction, pipe in link.pipes.items())
    return re.sub(r" (trace-)?seed \d+", "", options)


def attempt(backend: Backend, design: Design, directory: Directory, trial: Trial, number: int) -> None:
    """Run it and save its outcome, unless another sweep has. Raise what is no fault of this trial's."""
    with directory.locking(trial):
        if len(directory.outcomes(trial)) >= number:
            return
        place = directory.attempt_path(trial, number)
        # An attempt that was cut off may have left something.
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir()
        for descriptor, name in _STREAMS.items():
            with open(place / name, "ab") as file:
                os.dup2(file.fileno(), descriptor)
        os.environ[_PLACE_VARIABLE] = str(place)
        outcome = _run(backend, design, trial, place)
        _end_leftovers(place)
        directory.save(trial, number, outcome)


def _end_leftovers(place: Path) -> None:
    """Kill what the command has left running, also in sessions of its own. It would disturb later trials."""
    sign = os.fsencode(f"{_PLACE_VARIABLE}={place}")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if sign in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), signal.SIGKILL)


def _run(backend: Backend, design: Design, trial: Trial, place: Path) -> Outcome:
    started = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    plan = plan_run(backend, spec_of(trial)._replace(report=place / "report.json"))
    outcome = partial(Outcome, started=started, node=os.uname().nodename, link=link_text(plan.preview.links[0]))
    failure = partial(outcome, "failed", exit_status=None, matched=False, figures={})
    try:
        done = run_command(plan, {"stdin": subprocess.DEVNULL, "timeout": design.timeout_seconds}, strict=False)
    except subprocess.TimeoutExpired:
        return failure(f"the command had not ended after {design.timeout_seconds:g} s")
    except OSError as error:
        if error.filename != trial.command[0]:
            raise
        return failure(f"cannot run {quote(trial.command[0])} ({error.strerror})")
    except NetconfigError as error:
        if error.code != "server_failed":
            raise
        return failure(str(error).partition(": see ")[0])
    link, status = done.report.link, done.returncode
    failure = partial(failure, exit_status=status, matched=link.matched)
    if status:
        return failure(
            f"the command was killed by signal {-status}" if status < 0 else f"the command exited with {status}"
        )
    try:
        figures = read_figures(*_read_output(place), link, design.varied)
    except MeasureError as error:
        return failure(str(error))
    faults = link.fidelity_reasons if done.report.end == "finished" else [f"the link was {done.report.end}"]
    return outcome("degraded" if faults else "ok", "; ".join(faults), status, link.matched, figures=figures)


def _read_output(place: Path) -> tuple[str, str]:
    texts = []
    for name in _STREAMS.values():
        if (place / name).stat().st_size > MAX_OUTPUT_BYTES:
            raise MeasureError(f"its {name} is larger than the limit of {MAX_OUTPUT_BYTES} bytes: write to a file")
        texts.append((place / name).read_bytes().decode(errors="replace"))
    return texts[0], texts[1]
