"""The engine's model of jitter, as far as a fit must know it: its shapes, their limits, and their correlation."""

import math

import numpy as np
from scipy import optimize, special

from netconfig.tools.statistics.samples import Floats

RANKS = 4096
SHARES = (np.arange(RANKS) + 0.5) / RANKS
MAX_CORRELATION = 0.9999

_DEVIATIONS_IN_PERIOD = 7.0
_HERMITE_TERMS = 48
# Kept from each of the engine's limits, for its fixed-point arithmetic and for our rounding.
_MARGIN = 0.98


def standardised(values: Floats) -> Floats:
    result: Floats = (values - values.mean()) / values.std()
    return result


def _named_shapes() -> dict[str, Floats]:
    normal, pareto = special.ndtri(SHARES), (1 - SHARES) ** (-1 / 3)
    shapes = {
        "normal": normal,
        "uniform": SHARES,
        "paretonormal": normal + 3 * pareto / (math.sqrt(3) / 2),
        "pareto": pareto,
        "heavytail": np.exp(normal),
    }
    return {name: standardised(values) for name, values in shapes.items()}


NAMED_SHAPES = _named_shapes()


def ranked(values: Floats) -> Floats:
    """Condense or stretch values to RANKS equally likely ones. Each is its part's mean, so rare peaks still count."""
    totals = np.concatenate(([0.0], np.cumsum(np.sort(values) - values.min())))
    borders = np.interp(np.linspace(0, len(values), RANKS + 1), np.arange(len(totals)), totals)
    result: Floats = np.diff(borders) * RANKS / len(values) + values.min()
    return result


def most_deviation(shape: Floats, mean: float) -> float:
    """Return the largest deviation at which no delay is negative, and at most half are zero."""
    if shape[RANKS // 2] >= shape[-1]:
        return _MARGIN * mean / -float(shape[0])
    return _MARGIN * mean * _variation(shape, shape[RANKS // 2])


def delays_by_rank(shape: Floats, mean: float, deviation: float) -> Floats:
    """Scale a shape to delays. It is cut at zero, then moved and stretched until mean and deviation hold again."""
    if mean + deviation * shape[0] >= 0:
        return mean + deviation * shape
    floor = optimize.brentq(lambda at: _variation(shape, at) - deviation / mean, shape[0], shape[RANKS // 2])
    cut: Floats = np.maximum(shape - floor, 0)
    return cut * (mean / float(cut.mean()))


def _variation(shape: Floats, floor: float) -> float:
    cut = np.maximum(shape - floor, 0)
    return float(cut.std() / cut.mean())


def ranks_of(normal: Floats) -> np.typing.NDArray[np.int64]:
    ranks: np.typing.NDArray[np.int64] = np.minimum(special.ndtr(normal) * RANKS, RANKS - 1).astype(np.int64)
    return ranks


class Correlations:
    """How alike two delays are, when correlated normal values pick their ranks."""

    def __init__(self, delays: Floats) -> None:
        # Mehler's formula: a power series whose terms are the squares of the shape's Hermite coefficients.
        borders = special.ndtri(np.arange(1, RANKS) / RANKS)
        steps = np.diff(delays) / delays.std() * _density(borders)
        terms = [
            float((steps * special.eval_hermitenorm(order, borders)).sum()) ** 2 / math.factorial(order + 1)
            for order in range(_HERMITE_TERMS)
        ]
        self._series = np.polynomial.Polynomial([0, *terms, 1 - sum(terms)])
        grid = np.arange(-16, 17) / 4
        slopes = np.diff(delays[ranks_of(grid)]) * 4
        steepness = math.sqrt((slopes**2 * _density(grid[:-1] + 1 / 8)).sum() / 4)
        self._least_period_ms = _DEVIATIONS_IN_PERIOD * steepness

    @property
    def least(self) -> float:
        """Return the least correlation that `overtake` can give."""
        return _MARGIN * float(self._series(-1.0))

    def normal_for(self, correlation: float) -> float:
        if correlation <= self._series(-1.0):
            return -1.0
        return float(optimize.brentq(lambda normal: self._series(normal) - correlation, -1, 1))

    def period_ms(self, setting: float) -> float:
        """Return the time from one new value to the next under `correlation SETTING`, when order is kept."""
        return max(self._least_period_ms, 1e-6) / (1 - setting)

    def in_order(self, setting: float, interval_ms: float) -> float:
        """Return the correlation of packets that far apart, averaged over where in a period the first falls."""
        phases = (np.arange(256) + 0.5) / 256
        periods, later_phases = np.divmod(phases + interval_ms / self.period_ms(setting), 1)
        (old, new), (later_old, later_new) = blend(phases), blend(later_phases)
        normal = np.select([periods == 0, periods == 1], [old * later_old + new * later_new, new * later_old])
        return float(self._series(normal).mean())

    def setting_for(self, correlation: float, interval_ms: float) -> float:
        """Invert `in_order`, or return the nearest setting."""
        if self.in_order(0, interval_ms) >= correlation:
            return 0.0
        if self.in_order(MAX_CORRELATION, interval_ms) <= correlation:
            return MAX_CORRELATION
        return float(optimize.brentq(lambda at: self.in_order(at, interval_ms) - correlation, 0, MAX_CORRELATION))


def blend(phases: Floats) -> tuple[Floats, Floats]:
    """Return the weights of a period's first and last value in the curve between them."""
    return (1 - phases**2) / (1 + phases**2), 2 * phases / (1 + phases**2)


def _density(normal: Floats) -> Floats:
    return np.exp(-(normal**2) / 2) / math.sqrt(math.tau)
