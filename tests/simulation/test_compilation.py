"""What the compiler is given and makes of it. Nothing here is timed."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jaxlib import xla_client
from models import CLEARANCE, ROOT, block, damped_oscillation, journal, manipulator

import diffclear as dc
from diffclear._jax.xla import compiling
from diffclear._jax.xla.kernels import HAS_LEGACY_EMITTER
from diffclear._jax.xla.options import with_our_options
from diffclear.simulation.sampling import padded_count
from diffclear.sweeps.request import prepare

TIMES = np.linspace(0, 0.1, 11)


def bounce():
    push = dc.Force(body="journal", direction="x", value=dc.Table(times=[0, 1], values=[0, 1]))
    law = dc.Hertz(stiffness=1e9, restitution=0.5)
    loose = journal(law, friction=dc.TanhFriction(dynamic=0.1))
    return dc.Mechanism(bodies=loose.bodies, joints=loose.joints, forces={"push": push})


def orbit(values, times=TIMES):
    keys = "joints.pin.clearance", "joints.pin.contact.restitution", "joints.pin.friction.dynamic"
    mechanism = bounce().with_values(dict(zip(keys, values, strict=True)))
    return dc.simulate(mechanism, times)["joints.pin.eccentricity"]


def compiled_as_for_users(function, argument):
    """The CPU program, with the optimisations that `conftest.py` turns off and later restores."""
    jax.config.update("jax_disable_most_optimizations", False)
    with jax.default_device("cpu"):
        return jax.jit(function).lower(argument).compile().as_text()


def loops_outside_kernels(text):
    """How many loops XLA's runtime must step through, calling a kernel for each operation."""
    bodies = dict(re.findall(r"^(ENTRY|%\S+) [^\n]*\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL))

    def count(name):
        lines = [line for line in bodies[name].splitlines() if "xla_cpu_small_call" not in line]
        called = {word for line in lines for word in re.findall(r"%[\w.-]+", line)} & bodies.keys()
        return sum(" while(" in line for line in lines) + sum(map(count, called))

    return count("ENTRY")


def spread(values):
    return jnp.sum(orbit(values) ** 2)


@pytest.mark.parametrize(
    ("function", "batch"),
    [
        pytest.param(orbit, (), id="run"),
        pytest.param(jax.jacfwd(orbit), (), id="jacobian"),
        pytest.param(jax.vmap(orbit), (64,), id="batch"),
        pytest.param(jax.vmap(jax.grad(spread)), (64,), id="gradients", marks=pytest.mark.slow),
    ],
)
def test_the_time_loop_compiles_to_one_cpu_kernel(function, batch):
    text = compiled_as_for_users(function, np.tile([5e-4, 0.5, 0.1], (*batch, 1)))
    assert " while(" in text
    assert loops_outside_kernels(text) == 0


@pytest.mark.slow
def test_a_large_batch_of_gradients_runs_its_time_loop_as_one_kernel(tmp_path):
    """XLA may ignore a kernel's mark if the arrays are large, which only a profile shows."""
    times = np.linspace(0, 0.01, 2048)
    gradients = jax.jit(jax.vmap(jax.jacfwd(lambda values: orbit(values, times)[-1])))
    values = np.tile([5e-4, 0.5, 0.1], (80, 1))
    with jax.default_device("cpu"):
        gradients(values).block_until_ready()
        with jax.profiler.trace(tmp_path):
            gradients(values).block_until_ready()
    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    lines = [line for plane in profile.planes for line in plane.lines]
    calls = sum("fusion" in event.name for line in lines for event in line.events)
    assert 0 < calls < len(values) * len(times)


def test_a_lapack_call_in_a_load_breaks_the_time_loop_into_many_kernels():
    def load(time):
        return jnp.linalg.cholesky(jnp.array([[2.0, time], [time, 2.0]]))[1, 1]

    def travel(times):
        pushed = block(forces={"push": dc.JointForce(joint="rail", value=load)})
        return dc.simulate(pushed, times, outputs=()).sensors["x"]

    text = compiled_as_for_users(travel, TIMES)
    assert "lapack" in text
    # That over the steps, and that over their stages. A later XLA finds that out for itself.
    assert loops_outside_kernels(text) == 2 * HAS_LEGACY_EMITTER


def gyro(clearance):
    return dc.simulate(manipulator().with_values({CLEARANCE: clearance}), TIMES).sensors[
        "arm2_rate"
    ]


def shipped(name):
    def run(duration):
        study = dc.load(ROOT / "configs" / f"{name}.toml", [])
        return dict(dc.simulate(study.mechanism, duration * TIMES, study.solver).outputs)

    return run


def summaries(clearances):
    wanted = ["peaks", "contacts", "deviation", "lyapunov"]
    job = prepare(bounce(), {"joints.pin.clearance": [1e-4]}, TIMES, summaries=wanted).job
    return jax.tree.leaves(jax.vmap(job)(clearances[:, None]))


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        pytest.param(gyro, (), id="run"),
        pytest.param(jax.jacfwd(gyro), (), id="jacobian"),
        pytest.param(jax.vmap(gyro), (64,), id="batch"),
        pytest.param(summaries, (8,), id="sweep"),
        pytest.param(shipped("four_bar"), (), id="loop"),
        pytest.param(shipped("loose_guide"), (), id="rigid"),
    ],
)
def test_it_lowers_for_cuda_with_no_call_to_the_host(function, shape):
    export = jax.export.export(jax.jit(function), platforms=["cuda"])
    text = export(jax.ShapeDtypeStruct(shape, jnp.float64)).mlir_module()
    assert "stablehlo.while" in text
    assert "callback" not in text
    assert not re.search(r"@\w*(lapack|cusolver|cublas)", text)


def python(code, **environment):
    ours = ("XLA_FLAGS", "JAX_ENABLE_X64")
    environment = {k: v for k, v in os.environ.items() if k not in ours} | environment
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )


def test_importing_after_jax_has_started_gives_float64_and_sets_no_flag():
    code = (
        "import jax, os; jax.devices(); import diffclear; diffclear.simulate; "
        "print(os.environ.get('XLA_FLAGS'), jax.numpy.ones(()).dtype)"
    )
    done = python(code)
    assert (done.stdout.split(), done.stderr) == (["None", "float64"], "")


def test_only_a_program_that_holds_a_mechanism_is_changed():
    assert compiled_as_for_users(gyro, 2e-4).startswith("HloModule diffclear_")
    assert compiled_as_for_users(lambda x: 2 * jnp.sin(x), 1.0).startswith("HloModule jit_")


def test_the_steps_of_a_users_own_rigid_equations_are_one_kernel():
    def fall(height):
        weight, floor = (lambda *_: jnp.array([-9.81])), (lambda _, position: position)
        return dc.moreau(jnp.eye(1), weight, floor, jnp.array([height]), [0.0], TIMES).position

    assert loops_outside_kernels(compiled_as_for_users(fall, 1.0)) == 0


def test_the_users_own_options_are_kept():
    options = xla_client.CompileOptions()
    options.env_option_overrides = [("xla_cpu_prefer_vector_width", 128)]
    options.executable_build_options.debug_options.xla_disable_hlo_passes = "cse"
    ours = with_our_options(options)
    assert dict(ours.env_option_overrides)["xla_cpu_prefer_vector_width"] == 128
    assert "cse," in ours.executable_build_options.debug_options.xla_disable_hlo_passes
    assert b"xla_cpu_small_while_loop_byte_threshold" in ours.SerializeAsString()


def test_another_number_of_samples_seldom_compiles_again(monkeypatch):
    spring = block(stiffness=40.0, damping=0.5, initial={"position": 0.1})
    dc.simulate(spring, np.linspace(0, 1, 300))
    monkeypatch.setattr(compiling, "_jax_compile", Mock(side_effect=AssertionError("compiled")))
    for count in (257, 400, 512):
        times = np.linspace(0, 1, count)
        run = dc.simulate(spring, times)
        np.testing.assert_array_equal(run.times, times)
        exact = damped_oscillation(times, 40.0, 0.5, 0.1)
        np.testing.assert_allclose(run.sensors["x"], exact, atol=1e-7)


@given(st.integers(1, 10**7))
def test_padding_at_most_doubles_the_samples_and_adds_little_to_many(count):
    assert count <= padded_count(count) <= max(128, min(2 * count, 2**14 + 1.25 * count))


SHARDED = """
import diffclear as dc, jax, numpy as np
spring = dc.Revolute(child="b", stiffness=1.0, initial={"angle": 1.0})
wheel = dc.Mechanism(bodies={"b": dc.Body(mass=1.0, inertia=1.0)}, joints={"j": spring})
def angle(stiffness):
    run = dc.simulate(wheel.with_values({"joints.j.stiffness": stiffness}), [1.0])
    return run["joints.j.angle"][0]
stiffnesses = np.linspace(1, 4, 32)
compiled = jax.pmap(jax.vmap(angle)).lower(stiffnesses.reshape(2, 16)).compile()
error = compiled(stiffnesses.reshape(2, 16)).ravel() - np.cos(stiffnesses**0.5)
print("xla_cpu_small_call" in compiled.as_text(), abs(error).max())
"""


@pytest.mark.slow
def test_a_batch_that_is_shared_among_devices_has_its_kernels_too(tmp_path):
    flags = "--xla_force_host_platform_device_count=2"
    has_kernels, error = python(
        SHARDED, XLA_FLAGS=flags, DIFFCLEAR_CACHE=str(tmp_path)
    ).stdout.split()
    assert has_kernels == "True"
    assert float(error) < 1e-6


FULL_OF_MAPPINGS = """
import mmap, pathlib, diffclear as dc, numpy as np
def used():
    return pathlib.Path("/proc/self/maps").read_text().count("\\n")
def run(index):
    bodies = {f"b{index}": dc.Body(mass=1.0, inertia=1.0)}
    joints = {"j": dc.Revolute(child=f"b{index}", stiffness=1.0, initial={"angle": 1.0})}
    return dc.simulate(dc.Mechanism(bodies=bodies, joints=joints), [1.0])["joints.j.angle"][0]
run(0)
before = used()
run(1)
room = 4 * (used() - before)
limit = int(pathlib.Path("/proc/sys/vm/max_map_count").read_text())
taken = [mmap.mmap(-1, 1) for _ in range(limit - used() - room)]
print(*(run(index) for index in range(2, 10)))
"""


@pytest.mark.slow
def test_a_process_outlives_linuxs_limit_on_memory_mappings():
    limit = Path("/proc/sys/vm/max_map_count")
    if not limit.exists() or int(limit.read_text()) > 2**20:
        pytest.skip("this system's limit is out of reach")
    angles = np.array(python(FULL_OF_MAPPINGS).stdout.split(), float)
    np.testing.assert_allclose(angles, [np.cos(1.0)] * 8, rtol=1e-6)


@pytest.mark.slow
def test_a_batch_of_hessians_compiles_and_has_the_closed_form():
    """In a process of its own, since the fault that it guards against is an abort."""
    code = """
import diffclear as dc, jax, numpy as np
floor = dc.PointContact(body="b", normal="y", contact=dc.Hertz(stiffness=1e14, restitution=0.7))
ball = dc.Mechanism(
    bodies={"b": dc.Body(mass=1.0, inertia=1.0)},
    joints={"j": dc.Prismatic(child="b", axis="y", initial={"position": 0.1})},
    contacts={"c": floor},
    gravity=(0.0, -9.81),
)
def height(values):
    keys = "joints.j.initial.position", "contacts.c.contact.restitution"
    trial = ball.with_values(dict(zip(keys, values)))
    return dc.simulate(trial, [0.0, 0.25], dc.Solver(tolerance=1e-10))["joints.j.position"][-1]
def rigid(values):
    fall = (2 * values[0] / 9.81) ** 0.5
    return 9.81 * (values[1] * fall - (0.25 - fall) / 2) * (0.25 - fall)
points = np.array([[0.1, 0.7], [0.11, 0.68], [0.09, 0.75], [0.1, 0.72]])
found, exact = (jax.jit(jax.vmap(jax.hessian(f)))(points) for f in (height, rigid))
print(abs(found - exact).max() / abs(exact).max())
"""
    assert float(python(code).stdout) < 1e-3


def test_help_does_not_wait_for_jax():
    code = (
        "import sys; from diffclear.cli import app; app(['--help'], standalone_mode=False); "
        "print('jax' in sys.modules, 'numpy' in sys.modules)"
    )
    assert python(code).stdout.split()[-2:] == ["False", "False"]


STIFF_GRADIENT = """
import diffclear as dc, jax
body, law = dc.Body(mass=1, inertia=0.1, center_of_mass=(0.2, 0)), dc.TanhFriction(dynamic=0.2)
hinge = dict(parent_at=(0.4, 0), bearing_radius=0.02, friction=law, initial={"angular_velocity": 1})
joints = {"a": dc.Revolute(child="a", **hinge), "b": dc.Revolute(parent="a", child="b", **hinge)}
arm = dc.Mechanism(bodies={"a": body, "b": body}, joints=joints, gravity=(0, -9.81))
def angle(friction):
    rough = arm.with_values({"joints.a.friction.dynamic": friction})
    solver = dc.Solver(method="rodas4", tolerance=1e-8)
    return dc.simulate(rough, [0.1], solver, outputs=["joints.a.angle"])["joints.a.angle"][0]
print(jax.jit(jax.grad(angle))(0.2), (angle(0.201) - angle(0.199)) / 0.002)
"""


@pytest.mark.slow
def test_a_stiff_gradient_through_friction_that_follows_the_load_compiles():
    """In a process of its own, since the fault that it guards against is a compiler that hangs."""
    done = subprocess.run(
        [sys.executable, "-c", STIFF_GRADIENT], capture_output=True, check=True, timeout=240
    )
    gradient, difference = map(float, done.stdout.split())
    assert gradient == pytest.approx(difference, rel=1e-3)
