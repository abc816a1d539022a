"""A link as its owner sees it: settings, counters, and its verdict."""

from collections.abc import Mapping, Sequence

from netconfigd.fidelity import add_up, verdict
from netconfigd.model import Counters, Gap, Json, Link, Pipe, round_up_to_seconds

_NOTHING_COUNTED: Counters = {
    "packets": 0,
    "bytes": 0,
    "drops": {"loss": 0, "queue": 0, "aqm": 0, "channel": 0},
    "marked": 0,
    "duplicated": 0,
    "corrupted": 0,
    "reordered": 0,
    "retries": 0,
    "overload_drops": 0,
    "quota_drops": 0,
    "carried_bytes": 0,
    "unemulated": 0,
    "underruns": 0,
    "queued_packets": 0,
    "queued_bytes": 0,
    "delivered": 0,
    "late": 0,
    "lateness_us": {"p50": 0, "p99": 0, "max": 0},
}


def describe_link(
    link: Link, counters: Mapping[int, Counters], gaps: Sequence[Gap], problems: Sequence[str] = ()
) -> Json:
    own = [counters.get(number, {}) for number in link.pipe_numbers]
    pipes = {direction: _describe_pipe(pipe, counters.get(pipe.number, {})) for direction, pipe in link.pipes.items()}
    totals = add_up(link.retired, *own)
    lost_traces = [
        f"the trace of {direction.upper()} is missing, so its packets cross without it"
        for direction, pipe in pipes.items()
        if pipe["trace"] and pipe["trace"]["phase"] == "missing" and not totals["underruns"]
    ]
    has_waiting = any(pipe["held_packets"] for pipe in pipes.values())
    return {
        "id": link.key.id,
        "run": link.key.run,
        "type": link.key.type,
        "selector": str(link.key.selector),
        "created": link.created_ms // 1000,
        "expires": None if link.run else round_up_to_seconds(link.expires_ms),
        "round_trip_ns": link.round_trip_ns,
        "tolerance_ns": next((pipe["tolerance_ns"] for pipe in own if "tolerance_ns" in pipe), None),
        "matched": bool(totals["packets"] or totals["unemulated"] or totals["overload_drops"] or has_waiting),
        **verdict(totals, gaps, [*problems, *lost_traces]),
        "counted_since": link.counted_since_ms // 1000,
        "problems": list(problems),
        "pipes": pipes,
    }


def describe_counters(counters: Counters) -> Json:
    return {name: counters.get(name, nothing) for name, nothing in _NOTHING_COUNTED.items()}


def _describe_pipe(pipe: Pipe, counters: Counters) -> Json:
    # A checkpoint lacks what is zero, and one from an earlier release the newer causes.
    counted: Counters = {name: counters.get(name, zero) for name, zero in _NOTHING_COUNTED.items()}
    counted["drops"] = _NOTHING_COUNTED["drops"] | counted["drops"]
    gone = counted["delivered"] + counted["overload_drops"] + sum(counted["drops"].values())
    counted["held_packets"] = max(counted["queued_packets"], counted["packets"] + counted["duplicated"] - gone)
    counted["held_packets"] += counters.get("paced_packets", 0)
    counted["trace"] = _describe_trace(counters["trace"]) if "trace" in counters and pipe.settings.trace else None
    return pipe.settings.to_json() | {"seed": pipe.settings.seed} | counted


def _describe_trace(progress: Json) -> Json:
    started = progress["started_ns"]
    shown = ("phase", "state", "position_ns", "length_ns", "entries", "rate_bps", "delay_ns", "loss")
    return {name: progress[name] for name in shown} | {"started": None if started is None else started // 1000 / 1e6}
