"""Writes a trace in another format, a piece at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, repeat

from netconfig.shared.flags import usage_error
from netconfig.shared.units import MILLISECOND, SECOND, format_decimal
from netconfig.tools.traces import actions, deliveries, series
from netconfig.tools.traces.recording import EntryError, Recording, Side
from netconfig.tools.traces.trace import Trace, recorded

FORMATS_BY_SUFFIX = {
    ".csv": "csv",
    **dict.fromkeys((".mahimahi", ".down", ".up"), "mahimahi"),
    **dict.fromkeys((".rpltrc", ".bin"), "rpltrc"),
    **dict.fromkeys((".actions", ".txt"), "actions"),
    ".json": "engine",
}
FORMATS = tuple(dict.fromkeys(FORMATS_BY_SUFFIX.values()))
DEFAULT_BIN_NS = 100 * 10**6

_AT_ONCE = 8192
# Each column's name, and how many decimal places keep its whole nanoseconds, bit/s or billionths.
_COLUMNS = {"bw": ("bandwidth_mbps", 6), "delay": ("delay_ms", 6), "loss": ("loss_pct", 7)}


def convert(trace: Trace, to: str, *, side: str | None = None, bin_ns: int | None = None) -> Trace:
    """Return the trace in the kind that the format `to` holds. Its notes say what was lost."""
    if bin_ns is not None and (trace.kind, to) != ("deliveries", "csv"):
        raise usage_error("--bin is for turning packet deliveries into CSV: leave it out")
    if trace.kind == "states":
        if to != "engine" or side:
            raise usage_error("states are no recording, and are only written whole: give --to engine, and no --side")
        return trace
    if not trace.recordings:
        raise usage_error("the trace's recordings are missing: put them beside it, in files named by their SHA-256")
    if side in trace.sides and side is not None:
        kept = trace.sides[side]
        trace = recorded(trace.kind, trace.format, {"both": kept}, [trace.recordings[kept.sha256]], trace.notes)
    if to == "engine" or (to == "csv" and trace.kind == "series" and _are_in_step(trace)):
        return trace
    if len(trace.sides) > 1:
        raise usage_error(f"the trace has two directions, and {to} holds one: add --side downlink or --side uplink")
    recording, described = trace.recordings[trace.sides["both"].sha256], trace.sides["both"]
    kind = {"mahimahi": "deliveries", "csv": "actions" if trace.kind == "actions" else "series"}.get(to, "actions")
    if kind == trace.kind:
        return trace
    builder: series.Builder | deliveries.Builder | actions.Builder
    try:
        if (trace.kind, kind) == ("deliveries", "series"):
            builder, note = _deliveries_to_series(recording, described, bin_ns or DEFAULT_BIN_NS)
        elif trace.kind == "series" and kind == "deliveries" and described.rate_bps is not None:
            builder, note = _series_to_deliveries(recording, described)
        elif trace.kind == "series" and kind == "actions" and series.quantities_of(described) == ["delay"]:
            builder, note = _series_to_actions(recording)
        else:
            holds = "a bandwidth over time" if kind == "deliveries" else "a delay for each packet, and no rates"
            raise usage_error(f"{to} holds {holds}, unlike this trace: write it as csv or engine")
        return recorded(kind, trace.format, {"both": builder.finish()}, [builder.recording], [*trace.notes, note])
    except EntryError as error:
        raise usage_error(f"the trace cannot be written as {to}, since {error}") from None


def encode(trace: Trace, to: str) -> Iterator[bytes]:
    """Give the bytes of what convert() returned for this format. For engine, the caller writes the recordings."""
    if to == "engine":
        return _text([trace.text.rstrip("\n")])
    if trace.kind == "series":
        return _text(_series_lines(trace))
    [recording] = trace.recordings.values()
    if to == "rpltrc":
        return recording.chunks()
    if to == "mahimahi":
        return _text(map(str, deliveries.times(recording)))
    if to == "csv":
        return _text(chain(["action,delay_ms"], _action_lines(recording, "drop,", ",", "")))
    return _text(_action_lines(recording, "drop", " ", "ms"))


def _are_in_step(trace: Trace) -> bool:
    """Say whether all sides have the same durations, so that they can share a table's rows."""
    if len(trace.sides) == 1:
        return True
    down, up = (series.rows(trace.recordings[side.sha256]) for side in trace.sides.values())
    counts = {side.entries for side in trace.sides.values()}
    return len(counts) == 1 and all(one[0] == other[0] for one, other in zip(down, up, strict=True))


def _deliveries_to_series(recording: Recording, side: Side, bin_ns: int) -> tuple[series.Builder, str]:
    if bin_ns % MILLISECOND:
        raise usage_error("deliveries are timed in milliseconds: give --bin a whole number of those")
    if side.length_ns > bin_ns * series.MAX_ENTRIES:
        raise EntryError(f"it would have more than the limit of {series.MAX_ENTRIES} rows: give a longer --bin")

    def rows() -> Iterator[tuple[int, int]]:
        width, length = bin_ns // MILLISECOND, side.length_ns // MILLISECOND
        times = deliveries.times(recording)
        time = next(times)
        for start, end in pairwise(chain(range(0, length, width), [length])):
            count = 0
            while time <= end:
                count, time = count + 1, next(times, length + 1)
            # Rounded up, so that the way back gives every opportunity again.
            yield (end - start) * MILLISECOND, -(-count * deliveries.OPPORTUNITY_BITS * 1000 // (end - start))

    builder, remaining = series.Builder(["bw"]), rows()
    while some := list(islice(remaining, _AT_ONCE)):
        builder.add({"duration": [row[0] for row in some], "bw": [row[1] for row in some]})
    return builder, f"each row is the mean of {bin_ns / 1e6:g} ms, and bursts within that are lost; --bin sets it"


def _series_to_deliveries(recording: Recording, side: Side) -> tuple[deliveries.Builder, str]:
    # In bit/s times nanoseconds.
    cost = deliveries.OPPORTUNITY_BITS * SECOND
    total = sum(duration * rate for duration, rate, _, _ in series.rows(recording)) // cost
    if not 1 <= total <= deliveries.MAX_ENTRIES:
        problem = f"it carries {total} packets of 1500 bytes, and the limits are 1 and {deliveries.MAX_ENTRIES}"
        raise EntryError(f"{problem}: play the series as it is")

    def times() -> Iterator[int]:
        start = credit = 0
        for duration, rate, _, _ in series.rows(recording):
            for owed in range(cost - credit, duration * rate + 1, cost):
                yield -(-(start * rate + owed) // (rate * MILLISECOND))
            start, credit = start + duration, (credit + duration * rate) % cost

    # Mahimahi loops at the last opportunity, so that one moves to the end, or a final outage would vanish.
    remaining = chain(islice(times(), total - 1), repeat(-(-side.length_ns // MILLISECOND), 1))
    builder = deliveries.Builder()
    while some := list(islice(remaining, _AT_ONCE)):
        builder.add(some)
    lost = " and ".join(name for name in series.quantities_of(side) if name != "bw")
    return builder, "the bandwidth is cut into packets of 1500 bytes" + (f", without the {lost}" if lost else "")


def _series_to_actions(recording: Recording) -> tuple[actions.Builder, str]:
    builder, remaining = actions.Builder(), series.rows(recording)
    while delays := [(row[2] + 500) // 1000 for row in islice(remaining, _AT_ONCE)]:
        if max(delays) > actions.MAX_MICROSECONDS:
            raise EntryError("a delay is above the 1073 s that an action can hold: play the series as it is")
        builder.add([actions.NORMAL | delay for delay in delays])
    return builder, "each row becomes one packet's delay, so the rows' times are lost"


def _series_lines(trace: Trace) -> Iterator[str]:
    names, columns = ["duration_ms"], [(0, 0, 6)]
    for at, (name, side) in enumerate(trace.sides.items()):
        for quantity in series.quantities_of(side):
            title, places = _COLUMNS[quantity]
            names.append(title if name == "both" else f"{name}_{title}")
            columns.append((at, 1 + series.QUANTITIES.index(quantity), places))
    yield ",".join(names)
    for rows in zip(*(series.rows(trace.recordings[side.sha256]) for side in trace.sides.values()), strict=True):
        yield ",".join([format_decimal(rows[side][place], places) for side, place, places in columns])


def _action_lines(recording: Recording, drop: str, separator: str, unit: str) -> Iterator[str]:
    for word in actions.words(recording):
        if word < actions.NORMAL:
            yield drop
        else:
            action = "delay" if word < actions.DUPLICATE else "duplicate"
            yield f"{action}{separator}{(word & actions.MAX_MICROSECONDS) / 1000:.3f}{unit}"


def _text(lines: Iterable[str]) -> Iterator[bytes]:
    lines = iter(lines)
    while some := list(islice(lines, _AT_ONCE)):
        yield ("\n".join(some) + "\n").encode()
