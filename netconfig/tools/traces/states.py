"""State graphs and timelines. Only the engine parses them; here they are bundled with the tables that they name."""

import os
import re
from collections.abc import Container, Iterable
from itertools import pairwise, takewhile
from typing import Any

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.ipfw_program import trace_course
from netconfig.shared.text import read_text
from netconfig.shared.units import BILLION
from netconfig.tools.files import Batch, numbered, refusal
from netconfig.tools.traces import series
from netconfig.tools.traces.hints import Source
from netconfig.tools.traces.recording import Curves

MAX_TEXT_BYTES = 2**20

_STATEMENT = re.compile(r"\s*(?:state|at|link|dwell|next)\s", re.IGNORECASE)
_FIRST_STATEMENT = re.compile(r"\s*(?:state|at)(?!\S)", re.IGNORECASE)
_TABLE_START = re.compile(r"\s*table\s", re.IGNORECASE)
# A mistyped statement is no title.
_SETTING = re.compile(r"[0-9](?:[mu]?s|min|h)\b|bit/s|[0-9]\s+(?:for|down|up|stalled|bw|delay|plr)\b", re.IGNORECASE)
_TABLE_WORD = re.compile(r"(?<!\S)(?:distribution|airtime)\s+(?=(\S+))", re.IGNORECASE)


def is_states(sample: list[str]) -> bool:
    """Say whether most lines are statements. One is not enough, as a table's header may start with 'at' too."""
    lines = list(takewhile(lambda line: not _TABLE_START.match(line), sample))
    statements = sum(_STATEMENT.match(line + " ") is not None for line in lines)
    return any(map(_FIRST_STATEMENT.match, lines)) and 2 * statements >= len(lines)


def read(source: Source, sample: list[tuple[int, str]], batches: Iterable[Batch]) -> tuple[str, str]:
    """Return the format's name and the text. `sample` has the first lines that are neither blank nor comments."""
    titles = dict(takewhile(lambda each: not (_STATEMENT.match(each[1] + " ") or _SETTING.search(each[1])), sample))
    first = next((line for _, line in sample if _FIRST_STATEMENT.match(line)), None)
    name = "timeline" if first and first.split()[0].lower() == "at" else "state graph"
    source.allow_only(name)
    if first is None or any(map(_TABLE_START.match, titles.values())):
        titles = {}
    source.notes += (f"{quote(title)} is skipped as a title" for title in titles.values())
    return name, _bundle(source, batches, titles)


def _bundle(source: Source, batches: Iterable[Batch], skipped: Container[int]) -> str:
    lines, size = [], 0
    for number, line in numbered(batches):
        if (size := size + len(line.encode()) + 1) > MAX_TEXT_BYTES:
            raise source.refusal("states and timelines have a limit of 1 MiB: shorten it, or use a series", number)
        lines.append("" if number in skipped else line.rstrip())
    text = "\n".join(lines).rstrip() + "\n"
    return text + "".join(_table_blocks(source, lines)) if source.is_named else text


def courses(path: str, text: str) -> dict[str, dict[str, Any]]:
    try:
        return dict(trace_course(text))
    except InvalidInputError as error:
        found = re.fullmatch(r"line ([0-9]+): (.*)", error.message, re.DOTALL)
        raise (refusal(path, found[2], int(found[1])) if found else refusal(path, error.message)) from None


def describe(path: str, text: str) -> dict[str, dict[str, Any]]:
    names = ("length_ns", "states", "rate_bps", "delay_ns", "loss")
    return {side: {name: course[name] for name in names} for side, course in courses(path, text).items()}


def curves(path: str, text: str, points: int) -> dict[str, Curves]:
    return {side: _curves(course, points) for side, course in courses(path, text).items()}


def _curves(course: dict[str, Any], points: int) -> Curves:
    steps, length = course["course"], max(1, course["course_end_ns"])
    durations = [end - start for start, end in pairwise([*(min(length, step["start_ns"]) for step in steps), length])]
    timed = list(zip(durations, steps, strict=True))
    rows = [
        (duration, step["rate_bps"] or 0, step["delay_ns"] or 0, round((step["loss"] or 0) * BILLION))
        for duration, step in timed
    ]
    found = series.binned(rows, length, points, series.QUANTITIES)
    unlimited_rows = [(duration, int(step["rate_bps"] is None), 0, 0) for duration, step in timed]
    unlimited = series.binned(unlimited_rows, length, points, ["bw"])["rate_bps"]
    rates = [None if share else rate for rate, share in zip(found["rate_bps"] or [], unlimited or [], strict=True)]
    return found | {"rate_bps": rates if any(rate is not None for rate in rates) else None}


def _table_blocks(source: Source, lines: list[str]) -> Iterable[str]:
    statements = [line.partition("#")[0] for line in lines]
    seen = {words[1] for words in map(str.split, statements) if len(words) == 2 and words[0].lower() == "table"}
    size = sum(len(line.encode()) + 1 for line in lines)
    for number, statement in enumerate(statements, 1):
        for word in _TABLE_WORD.findall(statement):
            path = os.path.join(os.path.dirname(source.path), word)
            if word in seen or not os.path.isfile(path) or (table := read_text(path, "table")) is None:
                continue
            seen.add(word)
            block = f"table {word}\n{table.rstrip()}\nend table\n"
            if (size := size + len(block.encode())) > MAX_TEXT_BYTES:
                raise source.refusal("with its tables it passes the limit of 1 MiB: use fewer or shorter ones", number)
            if any(line.partition("#")[0].lower().split() == ["end", "table"] for line in table.split("\n")):
                raise source.refusal(f"table {quote(word)} has a line 'end table': remove that line", number)
            yield block
