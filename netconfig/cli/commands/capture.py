"""`netconfig capture`"""

import signal
import sys
import time

from netconfig.api.capture import Capture
from netconfig.api.client import Client
from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import Invocation
from netconfig.cli.printing import STANDARD_OUTPUT, print_note
from netconfig.cli.table import LINK_TYPES
from netconfig.shared.errors import quote
from netconfig.shared.flags import refuse_extra, usage_error, whole_number
from netconfig.shared.units import MILLISECOND, parse_duration


def record(invocation: Invocation) -> None:
    flags = invocation.flags
    name = flags["-o"]
    seconds = _seconds(flags.get("--time"))
    most = invocation.number("--packets")
    is_stream = name in STANDARD_OUTPUT
    if is_stream and (invocation.json or sys.stdout.isatty()):
        raise usage_error("with -o -, standard output takes the packets: pipe it to a program, and leave out --json")
    output = OutputFile(name, "capture")
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: signals.append(caught))
    with _start(invocation.client(), invocation.words, invocation.number("--snap")) as capture:
        print_note(f"capturing to {quote(name)}; Ctrl-C stops")
        deadline = time.monotonic() + seconds
        capture.save(output, lambda: bool(signals) or time.monotonic() >= deadline, most)
    summary = capture.summary()
    if is_stream:
        print_note(summary)
    else:
        invocation.print({"file": name, "packets": capture.packets, "missed": capture.missed}, [summary])


def _start(client: Client, words: list[str], snap_bytes: int | None) -> Capture:
    if not words:
        if len(links := client.links()) != 1:
            raise usage_error(f"you have {len(links)} links: name one, as in 'capture client 443' or 'capture run 7'")
        words = [links[0].type, links[0].selector] if links[0].run is None else ["run", str(links[0].run)]
    if words[0].lower() == "topology":
        if len(words) != 4:
            raise usage_error("an edge is named by its topology and its ends, such as 'capture topology ring a b'")
        return client.topologies.capture(*words[1:], snap_bytes=snap_bytes)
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
        return parse_duration(text, least_unit=MILLISECOND)
    except ValueError as problem:
        raise usage_error(f"--time {quote(text)} {problem}") from None
