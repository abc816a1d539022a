"""State graphs and timelines. Only the engine parses them; here they are bundled with the tables that they name."""

import os
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from netconfig.errors import quote
from netconfig.formats.text import read_text
from netconfig.traces import series
from netconfig.traces.lines import Batch, numbered
from netconfig.traces.recording import Curves
from netconfig.traces.source import Source

FIRST_WORDS = ("state", "at")
MAX_TEXT_BYTES = 2**20

_TABLE_WORD = re.compile(r"(?<!\S)(?:distribution|airtime)\s+(?=(\S+))", re.IGNORECASE)


def bundle(source: Source, batches: Iterable[Batch]) -> str:
    lines, size = [], 0
    for number, line in numbered(batches):
        if (size := size + len(line.encode()) + 1) > MAX_TEXT_BYTES:
            raise source.refusal("states and timelines have a limit of 1 MiB: shorten it, or use a series", number)
        lines.append(line.rstrip())
    text = "\n".join(lines).rstrip() + "\n"
    return text + "".join(_table_blocks(source, lines)) if source.is_named else text


def courses(text: str) -> dict[str, dict[str, Any]]:
    # Reading a trace must not need the engine's program, nor the cost of importing what finds it.
    from netconfig.offline import trace_course

    return dict(trace_course(text))


def describe(text: str) -> dict[str, dict[str, Any]]:
    names = ("length_ns", "states", "rate_bps", "delay_ns", "loss")
    return {side: {name: course[name] for name in names} for side, course in courses(text).items()}


def curves(text: str, points: int) -> dict[str, Curves]:
    return {side: _curves(course, points) for side, course in courses(text).items()}


def _curves(course: dict[str, Any], points: int) -> Curves:
    steps, length = course["course"], max(1, course["course_end_ns"])
    durations = [end - start for start, end in pairwise([*(min(length, step["start_ns"]) for step in steps), length])]
    timed = list(zip(durations, steps, strict=True))
    rows = [
        (duration, step["rate_bps"] or 0, step["delay_ns"] or 0, round((step["loss"] or 0) * series.BILLION))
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
