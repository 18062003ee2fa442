"""An inertia that no body can have is refused wherever it would affect the motion."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import diffclear as dc
from diffclear.mechanism.inertia import require_resisted_joints

IMPOSSIBLE = (1.0, 0.01, 0.01)
BALL = dc.Spherical(child="arm")
CONFIG = """
[bodies.arm]
mass = 1
inertia = [1, 0.01, 0.01]
[joints.ball]
type = "spherical"
child = "arm"
"""


def is_refused(bodies, *joints):
    try:
        dc.Mechanism(bodies=bodies, joints={joint.child: joint for joint in joints})
    except dc.InputError as error:
        return ".inertia: is impossible" in str(error)
    return False


def arm(inertia):
    return {"arm": dc.Body(mass=1.0, inertia=inertia)}


@given(st.integers(0, 2**32))
def test_only_an_inertia_that_no_masses_could_have_is_refused(seed):
    """Second moments of mass a, b and c give the principal inertias b + c, a + c, a + b."""
    random = np.random.default_rng(seed)
    axes = Rotation.from_rotvec(random.normal(size=3)).as_matrix()
    for third, impossible in ((random.uniform(0, 2), False), (0.0, False), (-0.1, True)):
        moments = np.array([*random.uniform(0.5, 2, 2), third])
        tensor = axes @ np.diag(moments.sum() - moments) @ axes.T
        inertia = [*np.diag(tensor), *tensor[np.triu_indices(3, 1)]]
        assert is_refused(arm(inertia), dc.Free(child="arm")) == impossible


def test_a_plate_whose_moments_are_rounded_is_possible():
    assert not is_refused(arm((0.0011, 0.0011, 0.0023)), BALL)


def test_any_moments_will_do_for_a_body_that_turns_about_one_axis():
    assert not is_refused(arm((0, 0, 0.1)), dc.Revolute(child="arm"))
    assert not is_refused(arm((0.01, 0.01, 0.1)), dc.Planar(child="arm"))
    assert not is_refused(arm(IMPOSSIBLE), dc.Fixed(child="arm"))
    bodies = arm(IMPOSSIBLE) | {"base": dc.Body(mass=1.0, inertia=1.0)}
    hinge = dc.Revolute(parent="base", child="arm", axis="x")
    assert not is_refused(bodies, dc.Revolute(child="base", axis="x"), hinge)
    assert is_refused(bodies, dc.Revolute(child="base", axis="z"), hinge)


def test_a_negligible_body_may_have_any_moments():
    weld = dc.Fixed(parent="arm", child="tag")
    for scale, refused in ((1e-4, False), (0.1, True)):
        tag = dc.Body(mass=scale, inertia=np.multiply(IMPOSSIBLE, scale))
        assert is_refused(arm(1.0) | {"tag": tag}, BALL, weld) == refused


def test_a_whole_inertia_is_checked_when_it_is_changed_and_a_traced_one_is_let_pass():
    mechanism = dc.Mechanism(bodies=arm(1.0), joints={"ball": BALL})
    with pytest.raises(dc.InputError, match=r"nearest possible inertia is \[1, 0.5, 0.5"):
        mechanism.with_values({"bodies.arm.inertia": IMPOSSIBLE})

    def moment(xx):
        return mechanism.with_values({"bodies.arm.inertia": (xx, 1, 1)}).bodies["arm"].inertia[0]

    assert jax.grad(moment)(3.0) == 1


def test_a_config_opens_with_impossible_moments_only_if_they_were_fitted(tmp_path):
    path = tmp_path / "arm.toml"
    path.write_text(CONFIG)
    with pytest.raises(dc.InputError, match=r"arm.toml: bodies.arm.inertia: is impossible"):
        dc.load(path)
    path.write_text(CONFIG + '[fit.parameters]\n"bodies.arm.inertia.x" = [0.01, 10]')
    assert dc.load(path).mechanism.without_play().bodies["arm"].inertia == IMPOSSIBLE


def test_a_joint_that_moves_no_inertia_is_named():
    bodies = {"bead": dc.Body(mass=1.0, inertia=0.0, center_of_mass=(0, 0, 0.1))}
    with pytest.raises(dc.InputError, match=r"joints.roll: moves no inertia"):
        require_resisted_joints(bodies, {"roll": dc.Revolute(child="bead")})
    require_resisted_joints(bodies, {"roll": dc.Revolute(child="bead", rotor_inertia=0.1)})
    require_resisted_joints(bodies, {"roll": dc.Revolute(child="bead", axis="x")})
