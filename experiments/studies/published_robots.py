"""Imported robots against Pinocchio and MuJoCo, at random states.

It reads every URDF of the package example-robot-data and every MJCF file of gymnasium, which the
`benchmark` extra installs. Errors are the largest differences in SI units, over the larger of one
and the largest entry. It calls the dynamics directly, uncompiled, since compiling each robot would
take an hour in all.

With --motion, each MJCF model instead moves freely for a second, here and in MuJoCo.
"""

import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path

import mujoco
import numpy as np
import pinocchio
from scipy.spatial.transform import Rotation

import diffclear as dc
from diffclear.dynamics import articulated
from diffclear.dynamics.forward import ForwardDynamics
from diffclear.dynamics.multibody import AppliedLoad
from diffclear.dynamics.spatial import ZERO6, motion_at
from diffclear.files.robots.mjcf import names_of
from diffclear.mechanism.algebra import Vec, vector
from diffclear.mechanism.joints.base import JointState

PACKAGES = Path(sysconfig.get_path("purelib"))
URDF = sorted((PACKAGES / "cmeel.prefix/share/example-robot-data/robots").rglob("*.urdf"))
MJCF = sorted((PACKAGES / "gymnasium/envs/mujoco/assets").glob("*.xml"))
STATES = 3
IGNORED = {"ignore": ["contacts", "fluid", "extensions"]}


def ours(mechanism, states, order):
    """The poses, the bias, the mass matrix and its inverse, for the joints in this `order`."""
    states = {name: states.get(name, JointState()) for name in mechanism.joints}
    dynamics = ForwardDynamics(mechanism, 0.0, states, {})
    sizes = [len(states[name].velocity) for name in order]
    # Each scalar is an array: one entry for no acceleration, then one for a unit of each.
    units = dict(zip(order, np.split(np.eye(sum(sizes) + 1)[1:], np.cumsum(sizes)), strict=False))
    bodies = {"ground": ZERO6}
    for name, link in dynamics.links.items():
        moved = sum(map(Vec.__mul__, link.freedoms, units.get(name, ())), link.bias_acceleration)
        bodies[link.child] = motion_at(bodies[link.parent], link.arm) + moved
    loads = articulated.reactions(
        dynamics.links, dynamics._spatial_inertias, dynamics._biases, bodies
    )
    response = dynamics.response([AppliedLoad(name, None, Vec(units[name])) for name in order])
    efforts, rates = [], []
    for name in order:
        efforts += [freedom @ loads[name] for freedom in dynamics.links[name].freedoms]
        efforts[-1] += mechanism.joints[name].armature() * units[name][-1]
        rates += response.accelerations.joints[name]
    efforts, rates = (np.array(np.broadcast_arrays(*column)) for column in (efforts, rates))
    poses = {
        name: np.c_[
            [[*row] for row in frame.rotation.rows], [*(frame.position + frame.arm(vector(None)))]
        ].astype(float)
        for name, frame in dynamics.frames.items()
    }
    return poses, efforts[:, 0], efforts[:, 1:] - efforts[:, :1], rates[:, 1:]


def by_pinocchio(path, mechanism, rng):
    model = pinocchio.buildModelFromUrdf(str(path))
    data, order = model.createData(), [name.replace(".", "_") for name in model.names[1:]]
    angles, speeds = rng.uniform(-2, 2, (2, model.nv))
    pairs = zip(angles, model.joints[1:], strict=True)
    q = np.concatenate([[np.cos(a), np.sin(a)] if joint.nq == 2 else [a] for a, joint in pairs])
    pinocchio.framesForwardKinematics(model, data, q)
    poses = {
        {"ground": "ground_"}.get(frame.name, frame.name).replace(".", "_"): data.oMf[
            index
        ].homogeneous[:3]
        for index, frame in enumerate(model.frames)
        if frame.type == pinocchio.FrameType.BODY
    }
    bias, mass = pinocchio.nle(model, data, q, speeds).copy(), pinocchio.crba(model, data, q)
    states = {
        name: JointState((a,), (v,)) for name, a, v in zip(order, angles, speeds, strict=True)
    }
    return (poses, bias, mass), ours(mechanism, states, order)


def by_mujoco(path, mechanism, rng):
    model = mujoco.MjModel.from_xml_path(str(path))
    data, (bodies, order), states = mujoco.MjData(model), names_of(model), {}
    data.qpos, data.qvel = rng.uniform(-2, 2, model.nq), rng.uniform(-2, 2, model.nv)
    mujoco.mj_normalizeQuat(model, data.qpos)
    mujoco.mj_forward(model, data)
    axes = np.eye(
        model.nv
    )  # A free joint's spin is in the world's axes here, and the body's there.
    for index, name in enumerate(order):
        joint_data, first = data.joint(index), model.jnt_dofadr[index]
        spin = slice(first + 3, first + 6)
        if len(joint_data.qvel) == 6:
            axes[spin, spin] = Rotation.from_quat(
                joint_data.qpos[3:], scalar_first=True
            ).as_matrix()
        states[name] = JointState(
            (*joint_data.qpos,), (*(axes @ data.qvel)[first:][: len(joint_data.qvel)],)
        )
    mass = np.zeros((model.nv, model.nv))
    for column, unit in zip(mass, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit)
    poses = {name: np.c_[data.xmat[i].reshape(3, 3), data.xpos[i]] for i, name in enumerate(bodies)}
    return (poses, axes @ data.qfrc_bias, axes @ mass @ axes.T), ours(mechanism, states, order)


def errors(theirs, found):
    """Of the poses, the bias and the mass matrix; and the backward error of forward dynamics."""
    poses = [[source[0][name] for name in theirs[0]] for source in (theirs, found)]
    pairs = poses, (theirs[1], found[1]), (theirs[2], found[2])
    apart = [np.abs(np.subtract(a, b)).max() / max(np.abs(a).max(), 1) for a, b in pairs]
    mass, inverse = theirs[2], found[3]
    if np.linalg.cond(mass) > 1e13:
        return *apart, np.nan
    scale = np.linalg.norm(mass) * np.linalg.norm(inverse)
    return *apart, np.linalg.norm(mass @ inverse - np.eye(len(mass))) / scale


def free_motion(path, hardness):
    """Return the joints' largest difference (rad or m), and how many of them meet a limit.

    The limits' time constant is divided by `hardness`. Each joint starts at a random speed.
    """
    spec = mujoco.MjSpec.from_file(str(path))
    spec.option.timestep, spec.option.density, spec.option.viscosity = 2e-5, 0, 0
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    for joint in spec.joints:
        joint.solref_limit = [joint.solref_limit[0] / hardness, joint.solref_limit[1]]
    for actuator in spec.actuators[::2]:  # These models have only motors.
        actuator.set_to_position(kp=5 / actuator.gear[0] ** 2, kv=0.2 / actuator.gear[0] ** 2)
    model = spec.compile()
    data, rng, start = mujoco.MjData(model), np.random.default_rng(0), {}
    coordinates = {2: ("position", "velocity"), 3: ("angle", "angular_velocity")}
    axial = {i: name for i, name in enumerate(names_of(model)[1]) if model.jnt_type[i] >= 2}
    for index, name in axial.items():
        joint = data.joint(index)
        if model.jnt_limited[index]:
            joint.qpos = model.jnt_range[index].mean()
        joint.qvel = rng.uniform(-3, 3)
        for key, value in zip(
            coordinates[model.jnt_type[index]], (joint.qpos, joint.qvel), strict=True
        ):
            start[f"joints.{name}.initial.{key}"] = float(value[0])
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, path.name)).write_text(spec.to_xml())
        mechanism = dc.load(copy, overrides=start).mechanism
    keys = [f"joints.{name}.{coordinates[model.jnt_type[i]][0]}" for i, name in axial.items()]
    run = dc.simulate(mechanism, np.arange(1, 101) / 100, start=0.0, outputs=keys)
    theirs = []
    for _ in range(100):
        mujoco.mj_step(model, data, 500)
        theirs.append(data.qpos[model.jnt_qposadr[[*axial]]])
    theirs, ranges = np.array(theirs), model.jnt_range[[*axial]]
    is_near = (theirs.min(0) < ranges[:, 0] + 0.02) | (theirs.max(0) > ranges[:, 1] - 0.02)
    ours = np.column_stack([run[key] for key in keys])
    return np.abs(ours - theirs).max(), np.sum(is_near * model.jnt_limited[[*axial]])


def motions():
    print(f"{'model':32}{'at limits':>10}{'as written':>12}{'50 x harder':>12}")
    for path in (path for path in MJCF if path.stem in sys.argv[2:] or not sys.argv[2:]):
        (soft, count), (hard, _) = free_motion(path, 1), free_motion(path, 50)
        print(f"{path.name:32}{count:10}{soft:12.1e}{hard:12.1e}", flush=True)


def main():
    warnings.simplefilter("ignore")
    rng, rows = np.random.default_rng(0), []
    print(f"{'model':46}{'poses':>9}{'bias':>9}{'mass':>9}{'forward':>9}")
    for path in (*URDF, *MJCF):
        try:
            joints = dc.load(path, overrides=IGNORED).mechanism.joints
        except dc.InputError as error:
            print(f"{path.name:46}refused: {error.key}: {error.problem}")
            continue
        # Both other programs leave a mimicking joint its own coordinate.
        loosed = {
            f"joints.{n}.mimic": False for n, j in joints.items() if getattr(j, "mimic", None)
        }
        mechanism = dc.load(path, overrides=loosed | IGNORED).mechanism
        compare = by_pinocchio if path in URDF else by_mujoco
        if not any(joint.motions() for joint in joints.values()):
            print(f"{path.name:46}read, and has no joint that moves")
            continue
        rows.append(np.max([errors(*compare(path, mechanism, rng)) for _ in range(STATES)], axis=0))
        print(f"{path.name:46}" + "".join(f"{error:9.0e}" for error in rows[-1]), flush=True)
    worst = "".join(f"{error:9.0e}" for error in np.nanmax(rows, axis=0))
    print(f"{f'worst of {len(rows)}':46}{worst}")


if __name__ == "__main__":
    motions() if "--motion" in sys.argv else main()
