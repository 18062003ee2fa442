"""Fits to rigs that differ from their models, which other programs simulated."""

import dataclasses
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import CLEARANCE, FRICTION, MANIPULATOR, RESTITUTION, ROOT
from scipy import stats

import diffclear as dc
from diffclear.files.config import Config
from diffclear.files.folders import OutputFolder
from diffclear.files.results import FitInputs
from diffclear.identification.problem import Problem
from diffclear.identification.result import Allowance
from diffclear.identification.rig.rig import Rig
from diffclear.identification.synthetic import truncated
from diffclear.identification.synthetic.truncated import Normal
from diffclear.recordings import bands
from diffclear.report.text import describe_fit

CONFIGS = ROOT / "configs"
GAP = "joints.rail.stops.position.backlash"
BOUNCE = "joints.rail.stops.position.contact.restitution"
TIMES = np.arange(500) / 1000
STATISTICS = dc.SyntheticLikelihood(runs=64)


def holds(estimate, truth):
    return estimate.usable and estimate.interval[0] <= truth <= estimate.interval[1]


@pytest.mark.slow
def test_a_false_minimum_in_a_narrow_valley_is_left_behind():
    # Sliding shows only a mixture of the two, and the breakaway that parts them lasts 25 ms.
    study = dc.load(CONFIGS / "joints" / "planar.toml", [])
    truth = dict(zip(study.parameters, (0.1875, 0.39375), strict=True))
    run = dc.simulate(study.mechanism.with_values(truth), study.times, study.solver)
    recording = dc.Recording(study.times, dict(run.sensors))
    result = dc.fit(dataclasses.replace(study, recordings=recording), progress=False)
    assert result.values == pytest.approx(truth, rel=1e-3)


@given(st.integers(1, 3000))
def test_the_bands_add_up_to_the_signal(count):
    signal = np.random.default_rng(count).normal(size=count)
    np.testing.assert_allclose(bands.joined(bands.split(signal))[:count], signal, atol=1e-9)


@pytest.mark.parametrize(("mean", "deviation"), [(0.5, 0.1), (1.0, 0.2), (-0.5, 0.1), (0.3, 10.0)])
def test_draws_within_the_cube_have_the_moments_of_a_truncated_normal(mean, deviation):
    normal = Normal(np.eye(2) / deviation**2, np.full(2, mean / deviation**2))
    draws = truncated.draw(normal, 4000, np.random.default_rng(0))
    exact = stats.truncnorm(-mean / deviation, (1 - mean) / deviation, mean, deviation)
    assert draws.mean() == pytest.approx(exact.mean(), abs=0.05 * exact.std())
    assert draws.std() == pytest.approx(exact.std(), rel=0.05)


def rattle(gap, ringing=0.0, scatter=0.0):
    """A mass pushed to and fro between two walls, by rigid impacts worked out in closed form.

    It is 3 % heavier than the model's. Each impact rings the sensor's mount at 180 Hz, and its
    restitution is within `scatter` of 0.6.
    """
    rng = np.random.default_rng(1)
    step = 1e-5
    position = 0.0
    speed = 0.0
    ring = 0j
    readings = []
    for index in range(100 * len(TIMES)):
        if index % 100 == 0:
            readings.append(speed + ring.imag)
        speed += step * np.sin(2 * np.pi * 6 * (index + 0.5) * step) / 1.03
        position = position + step * speed
        ring = ring * np.exp(step * (2j * np.pi * 180 - 30))
        if abs(position) >= gap / 2 and position * speed > 0:
            restitution = 0.6 + scatter * rng.uniform(-1, 1)
            ring = ring + ringing * speed
            speed = -restitution * speed
    return np.array(readings) + 1e-4 * np.random.default_rng(0).normal(size=len(TIMES))


def rattling(signal):
    stop = dc.Stop(backlash=1e-3, contact=dc.Hertz(stiffness=1e10, restitution=0.8))
    push = dc.JointForce(joint="rail", value=dc.Sine(amplitude=1.0, frequency=6.0))
    mechanism = dc.Mechanism(
        bodies={"block": dc.Body(mass=1.0, inertia=1.0)},
        joints={"rail": dc.Prismatic(child="block", stops={"position": stop})},
        forces={"push": push},
        sensors={"speed": dc.VelocitySensor(body="block", direction="x")},
    )
    bounds = {GAP: (5e-5, 8e-4), BOUNCE: (0.3, 0.9)}
    return dc.Study(mechanism, dc.Recording(TIMES, {"speed": signal}), bounds)


@functools.cache
def ringing_fit(estimator=None):
    return dc.fit(rattling(rattle(3e-4, ringing=1.0)), estimator=estimator)


def test_one_run_finds_the_gap_and_the_restitution_of_rigid_impacts_with_a_wrong_mass():
    result = dc.fit(rattling(rattle(3e-4)))
    assert (result.status, result.estimator) == ("ok", "SingleShooting")
    assert result.values == pytest.approx({GAP: 3e-4, BOUNCE: 0.6}, rel=0.02)
    assert holds(result.parameters[GAP], 3e-4)
    assert holds(result.parameters[BOUNCE], 0.6)


@pytest.mark.parametrize("estimator", [None, pytest.param(STATISTICS, marks=pytest.mark.slow)])
def test_a_gap_is_found_though_the_sensor_rings_and_the_mass_is_wrong(estimator):
    result = ringing_fit(estimator)
    assert holds(result.parameters[GAP], 3e-4)
    assert np.ptp(result.parameters[GAP].interval) < 0.3 * 3e-4
    assert result.findings[0] == "speed has a motion at 180 Hz that the model lacks."
    # The edge of the octave below the ringing. The ringing leaks into that one too, so that about
    # one ensemble in five, by its seed or its rounding, leaves it out as well.
    edges = [125] if estimator is None else [125, 62.5]
    assert result.bands["speed"] in map(pytest.approx, edges)


def test_statistics_find_a_gap_whose_erratic_impacts_no_run_can_follow():
    result = dc.fit(rattling(rattle(3e-4, scatter=0.2)))
    assert result.estimator == "SyntheticLikelihood"
    assert holds(result.parameters[GAP], 3e-4)
    assert np.ptp(result.parameters[GAP].interval) < 0.4 * 3e-4


def test_a_restitution_is_not_usable_beside_a_motion_that_the_model_lacks():
    result = ringing_fit(None)
    assert ("absorbs_error", BOUNCE) in {warning[:2] for warning in result.warnings}
    assert (result.status, result.parameters[BOUNCE].usable) == ("doubtful", False)
    assert f"Only these values can be used: {GAP}." in describe_fit(result)


@pytest.mark.slow
def test_a_seed_repeats_its_result_on_a_cluster_as_on_threads():
    import distributed

    settings = {
        "processes": False,
        "dashboard_address": None,
        "host": "127.0.0.1",
        "protocol": "tcp",
        "n_workers": 1,
    }
    with distributed.Client(set_as_default=False, **settings) as client:
        result = dc.fit(rattling(rattle(3e-4, ringing=1.0)), estimator=STATISTICS, client=client)
    assert result.values == pytest.approx(ringing_fit(STATISTICS).values, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "signal",
    [
        0.01 * np.random.default_rng(0).normal(size=len(TIMES)),
        0.01 * np.sin(2 * np.pi * 17 * TIMES)
        + 1e-4 * np.random.default_rng(0).normal(size=len(TIMES)),
        rattle(1.2e-3),
    ],
    ids=["noise", "another machine", "beyond the bounds"],
)
def test_no_gap_is_usable_from(signal):
    assert not dc.fit(rattling(signal)).parameters[GAP].usable


def test_a_tight_joint_is_not_called_loose():
    estimate = dc.fit(rattling(rattle(0.0))).parameters[GAP]
    assert not estimate.usable or estimate.interval[0] == 0


@pytest.mark.slow
def test_the_values_of_added_parts_are_written_as_a_config_can_hold_them(tmp_path):
    config = Config(CONFIGS / "slider_crank.toml")
    study = config.study()
    problem = Problem(study).on(Rig.toleranced(study))
    mechanism = problem.mechanism_at(np.full(problem.size, 0.6))
    allowed = dict.fromkeys(problem.priors, Allowance(0.0, "", None, (0.0, 1.0)))
    result = dataclasses.replace(
        dc.fit(study, time_limit=1e-9), mechanism=mechanism, uncertain=allowed
    )
    OutputFolder(tmp_path).write_fit(result, FitInputs(config, study))
    stored = dc.load(tmp_path / "fitted.toml").mechanism.values()
    assert stored == pytest.approx(mechanism.values(), rel=1e-6, abs=0)
    added = (
        "joints.shaft.ripple.5",
        "joints.wrist_pin.friction.dynamic",
        "sensors.slider_acceleration.axis.y",
    )
    assert all(stored[key] > 0 for key in added)


def test_a_speed_ripple_is_the_series_that_it_names():
    shares = [0.01, -0.02, 0.0, 0.03]
    times = np.linspace(0, 1, 2001)
    shaft = dc.Revolute(child="wheel", speed=9.0, ripple=shares)
    wheel = dc.Mechanism(bodies={"wheel": dc.Body(mass=1.0, inertia=2.0)}, joints={"shaft": shaft})
    run = dc.simulate(wheel, times)
    turn = 9 * times
    speed = 9 * (1 + 0.01 * np.cos(turn) - 0.02 * np.sin(turn) + 0.03 * np.sin(2 * turn))
    np.testing.assert_allclose(run["joints.shaft.angular_velocity"], speed, rtol=1e-12)
    for output, rate in (
        ("angle", speed),
        ("angular_velocity", run["joints.shaft.drive_torque"] / 2),
    ):
        np.testing.assert_allclose(
            np.gradient(run[f"joints.shaft.{output}"], times, edge_order=2), rate, atol=1e-3
        )


@pytest.mark.slow
def test_a_manipulator_with_wrong_numbers_gives_all_three_and_says_what_is_wrong():
    result = dc.fit(dc.load(MANIPULATOR, CONFIGS / "data" / "manipulator-off.csv"))
    assert result.status == "ok"
    assert result.values[CLEARANCE] == pytest.approx(140e-6, rel=0.01)
    assert holds(result.parameters[CLEARANCE], 140e-6)
    assert holds(result.parameters[FRICTION], 0.12)
    assert holds(result.parameters[RESTITUTION].rebound, 0.75)
    assert any("times stiffer than the config says" in sentence for sentence in result.findings)


@pytest.mark.slow
def test_a_manipulator_whose_arm_bends_gives_its_clearance_alone():
    result = dc.fit(dc.load(MANIPULATOR, CONFIGS / "data" / "manipulator-rough.csv"))
    assert result.values[CLEARANCE] == pytest.approx(430e-6, rel=0.03)
    assert holds(result.parameters[CLEARANCE], 430e-6)
    assert [key for key, estimate in result.parameters.items() if estimate.usable] == [CLEARANCE]
    assert any(sentence.startswith("arm2_rate has a motion at 9") for sentence in result.findings)


@pytest.mark.study
def test_a_slider_crank_whose_speed_ripples_gives_its_clearance():
    result = dc.fit(dc.load(CONFIGS / "slider_crank.toml", CONFIGS / "data" / "crank-rough.csv"))
    assert result.values["joints.wrist_pin.clearance"] == pytest.approx(360e-6, rel=0.05)
    assert holds(result.parameters["joints.wrist_pin.clearance"], 360e-6)


@pytest.mark.study
def test_the_loosest_hinge_of_a_chain_is_named():
    result = dc.fit(dc.load(CONFIGS / "loose_chain.toml"))
    assert next(iter(result.loosest.items())) == (
        "joints.hinge2.clearance",
        pytest.approx(1, abs=0.02),
    )
    assert result.values["joints.hinge2.clearance"] == pytest.approx(250e-6, rel=0.2)
    assert "The loosest joint is hinge2" in describe_fit(result)
