"""A link as its owner sees it: settings, counters, and whether the emulator kept up."""

from collections.abc import Mapping, Sequence

from netconfig.resolve.model import round_trip_ns
from netconfigd.model import Counters, Gap, GapCause, Json, Link, Pipe, round_up_to_seconds

MAX_LATE_PERCENT = 1
MAX_GAPS_LISTED = 20

# For each cause, the words for a gap that lasts and for those that have ended.
_GAP_WORDS: dict[GapCause, tuple[str, str]] = {
    "engine": ("the engine is down", "while the engine was down"),
    "suspended": ("the sliver is suspended", "while the sliver was suspended"),
    "unbound": ("the policy no longer defines the sliver", "before the sliver's new cgroup or interface was taken up"),
    "cgroups": (
        "this kernel has stopped telling a socket's cgroup, since net_cls or net_prio was used",
        "while the kernel did not tell a socket's cgroup, since net_cls or net_prio was used",
    ),
}
FIDELITY_COUNTERS = ("packets", "overload_drops", "quota_drops", "unemulated", "underruns", "late", "delivered")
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
    pipes = {direction: _describe_pipe(pipe, counters.get(pipe.number, {})) for direction, pipe in link.pipes.items()}
    totals = add_up(link.retired, *pipes.values())
    reasons = gap_reasons(gaps) + counter_reasons(totals)
    return {
        "id": link.key.id,
        "run": link.key.run,
        "type": link.key.type,
        "selector": str(link.key.selector),
        "created": link.created_ms // 1000,
        "expires": None if link.run else round_up_to_seconds(link.expires_ms),
        "round_trip_ns": round_trip_ns({direction: pipe.settings.delay_ns for direction, pipe in link.pipes.items()}),
        "matched": bool(totals["packets"] or totals["unemulated"] or totals["overload_drops"]),
        "fidelity": "degraded" if reasons else "ok",
        "fidelity_reasons": reasons,
        "counted_since": link.counted_since_ms // 1000,
        "gaps": describe_gaps(gaps),
        "problems": list(problems),
        "pipes": pipes,
    }


def describe_gaps(gaps: Sequence[Gap]) -> list[Json]:
    return [
        {"start": gap.start_ms // 1000, "end": None if gap.end_ms is None else round_up_to_seconds(gap.end_ms)}
        for gap in gaps[-MAX_GAPS_LISTED:]
    ]


def describe_counters(counters: Counters) -> Json:
    return {name: counters.get(name, nothing) for name, nothing in _NOTHING_COUNTED.items()}


def cut_short(described: Json, unsent_bytes: int) -> Json:
    """Add to the last report of a run's link that traffic which is still to cross it will not."""
    if held := sum(pipe["held_packets"] for pipe in described["pipes"].values()):
        reason = f"the link ended with {count_of(held, 'packet')} still on it, which left early"
    elif unsent_bytes and described["matched"]:
        reason = f"the link ended while TCP still had {count_of(unsent_bytes, 'byte')} of the command's to send"
    else:
        return described
    return described | {"fidelity": "degraded", "fidelity_reasons": [*described["fidelity_reasons"], reason]}


def is_degraded(has_gap: bool, *pipes: Mapping[str, int]) -> bool:
    """Give the verdict of `describe_link` alone, cheaply enough for every link of a node."""
    return has_gap or (any(pipes) and bool(counter_reasons(add_up(*pipes))))


def add_up(*pipes: Mapping[str, int]) -> dict[str, int]:
    """Sum the counters on which a link's verdict rests."""
    return {name: sum(pipe.get(name, 0) for pipe in pipes) for name in FIDELITY_COUNTERS}


def _describe_pipe(pipe: Pipe, counters: Counters) -> Json:
    # A checkpoint lacks what is zero, and one from an earlier release the newer causes.
    counted: Counters = {name: counters.get(name, zero) for name, zero in _NOTHING_COUNTED.items()}
    counted["drops"] = _NOTHING_COUNTED["drops"] | counted["drops"]
    gone = counted["delivered"] + counted["overload_drops"] + sum(counted["drops"].values())
    counted["held_packets"] = max(counted["queued_packets"], counted["packets"] + counted["duplicated"] - gone)
    counted["trace"] = _describe_trace(counters["trace"]) if "trace" in counters and pipe.settings.trace else None
    profile = pipe.settings.profile
    return vars(pipe.settings) | {"profile": profile and vars(profile), "seed": pipe.settings.seed} | counted


def _describe_trace(progress: Json) -> Json:
    started = progress["started_ns"]
    shown = ("phase", "state", "position_ns", "length_ns", "entries", "rate_bps", "delay_ns", "loss")
    return {name: progress[name] for name in shown} | {"started": None if started is None else started // 1000 / 1e6}


def gap_reasons(gaps: Sequence[Gap]) -> list[str]:
    reasons = []
    for cause, (now, then) in _GAP_WORDS.items():
        if any(gap.cause == cause and gap.end_ms is None for gap in gaps):
            reasons.append(f"{now}, so traffic is not being emulated")
        if lengths_ms := [gap.end_ms - gap.start_ms for gap in gaps if gap.cause == cause and gap.end_ms is not None]:
            seconds = round_up_to_seconds(sum(lengths_ms))
            reasons.append(f"{count_of(len(lengths_ms), 'gap')} in emulation, up to {seconds} s in all, {then}")
    return reasons


def counter_reasons(totals: Mapping[str, int]) -> list[str]:
    quota_drops, unemulated, late, delivered = map(
        totals.__getitem__, ("quota_drops", "unemulated", "late", "delivered")
    )
    overload_drops = totals["overload_drops"] - quota_drops
    reasons = []
    if unemulated:
        reasons.append(f"a gap in emulation let {count_of(unemulated, 'packet')} past while the engine was stalled")
    if underruns := totals["underruns"]:
        reasons.append(
            f"a trace underrun let {count_of(underruns, 'packet')} past, as the trace could not be read in time"
        )
    if overload_drops:
        reasons.append(f"the machine could not keep up and dropped {count_of(overload_drops, 'packet')}")
    if quota_drops:
        reasons.append(
            "your quota of packets_per_second, buffered_bytes or spill_bytes dropped "
            f"{count_of(quota_drops, 'packet')}; 'netconfig quota' shows them"
        )
    if late * 100 > delivered * MAX_LATE_PERCENT:
        reasons.append(f"{late} of {count_of(delivered, 'packet')} left more than 1 ms late")
    return reasons


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
