"""Draws a fit against its data: the samples, their distribution and tail, and their autocorrelation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netconfig.tools.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from netconfig.tools.statistics.fit import Fit
    from netconfig.tools.statistics.samples import Floats

_SEED = 1
_LEAST_DRAWN, _MOST_DRAWN = 20_000, 500_000
_MOST_DOTS = 20_000
_MOST_LAGS = 50
_CURVE_POINTS = 400


def draw(figure: Figure, fitted: Fit) -> None:
    measurement = fitted.measurement
    measured = measurement.round_trips_ms
    modelled = fitted.sample_round_trips_ms(min(max(len(measured), _LEAST_DRAWN), _MOST_DRAWN), _SEED)
    label = "One-way delay (ms)" if measurement.one_way else "Round trip (ms)"
    figure.set_size_inches(canvas.WIDTH_INCHES, 4.8)
    halves = figure.add_gridspec(2, 1)
    samples = figure.add_subfigure(halves[0]).subplots(1, 2, sharex=True, sharey=True)
    distribution, tail, correlation = figure.add_subfigure(halves[1]).subplots(1, 3)
    for name, values, colour, axes in (
        ("Measured", measured, canvas.BLUE, samples[0]),
        ("Fitted", modelled, canvas.VERMILION, samples[1]),
    ):
        _draw_samples(axes, values[: len(measured)], colour)
        answered = np.sort(values[~np.isnan(values)])
        if not len(answered):
            continue
        loss = 100 * (1 - len(answered) / len(values))
        axes.set_title(f"{name}: {answered.mean():.4g} \u00b1 {answered.std():.3g} ms, {loss:.2g} % lost", color=colour)
        style = "-" if values is measured else "--"
        ranks = _ranks(len(answered))
        shares = (ranks + 1) / len(answered)
        distribution.step(
            [answered[0], *answered[ranks]], [0, *shares], style, where="post", color=colour, label=name.lower()
        )
        tail.step(answered[ranks], 1 - ranks / len(answered), style, where="pre", color=colour)
        if len(found := autocorrelation(values, max(1, min(_MOST_LAGS, len(measured) // 4)))):
            correlation.plot(np.arange(len(found)), found, style, color=colour)

    samples[0].set_ylabel(label)
    distribution.set(xlabel=label, ylabel="Share at or below", ylim=(0, 1.02))
    distribution.legend(loc="lower right")
    tail.set(xlabel=label, ylabel="Share at or above", yscale="log")
    tail.set_ylim(min(0.1, 0.5 / len(measurement.answered_ms)), 1.3)
    # The usual labels of a logarithmic axis are mathtext, which is switched off.
    tail.yaxis.set_major_formatter("{x:g}")
    tail.tick_params(axis="y", which="minor", labelleft=False)
    noise = min(1.0, 1.96 / np.sqrt(len(measurement.answered_ms)))
    correlation.axhspan(-noise, noise, color=canvas.PALE, linewidth=0, zorder=0.8)
    correlation.set(xlabel="Lag (probes)", ylabel="Autocorrelation")
    for axes in (*samples, correlation):
        axes.locator_params(axis="x", integer=True, nbins=5)


def autocorrelation(values: Floats, lags: int) -> Floats:
    """Return the autocorrelation from lag 0, leaving out lost probes. It is empty if the values are all alike."""
    is_answered = ~np.isnan(values)
    if np.ptp(values[is_answered]) < 1e-9:
        return np.zeros(0)
    centred = np.where(is_answered, values - values[is_answered].mean(), 0)
    covariances = [
        centred[lag:]
        @ centred[: len(values) - lag]
        / max(1, (is_answered[lag:] & is_answered[: len(values) - lag]).sum())
        for lag in range(min(lags + 1, len(values)))
    ]
    return np.asarray(np.clip(np.array(covariances) / covariances[0], -1, 1))


def _ranks(count: int) -> np.ndarray:
    """Enough for a smooth curve, and closer together in the tail."""
    even, in_tail = np.linspace(0, count - 1, _CURVE_POINTS), count - np.geomspace(1, count, _CURVE_POINTS)
    return np.unique(np.concatenate([even, in_tail]).round().astype(int))


def _draw_samples(axes: Axes, values: Floats, colour: str) -> None:
    stride = -(-len(values) // _MOST_DOTS)
    probes, values = np.arange(1, len(values) + 1)[::stride], values[::stride]
    is_many = len(values) > 500
    axes.plot(probes, values, ".", color=colour, markersize=2 if is_many else 5, markeredgewidth=0, rasterized=is_many)
    lost = probes[np.isnan(values)]
    marks = np.full(len(lost), 0.02)
    axes.plot(lost, marks, "|", color=canvas.GREY, markersize=5, mew=0.5, transform=axes.get_xaxis_transform())
    axes.margins(y=0.08)
    axes.set_xlabel("Probe" + (f", one in {stride}" if stride > 1 else "") + ("; | is a loss" if len(lost) else ""))
