"""Turns a table whose columns are named into a series."""

import operator
from collections.abc import Iterator, Sequence
from itertools import chain

from netconfig.shared.errors import quote
from netconfig.tools.traces import series
from netconfig.tools.traces.columns import CLOCKS, SIDES, Column
from netconfig.tools.traces.hints import duration_ns
from netconfig.tools.traces.source import Source
from netconfig.tools.traces.table import Table, ambiguous, note_skipped, settle
from netconfig.tools.traces.table_numbers import Reader
from netconfig.tools.traces.trace import Trace, recorded


def read_series(source: Source, table: Table, format_name: str) -> Trace:
    first = next(table.batches)
    columns = settle(source, table, first[1][0])
    clock = _find_clock(source, table, columns)
    places = _places_by_side(source, columns)
    builders = {side: series.Builder(found) for side, found in places.items()}
    used = {place for found in places.values() for place in found.values()} | ({clock} if clock is not None else set())
    note_skipped(source, columns, used)
    reader = Reader(source, table.dialect, columns, sorted(used))
    batches = ((numbers, reader.read(numbers, rows)) for numbers, rows in chain([first], table.batches))
    for numbers, durations, values in _timed(source, batches, columns, clock):
        for side, builder in builders.items():
            with source.at_lines(numbers):
                builder.add({"duration": durations} | {name: values[place] for name, place in places[side].items()})
    with source.at_lines():
        sides = {side: builder.finish() for side, builder in builders.items()}
    return recorded("series", format_name, sides, [each.recording for each in builders.values()], source.notes)


def _find_clock(source: Source, table: Table, columns: list[Column]) -> int | None:
    """Return the place of the time or the duration, or None if --step stands for it."""
    quantities = [column.quantity for column in columns]
    if not {"bw", "delay", "rtt", "loss"}.intersection(quantities):
        usual = [Column("", "time"), Column("", "bw"), *[Column("", "skip")] * table.width][: max(2, table.width)]
        raise ambiguous(source, table.line, "no column is named as a bandwidth, a delay or a loss", usual)
    clock = next((quantities.index(name) for name in CLOCKS if name in quantities), None)
    if clock is not None and source.hints.step:
        problem = f"--step is for a table without times, and this has {quote(columns[clock].name)}"
        raise source.refusal(f"{problem}: leave --step out, or name that column skip in --columns", table.line)
    if clock is None and not source.hints.step:
        remedy = f"say how long a row lasts, as in: {source.command({'--step': '1s'})}"
        if "bw" not in quantities and "loss" not in quantities:
            remedy += f"; or for a delay for each packet: {source.command({'--from': 'delays'})}"
        if "skip" in quantities:
            remedy += "; or name the column of times with --columns"
        raise source.refusal(f"no column is named as a time or a duration: {remedy}", table.line)
    return clock


def _places_by_side(source: Source, columns: list[Column]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {"both": {}, "downlink": {}, "uplink": {}}
    for place, column in enumerate(columns):
        if (quantity := column.quantity.replace("rtt", "delay")) in series.QUANTITIES:
            found[column.side][quantity] = place
    named = [side for side in SIDES if found[side]]
    if len(named) == 2 or (named and found["both"].keys() & found[named[0]].keys()):
        return {side: found["both"] | found[side] for side in SIDES}
    if named:
        source.notes.append(f"only the {named[0]} has columns, so they serve whichever direction plays the trace")
    return {"both": found["both"] | found["downlink"] | found["uplink"]}


def _timed(
    source: Source,
    batches: Iterator[tuple[Sequence[int], dict[int, list[int]]]],
    columns: list[Column],
    clock: int | None,
) -> Iterator[tuple[Sequence[int], list[int], dict[int, list[int]]]]:
    """Add each row's duration. With a column of times, a batch's last row waits for the next batch."""
    if clock is None or columns[clock].quantity == "duration":
        step = duration_ns("--step", source.hints.step) if source.hints.step else 0
        for numbers, values in batches:
            yield numbers, [step] * len(numbers) if clock is None else values[clock], values
        return
    held_line: list[int] = []
    held: dict[int, list[int]] = {}
    durations: list[int] = []
    for numbers, values in batches:
        numbers = [*held_line, *numbers]
        values = {place: held.get(place, []) + some for place, some in values.items()}
        durations = list(map(operator.sub, values[clock][1:], values[clock]))
        if durations and min(durations) <= 0:
            at = next(at for at, duration in enumerate(durations) if duration <= 0)
            problem = f"the time is {'earlier than' if durations[at] else 'the same as'} on line {numbers[at]}"
            raise source.refusal(f"{problem}: sort the rows, and give each a time of its own", numbers[at + 1])
        yield numbers, durations, {place: some[:-1] for place, some in values.items()}
        held_line, held = [numbers[-1]], {place: some[-1:] for place, some in values.items()}
    if not durations:
        raise source.refusal("one row with a time has no length: add a second, or give a duration_ms", held_line[0])
    yield held_line, durations[-1:], held
