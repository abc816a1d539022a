"""Reads our own format, with the standard library alone."""

import difflib
import os
import re
import shlex
from typing import Any

from netconfig.shared.errors import quote
from netconfig.shared.text import is_plain_text
from netconfig.shared.toml_text import parse_toml
from netconfig.tools.maps.draft import UNRESOLVABLE, Draft
from netconfig.tools.maps.link_text import Words, names_direction, with_absolute_paths
from netconfig.tools.maps.map import Edge, Map, Node, Radio, host_name
from netconfig.tools.maps.map_file import MapFile, check_size, plain_cause
from netconfig.tools.maps.map_options import MACHINE_NAME

VERSION = 1
FORMAT = "netconfig TOML"
MAX_WEIGHT = 10**15
MAX_COORDINATE = 1e9
MAX_LINK_CHARACTERS = 8192

_TOP_KEYS = ("version", "origin", "geographic", "link", "access", "hosts", "routers", "edges", "radio")
_ROUTER_KEYS = ("position", "machine")
_HOST_KEYS = ("router", "access", *_ROUTER_KEYS)
_EDGE_KEYS = ("from", "to", "link", "one_way", "weight")
_EDGE_END = re.compile(r"(?:^|[{,])[ \t]*to[ \t]*=", re.MULTILINE)

Table = dict[str, Any]


def read(file: MapFile, draft: Draft) -> Map:
    # Counted beforehand, as the parser takes long over a million of them.
    check_size(file.name, edges=sum(1 for _ in _EDGE_END.finditer(file.text)))
    try:
        document = parse_toml(file.text)
    except ValueError as error:
        raise draft.refusal(f"it is not valid TOML ({plain_cause(error)}): mend it") from None
    is_file = file.path != "-" and not file.path.startswith(("/dev/", "/proc/"))
    return _Reader(draft, os.path.realpath(os.path.dirname(file.path) if is_file else ".")).read(document)


class _Reader:
    def __init__(self, draft: Draft, directory: str) -> None:
        self._draft = draft
        self._directory = directory
        self._places: dict[str, int] = {}
        self._links: dict[str, Words] = {}

    def read(self, document: Table) -> Map:
        draft = self._draft
        if "version" not in document:
            raise draft.refusal(f"it does not state its format's version: put version = {VERSION} on its first line")
        if type(document["version"]) is not int or document["version"] != VERSION:
            found = quote(str(document["version"]))
            raise draft.refusal(
                f"its version is {found}: write version = {VERSION}, without quotes, or update netconfig"
            )
        self._table(document, _TOP_KEYS, "")
        draft.is_geographic = self._switch(document, "geographic", "")
        hosts, routers = self._named(document, "hosts"), self._named(document, "routers")
        check_size(draft.name, nodes=len(hosts) + len(routers))
        for name, fields in hosts:
            self._add_node(name, fields, is_host=True)
        for name, fields in routers:
            self._add_node(name, fields, is_host=False)

        access = self._link(document, "access", "")
        if access is not None and not hosts:
            draft.access = dict.fromkeys(range(len(routers)), access)
        for at, (name, fields) in enumerate(hosts):
            self._add_access(at, fields, access or (), f"host {quote(name)}")
        edges, link = document.get("edges", []), self._link(document, "link", "") or ()
        if not isinstance(edges, list):
            raise draft.refusal("edges is not a list: start each with [[edges]]")
        for number, fields in enumerate(edges, 1):
            self._add_edge(fields, link, f"edge {number}")
        if "radio" in document:
            draft.radio = self._radio(document["radio"])

        origin = document.get("origin", FORMAT)
        if not isinstance(origin, str) or len(origin) > 200 or not is_plain_text(origin):
            raise draft.refusal("origin is not a short line of text: shorten it, or leave it out")
        return draft.finish(origin)

    def _named(self, document: Table, key: str) -> list[tuple[str, Any]]:
        found = document.get(key, {})
        if isinstance(found, dict):
            return list(found.items())
        if isinstance(found, list) and all(isinstance(name, str) for name in found):
            return [(name, {}) for name in found]
        raise self._draft.refusal(f'{key} is neither names nor a table: write {key} = ["a", "b"], or [{key}]')

    def _add_node(self, name: str, fields: Any, *, is_host: bool) -> None:
        draft, place = self._draft, f"{'host' if is_host else 'router'} {quote(name)}"
        if name in _TOP_KEYS and not isinstance(fields, dict):
            raise draft.refusal(f"{name} stands below a [table], and so belongs to it: move it above the first one")
        if not name or name != host_name(name) or UNRESOLVABLE.fullmatch(name):
            better = host_name(name if name != host_name(name) else f"n{name}") or "node"
            raise draft.refusal(f"a resolver would not take that for a name: write, for example, {better}", place)
        if name.lower() in self._places:
            raise draft.refusal("another node has that name, in some letter case: rename one", place)
        self._table(fields, _HOST_KEYS if is_host else _ROUTER_KEYS, place)
        machine = fields.get("machine")
        if machine is not None and not (isinstance(machine, str) and MACHINE_NAME.fullmatch(machine)):
            raise draft.refusal('machine is not a name: write, for example, machine = "node1"', place)
        self._places[name.lower()] = draft.add_node(Node(name, is_host, self._position(fields, place), machine))

    def _position(self, fields: Table, place: str) -> tuple[float, float] | None:
        if (position := fields.get("position")) is None:
            return None
        if not (isinstance(position, list) and len(position) == 2 and all(map(_is_coordinate, position))):
            raise self._draft.refusal("position is not two numbers: write, for example, position = [10, 2.5]", place)
        if self._draft.is_geographic and not (abs(position[0]) <= 180 and abs(position[1]) <= 90):
            raise self._draft.refusal("position is not on the globe: write [longitude, latitude], in degrees", place)
        return float(position[0]), float(position[1])

    def _add_access(self, host: int, fields: Table, default: Words, place: str) -> None:
        draft, link = self._draft, self._link(fields, "access", place)
        if "router" not in fields:
            if link is not None:
                raise draft.refusal('its access link leads nowhere: add router = "NAME"', place)
            return
        router = self._node(fields, "router", place)
        if draft.nodes[router].is_host:
            raise draft.refusal("its router is a host: list that under routers, or join the two by an edge", place)
        draft.add_edge(Edge(host, router, draft.access_link(default) if link is None else link))

    def _add_edge(self, fields: Any, default: Words, place: str) -> None:
        draft = self._draft
        self._table(fields, _EDGE_KEYS, place)
        first, second = self._node(fields, "from", place), self._node(fields, "to", place)
        link, one_way = self._link(fields, "link", place), self._switch(fields, "one_way", place)
        link = default if link is None else link
        weight = fields.get("weight")
        if weight is not None and (type(weight) is not int or not 0 <= weight <= MAX_WEIGHT):
            raise draft.refusal(f"weight is not a whole number from 0 to {MAX_WEIGHT}: mend it", place)
        if draft.nodes[second].is_host and not draft.nodes[first].is_host and not one_way and names_direction(link):
            problem = "IN and OUT are as a host sees them, and this edge ends at one: put the host in 'from'"
            raise draft.refusal(problem, place)
        if one_way and "in" in map(str.lower, link):
            raise draft.refusal("a one-way edge has no IN: leave out IN, or one_way", place)
        draft.add_edge(Edge(first, second, draft.filled(link), one_way, weight))

    def _radio(self, fields: Any) -> Radio:
        draft = self._draft
        self._table(fields, ("range", "link"), "radio")
        reach, link = fields.get("range"), self._link(fields, "link", "radio")
        if not (_is_coordinate(reach) and reach > 0):
            raise draft.refusal("range is not a number of metres above 0: write, for example, range = 250", "radio")
        if not link:
            raise draft.refusal('it has no link: write, for example, link = "bw 2Mbit/s"', "radio")
        if draft.edges or draft.is_geographic or not all(node.is_host for node in draft.nodes):
            problem = "it joins hosts alone, by positions in metres: leave out routers, edges and geographic"
            raise draft.refusal(problem, "radio")
        for node in draft.nodes:
            if node.position is None:
                raise draft.refusal("a radio needs its place: add position = [X, Y]", f"host {quote(node.name)}")
        return Radio(float(reach), link)

    def _node(self, fields: Table, key: str, place: str) -> int:
        if not isinstance(name := fields.get(key), str):
            raise self._draft.refusal(f'it needs a node\'s name as {key}: write {key} = "NAME"', place)
        if name.lower() not in self._places:
            raise self._draft.refusal(f"there is no node {quote(name)}: list it under hosts or routers", place)
        return self._places[name.lower()]

    def _link(self, fields: Table, key: str, place: str) -> Words | None:
        if (text := fields.get(key)) is None:
            return None
        if isinstance(text, list) and all(isinstance(word, str) for word in text):
            text = shlex.join(text)
        if not isinstance(text, str) or len(text) > MAX_LINK_CHARACTERS:
            problem = f'{key} is not a line of words: write, for example, {key} = "bw 10Mbit/s delay 5ms"'
            raise self._draft.refusal(problem, place)
        if text not in self._links:
            try:
                # shlex is slow, and a mesh may have a link of its own on every edge.
                words = shlex.split(text) if re.search(r"""['"\\]""", text) else text.split()
            except ValueError as error:
                raise self._draft.refusal(f"{key} is not words ({error}): mend its quotes", place) from None
            if not all(word and word.isprintable() for word in words):
                raise self._draft.refusal(f"{key} has an empty word or a control character: remove it", place)
            self._links[text] = with_absolute_paths(tuple(words), self._directory)
        return self._links[text]

    def _switch(self, fields: Table, key: str, place: str) -> bool:
        if not isinstance(value := fields.get(key, False), bool):
            raise self._draft.refusal(f"{key} is neither true nor false: write one of them, without quotes", place)
        return value

    def _table(self, fields: Any, keys: tuple[str, ...], place: str) -> None:
        if not isinstance(fields, dict):
            raise self._draft.refusal(f"it is not a table: write {{ {keys[0]} = ... }}", place)
        for key in fields:
            if key not in keys:
                close = difflib.get_close_matches(key.lower()[:40], keys, n=1, cutoff=0.7)
                advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(keys)}"
                raise self._draft.refusal(f"unknown key {quote(key)}: {advice}", place)


def _is_coordinate(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= MAX_COORDINATE
