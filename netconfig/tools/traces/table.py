"""Turns a table's rows into a series: checks that its columns leave no doubt, and reads their numbers."""

import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from typing import NamedTuple

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.units import BILLION
from netconfig.tools.tables.cells import CellError, Dialect, find_decimal, is_number, split_unit, unclear_mark
from netconfig.tools.tables.columns import CLOCKS, DATE, SIDES, Column
from netconfig.tools.tables.quantities import epoch_unit, is_moment, moment_ns, unit_size
from netconfig.tools.traces import series
from netconfig.tools.traces.hints import Source, duration_ns, spelling
from netconfig.tools.traces.trace import Trace, recorded

# The lines' numbers, and their cells.
Rows = tuple[Sequence[int], list[list[str]]]

_CELLS_TO_SETTLE = 300
_ORDINARY = re.compile(r"[0-9. ]*")
_MAX_ORDINARY_CHARACTERS = 64


class Table(NamedTuple):
    """A trace's rows, in batches that are never empty. `line` is the header's, or else the first row's."""

    columns: list[Column]
    line: int
    width: int
    dialect: Dialect
    batches: Iterator[Rows]


def settle(source: Source, table: Table, first_row: list[str]) -> list[Column]:
    """Give every column in use its unit, or refuse the table."""
    if len(table.columns) > table.width:
        raise source.refusal(f"it has {table.width} columns, not {len(table.columns)}: name as many", table.line)
    columns = [*table.columns, *(Column(f"column {at + 1}", "skip") for at in range(len(table.columns), table.width))]
    doubts, seen = [], set()
    for place, (column, cell) in enumerate(zip(columns, map(str.strip, first_row), strict=True)):
        name, key = quote(column.name), (column.quantity.replace("rtt", "delay"), column.side)
        if column.quantity in ("skip", "action"):
            continue
        if column.quantity == "unclear" or key in seen:
            doubts.append(f"{name} does not say what it holds" if key not in seen else f"{name} is a second {key[0]}")
            columns[place] = Column(column.name, "skip")
        elif column.quantity == "time" and is_moment(cell):
            columns[place] = column._replace(unit=DATE)
        elif column.unit or unit_size(column.quantity, split_unit(cell)[1]):
            pass
        elif column.quantity == "time" and (unit := _epoch_unit(table.dialect, cell)):
            columns[place] = column._replace(unit=unit)
            source.notes.append(f"{name} is taken as Unix time in {unit}")
        elif column.quantity == "time" and not is_number(cell):
            problem = f"{quote(cell)} in {name} is not a time: write a number, or a date as 2024-01-31T12:00:00.5"
            raise source.refusal(problem, table.line)
        elif column.quantity == "loss":
            columns[place] = column._replace(unit="fraction")
            source.notes.append(f"{name} is taken as a fraction, so 0.01 is 1 %; name it loss_pct if it is in percent")
        else:
            doubts.append(f"{name} has no clear unit")
        seen.add(key)
        if column.quantity == "rtt":
            source.notes.append(f"{name} is taken as a round trip, and half of it as the one-way delay")
    if doubts:
        raise ambiguous(source, table.line, f"the columns are ambiguous ({', '.join(doubts[:3])})", columns)
    return columns


def _epoch_unit(dialect: Dialect, cell: str) -> str | None:
    try:
        return epoch_unit(dialect.number(cell))
    except CellError:
        return None


def note_skipped(source: Source, columns: list[Column], used: set[int]) -> None:
    names = [quote(each.name) for at, each in enumerate(columns) if at not in used and each.name not in ("", "skip")]
    if names:
        source.notes.append(f"these columns are not used: {', '.join(names[:10])}{', ...' if names[10:] else ''}")


def ambiguous(source: Source, line: int, problem: str, likely: list[Column]) -> InvalidInputError:
    command = source.command({"--columns": spelling(likely)})
    return source.refusal(f"{problem}: name each column and its unit, as in: {command}", line)


class Reader:
    """Reads the cells of the columns in use, as whole nanoseconds, bit/s and billionths."""

    def __init__(self, source: Source, dialect: Dialect, columns: list[Column], used: list[int]) -> None:
        self._source = source
        self._dialect = dialect
        self._columns = columns
        self._used = used
        self._is_settled = source.hints.decimal is not None
        if self._is_settled:
            self._dialect = Dialect(dialect.delimiter, "," if source.hints.decimal == "comma" else ".")

    def read(self, numbers: Sequence[int], rows: list[list[str]]) -> dict[int, list[int]]:
        if not self._is_settled:
            self._settle_decimal(numbers, rows)
        return {place: self._column(place, numbers, [cells[place] for cells in rows]) for place in self._used}

    def _settle_decimal(self, numbers: Sequence[int], rows: list[list[str]]) -> None:
        """Find the decimal mark, in the first batch that has one. Any number of whole values may come before it."""
        places = [place for place in self._used if self._columns[place].unit != DATE]
        marked = (at for at, row in enumerate(rows) if any("." in row[each] or "," in row[each] for each in places))
        if not (chosen := list(islice(marked, _CELLS_TO_SETTLE))):
            return
        chosen = sorted({*range(min(len(rows), _CELLS_TO_SETTLE)), *chosen})
        cells = [[split_unit(rows[at][place].strip())[0] for place in places] for at in chosen]
        decimal, doubt = find_decimal(cells, self._dialect.delimiter)
        if doubt is not None:
            line = next(numbers[at] for at, row in zip(chosen, cells, strict=True) if doubt in row)
            command = self._source.command({"--decimal": "comma" if decimal == "." else "point"})
            raise self._source.refusal(f"{unclear_mark(doubt)}: say which is the decimal mark, as in: {command}", line)
        self._dialect = Dialect(self._dialect.delimiter, decimal)
        self._is_settled = True

    def _column(self, place: int, numbers: Sequence[int], cells: list[str]) -> list[int]:
        column = self._columns[place]
        if column.unit != DATE and (size := unit_size(column.quantity, column.unit)):
            plain = cells
            if self._dialect.decimal == ",":
                plain = ["?" if "." in cell else cell.replace(",", ".") for cell in cells]
            if _ORDINARY.fullmatch("".join(plain)) and max(map(len, plain)) <= _MAX_ORDINARY_CHARACTERS:
                with suppress(ValueError, ArithmeticError):
                    values = _scaled(column, plain, size)
                    if column.quantity != "loss" or max(values) <= BILLION:
                        return values
        values = []
        for number, cell in zip(numbers, cells, strict=True):
            try:
                values.append(self._cell(column, cell.strip()))
            except CellError as error:
                raise self._source.refusal(f"in column {place + 1}, {error}", number) from None
        return values

    def _cell(self, column: Column, cell: str) -> int:
        if column.unit == DATE:
            return moment_ns(cell)
        number, unit = split_unit(cell)
        if not (unit and unit_size(column.quantity, unit)):
            number, unit = cell, column.unit
        if self._dialect.number(number) < 0 and column.quantity != "time":
            raise CellError(f"{quote(cell)} is negative: correct it, or remove the line")
        if not (size := unit_size(column.quantity, unit)):
            raise CellError(f"{quote(cell)} lacks a unit, which the first row has: add it")
        if abs(self._dialect.number(number)) > 1e30:
            raise CellError(f"{quote(cell)} is too large: correct it, or remove the line")
        value = _scaled(column, [self._dialect.plain(number)], size)[0]
        if column.quantity == "loss" and BILLION < value <= 100 * size and size == BILLION:
            named = [each._replace(unit="%") if each.quantity == "loss" else each for each in self._columns]
            command = self._source.command({"--columns": spelling(named)})
            raise CellError(f"a loss of {quote(cell)} is no fraction: if it is in percent, run: {command}")
        return value


def _scaled(column: Column, numbers: list[str], size: int) -> list[int]:
    if column.quantity in CLOCKS:
        # A float cannot hold a Unix time to the nanosecond.
        return [round(value * size) for value in map(Decimal, numbers)]
    factor = size / 2 if column.quantity == "rtt" else size
    return [round(value * factor) for value in map(float, numbers)]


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
