"""Scores over seeds, after Agarwal et al. (2021)."""

import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.types import ArrayLike


def interquartile_mean(scores: ArrayLike) -> float:
    """The mean of `scores` [runs] without the lowest and the highest quarter, rounded down.

    >>> interquartile_mean([100, 2, 4, 0])
    3.0
    """
    return float(_trimmed(_checked(scores)))


def bootstrap_interval(
    scores: ArrayLike, *, confidence: float = 0.95, resamples: int = 2000
) -> tuple[float, float]:
    """The percentile bootstrap's interval for the `interquartile_mean`. It is the same on each
    call, and too narrow for fewer than about ten runs."""
    checks.in_range(0, 1, confidence=confidence)
    checks.count(resamples=resamples)
    scores = np.sort(_checked(scores))
    draws = np.random.default_rng(0).choice(scores, (resamples, len(scores)))
    low, high = np.quantile(_trimmed(draws), [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def _checked(scores: ArrayLike) -> np.ndarray:
    checks.shape((None,), scores=scores)
    checks.count(**{"the number of scores": len(scores)})
    checks.in_range(-np.inf, scores=scores)
    return np.asarray(scores, np.float64)


def _trimmed(scores: np.ndarray) -> np.ndarray:
    # SciPy has this, but importing it would add a second to the start of each run.
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)
