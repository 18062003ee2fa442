"""Large mechanisms, whose repeated operations are compiled as loops."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import diffclear as dc
from diffclear._jax.rolling.evaluation import rolled
from diffclear.dynamics import compact
from diffclear.dynamics.system import System
from diffclear.mechanism.algebra import stacked, unstacked
from diffclear.simulation import equations

LOOSE = {
    "clearance": 2e-4,
    "bearing_radius": 0.01,
    "contact": dc.Hertz(stiffness=1e8, restitution=0.6),
    "friction": dc.TanhFriction(dynamic=0.1, slip_speed=1e-2),
}


def chain(links, axes="z", branching=1, **hinge):
    """Links that all differ in their numbers, on hinges whose axes take turns."""
    rng = np.random.default_rng(0)
    bodies = {}
    joints = {}
    for index in range(links):
        mass, inertia, length = rng.uniform([0.5, 0.01, 0.2], [2.0, 0.02, 0.4])
        bodies[f"b{index}"] = dc.Body(
            mass=mass,
            inertia=inertia if axes == "z" else (inertia,) * 3,
            center_of_mass=(length / 2, 0.0),
        )
        joints[f"j{index}"] = dc.Revolute(
            parent=f"b{(index - 1) // branching}" if index else "ground",
            child=f"b{index}",
            parent_at=(length, 0.0),
            axis=axes[index % len(axes)],
            initial={"angle": rng.uniform(-0.3, 0.3)},
            **hinge,
        )
    return dc.Mechanism(bodies=bodies, joints=joints, gravity=(0.0, -9.81))


def size_of(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text().count("\n")


OPERATIONS = (
    jnp.add,
    jnp.subtract,
    lambda a, b: jnp.sin(a * b),
    lambda a, b: jnp.where(a > b, a, 0.5),
)
STEPS = st.lists(
    st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 9)] * 2), min_size=1, max_size=5
)
PASSES = st.lists(
    st.tuples(STEPS, st.integers(1, 12), st.sampled_from([1, -1, 2, 5])), min_size=1, max_size=3
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(PASSES)
def test_any_program_of_repeated_passes_keeps_its_results(passes):
    weights = jnp.linspace(0.5, 1.5, 12)

    def program(vector):
        made = list(unstacked(vector))
        for steps, turns, stride in passes:
            before = list(made)
            for turn in range(turns):
                for operation, back, other in steps:
                    choices = (
                        before[(stride * turn + other) % len(before)],
                        weights[turn],
                        made[0],
                    )
                    made.append(operation(made[-1 - back], choices[other % 3]))
        return stacked(made[::-3]), made[-1]

    vector = np.linspace(-1, 1, 12)
    found = jax.jit(lambda vector: rolled(program, vector)(vector))(vector)
    for result, expected in zip(found, program(jnp.asarray(vector)), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "mechanism",
    [
        lambda: chain(9, **LOOSE),
        lambda: chain(14, branching=2, stiffness=3.0, friction_torque=0.1),
        pytest.param(lambda: chain(18, "yzx", damping=0.1), marks=pytest.mark.slow),
    ],
    ids=["loose", "tree", "spatial"],
)
def test_the_rolled_dynamics_are_the_written_ones(mechanism):
    system = System(mechanism())
    state = np.asarray(system.pack(system.initial_states.values()))
    state = state + 3e-4 * np.random.default_rng(1).standard_normal(len(state))

    @jax.jit
    def rate(mechanism, state):
        return equations.traced_once(System(mechanism), System.rate, 0.0, state)(0.0, state)

    with jax.disable_jit():
        expected = system.rate(0.0, state)
    lowered = rate.lower(system.mechanism, state)
    assert "stablehlo.while" in lowered.as_text(), "nothing was rolled"
    found = lowered.compile()(system.mechanism, state)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


def test_a_solve_grows_far_more_slowly_than_the_mechanism():
    def run(mechanism):
        return dc.simulate(mechanism, [0.0, 0.1], outputs=["joints.j0.torque"]).outputs

    assert size_of(run, chain(32)) < 1.5 * size_of(run, chain(8))


def test_a_long_chain_keeps_its_energy_and_reports_every_output():
    mechanism = chain(16)
    times = np.linspace(0, 0.5, 11)
    run = dc.simulate(mechanism, times, dc.Solver(tolerance=1e-10))
    energy = 0.0
    for name, body in mechanism.bodies.items():
        speed = run[f"bodies.{name}.velocity"]
        spin = run[f"bodies.{name}.angular_velocity"]
        energy += (body.mass * np.sum(speed**2, axis=1) + body.inertia * spin**2) / 2
        energy += body.mass * 9.81 * run[f"bodies.{name}.position.y"]
    np.testing.assert_allclose(energy, energy[0], rtol=0, atol=1e-8)
    assert list(run.outputs) == list(mechanism.outputs())
    np.testing.assert_allclose(run["bodies.b15.rotation.yx"], np.sin(run["bodies.b15.angle"]))


def closed_chain():
    mechanism = chain(8, damping=0.1)
    ends = dc.Revolute(parent="b7", child="ground", parent_at=(0.3, 0.0), child_at=(2.2, 0.0))
    return dataclasses.replace(mechanism, joints={**mechanism.joints, "end": ends})


@pytest.mark.parametrize(
    ("mechanism", "solver"),
    [
        pytest.param(lambda: chain(8, **LOOSE), {}, marks=pytest.mark.study),
        pytest.param(lambda: chain(8, **LOOSE), {"gradients": "reverse"}, marks=pytest.mark.study),
        pytest.param(closed_chain, {}, marks=pytest.mark.study),
        pytest.param(lambda: chain(8, damping=0.1), {"method": "rodas4"}, marks=pytest.mark.slow),
        pytest.param(lambda: chain(8), {"method": "moreau", "step": 1e-4}, marks=pytest.mark.slow),
    ],
    ids=["forward", "reverse", "loop", "stiff", "rigid"],
)
def test_rolling_changes_neither_a_run_nor_its_gradient(mechanism, solver, monkeypatch):
    built = mechanism()
    solver = dc.Solver(**{"tolerance": 1e-10} | solver)

    def tip(mass):
        trial = built.with_values({"bodies.b3.mass": mass})
        return dc.simulate(trial, [0.03], solver, outputs="joints.j3.angle")["joints.j3.angle"][0]

    found = jax.jit(jax.value_and_grad(tip))(1.0)
    jax.clear_caches()
    monkeypatch.setattr(compact, "MANY_JOINTS", 100)
    np.testing.assert_allclose(found, jax.jit(jax.value_and_grad(tip))(1.0), rtol=1e-4)
    jax.clear_caches()
