"""A table whose rows have been found, and the check that its columns leave no doubt."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.tools.traces.cells import CellError, Dialect, is_number
from netconfig.tools.traces.columns import DATE, Column, spelling
from netconfig.tools.traces.source import Source
from netconfig.tools.traces.units import epoch_unit, is_moment, split_unit, unit_size

# The lines' numbers, and their cells.
Rows = tuple[Sequence[int], list[list[str]]]


class Table(NamedTuple):
    """`line` is the header's, or the first row's. Each of the rows has `width` cells, and no batch is empty."""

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
