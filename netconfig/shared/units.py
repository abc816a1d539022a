"""Lengths of time as people type them, such as `1h30m`."""

import re
from collections.abc import Mapping
from fractions import Fraction

from netconfig.shared.errors import quote

DAY_SECONDS = 86_400
_TIME_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
UNIT_SECONDS = {
    name: Fraction(seconds)
    for seconds, names in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (DAY_SECONDS, "d day days"),
        (7 * DAY_SECONDS, "w week weeks"),
    )
    for name in names.split()
}

_MAX_CHARACTERS = 64
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_TERM = re.compile(rf"({_NUMBER}) ?([a-z]+) ?")
_EXAMPLES = "write one such as 30s, 10min, 1h30m, 2hours, 3days or 1week"


def parse_duration(text: str, units: Mapping[str, Fraction] = UNIT_SECONDS) -> Fraction:
    """Return the seconds. A ValueError has the cause and the remedy, in words that follow the quoted text."""
    lowered = text.lower()
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"is too long: {_EXAMPLES}")
    if re.fullmatch(_NUMBER, lowered):
        raise ValueError(f"has no unit: write {text}s, {text}min or {text}h")
    if not re.fullmatch(f"(?:{_TERM.pattern})+", lowered):
        raise ValueError(f"is not a length of time: {_EXAMPLES}")
    seconds = Fraction(0)
    for number, unit in _TERM.findall(lowered):
        if unit not in units:
            raise ValueError(f"has the unknown unit {quote(unit)}: use s, min, h, days or weeks")
        seconds += Fraction(number) * units[unit]
    return seconds


def format_duration(seconds: int) -> str:
    """Give the two largest units, such as `1 h 30 min`."""
    parts: list[str] = []
    for unit, length in _TIME_UNITS:
        count, seconds = divmod(seconds, length)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"


def format_size(size: float) -> str:
    name, unit = next((each for each in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)) if size >= each[1]), ("B", 1))
    return f"{size / unit:.4g} {name}"
