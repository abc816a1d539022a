"""Finds where to draw a map's nodes. The same map always gets the same places."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree

from netconfig.tools.maps.map import Map, frontiers, neighbours, parts

Points = NDArray[np.float64]

# Above this, the distances between all pairs take too long, and the map is drawn as a tree.
MAX_STRESS_NODES = 1200
_STRESS_ROUNDS = 60
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def lay_out(network: Map) -> tuple[Points, int]:
    """Return each node's place, and how many have none of their own in a map that has coordinates."""
    nodes = network.nodes
    near = [list(dict.fromkeys(others)) for others in neighbours(len(nodes), network.edges)]
    # Hosts that hang on one router, and have no place apart from it, are set around it afterwards.
    leaves: defaultdict[int, list[int]] = defaultdict(list)
    for at, node in enumerate(nodes):
        router = nodes[near[at][0]] if node.is_host and len(near[at]) == 1 else None
        if router and not router.is_host and node.position in (None, router.position):
            leaves[near[at][0]].append(at)
    is_leaf = {host for hosts in leaves.values() for host in hosts}
    backbone = [at for at in range(len(nodes)) if at not in is_leaf]
    numbers = {node: number for number, node in enumerate(backbone)}
    joined = [[numbers[other] for other in near[node] if other in numbers] for node in backbone]
    stated = {numbers[at]: position for at in backbone if (position := nodes[at].position)}

    places = np.zeros((len(nodes), 2))
    has_coordinates = 2 * len(stated) >= len(backbone)
    places[backbone] = _by_coordinates(joined, stated, network.is_geographic) if has_coordinates else _by_edges(joined)
    _set_around(places, backbone, leaves)
    return places, len(backbone) - len(stated) if has_coordinates else 0


def _by_coordinates(near: list[list[int]], stated: dict[int, tuple[float, float]], is_geographic: bool) -> Points:
    known = np.array(list(stated.values()))
    if is_geographic:
        # Cut the globe at its widest empty span, so that a network across the Pacific stays in one piece.
        longitudes = np.sort(known[:, 0])
        west = longitudes[np.argmax(np.diff(longitudes, prepend=longitudes[-1] - 360))]
        known[:, 0] = (known[:, 0] - west) % 360 * max(0.2, math.cos(math.radians(known[:, 1].mean())))
    places = np.full((len(near), 2), np.nan)
    places[list(stated)] = known
    step = 0.03 * (np.ptp(known, axis=0).max() or 1)
    for frontier in frontiers(near, stated)[1:]:
        for node in frontier:
            aside = np.array([math.cos(node * _GOLDEN_ANGLE), math.sin(node * _GOLDEN_ANGLE)])
            places[node] = np.nanmean(places[near[node]], axis=0) + step * aside
    # What is joined to no known place goes in a row below.
    lost = np.flatnonzero(np.isnan(places[:, 0]))
    places[lost, 0] = np.linspace(known[:, 0].min(), known[:, 0].max(), len(lost))
    places[lost, 1] = known[:, 1].min() - 3 * step
    return places


def _by_edges(near: list[list[int]]) -> Points:
    count = len(near)
    circle = _on_circle(math.pi - np.arange(count) * 2 * math.pi / count)
    # In a mesh, all are about as far from each other.
    if count < 3 or sum(map(len, near)) > count * (count - 1) / 2 > 10:
        return circle
    return _least_stress(near, circle) if count <= MAX_STRESS_NODES else _radial_tree(near)


def _least_stress(near: list[list[int]], circle: Points) -> Points:
    """Make distances match hop counts: classical scaling, and then stress majorisation."""
    count = len(near)
    starts = np.cumsum([0, *map(len, near)])
    graph = csr_matrix((np.ones(starts[-1]), [other for others in near for other in others], starts), (count, count))
    hops = shortest_path(graph, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 2
    squares = hops**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    # The circle parts nodes that are equally far from all others.
    places: Points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1])) + 0.05 * circle[np.argsort(circle[:, 0])]
    np.fill_diagonal(hops, np.inf)
    weights = hops**-2
    solve = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / count)
    for _ in range(_STRESS_ROUNDS):
        lengths = (places**2).sum(axis=1)
        pulls = 1 / (hops * np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * places @ places.T, 1e-9)))
        places = solve @ (pulls.sum(axis=1)[:, None] * places - pulls @ places)
    return places


def _radial_tree(near: list[list[int]]) -> Points:
    """Lay each part out as a tree around its best joined node. A branch gets an angle by its number of leaves."""
    roots = [max(part, key=lambda node: len(near[node])) for part in parts(near)]
    layers = frontiers(near, roots)
    depths = {node: depth for depth, layer in enumerate(layers) for node in layer}
    parents = {
        node: next(other for other in near[node] if depths[other] < depths[node])
        for layer in layers[1:]
        for node in layer
    }
    ends = [0] * len(near)
    for node in reversed(depths):
        ends[node] = ends[node] or 1
        if node in parents:
            ends[parents[node]] += ends[node]
    free = {-1: 0}
    angles, radii = np.zeros(len(near)), np.zeros(len(near))
    for node, depth in depths.items():
        parent = parents.get(node, -1)
        free[node] = free[parent]
        free[parent] += ends[node]
        angles[node], radii[node] = free[node] + ends[node] / 2, depth + (len(roots) > 1)
    return _on_circle(angles * 2 * math.pi / free[-1]) * radii[:, None]


def _set_around(places: Points, backbone: list[int], leaves: dict[int, list[int]]) -> None:
    distinct = np.unique(places[backbone], axis=0)
    size = np.ptp(distinct, axis=0).max() or 1
    gap = np.median(KDTree(distinct).query(distinct, k=2)[0][:, 1]) if len(distinct) > 1 else size
    middle = distinct.mean(axis=0)
    for router, hosts in leaves.items():
        away = math.atan2(*(places[router] - middle)[::-1])
        steps = np.arange(len(hosts))
        radius = min(0.4 * gap, 0.25 * size) if len(hosts) > 1 else min(0.4 * gap, 0.02 * size)
        if len(hosts) > 24:
            # Too many for a circle fill a disc, as a sunflower's seeds do.
            offsets = _on_circle(steps * _GOLDEN_ANGLE) * np.sqrt((steps + 3) / (len(hosts) + 2))[:, None]
        else:
            span = 2 * math.pi if len(distinct) == 1 else min(1.5 * math.pi, 0.7 * len(hosts))
            offsets = _on_circle(away + ((steps + 0.5) / len(hosts) - 0.5) * span)
        places[hosts] = places[router] + radius * offsets


def _on_circle(angles: NDArray[np.floating]) -> Points:
    return np.column_stack([np.cos(angles), np.sin(angles)])
