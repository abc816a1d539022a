"""A network as data: nodes, the edges between them, and which of them hang together."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

MAX_NODES = 200_000
MAX_EDGES = 1_000_000
MAX_NAME_CHARACTERS = 63


@dataclass(frozen=True, slots=True)
class Node:
    """A host runs programs, and forwards only over the air. A router only forwards."""

    # As `host_name` leaves it, and unique in any letter case.
    name: str
    is_host: bool
    # Longitude and latitude where the map `is_geographic`, metres with a radio, and otherwise only for drawing.
    position: tuple[float, float] | None = None
    # The machine of the fleet that emulates it, and the pipes that leave it.
    machine: str | None = None


@dataclass(frozen=True, slots=True)
class Edge:
    # Places among the map's nodes. Where one is a host and the other is not, the host comes first, unless `one_way`.
    first: int
    second: int
    # Link options for each direction alike; or a LINK as `first` sees it, whose OUT leads to `second`.
    link: tuple[str, ...] = ()
    one_way: bool = False
    # What routing adds up, in place of the delay in nanoseconds.
    weight: int | None = None


@dataclass(frozen=True)
class Radio:
    """A wireless medium in place of edges, over which hosts hear each other within a range."""

    range_metres: float
    # Link options for every node's transmissions. They must have `bw`.
    link: tuple[str, ...]


@dataclass
class Map:
    nodes: list[Node]
    edges: list[Edge]
    radio: Radio | None = None
    is_geographic: bool = False
    # What it was read from or made by, such as "Topology Zoo GML".
    format: str = ""
    # What was assumed, in words.
    notes: list[str] = field(default_factory=list)


def host_name(label: str) -> str:
    """Return what a resolver takes for the label, such as Sao-Paulo for "S\u00e3o Paulo". It may be empty."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", label) if not unicodedata.combining(each))
    return re.sub("[^A-Za-z0-9_]+", "-", plain).strip("-")[:MAX_NAME_CHARACTERS].rstrip("-")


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
