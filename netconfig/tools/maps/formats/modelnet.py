"""Reads ModelNet's topology: vertices, one-way edges, and named sets of the edges' figures."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from netconfig.shared.errors import quote
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.formats.attributes import plane_position
from netconfig.tools.maps.link_text import Words, option_words
from netconfig.tools.maps.map import Map, Node
from netconfig.tools.tables.cells import CellError
from netconfig.tools.tables.quantities import read_quantity

_FIGURES = (("bw", "dbl_kbps", "kbit/s"), ("delay", "int_delayms", "ms"), ("loss", "dbl_plr", "fraction"))
_ZERO = re.compile(r"0*\.?0*")


def read(root: Element, draft: Draft) -> Map:
    places: dict[str, int] = {}
    for number, vertex in enumerate(root.iterfind("vertices/vertex"), 1):
        if not (index := vertex.get("int_idx", "").strip()) or index in places:
            raise draft.refusal("it needs an int_idx of its own: mend it", f"vertex {number}")
        is_host = vertex.get("role") == "virtnode"
        name = f"vn{vertex.get('int_vn', index)}" if is_host else f"router{index}"
        places[index] = draft.add_node(Node(name, is_host, plane_position(vertex.get("dbl_x"), vertex.get("dbl_y"))))

    specs = {spec.tag: spec.attrib for spec in root.iterfind("specs/*")}
    arcs = []
    for number, edge in enumerate(root.iterfind("edges/edge"), 1):
        place, ends = f"edge {number}", []
        for end in ("int_src", "int_dst"):
            if (index := edge.get(end, "").strip()) not in places:
                raise draft.refusal(f"its {end} {quote(index)} is no vertex: mend it", place)
            ends.append(places[index])
        if (spec := edge.get("specs", "")) and spec not in specs:
            raise draft.refusal(f"its specs {quote(spec)} are not under <specs>: add them there", place)
        arcs.append((ends[0], ends[1], _link(specs.get(spec, {}) | edge.attrib, draft, place)))
    draft.add_directed(arcs)
    return draft.finish("ModelNet XML")


def _link(fields: Mapping[str, str], draft: Draft, place: str) -> Words:
    figures: dict[str, int] = {}
    for quantity, name, unit in _FIGURES:
        # As in dummynet, a rate of 0 is no limit.
        if name in fields and not (quantity == "bw" and _ZERO.fullmatch(fields[name].strip()[:64])):
            try:
                figures[quantity] = read_quantity(quantity, fields[name], unit)
            except CellError as error:
                raise draft.refusal(f"in {name}, {error}", place) from None
    if not re.fullmatch("[0-9]{1,8}", slots := fields.get("int_qlen", "0").strip()):
        raise draft.refusal(f"int_qlen {quote(slots)} is not a number of packets: mend it", place)
    queue = ("queue", str(int(slots))) if int(slots) else ()
    return (*option_words(figures.get("bw"), figures.get("delay"), figures.get("loss", 0)), *queue)
