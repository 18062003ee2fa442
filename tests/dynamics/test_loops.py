import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT, reference
from scipy.spatial.transform import Rotation

import diffclear as dc


def config(name):
    return dc.load(ROOT / "configs" / f"{name}.toml", data=[])


def slider_crank():
    values = {"joints.wrist_pin.clearance": 5e-4, "joints.wrist_pin.contact.restitution": 0.9}
    return config("slider_crank").mechanism.with_values(values)


def ideal_slider_crank():
    loose = slider_crank()
    pin = dataclasses.replace(loose.joints["wrist_pin"], clearance=None, contact=None)
    sensors = {"drive": dc.DriveSensor(joint="shaft")}
    return dataclasses.replace(loose, joints={**loose.joints, "wrist_pin": pin}, sensors=sensors)


def test_the_loose_slider_crank_matches_exudyn_over_its_first_turn():
    data = reference("slider-crank-c0.5mm")
    mechanism = slider_crank().with_values({"joints.wrist_pin.contact.stiffness": 66101983978.97})
    ours = dc.simulate(mechanism, data["t_s"])["joints.wrist_pin.world_eccentricity"]
    gaps = np.hypot(ours[:, 0] - data["ecc_x_m"], ours[:, 1] - data["ecc_y_m"])
    assert gaps.max() < 0.01 * 5e-4


@pytest.mark.slow
def test_andrews_squeezer_matches_its_published_angles():
    """The figures are from the Test Set for IVP Solvers (CWI and the University of Bari)."""
    study = config("andrews_squeezer")
    run = dc.simulate(study.mechanism, study.times, study.solver)
    published = [
        15.8107712,
        -15.75637106,
        0.04082224,
        -0.53473012,
        0.52440997,
        0.53473012,
        1.04808074,
    ]
    assert [float(angle[-1]) for angle in run.sensors.values()] == pytest.approx(
        published, abs=1e-6
    )
    assert run["joints.gamma.angle"][0] == pytest.approx(0.455279819163, abs=1e-10)


def parallel_cranks(count, tilt=None):
    """Upright rods of 1 m and 1 kg, their tips joined by more. `tilt` turns the plane in space."""
    turn = (lambda v: v) if tilt is None else (lambda v: tilt.apply([*v, 0.0][:3]))
    axis = "z" if tilt is None else tilt.apply([0, 0, 1])
    bodies = {}
    joints = {}
    for index in range(count):
        crank = f"crank{index}"
        tip = turn((0.0, 1.0))
        bodies[crank] = dc.Body(mass=1, inertia=1 / 12, center_of_mass=turn((0.0, 0.5)))
        start = {"angle": 0.2} if index else {"angular_velocity": -1.0}
        joints[crank] = dc.Revolute(
            child=crank, parent_at=turn((index, 0.0)), axis=axis, initial=start
        )
        if index:
            bar = f"bar{index}"
            last = f"crank{index - 1}"
            bodies[bar] = dc.Body(mass=1, inertia=1 / 12, center_of_mass=turn((0.5, 0.0)))
            joints[bar] = dc.Revolute(parent=last, child=bar, parent_at=tip, axis=axis)
            joints[f"pin{index}"] = dc.Revolute(
                parent=bar, child=crank, parent_at=turn((1.0, 0.0)), child_at=tip, axis=axis
            )
    return dc.Mechanism(bodies=bodies, joints=joints, gravity=turn((0.0, -9.81)))


@pytest.mark.slow
def test_the_double_four_bar_passes_its_singular_positions():
    run = dc.simulate(parallel_cranks(3), [1.0, 5.0, 10.0], dc.Solver(tolerance=1e-9))
    tip = 2 * np.hstack([run[f"bodies.crank0.{key}"][:, :2] for key in ("position", "velocity")])
    expected = [
        [-0.195020302, -0.980799206, -6.676678037, 1.327578325],
        [-0.811310461, -0.584615545, -3.569117397, 4.953105171],
        [0.328458112, 0.944518538, 1.423051470, -0.494868845],
    ]
    np.testing.assert_allclose(tip, expected, atol=1e-4)


@pytest.mark.slow
def test_a_four_bar_in_a_skew_plane_copes_with_its_redundant_constraints():
    times = np.linspace(0, 0.5, 6)
    run = dc.simulate(parallel_cranks(2, Rotation.from_rotvec([0.4, -0.7, 0.2])), times)
    angle = run["joints.crank0.angle"]
    rate = run["joints.crank0.angular_velocity"]
    energy = 5 / 6 * rate**2 + 2 * 9.81 * np.cos(angle)
    np.testing.assert_allclose(energy, 5 / 6 + 2 * 9.81, rtol=1e-6)
    np.testing.assert_allclose(run["joints.crank1.angle"], angle, atol=1e-7)
    assert angle[-1] < -0.5


def slider_position(angle, crank=0.05, rod=0.12):
    return crank * jnp.cos(angle) + jnp.sqrt(rod**2 - (crank * jnp.sin(angle)) ** 2)


def test_a_driven_loop_does_not_drift_and_its_drive_supplies_the_energy():
    times = np.linspace(0.0413, 3, 101)
    speed = 5000 * np.pi / 30
    run = dc.simulate(ideal_slider_crank(), times, start=times[0])
    np.testing.assert_allclose(
        run["joints.guide.position"], slider_position(speed * times), atol=1e-7
    )
    power = sum(
        body.mass
        * np.sum(run[f"bodies.{name}.velocity"] * run[f"bodies.{name}.acceleration"], axis=1)
        + body.inertia
        * run[f"bodies.{name}.angular_velocity"]
        * run[f"bodies.{name}.angular_acceleration"]
        for name, body in ideal_slider_crank().bodies.items()
    )
    np.testing.assert_allclose(run.sensors["drive"] * speed, power, atol=3e-6 * np.abs(power).max())


@pytest.mark.slow
def test_assembly_is_differentiable_twice():
    keys = ("shaft.initial.angle", "crank_pin.parent_at.x", "wrist_pin.parent_at.x")

    def assembled(values):
        changes = {f"joints.{key}": value for key, value in zip(keys, values, strict=True)}
        run = dc.simulate(ideal_slider_crank().with_values(changes), [0.0])
        return jnp.stack([run["joints.guide.position"][0], run["joints.guide.velocity"][0]])

    def closed_form(values):
        position, slope = jax.value_and_grad(slider_position)(*values)
        return jnp.stack([position, slope * 5000 * np.pi / 30])

    values = jnp.array([0.7, 0.05, 0.12])

    def derivatives(function):
        """The Jacobian, and its change as all the values grow in proportion."""
        return jax.jit(lambda at: jax.jvp(jax.jacfwd(function), (at,), (at,)))(values)

    np.testing.assert_allclose(derivatives(assembled), derivatives(closed_form), rtol=1e-8)


def test_a_loop_that_cannot_close_names_its_joint_and_one_that_locks_fails():
    short = ideal_slider_crank().with_values({"joints.wrist_pin.parent_at.x": 0.03})
    times = np.linspace(0, 0.01, 101)
    upright = short.with_values({"joints.shaft.initial.angle": 1.5})
    assert "joint 'wrist_pin' cannot be closed" in dc.simulate(upright, times).status.message
    locked = dc.simulate(short, times).status
    assert not locked.ok
    assert locked.time == pytest.approx(np.arcsin(0.6) / (5000 * np.pi / 30), rel=1e-6)


def test_a_loop_can_close_on_the_ground():
    """A bar on two pins shares its weight between them."""
    mechanism = dc.Mechanism(
        bodies={"bar": dc.Body(mass=2.0, inertia=0.1, center_of_mass=(0.25, 0.0))},
        joints={
            "left": dc.Revolute(child="bar"),
            "right": dc.Revolute(parent="bar", child="ground", parent_at=(1, 0), child_at=(1, 0)),
        },
        gravity=(0, -10),
    )
    run = dc.simulate(mechanism, [0.1])
    assert run["joints.left.force.y"][0] == pytest.approx(15)
    assert run["joints.right.force.y"][0] == pytest.approx(-5)
