"""Random spatial trees, built in both programs."""

import jax
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import diffclear as dc
from diffclear.dynamics.system import System

KINDS = ["revolute", "prismatic", "planar", "fixed", "loose"]


def words(values):
    return " ".join(repr(float(value)) for value in np.ravel(values))


def quaternion(rotation):
    return np.roll(rotation.as_quat(), 1)


class Twins:
    """One tree. MuJoCo's joints are in the child's frame, and compound ones are chains."""

    def __init__(self, seed, floating):
        self.rng = rng = np.random.default_rng(seed)
        self.bodies = {}
        self.joints = {}
        self.forces = {}
        self.xml = {}
        self.children = {"ground": []}
        self.state = {}
        self.applied = {}
        for index, kind in enumerate(["free"] * floating + list(rng.permutation(KINDS))):
            self.add(f"b{index}", kind, rng.choice(list(self.children)[floating and index > 0 :]))
        self.gravity = rng.normal(size=3) * 5

    def add(self, name, kind, parent):
        rng = self.rng
        parent = str(parent)
        centre = rng.normal(size=3) * 0.3
        axes = Rotation.random(random_state=rng)
        mass = rng.uniform(0.5, 3)
        moments = rng.uniform(0.1, 0.19, 3)
        tensor = axes.as_matrix() @ np.diag(moments) @ axes.as_matrix().T
        inertia = [*np.diag(tensor), tensor[0, 1], tensor[0, 2], tensor[1, 2]]
        self.bodies[name] = dc.Body(mass=mass, inertia=inertia, center_of_mass=centre)
        inertial = (
            f'<inertial pos="{words(centre)}" quat="{words(quaternion(axes))}" mass="{mass!r}" '
            f'diaginertia="{words(moments)}"/>'
        )
        head = self.free(name) if kind == "free" else self.held(name, kind, parent)
        self.xml[name] = head + inertial
        self.children[parent].append(name)
        self.children[name] = []
        force, torque = rng.normal(size=(2, 3))
        self.applied[name] = np.r_[force, torque]
        size = np.linalg.norm
        self.forces[f"f{name}"] = dc.Force(body=name, at=centre, direction=force, value=size(force))
        self.forces[f"t{name}"] = dc.Torque(body=name, axis=torque, value=size(torque))

    def free(self, name):
        position, turn, velocity, spin = self.rng.normal(size=(4, 3))
        initial = {"position": position, "rotation": turn, "velocity": velocity}
        self.joints[name] = dc.Free(child=name, initial=initial | {"angular_velocity": spin})
        rotation = Rotation.from_rotvec(turn)
        self.state[name] = (
            [*position, *quaternion(rotation)],
            [*velocity, *rotation.inv().apply(spin)],
        )
        return f'<body name="{name}"><freejoint name="{name}"/>'

    def held(self, name, kind, parent):
        rng = self.rng
        parent_at, child_at, turn, axis = rng.normal(size=(4, 3)) * 0.5
        mounting = Rotation.from_rotvec(turn)
        axis = axis / np.linalg.norm(axis)
        first = np.eye(3)[0 if abs(axis[0]) < 0.9 else 1]
        first = first - axis * (first @ axis)
        plane = [("slide", first), ("slide", np.cross(axis, first)), ("hinge", axis)]
        q, v = rng.normal(size=(2, 3))
        common = {"parent": parent, "child": name, "parent_at": parent_at, "child_at": child_at}
        common["child_rotation"] = turn
        passive = {"stiffness": rng.uniform(1, 5), "damping": rng.uniform(0.1, 1)}
        spin = {"angle": q[2], "angular_velocity": v[2]}
        if kind == "fixed":
            joint = dc.Fixed(**common)
            chain = []
        elif kind == "revolute":
            joint = dc.Revolute(axis=axis, initial=spin, **common, **passive)
            chain = plane[2:]
        elif kind == "prismatic":
            initial = {"position": q[2], "velocity": v[2]}
            joint = dc.Prismatic(axis=axis, initial=initial, **common, **passive)
            chain = [("slide", axis)]
        elif kind == "planar":
            initial = spin | {"position": q[:2], "velocity": v[:2]}
            joint = dc.Planar(axis=axis, initial=initial, **common)
            chain = plane
        else:  # In free flight, a loose hinge is a planar joint.
            initial = spin | {"eccentricity": q[:2], "eccentricity_rate": v[:2]}
            contact = dc.Hertz(stiffness=1e9, restitution=0.5)
            play = {"clearance": 10.0, "bearing_radius": 20.0, "contact": contact}
            joint = dc.Revolute(axis=axis, initial=initial, **common, **play)
            chain = plane
        self.joints[name] = joint
        origin = parent_at - mounting.apply(child_at)
        head = f'<body name="{name}" pos="{words(origin)}" quat="{words(quaternion(mounting))}">'
        springs = "".join(f' {k}="{value!r}"' for k, value in passive.items()) * (len(chain) == 1)
        for index, (motion, along) in enumerate(chain, start=3 - len(chain)):
            self.state[f"{name}_{index}"] = q[index], v[index]
            head += (
                f'<joint name="{name}_{index}" type="{motion}" pos="{words(child_at)}" '
                f'axis="{words(mounting.inv().apply(along))}"{springs}/>'
            )
        return head

    def nested(self, parent):
        return "".join(f"{self.xml[n]}{self.nested(n)}</body>" for n in self.children[parent])

    def in_mujoco(self):
        model = mujoco.MjModel.from_xml_string(
            f'<mujoco><option gravity="{words(self.gravity)}"/>'
            f"<worldbody>{self.nested('ground')}</worldbody></mujoco>"
        )
        data = mujoco.MjData(model)
        for name, (position, velocity) in self.state.items():
            data.joint(name).qpos = position
            data.joint(name).qvel = velocity
        for name, wrench in self.applied.items():
            data.body(name).xfrc_applied = wrench
        mujoco.mj_forward(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        return model, data


def at_start(mechanism):
    system = System(mechanism)
    with jax.disable_jit():  # One evaluation is quicker than its compilation.
        return system.outputs(0.0, system.pack(system.initial_states.values()))


@pytest.mark.parametrize("seed", range(8))
def test_accelerations_and_reactions_match_mujoco(seed):
    twins = Twins(seed, floating=seed % 2)
    ours = at_start(
        dc.Mechanism(
            bodies=twins.bodies, joints=twins.joints, forces=twins.forces, gravity=twins.gravity
        )
    )
    model, data = twins.in_mujoco()
    for name in twins.bodies:
        body = data.body(name)
        theirs = np.zeros(6)
        mujoco.mj_objectAcceleration(model, data, mujoco.mjtObj.mjOBJ_BODY, body.id, theirs, 0)
        for key, expected in {
            f"bodies.{name}.position": body.xipos,
            f"bodies.{name}.rotation": body.xmat.reshape(3, 3),
            f"bodies.{name}.angular_acceleration": theirs[:3],
            f"bodies.{name}.acceleration": theirs[3:] + twins.gravity,  # Theirs is as felt.
            f"joints.{name}.force": body.cfrc_int[3:],
        }.items():
            np.testing.assert_allclose(ours[key], expected, rtol=0, atol=1e-10, err_msg=key)
