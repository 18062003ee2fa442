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
from .result import Checkpoint, Curves, FitResult, Validation
from .study import Study
from .verdict import is_sound

_SHAFT_FIELDS = (
    *("friction_torque", "friction_speed", "damping", "drag", "rotor_inertia"),
    *("efficiency", "backdrive_efficiency"),
)


def effort_sensors(mechanism: Mechanism) -> list[str]:
    return [name for name, sensor in mechanism.sensors.items() if isinstance(sensor, DriveSensor)]


def is_of_links(mechanism: Mechanism, key: str) -> bool:
    """Tell whether a key is that of a mesh, or of a sensor other than an effort's."""
    group, name, field, *_ = (*key.split("."), "", "")
    if group == "sensors":
        return name not in effort_sensors(mechanism)
    is_gear = group == "joints" and name in elastic_transmissions(mechanism.joints)
    return is_gear and field in (*MESH_FIELDS, "initial")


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
    is_found = motors is not None and is_sound(motors.warnings)
    mechanism = motors.mechanism if motors and is_found else whole.with_deformed_bodies()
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
    unfiltered = recording.unfiltered and _with_signals(recording.unfiltered, names)
    return dataclasses.replace(recording, signals=signals, unfiltered=unfiltered)


def joined(study: Study, motors: FitResult, links: FitResult) -> FitResult:
    """Return the one result of both sides. An estimate is as usable as its own side's fit."""
    changes: dict[str, object] = {"bodies": motors.mechanism.bodies}
    for name in elastic_transmissions(study.mechanism.joints):
        shaft = {field: getattr(motors.mechanism.joints[name], field) for field in _SHAFT_FIELDS}
        changes[f"joints.{name}"] = dataclasses.replace(links.mechanism.joints[name], **shaft)
    sensors = {**motors.mechanism.sensors, **links.mechanism.sensors}
    changes["sensors"] = {name: sensors[name] for name in study.mechanism.sensors}

    def both(field: str) -> dict:
        return {**getattr(motors, field), **getattr(links, field)}

    def in_turn(field: str) -> tuple:
        return tuple(dict.fromkeys((*getattr(motors, field), *getattr(links, field))))

    order = list(study.parameters)
    names = sorted(both("parameters"), key=lambda name: order.index(name.partition("[")[0]))
    correlations = both("correlations")
    of_meshes = {k: v for k, v in links.uncertain.items() if is_of_links(study.mechanism, k)}
    found = {name: estimate.value for name, estimate in motors.parameters.items()}
    return dataclasses.replace(
        links,
        mechanism=links.mechanism.with_values(changes),
        drawn=study.mechanism,
        parameters={name: both("parameters")[name] for name in names},
        correlations={
            a: {b: correlations[a].get(b, 0.0) for b in names if b in correlations}
            for a in names
            if a in correlations
        },
        uncertain={**motors.uncertain, **of_meshes},
        curves=_joined_curves(study.recordings, motors.curves, links.curves),
        held_out=_joined_curves(study.validation, motors.held_out, links.held_out),
        validation={
            name: Validation({**motors.validation[name].sensors, **fit.sensors}, fit.coverage)
            for name, fit in links.validation.items()
            if name in motors.validation
        },
        history=tuple(
            Checkpoint(misfit, share, {**found, **values})
            for misfit, share, values in links.history
        ),
        **{
            field: both(field)
            for field in ("sensors", "profiles", "bounds", "nominal", "bands", "units")
        },
        **{field: in_turn(field) for field in ("warnings", "differences", "omissions")},
        findings=tuple(dict.fromkeys((*in_turn("differences"), *in_turn("findings")))),
    )


def _joined_curves(
    recordings: Collection[Recording], motors: Mapping[str, Curves], links: Mapping[str, Curves]
) -> dict[str, Curves]:
    return {
        each.name: Curves(each, {**motors[each.name].fitted, **links[each.name].fitted}, {})
        for each in recordings
        if each.name in motors and each.name in links
    }
