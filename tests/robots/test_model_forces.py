"""A model file moves as it does in its own simulator, or is refused."""

import mujoco
import numpy as np
import pytest

import diffclear as dc

INERTIAL = '<inertial pos="0.3 0 0" mass="1" diaginertia=".01 .01 .01"/>'


def arm(joint="", actuator="", flag="", more="", option=""):
    return f"""<mujoco><option timestep="1e-4" integrator="RK4" {option}><flag {flag}/></option>
        <worldbody><body name="a"><joint name="j" axis="0 1 0" {joint}/>{INERTIAL}</body>
        </worldbody><actuator>{actuator}</actuator>{more}</mujoco>"""


def urdf(joint="", more="", kind="revolute", limits='lower="-3" upper="3"'):
    return f"""<robot name="r"><link name="b"/><link name="a"><inertial><origin xyz="0.3 0 0"/>
        <mass value="1"/><inertia ixx=".01" iyy=".01" izz=".01"/></inertial></link>
        <joint name="j" type="{kind}"><parent link="b"/><child link="a"/><axis xyz="0 1 0"/>
        <limit {limits} effort="10" velocity="3"/>{joint}</joint>{more}</robot>"""


def loaded(folder, text, lines="", encoding="utf-8"):
    (folder / "model.xml").write_bytes(text.encode(encoding))
    (folder / "robot.toml").write_text(f'model = "model.xml"\n{lines}')
    return dc.load(folder / "robot.toml").mechanism


def angle(mechanism, joint="j"):
    key = f"joints.{joint}.angle"
    return float(dc.simulate(mechanism, [0.4], outputs=[key])[key][0])


def in_mujoco(text):
    model = mujoco.MjModel.from_xml_string(text)
    mujoco.mj_step(model, data := mujoco.MjData(model), 4000)
    return data.qpos


SERVO = '<position name="servo" joint="j" kp="100" kv="5" {}/>'


@pytest.mark.parametrize(
    "text",
    [
        arm('damping="0.5" stiffness="20"', flag='damper="disable" spring="disable"'),
        arm('frictionloss="2" range="-5 5"', flag='constraint="disable"'),
        arm(more='<equality><joint joint1="j"/></equality>', flag='equality="disable"'),
        arm('range="-20 20"'),
        arm('range="-20 20" margin="0.1" solreflimit="-1e5 -700"'),
        arm(actuator=SERVO.format('gear="2" ctrlrange="0.5 1"')),
        arm('actuatorfrcrange="-2 2"', SERVO.format('forcerange="-2.5 2.5"')),
        arm(actuator='<velocity joint="j" kv="0.7"/><motor joint="j" ctrlrange="1 2"/>'),
        arm(actuator=SERVO.format('group="2"'), option='actuatorgroupdisable="2"'),
    ],
    ids=["passive", "constraints", "equality", "range", "margin", "servo", "limit", "two", "group"],
)
def test_an_arm_falls_as_it_does_in_mujoco(tmp_path, text):
    assert angle(loaded(tmp_path, text)) == pytest.approx(in_mujoco(text)[0], abs=3e-4)


def test_a_second_limited_hinge_on_one_axis_is_backlash(tmp_path):
    play = '<joint name="play" axis="0 1 0" range="-0.5 0.5" armature="1e-3" solreflimit="1e-3 1"/>'
    text = arm('stiffness="200" damping="5" armature="0.02"').replace(INERTIAL, play + INERTIAL)
    mechanism = loaded(tmp_path, text)
    assert mechanism.values()["joints.play.stops.angle.backlash"] == pytest.approx(np.radians(1))
    assert angle(mechanism, "play") == pytest.approx(in_mujoco(text)[1], abs=2e-5)


def test_a_urdfs_limit_stops_its_joint(tmp_path):
    assert angle(loaded(tmp_path, urdf(limits='lower="-1" upper="0.35"'))) == pytest.approx(
        0.35, abs=1e-4
    )


@pytest.mark.parametrize(
    "text", [urdf(limits=""), urdf(limits='lower="-1e16" upper="inf"'), urdf(kind="continuous")]
)
def test_an_empty_or_endless_range_is_no_limit(tmp_path, text):
    assert not loaded(tmp_path, text).joints["j"].stops


def test_a_joint_starts_within_its_limits(tmp_path):
    assert (
        loaded(tmp_path, urdf(limits='lower="-3" upper="-0.07"')).joints["j"].initial.angle == -0.07
    )


SPRING = "<springStiffness>20</springStiffness><springReference>0.1</springReference>"
ROTOR = '<transmission name="t"><joint name="j"/><actuator name="m">{}</actuator></transmission>'


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            urdf(more=f'<gazebo reference="j">{SPRING}</gazebo>'),
            {"stiffness": 20, "rest_angle": 0.1},
        ),
        (
            urdf('<dynamics spring_stiffness="3" armature="2"/>'),
            {"stiffness": 3, "rotor_inertia": 2},
        ),
        (
            urdf(
                more=ROTOR.format(
                    '<drake:gear_ratio value="100"/><drake:rotor_inertia value="1e-4"/>'
                )
            ),
            {"rotor_inertia": 1},
        ),
    ],
)
def test_the_springs_and_rotors_of_urdfs_extensions_are_kept(tmp_path, text, values):
    joint = loaded(tmp_path, text).joints["j"]
    assert {key: getattr(joint, key) for key in values} == pytest.approx(values)


TENDON = '<tendon><fixed name="cable" {}><joint joint="j" coef="1"/></fixed></tendon>'
FLOOR = '<worldbody><geom type="plane" size="1 1 1" pos="0 0 {}"/></worldbody>'
SHAPED = arm(more=FLOOR).replace(INERTIAL, f'{INERTIAL}<geom size="0.05" pos="0.3 0 0"/>')


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (arm(more=TENDON.format('stiffness="3"')), "tendons"),
        (arm(actuator=SERVO.format('forcerange="0 1"')), "actuators"),
        (arm(option='density="1000"'), "fluid"),
        (arm('type="ball" range="0 20"'), "ball_limits"),
        (SHAPED.format(-0.2), "contacts"),
        (urdf(more='<gazebo reference="a"><gravity>false</gravity></gazebo>'), "extensions"),
    ],
)
def test_what_would_change_the_motion_is_refused_until_it_is_ignored(tmp_path, text, name):
    with pytest.raises(dc.InputError, match=rf'model\.xml: has .* ignore = \["{name}"\]'):
        loaded(tmp_path, text)
    assert "j" in loaded(tmp_path, text, f'ignore = ["{name}"]').joints


@pytest.mark.parametrize("text", [arm(more=TENDON.format("")), SHAPED.format(-1)])
def test_what_would_not_is_passed_over(tmp_path, text):
    assert "j" in loaded(tmp_path, text).joints


@pytest.mark.parametrize(
    ("lines", "has_stops", "forces"),
    [
        ("forces.servo.reference = 0.2", True, ["servo"]),
        ("joints.j.motion = 1", False, []),
        ('joints.motor = { type = "gear", joint = "j", ratio = 5, speed = 1 }', False, []),
        ('forces.own = { type = "pid", joint = "j", kp = 1 }', True, ["own"]),
        ('ignore = ["limits", "servos"]', False, []),
        ("forces.servo = false\njoints.j.stops = false", False, []),
    ],
)
def test_a_config_may_take_the_place_of_a_limit_or_a_servo(tmp_path, lines, has_stops, forces):
    mechanism = loaded(tmp_path, arm('range="-20 20"', SERVO.format("")), lines)
    assert (bool(mechanism.joints["j"].stops), list(mechanism.forces)) == (has_stops, forces)


SPECK = """<link name="tag"><inertial><mass value="1e-6"/>
    <inertia ixx="2e-8" iyy="3e-8" izz="4e-8" ixy="5e-8"/></inertial></link>
    <joint name="mount" type="fixed"><parent link="a"/><child link="tag"/></joint>"""


@pytest.mark.parametrize(
    "text",
    [
        urdf(more="<!-- ---- joints ---->"),
        urdf(more='<gazebo reference="a"><sensor:camera name="c"/></gazebo>'),
        urdf('<origin xyz="0 0 0"/><origin xyz="0 0 0.8"/>'),
        urdf('<mimic joint="absent"/>'),
        urdf(more=SPECK),
    ],
    ids=["dashes", "prefix", "two origins", "mimic", "inertia"],
)
def test_a_harmless_defect_changes_nothing(tmp_path, text):
    clean = loaded(tmp_path, urdf()).values()
    values = loaded(tmp_path, text).values()
    assert {key: values[key] for key in clean} == pytest.approx(clean, rel=1e-4)


def test_an_inertia_that_is_far_from_possible_is_still_refused(tmp_path):
    with pytest.raises(dc.InputError, match="must not be negative"):
        loaded(tmp_path, urdf().replace('iyy=".01"', 'iyy="-.05"'))


def test_moments_that_no_body_has_are_kept_as_other_programs_keep_them(tmp_path):
    text = urdf(kind="floating").replace('izz=".01"', 'izz=".05"')
    assert loaded(tmp_path, text).bodies["a"].inertia == (0.01, 0.01, 0.05)


def test_a_declared_encoding_is_used(tmp_path):
    text = '<?xml version="1.0" encoding="windows-1251"?>' + urdf().replace('"a"', '"плечо"')
    assert "плечо" in loaded(tmp_path, text, encoding="cp1251").bodies


def test_an_included_file_includes_others_beside_itself(tmp_path):
    for side in "lr":
        (tmp_path / side).mkdir()
        leg = f'<body name="{side}"><joint/><include file="mass.xml"/></body>'
        (tmp_path / side / "leg.xml").write_text(f"<mujoco>{leg}</mujoco>")
        (tmp_path / side / "mass.xml").write_text(f"<mujoco>{INERTIAL}</mujoco>")
    legs = '<include file="l/leg.xml"/><include file="r/leg.xml"/>'
    assert list(loaded(tmp_path, f"<mujoco><worldbody>{legs}</worldbody></mujoco>").bodies) == [
        "l",
        "r",
    ]
