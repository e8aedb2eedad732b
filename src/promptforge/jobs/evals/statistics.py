"""Means with 95% intervals, and paired differences.

Samples come row by row, `repeat` for each. Repeats of one row are not independent, so the row is the unit throughout.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

_ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - _ALPHA / 2)
_TINY = 1e-300


class Interval(NamedTuple):
    mean: float
    low: float | None  # one number says nothing of the spread
    high: float | None


class Difference(NamedTuple):
    mean: float
    low: float | None
    high: float | None
    p: float  # how likely one so large is, either way, if the variants are equally good
    within_noise: bool


def mean_interval(samples: Sequence[float], repeat: int, is_boolean: bool) -> Interval:
    """Wilson's interval for booleans, and Student's for numbers."""
    rows = _row_means(samples, repeat)
    return _wilson(fmean(rows), _effective_count(rows, repeat)) if is_boolean else _student(rows)


def paired_difference(samples: Sequence[float], first: Sequence[float], repeat: int, is_boolean: bool) -> Difference:
    """`samples` less `first`. The test is the paired t test, or the exact sign test where that one would mislead.

    For single booleans the sign test is McNemar's. It also serves where all rows differ alike, which gives no spread.
    """
    changes = [own - other for own, other in zip(_row_means(samples, repeat), _row_means(first, repeat), strict=True)]
    interval = _student(changes)
    if (is_boolean and repeat == 1) or math.isclose(min(changes), max(changes), abs_tol=1e-12):
        p = _sign_test(sum(change > 1e-12 for change in changes), sum(change < -1e-12 for change in changes))
    else:
        p = _t_tails(interval.mean / _standard_error(changes), len(changes) - 1)
    return Difference(*interval, p, p >= _ALPHA)


def _row_means(samples: Sequence[float], repeat: int) -> list[float]:
    return [math.fsum(samples[start : start + repeat]) / repeat for start in range(0, len(samples), repeat)]


def _effective_count(rows: Sequence[float], repeat: int) -> float:
    """How many independent booleans would be as exact: one a row if its repeats always agree, and at most all."""
    mean = fmean(rows)
    if repeat == 1 or mean in (0, 1):
        return len(rows)
    variance = _squared_deviations(rows) / len(rows)
    return len(rows) * (min(repeat, mean * (1 - mean) / variance) if variance else repeat)


def _wilson(share: float, count: float) -> Interval:
    pull = _Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt(share * (1 - share) / count + pull / (4 * count)) / (1 + pull)
    return Interval(share, 0.0 if share == 0 else centre - reach, 1.0 if share == 1 else centre + reach)


def _student(values: Sequence[float]) -> Interval:
    mean = fmean(values)
    if len(values) < 2:
        return Interval(mean, None, None)
    reach = _t_critical(len(values) - 1) * _standard_error(values)
    return Interval(mean, mean - reach, mean + reach)


def _standard_error(values: Sequence[float]) -> float:
    return math.sqrt(_squared_deviations(values) / (len(values) - 1) / len(values))


def _squared_deviations(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.fsum((value - mean) * (value - mean) for value in values)


def _sign_test(better: int, worse: int) -> float:
    if better == worse:
        return 1.0
    return min(1.0, 2 * _beta_cdf(0.5, max(better, worse), min(better, worse) + 1))


def _t_tails(t: float, freedom: int) -> float:
    """The chance that Student's t is further from 0 than this."""
    return _beta_cdf(freedom / (freedom + t * t), freedom / 2, 0.5)


def _t_critical(freedom: int) -> float:
    low, high = _Z, 13.0  # it is 12.7 with one degree of freedom, and falls towards the normal's
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if _t_tails(middle, freedom) > _ALPHA else (low, middle)
    return low


def _beta_cdf(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, as a continued fraction evaluated by Lentz's method."""
    if x in (0, 1):
        return x
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only below this
        return 1 - _beta_cdf(1 - x, b, a)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 100_000):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = numerator * x / ((a + step - 1) * (a + step))
        upper, lower = (1 + term / upper) or _TINY, 1 / ((1 + term * lower) or _TINY)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
