"""Writing a mechanism as MJCF, with the shapes and settings of its own model file if it has one.

The tree of bodies and joints is written afresh, with every value explicit, so that no default or
option of the compiler can change one.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from lxml import etree
from scipy.spatial.transform import Rotation

from ..._errors import ComputationError
from ...mechanism.algebra import as_numpy, vector
from ...mechanism.body import GROUND
from ...mechanism.joints.free import Free
from ...robotics.arm import or_zero
from ...robotics.limits import Limits
from ..robots.markup import Element
from ..robots.mjcf import own_warnings
from ..robots.mjcf_forces import MjModel, import_mujoco
from ..robots.tables import unused_name
from .checking import random_coordinates, require_same, require_same_bodies
from .description import ENDLESS, Description, Freedom, Inertial, Link, keys_below, numerals, placed
from .drives import Resistance
from .mjcf_drives import add_actuators, add_couplings, firm, section
from .mjcf_source import ASSET_FOLDERS, Source
from .urdf import rebased

_SPECK = Inertial(1e-10, np.zeros(3), 1e-12 * np.eye(3))
"""What a massless link is given, since MuJoCo needs some mass on each body that moves."""

_LONGEST_STEP = 1e-3
"""The time step (s) of a model with backlash is at most this, lest the flanks be too soft."""
_LEAST_ROTOR = 1e-3
"""A loose gear with no rotor is given this share of its link's inertia, to make its motor move."""


def mjcf(description: Description, source: Source, path: Path) -> tuple[Element, set[str]]:
    """Return the XML for a file at `path`, and the keys that it holds."""
    writer = _Writer(description, source)
    for link in description.tree:
        writer.add(link)
    for link in description.loops:
        writer.close(link)
    writer.finish()

    held = description.held("rotor_inertia", "stiffness", "rest_angle", "rest_position")
    for link in description.loops:
        held |= keys_below(f"joints.{link.name}", "parent_at", "child_at")
    for gear in writer.plays:
        held |= keys_below(f"joints.{gear}", "backlash", "mesh_stiffness")
    held |= add_couplings(description, source.root, writer.names, writer.step)
    held |= add_actuators(description, source.root, writer.names, source.servos)

    # The plays' stiffness depends on inertias that only the compiled model gives.
    writer.firm_up_plays(_compiled(source.root, path))
    writer.check(_compiled(source.root, path))

    compiler = section(source.root, "compiler")
    for key in ASSET_FOLDERS:
        folder = compiler.attrib.pop(key, "")
        if folder and source.root.find("asset/*[@file]") is not None:
            compiler.set(key, rebased(".", Path(str(folder)), path.parent))
    etree.indent(source.root)
    return source.root, held | {"gravity"}


def _compiled(root: Element, path: Path) -> MjModel:
    with own_warnings(path):
        try:
            return import_mujoco().MjModel.from_xml_string(etree.tostring(root, encoding="unicode"))
        except ValueError as error:
            reason = " ".join(str(error).split()).removeprefix("Error: ")
            raise ComputationError(
                f"the copy was not written, since MuJoCo refuses it: {reason}"
            ) from None


def _set(element: Element, attributes: Mapping[str, str]) -> None:
    for key, text in attributes.items():
        element.set(key, text)


def _set_range(joint: Element, limits: Limits) -> None:
    """Write a joint's range. MuJoCo's limits act from a `margin` within it, so it is widened."""
    margin = float(joint.get("margin", "0"))
    lower = -ENDLESS if limits.lower is None else limits.lower - margin
    upper = ENDLESS if limits.upper is None else limits.upper + margin
    joint.set("range", numerals([lower, upper]))


def _quaternion(rotation: np.ndarray) -> str:
    return numerals(Rotation.from_matrix(rotation).as_quat(canonical=True, scalar_first=True))


def _possible(body: Inertial) -> Inertial:
    """Return the nearest body that MuJoCo takes: with some mass, and moments that a solid has.

    A planar model may state only one moment, and the others do not act.
    """
    if body.mass <= _SPECK.mass:
        return _SPECK._replace(centre=body.centre)
    moments, axes = np.linalg.eigh(body.tensor)
    moments = np.maximum(moments, _SPECK.tensor[0, 0])
    # The two smaller moments must add up to at least the greatest.
    shortfall = max(moments[2] * (1 + 1e-12) - moments[0] - moments[1], 0.0)
    moments[:2] += shortfall / 2
    return body._replace(tensor=axes * moments @ axes.T)


class _Writer:
    """Writes the links of a `description` into a `source` that has been taken apart."""

    def __init__(self, description: Description, source: Source) -> None:
        self._description = description
        self._source = source
        self._root = source.root
        self._bodies = {GROUND: section(source.root, "worldbody")}
        self._body_names = set(description.bodies)
        self._body_names |= {str(body.get("name")) for body in source.bodies.values()}
        self._copies: dict[str, list[str]] = {name: [] for name in description.bodies}
        self._resistances = dict(description.resistances)
        self.names: dict[str, str] = {}
        """The name in the file of each freedom, which is that of the source if it has it."""
        self.plays: dict[str, Element] = {}
        """The hinge that stands for each loose gear's play, by the gear's name."""
        self._loose = {
            gear.joint: name for name, gear in description.arm.gears.items() if gear.backlash
        }
        for connect in source.root.findall("equality/connect"):
            if connect.get("active") != "false":  # It is among the mechanism's loops.
                section(source.root, "equality").remove(connect)
        option = section(source.root, "option")
        self.step = float(option.get("timestep", "0.002"))
        if self._loose:
            self.step = min(self.step, _LONGEST_STEP)
        gravity = as_numpy(vector(description.mechanism.gravity))
        option.attrib.update({"timestep": numerals(self.step), "gravity": numerals(gravity)})

    def _new_body(self, wanted: str) -> Element:
        name = unused_name(wanted, {*self._body_names, "world"})
        self._body_names.add(name)
        return etree.Element("body", name=name)

    def add(self, link: Link) -> None:
        """Add a link of the tree."""
        name = link.joint.child
        body = self._source.bodies.get(name)
        if body is None:
            self._body_names.discard(name)
            body = self._new_body(name)
        self._bodies[name] = body
        self._attach(link, body)

    def _attach(self, link: Link, body: Element) -> None:
        """Hang a `body` from the link's parent, in the pose in which it starts."""
        parent = self._bodies[link.joint.parent]
        outer = body
        if link.name in self._loose:
            # Converters keep one joint between two bodies, so the play gets a body of its own.
            outer = self._new_body(f"{link.name}_rotor")
            outer.append(body)
            _set_inertial(outer, _SPECK)
            self._add_play(link, body)
            if parent.tag == "body":  # MuJoCo lets a body pass through its parent alone.
                ends = {"body1": str(parent.get("name")), "body2": str(body.get("name"))}
                etree.SubElement(section(self._root, "contact"), "exclude", ends)
        origin, rotation = link.pose(link.start)
        for key in ("pos", "quat"):
            body.attrib.pop(key, "")
        outer.attrib.update({"pos": numerals(origin), "quat": _quaternion(rotation)})
        parent.append(outer)
        if isinstance(link.joint, Free) and parent.tag == "worldbody":
            own = self._source.joints.get(link.name)
            outer.insert(0, etree.Element("freejoint", name=link.name) if own is None else own)
            return
        # Slides are along the parent's axes, so they come before the turns.
        for count, freedom in enumerate(sorted(link.freedoms, key=lambda f: f.kind != "slide")):
            outer.insert(count, self._joint(link, freedom))

    def _joint(self, link: Link, freedom: Freedom) -> Element:
        element = self._source.joints.get(freedom.name)
        is_new = element is None or element.tag != "joint"
        if element is None or is_new:
            element = etree.Element("joint", name=freedom.name)
        self.names[freedom.name] = str(element.get("name"))
        element.attrib.update({"type": freedom.kind, "pos": numerals(link.pivot)})
        if freedom.kind == "ball":
            for key in ("stiffness", "damping"):
                value = getattr(link.joint, key, None)
                element.set(key, numerals(value if isinstance(value, float) else 0.0))
            return element

        friction, damping, rotor = self._resistances.get(freedom.name, Resistance())
        joint = self._description.arm.axes.get(freedom.name)
        values = {
            "axis": link.axis(freedom, link.start),
            "ref": freedom.start,
            "frictionloss": friction,
            "damping": damping,
            "armature": rotor,
            "stiffness": or_zero(joint.stiffness) if joint else 0.0,
            "springref": joint.rest() if joint else 0.0,
            "springdamper": (0, 0),
        }
        element.attrib.update({key: numerals(value) for key, value in values.items()})
        if friction:  # By default it would let a load creep.
            _set(element, firm(self.step, "friction"))
        is_limited = freedom.limits.lower is not None or freedom.limits.upper is not None
        element.set("limited", "true" if is_limited else "false")
        if is_limited:
            _set_range(element, freedom.limits)
            if is_new:  # A joint of the source keeps its own softness.
                _set(element, firm(self.step, "limit"))
        return element

    def _add_play(self, link: Link, body: Element) -> None:
        """Give a `body` a joint that moves freely within its gear's backlash."""
        gear = self._description.arm.gears[self._loose[link.name]]
        freedom = link.freedoms[-1]
        nothing: dict[str, str] = dict.fromkeys(
            ("frictionloss", "damping", "armature", "stiffness", "margin", "ref"), "0"
        )
        name = self._description.new_name(f"{link.name}_backlash")
        element = etree.Element("joint", nothing, name=name)
        element.attrib.update(
            {"type": freedom.kind, "limited": "true", "pos": numerals(link.pivot)}
        )
        element.set("axis", numerals(link.axis(freedom, link.start)))
        element.set("range", numerals(np.array([-0.5, 0.5]) * float(or_zero(gear.backlash))))
        body.insert(0, element)
        self.plays[self._loose[link.name]] = element
        if not self._resistances[link.name].rotor:
            own = self._description.bodies[link.joint.child]
            inertia = np.trace(own.tensor) / 2 if freedom.kind == "hinge" else own.mass
            rotor = _LEAST_ROTOR * inertia + _SPECK.mass
            self._resistances[link.name] = self._resistances[link.name]._replace(rotor=rotor)

    def close(self, link: Link) -> None:
        """Close a loop: by a point for a ball, and else by welding a copy of the child."""
        equality = section(self._root, "equality")
        if [freedom.kind for freedom in link.freedoms] == ["ball"]:
            self._connect(link, equality)
        else:
            self._weld(link, equality)

    def _connect(self, link: Link, equality: Element) -> None:
        joint = link.joint
        ends = {"site1": (joint.parent, joint.parent_at), "site2": (joint.child, joint.child_at)}
        sites = {key: f"{link.name}_{key}" for key in ends}
        for key, (body, at) in ends.items():
            position = numerals(as_numpy(vector(at)))
            etree.SubElement(self._bodies[body], "site", name=sites[key], pos=position)
        etree.SubElement(equality, "connect", sites | firm(self.step), name=link.name)

    def _weld(self, link: Link, equality: Element) -> None:
        joint = link.joint
        copy = self._new_body(f"{link.name}_end")
        name = str(copy.get("name"))
        self._attach(link, copy)
        ends = {"body1": name, "body2": self._bodies[joint.child].get("name", "world")}
        etree.SubElement(equality, "weld", ends | firm(self.step), name=link.name)
        self._bodies[name] = copy
        if joint.child == GROUND:  # It never moves, so any mass will do.
            _set_inertial(copy, self._description.bodies[joint.parent]._replace(centre=link.pivot))
        else:
            self._copies[joint.child].append(name)

    def finish(self) -> None:
        """Write the masses, and mend what in the source relied on its old tree."""
        for name, copies in self._copies.items():
            # A weld is only as firm as its lighter body is heavy, so the copies share the mass.
            share = self._description.bodies[name].times(1 / (1 + len(copies)))
            for holder in (name, *copies):
                _set_inertial(self._bodies[holder], share)
        for name, body in self._description.bodies.items():
            if not body.mass and name not in self._source.bodies and self._source.order:
                self._fold(name)
        order = tuple(
            joint.get("name") for joint in self._bodies[GROUND].iter("joint", "freejoint")
        )
        if order != self._source.order:  # A keyframe lists its values in the old order.
            for keyframes in self._root.findall("keyframe"):
                self._root.remove(keyframes)
        self._enable("damper", any(each.damping for each in self._resistances.values()))
        self._enable("frictionloss", any(each.friction for each in self._resistances.values()))
        self._enable(
            "spring", any(joint.stiffness for joint in self._description.arm.axes.values())
        )
        self._enable("gravity", True)
        self._enable("limit", bool(self.plays))

    def _enable(self, name: str, is_needed: bool) -> None:
        """Switch on what the source had disabled. The values that it made idle are zero by now."""
        flag = self._root.find("option/flag")
        if flag is not None and is_needed:
            flag.attrib.pop(name, "")
            if name in ("frictionloss", "limit"):  # MuJoCo solves these as constraints.
                flag.attrib.pop("constraint", "")

    def _fold(self, name: str) -> None:
        """Give back to a body the joints that were read as a chain of massless links."""
        link = self._bodies[name]
        children = link.findall("body")
        if len(children) != 1 or not _is_at_origin(children[0]):
            return
        (child,) = children
        child.attrib.update({key: str(link.get(key)) for key in ("pos", "quat")})
        child[:0] = link.findall("joint")
        next(link.iterancestors()).replace(link, child)
        del self._bodies[name]

    def firm_up_plays(self, model: MjModel) -> None:
        """Make each play's flanks as stiff under a steady load as its gear's mesh is."""
        for name, element in self.plays.items():
            inertia = 1 / model.dof_invweight0[model.joint(element.get("name")).dofadr[0]]
            stiffness = float(or_zero(self._description.arm.gears[name].mesh_stiffness))
            # A limit yields by load * (1 - impedance) / (inertia * rate^2).
            rate = min(0.5 / self.step, math.sqrt(0.5 * stiffness / inertia))
            impedance = min(1 - inertia * rate**2 / stiffness, 0.9999)
            element.set("solreflimit", numerals([1 / rate, 1]))
            element.set("solimplimit", numerals([impedance, impedance, 0.001]))

    def check(self, model: MjModel) -> None:
        """Compare MuJoCo's model of the copy with the mechanism, in a random pose."""
        mujoco = import_mujoco()
        description = self._description
        data = mujoco.MjData(model)
        coordinates = description.starts()
        for name, value in random_coordinates(description).items():
            if name in self.names:
                coordinates[name] = value
                data.joint(self.names[name]).qpos[0] = value
        mujoco.mj_kinematics(model, data)
        positions = {link.name: link.moved(link.start, coordinates) for link in description.tree}

        wanted = {}
        found = {}
        for name, body in description.in_world(positions).items():
            if name in self._bodies:
                written_name = self._bodies[name].get("name")
                own = model.body(written_name)
                posed = data.body(written_name)
                principal = Inertial(own.mass[0], np.zeros(3), np.diag(own.inertia))
                found[name] = placed(principal, posed.xipos, posed.ximat.reshape(3, 3))
                wanted[name] = _possible(body.times(1 / (1 + len(self._copies[name]))))
        require_same_bodies(wanted, found)
        for name, resistance in self._resistances.items():
            joint = model.joint(self.names[name])
            values = joint.frictionloss[0], joint.damping[0], joint.armature[0]
            require_same(f"the friction, damping and rotor of {name}", resistance, values)


def _set_inertial(element: Element, body: Inertial) -> None:
    mass, centre, tensor = _possible(body)
    moments, axes = np.linalg.eigh(tensor)
    axes[:, 0] *= np.linalg.det(axes)  # Makes the principal axes right-handed.
    values = {"pos": numerals(centre), "mass": numerals(mass), "diaginertia": numerals(moments)}
    element.insert(0, etree.Element("inertial", values, quat=_quaternion(axes)))


def _is_at_origin(body: Element) -> bool:
    """Tell whether a body's frame is that of its parent."""
    pose = f"{body.get('pos', '')} {body.get('quat', '')}".split()
    return np.allclose(np.array(pose, float), [0, 0, 0, 1, 0, 0, 0], atol=1e-12)
