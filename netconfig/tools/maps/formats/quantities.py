"""Reads a foreign file's rates, times and losses as whole bit/s, nanoseconds and billionths."""

import math
from decimal import Decimal

from netconfig.shared.errors import quote
from netconfig.tools.maps.link_text import BILLION
from netconfig.tools.traces.cells import CellError, Dialect
from netconfig.tools.traces.units import split_unit, unit_size

# The least and the most that a link takes.
_RANGES = {
    "bw": (1, 10**12, "1 bit/s to 1000 Gbit/s"),
    "delay": (0, 3600 * BILLION, "0 to 3600 s"),
    "loss": (0, BILLION, "0 to 100 %"),
}
_POINT = Dialect()


class UnitError(CellError):
    """A number has no unit, and none is known for it."""


def read_quantity(quantity: str, value: object, unit: str = "", dialect: Dialect = _POINT) -> int:
    """`quantity` is bw, delay or loss. `unit` is for a value without one of its own. Raise CellError."""
    text = str(value).strip()
    number, stated = split_unit(text)
    amount = Decimal(dialect.plain(number.strip()))
    if (size := unit_size(quantity, stated or unit)) is None and stated:
        raise CellError(f"{quote(text)} has no unit that fits {quantity}: mend it")
    if size is None and amount:
        raise UnitError(f"{quote(text)} has no unit")
    least, most, allowed = _RANGES[quantity]
    if amount < 0 or not least <= (scaled := round(amount * (size or 0))) <= most:
        raise CellError(f"{quote(text if stated else f'{text} {unit}'.strip())} is not within {allowed}: mend it")
    return scaled


def loss_of_each_half(billionths: int) -> int:
    """Return what each of two like legs loses, if together they lose so much."""
    return round((1 - math.sqrt(1 - billionths / BILLION)) * BILLION)
