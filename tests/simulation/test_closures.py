"""Derivatives by traced numbers that a user's code closes over, against closed forms."""

import dataclasses
import functools
import types

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import diffclear as dc

pytestmark = pytest.mark.slow(quick_compilation=True)
UNIT = {"block": dc.Body(mass=1.0, inertia=1.0)}
DURATION = 0.2
GRAVITY = 9.81
SLOPE = -GRAVITY * DURATION**2 / 2
"""The derivative of a sliding block's travel by its coefficient of friction."""


def sliding(forces=None, sensors=None, **joint):
    rail = dc.Prismatic(child="block", initial={"velocity": 1.0}, **joint)
    return dc.Mechanism(
        bodies=UNIT,
        joints={"rail": rail},
        forces=forces or {},
        sensors=sensors or {},
        gravity=(0.0, -GRAVITY),
    )


def travel(mechanism, **settings):
    key = "joints.rail.position"
    return dc.simulate(mechanism, [DURATION], dc.Solver(**settings), outputs=[key])[key][0]


def coulomb(level, slip):
    return level * jnp.tanh(slip / 1e-3)


@dataclasses.dataclass(frozen=True)
class Record:
    level: float

    def __call__(self, slip):
        return coulomb(self.level, slip)


class Holder(eqx.Module):
    function: object

    def __call__(self, slip):
        return self.function(slip)


def in_a_law(level):
    return sliding(friction=lambda slip: coulomb(level, slip))


def in_a_load(level):
    return sliding({"drag": dc.JointForce(joint="rail", value=lambda time: -GRAVITY * level)})


def in_a_partial(level):
    return sliding(friction=functools.partial(coulomb, level))


def in_a_bound_method(level):
    return sliding(friction=Record(level).__call__)


def in_a_module(level):
    return sliding(friction=Holder(jax.jit(lambda slip: coulomb(level, slip))))


def in_a_local_class(level):
    class Drag(dc.AbstractForce):
        def exert(self, now, states):
            yield dc.JointForce(joint="rail", value=-GRAVITY * level)

    return sliding({"drag": Drag()})


@pytest.mark.parametrize(
    "build",
    [
        in_a_law,
        in_a_local_class,
        *(
            pytest.param(build)
            for build in (in_a_load, in_a_partial, in_a_bound_method, in_a_module)
        ),
    ],
)
def test_the_gradient_by_a_number_in_a_closure_has_the_closed_form(build):
    assert jax.jit(jax.grad(lambda level: travel(build(level))))(0.1) == pytest.approx(SLOPE)


def test_a_reverse_pass_outlives_the_trace_in_which_the_closure_was_made():
    compiled = jax.jit(lambda level: travel(in_a_law(level), gradients="reverse"))
    assert jax.grad(compiled)(0.1) == pytest.approx(SLOPE)


@pytest.mark.parametrize("settings", [{}, {"gradients": "reverse"}, {"method": "moreau"}], ids=str)
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.vmap(jax.grad(f)),
        lambda f: jax.grad(lambda levels: jax.vmap(f)(levels).sum()),
        lambda f: jax.grad(lambda levels: jax.lax.map(f, levels).sum()),
    ],
    ids=["vmap of grad", "grad of vmap", "grad of a loop"],
)
def test_closures_work_under_every_transformation(transform, settings):
    slopes = transform(lambda level: travel(in_a_load(level), **settings))(jnp.array([0.1, 0.2]))
    np.testing.assert_allclose(slopes, SLOPE, rtol=1e-6)


def test_many_weights_in_a_closure_take_the_reverse_pass():
    def loss(weights):
        return travel(sliding(friction=lambda slip: coulomb(weights.sum(), slip)))

    weights = jnp.full(30, 0.1 / 30, dtype=jnp.float32)
    np.testing.assert_allclose(jax.grad(loss)(weights), SLOPE, rtol=1e-5)


def test_a_record_is_not_given_the_trace_of_an_equal_one_that_was_not_traced():
    def final(level):
        return travel(sliding(friction=Record(level)))

    assert final(0.1) == pytest.approx(DURATION + 0.1 * SLOPE)
    assert jax.grad(final)(0.1) == pytest.approx(SLOPE)


def test_an_attribute_that_is_set_to_a_traced_number_after_a_plain_run_has_its_derivative():
    settings = types.SimpleNamespace()
    mechanism = sliding(friction=lambda slip: coulomb(settings.level, slip))

    def final(level):
        settings.level = level
        return travel(mechanism)

    assert final(0.1) == pytest.approx(DURATION + 0.1 * SLOPE)
    assert jax.grad(final)(0.1) == pytest.approx(SLOPE)
    assert jax.jit(jax.grad(final))(0.2) == pytest.approx(SLOPE)


def test_a_motion_a_pose_and_a_sensor_may_close_over_traced_numbers():
    def reading(values):
        acceleration, lead, gain = values

        class Height(dc.AbstractSensor):
            def quantity(self, now):
                return gain * now["bodies.block.position.z"]

            def si_unit(self, mechanism):
                return "m"

        class Screw(dc.AbstractCustomJoint):
            def pose(self, angle):
                return (0, 0, lead * angle), (0, 0, angle)

        screw = Screw(child="block", motion=lambda time: acceleration * time**2 / 2)
        nut = dc.Mechanism(bodies=UNIT, joints={"screw": screw}, sensors={"z": Height(delay=0.5)})
        return dc.simulate(nut, [2.5], outputs=()).sensors["z"][0]

    np.testing.assert_allclose(jax.jacfwd(reading)(jnp.array([2.0, 3.0, 5.0])), [30, 20, 12])


def test_a_damping_function_that_closes_over_its_factor_is_the_published_law():
    def rebound(damping, restitution):
        law = dc.Hertz(stiffness=1e9, restitution=restitution, damping=damping)
        return travel(sliding(stops={"position": dc.Stop(upper=0.1, contact=law)}))

    closed = jax.grad(lambda value: rebound(lambda _: 1.5 * (1 - value), 0.5))(0.8)
    assert closed == pytest.approx(jax.grad(functools.partial(rebound, "hunt-crossley"))(0.8))
    assert closed < -0.01


def test_a_function_is_not_traced_again_for_new_values():
    calls = []

    def law(slip):
        calls.append(slip)
        return coulomb(0.1, slip)

    mechanism = sliding(friction=law)
    travel(mechanism)
    calls.clear()
    faster = mechanism.with_values({"joints.rail.initial.velocity": 2.0})
    assert travel(faster) == pytest.approx(2 * DURATION + 0.1 * SLOPE)
    assert not calls
