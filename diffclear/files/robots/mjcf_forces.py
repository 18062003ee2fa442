"""The limits and actuators of a compiled MJCF model, and the forces in it that are not converted.

The formulas are those of the chapters "Computation" and "Modeling" in MuJoCo's documentation.
"""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from ..._errors import InputError
from .limits import add_limits
from .mjcf_codes import ON_A_JOINT, Bias, Dynamics, Gain, JointType
from .tables import Robot, Table, coordinate_of, unused_name

MjModel: TypeAlias = Any
"""A `mujoco.MjModel`. That package is optional, and has no type annotations."""

_WATCHED = 2.0
"""For so long (s) is the model's own motion searched for contacts."""
_MOST_STEPS = 20_000


def import_mujoco() -> ModuleType:
    """Return the package `mujoco`, or say how to install it."""
    try:
        import mujoco
    except ImportError:
        raise InputError("is MJCF, which needs MuJoCo: pip install 'diffclear[mjcf]'.") from None
    return mujoco


def apply_flags(model: MjModel) -> None:
    """Take out of the `model` whatever its flags disable, so that the rest can be read as it is."""

    def is_off(*names: str) -> bool:
        bits = (getattr(import_mujoco().mjtDisableBit, f"mjDSBL_{name}", 0) for name in names)
        return any(model.opt.disableflags & int(bit) for bit in bits)

    for flags, fields in (
        (["SPRING", "PASSIVE"], "jnt_stiffness jnt_stiffnesspoly tendon_stiffness"),
        (["DAMPER", "PASSIVE"], "dof_damping dof_dampingpoly tendon_damping actuator_damping"),
        (["FRICTIONLOSS", "CONSTRAINT"], "dof_frictionloss tendon_frictionloss"),
        (["LIMIT", "CONSTRAINT"], "jnt_limited tendon_limited"),
        (["EQUALITY", "CONSTRAINT"], "eq_active0"),
        (["CLAMPCTRL"], "actuator_ctrllimited"),
    ):
        if is_off(*flags):
            for field in fields.split():
                getattr(model, field, np.empty(0))[:] = 0  # An older MuJoCo lacks some.
    if is_off("GRAVITY"):
        model.opt.gravity[:] = 0
    # `disableactuator` has a bit for each group of actuators.
    group_bits = (model.opt.disableactuator >> model.actuator_group.clip(0)) & 1
    is_idle = (group_bits != 0) | is_off("ACTUATION")
    for field in ("gaintype", "biastype", "dyntype", "gainprm", "biasprm"):
        getattr(model, f"actuator_{field}")[is_idle] = 0


def add_joint_limits(robot: Robot, model: MjModel, joints: Sequence[str]) -> None:
    """Give each limited hinge and slide stops that yield as far as MuJoCo's, and rebound as much.

    A limited joint on the same axis as another of its body's is that one's backlash.
    """
    has_axis = model.jnt_type >= JointType.SLIDE
    for index in np.flatnonzero(np.logical_and(model.jnt_limited, has_axis)).tolist():
        time_constant, damping_ratio = model.jnt_solref[index]
        impedance = np.clip(model.jnt_solimp[index, 1], 1e-4, 0.9999)
        if time_constant > 0:
            time_constant = max(time_constant, 2 * model.opt.timestep)
            rate = 1 / (time_constant * damping_ratio)
        else:  # The two are then minus a stiffness and a damping, for a unit of inertia.
            rate = math.sqrt(-time_constant)
            damping_ratio = -damping_ratio / (2 * rate)
        inertia = 1 / model.dof_invweight0[model.jnt_dofadr[index]]
        stiffness = inertia * rate**2 / (1 - impedance)
        damping = 2 * damping_ratio * math.sqrt(stiffness * inertia)
        lower, upper = model.jnt_range[index] + model.jnt_margin[index] * np.array([1, -1])
        add_limits(robot, joints[index], (lower, upper), stiffness, damping)
        if _is_second_on_its_axis(model, index) and math.isclose(lower, -upper):
            table = robot.joints[joints[index]]
            stop = table["stops"][coordinate_of(table)]
            stop["backlash"] = stop.pop("upper") - stop.pop("lower")


def _is_second_on_its_axis(model: MjModel, index: int) -> bool:
    """Tell whether a joint's body has one of the same kind on the same axis, with a wider range."""
    is_alike = model.jnt_bodyid == model.jnt_bodyid[index]
    is_alike &= model.jnt_type == model.jnt_type[index]
    is_alike &= np.isclose(np.abs(model.jnt_axis @ model.jnt_axis[index]), 1)
    is_alike &= np.isclose(model.jnt_pos, model.jnt_pos[index]).all(axis=1)
    spans = np.where(model.jnt_limited, np.ptp(model.jnt_range, axis=1), np.inf)
    return bool(np.any(is_alike & (spans > spans[index])))


def add_actuators(robot: Robot, model: MjModel, joints: Sequence[str]) -> None:
    """Add a PID for each actuator that acts while its control is zero, as a servo does."""
    idle = []
    lagging = []
    others = []
    for index, name in enumerate(_names(model, "actuator", len(model.actuator_trntype))):
        joint = int(model.actuator_trnid[index, 0])
        is_axial = _is_axial(model, index)
        servo = _servo(model, index)
        if is_axial:
            robot.ratings.setdefault(joints[joint], {}).update(_rating(model, index))
            robot.actuated.add(joints[joint])
            _add_rotor(robot.joints[joints[joint]], model, index)
        if servo == {}:
            idle.append(name)
        elif servo is None or not is_axial:
            others.append(name)
        else:
            name = unused_name(model.actuator(index).name or f"{joints[joint]}_servo", robot.forces)
            robot.forces[name] = {"type": "pid", "joint": joints[joint], **servo}
            if model.actuator_dyntype[index] != Dynamics.NONE:
                lagging.append(name)
    robot.leave_out("motors", idle, "Add [forces], or prescribe the motion.")
    robot.leave_out("the dynamics of set points", lagging, "A reference is the set point itself.")
    robot.lose("actuators", "actuators other than motors and servos on a hinge or slide", others)


def _is_axial(model: MjModel, actuator: int) -> bool:
    """Tell whether an actuator drives a hinge or a slide."""
    if model.actuator_trntype[actuator] not in ON_A_JOINT:
        return False
    return bool(model.jnt_type[model.actuator_trnid[actuator, 0]] >= JointType.SLIDE)


def _add_rotor(table: Table, model: MjModel, index: int) -> None:
    """Add an actuator's own inertia and damping to those of its joint. An older MuJoCo has none."""
    for field, key in (("armature", "rotor_inertia"), ("damping", "damping")):
        values = getattr(model, f"actuator_{field}", None)
        if values is not None and values[index]:
            felt = float(values[index] * model.actuator_gear[index, 0] ** 2)
            table[key] = table.get(key, 0.0) + felt


def _servo(model: MjModel, index: int) -> Table | None:
    """Return a PID's keys for an actuator at rest: none if it is idle, or None if it is no PID."""
    gain = model.actuator_gaintype[index]
    bias = model.actuator_biastype[index]
    dynamics = model.actuator_dyntype[index]
    if gain > Gain.AFFINE or bias > Bias.AFFINE or dynamics > Dynamics.EXACT_FILTER:
        return None
    control = np.clip(0.0, *_range(model, "actuator_ctrl", index))
    if control and (gain != Gain.FIXED or dynamics == Dynamics.INTEGRATOR):
        return None

    # The force is gain * control + constant + spring * length + damper * rate. The gear scales the
    # joint's motion into that length, and the force into the joint's effort.
    gear = model.actuator_gear[index, 0]
    terms = np.zeros(3) if bias == Bias.NONE else model.actuator_biasprm[index, :3]
    constant, spring, damper = terms
    effort = float(gear * (model.actuator_gainprm[index, 0] * control + constant))
    kp = float(-spring * gear**2)
    kd = float(-damper * gear**2)
    if kp:
        servo: Table = {"reference": effort / kp, "kp": kp}
        if kd:
            servo["kd"] = kd
    elif kd:
        servo = {"controls": "velocity", "reference": effort / kd, "kp": kd}
    elif effort:
        servo = {"feedforward": effort}
    else:
        return {}

    lower, upper = _effort_range(model, index)
    if lower != -upper:  # A PID's limit is the same both ways.
        return None
    if np.isfinite(upper):
        servo["limit"] = upper
    return servo


def _effort_range(model: MjModel, index: int) -> tuple[float, float]:
    """Return the least and the greatest effort that both an actuator and its joint allow."""
    ranges = [model.actuator_gear[index, 0] * _range(model, "actuator_force", index)]
    if model.actuator_trntype[index] in ON_A_JOINT:
        ranges.append(_range(model, "jnt_actfrc", int(model.actuator_trnid[index, 0])))
    lower, upper = np.sort(ranges).T  # A negative gear turns its range round.
    return float(lower.max()), float(upper.min())


def _range(model: MjModel, field: str, index: int) -> np.ndarray:
    """Return a range such as `actuator_ctrl`'s, which is endless unless it is switched on."""
    if field == "actuator_ctrl" and hasattr(model, "actuator_ctrladr"):
        index = model.actuator_ctrladr[index]  # An actuator may have several controls.
    is_limited = index >= 0 and getattr(model, f"{field}limited")[index]
    return getattr(model, f"{field}range")[index] if is_limited else np.array([-np.inf, np.inf])


def _rating(model: MjModel, index: int) -> dict[str, float]:
    """Return the greatest effort of an actuator at its joint, if that is limited."""
    most = np.abs(_range(model, "actuator_force", index)).max()
    if model.actuator_biastype[index] == Bias.NONE and model.actuator_gainprm[index, 0]:
        control = np.abs(_range(model, "actuator_ctrl", index)).max()
        most = min(most, control * abs(model.actuator_gainprm[index, 0]))
    gear = abs(model.actuator_gear[index, 0])
    return {"effort": float(most * gear)} if np.isfinite(most) and most * gear else {}


def _names(model: MjModel, kind: str, count: int) -> list[str]:
    return [getattr(model, kind)(index).name or f"number {index + 1}" for index in range(count)]


def _having(model: MjModel, names: Sequence[str], prefix: str, fields: str) -> list[str]:
    """List the items for which any of the `fields` is not zero. An older MuJoCo lacks some."""
    flagged: set[int] = set()
    for field in fields.split():
        values = getattr(model, f"{prefix}_{field}", ())
        flagged.update(np.nonzero(values)[0].tolist())
    return [names[index] for index in sorted(flagged)]


def note_the_rest(
    robot: Robot, model: MjModel, bodies: Sequence[str], joints: Sequence[str]
) -> None:
    """Record each feature of the model that is not converted."""
    robot.leave_out("sensors", _names(model, "sensor", model.nsensor), "Add [sensors].")
    keyframes = _names(model, "key", model.nkey)
    robot.leave_out("keyframes", keyframes, "Set the joints' initial values.")

    can_touch = (model.geom_contype | model.geom_conaffinity) != 0
    shaped = [bodies[int(index)] for index in model.geom_bodyid[can_touch]]
    cure = "Add [contacts] where the motion needs them."
    robot.leave_out("contacts between shapes", shaped, cure)
    robot.lose("contacts", "shapes that collide", [bodies[index] for index in _colliding(model)])

    tendons = _names(model, "tendon", model.ntendon)
    fields = "stiffness stiffnesspoly damping dampingpoly frictionloss armature limited"
    robot.lose("tendons", "tendons", _having(model, tendons, "tendon", fields))
    robot.lose("flexes", "flexible bodies", [f"number {i + 1}" for i in range(model.nflex)])
    robot.lose("plugins", "plugins", [f"number {i + 1}" for i in range(model.nplugin)])
    fluid = [name for name in ("density", "viscosity") if getattr(model.opt, name)]
    robot.lose("fluid", "a fluid", fluid)
    robot.lose("gravcomp", "gravity compensation", _having(model, bodies, "body", "gravcomp"))
    _note_actuators(robot, model)
    _note_joints(robot, model, joints)


def _note_actuators(robot: Robot, model: MjModel) -> None:
    """Record the actuators' own inertia and damping, where no hinge or slide has taken them."""
    names = _names(model, "actuator", len(model.actuator_trntype))
    elsewhere = [name for index, name in enumerate(names) if not _is_axial(model, index)]
    with_rotors = _having(model, names, "actuator", "armature damping")
    lost = [name for name in with_rotors if name in elsewhere]
    lost += _having(model, names, "actuator", "dampingpoly")
    robot.lose("actuators", "armature or damping in actuators", lost)


def _note_joints(robot: Robot, model: MjModel, joints: Sequence[str]) -> None:
    """Record the joints' springs, dampers, friction and limits that a config cannot hold."""
    dof_joints = [joints[int(index)] for index in model.dof_jntid]
    kinds = dict(zip(joints, model.jnt_type.tolist(), strict=True))

    def of_kind(names: Sequence[str], *wanted: JointType) -> list[str]:
        return [name for name in names if kinds[name] in wanted]

    curved = _having(model, dof_joints, "dof", "dampingpoly")
    curved += _having(model, joints, "jnt", "stiffnesspoly springyield")
    robot.lose("passive", "springs or dampers that are not linear", curved)

    dry = _having(model, dof_joints, "dof", "armature frictionloss")
    dry = of_kind(dry, JointType.BALL, JointType.FREE)
    robot.lose("passive", "armature or friction in ball or free joints", dry)

    sprung = _having(model, dof_joints, "dof", "damping")
    sprung += _having(model, joints, "jnt", "stiffness")
    robot.lose("passive", "springs or dampers in free joints", of_kind(sprung, JointType.FREE))

    limited = _having(model, joints, "jnt", "limited")
    robot.lose("ball_limits", "limits on ball joints", of_kind(limited, JointType.BALL))


def _colliding(model: MjModel) -> list[int]:
    """Return two bodies that touch as MuJoCo lets the model move by itself, or none."""
    if not (model.npair or (model.geom_contype.any() and model.ngeom > 1)):
        return []
    data = import_mujoco().MjData(model)
    for _ in range(min(round(_WATCHED / model.opt.timestep), _MOST_STEPS)):
        import_mujoco().mj_step(model, data)
        if data.ncon == 0:
            continue
        # A contact has no row among the constraints unless it can exert a force.
        pairs = data.contact.geom[data.contact.efc_address >= 0]
        if len(pairs):
            return model.geom_bodyid[pairs[0]].tolist()
    return []
