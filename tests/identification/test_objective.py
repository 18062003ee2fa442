"""`Objective` as a pytree, against the closed form of a damped block that a force pushes."""

import dataclasses
import runpy

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT, block, damped_oscillation

import diffclear as dc

DAMPING = "joints.rail.damping"
TRUTH = {DAMPING: 3.0}
LENGTH = 60
PUSHED = block(
    damping=1.0, forces={"push": dc.JointForce(joint="rail", value=dc.Measured(column="f"))}
)


def travel(times, force, damping=3.0):
    return force / damping * (times + 2 / damping * np.expm1(-damping * times / 2))


def recording(index):
    """Each has its own name, length, clock, force and noise."""
    ages = np.linspace(0, 1 + index / 4, LENGTH - 7 * index)
    force = 1.0 + index
    noise = np.random.default_rng(index).normal(0, 1e-3 * force, len(ages))
    signals = {"x": travel(ages, force) + noise}
    inputs = {"f": np.full(len(ages), force)}
    return dc.Recording(10 * index + ages, signals, f"run {index}", inputs=inputs)


def objective_of(*indices, **options):
    study = dc.Study(PUSHED, list(map(recording, indices)), {DAMPING: (0.1, 10 + indices[0])})
    return dc.Objective(study, **options)


def expected(objective, index, damping):
    measured = recording(index)
    errors = (
        travel(measured.times - measured.times[0], 1.0 + index, damping) - measured.signals["x"]
    )
    return np.pad(errors, (0, LENGTH - len(errors))) / objective.noise["x"]


def test_objectives_of_different_recordings_share_one_trace_and_can_be_stacked():
    traces = []
    objectives = [objective_of(index, length=LENGTH) for index in range(3)]

    @eqx.filter_jit
    def residuals(objective, point):
        traces.append(objective.names)
        return objective.residuals(point, objective.duration)[:, 0]

    points = np.array([objective.point({DAMPING: 2.0}) for objective in objectives])
    wanted = [expected(objective, index, 2.0) for index, objective in enumerate(objectives)]
    np.testing.assert_allclose(list(map(residuals, objectives, points)), wanted, atol=1e-3)
    assert traces == [(DAMPING,)]
    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), *objectives)
    np.testing.assert_allclose(jax.vmap(residuals)(stack, points), wanted, atol=1e-3)
    assert list(stack.duration) == pytest.approx([1, 1.25, 1.5])
    with pytest.raises(dc.InputError, match=r"jax\.vmap"):
        stack(points[0])


def test_a_traced_batch_runs_its_own_recordings_and_has_its_share_of_the_priors():
    study = dc.Study(PUSHED, list(map(recording, range(3))), {DAMPING: (0.1, 10)})
    whole = dc.Objective(dataclasses.replace(study, uncertain={"bodies.block.inertia": "5 %"}))
    likely = whole.point({DAMPING: 2.0})
    unlikely = whole.point({DAMPING: 2.0, "bodies.block.inertia": 1.05})

    @jax.jit
    def of_batch(indices, point):
        return whole.batch(indices).residuals(point)[:, 0], whole.batch(indices)(point)

    residuals, loss = of_batch(np.array([2]), likely)
    np.testing.assert_allclose(residuals, expected(whole, 2, 2.0), atol=1e-3)
    # Two deviations from the prior's centre add 4, of which one recording in three bears a third.
    rise = (of_batch(np.array([2]), unlikely)[1] - loss) * len(recording(2).times)
    assert rise == pytest.approx(4 / 3)
    assert of_batch(np.array([3]), likely)[1] == np.inf


def test_a_padded_motion_has_the_same_acceleration_to_its_last_sample():
    rail = dc.Prismatic(child="b", motion=dc.Measured(column="x"))
    driven = dc.Mechanism(
        bodies={"b": dc.Body(mass=2.0, inertia=1.0)},
        joints={"rail": rail},
        sensors={"force": dc.DriveSensor(joint="rail", noise=1.0)},
    )
    times = np.linspace(0, 1, 20)
    cubic = dc.Recording(times, {"force": 2.0 * 6 * times}, inputs={"x": times**3})
    objective = dc.Objective(dc.Study(driven, cubic, {"bodies.b.mass": (1, 3)}), length=32)
    # With one kilogram too many, the residual is the acceleration itself. The padding has none.
    residuals = objective.residuals(objective.point({"bodies.b.mass": 3.0}))
    np.testing.assert_allclose(residuals[:, 0], np.pad(6 * times, (0, 12)), atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: dc.Objective(PUSHED), "expected a Study"),
        (lambda _: objective_of(0, length=10), "length: must be at least 60"),
        (lambda _: objective_of(0, seed="a"), "seed: expected a whole number"),
        (lambda objective: objective(TRUTH), r"objective\.point\(values\)"),
        (lambda objective: objective("0.5"), "point: expected one coordinate"),
        (lambda objective: objective.residuals([[0.5], [0.4]]), r"use jax\.vmap"),
        (lambda objective: objective([0.5], "1 s"), "horizon: expected a time in seconds"),
        (
            lambda objective: objective.linearize([0.5], np.nan),
            "horizon: expected a time in seconds",
        ),
        (lambda objective: objective.scan(0.5), "count: expected a whole number"),
        (lambda objective: objective.point([3.0]), "values: expected a dict"),
        (lambda objective: objective.point({DAMPING: "3"}), "expected one number"),
        (lambda objective: objective.point({"joints.rail.dampin": 3}), "Did you mean"),
        (lambda objective: objective.batch(0), "indices: expected a list of whole numbers"),
        (lambda objective: objective.batch([1]), "indices: must be from 0 to 0"),
        (lambda objective: objective.log_density(None), "expected a FitResult or a point"),
    ],
)
def test_a_wrong_argument_is_told_what_is_accepted(call, message):
    with pytest.raises(dc.InputError, match=message):
        call(objective_of(0))


@pytest.mark.slow
def test_a_record_that_begins_mid_swing_is_followed_from_states_of_its_own():
    times = np.linspace(0, 3, 301)
    truth = {"joints.rail.stiffness": 300.0, DAMPING: 1.5}
    signal = damped_oscillation(times + 0.37, 300, 1.5, 0.4)
    signal += np.random.default_rng(0).normal(0, 0.003, len(times))
    resting = block(stiffness=200.0, damping=5.0, initial={"position": 0.3})
    bounds = {"joints.rail.stiffness": (100, 900), DAMPING: (0.05, 10)}
    study = dc.Study(resting, dc.Recording(times, {"x": signal}), bounds, initial_state="unknown")
    objective = dc.Objective(study)
    point = objective.point(truth)
    assert len(point) == 2 + 2 * objective.windows > 4
    assert jax.device_get(objective.values(point)) == pytest.approx(truth)
    assert objective(point) == pytest.approx(1.1, abs=0.3)
    point = point + np.random.default_rng(1).normal(0, 0.01, len(point))
    slopes = [
        (objective(point + h) - objective(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))
    ]
    np.testing.assert_allclose(jax.grad(objective)(point), slopes, rtol=1e-3, atol=1e-3)


def networked():
    """A block that coasts against a network, which has yet to learn that it is a damper."""
    network = eqx.nn.MLP("scalar", "scalar", 8, 1, jnp.tanh, key=jax.random.key(0))
    mechanism = block(friction_force=network, initial={"velocity": 1.0})
    times = np.linspace(0, 1, 51)
    coasting = dc.Recording(times, {"x": -2 / 3 * np.expm1(-1.5 * times)})
    parameters = {"bodies.block.mass": (1, 4), "joints.rail.friction_force": None}
    return dc.Study(mechanism, coasting, parameters)


def test_a_networks_arrays_go_to_a_point_and_back_and_are_not_clipped():
    study = networked()
    objective = dc.Objective(study)
    point = np.random.default_rng(0).normal(0, 2, 26)
    point[0] = 7.0
    np.testing.assert_array_equal(objective.clip(point), np.r_[1.0, point[1:]])
    values = objective.values(objective.clip(point))
    changed = study.mechanism.with_values(values).values()
    weight = "joints.rail.friction_force.layers.0.weight"
    assert (changed["bodies.block.mass"], changed[weight].shape) == (4.0, (8, 1))
    back = objective.point({key: changed[key] for key in values})
    np.testing.assert_allclose(back, objective.clip(point), atol=1e-12)
    given = study.mechanism.values()[weight]
    np.testing.assert_allclose(objective.values(objective.point())[weight], given)


@pytest.mark.slow
def test_the_gradient_by_a_networks_weights_matches_a_finite_difference():
    objective = dc.Objective(networked())
    point = objective.point()
    along = np.random.default_rng(0).normal(0, 1e-5, 26)
    slope = float(objective(point + along) - objective(point - along)) / 2
    assert jax.grad(objective)(point) @ along == pytest.approx(slope, rel=1e-4)


@pytest.mark.slow
def test_minibatch_training_compiles_once_and_finds_the_truth():
    script = runpy.run_path(str(ROOT / "experiments" / "examples" / "minibatch_training.py"))
    values, compilations = script["train"](recordings=12, batch_size=3, epochs=50)
    assert compilations == 1
    assert values == pytest.approx(script["TRUTH"], rel=0.05)
