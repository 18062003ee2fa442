"""A measured input is freed of its noise, and is used only where it was recorded."""

import dataclasses

import jax
import numpy as np
import pytest

import diffclear as dc
from diffclear.recordings.denoising import denoised

TIMES = np.arange(1001) / 500
DAMPING = "joints.axle.damping"
ANGLE = 0.5 * np.cos(2 * np.pi * TIMES)
TORQUE = -4 * np.pi**2 * ANGLE - np.pi * np.sin(2 * np.pi * TIMES)
WHEEL = dc.Mechanism(
    bodies={"wheel": dc.Body(mass=1.0, inertia=1.0)},
    joints={"axle": dc.Revolute(child="wheel", motion=dc.Measured(column="q"), damping=1.0)},
    sensors={"torque": dc.DriveSensor(joint="axle")},
)
BLOCK = dc.Mechanism(
    bodies={"block": dc.Body(mass=1.0, inertia=1.0)},
    joints={"rail": dc.Prismatic(child="block")},
    forces={"push": dc.JointForce(joint="rail", value=dc.Measured(column="f"))},
    sensors={"travel": dc.Encoder(joint="rail")},
)


def noise(size):
    return np.random.default_rng(0).normal(0, size, len(TIMES))


def between(values, first, last):
    return np.where((first <= TIMES) & (last >= TIMES), values, np.nan)


def wheel(angle):
    recording = dc.Recording(TIMES, {"torque": TORQUE + noise(0.1)}, inputs={"q": angle})
    return dc.Study(WHEEL, recording, {DAMPING: (0.0, 5.0)})


def block(force, times=TIMES, start=None, **settings):
    recording = dc.Recording(times, {"travel": 0 * times}, start=start, inputs={"f": force})
    return dc.Study(BLOCK, recording, **settings)


@pytest.mark.parametrize(
    "angle", [ANGLE + noise(1e-4), np.round(ANGLE, 3)], ids=["noisy", "quantised"]
)
def test_a_measured_motion_gives_the_torque_of_the_true_one_up_to_its_ends(angle):
    torque = dc.simulate(wheel(angle).mechanism, TIMES, outputs=()).sensors["torque"]
    assert np.std(torque - TORQUE) < 0.005 * np.std(TORQUE)
    np.testing.assert_allclose(torque, TORQUE, atol=0.5)


def test_an_impact_leaves_no_noise_in_the_rest_of_a_motion():
    angle = ANGLE + 3 * abs(TIMES - 1.101)
    error = np.diff(denoised(TIMES, angle + noise(1e-5)) - angle, 2)[abs(TIMES[1:-1] - 1.1) > 0.1]
    assert np.std(error) < 0.02 * np.std(np.diff(ANGLE, 2))


@pytest.mark.parametrize(
    "angle",
    [ANGLE, np.sin(500 * TIMES), np.maximum(TIMES - 1, 0) ** 2],
    ids=["smooth", "six samples a cycle", "jump in the acceleration"],
)
def test_a_clean_motion_is_left_as_it_is(angle):
    np.testing.assert_array_equal(denoised(TIMES, angle), angle)


@pytest.mark.parametrize(
    "angle",
    [
        between(ANGLE, 0.2, 1.9),
        np.where(abs(TIMES - 1) < 0.3, np.nan, ANGLE),
    ],
    ids=["short", "dropout"],
)
def test_a_fit_uses_only_the_times_at_which_the_motion_is_known(angle):
    study = wheel(angle)
    assert len(study.recordings[0].notes) == 1
    assert dataclasses.replace(study).recordings == study.recordings
    result = dc.fit(study, progress=False)
    assert result.status == "ok"
    assert result.values[DAMPING] == pytest.approx(1, abs=0.005)
    assert result.sensors["torque"].rms == pytest.approx(0.1, rel=0.1)


def test_a_filtered_recording_is_cut_before_it_is_filtered():
    recording = dc.Recording(TIMES, {"torque": TORQUE}, inputs={"q": between(ANGLE, 0, 1)})
    (cut,) = dc.Study(WHEEL, recording.below(20.0)).recordings
    assert cut.times[-1] + cut.band.reach == pytest.approx(1)


def test_a_run_has_no_numbers_beyond_the_record():
    mechanism = wheel(between(ANGLE, 0, 1)).mechanism
    torque = jax.jit(lambda m: dc.simulate(m, TIMES, outputs=()).sensors["torque"])(mechanism)
    np.testing.assert_allclose(torque[:501], TORQUE[:501], atol=0.01)
    assert np.isnan(torque[502:]).all()
    with pytest.raises(dc.InputError, match="'q' was recorded only from 0 to 1 s"):
        dc.sweep(mechanism, {DAMPING: [1.0, 2.0]}, TIMES)
    with pytest.raises(dc.InputError, match="'q' was recorded only from 0 to 1 s"):
        dc.simulate(mechanism, TIMES)


def test_a_load_drives_a_run_from_the_first_to_the_last_sample_of_a_late_record():
    mechanism = block(np.ones(len(TIMES)), TIMES + 100).mechanism
    run = dc.simulate(mechanism, TIMES + 100, start=100.0, outputs=())
    np.testing.assert_allclose(run.sensors["travel"], TIMES**2 / 2, atol=1e-9)


def test_a_known_start_needs_the_load_from_then_on():
    with pytest.raises(dc.InputError, match=r"'f' begins at 0\.5 s, after the initial state"):
        block(between(ANGLE, 0.5, 2))
    assert block(between(ANGLE, 0.5, 2), initial_state="unknown").recordings[0].origin == 0.5
    with pytest.raises(dc.InputError, match=r"fit\.start: is before the input 'f' begins"):
        block(np.sin(TIMES), start=-1.0)


def test_an_input_that_begins_at_rest_is_held_from_an_earlier_start():
    push = block(ANGLE, start=-1.0).mechanism.forces["push"].value
    assert push(-1.0) == push(-0.3) == 0.5
