"""The ordinary tolerances of a rig's values, which every fit allows.

Each range holds 95 % of a normal prior. They are those of careful workshop practice and of
catalogue sensors, and scale with the model's own values and with the recording.

A tolerance that is a plain factor is declared with its field, as a `tolerance_factor`. This file
has those that depend on more than the field's own value.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ... import _keys
from ..._errors import InputError, located
from ..._fields import Axis
from ..._part import Part
from ...laws.contact import AbstractContact, AbstractHysteresisContact
from ...laws.friction import AbstractFriction
from ...mechanism.algebra import as_numpy, direction, norm, vector
from ...mechanism.body import Body
from ...mechanism.carried import carried_by_joints, contact_masses
from ...mechanism.joints.axis import AbstractAxisJoint
from ...mechanism.joints.base import AbstractJoint
from ...mechanism.joints.hinge import AbstractHinge
from ...mechanism.joints.transmission import AbstractTransmission
from ...mechanism.mechanism import Mechanism
from ...mechanism.sensors import AbstractBodySensor, AbstractSensor, Accelerometer, Encoder, Gyro
from ...mechanism.signals import Sine
from ..priors import Prior, factors_of, prior_about, prior_between
from ..study import Study
from .inertias import deformation_priors, uncertain_bodies
from .kinds import FaultKind
from .timing import CLOCK, PHASE

_BODY_TERMS = 20
"""The freedoms that all the bodies in space share. The first of each is its density."""
_RESTITUTION = 0.3
"""How far a coefficient of restitution may be from the model's."""
_IMPACT_MASS = 10.0
"""The factor within which the mass that an impact stops is known. It varies with the pose."""
_MESH_DAMPING = 3.0
"""A gear's flanks may have up to so many times the model's damping."""
_HYSTERESIS = 0.05
"""A rated gear to which the model gives no hysteresis may have this share of its rating."""
_HYSTERESIS_GROWTH = 0.2
"""It may also have this share of its load."""
_FRICTION = 0.15
"""The largest coefficient of friction in a joint with play to which the model gives none."""
_LOSS_FACTOR = 0.1
"""A hinge that has no losses in the model may have this share of its inertia's, as viscosity."""
_RIPPLE = 0.01
"""A steady drive's speed may ripple by this share, in each of `_HARMONICS` of its turn."""
_HARMONICS = 3
_PHASE_AT_ORIGIN = 0.3
"""The most (rad) by which an error of pace may have turned a phase, before a record begins."""
_GAIN = 0.02
"""The share by which the gain of a sensor, or of a measured force, may be off."""
_BIAS = 0.03
"""A sensor's bias may be this share of its signal's standard deviation."""
_TILT = 0.06
"""The angle (rad) by which a sensor's axis may be tilted."""
_PLACE = 0.05
"""A sensor may be out of its place by this share of its body's size."""


class Allowed(NamedTuple):
    """The `prior` of the value with this `key`, and the fault that it stands for, if any.

    A fault's value stays at the prior's centre, or for an offset within its range, unless the data
    call for more.
    """

    key: str
    prior: Prior
    fault: FaultKind | None = None
    is_held: bool = False
    """Whether it starts out held at its centre."""


class Tolerances:
    """The priors of all that is commonly wrong in a study's mechanism.

    `additions` are the values that the drawing leaves out, sized to have no effect. `rate` is the
    main angular frequency (rad/s) of the motion.
    """

    def __init__(self, study: Study, rate: float) -> None:
        self._study = study
        self._rate = rate
        self._whole = _whole_bodies(study)
        self.additions = dict(_additions(study.mechanism))
        for name in self._whole:
            self.additions[f"bodies.{name}"] = study.mechanism.bodies[name].deformable()
        self._mechanism = study.mechanism.with_values(self.additions)
        self._values = self._mechanism.values()

    def __iter__(self) -> Iterator[Allowed]:
        """Yield the tolerance of each value that the study neither fits nor calls uncertain."""
        stated = {*self._study.parameters, *self._study.priors()}
        for allowed in itertools.chain(
            self._of_whole_bodies(),
            self._of_parts(),
            self._of_joints(),
            self._of_measured_forces(),
            self._of_sensors(),
        ):
            if allowed.key not in stated:
                yield allowed

    def _about(self, key: str, margin: float, default: float = 0.0) -> Allowed:
        return Allowed(key, prior_about(float(self._values.get(key, default)), margin))

    def _of_whole_bodies(self) -> Iterator[Allowed]:
        if not self._whole:
            return
        free_terms = max(_BODY_TERMS // len(self._whole), 1)
        for name, factor in self._whole.items():
            for index, (key, prior) in enumerate(deformation_priors({name: factor})):
                yield Allowed(key, prior, is_held=index >= free_terms)

    def _of_parts(self) -> Iterator[Allowed]:
        for prefix, part, _ in _keys.walk(self._mechanism):
            if not isinstance(part, Part):
                continue
            if isinstance(part, Body) and part.deformation is not None:
                continue  # It is uncertain as a whole.
            priors = itertools.chain(_by_factors(part), _of_contact(part), _of_friction(part))
            for field, prior in priors:
                # The moments of a tensor could become impossible, if varied one by one.
                if self._mechanism.planar or not field.startswith("inertia."):
                    yield Allowed(f"{prefix}.{field}", prior)
            if isinstance(part, Sine):
                yield from self._clock(f"{prefix}.frequency", 2 * np.pi)

    def _clock(self, key: str, radians: float) -> Iterator[Allowed]:
        """Yield the tolerance of a pace, each unit of which turns a phase by `radians` a second."""
        pace = abs(float(self._values[key]))
        if pace == 0:
            return
        margin = CLOCK * pace
        # Phases count from time zero, so a record that begins much later allows a smaller error.
        began = max(abs(recording.origin) for recording in self._study.recordings)
        if began > 0:
            margin = min(margin, _PHASE_AT_ORIGIN / radians / began)
        yield self._about(key, margin)

    def _of_joints(self) -> Iterator[Allowed]:
        """Yield the tolerances of the drives, and of the losses that the drawing leaves out."""
        carried = carried_by_joints(self._mechanism)
        for name, joint in self._mechanism.joints.items():
            if not isinstance(joint, AbstractAxisJoint):
                continue
            prefix = f"joints.{name}"
            yield from self._of_drive(prefix, joint)
            if isinstance(joint, AbstractTransmission):
                yield from self._of_mesh(prefix, joint)
            if self._is_lossless(name, joint) and carried[name].moment != 0:
                prior = _up_to(_LOSS_FACTOR * self._rate * float(carried[name].moment))
                yield Allowed(f"{prefix}.damping", prior, FaultKind.VISCOSITY, is_held=True)

    def _of_drive(self, prefix: str, joint: AbstractAxisJoint) -> Iterator[Allowed]:
        if isinstance(joint.motion, Sine):
            yield self._about(f"{prefix}.motion.phase", PHASE)
        # `_additions` has given a ripple to every hinge that turns at a steady speed.
        if isinstance(joint, AbstractHinge) and joint.ripple is not None:
            yield from self._clock(f"{prefix}.speed", 1.0)
            yield self._about(f"{prefix}.initial.angle", PHASE)
            for index in range(len(joint.ripple)):
                ripple = self._about(f"{prefix}.ripple.{index}", _RIPPLE)
                yield ripple._replace(fault=FaultKind.RIPPLE, is_held=True)

    def _of_mesh(self, prefix: str, gear: AbstractTransmission) -> Iterator[Allowed]:
        if gear.mesh_dissipation == 0:
            yield Allowed(f"{prefix}.mesh_dissipation", _up_to(self._dissipation(prefix)))
        yield from _of_hysteresis(prefix, gear)
        if gear.mesh_damping:
            # It may be nothing, if all of the flanks' damping grows with their load.
            damping = float(gear.mesh_damping)
            prior = _up_to(_MESH_DAMPING * damping)._replace(centre=damping)
            yield Allowed(f"{prefix}.mesh_damping", prior)

    def _of_measured_forces(self) -> Iterator[Allowed]:
        for key, (signal, _) in self._mechanism.measured_inputs().items():
            if key.startswith("forces.") and signal.gain:
                yield self._about(f"{key}.gain", _GAIN * abs(float(signal.gain)))

    def _dissipation(self, gear: str) -> float:
        """Return the dissipation that doubles a flank's force as the play is crossed in a cycle."""
        key = f"{gear}.backlash"
        parameter = self._study.parameters.get(key)
        widest = parameter.bounds[1] if parameter and parameter.bounds else float(self._values[key])
        if widest == 0:
            return 1.0  # There is no play to take a speed from.
        return 2 * np.pi / (self._rate * widest)

    def _is_lossless(self, name: str, joint: AbstractAxisJoint) -> bool:
        """Whether a hinge turns freely, and neither the model nor the fit gives it any loss."""
        fields = ("damping", "drag", "friction", "friction_torque")
        is_given = any(getattr(joint, field, None) is not None for field in fields)
        is_fitted = any(f"joints.{name}.{field}" in self._study.parameters for field in fields)
        is_hinge = isinstance(joint, AbstractHinge) and joint.holds_body
        is_prescribed = name in self._mechanism.ties().prescribed
        return is_hinge and not (is_given or is_fitted or is_prescribed)

    def _of_sensors(self) -> Iterator[Allowed]:
        for name, sensor in self._mechanism.sensors.items():
            prefix = f"sensors.{name}"
            yield from self._of_bias(prefix, sensor, self._study.signal(name))
            if not isinstance(sensor, Encoder):  # It counts lines, and has no gain to be wrong.
                gain = 1.0 if sensor.gain is None else abs(float(sensor.gain))
                yield self._about(f"{prefix}.gain", _GAIN * gain, default=1.0)
            if isinstance(sensor, Accelerometer | Gyro):
                yield from self._of_mounting(prefix, sensor)

    def _of_bias(
        self, prefix: str, sensor: AbstractSensor, signal: np.ndarray
    ) -> Iterator[Allowed]:
        spread = float(np.std(signal))
        if spread > 0:
            bias = self._about(f"{prefix}.bias", _BIAS * spread)
            # An offset can be as large as the signal, and a filter can take gravity out.
            most = 2 * float(np.abs(signal).max())
            if isinstance(sensor, Accelerometer):
                most += float(norm(vector(self._mechanism.gravity)))
            limits = bias.prior.centre - most, bias.prior.centre + most
            yield Allowed(bias.key, bias.prior._replace(limits=limits), FaultKind.OFFSET)

    def _of_mounting(self, prefix: str, sensor: Accelerometer | Gyro) -> Iterator[Allowed]:
        mechanism = self._mechanism
        if _can_tilt(sensor, mechanism):
            axis = np.array(sensor.axis)
            # The axis has no length of its own, so its largest component stays as it is.
            for index in np.argsort(np.abs(axis))[:-1]:
                yield self._about(f"{prefix}.axis.{'xyz'[index]}", _TILT * math.hypot(*axis))
        if isinstance(sensor, Accelerometer):
            size = _size_of_body(sensor, mechanism)
            if size > 0:
                for component in "xy" if mechanism.planar else "xyz":
                    yield self._about(f"{prefix}.at.{component}", _PLACE * size)


def _of_hysteresis(prefix: str, gear: AbstractTransmission) -> Iterator[Allowed]:
    """Yield the hysteresis that a rated gear may have, which would otherwise pass for play."""
    if gear.rating is not None and gear.hysteresis == 0 and gear.hysteresis_growth == 0:
        most = {"hysteresis": _HYSTERESIS * gear.rating, "hysteresis_growth": _HYSTERESIS_GROWTH}
        for field, size in most.items():
            yield Allowed(
                f"{prefix}.{field}", _up_to(float(size)), FaultKind.HYSTERESIS, is_held=True
            )


def _whole_bodies(study: Study) -> dict[str, float]:
    """Return the tolerance of each body that has a tensor, and of which the study says nothing."""
    mechanism = study.mechanism
    if mechanism.planar:
        return {}
    tolerance = {"bodies.*": {"factor": _tolerance_factors(Body)["mass"]}}
    factors = uncertain_bodies(mechanism, tolerance, [*study.parameters, *study.priors()])
    return {n: f for n, f in factors.items() if isinstance(mechanism.bodies[n].inertia, tuple)}


def _additions(mechanism: Mechanism) -> Iterator[tuple[str, object]]:
    """Yield the keys and values of what the drawing leaves out, sized to have no effect."""
    masses = _impact_masses(mechanism)
    for key, part, _ in _keys.walk(mechanism):
        if isinstance(part, AbstractHysteresisContact) and part.viscous_share is None:
            yield f"{key}.viscous_share", 0.0
            # A shared law has no interface of its own, and takes the least of the masses.
            yield f"{key}.impact_mass", masses.get(key, min(masses.values(), default=1.0))
    for name, joint in mechanism.joints.items():
        for field, value in _left_out_of(joint):
            yield f"joints.{name}.{field}", value
    for name, sensor in mechanism.sensors.items():
        if not isinstance(sensor, Accelerometer | Gyro):
            continue
        if _can_tilt(sensor, mechanism) and isinstance(sensor.axis, Axis):
            # A vector exactly along an axis would have no components to fit.
            along = as_numpy(direction(sensor.axis))
            along[along == 0] = 1e-12
            yield f"sensors.{name}.axis", along[:2] if mechanism.planar else along


def _left_out_of(joint: AbstractJoint) -> Iterator[tuple[str, object]]:
    """Yield the fields that a joint could have and lacks, with values that have no effect."""
    lacks_friction = "friction" in joint.specs() and getattr(joint, "friction", None) is None
    if joint.play() is not None and lacks_friction:
        yield "friction", {"law": "tanh", "dynamic": 0.0, "slip_speed": 0.01}
    is_steady = joint.steady_speed() is not None
    if is_steady and isinstance(joint, AbstractHinge) and joint.ripple is None:
        yield "ripple", np.zeros(2 * _HARMONICS)
    if isinstance(joint, AbstractTransmission):
        if joint.backlash is not None and joint.mesh_dissipation is None:
            yield "mesh_dissipation", 0.0
        if joint.is_elastic and joint.rating and not joint.has_hysteresis:
            yield "hysteresis", 0.0
            yield "hysteresis_growth", 0.0


def _impact_masses(mechanism: Mechanism) -> dict[str, float]:
    """Estimate the mass (kg) that an impact stops at each interface, by the key of its law."""
    masses = {f"{key}.contact": float(m) for key, m in contact_masses(mechanism.unshared()).items()}
    for name, joint in mechanism.joints.items():
        if joint.holds_body and joint.play() is not None:
            # The lighter link gives way, and it turns as it does so.
            ends = (mechanism.bodies.get(body) for body in (joint.parent, joint.child))
            masses[f"joints.{name}.contact"] = min(float(b.mass) for b in ends if b is not None) / 2
    return {key: mass for key, mass in masses.items() if mass > 0}


def _can_tilt(sensor: Accelerometer | Gyro, mechanism: Mechanism) -> bool:
    """Whether a small tilt does more to this sensor than change its gain."""
    if isinstance(sensor, Accelerometer):
        return not (mechanism.planar and direction(sensor.axis)[2])
    return not mechanism.planar


def _size_of_body(sensor: AbstractBodySensor, mechanism: Mechanism) -> float:
    """Return the distance (m) from its origin of the farthest point that a sensor's body has."""
    points = [sensor.at, mechanism.bodies[sensor.body].center_of_mass]
    for joint in mechanism.joints.values():
        if joint.parent == sensor.body:
            points.append(joint.parent_at)
        if joint.child == sensor.body:
            points.append(joint.child_at)
    return max(float(norm(vector(point))) for point in points)


def _up_to(most: float) -> Prior:
    """Return the prior of a value that the model lacks, and that cannot be negative."""
    return Prior(lower=0.0, centre=0.0, upper=most, by_ratio=False, limits=(0.0, 1.5 * most))


def _tolerance_factors(kind: type[Part]) -> dict[str, float]:
    """Return the `tolerance_factor` of each field that has one.

    A field of a user's law that says nothing of it has that of its namesake in the built-in laws.
    """
    built_in = {}
    for family in (AbstractContact, AbstractFriction):
        if issubclass(kind, family) and not kind.is_declared():
            for law in family.members().values():
                if law.is_declared():
                    built_in |= _tolerance_factors(law)
    factors = {}
    for field in dataclasses.fields(kind):
        factor = field.metadata.get("tolerance_factor", built_in.get(field.name))
        if factor is not None:
            with located(f"{kind.__name__}.{field.name}"):
                _, factors[field.name] = factors_of({"factor": factor})
    return factors


def _by_factors(part: Part) -> Iterator[tuple[str, Prior]]:
    """Yield the prior of each number that has a `tolerance_factor`, by its key in the part."""
    factors = _tolerance_factors(type(part))
    for key, entry in _keys.own_entries(part):
        field = key.partition(".")[0]  # A vector's components share its factor.
        if field not in factors or entry.is_array or not entry.value:
            continue
        value = float(entry.value)
        lower, upper = sorted((value / factors[field], value * factors[field]))
        try:
            prior = prior_between(part, key, lower, value, upper, by_ratio=value > 0)
        except InputError:
            continue  # Another field rules that range out, as static friction does dynamic.
        yield key, prior


def _of_contact(part: Part) -> Iterator[tuple[str, Prior]]:
    """Yield the priors of a contact's restitution, and of the form of its damping."""
    if not isinstance(part, AbstractContact):
        return
    if restitution := getattr(part, "restitution", None):
        centre = float(restitution)
        lower = max(centre - _RESTITUTION, centre / 2)
        upper = min(centre + _RESTITUTION, 1.0)
        yield "restitution", prior_between(part, "restitution", lower, centre, upper)
    if isinstance(part, AbstractHysteresisContact) and part.viscous_share == 0:
        yield "viscous_share", _up_to(1.0)._replace(limits=(0.0, 1.0))
        mass = float(part.impact_mass or 1.0)
        ends = mass / _IMPACT_MASS, mass, mass * _IMPACT_MASS
        yield "impact_mass", prior_between(part, "impact_mass", *ends, by_ratio=True)


def _of_friction(part: Part) -> Iterator[tuple[str, Prior]]:
    """Yield the prior of a coefficient of friction that the model has as zero."""
    is_smooth = isinstance(part, AbstractFriction) and getattr(part, "dynamic", None) == 0
    if is_smooth and getattr(part, "static", None) is None:
        yield "dynamic", _up_to(_FRICTION)
