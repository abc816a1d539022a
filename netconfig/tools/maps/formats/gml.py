"""Reads GML with networkx."""

import re
from collections import Counter

from netconfig.tools import extras
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.formats.attributes import read_graph
from netconfig.tools.maps.map import Map
from netconfig.tools.maps.map_file import MapFile, check_size, plain_cause

_LIST = re.compile(r"\b(node|edge)\s{0,200}\[")
_TOKEN = re.compile(r'"[^"]*"|#[^\n]*|\b(?:graph\s{0,200}\[|multigraph\b|key\b)')


def read(file: MapFile, draft: Draft) -> Map:
    counts = Counter(match[1] for match in _LIST.finditer(file.text))
    check_size(file.name, counts["node"], counts["edge"])
    extras.require("topology", "networkx")
    import networkx

    try:
        graph = networkx.parse_gml(_TOKEN.sub(_as_multigraph, file.text), label=None)
    except Exception as error:
        # Beside its own errors, networkx lets out whatever a value of the wrong type provokes.
        raise draft.refusal(f"it is not valid GML ({plain_cause(error)}): mend it") from None
    return read_graph(graph, draft, "GML")


def _as_multigraph(match: re.Match[str]) -> str:
    """networkx refuses parallel edges unless they are declared and have different keys. The Zoo's are neither."""
    token = match[0]
    if token.startswith('"'):
        # It also loses its place at a quote that is not closed on its line.
        return token.replace("\n", " ") + "\n" * token.count("\n")
    if token.startswith("#"):
        return ""
    return f"{token} multigraph 1 " if token.startswith("graph") else f"stated_{token}"
