"""A trial's figures: from its RESULT lines, from iperf3's JSON, and from its link's report."""

import itertools
import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any

from netconfig.shared.errors import quote
from netconfig.shared.records import Link
from netconfig.shared.units import NUMBER
from netconfig.sweep.design import NAME, RESERVED

MAX_FIGURES = 200
MAX_IPERF3_TESTS = 16
# The names of the link's own figures begin so.
LINK_PREFIXES = ("in_", "out_", "shared_")

Figures = dict[str, float]

_RESULT = re.compile(r"^[ \t]*RESULT\b(.*)$", re.MULTILINE)
_IPERF3_START = re.compile(r'^\{\s*"start"\s*:', re.MULTILINE)
_MEGA = 1e6


class MeasureError(ValueError):
    """The output cannot be trusted, so the trial has failed."""


def read_figures(output: str, errors: str, link: Link, varied: Collection[str]) -> Figures:
    """`errors` has the server's output too, where iperf3 would tell of the same test again."""
    figures: Figures = {}
    for name, value in itertools.chain(_results(output), _results(errors), _iperf3_tests(output), _of_link(link)):
        if name in figures:
            raise MeasureError(f"the figure {name} is given twice: print each once, under a name of its own")
        if name in varied or name in RESERVED:
            raise MeasureError(f"the figure {name} has the name of a column: print it under another")
        if len(figures) == MAX_FIGURES:
            raise MeasureError(f"it gives more than the limit of {MAX_FIGURES} figures")
        figures[name] = value
    return figures


def is_of_link(name: str) -> bool:
    return name.startswith(LINK_PREFIXES) and name.partition("_")[2] in _LINK_FIGURES


def _results(output: str) -> Iterator[tuple[str, float]]:
    # A progress meter ends its lines with a carriage return alone.
    for line in _RESULT.findall(output.replace("\r", "\n")):
        words = line.split()
        is_whole = len(words) == 2 and re.fullmatch(NAME, words[0]) and re.fullmatch(f"[-+]?{NUMBER}", words[1])
        if not is_whole or not math.isfinite(float(words[1])):
            problem = f"the line {quote(f'RESULT{line}')} is not a name and a number"
            raise MeasureError(f"{problem}: print one such as 'RESULT time_s 1.5', with a point and no unit")
        yield words[0], float(words[1])


def _iperf3_tests(output: str) -> Iterator[tuple[str, float]]:
    for number, start in enumerate(_IPERF3_START.finditer(output), 1):
        if number > MAX_IPERF3_TESTS:
            raise MeasureError(f"it prints more than the limit of {MAX_IPERF3_TESTS} tests of iperf3's")
        try:
            test = json.JSONDecoder().raw_decode(output, start.start())[0]
            if "error" in test:
                raise MeasureError(f"iperf3 has failed: {quote(str(test['error']))}")
            figures = list(_iperf3_figures(test["end"]))
        except MeasureError:
            raise
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise MeasureError("iperf3's JSON is cut short, or mixed with other output") from None
        yield from ((f"iperf3{'' if number == 1 else f'_{number}'}_{name}", value) for name, value in figures)


def _iperf3_figures(end: dict[str, Any]) -> Iterator[tuple[str, float]]:
    datagrams = end.get("sum", {})
    if "sum_received" in end:
        yield "mbps", float(end["sum_received"]["bits_per_second"]) / _MEGA
    else:
        # Before version 3.11, a test of UDP gives only what was sent and the share that was lost.
        yield "mbps", float(datagrams["bits_per_second"]) * (1 - datagrams["lost_percent"] / 100) / _MEGA
    if "sum_received_bidir_reverse" in end:
        yield "reverse_mbps", float(end["sum_received_bidir_reverse"]["bits_per_second"]) / _MEGA
    if "lost_percent" in datagrams:
        yield "loss", float(datagrams["lost_percent"]) / 100
        yield "jitter_ms", float(datagrams["jitter_ms"])
    if "retransmits" in end.get("sum_sent", {}):
        yield "retransmits", float(end["sum_sent"]["retransmits"])
    round_trips = [rtt for stream in end["streams"] if (rtt := stream.get("sender", {}).get("mean_rtt"))]
    if round_trips:
        yield "rtt_ms", sum(round_trips) / len(round_trips) / 1000


_LINK_FIGURES = (
    "capacity_mbps",
    "throughput_mbps",
    "utilisation",
    "loss",
    "queue_p50_ms",
    "queue_p95_ms",
    "queue_p99_ms",
)


def _of_link(link: Link) -> Iterator[tuple[str, float]]:
    for direction, pipe in link.pipes.items():
        if result := pipe.result:
            rates = (None if rate is None else rate / _MEGA for rate in (result.capacity_bps, result.throughput_bps))
            delay = result.queue_delay_ms
            delays = (delay.p50, delay.p95, delay.p99) if delay else (None, None, None)
            named = zip(_LINK_FIGURES, (*rates, result.utilisation, result.loss, *delays), strict=True)
            yield from ((f"{direction}_{name}", value) for name, value in named if value is not None)
