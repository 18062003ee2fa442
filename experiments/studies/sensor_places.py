"""Fits simulated records from the places that `plan` ranks first and last for an accelerometer.

The records come from the separate simulator in `rigs/`, with wrong masses and stiffness. Both
places get the same noise: 1 % of the signal at the place that the drawing has.

    python -m experiments.studies.sensor_places [MACHINE ...]
"""

import dataclasses
import sys
from unittest import mock

import numpy as np

import diffclear
from experiments.rigs.draws import Draw
from experiments.rigs.engine import DT, Rig
from experiments.rigs.machines import MACHINES
from experiments.rigs.records import DRAWINGS

SEED = 1


def signal_at(machine, bodies, place):
    """Run the rig with its accelerometer moved. It numbers the drawing's bodies from 1."""
    read = Rig.accelerometer
    mount = bodies.index(place.body) + 1, place.at, np.argmax(np.abs(place.axis))
    draw = Draw(machine, "off", SEED)
    with mock.patch.object(Rig, "accelerometer", lambda rig, *_: read(rig, *mount)):
        signals, sampling = MACHINES[machine](draw)
    times = sampling.first + np.arange(round(sampling.length * sampling.rate) + 1) / sampling.rate
    return times, signals[place.sensor][np.round(times / DT).astype(int)], draw.truth["parameters"]


def margin(estimate):
    if estimate.interval is None:
        return "not determined"
    return f"±{np.ptp(estimate.interval) / 2 / estimate.value:.2%}"


for machine in sys.argv[1:] or ["fourbar", "press", "beam", "pump", "toggle", "rssr"]:
    study = diffclear.load(DRAWINGS / f"{machine}.toml", [])
    bodies = list(study.mechanism.bodies)
    key = next(key for key in study.parameters if key.endswith(".clearance"))
    places = diffclear.plan(study, progress=False).places
    print(f"{machine}: {len(places)} places", flush=True)
    if not places:
        continue
    present = next(place for place in places if place.is_present)
    noise = 0.01 * signal_at(machine, bodies, present)[1].std()
    for rank, place in (("first", places[0]), ("last", places[-1])):
        times, signal, truth = signal_at(machine, bodies, place)
        signal += np.random.default_rng(SEED).normal(0, noise, len(times))
        size = 2 if study.mechanism.planar else 3
        mount = {"body": place.body, "at": place.at[:size], "axis": "xyz"[np.argmax(place.axis)]}
        sensor = dataclasses.replace(study.mechanism.sensors[place.sensor], **mount)
        moved = study.mechanism.with_values({f"sensors.{place.sensor}": sensor})
        recording = diffclear.Recording(times, {place.sensor: signal})
        result = diffclear.fit(
            dataclasses.replace(study, mechanism=moved, recordings=recording), progress=False
        )
        fitted = result.parameters[key]
        print(
            f"  {rank}: {mount}, planned {margin(place.parameters[key])}, fitted {margin(fitted)},"
            f" error {fitted.value / truth[key] - 1:+.2%}, usable: {fitted.usable},"
            f" by {result.estimator}",
            flush=True,
        )
