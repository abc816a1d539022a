"""Replaces paths by single edges, as in section 4.1 of Vahdat et al., "Scalability and Accuracy in a Large-Scale
Network Emulator" (ModelNet), OSDI 2002."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from netconfig.shared.errors import quote
from netconfig.shared.flags import usage_error
from netconfig.shared.units import BILLION
from netconfig.tools.maps.link_text import Words, both_ways, option_words
from netconfig.tools.maps.map import MAX_EDGES, Edge, Map, frontiers, neighbours, parts
from netconfig.tools.maps.map_file import refusal

if TYPE_CHECKING:
    from netconfig.tools.maps.pipes import EdgePipes

# The mesh's nodes times the edges that are collapsed, since each of the first searches all of the second.
MAX_SEARCH_STEPS = 100_000_000

_MODE = re.compile(r"(?:walk-in[:= ]([0-9]{1,6}))?(?:(?:^|,)walk-out[:= ]([0-9]{1,6}))?")
_NOT_LOST = {"bw", "delay", "plr", "seed", "queue", "trace-side", "trace-seed"}
_UNLIMITED = 2**63


@dataclass(frozen=True)
class Distillation:
    # How many hops from the hosts are kept. With 0 it is end to end.
    walk_in: int
    # How many frontiers around the centre are kept too.
    walk_out: int | None = None

    @classmethod
    def parse(cls, text: str) -> Distillation | None:
        """Return None for hop-by-hop."""
        named = {"hop-by-hop": None, "end-to-end": cls(0), "last-mile": cls(1)}
        if text.lower() in named:
            return named[text.lower()]
        if not (match := _MODE.fullmatch(text.lower())) or not any(match.groups()):
            modes = "hop-by-hop, end-to-end, last-mile, walk-in:N, walk-out:N or walk-in:N,walk-out:N"
            raise usage_error(f"unknown --distill {quote(text)}: write {modes}")
        return cls(int(match[1] or 1), int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        if self.walk_out is not None:
            return f"walk-in:{self.walk_in},walk-out:{self.walk_out}"
        return {0: "end-to-end", 1: "last-mile"}.get(self.walk_in, f"walk-in:{self.walk_in}")


class _Path(NamedTuple):
    weight: int
    delay_ns: int
    rate_bps: int
    reliability: float


def distill(network: Map, how: Distillation, pipes: EdgePipes) -> Map:
    if network.radio:
        raise refusal("the radio", "it has no paths to collapse: leave out --distill")
    kept, collapsed = _split(network, how)
    hosts = {at for at, node in enumerate(network.nodes) if node.is_host}
    # A packet enters and leaves the mesh at these. No route would use a mesh edge to any other node.
    ends = sorted(_touched(collapsed) & (hosts | _touched(kept)))
    _check_size(network, how, len(kept), collapsed, ends)
    mesh = list(_mesh(network, collapsed, ends, pipes))
    _check_edges(how, len(kept) + len(mesh))

    order = sorted(hosts | _touched(kept) | _touched(mesh))
    places = {old: new for new, old in enumerate(order)}
    edges = [Edge(places[e.first], places[e.second], e.link, e.one_way, e.weight) for e in (*kept, *mesh)]
    notes = [*network.notes, f"distilled {how}: edges kept: {len(kept)}; collapsed: {len(collapsed)}, into {len(mesh)}"]
    if lost := sorted({name for link in {edge.link for edge in collapsed} for name in _lost_options(link, pipes)}):
        notes.append(
            f"collapsed edges keep only their mean rate and loss and their stated delay, and lost: {', '.join(lost)}"
        )
    return replace(network, nodes=[network.nodes[at] for at in order], edges=edges, notes=notes)


def _split(network: Map, how: Distillation) -> tuple[list[Edge], list[Edge]]:
    """Return the edges that stay, and those that the mesh replaces."""
    hosts = (at for at, node in enumerate(network.nodes) if node.is_host)
    layers = frontiers(neighbours(len(network.nodes), network.edges), hosts)
    rim = {node for layer in layers[: how.walk_in] for node in layer}
    core: set[int] = set()
    if how.walk_out is not None:
        # The centre is the first frontier of one router, or else the empty one after the last.
        centre = next((at for at, layer in enumerate(layers) if at and len(layer) == 1), len(layers))
        core = {node for layer in layers[max(centre - how.walk_out, 1) :] for node in layer}
    kept: list[Edge] = []
    collapsed: list[Edge] = []
    for edge in network.edges:
        stays = edge.first in rim or edge.second in rim or (edge.first in core and edge.second in core)
        (kept if stays else collapsed).append(edge)
    return kept, collapsed


def _touched(edges: list[Edge]) -> set[int]:
    return {node for edge in edges for node in (edge.first, edge.second)}


def _check_size(network: Map, how: Distillation, kept: int, collapsed: list[Edge], ends: list[int]) -> None:
    is_end = set(ends).__contains__
    sizes = [sum(map(is_end, part)) for part in parts(neighbours(len(network.nodes), collapsed))]
    _check_edges(how, kept + sum(size * (size - 1) // 2 for size in sizes))
    if max(sizes) * len(collapsed) > MAX_SEARCH_STEPS:
        problem = f"searching {len(collapsed)} edges from each of {max(sizes)} nodes is more than the limit"
        raise refusal(f"distilled {how}", f"{problem} of {MAX_SEARCH_STEPS} steps: emulate it hop by hop")


def _check_edges(how: Distillation, count: int) -> None:
    if count > MAX_EDGES:
        problem = f"it would have {count} edges, more than the limit of {MAX_EDGES}"
        raise refusal(f"distilled {how}", f"{problem}: keep more hops with walk-in:N, or emulate it hop by hop")


def _mesh(network: Map, collapsed: list[Edge], ends: list[int], pipes: EdgePipes) -> Iterator[Edge]:
    steps = _steps(len(network.nodes), collapsed, pipes)
    is_host = [node.is_host for node in network.nodes]
    is_end = set(ends).__contains__
    words = cache(_path_words)

    def weight(first: int, second: int, path: _Path) -> int | None:
        # With its path's weight, a mesh edge is never beaten by several, and wins a tie by its single hop.
        return None if path.weight == path.delay_ns or (is_host[first] and is_host[second]) else path.weight

    def one_way(first: int, second: int, path: _Path) -> Edge:
        return Edge(first, second, words(*path[1:]), True, weight(first, second, path))

    # Each pair's first direction, until the search from its other end gives the second.
    waiting: dict[tuple[int, int], _Path] = {}
    for source in sorted(ends, key=lambda end: not is_host[end]):
        for target, back in _shortest_paths(source, steps, is_host).items():
            if target == source or not is_end(target):
                continue
            if (out := waiting.pop((target, source), None)) is None:
                waiting[source, target] = back
            elif (shared_weight := weight(target, source, out)) == weight(source, target, back):
                yield Edge(target, source, both_ways(words(*out[1:]), words(*back[1:])), False, shared_weight)
            else:
                yield from (one_way(target, source, out), one_way(source, target, back))
    yield from (one_way(*pair, path) for pair, path in waiting.items())


def _steps(count: int, edges: list[Edge], pipes: EdgePipes) -> list[list[tuple[int, _Path]]]:
    """Return, for each node, where its pipes lead and what they are like."""
    steps: list[list[tuple[int, _Path]]] = [[] for _ in range(count)]
    for edge in edges:
        both = pipes.of(edge.link)
        ways = ((edge.first, edge.second, both[0]), (edge.second, edge.first, both[-1]))
        for first, second, pipe in ways[: 1 if edge.one_way else 2]:
            found = pipes.parse(pipe.options)
            # What a channel loses has taken its time, and what plr loses has not.
            rate = _UNLIMITED if found.mean_goodput_bps is None else max(found.mean_goodput_bps, 1)
            weight = found.delay_ns if edge.weight is None else edge.weight
            steps[first].append((second, _Path(weight, found.delay_ns, rate, 1 - found.mean_loss)))
    return steps


def _shortest_paths(source: int, steps: list[list[tuple[int, _Path]]], is_host: list[bool]) -> dict[int, _Path]:
    """Find paths by the engine's rule: the least weight, then the fewest hops, and never through a host."""
    paths = {source: _Path(0, 0, _UNLIMITED, 1.0)}
    best = {source: (0, 0)}
    queue = [(0, 0, source)]
    while queue:
        weight, hops, node = heapq.heappop(queue)
        if best[node] != (weight, hops):
            continue
        _, delay_ns, rate_bps, reliability = paths[node]
        for other, step in steps[node]:
            cost = (weight + step.weight, hops + 1)
            if other not in best or cost < best[other]:
                best[other] = cost
                paths[other] = _Path(
                    cost[0], delay_ns + step.delay_ns, min(rate_bps, step.rate_bps), reliability * step.reliability
                )
                if not is_host[other]:
                    heapq.heappush(queue, (*cost, other))
    return paths


def _path_words(delay_ns: int, rate_bps: int, reliability: float) -> Words:
    loss = round((1 - reliability) * BILLION)
    return option_words(None if rate_bps == _UNLIMITED else rate_bps, delay_ns or None, loss)


def _lost_options(link: Words, pipes: EdgePipes) -> Iterator[str]:
    both = pipes.of(link)
    if len(both) == 1:
        yield "SHARED"
    # The canonical text has a queue wherever there is a rate, so only the link's own words tell.
    if "queue" in map(str.lower, link):
        yield "queue"
    for pipe in both:
        for name, value in pipes.parse(pipe.options).stated.items():
            if name not in _NOT_LOST:
                yield name
            elif name == "plr" and "," in value:
                yield "bursts of loss"
