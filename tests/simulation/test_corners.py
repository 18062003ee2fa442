"""Second derivatives are those of the closed form, or are refused at a corner."""

import math

import diffrax
import jax
import jax.numpy as jnp
import pytest

import diffclear as dc

pytestmark = pytest.mark.slow(quick_compilation=True)
UNIT = {"a": dc.Body(mass=1.0, inertia=1.0)}
REFUSAL = "second derivatives are refused.*corner"


def servo(limit=5.0):
    pid = dc.PID(joint="j", reference=1.0, kp=20.0, kd=0.0, limit=limit)
    return dc.Mechanism(bodies=UNIT, joints={"j": dc.Revolute(child="a")}, forces={"pid": pid})


def hinge(**fields):
    return dc.Mechanism(bodies=UNIT, joints={"j": dc.Revolute(child="a", **fields)})


def slider(forces=None, gravity=None, **fields):
    joints = {"j": dc.Prismatic(child="a", **fields)}
    return dc.Mechanism(bodies=UNIT, joints=joints, forces=forces or {}, gravity=gravity)


def second_derivative(mechanism, key, **settings):
    """The second derivative of the joint's coordinate, as a function of a value and a time."""
    is_hinge = isinstance(mechanism.joints["j"], dc.Revolute)
    output = "joints.j.angle" if is_hinge else "joints.j.position"

    def last(value, time):
        trial = mechanism.with_values({key: value})
        return dc.simulate(trial, [time], dc.Solver(**settings), outputs=[output])[output][0]

    return jax.jit(jax.hessian(last))


@pytest.mark.parametrize("settings", [{}, pytest.param({"gradients": "reverse"})])
def test_a_limit_is_refused_only_in_a_run_that_reaches_it(settings):
    hessian = second_derivative(servo(limit=15.0), "forces.pid.kp", **settings)
    exact = jax.hessian(lambda gain: 1 - jnp.cos(jnp.sqrt(gain)))
    assert hessian(10.0, 1.0) == pytest.approx(float(exact(10.0)), rel=1e-4)
    with pytest.raises(Exception, match=REFUSAL):
        hessian(20.0, 1.0).block_until_ready()


LUGRE = dc.LuGreFriction(static=1.2, dynamic=0.9, stribeck_speed=0.1, stiffness=1e3, damping=5.0)
RUBBER = dc.Stop(lower=0.0, contact=dc.KelvinVoigt(stiffness=1e4, damping=20.0))
GEARED = dc.Mechanism(
    bodies={"a": dc.Body(mass=1.0, inertia=0.1)},
    joints={
        "j": dc.Revolute(child="a"),
        "g": dc.Gear(
            joint="j",
            ratio=10.0,
            rotor_inertia=1e-3,
            mesh_stiffness=1e3,
            mesh_damping=1.0,
            backlash=0.02,
        ),
    },
    forces={"motor": dc.JointTorque(joint="g", value=0.1)},
)
DROPPED = slider(initial={"position": 0.1}, stops={"position": RUBBER}, gravity=(-9.81, 0.0))


@pytest.mark.parametrize(
    ("mechanism", "key", "time", "settings"),
    [
        (servo(), "forces.pid.limit", 1.0, {}),
        (servo(), "forces.pid.limit", 1.0, {"method": "moreau"}),
        (
            hinge(stiffness=100.0, initial={"angle": 1.0}, friction_torque=LUGRE),
            "joints.j.stiffness",
            0.8,
            {},
        ),
        (GEARED, "joints.g.backlash", 0.3, {}),
        (DROPPED, "joints.j.stops.position.contact.damping", 0.3, {}),
        (
            slider(initial={"velocity": 1.0}, friction_force=2.0),
            "joints.j.friction_force",
            1.0,
            {"method": "moreau"},
        ),
    ],
    ids=["limit", "limit, rigid", "lugre", "backlash", "kelvin-voigt", "sticking"],
)
def test_each_kind_of_corner_is_refused(mechanism, key, time, settings):
    hessian = second_derivative(mechanism, key, **settings)
    with pytest.raises(Exception, match=REFUSAL):
        hessian(mechanism.values()[key], time).block_until_ready()


@pytest.mark.parametrize(
    "load",
    [dc.Step(amplitude=1.0, start=0.5), lambda time: 1.0 * (time > 0.5)],
    ids=["step", "own"],
)
def test_a_jump_at_a_fixed_time_leaves_second_derivatives_right(load):
    pushed = slider({"push": dc.JointForce(joint="j", value=load)}, stiffness=10.0)
    exact = jax.hessian(lambda stiffness: (1 - jnp.cos(jnp.sqrt(stiffness) / 2)) / stiffness)
    found = second_derivative(pushed, "joints.j.stiffness")(10.0, 1.0)
    assert found == pytest.approx(float(exact(10.0)), rel=1e-3)


def test_a_number_in_a_closure_has_its_second_derivative():
    def speed(drag):
        block = slider(initial={"velocity": 1.0}, friction_force=lambda slip: drag * slip)
        return dc.simulate(block, [1.0], outputs=["joints.j.velocity"])["joints.j.velocity"][0]

    assert jax.hessian(speed)(2.0) == pytest.approx(math.exp(-2.0), rel=1e-4)


def test_friction_that_reverses_smoothly_is_not_taken_for_a_corner():
    law = dc.TanhFriction(dynamic=0.2, slip_speed=0.05)
    pendulum = dc.Mechanism(
        bodies={"a": dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0.3, 0.0))},
        joints={"j": dc.Revolute(child="a", bearing_radius=0.02, friction=law, drag=0.01)},
        gravity=(0.0, -9.81),
    )
    key = "joints.j.friction.dynamic"

    def angle(friction):
        run = dc.simulate(pendulum.with_values({key: friction}), [2.0], dc.Solver(tolerance=1e-12))
        return run["joints.j.angle"][0]

    difference = (angle(0.201) - 2 * angle(0.2) + angle(0.199)) / 1e-6
    assert second_derivative(pendulum, key)(0.2, 2.0) == pytest.approx(float(difference), rel=1e-3)


def test_moreau_s_own_equations_have_second_derivatives_only_without_contact():
    def height(stiffness, gaps):
        spring, solver = (lambda time, q, u: -stiffness * q), dc.Solver(step=1e-3)
        return dc.moreau([[1.0]], spring, gaps, [1.0], [0.0], [1.0], solver).position[0, 0]

    exact = jax.hessian(lambda stiffness: jnp.cos(jnp.sqrt(stiffness)))(4.0)
    hessian = jax.jacfwd(jax.jacfwd(height))
    assert hessian(4.0, None) == pytest.approx(float(exact), rel=1e-4)
    with pytest.raises(dc.InputError, match=REFUSAL):
        hessian(4.0, lambda time, q: q)


def test_an_ode_has_second_derivatives_only_without_corners():
    def angle(gain, limit):
        ode = dc.Ode(servo(limit).with_values({"forces.pid.kp": gain}))
        solution = diffrax.diffeqsolve(
            *(ode.term, diffrax.Tsit5(), 0.0, 1.0, None, ode.initial_state()),
            stepsize_controller=ode.controller(),
            adjoint=diffrax.ForwardMode(),
        )
        return ode.outputs(solution.ts, solution.ys, ["joints.j.angle"])["joints.j.angle"][0]

    exact = jax.hessian(lambda gain: 1 - jnp.cos(jnp.sqrt(gain)))(10.0)
    hessian = jax.jacfwd(jax.jacfwd(angle))
    assert hessian(10.0, None) == pytest.approx(float(exact), rel=1e-4)
    with pytest.raises(dc.InputError, match=REFUSAL):
        hessian(10.0, 5.0)


def test_friction_that_turns_sharply_has_the_second_derivative_of_coulomb_s_law():
    push = {"push": dc.JointForce(joint="j", value=-3.0)}
    thrown = slider(push, friction_force=1.0, friction_speed=1e-5, initial={"velocity": 1.0})

    def travel(drag):
        stop = 1 / (3 + drag)
        return stop / 2 + (drag - 3) * (1 - stop) ** 2 / 2

    hessian = second_derivative(thrown, "joints.j.friction_force")
    for drag in (1.0, 1.7):
        assert hessian(drag, 1.0) == pytest.approx(float(jax.hessian(travel)(drag)), rel=0.01)
