"""Percentiles, yields and Sobol' indices against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results import random_builds

import diffclear as dc
from diffclear.report.tolerance_text import cause_sentence, describe_tolerances


def response(function, count, limit=None, **options):
    limits = limit and {"y.final": limit}
    return dc.tolerance_study(random_builds(function, count, **options), limits).responses[
        "y.final"
    ]


def test_ishigamis_function_has_its_known_indices():
    """The third parameter has no effect by itself, and the second no linear one."""
    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    variance = first + second + joint
    indices = response(
        lambda a, b, c: np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a),
        2000,
        keys="abc",
        draw=lambda rng, count: rng.uniform(-np.pi, np.pi, count),
    ).sensitivities
    assert list(indices) == ["a", "b", "c"]
    for key, alone, total in (("a", first, first + joint), ("b", second, second), ("c", 0, joint)):
        assert indices[key].first_order == pytest.approx(alone / variance, abs=0.03)
        assert indices[key].total == pytest.approx(total / variance, abs=0.03)


@settings(max_examples=10)
@given(st.lists(st.integers(-5, 5), min_size=3, max_size=3).filter(any), st.integers(-9, 9))
def test_a_sum_has_the_shares_of_its_squared_weights_in_any_unit(weights, power):
    total = response(
        lambda *draws: 10.0**power * (7 + np.dot(weights, draws)),
        1000,
        keys="abc",
        draw=lambda rng, count: rng.normal(100, 1, count),
    )
    shares = np.square(weights) / np.sum(np.square(weights))
    np.testing.assert_allclose([total.sensitivities[key].total for key in "abc"], shares, atol=0.04)
    assert total.explained == pytest.approx(1, abs=1e-6)


def test_the_intervals_hold_the_truth_about_95_times_in_100():
    """For 2a + b, whose 95th percentile is 3 - 0.2^0.5, and which is under 2.5 in 15 of 16."""
    held = []
    for seed in range(40):
        sample = response(lambda a, b: 2 * a + b, 80, 2.5, seed=seed)
        estimates = sample.sensitivities["a"], sample.percentiles[95], sample.within
        truths = zip(estimates, (0.8, 3 - 0.2**0.5, 15 / 16), strict=True)
        held.append([e.interval[0] <= truth <= e.interval[1] for e, truth in truths])
    assert (np.sum(held, axis=0) >= 36).all()
    assert np.ptp(sample.sensitivities["a"].interval) < 0.25


@pytest.mark.parametrize("seed", range(5))
def test_no_parameter_is_blamed_for_chaos(seed):
    table = random_builds(lambda a, b: np.sin(1e7 * a * b), 60, seed=seed)
    study = dc.tolerance_study(table)
    assert study.responses["y.final"].drivers == ()
    assert cause_sentence(study).startswith("These runs show no parameter")
    assert "jumps or chaos" in study.warnings[0]


def test_two_parameters_that_matter_alike_are_not_ranked():
    assert "too close to rank" in cause_sentence(dc.tolerance_study(random_builds(np.add, 30)))


def test_failed_runs_count_against_the_yield_and_are_reported():
    table = random_builds(lambda a, b: np.where(a > 0.75, np.nan, b), 40)
    study, failed = dc.tolerance_study(table, {"y.final": 10}), int((table["a"] > 0.75).sum())
    assert study.within.value == 1 - failed / 40
    assert f"{failed} of 40 runs FAILED" in describe_tolerances([study])
    assert study.responses["y.final"].drivers == ("b",)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: 0 * a + 3,
        lambda a, b: np.nan * a,
        lambda a, b: np.where(a > 0.5, np.inf, b),
        lambda a, b: np.inf * a,
        lambda a, b: 1.0 * (a == a.max()),
    ],
    ids=["constant", "all failed", "half unsettled", "all unsettled", "one outlier"],
)
@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_a_degenerate_response_still_has_a_report(tmp_path, function, count):
    study = dc.tolerance_study(random_builds(function, count), {"y.final": (None, 0.5)})
    dc.write_report(study, tmp_path / "report.html")
    assert "nan" not in describe_tolerances([study])
    assert ("too few" in " ".join(study.warnings)) == (count - len(study.failures) < 12)


def test_percentiles_beyond_the_runs_are_not_usable():
    percentiles = response(np.add, 24).percentiles
    assert [level for level, estimate in percentiles.items() if estimate.usable] == [5, 50, 95]
    assert percentiles[95].interval is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"limits": {"y.fnal": 1}}, "limits.y.fnal: is not a summary .* Did you mean 'y.final'"),
        ({"limits": {"y.peak": 1}}, 'Add "peaks" to its summaries'),
        ({"limits": {"y.final": (2, 1)}}, "lower limit, 2, must not be above"),
        ({"limits": {"y.final": -1}}, "limits the magnitude"),
        ({"limits": {"y.final": (None, None)}}, "open at both ends"),
        ({"limits": [1]}, "limits: expected limits by summary"),
        ({"names": ["z"]}, "names.z: is not a summary"),
    ],
)
def test_a_bad_argument_is_named(options, words):
    with pytest.raises(dc.InputError, match=words):
        dc.tolerance_study(random_builds(np.add, 5), **options)
