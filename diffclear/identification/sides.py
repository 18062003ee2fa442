"""Fitting the two sides of a machine's gears in turn, where every motor's motion is recorded.

The links then move in the same way whatever the motors' friction and rotors are. The motors'
efforts, in turn, hardly depend on the twist of the gears. So the efforts are fitted with rigid
gears, which needs no integration. The links' sensors then give the meshes alone.
"""

import dataclasses
from collections.abc import Collection, Mapping

from ..dynamics.outline import outline
from ..mechanism.joints.transmission import MESH_FIELDS
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import DriveSensor
from ..mechanism.ties import elastic_transmissions
from ..recordings.recording import Recording
from .key_parts import KeyParts
from .result import Checkpoint, Curves, Difference, FitResult, Validation
from .study import Study
from .verdict import is_sound

_SHAFT_FIELDS = (
    "friction_torque",
    "friction_speed",
    "damping",
    "drag",
    "rotor_inertia",
    "efficiency",
    "backdrive_efficiency",
)
"""The fields of a gear that belong to the motor's side."""


def effort_sensors(mechanism: Mechanism) -> list[str]:
    return [name for name, sensor in mechanism.sensors.items() if isinstance(sensor, DriveSensor)]


def is_of_links(mechanism: Mechanism, key: str) -> bool:
    """Tell whether a key is that of a mesh, or of a sensor other than an effort's."""
    parts = KeyParts.of(key)
    if parts.group == "sensors":
        return parts.owner not in effort_sensors(mechanism)
    is_gear = parts.group == "joints" and parts.owner in elastic_transmissions(mechanism.joints)
    return is_gear and parts.field in (*MESH_FIELDS, "initial")


def has_two_sides(study: Study) -> bool:
    """Tell whether each side has its sensors and parameters, and only the meshes have states."""
    mechanism = study.mechanism
    gears = elastic_transmissions(mechanism.joints).values()
    if not gears or not all(gear.is_driven() for gear in gears) or study.learned_values():
        return False
    sides = {is_of_links(mechanism, key) for key in study.parameters}
    if len(sides) < 2 or not 0 < len(effort_sensors(mechanism)) < len(mechanism.sensors):
        return False
    for recording in study.recordings:
        if recording.signals.keys() != mechanism.sensors.keys():
            return False
    return outline(_with_rigid_gears(mechanism)).is_prescribed


def _with_rigid_gears(mechanism: Mechanism) -> Mechanism:
    return mechanism.with_rigid_gears(effort_sensors(mechanism))


def motor_side(study: Study) -> Study:
    """Return the study of the motors' efforts, with rigid gears."""
    return _part_of(study, _with_rigid_gears(study.mechanism), of_links=False)


def link_side(study: Study, motors: FitResult | None = None) -> Study:
    """Return the study of the other sensors, with what any fit of the `motors` has found."""
    whole = study.mechanism
    if motors is not None and is_sound(motors.warnings):
        mechanism = motors.mechanism
    else:
        mechanism = whole.with_deformed_bodies()
    changes: dict[str, object] = {
        f"joints.{name}": dataclasses.replace(gear, **dict.fromkeys(_SHAFT_FIELDS))
        for name, gear in elastic_transmissions(whole.joints).items()
    }
    efforts = effort_sensors(whole)
    changes["sensors"] = {n: sensor for n, sensor in whole.sensors.items() if n not in efforts}
    return _part_of(study, mechanism.with_values(changes), of_links=True)


def _part_of(study: Study, mechanism: Mechanism, *, of_links: bool) -> Study:
    """Return the study of one side's `mechanism`, with only its own signals and unknowns."""

    def is_own(key: str) -> bool:
        return is_of_links(study.mechanism, key) == of_links

    uncertain = None
    if study.uncertain is not None:
        uncertain = {key: tolerance for key, tolerance in study.tolerances().items() if is_own(key)}
    return dataclasses.replace(
        study,
        mechanism=mechanism,
        recordings=[_with_signals(each, mechanism.sensors) for each in study.recordings],
        validation=[_with_signals(each, mechanism.sensors) for each in study.validation],
        parameters={key: bounds for key, bounds in study.parameters.items() if is_own(key)},
        uncertain=uncertain or None,
        exact=study.is_exact,
    )


def _with_signals(recording: Recording, names: Collection[str]) -> Recording:
    signals = {name: signal for name, signal in recording.signals.items() if name in names}
    unfiltered = recording.unfiltered
    if unfiltered is not None:
        unfiltered = _with_signals(unfiltered, names)
    return dataclasses.replace(recording, signals=signals, unfiltered=unfiltered)


def joined(study: Study, motors: FitResult, links: FitResult) -> FitResult:
    """Return the one result of both sides. An estimate is as usable as its own side's fit."""
    estimates = {**motors.parameters, **links.parameters}
    keys = list(study.parameters)
    # An estimate that one recording has for itself is named KEY[recording].
    names = sorted(estimates, key=lambda name: keys.index(name.partition("[")[0]))
    rows = {**motors.correlations, **links.correlations}
    of_meshes = {
        key: allowance
        for key, allowance in links.uncertain.items()
        if is_of_links(study.mechanism, key)
    }
    of_motors = {name: estimate.value for name, estimate in motors.parameters.items()}
    findings = dict.fromkeys((*motors.findings, *links.findings))
    differences_first = sorted(findings, key=lambda finding: not isinstance(finding, Difference))
    return dataclasses.replace(
        links,
        mechanism=_joined_mechanism(study.mechanism, motors.mechanism, links.mechanism),
        drawn=study.mechanism,
        parameters={name: estimates[name] for name in names},
        correlations=joined_correlations({name: rows[name] for name in names if name in rows}),
        uncertain={**motors.uncertain, **of_meshes},
        curves=_joined_curves(study.recordings, motors.curves, links.curves),
        held_out=_joined_curves(study.validation, motors.held_out, links.held_out),
        validation={
            name: Validation({**motors.validation[name].sensors, **fit.sensors}, fit.coverage)
            for name, fit in links.validation.items()
            if name in motors.validation
        },
        history=tuple(
            Checkpoint(misfit, share, {**of_motors, **values})
            for misfit, share, values in links.history
        ),
        sensors={**motors.sensors, **links.sensors},
        profiles={**motors.profiles, **links.profiles},
        bounds={**motors.bounds, **links.bounds},
        nominal={**motors.nominal, **links.nominal},
        bands={**motors.bands, **links.bands},
        units={**motors.units, **links.units},
        warnings=tuple(dict.fromkeys((*motors.warnings, *links.warnings))),
        findings=tuple(differences_first),
    )


def joined_correlations(rows: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """Make the `rows` of both sides a square table, with zero between one side and the other."""
    return {name: {other: row.get(other, 0.0) for other in rows} for name, row in rows.items()}


def _joined_mechanism(drawn: Mechanism, motors: Mechanism, links: Mechanism) -> Mechanism:
    """Return the links' mechanism, with the bodies, the shafts and the sensors of the motors'."""
    changes: dict[str, object] = {"bodies": motors.bodies}
    for name in elastic_transmissions(drawn.joints):
        shaft = {field: getattr(motors.joints[name], field) for field in _SHAFT_FIELDS}
        changes[f"joints.{name}"] = dataclasses.replace(links.joints[name], **shaft)
    sensors = {**motors.sensors, **links.sensors}
    changes["sensors"] = {name: sensors[name] for name in drawn.sensors}
    return links.with_values(changes)


def _joined_curves(
    recordings: Collection[Recording], motors: Mapping[str, Curves], links: Mapping[str, Curves]
) -> dict[str, Curves]:
    return {
        each.name: Curves(each, {**motors[each.name].fitted, **links[each.name].fitted}, {})
        for each in recordings
        if each.name in motors and each.name in links
    }
