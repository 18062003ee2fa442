"""From a model file and a log to a config that runs as it is."""

import shutil

import mujoco
import numpy as np
import pandas as pd
import pytest
from files.writers import save_bag
from models import ROOT
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app

ARM = ROOT / "configs" / "data" / "arm.urdf"
JOINTS = [name for name, joint in dc.load(ARM).mechanism.joints.items() if joint.kind == "revolute"]
TIMES = np.arange(3001) / 500
SWING = np.sin(np.pi * TIMES)

GEARED = """<robot name="r"><link name="b"/><link name="a"><inertial><mass value="1"/>
    <inertia ixx=".1" iyy=".1" izz=".1"/></inertial></link>
    <joint name="j" type="revolute"><parent link="b"/><child link="a"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="20" velocity="3"/></joint>
    <transmission name="t"><joint name="j"/><actuator name="m">
    <mechanicalReduction>100</mechanicalReduction></actuator></transmission></robot>"""

LOOP = """<mujoco><option timestep="1e-4" integrator="implicitfast">
    <flag contact="disable"/></option>
    <default><joint axis="0 1 0"/><geom type="capsule" size="0.01"/></default><worldbody>
    <body name="rocker" pos="0.3 0 0"><joint name="pivot"/><geom fromto="0 0 0 0 0 0.2"/></body>
    <body name="crank"><joint name="motor" damping="0.02" frictionloss="0.05" armature="0.004"/>
    <geom fromto="0 0 0 0 0 0.07"/><body name="rod" pos="0 0 0.07"><joint name="pin"/>
    <geom fromto="0 0 0 0.3 0 0.13"/></body></body></worldbody><equality>
    <connect body1="rod" body2="rocker" anchor="0.3 0 0.13"
    solref="5e-4 1" solimp=".999 .9999 .001"/>
    </equality><actuator><motor joint="motor"/></actuator></mujoco>"""


def init(folder, model, log, *settings):
    """Return the study that init writes, or its message if it refuses."""
    if isinstance(model, str):
        (folder / "robot.xml").write_text(model)
    else:
        shutil.copy(model, folder / "robot.xml")
    if isinstance(log, dict):
        pd.DataFrame({"time (s)": TIMES, **log}).to_csv(log := folder / "log.csv", index=False)
    arguments = ["init", folder / "robot.xml", folder / "new", "--data", log]
    done = CliRunner().invoke(app, [*map(str, arguments), *(f"--set={item}" for item in settings)])
    return " ".join(done.output.split()) if done.exit_code else dc.load(folder / "new/robot.toml")


def columns_of(study):
    inputs = {
        key.split(".")[1]: part.column
        for key, (part, _) in study.mechanism.measured_inputs().items()
    }
    return inputs, {sensor.joint: sensor.column for sensor in study.mechanism.sensors.values()}


@pytest.mark.parametrize(
    ("position", "effort", "other"),
    [
        ("{name}_position", "{name}_torque", "{name}_velocity"),
        ("{name} angle (deg)", "{name} (N m)", "{name} target (deg)"),
        ("/joint_states/{name}/position", "/joint_states/{name}/effort", "{name}/current"),
        ("actual_q_{index}", "tau{index}", "target_q_{index}"),
        ("q[{index}]", "tau[{index}]", "dq[{index}]"),
    ],
)
def test_columns_are_matched_to_joints_by_name_or_in_order(tmp_path, position, effort, other):
    def headings(pattern):
        return {name: pattern.format(name=name, index=index) for index, name in enumerate(JOINTS)}

    log = {
        name: SWING for pattern in (other, effort, position) for name in headings(pattern).values()
    }
    study = init(tmp_path, ARM, dict(reversed(log.items())))
    for found, pattern in zip(columns_of(study), (position, effort), strict=True):
        assert found.keys() == set(JOINTS)
        assert all(headings(pattern)[name].startswith(found[name]) for name in JOINTS)


def test_a_joint_that_a_bag_lacks_is_held(tmp_path):
    states = [("/joints", time, {"elbow": np.sin(time), "waist": 0.1}) for time in TIMES[::5]]
    save_bag(tmp_path / "log.bag", "bag", states)
    study = init(tmp_path, ARM, tmp_path / "log.bag", "fit.bandwidth=3 Hz")
    assert columns_of(study)[0] == {"waist": "waist.position", "elbow": "elbow.position"}
    assert study.mechanism.joints["shoulder"].motion == 0
    assert study.recordings[0].band.bandwidth == 3


def test_columns_that_match_nothing_are_named_by_settings(tmp_path):
    log = {"CH1": SWING, "CH2": SWING}
    assert "--set joints.j.motion.column=COLUMN" in init(tmp_path, GEARED, log)
    assert not (tmp_path / "new").exists()
    study = init(tmp_path, GEARED, log, "joints.j.motion.column=CH2", "sensors.j_torque.column=CH1")
    assert columns_of(study) == ({"j": "CH2"}, {"j": "CH1"})


def test_a_motors_log_is_refused_until_its_gear_is_given(tmp_path):
    log = {"j_position": 100 * SWING, "j_torque": SWING}
    assert "--set joints.j_gear.ratio=100" in init(tmp_path, GEARED, log)
    study = init(tmp_path, GEARED, log, "joints.j_gear.ratio=100")
    assert columns_of(study) == ({"j_gear": "j_position"}, {"j_gear": "j_torque"})


def test_the_kukas_matrices_go_to_its_joints_in_order(tmp_path, reference_data):
    folder = reference_data / "measured" / "kuka-lwr4"
    study = init(tmp_path, folder / "kuka_lwr4.urdf", folder / "measurements_1.npz")
    for found, matrix in zip(columns_of(study), ("positions", "torques"), strict=True):
        assert found == {f"lwr_{index}_joint": f"{matrix}.{index + 1}" for index in range(7)}


def values(study, joint):
    result = dc.fit(study)
    assert all(estimate.usable for estimate in result.parameters.values())
    keys = (f"joints.{joint}.{key}" for key in ("friction_torque", "damping", "rotor_inertia"))
    return [result.parameters[key].value for key in keys]


@pytest.mark.slow
@pytest.mark.parametrize("column", ["position", "speed"])
def test_a_log_at_the_joint_gives_its_friction_despite_an_offset(tmp_path, column):
    speed = np.pi * np.cos(np.pi * TIMES) + np.cos(2.3 * TIMES)
    acceleration = -(np.pi**2) * SWING - 2.3 * np.sin(2.3 * TIMES)
    noise = np.random.default_rng(0).normal(0, 0.05, len(TIMES))
    torque = 0.6 * acceleration + speed + 2 * np.sign(speed) + 0.5 + noise
    motion = {"position": SWING + np.sin(2.3 * TIMES) / 2.3, "speed": speed}[column]
    study = init(tmp_path, GEARED, {f"j_{column}": motion, "j_torque": torque})
    assert values(study, "j") == pytest.approx([2, 1, 0.5], rel=0.04)


@pytest.mark.study
def test_a_loops_passive_joints_are_left_free(tmp_path):
    model = mujoco.MjModel.from_xml_string(LOOP)
    data, rows = mujoco.MjData(model), []
    motor = data.joint("motor")
    for step in range(20 * len(TIMES)):
        goal = 2 * (np.cos(3 * data.time) - np.cos(1.3 * data.time))
        data.ctrl = 2 * (goal - motor.qpos) - 0.1 * motor.qvel
        if step % 20 == 0:
            rows.append([*data.qpos, *data.ctrl])
        mujoco.mj_step(model, data)
    names = "pivot_position", "motor_position", "pin_position", "motor_torque"
    study = init(tmp_path, LOOP, dict(zip(names, np.transpose(rows), strict=True)))
    assert study.mechanism.ties().driven == ["motor"]
    assert values(study, "motor") == pytest.approx([0.05, 0.02, 0.004], rel=0.08)


@pytest.mark.slow
def test_a_speed_that_is_logged_at_its_very_reversals_biases_nothing():
    times = np.arange(400) / 100
    speed = 100 * np.sin(np.pi * times)
    torque = 0.2 * np.sign(speed) + 0.003 * speed + 0.5 * np.pi * np.cos(np.pi * times)
    torque += np.random.default_rng(0).normal(0, 0.005, 400)
    motor = dc.Revolute(child="rotor", friction_torque=0.1, speed=dc.Measured(column="speed"))
    drive = dc.Mechanism(
        bodies={"rotor": dc.Body(mass=1.0, inertia=0.001)},
        joints={"motor": motor},
        sensors={"torque": dc.DriveSensor(joint="motor")},
    )
    log = dc.read_recording(pd.DataFrame({"t": times, "speed": speed, "torque": torque}), drive)
    bounds = {"friction_torque": (0, 2), "damping": (0, 0.05), "rotor_inertia": (0, 0.05)}
    parameters = {f"joints.motor.{key}": pair for key, pair in bounds.items()}
    study = dc.Study(mechanism=drive, recordings=[log], parameters=parameters)
    assert values(study, "motor") == pytest.approx([0.2, 0.003, 0.004], rel=0.02)
