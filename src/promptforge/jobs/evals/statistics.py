"""Means with 95% intervals, paired differences, and a judge's mean as people's labels correct it.

Samples come row by row, `repeat` for each, and are NaN for a row that is left out. Neither the repeats of a row nor
identical rows are independent, so the unit throughout is the distinct row. `groups` has a number for each row, which
identical ones share. Such rows keep their weight in a mean, and add nothing to its certainty.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist, fmean
from typing import NamedTuple

_ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - _ALPHA / 2)
_TINY = 1e-300
_ROUNDING = 1e-12

Groups = Sequence[int] | None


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
    better: int  # these count distinct rows
    worse: int


class _Rows(NamedTuple):
    """The mean of each distinct row, and how many times the data has it."""

    means: list[float]
    weights: list[int]

    @property
    def mean(self) -> float:
        return fmean(self.means, self.weights)

    @property
    def variance(self) -> float:
        mean = self.mean
        return fmean([(value - mean) * (value - mean) for value in self.means], self.weights)

    @property
    def size(self) -> float:
        """Kish's effective sample size: the number of rows if all have the same weight, and otherwise less."""
        return sum(self.weights) ** 2 / sum(weight * weight for weight in self.weights)

    @property
    def freedom(self) -> float:
        return max(1, self.size - 1)

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.variance / (self.size - 1))


def mean_interval(samples: Sequence[float], repeat: int, is_boolean: bool, groups: Groups = None) -> Interval:
    """Wilson's interval for booleans, and Student's for numbers."""
    rows = _distinct_rows(samples, repeat, groups)
    return _wilson(rows.mean, _effective_count(rows, repeat)) if is_boolean else _student(rows)


def paired_difference(
    samples: Sequence[float], first: Sequence[float], repeat: int, is_boolean: bool, groups: Groups = None
) -> Difference:
    """`samples` less `first`. The test is the paired t test, or the exact sign test where that one would mislead.

    For single booleans the sign test is McNemar's. It also serves where all rows differ alike, which gives no spread.
    """
    changes = _distinct_rows([own - other for own, other in zip(samples, first, strict=True)], repeat, groups)
    interval = _student(changes)
    better, worse = sum(own > _ROUNDING for own in changes.means), sum(own < -_ROUNDING for own in changes.means)
    if (is_boolean and repeat == 1) or math.isclose(min(changes.means), max(changes.means), abs_tol=_ROUNDING):
        # Copies of one row can turn the mean against most rows, whose count is then no evidence for it.
        p = _sign_test(better, worse) if (better - worse) * interval.mean > 0 else 1.0
    else:
        p = _t_tails(interval.mean / changes.standard_error, changes.freedom)
    return Difference(*interval, p, is_noise(p), better, worse)


def is_noise(p: float) -> bool:
    return p >= _ALPHA


def adjusted(ps: Sequence[float]) -> list[float]:
    """Holm's correction: however many tests there are, chance alone takes any of them under 0.05 at most that often."""
    corrected, highest = list(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        corrected[index] = highest = max(highest, min(1.0, ps[index] * (len(ps) - rank)))
    return corrected


def corrected_interval(
    samples: Sequence[float], repeat: int, pairs: Sequence[tuple[float, float]], is_boolean: bool, groups: Groups = None
) -> Interval:
    """What people would say of all rows, from a judge's `samples`, and three or more `pairs` of its value and theirs.

    This is prediction-powered inference with a fitted weight: the labels' mean, moved by as much of the judge's
    difference between all rows and the labelled ones as carries over to people. A useless judge gets no weight.
    """
    rows, count = _distinct_rows(samples, repeat, groups), len(pairs)
    judged, labels = (_Rows(list(column), [1] * count) for column in zip(*pairs, strict=True))
    judged_mean, label_mean = judged.mean, labels.mean
    covariance = fmean((value - judged_mean) * (label - label_mean) for value, label in pairs)
    weight = max(0.0, covariance / judged.variance) if judged.variance else 0.0
    shift = rows.mean - judged_mean
    mean = label_mean + weight * shift
    # One more miss is assumed, since a judge that has made none in a few rows is not known to be perfect.
    misses = count * max(0.0, labels.variance - weight * covariance) + (1 if is_boolean else labels.variance)
    leverage = shift**2 / judged.variance if weight else 0.0
    variance = misses / (count - 2) * (1 + leverage) / count + weight**2 * rows.variance / rows.size
    if not is_boolean:
        reach = _t_critical(count - 2) * math.sqrt(variance)
        return Interval(mean, mean - reach, mean + reach)
    share = min(1.0, max(0.0, mean))
    return _wilson(share, max(count / (1 + leverage), min(rows.size, share * (1 - share) / variance)))


def row_means(samples: Sequence[float], repeat: int) -> Sequence[float]:
    if repeat == 1:
        return samples
    return [math.fsum(samples[start : start + repeat]) / repeat for start in range(0, len(samples), repeat)]


def _distinct_rows(samples: Sequence[float], repeat: int, groups: Groups) -> _Rows:
    if groups is None:
        means = [mean for mean in row_means(samples, repeat) if not math.isnan(mean)]
        return _Rows(means, [1] * len(means))
    copies: dict[int, list[float]] = {}
    for group, mean in zip(groups, row_means(samples, repeat), strict=True):
        if not math.isnan(mean):
            copies.setdefault(group, []).append(mean)
    return _Rows(list(map(fmean, copies.values())), list(map(len, copies.values())))


def _effective_count(rows: _Rows, repeat: int) -> float:
    """How many independent booleans would be as exact: one a row if its repeats always agree, and at most all."""
    mean = rows.mean
    if repeat == 1 or mean in (0, 1):
        return rows.size
    variance = rows.variance
    return rows.size * (min(repeat, mean * (1 - mean) / variance) if variance else repeat)


def _wilson(share: float, count: float) -> Interval:
    pull = _Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt(share * (1 - share) / count + pull / (4 * count)) / (1 + pull)
    return Interval(share, 0.0 if share == 0 else centre - reach, 1.0 if share == 1 else centre + reach)


def _student(rows: _Rows) -> Interval:
    mean = rows.mean
    if len(rows.means) < 2:
        return Interval(mean, None, None)
    reach = _t_critical(rows.freedom) * rows.standard_error
    return Interval(mean, mean - reach, mean + reach)


def _sign_test(better: int, worse: int) -> float:
    return min(1.0, 2 * _beta_cdf(0.5, max(better, worse), min(better, worse) + 1))


def _t_tails(t: float, freedom: float) -> float:
    """The chance that Student's t is further from 0 than this."""
    return _beta_cdf(freedom / (freedom + t * t), freedom / 2, 0.5)


@lru_cache
def _t_critical(freedom: float) -> float:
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
