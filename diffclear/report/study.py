"""A mechanism and its data as text, as `diffclear check` describes them."""

import math
from collections.abc import Iterator, Sequence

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


def _connection(joint: AbstractJoint) -> str:
    if not isinstance(joint, AbstractTransmission):
        return f"{joint.parent} -> {joint.child}"
    return " + ".join(f"{ratio:.6g} x {name}" for name, ratio in joint.tie().shares.items())


def _range(ends: Sequence[float], unit: Unit, digits: int = 6) -> str:
    return f"{span(ends, unit, digits)} {unit.symbol}".strip()


def _remark(key: str, joint: AbstractJoint, units: Units) -> str:
    play = [float(m.play) for m in joint.motions() if m.play is not None]
    unit = display_unit(units, f"{key}.clearance", "m", typical=0.0)
    remarks = [f"clearance {amount(play[0], unit, 6)}"] if play else []
    if isinstance(joint, AbstractTransmission) and joint.backlash is not None:
        width = float(joint.backlash)
        unit = display_unit(units, f"{key}.backlash", joint.motions()[0].kind.unit, width)
        remarks, play = [f"backlash {amount(width, unit)}"], []
    remarks += [f"mimics {mimic.joint}"] if (mimic := getattr(joint, "mimic", None)) else []
    remarks += ["friction"] if joint.has_friction() or getattr(joint, "friction", None) else []
    remarks += [f"stop on {name}" for name in joint.acting_stops()]
    remarks += [name for name in ("latch", "oil", "wear") if getattr(joint, name, None) is not None]
    return ", ".join(remarks)


def _beams(mechanism: Mechanism, initial: Run) -> Iterator[tuple[str, ...]]:
    for body, cells, _, in_space in mechanism.meshes:
        modes = (initial[f"bodies.{body}.{name}"][0] for name in ("frequency", "loose_frequency"))
        mesh = f"{counted(cells, 'cell')}, in {'space' if in_space else 'a plane'}"
        yield body, mesh, f"first mode at {mode_text(*modes)}"


def describe_study(study: Study, initial: Run) -> str:
    """Write what `diffclear check` prints. `initial` is a run whose first sample is the start."""
    mechanism, shown = study.mechanism, study.shown_units()
    joints, loops = mechanism.joints.values(), len(mechanism.topology().loops)
    ties = mechanism.ties()
    freedoms = sum(len(joint.initial_state().velocity) for joint in joints) - len(ties.driven)
    freedoms -= sum(joint.tie() is not None for joint in joints)
    kind = "planar" if mechanism.planar else "spatial"
    size = f"{counted(freedoms, 'degree')} of freedom"
    if loops:
        size = f"{counted(freedoms, 'free coordinate')} and {counted(loops, 'closed loop')}"
    size += f", and {counted(len(mechanism.meshes), 'beam')}" if mechanism.meshes else ""
    lines = [f"A {kind} mechanism with {size}.", ""]

    def start(name: str) -> str:
        joint = mechanism.joints[name]
        if not joint.effort:
            return ""
        turns = joint.effort == "torque"
        value = float(initial[f"joints.{name}.{'angle' if turns else 'position'}"][0])
        value = round(math.degrees(value) if turns else value, 9) + 0.0
        verb = "driven from" if name in ties.prescribed else "at"
        return f"{verb} {amount(value, 'deg' if turns else 'm')}"

    def place(body: str) -> str:
        position = np.round(initial[f"bodies.{body}.position"][0], 12) + 0.0
        return f"centre of mass at ({', '.join(f'{x:.4g}' for x in position)}) m"

    def mass(body: str) -> str:
        unit = display_unit(shown, f"bodies.{body}.mass", "kg")
        return amount(float(mechanism.bodies[body].mass), unit)

    lines += table_lines("Bodies", ((name, mass(name), place(name)) for name in mechanism.bodies))
    lines += table_lines(
        "Joints",
        (
            (n, j.kind, _connection(j), start(n), _remark(f"joints.{n}", j, shown))
            for n, j in mechanism.joints.items()
        ),
    )
    lines += table_lines("Beams", _beams(mechanism, initial))
    contacts = mechanism.contacts.items()
    lines += table_lines(
        "Contacts", ((n, c.kind, f"{c.body} on {c.plane_body}") for n, c in contacts)
    )
    depths = {
        key: float(np.max(initial[f"{key}.penetration"][0])) for key in mechanism.interfaces()
    }
    meshes = [f"joints.{name}" for name, joint in mechanism.joints.items() if not joint.holds_body]
    deep = {key: depth for key, depth in depths.items() if depth > 1e-9 and key not in meshes}
    overlaps = ((key, amount(1e3 * depth, "mm")) for key, depth in deep.items())
    lines += table_lines("Overlapping at the start", overlaps)
    lines += table_lines("Forces", ((name, force.kind) for name, force in mechanism.forces.items()))
    units = {
        name: display_unit(shown, f"sensors.{name}", si_unit)
        for name, si_unit in mechanism.sensor_units().items()
    }
    lines += table_lines(
        "Sensors",
        (
            (n, getattr(s, "measures", s.kind), units[n].symbol)
            for n, s in mechanism.sensors.items()
        ),
    )
    for recording in (*study.recordings, *study.validation):
        times = f"{recording.times[0]:g} to {recording.times[-1]:g} s"
        lines += table_lines(
            f"Recording {recording.name}, {times}",
            (
                (
                    name,
                    f"{np.isfinite(signal).sum()} samples",
                    _range((np.nanmin(signal), np.nanmax(signal)), units[name], 4),
                    f"noise about {amount(_noise(recording, name), units[name], 2)}",
                )
                for name, signal in recording.signals.items()
            ),
        )
        lines += table_lines("Its measured inputs", _input_ranges(mechanism, recording))
        lines += [f"Note: {note}\n" for note in recording.notes]
    entries = dict(_keys.entries(mechanism))

    def between(key: str, ends: Sequence[float]) -> str:
        return _range(ends, display_unit(shown, key, entries[key].unit, max(map(abs, ends))))

    bounded = ((key, p.bounds) for key, p in study.parameters.items() if p.bounds is not None)
    lines += table_lines("To fit", ((key, between(key, bounds)) for key, bounds in bounded))
    rough = {}
    for key, prior in study.priors().items():
        if ".deformation." not in key:
            rough[key] = between(key, (prior.lower, prior.upper))
        elif key.endswith(".0"):
            rough[key.removesuffix(".deformation.0")] = whole_body_text(math.expm1(prior.upper))
    lines += table_lines("Known roughly", rough.items())
    lines += table_lines("From the model file", ((note,) for note in study.notes))
    if study.parameters and not study.recordings:
        lines += ["No recording is named: pass one to fit with --data.", ""]
    return "\n".join(lines).rstrip()


def _input_ranges(mechanism: Mechanism, recording: Recording) -> Iterator[tuple[str, str]]:
    """Yield each input's column and its range, in which a wrong unit stands out."""
    inputs = (recording.unfiltered or recording).inputs
    columns = {signal.column: unit for signal, unit in mechanism.measured_inputs().values()}
    for column in filter(inputs.__contains__, columns):
        ends = np.nanmin(inputs[column]), np.nanmax(inputs[column])
        yield column, _range(ends, display_unit({}, "", columns[column]), 4)


def _noise(recording: Recording, name: str) -> float:
    return recording.noise_share(name) * noise_level(
        (recording.unfiltered or recording).signals[name]
    )
