"""Draws a trace: a model's values, at the mean and deviation asked for, with each packet's fate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.tools.statistics import long_range, wavelet
from netconfig.tools.statistics.faults import Faults
from netconfig.tools.statistics.samples import Floats, Measurement

MAX_SAMPLES = 50_000_000


@dataclass(frozen=True)
class Generated:
    """A drawn trace, with a value for every packet, even a lost one. `pieces` are the segments' lengths."""

    values: Floats
    lost: NDArray[np.bool_]
    duplicated: NDArray[np.bool_]
    clipped_at_zero: int
    clipped_at_most: int
    pieces: tuple[int, ...] = ()


@dataclass(frozen=True)
class Recipe:
    """Draws traces. `most` is the largest value that the format holds. Wavelets need no mean or deviation."""

    count: int
    seed: int
    mean: float | None = None
    deviation: float | None = None
    faults: Faults = field(default_factory=Faults)
    most: float = np.inf

    def gaussian(self, model: str, hurst: float, ar: Sequence[float] = (), ma: Sequence[float] = ()) -> Generated:
        """Draw from a Gaussian model, which is fgn or farima."""
        if model == "fgn":
            return self._finish(long_range.fractional_gaussian_noise(self.count, hurst, self._random(0)))
        return self._finish(long_range.farima(self.count, hurst, self._random(0), ar, ma))

    def like(self, measurement: Measurement, *, segment: bool = True) -> Generated:
        answered = measurement.answered_ms
        if len(answered) < wavelet.LEAST_SAMPLES:
            problem = f"has {len(answered)} delays, and the wavelet model needs {wavelet.LEAST_SAMPLES} or more"
            message = f"measurement {quote(measurement.name)} {problem}: measure for longer"
            raise InvalidInputError("bad_measurement", message)
        pieces = wavelet.fit_pieces(answered, segment=segment)
        values = wavelet.draw_pieces(pieces, self.count, self._random(0))
        return self._finish(values, tuple(piece.length for piece in pieces))

    def _random(self, stream: int) -> np.random.Generator:
        """Give a mechanism a random sequence of its own, so that adding loss leaves the delays as they were."""
        return np.random.default_rng([stream, self.seed])

    def _finish(self, values: Floats, pieces: tuple[int, ...] = ()) -> Generated:
        # With long-range dependence, even millions of samples stray far from the process's mean. So the series itself
        # is moved and stretched, which leaves its correlations alone.
        drawn_mean, drawn_deviation = values.mean(), values.std()
        values -= drawn_mean
        if self.deviation is not None and drawn_deviation > 1e-9 * abs(drawn_mean):
            values *= self.deviation / drawn_deviation
        values += drawn_mean if self.mean is None else self.mean
        low, high = int((values < -1e-9).sum()), int((values > self.most).sum())
        np.clip(values, 0, self.most, out=values)
        lost = self.faults.draw_losses(self.count, self._random(1))
        duplicated = (self._random(2).random(self.count) < self.faults.duplicate) & ~lost
        return Generated(values, lost, duplicated, low, high, pieces)
