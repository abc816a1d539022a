"""Draws a map. All is laid out in points, so that it is known beforehand which labels fit."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from netconfig.shared.units import format_rate
from netconfig.tools.maps.map import Map, home_routers
from netconfig.tools.plots.canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, WIDTH_INCHES
from netconfig.tools.plots.map_layout import Points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABELLED_NODES = 2000
# Of more hosts than this on one router, a few names would tell nothing.
MAX_LABELLED_SIBLINGS = 8
MAX_HEARD_PAIRS = 200_000

_WIDTH = WIDTH_INCHES * 72
_MARGIN, _TITLE_ROOM, _LEGEND_ROW = 30, 14, 14
_LEGEND_COLUMNS = 6
_MACHINE_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
_MAX_MACHINES_NAMED = 12
_EDGE_COLOUR, _UNLIMITED_COLOUR = "#8a8a8a", "#b9c7d1"
_THINNEST, _THICKEST = 0.5, 3.0
_LABEL_SIZE = 6
# More than this would make an SVG or a PDF that viewers choke on.
_MAX_VECTOR_SHAPES = 20_000


def draw(figure: Figure, network: Map, places: Points, rates: Sequence[int | None]) -> None:
    """Draw a map. `rates` has each edge's, or None where it is unlimited."""
    reach = network.radio.range_metres if network.radio else 0
    low, extent = places.min(axis=0) - reach, np.ptp(places, axis=0) + 2 * reach
    scale = (_WIDTH - 2 * _MARGIN) / (extent.max() or 1)
    height = max(extent[1] * scale + 2 * _MARGIN, 120)
    points = (places - low - extent / 2) * scale + (_WIDTH / 2, height / 2)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    marker_size = min(6.0, max(0.8, 75 / math.sqrt(len(points))))

    _draw_nodes(axes, network, points, marker_size)
    if network.radio:
        _draw_radio(axes, points, reach * scale, f"range, {reach:g} m")
    else:
        _draw_edges(axes, network, points, rates)
    if len(points) <= MAX_LABELLED_NODES:
        _draw_labels(axes, network, points, marker_size)
    legend_room = _LEGEND_ROW * math.ceil(len(axes.get_legend_handles_labels()[0]) / _LEGEND_COLUMNS)
    axes.legend(loc="lower center", ncols=_LEGEND_COLUMNS, fontsize=7.5)
    axes.set(xlim=(0, _WIDTH), ylim=(-legend_room, height + _TITLE_ROOM))
    figure.set_size_inches(WIDTH_INCHES, (legend_room + height + _TITLE_ROOM) / 72)


def _draw_nodes(axes: Axes, network: Map, points: Points, size: float) -> None:
    machines = sorted({node.machine for node in network.nodes if node.machine})
    colours = dict(zip(machines, cycle(_MACHINE_COLOURS)))
    for is_host, name, marker in ((True, "host", "o"), (False, "router", "s")):
        plain = BLUE if is_host and not machines else GREY
        if chosen := [at for at, node in enumerate(network.nodes) if node.is_host == is_host]:
            axes.scatter(
                points[chosen, 0],
                points[chosen, 1],
                s=(size * (0.8 if is_host else 1)) ** 2,
                c=[colours.get(network.nodes[at].machine or "", plain) for at in chosen],
                marker=marker,
                edgecolors="white",
                linewidths=size / 15,
                zorder=3 if is_host else 4,
                rasterized=len(chosen) > _MAX_VECTOR_SHAPES,
            )
            axes.plot([], [], marker, color=plain, markersize=4.5, label=name)
    for machine in machines[:_MAX_MACHINES_NAMED]:
        axes.plot([], [], "o", color=colours[machine], markersize=4.5, label=f"on {machine[:16]}")


def _draw_edges(axes: Axes, network: Map, points: Points, rates: Sequence[int | None]) -> None:
    limited = sorted({max(rate, 1) for rate in rates if rate is not None})
    # Many lines must be thinner, or they run together.
    thinning = min(1.0, max(0.15, 12 / math.sqrt(len(rates) or 1)))

    def width(rate: int | None) -> float:
        if rate is None or len(limited) == 1:
            return thinning
        share = math.log(max(rate, 1) / limited[0]) / math.log(limited[-1] / limited[0])
        return _THINNEST * max(thinning, 0.5) + thinning * share * (_THICKEST - _THINNEST)

    ends = np.array([(edge.first, edge.second) for edge in network.edges], dtype=int).reshape(-1, 2)
    widths = np.array([0 if rate is None else round(width(rate), 2) for rate in rates])
    for each in np.unique(widths):
        _draw_lines(
            axes, points[ends[widths == each]], each or width(None), _EDGE_COLOUR if each else _UNLIMITED_COLOUR
        )
    for rate in dict.fromkeys(limited[:1] + limited[len(limited) // 2 :][:1] + limited[-1:]):
        axes.plot([], [], color=_EDGE_COLOUR, linewidth=width(rate), label=format_rate(rate))
    if None in rates:
        axes.plot([], [], color=_UNLIMITED_COLOUR, label="unlimited")


def _draw_lines(axes: Axes, segments: Points, width: float, colour: str) -> None:
    # As a few long lines with gaps, which are far quicker to draw than a line for each.
    for start in range(0, len(segments), 500):
        some = segments[start : start + 500]
        line = np.concatenate([some, np.full((len(some), 1, 2), np.nan)], axis=1).reshape(-1, 2)
        axes.plot(line[:, 0], line[:, 1], color=colour, linewidth=width, rasterized=len(segments) > _MAX_VECTOR_SHAPES)


def _draw_radio(axes: Axes, points: Points, reach: float, label: str) -> None:
    alpha = min(0.12, max(0.01, 1.5 / len(points)))
    # A marker's size is its diameter in points, squared.
    axes.scatter(points[:, 0], points[:, 1], s=(2 * reach) ** 2, color=SKY, alpha=alpha, linewidths=0)
    axes.plot([], [], "o", color=SKY, alpha=0.3, markersize=9, markeredgewidth=0, label=label)
    # Scaling must not part two that are exactly in range.
    tree, reach = KDTree(points), reach * (1 + 1e-9)
    if tree.count_neighbors(tree, reach) <= 2 * MAX_HEARD_PAIRS:
        _draw_lines(axes, points[tree.query_pairs(reach, output_type="ndarray")], 0.7, _EDGE_COLOUR)
        axes.plot([], [], color=_EDGE_COLOUR, linewidth=0.7, label="in range")


def _draw_labels(axes: Axes, network: Map, points: Points, marker_size: float) -> None:
    hosts = {node.name for node in network.nodes if node.is_host}
    # Left, bottom, right and top of all that a label must keep clear of.
    taken = np.hstack([points - marker_size / 2, points + marker_size / 2])
    gap, height = marker_size / 2 + 1, _LABEL_SIZE + 1
    homes = home_routers(network)
    siblings = Counter(homes.values())
    for at, node in sorted(enumerate(network.nodes), key=lambda each: not each[1].is_host):
        if at in homes and siblings[homes[at]] > MAX_LABELLED_SIBLINGS:
            continue
        if not node.is_host and node.name.removesuffix("-router") in hosts:
            continue
        (x, y), width = points[at], 0.62 * _LABEL_SIZE * len(node.name) + 1
        beside, centred = y - height / 2, x - width / 2
        for left, bottom in (
            (x + gap, beside),
            (x - gap - width, beside),
            (centred, y + gap),
            (centred, y - gap - height),
        ):
            box = np.array([left, bottom, left + width, bottom + height])
            overlaps = (taken[:, :2] < box[2:]).all(axis=1) & (taken[:, 2:] > box[:2]).all(axis=1)
            if left >= 0 and box[2] <= _WIDTH and not overlaps.any():
                taken = np.vstack([taken, box])
                # Against its node, as the width is only an estimate.
                side, anchor = ("left", left) if left > x else ("right", box[2]) if box[2] < x else ("center", x)
                colour = "black" if node.is_host else GREY
                text = axes.text(anchor, bottom + height / 2, node.name, size=_LABEL_SIZE, ha=side, va="center")
                text.set(color=colour, bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.3})
                break
