"""Loss in bursts and duplication: their split between two directions, and drawing them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from netconfig.tools.statistics.figures import Figures

MAX_BURST = 1_000_000

_SIGNIFICANCE = 0.025


@dataclass(frozen=True)
class Faults:
    """Losses and duplicates. `burst` is the mean length of a run of losses, or None if they are independent."""

    loss: float = 0.0
    burst: float | None = None
    duplicate: float = 0.0

    def draw_losses(self, count: int, random: np.random.Generator) -> NDArray[np.bool_]:
        if self.burst is None or self.loss in (0, 1):
            return random.random(count) < self.loss
        to_good = 1 / self.burst
        to_bad = min(to_good * self.loss / (1 - self.loss), 1)
        is_bad = bool(random.random() < self.loss)
        # Runs of the two states take turns, and their lengths are geometric.
        chances = (to_good, to_bad) if is_bad else (to_bad, to_good)
        batch = (int(count / (1 / to_good + 1 / to_bad)) + 16, 2)
        runs = np.zeros(0, np.int64)
        while runs.sum() < count:
            runs = np.append(runs, np.minimum(random.geometric(chances, batch), count))
        lengths = np.diff(np.minimum(np.cumsum(runs), count), prepend=0)
        return np.repeat(np.arange(len(runs)) % 2 != is_bad, lengths)


def least_burst(loss: float) -> float:
    """Return the least mean burst at a loss. Shorter ones would need more gaps than there are delivered packets."""
    return max(1.0, loss / (1 - loss))


def fit_faults(figures: Figures, share: float, duplicate_share: float) -> Faults:
    """Fit one direction's faults. A probe must survive both, so the chances of surviving are shared, as powers."""
    whole = figures.loss.value
    loss = round(1 - (1 - whole) ** share, 8)
    duplicate = round(min((1 + figures.duplication.value) ** duplicate_share - 1, 1.0), 8)
    if figures.loss_burst is None or not 0 < loss < 1 or not _is_bursty(figures):
        return Faults(loss, None, duplicate)
    # The same holds for the chance that no burst begins after a delivered probe.
    begins = 1 - (1 - min(whole / (1 - whole) / figures.loss_burst.value, 1)) ** share
    burst = max(loss / (1 - loss) / begins, least_burst(loss) * 1.000001 if loss >= 0.5 else 1)
    return Faults(loss, math.ceil(burst * 1000) / 1000 if burst <= MAX_BURST else _longest(loss), duplicate)


def _longest(loss: float) -> float | None:
    return MAX_BURST if least_burst(loss) < MAX_BURST else None


def _is_bursty(figures: Figures) -> bool:
    """Say whether a loss follows a loss more often, or less, than chance explains."""
    assert figures.loss_burst is not None
    lost = round(figures.loss_burst.value * figures.bursts)
    repeats = lost - figures.bursts
    fewer = special.bdtr(repeats, lost, figures.loss.value)
    more = special.bdtrc(repeats - 1, lost, figures.loss.value) if repeats else 1.0
    return bool(min(fewer, more) < _SIGNIFICANCE)
