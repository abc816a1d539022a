"""Draws a sweep's means with their 95 % intervals: one figure over the settings, or one figure against another."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from netconfig.tools.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# More could not be told apart.
MAX_SERIES = 18
MAX_PLACES = 40

_COLUMN_INCHES = (4.5, 3.0)
_COLOURS = (canvas.BLUE, canvas.VERMILION, canvas.GREEN, canvas.ORANGE, canvas.PURPLE, canvas.SKY)
_MARKERS = "osD^vP*Xph<>"
_LINES = ("-", "--", ":")
_MAX_LABEL_CHARACTERS = 40


class Point(NamedTuple):
    """A setting, with each figure's mean and half interval. `is_whole` unless some of its trials are left out."""

    setting: Mapping[str, str]
    estimates: Mapping[str, tuple[float, float | None]]
    is_whole: bool


class Layout:
    """The name with most values runs along an axis. Each combination of the others is a series."""

    def __init__(self, varied: Mapping[str, Sequence[str]], points: Sequence[Point]) -> None:
        self.along = max(reversed(list(varied)), key=lambda name: len(varied[name]), default="")
        self.places = list(varied.get(self.along, [""]))
        others = [name for name in varied if name != self.along and len(varied[name]) > 1]
        self.title = ", ".join(others)
        self.series: dict[str, list[Point]] = {}
        for point in points:
            self.series.setdefault(", ".join(point.setting[name] for name in others), []).append(point)
        self.is_legible = len(self.series) <= MAX_SERIES and len(self.places) <= MAX_PLACES

    def place(self, point: Point) -> int:
        return self.places.index(point.setting.get(self.along, ""))


def draw_means(figure: Figure, layout: Layout, name: str) -> None:
    axes = _axes(figure)
    for index, (label, points) in enumerate(layout.series.items()):
        # Set a little apart, so that intervals do not hide each other.
        places = [
            layout.place(point) + (index - (len(layout.series) - 1) / 2) * 0.3 / len(layout.series) for point in points
        ]
        colour, marker, line = (
            _COLOURS[index % len(_COLOURS)],
            _MARKERS[index % len(_MARKERS)],
            _LINES[index // len(_COLOURS)],
        )
        axes.plot(
            places, [point.estimates.get(name, (math.nan,))[0] for point in points], line, color=colour, linewidth=0.7
        )
        _add_key(axes, label, colour, marker)
        for place, point in zip(places, points, strict=True):
            if name in point.estimates:
                _draw_point(axes, (place, None), point.estimates[name], point, colour, marker)
    labels = list(map(_shortened, layout.places))
    is_crowded = sum(map(len, labels)) > _MAX_LABEL_CHARACTERS
    axes.set_xticks(
        range(len(labels)), labels, rotation=45 if is_crowded else 0, ha="right" if is_crowded else "center"
    )
    axes.set(xlabel=layout.along, ylabel=name, xlim=(-0.5, len(labels) - 0.5))
    _finish(figure, axes, layout)


def draw_against(figure: Figure, layout: Layout, x: tuple[str, str], y: tuple[str, str]) -> None:
    """Each axis is a figure's name and its label."""
    axes = _axes(figure)
    for index, (label, points) in enumerate(layout.series.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        _add_key(axes, label, colour, "o")
        for point in points:
            if x[0] in point.estimates and y[0] in point.estimates:
                marker = _MARKERS[layout.place(point) % len(_MARKERS)]
                _draw_point(axes, point.estimates[x[0]], point.estimates[y[0]], point, colour, marker)
    for place, value in enumerate(layout.places if layout.along else []):
        _add_key(axes, f"{layout.along} {value}", canvas.GREY, _MARKERS[place % len(_MARKERS)])
    axes.set(xlabel=x[1], ylabel=y[1])
    axes.set_xlim(left=0)
    _finish(figure, axes, layout)


def _axes(figure: Figure) -> Axes:
    figure.set_size_inches(*_COLUMN_INCHES)
    return figure.subplots()


def _draw_point(
    axes: Axes, x: tuple[float, float | None], y: tuple[float, float | None], point: Point, colour: str, marker: str
) -> None:
    face = colour if point.is_whole else "white"
    axes.errorbar(x[0], y[0], y[1], x[1], marker=marker, color=colour, mfc=face, ms=4.5, capsize=2, elinewidth=0.7)


def _add_key(axes: Axes, label: str, colour: str, marker: str, face: str | None = None) -> None:
    if label:
        # A legend leaves out a label that begins with an underscore.
        axes.plot([], [], linestyle="", marker=marker, ms=4.5, color=colour, mfc=face, label=f" {_shortened(label)}")


def _finish(figure: Figure, axes: Axes, layout: Layout) -> None:
    if not all(point.is_whole for points in layout.series.values() for point in points):
        _add_key(axes, "some trials left out", canvas.GREY, "o", "white")
    if axes.dataLim.y0 >= 0:
        canvas.from_zero(axes)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside right upper", title=_shortened(layout.title) or None, handletextpad=0)


def _shortened(label: str) -> str:
    return label if len(label) <= _MAX_LABEL_CHARACTERS else f"...{label[3 - _MAX_LABEL_CHARACTERS :]}"
