"""Writes a map as our TOML."""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from netconfig.tools.maps.formats.own_toml import FORMAT, VERSION
from netconfig.tools.maps.link_text import Words, with_relative_paths
from netconfig.tools.maps.map import Edge, Map, Node


def to_toml(network: Map, directory: str | None = None) -> str:
    """Hosts are read back before routers. With the file's `directory`, links name their files from there."""

    @cache
    def link_text(link: Words) -> str:
        return _string(shlex.join(with_relative_paths(link, directory) if directory else link))

    return "".join(f"{line}\n" for line in _lines(network, link_text))


def _lines(network: Map, link_text: Callable[[Words], str]) -> Iterator[str]:
    nodes, access = network.nodes, _access_links(network)
    edges = network.edges[len(access) :]
    usual_link, usual_access = _usual(edges), _usual(access.values())

    yield from (f"# {_one_line(note)}" for note in network.notes)
    yield f"version = {VERSION}"
    if network.format != FORMAT:
        yield f"origin = {_string(network.format)}"
    if network.is_geographic:
        yield "geographic = true"
    for key, link in (("link", usual_link), ("access", usual_access)):
        if link:
            yield f"{key} = {link_text(link)}"

    if edges:
        yield "\nedges = ["
        for edge in edges:
            fields = [f'from = "{nodes[edge.first].name}"', f'to = "{nodes[edge.second].name}"']
            fields += [f"link = {link_text(edge.link)}"] if edge.link != usual_link else []
            fields += ["one_way = true"] if edge.one_way else []
            fields += [f"weight = {edge.weight}"] if edge.weight is not None else []
            yield f"    {_table(fields)},"
        yield "]"
    if radio := network.radio:
        yield f"\n[radio]\nrange = {radio.range_metres!r}\nlink = {link_text(radio.link)}"

    yield "\n[hosts]"
    for at, node in enumerate(nodes):
        if node.is_host:
            fields = [f'router = "{nodes[access[at].second].name}"'] if at in access else []
            fields += [f"access = {link_text(access[at].link)}"] if fields and access[at].link != usual_access else []
            yield _node_line(node, fields)
    if routers := [node for node in nodes if not node.is_host]:
        yield "\n[routers]"
        yield from (_node_line(node, []) for node in routers)


def _access_links(network: Map) -> dict[int, Edge]:
    """Return, by host, the leading edges that can stand on their hosts' lines and come back in the same order."""
    access: dict[int, Edge] = {}
    last = -1
    for edge in network.edges:
        joins_router = network.nodes[edge.first].is_host and not network.nodes[edge.second].is_host
        if not joins_router or edge.one_way or edge.weight is not None or edge.first <= last:
            break
        access[last := edge.first] = edge
    return access


def _usual(edges: Iterable[Edge]) -> Words:
    """Return the link that most of them have, if there is one."""
    counts = Counter(edge.link for edge in edges)
    return next((link for link, count in counts.most_common(1) if count > max(1, counts.total() // 2)), ())


def _node_line(node: Node, fields: list[str]) -> str:
    position = [f"position = [{node.position[0]!r}, {node.position[1]!r}]"] if node.position else []
    machine = [f"machine = {_string(node.machine)}"] if node.machine else []
    return f"{node.name} = {_table([*fields, *position, *machine])}"


def _table(fields: list[str]) -> str:
    return f"{{ {', '.join(fields)} }}" if fields else "{}"


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
