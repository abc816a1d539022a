"""`netconfig capture`"""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Iterator
from fractions import Fraction

from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import LINK_TYPES, refuse_extra, usage_error, whole_number
from netconfig.cli.printing import print_note
from netconfig.shared.errors import NetconfigError, quote
from netconfig.shared.units import UNIT_SECONDS, parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.api.capture import Capture
    from netconfig.api.client import Client
    from netconfig.cli.commands.invocation import Invocation

SWITCHES = ()
VALUE_EXAMPLES = {"-o": "link.pcapng", "--time": "30s", "--packets": "1000", "--snap": "128", "--sliver": "alice"}
HELP = """\
usage: netconfig capture [TYPE SELECTOR | run RUN] -o FILE [--time TIME] [--packets N] [--snap BYTES]

Writes the packets of one of your links as pcapng, each with its fate and delay in its comment. The link can be left out
if you have only one. It goes on until Ctrl-C, the end of the link, or a limit below. 'netconfig plot FILE' draws it.

  -o FILE         where to write; - is standard output
  --time TIME     stop after so long, such as 30s, 5min or 1h30m
  --packets N     stop after so many packets
  --snap BYTES    keep only the start of each packet, which a fast link needs

examples:
  netconfig capture client 443 -o web.pcapng --time 30s
  netconfig capture -o - | tshark -r - -T fields -e ip.len -e frame.comment"""

_UNIT_SECONDS = UNIT_SECONDS | {"ms": Fraction(1, 1000)}


def main(invocation: Invocation) -> int:
    flags = invocation.flags
    if "-o" not in flags:
        raise usage_error("'capture' needs a file to write: add -o link.pcapng")
    name, seconds, most = flags["-o"], _seconds(flags.get("--time")), invocation.number("--packets")
    is_stream = name in ("-", "/dev/stdout")
    if is_stream and (invocation.json or sys.stdout.isatty()):
        raise usage_error("with -o -, standard output takes the packets: pipe it to a program, and leave out --json")
    output = OutputFile(name, "capture")
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: signals.append(caught))
    failures: list[NetconfigError] = []

    def blocks(capture: Capture) -> Iterator[bytes]:
        """What was captured before a failure is kept."""
        deadline = time.monotonic() + seconds
        try:
            yield from capture.blocks(lambda: bool(signals) or time.monotonic() >= deadline, most)
        except NetconfigError as error:
            failures.append(error)

    with _start(invocation.client(), invocation.words, invocation.number("--snap")) as capture:
        print_note(f"capturing to {quote(name)}; Ctrl-C stops")
        output.write(blocks(capture))
    summary = f"captured {capture.packets} packets"
    if capture.missed:
        summary += f", and missed {capture.missed} that came too fast: keep less of each, as with --snap 128"
    if failures:
        raise type(failures[0])(failures[0].code, f"{failures[0]} (the file is kept: {summary})")
    if is_stream:
        print_note(summary)
    else:
        invocation.print({"file": name, "packets": capture.packets, "missed": capture.missed}, [summary])
    return 0


def _start(client: Client, words: list[str], snap_bytes: int | None) -> Capture:
    if not words:
        if len(links := client.links()) != 1:
            raise usage_error(f"you have {len(links)} links: name one, as in 'capture client 443' or 'capture run 7'")
        words = [links[0].type, links[0].selector] if links[0].run is None else ["run", str(links[0].run)]
    if len(words) < 2 or words[0].lower() not in (*LINK_TYPES, "run"):
        raise usage_error("'capture' takes a link's type and selector, such as 'capture client 443', or 'run 7'")
    refuse_extra(words[2:], "capture TYPE SELECTOR")
    if words[0].lower() == "run":
        return client.capture_run(whole_number("run", words[1]), snap_bytes=snap_bytes)
    return client.capture(words[0], words[1], snap_bytes=snap_bytes)


def _seconds(text: str | None) -> float:
    if text is None:
        return float("inf")
    try:
        return float(parse_duration(text, _UNIT_SECONDS))
    except ValueError as problem:
        raise usage_error(f"--time {quote(text)} {problem}") from None
