"""Reads the quantities that the options of `fit` and `trace generate` take, spelt as in link options."""

import math
import re

from netconfig.shared.errors import quote
from netconfig.shared.flags import usage_error

MS_IN_UNIT = {"ns": 1e-6, "us": 1e-3, "\u00b5s": 1e-3, "\u03bcs": 1e-3, "ms": 1.0, "s": 1000.0}

_QUANTITY = re.compile(r"([-+]?(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:[eE][-+]?[0-9]{1,2})?)(.*)")
_RATE_UNIT = re.compile(r"([kKMGT]?|[mg](?=bit))(bit(?:/s)?|bps|b/s|Byte/s|B/s)")


def number(flag: str, text: str, example: str) -> float:
    return _scaled(flag, text, {"": 1.0}, f"a number such as {example}")


def probability(flag: str, text: str) -> float:
    value = _scaled(flag, text, {"": 1.0, "%": 0.01}, "a probability such as 1% or 0.01")
    if not 0 <= value <= 1:
        raise usage_error(f"{flag} {quote(text)} is not from 0 to 1: write, for example, 1% or 0.01")
    return value


def time_ms(flag: str, text: str, least_ms: float = 0.0, most_ms: float = 3_600_000.0) -> float:
    """A bare number is milliseconds."""
    value = _scaled(flag, text.lower(), {"": 1.0, **MS_IN_UNIT}, "a time such as 20ms or 0.2s")
    if not least_ms <= value <= most_ms:
        raise usage_error(f"{flag} {quote(text)} is out of range: write from {least_ms:g}ms to {most_ms / 1000:g}s")
    return value


def interval_ms(flag: str, text: str) -> float:
    """Here a bare number could as well be seconds, as it is to ping."""
    value = time_ms(flag, text, least_ms=0.001)
    if (found := _QUANTITY.fullmatch(text)) and not found[2]:
        raise usage_error(f"{flag} {quote(text)} has no unit: write {found[1]}s or {found[1]}ms")
    return value


def rate_mbps(text: str) -> float | None:
    """Return None if the text is no rate."""
    if not (found := _QUANTITY.fullmatch(text)) or not (unit := _RATE_UNIT.fullmatch(found[2])):
        return None
    bits = float(found[1]) * math.pow(1000, " KMGT".index(unit[1].upper() or " "))
    return bits * (8 if unit[2].startswith("B") else 1) / 1e6


def _scaled(flag: str, text: str, scales: dict[str, float], remedy: str) -> float:
    if not (found := _QUANTITY.fullmatch(text)) or found[2] not in scales:
        raise usage_error(f"{flag} {quote(text)} cannot be read: write {remedy}")
    return float(found[1]) * scales[found[2]]
