"""Writes one direction of a capture as mm-link's log: arrivals, opportunities, departures and drops, in order."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from netconfig.mahimahi.shells import FRAMING_BYTES, OPPORTUNITY_BYTES
from netconfig.shared.units import MILLISECOND
from netconfig.tools.pcapng import CapturedPacket

# Within one millisecond, events are written in this order.
_OPPORTUNITY, _DEPARTURE, _ARRIVAL, _DROP = range(4)


class LinkLog:
    """Times are whole milliseconds since the trace began. `opportunities` are those of one round of it."""

    def __init__(self, file: TextIO, header: Iterable[str], opportunities: Sequence[int], began_ns: int) -> None:
        self._file = file
        self._began_ns = began_ns
        rounds = itertools.count(0, opportunities[-1])
        self._opportunities = (start + time for start in rounds for time in opportunities)
        self._next_opportunity = next(self._opportunities)
        self._written_until = 0
        self._pending: list[tuple[int, int, str]] = []
        file.writelines(f"# {line}\n" for line in header)

    def add(self, packets: Iterable[CapturedPacket]) -> None:
        """Write what is certain by now. Packets leave in order, so all that came before one have ended."""
        certain_until = 0
        for packet in packets:
            assert packet.entered_ns is not None
            size, arrived = packet.ip_bytes + FRAMING_BYTES, self._milliseconds(packet.entered_ns)
            self._pending.append((arrived, _ARRIVAL, f"+ {size}"))
            if packet.fate == "held":
                continue
            if packet.delay_ns is None:
                self._pending.append((self._milliseconds(packet.time_ns), _DROP, f"d 1 {size}"))
                continue
            # It left at an opportunity, which is a whole millisecond but for the rounding between clocks.
            left = self._milliseconds(packet.entered_ns + packet.delay_ns + MILLISECOND // 2)
            order = _DEPARTURE if left > arrived else _DROP
            self._pending.append((left, order, f"- {size} {left - arrived}"))
            certain_until = arrived
        self._write_before(certain_until)

    def finish(self, now_ns: int) -> None:
        self._write_before(max([self._milliseconds(now_ns), *(time for time, *_ in self._pending)]) + 1)

    def _write_before(self, end: int) -> None:
        self._written_until = max(self._written_until, end)
        due = sorted((event for event in self._pending if event[0] < end), key=lambda event: event[:2])
        self._pending = [event for event in self._pending if event[0] >= end]
        events = heapq.merge(self._opportunities_before(end), due, key=lambda event: event[:2])
        self._file.writelines(f"{time} {text}\n" for time, _, text in events)
        self._file.flush()

    def _opportunities_before(self, end: int) -> Iterator[tuple[int, int, str]]:
        while self._next_opportunity < end:
            yield self._next_opportunity, _OPPORTUNITY, f"# {OPPORTUNITY_BYTES}"
            self._next_opportunity = next(self._opportunities)

    def _milliseconds(self, unix_ns: int) -> int:
        # Arrivals are stamped on several CPUs, so one may seem a little older than the one before it.
        return max(self._written_until, (unix_ns - self._began_ns) // MILLISECOND)
