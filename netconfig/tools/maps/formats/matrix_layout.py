"""Finds whether a table is a square matrix or a list of pairs, and what its columns hold."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from netconfig.shared.errors import quote
from netconfig.shared.flags import unknown_word, usage_error
from netconfig.tools.traces.cells import Dialect, is_number
from netconfig.tools.traces.columns import read_name
from netconfig.tools.traces.units import split_unit, unit_size

# By a column's role, the quantity that it gives and its usual unit.
MEASURES = {
    "rtt": ("delay", "ms"),
    "delay": ("delay", "ms"),
    "bw": ("bw", "Mbit/s"),
    "loss": ("loss", "%"),
    "rtt-loss": ("loss", "%"),
}

_DELIMITERS = (";", "\t", "|", ",", " ")
_MAX_TITLE_LINES = 10
_MAX_LINE_CHARACTERS = 100_000
_END_NAMES = {
    "from": re.compile(r"(?:from|src|source|origin|sender)[ _-]?(?:host|node|name|id)?", re.IGNORECASE),
    "to": re.compile(r"(?:to|dst|dest|destination|target|receiver)[ _-]?(?:host|node|name|id)?", re.IGNORECASE),
}


class Column(NamedTuple):
    """`role` is from, to, skip, one of MEASURES, or latency, which may be one way or a round trip."""

    role: str
    unit: str = ""

    def spelling(self) -> str:
        role = "rtt" if self.role == "latency" else self.role
        return f"{role}:{self.unit or MEASURES[role][1]}" if role in MEASURES else role


class Layout(NamedTuple):
    is_square: bool
    delimiter: str
    header: list[str]
    # The place of the first row among the lines.
    start: int


def find_layout(lines: Sequence[str], columns: list[Column] | None = None) -> Layout | None:
    """`lines` are the first that are not blank. With `columns` it is a list of pairs, and needs no header."""
    for at in range(min(len(lines), _MAX_TITLE_LINES)):
        for delimiter in _DELIMITERS:
            cells = split(lines[at], delimiter)
            if columns:
                measured = (cell for cell, column in zip(cells, columns, strict=False) if column.role in MEASURES)
                if any(is_number(split_unit(cell)[0]) for cell in measured):
                    return Layout(False, delimiter, [], at)
            elif _starts_list(cells, delimiter, lines[at + 1 : at + 2]):
                return Layout(False, delimiter, cells, at + 1)
            elif len(cells) > 1 and _starts_square(cells, [split(row, delimiter) for row in lines[at + 1 : at + 3]]):
                return Layout(True, delimiter, cells, at + 1)
    return None


def split(line: str, delimiter: str) -> list[str]:
    """A line that cannot be a row has no cells."""
    try:
        return Dialect(delimiter).split(line) if len(line) <= _MAX_LINE_CHARACTERS else []
    except csv.Error:
        return []


def name_key(name: str) -> str:
    """Spellings that differ only in letter case, or in how Unicode composes them, are one host."""
    return unicodedata.normalize("NFKC", name).casefold()


def read_heading(name: str) -> Column:
    for role, pattern in _END_NAMES.items():
        if pattern.fullmatch(name):
            return Column(role)
    column = read_name(name)
    if column.quantity not in MEASURES or column.side != "both":
        return Column("skip")
    says_round_trip = re.search(r"rtt|round|ping", name, re.IGNORECASE)
    if column.quantity == "rtt" and not says_round_trip:
        return Column("latency", column.unit)
    return Column("rtt-loss" if column.quantity == "loss" and says_round_trip else column.quantity, column.unit)


def parse_column(text: str, roles: tuple[str, ...]) -> Column:
    name, _, unit = text.strip().partition(":")
    if (role := "bw" if name.lower() == "bandwidth" else name.lower()) not in roles:
        raise unknown_word("column", name, roles)
    if role in MEASURES and unit_size(MEASURES[role][0], unit) is None:
        raise usage_error(f"{quote(text)} has no unit that fits it: write, for example, {Column(role).spelling()}")
    return Column(role, unit)


def _starts_list(header: list[str], delimiter: str, following: Sequence[str]) -> bool:
    # Between blanks, a title such as "Pings from here to there" has both words too.
    fits = delimiter != " " or any(len(split(line, " ")) == len(header) and "," not in line for line in following)
    return fits and all(any(map(name.fullmatch, header)) for name in _END_NAMES.values())


def _starts_square(header: list[str], rows: list[list[str]]) -> bool:
    """The rows are named as the columns are. Numbers for names need a corner, or any table of numbers might pass."""
    columns = {name_key(name) for name in header[1:] if name}
    is_named = any(name_key(row[0]) in columns for row in rows if row)
    return is_named and not all(map(is_number, header)) and any(len(row) > 1 for row in rows)
