"""Reads the flags of `fit` and `trace generate`. Their quantities are spelt as in link options."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from netconfig.shared.errors import quote
from netconfig.shared.flags import unknown_word, usage_error
from netconfig.shared.units import BILLION, MILLISECOND, NUMBER, parse_probability, parse_rate, parse_time
from netconfig.tools.files import is_same_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.tools.statistics.samples import Measurement


_DECIMALS = {"point": ".", "comma": ","}


def choice(flags: Mapping[str, str], flag: str, choices: tuple[str, ...]) -> str | None:
    if flag in flags and flags[flag].lower() not in choices:
        raise unknown_word(flag, flags[flag], choices)
    return flags[flag].lower() if flag in flags else None


def either(flags: Mapping[str, str], yes: str, no: str) -> bool | None:
    if yes in flags and no in flags:
        raise usage_error(f"{yes} and {no} contradict each other: keep one")
    return True if yes in flags else False if no in flags else None


def refuse_overwriting(source: str, target: str) -> None:
    if is_same_file(source, target):
        raise usage_error(f"-o would overwrite the measurement {quote(source)}: name another file")


def read_as_flagged(path: str, flags: Mapping[str, str], *, one_way: bool | None) -> Measurement:
    """Read a measurement as the flags say. Only this function needs numpy."""
    from netconfig.tools.statistics.measurements import ColumnHints, read_measurement

    unit = choice(flags, "--unit", ("s", "ms", "us", "ns"))
    decimal = _DECIMALS.get(choice(flags, "--decimal", tuple(_DECIMALS)) or "")
    interval = interval_ms("--interval", flags["--interval"]) if "--interval" in flags else None
    return read_measurement(path, ColumnHints(flags.get("--column"), unit, one_way, decimal), interval_ms=interval)


def number(flag: str, text: str, example: str) -> float:
    if not re.fullmatch(f"[-+]?{NUMBER}", text):
        raise usage_error(f"{flag} {quote(text)} cannot be read: write a number such as {example}")
    return float(text)


def probability(flag: str, text: str) -> float:
    return _parsed(flag, text, parse_probability) / BILLION


def time_ms(
    flag: str, text: str, least_ms: float = 0.0, most_ms: float = 3_600_000.0, *, bare: int | None = MILLISECOND
) -> float:
    value = _parsed(flag, text, partial(parse_time, bare=bare)) / MILLISECOND
    if not least_ms <= value <= most_ms:
        raise usage_error(f"{flag} {quote(text)} is out of range: write from {least_ms:g}ms to {most_ms / 1000:g}s")
    return value


def interval_ms(flag: str, text: str) -> float:
    """Read a time that needs its unit, since a bare number could as well be seconds, as it is to ping."""
    return time_ms(flag, text, least_ms=0.001, bare=None)


def rate_mbps(text: str) -> float | None:
    """Read a flag that may be a rate or a time. Return None unless it is clearly a rate, which `0` and `5m` are not."""
    with suppress(ValueError):
        return None if re.fullmatch(f"{NUMBER} *m?", text) else parse_rate(text) / 1e6
    return None


def _parsed(flag: str, text: str, parse: Callable[[str], int]) -> int:
    try:
        return parse(text)
    except ValueError as problem:
        raise usage_error(f"{flag} {quote(text)} {problem}") from None
