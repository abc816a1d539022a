"""A sweep's tables: a row for each trial, and for each setting the means with their 95 % intervals."""

import csv
import io
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from netconfig.api.output_file import OutputFile
from netconfig.shared.text import inert_cell
from netconfig.sweep.design import Design, Trial
from netconfig.sweep.directory import Directory, Outcome
from netconfig.sweep.measures import is_of_link

_CONFIDENCE = 0.95
_COUNTS = {"n": "ok", "failed": "failed", "degraded": "degraded", "missing": "missing"}

# A mean, and half the width of its interval, which one value does not have.
Estimate = tuple[float, float | None]


@dataclass(frozen=True)
class SettingSummary:
    """`counts` are of its trials, by their status. Only those that are ok are in the `estimates`."""

    setting: dict[str, str]
    counts: Counter[str]
    estimates: dict[str, Estimate]


class Results:
    """All that a directory holds of a design's trials."""

    def __init__(self, design: Design, directory: Directory) -> None:
        self._design = design
        self._directory = directory
        self.attempts = [(trial, directory.outcomes(trial)) for trial in design.trials]
        self.finished = [(trial, outcomes[-1]) for trial, outcomes in self.attempts if outcomes]
        names = dict.fromkeys(name for _, outcomes in self.attempts for each in outcomes for name in each.figures)
        self.names = sorted(names, key=is_of_link)
        by_setting = itertools.groupby(self.attempts, lambda each: each[0].setting)
        self.settings = [_summarise(setting, [each for _, each in group]) for setting, group in by_setting]

    def write(self) -> None:
        varied = list(self._design.varied)
        header = [*varied, "repeat", "status", *self.names]
        header += ["attempts", "exit_status", "matched", "problem", "seed", "started", "node", "trial"]
        last = [self._row(trial, outcomes, len(outcomes)) for trial, outcomes in self.attempts if outcomes]
        self._write("trials.csv", header, last)
        discarded = [
            self._row(trial, outcomes, number)
            for trial, outcomes in self.attempts
            for number in range(1, len(outcomes))
        ]
        self._write("discarded.csv", header, discarded)
        estimated = [f"{name}_{part}" for name in self.names for part in ("mean", "ci95")]
        self._write("summary.csv", [*varied, *_COUNTS, *estimated], map(self._summary_row, self.settings))

    def notes(self) -> list[str]:
        notes = []
        good = [outcome for _, outcome in self.finished if outcome.status == "ok"]
        if unmatched := sum(not outcome.matched for outcome in good):
            notes.append(f"the link matched no traffic in {unmatched} of the trials, so it had no effect on them")
        for name in self.names:
            if not is_of_link(name) and (lacking := sum(name not in outcome.figures for outcome in good)):
                notes.append(f"{lacking} of the {len(good)} trials that are ok did not give {name}")
        if len({(str(trial.setting), outcome.link) for trial, outcome in self.finished}) > len(
            {str(trial.setting) for trial, _ in self.finished}
        ):
            notes.append(
                "one setting's trials had different links, as when nodes differ in a profile: see their reports"
            )
        if others := self._directory.count_others(self._design):
            notes.append(f"the directory has {others} trials that the file no longer asks for, which are left out")
        return notes

    def _row(self, trial: Trial, outcomes: Sequence[Outcome], number: int) -> list[object]:
        outcome = outcomes[number - 1]
        row: list[object] = [
            *trial.setting.values(),
            trial.repeat,
            outcome.status,
            *map(outcome.figures.get, self.names),
        ]
        row += [number, outcome.exit_status, str(outcome.matched).lower(), outcome.problem]
        return [*row, trial.seed, outcome.started, outcome.node, f"trials/{trial.id}/{number}"]

    def _summary_row(self, summary: SettingSummary) -> list[object]:
        estimates = (part for name in self.names for part in summary.estimates.get(name, (None, None)))
        return [*summary.setting.values(), *(summary.counts[status] for status in _COUNTS.values()), *estimates]

    def _write(self, name: str, header: list[str], rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        for row in (header, *rows):
            cells = [f"{cell:.12g}" if isinstance(cell, float) else inert_cell(cell) for cell in row]
            # A spreadsheet that splits at semicolons would otherwise find a new cell inside one.
            has_semicolon = any(";" in str(cell) for cell in cells)
            csv.writer(
                text, quoting=csv.QUOTE_ALL if has_semicolon else csv.QUOTE_MINIMAL, lineterminator="\n"
            ).writerow(cells)
        OutputFile(self._directory.path / name, "table").write([text.getvalue().encode(errors="replace")])


def _summarise(setting: dict[str, str], trials: Sequence[Sequence[Outcome]]) -> SettingSummary:
    values: dict[str, list[float]] = {}
    for outcomes in trials:
        if outcomes and outcomes[-1].status == "ok":
            for name, value in outcomes[-1].figures.items():
                values.setdefault(name, []).append(value)
    counts = Counter(outcomes[-1].status if outcomes else "missing" for outcomes in trials)
    return SettingSummary(setting, counts, {name: estimate(each) for name, each in values.items()})


def estimate(values: Sequence[float]) -> Estimate:
    if len(values) == 1:
        return values[0], None
    error = statistics.stdev(values) / math.sqrt(len(values))
    return statistics.fmean(values), student_quantile(len(values) - 1) * error


@cache
def student_quantile(degrees: int) -> float:
    """Return the t within plus and minus which Student's distribution has 95 % of its weight.

    With t = sqrt(degrees) * tan(angle), the density is cos(angle) ** (degrees - 1), whose integral has a recurrence.
    """

    def weight_within(angle: float) -> float:
        first = (degrees - 1) % 2
        total = math.sin(angle) if first else angle
        for power in range(first + 2, degrees, 2):
            total = (math.cos(angle) ** (power - 1) * math.sin(angle) + (power - 1) * total) / power
        return total

    wanted, low, high = _CONFIDENCE * weight_within(math.pi / 2), 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if weight_within(middle) < wanted else (low, middle)
    return math.sqrt(degrees) * math.tan(low)
