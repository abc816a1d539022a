"""`netconfig fit`"""

from __future__ import annotations

import os
import re
import shlex

from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import refuse_extra, usage_error
from netconfig.cli.printing import print_note
from netconfig.shared.errors import quote
from netconfig.tools import extras
from netconfig.tools.statistics.options import READING_EXAMPLES, either, read_as_flagged, refuse_overwriting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.cli.commands.invocation import Invocation

SWITCHES = ("--one-way", "--round-trip", "--overtake", "--in-order")
VALUE_EXAMPLES = {"-o": "path.toml", **READING_EXAMPLES}
HELP = """\
usage: netconfig fit FILE [-o PROFILE]

Prints a profile with the delay, jitter, correlation, loss and duplication of a measured path. FILE is the output of
ping (Linux, BSD, macOS, busybox, Windows), irtt's JSON, or a table with a column of delays; - is standard input.

  -o PROFILE                 write it there; if no named shape fits, with a table of the measured one beside it
  --interval TIME            the time between probes, where the file does not tell it
  --in-order, --overtake     whether packets keep their order; by default they do if the correlation allows it

for a table:
  --column NAME|NUMBER       which column holds the delays
  --unit s|ms|us|ns          their unit; by default the header's, or ms
  --round-trip, --one-way    what they measure; by default round trips
  --decimal point|comma      the decimal mark, where the numbers leave it open

examples:
  ping -D -c 3000 -i 0.2 example.org > ping.txt
  netconfig fit ping.txt > path.toml
  netconfig run profile path.toml -- ./experiment"""


def main(invocation: Invocation) -> int:
    flags = invocation.flags
    if not invocation.words:
        raise usage_error("'fit' needs a measurement: write 'fit ping.txt', or 'fit -' for standard input")
    refuse_extra(invocation.words[1:], "fit FILE")
    source, name = invocation.words[0], flags.get("-o", "-")
    overtake, one_way = either(flags, "--overtake", "--in-order"), either(flags, "--one-way", "--round-trip")
    extras.require("fit", "numpy", "scipy")
    from netconfig.tools.statistics.fit import fit

    output = None if name in ("-", "/dev/stdout") else OutputFile(name, "profile")
    table = _table_path(name) if output else None
    for path in filter(None, (name, table)):
        refuse_overwriting(source, path)
    measurement = read_as_flagged(source, flags, one_way=one_way)
    fitted = fit(measurement, overtake=overtake, table_name=table and f"./{os.path.basename(table)}")

    if output is None:
        invocation.print(fitted.to_dict(), fitted.profile_text.splitlines())
    else:
        written = [name]
        if table and (text := fitted.table_text):
            OutputFile(table, "table").write([text.encode()])
            written.append(table)
        output.write([fitted.profile_text.encode()])
        usage = f"netconfig run profile {shlex.quote(name if os.sep in name else f'./{name}')} -- COMMAND"
        lines = [*fitted.summary, f"wrote {' and '.join(map(quote, written))}; use it as in: {usage}"]
        invocation.print({**fitted.to_dict(), "files": written}, lines)
    # On a terminal, the profile has just shown them.
    if not invocation.json and (output or not os.isatty(1)):
        for note in fitted.notes:
            print_note(f"note: {note}")
    return 0


def _table_path(profile: str) -> str | None:
    """The profile cites the table by name, so the name needs no quoting. A device has no place beside it."""
    if profile.startswith(("/dev/fd/", "/dev/std", "/proc/")) or (
        os.path.exists(profile) and not os.path.isfile(profile)
    ):
        return None
    directory, name = os.path.split(profile)
    return os.path.join(directory, re.sub(r"[^\w.+-]", "_", name) + ".dist")
