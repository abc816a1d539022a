"""A map while it is read or generated. Finishing it names the nodes, adds hosts, and says what was assumed."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace

from netconfig.shared.errors import InvalidInputError
from netconfig.tools.maps.link_text import Words, both_ways, names_direction
from netconfig.tools.maps.map import MAX_EDGES, MAX_NAME_CHARACTERS, MAX_NODES, Edge, Map, Node, Radio, host_name
from netconfig.tools.maps.map_file import check_size, refusal
from netconfig.tools.maps.map_options import MapOptions

# A resolver takes these for addresses, or answers for them by itself.
UNRESOLVABLE = re.compile(r"[0-9]+|0x[0-9a-f]+|localhost", re.IGNORECASE)

# Options that bring a rate or a delay of their own.
_WHOLE = {"profile", "trace", "netem"}
_STATES_RATE = {"bw", "bandwidth", "wifi", "airtime", *_WHOLE}
_STATES_DELAY = {"delay", *_WHOLE}


class Draft:
    """A map in the making. `name` is for messages. Until `finish`, a node's name is its label, which is any text."""

    def __init__(self, name: str, options: MapOptions) -> None:
        self.name = name
        self.options = options
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self.radio: Radio | None = None
        self.is_geographic = False
        # By router, the link for hosts that are added to it.
        self.access: dict[int, Words] = {}
        self.notes: list[str] = []
        self._counts: Counter[str] = Counter()
        self._unused = {*options.links(), *(["--hosts"] if options.hosts else [])}

    def refusal(self, problem: str, place: str = "") -> InvalidInputError:
        return refusal(self.name, problem, place)

    def count(self, assumption: str, times: int = 1) -> None:
        """Count an assumption, for a note that says how often it was made."""
        self._counts[assumption] += times

    def add_node(self, node: Node) -> int:
        self.nodes.append(node)
        if len(self.nodes) > MAX_NODES:
            check_size(self.name, nodes=len(self.nodes))
        return len(self.nodes) - 1

    def add_edge(self, edge: Edge) -> None:
        if edge.first == edge.second:
            self.count("self-loops, dropped")
            return
        if not edge.one_way and self.nodes[edge.second].is_host and not self.nodes[edge.first].is_host:
            edge = replace(edge, first=edge.second, second=edge.first)
        self.edges.append(edge)
        if len(self.edges) > MAX_EDGES:
            check_size(self.name, edges=len(self.edges))

    def add_directed(self, arcs: Iterable[tuple[int, int, Words]], *, mirror: bool = False) -> None:
        """Join each arc to one that leads back. Without one it is one way, or with `mirror` alike both ways."""
        pairs: list[tuple[int, int, Words]] = []
        backs: dict[int, Words] = {}
        waiting: defaultdict[tuple[int, int], deque[int]] = defaultdict(deque)
        for first, second, link in arcs:
            if first != second and waiting.get((second, first)):
                backs[waiting[second, first].popleft()] = link
            else:
                waiting[first, second].append(len(pairs))
                pairs.append((first, second, link))
        for at, (first, second, link) in enumerate(pairs):
            if (back := backs.get(at, link if mirror else None)) is None:
                self.count("edges with none that leads back, kept one-way", first != second)
                self.add_edge(Edge(first, second, self.filled(link), one_way=True))
                continue
            self.count("pairs given in one direction, taken as alike in both", at not in backs)
            if self.nodes[second].is_host and not self.nodes[first].is_host:
                first, second, link, back = second, first, back, link
            self.add_edge(Edge(first, second, both_ways(self.filled(link), self.filled(back, times=0))))

    def filled(self, link: Words, *, times: int = 1) -> Words:
        """Add --bw and --delay to link options that lack them. `times` is how many edges they are for."""
        if names_direction(link):
            return link
        stated = {word.lower() for word in link}
        for option, what, value, stating, otherwise in (
            ("delay", "a delay", self.options.delay, _STATES_DELAY, "given none (--delay sets one)"),
            ("bw", "a speed", self.options.bw, _STATES_RATE, "left unlimited (--bw sets one)"),
        ):
            if stated.isdisjoint(stating):
                self.count(f"edges without {what}, {f'given {value}' if value else otherwise}", times)
                self._unused.discard(f"--{option}")
                link = (option, value, *link) if value else link
        return link

    def access_link(self, otherwise: Words = ()) -> Words:
        self._unused.discard("--access")
        return otherwise if self.options.access is None else self.options.access

    def hosts_on_each(self, otherwise: int = 1) -> int:
        self._unused.discard("--hosts")
        return self.options.hosts or otherwise

    def finish(self, format_name: str) -> Map:
        if not self.nodes:
            raise self.refusal("it has no nodes: give a map with at least one")
        names = _Names()
        self._name_nodes(names)
        pairs = Counter((min(e.first, e.second), max(e.first, e.second)) for e in self.edges if not e.one_way)
        self.count("parallel edges, kept", pairs.total() - len(pairs))
        if not any(node.is_host for node in self.nodes):
            self._add_hosts(names)
        notes = [*self.notes, *(f"{what}: {count}" for what, count in self._counts.items() if count)]
        notes += (f"{flag} changed nothing, as the map leaves it nothing to set" for flag in sorted(self._unused))
        return Map(*_hosts_first(self.nodes, self.edges), self.radio, self.is_geographic, format_name, notes)

    def _name_nodes(self, names: "_Names") -> None:
        wanted = [host_name(node.name) for node in self.nodes]
        self.count("nodes whose label has no Latin letter or digit, named node", wanted.count(""))
        wanted = [host_name(f"n{name}") if UNRESOLVABLE.fullmatch(name) else name or "node" for name in wanted]
        # All first uses come before any repeat, so that a second "A" does not take the name of an "A-2".
        are_first = [names.claim(name) for name in wanted]
        self.count("nodes with a repeated label, numbered from -2", are_first.count(False))
        for at, (name, is_first) in enumerate(zip(wanted, are_first, strict=True)):
            if not is_first or name != self.nodes[at].name:
                self.nodes[at] = replace(self.nodes[at], name=name if is_first else names.take(name))

    def _add_hosts(self, names: "_Names") -> None:
        each, routers = self.hosts_on_each(), len(self.nodes)
        check_size(self.name, routers * (each + 1), len(self.edges) + routers * each)
        self.notes.insert(0, f"the map has no hosts, so each router got {each}")
        access = []
        for at, router in enumerate(self.nodes[:routers]):
            self.nodes[at] = replace(router, name=names.take(router.name, "-router"))
            for number in range(1, each + 1):
                name = router.name if each == 1 else names.take(router.name, f"-h{number}")
                access.append(Edge(len(self.nodes), at, self.access_link(self.access.get(at, ()))))
                self.nodes.append(replace(router, name=name, is_host=True))
        self.edges[:0] = access


class _Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def claim(self, name: str) -> bool:
        is_free = name.lower() not in self._taken
        self._taken.add(name.lower())
        return is_free

    def take(self, stem: str, ending: str = "") -> str:
        name = first = _joined(stem, ending)
        while not self.claim(name):
            self._repeats[first.lower()] += 1
            name = _joined(stem, f"{ending}-{self._repeats[first.lower()] + 1}")
        return name


def _joined(stem: str, ending: str) -> str:
    return stem[: MAX_NAME_CHARACTERS - len(ending)].rstrip("-") + ending


def _hosts_first(nodes: list[Node], edges: list[Edge]) -> tuple[list[Node], list[Edge]]:
    """Put the hosts first, which is the order in which our TOML gives the nodes back."""
    order = sorted(range(len(nodes)), key=lambda at: not nodes[at].is_host)
    if order == list(range(len(nodes))):
        return nodes, edges
    places = {old: new for new, old in enumerate(order)}
    moved = [Edge(places[edge.first], places[edge.second], edge.link, edge.one_way, edge.weight) for edge in edges]
    return [nodes[at] for at in order], moved
