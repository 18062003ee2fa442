"""The actuators of an MJCF export, and its ties between joints."""

from collections.abc import Mapping

from lxml import etree

from ...mechanism.pid import PID
from ...robotics.arm import or_zero
from ..robots.markup import Element
from ..robots.tables import unused_name
from .description import Description, numerals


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
    starts = {
        f.name: f.start for link in description.tree + description.loops for f in link.freedoms
    }
    for name, joint in description.arm.axes.items():
        if (mimic := joint.mimic) is None:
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
        values = dict(
            zip(("frictionloss", "damping", "armature"), map(numerals, resistance), strict=True)
        )
        tendon = etree.SubElement(
            section(root, "tendon"), "fixed", values | firm(step, "friction"), name=name
        )
        for joint, share in gear.tie().shares.items():
            etree.SubElement(tendon, "joint", joint=names[joint], coef=numerals(share))
        fields = "friction_torque", "damping", "rotor_inertia"
        held |= {
            f"joints.{name}.{field}" for field in fields
        } & description.mechanism.values().keys()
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
    arm = description.arm
    actuators = section(root, "actuator")
    for actuator in actuators:
        for key in ("armature", "damping"):  # The joint has them now.
            if actuator.get("joint") in names.values() and _may_have(root, actuator, key):
                actuator.set(key, "0")
    held = set()
    for name, force in description.mechanism.forces.items():
        if isinstance(force, PID) and (servo := _servo(description, force)) is not None:
            joint, attributes = servo
            own = [each for each in actuators if each.get("joint") == names[joint]]
            held |= {f"forces.{name}.{key}" for key in ("kp", "kd", "limit", "reference")}
            gains = (
                getattr(force, key) == servos.get(name, {}).get(key)
                for key in ("kp", "kd", "limit")
            )
            if name in servos and all(gains):
                continue
            for actuator in own:
                actuators.remove(actuator)
            etree.SubElement(actuators, "general", attributes, name=name, joint=names[joint])

    driven = [gear.joint for gear in arm.gears.values()]
    driven += [name for name, joint in arm.axes.items() if joint.is_driven()]
    driven += [getattr(force, "joint", None) for force in description.mechanism.forces.values()]
    for link in description.tree + description.loops:
        is_idle = all(each.get("joint") != names.get(link.name) for each in actuators)
        if link.name in arm.axes and link.name in driven and is_idle:
            name = unused_name(link.name, [str(each.get("name")) for each in actuators])
            motor = etree.SubElement(actuators, "motor", name=name, joint=names[link.name])
            if (most := link.freedoms[-1].limits.effort) is not None:
                motor.attrib.update({"ctrllimited": "true", "ctrlrange": numerals([-most, most])})
    if not len(actuators):
        root.remove(actuators)
    return held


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
    kp, kd = (or_zero(gain) * constant * ratio**2 for gain in (pid.kp, pid.kd))
    bias = [0, -kp, -kd] if pid.controls == "position" else [0, 0, -kp]
    attributes = {"gainprm": numerals(kp), "biastype": "affine", "biasprm": numerals(bias)}
    attributes |= {"gear": "1", "ctrllimited": "false", "forcelimited": "false"}
    if pid.limit is not None:
        most = pid.limit * constant * ratio
        attributes |= {"forcelimited": "true", "forcerange": numerals([-most, most])}
    return joint, attributes
