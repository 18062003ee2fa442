"""Default fits to machines that a separate simulator runs, with faults that they are not told."""

import shutil
import sys

import numpy as np
import pytest
from models import ROOT

import diffclear as dc


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("the simulator needs a C compiler")
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT)])
    from experiments.rigs import records

    def fit(machine, variant, seed):
        truth = records.write(tmp_path, machine, variant, seed)["parameters"]
        study = dc.load(tmp_path / "machine.toml", tmp_path / "record.csv")
        return dc.fit(study, progress=False), truth

    return fit


@pytest.mark.study
def test_a_settled_run_finds_the_play_of_a_flap_whose_damping_has_another_form(fitted):
    result, truth = fitted("flap", "off", 0)
    assert result.estimator == "SingleShooting"
    for key, value in truth.items():
        estimate = result.parameters[key]
        assert estimate.usable
        assert estimate.interval[0] < value < estimate.interval[1]
        assert estimate.value == pytest.approx(value, rel=0.02)


@pytest.mark.study
def test_a_checking_solve_may_take_more_steps_than_a_trial_run(fitted):
    result, truth = fitted("slowcrank", "off", 9)
    key = "joints.wrist_pin.clearance"
    estimate = result.parameters[key]
    assert estimate.usable
    assert estimate.interval[0] < truth[key] < estimate.interval[1]


@pytest.mark.slow
def test_a_pin_that_is_never_struck_has_a_clearance_but_no_restitution(fitted):
    result, truth = fitted("fourbar", "off", 1)
    assert result.estimator == "SingleShooting"
    clearance, restitution, _ = result.parameters.values()
    assert clearance.usable
    assert clearance.value == pytest.approx(truth["joints.rocker_pin.clearance"], rel=0.005)
    assert not restitution.usable
    assert any("never struck" in warning.message for warning in result.warnings)


@pytest.mark.study
@pytest.mark.parametrize(
    ("config", "data", "truth"),
    [
        ("seated-pin/press.toml", "seated-pin/seated.csv", 112e-6),
        ("seated-pin/press.toml", "seated-pin/mirrored.csv", 96e-6),
        ("resting-pin/tutorial.toml", None, 0.05),
        ("stiff-friction/lever.toml", None, np.radians(0.8)),
        ("torque-offset/arm.toml", "torque-offset/log.csv", 0.5),
    ],
)
def test_a_record_that_could_stall_or_mislead_a_fit(reference_data, config, data, truth):
    folder = reference_data / "cases" / "fits"
    result = dc.fit(dc.load(folder / config, data and folder / data), progress=False)
    estimate, *_ = result.parameters.values()
    assert estimate.usable
    assert estimate.interval[0] < truth < estimate.interval[1]
    assert estimate.value == pytest.approx(truth, rel=0.02)
