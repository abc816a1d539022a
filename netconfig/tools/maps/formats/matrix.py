"""Reads measurements between pairs of hosts, as a square matrix or a list. The hosts are joined directly."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.formats.matrix_layout import (
    MEASURES,
    Column,
    Layout,
    find_layout,
    name_key,
    parse_column,
    read_heading,
    split,
)
from netconfig.tools.maps.formats.quantities import UnitError, loss_of_each_half, read_quantity
from netconfig.tools.maps.link_text import Words, option_words
from netconfig.tools.maps.map import MAX_EDGES, Map, Node
from netconfig.tools.maps.map_file import MapFile, check_size
from netconfig.tools.traces.cells import CellError, Dialect, find_decimal
from netconfig.tools.traces.units import split_unit

_NOT_MEASURED = {"", "-", "--", "?", "*", "x", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-1", "-1.0"}
_CELLS_TO_SETTLE = 1000
_ASSUMED = {
    "rtt": "round trips were halved, for the direction from the first host to the second",
    "delay": "delays were taken as one way",
    "loss": "losses were taken as one way (rtt-loss in --columns or --cells is for a round trip's)",
    "rtt-loss": "round trips' losses were split evenly between the directions",
}

Line = tuple[int, str]
# A line's number, the two hosts, and the cells of the measures.
Pair = tuple[int, str, str, list[str]]


def read(file: MapFile, draft: Draft) -> Map:
    lines, stated = file.data_lines(2 * MAX_EDGES), draft.options.columns
    if not lines:
        raise draft.refusal("it is empty, or has only comments: give a file with a map in it")
    columns = [parse_column(part, ("from", "to", *MEASURES, "skip")) for part in stated.split(",")] if stated else None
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
    columns: list[Column]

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
        measures = [column for column in self.columns if column.role in MEASURES]
        if not measures or len({MEASURES[column.role][0] for column in measures}) < len(measures):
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
        if (key := name_key(name)) not in self._places:
            self._places[key] = self.draft.add_node(Node(name, is_host=True))
        return self._places[key]

    def unclear(self, problem: str, place: str = "") -> InvalidInputError:
        spelt = [column.spelling() for column in self.columns[:30]]
        if not any(":" in each for each in spelt):
            spelt = ["rtt:ms"] if self.layout.is_square else ["from", "to", "rtt:ms"]
        return self.draft.refusal(f"{problem}: say what is meant, as in {self.flag} {','.join(spelt)}", place)

    def _dialect(self) -> Dialect:
        delimiter, mark = self.layout.delimiter, self.draft.options.decimal
        if mark:
            return Dialect(delimiter, "," if mark == "comma" else ".")
        rows = (cells for *_, cells in self.pairs() if any("." in cell or "," in cell for cell in cells))
        sample = [[split_unit(cell)[0] for cell in cells] for cells in islice(rows, _CELLS_TO_SETTLE)]
        decimal, doubt = find_decimal(sample, delimiter)
        if doubt is not None:
            problem = f"the mark in {quote(doubt)} may be a decimal one, or may group thousands"
            raise self.draft.refusal(f"{problem}: add --decimal point or --decimal comma")
        return Dialect(delimiter, decimal)

    def _link(self, measures: list[Column], cells: list[str], dialect: Dialect, place: str) -> Words:
        figures: dict[str, int] = {}
        for column, cell in zip(measures, cells, strict=True):
            if cell.lower() in _NOT_MEASURED:
                continue
            quantity = MEASURES[column.role][0]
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
        row_names = {name_key(name) for _, line in self.lines for name in split(line, layout.delimiter)[:1]}
        has_corner = not first or name_key(first) not in row_names
        self._names = layout.header[has_corner:]
        if len(set(map(name_key, self._names))) < len(self._names) or not all(self._names):
            raise draft.refusal("each column needs a name of its own: mend it", f"line {lines[layout.start - 1][0]}")
        for name in self._names:
            self.host(name)
        draft.count("columns without a row, taken as hosts", len(set(map(name_key, self._names)) - row_names))
        stated = draft.options.cells
        self.columns = [parse_column(stated, tuple(MEASURES)) if stated else read_heading(first if has_corner else "")]
        if self.columns[0].role not in (*MEASURES, "latency"):
            raise self.unclear("its corner does not tell what the cells hold, as rtt_ms or delay_ms (one way) would")

    def pairs(self) -> Iterator[Pair]:
        known = set(map(name_key, self._names))
        for number, line in self.lines:
            source, *cells = split(line, self.layout.delimiter) or [line]
            if name_key(source) not in known:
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

    def __init__(self, draft: Draft, layout: Layout, lines: list[Line], columns: list[Column] | None) -> None:
        super().__init__(draft, layout, lines)
        self.columns = columns or [read_heading(name) for name in layout.header]
        roles = [column.role for column in self.columns]
        if draft.options.cells:
            raise draft.refusal("--cells is for a square matrix, and this is a list of pairs: use --columns")
        if (roles.count("from"), roles.count("to")) != (1, 1):
            raise draft.refusal("it needs one column for each end: give from and to once each, in --columns")
        self._ends = roles.index("from"), roles.index("to")
        self._used = [at for at, role in enumerate(roles) if role in MEASURES]
        if skipped := [quote(name) for name, role in zip(layout.header, roles, strict=False) if role == "skip"]:
            draft.notes.append(f"columns left out: {', '.join(skipped[:8])}{', ...' * (len(skipped) > 8)}")

    def pairs(self) -> Iterator[Pair]:
        for number, line in self.lines:
            cells = split(line, self.layout.delimiter)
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
