"""Fits of a driven block, in which nothing is integrated."""

import numpy as np
import pytest

import diffclear as dc

TIMES = np.linspace(0, 5, 501)
MASS = "bodies.b.mass"
DAMPING = "joints.rail.damping"
FREQUENCY = "joints.rail.motion.frequency"
TRUTH = {MASS: 2.0, DAMPING: 7.0, FREQUENCY: 3.0}


def fitted(bounds, offset=0.0, exact=True):
    rail = dc.Prismatic(child="b", damping=7.0, motion=dc.Sine(amplitude=0.1, frequency=3.0))
    mechanism = dc.Mechanism(
        bodies={"b": dc.Body(mass=2.0, inertia=1.0)},
        joints={"rail": rail},
        sensors={"force": dc.DriveSensor(joint="rail")},
    )
    rate = 6 * np.pi
    force = 0.1 * rate * (7 * np.cos(rate * TIMES) - 2 * rate * np.sin(rate * TIMES))
    force += np.random.default_rng(0).normal(offset, 0.3, len(TIMES))
    wrong = mechanism.with_values({key: lower for key, (lower, _) in bounds.items()})
    result = dc.fit(dc.Study(wrong, dc.Recording(TIMES, {"force": force}), bounds, exact=exact))
    assert result.status == "ok"
    truth = {key: TRUTH[key] for key in bounds}
    assert result.values == pytest.approx(truth, rel=2e-3 if exact else 1e-2)
    return result


def test_linear_unknowns_are_found_from_their_bounds():
    fitted({MASS: (0.1, 20), DAMPING: (0.1, 50)})


def test_an_unknown_frequency_is_found_among_its_many_minima():
    fitted({MASS: (0.1, 20), FREQUENCY: (0.5, 10)})


def test_an_offset_in_a_force_is_found_and_named():
    result = fitted({MASS: (0.1, 20), DAMPING: (0.1, 50)}, offset=20.0, exact=False)
    assert result.findings == ("force has an offset of about 20 N.",)


def test_within_a_bandwidth_the_noise_is_what_an_exact_model_leaves():
    times = np.arange(60_001) / 500
    rail = dc.Prismatic(child="b", damping=2.0, motion=dc.Sine(amplitude=1.0, frequency=0.5))
    mechanism = dc.Mechanism(
        bodies={"b": dc.Body(mass=1.0, inertia=1.0)},
        joints={"rail": rail},
        sensors={"force": dc.DriveSensor(joint="rail")},
    )
    force = 2 * np.pi * np.cos(np.pi * times) - np.pi**2 * np.sin(np.pi * times)
    force += np.random.default_rng(0).normal(0, 0.1, len(times))
    recording = dc.Recording(times, {"force": force}).below(10.0)
    result = dc.fit(dc.Study(mechanism, recording, {DAMPING: (0.1, 10)}), progress=False)
    assert result.sensors["force"].noise == pytest.approx(result.sensors["force"].rms, rel=0.07)
    assert not result.warnings


def test_a_validation_that_fails_loses_no_estimate(monkeypatch):
    def failing(*_):
        raise dc.InputError("it cannot be read.")

    monkeypatch.setattr("diffclear.identification.fit.validate", failing)
    rail = dc.Prismatic(child="b", motion=dc.Sine(amplitude=1.0, frequency=0.5))
    mechanism = dc.Mechanism(
        bodies={"b": dc.Body(mass=1.0, inertia=1.0)},
        joints={"rail": rail},
        sensors={"force": dc.DriveSensor(joint="rail")},
    )
    recording = dc.Recording(TIMES, {"force": -2 * np.pi**2 * np.sin(np.pi * TIMES)})
    study = dc.Study(mechanism, recording, {MASS: (0.1, 10)}, validation=recording)
    saved = []
    saved.append(dc.fit(study, progress=False, checkpoint=saved.append))
    assert len(saved) == 2
    for result in saved:
        assert result.values[MASS] == pytest.approx(2)
        assert not result.parameters[MASS].usable
        assert not result.is_finished
