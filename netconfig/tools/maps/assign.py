"""Spreads a map's nodes over machines, with METIS."""

from collections import Counter
from dataclasses import dataclass, field, replace

from netconfig.tools import extras
from netconfig.tools.maps.map import Edge, Map, home_routers
from netconfig.tools.maps.map_file import refusal
from netconfig.tools.maps.pipes import EdgePipes

# About what a packet takes from one machine of a cluster to the next. An edge with less delay cannot hide that.
TRANSIT_NS = 100_000
_COST_WITHOUT_DELAY = 10_000
# Routers count a little, so that those without hosts are spread too.
_HOST_WEIGHT = 100
_TOLERANCE = 0.03


@dataclass
class _Group:
    """Nodes that stay together: a router and its hosts."""

    machine: str | None
    is_fixed: bool
    hosts: int = 0
    # By other group, what it costs to part from it.
    ties: Counter[int] = field(default_factory=Counter)


def assign(network: Map, machines: list[str], pipes: EdgePipes) -> Map:
    """Give every node a machine."""
    if network.radio:
        raise refusal("the radio", "its one medium cannot be spread over machines: leave out --machines")
    if not machines:
        raise refusal("the machines", "there are none: name at least one")

    groups, group_of = _group(network)
    for edge in network.edges:
        first, second = group_of[edge.first], group_of[edge.second]
        if first != second:
            cost = max(1, _COST_WITHOUT_DELAY * TRANSIT_NS // (TRANSIT_NS + _delay_ns(edge, pipes)))
            groups[first].ties[second] += cost
            groups[second].ties[first] += cost
    if not all(group.is_fixed for group in groups):
        _name_parts(groups, _partition(groups, len(machines)), machines)
        _even_out(groups, machines)
    nodes = [replace(node, machine=groups[group_of[at]].machine) for at, node in enumerate(network.nodes)]
    assigned = replace(network, nodes=nodes)
    return replace(assigned, notes=[*network.notes, *_notes(network, assigned, machines, pipes)])


def _delay_ns(edge: Edge, pipes: EdgePipes) -> int:
    return min(pipe.delay_ns for pipe in pipes.of(edge.link)[: 1 if edge.one_way else 2])


def _group(network: Map) -> tuple[list[_Group], list[int]]:
    """Partition with METIS. It cannot hold a vertex in place, so all that is fixed on one machine becomes one."""
    homes = home_routers(network)
    fixed = {at: node.machine for at, node in enumerate(network.nodes) if node.machine}
    for host, router in homes.items():
        if host in fixed:
            fixed.setdefault(router, fixed[host])
    groups: list[_Group] = []
    numbers: dict[str | int, int] = {}
    group_of = []
    for at, node in enumerate(network.nodes):
        leader = homes.get(at, at)
        machine = fixed.get(at) or fixed.get(leader)
        if (number := numbers.setdefault(machine or leader, len(groups))) == len(groups):
            groups.append(_Group(machine, is_fixed=machine is not None))
        groups[number].hosts += node.is_host
        group_of.append(number)
    return groups, group_of


def _partition(groups: list[_Group], count: int) -> list[int]:
    if count == 1 or len(groups) <= count:
        return [at % count for at in range(len(groups))]
    extras.require("topology --machines", "pymetis")
    import pymetis

    # A vertex heavier than a part makes METIS complain on standard output.
    weights = [group.hosts * _HOST_WEIGHT + 1 for group in groups]
    while max(weights) > (share := -(-sum(weights) // count)):
        weights = [min(weight, share) for weight in weights]
    _, membership = pymetis.part_graph(
        count,
        adjacency=[list(group.ties) for group in groups],
        vweights=weights,
        eweights=[cost for group in groups for cost in group.ties.values()] or None,
        recursive=True,
        options=pymetis.Options(seed=1, ncuts=8, ufactor=round(_TOLERANCE * 1000)),
    )
    return list(membership)


def _name_parts(groups: list[_Group], membership: list[int], machines: list[str]) -> None:
    """Give each part to the machine of the largest fixed group in it."""
    names: dict[int, str] = {}
    for group, part in sorted(zip(groups, membership, strict=True), key=lambda each: -each[0].hosts):
        if group.machine is not None and group.machine in machines and part not in names:
            names[part] = group.machine
    free = (machine for machine in machines if machine not in names.values())
    for group, part in zip(groups, membership, strict=True):
        if part not in names:
            names[part] = next(free)
        group.machine = group.machine or names[part]


def _even_out(groups: list[_Group], machines: list[str]) -> None:
    """Even out the parts that fixed groups and small maps leave, by the cheapest moves, until none helps."""
    loads = dict.fromkeys(machines, 0)
    movable: dict[str, list[_Group]] = {machine: [] for machine in machines}
    for group in groups:
        if group.machine is not None and group.machine in loads:
            loads[group.machine] += group.hosts
            movable[group.machine] += [group] if group.hosts and not group.is_fixed else []
    slack = max(1, 2 * _TOLERANCE * sum(loads.values()) / len(machines))

    def move_some(source: str, target: str) -> bool:
        def cost(group: _Group) -> int:
            signs = {source: 1, target: -1}
            return sum(tie * signs.get(groups[other].machine or "", 0) for other, tie in group.ties.items())

        before = loads[source]
        for group in sorted(movable[source], key=cost):
            if loads[source] - loads[target] > max(slack, group.hosts):
                group.machine = target
                loads[source] -= group.hosts
                loads[target] += group.hosts
                movable[target].append(group)
        movable[source] = [group for group in movable[source] if group.machine == source]
        return loads[source] < before

    while True:
        lightest, *others = sorted(machines, key=loads.__getitem__)
        if not any(move_some(source, lightest) for source in reversed(others)):
            return


def _notes(before: Map, after: Map, machines: list[str], pipes: EdgePipes) -> list[str]:
    nodes = after.nodes
    hosts = Counter(dict.fromkeys(machines, 0))
    hosts.update(node.machine or "" for node in nodes if node.is_host)
    cut = [_delay_ns(edge, pipes) for edge in after.edges if nodes[edge.first].machine != nodes[edge.second].machine]
    shares = ", ".join(f"{machine} {count}" for machine, count in hosts.items())
    notes = [f"hosts by machine: {shares}; edges between machines: {len(cut)}"]
    if short := sum(delay < TRANSIT_NS for delay in cut):
        notes.append(f"edges between machines with under {TRANSIT_NS // 1000} us of delay to hide the transit: {short}")
    if fixed := sum(node.machine is not None for node in before.nodes):
        notes.append(f"nodes that had a machine already, and kept it: {fixed}")
    return notes
