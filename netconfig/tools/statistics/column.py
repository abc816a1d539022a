"""Reads delays from a column of a table. The CSV that LENS makes from irtt is such a table."""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from netconfig.shared.errors import quote
from netconfig.shared.units import MILLISECOND, SECOND, TIME_UNITS
from netconfig.tools.files import without_padding
from netconfig.tools.statistics.samples import (
    Floats,
    Measurement,
    Shares,
    UnreadableError,
    check_count,
    checked_delay,
    measured_shares,
)
from netconfig.tools.tables.cells import CellError, Dialect, find_dialect, is_blank, is_number, split_unit
from netconfig.tools.tables.headers import name_words, names_above
from netconfig.tools.tables.quantities import epoch_unit

_FIRST_ROWS = 1000
_MOST_TITLE_ROWS = 20
_RISES_OF_A_CLOCK = 16
_LOST = {"", "nan", "na", "n/a", "null", "none", "lost", "loss", "drop", "timeout", "inf", "-", "*"}
# In a name such as min_rtt or second_ping, those words are no units.
_MS_IN_UNIT = {unit: size / MILLISECOND for unit, size in TIME_UNITS.items() if size <= SECOND and unit != "second"}
_ROUND_TRIP_WORDS = {"rtt", "round", "roundtrip", "ping"}
_ONE_WAY_WORDS = {"owd", "oneway", "way", "uplink", "downlink"}
_DELAY_WORDS = {"delay", "latency", "owd"}
_TIME_WORDS = {"time", "timestamp", "sent"}
_HEADER_WORDS = {*_ROUND_TRIP_WORDS, *_ONE_WAY_WORDS, *_DELAY_WORDS, *_MS_IN_UNIT}


@dataclass(frozen=True)
class ColumnHints:
    """What a table may leave open. `column` is a name, or a number from 1. `decimal` is "." or ","."""

    column: str | None = None
    unit: str | None = None
    one_way: bool | None = None
    decimal: str | None = None


def read_column(
    lines: Iterator[tuple[int, str]], path: str, hints: ColumnHints, interval_ms: float | None
) -> Measurement:
    gaps = _Gaps()
    filled = gaps.filled(lines)
    first = list(islice(filled, _FIRST_ROWS))
    dialect = _dialect([text for _, text in first], hints.decimal)
    table = [_cells(dialect, text) for _, text in first]
    start = next((at for at, cells in enumerate(table[:_MOST_TITLE_ROWS]) if _is_data(cells)), None)
    if start is None:
        problem = "it is neither ping's output, nor irtt's JSON, nor a table of delays"
        raise UnreadableError(f"{problem}: give one of those, such as a number on each line", first[0][0])
    width = max(map(len, table[start:]))
    header = dialect.split(first[start - 1][1]) if start else []
    above = [dialect.split(text) for _, text in first[:start]]
    names = [name.lower() for name in names_above(above, width)]
    chosen = _choose(names, width, hints.column, first[start][0])
    words = name_words(names[chosen]) if names else set()
    stated_unit = hints.unit or _unit(words)
    way_columns = [names.index(name) for name in ("uplink", "downlink") if name in names]
    is_lens = len(way_columns) == 2 and "rtt" in names
    clock = next((at for at, name in enumerate(names) if at != chosen and name_words(name) & _TIME_WORDS), None)
    reader = _Rows(dialect, chosen, _MS_IN_UNIT[stated_unit or "ms"], width, header, clock)
    ways = array("d")
    for number, text in without_padding(chain(first[start:], filled), path, lambda: len(reader.delays)):
        try:
            if (cells := reader.read(number, text)) and is_lens:
                ways.extend(dialect.number("".join(cells[at : at + 1])) for at in way_columns)
        except CellError as error:
            raise UnreadableError(str(error), number) from None

    delays, outward = np.array(reader.delays), Shares()
    notes: list[str] = []
    if hints.column is None and _only_rises(delays):
        problem = "its numbers only ever rise, as times or counts do"
        raise UnreadableError(f"{problem}: if they are delays in order of sending, add --column {chosen + 1}")
    if width == 1 and above and not words & _HEADER_WORDS:
        notes.append(f"line {first[start - 1][0]}, {quote(first[start - 1][1].strip())}, is skipped as a title")
    # A spreadsheet saves an empty cell of its only column so.
    if width == 1 and 0 < (blanks := gaps.count_after(first[start][0])) < len(delays) - 1:
        notes.append(f"{blanks} empty lines among the delays are skipped: if they stand for lost probes, write nan")
    if is_lens:
        outward = _mark_lens_losses(delays, *np.array(ways).reshape(-1, 2).T)
    elif not stated_unit and reader.has_bare_numbers:
        notes.append("the delays are taken as milliseconds: --unit s, ms, us or ns settles it")
    if not is_lens and (zeros := int((delays == 0).sum())):
        notes.append(f"{zeros} delays of 0 are taken as they are: if they stand for lost probes, write nan")
    if reader.negatives and not is_lens:
        notes.append(f"{reader.negatives} negative delays are taken for lost probes")
    if hints.one_way is None and not words & (_ROUND_TRIP_WORDS | _ONE_WAY_WORDS):
        notes.append("the delays are taken as round trips: --round-trip or --one-way settles it")
    return Measurement(
        delays,
        format="irtt CSV" if is_lens else "delays",
        interval_ms=interval_ms or (None if clock is None else _interval_ms(np.array(reader.times), names[clock])),
        one_way=bool(words & _ONE_WAY_WORDS) if hints.one_way is None else hints.one_way,
        outward=outward,
        notes=tuple(notes),
    )


def _mark_lens_losses(delays: Floats, out: Floats, back: Floats) -> Shares:
    """Mark the lost probes as nan. LENS gives one 0 for its round trip, and -1 for the side that lost it."""
    lost = (out == -1) | (back == -1) | ~(delays > 0)
    delays[lost] = math.nan
    lost_out, lost_back = lost & (out < 0) & (back >= 0), lost & (back < 0) & (out >= 0)
    return measured_shares(out[~lost], back[~lost], int(lost_out.sum()), int(lost_back.sum()))


def _only_rises(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() and (steps > 0).sum() >= _RISES_OF_A_CLOCK)


class _Gaps:
    """Counts the empty lines that a filled one follows."""

    def __init__(self) -> None:
        self._total = 0
        self._before: dict[int, int] = {}

    def filled(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        empty = 0
        for number, text in lines:
            if is_blank(text):
                empty += "#" not in text
                continue
            self._total = empty
            if len(self._before) < _MOST_TITLE_ROWS:
                self._before[number] = empty
            yield number, text

    def count_after(self, number: int) -> int:
        """Return how many come after this line, which must be one of the first filled ones."""
        return self._total - self._before[number]


class _Rows:
    def __init__(
        self, dialect: Dialect, chosen: int, scale: float, width: int, header: list[str], clock: int | None
    ) -> None:
        self.delays = array("d")
        self.times: list[float] = []
        self.negatives = 0
        self.has_bare_numbers = False
        self._dialect = dialect
        self._chosen = chosen
        self._scale = scale
        self._width = max(width, len(header) if width > 1 else 0)
        self._header = header
        self._clock = clock

    def read(self, number: int, text: str) -> list[str]:
        """Return the row's cells, or none if it is the header again, as in files that were joined."""
        cells = _cells(self._dialect, text)
        if cells == self._header:
            return []
        if len(cells) > self._width:
            raise CellError(f"the row has {len(cells)} cells, and the first rows {self._width}: make them alike")
        if self._chosen >= len(cells) and self._dialect.delimiter not in text:
            raise CellError("the row has no cell for the delay: write nan for a lost probe, or remove the line")
        check_count(len(self.delays) + 1, number)
        delay = self._delay_ms(cells[self._chosen] if self._chosen < len(cells) else "")
        self.negatives += delay < 0
        self.delays.append(checked_delay(delay, number) if delay >= 0 else math.nan)
        if self._clock is not None and len(self.times) < _FIRST_ROWS:
            try:
                self.times.append(self._dialect.number(cells[self._clock]))
            except (CellError, IndexError):
                self.times.append(math.nan)
        return cells

    def _delay_ms(self, cell: str) -> float:
        if not cell[-1:].isdigit():
            if cell.lower() in _LOST:
                return math.nan
            number, scale = _split_time(cell)
            if scale:
                return self._dialect.number(number) * scale
        self.has_bare_numbers = True
        return self._dialect.number(cell) * self._scale


def _dialect(texts: list[str], decimal: str | None) -> Dialect:
    if not texts:
        raise UnreadableError("it is empty: give ping's output, irtt's JSON or a column of delays")
    # A unit after a number would pass for a column, and would hide its decimal mark.
    dialect = find_dialect([_split_time(text.rstrip())[0] for text in texts], decimal)
    if dialect.doubt:
        raise UnreadableError(f"{quote(dialect.doubt)} may be a fraction or thousands: add --decimal point or comma")
    return dialect


def _cells(dialect: Dialect, text: str) -> list[str]:
    cells = dialect.split(text)
    if dialect.delimiter == " " and len(cells) > 1 and cells[-1].lower() in _MS_IN_UNIT and is_number(cells[-2]):
        cells[-2:] = ["".join(cells[-2:])]
    return cells


def _is_data(cells: list[str]) -> bool:
    return (len(cells) == 1 and cells[0].lower() in _LOST) or any(is_number(_split_time(cell)[0]) for cell in cells)


def _split_time(cell: str) -> tuple[str, float | None]:
    """Return a cell's number, and the milliseconds in its unit if it has one."""
    number, unit = split_unit(cell)
    return (number, _MS_IN_UNIT[unit.lower()]) if unit.lower() in _MS_IN_UNIT else (cell, None)


def _unit(words: set[str]) -> str | None:
    return next((unit for unit in _MS_IN_UNIT if unit in words), None)


def _choose(names: list[str], width: int, wanted: str | None, line: int) -> int:
    count = max(width, len(names))
    choices = f"a number from 1 to {count}" + (f", or one of {quote(', '.join(names))}" if any(names) else "")
    if wanted is not None:
        if wanted.lower() in names:
            return names.index(wanted.lower())
        if wanted in map(str, range(1, count + 1)):
            return int(wanted) - 1
        raise UnreadableError(f"it has no column {quote(wanted)}: give --column {choices}")
    for telling in (_ROUND_TRIP_WORDS, _DELAY_WORDS):
        if found := [at for at, name in enumerate(names) if name_words(name) & telling]:
            if len(found) == 1:
                return found[0]
            break
    if count == 1:
        return 0
    comma = "; if 12,5 is one number, add --decimal comma" if count == 2 and not names else ""
    raise UnreadableError(f"it is unclear which column holds the delays: add --column with {choices}{comma}", line)


def _interval_ms(times: Floats, name: str) -> float | None:
    """Return the time between rows, if the clock's name or its size, counted from 1970, tells its unit."""
    rows = np.flatnonzero(np.abs(times) < 1e20)
    if len(rows) < 2:
        return None
    times = times[rows]
    unit = _unit(name_words(name)) or epoch_unit(times[0])
    step = float(times[-1] - times[0]) / int(rows[-1] - rows[0])
    # Nanoseconds since 1970 have more digits than a float keeps.
    return float(f"{step * _MS_IN_UNIT[unit]:.4g}") if unit and step > 0 else None
