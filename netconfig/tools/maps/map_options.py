"""What a user can say about a map, beside what its file holds."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from netconfig.api.backend import link_words
from netconfig.shared.errors import quote
from netconfig.shared.flags import unknown_word, usage_error, whole_number
from netconfig.tools.maps.distill import Distillation
from netconfig.tools.maps.link_text import Words, with_absolute_paths
from netconfig.tools.maps.map import MAX_NODES

MATRIX_EXAMPLES = {"--cells": "rtt:ms", "--columns": "from,to,rtt:ms,bw:Mbit/s", "--decimal": "comma"}
FLAG_EXAMPLES: dict[str, str] = {
    "--bw": "100Mbit/s",
    "--delay": "5ms",
    "--access": "'profile 3g'",
    "--hosts": "4",
    "--distill": "last-mile",
    "--machines": "a,b,c",
    **MATRIX_EXAMPLES,
}
FLAGS_HELP = """\
for the map:
  --bw RATE            the rate of edges that state none; otherwise they are unlimited
  --delay TIME         the one-way delay of edges with neither a delay nor coordinates
  --hosts N            how many hosts each router gets, in a map without hosts; by default 1
  --access LINK        those hosts' link to their router, such as 'profile 3g' or 'bw 2Mbit/s delay 1ms'
  --distill MODE       hop-by-hop (the default), end-to-end, last-mile, walk-in:N, walk-out:N or walk-in:N,walk-out:N
  --machines LIST      spread the map over these machines, such as a,b,c

for a matrix whose header does not tell:
  --cells NAME:UNIT    what a square matrix holds: rtt:ms, delay:ms (one way), bw:Mbit/s, loss:% and the like
  --columns LIST       each column of a list of pairs, such as from,to,rtt:ms,bw:Mbit/s,loss:%,skip
  --decimal MARK       point or comma, where 1,234 could be either"""

MACHINE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")


@dataclass(frozen=True)
class MapOptions:
    # Each is one word, for the link option of that name.
    bw: str | None = None
    delay: str | None = None
    access: Words | None = None
    hosts: int | None = None
    # None is hop by hop.
    distill: Distillation | None = None
    machines: tuple[str, ...] = ()
    cells: str | None = None
    columns: str | None = None
    decimal: str | None = None

    @classmethod
    def from_flags(cls, flags: Mapping[str, str]) -> "MapOptions":
        hosts = whole_number("--hosts", flags["--hosts"]) if "--hosts" in flags else None
        if hosts is not None and not 1 <= hosts <= MAX_NODES:
            raise usage_error(f"--hosts {hosts} is out of range: give 1 to {MAX_NODES}")
        if flags.get("--decimal", "point") not in ("point", "comma"):
            raise unknown_word("decimal mark", flags["--decimal"], ("point", "comma"))
        return cls(
            bw=flags.get("--bw"),
            delay=flags.get("--delay"),
            access=flagged_link(flags, "--access"),
            hosts=hosts,
            distill=Distillation.parse(flags["--distill"]) if "--distill" in flags else None,
            machines=_machines(flags["--machines"]) if "--machines" in flags else (),
            cells=flags.get("--cells"),
            columns=flags.get("--columns"),
            decimal=flags.get("--decimal"),
        )

    def links(self) -> dict[str, Words]:
        """Return, by flag, the link options that were given."""
        given = {"--bw": self.bw and ("bw", self.bw), "--delay": self.delay and ("delay", self.delay)}
        return {flag: words for flag, words in {**given, "--access": self.access}.items() if words}


def flagged_link(flags: Mapping[str, str], flag: str) -> Words | None:
    return with_absolute_paths(tuple(link_words(flags[flag])), os.getcwd()) if flag in flags else None


def _machines(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    for name in names:
        if not MACHINE_NAME.fullmatch(name):
            raise usage_error(f"--machines has {quote(name)}, which is no machine's name: write, for example, a,b,c")
    if len(set(names)) < len(names):
        raise usage_error("--machines names a machine twice: keep one")
    return names
