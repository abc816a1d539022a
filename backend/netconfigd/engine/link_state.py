"""A link as its owner sees it: settings, counters, and its verdict."""

from collections.abc import Mapping, Sequence

from netconfig.shared import records
from netconfig.shared.record import Json
from netconfigd.engine.fidelity import add_up, verdict
from netconfigd.model import Counters, Gap, Link, Pipe, round_up_to_seconds

_NO_DROPS = {"loss": 0, "queue": 0, "aqm": 0, "channel": 0}
_NO_LATENESS = {"p50": 0, "p99": 0, "max": 0}
_PLAIN_COUNTERS = [name for name, kind in records.PipeCounters.field_types().items() if kind is int]


def describe_link(
    link: Link, counters: Mapping[int, Counters], gaps: Sequence[Gap], problems: Sequence[str] = ()
) -> records.Link:
    own = [counters.get(number, {}) for number in link.pipe_numbers]
    pipes: dict[str, records.Pipe] = {
        direction: _describe_pipe(pipe, counters.get(pipe.number, {})) for direction, pipe in link.pipes.items()
    }
    totals = add_up(link.retired, *own)
    lost_traces = [
        f"the trace of {direction.upper()} is missing, so its packets cross without it"
        for direction, pipe in pipes.items()
        if pipe.trace and pipe.trace.phase == "missing" and not totals["underruns"]
    ]
    has_waiting = any(pipe.held_packets for pipe in pipes.values())
    return records.Link(
        id=link.key.id,
        revision=link.revision,
        run=link.key.run,
        type=link.key.type,
        selector=str(link.key.selector),
        created=link.created_ms // 1000,
        expires=None if link.run else round_up_to_seconds(link.expires_ms),
        round_trip_ns=link.round_trip_ns,
        tolerance_ns=next((pipe["tolerance_ns"] for pipe in own if "tolerance_ns" in pipe), None),
        matched=bool(totals["packets"] or totals["unemulated"] or totals["overload_drops"] or has_waiting),
        **vars(verdict(totals, gaps, [*problems, *lost_traces])),
        counted_since=link.counted_since_ms // 1000,
        problems=list(problems),
        pipes=pipes,
    )


def describe_counters(counters: Counters) -> records.PipeCounters:
    """Fill in the zeros that a checkpoint leaves out."""
    return records.PipeCounters(
        **{name: counters.get(name, 0) for name in _PLAIN_COUNTERS},
        drops=_NO_DROPS | counters.get("drops", {}),
        lateness_us=records.Lateness.from_dict(counters.get("lateness_us", _NO_LATENESS)),
    )


def describe_result(counters: Counters) -> records.PipeResult | None:
    if not (sums := counters.get("performance")):
        return None
    seconds = sums["active_ns"] / 1e9
    throughput = round(8 * sums["carried_bytes"] / seconds) if seconds else None
    # By its burst, or by luck on a random medium, a link can carry more than its rate.
    possible = max(sums["capacity_bytes"], sums["carried_bytes"])
    capacity = round(8 * possible / seconds) if seconds and not sums["was_unlimited"] else None
    delay = None
    if "queue_delay_us" in counters:
        p50, p95, p99 = (microseconds / 1000 for microseconds in counters["queue_delay_us"])
        delay = records.QueueDelay(p50=p50, p95=p95, p99=p99)
    offered = counters["packets"] + counters.get("duplicated", 0)
    return records.PipeResult(
        seconds=round(seconds, 6),
        capacity_bps=capacity,
        throughput_bps=throughput,
        utilisation=round((throughput or 0) / capacity, 6) if capacity else None,
        loss=round(sum(counters.get("drops", {}).values()) / offered, 9),
        queue_delay_ms=delay,
    )


def packets_inside(counted: records.PipeCounters) -> int:
    gone = counted.delivered + counted.overload_drops + sum(counted.drops.values())
    return max(counted.queued_packets, counted.packets + counted.duplicated - gone)


def _describe_pipe(pipe: Pipe, counters: Counters) -> records.Pipe:
    counted = describe_counters(counters)
    return records.Pipe(
        **vars(pipe.settings.describe()),
        **vars(counted),
        result=describe_result(counters),
        held_packets=packets_inside(counted) + counters.get("paced_packets", 0),
        trace=_describe_trace(counters["trace"]) if "trace" in counters and pipe.settings.trace else None,
    )


def _describe_trace(progress: Json) -> records.TraceProgress:
    started = progress["started_ns"]
    shown = {name: progress[name] for name in records.TraceProgress.field_types() if name != "started"}
    return records.TraceProgress(**shown, started=None if started is None else started // 1000 / 1e6)
