"""The flags that say how to read a measurement, which `fit` and `trace generate` share."""

from __future__ import annotations

import os
from collections.abc import Mapping

from netconfig.shared.errors import quote
from netconfig.shared.flags import unknown_word, usage_error
from netconfig.tools.statistics import units

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.tools.statistics.samples import Measurement

READING_EXAMPLES = {"--column": "rtt", "--unit": "ms", "--decimal": "comma", "--interval": "200ms"}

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
    if "-" not in (source, target) and all(map(os.path.isfile, (source, target))) and os.path.samefile(source, target):
        raise usage_error(f"-o would overwrite the measurement {quote(source)}: name another file")


def read_as_flagged(path: str, flags: Mapping[str, str], *, one_way: bool | None) -> Measurement:
    """This needs numpy."""
    from netconfig.tools.statistics.measurements import ColumnHints, read_measurement

    unit = choice(flags, "--unit", ("s", "ms", "us", "ns"))
    decimal = _DECIMALS.get(choice(flags, "--decimal", tuple(_DECIMALS)) or "")
    interval_ms = units.interval_ms("--interval", flags["--interval"]) if "--interval" in flags else None
    return read_measurement(path, ColumnHints(flags.get("--column"), unit, one_way, decimal), interval_ms=interval_ms)
