"""Packet-delivery traces: the milliseconds at which 1500 bytes may leave, as in Mahimahi."""

import operator
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from netconfig.tools.traces.recording import Curves, EntryError, Recording, Side, pack, unpack

ENTRY_BYTES = 4
MAX_ENTRIES = 16_000_000
MAX_MILLISECONDS = 2**32 - 1
OPPORTUNITY_BITS = 1500 * 8
# That is 1.2 Tbit/s. A small compressed file can repeat one time without end.
MAX_IN_MILLISECOND = 100_000


class Builder:
    def __init__(self) -> None:
        self.recording = Recording()
        self._entries = 0
        self._last = 0
        self._entries_at_last = 0

    def add(self, times: Sequence[int]) -> None:
        if not times:
            return
        if any(map(operator.gt, chain([self._last], times), times)):
            at, before = next((at, a) for at, (a, b) in enumerate(pairwise([self._last, *times])) if a > b)
            raise EntryError(f"the time goes back from {before} to {times[at]} ms: put the times in order", at)
        if times[-1] > MAX_MILLISECONDS:
            at = bisect_right(times, MAX_MILLISECONDS)
            raise EntryError(f"{times[at]} ms is past the limit of 49 days: count from the start of the trace", at)
        if self._entries + len(times) > MAX_ENTRIES:
            problem = f"there are more than the limit of {MAX_ENTRIES} deliveries: shorten the trace, or use a series"
            raise EntryError(problem, MAX_ENTRIES - self._entries)
        earlier = self._entries_at_last if times[-1] == self._last else 0
        self._entries_at_last = earlier + len(times) - bisect_left(times, times[-1])
        if self._entries_at_last > MAX_IN_MILLISECOND:
            problem = f"{times[-1]} ms has more than the limit of {MAX_IN_MILLISECOND} deliveries: check the times"
            raise EntryError(problem, len(times) - 1)
        self.recording.append(pack(array("I", times)))
        self._entries += len(times)
        self._last = times[-1]

    def add_bytes(self, content: bytes) -> None:
        self.add(unpack("I", content))

    def finish(self) -> Side:
        if not self._last:
            raise EntryError("the trace takes no time: end it with a time above 0 ms")
        rate = round(self._entries * OPPORTUNITY_BITS * 1000 / self._last)
        return Side(self.recording.sha256, self._entries, self._last * 10**6, rate, None, 0, None)


def times(recording: Recording) -> Iterator[int]:
    return chain.from_iterable(unpack("I", chunk) for chunk in recording.chunks())


def details(recording: Recording, side: Side) -> dict[str, int]:
    longest = max(map(operator.sub, times(recording), chain([0], times(recording))))
    return {"longest_gap_ns": longest * 10**6}


def curves(recording: Recording, side: Side, points: int) -> Curves:
    """Return the rate in bins of time. A bin takes the opportunities at its end, and the first also those at 0."""

    def time_of(entry: int) -> int:
        return int.from_bytes(recording.read(entry * ENTRY_BYTES, ENTRY_BYTES), "little")

    length = side.length_ns // 10**6
    # A bin with fewer than a few opportunities would show their spacing, and not a rate.
    points = max(1, min(points, length, side.entries // 4))
    edges = [length * at // points for at in range(points + 1)]
    counts = [0, *(bisect_right(range(side.entries), edge, key=time_of) for edge in edges[1:])]
    rates: list[float | None] = [
        (after - before) * OPPORTUNITY_BITS * 1000 / (end - start)
        for (start, end), (before, after) in zip(pairwise(edges), pairwise(counts), strict=True)
    ]
    return {"x": [edge / 1000 for edge in edges[:-1]], "rate_bps": rates, "delay_ms": None, "loss": None}
