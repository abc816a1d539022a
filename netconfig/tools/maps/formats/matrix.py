"""Reads measurements between pairs of hosts, as a square matrix or a list. The hosts are joined directly."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.flags import unknown_word, usage_error
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.link_text import Words, loss_of_each_half, option_words
from netconfig.tools.maps.map import MAX_EDGES, Map, Node
from netconfig.tools.maps.map_file import MapFile, check_size
from netconfig.tools.tables.cells import CellError, Dialect, Line, is_number, settle_dialect, split_row, unclear_mark
from netconfig.tools.tables.columns import Heading, read_heading
from netconfig.tools.tables.headers import possible_headers
from netconfig.tools.tables.quantities import UnitError, is_figure, read_quantity, unit_size

# By a column's role, the quantity that it gives and its usual unit.
_MEASURES = {
    "rtt": ("delay", "ms"),
    "delay": ("delay", "ms"),
    "bw": ("bw", "Mbit/s"),
    "loss": ("loss", "%"),
    "rtt-loss": ("loss", "%"),
}
_NOT_MEASURED = {"", "-", "--", "?", "*", "x", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-1", "-1.0"}
_ASSUMED = {
    "rtt": "round trips were halved, for the direction from the first host to the second",
    "delay": "delays were taken as one way",
    "loss": "losses were taken as one way (rtt-loss in --columns or --cells is for a round trip's)",
    "rtt-loss": "round trips' losses were split evenly between the directions",
}

# A line's number, the two hosts, and the cells of the measures.
Pair = tuple[int, str, str, list[str]]


class Layout(NamedTuple):
    is_square: bool
    delimiter: str
    header: list[str]
    # The place of the first row among the lines.
    start: int


def read(file: MapFile, draft: Draft) -> Map:
    lines, stated = file.data_lines(2 * MAX_EDGES), draft.options.columns
    if not lines:
        raise draft.refusal("it is empty, or has only comments: give a file with a map in it")
    columns = (
        [_parse_column(part, ("from", "to", *_MEASURES, "skip")) for part in stated.split(",")] if stated else None
    )
    if (layout := find_layout([line for _, line in lines[:20]], columns)) is None:
        formats = "GML, GraphML, ModelNet's XML, CAIDA's AS relationships, our TOML, or a matrix with names"
        hint = "No row fits --columns" if columns else "For a list of pairs without a header, add --columns"
        raise draft.refusal(f"it is no map in a known format: give {formats}. {hint}")
    table = _Square(draft, layout, lines) if layout.is_square else _List(draft, layout, lines, columns)
    return table.read()


class _Table(ABC):
    format: str
    flag: str
    # As the flag would give them.
    columns: list[Heading]

    def __init__(self, draft: Draft, layout: Layout, lines: list[Line]) -> None:
        self.draft = draft
        self.layout = layout
        self.lines = lines[layout.start :]
        self._places: dict[str, int] = {}

    @abstractmethod
    def pairs(self) -> Iterator[Pair]: ...

    def read(self) -> Map:
        draft = self.draft
        if any(column.role == "latency" for column in self.columns):
            raise self.unclear("a latency may be a round trip (rtt) or one way (delay)")
        measures = [column for column in self.columns if column.role in _MEASURES]
        if not measures or len({_MEASURES[column.role][0] for column in measures}) < len(measures):
            raise self.unclear("it does not tell which one column to take for each of delay, rate and loss")
        dialect = self._dialect()
        arcs: dict[tuple[int, int], Words] = {}
        links: dict[tuple[str, ...], Words] = {}
        for number, source, target, cells in self.pairs():
            pair, key = (self.host(source), self.host(target)), tuple(cells)
            if pair[0] == pair[1] or all(cell.lower() in _NOT_MEASURED for cell in cells):
                continue
            if pair in arcs:
                problem = f"{quote(source)} to {quote(target)} is given again: keep one figure, such as the median"
                raise draft.refusal(problem, f"line {number}")
            if key not in links:
                links[key] = self._link(measures, cells, dialect, f"line {number}, {quote(source)} to {quote(target)}")
            arcs[pair] = links[key]
        if not arcs:
            raise draft.refusal("it has no figure for any two hosts: add some")
        draft.notes += (_ASSUMED[column.role] for column in measures if column.role in _ASSUMED)
        draft.add_directed(((*pair, link) for pair, link in arcs.items()), mirror=True)
        hosts = len(draft.nodes)
        draft.count(
            "pairs without a figure, which cannot reach each other", hosts * (hosts - 1) // 2 - len(draft.edges)
        )
        return draft.finish(self.format)

    def host(self, name: str) -> int:
        if (key := _name_key(name)) not in self._places:
            self._places[key] = self.draft.add_node(Node(name, is_host=True))
        return self._places[key]

    def unclear(self, problem: str, place: str = "") -> InvalidInputError:
        spelt = [_spelling(column) for column in self.columns[:30]]
        if not any(":" in each for each in spelt):
            spelt = ["rtt:ms"] if self.layout.is_square else ["from", "to", "rtt:ms"]
        return self.draft.refusal(f"{problem}: say what is meant, as in {self.flag} {','.join(spelt)}", place)

    def _dialect(self) -> Dialect:
        delimiter, mark = self.layout.delimiter, self.draft.options.decimal
        if mark:
            return Dialect(delimiter, "," if mark == "comma" else ".")
        dialect = settle_dialect((cells for *_, cells in self.pairs()), delimiter)
        if dialect.doubt:
            raise self.draft.refusal(f"{unclear_mark(dialect.doubt)}: add --decimal point or --decimal comma")
        return dialect

    def _link(self, measures: list[Heading], cells: list[str], dialect: Dialect, place: str) -> Words:
        figures: dict[str, int] = {}
        for column, cell in zip(measures, cells, strict=True):
            if cell.lower() in _NOT_MEASURED:
                continue
            quantity = _MEASURES[column.role][0]
            try:
                value = read_quantity(quantity, cell, column.unit, dialect)
            except UnitError as error:
                raise self.unclear(f"the {column.role} {error}", place) from None
            except CellError as error:
                raise self.draft.refusal(str(error), place) from None
            if column.role.startswith("rtt"):
                value = loss_of_each_half(value) if quantity == "loss" else value // 2
            figures[quantity] = value
        return option_words(figures.get("bw"), figures.get("delay"), figures.get("loss", 0))


class _Square(_Table):
    format = "square matrix"
    flag = "--cells"

    def __init__(self, draft: Draft, layout: Layout, lines: list[Line]) -> None:
        super().__init__(draft, layout, lines)
        first = layout.header[0]
        check_size(draft.name, edges=(len(layout.header) - 1) * (len(layout.header) - 2) // 2)
        row_names = {_name_key(name) for _, line in self.lines for name in split_row(line, layout.delimiter)[:1]}
        has_corner = not first or _name_key(first) not in row_names
        self._names = layout.header[has_corner:]
        if len(set(map(_name_key, self._names))) < len(self._names) or not all(self._names):
            raise draft.refusal("each column needs a name of its own: mend it", f"line {lines[layout.start - 1][0]}")
        for name in self._names:
            self.host(name)
        draft.count("columns without a row, taken as hosts", len(set(map(_name_key, self._names)) - row_names))
        stated = draft.options.cells
        self.columns = [
            _parse_column(stated, tuple(_MEASURES)) if stated else read_heading(first if has_corner else "")
        ]
        if self.columns[0].role not in (*_MEASURES, "latency"):
            raise self.unclear("its corner does not tell what the cells hold, as rtt_ms or delay_ms (one way) would")

    def pairs(self) -> Iterator[Pair]:
        known = set(map(_name_key, self._names))
        for number, line in self.lines:
            source, *cells = split_row(line, self.layout.delimiter) or [line]
            if _name_key(source) not in known:
                problem = f"{quote(source)} names no column: give the rows the names of the columns"
                raise self.draft.refusal(problem, f"line {number}")
            # Between blanks an empty cell cannot be seen, so a short row might lack any.
            if len(cells) > len(known) or (len(cells) < len(known) and self.layout.delimiter == " "):
                problem = f"it has {len(cells)} cells for {len(known)} columns: give one for each, or - for none"
                raise self.draft.refusal(problem, f"line {number}")
            yield from ((number, source, target, [cell]) for target, cell in zip(self._names, cells, strict=False))


class _List(_Table):
    format = "list of measured pairs"
    flag = "--columns"

    def __init__(self, draft: Draft, layout: Layout, lines: list[Line], columns: list[Heading] | None) -> None:
        super().__init__(draft, layout, lines)
        self.columns = columns or [read_heading(name) for name in layout.header]
        roles = [column.role for column in self.columns]
        if draft.options.cells:
            raise draft.refusal("--cells is for a square matrix, and this is a list of pairs: use --columns")
        if (roles.count("from"), roles.count("to")) != (1, 1):
            raise draft.refusal("it needs one column for each end: give from and to once each, in --columns")
        self._ends = roles.index("from"), roles.index("to")
        self._used = [at for at, role in enumerate(roles) if role in _MEASURES]
        if skipped := [quote(name) for name, role in zip(layout.header, roles, strict=False) if role == "skip"]:
            draft.notes.append(f"columns left out: {', '.join(skipped[:8])}{', ...' * (len(skipped) > 8)}")

    def pairs(self) -> Iterator[Pair]:
        for number, line in self.lines:
            cells = split_row(line, self.layout.delimiter)
            if cells and cells == self.layout.header:
                continue
            lacking = len(self.columns) - len(cells)
            if lacking < 0 or (lacking and self.layout.delimiter == " "):
                problem = f"it has {len(cells)} cells for {len(self.columns)} columns: give one for each"
                raise self.draft.refusal(problem, f"line {number}")
            cells += [""] * lacking
            source, target = (cells[at] for at in self._ends)
            if not (source and target):
                raise self.draft.refusal("it does not name two hosts: mend or remove it", f"line {number}")
            yield number, source, target, [cells[at] for at in self._used]


def find_layout(lines: Sequence[str], columns: list[Heading] | None = None) -> Layout | None:
    """Find a matrix or a list of pairs in the first lines with data. With `columns`, a list needs no header."""
    for at, delimiter in possible_headers(lines):
        cells = split_row(lines[at], delimiter)
        if columns:
            measured = (cell for cell, column in zip(cells, columns, strict=False) if column.role in _MEASURES)
            if any(is_figure(cell) for cell in measured):
                return Layout(False, delimiter, [], at)
        elif _starts_list(cells, delimiter, lines[at + 1 : at + 2]):
            return Layout(False, delimiter, cells, at + 1)
        elif len(cells) > 1 and _starts_square(cells, [split_row(row, delimiter) for row in lines[at + 1 : at + 3]]):
            return Layout(True, delimiter, cells, at + 1)
    return None


def _name_key(name: str) -> str:
    """Return what identifies a host, whatever its letter case and however Unicode composes its letters."""
    return unicodedata.normalize("NFKC", name).casefold()


def _parse_column(text: str, roles: tuple[str, ...]) -> Heading:
    name, _, unit = text.strip().partition(":")
    if (role := "bw" if name.lower() == "bandwidth" else name.lower()) not in roles:
        raise unknown_word("column", name, roles)
    if role in _MEASURES and unit_size(_MEASURES[role][0], unit) is None:
        raise usage_error(f"{quote(text)} has no unit that fits it: write, for example, {_spelling(Heading(role))}")
    return Heading(role, unit)


def _starts_list(header: list[str], delimiter: str, following: Sequence[str]) -> bool:
    # Between blanks, a title such as "Pings from here to there" has both words too.
    fits = delimiter != " " or any(len(split_row(line, " ")) == len(header) and "," not in line for line in following)
    return fits and {"from", "to"} <= {read_heading(name).role for name in header}


def _starts_square(header: list[str], rows: list[list[str]]) -> bool:
    """Say whether the rows are named as the columns. Numbers for names need a corner, or any table might pass."""
    columns = {_name_key(name) for name in header[1:] if name}
    is_named = any(_name_key(row[0]) in columns for row in rows if row)
    return is_named and not all(map(is_number, header)) and any(len(row) > 1 for row in rows)


def _spelling(column: Heading) -> str:
    """Spell a column as --columns takes it, with the usual unit in the place of a missing one."""
    role = "rtt" if column.role == "latency" else column.role
    return f"{role}:{column.unit or _MEASURES[role][1]}" if role in _MEASURES else role
