"""Gaussian series with long-range dependence, by circulant embedding (Davies and Harte), which is exact."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from netconfig.tools.statistics.samples import Floats

# The short-range filter wraps around the circle, so the circle is longer than the series by this much.
_SPARE = 4096
MAX_AR_ROOT = 0.99


def fractional_gaussian_noise(count: int, hurst: float, random: np.random.Generator) -> Floats:
    """Draw the noise. The process has mean 0 and deviation 1, which one series need not have."""
    lags = np.arange(2, _half_circle(count) + 1, dtype=np.float64)
    # The textbook's second difference of lag^2H loses every digit at long lags.
    tail = np.expm1(2 * hurst * np.log1p(1 / lags))
    tail += np.expm1(2 * hurst * np.log1p(-1 / lags))
    tail *= lags ** (2 * hurst) / 2
    del lags
    spectrum = fft.dct(np.concatenate(([1, 2 ** (2 * hurst - 1) - 1], tail)), type=1, overwrite_x=True)
    del tail
    return _with_spectrum(spectrum, count, random)


def farima(
    count: int, hurst: float, random: np.random.Generator, ar: Sequence[float] = (), ma: Sequence[float] = ()
) -> Floats:
    """FARIMA(p, d, q) with d = hurst - 1/2, as (1 - ar1 B - ...)(1 - B)^d x = (1 + ma1 B + ...) e."""
    order = hurst - 0.5
    half = _half_circle(count)
    lags = np.arange(half + 1, dtype=np.float64)
    lags[1:] = (lags[1:] - 1 + order) / (lags[1:] - order)
    lags[0] = 1
    spectrum = fft.dct(np.cumprod(lags, out=lags), type=1, overwrite_x=True)
    del lags
    if ma:
        spectrum *= np.abs(fft.rfft([1, *ma], 2 * half)) ** 2
    if ar:
        spectrum /= np.abs(fft.rfft([1, *(-each for each in ar)], 2 * half)) ** 2
    return _with_spectrum(spectrum, count, random)


def is_stationary(ar: Sequence[float]) -> bool:
    return bool((np.abs(np.roots([1, *(-each for each in ar)])) <= MAX_AR_ROOT + 1e-9).all())


def _half_circle(count: int) -> int:
    return int(fft.next_fast_len(count + _SPARE, real=True))


def _with_spectrum(spectrum: Floats, count: int, random: np.random.Generator) -> Floats:
    # Rounding can leave a term just below zero.
    np.maximum(spectrum, 0, out=spectrum)
    spectrum /= 2 * (2 * spectrum.sum() - spectrum[0] - spectrum[-1])
    # The first and the last term are real, so one normal value must carry what two do elsewhere.
    spectrum[[0, -1]] *= 2
    terms = random.standard_normal(2 * len(spectrum)).view(np.complex128)
    terms *= np.sqrt(spectrum, out=spectrum)
    series: Floats = fft.irfft(terms, norm="forward", overwrite_x=True)[:count].copy()
    return series
