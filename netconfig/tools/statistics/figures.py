"""A measurement's figures, each with its sampling error."""

import math
from typing import NamedTuple

import numpy as np

from netconfig.tools.statistics.samples import Floats, Measurement

# Neighbouring probes are alike, so errors come from leaving out whole blocks in turn: the block jackknife.
_BLOCKS = 32
_LEAST_PAIRS = 3


class Estimate(NamedTuple):
    """A measured figure. `error` is one standard error, or None if there is too little to tell."""

    value: float
    error: float | None


class Figures(NamedTuple):
    """A figure is None if the measurement has nothing to take it from. `duplication` is copies for each reply."""

    mean_ms: Estimate | None
    deviation_ms: Estimate | None
    correlation: Estimate | None
    loss: Estimate
    loss_burst: Estimate | None
    duplication: Estimate
    received: int
    # Of consecutive probes that were both answered.
    pairs: int
    bursts: int


def measure(measurement: Measurement) -> Figures:
    delays = measurement.round_trips_ms
    lost = np.isnan(delays)
    # Sums of squares about a value from the data lose no digits, and are exactly zero for a constant delay.
    centre = 0.0 if lost.all() else float(np.quantile(measurement.answered_ms, 0.5, method="lower"))
    offsets = np.where(lost, 0.0, delays - centre)
    follows_loss = np.concatenate(([False], lost[:-1]))
    paired = ~lost & ~follows_loss
    paired[0] = False
    later, earlier = offsets * paired, np.roll(offsets, 1) * paired
    starts = np.linspace(0, len(delays), min(_BLOCKS, len(delays)), endpoint=False).astype(np.int64)

    def sums(values: np.typing.ArrayLike) -> Floats:
        """Over everything, and then without each block."""
        blocks: Floats = np.add.reduceat(values, starts, dtype=np.float64)
        return np.concatenate(([blocks.sum()], blocks.sum() - blocks))

    received, losses, bursts, pairs = sums(~lost), sums(lost), sums(lost & ~follows_loss), sums(paired)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = sums(offsets) / received
        variance = np.maximum(sums(offsets**2) - received * mean**2, 0) / (received - 1)
        first, second = sums(earlier) / pairs, sums(later) / pairs
        spreads = (sums(earlier**2) / pairs - first**2) * (sums(later**2) / pairs - second**2)
        correlation = np.clip((sums(earlier * later) / pairs - first * second) / np.sqrt(spreads), -1, 1)
        burst = losses / bursts
    loss = losses[0] / len(delays)
    replies = max(received[0], 1)
    with np.errstate(invalid="ignore"):
        return Figures(
            mean_ms=_estimate(mean + centre),
            deviation_ms=_estimate(np.sqrt(variance)),
            correlation=_estimate(correlation) if pairs[0] >= _LEAST_PAIRS and spreads[0] > 0 else None,
            loss=_estimate(losses / (losses + received)) or Estimate(loss, None),
            loss_burst=_estimate(burst),
            duplication=Estimate(
                float(measurement.duplicates / replies), math.sqrt(measurement.duplicates) / float(replies)
            ),
            received=int(received[0]),
            pairs=int(pairs[0]),
            bursts=int(bursts[0]),
        )


def _estimate(values: Floats) -> Estimate | None:
    whole, partial = float(values[0]), values[1:]
    if not math.isfinite(whole):
        return None
    known = len(partial) > 1 and np.isfinite(partial).all()
    return Estimate(whole, math.sqrt((len(partial) - 1) * partial.var()) if known else None)
