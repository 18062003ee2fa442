"""Mechanisms whose sensors read given columns."""

from models import ROOT

import diffclear as dc

RECORDINGS = ROOT / "tests" / "data" / "recordings"
MEASURES = {
    "m": "rail.position",
    "m/s": "rail.velocity",
    "m/s^2": "rail.acceleration",
    "rad/s": "axle.angular_velocity",
}


def rig(columns, **options):
    """A sensor for each of the `columns`, by its SI unit. The `options` are for every sensor."""
    sensors = {
        f"s{index}": dc.Sensor(measures=f"joints.{MEASURES[unit]}", column=name, **options)
        for index, (name, unit) in enumerate(columns.items())
    }
    return dc.Mechanism(
        bodies={name: dc.Body(mass=1.0, inertia=1.0) for name in ("block", "wheel")},
        joints={"rail": dc.Prismatic(child="block"), "axle": dc.Revolute(child="wheel")},
        sensors=sensors,
    )


def signals(source, columns, sensor=None, /, **options):
    """The times, and then the signal of each of the `columns`."""
    recording = dc.read_recording(source, rig(columns, **sensor or {}), **options)
    return [recording.times, *(recording.signals[f"s{i}"] for i in range(len(columns)))]


def saved(folder, text, name="run.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name
