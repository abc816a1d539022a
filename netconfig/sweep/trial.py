"""Runs one attempt at a trial. It takes over the process: its output, its directory and its environment."""

import os
import shlex
import shutil
import subprocess
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from netconfig.api.backend import Backend
from netconfig.api.run_plan import RunSpec
from netconfig.api.runs import plan_run, run_command
from netconfig.shared.errors import NetconfigError, quote
from netconfig.sweep.design import Design, Trial
from netconfig.sweep.directory import Directory, Outcome
from netconfig.sweep.measures import MeasureError, read_figures

MAX_OUTPUT_BYTES = 64 * 1024 * 1024

_STREAMS = {1: "stdout", 2: "stderr"}


def spec_of(trial: Trial) -> RunSpec:
    server = trial.server and f"exec {shlex.join(trial.server)}"
    return RunSpec(trial.link, trial.command, trial.to, None, trial.tolerance, trial.seed, server or None)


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
        os.environ["NETCONFIG_TRIAL_DIR"] = str(place)
        directory.save(trial, number, _run(backend, design, trial, place))


def _run(backend: Backend, design: Design, trial: Trial, place: Path) -> Outcome:
    started = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    outcome = partial(Outcome, started=started, node=os.uname().nodename)
    failure = partial(outcome, "failed", exit_status=None, matched=False, figures={})
    plan = plan_run(backend, spec_of(trial)._replace(report=place / "report.json"))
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
        figures = read_figures(_read_output(place), link, design.varied)
    except MeasureError as error:
        return failure(str(error))
    faults = link.fidelity_reasons if done.report.end == "finished" else [f"the link was {done.report.end}"]
    return outcome("degraded" if faults else "ok", "; ".join(faults), status, link.matched, figures=figures)


def _read_output(place: Path) -> str:
    texts = []
    for name in _STREAMS.values():
        if (place / name).stat().st_size > MAX_OUTPUT_BYTES:
            raise MeasureError(f"its {name} is larger than the limit of {MAX_OUTPUT_BYTES} bytes: write to a file")
        texts.append((place / name).read_bytes().decode(errors="replace"))
    return "\n".join(texts)
