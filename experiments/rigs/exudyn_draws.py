"""Random simulated rigs that differ from their drawings, and what their sensors record.

Needs the `benchmark` extra. Every rig has ordinary differences: masses and inertias within 4 %,
motors within 2 %, another contact stiffness and damping law, friction in its loose pins, and
sensors with 1 % noise, a bias of about the noise and a gain within 1 %. Most have faults too.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import signal
from scipy.interpolate import CubicSpline

from . import exudyn_mechanics as mechanics

NOISE = 0.01


class Rig(NamedTuple):
    """A simulated recording in SI units, and its answers by diffclear's keys.

    The truth under a restitution's key is the rebound ratio of a free impact.
    """

    times: np.ndarray
    signals: dict[str, np.ndarray]
    truth: dict[str, float]
    faults: tuple[str, ...]


@dataclass
class Channel:
    """A gyro on `body`, or an accelerometer whose axis is at `heading` (rad) from the body's x.

    `hum`, `drift` and `step` are in standard deviations of the noise. `clipped` is the share of
    samples beyond the range, and `delay` is in seconds.
    """

    body: str
    heading: float | None = None
    gain: float = 1.0
    delay: float = 0.0
    hum: float = 0.0
    drift: float = 0.0
    step: float = 0.0
    clipped: float = 0.0


class Drawing(NamedTuple):
    """A mechanism and its recording, with the ranges that its rigs are drawn from.

    `force` (N) is that of a typical impact. `faults` has the range of size of each mechanical
    fault that applies, after the parts that it may strike.
    """

    move: Callable
    bodies: tuple
    motors: tuple
    pins: tuple
    clearances: tuple
    stiffnesses: tuple
    force: float
    sensors: dict
    lowpass: float | None
    rate: float
    starts: tuple
    duration: float
    faults: dict


HINGES = "hinge1", "hinge2", "hinge3"
DRAWINGS = {
    "manipulator": Drawing(
        move=mechanics.manipulator,
        bodies=("arm1", "arm2"),
        motors=("shoulder", "elbow"),
        pins=("elbow",),
        clearances=(60e-6, 700e-6),
        stiffnesses=(1e9 / 8, 8e9),
        force=30.0,
        sensors={"arm1_rate": ("arm1",), "arm2_rate": ("arm2",)},
        lowpass=None,
        rate=1e3,
        starts=(0.0, 0.0),
        duration=2.0,
        faults={
            "bending": (("arm2",), 60, 200),
            "viscous": (("shoulder", "elbow"), 0.005, 0.03),
            "dry_friction": (("shoulder",), 0.005, 0.02),
            "second_play": (("shoulder",), 0.05, 0.1),
            "soft_base": (("mount",), 60, 150),
        },
    ),
    "slider_crank": Drawing(
        move=mechanics.slider_crank,
        bodies=("rod", "slider"),
        motors=(),
        pins=("wrist_pin",),
        clearances=(200e-6, 1100e-6),
        stiffnesses=(6.6102e10 / 20, 2 * 6.6102e10),
        force=1e4,
        sensors={"slider_acceleration": ("slider", 0.0)},
        lowpass=20e3,
        rate=100e3,
        starts=(0.04, 0.05),
        duration=0.12,
        faults={
            "bending": (("rod",), 3000, 6000),
            "ringing": (("slider",), 4000, 10000),
            "viscous": (("guide",), 1, 4),
            "dry_friction": (("guide",), 15, 60),
            "second_play": (("crank_pin",), 0.05, 0.1),
            "soft_base": (("frame",), 500, 1000),
            "ripple": (("shaft",), 0.004, 0.01),
        },
    ),
    "loose_chain": Drawing(
        move=mechanics.loose_chain,
        bodies=("link1", "link2", "link3"),
        motors=HINGES,
        pins=HINGES,
        clearances=(150e-6, 400e-6),
        stiffnesses=(1e9 / 8, 8e9),
        force=30.0,
        sensors={
            "link3_along": ("link3", 0.0),
            "link3_across": ("link3", np.pi / 2),
            "link3_rate": ("link3",),
            "link1_rate": ("link1",),
        },
        lowpass=1e3,
        rate=5e3,
        starts=(0.5, 0.5),
        duration=2.0,
        faults={
            "bending": (("link1", "link2"), 300, 800),
            "viscous": (HINGES, 0.01, 0.04),
            "soft_base": (("mount",), 80, 200),
        },
    ),
}
SNUG = 25e-6, 80e-6
"""The range of clearance in the pins other than the worn one, where the drawing has several."""

SENSOR_FAULTS = {
    "tilt": (2, 5),
    "clipping": (0.002, 0.01),
    "hum": (1, 3),
    "drift": (1, 4),
    "quantised": (1, 4),
    "delay": (0.5, 1.5),
}
"""The range of size of each fault that strikes one sensor."""


def fault_names(mechanism):
    """The faults that a rig of this mechanism can have."""
    return *DRAWINGS[mechanism].faults, "exponent", "clock", *SENSOR_FAULTS


def draw(mechanism: str, seed: int, *, clearance=None, faults=None) -> Rig:
    """A simulated rig of "manipulator", "slider_crank" or "loose_chain", fixed by `seed`.

    `clearance` (m) replaces the worn pin's, and 0 makes every joint ideal. `faults` replaces
    the faults drawn with some of `fault_names`, or none. Neither changes the rest of the draw.
    """
    drawing, names = DRAWINGS[mechanism], fault_names(mechanism)

    def stream(purpose):
        return np.random.default_rng([seed, zlib.crc32(f"{mechanism} {purpose}".encode())])

    if faults is None:
        rng = stream("faults")
        faults = rng.permutation(names)[: rng.choice(4, p=[0.2, 0.3, 0.3, 0.2])].tolist()
    if unknown := set(faults) - set(names):
        raise ValueError(f"{mechanism} has no fault {sorted(unknown)}. Choose from {names}.")

    rng = stream("ordinary")
    build = _ordinary_build(drawing, clearance, rng)
    channels = {
        name: Channel(*sensor, gain=rng.uniform(0.99, 1.01))
        for name, sensor in drawing.sensors.items()
    }
    first = round(rng.uniform(*drawing.starts) * drawing.rate)
    times = (first + np.arange(round(drawing.duration * drawing.rate) + 1)) / drawing.rate

    instants, described = times, []
    for fault in sorted(set(faults), key=names.index):
        if fault == "clock":
            instants = times / 1.001
            described.append("clock: 0.1 % fast")
        elif fault in SENSOR_FAULTS:
            described.append(f"{fault}: {_spoil_sensor(fault, drawing, channels, stream(fault))}")
        elif fault != "second_play" or clearance != 0:
            described.append(f"{fault}: {_spoil_build(fault, drawing, build, stream(fault))}")

    motions = drawing.move(build, times[-1])
    signals = {
        name: _acquired(
            sense(drawing, channel, motions[channel.body], instants), channel, times, stream(name)
        )
        for name, channel in channels.items()
    }
    return Rig(times, signals, _truth(mechanism, build), tuple(described))


def _log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _ordinary_build(drawing, clearance, rng):
    def factors(names, spread):
        return {name: rng.uniform(1 - spread, 1 + spread) for name in names}

    clearances = {pin: _log_uniform(rng, *SNUG) for pin in drawing.pins}
    worn, drawn = str(rng.choice(drawing.pins)), _log_uniform(rng, *drawing.clearances)
    clearances[worn] = drawn if clearance is None else clearance
    stiffness = _log_uniform(rng, *drawing.stiffnesses)
    return mechanics.Build(
        mechanics.Contact(stiffness, rng.uniform(0.55, 0.9), rng.uniform(0.03, 0.15)),
        dict.fromkeys(clearances, 0.0) if clearance == 0 else clearances,
        masses=factors(drawing.bodies, 0.04),
        inertias=factors(drawing.bodies, 0.04),
        motors=factors(drawing.motors, 0.02),
    )


def _truth(mechanism, build):
    truth, rebound = {}, mechanics.rebound_ratio(build.contact)
    for pin in DRAWINGS[mechanism].pins:
        truth[f"joints.{pin}.clearance"] = build.clearances[pin]
        if build.clearances[pin]:
            truth[f"joints.{pin}.contact.restitution"] = rebound
            if mechanism == "manipulator":
                truth[f"joints.{pin}.friction.dynamic"] = build.contact.friction
    return truth


def _spoil_build(fault, drawing, build, rng):
    """Give `build` a mechanical fault, and describe it."""
    if fault == "exponent":
        exponent, stiffness = rng.uniform(1.2, 1.5), build.contact.stiffness
        depth = (drawing.force / stiffness) ** (1 / 1.5)
        stiffness = drawing.force / depth**exponent
        build.contact = build.contact._replace(stiffness=stiffness, exponent=exponent)
        return f"{exponent:.2f}"
    parts, low, high = drawing.faults[fault]
    part, size = str(rng.choice(parts)), rng.uniform(low, high)
    match fault:
        case "bending" | "ringing":
            getattr(build, fault)[part] = size
            return f"{part} {size:.0f} Hz"
        case "soft_base":
            build.base_frequency = size
            return f"{part} {size:.0f} Hz"
        case "viscous":
            build.viscous[part] = size
            return f"{part} {size:.2g} {'N s/m' if part == 'guide' else 'N m s/rad'}"
        case "dry_friction":
            build.dry[part] = size
            return f"{part} {size:.2g} {'N' if part == 'guide' else 'N m'}"
        case "second_play":
            build.clearances[part] = size * max(build.clearances.values())
            return f"{part} {build.clearances[part] * 1e6:.0f} um"
        case "ripple":
            build.ripple = size, int(rng.integers(1, 3)), rng.uniform(0, 2 * np.pi)
            return f"{size * 100:.2f} %, {build.ripple[1]} per turn"


def _spoil_sensor(fault, drawing, channels, rng):
    """Give one of `channels` a fault, and describe it."""
    name, size = str(rng.choice(list(channels))), rng.uniform(*SENSOR_FAULTS[fault])
    channel, sign = channels[name], rng.choice([-1, 1])
    match fault:
        case "tilt":
            # An accelerometer turns in the plane of motion, and a gyro leans away from its normal.
            if channel.heading is None:
                channel.gain *= np.cos(np.radians(size))
            else:
                channel.heading += sign * np.radians(size)
            return f"{name} {size:.1f} deg"
        case "clipping":
            channel.clipped = size
            return f"{name} {size * 100:.1f} % of samples"
        case "delay":
            channel.delay = size / drawing.rate
            return f"{name} {size:.1f} samples"
        case "hum":
            channel.hum = size
        case "drift":
            channel.drift = sign * size
        case "quantised":
            channel.step = size
    return f"{name} {size:.1f} x noise"


def sense(drawing, channel, motion, instants):
    """What `channel` reads at `instants` (s) before noise, through the drawing's low-pass."""
    step = 0.05 / drawing.rate
    fine = np.arange(0, motion.times[-1] + step, step)
    if channel.heading is None:
        level = CubicSpline(motion.times, motion.rate)(fine)
    else:
        acceleration = CubicSpline(motion.times, motion.velocity)(fine, 1)
        heading = CubicSpline(motion.times, motion.angle)(fine) + channel.heading
        level = (acceleration * np.exp(-1j * heading)).real
    if drawing.lowpass:
        analogue = signal.butter(2, 2 * np.pi * drawing.lowpass, analog=True)
        numerator, denominator, _ = signal.cont2discrete(analogue, step, "foh")
        level = signal.lfilter(numerator.ravel(), denominator, level - level[0]) + level[0]
    return channel.gain * np.interp(instants - channel.delay, fine, level)


def _acquired(level, channel, times, rng):
    """`level` as it is saved: with noise, bias, 50 Hz hum and drift, then clipped and rounded."""
    noise = NOISE * level.std()
    errors = rng.normal(size=len(times)) + rng.choice([-1, 1]) * rng.uniform(0.5, 1.5)
    errors += channel.hum * np.sin(2 * np.pi * (50 * times + rng.uniform()))
    errors += channel.drift * np.linspace(0, 1, len(times))
    level = level + noise * errors
    limit = np.quantile(np.abs(level), 1 - channel.clipped)
    level, step = np.clip(level, -limit, limit), channel.step * noise
    return step * np.round(level / step) if step else level
