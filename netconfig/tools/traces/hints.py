"""What a user can say about a file whose content does not tell."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from netconfig.shared.errors import quote
from netconfig.shared.flags import unknown_word, usage_error
from netconfig.tools.traces.columns import parse_columns
from netconfig.tools.traces.series import LIMITS
from netconfig.tools.traces.units import TIMES

FORMATS = ("mahimahi", "csv", "starlink", "json", "rpltrc", "actions", "delays", "states", "engine")
FLAG_EXAMPLES = {
    "--from": "delays",
    "--columns": "time:s,bw:Mbit/s",
    "--step": "100ms",
    "--decimal": "comma",
    "--byte-order": "big",
}
FLAGS_HELP = """\
for a file whose content does not tell:
  --columns LIST       each column as NAME:UNIT, such as time:s,bw:Mbit/s. The names are time, duration, bw, delay
                       (one way), rtt, loss (% or fraction) and skip; down- or up- before one gives its direction
  --step TIME          how long each row lasts, in a table without times
  --from FORMAT        mahimahi, csv, starlink, json, rpltrc, actions, states, engine, or delays (one for each packet)
  --decimal MARK       point or comma, where 1,234 could be either
  --byte-order ORDER   little or big, for RplTrc's binary format"""


@dataclass(frozen=True)
class Hints:
    """Each is spelt as its flag's value is. `format` is --from."""

    format: str | None = None
    columns: str | None = None
    step: str | None = None
    decimal: str | None = None
    byte_order: str | None = None

    def __post_init__(self) -> None:
        for what, word, choices in (
            ("format", self.format, FORMATS),
            ("decimal mark", self.decimal, ("point", "comma")),
            ("byte order", self.byte_order, ("little", "big")),
        ):
            if word is not None and word not in choices:
                raise unknown_word(what, word, choices)
        if self.columns is not None:
            parse_columns(self.columns)
        if self.step is not None:
            duration_ns("--step", self.step)

    @classmethod
    def from_flags(cls, flags: Mapping[str, str]) -> "Hints":
        return cls(*map(flags.get, FLAG_EXAMPLES))

    def flags(self) -> dict[str, str]:
        values = (self.format, self.columns, self.step, self.decimal, self.byte_order)
        return {flag: value for flag, value in zip(FLAG_EXAMPLES, values, strict=True) if value is not None}

    def command(self, path: str, changes: Mapping[str, str]) -> str:
        """Return the whole command that settles a doubt, since a link takes none of these options."""
        flags = self.flags() | dict(changes)
        output = "OUT.rpltrc" if flags.get("--from") in ("delays", "rpltrc", "actions") else "OUT.csv"
        name = path if path.isprintable() and len(path) <= 300 else "FILE"
        words = [word if len(word) <= 500 else "..." for pair in flags.items() for word in pair]
        return shlex.join(["netconfig", "trace", "convert", name, output, *words])


def duration_ns(flag: str, text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,16}(?:\.[0-9]{1,16})?) ?(\S+)", text)
    least, most, allowed = LIMITS["duration"]
    if match and match[2] in TIMES and least <= (duration := round(Decimal(match[1]) * TIMES[match[2]])) <= most:
        return duration
    raise usage_error(f"{flag} {quote(text)} is not a time of {allowed} with its unit: write, for example, 100ms")
