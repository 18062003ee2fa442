"""Reading MJCF, through the model that MuJoCo compiles from it.

Only that compiler knows the file's defaults, its angles' units and the inertia of its shapes.
MuJoCo is described by Todorov, Erez and Tassa (2012), doi:10.1109/IROS.2012.6386109.
"""

import contextlib
import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..._errors import InputError, located
from ...mechanism.body import GROUND
from . import mjcf_forces
from .markup import Element, attribute, problem_in, read_xml
from .mjcf_forces import MjModel, import_mujoco
from .tables import Robot, Table, body_table, massless, mounting, points, snapped, unused_name
from .urdf import MOST_LINKS

_FREE, _BALL, _SLIDE, _HINGE = range(4)
_CONNECT, _JOINT = 0, 2
_SITE = 6


def expand_includes(root: Element, path: Path) -> list[Path]:
    """Replace each `<include>` in `root`, which was read from `path`, by its file's contents.

    Returns the files that were included.
    """
    files = [path.resolve()]

    def expand(parent: Element, folder: Path) -> None:
        for include in parent.findall(".//include"):
            name = attribute(include, "file")
            file = next(filter(Path.exists, [path.parent / name]), folder / name)
            if file.resolve() in files:
                raise problem_in(include, f"includes {name!r} a second time. Remove it.")
            files.append(file.resolve())
            with located(file=file):
                contents = read_xml(file)
                expand(contents, file.parent)
            for element in list(contents):
                include.addprevious(element)
            next(include.iterancestors()).remove(include)

    expand(root, path.parent)
    return files[1:]


def _check_size(root: Element) -> None:
    """Refuse a model with too many bodies before MuJoCo takes a long time to build it."""

    def copies(element: Element) -> float:
        try:
            return math.prod(max(float(word), 1) for word in element.get("count", "").split())
        except ValueError:
            return 1  # MuJoCo says what is wrong.

    count = 0.0
    for element in root.iter("body", "replicate", "composite", "flexcomp"):
        made = math.prod(map(copies, (element, *element.iterancestors("replicate"))))
        count += 0 if element.tag == "replicate" else made
        if max(count, made) > MOST_LINKS:
            problem = f"takes the model past its limit of {MOST_LINKS:,} bodies. Simplify it."
            raise problem_in(element, problem)


@contextlib.contextmanager
def own_warnings(path: Path) -> Iterator[None]:
    """Make MuJoCo's warnings ours. Its own handler prints, and leaves a log in the folder."""
    mujoco = import_mujoco()
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda text: warnings.warn(f"{path}: {text}", stacklevel=1))
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


def compile_mjcf(path: Path) -> MjModel:
    """Compile a file with MuJoCo, whose errors and warnings become ours."""
    with own_warnings(path):
        try:
            return import_mujoco().MjModel.from_xml_path(str(path))
        except ValueError as error:
            reason = " ".join(str(error).split()).removeprefix("Error: ")
            raise InputError(f"MuJoCo cannot compile it: {reason}") from None


def names_of(model: MjModel) -> tuple[list[str], list[str]]:
    """Return the names that the bodies and the joints have in a config, in MuJoCo's order.

    The world is the ground. A name that is absent, dotted or taken is replaced by an unused one.
    """
    names = []
    for kind, count, taken in (("body", model.nbody, [GROUND]), ("joint", model.njnt, [])):
        written = [getattr(model, kind)(index).name for index in range(count)]
        for index in range(len(taken), count):
            is_plain = written[index] and "." not in written[index] and written[index] not in taken
            wanted = written[index] or f"{kind}_{index}"
            taken.append(wanted if is_plain else unused_name(wanted, {*written, *taken}))
        names.append(taken)
    return names[0], names[1]


def read_mjcf(root: Element, path: Path) -> Robot:
    """Convert the MJCF file at `path`, whose XML is `root`, to a config's tables."""
    expand_includes(root, path)
    _check_size(root)
    model = compile_mjcf(path)
    mjcf_forces.apply_flags(model)
    robot = Robot(path, gravity=model.opt.gravity.tolist())
    bodies, joints = names_of(model)
    if len(bodies) < 2:
        raise problem_in(root, "has no <body>. Name the file that describes the robot itself.")
    for index in range(1, model.nbody):
        _add_body(robot, model, index, bodies, joints)
    for kind, names in (("body", bodies), ("joint", joints)):
        for index, name in list(enumerate(names))[kind == "body" :]:
            if (written := getattr(model, kind)(index).name) not in ("", name):
                robot.notes.append(f"Renamed: {written} is {name}.")
    active = np.flatnonzero(model.eq_active0).tolist()
    unused = [i for i in active if not _add_equality(robot, model, i, bodies, joints)]
    labels = [model.equality(index).name or f"number {index + 1}" for index in unused]
    robot.lose("equalities", "equalities other than connect and a linear joint", labels)
    mjcf_forces.add_joint_limits(robot, model, joints)
    mjcf_forces.add_actuators(robot, model, joints)
    with own_warnings(path):
        mjcf_forces.note_the_rest(robot, model, bodies, joints)
    return robot


def _rotation(quaternion: np.ndarray) -> Rotation:
    return Rotation.from_quat(quaternion, scalar_first=True)


def _add_body(
    robot: Robot, model: MjModel, index: int, bodies: list[str], joints: list[str]
) -> None:
    """Add the body `index`, and the joints that hold it to its parent.

    A body with no joint is welded. Several joints become a chain, with massless links between them.
    """
    name, parent = bodies[index], bodies[model.body_parentid[index]]
    position, rotation = model.body_pos[index], _rotation(model.body_quat[index])
    body_joints = range(
        model.body_jntadr[index], model.body_jntadr[index] + model.body_jntnum[index]
    )
    if not body_joints:
        weld = {"type": "fixed", "parent": parent, "child": name, **points(parent_at=position)}
        robot.joints[unused_name(f"{name}_weld", {*joints, *robot.joints})] = weld | mounting(
            rotation
        )
    for joint in body_joints:
        link = name
        if joint != body_joints[-1]:
            link = unused_name(f"{name}_after_{joints[joint]}", {*bodies, *robot.bodies})
            robot.bodies[link] = massless()
        table = _joint(model, joint, position, rotation)
        robot.joints[joints[joint]] = {**table, "parent": parent, "child": link}
        parent, position, rotation = link, np.zeros(3), Rotation.identity()
    axes = _rotation(model.body_iquat[index]).as_matrix()
    tensor = axes * model.body_inertia[index] @ axes.T
    robot.bodies[name] = body_table(model.body_mass[index], model.body_ipos[index], tensor)


def _joint(model: MjModel, index: int, position: np.ndarray, rotation: Rotation) -> Table:
    """Return the table of the joint `index`, whose child has this pose in its parent's frame.

    A hinge's or a slide's coordinate is MuJoCo's `qpos`, which starts at its `ref`.
    """
    kind, first, dof = model.jnt_type[index], model.jnt_qposadr[index], model.jnt_dofadr[index]
    if kind == _FREE:
        start = {"position": position.tolist(), "rotation": rotation.as_rotvec().tolist()}
        return {"type": "free", "initial": start}
    pivot, axis = model.jnt_pos[index], rotation.apply(np.array(model.jnt_axis[index]))
    ends = points(parent_at=position + rotation.apply(np.array(pivot)), child_at=pivot)
    if kind == _BALL:
        springs = {"stiffness": model.jnt_stiffness[index], "damping": model.dof_damping[dof]}
        nonzero = {key: float(value) for key, value in springs.items() if value}
        return {"type": "spherical", **ends, **mounting(rotation), **nonzero}
    ref = float(model.qpos0[first])
    if kind == _HINGE:
        table = {
            "type": "revolute",
            **ends,
            **mounting(Rotation.from_rotvec(-ref * axis) * rotation),
        }
        coordinate, friction = "angle", "friction_torque"
    else:
        table = {
            "type": "prismatic",
            **points(parent_at=position - ref * axis),
            **mounting(rotation),
        }
        coordinate, friction = "position", "friction_force"
    values = {
        "rotor_inertia": model.dof_armature[dof],
        "damping": model.dof_damping[dof],
        friction: model.dof_frictionloss[dof],
        "stiffness": model.jnt_stiffness[index],
        f"rest_{coordinate}": model.qpos_spring[first] * bool(model.jnt_stiffness[index]),
    }
    table |= {key: float(value) for key, value in values.items() if value}
    return {**table, "axis": snapped(axis), **({"initial": {coordinate: ref}} if ref else {})}


def _add_equality(
    robot: Robot, model: MjModel, index: int, bodies: list[str], joints: list[str]
) -> bool:
    """Add an equality constraint if it can be expressed, and tell whether it was.

    A `connect` becomes a ball joint that closes a loop. A linear `joint` becomes a mimic, or a
    constant motion if it names only one joint.
    """
    first, second, data = model.eq_obj1id[index], model.eq_obj2id[index], model.eq_data[index]
    if model.eq_type[index] == _CONNECT:
        ends = data[:3], data[3:6]
        if model.eq_objtype[index] == _SITE:
            ends = model.site_pos[first], model.site_pos[second]
            first, second = model.site_bodyid[first], model.site_bodyid[second]
        name = unused_name(model.equality(index).name or f"connect_{index}", robot.joints)
        ball = {"type": "spherical", "parent": bodies[first], "child": bodies[second]}
        pose = import_mujoco().MjData(model)
        import_mujoco().mj_kinematics(model, pose)
        rotation = _rotation(pose.xquat[first]).inv() * _rotation(pose.xquat[second])
        robot.joints[name] = ball | points(parent_at=ends[0], child_at=ends[1]) | mounting(rotation)
        return True
    if model.eq_type[index] != _JOINT or data[2:5].any():
        return False
    table, start = robot.joints[joints[first]], model.qpos0[model.jnt_qposadr]
    if table.keys() & {"mimic", "motion"}:
        return False
    if second < 0:
        table["motion"] = float(start[first] + data[0])
    else:
        offset = float(start[first] + data[0] - data[1] * start[second])
        table["mimic"] = {"joint": joints[second], "multiplier": float(data[1]), "offset": offset}
    return True
