"""Reads a capture, and sums it over equal bins of time."""

import io
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netconfig.shared.records import PipeResult, QueueDelay
from netconfig.tools import pcapng
from netconfig.tools.files import open_chunks, refusal
from netconfig.tools.flows import flow_key, flow_name

MAX_PACKETS = 50_000_000
MAX_BINS = 100_000
MAX_CAUSES = 16
# Later ones are counted together.
MAX_FLOWS = 10_000
FLOWS_SHOWN = 20

Floats = NDArray[np.float64]

_USUAL_BINS = 300
# Fewer would show the packets' spacing, and not a rate.
_LEAST_PACKETS_IN_BIN = 10
_PASSED = ("delivered", "duplicate")


class Flow(NamedTuple):
    name: str
    packets: int
    result: PipeResult
    throughput_bps: Floats


class Bins(NamedTuple):
    """One direction's figures over time, with nan for none. `delay_ms` has the rows least, mean and most.

    `flows` are those that have carried most, the largest first.
    """

    throughput_bps: Floats
    capacity_bps: Floats
    delay_ms: Floats
    drops: dict[str, Floats]
    passed: int
    missed: int
    result: PipeResult | None
    flows: list[Flow]


class Summary(NamedTuple):
    edges_s: Floats
    directions: dict[str, Bins]


@dataclass
class _Direction:
    """Times are in seconds from the file's first block."""

    times: "array[float]" = field(default_factory=lambda: array("d"))
    sizes: "array[float]" = field(default_factory=lambda: array("f"))
    delays_ms: "array[float]" = field(default_factory=lambda: array("f"))
    # When each began to wait, and for how long it did, which is nan where the capture does not say.
    entered: "array[float]" = field(default_factory=lambda: array("d"))
    queued_ms: "array[float]" = field(default_factory=lambda: array("f"))
    # Each flow's number, by its key, and then the number of each packet that has passed or been dropped.
    flow_numbers: dict[bytes, int] = field(default_factory=dict)
    flows: "array[int]" = field(default_factory=lambda: array("H"))
    dropped_flows: "array[int]" = field(default_factory=lambda: array("H"))
    drops: "dict[str, array[float]]" = field(default_factory=dict)
    capacity_times: "array[float]" = field(default_factory=lambda: array("d"))
    capacities: "array[float]" = field(default_factory=lambda: array("d"))
    missed: int = 0

    def flow_number(self, packet: bytes) -> int:
        key = flow_key(packet)
        if key not in self.flow_numbers and len(self.flow_numbers) >= MAX_FLOWS:
            key = b""
        return self.flow_numbers.setdefault(key, len(self.flow_numbers))


def summarise(path: str, bin_ns: int | None = None) -> Summary:
    found = _read(path)
    # A direction that neither carried a packet nor has a rate was not emulated.
    found = {
        name: each for name, each in found.items() if each.times or each.drops or np.isfinite(each.capacities).any()
    }
    if not found:
        raise refusal(path, "the capture holds no packets: capture again while traffic crosses the link")
    moments = [
        some for each in found.values() for some in (each.times, each.capacity_times, *each.drops.values()) if some
    ]
    start, end = min(np.min(some) for some in moments), max(np.max(some) for some in moments)
    length = max(float(end - start), 0.001)
    if bin_ns:
        count = min(MAX_BINS, round(length * 1e9 / bin_ns))
    else:
        busiest = max(len(each.times) + sum(map(len, each.drops.values())) for each in found.values())
        count = min(_USUAL_BINS, max(busiest // _LEAST_PACKETS_IN_BIN, min(busiest, 30)))
    edges = np.linspace(0, length, max(1, count) + 1)
    return Summary(edges, {name: _bins(each, float(start), edges) for name, each in found.items()})


def _read(path: str) -> dict[str, _Direction]:
    found = {name: _Direction() for name in pcapng.DIRECTIONS}
    origin = None
    with open_chunks(path) as chunks, io.BufferedReader(_Stream(chunks)) as file:
        for count, block in enumerate(pcapng.read_capture(file, path)):
            if count == MAX_PACKETS:
                raise refusal(path, f"it holds more than the limit of {MAX_PACKETS} packets: capture for less long")
            origin = block.time_ns if origin is None else origin
            direction, time = found[block.direction], (block.time_ns - origin) / 1e9
            if isinstance(block, pcapng.Capacity):
                direction.capacity_times.append(time)
                direction.capacities.append(np.nan if block.rate_bps is None else min(block.rate_bps, 1e15))
                direction.missed = max(direction.missed, block.missed)
            elif block.fate in _PASSED:
                direction.times.append(time)
                direction.sizes.append(block.ip_bytes)
                direction.delays_ms.append(min(block.delay_ns or 0, 10**18) / 1e6)
                direction.entered.append(time - min(block.time_ns - (block.entered_ns or 0), 10**18) / 1e9)
                direction.queued_ms.append(np.nan if block.queued_ns is None else min(block.queued_ns, 10**18) / 1e6)
                direction.flows.append(direction.flow_number(block.content))
            else:
                direction.dropped_flows.append(direction.flow_number(block.content))
                cause = block.fate[:20] if block.fate.isalpha() and len(direction.drops) < MAX_CAUSES else "other"
                direction.drops.setdefault(cause, array("d")).append(time)
    return found


def _bins(direction: _Direction, start: float, edges: Floats) -> Bins:
    count, width = len(edges) - 1, edges[1]

    def places(times: "array[float]") -> NDArray[np.intp]:
        return np.asarray(np.clip((np.asarray(times) - start) / width, 0, count - 1), dtype=np.intp)

    at, delays = places(direction.times), np.asarray(direction.delays_ms, dtype=float)
    packets = np.bincount(at, minlength=count)
    delay = np.full((3, count), np.nan)
    np.fmin.at(delay[0], at, delays)
    np.divide(np.bincount(at, delays, count), packets, out=delay[1], where=packets > 0)
    np.fmax.at(delay[2], at, delays)
    drops = {
        cause: np.bincount(places(times), minlength=count).astype(float) for cause, times in direction.drops.items()
    }
    throughput = np.bincount(at, np.asarray(direction.sizes), count) * 8 / width
    capacity = _capacity(np.asarray(direction.capacity_times) - start, np.asarray(direction.capacities), edges)
    numbers, sizes = np.asarray(direction.flows), np.asarray(direction.sizes)
    keys, carried = list(direction.flow_numbers), np.bincount(numbers, sizes, len(direction.flow_numbers))
    flows = []
    for number in np.argsort(-carried, kind="stable")[:FLOWS_SHOWN]:
        is_own = numbers == number
        dropped = int(np.count_nonzero(np.asarray(direction.dropped_flows) == number))
        if result := _result(direction, is_own, dropped, start):
            over_time = np.bincount(at[is_own], sizes[is_own], count) * 8 / width
            flows.append(Flow(flow_name(keys[number]), int(is_own.sum()) + dropped, result, over_time))
    whole = _result(direction, np.full(len(at), True), len(direction.dropped_flows), start)
    return Bins(throughput, capacity, delay, drops, len(at), direction.missed, whole, flows)


def _result(direction: _Direction, is_chosen: NDArray[np.bool_], dropped: int, start: float) -> PipeResult | None:
    """Work out a report's figures for some of the packets that have passed."""
    if not is_chosen.any():
        return None
    entered, queued_ms = np.asarray(direction.entered)[is_chosen], np.asarray(direction.queued_ms)[is_chosen]
    known = queued_ms[np.isfinite(queued_ms)]
    p50, p95, p99 = np.percentile(known, (50, 95, 99), method="inverted_cdf").tolist() if len(known) else (0, 0, 0)
    # A capture of the first release does not tell when a packet's wait ended, so the time of its leaving serves.
    ends = entered + np.nan_to_num(queued_ms) / 1000 if len(known) else np.asarray(direction.times)[is_chosen]
    span = np.array([entered.min(), ends.max()]) - start
    seconds, throughput, capacity = float(span[1] - span[0]), None, None
    if seconds > 0:
        bits = 8 * np.asarray(direction.sizes, dtype=float)[is_chosen]
        mean = _capacity(np.asarray(direction.capacity_times) - start, np.asarray(direction.capacities), span)[0]
        # The last packet has yet to be sent when its wait ends.
        seconds += float(bits[-1] / mean) if mean > 0 else 0
        throughput = round(float(bits.sum()) / seconds)
        capacity = max(round(mean), throughput) if np.isfinite(mean) else None
    return PipeResult(
        seconds=round(seconds, 6),
        capacity_bps=capacity,
        throughput_bps=throughput,
        utilisation=round((throughput or 0) / capacity, 6) if capacity else None,
        loss=round(dropped / (dropped + len(entered)), 9),
        queue_delay_ms=QueueDelay(p50=round(p50, 3), p95=round(p95, 3), p99=round(p99, 3)) if len(known) else None,
    )


def _capacity(times: Floats, rates: Floats, edges: Floats) -> Floats:
    """Average the capacity over each bin. Each rate is the mean since the one before, or since the start."""
    order = np.argsort(times, kind="stable")
    times, rates = np.concatenate([[0], times[order]]), rates[order]

    def in_bins(each_second: Floats) -> Floats:
        sums = np.concatenate([[0], np.cumsum(each_second * np.diff(times))])
        return np.asarray(np.diff(np.interp(edges, times, sums)))

    bits, seconds = in_bins(np.nan_to_num(rates)), in_bins(np.isfinite(rates).astype(float))
    means = np.full(len(bits), np.nan)
    np.divide(bits, seconds, out=means, where=seconds > (edges[1] - edges[0]) / 100)
    return means


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        if not (size := self._chunk.readinto(buffer)):
            self._chunk = io.BytesIO(next(self._chunks, b""))
            size = self._chunk.readinto(buffer)
        return size
