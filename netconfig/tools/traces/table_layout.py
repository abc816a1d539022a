"""Tells from a text table's header and first rows which kind of trace it is, and streams its rows to that reader."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from netconfig.shared.errors import quote
from netconfig.tools.files import Batch, starting_at
from netconfig.tools.tables.cells import CellError, Dialect, Line, find_dialect, is_blank
from netconfig.tools.tables.columns import Column, read_header
from netconfig.tools.tables.headers import find_header
from netconfig.tools.traces import action_files, mahimahi
from netconfig.tools.traces.hints import MAX_COLUMNS, TOO_WIDE, Source, parse_columns
from netconfig.tools.traces.table import Rows, Table, read_series
from netconfig.tools.traces.trace import Trace

STARLINK_COLUMNS = "up-bw:Mbit/s,down-bw:Mbit/s,up-delay:ms,down-delay:ms,up-loss:fraction,down-loss:fraction,time:ms"
NO_TRACE = "it is in no format of a trace: see 'netconfig trace --help' for those"


_STARLINK_STEP_MS = 100
_PADDED_ROWS_AT_ONCE = 2048
# What the one name above a Mahimahi trace may say, as a quantity and a unit.
_MAHIMAHI_HEADERS = (("time", ""), ("time", "ms"), ("unclear", ""))


def read(source: Source, sample: list[Line], batches: Iterable[Batch]) -> Trace:
    """Read a table. `sample` has its first lines that are not empty, and `batches` has the whole file."""
    hints = source.hints
    for number, line in sample:
        if not is_blank(line) and max(len(line.split()), *map(line.count, ",;\t|")) > 2 * MAX_COLUMNS:
            raise source.refusal(TOO_WIDE, number)
    decimal = {"point": ".", "comma": ",", None: None}[hints.decimal]
    dialect = find_dialect([line for _, line in sample], decimal)
    header_line, names, start, titles = find_header(sample, dialect)
    if start is None and names:
        raise source.refusal("no rows of numbers follow the header: add some", header_line)
    if start is None:
        raise source.refusal(NO_TRACE, next(number for number, line in sample if not is_blank(line)))
    if titles:
        more = f", and so are {len(titles) - 1} more lines" if len(titles) > 1 else ""
        source.notes.append(f"{quote(titles[0])} is skipped as a title{more}")
    columns = read_header(names)
    rows = [dialect.split(line) for number, line in sample if number >= start and not is_blank(line)]
    batches = starting_at(batches, start)
    width = len(columns) if header_line else len(rows[0])
    if max(width, len(rows[0])) > MAX_COLUMNS:
        raise source.refusal(TOO_WIDE, header_line or start)
    name = "CSV time series"
    if hints.format == "mahimahi":
        return mahimahi.read(source, batches)
    if hints.columns:
        columns = parse_columns(hints.columns)
        width = max(width, len(rows[0]))
    elif hints.format == "starlink" or (not columns and not hints.format and _is_starlink(rows, dialect)):
        columns, name = parse_columns(STARLINK_COLUMNS), "Starlink CSV"
        source.notes.append(f"its seven columns are taken as the Starlink emulator's: {STARLINK_COLUMNS}")
    elif hints.format == "delays" and width == 1 and not (columns and columns[0].unit):
        columns = [Column("delay", columns[0].quantity if columns else "delay", "ms")]
        source.notes.append("delays without a unit are taken as milliseconds; --columns delay:us says otherwise")
    elif width == 1 and not hints.flags() and (not columns or columns[0][1:3] in _MAHIMAHI_HEADERS):
        return mahimahi.read(source, batches)
    elif not columns:
        raise source.refusal(_without_header(source, width), start)
    source.allow_only(name, "--columns", "--step", "--decimal")
    table = Table(columns, header_line or start, width, dialect, _rows(source, batches, dialect, width))
    quantities = {column.quantity for column in columns}
    if hints.format == "delays" or ("action" in quantities and not quantities & {"bw", "loss"}):
        return action_files.read_table(source, table)
    return read_series(source, table, name)


def _is_starlink(rows: list[list[str]], dialect: Dialect) -> bool:
    """Recognise the Starlink emulator's CSV by two rows, so that a fault further down gets its own message."""
    if len(rows) < 2 or any(len(cells) != 7 for cells in rows[:2]):
        return False
    try:
        values = [[dialect.number(cell) for cell in cells[4:]] for cells in rows[:2]]
    except CellError:
        return False
    return all(max(row[:2]) <= 1 for row in values) and all(
        after[2] - before[2] == _STARLINK_STEP_MS for before, after in pairwise(values)
    )


def _without_header(source: Source, width: int) -> str:
    usual = ["time:s", "bw:Mbit/s", "delay:ms", "loss:%", *["skip"] * width][:width]
    flags = {"--columns": ",".join(usual)}
    if source.hints.format == "delays":
        flags = {"--columns": ",".join([*["skip"] * (width - 1), "delay:ms"])}
    elif width == 1 or source.hints.step:
        flags = {"--columns": ",".join([*usual[1:], "skip"][:width] if width > 1 else ["bw:Mbit/s"])}
        flags["--step"] = source.hints.step or "1s"
    what = "its column has" if width == 1 else f"its {width} columns have"
    return f"{what} no header, so the meaning and units are ambiguous: name them, as in: {source.command(flags)}"


def _rows(source: Source, batches: Iterable[Batch], dialect: Dialect, width: int) -> Iterator[Rows]:
    """Split the lines into rows of `width` cells each."""
    delimiter = dialect.delimiter
    for first, lines in batches:
        if re.fullmatch(r"[-+0-9.,;|\t eE]*", "".join(lines)):
            rows = [line.split(delimiter.strip(" ") or None) for line in lines]
            if set(map(len, rows)) == {width} and all(cells[0].strip() and cells[-1] for cells in rows):
                yield range(first, first + len(lines)), rows
                continue
        numbers, rows = [], []
        for number, line in enumerate(lines, first):
            if is_blank(line) or not (cells := dialect.split(line)):
                continue
            if len(cells) > width:
                problem = f"the row has {len(cells)} cells, and the table {width} columns"
                raise source.refusal(f"{problem}: remove the extra ones, or quote numbers that hold a comma", number)
            numbers.append(number)
            rows.append(cells + [""] * (width - len(cells)))
            if len(rows) == _PADDED_ROWS_AT_ONCE:
                yield numbers, rows
                numbers, rows = [], []
        if rows:
            yield numbers, rows
