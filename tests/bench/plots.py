"""The figures of docs/performance.md."""

import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from tests.bench.meter import Sample
from tests.bench.rows import Row

Results = Sequence[tuple[Row, dict[str, list[Sample]]]]

_STYLES = {
    "netconfig": ("netconfig", "#0072b2"),
    "rattan": ("Rattan", "#d55e00"),
    "mahimahi": ("Mahimahi", "#009e73"),
    "bare": ("bare veth", "#777777"),
}
_SCALES = {"tcp": (1e9, "Gbit/s"), "tcp-plain": (1e9, "Gbit/s"), "packets": (1e3, "thousands")}


def draw(results: Results, directory: Path) -> None:
    if rates := [result for result in results if result[0].name in _SCALES]:
        _save(_rates(rates), directory / "speed.png")
    if delays := [result for result in results if result[0].name == "delay"]:
        _save(_delays(delays), directory / "delay-error.png")


def draw_soak(minutes: Sequence[float], series: dict[str, dict[str, list[float]]], directory: Path) -> None:
    figure = Figure((9, 2.8), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(series), squeeze=False)[0], series.items(), strict=True):
        for name, values in lines.items():
            axes.plot(minutes, values, label=name)
        axes.set(title=title, xlabel="minutes", ylim=(0, None))
        axes.legend(frameon=False)
    _save(figure, directory / "soak.png")


def _rates(results: Results) -> Figure:
    figure = Figure((10, 2.2), layout="constrained")
    for axes, (row, samples) in zip(figure.subplots(1, len(results), squeeze=False)[0], results, strict=True):
        scale, unit = _SCALES[row.name]
        for name, taken in samples.items():
            (label, colour), values = _STYLES[name], [each.value / scale for each in taken]
            axes.barh(label, statistics.median(values), color=colour)
            axes.plot(values, [label] * len(values), "k|")
        axes.set(title=row.title, xlabel=f"{unit}: median and runs")
    return figure


def _delays(results: Results) -> Figure:
    figure = Figure((9, 3), layout="constrained")
    for axes, (row, samples) in zip(figure.subplots(1, len(results), squeeze=False)[0], results, strict=True):
        for name, taken in samples.items():
            errors = statistics.quantiles([error for each in taken for error in each.spread], n=1000)
            shares = [100 * (1 - rank / 1000) for rank in range(1, 1000)]
            axes.loglog(errors, shares, label=_STYLES[name][0], color=_STYLES[name][1])
        axes.set(title=row.title, xlabel="µs", ylabel="% of packets with more", xlim=(1, None))
        axes.legend(frameon=False)
    return figure


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=100, metadata={"Software": None})
    # Root draws it, in a directory that may be the caller's.
    owner = path.parent.stat()
    os.chown(path, owner.st_uid, owner.st_gid)
