"""Exports, as MuJoCo loads and runs them."""

import dataclasses
import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.files.config import Config
from diffclear.files.folders import OutputFolder
from diffclear.files.results import FitInputs
from diffclear.identification.result import Estimate, FitWarning

CONFIGS = Path(__file__).parents[2] / "configs"
INERTIAL = '<inertial pos="0.3 0 0" mass="1" diaginertia=".01 .01 .01"/>'
PRECISE = dc.Solver(tolerance=1e-9)

GEARED = """
format = 1
gravity = [0, 0, -9.81]
bodies.upper = { mass = 2, inertia = [0.02, 0.03, 0.04], center_of_mass = [0.2, 0.02, 0] }
bodies.lower = { mass = 1, inertia = [0.01, 0.02, 0.02], center_of_mass = [0.2, 0, 0.05] }
bodies.rod = { mass = 0.5, inertia = 0.001, center_of_mass = [0, 0.1, 0] }
[joints]
shoulder = { type = "revolute", child = "upper", axis = "y", damping = 0.2, stiffness = 3 }
elbow = { type = "revolute", parent = "upper", child = "lower", axis = [0, 1, 1], parent_at = [0.4, 0], child_at = [-0.05, 0], child_rotation = [0.1, 0.2, 0.3] }
reach = { type = "prismatic", parent = "lower", child = "rod", friction_force = 2, parent_at = [0.3, 0] }
first = { type = "gear", joint = "shoulder", ratio = -20, rotor_inertia = 1e-3, efficiency = 0.8, backdrive_efficiency = 0.6, friction_torque = { law = "stribeck", static = 0.2, dynamic = 0.1, stribeck_speed = 5 } }
second = { type = "gear", joint = "elbow", ratio = 10, coupling = { shoulder = 4 }, rotor_inertia = 2e-3, damping = 1e-3, friction_torque = 0.05 }
"""  # noqa: E501


def saved(folder, text, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def loaded(path):
    model = mujoco.MjModel.from_xml_path(str(path))
    return model, mujoco.MjData(model)


def run_for(model, data, duration):
    mujoco.mj_step(model, data, round(duration / model.opt.timestep))


def as_fitted(mechanism, values, unusable=(), **fields):
    estimates = {
        key: Estimate(value, "", (0.9 * value, 1.1 * value), usable=key not in unusable)
        for key, value in values.items()
    }
    empty = dict.fromkeys(("sensors", "correlations", "profiles", "validation"), {})  # noqa: RUF024
    return dc.FitResult(
        **(empty | {"warnings": ()} | fields),
        parameters=estimates,
        windows=None,
        mechanism=mechanism.with_values(values),
        solver=dc.Solver(),
        horizon=1.0,
        seed=0,
    )


def arm(joint="", top="", tail="", inside=""):
    body = f'<body name="a"><joint name="j" axis="0 1 0" {joint}/>{INERTIAL}{inside}</body>'
    return f"<mujoco>{top}<worldbody>{body}</worldbody>{tail}</mujoco>"


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "text",
    [
        arm(),
        arm('springdamper="0.1 1"'),
        arm(top='<compiler fusestatic="true"/>', inside=f'<body pos=".5 0 0">{INERTIAL}</body>'),
        arm(top='<compiler boundmass="1" boundinertia="0.01" settotalmass="7"/>'),
        arm('class="c"', '<default><default class="c"><joint damping="3"/></default></default>'),
        arm(top='<option><flag damper="disable" frictionloss="disable"/></option>'),
        arm(tail='<actuator><motor joint="j" gear="100" armature="1e-4"/></actuator>'),
        arm(inside='<frame euler="0 0 30"><joint name="k"/></frame>'),
        arm().replace("<body", "<frame pos='1 0 0'><body").replace("</body>", "</body></frame>"),
    ],
    ids=["plain", "springdamper", "fused", "bounds", "class", "flags", "armature", "two", "frame"],
)
def test_no_option_of_an_mjcf_file_overrules_the_fitted_values(tmp_path, text):
    source, copy = saved(tmp_path, text, "arm.xml"), tmp_path / "out" / "arm.xml"
    values = {"bodies.a.mass": 0.8, "joints.j.damping": 2.0, "joints.j.rotor_inertia": 1.0}
    result = as_fitted(dc.load(source).mechanism, values | {"joints.j.friction_torque": 0.3})
    assert dc.save_model(result, source, copy) == []
    model, data = loaded(copy)
    assert model.nbody == loaded(source)[0].nbody
    run_for(model, data, 0.4)
    ours = dc.simulate(result.mechanism, [0.4], PRECISE)["joints.j.angle"][0]
    assert data.joint("j").qpos[0] == pytest.approx(float(ours), rel=0.02)


def test_shapes_and_servos_stay_and_meshes_are_found_from_the_copy(tmp_path):
    corners = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    saved(tmp_path, corners, "robot/part.obj")
    asset = '<asset><mesh name="part" file="part.obj"/></asset>'
    servo = '<actuator><position name="lift" joint="j" kp="30" gear="2"/></actuator>'
    shape = '<geom name="shell" type="mesh" mesh="part"/>'
    saved(tmp_path, arm(top=asset, tail=servo, inside=shape), "robot/robot.xml")
    scene = saved(tmp_path, '<mujoco><include file="robot/robot.xml"/></mujoco>', "scene.xml")
    model, _ = loaded(dc.export(scene, tmp_path / "out" / "copy.xml").model)
    assert model.geom("shell").bodyid == model.body("a").id
    assert (model.nu, model.actuator("lift").gear[0]) == (1, 2)


@pytest.mark.parametrize(
    "name", ["four_bar", "slider_crank", "joints/spherical", "joints/universal"]
)
def test_a_config_moves_alike_in_mujoco(tmp_path, name):
    config = Config(CONFIGS / f"{name}.toml")
    mechanism = config.study([], []).mechanism.without_play()
    model, data = loaded(dc.export(config.path, tmp_path / "copy.xml").model)
    # An export holds no drive, load or starting speed, so the two fall freely from rest.
    fields = ("speed", "motion", "friction", "stiffness", "damping", "angular_stiffness")
    bare = {
        name: dataclasses.replace(joint, **{f: None for f in fields if hasattr(joint, f)}, stops={})
        for name, joint in mechanism.joints.items()
    }
    mechanism = mechanism.with_values({"joints": bare, "forces": {}, "sensors": {}})
    still = {key: 0.0 for key in mechanism.values() if ".initial." in key and "velocity" in key}
    mechanism = mechanism.with_values(still | {"gravity": (0.0, -9.81, 0.0)})
    model.opt.gravity, model.opt.timestep = (0, -9.81, 0), 1e-5
    model.jnt_stiffness, model.dof_damping, model.jnt_limited = 0, 0, 0
    run = dc.simulate(mechanism, [0.0, 0.1], PRECISE)
    run_for(model, data, 0.1)
    mujoco.mj_forward(model, data)
    moves = []
    for body in mechanism.bodies:
        before, after = np.asarray(run[f"bodies.{body}.rotation"]).reshape(2, 9)
        assert data.body(body).xmat == pytest.approx(after, abs=2e-3)
        moves.append(np.abs(after - before).max())
    assert max(moves) > 0.02


def test_the_module_gives_the_efforts_that_a_prescribed_motion_takes(tmp_path):
    config = saved(tmp_path, GEARED, "arm.toml")
    module = runpy.run_path(str(dc.export(config, tmp_path / "my arm.xml").module))
    assert module["JOINTS"] == ["shoulder", "elbow", "reach"]
    rng = np.random.default_rng(0)
    mechanism = dc.load(config).mechanism
    for position, velocity, acceleration in rng.uniform(-1, 1, (3, 3, 3)):
        phases = np.arctan2(-acceleration, velocity)
        sizes = np.hypot(acceleration, velocity)
        motions = {
            f"joints.{name}.motion": dc.Sine(
                amplitude=a, frequency=0.5 / np.pi, phase=p, offset=q + b
            )
            for name, a, p, q, b in zip(
                module["JOINTS"], sizes, phases, position, acceleration, strict=True
            )
        }
        run = dc.simulate(mechanism.with_values(motions), [0.0])
        first, second = (run[f"joints.{name}.drive_torque"][0] for name in ("first", "second"))
        needed = [-20 * first + 4 * second, 10 * second, run["joints.reach.drive_force"][0]]
        found = module["feedforward"](position, velocity, acceleration)
        assert found == pytest.approx(np.array(needed), rel=2e-3)


@pytest.mark.parametrize("ending", ["xml", "urdf"])
def test_the_links_of_a_copy_take_the_efforts_that_the_module_gives(tmp_path, ending):
    written = dc.export(saved(tmp_path, GEARED, "arm.toml"), tmp_path / f"arm.{ending}")
    module, (model, data) = runpy.run_path(str(written.module)), loaded(written.model)
    data.qpos, data.qvel, data.qacc = state = np.random.default_rng(1).uniform(-1, 1, (3, 3))
    mujoco.mj_inverse(model, data)
    efforts = np.zeros(3)
    mujoco.mj_rne(model, data, 1, efforts)
    assert efforts + np.array([3 * state[0, 0], 0, 0]) == pytest.approx(
        module["link_efforts"](*state)
    )
    assert "joints.first.efficiency" in written.lost
    assert ("joints.second.rotor_inertia" in written.lost) == (ending == "urdf")


def test_a_loose_gear_has_its_play_and_its_stiffness_at_the_stated_step(tmp_path):
    gear = 'type = "gear", joint = "j", ratio = 50, rotor_inertia = 1e-3, backlash = "0.1 deg"'
    servo = 'type = "pid", joint = "gear", kp = 10, kd = 0.1'
    lines = f'model = "arm.xml"\njoints.gear = {{ {gear}, mesh_stiffness = 2e4 }}\n'
    saved(tmp_path, arm(), "arm.xml")
    config = saved(tmp_path, f"{lines}forces.servo = {{ {servo} }}", "arm.toml")
    model, data = loaded(dc.export(config, tmp_path / "copy.xml").model)
    run_for(model, data, 2.0)
    weight = 9.81 * 0.3
    assert data.joint("j_backlash").qpos[0] == pytest.approx(
        np.radians(0.05) + weight / 2e4, rel=0.01
    )
    assert data.joint("j").qpos[0] == pytest.approx(weight / (10 * 50**2), rel=0.01)
    assert (model.body_jntnum <= 1).all()


def test_friction_holds_a_load_in_the_copy(tmp_path):
    saved(tmp_path, arm(), "arm.xml")
    config = saved(tmp_path, 'model = "arm.xml"\njoints.j.friction_torque = 4', "arm.toml")
    model, data = loaded(dc.export(config, tmp_path / "copy.xml").model)
    run_for(model, data, 5.0)
    assert abs(data.qpos[0]) < 1e-4


def fitted_folder(folder, **fields):
    saved(folder, arm('frictionloss="5" damping="0.7"'), "arm.xml")
    bounds = {"friction_torque": [0, 50], "damping": [0, 5], "rotor_inertia": [0, 9]}
    lines = "".join(f'"joints.j.{field}" = {ends}\n' for field, ends in bounds.items())
    config = Config(saved(folder, f'model = "arm.xml"\n[fit.parameters]\n{lines}', "arm.toml"))
    study = config.study()
    values = {
        "joints.j.friction_torque": 29.0,
        "joints.j.damping": 2.0,
        "joints.j.rotor_inertia": 3.0,
    }
    unusable = ["joints.j.friction_torque", "joints.j.rotor_inertia"]
    result = as_fitted(study.mechanism, values, unusable, **fields)
    OutputFolder(folder / "fit", force=False).write_fit(result, FitInputs(config, study))
    return folder / "fit" / "fitted.toml"


def test_values_that_are_not_usable_stay_as_they_were_and_the_others_have_ranges(tmp_path):
    fitted = fitted_folder(
        tmp_path, warnings=(FitWarning("on_bound", "joints.j.friction_torque", ""),)
    )
    assert dc.load(fitted).mechanism.joints["j"].friction_torque == 29
    outcome = CliRunner().invoke(app, ["export", str(fitted), "--out", str(tmp_path / "out.xml")])
    assert (
        "Left as they were, since they are not usable: joints.j.friction_torque" in outcome.output
    )
    joint = loaded(tmp_path / "out.xml")[0].joint("j")
    assert (joint.frictionloss, joint.damping, joint.armature) == (5, 2, 0)
    assert runpy.run_path(str(tmp_path / "out_dynamics.py"))["RANGES"] == {
        "joints.j.damping": [1.8, 2.2]
    }


def test_a_doubtful_fit_that_does_not_say_which_values_are_usable_is_refused(tmp_path):
    fitted = fitted_folder(tmp_path)
    fitted.write_text(fitted.read_text().partition("[fitted]")[0])
    with pytest.raises(dc.InputError, match="nothing says which"):
        dc.export(fitted, tmp_path / "out.xml")


def test_a_urdf_copy_follows_what_the_config_changes(tmp_path):
    link = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>'
    ends = '<parent link="b"/><child link="a"/><axis xyz="0 1 0"/><dynamics damping="0.7"/>'
    links = f'<link name="b"/><link name="a">{link}</inertial></link>'
    joint = f'<joint name="j" type="continuous">{ends}</joint>'
    saved(tmp_path, f'<robot name="r"><!-- mine -->{links}{joint}</robot>', "arm.urdf")
    changes = "joints.j = { damping = false, axis = [0, -1, 0] }"
    copy = dc.export(
        saved(tmp_path, f'model = "arm.urdf"\n{changes}', "a.toml"), tmp_path / "b.urdf"
    )
    joint = dc.load(copy.model).mechanism.joints["j"]
    assert (joint.damping, tuple(joint.motions()[-1].axes[0])) == (None, (0, -1, 0))
    assert "<!-- mine -->" in copy.model.read_text()


def test_a_name_cannot_become_code_and_no_other_file_is_replaced(tmp_path):
    name = "x'}; raise SystemExit #"
    config = saved(tmp_path, GEARED.replace("reach =", f'"{name}" ='), "arm.toml")
    assert name in runpy.run_path(str(dc.export(config, tmp_path / "a.xml").module))["JOINTS"]
    dc.export(config, tmp_path / "a.xml")
    mine = saved(tmp_path, "print(1)", "b_dynamics.py")
    for path, problem in (("b.xml", "b_dynamics.py"), ("c.sdf", "must end in")):
        with pytest.raises(dc.InputError, match=problem):
            dc.export(config, tmp_path / path)
    assert mine.read_text() == "print(1)"
    assert not (tmp_path / "b.xml").exists()
