"""The start of seeded random linkages that mix gears, mimics, beams, latches, play and control."""

import numpy as np
import pytest

import diffclear as dc

STEEL = dc.Hertz(stiffness=1e9, restitution=0.5)
GEARS = (
    None,
    {"rotor_inertia": 1e-4},
    {"rotor_inertia": 1e-4, "mesh_stiffness": 2e3, "mesh_damping": 1.0},
    {"rotor_inertia": 1e-4, "mesh_stiffness": 2e3, "mesh_damping": 1.0, "backlash": 0.01},
)
HOLDERS = ("controller", "latch", "drive", "friction")
RATIO = 20.0


def crank_rocker(random, angle):
    """A crank-rocker's lengths, with its exact coupler and rocker angles on a random branch."""
    crank, coupler, rocker = random.uniform([0.08, 0.4, 0.3], [0.15, 0.5, 0.4])
    ground = random.uniform(0.4, 0.5)
    side = random.choice([-1, 1])
    span = ground - crank * np.exp(1j * angle)
    cosine = (coupler**2 + abs(span) ** 2 - rocker**2) / (2 * coupler * abs(span))
    along = np.angle(span) + side * np.arccos(cosine)
    swing = np.angle(coupler * np.exp(1j * along) - span)
    return (crank, coupler, rocker, ground), along - angle, swing


def linkage(structure, values, holder):
    """A four-bar whose parts follow from the seed `structure`, and its numbers from `values`."""
    choose = np.random.default_rng(structure)
    random = np.random.default_rng([structure, values])
    angle = random.uniform(-3, 3)
    (crank, coupler, rocker, ground), elbow, swing = crank_rocker(random, angle)

    def link(length, bends):
        mass = random.uniform(0.5, 3)
        if bends:
            beam = {"length": length, "bending_stiffness": random.uniform(20, 80), "cells": 2}
            return dc.Body(mass=mass, beam=beam | {"damping_ratio": 0.02})
        return dc.Body(mass=mass, inertia=mass * length**2 / 12, center_of_mass=(length / 2, 0))

    def hinge(**fields):
        play = {"clearance": random.uniform(5e-5, 3e-4), "bearing_radius": 0.01, "contact": STEEL}
        return fields | {"type": "revolute"} | (play if choose.random() < 0.4 else {})

    def rough(exact):
        return {"angle": exact + random.uniform(-0.2, 0.2)}

    bodies = {"crank": link(crank, False), "coupler": link(coupler, choose.random() < 0.4)}
    bodies["rocker"] = link(rocker, choose.random() < 0.2)
    joints = {
        "a": hinge(child="crank", initial={"angle": angle}),
        "b": hinge(parent="crank", child="coupler", parent_at=(crank, 0), initial=rough(elbow)),
        "d": hinge(child="rocker", parent_at=(ground, 0), initial=rough(swing)),
        "c": hinge(parent="coupler", child="rocker", parent_at=(coupler, 0), child_at=(rocker, 0)),
    }
    if choose.random() < 0.5:
        bodies["flag"] = link(0.2, False)
        mimic = {"joint": "ad"[choose.integers(2)], "multiplier": random.uniform(-2, 2)}
        joints["flag"] = hinge(child="flag", mimic=mimic)
    motor = "a"
    ratio = 1.0
    forces = {}
    if gear := GEARS[choose.integers(len(GEARS))]:
        motor = "gear"
        ratio = RATIO
        joints["gear"] = {"type": "gear", "joint": "a", "ratio": RATIO, **gear}
    if holder == "controller":
        gains = {"kp": 50 / ratio**2, "ki": 10 / ratio**2, "kd": 2 / ratio**2}
        forces["servo"] = dc.PID(joint=motor, reference=ratio * angle, starts_holding=True, **gains)
    elif holder == "latch":
        joints["a"]["latch"] = {"angle": angle, "stiffness": 1e4, "play": 0.004, "at": (0.05, 0)}
    elif holder == "friction":
        joints[motor]["friction_torque"] = 50 / ratio
    elif holder == "drive":
        joints[motor]["motion"] = ratio * angle
    else:
        joints[motor] |= {"speed": ratio * holder, "initial": {"angle": ratio * angle}}
    tilt = random.uniform(0, 2 * np.pi)
    gravity = (9.81 * np.cos(tilt), 9.81 * np.sin(tilt))
    return dc.Mechanism(bodies=bodies, joints=joints, forces=forces, gravity=gravity)


def cases(quick, slow, studied):
    """Each structure takes 10 to 30 s to compile."""
    marks = [()] * quick + [pytest.mark.slow(quick_compilation=True)] * slow
    marks += [pytest.mark.study(quick_compilation=True)] * studied
    return [pytest.param(seed, marks=mark) for seed, mark in enumerate(marks)]


@pytest.mark.parametrize("structure", cases(1, 4, 11))
def test_a_linkage_that_is_held_stays_at_rest_under_its_weight(structure):
    for values in range(8):
        mechanism = linkage(structure, values, HOLDERS[structure % len(HOLDERS)])
        keys = [f"bodies.{name}.position" for name in mechanism.bodies]
        run = dc.simulate(mechanism, np.linspace(0, 0.05, 51), outputs=keys)
        assert run.status.ok, run.status.message
        # The least clearance is 5e-5 m, and a pin sinks into its wall by 1e-6 m or more.
        assert max(np.ptp(run[key], axis=0).max() for key in keys) < 5e-8


@pytest.mark.parametrize("structure", cases(0, 2, 4))
def test_a_later_start_is_on_the_branch_of_the_run_from_zero(structure):
    keys = ["bodies.rocker.angle", "bodies.coupler.angle"]
    for values, start in enumerate([0.3, 0.7, 1.1, 1.6, 2.9, 6.1]):
        mechanism = linkage(structure, values, 5.0 * (-1) ** values)
        solver = dc.Solver(tolerance=1e-4)
        whole, late = (
            dc.simulate(mechanism, [start], solver, start=first, outputs=keys)
            for first in (0.0, start)
        )
        assert whole.status.ok and late.status.ok
        # Play and bending part them a little. The other branch is over a radian away.
        for key in keys:
            np.testing.assert_allclose(late[key], whole[key], atol=0.1)
