"""Noise in a measured input shrinks what multiplies it, by the noise's share of its power."""

import numpy as np
import pytest

import diffclear as dc

TIMES = np.arange(1000) / 250
INERTIA = "bodies.wheel.inertia"


def wheel(noise, bandwidth=None, estimator=None, smoothing=1e4, **settings):
    """A wheel of 2 kg m^2 whose angle, sin 2t, is logged with this noise beside its torque.

    The user's `smoothing` is by default so high that it leaves the noise in.
    """
    rng = np.random.default_rng(0)
    mechanism = dc.Mechanism(
        bodies={"wheel": dc.Body(mass=1, inertia=1.5)},
        joints={
            "axle": dc.Revolute(child="wheel", motion=dc.Measured(column="q", smoothing=smoothing))
        },
        sensors={"torque": dc.DriveSensor(joint="axle")},
    )
    recording = dc.Recording(
        TIMES,
        {"torque": -8 * np.sin(2 * TIMES) + rng.normal(0, 0.02, len(TIMES))},
        inputs={"q": np.sin(2 * TIMES) + rng.normal(0, noise, len(TIMES))},
    )
    recording = recording.below(bandwidth) if bandwidth else recording
    parameters = {INERTIA: dc.Parameter((0.1, 5))}
    study = dc.Study(
        mechanism, recordings=[recording], parameters=parameters, exact=True, **settings
    )
    return dc.fit(study, progress=False, estimator=estimator)


@pytest.mark.parametrize("noise", [2e-7, 1e-6, 2e-6, 4e-6])
def test_the_interval_allows_for_the_shrinking_of_an_inertia(noise):
    result = wheel(noise)
    estimate = result.parameters[INERTIA]
    assert result.status == "ok"
    assert estimate.interval[0] < 2 < estimate.interval[1]
    shrunk = 1 - estimate.value / 2
    assert estimate.movement["inputs"] / estimate.value == pytest.approx(shrunk, rel=0.25)
    assert any("fit.bandwidth" in finding for finding in result.findings)


@pytest.mark.parametrize("noise", [8e-6, 5e-5])
def test_an_input_that_is_largely_noise_is_named_and_the_advice_cures_it(noise):
    result = wheel(noise)
    assert not result.parameters[INERTIA].usable
    assert ("noisy_input", INERTIA) in [warning[:2] for warning in result.warnings]
    filtered = wheel(noise, bandwidth=5, smoothing=None)
    assert filtered.status == "ok"
    assert filtered.parameters[INERTIA].interval == pytest.approx((2, 2), abs=0.002)


def test_by_default_a_noisy_motion_shrinks_nothing():
    result = wheel(5e-5, smoothing=None)
    assert result.status == "ok"
    low, high = result.parameters[INERTIA].interval
    assert 1.998 < low < 2 < high < 2.002


def test_an_exact_broadband_force_is_not_taken_for_noise_but_a_noisy_one_is():
    rng = np.random.default_rng(0)
    mass = "bodies.block.mass"
    force, error = rng.normal(0, 1, (2, 400))
    mechanism = dc.Mechanism(
        bodies={"block": dc.Body(mass=1, inertia=1)},
        joints={"rail": dc.Prismatic(child="block")},
        forces={"push": dc.JointForce(joint="rail", value=dc.Measured(column="f"))},
        sensors={"a": dc.Accelerometer(body="block", axis=[1, 0, 0])},
    )

    def fitted(logged):
        signals = {"a": force / 2 + rng.normal(0, 1e-3, 400)}
        recordings = [dc.Recording(TIMES[:400], signals, inputs={"f": logged})]
        study = dc.Study(mechanism, recordings=recordings, parameters={mass: (1, 5)}, exact=True)
        return dc.fit(study, progress=False).parameters[mass]

    exact = fitted(force)
    noisy = fitted(force + 0.4 * error)
    assert exact.usable
    assert exact.interval == pytest.approx((2, 2), abs=0.002)
    assert noisy.interval[0] < 2 < 0.9 * noisy.value


def test_a_prescribed_machine_has_no_state_to_find():
    assert wheel(2e-6, initial_state="unknown").parameters == wheel(2e-6).parameters


@pytest.mark.slow
def test_windows_allow_for_it_too():
    low, high = wheel(2e-6, estimator=dc.MultipleShooting()).parameters[INERTIA].interval
    assert 1.5 < low < 2 < high
