"""What an MJCF export keeps of a mechanism's own model file: its shapes, sites and settings."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from ..._errors import InputError
from ...mechanism.body import GROUND
from ...storage.writing import followed
from ..robots.markup import Element
from ..robots.mjcf import compile_mjcf, names_of, own_warnings
from ..robots.mjcf_forces import import_mujoco
from ..robots.reading import read_robot

ASSET_FOLDERS = ("meshdir", "texturedir")


class Source(NamedTuple):
    """A model whose tree has been taken apart. Its bodies and joints go by a config's names."""

    root: Element
    bodies: Mapping[str, Element] = {}
    """Each body with its shapes and sites, and without its joints, mass and children."""
    joints: Mapping[str, Element] = {}
    order: tuple[str, ...] = ()
    """The joints in the order of `qpos`, which the keyframes rely on."""
    servos: Mapping[str, Mapping[str, object]] = {}
    """The tables of the controllers that its actuators were read as."""


def empty_source(name: str) -> Source:
    root = etree.Element("mujoco", model=name)
    etree.SubElement(root, "compiler", angle="radian")
    etree.SubElement(root, "option", timestep="0.001", integrator="implicitfast")
    return Source(root)


def mjcf_source(path: Path) -> Source:
    """Take an MJCF file apart, as MuJoCo writes it: in one file, with its copies made."""
    model = compile_mjcf(path)
    bodies, joints = names_of(model)
    with own_warnings(path), warnings.catch_warnings(action="ignore"):  # Reading it gave them.
        spec = import_mujoco().MjSpec.from_file(str(path))
        spec.compile()
        # Every part gets a name, by which it can be found in the XML. The first body is the world.
        for items, names in ((spec.bodies[1:], bodies[1:]), (spec.joints, joints)):
            for item, name in zip(items, names, strict=True):
                item.name = item.name or name
        body_names = [body.name for body in spec.bodies[1:]]
        joint_names = [joint.name for joint in spec.joints]
        spec.compile()
        root = etree.fromstring(spec.to_xml())
    own_bodies = _by_config_name(root.iter("body"), body_names, bodies[1:])
    own_joints = _by_config_name(root.iter("joint", "freejoint"), joint_names, joints)
    source = _taken_apart(root, path, own_bodies, own_joints)
    return source._replace(order=tuple(joint_names), servos=read_robot(path).forces)


def _by_config_name(
    elements: Iterable[Element], written: Sequence[str], names: Sequence[str]
) -> dict[str, Element | None]:
    """Return the `elements` that have the `written` names, under the config's `names` for them."""
    by_name = {element.get("name"): element for element in elements}
    return {name: by_name.get(own) for name, own in zip(names, written, strict=True)}


def urdf_source(path: Path, name: str) -> Source | None:
    """Return a URDF file's shapes, which then touch nothing, or None if MuJoCo cannot load them."""
    try:
        with own_warnings(path), warnings.catch_warnings(action="ignore"):
            spec = import_mujoco().MjSpec.from_file(str(path))
            spec.compiler.fusestatic = False
            spec.compiler.balanceinertia = True
            spec.compiler.boundmass = spec.compiler.boundinertia = 1e-9
            spec.compile()
            root = etree.fromstring(spec.to_xml())
    except (ValueError, InputError):
        return None
    for geom in root.iter("geom"):
        geom.attrib.update({"contype": "0", "conaffinity": "0"})
    bodies = {str(body.get("name")).replace(".", "_"): body for body in root.iter("body")}
    source = _taken_apart(root, path, bodies, {})
    for element in root.xpath("option | equality"):  # pyright: ignore[reportGeneralTypeIssues]
        root.remove(element)
    root.insert(1, empty_source(name).root[1])
    return source


def _taken_apart(root: Element, path: Path, bodies: Mapping, joints: Mapping) -> Source:
    # A class is inherited along the tree, which is about to change.
    for element in (*bodies.values(), *joints.values()):
        key = "childclass" if element.tag == "body" else "class"
        inherited = (ancestor.get("childclass") for ancestor in element.iterancestors())
        name = element.get(key) or next(filter(None, inherited), None)
        if name and element.tag != "freejoint":
            element.set(key, name)
    world = root.find("worldbody")
    if world is not None:
        for element in list(world.iter("body", "joint", "freejoint", "inertial")):
            next(element.iterancestors()).remove(element)

    compiler = root.find("compiler")
    assert compiler is not None
    folders = {key: compiler.get(key, compiler.get("assetdir", "")) for key in ASSET_FOLDERS}
    # These would overrule the masses that are written.
    for key in ("assetdir", "boundmass", "boundinertia", "settotalmass", "inertiafromgeom"):
        compiler.attrib.pop(key, "")
    for key, folder in folders.items():
        compiler.set(key, str(followed(path.parent) / folder))
    return Source(root, {name: body for name, body in bodies.items() if name != GROUND}, joints)
