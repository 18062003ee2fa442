"""Multiple shooting on a journal that rattles chaotically in a shaken bearing.

A change in rounding alone gives another record, and a 95 % interval misses the truth on one record
in twenty. So the record whose intervals are tested is a stored one.
"""

import dataclasses
import functools

import numpy as np
import optax
import pytest
from models import reference

import diffclear as dc

CLEARANCE = "joints.pin.clearance"
RESTITUTION = "joints.pin.contact.restitution"
TRUTH = {CLEARANCE: 4e-4, RESTITUTION: 0.8}
TIMES = 0.5 + np.arange(800) / 2000
MECHANISM = dc.Mechanism(
    bodies={name: dc.Body(mass=1.0, inertia=1e-4) for name in ("table", "journal")},
    joints={
        "shaker": dc.Prismatic(child="table", motion=dc.Sine(amplitude=1e-3, frequency=20)),
        "pin": dc.Revolute(
            parent="table",
            child="journal",
            clearance=8e-4,
            bearing_radius=0.01,
            contact=dc.Hertz(stiffness=1e9, restitution=0.5),
            initial={"eccentricity": (0.0, 0.0)},  # Seated, it would only rock.
        ),
    },
    sensors={"speed": dc.VelocitySensor(body="journal", direction=(1.0, 0.5), noise=1e-3)},
    gravity=(0.0, -9.81),
)
BOUNDS = {CLEARANCE: (1e-4, 1e-3), RESTITUTION: (0.4, 0.95)}
STUDY = dc.Study(MECHANISM, parameters=BOUNDS, initial_state="unknown", times=TIMES, exact=True)


def recording(truth=TRUTH, late=0.0, name="run"):
    speed = dc.simulate(MECHANISM.with_values(truth), TIMES + late).sensors["speed"]
    noise = 1e-3 * np.random.default_rng(0).standard_normal(len(TIMES))
    return dc.Recording(TIMES + late, {"speed": speed + noise}, name)


def codes(result):
    return {warning.code for warning in result.warnings}


@functools.cache
def fitted():
    held_out = recording(late=1.0, name="later")
    stored = dc.Recording(TIMES, {"speed": reference("rattling-journal")["speed"]}, "run")
    return dc.fit(dataclasses.replace(STUDY, recordings=stored, validation=held_out), profiles=True)


def test_no_single_run_can_follow_the_record():
    nudged = recording(TRUTH | {CLEARANCE: 4e-4 * (1 + 1e-6)})
    assert np.std(nudged.signals["speed"] - recording().signals["speed"]) > 0.01


def test_a_chaotic_mid_run_record_gives_the_parameters_within_their_intervals():
    result = fitted()
    assert (result.status, result.estimator) == ("ok", "MultipleShooting")
    assert result.windows.coverage > 0.9
    assert result.values == pytest.approx(TRUTH, rel=0.005)
    for key, truth in TRUTH.items():
        low, high = result.parameters[key].interval
        assert low <= truth <= high
        assert high - low < 0.01 * truth


def test_a_held_out_recording_is_followed_to_the_noise():
    later = fitted().validation["later"]
    assert later.coverage > 0.8
    assert later.sensors["speed"].rms == pytest.approx(1e-3, rel=0.06)


def test_the_profile_likelihood_agrees_with_the_linear_interval():
    for key in TRUTH:
        linear = fitted().parameters[key].interval
        assert fitted().profiles[key].interval == pytest.approx(linear, abs=0.25 * np.ptp(linear))


def test_a_plan_foretells_the_width_of_the_intervals():
    plan = dc.plan(dataclasses.replace(STUDY, mechanism=MECHANISM.with_values(TRUTH)))
    for key in TRUTH:
        ratio = np.ptp(plan.parameters[key].interval) / np.ptp(fitted().parameters[key].interval)
        assert 0.4 < ratio < 2.5


@pytest.mark.slow
def test_a_spoilt_stretch_is_set_aside_and_counted():
    speed = recording().signals["speed"].copy()
    speed[400:560] = speed[400:560][::-1]
    study = dataclasses.replace(STUDY, recordings=dc.Recording(TIMES, {"speed": speed}))
    result = dc.fit(study, optax.adam(0.1), estimator=dc.MultipleShooting())
    assert result.windows.set_aside >= 1
    assert "windows_set_aside" in codes(result)
    assert result.values == pytest.approx(TRUTH, rel=0.01)


@pytest.mark.slow
def test_a_record_of_pure_noise_is_doubtful():
    noise = 0.1 * np.random.default_rng(0).standard_normal(200)
    result = dc.fit(
        dataclasses.replace(STUDY, recordings=dc.Recording(TIMES[:200], {"speed": noise}))
    )
    assert result.status == "doubtful"
