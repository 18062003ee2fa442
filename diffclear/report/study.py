"""A mechanism and its data as text, as `diffclear check` describes them."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .. import _keys
from .._units import Unit, Units, display_unit
from ..identification.study import Study
from ..mechanism.beams.beam import mode_text
from ..mechanism.joints.base import AbstractJoint
from ..mechanism.joints.transmission import AbstractTransmission
from ..mechanism.mechanism import Mechanism
from ..recordings.noise import noise_level
from ..recordings.recording import Recording
from ..simulation.run import Run
from .quantities import amount, counted, span
from .text import table_lines, whole_body_text

_Rows = Iterator[tuple[str, ...]]


def _connection(joint: AbstractJoint) -> str:
    if not isinstance(joint, AbstractTransmission):
        return f"{joint.parent} -> {joint.child}"
    return " + ".join(f"{ratio:.6g} x {name}" for name, ratio in joint.tie().shares.items())


def _range(ends: Sequence[float], unit: Unit, digits: int = 6) -> str:
    return f"{span(ends, unit, digits)} {unit.symbol}".strip()


def _remark(key: str, joint: AbstractJoint, units: Units) -> str:
    """Name what a joint has beyond its ideal: its play first, and then its friction and parts."""
    remarks = []
    plays = [float(motion.play) for motion in joint.motions() if motion.play is not None]
    if isinstance(joint, AbstractTransmission) and joint.backlash is not None:
        width = float(joint.backlash)
        unit = display_unit(units, f"{key}.backlash", joint.motions()[0].kind.unit, width)
        remarks.append(f"backlash {amount(width, unit)}")
    elif plays:
        unit = display_unit(units, f"{key}.clearance", "m", typical=0.0)
        remarks.append(f"clearance {amount(plays[0], unit, 6)}")
    if mimic := getattr(joint, "mimic", None):
        remarks.append(f"mimics {mimic.joint}")
    if joint.has_friction() or getattr(joint, "friction", None):
        remarks.append("friction")
    remarks += [f"stop on {name}" for name in joint.acting_stops()]
    remarks += [name for name in ("latch", "oil", "wear") if getattr(joint, name, None) is not None]
    return ", ".join(remarks)


def describe_study(study: Study, initial: Run) -> str:
    """Write what `diffclear check` prints. `initial` is a run whose first sample is the start."""
    mechanism = study.mechanism
    shown = study.shown_units()
    sensor_units = {
        name: display_unit(shown, f"sensors.{name}", si_unit)
        for name, si_unit in mechanism.sensor_units().items()
    }
    lines = [_opening(mechanism), ""]
    lines += table_lines("Bodies", _bodies(mechanism, initial, shown))
    lines += table_lines("Joints", _joints(mechanism, initial, shown))
    lines += table_lines("Beams", _beams(mechanism, initial))
    lines += table_lines("Contacts", _contacts(mechanism))
    lines += table_lines("In contact at the start, by a depth of", _overlaps(mechanism, initial))
    lines += table_lines("Forces", ((name, force.kind) for name, force in mechanism.forces.items()))
    lines += table_lines("Sensors", _sensors(mechanism, sensor_units))
    for recording in (*study.recordings, *study.validation):
        title = f"Recording {recording.name}, {recording.times[0]:g} to {recording.times[-1]:g} s"
        lines += table_lines(title, _signals(recording, sensor_units))
        lines += table_lines("Its measured inputs", _input_ranges(mechanism, recording))
        lines += [f"Note: {note}\n" for note in recording.notes]
    lines += _unknown_lines(study, shown)
    lines += table_lines("From the model file", ((note,) for note in study.notes))
    if study.parameters and not study.recordings:
        lines += ["No recording is named: pass one to fit with --data.", ""]
    return "\n".join(lines).rstrip()


def _opening(mechanism: Mechanism) -> str:
    joints = mechanism.joints.values()
    # Each prescribed motion and each tie takes one freedom away.
    freedoms = sum(len(joint.initial_state().velocity) for joint in joints)
    freedoms -= len(mechanism.ties().driven)
    freedoms -= sum(joint.tie() is not None for joint in joints)
    if loops := len(mechanism.topology().loops):
        size = f"{counted(freedoms, 'free coordinate')} and {counted(loops, 'closed loop')}"
    else:
        size = f"{counted(freedoms, 'degree')} of freedom"
    if mechanism.meshes:
        size += f", and {counted(len(mechanism.meshes), 'beam')}"
    return f"A {'planar' if mechanism.planar else 'spatial'} mechanism with {size}."


def _bodies(mechanism: Mechanism, initial: Run, shown: Units) -> _Rows:
    for name, body in mechanism.bodies.items():
        mass = amount(float(body.mass), display_unit(shown, f"bodies.{name}.mass", "kg"))
        # Rounding and then adding zero prints what is zero but for rounding as 0, without a sign.
        position = np.round(initial[f"bodies.{name}.position"][0], 12) + 0.0
        yield name, mass, f"centre of mass at ({', '.join(f'{x:.4g}' for x in position)}) m"


def _joints(mechanism: Mechanism, initial: Run, shown: Units) -> _Rows:
    prescribed = mechanism.ties().prescribed
    for name, joint in mechanism.joints.items():
        start = ""
        if joint.effort:
            verb = "driven from" if name in prescribed else "at"
            start = f"{verb} {_initial_position(name, joint, initial)}"
        yield name, joint.kind, _connection(joint), start, _remark(f"joints.{name}", joint, shown)


def _initial_position(name: str, joint: AbstractJoint, initial: Run) -> str:
    if joint.effort == "torque":
        degrees = math.degrees(float(initial[f"joints.{name}.angle"][0]))
        return amount(round(degrees, 9), "deg")
    return amount(round(float(initial[f"joints.{name}.position"][0]), 9), "m")


def _beams(mechanism: Mechanism, initial: Run) -> _Rows:
    for body, cells, _, in_space in mechanism.meshes:
        modes = (initial[f"bodies.{body}.{name}"][0] for name in ("frequency", "loose_frequency"))
        mesh = f"{counted(cells, 'cell')}, in {'space' if in_space else 'a plane'}"
        yield body, mesh, f"first mode at {mode_text(*modes)}"


def _contacts(mechanism: Mechanism) -> _Rows:
    for name, contact in mechanism.contacts.items():
        yield name, contact.kind, f"{contact.body} on {contact.plane_body}"


def _overlaps(mechanism: Mechanism, initial: Run) -> _Rows:
    """Yield the depth of each interface that starts closed, but for the meshes of gears."""
    meshes = [f"joints.{name}" for name, joint in mechanism.joints.items() if not joint.holds_body]
    for key in mechanism.interfaces():
        depth = float(np.max(initial[f"{key}.penetration"][0]))
        if depth > 1e-9 and key not in meshes:
            yield key, amount(1e3 * depth, "mm")


def _sensors(mechanism: Mechanism, units: Mapping[str, Unit]) -> _Rows:
    for name, sensor in mechanism.sensors.items():
        yield name, getattr(sensor, "measures", sensor.kind), units[name].symbol


def _signals(recording: Recording, units: Mapping[str, Unit]) -> _Rows:
    for name, signal in recording.signals.items():
        # A filter's noise is no longer white, so it is estimated before the filter and scaled.
        noise = recording.noise_share(name) * noise_level(recording.as_recorded.signals[name])
        yield (
            name,
            f"{np.isfinite(signal).sum()} samples",
            _range((np.nanmin(signal), np.nanmax(signal)), units[name], 4),
            f"noise about {amount(noise, units[name], 2)}",
        )


def _input_ranges(mechanism: Mechanism, recording: Recording) -> _Rows:
    """Yield each input's column and its range, in which a wrong unit stands out."""
    inputs = recording.as_recorded.inputs
    columns = {signal.column: unit for signal, unit in mechanism.measured_inputs().values()}
    for column, si_unit in columns.items():
        if column in inputs:
            ends = np.nanmin(inputs[column]), np.nanmax(inputs[column])
            yield column, _range(ends, display_unit({}, "", si_unit), 4)


def _unknown_lines(study: Study, shown: Units) -> Iterator[str]:
    """Yield the tables of the parameters' bounds, and of the values that are known roughly."""
    entries = dict(_keys.entries(study.mechanism))

    def between(key: str, ends: Sequence[float]) -> str:
        return _range(ends, display_unit(shown, key, entries[key].unit, max(map(abs, ends))))

    bounded = ((key, p.bounds) for key, p in study.parameters.items() if p.bounds is not None)
    yield from table_lines("To fit", ((key, between(key, bounds)) for key, bounds in bounded))
    rough = {}
    for key, prior in study.priors().items():
        if ".deformation." not in key:
            rough[key] = between(key, (prior.lower, prior.upper))
        elif key.endswith(".0"):  # A body's deformation gets one row, from its first coordinate.
            rough[key.removesuffix(".deformation.0")] = whole_body_text(math.expm1(prior.upper))
    yield from table_lines("Known roughly", rough.items())
