"""URDF and MJCF files, against values worked by hand and against MuJoCo."""

import dataclasses
import shutil
import sys

import mujoco
import numpy as np
import pytest
from models import ROOT
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.identification.result import Estimate

ARM = ROOT / "configs" / "data" / "arm.urdf"

SWING = """<?xml version="1.0"?>
<robot name="swing" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <transmission name="t"><joint name="pivot"/></transmission>
  <joint name="pivot" type="continuous">
    <origin rpy="0.1  0.2
        0.3"/>
    <parent link="frame"/><child link="bob"/>
  </joint>
  <link name="frame"/>
  <link name="bob">
    <visual><geometry><mesh filename="meshes/bob.stl"/></geometry></visual>
    <inertial>
      <origin xyz="0.1 0.2 0.3" rpy="0.4 0.5 0.6"/><mass value="2"/>
      <inertia ixx="0.05" iyy="0.06" izz="0.07" ixy="0.01" ixz="-0.005" iyz="0.002"/>
    </inertial>
  </link>
</robot>"""

LEG = """<mujoco>
  <default><joint damping="0.3" armature="0.02"/><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="hip" pos="0.1 0 1" euler="10 20 30">
      <joint name="lift" type="slide" axis="0 1 1" ref="0.2" stiffness="40" springref="0.1"/>
      <joint name="yaw" axis="0 0 1" pos="0.05 0 0" ref="30" stiffness="2" springref="10"/>
      <geom type="box" size="0.1 0.05 0.02" euler="0 30 0"/>
      <body pos="0.2 0 0"><geom size="0.03"/></body>
      <body name="shin.left" pos="0 0.1 -0.2" quat="1 1 0 0">
        <joint name="knee" axis="1 2 0" pos="0 0 0.1"/>
        <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
      </body>
    </body>
  </worldbody>
</mujoco>"""


def saved(folder, text, name="robot.urdf"):
    (folder / name).write_text(text)
    return folder / name


def with_lines(model, lines=""):
    return dc.load(saved(model.parent, f'model = "{model.name}"\n{lines}', "robot.toml"))


def test_a_urdf_pendulum_has_the_inertia_and_weight_worked_by_hand(tmp_path):
    swing = dc.load(saved(tmp_path, SWING)).mechanism
    forced = swing.with_values({"joints.pivot.motion": lambda t: (t - 1) ** 3 / 6 * (t > 1)})
    resting = dc.simulate(forced, [0.0])["joints.pivot.drive_torque"][0]
    falling = dc.simulate(swing, [0.0])["joints.pivot.angular_acceleration"][0]
    assert (resting, -resting / falling) == pytest.approx((3.250662141, 0.307778977), abs=1e-9)


def test_the_tx40_needs_the_torques_that_two_other_programs_give(reference_data):
    angles, speeds = (0.1, -0.2, 0.3, -0.4, 0.5, -0.6), (1, -1, 0.5, 2, -2, 3)
    motions = {
        f"joints.joint_{n}.motion": lambda t, q=q, v=v, a=a: q + v * t + a * t**2 / 2
        for n, q, v, a in zip(range(1, 7), angles, speeds, (2, 1, -3, 4, 5, -6), strict=True)
    }
    arm = dc.load(reference_data / "measured/tx40/tx40_mdh_modified.urdf").mechanism
    keys = [f"joints.joint_{n}.drive_torque" for n in range(1, 7)]
    run = dc.simulate(arm.with_values(motions), [0.0], outputs=keys)
    expected = 1.128966727, -24.181942370, -1.482097977, 0.042705924, -0.036441091, 0
    np.testing.assert_allclose([run[key][0] for key in keys], expected, atol=1e-9)


def test_an_mjcf_leg_moves_as_it_does_in_mujoco(tmp_path):
    """It has two joints on one body, a `ref`, springs, armature, a weld and shapes for inertia."""
    model = mujoco.MjModel.from_xml_string(LEG)
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    data.qpos, data.qvel = rng.normal(size=(2, 3))
    mujoco.mj_forward(model, data)
    names = {"lift": ("position", "velocity", "acceleration")}
    names |= dict.fromkeys(("yaw", "knee"), ("angle", "angular_velocity", "angular_acceleration"))
    start = {
        f"joints.{name}.initial.{key}": value[0]
        for name, keys in names.items()
        for key, value in zip(keys, (data.joint(name).qpos, data.joint(name).qvel), strict=False)
    }
    study = dc.load(saved(tmp_path, LEG, "leg.xml"))
    run = dc.simulate(study.mechanism.with_values(start), [0.0])
    found = [run[f"joints.{name}.{keys[2]}"][0] for name, keys in names.items()]
    np.testing.assert_allclose(found, data.qacc, rtol=1e-9)
    np.testing.assert_allclose(run["bodies.shin_left.position"][0], data.xipos[3], atol=1e-12)
    assert "Renamed: shin.left is shin_left." in study.notes


def test_mjcf_equalities_become_a_mimic_and_a_loop_and_the_rest_is_named(tmp_path):
    more = """<option viscosity="0.1"/><equality>
        <joint joint1="knee" joint2="yaw" polycoef="0.1 2 0 0 0"/>
        <connect name="foot" body1="shin.left" anchor="0.3 0 0"/><weld name="glue" body1="hip"/>
        </equality></mujoco>"""
    model = saved(tmp_path, LEG.replace("</mujoco>", more), "leg.xml")
    with pytest.raises(
        dc.InputError, match=r'\(glue\).*a fluid.*ignore = \["equalities", "fluid"\]'
    ):
        dc.load(model)
    study = with_lines(model, 'ignore = ["equalities", "fluid"]')
    assert "Left out: a fluid (viscosity)." in study.notes
    joints = study.mechanism.joints
    mimic = joints["knee"].mimic
    assert (mimic.joint, mimic.multiplier) == ("yaw", 2)
    assert mimic.offset == pytest.approx(0.1 - 2 * np.radians(30))
    assert (joints["foot"].kind, joints["foot"].child) == ("spherical", "ground")


def test_one_line_makes_a_joint_rough_or_loose_and_the_base_float(tmp_path):
    lines = """
        joints.waist.friction_torque = "2 N m"
        joints.elbow.clearance = "0.1 mm"
        joints.base.type = "free"
        joints.twist.type = "fixed"
        bodies.tool.center_of_mass.y = "1 cm"
        bodies.pedestal = { mass = 50, inertia = 2 }
    """
    study = with_lines(shutil.copy(ARM, tmp_path) and tmp_path / ARM.name, lines)
    joints = study.mechanism.joints
    assert (joints["waist"].friction_torque, joints["elbow"].clearance) == (2, 1e-4)
    assert [len(joints[name].initial_state().velocity) for name in ("base", "elbow", "twist")] == [
        6,
        3,
        0,
    ]
    assert study.mechanism.bodies["tool"].center_of_mass == (0.02, 0.01, 0.06)
    assert sum("Assumed: joints.elbow." in note for note in study.notes) == 2
    assert joints["waist"].stops["angle"].limits() == {"lower": -3, "upper": 3}


def test_a_urdfs_mimic_and_dynamics_are_read_and_a_right_angle_keeps_it_planar(tmp_path):
    finger = """<link name="tip"><inertial>
        <mass value="1"/><inertia ixx="1" iyy="1" izz="1"/>
        </inertial></link>
        <joint name="rack" type="prismatic"><parent link="bob"/><child link="tip"/>
        <origin rpy="0 4e-12 1.57079632679"/><mimic joint="pivot" multiplier="0.02"/>
        <dynamics damping="3" friction="4"/></joint></robot>"""
    text = SWING.replace("</robot>", finger).replace(
        '<origin rpy="0.1  0.2\n        0.3"/>', '<axis xyz="0 0 2"/>'
    )
    model = saved(tmp_path, text)
    mechanism = dc.load(model).mechanism
    rack = mechanism.joints["rack"]
    assert mechanism.planar
    assert (rack.mimic.multiplier, rack.damping, rack.friction_force) == (0.02, 3, 4)
    assert with_lines(model, "joints.rack.mimic = false").mechanism.joints["rack"].mimic is None


LINK = '<link name="frame"/>'
BACK = '<joint name="back" type="fixed"><parent link="{}"/><child link="{}"/></joint>'
BOMB = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "x"}">' for n in range(12))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</link>", "", "is not valid XML: Opening and ending tag mismatch: link line 10"),
        ('"2"', '"2,5"', 'line 13, <mass> in <link name="bob">: value must be one number'),
        ('"2"', '"nan"', "value must be one number"),
        ('"2"', '"-2"', "robot.urdf: bodies.bob.mass: must be greater than 0"),
        ('"2"', '"${m}"', 'line 13, <mass> in <link name="bob">: is xacro.* Run `xacro'),
        (LINK, '<xacro:include filename="a"/>', "line 9, <include> in .*: is xacro"),
        ('xmlns:xacro="http://www.ros.org/wiki/xacro">', "><xacro:a/>", "is xacro"),
        ("continuous", "hinge", "<joint name=\"pivot\">: the type 'hinge' is not known"),
        ('link="bob"', 'link="bbo"', "<child> in <joint name=\"pivot\">: there is no link 'bbo'"),
        ('<mass value="2"/>', "", '<inertial> in <link name="bob">: has no <mass>'),
        (LINK, LINK * 2, '<link name="frame">: has the same name as line 9'),
        (LINK, LINK + '<link name="spare"/>', '<link name="spare">: is joined to no parent'),
        (LINK, LINK + BACK.format("bob", "frame"), "<joint name=\"back\">: makes 'frame' its own"),
        (LINK, LINK + BACK.format("frame", "bob"), "holds 'bob', as 'pivot' does. URDF cannot"),
        (LINK, "".join(f'<link name="n{n}"/>' for n in range(5000)), "the limit is 1,000"),
        (LINK, " " * 10_000_000, "is larger than the 10 MB"),
        ('<robot name="swing"', f'<!DOCTYPE r [{BOMB}]><robot name="&e11;"', "not valid XML"),
        ("robot", "sdf", '<sdf name="swing">: is not a model that diffclear reads'),
    ],
    ids=range(18),
)
def test_a_bad_urdf_is_refused_by_its_element(tmp_path, old, new, message):
    with pytest.raises(dc.InputError, match=message):
        dc.load(saved(tmp_path, SWING.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('size="0.03"', 'size="big"', "MuJoCo cannot compile it: .*size.*line 8"),
        ("<default>", '<include file="leg.xml"/><default>', "includes 'leg.xml' a second time"),
        ("<default>", '<include file="absent.xml"/><default>', "absent.xml: "),
        ('<geom size="0.03"/>', '<replicate count="1000000000"/>', "limit of 1,000 bodies"),
    ],
)
def test_a_bad_mjcf_file_is_refused_by_its_element(tmp_path, old, new, message):
    with pytest.raises(dc.InputError, match=message):
        dc.load(saved(tmp_path, LEG.replace(old, new), "leg.xml"))


def test_a_ball_joint_keeps_its_spring_and_damper(tmp_path):
    text = """<mujoco><option integrator="RK4" timestep="1e-4"/><worldbody><body euler="20 50 10">
        <joint name="ball" type="ball" stiffness="3" damping="0.05"/>
        <geom type="box" size="0.1 0.05 0.02" pos="0.1 0.1 0"/></body></worldbody></mujoco>"""
    model = mujoco.MjModel.from_xml_string(text)
    mujoco.mj_step(model, data := mujoco.MjData(model), 3000)
    mujoco.mj_forward(model, data)
    mechanism = dc.load(saved(tmp_path, text, "ball.xml")).mechanism
    (key,) = (f"bodies.{name}.position" for name in mechanism.bodies)
    assert dc.simulate(mechanism, [0.3])[key][0] == pytest.approx(data.xipos[1], abs=1e-8)


def test_mjcf_without_mujoco_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(dc.InputError, match=r"pip install 'diffclear\[mjcf\]'"):
        dc.load(saved(tmp_path, LEG, "leg.xml"))


def test_a_misspelt_joint_is_not_taken_for_a_new_one(tmp_path):
    with pytest.raises(dc.InputError, match=r"joints\.pivto: .* Did you mean 'pivot'"):
        with_lines(saved(tmp_path, SWING), "joints.pivto.damping = 1")


def as_if_fitted(mechanism, values):
    estimates = {key: Estimate(value, "", None) for key, value in values.items()}
    nothing = {field.name: {} for field in dataclasses.fields(dc.FitResult)}
    return dc.FitResult(
        **nothing | {"parameters": estimates, "mechanism": mechanism.with_values(values)}
    )


@pytest.mark.parametrize(
    ("text", "name", "joint", "body", "lost"),
    [
        (SWING, "robot.urdf", "pivot", "bob", ["ratio", "rotor_inertia"]),
        (LEG, "leg.xml", "yaw", "hip", ["ratio"]),
        (
            LEG.replace("<default>", '<compiler inertiafromgeom="true"/><default>'),
            "leg.xml",
            "yaw",
            "hip",
            ["ratio"],
        ),
    ],
    ids=["urdf", "mjcf", "mjcf from shapes"],
)
def test_fitted_values_come_back_from_the_copy(tmp_path, text, name, joint, body, lost):
    source, copy = saved(tmp_path, text, name), tmp_path / "out" / name
    before = with_lines(source, f'joints.motor = {{ type = "gear", joint = "{joint}" }}').mechanism
    motor = {"ratio": -10.0, "rotor_inertia": 1e-3, "friction_torque": 0.1}
    direct = {f"joints.{joint}.damping": 0.7, f"bodies.{body}.mass": 3.3}
    result = as_if_fitted(before, {f"joints.motor.{key}": v for key, v in motor.items()} | direct)
    assert dc.save_model(result, source, copy) == [f"joints.motor.{key}" for key in lost]
    expected = dc.load(source).mechanism.values() | direct | {f"joints.{joint}.friction_torque": 1}
    if "rotor_inertia" not in lost:
        expected[f"joints.{joint}.rotor_inertia"] += 0.1
    assert dc.load(copy).mechanism.values() == pytest.approx(expected, abs=1e-9)
    assert "joints.motor.ratio" in copy.read_text()
    assert name != "robot.urdf" or '"../meshes/bob.stl"' in copy.read_text()
    with pytest.raises(dc.InputError, match="would replace the model"):
        dc.save_model(result, source, source)


def test_init_writes_a_config_that_check_draws_before_there_is_a_log(tmp_path):
    model, config = saved(tmp_path, SWING, "my swing.urdf"), tmp_path / "new" / "my swing.toml"
    assert CliRunner().invoke(app, ["init", str(model), str(config.parent)]).exit_code == 0
    checked = CliRunner().invoke(app, ["check", str(config), "--plot", str(tmp_path / "a.png")])
    assert checked.exit_code == 0, checked.output
    assert "joints.pivot.friction_torque" in checked.output
    assert "Left out: other elements (<transmission>)" in checked.output
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
