"""Reads the units and dates in a table's cells."""

import re
from datetime import datetime
from decimal import Decimal

from netconfig.shared.errors import quote
from netconfig.shared.units import LINK_RANGES, PROBABILITY_UNITS, SECOND, TIME_UNITS, rate_unit
from netconfig.tools.tables.cells import CellError, Dialect, is_number, split_unit

RATE = re.compile(
    r"(?<![a-z])(?P<prefix>[kmg]i?|kilo|mega|giga)?(?P<base>bits?|bytes?|b)"
    r"(?P<per>ps|[ _]?(?:/ ?|per[ _]?|_)s(?:ec(?:ond)?)?)?(?![a-z])",
    re.IGNORECASE | re.ASCII,
)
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
    if not (match := RATE.fullmatch(unit)):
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
