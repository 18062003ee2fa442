"""Robots fitted to logs of MuJoCo and of a real arm, and the filter and the inertias that needs."""

import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from models import ROOT
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app

JOINTS = ["waist", "shoulder", "elbow", "roll", "pitch", "twist"]


@given(st.lists(st.floats(-2, 2), min_size=10, max_size=10), st.sampled_from([0.0, 0.01, 0.5]))
def test_any_deformation_leaves_a_body_possible(deformation, least):
    """It starts as a rod, a solid, or one that breaks the triangle inequality."""
    body = dc.Body(mass=2.0, inertia=(least, 0.1, 0.1), center_of_mass=(0.1, 0)).deformable()
    fields = {"mass": body.mass, "inertia": body.inertia, "center_of_mass": body.center_of_mass}
    changed = dc.Body(**fields, deformation=deformation).deformed()
    moments = np.linalg.eigvalsh([[*row] for row in changed.inertia_tensor().rows])
    assert changed.mass > 0
    assert moments[2] <= (moments[0] + moments[1]) * (1 + 1e-12)


def test_a_deformation_is_that_of_the_bodys_matter():
    points = np.random.default_rng(0).normal(size=(50, 3)) * (0.1, 0.2, 0.05)
    points -= points.mean(axis=0)

    def inertia(points, mass):
        tensor = mass * (np.sum(points**2) * np.eye(3) - points.T @ points) / len(points)
        return tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]

    change = [np.log(1.5), *np.log([2, 1, 0.5]), 0.3, 0, -0.2, 1, 0, 0]
    body = dc.Body(mass=2.0, inertia=inertia(points, 2.0), deformation=change).deformed()
    strain = np.array([[2, 0.3, 0], [0, 1, -0.2], [0, 0, 0.5]])
    np.testing.assert_allclose(body.inertia, inertia(points @ strain.T, 3.0))
    assert body.center_of_mass[0] == pytest.approx(np.sqrt(np.sum(points**2) / 50))


def test_the_band_halves_its_edge_keeps_what_is_below_and_leaves_gaps():
    times = np.sort(np.random.default_rng(0).uniform(0, 0.3e-3, 4000) + np.arange(4000) * 1e-3)
    waves = {f"{hertz}": np.cos(2 * np.pi * hertz * (times - times[0])) for hertz in (2, 20, 130)}
    waves["broken"] = np.where(abs(times - 2) < 0.1, np.nan, 1.0)
    kept = dc.Recording(times, waves).below(20.0)
    np.testing.assert_allclose(np.diff(kept.times), 1 / 40)
    np.testing.assert_allclose(
        kept.signals["2"], np.cos(4 * np.pi * (kept.times - times[0])), atol=0.002
    )
    np.testing.assert_allclose(np.abs(kept.signals["20"]), 0.5, atol=0.015)
    assert np.abs(kept.signals["130"]).max() < 0.06
    assert np.isnan(kept.signals["broken"][abs(kept.times - 2) < 0.1]).all()
    np.testing.assert_allclose(kept.signals["broken"][abs(kept.times - 2) > 0.2], 1)
    with pytest.raises(dc.InputError, match="at most a quarter of the rate"):
        kept.below(400.0)


def swung_link(count=8000, bandwidth=10.0, **study):
    """A link that is swung against dry friction, by closed forms. Its torque has a ripple."""
    times = np.arange(count) / 2000
    angle, speed = np.sin(7 * times), 7 * np.cos(7 * times)
    torque = -49 * angle * 0.8 + 3 * np.tanh(speed / 0.01) + 0.5 * speed + 6 * np.cos(angle)
    torque += 5 * np.sin(2 * np.pi * 317 * times) + np.random.default_rng(0).normal(0, 0.5, count)
    link = dc.Mechanism(
        bodies={"link": dc.Body(mass=2.0, inertia=0.3, center_of_mass=(0.28, 0))},
        joints={"axis": dc.Revolute(child="link", motion=dc.Measured(column="angle"))},
        sensors={"torque": dc.DriveSensor(joint="axis")},
        gravity=(0, -10),
    )
    log = pd.DataFrame({"time": times, "angle": angle.round(4), "torque": torque})
    bounds = {"friction_torque": (0, 10), "damping": (0, 5), "rotor_inertia": (0, 2)}
    parameters = {f"joints.axis.{key}": pair for key, pair in bounds.items()} | study.pop(
        "more", {}
    )
    return dc.Study(link, dc.read_recording(log, link, bandwidth=bandwidth), parameters, **study)


def require_true_friction(result):
    for key, truth in (("friction_torque", 3.0), ("damping", 0.5)):
        estimate = result.parameters[f"joints.axis.{key}"]
        assert estimate.usable
        assert estimate.interval[0] < truth < estimate.interval[1]
        assert np.ptp(estimate.interval) < 0.2 * truth
        assert estimate.value == pytest.approx(truth, rel=0.02)


def test_an_uncertain_link_leaves_the_friction_right_and_its_own_weight_found():
    result = dc.fit(swung_link(uncertain={"bodies.*": "30 %"}, exact=True), progress=False)
    require_true_friction(result)
    link = result.mechanism.bodies["link"]
    assert link.mass * link.center_of_mass[0] == pytest.approx(0.6, rel=0.01)
    assert result.uncertain["bodies.link.mass"].value == pytest.approx(link.mass)
    assert not link.has_impossible_inertia()
    assert any("2 combinations of the links' 10 inertial" in finding for finding in result.findings)


def test_a_long_log_with_no_bandwidth_is_filtered_and_still_right():
    result = dc.fit(swung_link(160_000, None, uncertain={"bodies.*": "30 %"}), progress=False)
    require_true_friction(result)
    (curves,) = result.curves.values()
    assert len(curves.recording.times) < 160_000 / 10
    assert curves.recording.times[-1] > 79.9
    assert any("too long to fit sample by sample" in note for note in curves.recording.notes)


def test_a_rotor_and_a_link_that_cannot_be_separated_do_not_spoil_the_friction():
    more = {"bodies.link.inertia": (0.1, 1), "bodies.link.center_of_mass.x": (0.2, 0.4)}
    result = dc.fit(swung_link(more=more, uncertain={}), progress=False)
    require_true_friction(result)
    inseparable = {
        warning.parameter for warning in result.warnings if warning.code == "inseparable"
    }
    assert inseparable == {"joints.axis.rotor_inertia", "bodies.link.inertia"}


def test_a_moment_that_is_fitted_to_the_impossible_is_not_usable():
    study = swung_link(uncertain={})
    flat = {"bodies.link.inertia": (0.1, 0.1, 0.1), "bodies.link.center_of_mass.x": 0.3}
    unknowns = {key: bounds for key, bounds in study.parameters.items() if "rotor" not in key}
    unknowns["bodies.link.inertia.z"] = (0.01, 1)
    # On a base that can tip, the link's other moments matter too.
    link = study.mechanism.with_values(flat)
    tipping = dataclasses.replace(
        link,
        bodies={"base": dc.Body(mass=1.0, inertia=0.1), **link.bodies},
        joints={
            "tip": dc.Revolute(child="base", axis="x", motion=0.0),
            "axis": dataclasses.replace(link.joints["axis"], parent="base"),
        },
    )
    study = dataclasses.replace(study, mechanism=tipping, parameters=unknowns)
    result = dc.fit(study, progress=False)
    assert result.values["bodies.link.inertia.z"] == pytest.approx(0.62, rel=0.001)
    assert [
        warning.parameter for warning in result.warnings if warning.code == "impossible_inertia"
    ] == ["bodies.link.inertia.z"]


def test_stiction_at_rest_and_another_joints_poor_fit_do_not_spoil_the_friction():
    times = np.arange(6000) / 1000
    swinging = times < 3.5
    angle, speed = (
        np.where(swinging, np.sin(np.pi * times), -1),
        np.pi * np.cos(np.pi * times) * swinging,
    )
    torque = np.where(swinging, 3 * np.sign(speed) + 0.5 * speed - np.pi**2 * angle, -2.5)
    torque += np.random.default_rng(0).normal(0, 0.1, 6000)
    names = ("axis", "wrong")
    rig = dc.Mechanism(
        bodies={name: dc.Body(mass=1.0, inertia=1.0) for name in names},
        joints={
            name: dc.Revolute(child=name, motion=dc.Measured(column="angle")) for name in names
        },
        sensors={name: dc.DriveSensor(joint=name) for name in names},
    )
    log = pd.DataFrame(
        {"time": times, "angle": angle, "axis": torque, "wrong": torque + 20 * angle}
    )
    unknowns = {
        f"joints.{n}.{key}": (0, 10) for n in names for key in ("friction_torque", "damping")
    }
    study = dc.Study(rig, dc.read_recording(log, rig, bandwidth=10.0), unknowns, uncertain={})
    result = dc.fit(study, progress=False)
    require_true_friction(result)
    assert result.status == "doubtful"
    assert not result.parameters["joints.wrong.friction_torque"].usable
    assert any("still: 4" in finding for finding in result.findings)
    assert np.isnan(result.curves["recording"].fitted["axis"][-20:]).all()


@pytest.mark.study
def test_a_closed_loops_gains_and_friction_follow_from_its_reference():
    """The waist of the arm that MuJoCo simulated, with the other joints' motions imposed."""
    controller = {
        **{"type": "pid", "joint": "waist_gear", "period": 2e-3, "kp": 0.3, "ki": 2.0, "kd": 0.01},
        "reference": {"signal": "measured", "column": "waist_reference"},
    }
    unknowns = {"kp": [0.1, 2], "ki": [0.5, 20], "kd": [0.003, 0.06]}
    unknowns = {f"forces.servo.{key}": bounds for key, bounds in unknowns.items()}
    unknowns |= {"joints.waist.friction_torque": [0, 30], "joints.waist.damping": [0, 30]}
    overrides = {
        "joints.waist_gear": {"type": "gear", "joint": "waist", "ratio": 100},
        "joints.waist.rotor_inertia": 1.2,
        "forces.servo": controller,
        "sensors": {
            "waist_torque": {"type": "drive", "joint": "waist_gear"},
            "error": {"measures": "forces.servo.error"},
        },
        "fit.parameters": unknowns,
        "fit.uncertain": False,
    }
    log = pd.read_csv(ROOT / "configs/data/arm-log.csv")
    log["error"] = log["waist_reference [rad]"] - log["waist_angle [rad]"]
    result = dc.fit(dc.load(ROOT / "configs/robot.toml", log, overrides=overrides), progress=False)
    assert result.status == "ok"
    assert [*result.values.values()] == pytest.approx([0.6, 4.8, 0.02, 9, 10], rel=0.05)


@pytest.mark.study
def test_the_loose_gear_of_mujocos_arm_is_named_and_measured():
    result = dc.fit(dc.load(ROOT / "configs/robot_backlash.toml"), progress=False)
    plays = {name: np.degrees(result.values[f"joints.{name}_gear.backlash"]) for name in JOINTS}
    assert next(iter(result.loosest)) == "joints.elbow_gear.backlash"
    assert result.parameters["joints.elbow_gear.backlash"].usable
    assert plays.pop("elbow") == pytest.approx(0.1, rel=0.1)
    assert max(plays.values()) < 0.01


@pytest.mark.slow
def test_the_tx40s_friction_is_the_published_one(reference_data, tmp_path):
    shutil.copytree(
        reference_data / "measured/tx40",
        tmp_path,
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    tmp_path.chmod(0o700)
    config, out = shutil.copy(ROOT / "configs/tx40.toml", tmp_path), tmp_path / "out"
    ran = CliRunner().invoke(app, ["fit", str(config), "--out", str(out)])
    assert ran.exit_code == 0, ran.output
    report = json.loads((out / "result.json").read_text())
    assert report["status"] == "ok"
    written = dc.load(out / "fitted.urdf").mechanism.values()
    for field, published, share in (
        ("friction_torque", (7.14, 8.26, 6.34, 2.48), 0.04),
        ("damping", (8.05, 5.53, 1.97, 1.11), 0.04),
    ):
        for number, value in enumerate(published, 1):
            key = f"joints.joint_{number}.{field}"
            assert report["parameters"][key]["value"] == pytest.approx(value, rel=share)
            assert written[key] == pytest.approx(report["parameters"][key]["value"])

    # The residuals at the joints, through the filter with which the reference ones were taken.
    study = dc.load(out / "fitted.toml")
    log = study.recordings[0].unfiltered
    run = dc.simulate(study.mechanism, log.times, start=log.origin, outputs=())
    ratios = np.diag([32.0, 32, 45, -48, 45, 32])
    ratios[5, 4] = 32
    errors = ratios.T @ np.array(
        [run.sensors[name] - logged for name, logged in log.signals.items()]
    )
    filtered = scipy.signal.sosfiltfilt(scipy.signal.butter(4, 20, fs=5000, output="sos"), errors)
    residuals = np.sqrt(np.mean(filtered**2, axis=1))
    assert np.all(residuals < 1.25 * np.array([1.65, 1.60, 1.11, 0.51, 1.00, 0.53]))
