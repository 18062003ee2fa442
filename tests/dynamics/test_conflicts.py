"""What is said when a closed loop cannot do all that is asked of its joints."""

import numpy as np
import pytest
from models import ROOT
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.mechanism.topology import coupled_joints

TWO_DRIVES = ROOT / "tests" / "data" / "models" / "two-drives.toml"
BODY = dc.Body(mass=1, inertia=0.01, center_of_mass=(0.1, 0))
TIMES = np.linspace(0, 0.2, 11)


def two_hinges(first, second):
    """Two hinges on one axis, which hold the same body and so must turn together."""
    joints = {"first": dc.Revolute(child="a", **first), "second": dc.Revolute(child="a", **second)}
    return dc.Mechanism(bodies={"a": BODY}, joints=joints, gravity=(0, -9.81))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"speed": 2}, "the speeds prescribed for joints 'first' and 'second' conflict at t = 0 s"),
        ({"speed": 1, "initial": {"angle": 0.3}}, "the positions prescribed for joints 'first' a"),
        ({"speed": 1}, "ok"),
    ],
)
def test_two_drives_in_one_loop_must_agree(second, message):
    assert dc.simulate(two_hinges({"speed": 1}, second), TIMES).status.message.startswith(message)


def test_the_command_line_calls_conflicting_drives_bad_input(tmp_path):
    result = CliRunner().invoke(
        app, ["simulate", str(TWO_DRIVES), "--out", str(tmp_path / "a.csv")]
    )
    assert result.exit_code == 2
    assert "speeds prescribed for joints 'first' and 'second' conflict" in result.output


@pytest.mark.slow
def test_a_drive_cannot_turn_a_rigid_loop():
    pinned = two_hinges({"speed": 1}, {"parent_at": (1, 0), "child_at": (1, 0)})
    message = dc.simulate(pinned, TIMES).status.message
    assert "joint 'first' conflicts with the loop through 'second', which is rigid" in message


@pytest.mark.parametrize(
    "solver",
    [dc.Solver(method="moreau", step=1e-3), pytest.param(dc.Solver(), marks=pytest.mark.slow)],
)
def test_drives_that_agree_only_at_the_start_end_the_run(solver):
    """t and sin t differ by 1e-4 at t = 0.084, and by 1e-3 at t = 0.182."""
    sine = dc.Sine(amplitude=1, frequency=1 / (2 * np.pi))
    run = dc.simulate(two_hinges({"speed": 1}, {"motion": sine}), TIMES, solver)
    assert "joints 'first' and 'second' conflict" in run.status.message
    assert run.status.time == pytest.approx(0.182 if solver.is_rigid else 0.084, abs=0.002)
    assert np.array_equal(np.isnan(run["joints.first.angle"]), run.status.time < TIMES)


@pytest.mark.slow
def test_fixed_steps_stop_where_a_rod_is_too_short_for_its_crank():
    """Though the loop could close again by the only sample, after half a turn."""
    mechanism = dc.Mechanism(
        bodies=dict.fromkeys(("crank", "rod", "slider"), BODY),
        joints={
            "shaft": dc.Revolute(child="crank", speed=1),
            "pin": dc.Revolute(parent="crank", child="rod", parent_at=(1, 0)),
            "guide": dc.Prismatic(child="slider", axis="x", initial={"position": 1.6}),
            "wrist": dc.Revolute(parent="rod", child="slider", parent_at=(0.6, 0)),
        },
    )
    solver = dc.Solver(method="moreau", step=1e-3)
    status = dc.simulate(mechanism, [np.pi], solver).status
    assert "as far as the links allow" in status.message
    assert status.time == pytest.approx(np.arcsin(0.6), abs=3e-3)
    longer = mechanism.with_values({"joints.wrist.parent_at.x": 1.5})
    assert dc.simulate(longer, [30.0], dc.Solver(method="moreau", step=0.3)).status.ok


def test_a_starting_value_that_the_loop_overrules_is_warned_of(recwarn):
    kept = {"keep_initial": True}
    first = {"initial": {"angle": 0.1, "angular_velocity": 1}, **kept}
    mechanism = two_hinges(first, {"initial": {"angle": 0.5, "angular_velocity": 2}, **kept})
    assert dc.simulate(mechanism, TIMES).status.ok
    angle, speed = (str(warning.message) for warning in recwarn)
    assert "second.initial.angle: 0.5 rad conflicts with what is given for 'first'" in angle
    assert "second.initial.angular_velocity: 2 rad/s" in speed and "starts from 1 rad/s" in speed
    recwarn.clear()
    rounded = {"joints.second.initial.angle": 0.101, "joints.second.initial.angular_velocity": 0}
    dc.simulate(mechanism.with_values(rounded), TIMES)
    assert not recwarn


def test_loops_are_coupled_only_through_the_joints_that_they_share():
    ends = {"a": "ground a", "b": "a b", "c": "b c", "d": "ground d"}
    ends |= {"over_b": "a b", "over_c": "b c", "over_both": "a c", "over_d": "ground d"}
    joints = {n: dc.Revolute(parent=e.split()[0], child=e.split()[1]) for n, e in ends.items()}
    mechanism = dc.Mechanism(bodies=dict.fromkeys("abcd", BODY), joints=joints)
    linkage = ["b", "c", "over_b", "over_c", "over_both"]
    assert coupled_joints(mechanism.topology(), joints) == [*[linkage] * 3, ["d", "over_d"]]
