"""The example joints, and what is said about a joint that is described wrongly."""

import json

import numpy as np
import pytest
from models import ROOT
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app

FOLDER = ROOT / "configs" / "joints"
HERTZ = {"law": "hertz", "stiffness": 1e9, "restitution": 0.5}


@pytest.mark.filterwarnings("error::UserWarning")
def test_each_example_has_sensors_and_fits_a_law():
    studies = [dc.load(path) for path in FOLDER.glob("*.toml")]
    assert len(studies) == 14
    for study in studies:
        assert study.mechanism.sensors and len(study.times) > 100
        assert any("friction" in key or "restitution" in key for key in study.parameters)


@pytest.mark.slow
def test_a_simulated_record_gives_its_friction_back(tmp_path):
    config, key, data = (
        FOLDER / "translational.toml",
        "joints.rail.friction.dynamic",
        tmp_path / "run.csv",
    )
    for command in (
        ["simulate", config, "--out", data, "--set", f"{key}=0.23"],
        ["fit", config, "--data", data, "--out", tmp_path],
    ):
        assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["status"] == "ok"
    assert result["parameters"][key]["value"] == pytest.approx(0.23, rel=1e-3)


def test_a_stop_takes_the_unit_of_its_coordinate():
    values = dc.load(FOLDER / "backlash.toml").mechanism.values()
    assert values["joints.coupling.stops.angle.backlash"] == pytest.approx(np.radians(1.5))


@pytest.mark.parametrize(
    ("example", "key", "value", "message"),
    [
        (
            "backlash",
            "coupling.stops.angel",
            {"upper": 1, "contact": HERTZ},
            "Did you mean 'angle'",
        ),
        ("backlash", "coupling.stops.angle.backlash", "1 mm", "like 'rad'"),
        ("backlash", "coupling.stops.angle.upper", 0.1, "either backlash"),
        ("backlash", "motor.stops.angle", {"upper": 1, "contact": HERTZ}, "is prescribed"),
        (
            "backlash",
            "coupling.friction",
            {"law": "tanh", "dynamic": 0.1},
            "bearing_radius: is missing",
        ),
        ("backlash", "coupling.bearing_length", 0.1, "Add a friction law"),
        (
            "slider_gap",
            "guide.contact",
            {"law": "hertz", "youngs_modulus": 2e11, "restitution": 0.5},
            "round surface",
        ),
        ("slider_gap", "guide.clearance", 0.2, "turn right round"),
        ("slider_gap", "guide.friction", "steel", "no shared law 'steel'"),
        ("revolute", "bearing.outer_radius", "5 mm", "at least bearing_radius"),
        ("universal", "cross.second_axis", "-x", "parallel"),
        ("general", "groove.free", ["x", "rw"], "'rw' is not known"),
        ("general", "groove.free", ["x"], r"initial\.rotation\.z: is locked"),
        ("point_on_curve", "track.curve.y", [0, 1, 2], "one entry for each of the 6"),
        ("planar", "table.friction", {"law": "stiction", "static": 0.3}, "dynamic: is missing"),
        ("point_on_curve", "track.up", "x", "along the curve"),
        ("general", "groove.free", ["x", "y", "rz"], 'Use a "planar"'),
        ("spherical", "ball.stops.rotation_z", {"upper": 1, "contact": HERTZ}, "wraps round"),
        ("spherical", "ball.stops.upper", 1, "coordinate's name"),
        ("radial_gap", "bore.initial.velocity", 1, "slides = true"),
    ],
)
def test_a_wrong_joint_is_refused_with_its_key(example, key, value, message):
    with pytest.raises(dc.InputError, match=rf"{example}\.toml: joints\..*{message}"):
        dc.load(FOLDER / f"{example}.toml", overrides={f"joints.{key}": value})
