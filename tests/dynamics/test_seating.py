"""Whatever the weight presses on starts seated, against closed forms of statics."""

import jax
import numpy as np
import pytest
from scipy.optimize import brentq

import diffclear as dc

G = 9.81
K = 1e9
DOWN = (0.0, -G)
STEEL = dc.Hertz(stiffness=K, restitution=0.5)
LOOSE = {"clearance": 1e-4, "bearing_radius": 5e-3, "contact": STEEL}
ARM = dc.Body(mass=2.0, inertia=0.1, center_of_mass=(0.5, 0.0))
pytestmark = pytest.mark.slow(quick_compilation=True)


def depth(force):
    return (force / K) ** (2 / 3)


def hung(joint, body=ARM, gravity=DOWN, **more):
    joints = {"j": joint, **more.pop("joints", {})}
    bodies = {"a": body, **more.pop("bodies", {})}
    return dc.Mechanism(bodies=bodies, joints=joints, gravity=gravity, **more)


def at_rest(mechanism, *keys, solver=None):
    """The outputs at the start, once it is known that they stay so."""
    run = dc.simulate(mechanism, np.linspace(0, 0.02, 41), solver, outputs=keys)
    assert run.status.ok, run.status.message
    for key in keys:
        assert np.ptp(run[key], axis=0).max() < 1e-5 * np.abs(run[key]).max(), key
    return [run[key][0].tolist() for key in keys]


def holding(joint, reference=0.0):
    gains = {"kp": 20.0, "ki": 10.0, "kd": 5.0}
    return {"p": dc.PID(joint=joint, reference=reference, starts_holding=True, **gains)}


def test_a_hanging_pin_carries_its_weight_from_the_start():
    pendulum = hung(dc.Revolute(child="a", **LOOSE, initial={"angle": -np.pi / 2}))
    keys = (f"joints.j.{name}" for name in ("normal_force", "eccentricity_angle", "penetration"))
    assert at_rest(pendulum, *keys) == pytest.approx([2 * G, -np.pi / 2, depth(2 * G)], rel=1e-6)


def test_a_falling_arm_relieves_its_pin_and_a_stated_pin_stays_where_it_is_put():
    level = hung(dc.Revolute(child="a", **LOOSE))
    key = "joints.j.normal_force"
    assert dc.simulate(level, [0.0], outputs=[key])[key][0] / (2 * G) == pytest.approx(0.1 / 0.6)
    centred = level.with_values({"joints.j.initial.eccentricity": (0.0, 0.0)})
    assert dc.simulate(centred, [0.0], outputs=[key])[key][0] == 0


@pytest.mark.parametrize("gradients", ["forward", pytest.param("reverse")])
def test_a_seat_has_the_derivatives_of_its_closed_form(gradients):
    pendulum = hung(dc.Revolute(child="a", **LOOSE, motion=0.0))
    key = "joints.j.eccentricity.y"

    def height(values):
        changed = pendulum.with_values(
            {"joints.j.clearance": values[0], "bodies.a.mass": values[1]}
        )
        return dc.simulate(changed, [1e-4], dc.Solver(gradients=gradients), outputs=[key])[key][0]

    slopes = jax.grad(height)(np.array([1e-4, 2.0]))
    np.testing.assert_allclose(slopes, [-1, -depth(2 * G) / 3], rtol=1e-5)


def test_a_pin_that_nothing_presses_on_stays_centred_whatever_its_clearance():
    weightless = hung(dc.Revolute(child="a", **LOOSE), gravity=(0, 0))
    key = "joints.j.eccentricity"

    def height(clearance):
        changed = weightless.with_values({"joints.j.clearance": clearance})
        return dc.simulate(changed, [1e-4], outputs=[key])[key][0, 1]

    assert jax.value_and_grad(height)(1e-4) == (0, 0)


def test_a_tilted_pin_and_a_slider_share_the_weight_by_their_levers():
    body = dc.Body(mass=2.0, inertia=0.1, center_of_mass=(0.0, -0.1, 0.05))
    pin = hung(dc.RadialGap(child="a", **LOOSE, bearing_length=0.04, motion=0.0), body)
    (ends,) = at_rest(pin, "joints.j.normal_force")
    np.testing.assert_allclose(ends, [0.75 * 2 * G, 1.75 * 2 * G], rtol=0.02)
    guide = dc.SliderGap(child="a", clearance=1e-4, length=0.2, height=0.05, contact=STEEL)
    block = hung(guide, dc.Body(mass=2.0, inertia=0.1, center_of_mass=(0.05, 0.0)))
    (corners,) = at_rest(block, "joints.j.normal_force")
    np.testing.assert_allclose(corners, [0.5 * G, 1.5 * G, 0, 0], rtol=1e-4)


def test_three_feet_in_a_row_share_the_weight_as_their_stiffness_says():
    feet = {
        f"foot{i}": dc.PointContact(
            body="a", at=(x, 0.0), normal="y", contact=dc.Hertz(stiffness=k * K, restitution=0.5)
        )
        for i, (x, k) in enumerate([(-0.1, 1), (0.0, 2), (0.1, 1)])
    }
    table = hung(dc.Planar(child="a"), dc.Body(mass=2.0, inertia=0.1), contacts=feet)
    forces = at_rest(table, *(f"contacts.{name}.normal_force" for name in feet))
    np.testing.assert_allclose(forces, [G / 2, G, G / 2], rtol=1e-6)


def test_backlash_starts_taken_up_unless_its_start_is_stated():
    stops = {"angle": dc.Stop(backlash=0.01, contact=STEEL)}
    (angle,) = at_rest(hung(dc.Revolute(child="a", stops=stops)), "joints.j.angle")
    assert angle == pytest.approx(-0.005 - depth(G), rel=1e-6)
    centred = hung(dc.Revolute(child="a", stops=stops, initial={"angle": 0.0}))
    assert dc.simulate(centred, [0.0], outputs=["joints.j.angle"])["joints.j.angle"][0] == 0


def test_an_arm_that_hangs_near_plumb_within_its_backlash_rests_on_neither_flank():
    hinge = dc.Revolute(child="a", stops={"angle": dc.Stop(backlash=0.01, contact=STEEL)})
    askew = dc.Body(mass=2.0, inertia=0.1, center_of_mass=(0.001, -0.5))
    run = dc.simulate(hung(hinge, askew), np.linspace(0, 1, 201), outputs=["joints.j.angle"])
    assert run["joints.j.angle"][0] == 0
    assert run["joints.j.angle"].min() == pytest.approx(-2 * 0.002, rel=1e-3)


@pytest.mark.parametrize("method", ["auto", pytest.param("moreau")])
def test_a_latched_arm_starts_on_the_pawl_that_holds_it(method):
    arm = hung(dc.Revolute(child="a", latch={"angle": 0.0, "stiffness": 1e5, "play": 0.01}))
    solver = dc.Solver(method=method, step=1e-5)
    angle, latched = at_rest(arm, "joints.j.angle", "joints.j.latched", solver=solver)
    assert (angle, latched) == pytest.approx((-0.01 - G / 1e5 * (method == "auto"), 1), rel=1e-6)


def test_a_latch_takes_its_side_from_where_a_mimic_puts_its_hinge():
    follower = dc.Revolute(child="b", mimic={"joint": "j"}, latch={"angle": 0.5, "stiffness": 1e4})
    leader = dc.Revolute(child="a", initial={"angle": 1.0}, stiffness=20.0)
    pair = hung(leader, gravity=None, bodies={"b": ARM}, joints={"f": follower})
    run = dc.simulate(pair, [0.0, 1.0], outputs=["joints.f.latched", "joints.f.angle"])
    assert list(run["joints.f.latched"]) == [0, 1]
    np.testing.assert_allclose(run["joints.f.angle"], [1.0, 0.5], atol=0.01)


def four_bar(coupler=None, crank=None, rough=-0.5, forces=None, **more):
    bodies = {
        "crank": dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0.1, 0)),
        "coupler": coupler or dc.Body(mass=2.0, inertia=0.05, center_of_mass=(0.25, 0)),
        "rocker": dc.Body(mass=1.5, inertia=0.02, center_of_mass=(0.2, 0)),
    }
    elbow = {"angle": rough}
    joints = {
        "j": dc.Revolute(child="crank", initial={"angle": 1.0}, **(crank or {})),
        "b": dc.Revolute(parent="crank", child="coupler", parent_at=(0.2, 0), initial=elbow),
        "d": dc.Revolute(child="rocker", parent_at=(0.5, 0), initial={"angle": 1.44}),
        "c": dc.Revolute(parent="coupler", child="rocker", parent_at=(0.5, 0), child_at=(0.4, 0)),
    }
    return dc.Mechanism(bodies=bodies, joints=joints | more, forces=forces or {}, gravity=DOWN)


def torque_on_crank(crank):
    """The slope of the four-bar's potential energy."""

    def energy(crank):
        pin = 0.2 * np.exp(1j * crank)
        span = pin - 0.5
        turn = np.arccos((0.4**2 + abs(span) ** 2 - 0.5**2) / (2 * 0.4 * abs(span)))
        wrist = 0.4 * np.sin(np.angle(span) - turn)
        return G * (pin.imag / 2 + (pin.imag + wrist) + 1.5 * wrist / 2)

    return (energy(crank + 1e-6) - energy(crank - 1e-6)) / 2e-6


def test_a_controller_on_a_crank_starts_with_the_torque_that_the_loop_needs():
    (output,) = at_rest(four_bar(forces=holding("j", 1.0)), "forces.p.output")
    assert output == pytest.approx(torque_on_crank(1.0), rel=1e-7)
    assert output == pytest.approx(1.87, abs=0.005)


def test_an_elastic_gear_on_a_crank_starts_wound_up_by_the_loop():
    gear = dc.Gear(joint="j", ratio=50.0, motion=50.0, mesh_stiffness=500.0, mesh_damping=1.0)
    torque, angle = at_rest(four_bar(g=gear), "joints.g.output_torque", "joints.j.angle")
    assert (torque, angle) == pytest.approx((torque_on_crank(angle), 1 - torque / 500), rel=1e-7)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"joints": {"g": dc.Gear(joint="j", ratio=10.0, rotor_inertia=1e-3)}}, G),
        (
            {
                "bodies": {"b": ARM},
                "joints": {"f": dc.Revolute(child="b", mimic={"joint": "j", "multiplier": 2.0})},
                "forces": holding("f"),
            },
            1.5 * G,
        ),
    ],
    ids=["behind a gear", "on a mimic"],
)
def test_a_controller_starts_holding_wherever_it_acts(more, expected):
    mechanism = hung(dc.Revolute(child="a"), **({"forces": holding("j")} | more))
    assert at_rest(mechanism, "forces.p.output") == pytest.approx([expected])


def beam(length=1.0, stiffness=300.0, mass=2.0, **more):
    fields = {"length": length, "bending_stiffness": stiffness, "damping_ratio": 0.02, "cells": 3}
    return dc.Body(mass=mass, beam=fields | more)


def test_a_beam_is_a_cantilever_on_anything_that_holds_its_root():
    keys = "bodies.a.deflection.y", "bodies.a.frequency"
    clamped = at_rest(hung(dc.Fixed(child="a"), beam()), *keys)
    assert clamped == pytest.approx([-7.72e-3, 7.03], rel=1e-3)
    gear = dc.Gear(joint="j", ratio=100.0, motion=0.0, mesh_stiffness=1e6, mesh_damping=100.0)
    geared = hung(dc.Revolute(child="a"), beam(), joints={"g": gear})
    assert at_rest(geared, *keys) == pytest.approx(clamped, rel=1e-6)
    braked = hung(dc.Revolute(child="a", friction_torque=20.0), beam())
    sag = dc.simulate(braked, [0.0], outputs=keys[:1])[keys[0]][0]
    assert float(sag) == pytest.approx(clamped[0], rel=1e-6)


def test_a_beam_in_a_loop_sags_alike_however_roughly_it_is_posed():
    coupler = beam(0.5, 5.0)
    key = "bodies.coupler.deflection.y"
    sags = [at_rest(four_bar(coupler, {"speed": 0.0}, rough), key)[0] for rough in (-0.57, -0.2)]
    assert sags == pytest.approx([19.0e-3] * 2, abs=5e-5)
    assert sags[0] == pytest.approx(sags[1], rel=1e-9)


@pytest.mark.parametrize("axial", [None, 1e7])
def test_a_beam_that_is_pinned_at_both_ends_sags_as_theory_says(axial):
    """Its first mode has the cubic stiffness of a string, if its ends cannot draw together."""
    far = dc.Revolute(child="a", parent_at=(1.0, 0.0), child_at=(1.0, 0.0))
    body = beam(1.0, 10.0, 1.0, cells=None, axial_stiffness=axial)
    pinned = hung(dc.Revolute(child="a"), body, joints={"far": far})
    run = dc.simulate(pinned, [0.0], outputs=["bodies.a.shape"])
    sag = -float(run["bodies.a.shape"][0, 1::3].min())
    theory = brentq(lambda w: w * (1 + w**2 * (axial or 0) / 40) - 5 * G / 3840, 0, 1)
    assert sag == pytest.approx(theory, rel=0.025)
