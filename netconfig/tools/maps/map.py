"""A network as data: nodes, and the edges between them."""

import re
import unicodedata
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
