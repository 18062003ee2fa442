"""The rigid solver on the same mechanisms as the smooth one."""

import dataclasses

import jax
import numpy as np
import pytest
from models import INERTIA, MASS, ROOT, block, journal, loaded

import diffclear as dc

RIGID = dc.Solver(method="moreau", step=1e-6)


@pytest.mark.slow
def test_the_slider_crank_with_a_loose_guide_keeps_its_converged_times():
    study = dc.load(ROOT / "configs" / "loose_guide.toml")
    for step in (1e-5, 2e-6):
        run = dc.simulate(study.mechanism, study.times, dataclasses.replace(RIGID, step=step))
        touched = run.times[np.argmax(run["joints.guide.normal_force.front_upper"] > 0)]
        assert touched == pytest.approx(2.6925e-3, rel=0.005)
        turns = np.interp(2 * np.pi * np.arange(1, 4), run.sensors["crank_angle"], run.times)
        np.testing.assert_allclose(turns, [0.06834, 0.13756, 0.20766], 0.005)


def rough_journal():
    contact = dc.Hertz(stiffness=1e9, restitution=0.6, damping="hunt-crossley")
    friction = dc.TanhFriction(dynamic=0.1, slip_speed=1e-5)
    return journal(contact, velocity=(0.05, 0.0), friction=friction, gravity=(0.0, -9.81))


def test_a_journals_first_bounces_converge_on_the_rigid_ones():
    times = np.linspace(0, 0.05, 501)
    key = "joints.pin.eccentricity"
    rigid = dc.simulate(rough_journal(), times, dataclasses.replace(RIGID, step=1e-7))
    assert np.count_nonzero(rigid["joints.pin.normal_force"]) >= 3
    errors = []
    for stiffness in (1e9, 1e11, 1e13, 1e15):
        smooth = dc.simulate(
            rough_journal().with_values({"joints.pin.contact.stiffness": stiffness}), times
        )
        errors.append(np.abs(smooth[key] - rigid[key]).max() / 5e-4)
    assert np.all(np.diff(np.log(errors)) < -np.log(3)) and errors[-1] < 0.002


def test_a_journal_that_whirls_round_its_bearing_does_not_sink_into_it():
    start = {
        "initial.eccentricity": (0, -5e-4),
        "initial.eccentricity_rate.x": 0.3,
        "friction.dynamic": 0,
    }
    whirling = rough_journal().with_values({f"joints.pin.{k}": v for k, v in start.items()})
    run = dc.simulate(
        whirling.with_values({"joints.pin.contact.restitution": 0.01}),
        np.linspace(0, 0.5, 501),
        RIGID,
    )
    assert run["joints.pin.penetration"].max() < 2e-3 * 5e-4


def test_a_block_on_a_belt_has_coulombs_cycle():
    law = dc.StictionFriction(static=0.15, dynamic=0.1)
    rub = dc.Prismatic(parent="belt", child="block", friction=law)
    mechanism = dc.Mechanism(
        bodies={name: dc.Body(mass=1.0, inertia=1.0) for name in ("belt", "block")},
        joints={"drive": dc.Prismatic(child="belt", speed=0.1), "rub": rub},
        forces={"spring": dc.Spring(body="block", stiffness=2.0)},
        sensors={"pull": dc.DriveSensor(joint="drive", lowpass=100.0)},
        gravity=(0.0, -9.81),
    )
    run = dc.simulate(mechanism, np.linspace(0, 20, 20001), dataclasses.replace(RIGID, step=1e-4))
    stuck = np.asarray(run["joints.rub.velocity"] == 0)
    stretch = run["bodies.block.position.x"]
    (period,) = np.diff(run.times[1:][stuck[:-1] & ~stuck[1:]])
    assert period == pytest.approx(7.5234, rel=1e-3)
    np.testing.assert_allclose([stretch[8000:].min(), stretch.max()], [0.2353, 0.7457], atol=3e-4)
    lag = np.sqrt(2) / (2 * np.pi * 100)
    np.testing.assert_allclose(
        run.sensors["pull"][100:7000], 0.2 * (run.times[100:7000] - lag), atol=5e-7
    )


def test_friction_follows_the_reaction_and_a_jam_is_an_instant_stop():
    rail = dc.Prismatic(
        child="body",
        friction=dc.TanhFriction(dynamic=0.1),
        bearing_length=0.04,
        initial={"velocity": 1.5},
    )
    drawer = loaded(rail).with_values(
        {"bodies.body.center_of_mass": (0.0, 0.1), "forces.fx.value": -4}
    )
    run = dc.simulate(drawer, [0.1, 0.5], RIGID)
    np.testing.assert_allclose(run["joints.j.acceleration"][0], -4, 1e-6)
    for friction in (0.14, 0.19):  # Pulled along, more friction means less load.
        pulled = drawer.with_values({"joints.j.friction.dynamic": friction, "forces.fx.value": 4})
        run = dc.simulate(pulled, [0.1, 0.5], RIGID)
        np.testing.assert_allclose(run["joints.j.acceleration"], 2 / (1 + 5 * friction), 1e-6)
    # Beyond the limit, the only motion that obeys Coulomb's law is an instant stop.
    run = dc.simulate(drawer.with_values({"joints.j.friction.dynamic": 0.3}), [1e-4, 2e-4], RIGID)
    assert run.status.ok, run.status.message
    pulled_back = -2 / (1 + 5 * 0.3) * (run.times - RIGID.step)
    np.testing.assert_allclose(run["joints.j.velocity"], pulled_back, rtol=1e-3)


GRIPPING = dc.StictionFriction(static=0.6, dynamic=0.2)


def sprung_block():
    sprung = block(friction=GRIPPING, stiffness=200.0, damping=0.0, initial={"position": 0.09})
    return sprung.with_values({"gravity": (0.0, -10.0)})


@pytest.mark.parametrize("step", [1e-4, 5e-5, 5e-6, 2e-6])
def test_static_friction_catches_a_block_as_it_turns_back(step):
    run = dc.simulate(sprung_block(), [1.5], dataclasses.replace(RIGID, step=step))
    assert run.sensors["x"][0] == pytest.approx(-0.05, abs=2e-7)


def test_a_step_too_long_for_a_spring_or_a_damper_is_reported():
    for key, value in (("stiffness", 1e9), ("damping", 4.1e4)):
        stiff = sprung_block().with_values({f"joints.rail.{key}": value, "gravity.y": 0})
        run = dc.simulate(stiff, [1.5], dataclasses.replace(RIGID, step=1e-4))
        assert "Shorten solver.step" in run.status.message


def on_a_shaken_table():
    """The table's peak acceleration, 0.4 g, lies between the two limits."""
    shake = dc.Sine(amplitude=4 / (2 * np.pi) ** 2, frequency=1.0, phase=np.pi / 2)
    contact = dc.Rigid(restitution=0.5)
    return dc.Mechanism(
        bodies={name: dc.Body(mass=1.0, inertia=1.0) for name in ("table", "block")},
        joints={
            "shaker": dc.Prismatic(child="table", motion=shake),
            "float": dc.General(child="block", free=["x", "y"]),
        },
        contacts={
            "foot": dc.PointContact(
                body="block", plane_body="table", normal="y", contact=contact, friction=GRIPPING
            )
        },
        sensors={
            "late": dc.Accelerometer(body="block", axis="y", delay=1e-3),
            "slow": dc.Accelerometer(body="block", axis="y", lowpass=5.0),
        },
        gravity=(0.0, -10.0),
    )


def from_height(height):
    mechanism = on_a_shaken_table().with_values({"joints.float.initial.position.y": height})
    return dc.simulate(mechanism, np.linspace(0, 1, 101), dataclasses.replace(RIGID, step=1e-5))


def test_a_block_sticks_to_a_shaken_table_and_its_filter_starts_settled():
    run = from_height(0.0)
    assert np.ptp(run["bodies.block.position.x"] - run["bodies.table.position.x"]) < 1e-5
    np.testing.assert_allclose(run.sensors["slow"], 10.0, 1e-6)


def test_no_impact_falls_between_samples_even_with_a_delayed_sensor():
    run = from_height(0.1)
    assert run["contacts.foot.normal_force"][1:].mean() == pytest.approx(10.0)
    assert run.sensors["late"][1:].mean() == pytest.approx(10.0, rel=2e-3)


def test_a_start_deep_inside_a_plane_is_named():
    assert "contacts.foot starts deep inside" in from_height(-0.05).status.message


def test_a_ball_skids_rolls_and_keeps_to_a_lopsided_limit():
    radius = np.sqrt(2.5 * INERTIA / MASS)
    friction = dc.AnisotropicFriction(forward=0.1, backward=0.4, lateral=0.2)
    floor = dc.SphereContact(
        body="body", radius=radius, normal="z", contact=dc.Rigid(restitution=0), friction=friction
    )
    free = dc.Free(child="body", initial={"position": (0, 0, radius)})
    ball = loaded(free, contacts={"floor": floor}, gravity=(0, 0, -10))
    for velocity, along_x in (((0.3, 0.4, 0), 0.1), ((-0.3, 0.4, 0), 0.4)):
        thrown = ball.with_values({"joints.j.initial.velocity": velocity})
        run = dc.simulate(thrown, [0.0, 0.3], dataclasses.replace(RIGID, step=1e-5))
        squares = np.array([along_x, 0.2, 0]) ** 2
        steepest = squares * velocity / np.sqrt(squares @ np.square(velocity))
        np.testing.assert_allclose(run["bodies.body.acceleration"][0], -10 * steepest, atol=1e-3)
        np.testing.assert_allclose(friction.resist(velocity[:2], ()).coefficients, steepest[:2])
        np.testing.assert_allclose(
            run["bodies.body.velocity"][1], np.multiply(velocity, 5 / 7), atol=1e-6
        )


def test_backlash_runs_in_a_batch_and_has_its_gradient():
    stop = dc.Stop(backlash=0.04, contact=dc.Rigid(restitution=0.5))
    gear = loaded(
        dc.Revolute(child="body", stops={"angle": stop}, initial={"angular_velocity": 1.0})
    )

    def angle(backlash):
        mechanism = gear.with_values({"joints.j.stops.angle.backlash": backlash})
        return dc.simulate(mechanism, [0.03], RIGID)["joints.j.angle"][0]

    np.testing.assert_allclose(jax.vmap(angle)(np.array([0.04, 0.1])), [0.015, 0.03], atol=2e-6)
    # The flank is met half the backlash later, and is left at half the speed.
    assert jax.grad(angle)(0.04) == pytest.approx(0.75, rel=1e-3)
    with pytest.raises(dc.InputError, match=r"stops\.angle\.contact: a rigid contact needs"):
        dc.simulate(gear, [0.03])


def test_a_fit_refuses_the_rigid_solver():
    study = dc.load(ROOT / "configs" / "manipulator.toml", overrides={"solver.method": "moreau"})
    for use in (dc.fit, dc.Objective):
        with pytest.raises(dc.InputError, match=r"solver\.method: .* cannot fit"):
            use(study)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (dc.Hertz(stiffness=1e9, restitution=0.1, damping="flores"), 0.0694),
        (dc.Hertz(stiffness=1e9, restitution=1.0, damping="flores"), 1.0),
        (dc.KelvinVoigt(stiffness=1e8, restitution=0.3, mass=1.0), 0.3),
    ],
)
def test_the_rigid_restitution_is_the_smooth_laws_true_rebound(law, expected):
    assert law.rebound() == pytest.approx(expected, abs=1e-4)
