"""Reads a matrix of cross traffic: how much flows from which node to which."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from netconfig.shared.errors import InvalidInputError
from netconfig.tools.maps.map import MAX_EDGES
from netconfig.tools.maps.map_file import open_map, refusal
from netconfig.tools.tables.cells import (
    CellError,
    Dialect,
    Line,
    is_number,
    settle_dialect,
    split_row,
    split_unit,
    unclear_mark,
)
from netconfig.tools.tables.columns import read_heading
from netconfig.tools.tables.headers import possible_headers
from netconfig.tools.tables.quantities import UnitError, is_figure, read_quantity, unit_size
from netconfig.topology.plan import TopologyState

MAX_PAIRS = 200_000

_NOTHING = {"", "-", "--", "\u2013", "\u2014", "x", "na", "n/a", "#n/a", "nan", "null", "none"}
_FORM = "write lines such as a,b,5Mbit/s, or a square with the destinations in its first row"


@dataclass(frozen=True)
class _Table:
    delimiter: str
    # Empty in a list that has none.
    header: list[str]
    rows: list[Line]
    # Of the cells that state none.
    unit: str
    # In a list, the places of the source, the destination and the rate.
    columns: tuple[int, int, int] | None


def read_demands(path: str, state: TopologyState) -> list[list[int]]:
    """Return each pair that has any, with its bits a second. A pair that is given twice has the sum."""
    file = open_map(path)
    table = _find_table(file.data_lines(2 * MAX_EDGES), state)
    if table is None or not table.rows:
        raise refusal(file.name, f"it has no rate between two nodes of this topology: {_FORM}")
    dialect = settle_dialect(([cell] for cell in _rate_cells(table)), table.delimiter)
    if dialect.doubt:
        raise refusal(file.name, f"{unclear_mark(dialect.doubt)}: remove it, or add a 0 to the decimals")
    rates: dict[tuple[int, int], int] = {}
    for number, line in table.rows:
        try:
            for source, target, cell in _entries(table, line):
                pair = state.find(source), state.find(target)
                if pair[0] != pair[1] and (rate := _rate(cell, table.unit, dialect)):
                    rates[pair] = rates.get(pair, 0) + rate
            if len(rates) > MAX_PAIRS:
                raise CellError(f"it has over {MAX_PAIRS} pairs, which is the limit: add some up")
        except UnitError as error:
            remedy = "write it as 5Mbit/s, or name the unit in the header or the corner, as in rate_mbps"
            raise refusal(file.name, f"{error}: {remedy}", f"line {number}") from None
        except (InvalidInputError, CellError) as error:
            raise refusal(file.name, str(error), f"line {number}") from None
    return [[*pair, rate] for pair, rate in rates.items()]


def _find_table(lines: list[Line], state: TopologyState) -> _Table | None:
    """Find where the table starts, below any title. A line with a rate, or with two nodes, is never a title."""
    for at, delimiter in possible_headers(lines):
        if len(cells := _cells(lines[at][1], delimiter)) < 2:
            continue
        following = _cells(lines[at + 1][1], delimiter) if at + 1 < len(lines) else []
        if found := _list_columns(cells, following, delimiter):
            return _Table(delimiter, cells, lines[at + 1 :], _unit_of(cells[found[2]]), found)
        if _starts_square(cells, following, state):
            # R and pandas may write no corner.
            has_corner = not state.has(cells[0]) or cells[0].lower() in map(str.lower, cells[1:])
            header = cells if has_corner else ["", *cells]
            return _Table(delimiter, header, lines[at + 1 :], _unit_of(header[0]), None)
        if _is_row(cells, delimiter, state):
            above = _cells(lines[at - 1][1], delimiter) if at else []
            return _Table(delimiter, [], lines[at:], _unit_of(above[2]) if len(above) == 3 else "", (0, 1, 2))
    return None


def _list_columns(header: list[str], following: list[str], delimiter: str) -> tuple[int, int, int] | None:
    roles = [read_heading(name).role for name in header]
    if (roles.count("from"), roles.count("to")) != (1, 1) or (delimiter == " " and len(following) != len(header)):
        return None
    others = [place for place, role in enumerate(roles) if role not in ("from", "to")]
    rates = [place for place in others if roles[place] == "bw"] or others
    return (roles.index("from"), roles.index("to"), rates[0]) if len(rates) == 1 else None


def _starts_square(header: list[str], following: list[str], state: TopologyState) -> bool:
    known = sum(map(state.has, header[1:]))
    if not known or any(is_figure(name) and not state.has(name) for name in header):
        return False
    # Where nodes have numbers for names, so might a list's first row.
    if len(header) == 3 and all(map(is_number, header)):
        return False
    return known > 1 or (len(following) > 1 and all(map(is_figure, following[1:])))


def _is_row(cells: list[str], delimiter: str, state: TopologyState) -> bool:
    if len(cells) < 3 or not is_figure(cells[2]):
        return all(map(state.has, cells[:2])) and not any(read_heading(name).role == "bw" for name in cells[2:])
    has_unit = unit_size("bw", split_unit(cells[2])[1]) is not None
    return has_unit or any(map(state.has, cells[:2])) or (len(cells) == 3 and delimiter != " ")


def _entries(table: _Table, line: str) -> Iterator[tuple[str, str, str]]:
    if (cells := _cells(line, table.delimiter)) == table.header and cells:
        return
    width = len(table.header) or 3
    # Between blanks an empty cell cannot be seen, so a short row might lack any.
    if len(cells) > width or len(cells) < (width if table.delimiter == " " else 2 if table.columns else 1):
        raise CellError(f"it has {len(cells)} cells for {width} columns: {_FORM}")
    cells += [""] * (width - len(cells))
    if table.columns:
        source, target, rate = (cells[place] for place in table.columns)
        yield source, target, rate
    else:
        yield from ((cells[0], target, cell) for target, cell in zip(table.header[1:], cells[1:], strict=True))


def _cells(line: str, delimiter: str) -> list[str]:
    """Split a line. Between blanks, a unit belongs to the number before it."""
    cells: list[str] = []
    for cell in split_row(line, delimiter):
        if delimiter == " " and cells and is_number(cells[-1]) and unit_size("bw", cell):
            cells[-1] += cell
        else:
            cells.append(cell)
    return cells


def _rate_cells(table: _Table) -> Iterator[str]:
    for _, line in table.rows:
        cells = _cells(line, table.delimiter)
        yield from cells[table.columns[2] :][:1] if table.columns else cells[1:]


def _rate(cell: str, unit: str, dialect: Dialect) -> int:
    if cell.lower() in _NOTHING:
        return 0
    number, stated = split_unit(cell)
    size = unit_size("bw", stated or unit)
    # A gravity model gives rates below the least of a link.
    if size and 0 <= Decimal(dialect.plain(number.strip())) * size < 1:
        return 0
    return 0 if not stated and not dialect.number(number) else read_quantity("bw", cell, unit, dialect)


def _unit_of(heading: str) -> str:
    column = read_heading(heading)
    return column.unit if column.role == "bw" else ""
