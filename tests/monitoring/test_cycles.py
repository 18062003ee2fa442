"""The speed and the phase of a running machine, from signals whose truth is a closed form."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import ROOT
from scipy import signal

import diffclear as dc
from diffclear.mechanism.cycle import cycle_of
from diffclear.recordings.cycles import find_alignment, find_pace, speed_from_pulses

SPEED = 8 * np.pi
CYCLE = 2 * np.pi / SPEED
TIMES = np.arange(3750) / 5000


def piston(angle, seed=0):
    """A slider-crank's acceleration to second order, with a ringing impact and noise."""
    since = (angle - 1.7) % (2 * np.pi)
    impact = 3 * np.exp(-20 * since) * np.sin(150 * since)
    noise = np.random.default_rng(seed).normal(0, 0.01, len(angle))
    return -np.cos(angle) - 0.25 * np.cos(2 * angle) + impact * (seed > 0) + noise


def recorded(pace, phase, **inputs):
    return dc.Recording(TIMES, {"a": piston(pace * SPEED * TIMES + phase, 1)}, inputs=inputs)


def phase_error(recording, pace, phase):
    model = dc.Recording(TIMES / pace, {"a": piston(SPEED * TIMES)})
    found = find_alignment(recording, model, CYCLE / pace, CYCLE / pace)
    error = np.angle(np.exp(1j * (pace * SPEED * found.shift + phase)))
    return abs(error), pace * SPEED * found.error


@given(st.floats(0.82, 1.22), st.floats(0, 2 * np.pi))
def test_the_speed_and_the_phase_are_found_within_their_stated_errors(pace, phase):
    recording = recorded(pace, phase)
    found = find_pace(recording, CYCLE, CYCLE, SPEED)
    assert found.ratio == pytest.approx(pace, rel=4e-4)
    assert abs(found.ratio / pace - 1) < max(found.error, 4e-4)
    error, stated = phase_error(recording, pace, phase)
    assert error < min(stated, 0.01)


def test_an_ac_coupled_sensor_does_not_advance_the_phase():
    times = np.arange(-25000, 3750) / 5000
    corner = signal.butter(1, 1.0, "high", fs=5000, output="sos")
    coupled = signal.sosfilt(corner, piston(SPEED * times + 2.0, 1))[-3750:]
    error, _ = phase_error(dc.Recording(TIMES, {"a": coupled}), 1.0, 2.0)
    assert np.arctan(2 * np.pi / SPEED) > 0.24
    assert error < 0.03


@pytest.mark.parametrize(("reading", "pace"), [(0.6, 0.6), (1.45, 1.45), (3.09, 1.03), (0.3, 1.03)])
def test_a_tachometer_gives_a_speed_far_from_the_drawing_unless_it_is_on_another_shaft(
    reading, pace
):
    recording = recorded(pace, 1.0, tachometer=np.full(len(TIMES), reading * SPEED))
    assert find_pace(recording, CYCLE, CYCLE, SPEED).ratio == pytest.approx(pace, rel=1e-3)


def test_noisy_flanks_of_a_key_phasor_count_once():
    levels = np.tanh(3 * np.sin(SPEED * TIMES)) + np.random.default_rng(0).normal(0, 0.05, 3750)
    assert np.nanmedian(speed_from_pulses(TIMES, levels)) == pytest.approx(SPEED, rel=0.01)


@pytest.mark.parametrize(
    ("heading", "column", "options"),
    [
        ("Tacho (rpm)", np.full(3750, 240.0), {}),
        ("RPM", np.full(3750, 240.0), {}),
        ("key_phasor (V)", 5.0 * (TIMES % CYCLE < 0.01), {}),
        ("CH2", -2.0 * (TIMES % CYCLE < 0.01), {"tachometer": "CH2"}),
    ],
)
def test_a_tachometer_is_read_as_a_speed_or_as_pulses(heading, column, options):
    mechanism = dc.load(ROOT / "configs/press.toml").mechanism
    table = pd.DataFrame({"time": TIMES, "ram": piston(SPEED * TIMES), heading: column})
    recording = dc.read_recording(table, mechanism, **options)
    assert np.nanmedian(recording.inputs["tachometer"]) == pytest.approx(SPEED, rel=2e-3)
    with pytest.raises(dc.InputError, match=r"no column 'shaft', which fit\.tachometer asks for"):
        dc.read_recording(table, mechanism, tachometer="shaft")


def test_a_tachometer_with_an_empty_cell_is_left_out_with_a_note_unless_it_is_named():
    mechanism = dc.load(ROOT / "configs/press.toml").mechanism
    table = pd.DataFrame({"time": TIMES, "ram": piston(SPEED * TIMES), "RPM": 240.0})
    table.loc[100, "RPM"] = np.nan
    recording = dc.read_recording(table, mechanism)
    assert "tachometer" not in recording.inputs
    assert any("'RPM' has empty cells" in note for note in recording.notes)
    named = dc.read_recording(table, mechanism, tachometer="RPM")
    assert np.nanmedian(named.inputs["tachometer"]) == pytest.approx(SPEED)


def test_a_cycle_is_that_of_all_the_drives_and_of_a_gears_output():
    def driven(*values, **joints):
        forces = {f"f{i}": dc.JointTorque(joint="pin", value=v) for i, v in enumerate(values)}
        joints = {"pin": dc.Revolute(child="arm"), **joints}
        return dc.Mechanism(
            bodies={"arm": dc.Body(mass=1, inertia=1)}, joints=joints, forces=forces
        )

    three = dc.Sine(amplitude=1, frequency=3)
    assert cycle_of(driven(three, dataclasses.replace(three, frequency=4))) == pytest.approx(1)
    assert cycle_of(driven(three, dataclasses.replace(three, frequency=np.pi))) is None
    assert cycle_of(driven(three, dc.Step(amplitude=1, start=1))) is None
    geared = driven(motor=dc.Gear(joint="pin", ratio=10, speed=20 * np.pi))
    assert cycle_of(geared) == pytest.approx(1)
