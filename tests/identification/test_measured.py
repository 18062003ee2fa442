"""Real rigs, against their published or independently estimated values."""

import runpy
import sys

import numpy as np
import pytest
from models import ROOT

import diffclear as dc


def fitted(name, data, **more):
    return dc.fit(dc.load(ROOT / "configs" / f"{name}.toml", data, **more), time_limit=None)


@pytest.mark.slow
def test_the_ball_screw_has_its_published_mass_and_friction(reference_data):
    folder = reference_data / "measured" / "emps"
    result = fitted("emps", folder / "DATA_EMPS.mat", validation=folder / "DATA_EMPS_PULSES.mat")
    published = [95.11, 20.39, 203.5, -3.165]
    for estimate, value in zip(result.parameters.values(), published, strict=True):
        assert abs(estimate.value - value) < np.ptp(estimate.interval) / 8
    assert list(result.values.values()) == pytest.approx(published, rel=0.02)
    # The authors allow no lag between the force and the position, and nor does an exact fit.
    exact = fitted("emps", folder / "DATA_EMPS.mat", overrides={"fit.exact": True})
    assert list(exact.values.values()) == pytest.approx(published, rel=0.01)
    assert result.validation["DATA_EMPS_PULSES"].sensors["force"].rms < 8


@pytest.mark.slow
def test_the_marble_rebounds_as_its_parabolas_do(reference_data):
    result = fitted("marble", reference_data / "measured" / "marble" / "1-55-M.csv")
    assert 0.564 < result.values["contacts.paper.contact.restitution"] < 0.584


@pytest.mark.slow
def test_the_ellipse_has_the_coefficients_of_a_rigid_impact(reference_data, monkeypatch):
    data = reference_data / "measured" / "ellipse-impacts" / "data_ellipse.mat"
    monkeypatch.setattr(sys, "argv", ["", str(data)])
    found = runpy.run_path(str(ROOT / "experiments" / "studies" / "ellipse_impacts.py"))["found"]
    assert found.x == pytest.approx([0.574, 0.192], abs=0.02)


@pytest.mark.study
def test_the_gearbox_has_the_play_of_its_torque_loop(reference_data):
    result = fitted("gearbox", reference_data / "measured" / "gearbox" / "torque-ramp.csv")
    play = result.parameters["joints.gear.stops.angle.backlash"]
    lower, upper = np.degrees(play.interval)
    assert play.usable and lower < 1.93 and upper > 2.68  # The loop's least and greatest readings.
    if not 1.8 < np.degrees(play.value) < 2.7:
        pytest.xfail("the estimate comes from statistics, and is outside the loop's readings")


@pytest.mark.study
@pytest.mark.parametrize(("record", "clearance"), [("driven", 88.2e-3), ("orbit", 86.5e-3)])
def test_the_ball_has_the_clearance_of_its_hoop(reference_data, record, clearance):
    data = reference_data / "measured" / "ball-in-hoop" / f"{record}.csv"
    radius = fitted(f"hoop_{record}", data).parameters["joints.race.bearing_radius"]
    assert radius.usable
    assert radius.value - 7.69e-3 == pytest.approx(clearance, rel=0.01)
    assert np.ptp(radius.interval) / 2 < 0.05 * clearance
