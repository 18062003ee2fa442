"""`Rig`: all that may differ from the drawing, as one model whose faults can be zero."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ... import _keys
from ..._fields import Role
from ...dynamics.bending import lowered
from ...dynamics.drivetrain import with_dependent_coordinates
from ...dynamics.outline import outline
from ...mechanism.body import GROUND
from ...mechanism.carried import carried_by_joints
from ...mechanism.cycle import rhythms
from ...mechanism.disturbances import Disturbances, Grease, Tone, Wander, WorkingLoad
from ...mechanism.joints.axis import AbstractAxisJoint
from ...mechanism.joints.journal import Journal
from ...mechanism.measured import Measured
from ...mechanism.mechanism import Mechanism
from ...mechanism.sensors import Accelerometer
from ...mechanism.topology import coupled_joints
from ...recordings.recording import Recording
from ..key_parts import KeyParts
from ..parameters import Effect
from ..priors import Prior
from ..study import Study
from .allowances import Tolerances
from .kinds import FaultKind
from .timing import is_retimed, timing_priors

_WAVES = 8
"""A drive's pace may wander in so many half waves along a recording."""

_WANDER = 0.05
"""The largest amplitude of each of those, as a share of the pace."""

_LOAD = 12.0
"""An unknown load may be so many times the effort that accelerates its joint."""

_LOAD_TERMS = 40
"""The number of terms that all the unknown loads share."""

_LOAD_HARMONICS = 6
"""The most harmonics in one load."""

_GREASE = (30.0, 300.0)
"""The most drag and squeezing, in units of the journal's mass times the main angular frequency."""

_TONES = 3
"""The floor may vibrate at so many frequencies."""

_SHAKING = 10.0
"""The largest acceleration (m/s^2) at each of those."""


class Rig(NamedTuple):
    """The unknowns that a fit adds to a study's own. By default there are none."""

    additions: Mapping[str, object] = {}
    """The values that the drawing leaves out, by key."""
    priors: Mapping[str, Prior] = {}
    faults: Mapping[str, FaultKind] = {}
    """The fault that each of some `priors` stands for."""
    held: tuple[str, ...] = ()
    """The keys of the `priors` that hold their values, unless they are found to be faults."""
    disturbances: Disturbances | None = None
    """The disturbances, each at its largest. The sensors then have errors too."""
    rate: float = 1.0
    """The main angular frequency (rad/s) of the motion."""
    cycle: float = 0.0
    """For a machine that was already running, the time (s) in which it repeats. Otherwise 0."""
    is_timed: bool = False
    """Whether a speed and a phase that were found from a recording are fitted further."""

    @classmethod
    def toleranced(cls, study: Study) -> "Rig":
        """Allow the ordinary tolerances, unless the study says that its model is exact."""
        slowest = min((rhythm.hertz for rhythm in rhythms(study.mechanism)), default=0.0)
        rate = 2 * np.pi * slowest or _main_rate(study)
        if study.is_exact:
            return cls(rate=rate, is_timed=is_retimed(study.recordings))
        tolerances = Tolerances(study, rate)
        allowed = list(tolerances)
        priors = {key: prior for key, prior, *_ in allowed}
        faults = {key: fault for key, _, fault, _ in allowed if fault is not None}
        held = tuple(each.key for each in allowed if each.is_held)
        return cls(tolerances.additions, priors, faults, held, rate=rate, is_timed=True)

    @classmethod
    def disturbed(cls, study: Study) -> "Rig":
        """Allow the disturbances too, and let a machine that was already running settle first."""
        rig = cls.toleranced(study)
        if study.is_running:
            duration = min(float(np.ptp(recording.times)) for recording in study.recordings)
            rig = rig._replace(cycle=min(2 * np.pi / rig.rate, duration))
        return rig if study.is_exact else rig._replace(disturbances=_disturbances(study, rig.rate))

    @property
    def are_loads_sized(self) -> bool:
        """Whether `sized_loads` has given the unknown loads, if there are any, their sizes."""
        loads = self.disturbances.loads.values() if self.disturbances else ()
        return all(any(load.coefficients) for load in loads)

    def timing_priors(self, study: Study, recording: Recording) -> dict[str, Prior]:
        """Return the priors that one recording has for itself, in place of any shared ones."""
        return timing_priors(study.mechanism, recording) if self.is_timed else {}

    def effects(self, sensors: Mapping[str, object]) -> Iterator[Effect]:
        """Yield the unknowns that have no keys, in the order that a `ForwardModel` reads them."""
        if (disturbances := self.disturbances) is not None:
            for name in sorted(disturbances.wanders):
                yield Effect(FaultKind.WANDER, name, _WAVES, per_recording=True)
            for name in sorted(disturbances.loads):
                yield Effect(FaultKind.LOAD, name, len(disturbances.loads[name].coefficients))
            for name in sorted(disturbances.greases):
                yield Effect(FaultKind.GREASE, name, len(_GREASE), signed=False)
            for index, tone in enumerate(disturbances.tones):
                yield Effect(FaultKind.TONE, str(index), len(tone.coefficients), per_recording=True)
            for name in sensors:
                yield Effect(FaultKind.DELAY, name, 1)
                yield Effect(FaultKind.DRIFT, name, 2, per_recording=True)
        if self.cycle:
            yield Effect(FaultKind.RUN_IN, "", 1, signed=False, per_recording=True)


def _main_rate(study: Study) -> float:
    """Return the lowest angular frequency (rad/s) at which the first recording's spectra peak."""
    recording = study.recordings[0]
    peaks = []
    for signal in recording.signals.values():
        spectrum = np.abs(np.fft.rfft(np.nan_to_num(signal - np.nanmean(signal))))
        peaks.append(1 + np.argmax(spectrum[1:]))
    return float(2 * np.pi * min(peaks) / np.ptp(recording.times))


def _disturbances(study: Study, rate: float) -> Disturbances:
    """Return the disturbances that a study's rig could have.

    What depends on a recording or a run is filled in later: spans, loads' sizes and frequencies.
    """
    mechanism = study.mechanism
    zero = np.float64(0.0)
    one = np.float64(1.0)
    wanders = {}
    greases = {}
    for name, joint in mechanism.joints.items():
        motion = getattr(joint, "motion", None)
        if joint.steady_speed() or (callable(motion) and not isinstance(motion, Measured)):
            wanders[name] = Wander(zero, one, np.full(_WAVES, _WANDER))
        if isinstance(joint, Journal) and joint.is_loose() and not joint.floats():
            ends = (mechanism.bodies.get(body) for body in (joint.parent, joint.child))
            mass = min(float(body.mass) for body in ends if body is not None)
            greases[name] = Grease(np.array(_GREASE) * mass * rate)

    loaded = _loaded_joints(study)
    harmonics = np.clip((_LOAD_TERMS // max(len(loaded), 1) - 2) // 4, 0, _LOAD_HARMONICS)
    loads = dict.fromkeys(loaded, WorkingLoad(one, one, np.zeros(3 + 4 * harmonics)))

    feels_the_floor = any(isinstance(s, Accelerometer) for s in mechanism.sensors.values())
    tone = Tone(zero, np.full(4 if mechanism.planar else 6, _SHAKING))
    tones = (tone,) * _TONES if feels_the_floor else ()
    return Disturbances(wanders, loads, greases, tones)


def _loaded_joints(study: Study) -> list[str]:
    """Name the joints that may bear a load which the drawing lacks.

    A joint is left out if the study fits more of it than its play, since a load could pass for
    that. A loop has few freedoms, so its joints to the ground stand for the rest.
    """
    mechanism = study.mechanism
    joints = mechanism.joints
    prescribed = mechanism.ties().prescribed
    entries = dict(_keys.entries(mechanism))
    fitted = set()
    for key in study.parameters:
        is_play = key in entries and entries[key].spec.role is Role.PLAY
        if key.startswith("joints.") and not is_play:
            fitted.add(KeyParts.of(key).owner)
    free = [
        name
        for name, joint in joints.items()
        if isinstance(joint, AbstractAxisJoint) and name not in prescribed
    ]
    for loop in coupled_joints(mechanism.topology(), joints):
        grounded = {n for n in loop if n in free and GROUND in (joints[n].parent, joints[n].child)}
        kept = grounded or {name for name in loop if joints[name].play() is not None}
        free = [name for name in free if name in kept or name not in loop]
    return [name for name in free if name not in fitted]


def sized_loads(
    loads: Mapping[str, WorkingLoad], mechanism: Mechanism, states: np.ndarray
) -> dict[str, WorkingLoad]:
    """Return the `loads`, made to suit the travel and the efforts of a run with these `states`."""
    pieces = lowered(mechanism)
    joints = pieces.joints
    states = states[np.isfinite(states).all(axis=1)]
    coordinates, _ = outline(mechanism).layout.unpack(states.T)
    by_joint = with_dependent_coordinates(joints, pieces.ties(), coordinates)
    carried = carried_by_joints(mechanism)
    sized = {}
    for name, load in loads.items():
        position = np.asarray(by_joint[name].position[-1])
        travel = np.ptp(position) + 1e-12
        speed = np.sqrt(np.mean(np.asarray(by_joint[name].velocity[-1]) ** 2)) + 1e-12
        # The series is a third longer than the travel, so that the load may differ at its ends.
        wavenumber = 1.5 * np.pi / travel
        if joints[name].effort == "torque":
            wavenumber = max(wavenumber, 1.0)
        effort = float(carried[name].along(joints[name].effort)) * speed**2 * wavenumber
        largest = np.full(len(load.coefficients), _LOAD * effort)
        sized[name] = WorkingLoad(np.float64(wavenumber), np.float64(speed), largest)
    return sized
