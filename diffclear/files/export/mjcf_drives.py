"""The actuators of an MJCF export, and its ties between joints."""

from collections.abc import Mapping

from lxml import etree

from ...mechanism.pid import PID
from ...robotics.arm import or_zero
from ..robots.markup import Element
from ..robots.tables import unused_name
from .description import Description, keys_below, numerals


def section(root: Element, tag: str) -> Element:
    """Return the model's section with this `tag`, after adding it if it is missing."""
    element = root.find(tag)
    return etree.SubElement(root, tag) if element is None else element


def firm(step: float, kind: str = "") -> dict[str, str]:
    """Return the attributes that make a constraint as hard as a time `step` (s) allows."""
    return {f"solref{kind}": numerals([2 * step, 1]), f"solimp{kind}": "0.9999 0.9999 0.001"}


def add_couplings(
    description: Description, root: Element, names: Mapping[str, str], step: float
) -> set[str]:
    """Write the mimics, and the gears that turn with several joints. Return the keys now held."""
    starts = description.starts()
    for name, joint in description.arm.axes.items():
        mimic = joint.mimic
        if mimic is None:
            continue
        ties = section(root, "equality")
        own = [tie for tie in ties.iter("joint") if tie.get("joint1") == names[name]]
        tie = own[0] if own else etree.SubElement(ties, "joint", firm(step), joint1=names[name])
        # MuJoCo ties the joints' distances from their starts.
        constant = mimic.offset + mimic.multiplier * starts[mimic.joint] - starts[name]
        tie.set("joint2", names[mimic.joint])
        tie.set("polycoef", numerals([constant, mimic.multiplier, 0, 0, 0]))

    held = set()
    for name, resistance in description.coupled.items():
        gear = description.arm.gears[name]
        # A fixed tendon is a weighted sum of joints, just as the angle of this gear's motor is.
        values = {
            "frictionloss": numerals(resistance.friction),
            "damping": numerals(resistance.damping),
            "armature": numerals(resistance.rotor),
        }
        tendon = etree.SubElement(
            section(root, "tendon"), "fixed", values | firm(step, "friction"), name=name
        )
        for joint, share in gear.tie().shares.items():
            etree.SubElement(tendon, "joint", joint=names[joint], coef=numerals(share))
        own = keys_below(f"joints.{name}", "friction_torque", "damping", "rotor_inertia")
        held |= own & description.mechanism.values().keys()
    return held


def add_actuators(
    description: Description,
    root: Element,
    names: Mapping[str, str],
    servos: Mapping[str, Mapping[str, object]],
) -> set[str]:
    """Give each controller a servo, and each other driven joint a motor. Return the keys now held.

    The source's own actuators stay, unless a controller that is not among its `servos` as they
    were read takes their place.
    """
    actuators = section(root, "actuator")
    for actuator in actuators:
        for key in ("armature", "damping"):  # The joint has them now.
            if actuator.get("joint") in names.values() and _may_have(root, actuator, key):
                actuator.set(key, "0")
    held = _add_servos(description, actuators, names, servos)
    _add_motors(description, actuators, names)
    if len(actuators) == 0:
        root.remove(actuators)
    return held


def _add_servos(
    description: Description,
    actuators: Element,
    names: Mapping[str, str],
    as_read: Mapping[str, Mapping[str, object]],
) -> set[str]:
    """Write each controller that is new or changed as a servo. Return the keys of them all."""
    gains = ("kp", "kd", "limit")
    held = set()
    for name, force in description.mechanism.forces.items():
        servo = _servo(description, force) if isinstance(force, PID) else None
        if servo is None:
            continue
        joint, attributes = servo
        held |= keys_below(f"forces.{name}", *gains, "reference")
        if name in as_read and all(getattr(force, key) == as_read[name].get(key) for key in gains):
            continue
        for actuator in list(actuators):
            if actuator.get("joint") == names[joint]:
                actuators.remove(actuator)
        etree.SubElement(actuators, "general", attributes, name=name, joint=names[joint])
    return held


def _add_motors(description: Description, actuators: Element, names: Mapping[str, str]) -> None:
    """Give a motor to each driven hinge or slide that has no actuator yet."""
    arm = description.arm
    driven = [gear.joint for gear in arm.gears.values()]
    driven += [name for name, joint in arm.axes.items() if joint.is_driven()]
    driven += [getattr(force, "joint", None) for force in description.mechanism.forces.values()]
    for link in description.tree + description.loops:
        is_idle = all(each.get("joint") != names.get(link.name) for each in actuators)
        if link.name in arm.axes and link.name in driven and is_idle:
            name = unused_name(link.name, [str(each.get("name")) for each in actuators])
            motor = etree.SubElement(actuators, "motor", name=name, joint=names[link.name])
            most = link.freedoms[-1].limits.effort
            if most is not None:
                motor.attrib.update({"ctrllimited": "true", "ctrlrange": numerals([-most, most])})


def _may_have(root: Element, actuator: Element, key: str) -> bool:
    """Tell whether an actuator or a default sets `key`. An older MuJoCo would refuse it."""
    return key in actuator.attrib or root.find(f"default//general[@{key}]") is not None


def _servo(description: Description, pid: PID) -> tuple[str, dict[str, str]] | None:
    """Return the joint and the attributes of a controller's servo, whose control is its reference.

    It is None for a controller that measures elsewhere than it acts, or that sets a voltage.
    """
    gear = description.arm.gears.get(pid.joint)
    is_voltage = pid.motor is not None and pid.motor.resistance is not None
    if pid.feedback not in (None, pid.joint) or is_voltage or (gear and gear.coupling):
        return None
    joint = gear.joint if gear else pid.joint
    if joint not in description.arm.axes:
        return None
    ratio = abs(gear.reduction()) if gear else 1.0
    constant = 1.0 if pid.motor is None else pid.motor.torque_constant
    # The gear multiplies both the error that the motor sees and the effort that it gives.
    kp = or_zero(pid.kp) * constant * ratio**2
    kd = or_zero(pid.kd) * constant * ratio**2
    bias = [0, -kp, -kd] if pid.controls == "position" else [0, 0, -kp]
    attributes = {"gainprm": numerals(kp), "biastype": "affine", "biasprm": numerals(bias)}
    attributes |= {"gear": "1", "ctrllimited": "false", "forcelimited": "false"}
    if pid.limit is not None:
        most = pid.limit * constant * ratio
        attributes |= {"forcelimited": "true", "forcerange": numerals([-most, most])}
    return joint, attributes
