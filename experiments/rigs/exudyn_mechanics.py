"""The motion of a simulated rig, in Exudyn: a manipulator, a slider-crank or a chain.

A `Build` says how the rig differs from its drawing, which is the config of the same name.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from experiments.rigs.exudyn_models import (
    TURN,
    X,
    Y,
    add_journal,
    add_markers,
    add_sine,
    add_tree,
    assembled,
    exudyn,
    items,
    solve,
)

GROUND = -1
CRANK_SPEED = 5000 * np.pi / 30
DAMPING_RATIO = 0.02
"""Of the modes of bending links, ringing parts and soft bases."""


class Contact(NamedTuple):
    """The law in every loose pin. `impact_model` is Exudyn's: 1 is Hunt and Crossley's damping."""

    stiffness: float
    restitution: float
    friction: float
    exponent: float = 1.5
    impact_model: int = 2


@dataclass
class Build:
    """A rig as built, in SI units. The dictionaries go by the config's names of bodies and joints.

    - `clearances`: a joint that is left out, or has 0, is ideal.
    - `masses`, `inertias`, `motors`: factors on the drawing's values.
    - `bending`, `ringing`: the frequency of a free body's lowest mode.
    - `viscous`, `dry`: a joint's extra damping, and its constant friction torque or force.
    - `base_frequency`: that of the mount alone on its springs, or 0 for a rigid one.
    - `ripple`: the crank speed's relative amplitude, its cycles per turn and its phase.
    """

    contact: Contact
    clearances: dict
    masses: dict = field(default_factory=dict)
    inertias: dict = field(default_factory=dict)
    motors: dict = field(default_factory=dict)
    bending: dict = field(default_factory=dict)
    ringing: dict = field(default_factory=dict)
    viscous: dict = field(default_factory=dict)
    dry: dict = field(default_factory=dict)
    base_frequency: float = 0.0
    ripple: tuple = (0.0, 1, 0.0)


class Motion(NamedTuple):
    """A point fixed in a body, at the solver's steps. `velocity` is x + iy in the world's axes."""

    times: np.ndarray
    angle: np.ndarray
    rate: np.ndarray
    velocity: np.ndarray


def _oscillator(inertia, frequency):
    speed = 2 * np.pi * frequency
    return inertia * speed**2, 2 * DAMPING_RATIO * inertia * speed


class _Linkage:
    """A planar tree, grown link by link. A place is a link and an offset along its x."""

    def __init__(self, build):
        self.build = build
        self.links, self.springs, self.starts = [], [], []
        self.journals, self.closures, self.sines, self.brakes = [], [], [], []

    def link(self, joint, place, body=(0, 0, 0), spring=(0, 0), start=(0, 0)):
        """`body` is a mass, its centre and its inertia; `start` a coordinate and its rate."""
        self.links.append((joint, *place, *body))
        self.springs.append(spring)
        self.starts.append(start)
        return len(self.links) - 1

    def slides(self, place, mass=0, spring=(0, 0)):
        along = self.link(X, place, spring=spring)
        return self.link(Y, (along, 0), (mass, 0, 0), spring), 0

    def mount(self, place, mass):
        frequency = self.build.base_frequency
        return self.slides(place, mass, _oscillator(mass, frequency)) if frequency else place

    def joint(self, name, kind, place, body, spring=(0, 0), start=(0, 0)):
        """A joint of the drawing, with whatever play and losses the build gives it."""
        clearance = self.build.clearances.get(name)
        spring = spring[0], spring[1] + self.build.viscous.get(name, 0)
        link = self.link(kind, self.slides(place) if clearance else place, body, spring, start)
        if clearance:
            self.journals.append((((link, 0), place), clearance))
        if name in self.build.dry:
            self.brakes.append((link, self.build.dry[name]))
        return link

    def bar(self, name, hinge, place, body, length, spring=(0, 0), start=(0, 0)):
        """A hinged bar: its link, and the place of its far end. It bends at its centre of mass."""
        mass, centre, inertia = body
        mass *= self.build.masses.get(name, 1)
        inertia *= self.build.inertias.get(name, 1)
        if name not in self.build.bending:
            link = self.joint(hinge, TURN, place, (mass, centre, inertia), spring, start)
            return link, (link, length)
        # The halves of a uniform rod with this mass and inertia.
        quarter = np.sqrt(0.75 * inertia / mass)
        near = self.joint(
            hinge, TURN, place, (mass / 2, centre - quarter, inertia / 8), spring, start
        )
        flexure = _oscillator(inertia / 16, self.build.bending[name])
        far = self.link(TURN, (near, centre), (mass / 2, quarter, inertia / 8), flexure)
        return near, (far, length - centre)

    def motor(self, hinge, link, amplitude, frequency):
        self.sines.append((link, amplitude * self.build.motors.get(hinge, 1), frequency))

    def run(self, duration, max_step, places):
        """The `Motion` of each of `places`, by name."""
        container = exudyn.SystemContainer()
        system = container.AddSystem()
        coordinates, rates = map(list, zip(*self.starts, strict=True))
        node, tree = add_tree(system, self.links, rates, coordinates)
        stiffnesses, dampings = map(list, zip(*self.springs, strict=True))
        for name, values in {
            "jointPControlVector": stiffnesses,
            "jointDControlVector": dampings,
            "jointPositionOffsetVector": [0] * len(rates),
            "jointVelocityOffsetVector": [0] * len(rates),
        }.items():
            system.SetObjectParameter(tree, name, values)
        for pair, clearance in self.journals:
            add_journal(system, tree, pair, clearance, *self.build.contact)
        for pair in self.closures:
            _add_closure(system, tree, pair)
        for link, size in self.brakes:
            _add_brake(system, node, link, size)
        functions = [add_sine(system, node, *sine) for sine in self.sines]
        model = assembled(system, node, self.build.contact.stiffness, duration, functions)
        states = solve(
            model, tolerance=1e-9, max_step=max_step, gap_tolerance=1e-9, period=max_step / 5
        )
        return {name: self._motion(place, *states) for name, place in places.items()}

    def _motion(self, place, times, coordinates, rates):
        link, offset = place
        if link == GROUND:
            return Motion(times, *np.zeros((3, len(times))))
        joint, *parent = self.links[link][:3]
        _, angle, rate, velocity = self._motion(parent, times, coordinates, rates)
        if joint == TURN:
            angle, rate = angle + coordinates[:, link], rate + rates[:, link]
        else:
            axis = np.exp(1j * angle) * (1 if joint == X else 1j)
            velocity = velocity + axis * (rates[:, link] + 1j * rate * coordinates[:, link])
        return Motion(times, angle, rate, velocity + 1j * rate * offset * np.exp(1j * angle))


def _add_closure(system, tree, places):
    """An ideal pin in a loop. An explicit solver needs a spring, which gives under a micrometre."""
    system.AddObject(
        items.ObjectConnectorCartesianSpringDamper(
            markerNumbers=add_markers(system, tree, places),
            stiffness=[1e10, 1e10, 0],
            damping=[3e4, 3e4, 0],
        )
    )


def _add_brake(system, node, coordinate, size):
    """Dry friction on one coordinate, ramped over 1 mm/s or 1 mrad/s."""
    ends = (system.AddNode(items.NodePointGround()), 0), (node, coordinate)
    markers = [items.MarkerNodeCoordinate(nodeNumber=n, coordinate=c) for n, c in ends]
    system.AddObject(
        items.ObjectConnectorCoordinateSpringDamperExt(
            markerNumbers=[*map(system.AddMarker, markers)],
            dynamicFrictionForce=size,
            frictionProportionalZone=1e-3,
        )
    )


def manipulator(build, duration):
    """The motion of the root of each arm, from rest with the journals centred."""
    rig = _Linkage(build)
    base = rig.link(TURN, rig.slides((GROUND, 0)), (1200, 0, 200))
    arm1, end = rig.bar("arm1", "shoulder", rig.mount((base, 0.5), 2.0), (2.513, 0.5, 0.21), 1.0)
    arm2, _ = rig.bar("arm2", "elbow", end, (4.021, 0.8, 0.859), 1.6)
    rig.motor("shoulder", arm1, 1.2, 1.0)
    rig.motor("elbow", arm2, 0.5, 1.0)
    return rig.run(duration, 2e-4, {"arm1": (arm1, 0), "arm2": (arm2, 0)})


def slider_crank(build, duration):
    """The motion of the slider, from the crank's dead centre with the journals centred.

    The crank's huge inertia imposes its speed, and a torque to match forces the ripple.
    """
    rig, flywheel = _Linkage(build), 1e8
    share, order, phase = build.ripple
    angle = share / order * np.sin(phase)
    speed = CRANK_SPEED * (1 + share * np.cos(phase))
    lean = -np.arcsin(0.05 / 0.12 * np.sin(angle))
    lean_rate = -0.05 / 0.12 * speed * np.cos(angle) / np.cos(lean)
    travel = 0.05 * np.cos(angle) + 0.12 * np.cos(lean)
    travel_rate = -0.05 * speed * np.sin(angle) - 0.12 * lean_rate * np.sin(lean)

    frame = rig.mount((GROUND, 0), 20.0)
    crank = rig.link(TURN, frame, (0.3, 0.025, flywheel), start=(angle, speed))
    if share:
        torque = -flywheel * share * order * CRANK_SPEED**2
        rig.sines.append((crank, torque, order * CRANK_SPEED / (2 * np.pi), phase))
    start = lean - angle, lean_rate - speed
    _, end = rig.bar("rod", "crank_pin", (crank, 0.05), (0.21, 0.06, 2.5e-4), 0.12, start=start)

    mass, frequency = 0.14 * build.masses.get("slider", 1), build.ringing.get("slider")
    sprung = 0.3 * mass if frequency else 0
    body = mass - sprung, 0, 1e-4
    slider = sensed = rig.joint("guide", X, frame, body, start=(travel, travel_rate))
    if frequency:
        spring = _oscillator(sprung * (1 - sprung / mass), frequency)
        sensed = rig.link(X, (slider, 0), (sprung, 0, 0), spring)
    if clearance := build.clearances.get("wrist_pin"):
        rig.journals.append((((slider, 0), end), clearance))
    else:
        rig.closures.append(((slider, 0), end))
    return rig.run(duration, 4e-6, {"slider": (sensed, 0)})


def loose_chain(build, duration):
    """The motion of the middle of the first and last links, from rest with the journals centred."""
    rig, middles = _Linkage(build), {}
    end = rig.mount((GROUND, 0), 5.0)
    for number, spring, torque in ((1, (60, 1.5), 3.0), (2, (30, 0.5), 1.2), (3, (10, 0.1), 0.4)):
        name, hinge = f"link{number}", f"hinge{number}"
        link, end = rig.bar(name, hinge, end, (1.0, 0.15, 0.0075), 0.3, spring)
        rig.motor(hinge, link, torque, float(number))
        middles[name] = link, 0.15
    return rig.run(duration, 1e-4, {name: middles[name] for name in ("link1", "link3")})


def rebound_ratio(contact):
    """That of a free impact under this law, measured by throwing a journal at its bearing."""
    container, speed, clearance = exudyn.SystemContainer(), 0.1, 1e-3
    system = container.AddSystem()
    # Only the damping law sets the ratio, so any mass, speed and stiffness will do.
    contact = contact._replace(stiffness=1e9, exponent=1.5)
    links = [(X, GROUND, 0, 1.0, 0, 1.0), (X, GROUND, 0, 1.0, 0, 1.0)]
    node, tree = add_tree(system, links, [speed, 0], [0.9 * clearance, 0])
    add_journal(system, tree, ((0, 0), (1, 0)), clearance, *contact)
    model = assembled(system, node, contact.stiffness, 0.005)
    _, _, rates = solve(model, tolerance=1e-11, max_step=1e-5, gap_tolerance=1e-12)
    return float(rates[-1, 1] - rates[-1, 0]) / speed
