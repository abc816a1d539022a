"""Reads CAIDA's lists of AS relationships, serial-1 and serial-2."""

import re

from netconfig.shared.errors import quote
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.map import MAX_EDGES, Edge, Map, Node
from netconfig.tools.maps.map_file import MapFile

_ROW = re.compile(r"([0-9]{1,10})\s*\|\s*([0-9]{1,10})\s*\|\s*(?:-1|0|1)(?:\s*\|.*)?")


def read(file: MapFile, draft: Draft) -> Map:
    places: dict[int, int] = {}
    pairs: set[tuple[int, int]] = set()

    def place(system: int) -> int:
        if system not in places:
            places[system] = draft.add_node(Node(f"AS{system}", is_host=False))
        return places[system]

    for number, line in file.data_lines(MAX_EDGES):
        if not (row := _ROW.fullmatch(line.strip())):
            problem = f"{quote(line)} is no AS relationship: write PROVIDER|CUSTOMER|-1 or PEER|PEER|0"
            raise draft.refusal(problem, f"line {number}")
        first, second = place(int(row[1])), place(int(row[2]))
        if (pair := (min(first, second), max(first, second))) in pairs:
            draft.count("repeats of a pair, dropped")
        else:
            pairs.add(pair)
            draft.add_edge(Edge(first, second))
    link = draft.filled((), times=len(draft.edges))
    draft.edges = [Edge(edge.first, edge.second, link) for edge in draft.edges] if link else draft.edges
    draft.notes.append("each AS is one router, and routes take the shortest path whoever is customer or peer")
    return draft.finish("CAIDA AS relationships")
