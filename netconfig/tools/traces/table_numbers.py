"""Reads a table's cells as the engine's whole numbers, a column at a time where they are ordinary."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice

from netconfig.shared.errors import quote
from netconfig.tools.traces import series
from netconfig.tools.traces.cells import CellError, Dialect, find_decimal
from netconfig.tools.traces.columns import CLOCKS, DATE, Column, spelling
from netconfig.tools.traces.source import Source
from netconfig.tools.traces.units import moment_ns, split_unit, unit_size

_CELLS_TO_SETTLE = 300
_ORDINARY = re.compile(r"[0-9. ]*")
_MAX_ORDINARY_CHARACTERS = 64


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
        """The first fraction may come after any number of whole ones."""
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
            problem = f"the mark in {quote(doubt)} may be a decimal one, or may group thousands"
            raise self._source.refusal(f"{problem}: say which is the decimal mark, as in: {command}", line)
        self._dialect, self._is_settled = Dialect(self._dialect.delimiter, decimal), True

    def _column(self, place: int, numbers: Sequence[int], cells: list[str]) -> list[int]:
        column = self._columns[place]
        if column.unit != DATE and (size := unit_size(column.quantity, column.unit)):
            plain = cells
            if self._dialect.decimal == ",":
                plain = ["?" if "." in cell else cell.replace(",", ".") for cell in cells]
            if _ORDINARY.fullmatch("".join(plain)) and max(map(len, plain)) <= _MAX_ORDINARY_CHARACTERS:
                with suppress(ValueError, ArithmeticError):
                    values = _scaled(column, plain, size)
                    if column.quantity != "loss" or max(values) <= series.BILLION:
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
        if column.quantity == "loss" and series.BILLION < value <= 100 * size and size == series.BILLION:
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
