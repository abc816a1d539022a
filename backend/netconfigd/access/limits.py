"""How much one sliver may hold. Use that is already past a limit, as after a stricter policy, may stay or shrink."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from netconfig.shared.links.model import PipeSettings, trace_memory_bytes
from netconfig.shared.units import DAY_SECONDS, format_duration, format_size
from netconfigd.errors import RequestError
from netconfigd.model import Link, differing_links
from netconfigd.selector import count_entries

MIB = 1024 * 1024
# All links' tables go to a new engine in one request, of at most 256 MiB.
MAX_NODE_TABLE_BYTES = 128 * MIB
MAX_RECORDINGS = 1000


@dataclass(frozen=True)
class Limits:
    """The names are the policy's keys, and the values its defaults. A rate of 0 is no limit."""

    allowed: bool = True
    links: int = 100
    # The classifier takes 4096 tests a direction. A service link tests its ports twice, and each link a protocol.
    selector_entries: int = 1500
    buffered_bytes: int = 256 * MIB
    spill_bytes: int = 0
    packets_per_second: int = 2_000_000
    profiles: int = 100
    stored_bytes: int = 4 * MIB
    trace_bytes: int = 1024 * MIB
    trace_memory_bytes: int = 64 * MIB
    topologies: int = 4
    server_runs: int = 32
    topology_bytes: int = 512 * MIB
    reports: int = 200
    max_lifetime: int = 30 * DAY_SECONDS
    requests_per_second: int = 200
    request_burst: int = 1000
    request_bytes: int = 6 * MIB


@dataclass(frozen=True)
class Storage:
    """What a sliver keeps besides its links."""

    profiles: int
    bytes: int


def room_for(own: int, most: int) -> int:
    """Return how much of a node's cap may be in use, for a sliver to hold so much of it.

    The last eighth is for those who hold a 256th at most, so that a few greedy slivers cannot keep a newcomer out.
    """
    return most if own <= max(1, most // 256) else most - most // 8


def trace_memory(links: Iterable[Link]) -> int:
    return trace_memory_bytes([pipe.settings for link in links for pipe in link.pipes.values()])


def selector_entries(links: Iterable[Link]) -> int:
    return sum(count_entries(str(link.key.selector)) for link in links)


def check_links(limits: Limits, before: Sequence[Link], after: Sequence[Link]) -> None:
    runs = sum(link.run is not None for link in before)
    remedy = "remove one with 'netconfig delete'" + (f", or wait for one of your {runs} runs to end" if runs else "")
    _check("links", "links", len(before), len(after), limits.links, remedy)
    # Most changes add to none of the other totals, which are slow to work out for many links.
    old, new = differing_links(before, after)
    if selector_entries(new) > selector_entries(old):
        _check(
            "selector_entries",
            "port ranges and addresses in your selectors",
            selector_entries(before),
            selector_entries(after),
            limits.selector_entries,
            "use wider ranges and prefixes, or delete a link",
        )
    if trace_memory(new):
        check_trace_memory(limits, trace_memory(before), trace_memory(after))
    if not limits.spill_bytes and _spilling(new) - _spilling(old):
        raise RequestError(
            "limit_exceeded",
            "this link would spill to disk, and your limit (spill_bytes) is 0: "
            "leave out 'spill', or ask the administrator to set spill_bytes in the policy",
        )


def check_trace_memory(limits: Limits, now: int, wanted: int) -> None:
    remedy = "use a shorter trace, or delete a link that plays one"
    _check("trace_memory_bytes", "bytes of traces in memory", now, wanted, limits.trace_memory_bytes, remedy)


def check_recordings(limits: Limits, count: int, size_bytes: int, added_bytes: int) -> None:
    remedy = (
        "delete a link or a profile that has one; an upload that nothing uses goes within 10 minutes, "
        "and a trace that 'apply' has kept goes with 'apply --prune'"
    )
    _check("trace_bytes", "bytes of traces", size_bytes, size_bytes + added_bytes, limits.trace_bytes, remedy)
    _check("fixed", "recordings of traces", count, count + 1, MAX_RECORDINGS, remedy)


def check_node_recordings(own_bytes: int, node_bytes: int, most_bytes: int) -> None:
    _check_node("traces would take", own_bytes, node_bytes, "trace_disk", most_bytes)


def check_node_trace_memory(own_bytes: int, node_bytes: int, most_bytes: int) -> None:
    _check_node("traces would take, in memory,", own_bytes, node_bytes, "trace_memory", most_bytes)


def check_storage(limits: Limits, before: Storage, after: Storage) -> None:
    remedy = "remove one with 'netconfig profile delete'"
    _check("profiles", "stored profiles", before.profiles, after.profiles, limits.profiles, remedy)
    remedy = "delete a profile, or a link that cites a table"
    _check("stored_bytes", "bytes of profiles and tables", before.bytes, after.bytes, limits.stored_bytes, remedy)


def check_counts(limits: Limits, use: Mapping[str, int], links: int, profiles: int) -> None:
    """Refuse a document that is plainly too much, before the work of reading its options."""
    _check("links", "links", use["links"], links, limits.links, "list fewer")
    _check("profiles", "stored profiles", use["profiles"], profiles, limits.profiles, "list fewer")


def check_server_runs(limits: Limits, count: int) -> None:
    _check("server_runs", "runs with a server", count, count + 1, limits.server_runs, "wait for one to end")


def check_topologies(limits: Limits, count: int) -> None:
    _check("topologies", "topologies", count, count + 1, limits.topologies, "end one with 'netconfig topology down'")


def check_topology_bytes(limits: Limits, own_bytes: int, added_bytes: int, node_bytes: int, node_limit: int) -> None:
    remedy = "use fewer edges, or give fewer of them a trace"
    _check("topology_bytes", "bytes of topologies", own_bytes, own_bytes + added_bytes, limits.topology_bytes, remedy)
    if added_bytes > 0:
        _check_node(
            "topologies would take", own_bytes + added_bytes, node_bytes + added_bytes, "topology_memory", node_limit
        )


def check_lifetime(limits: Limits, seconds: int) -> None:
    if seconds > limits.max_lifetime:
        raise RequestError(
            "limit_exceeded",
            f"you ask for a lifetime of {format_duration(seconds)}, and the limit (max_lifetime) is "
            f"{format_duration(limits.max_lifetime)}: ask for less, and use 'netconfig refresh' in time",
        )


def check_node_disk(own_bytes: int, node_bytes: int, disk_bytes: int) -> None:
    _check_node("database would hold", own_bytes, node_bytes, "disk", disk_bytes)


def check_node_tables(own_bytes: int, node_bytes: int) -> None:
    _check_node("tables would take", own_bytes, node_bytes, "fixed", MAX_NODE_TABLE_BYTES)


def quota_notes(limits: Limits, pipes: Collection[PipeSettings]) -> Iterator[str]:
    """Warn of a link that its sliver's quota could not fill."""
    for key, limit, spills in (
        ("buffered_bytes", limits.buffered_bytes, False),
        ("spill_bytes", limits.spill_bytes, True),
    ):
        charged = (pipe for pipe in pipes if pipe.spills == spills)
        in_flight = sum((pipe.mean_rate_bps or 0) * pipe.delay_ns // (8 * 10**9) for pipe in charged)
        if in_flight > limit:
            yield (
                f"at full rate this link holds {format_size(in_flight)} in flight, and your limit ({key}) is "
                f"{format_size(limit)}: what is past it is dropped, and degrades fidelity"
            )


def _spilling(links: Iterable[Link]) -> set[tuple[int, str]]:
    pipes = (pipe for link in links for pipe in link.pipes.values())
    return {(pipe.number, pipe.settings.options) for pipe in pipes if pipe.settings.spills}


def _check_node(what: str, own_bytes: int, node_bytes: int, key: str, most_bytes: int) -> None:
    if node_bytes > room_for(own_bytes, most_bytes):
        kept = ", of which the last eighth is kept for slivers that hold little" if node_bytes <= most_bytes else ""
        raise RequestError(
            "limit_exceeded",
            f"this node's {what} {node_bytes} bytes, and the limit ({key}) is {most_bytes}{kept}: "
            "delete what you can spare, or tell the administrator",
        )


def _check(key: str, what: str, now: int, wanted: int, limit: int, remedy: str) -> None:
    if wanted > max(limit, now):
        message = f"you have {now} {what}, this would make {wanted}, and the limit ({key}) is {limit}: {remedy}"
        raise RequestError("limit_exceeded", message)
