"""Intervals, plans and held-out data, on problems whose answer is known in closed form."""

import dataclasses

import numpy as np
import pytest
from models import block, journal
from scipy.signal import lfilter
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.identification.assessment import Linearized, Rival, assess, linear_evidence
from diffclear.identification.parameters import PriorRows
from diffclear.identification.tiles import Tiling, Weighing

TIMES = np.linspace(0, 2, 201)
START = "joints.rail.initial.position"
SPEED = "joints.rail.initial.velocity"


def evidence(residuals, design, refined_residuals=None, refined_design=None):
    """The evidence of least squares on one signal, in units of its noise, and its flat prior."""
    tiling = Tiling([len(residuals)], [0])
    fitted, refined = (
        Linearized(tiling.coefficients([values]), tiling.coefficients([jacobian]))
        for values, jacobian in (
            (residuals, design),
            (
                residuals if refined_residuals is None else refined_residuals,
                design if refined_design is None else refined_design,
            ),
        )
    )
    measured = np.full(len(fitted.residuals), 1e3)
    weighing = Weighing.of(tiling, fitted.residuals, np.ones(1), is_exact=True)
    evened = weighing.evened(fitted.residuals, weighing.is_lacking(fitted.residuals, measured))
    prior = PriorRows(np.full(design.shape[1], 0.5), np.zeros(design.shape[1]))
    return prior, linear_evidence(weighing, measured, fitted, refined, prior, 1, evened)


def deviations(prior, found):
    return assess(prior.centre, prior, found).deviations


@pytest.mark.parametrize(("memory", "most"), [(0.0, 0.97), (0.9, 1.0)])
def test_intervals_hold_the_truth_whether_or_not_the_noise_is_white(memory, most):
    rng = np.random.default_rng(0)
    design = np.vander(np.linspace(-1, 1, 2048), 2) * 1e3
    held = []
    for _ in range(300):
        noise = lfilter([1], [1, -memory], rng.standard_normal(len(design)))
        error = np.linalg.lstsq(design, noise)[0]
        held.append(np.abs(error) < 1.96 * deviations(*evidence(design @ error - noise, design)))
    assert 0.93 < np.mean(held) <= most


def test_an_error_that_recurs_in_every_cycle_does_not_average_out():
    def deviation(cycles):
        phase = np.linspace(0, 2 * np.pi * cycles, 64 * cycles, endpoint=False)
        noise = np.random.default_rng(0).standard_normal(len(phase))
        return deviations(*evidence(20 * np.cos(phase) + noise, 1e3 * np.sin(phase)[:, None]))[0]

    assert deviation(256) == pytest.approx(deviation(64), rel=0.2)


def test_solver_error_widens_an_interval_by_the_shift_that_it_causes():
    design = np.full((512, 1), 1e3)
    noise = np.random.default_rng(0).standard_normal(512)
    assert deviations(*evidence(noise, design, noise + 5))[0] == pytest.approx(5e-3, rel=1e-3)


def test_a_difference_between_two_columns_that_is_only_their_error_separates_nothing():
    noise, column, error = np.random.default_rng(0).standard_normal((3, 512))
    exact = 1e4 * np.c_[column, column]
    rough = exact + 1e2 * np.c_[error, -error]
    assert np.all(deviations(*evidence(noise, rough)) < 1e-2)
    assert np.all(deviations(*evidence(noise, rough, refined_design=exact)) > 1)


@pytest.mark.parametrize(("rise", "reach"), [(1.0, 0.01), (200.0, 1.96e-3 / 512**0.5)])
def test_an_interval_reaches_a_rival_only_if_that_fits_as_well(rise, reach):
    prior, found = evidence(np.random.default_rng(0).standard_normal(512), np.full((512, 1), 1e3))
    found = found._replace(rivals=[Rival(np.array([0.51]), rise)])
    assert 1.96 * deviations(prior, found)[0] == pytest.approx(reach, rel=0.1)


def test_a_phase_whose_bounds_span_two_turns_has_a_rival():
    swaying = block(motion=dc.Sine(amplitude=1.0, frequency=1.0))
    noise = 0.01 * np.random.default_rng(0).standard_normal(len(TIMES))
    recording = dc.Recording(TIMES, {"x": np.sin(2 * np.pi * TIMES + 1) + noise})
    result = dc.fit(dc.Study(swaying, recording, {"joints.rail.motion.phase": (0, 12)}, exact=True))
    assert [warning.code for warning in result.warnings] == ["rival_optimum"]


def coasting(**options):
    mechanism = dataclasses.replace(block(), sensors={"x": dc.Encoder(joint="rail", noise=0.01)})
    return dc.Study(
        mechanism, parameters={START: (-1, 1), SPEED: (-1, 1)}, times=TIMES, exact=True, **options
    )


def line(start, name, seed=0):
    noise = 0.01 * np.random.default_rng(seed).standard_normal(len(TIMES))
    return dc.Recording(TIMES, {"x": start + 0.3 * TIMES + noise}, name)


def test_a_plan_gives_the_covariance_of_a_straight_line_fit():
    design = np.column_stack([np.ones(len(TIMES)), TIMES])
    covariance = 0.01**2 * np.linalg.inv(design.T @ design)
    deviations = np.sqrt(np.diag(covariance))
    plan = dc.plan(coasting())
    assert [estimate.interval[1] for estimate in plan.parameters.values()] == pytest.approx(
        1.96 * deviations
    )
    assert plan.correlations[START][SPEED] == pytest.approx(covariance[0, 1] / deviations.prod())


def test_the_profile_of_a_linear_problem_is_its_interval():
    result = dc.fit(coasting(recordings=line(0.1, "a")), profiles=True)
    assert list(result.profiles) == [START, SPEED]
    for key, estimate in result.parameters.items():
        assert result.profiles[key].interval == pytest.approx(estimate.interval, abs=1e-6)


def test_as_many_samples_as_unknowns_prove_nothing():
    signal = np.where(np.arange(len(TIMES)) % 200, np.nan, line(0.1, "a").signals["x"])
    result = dc.fit(coasting(recordings=dc.Recording(TIMES, {"x": signal})))
    assert "too_few_samples" in {warning.code for warning in result.warnings}


def test_a_held_out_recording_that_disagrees_is_reported():
    study = coasting(recordings=line(0.1, "a"), validation=[line(0.1, "b", 1), line(0.5, "c", 2)])
    result = dc.fit(study)
    fitted = np.polyval(np.polyfit(TIMES, study.recordings[0].signals["x"], 1), TIMES)
    for recording in study.validation:
        rms = np.sqrt(np.mean((fitted - recording.signals["x"]) ** 2))
        assert result.validation[recording.name].sensors["x"].rms == pytest.approx(rms, rel=1e-4)
    assert [(w.code, " c:" in w.message) for w in result.warnings] == [("validation_failed", True)]
    separate = {START: dc.Parameter((-1, 1), per_recording=True), SPEED: (-1, 1)}
    assert dc.fit(dataclasses.replace(study, parameters=separate)).status == "ok"


@pytest.mark.slow
def test_friction_in_a_joint_that_never_touches_has_no_interval():
    drifting = journal(
        dc.Hertz(stiffness=1e9, restitution=0.5), friction=dc.TanhFriction(dynamic=0.1)
    )
    drifting = dataclasses.replace(
        drifting, sensors={"x": dc.PositionSensor(body="journal", direction="x")}
    )
    friction = "joints.pin.friction.dynamic"
    speed = "joints.pin.initial.eccentricity_rate.x"
    recording = dc.Recording(TIMES, {"x": 3e-4 * line(0.0, "a").signals["x"]})
    result = dc.fit(dc.Study(drifting, recording, {friction: (0.01, 0.5), speed: (0, 2e-4)}))
    assert result.parameters[friction].interval is None
    assert [(w.code, w.parameter) for w in result.warnings] == [("no_effect", friction)]
    assert result.values[speed] == pytest.approx(9e-5, rel=0.01)


PUSHED = """
bodies.cart = { mass = 5, inertia = 1 }
joints.rail = { type = "prismatic", child = "cart" }
forces.f = { type = "joint_force", joint = "rail", value = { signal = "measured", column = "F" } }
sensors.x = { type = "encoder", joint = "rail", noise = "1 mm" }
sensors.a = { type = "accelerometer", body = "cart", axis = "x", noise = "0.002 g" }

[fit.parameters]
"bodies.cart.mass" = [1, 10]
"sensors.a.bias" = ["-0.1 g", "0.1 g"]
"sensors.a.gain" = [0.5, 2]
"sensors.x.delay" = ["-0.1 s", "0.1 s"]
"""


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0.04, -0.03])
def test_a_measured_force_and_imperfect_sensors_at_two_rates(tmp_path, delay):
    rng = np.random.default_rng(0)
    late = np.maximum(TIMES - delay, 0)
    travel = 1e3 * (late / 3 - np.sin(3 * late) / 9) + rng.normal(size=len(TIMES))
    felt = 1.2 * np.sin(3 * TIMES) + 0.3 + 0.02 * rng.normal(size=len(TIMES))
    travel[np.arange(len(TIMES)) % 4 > 0] = np.nan
    config = tmp_path / "cart.toml"
    data = tmp_path / "push.csv"
    config.write_text(PUSHED)
    rows = np.column_stack([TIMES, 2e-3 * np.sin(3 * TIMES), travel, felt])
    np.savetxt(data, rows, delimiter=",", header="t,F (kN),x (mm),a", comments="")
    result = dc.fit(dc.load(config, data))
    assert result.status == "ok"
    assert list(result.values.values()) == pytest.approx([2.0, 0.3, 1.2, delay], rel=0.03)
    assert result.parameters["sensors.a.bias"].unit == "m/s^2"

    out = tmp_path / "simulated.csv"
    outcome = CliRunner().invoke(
        app, ["simulate", str(config), "--data", str(data), "--out", str(out)]
    )
    assert outcome.exit_code == 0, outcome.output
    np.testing.assert_allclose(
        dc.load(config, out).recordings[0].inputs["F"], 2 * np.sin(3 * TIMES), atol=1e-9
    )
    outcome = CliRunner().invoke(app, ["plan", str(config), "--data", str(data)])
    assert outcome.exit_code == 0, outcome.output
    assert "bodies.cart.mass" in outcome.stdout
