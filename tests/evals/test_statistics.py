"""The intervals and the paired tests agree with SciPy's."""

import random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from promptforge.jobs.evals.statistics import adjusted, corrected_interval, is_noise, mean_interval, paired_difference

seeded = settings(max_examples=150, derandomize=True, deadline=None)
SIZES = st.one_of(st.integers(2, 40), st.integers(41, 5000))


def close(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-9)


def coins(generator, count):
    share = generator.choice([0, 1, generator.random(), generator.random()])
    return [generator.random() < share for _ in range(count)]


def row_means(samples, repeat):
    return [sum(samples[start : start + repeat]) / repeat for start in range(0, len(samples), repeat)]


@seeded
@given(st.integers(), SIZES)
def test_booleans_have_wilsons_interval_and_mcnemars_exact_test(seed, count):
    generator = random.Random(seed)
    own, first = coins(generator, count), coins(generator, count)
    expected = stats.binomtest(sum(own), count).proportion_ci(method="wilson")
    assert mean_interval(own, 1, True) == close((sum(own) / count, expected.low, expected.high))
    better, worse = (sum(a > b for a, b in zip(*pair, strict=True)) for pair in ((own, first), (first, own)))
    p = stats.binomtest(better, better + worse).pvalue if better + worse else 1
    assert paired_difference(own, first, 1, True).p == close(p)


@seeded
@given(st.integers(), SIZES, st.integers(1, 4), st.sampled_from([1e-3, 1, 1e6]))
def test_numbers_have_students_interval_and_paired_test_over_the_rows_means(seed, count, repeat, scale):
    generator = random.Random(seed)
    first = [generator.gauss(5, 1) * scale for _ in range(count * repeat)]
    shift = generator.choice([0, 0.05, 1])
    own = [value + generator.gauss(shift, 1) * scale for value in first]
    rows, first_rows = row_means(own, repeat), row_means(first, repeat)
    assert mean_interval(own, repeat, False)[1:] == close(tuple(stats.ttest_1samp(rows, 0).confidence_interval()))
    expected, found = stats.ttest_rel(rows, first_rows), paired_difference(own, first, repeat, False)
    assert (found.low, found.high, found.p) == close((*expected.confidence_interval(), expected.pvalue))
    assert found.within_noise == (found.low <= 0 <= found.high)


@seeded
@given(st.integers(), st.integers(2, 200), st.integers(2, 5))
def test_repeats_that_agree_add_no_certainty_and_others_no_more_than_new_rows(seed, count, repeat):
    generator = random.Random(seed)
    rows = coins(generator, count)
    assert mean_interval([own for own in rows for _ in range(repeat)], repeat, True) == close(
        mean_interval(rows, 1, True)
    )
    samples = coins(generator, count * repeat)
    assume(any(samples))
    clustered, independent = mean_interval(samples, repeat, True), mean_interval(samples, 1, True)
    assert clustered.low <= independent.low + 1e-12 and clustered.high >= independent.high - 1e-12


def test_the_interval_of_clustered_booleans_holds_the_truth_about_as_often_as_it_says():
    generator, hits = random.Random(1), 0
    for _ in range(1000):
        shares = [generator.betavariate(0.7, 0.3) for _ in range(40)]
        found = mean_interval([generator.random() < share for share in shares for _ in range(5)], 5, True)
        hits += found.low <= 0.7 <= found.high
    assert 930 <= hits <= 975


def test_few_rows_that_differ_alike_prove_nothing():
    assert mean_interval([3.0], 1, False) == (3, None, None)
    assert paired_difference([2, 3, 4], [1, 2, 3], 1, False).within_noise
    assert not paired_difference([2] * 6, [1] * 6, 1, False).within_noise


@pytest.mark.parametrize(("tests", "repeat", "is_boolean"), [(1, 1, True), (8, 1, True), (8, 3, True), (8, 1, False)])
def test_an_unchanged_noisy_prompt_seldom_seems_to_fall_however_many_scores_it_has(tests, repeat, is_boolean):
    generator, alarms = random.Random(1), 0

    def samples(shares):
        draws = [generator.random() / share for share in shares for _ in range(repeat)]
        return [draw < 1 for draw in draws] if is_boolean else draws

    for _ in range(200):
        shares = [generator.uniform(0.3, 1) for _ in range(40)]
        changes = [paired_difference(samples(shares), samples(shares), repeat, is_boolean) for _ in range(tests)]
        ps = adjusted([own.p for own in changes])
        alarms += any(own.mean < 0 and not is_noise(p) for own, p in zip(changes, ps, strict=True))
    assert alarms <= 10


@pytest.mark.parametrize(("false_yes", "false_no", "labels"), [(0.25, 0.05, 100), (0.05, 0, 30), (0.5, 0.5, 50)])
def test_a_corrected_interval_holds_peoples_figure_and_is_no_wider_than_their_labels_give(false_yes, false_no, labels):
    generator, hits, width, plain_width = random.Random(1), 0, 0, 0
    for _ in range(400):
        people = [generator.random() < 0.4 for _ in range(500)]
        judge = [generator.random() < (1 - false_no if label else false_yes) for label in people]
        found = corrected_interval(judge, 1, list(zip(judge, people, strict=True))[:labels], True)
        plain = mean_interval(people[:labels], 1, True)
        hits += found.low <= 0.4 <= found.high
        width, plain_width = width + found.high - found.low, plain_width + plain.high - plain.low
    assert hits >= 370 and width < plain_width * (1.01 if false_yes == 0.5 else 0.85)


@seeded
@given(st.integers(), st.integers(2, 50), st.integers(2, 5), st.booleans())
def test_copies_of_the_rows_change_no_figure(seed, count, copies, is_boolean):
    generator = random.Random(seed)
    own, first = (coins(generator, count) for _ in range(2))
    groups = list(range(count)) * copies
    assert mean_interval(own * copies, 1, is_boolean, groups) == close(mean_interval(own, 1, is_boolean))
    expected = paired_difference(own, first, 1, is_boolean)
    assert paired_difference(own * copies, first * copies, 1, is_boolean, groups).p == close(expected.p)
