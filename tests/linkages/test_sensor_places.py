"""Ranking the places for a sensor, and the defaults of a plan."""

import dataclasses

import numpy as np
import pytest
from models import ROOT
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.inference.places import sensor_to_place
from diffclear.inference.rehearsal import planned_times
from diffclear.report.plan import describe_plan

FOUR_BAR = ROOT / "experiments" / "rigs" / "drawings" / "fourbar.toml"
STIFFNESS = "joints.hinge.stiffness"


def sprung_arm(at=0.05, axis="x", **study):
    """An arm on a spring, which a torque rocks a little. Its centre of mass is 0.2 m out."""
    mechanism = dc.Mechanism(
        bodies={"arm": dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0.2, 0.0))},
        joints={"hinge": dc.Revolute(child="arm", stiffness=20.0, damping=1.0)},
        forces={"motor": dc.JointTorque(joint="hinge", value=dc.Sine(amplitude=2.0, frequency=2))},
        sensors={"probe": dc.Accelerometer(body="arm", at=(at, 0.0), axis=axis, noise=0.01)},
    )
    return dc.Study(mechanism, parameters={STIFFNESS: (10.0, 30.0)}, **study)


def width(outcome, key=STIFFNESS):
    return np.ptp(outcome.parameters[key].interval)


def test_a_running_machine_is_planned_for_three_cycles_at_a_rate_that_suits_its_filter():
    times = planned_times(dc.load(FOUR_BAR, []))
    assert times[-1] == pytest.approx(0.6)
    assert np.diff(times) == pytest.approx(1 / 8000)


def test_places_are_ranked_by_default_only_where_a_clearance_is_fitted():
    assert sensor_to_place(dc.load(FOUR_BAR, []), None) == "rocker"
    assert sensor_to_place(dc.load(FOUR_BAR, []), False) is None
    assert sensor_to_place(sprung_arm(), None) is None
    with pytest.raises(dc.InputError, match="Did you mean 'probe'"):
        dc.plan(sprung_arm(), place="prob")


def test_an_accelerometer_on_an_arm_is_better_the_farther_out_and_across_it():
    study = sprung_arm(exact=True, initial_state="unknown")
    plan = dc.plan(study, place="probe")
    places = {(place.at[0], place.axis): place for place in plan.places}
    across, along = (0, 1, 0), (1, 0, 0)
    assert list(places) == [(0.2, across), (0.05, across), (0.2, along), (0.05, along)]
    assert width(places[0.05, across]) == pytest.approx(4 * width(places[0.2, across]), rel=0.01)
    assert plan.places[-1].is_present
    assert width(plan) == pytest.approx(width(plan.places[-1]))
    assert not plan.in_windows
    assert "1 arm 200, 0 y ±" in " ".join(describe_plan(plan, study).split())


@pytest.mark.slow(quick_compilation=True)
def test_a_ranked_place_has_the_interval_that_a_plan_for_that_place_gives():
    """The sensor takes with it the tolerances on its gain, its tilt and its place."""
    places = {(p.at[0], p.axis): p for p in dc.plan(sprung_arm(), place=True).places}
    moved = dc.plan(sprung_arm(0.2, "y"))
    assert width(places[0.2, (0, 1, 0)]) == pytest.approx(width(moved), rel=1e-3)


@pytest.mark.slow(quick_compilation=True)
def test_a_constant_signal_has_no_default_noise():
    study = sprung_arm(at=0.0)
    silent = study.mechanism.with_values({"sensors.probe.noise": None})
    with pytest.raises(dc.InputError, match=r"sensors\.probe\.noise.*constant"):
        dc.plan(dataclasses.replace(study, mechanism=silent))


@pytest.mark.study
def test_a_drawing_alone_gives_a_ranking_and_says_what_it_assumed():
    outcome = CliRunner().invoke(app, ["plan", str(FOUR_BAR)])
    printed = " ".join(outcome.stdout.split())
    for words in ("0.6 s at 8000 Hz", "1 % of its signal", "1 rocker 140, 0 y", "as in the config"):
        assert words in printed
