"""A fit's report opens with its answer, and never quotes a value that cannot be used."""

import base64
import dataclasses
import math

import numpy as np
import pytest
from models import ROOT
from results import IMPACT, Page, two_loose_joints

import diffclear as dc
from diffclear.identification.result import Difference, Estimate, FitWarning, Omission, Profile
from diffclear.report import fits, zoom
from diffclear.report.answer import answer, shortfall
from diffclear.report.callouts import assembly_drawing
from diffclear.report.text import describe_fit

WRIST, ELBOW = "joints.wrist.clearance", "joints.elbow.clearance"
RESULT = two_loose_joints(samples=501)


def opening(result=RESULT, **changes):
    result = dataclasses.replace(result, **changes)
    return f"{answer(result)} {shortfall(result)}".replace("\xa0", " ")


def without(*names):
    return {n: e._replace(usable=n not in names) for n, e in RESULT.parameters.items()}


def test_the_terminal_gives_a_profiles_interval_in_the_unit_of_the_estimate():
    profiles = {
        ELBOW: Profile((), (), (1.9931e-4, 2.0318e-4)),
        WRIST: Profile((), (), (None, 6e-5)),
    }
    result = dataclasses.replace(RESULT, units={ELBOW: ("um", 1e-6)}, profiles=profiles)
    text = " ".join(describe_fit(result).split())
    assert f"likelihood {ELBOW} 199.3 to 203.2 um {WRIST} not found to 0.06 mm" in text


def test_the_report_opens_with_the_answer_and_then_gives_bounds_in_the_configs_units(tmp_path):
    lack = "gyro has a motion at 90 Hz that the model lacks."
    units = {ELBOW: ("um", 1e-6), "sensors.gyro": ("deg/s", math.pi / 180)}
    result = dataclasses.replace(
        RESULT, units=units, findings=(Difference("It is heavy."), Omission(lack))
    )
    dc.write_report(result, tmp_path / "report.html", title="Arm")
    page = Page(tmp_path / "report.html")
    text = " ".join(page.text.split())
    assert text.startswith(
        "Arm: diffclear report Arm Joint elbow is the loosest of 2 (probability over 99 %), with a "
        f"clearance of 201.2 µm (95 % interval 199.3 to 203.2 µm). {lack} The fit found 1 more"
    )
    assert f"{ELBOW} 201.2 µm199.3 to 203.22510 to 1000 yes" in text
    assert f"{WRIST} 0.050 mm0.041 to 0.0600.0250.01 to 1 yes" in text
    assert "0.57°/s" in text
    assert len(page.links) == 5  # The drawing, the signal, its spectrum and two orbits.
    assert all(link.startswith("data:image/") for link in page.links)


def test_a_close_call_is_not_stated_as_a_fact():
    assert "elbow is probably the loosest of 2 (probability 70 %)" in opening(
        loosest={ELBOW: 0.7, WRIST: 0.3}
    )


def test_no_value_is_quoted_that_cannot_be_used():
    doubt = (FitWarning("poor_fit", None, "Poor."),)
    assert opening(parameters=without(WRIST, ELBOW), loosest={}, warnings=doubt) == (
        "This fit does not establish the clearance of wrist and elbow. "
        "The model does not follow the recordings."
    )
    text = opening(parameters=without(ELBOW))
    assert "does not establish which joint is the loosest, but wrist has a clearance" in text
    assert "0.20" not in text


def test_a_play_that_may_be_zero_is_given_as_a_limit():
    parameters = {WRIST: Estimate(0.0, "m", (0.0, 2.01e-6)), ELBOW: Estimate(0.0, "m", (0.0, 1e-6))}
    assert opening(parameters=parameters, loosest={}).startswith(
        "The fit finds no clearance in wrist and elbow: any is under 0.0021 mm"
    )


def test_the_model_is_cleared_only_if_the_residuals_are_noise():
    assert opening().endswith("The recordings show nothing that the model lacks.")
    assert "lacks something" in opening(warnings=(FitWarning("model_error", None, "More."),))


def test_a_fit_of_many_values_and_no_play_names_the_least_certain():
    parameters = {f"k{n}": Estimate(1.0, "N", (1 - n / 100, 1 + n / 100)) for n in range(1, 6)}
    assert opening(parameters=parameters, loosest={}).startswith(
        "The fit determines all 5 values, half of them within 3 %. The least certain is k5, at 1.00"
    )


def test_a_fit_of_friction_names_the_roughest_joint():
    levels = {"a": 1.0, "b": 3.0, "c": 2.0, "d": 0.5}
    parameters = {
        f"joints.{joint}.friction_torque": Estimate(level, "N m", (level - 0.1, level + 0.1))
        for joint, level in levels.items()
    }
    assert "greatest in b, at 3.00 N·m" in opening(parameters=parameters, loosest={})


def test_the_drawing_marks_loose_joints_and_sensors_where_they_are():
    _, callouts = assembly_drawing(RESULT)
    assert [callout[:3] for callout in callouts] == [
        ("1", "loose", "wrist"),
        ("2", "loose", "elbow"),
        ("A", "sensor", "gyro"),
    ]
    places = [callout.place for callout in callouts]
    np.testing.assert_allclose(places, [(0, 0), (0.4, 0), (0.6, 0)], atol=1e-3)


@pytest.mark.slow
def test_a_robots_loose_gear_is_marked_at_its_joint_and_its_tight_ones_are_not():
    study = dc.load(ROOT / "configs" / "robot_backlash.toml")
    parameters = {key: Estimate(1e-6, "rad", (0.0, 1e-5)) for key in study.parameters}
    parameters["joints.elbow_gear.backlash"] = Estimate(2e-3, "rad", (1.9e-3, 2.1e-3))
    result = dataclasses.replace(
        RESULT, mechanism=study.mechanism, parameters=parameters, loosest={}, curves={}
    )
    _, callouts = assembly_drawing(result)
    (loose,) = (callout for callout in callouts if callout.role == "loose")
    assert loose.description == "gear at elbow, backlash 0.115°"
    assert [callout.role for callout in callouts].count("joint") == 5
    assert all(np.isfinite(callout.place).all() for callout in callouts)


def test_orbits_share_a_scale():
    tight, loose = dc.plot.orbits(RESULT).axes
    assert tight.get_xlim() == loose.get_xlim() == loose.get_ylim()
    assert 0.2 < loose.get_xlim()[1] < 0.22


def test_a_record_too_long_for_the_page_keeps_its_spikes(monkeypatch):
    monkeypatch.setattr(zoom, "MOST_SAMPLES", 4000)
    (thinned,) = zoom.zoomables([*fits.traces(two_loose_joints(), False, in_si=True)])
    times = np.frombuffer(base64.b64decode(thinned.samples["times"]))
    assert thinned.is_thinned
    assert len(times) <= 4000
    assert np.abs(times - IMPACT).min() == pytest.approx(0, abs=1.5e-4)
