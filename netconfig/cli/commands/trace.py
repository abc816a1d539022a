"""`netconfig trace info` and `convert`. `generate` has a module of its own."""

from __future__ import annotations

import os

from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import refuse_extra, unknown_word, usage_error
from netconfig.cli.printing import print_note
from netconfig.shared.errors import quote
from netconfig.tools.traces import writing
from netconfig.tools.traces.columns import SIDES
from netconfig.tools.traces.hints import FLAG_EXAMPLES, FLAGS_HELP, Hints, duration_ns
from netconfig.tools.traces.lines import is_same_file
from netconfig.tools.traces.reading import read_trace
from netconfig.tools.traces.render import render_info

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.cli.commands.invocation import Invocation

_CONVERT_EXAMPLES = {"--to": "csv", "--side": "downlink", "--bin": "100ms"}
_STANDARD_OUTPUT = ("-", "/dev/stdout")

SWITCHES = ()
VALUE_EXAMPLES = {**FLAG_EXAMPLES, **_CONVERT_EXAMPLES}
HELP = f"""\
usage: netconfig trace info FILE           what a link would make of the file
       netconfig trace convert FILE OUT    write it in another format
       netconfig trace generate ...        make one; see 'netconfig trace generate --help'

FILE is recognised by its content, also when gzipped; - is standard input. It may be a Mahimahi trace; a time series
as CSV, with a header such as time_s,bandwidth_mbps,delay_ms,loss_pct; a JSON bandwidth log; the Starlink CSV;
RplTrc's actions, binary or as text; or a state graph or timeline.

for convert:
  --to FORMAT          by default OUT's ending tells: csv (.csv), mahimahi (.mahimahi, .down, .up), rpltrc (.rpltrc,
                       .bin), actions (.actions), or engine (.json, with its recordings beside it, for plain ipfw)
  --side SIDE          downlink or uplink, of a trace that has both
  --bin TIME           how long a row of CSV lasts, when made from packet deliveries; by default 100ms

{FLAGS_HELP}

examples:
  netconfig trace info lte.down
  netconfig trace convert bus.log bus.csv --columns time:s,bw:Mbit/s
  netconfig run IN trace bus.csv -- curl example.org"""


def main(invocation: Invocation) -> int:
    if not invocation.words:
        raise usage_error("'trace' needs info, convert or generate after it, as in 'netconfig trace info FILE'")
    action, *words = invocation.words
    if action.lower() == "info":
        _info(invocation, words)
    elif action.lower() == "convert":
        _convert(invocation, words)
    else:
        raise unknown_word("trace command", action, ("info", "convert", "generate"))
    return 0


def _info(invocation: Invocation, words: list[str]) -> None:
    if not words:
        raise usage_error("'trace info' lacks its FILE: write 'trace info FILE'")
    refuse_extra(words[1:], "trace info FILE")
    for flag in _CONVERT_EXAMPLES:
        if flag in invocation.flags:
            raise usage_error(f"{flag} has no meaning for 'trace info': leave it out")
    info = read_trace(words[0], Hints.from_flags(invocation.flags)).info()
    invocation.print(info, render_info(info))


def _convert(invocation: Invocation, words: list[str]) -> None:
    if len(words) < 2:
        raise usage_error(f"'trace convert' lacks its {'OUT' if words else 'FILE'}: write 'trace convert FILE OUT'")
    refuse_extra(words[2:], "trace convert FILE OUT")
    (path, name), flags = words, invocation.flags
    to, side = _output_format(name, flags.get("--to")), flags.get("--side")
    if side is not None and side not in SIDES:
        raise unknown_word("side", side, SIDES)
    bin_ns = duration_ns("--bin", flags["--bin"]) if "--bin" in flags else None
    if name in _STANDARD_OUTPUT and invocation.json:
        raise usage_error("--json and the trace cannot share standard output: name a file as OUT")
    if to == "rpltrc" and name in _STANDARD_OUTPUT and os.isatty(1):
        raise usage_error("rpltrc is binary, and this is a terminal: name a file as OUT")
    if to == "engine" and (name == "-" or name.startswith(("/dev/std", "/dev/fd/", "/dev/null", "/proc/"))):
        raise usage_error("engine has its recordings in files beside it: name a regular file as OUT")
    if is_same_file(path, name):
        raise usage_error(f"OUT would overwrite the trace {quote(path)}: name another file")
    output = OutputFile(name, "trace")

    trace = writing.convert(read_trace(path, Hints.from_flags(flags)), to, side=side, bin_ns=bin_ns)
    beside = []
    # First, so that the description never cites a recording that is not there.
    for sha256, recording in trace.recordings.items() if to == "engine" else ():
        beside.append(os.path.join(os.path.dirname(name), sha256))
        OutputFile(beside[-1], "recording").write(recording.chunks())
    output.write(writing.encode(trace, to))

    if name not in _STANDARD_OUTPUT:
        fields = {"file": name, "format": to, "kind": trace.kind, "recordings": beside, "notes": trace.notes}
        others = f", with {len(beside)} recording{'s' * (len(beside) > 1)} beside it" if beside else ""
        invocation.print(fields, [f"wrote {quote(name)} as {to}{others}"])
    for note in () if invocation.json else trace.notes:
        print_note(f"note: {note}")


def _output_format(name: str, given: str | None) -> str:
    if name.lower().endswith(".gz"):
        raise usage_error(f"{quote(name)} would not be compressed: write to - and pipe that through gzip")
    if given is not None and given not in writing.FORMATS:
        raise unknown_word("format", given, writing.FORMATS)
    if not (found := given or writing.FORMATS_BY_SUFFIX.get(os.path.splitext(name)[1].lower())):
        raise usage_error(f"{quote(name)} does not tell the format: add --to and one of {', '.join(writing.FORMATS)}")
    return found
