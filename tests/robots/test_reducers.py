"""A reducer's stiffening, hysteresis and kinematic error, and the figures that its maker states."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import diffclear as dc
from diffclear.robotics.catalogue import loop_figures, loop_values

PRECISE = dc.Solver(tolerance=1e-9)


def bench(load, motion=0.0, inertia=1e-2, **gear):
    """A link under a `load`, behind a gear whose motor has a prescribed `motion`."""
    return dc.Mechanism(
        bodies={"link": dc.Body(mass=1.0, inertia=inertia)},
        joints={
            "axis": dc.Revolute(child="link"),
            "motor": dc.Gear(joint="axis", ratio=50, motion=motion, **gear),
        },
        forces={"load": dc.JointTorque(joint="axis", value=load)},
    )


@pytest.mark.parametrize("backlash", [None, 2e-3])
def test_a_stiffening_mesh_starts_at_rest_where_its_spring_holds_the_weight(backlash):
    gear = dc.Gear(
        joint="axis", motion=0.0, mesh_stiffness=1e3, mesh_stiffening=0.2, backlash=backlash
    )
    arm = dc.Mechanism(
        bodies={"link": dc.Body(mass=1.0, inertia=0.1, center_of_mass=(1, 0))},
        joints={"axis": dc.Revolute(child="link"), "motor": gear},
        gravity=(0, -10),
    )
    angles = dc.simulate(arm, np.linspace(0, 0.2, 9), PRECISE)["joints.axis.angle"]
    # 5 (1 + 0.2 * 5) is the weight's 10 N m.
    assert angles == pytest.approx(-5e-3 - (backlash or 0) / 2, rel=1e-4)


@pytest.mark.parametrize("backlash", [None, 0.0])
def test_an_unloaded_link_leads_by_the_kinematic_error(backlash):
    gear = {"mesh_stiffness": 1e5, "mesh_damping": 30.0, "backlash": backlash}
    machine = bench(0.0, lambda t: t**3, kinematic_error=[0, 0, 1e-3, 2e-3], **gear)
    times = np.linspace(0.5, 2, 16)
    lead = dc.simulate(machine, times, PRECISE)["joints.axis.angle"] - times**3 / 50
    assert lead == pytest.approx(
        1e-3 * np.cos(2 * times**3) + 2e-3 * np.sin(2 * times**3), abs=1e-6
    )


def test_a_kinematic_error_neither_makes_nor_takes_energy():
    gear = {"mesh_stiffness": 50.0, "kinematic_error": [0.01, 0, 0, 0.02], "rotor_inertia": 1e-3}
    machine = dc.Mechanism(
        bodies={"link": dc.Body(mass=1.0, inertia=1.0)},
        joints={
            "axis": dc.Revolute(child="link", initial={"angular_velocity": 1.0}),
            "motor": dc.Gear(joint="axis", ratio=10, **gear),
        },
    )
    run = dc.simulate(machine, np.linspace(0, 2, 21), PRECISE)
    kinetic = (
        run["joints.axis.angular_velocity"] ** 2 + 1e-3 * run["joints.motor.angular_velocity"] ** 2
    )
    energy = kinetic / 2 + run["joints.motor.output_torque"] ** 2 / 100
    assert np.ptp(kinetic) > 1e-3
    assert energy == pytest.approx(float(energy[0]), rel=1e-6)


@pytest.mark.parametrize("backlash", [None, 1e-3])
def test_the_figures_are_those_read_from_a_simulated_loop(backlash):
    gear = {"mesh_stiffness": 1e4, "mesh_stiffening": 0.02, "backlash": backlash, "rating": 50.0}
    gear |= {"hysteresis": 3.0, "hysteresis_growth": 0.1, "hysteresis_travel": 3e-4}
    load = dc.Sine(amplitude=50.0, frequency=0.02)
    machine = bench(load, inertia=1e-3, **gear).with_values({"joints.axis.damping": 0.5})
    times = np.linspace(62.5, 112.5, 4001)
    angles = np.asarray(dc.simulate(machine, times)["joints.axis.angle"])
    loads = np.asarray(jax.vmap(load)(times))

    def branches(load):
        falling = np.interp(load, loads[2000::-1], angles[2000::-1])
        return falling, np.interp(load, loads[2000:], angles[2000:])

    figures = loop_figures(loop_values(machine.joints["motor"]))
    lost = np.mean(branches(1.5)) - np.mean(branches(-1.5))
    assert figures.lost_motion == pytest.approx(lost, rel=0.01)
    assert figures.hysteresis_loss == pytest.approx(np.subtract(*branches(0)), rel=0.01)
    assert figures.high_stiffness == pytest.approx(
        25 / (angles[0] - np.mean(branches(25))), rel=0.01
    )


@given(play=st.floats(0, 0.02), stiffness=st.floats(1e3, 1e6))
def test_a_linear_gear_loses_its_play_and_its_windup(play, stiffness):
    gear = dc.Gear(joint="axis", motion=0.0, backlash=play, mesh_stiffness=stiffness, rating=100)
    figures = loop_figures(loop_values(gear))
    cell = (play + 200 / stiffness) / 2000
    assert figures.lost_motion == pytest.approx(play + 6 / stiffness, abs=cell)
    assert figures.hysteresis_loss == pytest.approx(play, abs=cell)
    assert figures.high_stiffness == pytest.approx(stiffness, rel=1e-6)


def test_a_delayed_command_acts_later_and_has_a_gradient():
    times = np.linspace(0, 1, 11)
    ramp = dc.Measured(column="command").following(times, times, is_motion=False)
    slide = dc.Mechanism(
        bodies={"cart": dc.Body(mass=1.0, inertia=1.0)},
        joints={"rail": dc.Prismatic(child="cart")},
        forces={"push": dc.JointForce(joint="rail", value=ramp)},
    )

    def speed(delay):
        delayed = slide.with_values({"forces.push.value.delay": delay})
        return dc.simulate(delayed, [1.0], PRECISE)["joints.rail.velocity"][0]

    assert jax.value_and_grad(speed)(0.25) == pytest.approx((0.75**2 / 2, -0.75), rel=1e-6)
