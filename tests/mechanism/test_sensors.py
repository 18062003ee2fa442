import jax
import numpy as np
import pytest
from models import block, damped_oscillation
from scipy import signal

import diffclear as dc

TIMES = np.linspace(0, 2, 41)


def test_sensors_on_a_driven_arm_read_the_closed_forms():
    tip = {"body": "arm", "at": (0.4, 0.0)}
    mechanism = dc.Mechanism(
        bodies={"arm": dc.Body(mass=2.0, inertia=0.05, center_of_mass=(0.25, 0.0))},
        joints={
            "hinge": dc.Revolute(
                child="arm", damping=0.3, motion=dc.Sine(amplitude=1.2, frequency=0.7)
            )
        },
        gravity=(0.0, -9.81),
        sensors={
            "encoder": dc.Encoder(joint="hinge"),
            "gyro": dc.Gyro(body="arm", gain=1.1, bias=0.2),
            "height": dc.PositionSensor(direction="y", **tip),
            "speed": dc.VelocitySensor(direction="x", **tip),
            "along": dc.Accelerometer(axis="x", **tip),
            "across": dc.Accelerometer(axis="y", **tip),
            "pull": dc.LoadCell(joint="hinge", direction="-x", frame="child"),
            "motor": dc.DriveSensor(joint="hinge"),
        },
    )
    w = 2 * np.pi * 0.7
    angle, rate = 1.2 * np.sin(w * TIMES), 1.2 * w * np.cos(w * TIMES)
    sine, cosine, acceleration = np.sin(angle), np.cos(angle), -(w**2) * angle
    expected = {
        "encoder": angle,
        "gyro": 1.1 * rate + 0.2,
        "height": 0.4 * sine,
        "speed": -0.4 * rate * sine,
        "along": -0.4 * rate**2 + 9.81 * sine,
        "across": 0.4 * acceleration + 9.81 * cosine,
        "pull": 2 * (0.25 * rate**2 - 9.81 * sine),
        "motor": (0.05 + 2 * 0.25**2) * acceleration + 0.3 * rate + 2 * 9.81 * 0.25 * cosine,
    }
    run = dc.simulate(mechanism, TIMES)
    assert list(run.sensors) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(run.sensors[name], values, atol=1e-12, err_msg=name)


def shaken(sensors):
    slide = block(motion=dc.Sine(amplitude=1.0, frequency=3.0))
    return dc.Mechanism(bodies=slide.bodies, joints=slide.joints, sensors=sensors)


def test_lowpass_filters_match_scipys_analogue_butterworth():
    orders, times = (1, 2, 3, 4), np.linspace(3, 4, 21)
    sensors = {f"o{n}": dc.Encoder(joint="rail", lowpass=4.0, lowpass_order=n) for n in orders}
    run = dc.simulate(shaken(sensors), times, dc.Solver(tolerance=1e-11))
    for order, reading in zip(orders, run.sensors.values(), strict=True):
        _, (response,) = signal.freqs(*signal.butter(order, 4.0, analog=True), [3.0])
        np.testing.assert_allclose(
            reading, np.imag(response * np.exp(6j * np.pi * times)), atol=1e-6
        )


def test_a_delay_shifts_the_signal_and_has_a_gradient():
    swing = block(stiffness=18.0, initial={"position": 1.0})
    sensors = {"now": dc.Encoder(joint="rail"), "late": dc.Encoder(joint="rail", delay=0.0)}
    mechanism = dc.Mechanism(bodies=swing.bodies, joints=swing.joints, sensors=sensors)

    def read(delay):
        return dc.simulate(mechanism.with_values({"sensors.late.delay": delay}), TIMES).sensors

    with_slopes = jax.jit(lambda delay: jax.jvp(read, (delay,), (1.0,)))
    for delay in (0.12, -0.03):
        values, slopes = with_slopes(delay)
        seen = np.maximum(TIMES - delay, 0)
        np.testing.assert_allclose(values["now"], np.cos(3 * TIMES), atol=1e-5)
        np.testing.assert_allclose(values["late"], np.cos(3 * seen), atol=1e-5)
        np.testing.assert_allclose(slopes["late"], 3 * np.sin(3 * seen), atol=1e-5)
        np.testing.assert_allclose(slopes["now"], 0, atol=1e-12)


def test_a_measured_motion_gives_the_force_that_it_needs():
    times = np.linspace(0, 2, 2001)
    noise = 1e-6 * np.random.default_rng(0).standard_normal(len(times))
    recording = dc.Recording(times, {}, inputs={"travel": np.sin(3 * times) + noise})
    mechanism = block(motion=dc.Measured(column="travel", smoothing=10.0))
    with pytest.raises(dc.InputError, match="needs a recording"):
        dc.simulate(mechanism, TIMES)
    run = dc.simulate(dc.Study(mechanism, recording).mechanism, TIMES[4:-4])
    np.testing.assert_allclose(
        run["joints.rail.drive_force"], -18 * np.sin(3 * TIMES[4:-4]), atol=0.01
    )


def test_a_motion_with_corners_is_refused():
    with pytest.raises(dc.InputError, match="infinite force"):
        block(motion=dc.Table(times=[0, 1], values=[0, 1]))


def test_a_spring_between_two_bodies_rings_at_their_reduced_mass():
    spring = dc.Spring(body="a", other_body="b", stiffness=6.0, rest_length=1.0, damping=0.4)
    mechanism = dc.Mechanism(
        bodies={"a": dc.Body(mass=1, inertia=1), "b": dc.Body(mass=2, inertia=1)},
        joints={
            "a": dc.Planar(child="a"),
            "b": dc.Planar(child="b", initial={"position": (0.9, 1.2)}),
        },
        forces={"spring": spring},
    )
    run = dc.simulate(mechanism, TIMES)
    length = np.linalg.norm(run["bodies.b.position"] - run["bodies.a.position"], axis=1)
    np.testing.assert_allclose(
        length, 1 + damped_oscillation(TIMES, 6, 0.4, 0.5, mass=2 / 3), atol=1e-6
    )
