"""Makes a map of a graph that networkx has read, by the attributes that the Topology Zoo and Shadow use."""

import math
from collections.abc import Mapping
from typing import Any

from netconfig.shared.errors import quote
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.formats.own_toml import MAX_COORDINATE
from netconfig.tools.maps.link_text import Words, both_ways, loss_of_each_half, option_words
from netconfig.tools.maps.map import Edge, Map, Node
from netconfig.tools.tables.cells import CellError
from netconfig.tools.tables.quantities import UnitError, read_quantity

EARTH_RADIUS_KM = 6371
# Light in glass, at two thirds of its speed in a vacuum.
FIBRE_US_PER_KM = 5

# By quantity, the attributes that may give it, each with the unit of a bare number.
_EDGE_ATTRIBUTES = {
    "bw": {"linkspeedraw": "bit/s", "bandwidth": "", "bw": ""},
    "delay": {"latency": "ms", "delay": "ms"},
    "loss": {"packet_loss": "fraction", "packetloss": "fraction", "loss": ""},
}
_HOST_RATES = ("host_bandwidth_up", "host_bandwidth_down")

Attributes = dict[str, Any]


def read_graph(graph: Any, draft: Draft, syntax: str) -> Map:
    nodes = {key: _lowered(graph.graph.get("node_default"), fields) for key, fields in graph.nodes(data=True)}
    is_shadow = any(name in fields for fields in nodes.values() for name in _HOST_RATES)
    places = _add_nodes(nodes, draft)
    arcs = []
    loops: dict[int, tuple[Attributes, str]] = {}
    for source, target, stated in graph.edges(data=True):
        fields = _lowered(graph.graph.get("edge_default"), stated)
        first, second = places[source], places[target]
        place = f"the edge from node {quote(str(source))} to {quote(str(target))}"
        if first != second:
            arcs.append((first, second, _link(fields, draft, first, second, place)))
        elif is_shadow:
            loops[first] = fields, place
        else:
            draft.add_edge(Edge(first, second))
    if graph.is_directed():
        draft.add_directed(arcs)
    else:
        for first, second, link in arcs:
            draft.add_edge(Edge(first, second, draft.filled(link)))
    if is_shadow:
        for key, at in places.items():
            draft.access[at] = _shadow_access(nodes[key], f"node {quote(str(key))}", loops.get(at), draft)
    is_zoo = "Topology Zoo" in str(graph.graph.get("Creator"))
    return draft.finish(f"{'Shadow ' if is_shadow else 'Topology Zoo ' if is_zoo else ''}{syntax}")


def great_circle_km(one: tuple[float, float], other: tuple[float, float]) -> float:
    east, north, other_east, other_north = map(math.radians, (*one, *other))
    across = math.cos(north) * math.cos(other_north) * math.sin((other_east - east) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * math.asin(min(1, math.sqrt(math.sin((other_north - north) / 2) ** 2 + across)))


def plane_position(x: object, y: object) -> tuple[float, float] | None:
    """Return None unless both are numbers that our TOML can hold."""
    try:
        position = float(str(x)), float(str(y))
    except ValueError:
        return None
    return position if all(abs(each) <= MAX_COORDINATE for each in position) else None


def _lowered(defaults: object, fields: Mapping[str, Any]) -> Attributes:
    merged = {**defaults, **fields} if isinstance(defaults, dict) else fields
    return {str(name).lower(): value for name, value in merged.items() if value != ""}


def _add_nodes(nodes: dict[Any, Attributes], draft: Draft) -> dict[Any, int]:
    draft.is_geographic = any("latitude" in fields for fields in nodes.values())
    places = {}
    for key, fields in nodes.items():
        if draft.is_geographic:
            position = plane_position(fields.get("longitude"), fields.get("latitude"))
            position = position if position and abs(position[0]) <= 180 and abs(position[1]) <= 90 else None
            draft.count("nodes without valid coordinates", position is None)
        else:
            drawn = _lowered(fields.get("graphics"), fields)
            position = plane_position(drawn.get("x"), drawn.get("y"))
        label = fields.get("label", fields.get("name", key))
        places[key] = draft.add_node(Node(str(label), False, position))
    return places


def _link(fields: Attributes, draft: Draft, first: int, second: int, place: str) -> Words:
    # Some of the Zoo's edges have a speed only in this form.
    if "linkspeed" in fields and fields.get("linkspeedunits") in ("K", "M", "G"):
        fields.setdefault("linkspeedraw", f"{fields['linkspeed']} {fields['linkspeedunits']}bit/s")
    rate, delay, loss = (_figure(quantity, fields, draft, place) for quantity in _EDGE_ATTRIBUTES)
    one, other = draft.nodes[first].position, draft.nodes[second].position
    if delay is None and draft.is_geographic and one and other:
        delay = round(great_circle_km(one, other) * FIBRE_US_PER_KM) * 1000
        draft.count(f"edges with their delay from the great circle, at {FIBRE_US_PER_KM} us a km")
    draft.count("edges whose jitter was left out", bool(set(str(fields.get("jitter", ""))) & set("123456789")))
    return option_words(rate, delay, loss or 0)


def _figure(
    quantity: str, fields: Attributes, draft: Draft, place: str, units: Mapping[str, str] | None = None
) -> int | None:
    for name, unit in (units or _EDGE_ATTRIBUTES[quantity]).items():
        if name not in fields or (quantity == "bw" and fields[name] == 0):
            continue
        try:
            value = read_quantity(quantity, fields[name], unit)
        except UnitError:
            draft.count(f"values of {name} without a unit, left out")
        except CellError as error:
            raise draft.refusal(f"in {name}, {error}", place) from None
        else:
            if unit == "ms" and not str(fields[name]).strip()[-1].isalpha():
                draft.count(f"values of {name} without a unit, taken as milliseconds one way")
            return value
    return None


def _shadow_access(fields: Attributes, place: str, loop: tuple[Attributes, str] | None, draft: Draft) -> Words:
    """Shadow's self-loop is the path between two hosts on one node. Here that is their two access links."""
    delay = loss = None
    if loop and draft.options.access is not None:
        draft.count("self-loops, replaced by --access")
    elif loop and (draft.options.hosts or 1) == 1:
        draft.count("self-loops, unused as each is the path between two hosts on one node (--hosts 2 gives two)")
    elif loop:
        delay, loss = (_figure(quantity, loop[0], draft, loop[1]) for quantity in ("delay", "loss"))
        draft.count("self-loops, halved onto their hosts' access links, where paths to other nodes cross them too")
    up, down = (
        option_words(
            _figure("bw", fields, draft, place, {name: ""}), delay and delay // 2, loss_of_each_half(loss or 0)
        )
        for name in _HOST_RATES
    )
    return both_ways(up, down)
