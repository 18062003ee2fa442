"""The fit's behaviour, on noisy samples of a closed-form damped oscillation."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from models import ROOT, block, damped_oscillation

import diffclear as dc
from diffclear.recordings.noise import noise_level

TIMES = np.linspace(0, 5, 501)
STIFFNESS, DAMPING, START = (
    f"joints.rail.{key}" for key in ("stiffness", "damping", "initial.position")
)
BOUNDS = {STIFFNESS: (5, 5000), DAMPING: (0.05, 10), START: (-1, 1)}
TRUTH = {STIFFNESS: 300, DAMPING: 1.5, START: 0.4}


def recording(seed=0, start=0.4, name="run"):
    noise = 0.003 * np.random.default_rng(seed).standard_normal(len(TIMES))
    return dc.Recording(TIMES, {"x": damped_oscillation(TIMES, 300, 1.5, start) + noise}, name)


def study(recordings=None, bounds=BOUNDS, **options):
    mechanism = block(stiffness=20.0, damping=5.0)
    return dc.Study(mechanism, recordings or recording(), bounds, exact=True, **options)


def codes(result):
    return {(warning.code, warning.parameter) for warning in result.warnings}


def assert_recovers(result, truth=TRUTH):
    """Each value is within 1 %, and its 95 % interval holds the truth."""
    assert result.values == pytest.approx(truth, rel=0.01)
    for key, value in truth.items():
        low, high = result.parameters[key].interval
        assert low <= value <= high, key


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adam(1e-3),
        optax.sgd(10.0, momentum=0.9),
        optax.adamw(optax.warmup_cosine_decay_schedule(0, 0.1, 5, 100)),
        optax.lbfgs(),
        optax.MultiSteps(optax.adam(1e-2), 16),
    ],
    ids=["adam", "momentum", "scheduled adamw", "lbfgs", "accumulated"],
)
def test_any_optax_optimiser_finds_the_parameters_and_the_initial_state(optimizer):
    result = dc.fit(study(), optimizer, finish=False)
    assert result.status == "ok"
    assert_recovers(result)


@pytest.mark.parametrize("finish", [False, True])
def test_an_optimiser_that_stands_still_is_not_believed(finish):
    result = dc.fit(study(), optax.set_to_zero(), finish=finish)
    assert result.status == "doubtful"
    assert any("would not go downhill" in warning.message for warning in result.warnings)


def test_a_seed_repeats_its_result_exactly():
    assert dc.fit(study(), seed=3).to_dict() == dc.fit(study(), seed=3).to_dict()


def test_trial_points_that_fail_are_dropped():
    limited = study(solver=dc.Solver(max_steps=1500))
    assert dc.Objective(limited)([1.0, 0.0, 1.0]) == np.inf
    assert_recovers(dc.fit(limited))


def test_a_fit_in_which_every_point_fails_raises_with_the_reason():
    with pytest.raises(dc.ComputationError, match="ran out of steps"):
        dc.fit(study(solver=dc.Solver(max_steps=2)))


def test_gaps_in_a_recording_are_skipped():
    signal = np.where(np.sin(7 * TIMES) > 0.5, np.nan, recording().signals["x"])
    assert_recovers(dc.fit(study(dc.Recording(TIMES, {"x": signal}))))


def test_recordings_share_some_parameters_and_keep_others():
    short = recording(1, start=-0.2, name="b")
    short = dc.Recording(TIMES[:300] + 60, {"x": short.signals["x"][:300]}, "b")
    bounds = BOUNDS | {START: dc.Parameter((-1, 1), per_recording=True)}
    result = dc.fit(study([recording(name="a"), short], bounds))
    expected = {STIFFNESS: 300, DAMPING: 1.5, f"{START}[a]": 0.4, f"{START}[b]": -0.2}
    assert_recovers(result, expected)


def test_a_truth_outside_the_bounds_is_doubtful():
    result = dc.fit(study(bounds=BOUNDS | {DAMPING: (0.05, 1.4)}))
    assert result.status == "doubtful"
    assert ("on_bound", DAMPING) in codes(result)


def test_parameters_that_the_data_cannot_fix_get_no_interval():
    mass = "bodies.block.mass"
    inertia = "bodies.block.inertia"
    result = dc.fit(study(bounds=BOUNDS | {mass: (1, 4), inertia: (0.1, 2)}))
    assert codes(result) >= {
        ("no_effect", inertia),
        ("inseparable", mass),
        ("inseparable", STIFFNESS),
    }
    assert [key for key, estimate in result.parameters.items() if estimate.interval] == [START]


def test_pure_noise_is_doubtful():
    noise = dc.Recording(TIMES, {"x": 0.1 * np.random.default_rng(0).standard_normal(len(TIMES))})
    assert ("no_signal", None) in codes(dc.fit(study(noise)))


def test_the_objective_can_be_trained_like_any_loss():
    objective = dc.Objective(study())
    points, losses = objective.scan(64, horizon=0.5)
    assert np.all(np.diff(losses) >= 0)
    assert objective(points[0], 0.5) == pytest.approx(losses[0], rel=1e-6)
    optimizer = optax.adam(3e-3)

    @jax.jit
    def step(point, state, horizon):
        update, state = optimizer.update(jax.grad(objective)(point, horizon), state)
        return jnp.clip(point + update, 0, 1), state

    point = points[0]
    state = optimizer.init(points[0])
    for _ in range(500):
        point, state = step(point, state, 1.0)
    assert jax.device_get(objective.values(point)) == pytest.approx(TRUTH, rel=0.05)


def test_the_linearization_has_the_gradient_of_the_loss():
    objective = dc.Objective(study())
    point = objective.point(TRUTH) + 1e-3
    step = 1e-6 * np.eye(3)
    slopes = [(objective(point + h) - objective(point - h)) / 2e-6 for h in step]
    np.testing.assert_allclose(objective.linearize(point).gradient, slopes, rtol=1e-3)


def test_the_noise_estimate_sees_through_motion_and_impacts():
    times = np.linspace(0, 10, 10_001)
    motion = np.sin(3 * times) + np.sign(np.sin(11 * times))
    noise = 0.01 * np.random.default_rng(0).standard_normal(len(times))
    assert noise_level(motion + noise) == pytest.approx(0.01, rel=0.06)


def test_a_study_refuses_a_signal_with_no_sensor():
    with pytest.raises(dc.InputError, match="no sensor 'y'"):
        dataclasses.replace(study(), recordings=dc.Recording(TIMES, {"y": TIMES}))


@pytest.mark.study
def test_the_real_pendulum_is_followed_to_the_end(reference_data):
    data = reference_data / "measured" / "pendulum" / "pendulum.csv"
    result = dc.fit(dc.load(ROOT / "configs" / "pendulum.toml", data))
    assert result.horizon == 55
    assert result.sensors["angle"].rms < 0.012
    assert 4e-4 < result.values["joints.pivot.friction_torque"] < 7e-4
    assert codes(result) == {("model_error", None)}
