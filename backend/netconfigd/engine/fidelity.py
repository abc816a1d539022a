"""The verdict on a link or a topology: whether its user got the experiment that they asked for, and if not, why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from netconfig.shared import records
from netconfigd.model import Counters, Gap, GapCause, round_up_to_seconds

MAX_GAPS_LISTED = 20
MAX_EPISODES_LISTED = 50

# Any of these degrades.
FAULT_COUNTERS = ("overload_drops", "unemulated", "underruns", "left_processes")
_SUMMED = (*FAULT_COUNTERS, "packets", "quota_drops", "real_queue_drops", "late", "delivered")

# For each cause, the words for a gap that lasts and for those that have ended.
_GAP_WORDS: dict[GapCause, tuple[str, str]] = {
    "engine": ("the engine is down, so traffic is not being emulated", "while the engine was down"),
    "suspended": ("the sliver is suspended, so traffic is not being emulated", "while the sliver was suspended"),
    "unbound": (
        "the policy no longer defines the sliver, so traffic is not being emulated",
        "before the sliver's new cgroup, interface or uid was taken up",
    ),
    "cgroups": (
        "this kernel has stopped telling a socket's cgroup, since net_cls or net_prio was used",
        "while the kernel did not tell a socket's cgroup, since net_cls or net_prio was used",
    ),
    "interface": ("traffic on an interface may not be emulated", "while an interface lacked the classifier"),
    "restored": ("a backup is being restored", "between a backup and its restoring"),
    "unresponsive": (
        "this topology's thread does not answer, so its packets may be held up or lost",
        "while this topology's thread did not answer",
    ),
}

# For each cause of the engine's: why packets went on unemulated, and what the doctor advises.
UNEMULATED = {
    "stalled": (
        "while the engine was stalled",
        "the engine did not read its packets for half a second: tell the administrator if this happens again",
    ),
    "ipsec": (
        "since IPsec carries them",
        "the kernel encrypts before the classifier, and drops a copy of what it has decrypted: use a route without "
        "IPsec, or a topology",
    ),
    "route": (
        "since their tunnel goes by their route",
        "a tunnel with no remote end of its own needs each packet's route, which a copy lacks: have the "
        "administrator give it one, or use another interface",
    ),
    "tls_offload": (
        "since the network card encrypts them",
        "a copy would go on the wire in the clear: turn kernel TLS off in your program, or have the administrator "
        "run 'ethtool -K INTERFACE tls-hw-tx-offload off tls-hw-rx-offload off'",
    ),
    "timestamping": (
        "since they asked their interface for a timestamp",
        "only the real card can give a hardware timestamp: ask for one by software, on Ethernet or loopback",
    ),
    "offload": (
        "since their offload cannot be redone",
        "only plain TCP and UDP can be cut and summed again: have the administrator turn the interface's "
        "offloads off with ethtool",
    ),
    "multicast": (
        "since one multicast or broadcast packet serves every listener on this node",
        "delaying it would touch other users: use unicast, or a topology",
    ),
    "nat": (
        "since NAT rewrites them",
        "a copy on loopback or behind a bridge has lost its NAT state, and a forwarded port has no known owner "
        "until it answers: connect to the real address and port",
    ),
    "link_local": (
        "since they went to this node's own link-local address",
        "a copy on loopback has lost the address's interface: use ::1 or a global address",
    ),
    "fragment": (
        "since they were fragments that came before their datagram's first",
        "only the first fragment has the ports: send datagrams that fit the MTU",
    ),
    "departure_time": (
        "since the node's qdisc paces them by their socket",
        "a copy has lost its socket: pace with SO_TXTIME on the monotonic clock, less than 10 s ahead",
    ),
    "device": (
        "since their interface's link type is not supported",
        "only Ethernet, loopback and interfaces of bare IP are, and InfiniBand and GRE are not: use another",
    ),
    "forgotten": (
        "or may have, since the classifier had no room to remember whose they are",
        "you had a large part of the node's pings, fragments or connections under way: have fewer at once",
    ),
}


def add_up(*pipes: Counters) -> Counters:
    """Sum all that a verdict rests on. The sum can be added to in turn."""
    total: Counters = dict.fromkeys(_SUMMED, 0)
    by_cause: defaultdict[str, int] = defaultdict(int)
    for pipe in pipes:
        for name in _SUMMED:
            total[name] += pipe.get(name, 0)
        for cause, packets in pipe.get("unemulated_by_cause", {}).items():
            by_cause[cause] += packets
    # The first release stored no causes, since it had only this one.
    by_cause["stalled"] += total["unemulated"] - sum(by_cause.values())
    episodes = [episode for pipe in pipes for episode in pipe.get("episodes", [])]
    return total | {
        "unemulated_by_cause": {cause: packets for cause, packets in by_cause.items() if packets > 0},
        "episodes": sorted(episodes, key=lambda episode: episode["start_ms"])[-MAX_EPISODES_LISTED:],
        "real_queue": next((pipe["real_queue"] for pipe in pipes if pipe.get("real_queue")), None),
    }


def has_fault(counters: Counters) -> bool:
    """Say whether these alone degrade, cheaply enough for every link of a node."""
    return any(counters.get(name) for name in (*FAULT_COUNTERS, "episodes"))


def left_the_run(processes: int, now_ms: int) -> Counters:
    """Return what to add to a run's counters for processes that have gone on without its link."""
    episode = {"cause": "left_run", "start_ms": now_ms, "end_ms": now_ms, "packets": None, "worst_us": 0}
    return {"left_processes": processes, "episodes": [episode]}


def verdict(totals: Counters, gaps: Sequence[Gap], other_reasons: Sequence[str]) -> records.Verdict:
    """Judge a link or a topology by its gaps, and by its counters as `add_up` has summed them."""
    reasons = [*_gap_reasons(gaps), *other_reasons, *_counter_reasons(totals), *_lateness_reasons(totals)]
    listed_gaps = gaps[-MAX_GAPS_LISTED:]
    episodes = [_episode(**each) for each in totals["episodes"]]
    episodes += (_episode(gap.cause, gap.start_ms, gap.end_ms) for gap in listed_gaps)
    return records.Verdict(
        fidelity="degraded" if reasons else "ok",
        fidelity_reasons=reasons,
        unemulated=totals["unemulated_by_cause"],
        episodes=sorted(episodes, key=lambda episode: episode.start),
        gaps=[
            records.Gap(start=gap.start_ms // 1000, end=None if gap.end_ms is None else round_up_to_seconds(gap.end_ms))
            for gap in listed_gaps
        ],
    )


def degrade(described: records.Verdict, cause: str, reason: str, now_ms: int) -> None:
    """Add to a verdict something that has happened just now."""
    described.fidelity = "degraded"
    described.fidelity_reasons.append(reason)
    described.episodes.append(_episode(cause, now_ms, now_ms))


def count_of(number: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"


def _episode(
    cause: str, start_ms: int, end_ms: int | None, packets: int | None = None, worst_us: int = 0
) -> records.Episode:
    end = None if end_ms is None else end_ms / 1000
    return records.Episode(cause=cause, start=start_ms / 1000, end=end, packets=packets, worst_us=worst_us)


def _gap_reasons(gaps: Sequence[Gap]) -> Iterator[str]:
    for cause, (now, then) in _GAP_WORDS.items():
        if any(gap.cause == cause and gap.end_ms is None for gap in gaps):
            yield now
        if spans := [(gap.start_ms, gap.end_ms) for gap in gaps if gap.cause == cause and gap.end_ms is not None]:
            seconds = round_up_to_seconds(_covered_ms(spans))
            yield f"{count_of(len(spans), 'gap')} in emulation, up to {seconds} s in all, {then}"


def _covered_ms(spans: list[tuple[int, int]]) -> int:
    """Return the time that the spans cover, counting an overlap once."""
    covered_ms = reached_ms = 0
    for start_ms, end_ms in sorted(spans):
        covered_ms += max(0, end_ms - max(start_ms, reached_ms))
        reached_ms = max(reached_ms, end_ms)
    return covered_ms


def _counter_reasons(totals: Counters) -> Iterator[str]:
    for cause, packets in totals["unemulated_by_cause"].items():
        yield f"a gap in emulation let {count_of(packets, 'packet')} past {UNEMULATED[cause][0]}"
    if underruns := totals["underruns"]:
        yield f"a trace underrun let {count_of(underruns, 'packet')} past, as the trace could not be read in time"
    if processes := totals["left_processes"]:
        yield f"{count_of(processes, 'process')} left the run for another cgroup or user, and went on without its link"
    if drops := totals["overload_drops"] - totals["quota_drops"] - totals["real_queue_drops"]:
        yield f"the machine could not keep up and dropped {count_of(drops, 'packet')}"
    if drops := totals["real_queue_drops"]:
        yield f"{_real_queue(totals)} dropped {count_of(drops, 'packet')} after the link"
    if drops := totals["quota_drops"]:
        yield (
            "your quota of packets_per_second, buffered_bytes or spill_bytes dropped "
            f"{count_of(drops, 'packet')}; 'netconfig quota' shows them"
        )


def _lateness_reasons(totals: Counters) -> Iterator[str]:
    for cause, blame in (("late", ""), ("real_queue", f", after waiting in {_real_queue(totals)}")):
        episodes = [each for each in totals["episodes"] if each["cause"] == cause]
        worst_ms = max((each["worst_us"] for each in episodes), default=0) / 1000
        if worst_ms:
            yield f"packets left up to {worst_ms:.1f} ms late in {count_of(len(episodes), 'episode')}{blame}"
        elif episodes and cause == "late":
            yield "packets left late, since the disk that they were spilled to was too slow"


def _real_queue(totals: Counters) -> str:
    return "the node's real queue" + (f" ({totals['real_queue']})" if totals["real_queue"] else "")
