"""Derivatives against closed forms, where the motion alone would not ask for accurate steps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import diffclear as dc

slow = pytest.mark.slow
UNIT = dc.Body(mass=1.0, inertia=1.0)


def sensitivity(mechanism, keys, outputs, duration, **settings):
    """A function from values by key, to the Jacobian of the last outputs by `keys`."""
    solver = dc.Solver(**settings)

    def last(varied, values):
        trial = mechanism.with_values(values | dict(zip(keys, varied, strict=True)))
        run = dc.simulate(trial, [duration], solver)
        return jnp.array([run[key][-1] for key in outputs]), run.status

    transform = jax.jacrev if solver.gradients == "reverse" else jax.jacfwd
    compiled = jax.jit(transform(last, has_aux=True))

    def jacobian(values, *, must_succeed=True):
        values = {key: np.float64(value) for key, value in values.items()}
        varied = np.array([(mechanism.values() | values)[key] for key in keys])
        found, status = compiled(varied, values)
        if not must_succeed:
            return status
        assert np.all(status.ok), status.message
        return np.asarray(found)

    return jacobian


SPRUNG = dc.Mechanism(
    bodies={"block": UNIT},
    joints={"rail": dc.Prismatic(child="block", stiffness=1.0, damping=1.0)},
    forces={
        "steady": dc.JointForce(joint="rail", value=0.0),
        "shake": dc.JointForce(joint="rail", value=dc.Sine(amplitude=0.0, frequency=1.0)),
        "late": dc.JointForce(joint="rail", value=dc.Step(amplitude=0.0, start=3.0)),
    },
)
LOADS = ["forces.steady.value", "forces.shake.value.amplitude", "forces.late.value.amplitude"]
POSITION = ["joints.rail.position"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gradients": "reverse"},
        pytest.param({"method": "rodas4"}, marks=slow),
        pytest.param({"method": "dopri8"}, marks=slow),
    ],
    ids=str,
)
def test_an_oscillator_at_rest_responds_to_loads_that_it_does_not_feel(settings):
    jacobian = sensitivity(SPRUNG, LOADS, POSITION, 5.0, **settings)
    rng = np.random.default_rng(0)
    for preload in (0.0, 1e-17, 1e-9, 1e-3) * 5:
        mass, natural, shake = 10 ** rng.uniform([-3, 0, 0], [4, 2, 2])
        decay = natural * 10 ** rng.uniform(-2.5, 0.3)
        # The position and the speed, and then a constant, a sine and a cosine that drive them.
        matrix = np.zeros((5, 5))
        matrix[0, 1] = 1
        matrix[3, 4] = shake
        matrix[4, 3] = -shake
        matrix[1, :4] = -(natural**2), -2 * decay, 1 / mass, 1 / mass
        exact = [*expm(5 * matrix)[0, [2, 4]], expm(2 * matrix)[0, 2]]
        found = jacobian(
            {
                "bodies.block.mass": mass,
                "joints.rail.stiffness": mass * natural**2,
                "joints.rail.damping": 2 * mass * decay,
                "forces.shake.value.frequency": shake / (2 * np.pi),
                "forces.steady.value": preload,
            }
        )
        np.testing.assert_allclose(found[0], exact, rtol=1e-3, atol=1e-3 / (mass * natural**2))


def test_the_rigid_solver_says_when_its_step_is_too_long_for_derivatives_at_rest():
    jacobian = sensitivity(SPRUNG, LOADS[:1], POSITION, 5.0, method="moreau", step=1e-3)
    settled = {"joints.rail.stiffness": 1e3, "joints.rail.damping": 20.0}
    assert jacobian(settled)[0, 0] == pytest.approx(1e-3, rel=1e-6)
    status = jacobian({"joints.rail.stiffness": 1e7}, must_succeed=False)
    assert "Shorten solver.step" in status.message


def test_a_block_that_friction_holds_creeps_in_proportion_to_the_push():
    rough = dc.Prismatic(child="block", friction=dc.TanhFriction(dynamic=0.3, slip_speed=1e-3))
    push = {"steady": SPRUNG.forces["steady"]}
    held = dc.Mechanism(
        bodies={"block": UNIT}, joints={"rail": rough}, forces=push, gravity=(0.0, -9.81)
    )
    jacobian = sensitivity(held, LOADS[:1], POSITION, 5.0)
    limit = 0.3 * 9.81
    for share in (0.0, 1e-6, 0.01, 0.5, 0.9):
        exact = 5.0 * 1e-3 / (limit * (1 - share**2))  # From speed = slip_speed * artanh(share).
        assert jacobian({LOADS[0]: share * limit})[0, 0] == pytest.approx(exact, rel=2e-3)


def test_an_unbalance_of_zero_shakes_a_rotor_that_turns_steadily():
    rotor = dc.Mechanism(
        bodies={"frame": UNIT, "disc": dc.Body(mass=1.0, inertia=1.0, center_of_mass=(0.0, 0.0))},
        joints={
            "rail": dc.Prismatic(child="frame"),
            "shaft": dc.Revolute(parent="frame", child="disc", initial={"angular_velocity": 200.0}),
        },
    )
    jacobian = sensitivity(rotor, ["bodies.disc.center_of_mass.x"], POSITION, 1.0)
    assert jacobian({})[0, 0] == pytest.approx((1 - np.cos(200.0)) / 2, rel=1e-3)


def sliders(contact):
    stops = {"position": dc.Stop(upper=0.1, contact=contact)}
    joints = {n: dc.Prismatic(child=n, initial={"velocity": 1.0}, stops=stops) for n in "abc"}
    return dc.Mechanism(bodies=dict.fromkeys("abc", UNIT), joints=joints)


@pytest.mark.parametrize(
    ("contact", "gradients"),
    [
        (dc.Hertz(stiffness=1e9, restitution=0.5), "forward"),
        (dc.KelvinVoigt(stiffness=1e9, restitution=0.5, mass=1.0, allow_tension=True), "forward"),
        pytest.param(dc.Hertz(stiffness=1e9, restitution=0.5), "reverse", marks=slow),
        pytest.param(
            dc.KelvinVoigt(stiffness=1e9, restitution=0.5, mass=1.0, allow_tension=True),
            "reverse",
            marks=slow,
        ),
    ],
    ids=lambda value: getattr(value, "kind", value),
)
@pytest.mark.slow(quick_compilation=True)
def test_contacts_that_close_together_keep_their_own_derivatives(contact, gradients):
    stops = [f"joints.{name}.stops.position" for name in "abc"]
    places = [f"{s}.upper" for s in stops]
    positions = [f"joints.{n}.position" for n in "abc"]
    jacobian = sensitivity(sliders(contact), places, positions, 0.2, gradients=gradients)
    rng = np.random.default_rng(1)
    for apart in (0.0, 1e-15, 1e-12, 1e-9, 1e-7, 1e-5, 1e-3) * 3:
        rebounds = rng.uniform(0.3, 0.95, 3)
        stiffness = 10 ** rng.uniform(7, 12)
        rebounds[2] = rebounds[1]  # These two also part together.
        values = dict(zip(places, 0.1 + apart * rng.uniform(-1, 1, 3), strict=True))
        for stop, rebound in zip(stops, rebounds, strict=True):
            values |= {
                f"{stop}.contact.restitution": rebound,
                f"{stop}.contact.stiffness": stiffness,
            }
        np.testing.assert_allclose(jacobian(values), np.diag(1 + rebounds), atol=2e-3)


def test_a_bar_that_lands_flat_tips_as_a_separate_integration_says():
    stiffness = 1e6
    damping = 200.0
    inertia = 0.2
    law = dc.KelvinVoigt(stiffness=stiffness, damping=damping)
    ends = {"left": -0.5, "right": 0.5}
    bar = dc.Mechanism(
        bodies={
            "carriage": dc.Body(mass=0.5, inertia=1.0),
            "bar": dc.Body(mass=0.5, inertia=inertia),
        },
        joints={
            "rail": dc.Prismatic(
                child="carriage", axis="y", initial={"position": 0.01, "velocity": -1.0}
            ),
            "pin": dc.Revolute(parent="carriage", child="bar", initial={"angle": 0.0}),
        },
        contacts={
            name: dc.PointContact(body="bar", at=(x, 0.0), normal="y", contact=law)
            for name, x in ends.items()
        },
    )

    def rates(_, state):
        height, angle, speed, spin = state
        arms = np.array(list(ends.values()))
        depths = -height - arms * np.sin(angle)
        closing = -speed - arms * np.cos(angle) * spin
        forces = np.where(depths > 0, np.maximum(stiffness * depths + damping * closing, 0), 0)
        return speed, spin, forces.sum(), forces @ arms * np.cos(angle) / inertia

    tilt = 1e-7
    tipped = solve_ivp(rates, (0, 0.02), [0.01, tilt, -1, 0], rtol=1e-12, atol=1e-16, max_step=1e-4)
    start = "joints.pin.initial.angle"
    jacobian = sensitivity(bar, [start], ["joints.pin.angle"], 0.02, tolerance=1e-10)
    for angle in (0.0, 1e-12, 1e-9, tilt):
        assert jacobian({start: angle})[0, 0] == pytest.approx(tipped.y[1, -1] / tilt, rel=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "moreau", "step": 1e-3}, pytest.param({"gradients": "reverse"}, marks=slow)],
    ids=str,
)
@pytest.mark.slow(quick_compilation=True)
def test_loads_that_switch_together_keep_their_own_derivatives(settings):
    signals = {
        "early": dc.Step(amplitude=2.0, start=0.25, duration=0.25),
        "late": dc.Step(amplitude=3.0, start=0.5),
        "twin": dc.Step(amplitude=-7.0, start=0.5),
        "train": dc.Pulses(amplitude=5.0, start=0.5, duration=0.25, period=1.0),
        "ramp": dc.Table(times=[0.0, 0.5, 0.75], values=[0.0, 1.0, 0.0]),
    }
    forces = {name: dc.JointForce(joint="rail", value=signal) for name, signal in signals.items()}
    free = dc.Mechanism(
        bodies={"block": UNIT}, joints={"rail": dc.Prismatic(child="block")}, forces=forces
    )
    keys = [f"forces.{name}.value.start" for name in ("early", "late", "twin", "train")]
    found = sensitivity(free, keys, POSITION, 1.0, **settings)({})
    # A later start loses the amplitude times the time left, and a later end gains it.
    np.testing.assert_allclose(found[0], [-2 * 0.25, -3 * 0.5, 7 * 0.5, -5 * 0.25], rtol=1e-4)


def test_a_parameter_without_effect_costs_no_steps():
    arm = dc.Body(mass=1e-7, inertia=0.0, center_of_mass=(0.3, 0.0))
    pendulum = dc.Mechanism(
        bodies={"arm": arm}, joints={"pin": dc.Revolute(child="arm")}, gravity=(0.0, -9.81)
    )
    jacobian = sensitivity(pendulum, ["bodies.arm.mass"], ["joints.pin.angle"], 5.0)
    assert abs(jacobian({})[0, 0] * 1e-7) < 1e-12
    steps = jacobian({}, must_succeed=False).steps
    assert steps < 1.2 * dc.simulate(pendulum, [5.0]).status.steps


def test_a_plan_from_rest_promises_what_the_noise_allows():
    stiffness = 630.0
    noise = 1e-4
    times = np.linspace(0, 8, 801)
    values = {"joints.rail.stiffness": stiffness, LOADS[2]: 10.0, "forces.late.value.start": 5.0}
    mechanism = dc.Mechanism(
        bodies=SPRUNG.bodies,
        joints=SPRUNG.joints,
        forces=SPRUNG.forces,
        sensors={"x": dc.Encoder(joint="rail", noise=noise)},
    ).with_values(values)
    plan = dc.plan(dc.Study(mechanism, times=times, parameters={LOADS[0]: (-1.0, 1.0)}, exact=True))
    matrix = np.array([[0, 1, 0], [-stiffness, -1, 1], [0, 0, 0]])
    response = [expm(matrix * time)[0, 2] for time in times]
    lower, upper = plan.parameters[LOADS[0]].interval
    assert (upper - lower) / 2 == pytest.approx(1.96 * noise / np.linalg.norm(response), rel=0.01)
