"""Fits of arms whose motors are recorded, and whose gears twist."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from results import Page
from robots import harmonic
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.identification.forward import Window
from diffclear.identification.problem import Problem

DATA = Path(__file__).parents[2] / "configs" / "data"
ARCMIN = np.pi / 10800


def harmonic_study(folder, play=0.0, **overrides):
    (folder / "drive.toml").write_text(harmonic.CONFIG)
    return dc.load(folder / "drive.toml", harmonic.record(play), overrides=overrides)


@pytest.mark.slow
def test_the_twists_alone_give_the_motion_of_the_whole_equations():
    """Two links, with a coupled gear, play, hysteresis, a kinematic error and a damper."""
    link = dc.Body(mass=2.0, inertia=0.05, center_of_mass=(0.2, 0.0))
    mesh = {"mesh_stiffness": 2e4, "mesh_damping": 60.0}
    wrist = {"coupling": {"first": 20.0}, "hysteresis": 0.5, "kinematic_error": [2e-4, 1e-4]}
    mechanism = dc.Mechanism(
        bodies={"upper": link, "lower": link},
        joints={
            "first": dc.Revolute(child="upper", damping=2.0),
            "second": dc.Revolute(parent="upper", child="lower", parent_at=(0.4, 0.0)),
            "a": dc.Gear(
                joint="first",
                ratio=30,
                offset=1.4,
                backlash=2e-3,
                motion=dc.Measured(column="a"),
                **mesh,
            ),
            "b": dc.Gear(
                joint="second", ratio=-20, motion=dc.Measured(column="b"), **mesh, **wrist
            ),
        },
        sensors={n: dc.Sensor(measures=f"joints.{n}.transmission_error", noise=1e-6) for n in "ab"},
        gravity=(0, -9.81),
    )
    times = np.linspace(0, 3, 1501)
    inputs = {"a": 12 * np.sin(1.5 * times) ** 4, "b": 28 + 10 * np.sin(2 * times) ** 4}
    blank = dc.Recording(times, {}, inputs=inputs)
    run = dc.simulate(dc.Study(mechanism, blank).mechanism, times)
    recording = dataclasses.replace(blank, signals=run.sensors).below(20.0)
    problem = Problem(dc.Study(mechanism, recording, {"joints.a.backlash": (0, 0.01)}))
    assert problem.by_twists
    (forward,) = problem.forwards
    errors = forward.run(Window(0, len(forward), problem.point({}))).residuals * forward.noise
    assert np.ptp(run.sensors["a"]) > 2e-3
    assert np.all(np.sqrt(np.mean(errors**2, axis=0)) < 0.01 * np.ptp(forward.measured, axis=0))


@pytest.mark.slow
def test_a_harmonic_drive_is_not_called_loose_though_its_config_lacks_its_errors(tmp_path):
    play = dc.fit(harmonic_study(tmp_path)).parameters["joints.gear.backlash"]
    assert play.interval[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("play", [0, 2 * ARCMIN])
def test_a_harmonic_drives_play_is_told_from_its_errors(tmp_path, play):
    bounds = {"mesh_stiffening": [0, 0.2], "hysteresis": [0, 5]} | {
        f"kinematic_error.{i}": [-1e-3, 1e-3] for i in range(4)
    }
    overrides = {f"fit.parameters.joints.gear.{field}": ends for field, ends in bounds.items()}
    result = dc.fit(
        harmonic_study(
            tmp_path,
            play,
            **overrides,
            **{
                "joints.gear.kinematic_error": [0] * 4,
                "joints.gear.hysteresis": 0,
                "joints.gear.hysteresis_travel": 1e-4,
                "fit.uncertain.joints.gear.hysteresis_travel": {"factor": 5},
            },
        )
    )
    low, high = result.parameters["joints.gear.backlash"].interval
    assert low <= play <= high < play + ARCMIN
    assert (low > 0) == (play > 0)
    second = [result.values[f"joints.gear.kinematic_error.{index}"] for index in (2, 3)]
    assert second == pytest.approx(harmonic.ERROR * np.array([np.sin(0.7), np.cos(0.7)]), rel=0.05)
    if not play:
        # At no load two elements slip, and the third and the spring hold against them.
        width = 2 * (0.5 + 0.5 + 0.5) / (7 / 4.4e-4)
        low, high = result.figures["joints.gear.hysteresis_loss"].interval
        assert low < width < high


@pytest.mark.study
def test_an_arm_goes_from_its_urdf_and_log_to_its_friction_and_its_loose_gear(tmp_path):
    ratios = {"waist": 100, "shoulder": 120, "elbow": 100, "roll": 60, "pitch": 60, "twist": 40}
    settings = [word for n, r in ratios.items() for word in ("--set", f"joints.{n}_gear.ratio={r}")]
    for arguments in (
        [
            "init",
            DATA / "arm.urdf",
            tmp_path,
            "--data",
            DATA / "arm-log.csv",
            "--gears",
            "gyro",
            *settings,
        ],
        ["fit", tmp_path / "arm.toml", "--out", tmp_path / "fit"],
    ):
        outcome = CliRunner().invoke(app, list(map(str, arguments)))
        assert outcome.exit_code == 0, outcome.output
    result = json.loads((tmp_path / "fit" / "result.json").read_text())
    found = result["parameters"]
    assert np.degrees(found["joints.elbow_gear.backlash"]["value"]) == pytest.approx(0.1, rel=0.05)
    assert all(
        found[f"joints.{n}_gear.backlash"]["interval"][0] == 0 for n in ratios if n != "elbow"
    )
    assert 100 * found["joints.waist_gear.friction_torque.dynamic"]["value"] == pytest.approx(
        9, rel=0.05
    )
    shares = {n: result["figures"][f"joints.{n}_gear.tool_share"]["value"] for n in ratios}
    assert max(shares, key=shares.get) == "elbow"
    assert sum(shares.values()) == pytest.approx(result["figures"]["tool.lost_motion"]["value"])
    text = Page(tmp_path / "fit" / "report.html").text
    assert all(
        title in text for title in ("Sliding friction", "Friction against speed", "Lost motion")
    )
