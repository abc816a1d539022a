"""`netconfig sweep`"""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from netconfig.api.backend import Backend, find_backend
from netconfig.api.render import table
from netconfig.cli.arguments import Invocation
from netconfig.cli.running import REPLY_SECONDS, tell
from netconfig.cli.sudo import hand_back_to_user
from netconfig.shared.errors import FidelityError, NetconfigError, quote
from netconfig.shared.flags import usage_error
from netconfig.shared.units import format_duration
from netconfig.sweep.design import Design, Trial, read_design
from netconfig.sweep.directory import Directory, Outcome
from netconfig.sweep.measures import LINK_PREFIXES, is_of_link
from netconfig.sweep.runner import Runner, check_links, is_due
from netconfig.sweep.summary import Estimate, Results, SettingSummary
from netconfig.tools import extras

MAX_JOBS = 1000

_THROUGHPUT, _DELAY = "throughput_mbps", "queue_p95_ms"
_MOST_COLUMNS = 5
_MOST_PLOTS = 20
_MOST_PROBLEMS = 20


def sweep(invocation: Invocation) -> int:
    path, *parts = invocation.words
    if not parts and (status := hand_back_to_user()) is not None:
        return status
    flags, design = invocation.flags, read_design(path)
    jobs = invocation.number("--jobs")
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise usage_error(f"--jobs is from 1 to {MAX_JOBS}")
    if parts and (extra := flags.keys() & {"--jobs", "--shard", "--retry-failed", "--dry-run"}):
        raise usage_error(f"parts are merged and nothing is run: leave out {min(extra)}")
    directory, sources = Directory(flags["-o"]), list(map(Directory, parts))
    own = [] if parts else _shard(design.in_running_order(), flags.get("--shard", "1/1"))
    due = [each for each in own if is_due(design, directory.outcomes(each), retry_failed="--retry-failed" in flags)]
    with _backend_for(own) as backend:
        os.chdir(design.directory)
        invocation.warn(check_links(backend, directory, own))
        if invocation.dry_run:
            invocation.print({"trials": [vars(each) for each in due]}, [*map(str, due), f"{len(due)} trials to run"])
            return 0
        directory.create()
        for source in sources:
            directory.take_from(source, design)
        try:
            Runner(backend, design, directory, _Progress(len(own), len(due)).note).run(due, jobs or 1)
        except KeyboardInterrupt:
            invocation.warn([f"interrupted; the finished trials are in {flags['-o']}, and the same command goes on"])
            raise
        finally:
            with directory.locking():
                results = Results(design, directory)
                results.write()
    with directory.locking():
        notes = [*results.notes(), *_plot(design, results, directory)]
    return _conclude(invocation, directory, results, notes, design.trials if parts else own)


def _backend_for(trials: list[Trial]) -> AbstractContextManager[Backend]:
    """A sweep that only merges starts no private backend."""
    backend = find_backend(REPLY_SECONDS)
    # The trials run in another directory.
    backend.path = os.path.abspath(backend.path)
    return backend.for_runs(are_plain=not all(each.server for each in trials)) if trials else nullcontext(backend)


def _shard(trials: list[Trial], text: str) -> list[Trial]:
    """Shard 0 is shard N, so that job arrays may count from either 0 or 1."""
    found = re.fullmatch("([0-9]{1,6})/([0-9]{1,6})", text)
    index, count = map(int, found.groups()) if found else (1, 0)
    if not count or index > count:
        raise usage_error(f"--shard {quote(text)} is not a part of a whole: write one such as 2/8")
    return trials[(index - 1) % count :: count]


class _Progress:
    def __init__(self, total: int, due: int) -> None:
        self._total = total
        self._left = due
        self._attempts = 0
        self._began = time.monotonic()
        if due < total:
            tell([f"netconfig: {total - due} of the {total} trials are done already"])

    def note(self, trial: Trial, outcome: Outcome, is_repeated: bool) -> None:
        self._left -= not is_repeated
        self._attempts += 1
        seconds = round((time.monotonic() - self._began) / self._attempts * self._left)
        status = f"{outcome.status}{', to be repeated' if is_repeated else ''}"
        problem = f": {outcome.problem}" if outcome.problem else ""
        left = f" (about {format_duration(seconds)} to go)" if seconds else ""
        tell([f"[{self._total - self._left}/{self._total}] {trial}: {status}{problem}{left}"])


def _conclude(
    invocation: Invocation, directory: Directory, results: Results, notes: list[str], own: list[Trial]
) -> int:
    """Print the summary. The exit status is about this shard's own trials."""
    counts = sum((each.counts for each in results.settings), Counter[str]())
    shown = _leading_figures(results)[:_MOST_COLUMNS]
    rows = [
        [
            *each.setting.values(),
            f"{each.counts['ok']}/{each.counts.total()}",
            *(_cell(each.estimates.get(name)) for name in shown),
        ]
        for each in results.settings
    ]
    troubled = [(trial, outcome) for trial, outcome in results.finished if outcome.status != "ok"]
    lines = table([*results.settings[0].setting, "OK", *shown], rows)
    lines += (f"{outcome.status}: {trial}: {outcome.problem}" for trial, outcome in troubled[:_MOST_PROBLEMS])
    totals = ", ".join(f"{count} {status}" for status, count in counts.items())
    lines.append(f"{totals}; see trials.csv and summary.csv in {quote(directory.name)}")
    invocation.print({"directory": str(directory.path), "trials": dict(counts), "notes": notes}, lines, notes)
    last = {trial.id: outcome.status for trial, outcome in results.finished}
    statuses = {last.get(trial.id, "missing") for trial in own}
    if statuses & {"failed", "missing"}:
        return 1
    return FidelityError.exit_status if "degraded" in statuses else 0


def _cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    mean, margin = (
        None if part is None else f"{float(f'{part:.{digits}g}'):g}"
        for part, digits in zip(estimate, (4, 2), strict=True)
    )
    return f"{mean}" if margin is None else f"{mean} +- {margin}"


def _busier_direction(summary: SettingSummary) -> str:
    return max(LINK_PREFIXES, key=lambda way: summary.estimates.get(f"{way}throughput_mbps", (0, None))[0])


def _leading_figures(results: Results) -> list[str]:
    """Return the trials' own figures, iperf3's throughput, and the throughput and delay of the busier directions."""
    own = [name for name in results.names if not is_of_link(name) and (name.endswith("mbps") or "iperf3" not in name)]
    ways = dict.fromkeys(_busier_direction(each) for each in results.settings if each.estimates)
    return [*own, *(way + name for name in (_THROUGHPUT, _DELAY) for way in ways if way + name in results.names)]


def _of_busier_direction(summary: SettingSummary) -> dict[str, Estimate]:
    way = _busier_direction(summary)
    return {name: summary.estimates[way + name] for name in (_THROUGHPUT, _DELAY) if way + name in summary.estimates}


def _plot(design: Design, results: Results, directory: Directory) -> Iterator[str]:
    """Draw the figures, and give notes on those that are left out."""
    try:
        extras.require("sweep", "matplotlib")
    except NetconfigError as error:
        yield f"no figure is drawn, since for that {error}"
        return
    from netconfig.tools.plots import canvas
    from netconfig.tools.plots import sweep as plots

    points = [plots.Point(each.setting, each.estimates, set(each.counts) == {"ok"}) for each in results.settings]
    if not (layout := plots.Layout(design.varied, points)).is_legible:
        yield "there are too many settings for one figure, so none is drawn: plot summary.csv"
        directory.replace_figures({})
        return
    drawings = {
        name: partial(plots.draw_means, layout=layout, name=name) for name in _leading_figures(results)[:_MOST_PLOTS]
    }
    busier = [
        point._replace(estimates=_of_busier_direction(each))
        for point, each in zip(points, results.settings, strict=True)
    ]
    if any(point.estimates for point in busier):
        x, y = (
            (_DELAY, "95th percentile of queueing delay (ms)"),
            (_THROUGHPUT, "Throughput, busier direction (Mbit/s)"),
        )
        drawings["throughput-delay"] = partial(plots.draw_against, layout=plots.Layout(design.varied, busier), x=x, y=y)
    directory.replace_figures({f"{name}.pdf": canvas.render(draw, "", "pdf") for name, draw in drawings.items()})
