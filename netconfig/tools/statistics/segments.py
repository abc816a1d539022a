"""Cuts a series where its level or its spread changes, as NIST Net's front end does (Carson and Santay, 4.3).

A window advances until it differs from a reference window at the start of the piece. The break is then put where two
normal distributions explain the last two windows best.
"""

import math

import numpy as np
from scipy import special

from netconfig.tools.statistics.samples import Floats

LEAST_PIECE = 32

_WINDOWS = 64
_STEPS_IN_WINDOW = 4
# A change must be large, in deviations and as a ratio of them, and also this many standard errors.
_LEVEL_CHANGE = 0.5
_SPREAD_CHANGE = 1.5
_ERRORS = 5.0
_LEAST_VARIANCE = 1e-9


def change_points(values: Floats) -> list[int]:
    """Return the index at which each piece but the first begins."""
    scores = _normal_scores(values)
    window = max(2 * LEAST_PIECE, len(values) // _WINDOWS)
    breaks: list[int] = []
    start, end = 0, 2 * window
    while end <= len(values):
        if _differ(scores[start : start + window], scores[end - window : end]):
            # The change may lie at the window's very end, so the search looks a little beyond it.
            first = end - 2 * window
            start = first + _best_split(scores[first : end + window // 2])
            breaks.append(start)
            end = start + 2 * window
        else:
            end += window // _STEPS_IN_WINDOW
    return breaks


def _normal_scores(values: Floats) -> Floats:
    """Replace values by the normal scores of their ranks, so that a lone peak does not pass for a change."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores: Floats = special.ndtri((np.cumsum(counts) - counts / 2) / len(values))[places]
    return scores


def _differ(reference: Floats, window: Floats) -> bool:
    variances = [max(float(each.var()), _LEAST_VARIANCE) for each in (reference, window)]
    # Correlated values tell less. Differences measure that without being misled by a step in the window.
    steps = sum(float(np.mean(np.diff(each) ** 2)) for each in (reference, window))
    alike = min(max(1 - steps / (4 * variances[0]), 0), 0.98)
    level_error = math.sqrt(2 * (1 + alike) / (1 - alike) / len(window))
    spread_error = math.sqrt((1 + alike**2) / (1 - alike**2) / len(window))
    level = abs(float(window.mean() - reference.mean())) / math.sqrt(sum(variances) / 2)
    spread = abs(math.log(variances[1] / variances[0])) / 2
    return level > max(_LEVEL_CHANGE, _ERRORS * level_error) or spread > max(
        math.log(_SPREAD_CHANGE), _ERRORS * spread_error
    )


def _best_split(values: Floats) -> int:
    def costs(series: Floats) -> Floats:
        """Return minus twice the log-likelihood of each prefix of the series, but for a constant."""
        lengths = np.arange(1, len(series) + 1, dtype=np.float64)
        variances = np.cumsum(series**2) / lengths - (np.cumsum(series) / lengths) ** 2
        result: Floats = np.log(np.maximum(variances, _LEAST_VARIANCE)) * lengths
        return result

    splits = np.arange(LEAST_PIECE, len(values) - LEAST_PIECE + 1)
    return int(splits[np.argmin(costs(values)[splits - 1] + costs(values[::-1])[len(values) - splits - 1])])
