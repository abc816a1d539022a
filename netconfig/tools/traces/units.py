"""Units in their usual spellings, as multiples of a nanosecond, a bit/s and a billionth."""

import re
from datetime import datetime

from netconfig.shared.errors import quote
from netconfig.tools.traces.cells import CellError

SECOND = 10**9
RATE = re.compile(
    r"(?<![a-z])(?P<prefix>[kmg]i?|kilo|mega|giga)?(?P<base>bits?|bytes?|b)"
    r"(?P<per>ps|[ _]?(?:/ ?|per[ _]?|_)s(?:ec(?:ond)?)?)?(?![a-z])",
    re.IGNORECASE | re.ASCII,
)
TIMES = {
    spelling: size
    for spellings, size in (
        ("ns nsec nanos nanosecond nanoseconds", 1),
        # U+FFFD is what the micro sign of a Windows code page becomes.
        ("us \u00b5s \u03bcs \ufffds usec micros microsecond microseconds", 10**3),
        ("ms msec msecs millis millisecond milliseconds", 10**6),
        ("s sec secs second seconds", SECOND),
        ("min mins minute minutes", 60 * SECOND),
        ("h hour hours", 3600 * SECOND),
    )
    for spelling in spellings.split()
}
SHARES = dict.fromkeys(("%", "pct", "percent", "percentage", "perc"), 10**7) | dict.fromkeys(
    ("fraction", "frac", "ratio", "prob", "probability", "0-1"), 10**9
)

_PREFIXES = {"": 0, "k": 1, "m": 2, "g": 3}
_WITH_UNIT = re.compile(r"(.*[0-9.])\s*([^0-9.,\s][^0-9.,]*)")
_MOMENT = re.compile(
    r"(?:(\d{4}(?=[-/.]\d\d?[-/.]\d\d?\D)|\d\d?(?=\.\d\d?\.\d{4}))[-/.](\d\d?)[-/.](\d{1,4})[T _])?"
    r"(\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,12}))?"
    r" ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?",
    re.ASCII,
)


def unit_size(quantity: str, unit: str) -> int | None:
    """Return None if that is no unit of the quantity, or is one that could mean bits as well as bytes."""
    if quantity != "bw":
        return (SHARES if quantity == "loss" else TIMES).get(unit.lower())
    if not (match := RATE.fullmatch(unit)):
        return None
    prefix, base, per = (match["prefix"] or "").lower(), match["base"], match["per"] or ""
    if (not per and not (prefix and base.lower() == "bit")) or (base == "B" and per.isupper() and per != "PS"):
        return None
    is_bytes = base.lower().startswith("byte") or (base == "B" and per != "PS")
    return int((1024 if prefix[1:] == "i" else 1000) ** _PREFIXES[prefix[:1]]) * (8 if is_bytes else 1)


def split_unit(cell: str) -> tuple[str, str]:
    """Part `20 ms` into its number and its unit. A cell without one has the unit ""."""
    match = _WITH_UNIT.fullmatch(cell) if len(cell) < 100 else None
    return (match[1], match[2]) if match else (cell, "")


def epoch_unit(value: float) -> str | None:
    """Return the unit in which a Unix time lies between 2001 and 2100."""
    return next((unit for unit in ("s", "ms", "us", "ns") if 1e18 <= value * TIMES[unit] < 4.1e18), None)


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
