"""Which of a map's nodes hang together."""

from collections.abc import Iterable

from netconfig.tools.maps.map import Edge, Map


def neighbours(count: int, edges: Iterable[Edge]) -> list[list[int]]:
    """Return each node's neighbours, whichever way the edges lead."""
    near: list[list[int]] = [[] for _ in range(count)]
    for edge in edges:
        near[edge.first].append(edge.second)
        near[edge.second].append(edge.first)
    return near


def frontiers(near: list[list[int]], start: Iterable[int]) -> list[list[int]]:
    """Return `start`, the nodes one hop from it, those two hops from it, and so on."""
    found, frontier = [], list(start)
    seen = set(frontier)
    while frontier:
        found.append(frontier)
        frontier = list(dict.fromkeys(other for node in frontier for other in near[node] if other not in seen))
        seen.update(frontier)
    return found


def parts(near: list[list[int]]) -> list[list[int]]:
    found: list[list[int]] = []
    seen: set[int] = set()
    for node in range(len(near)):
        if node not in seen:
            found.append([each for frontier in frontiers(near, [node]) for each in frontier])
            seen.update(found[-1])
    return found


def home_routers(network: Map) -> dict[int, int]:
    """Return, for each host that has any, the first router that it is joined to."""
    homes: dict[int, int] = {}
    for edge in network.edges:
        for host, router in ((edge.first, edge.second), (edge.second, edge.first)):
            if network.nodes[host].is_host and not network.nodes[router].is_host:
                homes.setdefault(host, router)
    return homes
