"""The crawling robot, in both solvers."""

import numpy as np
import pytest
from models import ROOT

import diffclear as dc

WORM = dc.load(ROOT / "configs" / "worm.toml").mechanism
TIMES = np.linspace(0, 2, 401)
RIGID, SMOOTH = dc.Solver(method="moreau", step=1e-5), dc.Solver()
FORWARD, BACKWARD = "laws.ground_friction.forward", "laws.ground_friction.backward"
UNPOWERED = {f"forces.magnet{index}.holding_force": 0.0 for index in range(1, 5)}
both = pytest.mark.parametrize("solver", [RIGID, SMOOTH], ids=["rigid", "smooth"])


def travels(solver, values):
    run = dc.simulate(WORM.with_values(values), TIMES, solver)
    assert run.status.ok, run.status.message
    positions = np.column_stack(list(run.sensors.values()))
    return positions - positions[0]


def per_cycle(solver, values):
    centre = travels(solver, values).mean(axis=1)
    return centre[400] - centre[200]


def test_each_link_of_five_segments_has_two_stops_a_spring_and_a_magnet():
    assert (len(WORM.bodies), len(WORM.contacts), len(WORM.forces)) == (5, 8, 8)


@both
@pytest.mark.slow
def test_it_crawls_the_way_that_its_bristles_let_it(solver):
    assert per_cycle(solver, {}) > 0.01
    assert per_cycle(solver, {FORWARD: 0.6, BACKWARD: 0.2}) < -0.005


def test_unpowered_it_stays_exactly_still_with_rigid_laws():
    assert not travels(RIGID, UNPOWERED).any()


@pytest.mark.slow
def test_unpowered_it_settles_on_its_stops_and_does_not_drift_with_smooth_laws():
    travel = travels(SMOOTH, UNPOWERED)
    assert np.abs(travel).max() < 1e-6
    assert np.abs(travel[400] - travel[200]).max() < 1e-8


@pytest.mark.slow
@both
def test_without_friction_its_centre_of_mass_stays_put(solver):
    travel = travels(solver, {FORWARD: 0.0, BACKWARD: 0.0})
    assert np.abs(travel).max() > 3e-3
    assert np.abs(travel.mean(axis=1)).max() < 1e-9


@pytest.mark.slow
def test_the_smooth_travel_converges_on_the_rigid_one():
    errors, rigid = [], per_cycle(RIGID, {})
    for stiffness, speed in ((1e7, 1e-2), (1e10, 1e-4), (1e12, 1e-5)):
        values = {
            "laws.stops.stiffness": stiffness,
            "laws.stops.minimum_speed": 10 * speed,
            "laws.ground_friction.slip_speed": speed,
        }
        errors.append(abs(per_cycle(SMOOTH, values) / rigid - 1))
    assert errors[2] < errors[1] < 0.02 < errors[0]


@both
def test_no_switch_is_stepped_over(solver):
    """Pulses far shorter than a step, on a magnet whose pull does not vary with its gap."""
    pulses = dc.Pulses(period=0.1, start=0.0123, duration=2e-6)
    magnet = dc.Electromagnet(body="b", direction="x", gaps=[0, 1], forces=[5, 5], switching=pulses)
    mechanism = dc.Mechanism(
        bodies={"b": dc.Body(mass=1.0, inertia=1.0)},
        joints={"rail": dc.Prismatic(child="b")},
        forces={"magnet": magnet},
    )
    run = dc.simulate(mechanism, [1.0], solver)
    assert run["joints.rail.velocity"][0] == pytest.approx(-10 * 5 * 2e-6, rel=1e-7)


def test_a_magnets_pull_falls_to_a_quarter_at_its_reach():
    run = dc.simulate(WORM.with_values({"forces.magnet1.reach": 5e-3}), TIMES, RIGID)
    # The link stays shut, and its stop carries what the magnet leaves of the spring's 1 N.
    assert run["joints.track1.position"][10] == 0
    carried = run["contacts.short1.normal_force"] + run["joints.track1.friction_force"]
    assert carried[10] == pytest.approx(1 - 3 / 4)
