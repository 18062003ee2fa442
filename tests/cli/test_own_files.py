"""The commands with a user's own joint type, and with a noisy log that drives the model."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import ROOT
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app

NUT = """
gravity = [0, 0, -9.81]
bodies.nut = { mass = 0.1, inertia = 1e-5 }
joints.screw = { type = "spiral", child = "nut", lead = "5 mm/rad", growth = "0.1 mm/rad^2" }
sensors.angle = { measures = "joints.screw.angle" }
sensors.rate = { measures = "joints.screw.angular_velocity" }
simulate = { duration = "0.2 s", rate = "50 Hz" }
"""
WHEEL = """
bodies.wheel = { mass = 1, inertia = 2 }
joints.axle = { type = "revolute", child = "wheel", motion = { signal = "measured", column = "q" } }
sensors.torque = { type = "drive", joint = "axle" }
fit = { data = "log.csv", bandwidth = "20 Hz" }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(import equinox[^`]*class Helix.*?)```", page, re.S)
    Path("helix.py").write_text(code.replace('"helix"', '"spiral"'))
    Path("nut.toml").write_text(NUT)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_a_joint_type_in_one_file_is_named_by_a_config_and_keeps_its_energy():
    assert "--import" in run("check nut.toml --set joints.screw.type=zzz").stderr
    assert run("simulate nut.toml --import helix.py --out run.csv").exit_code == 0
    _, angle, rate = pd.read_csv("run.csv").values.T
    height, speed = 5e-3 * angle + 1e-4 * angle**2 / 2, (5e-3 + 1e-4 * angle) * rate
    assert angle[-1] < -5
    np.testing.assert_allclose(0.05 * speed**2 + 5e-6 * rate**2, -0.981 * height, rtol=1e-5)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check nut.toml --import absent.py", "absent.py: --import: is not a Python file"),
        ("check nut.toml --import broken.py", "broken.py: line 2: NameError"),
        ("simulate nut.toml --import helix.py --out helix.py", "would replace"),
    ],
)
def test_a_bad_import_gets_one_line(line, words):
    Path("broken.py").write_text("x = 1\ny = z\n")
    outcome = run(line)
    assert (outcome.exit_code, len(outcome.stderr.splitlines())) == (2, 1)
    assert words in outcome.stderr


def test_a_joint_type_without_a_pose_is_refused():
    class Bare(dc.AbstractCustomJoint):
        pass

    with pytest.raises(dc.InputError, match="Give Bare the method pose"):
        Bare(child="nut")


@pytest.fixture
def times():
    """Writes the wheel's config and a log of its angle, sin 2t with noise, at these times."""
    times = np.arange(1000) / 250
    angle = np.sin(2 * times) + np.random.default_rng(0).normal(0, 5e-5, len(times))
    pd.DataFrame({"time": times, "q": angle, "torque": 0 * times}).to_csv("log.csv", index=False)
    Path("wheel.toml").write_text(WHEEL)
    return times


def test_a_noisy_motion_gives_the_torque_that_it_needs(times):
    assert run("simulate wheel.toml --out a.csv").stderr == ""
    torque = pd.read_csv("a.csv").values[:, 1]
    np.testing.assert_allclose(torque, -8 * np.sin(2 * times), atol=0.1)
