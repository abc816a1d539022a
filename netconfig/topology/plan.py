"""A map as the backend takes it, with every link's options worked out, and as it stands after changes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.record import Json
from netconfig.tools.maps.map import Map, host_name
from netconfig.topology import addresses

if TYPE_CHECKING:
    from netconfig.tools.maps.pipes import EdgePipes


VERSION = 1


def make_plan(network: Map, pipes: EdgePipes) -> Json:
    options: dict[str, int] = {}

    def places(link: tuple[str, ...], count: int) -> list[int]:
        return [options.setdefault(pipe.options, len(options)) for pipe in pipes.of(link)[:count]]

    machines = sorted({node.machine for node in network.nodes if node.machine})
    if machines and (left := next((node for node in network.nodes if not node.machine), None)):
        message = f"{quote(left.name)} has no machine, and others have: add --machines {','.join(machines)}"
        raise InvalidInputError("bad_map", message)
    place_of = {machine: place for place, machine in enumerate(machines)}
    nodes = [
        {
            "name": node.name,
            "host": node.is_host,
            "position": node.position,
            "machine": place_of.get(node.machine or ""),
        }
        for node in network.nodes
    ]
    edges = [
        [edge.first, edge.second, places(edge.link, 1 if edge.one_way else 2), edge.one_way, edge.weight]
        for edge in network.edges
    ]
    radio = network.radio and {"range": network.radio.range_metres, "options": places(network.radio.link, 1)[0]}
    parts = {"nodes": nodes, "edges": edges, "radio": radio, "options": list(options), "machines": machines}
    return {"version": VERSION, **parts, "geographic": network.is_geographic}


def plan_text(plan: Json) -> str:
    return json.dumps(plan, separators=(",", ":"))


@dataclass
class EdgeState:
    ends: tuple[int, int]
    # From the first end and back, or the only one. `planned` is what the map gave.
    pipes: list[str]
    planned: list[str]
    one_way: bool
    weight: int | None
    is_up: bool = True


class TopologyState:
    """A plan with its changes. `keeper` tells its topology from a later one of the same name."""

    def __init__(self, plan: Json, changes: Iterable[Json] = (), keeper: str = "") -> None:
        self.plan = plan
        self.keeper = keeper
        self.nodes: list[Json] = [{"position": None, "machine": None, **node, "up": True} for node in plan["nodes"]]
        self.edges = [
            EdgeState((first, second), texts := [plan["options"][place] for place in places], texts, one_way, weight)
            for first, second, places, one_way, weight in plan["edges"]
        ]
        self.demands: list[list[int]] = []
        for change in changes:
            self.apply(change)

    def apply(self, change: Json) -> None:
        match change["kind"]:
            case "link":
                self.edges[change["edge"]].pipes = change["pipes"]
            case "edge":
                self.edges[change["edge"]].is_up = change["up"]
            case "node":
                self.nodes[change["node"]]["up"] = change["up"]
            case "move":
                self.nodes[change["node"]]["position"] = change["position"]
            case "cross":
                self.demands = change["demands"]

    def name(self, node: int) -> str:
        return str(self.nodes[node]["name"])

    def find(self, name: str) -> int:
        return find_node(self._by_name, name)

    def has(self, name: str) -> bool:
        return any(key in self._by_name for key in _keys(name))

    def edges_at(self, node: int) -> list[int]:
        return self._edges_by_node.get(node, [])

    def edges_between(self, one: str, other: str) -> list[tuple[int, bool]]:
        """Return each with whether it runs from `other` to `one`. A host on one edge also stands for its router."""
        starts, ends = (self._with_router(self.find(name)) for name in (one, other))
        # Two hosts of one router have no edge between them, and neither's access link is meant.
        for start, end in product(starts, ends) if starts[1:] != ends[1:] or not starts[1:] else ():
            if found := [edge for edge in self.edges_at(start) if {*self.edges[edge].ends} == {start, end}]:
                return [(edge, self.edges[edge].ends[0] != start) for edge in found]
        message = (
            f"no edge joins {quote(one)} and {quote(other)}: 'netconfig topology path' gives the hops between them"
        )
        raise InvalidInputError("bad_topology", message)

    def to_dict(self) -> Json:
        machines = self.plan.get("machines", [])
        nodes = [
            node
            | {"address": str(addresses.address(place)), "address6": str(addresses.address6(place))}
            | {"machine": None if node["machine"] is None else machines[node["machine"]]}
            for place, node in enumerate(self.nodes)
        ]
        edges = [
            {"ends": list(edge.ends), "pipes": edge.pipes, "one_way": edge.one_way, "up": edge.is_up}
            for edge in self.edges
        ]
        radio = self.plan.get("radio")
        radio = radio and {"range": radio["range"], "options": self.plan["options"][radio["options"]]}
        geographic = self.plan.get("geographic", False)
        return {"nodes": nodes, "edges": edges, "radio": radio, "geographic": geographic, "cross_traffic": self.demands}

    def _with_router(self, node: int) -> list[int]:
        edges = self.edges_at(node) if self.nodes[node]["host"] else []
        ends = self.edges[edges[0]].ends if len(edges) == 1 else ()
        return [node, *(end for end in ends if not self.nodes[end]["host"])]

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {node["name"].lower(): place for place, node in enumerate(self.nodes)}

    @cached_property
    def _edges_by_node(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for place, edge in enumerate(self.edges):
            for end in edge.ends:
                found.setdefault(end, []).append(place)
        return found


def _keys(name: str) -> Iterator[str]:
    """Give the names to look a node up by, as it may be called by its label, such as an AS number."""
    yield name.lower()
    yield host_name(name).lower()
    if name.isdecimal():
        yield f"n{name}"


def find_node(by_lower_name: dict[str, int], name: str) -> int:
    for key in _keys(name):
        if key in by_lower_name:
            return by_lower_name[key]
    close = get_close_matches(name.lower()[:63], list(by_lower_name)[:5000], n=1)
    advice = f"did you mean {close[0]}?" if close else "'netconfig topology show' lists them"
    raise InvalidInputError("bad_topology", f"there is no node {quote(name)}: {advice}")
