"""What must hold for every joint, between two tumbling bodies in seeded random states."""

import functools

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import diffclear as dc
from diffclear.dynamics.system import System
from diffclear.mechanism.joints.base import AbstractJoint, JointState

STIFFNESS, AXIS, OTHER = 1e4, (0.3, -0.5, 0.8), (0.9, 0.4, 0.1)
CONTACT = dc.Hertz(stiffness=STIFFNESS, restitution=0.5, minimum_speed=0.5)
FRICTION = dc.BrownMcPheeFriction(static=0.15, dynamic=0.1, slip_speed=0.05)
PLACED = {
    "parent": "base",
    "child": "arm",
    "parent_at": (0.1, 0.2, -0.1),
    "child_at": (-0.2, 0.1, 0.05),
}
RUBBING = {**PLACED, "friction": FRICTION, "bearing_radius": 0.2}
LOOSE = {**RUBBING, "contact": CONTACT, "clearance": 0.05}
WIRE = dc.Spline(x=[0, 0.4, 0.7, 1.2], y=[0, 0.1, 0.4, 0.3], z=[0, 0.1, 0, 0.2])
STOP = dc.Stop(backlash=0.1, contact=CONTACT)
EGG = dc.EllipseContact(
    body="arm",
    plane_body="base",
    semi_axes=(0.3, 0.2, 0.1),
    normal=AXIS,
    contact=CONTACT,
    friction=FRICTION,
)


class Twisting(dc.AbstractCustomJoint):
    def pose(self, angle):
        return (angle, angle**2, 0), (0.3 * angle, angle**3, angle)


JOINTS = {
    "revolute": dc.Revolute(**RUBBING, axis=AXIS, outer_radius=0.3, bearing_length=0.9),
    "prismatic": dc.Prismatic(**RUBBING, axis=AXIS, bearing_length=0.9, bearing_on="parent"),
    "cylindrical": dc.Cylindrical(
        **RUBBING, axis=AXIS, bearing_length=0.9, stops={"position": STOP}
    ),
    "spherical": dc.Spherical(**RUBBING, stops={"rotation_y": STOP}),
    "universal": dc.Universal(**RUBBING, axis=AXIS, second_axis=OTHER),
    "slot": dc.Slot(**RUBBING, axis=AXIS),
    "point_on_curve": dc.PointOnCurve(**RUBBING, curve=WIRE, bearing_length=0.9),
    "general": dc.General(**RUBBING, free=["y", "rx", "ry", "rz"], axis=AXIS, x_axis=OTHER),
    "planar": dc.Planar(**PLACED, axis=AXIS, friction=FRICTION, friction_arm=0.2, pre_force=0.1),
    "in_plane_gap": dc.InPlaneGap(**LOOSE, axis=AXIS, bearing_on="child"),
    "radial_gap": dc.RadialGap(**LOOSE, axis=AXIS, bearing_length=0.6, slides=True),
    "spherical_gap": dc.SphericalGap(**LOOSE),
    "slider_gap": dc.SliderGap(
        **PLACED, contact=CONTACT, friction=FRICTION, clearance=0.05, length=0.6, height=0.2
    ),
    "free": dc.Free(**PLACED),  # With an ellipsoid on a plane.
    "custom": Twisting(**PLACED, friction_torque=0.1),
}


def test_every_joint_type_is_listed():
    """Shafts hold no body, so tests/robots checks their energy instead."""
    kinds = {
        cls.kind
        for cls in AbstractJoint.members().values()
        if cls.__module__.startswith("diffclear.")
    }
    assert kinds == {*JOINTS, "fixed", "gear", "screw"} - {"custom"}


def pair(name):
    return dc.Mechanism(
        bodies={
            "base": dc.Body(mass=3.0, inertia=(0.3, 0.4, 0.5), center_of_mass=(0.1, 0.0, -0.1)),
            "arm": dc.Body(mass=1.0, inertia=(0.2, 0.1, 0.15), center_of_mass=(0.1, 0.2, 0.0)),
        },
        joints={"float": dc.Free(child="base"), "j": JOINTS[name]},
        contacts={"egg": EGG} if name == "free" else {},
    )


@jax.jit
def _evaluate(mechanism, state):
    system = System(mechanism)
    now = system.at(0.0, *system.unpack(state))
    wanted = ("position", "rotation", "velocity", "angular_velocity")
    bodies = [[now.output(f"bodies.{body}.{key}") for key in wanted] for body in mechanism.bodies]
    flat = [
        [[list(r) for r in v.rows] if hasattr(v, "rows") else list(v) for v in body_outputs]
        for body_outputs in bodies
    ]
    return system.rate(0.0, state), flat, [site.geometry.penetration for site in now.sites]


def evaluate(mechanism, state):
    rate, bodies, depths = jax.device_get(_evaluate(mechanism, state))
    return (
        rate,
        [[np.array(value) for value in body_outputs] for body_outputs in bodies],
        np.array(depths),
    )


def totals(mechanism, state):
    """The energy, then the momentum, then the angular momentum."""
    _, bodies, depths = evaluate(mechanism, state)
    found = np.r_[0.4 * STIFFNESS * np.sum(np.maximum(depths, 0) ** 2.5), np.zeros(6)]
    for body, (at, turn, velocity, spin) in zip(mechanism.bodies.values(), bodies, strict=True):
        linear, angular = body.mass * velocity, turn @ (np.array(body.inertia) * (turn.T @ spin))
        found += np.r_[
            (linear @ velocity + angular @ spin) / 2, linear, angular + np.cross(at, linear)
        ]
    return found


def changes(mechanism, state):
    """How fast the `totals` change along the motion, and the size of the terms that they sum."""
    rate = evaluate(mechanism, state)[0]
    ahead, behind = (totals(mechanism, state + step * rate) for step in (1e-7, -1e-7))
    return (ahead - behind) / 2e-7, 1 + np.abs(rate).max()


@functools.cache
def states(name):
    system, rng, found = System(pair(name)), np.random.default_rng(0), []
    for _ in range(60):
        joints = []
        for joint in system.mechanism.joints.values():
            position = []
            for motion in joint.motions():
                position += list(rng.normal(size=motion.size) * (motion.play or 0.2))
            speeds = rng.normal(size=len(joint.freedom_motions())) * rng.choice([0.05, 1.0])
            joints.append(JointState(tuple(position), tuple(speeds)))
        found.append(np.asarray(system.pack(joints)))
    return found


@pytest.mark.parametrize("name", JOINTS)
@pytest.mark.slow(quick_compilation=True)
def test_friction_and_damping_never_do_positive_work_and_keep_the_momenta(name):
    mechanism, powers = pair(name), []
    for state in states(name):
        change, size = changes(mechanism, state)
        assert change[0] < 1e-6 * size
        np.testing.assert_allclose(change[1:], 0, atol=1e-6 * size)
        powers.append(change[0])
    assert np.mean(np.array(powers) < -1e-4) > 0.3


@pytest.mark.parametrize("name", JOINTS)
def test_without_friction_and_damping_the_energy_is_kept(name):
    mechanism = pair(name)
    lossless = {
        "dynamic": 0,
        "static": 1e-12,
        "restitution": 1,
        "pre_force": 0,
        "friction_torque": 0,
    }
    ends = {key: key.rpartition(".")[2] for key in mechanism.values()}
    mechanism = mechanism.with_values(
        {k: lossless[end] for k, end in ends.items() if end in lossless}
    )
    for state in states(name):
        change, size = changes(mechanism, state)
        assert abs(change[0]) < 1e-6 * size


@pytest.mark.parametrize("name", JOINTS)
def test_accelerations_do_not_depend_on_how_the_world_is_turned(name):
    mechanism, rng = pair(name), np.random.default_rng(1)
    first = 7 + len(JOINTS[name].initial_state().position)  # The base's first velocity.
    for state in states(name):
        turn, turned = Rotation.random(random_state=rng), state.copy()
        attitude = turn * Rotation.from_quat(state[3:7], scalar_first=True)
        turned[:7] = np.r_[turn.apply(state[:3].copy()), attitude.as_quat(scalar_first=True)]
        turned[first : first + 6] = turn.apply(
            state[first : first + 6].reshape(2, 3).copy()
        ).ravel()
        before, after = (evaluate(mechanism, start)[0][first:].copy() for start in (state, turned))
        before[:6] = turn.apply(before[:6].reshape(2, 3)).ravel()
        np.testing.assert_allclose(after, before, atol=1e-9 * np.abs(before).max())
