"""Reads tables as programs and spreadsheets write them: their cells, numbers, units and headers.

    dialect = find_dialect(first_lines)
    columns = read_header(dialect.split(header_line))
    values = [dialect.number(cell) for cell in dialect.split(line)]

Traces, measurements, matrices of hosts and cross traffic are all read with this. Errors are CellError, whose text gives
the cause and the remedy. The caller adds the file and the line.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from datetime import datetime
from decimal import Decimal
from itertools import islice, product, zip_longest
from typing import NamedTuple

from netconfig.shared.errors import quote
from netconfig.shared.units import LINK_RANGES, PROBABILITY_UNITS, SECOND, TIME_UNITS, rate_unit

# A line's number and its text.
Line = tuple[int, str]

# Cells and numbers

# In order of preference, since a comma may be part of a number and a blank part of a name.
_DELIMITERS = (";", "\t", "|", ",", " ")
_SPACES = " \u00a0\u202f\u2009'\u2019"
_NUMERIC = re.compile(rf"[-+\u2212]?[.,]?[0-9][0-9.,{_SPACES}]*(?:[eE][-+]?[0-9]+)?")
_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_GROUPED = {
    mark: re.compile(rf"([-+]?[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+)([{mark}][0-9]*)?")
    for mark, other in (".,", ",.")
}
_STARTS_WITH_NUMBER = re.compile(r"""[\s"']*[-+\u2212]?[.,]?[0-9]""")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|[A-Z/0]+[!?]|#*(?=[,;\t]-?[0-9]))(?:[\",;\t]|$)")
_QUOTED = re.compile(r'"[^"]*"')
_BLANK_SEPARATED = re.compile(r'"[^"]*"|\S+(?:\s+[(\[][^)\]]{0,20}[)\]])?')
_MAX_NUMBER_CHARACTERS = 64
_MAX_ROW_CHARACTERS = 100_000
_ROWS_TO_SETTLE = 1000


class CellError(ValueError):
    """A cell or a row cannot be read."""


class Dialect(NamedTuple):
    """How a table is written. `delimiter` is " " for any run of blanks, and "" for a single column.

    `decimal` is "." or ",".
    `doubt` is a cell, such as 1,234, whose mark may be a decimal one or may group thousands, if nothing settles which.
    """

    delimiter: str = ","
    decimal: str = "."
    doubt: str | None = None

    def split(self, line: str) -> list[str]:
        """Return the cells without quotes and padding, and without empty ones at the end. A blank row has none."""
        if self.delimiter == " ":
            cells = _BLANK_SEPARATED.findall(line)
        elif not self.delimiter:
            cells = [line.strip().rstrip(",;")]
        elif '"' in line:
            cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        else:
            cells = line.split(self.delimiter)
        cells = [cell.strip().strip("\"'").strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def plain(self, cell: str) -> str:
        """Return the number as Python writes it, for float() or Decimal()."""
        if (text := _plain(cell, self.decimal)) is not None:
            return text
        if _plain(cell, "," if self.decimal == "." else ".") is not None:
            mark = "point" if self.decimal == "." else "comma"
            raise CellError(f"{quote(cell)} lacks the decimal {mark} of the other numbers: write them all alike")
        raise CellError(f"{quote(cell) if cell else 'an empty cell'} is not a number: write one, or remove the line")

    def number(self, cell: str) -> float:
        if not math.isfinite(value := float(self.plain(cell))):
            raise CellError(f"{quote(cell)} is too large: correct it, or remove the line")
        return value


def is_number(cell: str) -> bool:
    """Say whether a cell is a number in any dialect."""
    return _NUMERIC.fullmatch(cell) is not None


def is_blank(line: str) -> bool:
    """Say whether the line holds no data: it is empty, a spreadsheet's empty row, or a # comment."""
    text = line.lstrip(' \t\u00a0,;|"')
    return not text or (text[0] == "#" and not _SPREADSHEET_ERROR.match(text))


def find_dialect(lines: Sequence[str], decimal: str | None = None) -> Dialect:
    """Find how a table is written, from its first few hundred lines, with any title and header."""
    lines = [line for line in lines if not is_blank(line)]
    rows = [line for line in lines if _STARTS_WITH_NUMBER.match(line)] or lines[1:] or lines
    delimiter = _find_delimiter(rows)
    if delimiter == "," and (decimal == "," or _is_one_column(lines, rows)):
        delimiter = "," if any('"' in row for row in rows) else " " if " " in rows[-1].strip() else ""
    if decimal is not None:
        return Dialect(delimiter, decimal)
    table = [Dialect(delimiter).split(row) for row in rows]
    return Dialect(delimiter, *find_decimal(table, delimiter))


def _find_delimiter(rows: list[str]) -> str:
    bare = [_QUOTED.sub("q", row).strip() for row in rows]
    for delimiter in _DELIMITERS:
        if 2 * sum(delimiter in row.rstrip(",;") for row in bare) > len(bare):
            # As in `0,5 12,25`, where no comma is followed by a blank.
            if delimiter == "," and all(re.fullmatch(r"[0-9]+(,[0-9]+)?( +[0-9]+(,[0-9]+)?)+", row) for row in bare):
                return " "
            return delimiter
    return ""


def _is_one_column(lines: list[str], rows: list[str]) -> bool:
    """Tell `12,5` under a header of one name from two columns under a title."""
    start = lines.index(rows[0])
    if not all(re.fullmatch(r"\s*-?[0-9]+(,[0-9]+)?\s*", row) for row in rows):
        return False
    named = start > 0 and re.fullmatch(r"(?i)[^,]*(delay|rtt|latency|\bms\b|_ms)[^,]*", lines[start - 1])
    return bool(named) or sum("," not in row for row in rows) > 1


def find_decimal(table: list[list[str]], delimiter: str) -> tuple[str, str | None]:
    """Return a Dialect's `decimal` and `doubt`."""
    votes: Counter[str] = Counter()
    doubtful: dict[str, tuple[int, str]] = {}
    whole = set()
    for cells in table:
        for column, cell in enumerate(cells):
            cell = cell.rstrip("% ")
            if cell.isdigit():
                whole.add(column)
            elif len(marks := [mark for mark in ".," if _plain(cell, mark) is not None]) == 1:
                votes[marks[0]] += 1
            elif marks and (mark := "," if "," in cell else "." if "." in cell else ""):
                doubtful.setdefault(mark, (column, cell))
    if votes:
        return votes.most_common(1)[0][0], None
    if "," in doubtful:
        column, cell = doubtful[","]
        is_settled = delimiter in (";", " ", "") and column not in whole and "." not in doubtful
        return ",", None if is_settled else cell
    if "." in doubtful and delimiter == ";":
        return ".", doubtful["."][1]
    return ".", None


def _plain(cell: str, decimal: str) -> str | None:
    if len(cell) > _MAX_NUMBER_CHARACTERS:
        return None
    cell = cell.replace("\u2212", "-")
    if grouped := _GROUPED[decimal].fullmatch(cell):
        return re.sub(r"[^-0-9]", "", grouped[1]) + (grouped[2] or "").replace(",", ".")
    if decimal == ",":
        if "." in cell:
            return None
        cell = cell.replace(",", ".")
    return cell if _PLAIN.fullmatch(cell) else None


def settle_dialect(rows: Iterable[list[str]], delimiter: str) -> Dialect:
    """Find the decimal mark from the first rows that have a point or a comma. `rows` hold only the figures."""
    marked = (cells for cells in rows if any("." in cell or "," in cell for cell in cells))
    sample = [[split_unit(cell)[0] for cell in cells] for cells in islice(marked, _ROWS_TO_SETTLE)]
    return Dialect(delimiter, *find_decimal(sample, delimiter))


def unclear_mark(cell: str) -> str:
    """Put a Dialect's `doubt` into words."""
    return f"the mark in {quote(cell)} may be a decimal one, or may group thousands"


def split_row(line: str, delimiter: str) -> list[str]:
    """Return the cells of a line of any length, or none if it cannot be a row."""
    try:
        return Dialect(delimiter).split(line) if len(line) <= _MAX_ROW_CHARACTERS else []
    except csv.Error:
        return []


# Units and dates

_RATE = re.compile(
    r"(?<![a-z])(?P<prefix>[kmg]i?|kilo|mega|giga)?(?P<base>bits?|bytes?|b)"
    r"(?P<per>ps|[ _]?(?:/ ?|per[ _]?|_)s(?:ec(?:ond)?)?)?(?![a-z])",
    re.IGNORECASE | re.ASCII,
)
_WITH_UNIT = re.compile(r"(.*[0-9.])\s*([^0-9.,\s][^0-9.,]*)")
_MOMENT = re.compile(
    r"(?:(\d{4}(?=[-/.]\d\d?[-/.]\d\d?\D)|\d\d?(?=\.\d\d?\.\d{4}))[-/.](\d\d?)[-/.](\d{1,4})[T _])?"
    r"(\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,12}))?"
    r" ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?",
    re.ASCII,
)
_POINT = Dialect()


class UnitError(CellError):
    """A number has no unit, and none is known for it."""


def unit_size(quantity: str, unit: str) -> int | None:
    """Return a unit in nanoseconds, bit/s or billionths, or None if it is no clear unit of the quantity."""
    if quantity != "bw":
        return (PROBABILITY_UNITS if quantity == "loss" else TIME_UNITS).get(unit.lower())
    if not (match := _RATE.fullmatch(unit)):
        return None
    prefix, base, per = (match["prefix"] or "").lower(), match["base"], match["per"] or ""
    # Unlike in a link, `MB` alone is an amount, and `MBPS` is bits, since a whole header may be in capitals.
    if not per and not (prefix and base.lower() == "bit"):
        return None
    short_prefix = prefix if len(prefix) <= 2 else prefix[0]
    return rate_unit(short_prefix + (base.lower() if per == "PS" else base) + ("/S" if per.isupper() else "/s"))


def is_figure(cell: str) -> bool:
    """Say whether a cell is a number, with or without a unit."""
    return is_number(split_unit(cell)[0])


def split_unit(cell: str) -> tuple[str, str]:
    """Part `20 ms` into its number and its unit. A cell without one has the unit ""."""
    match = _WITH_UNIT.fullmatch(cell) if len(cell) < 100 else None
    return (match[1], match[2]) if match else (cell, "")


def epoch_unit(value: float) -> str | None:
    """Return the unit in which a Unix time lies between 2001 and 2100."""
    return next((unit for unit in ("s", "ms", "us", "ns") if 1e18 <= value * TIME_UNITS[unit] < 4.1e18), None)


def is_moment(cell: str) -> bool:
    return _MOMENT.fullmatch(cell) is not None


def moment_ns(cell: str) -> int:
    """Read a time of day, alone or after a date such as 2024-01-31 or 31.01.2024."""
    if match := _MOMENT.fullmatch(cell):
        year, month, day, hour, minute, second = (int(part or 1) for part in match.groups()[:6])
        if len(match[3] or "") == 4:
            year, day = day, year
        try:
            days = datetime(year, month, day, hour if match[1] else 0, minute, second).toordinal()
        except ValueError:
            pass
        else:
            offset = (int(match[9] or 0) * 60 + int(match[10] or 0)) * (-1 if match[8] == "-" else 1)
            seconds = ((days * 24 + hour) * 60 + minute - offset) * 60 + second
            return seconds * SECOND + int((match[7] or "").ljust(9, "0")[:9])
    raise CellError(f"{quote(cell)} is not a date and time: write it as 2024-01-31T12:00:00.5")


def read_quantity(quantity: str, value: object, unit: str = "", dialect: Dialect = _POINT) -> int:
    """Read a bw, a delay or a loss that a link can take. `unit` is for a value without one of its own."""
    text = str(value).strip()
    number, stated = split_unit(text)
    amount = Decimal(dialect.plain(number.strip()))
    if (size := unit_size(quantity, stated or unit)) is None and stated:
        raise CellError(f"{quote(text)} has no unit that fits {quantity}: mend it")
    if size is None and amount:
        raise UnitError(f"{quote(text)} has no unit")
    least, most, allowed = LINK_RANGES[quantity]
    if amount < 0 or not least <= (scaled := round(amount * (size or 0))) <= most:
        raise CellError(f"{quote(text if stated else f'{text} {unit}'.strip())} is not within {allowed}: mend it")
    return scaled


# The names of columns

SIDES = ("downlink", "uplink")
CLOCKS = ("time", "duration")
# The unit of a column of dates.
DATE = "date"
USUAL_UNITS = {"time": "s", "duration": "ms", "bw": "Mbit/s", "delay": "ms", "rtt": "ms", "loss": "%"}

# The first that fits wins, so that a loss rate is a loss and a round-trip time is no time.
QUANTITY_WORDS = {
    "loss": {"loss", "plr", "packetloss", "lossrate", "drop"},
    "rtt": {"rtt", "ping", "roundtrip"},
    "delay": {"delay", "owd"},
    "latency": {"latency"},
    "bw": {"bw", "bandwidth", "rate", "bitrate", "datarate", "throughput", "tput", "capacity", "goodput"},
    "duration": {"duration", "dur", "dt", "interval", "period"},
    "time": {"time", "t", "ts", "timestamp", "datetime", "elapsed", "epoch", "unixtime", "start", "offset"},
}
SIDE_WORDS = {
    **dict.fromkeys(("down", "dl", "downlink", "download", "downstream", "inbound", "rx"), "downlink"),
    **dict.fromkeys(("up", "ul", "uplink", "upload", "upstream", "outbound", "out", "tx"), "uplink"),
}
_FILLERS = {"in", "of", "mean", "avg", "average", "link", "packet", "pkt", "available", "measured", "one", "way"}
_FILLERS |= {"oneway", "unix", "utc", "iso", "stamp", "date", "since", "relative", "rel", "data", "bit", "speed"}
_KNOWN = _FILLERS.union(*QUANTITY_WORDS.values(), SIDE_WORDS, TIME_UNITS, PROBABILITY_UNITS)
_MAX_NAME_CHARACTERS = 100
_IN = re.compile("(?<![a-z])in(?![a-z])", re.IGNORECASE)
_END_NAMES = {
    "from": re.compile(r"(?:from|src|source|origin|sender)[ _-]?(?:host|node|name|id)?", re.IGNORECASE),
    "to": re.compile(r"(?:to|dst|dest|destination|target|receiver)[ _-]?(?:host|node|name|id)?", re.IGNORECASE),
}


class Column(NamedTuple):
    """What a column holds.

    `quantity` is a key of USUAL_UNITS, "action", "skip" or "unclear". `unit` is "" if none is stated.
    `is_guess` marks one that gives way to a better named column of its quantity.
    """

    name: str
    quantity: str
    unit: str = ""
    side: str = "both"
    is_guess: bool = False

    def spelling(self) -> str:
        """Spell the column as --columns takes it, with the usual unit in the place of a missing one."""
        if self.quantity == "action" or self.unit == DATE:
            return self.quantity
        if self.quantity not in USUAL_UNITS:
            return "skip"
        prefix = "" if self.side == "both" else self.side.removesuffix("link") + "-"
        return f"{prefix}{self.quantity}:{self.unit or USUAL_UNITS[self.quantity]}"


def read_name(name: str, *, in_is_a_side: bool = False) -> Column:
    """Understand a name in a header, such as `Bandwidth (Mbit/s)`, `delay in ms` or `upDelayMs`."""
    if len(name) > _MAX_NAME_CHARACTERS:
        return Column(name, "skip")
    text = re.sub(r"(?<=[a-z]{2}|In|Up|Dl|Ul|Rx|Tx)(?=[A-Z])", " ", name)
    if in_is_a_side:
        text = _IN.sub("down", text, count=1)
    rate = next((match for match in _RATE.finditer(text) if match["per"] or match["prefix"]), None)
    if rate:
        text = f"{text[: rate.start()]} {text[rate.end() :]}"
    words = re.findall(r"0-1|%|(?:[^\W_]|\ufffd)+", re.sub(r"round[ _-]trip", "rtt", text.lower()))
    if words == ["action"]:
        return Column(name, "action")
    sides = {SIDE_WORDS[word] for word in words if word in SIDE_WORDS}
    side = sides.pop() if len(sides) == 1 else "both"
    quantity = next((quantity for quantity, names in QUANTITY_WORDS.items() if names.intersection(words)), None)
    is_plain = _KNOWN.issuperset(words)
    if rate and (rate["per"] or quantity == "bw" or unit_size("bw", rate[0])):
        return Column(name, "bw", rate[0] if unit_size("bw", rate[0]) else "", side, not is_plain)
    if quantity is None and is_plain:
        if side != "both":
            return Column(name, "unclear", side=side)
        if words in (["date"], ["s"], ["sec"], ["second"], ["seconds"]):
            return Column(name, "time", "" if words == ["date"] else "s", is_guess=True)
    if quantity == "latency":
        quantity = "delay" if side != "both" or {"way", "oneway"}.intersection(words) else "rtt"
    # A unit may be spelled twice, as in loss_pct above a row of units.
    units = list({size: word for word in words if quantity and (size := unit_size(quantity, word))}.values())
    # In min_rtt_ms, min is no unit.
    if quantity is None or len(units) > 1 or (units == ["min"] and quantity in ("delay", "rtt")):
        return Column(name, "skip")
    if not is_plain:
        # Such as queue_delay_ms or path_loss_db, which are not the link's. A time in a unit unknown to us is one.
        is_time = quantity == "time" and bool({"time", "timestamp"}.intersection(words))
        return Column(name, "time", "".join(units), is_guess=True) if is_time else Column(name, "skip")
    return Column(name, quantity, "".join(units), "both" if quantity in CLOCKS else side)


def read_header(names: list[str]) -> list[Column]:
    # Mostly "in" only leads to a unit. It is a direction where another name has "out" in its place.
    twins = {name.lower().replace("out", "in", 1) for name in names if "out" in name.lower()}
    columns = [read_name(name, in_is_a_side=name.lower() in twins) for name in names]
    sure = {(column.quantity, column.side) for column in columns if not column.is_guess}
    # Beside a stated one-way delay, a round trip adds nothing.
    has_delay = any(quantity == "delay" for quantity, _ in sure)
    return [
        Column(column.name, "skip")
        if (column.is_guess and (column.quantity, column.side) in sure) or (column.quantity == "rtt" and has_delay)
        else column
        for column in columns
    ]


class Heading(NamedTuple):
    """A column of a table about pairs of hosts.

    `role` is from, to, skip, bw, delay, rtt, loss, rtt-loss, or latency, which may be one way or a round trip.
    """

    role: str
    unit: str = ""


def read_heading(name: str) -> Heading:
    """Understand a name in the header of a table about pairs of hosts."""
    for role, pattern in _END_NAMES.items():
        if pattern.fullmatch(name):
            return Heading(role)
    column = read_name(name)
    if column.quantity not in ("bw", "delay", "rtt", "loss") or column.side != "both":
        return Heading("skip")
    says_round_trip = re.search(r"rtt|round|ping", name, re.IGNORECASE)
    if column.quantity == "rtt" and not says_round_trip:
        return Heading("latency", column.unit)
    return Heading("rtt-loss" if column.quantity == "loss" and says_round_trip else column.quantity, column.unit)


# Finding the header

_MAX_TITLE_LINES = 50
_MAX_TITLE_LINES_OF_PAIRS = 10


class Header(NamedTuple):
    """The top of a table. `line` is None without a header, and `start` is None without a row below it."""

    line: int | None
    names: list[str]
    start: int | None
    titles: list[str]


def find_header(sample: list[Line], dialect: Dialect) -> Header:
    """Find the header of a table of numbers: the line above them, or comment, that names the most known columns."""
    rows = [(number, dialect.split(line)) for number, line in sample if not is_blank(line)]
    first = next((row for row in rows[: _MAX_TITLE_LINES + 1] if _is_data(row[1])), None)
    end, width = (first[0], len(first[1])) if first else (rows[:_MAX_TITLE_LINES][-1][0] + 1, 0)
    best: tuple[int, int, list[str]] = (0, 0, [])
    for number, line in sample:
        if number >= end:
            break
        is_comment = is_blank(line)
        names = dialect.split(line.lstrip('#" \t') if is_comment else line)
        known = sum(column.quantity != "skip" and not column.is_guess for column in read_header(names))
        # Prose may hold a column's name, but seldom has just a word for each column.
        fits = len(names) == width or not (is_comment or (dialect.delimiter == " " and known < 2) or len(names) == 1)
        if known and fits and not _are_units(names) and known >= best[0]:
            best = (known, number, names)
    _, header_line, names = best
    above = [row for row in rows if row[0] < end]
    # Names that we do not know, or units alone, are still a header.
    if not names and above and len(above[-1][1]) == width and (width > 1 or _are_units(above[-1][1])):
        header_line, names = above[-1]
    below = [row for row in rows if row[0] > header_line] if names else rows[len(above) :] if first else []
    if below and names and _are_units(below[0][1]):
        names = _with_units(names, below.pop(0)[1])[: len(names)]
    titles = [line for number, line in sample if number < (header_line or end) and not is_blank(line)]
    return Header(header_line or None, names, below[0][0] if below else None, titles)


def names_above(rows: list[list[str]], width: int) -> list[str]:
    """Return the names that stand right above the data, for a table whose names may be anything.

    `rows` are all those above the data. A title is no header, unless there is only one column for it to describe.
    """
    names = rows[-1] if rows else []
    has_units = any(word in TIME_UNITS for cell in names for word in name_words(cell))
    has_no_names = all(name_words(cell) <= TIME_UNITS.keys() or len(cell) < 5 for cell in names)
    if len(rows) > 1 and len(rows[-2]) >= width and has_units and has_no_names:
        names = _with_units(rows[-2], names)
    return [" ".join(names)] if width == 1 and rows else names if len(names) >= width else []


def possible_headers(lines: Sized) -> Iterator[tuple[int, str]]:
    """Give each index and delimiter at which a table of pairs may start. Its names tell, as its rows are no numbers."""
    return product(range(min(len(lines), _MAX_TITLE_LINES_OF_PAIRS)), _DELIMITERS)


def name_words(name: str) -> set[str]:
    """Return a name's words, in lower case. An undecodable byte is part of its word, so that no unit is left over."""
    return set(re.findall(r"[^\W\d_]+", name.lower().replace("\ufffd", "x")))


def _with_units(names: list[str], units: list[str]) -> list[str]:
    return [f"{name} {unit}".strip() for name, unit in zip_longest(names, units, fillvalue="")]


def _is_data(cells: list[str]) -> bool:
    values = [_is_value(cell) for cell in cells]
    if len(cells) == 1:
        # A mistyped number must be refused, and not skipped as a title.
        return values[0] or cells[0].lower() in ("drop", "lost", "nan") or bool(re.fullmatch(r"-?[0-9]\S*", cells[0]))
    return 2 * sum(values) + any(values[:1]) > len(values)


def _is_value(cell: str) -> bool:
    number, unit = split_unit(cell)
    return is_number(cell) or is_moment(cell) or (is_number(number) and _is_unit(unit))


def _is_unit(text: str) -> bool:
    return any(unit_size(quantity, text) for quantity in USUAL_UNITS)


def _are_units(cells: list[str]) -> bool:
    return any(cells) and all(_is_unit(cell.strip("()[]")) for cell in cells if cell not in ("", "-"))
