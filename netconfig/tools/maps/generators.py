"""Makes maps of the usual shapes. Each takes a draft, whose options give the hosts and their access links."""

import math
import random

from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.link_text import Words, option_words
from netconfig.tools.maps.map import Edge, Map, Node
from netconfig.tools.maps.map_file import check_size

# By kind of edge in a transit-stub map: its rate, and the range of its delay in whole milliseconds.
TRANSIT_STUB_LINKS = {
    "between transits": (10 * 10**9, 20, 50),
    "within a transit": (10 * 10**9, 5, 20),
    "stub to transit": (10**9, 2, 10),
    "within a stub": (10**9, 1, 3),
}
# Beside the tree that holds a domain together, for each of its routers.
EXTRA_EDGES = 0.5


def star(draft: Draft, link: Words | None = None) -> Map:
    """Make a star. Its only edges are the access links, so `link` is for those."""
    hosts = draft.hosts_on_each(4)
    check_size(draft.name, nodes=hosts + 1)
    _add_hosts(draft, [draft.add_node(Node("hub", is_host=False))], hosts, otherwise=link or ())
    return draft.finish("generated star")


def ring(draft: Draft, link: Words = (), routers: int = 4) -> Map:
    hosts = draft.hosts_on_each()
    check_size(draft.name, nodes=routers * (hosts + 1))
    places = [draft.add_node(Node(f"r{number}", is_host=False)) for number in range(1, routers + 1)]
    _add_hosts(draft, places, hosts)
    # Two routers have one edge between them, and one has none.
    for at in range(routers if routers > 2 else routers - 1):
        draft.add_edge(Edge(places[at], places[(at + 1) % routers], draft.filled(link)))
    return draft.finish("generated ring")


def dumbbell(draft: Draft, link: Words = ()) -> Map:
    hosts = draft.hosts_on_each(2)
    check_size(draft.name, nodes=2 * (hosts + 1))
    left, right = (draft.add_node(Node(f"{side}-router", is_host=False)) for side in ("left", "right"))
    _add_hosts(draft, [left], hosts, "left")
    _add_hosts(draft, [right], hosts, "right")
    draft.add_edge(Edge(left, right, draft.filled(link)))
    return draft.finish("generated dumbbell")


def transit_stub(
    draft: Draft,
    link: Words | None = None,
    *,
    transits: int = 2,
    transit_routers: int = 5,
    stubs: int = 2,
    stub_routers: int = 5,
    seed: int = 1,
) -> Map:
    """Make a transit-stub network. Each transit router has `stubs` stub domains, whose routers have the hosts."""
    hosts, core = draft.hosts_on_each(), transits * transit_routers
    check_size(draft.name, nodes=core * (1 + stubs * stub_routers * (1 + hosts)))
    # Only random() is used, as it alone gives the same numbers in every release of Python.
    chance = random.Random(seed)
    edges: list[tuple[int, int, str]] = []

    def pick(choices: range | list[int]) -> int:
        return choices[math.floor(chance.random() * len(choices))]

    def connected(count: int) -> list[tuple[int, int]]:
        tree = [(pick(range(at)), at) for at in range(1, count)]
        extra = (sorted((pick(range(count)), pick(range(count)))) for _ in range(round(count * EXTRA_EDGES)))
        return list(dict.fromkeys([*tree, *((one, other) for one, other in extra if one != other)]))

    def domain(name: str, count: int, kind: str) -> list[int]:
        routers = [draft.add_node(Node(f"{name}-r{number}", is_host=False)) for number in range(1, count + 1)]
        edges.extend((routers[one], routers[other], kind) for one, other in connected(count))
        return routers

    domains = [domain(f"t{number}", transit_routers, "within a transit") for number in range(1, transits + 1)]
    edges.extend((pick(domains[one]), pick(domains[other]), "between transits") for one, other in connected(transits))
    transit_places = [router for routers in domains for router in routers]
    stub_places = []
    for number in range(core * stubs):
        routers = domain(f"s{number + 1}", stub_routers, "within a stub")
        edges.append((pick(routers), transit_places[number // stubs], "stub to transit"))
        stub_places += routers
    _add_hosts(draft, stub_places, hosts)
    for first, second, kind in edges:
        rate, least, most = TRANSIT_STUB_LINKS[kind]
        usual = option_words(rate, pick(range(least, most + 1)) * 10**6)
        draft.add_edge(Edge(first, second, usual if link is None else draft.filled(link)))
    return draft.finish(f"generated transit-stub, seed {seed}")


def _add_hosts(draft: Draft, routers: list[int], each: int, prefix: str = "h", otherwise: Words = ()) -> None:
    for number in range(len(routers) * each):
        host = draft.add_node(Node(f"{prefix}{number + 1}", is_host=True))
        draft.add_edge(Edge(host, routers[number // each], draft.access_link(otherwise)))
