"""Time series: rows of a duration, a rate, a one-way delay and a loss."""

import operator
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from netconfig.shared.units import BILLION, DAY_SECONDS, LINK_RANGES, SECOND
from netconfig.tools.traces.recording import Curves, EntryError, Recording, Side, pack, unpack

ENTRY_BYTES = 32
MAX_ENTRIES = 4_000_000
MAX_LENGTH_NS = 365 * DAY_SECONDS * SECOND
QUANTITIES = ("bw", "delay", "loss")
# In nanoseconds, bit/s and billionths, in the order of a row.
LIMITS = {
    "duration": (1, 30 * DAY_SECONDS * SECOND, "1 ns to 30 days"),
    "bw": (0, 10**12, "0 to 1000 Gbit/s"),
    "delay": LINK_RANGES["delay"],
    "loss": LINK_RANGES["loss"],
}

Row = tuple[int, int, int, int]


class Builder:
    """Checks rows and writes them to a recording. `quantities` are those of QUANTITIES that the trace has."""

    def __init__(self, quantities: Collection[str]) -> None:
        self.recording = Recording()
        self._sums = {name: 0 for name in QUANTITIES if name in quantities}
        self._entries = 0
        self._length = 0
        self._least_delay = LIMITS["delay"][1]

    def add(self, columns: Mapping[str, Sequence[int]]) -> None:
        durations = columns["duration"]
        if not durations:
            return
        rows = array("Q", bytes(len(durations) * ENTRY_BYTES))
        for place, (name, (least, most, allowed)) in enumerate(LIMITS.items()):
            if values := columns.get(name):
                if min(values) < least or max(values) > most:
                    at = next(at for at, value in enumerate(values) if not least <= value <= most)
                    what = "bandwidth" if name == "bw" else name
                    raise EntryError(f"the {what} is outside {allowed}: correct it, or its column's unit", at)
                rows[place::4] = array("Q", values)
        if self._entries + len(durations) > MAX_ENTRIES:
            problem = f"there are more than the limit of {MAX_ENTRIES} rows: shorten the trace, or take longer steps"
            raise EntryError(problem, MAX_ENTRIES - self._entries)
        if (length := self._length + sum(durations)) > MAX_LENGTH_NS:
            at = next(at for at, sum_ in enumerate(accumulate(durations)) if self._length + sum_ > MAX_LENGTH_NS)
            raise EntryError(
                "the trace lasts longer than the limit of a year: shorten it, or check the time's unit", at
            )
        for name in self._sums:
            self._sums[name] += sum(map(operator.mul, durations, columns[name]))
        self._least_delay = min(self._least_delay, min(columns.get("delay", [0])))
        self._entries += len(durations)
        self._length = length
        self.recording.append(pack(rows))

    def add_bytes(self, content: bytes) -> None:
        values = unpack("Q", content)
        self.add({name: values[place::4] for place, name in enumerate(LIMITS)})

    def finish(self) -> Side:
        if not self._entries:
            raise EntryError("it has no rows of numbers: add some")
        if self._sums.get("bw") == 0:
            raise EntryError("the bandwidth is 0 throughout, so nothing would ever pass: check its column and unit")
        rate, delay, loss = (self._sums[name] / self._length if name in self._sums else None for name in QUANTITIES)
        return Side(
            self.recording.sha256,
            self._entries,
            self._length,
            None if rate is None else max(1, round(rate)),
            None if delay is None else round(delay),
            self._least_delay,
            None if loss is None else loss / BILLION,
        )


def quantities_of(side: Side) -> list[str]:
    means = (side.rate_bps, side.delay_ns, side.loss)
    return [name for name, mean in zip(QUANTITIES, means, strict=True) if mean is not None]


def rows(recording: Recording) -> Iterator[Row]:
    for chunk in recording.chunks():
        values = unpack("Q", chunk)
        yield from zip(values[0::4], values[1::4], values[2::4], values[3::4], strict=True)


def details(recording: Recording, side: Side) -> dict[str, int]:
    least_rate = LIMITS["bw"][1]
    most_rate = most_delay = outage = longest = 0
    for duration, rate, delay, _ in rows(recording):
        outage = 0 if rate else outage + duration
        if outage > longest:
            longest = outage
        if rate < least_rate:
            least_rate = rate
        if rate > most_rate:
            most_rate = rate
        if delay > most_delay:
            most_delay = delay
    of_rate = {"least_rate_bps": least_rate, "most_rate_bps": most_rate, "longest_gap_ns": longest}
    return ({} if side.rate_bps is None else of_rate) | ({} if side.delay_ns is None else {"most_delay_ns": most_delay})


def curves(recording: Recording, side: Side, points: int) -> Curves:
    return binned(rows(recording), side.length_ns, points, quantities_of(side))


def binned(steps: Iterable[Row], length_ns: int, points: int, quantities: Collection[str]) -> Curves:
    """Return the means over time of equal bins. The durations of `steps` add up to `length_ns`."""
    points = min(points, length_ns)
    edges = [length_ns * at // points for at in range(points + 1)]
    rates: list[float | None] = []
    delays: list[float | None] = []
    losses: list[float | None] = []
    widths = map(operator.sub, edges[1:], edges)
    room = width = next(widths)
    rate_sum = delay_sum = loss_sum = 0
    for left, rate, delay, loss in steps:
        while left and room:
            taken = left if left < room else room
            rate_sum += rate * taken
            delay_sum += delay * taken
            loss_sum += loss * taken
            left -= taken
            room -= taken
            if not room:
                rates.append(rate_sum / width)
                delays.append(delay_sum / (width * 10**6))
                losses.append(loss_sum / (width * BILLION))
                rate_sum = delay_sum = loss_sum = 0
                room = width = next(widths, 0)
    return {
        "x": [edge / SECOND for edge in edges[:-1]],
        "rate_bps": rates if "bw" in quantities else None,
        "delay_ms": delays if "delay" in quantities else None,
        "loss": losses if "loss" in quantities else None,
    }
