"""The multifractal wavelet model (Riedi, Crouse, Ribeiro and Baraniuk), fitted piece by piece as in NIST Net.

A block's mean is shared between its two halves by a random multiplier, and so on down to single values. Each scale's
multipliers have a symmetric beta distribution, whose variance gives the measured energy of the Haar wavelet there.
"""

from dataclasses import dataclass

import numpy as np

from netconfig.tools.statistics.samples import Floats
from netconfig.tools.statistics.segments import change_points

LEAST_SAMPLES = 64

_LEAST_BLOCKS = 4
_LEAST_VARIANCE = 1e-12
_MOST_VARIANCE = 0.999


@dataclass(frozen=True)
class Piece:
    """The cascade models what lies above `floor`, the least value, which stands for the path's fixed delay.

    `variances` are the multipliers', from the coarsest scale to the finest.
    """

    length: int
    floor: float
    mean: float
    block_variance: float
    variances: tuple[float, ...]

    def draw(self, repeats: int, random: np.random.Generator) -> Floats:
        """Return a row for each repeat, each with the piece's mean."""
        excess = self.mean - self.floor
        if excess <= 0:
            return np.full((repeats, self.length), self.mean)
        shape = 1 / max(self.block_variance / excess**2, _LEAST_VARIANCE)
        values = random.gamma(shape, 1 / shape, (repeats, -(-self.length >> len(self.variances))))
        for scale, variance in enumerate(self.variances, 1):
            beta = (1 / variance - 1) / 2
            first = 2 * random.beta(beta, beta, values.shape) * values
            halves = np.stack((first, np.maximum(2 * values - first, 0)), axis=2).reshape(repeats, -1)
            values = halves[:, : -(-self.length >> (len(self.variances) - scale))]
        values += np.finfo(np.float64).tiny
        rows: Floats = self.floor + excess * (values / values.mean(axis=1, keepdims=True))
        return rows


def fit_pieces(values: Floats, *, segment: bool = True) -> list[Piece]:
    return [_fit_piece(part) for part in np.split(values, change_points(values) if segment else [])]


def draw_pieces(pieces: list[Piece], count: int, random: np.random.Generator) -> Floats:
    """Draw the pieces in their measured order, afresh as often as it takes."""
    repeats = -(-count // sum(piece.length for piece in pieces))
    return np.hstack([piece.draw(repeats, random) for piece in pieces]).ravel()[:count]


def _fit_piece(values: Floats) -> Piece:
    floor = float(values.min())
    # The means of blocks at every offset, so that a length that is no power of two wastes nothing.
    means, width = values - floor, 1
    variances: list[float] = []
    while len(values) >= 2 * width * _LEAST_BLOCKS:
        first, second = means[:-width], means[width:]
        means = (first + second) / 2
        energy = float(np.mean(means**2))
        variance = float(np.mean((first - second) ** 2)) / 4 / energy if energy else 0.0
        variances.append(min(max(variance, _LEAST_VARIANCE), _MOST_VARIANCE))
        width *= 2
    return Piece(len(values), floor, float(values.mean()), float(means.var()), tuple(reversed(variances)))
