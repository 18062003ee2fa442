"""Fits of values that have no bounds."""

import dataclasses
import json
import runpy

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT

import diffclear as dc

LAW = "joints.axis.friction_force"
MASS = "bodies.carriage.mass"
TIMES = np.linspace(0, 4, 400)
SPEED = np.pi * np.cos(np.pi * TIMES)
ACCELERATION = -(np.pi**2) * np.sin(np.pi * TIMES)
NOISE = 0.05


class Polynomial(eqx.Module):
    """Linear in its weights, of which the data can see only five combinations."""

    weights: jax.Array

    def __call__(self, speed):
        return self.weights.sum(axis=1) @ (speed / 3) ** jnp.arange(5)


def study(law, parameters, is_free=False, **options):
    motion = None if is_free else dc.Sine(amplitude=1.0, frequency=0.5, phase=0.0)
    sensor = dc.Encoder if is_free else dc.DriveSensor
    axis = dc.Prismatic(child="carriage", motion=motion, friction_force=law)
    mechanism = dc.Mechanism(
        bodies={"carriage": dc.Body(mass=1.0, inertia=1.0)},
        joints={"axis": axis},
        sensors={"force": sensor(joint="axis", noise=NOISE)},
    )
    # The acceleration leaks into the speed's powers only over part of a cycle.
    noise = np.random.default_rng(0).normal(0, NOISE, len(TIMES))
    force = 2 * ACCELERATION + 0.3 + SPEED - 0.05 * SPEED**3 + noise
    return dc.Study(
        mechanism, dc.Recording(TIMES[:170], {"force": force[:170]}), parameters, **options
    )


@pytest.mark.parametrize("copies", [1, 40], ids=["all at once", "by reverse mode"])
def test_a_linear_law_and_the_mass_s_interval_are_those_of_least_squares(copies, tmp_path):
    law = Polynomial(jnp.zeros((5, copies)))
    start = "known" if copies == 1 else "unknown"
    given = study(
        law, {MASS: (0.5, 5.0), LAW: None}, initial_state=start, exact=True
    )  # Either serves.
    result = dc.fit(given, progress=False)
    design = np.column_stack([ACCELERATION, np.vander(SPEED / 3, 5, increasing=True)])[:170]
    mass, *powers = np.linalg.lstsq(design, given.recordings[0].signals["force"])[0]
    margin = 1.96 * NOISE * np.sqrt(np.linalg.inv(design.T @ design)[0, 0])

    assert result.status == "ok"
    assert result.values[MASS] == pytest.approx(mass, abs=1e-3 * margin)
    assert np.ptp(result.parameters[MASS].interval) / 2 == pytest.approx(margin, rel=0.06)
    assert result.learned[f"{LAW}.weights"].sum(axis=1) == pytest.approx(powers, abs=1e-4)
    curve = result.laws[LAW]
    assert curve.inputs == pytest.approx(SPEED[:170])
    assert curve.outputs == pytest.approx(design[:, 1:] @ powers, abs=1e-4)
    assert eqx.tree_equal(given.mechanism.with_values(result.values), result.mechanism)
    stored = json.loads(json.dumps(result.to_dict()))["learned"]
    assert stored[f"{LAW}.weights"] == result.learned[f"{LAW}.weights"].tolist()
    if copies == 1:
        dc.write_report(result, tmp_path / "report.html")
        assert 'alt="Each learned law' in (tmp_path / "report.html").read_text("utf-8")


def test_a_fit_that_runs_out_of_time_is_doubtful_and_keeps_its_weights():
    result = dc.fit(
        study(Polynomial(jnp.ones((5, 1))), {LAW: None}), time_limit=1e-9, progress=False
    )
    assert result.status == "doubtful"
    assert result.learned[f"{LAW}.weights"].tolist() == [[1.0]] * 5


@pytest.mark.parametrize(
    ("parameters", "options", "words"),
    [
        ({MASS: None}, {}, "mass: needs the bounds"),
        ({"joints.axis.friction_froce": None}, {}, "no number of the model has this key"),
        ({f"{LAW}.weights": (0, 1)}, {}, "is a module or an array, which takes no bounds"),
        ({LAW: (0, 1)}, {}, "is a module or an array, which takes no bounds"),
        (
            {LAW: None},
            {"initial_state": "unknown", "is_free": True},
            "fitted only by single shooting",
        ),
    ],
)
def test_what_cannot_be_learned_is_refused_with_the_cure(parameters, options, words):
    with pytest.raises(dc.InputError, match=words):
        dc.fit(study(Polynomial(jnp.ones((5, 1))), parameters, **options), progress=False)


def experiment(name):
    return runpy.run_path(str(ROOT / "experiments" / name))


@pytest.mark.study
def test_a_network_learns_a_stribeck_curve_while_the_mass_is_fitted():
    script = experiment("examples/learn_friction.py")
    result, error = script["learn"](
        [script["record"](force, 0.5, 2.0, seed) for seed, force in enumerate((3.0, 8.0))], width=8
    )
    assert result.status == "ok"
    assert result.values[MASS] == pytest.approx(2.0, rel=0.01)
    assert error < 0.05


@pytest.mark.slow
def test_a_law_learned_on_the_emps_axis_keeps_the_published_mass(reference_data):
    learned = experiment("studies/learn_emps.py")["studies"](reference_data / "measured" / "emps")[
        "learned"
    ]
    result = dc.fit(dataclasses.replace(learned, validation=()), progress=False)
    assert result.values[MASS] == pytest.approx(95.11, rel=0.01)
    curve = result.laws[LAW]
    # The published fit for forward motion, at 0.1 m/s.
    forward = curve.outputs[np.argmin(np.abs(curve.inputs - 0.1))]
    assert forward == pytest.approx(20.144 + 16.67, rel=0.05)


@pytest.mark.slow
def test_tuning_a_controller_by_gradient_softens_the_impacts():
    script = experiment("examples/tune_controller.py")
    (peak, _), (tuned_peak, tuned_error) = map(script["performance"], script["tune"](30))
    assert tuned_peak < 0.7 * peak
    assert tuned_error < 1.01 * np.radians(2)
