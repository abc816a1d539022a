"""Reads a matrix of cross traffic: how much flows from which node to which."""

import csv
import re

from netconfig.errors import InvalidInputError, quote
from netconfig.topology.map_file import open_map, refusal
from netconfig.topology.pipes import EdgePipes
from netconfig.topology.plan import Standing
from netconfig.traces.cells import is_blank

MAX_PAIRS = 200_000

_NOTHING = ("", "-", "0")
_FORM = "write lines such as a,b,5Mbit/s, or a square with the destinations in its first row"


def read_demands(path: str, standing: Standing, pipes: EdgePipes) -> list[list[int]]:
    """Return each pair that has any, with its bits a second."""
    file = open_map(path)
    lines = [(number, line) for number, line in enumerate(file.text.splitlines(), 1) if not is_blank(line)]
    lines = lines[1:] if lines and lines[0][1].lower().startswith("sep=") else lines
    if not lines:
        raise refusal(file.name, f"it is empty: {_FORM}")
    delimiter = next((mark for mark in "\t;," if mark in lines[0][1]), None)
    header = _cells(lines[0][1], delimiter)
    is_square = all(map(standing.has, header[1:]))
    has_header = is_square or not any(map(standing.has, header[:2]))
    rates: dict[tuple[int, int], int] = {}
    for number, line in lines[has_header:]:
        cells = _cells(line, delimiter)
        try:
            if len(cells) > len(header) or (not is_square and len(cells) != 3):
                raise InvalidInputError("bad_map", f"it has {len(cells)} cells: {_FORM}")
            for to, cell in zip(header[1:], cells[1:], strict=False) if is_square else [(cells[1], cells[2])]:
                pair = standing.find(cells[0]), standing.find(to)
                rates[pair] = rates.get(pair, 0) + _rate(cell, pipes)
            if len(rates) > MAX_PAIRS:
                raise InvalidInputError("bad_map", f"it has over {MAX_PAIRS} pairs, which is the limit: add some up")
        except InvalidInputError as error:
            raise refusal(file.name, str(error), f"line {number}") from None
    if not rates:
        raise refusal(file.name, f"it names no two nodes of this topology: {_FORM}")
    return [[*pair, rate] for pair, rate in rates.items() if rate and pair[0] != pair[1]]


def _cells(line: str, delimiter: str | None) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if delimiter else line.split()
    except csv.Error:
        cells = [line]
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells] or [""]


def _rate(cell: str, pipes: EdgePipes) -> int:
    if cell in _NOTHING:
        return 0
    if re.fullmatch("[0-9.,eE+]+", cell):
        raise InvalidInputError("bad_map", f"{quote(cell)} has no unit: write, for example, 5Mbit/s")
    return pipes.of(("bw", "".join(cell.split())))[0].bandwidth_bps or 0
