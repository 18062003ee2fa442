"""What a fit lets act on a rig beside its parts, against closed forms."""

import numpy as np
import pytest
from models import block, journal
from scipy.integrate import cumulative_trapezoid

import diffclear as dc
from diffclear.identification.rig.sensor_errors import LONGEST_DELAY, SensorErrors
from diffclear.mechanism.disturbances import UNDISTURBED, Grease, Tone, Wander, WorkingLoad

TIMES = np.linspace(0, 1, 1001)


def disturbed(mechanism, **parts):
    return mechanism.disturbed(UNDISTURBED._replace(**parts))


def test_a_wandering_speed_is_the_series_that_it_names():
    wander = Wander(0.0, 1.0, np.array([0.02, -0.01]))
    run = dc.simulate(disturbed(block(speed=3.0), wanders={"rail": wander}), TIMES)
    speed = 3 * (1 + 0.02 * np.cos(np.pi * TIMES) - 0.01 * np.cos(2 * np.pi * TIMES))
    np.testing.assert_allclose(run["joints.rail.velocity"], speed, rtol=1e-12)
    travel = cumulative_trapezoid(speed, TIMES, initial=0)
    np.testing.assert_allclose(run["joints.rail.position"], travel, atol=1e-6)
    force = 2 * np.gradient(speed, TIMES, edge_order=2)
    np.testing.assert_allclose(run["joints.rail.drive_force"], force, atol=1e-4)


def test_a_load_that_depends_on_the_position_does_the_work_of_its_integral():
    # A constant of 1 N, with 3 N times the cosine of twice the position.
    load = WorkingLoad(2.0, 1.0, np.array([1.0, 0, 3.0, 0, 0, 0, 0]))
    run = dc.simulate(disturbed(block(), loads={"rail": load}), TIMES)
    position = run["joints.rail.position"]
    energy = 2 * run["joints.rail.velocity"] ** 2 / 2
    np.testing.assert_allclose(energy, position + 1.5 * np.sin(2 * position), atol=1e-5)


def test_a_block_that_slides_freely_feels_none_of_the_floors_vibration():
    sensors = {name: dc.Accelerometer(body="block", axis=name) for name in "xy"}
    tone = Tone(5.0, np.array([2.0, 0.0, 0.0, 3.0]))
    run = dc.simulate(disturbed(block().with_values({"sensors": sensors}), tones=(tone,)), TIMES)
    angle = 10 * np.pi * TIMES
    np.testing.assert_allclose(run.sensors["x"], 0, atol=1e-12)
    np.testing.assert_allclose(run.sensors["y"], 3 * np.sin(angle), atol=1e-12)
    behind = 2 * (np.cos(angle) - 1) / (10 * np.pi) ** 2
    np.testing.assert_allclose(run["joints.rail.position"], behind, atol=1e-7)


def test_grease_stops_a_journal_as_a_linear_drag_does():
    pin = journal(dc.Hertz(stiffness=1e9, restitution=0.5))
    pin = pin.with_values({"joints.pin.initial.eccentricity_rate": (1e-4, 0.0)})
    rate = 5 / float(pin.bodies["journal"].mass)
    run = dc.simulate(disturbed(pin, greases={"pin": Grease(np.array([5.0, 0.0]))}), TIMES)
    travel = run["joints.pin.eccentricity"][:, 0] - run["joints.pin.eccentricity"][0, 0]
    np.testing.assert_allclose(travel, 1e-4 / rate * (1 - np.exp(-rate * TIMES)), atol=1e-10)


@pytest.mark.parametrize("restitution", [0.3, 0.8])
@pytest.mark.parametrize("share", [0.5, 1.0])
def test_viscous_damping_rebounds_at_the_restitution_for_the_mass_it_is_given(share, restitution):
    law = dc.Hertz(stiffness=1e9, restitution=restitution, viscous_share=share, impact_mass=2.0)
    stop = dc.Stop(upper=0.01, contact=law)
    run = dc.simulate(block(stops={"position": stop}, initial={"velocity": 1.0}), [0.0, 0.1])
    assert -run["joints.rail.velocity"][-1] == pytest.approx(restitution, abs=0.02)


def test_a_sensors_errors_are_a_delay_and_a_first_order_high_pass_filter():
    rate, corner, delay = 8 * np.pi, 3.0, 2e-4
    response = 1j * rate / (1j * rate + corner) * np.exp(-1j * rate * delay)
    recorded = (response * np.exp(1j * rate * TIMES)).real[:, None]
    errors = SensorErrors.of(TIMES, recorded, 1e-3, rate)
    coefficients = np.array([delay / (1e-3 * LONGEST_DELAY), corner / rate, 0.0])
    readings = errors.applied(np.cos(rate * TIMES)[:, None], coefficients)
    np.testing.assert_allclose(readings, recorded, atol=3e-3)
