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
from .mjcf_codes import SITE, Equality, JointType
from .mjcf_forces import MjModel, import_mujoco
from .tables import (
    MOST_LINKS,
    Robot,
    Table,
    body_table,
    coordinate_of,
    massless,
    mounting,
    points,
    snapped,
    unused_name,
)


def expand_includes(root: Element, path: Path) -> list[Path]:
    """Replace each `<include>` in `root`, which was read from `path`, by its file's contents.

    Returns the files that were included.
    """
    files = [path.resolve()]

    def expand(parent: Element, folder: Path) -> None:
        for include in parent.findall(".//include"):
            name = attribute(include, "file")
            file = path.parent / name
            if not file.exists():  # It may lie beside the file that includes it.
                file = folder / name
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
        if element.tag != "replicate":
            count += made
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
    bodies = _config_names(model, "body", model.nbody, first=[GROUND])
    joints = _config_names(model, "joint", model.njnt, first=[])
    return bodies, joints


def _config_names(model: MjModel, kind: str, count: int, first: list[str]) -> list[str]:
    """Name the `count` parts of one `kind`, of which the `first` have their names already."""
    written = [getattr(model, kind)(index).name for index in range(count)]
    names = list(first)
    for index in range(len(first), count):
        name = written[index]
        if not name or "." in name or name in names:
            name = unused_name(name or f"{kind}_{index}", {*written, *names})
        names.append(name)
    return names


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
    namings = [(model.body(index).name, bodies[index]) for index in range(1, model.nbody)]
    namings += [(model.joint(index).name, joints[index]) for index in range(model.njnt)]
    for written, name in namings:
        if written not in ("", name):
            robot.notes.append(f"Renamed: {written} is {name}.")
    _add_equalities(robot, model, bodies, joints)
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
    name = bodies[index]
    parent = bodies[model.body_parentid[index]]
    position = model.body_pos[index]
    rotation = _rotation(model.body_quat[index])
    first_joint = model.body_jntadr[index]
    body_joints = range(first_joint, first_joint + model.body_jntnum[index])
    if not body_joints:
        weld = {"type": "fixed", "parent": parent, "child": name, **points(parent_at=position)}
        weld_name = unused_name(f"{name}_weld", {*joints, *robot.joints})
        robot.joints[weld_name] = weld | mounting(rotation)
    for joint in body_joints:
        link = name
        if joint != body_joints[-1]:
            link = unused_name(f"{name}_after_{joints[joint]}", {*bodies, *robot.bodies})
            robot.bodies[link] = massless()
        table = _joint(model, joint, position, rotation)
        robot.joints[joints[joint]] = {**table, "parent": parent, "child": link}
        # The first joint has taken up the body's pose in its parent.
        parent = link
        position = np.zeros(3)
        rotation = Rotation.identity()
    axes = _rotation(model.body_iquat[index]).as_matrix()
    tensor = axes * model.body_inertia[index] @ axes.T
    robot.bodies[name] = body_table(model.body_mass[index], model.body_ipos[index], tensor)


def _joint(model: MjModel, index: int, position: np.ndarray, rotation: Rotation) -> Table:
    """Return the table of the joint `index`, whose child has this pose in its parent's frame.

    A hinge's or a slide's coordinate is MuJoCo's `qpos`, which starts at its `ref`.
    """
    kind = model.jnt_type[index]
    if kind == JointType.FREE:
        start = {"position": position.tolist(), "rotation": rotation.as_rotvec().tolist()}
        return {"type": "free", "initial": start}

    pivot = model.jnt_pos[index]
    ends = points(parent_at=position + rotation.apply(np.array(pivot)), child_at=pivot)
    dof = model.jnt_dofadr[index]
    stiffness = model.jnt_stiffness[index]
    if kind == JointType.BALL:
        springs = _nonzero({"stiffness": stiffness, "damping": model.dof_damping[dof]})
        return {"type": "spherical", **ends, **mounting(rotation), **springs}

    # The file gives the pose at `ref`, so it is moved back to where the coordinate is zero.
    axis = rotation.apply(np.array(model.jnt_axis[index]))
    qpos = model.jnt_qposadr[index]
    ref = float(model.qpos0[qpos])
    if kind == JointType.HINGE:
        at_zero = Rotation.from_rotvec(-ref * axis) * rotation
        table: Table = {"type": "revolute", **ends, **mounting(at_zero)}
        friction = "friction_torque"
    else:
        at_zero = position - ref * axis
        table = {"type": "prismatic", **points(parent_at=at_zero), **mounting(rotation)}
        friction = "friction_force"
    coordinate = coordinate_of(table)
    values = {
        "rotor_inertia": model.dof_armature[dof],
        "damping": model.dof_damping[dof],
        friction: model.dof_frictionloss[dof],
        "stiffness": stiffness,
        f"rest_{coordinate}": model.qpos_spring[qpos] if stiffness else 0.0,
    }
    table |= _nonzero(values)
    table["axis"] = snapped(axis)
    if ref:
        table["initial"] = {coordinate: ref}
    return table


def _nonzero(values: dict[str, float]) -> dict[str, float]:
    return {key: float(value) for key, value in values.items() if value}


def _add_equalities(robot: Robot, model: MjModel, bodies: list[str], joints: list[str]) -> None:
    """Add the active equality constraints that can be expressed, and record the others."""
    lost = []
    for index in np.flatnonzero(model.eq_active0).tolist():
        if model.eq_type[index] == Equality.CONNECT:
            _add_loop(robot, model, index, bodies)
        elif _is_expressible_tie(robot, model, index, joints):
            _add_tie(robot, model, index, joints)
        else:
            lost.append(model.equality(index).name or f"number {index + 1}")
    robot.lose("equalities", "equalities other than connect and a linear joint", lost)


def _add_loop(robot: Robot, model: MjModel, index: int, bodies: list[str]) -> None:
    """Turn a `connect` of two bodies or two sites into a ball joint that closes a loop."""
    first = model.eq_obj1id[index]
    second = model.eq_obj2id[index]
    if model.eq_objtype[index] == SITE:
        ends = points(parent_at=model.site_pos[first], child_at=model.site_pos[second])
        first = model.site_bodyid[first]
        second = model.site_bodyid[second]
    else:
        anchors = model.eq_data[index]
        ends = points(parent_at=anchors[:3], child_at=anchors[3:6])
    pose = import_mujoco().MjData(model)
    import_mujoco().mj_kinematics(model, pose)
    rotation = _rotation(pose.xquat[first]).inv() * _rotation(pose.xquat[second])
    name = unused_name(model.equality(index).name or f"connect_{index}", robot.joints)
    ball = {"type": "spherical", "parent": bodies[first], "child": bodies[second]}
    robot.joints[name] = ball | ends | mounting(rotation)


def _is_expressible_tie(robot: Robot, model: MjModel, index: int, joints: list[str]) -> bool:
    """Tell whether an equality is linear in the joints, and its follower is not yet tied."""
    higher_coefficients = model.eq_data[index, 2:5]
    if model.eq_type[index] != Equality.JOINT or higher_coefficients.any():
        return False
    follower = robot.joints[joints[model.eq_obj1id[index]]]
    return not follower.keys() & {"mimic", "motion"}


def _add_tie(robot: Robot, model: MjModel, index: int, joints: list[str]) -> None:
    """Turn a linear `joint` into a mimic, or into a constant motion if it names only one joint."""
    follower = model.eq_obj1id[index]
    leader = model.eq_obj2id[index]
    # MuJoCo's polynomial relates the joints' departures from where they start.
    constant, slope = model.eq_data[index, :2]
    start = model.qpos0[model.jnt_qposadr]
    table = robot.joints[joints[follower]]
    if leader < 0:
        table["motion"] = float(start[follower] + constant)
    else:
        offset = float(start[follower] + constant - slope * start[leader])
        table["mimic"] = {"joint": joints[leader], "multiplier": float(slope), "offset": offset}
