"""Draws a trace: its capacity, delay and loss, over time or over packets."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netconfig.shared.units import fitting_rate_unit
from netconfig.tools.plots import canvas
from netconfig.tools.traces import states
from netconfig.tools.traces.trace import MAX_POINTS, Trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS = 600

_COLOURS = {"both": canvas.BLUE, "downlink": canvas.BLUE, "uplink": canvas.VERMILION}
_NAMES = {"downlink": "downlink (IN)", "uplink": "uplink (OUT)"}


def draw(figure: Figure, trace: Trace, bin_ns: int | None = None) -> None:
    if trace.kind == "states":
        ends = {side: course["course_end_ns"] / 1e9 for side, course in states.courses(trace.path, trace.text).items()}
    else:
        ends = {name: side.length_ns / 1e9 or side.entries for name, side in trace.sides.items()}
    points = min(MAX_POINTS, max(1, round(max(ends.values()) * 1e9 / bin_ns))) if bin_ns else POINTS
    preview = trace.preview(points)
    sides = preview["sides"]
    if trace.kind == "actions":
        ends = {name: side.get("packets", side["entries"]) for name, side in trace.info()["sides"].items()}

    most_bps = max((rate or 0 for curves in sides.values() for rate in curves["rate_bps"] or []), default=0)
    unit, size = fitting_rate_unit(most_bps / 2)
    rows = {
        "rate_bps": (f"Capacity ({unit})", 1 / size),
        "delay_ms": ("One-way delay (ms)", 1),
        "loss": ("Loss (%)", 100),
    }
    # A panel that is 0 throughout says nothing, unless it is the only one.
    shown = [key for key in rows if any(any(curves[key] or []) for curves in sides.values())]
    shown = shown or [key for key in rows if any(curves[key] for curves in sides.values())][:1] or ["delay_ms"]
    column = [axes for [axes] in canvas.panels(figure, len(shown))]
    for axes, key in zip(column, shown, strict=True):
        label, scale = rows[key]
        for side, curves in sides.items():
            if curves[key] is not None:
                values, edges = np.array(curves[key], dtype=float) * scale, [*curves["x"], ends[side]]
                axes.stairs(values, edges, baseline=None, color=_COLOURS[side], linewidth=0.9)
                if key == "rate_bps":
                    axes.stairs(values, edges, fill=True, color=_COLOURS[side], alpha=0.15, linewidth=0)
        axes.set_ylabel(label)
        canvas.from_zero(axes)
    if len(sides) > 1:
        handles = [column[0].plot([], [], color=_COLOURS[side], label=_NAMES[side])[0] for side in sides]
        column[0].legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)

    end = max(ends.values())
    width = max(ends[side] / len(curves["x"]) for side, curves in sides.items())
    if preview["unit"] == "packet":
        column[-1].set_xlabel("Packet" if width <= 1 else f"Packet; means over {float(f'{width:.3g}'):g} packets")
    else:
        column[-1].set_xlabel(f"Time (s); means over {canvas.time_text(width)}")
    column[-1].set_xlim(0, end or 1)
    figure.align_ylabels()
