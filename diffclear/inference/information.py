"""What an arm's motion would tell of a study's parameters, in a model that needs no integration.

The motors' efforts are those of rigid gears. An elastic gear sits on the flank that its load
presses, and the sensors on the links' side see it cross.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from ..identification.priors import DEVIATIONS
from ..identification.sides import is_of_links
from ..identification.study import Study
from ..mechanism.algebra import direction, stacked, vector
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractBodySensor, AbstractSensor, DriveSensor, Encoder, Gyro
from ..robotics.arm import Arm, Motion, dry_friction, least_inertias, mesh_losses, or_zero
from ..robotics.feedforward import link_efforts, link_motions
from ..robotics.limits import Limits

_CROSSING = 1.0
"""A link crosses its play briskly once its load would accelerate it by so much (rad/s^2, m/s^2)."""

_SLIDING = 0.03
"""Near a reversal, friction is not to be relied on. It is rounded over this speed (rad/s, m/s)."""

_NOISE = {"rad": 1e-4, "m": 1e-4, "rad/s": 2e-3, "m/s": 2e-3, "m/s^2": 0.05}
"""The noise of a sensor that states none. Only the ratios among sensors shape a design."""
_EFFORT_NOISE = 0.005
"""That of an effort, as a share of its limit."""

_TYPICAL_PLAY = 2e-3
"""The prior deviation (rad or m) of a play, and of the windup under a load that crosses it."""


def loads(arm: Arm, motion: Motion) -> Float[Array, "times joints"]:
    """Return the efforts that the links take."""
    tree = arm.tree()
    return jax.vmap(partial(link_efforts, model=tree, xp=jnp))(*motion)


def efforts(arm: Arm, motion: Motion, load: Array) -> Float[Array, "times joints"]:
    """Return the efforts of the motors, as felt at the joints, for the links' `load`."""
    passing = dict(zip(arm.gears, arm.passing, strict=True))
    total = load
    for name, drive in arm.drives.items():
        shares = jnp.asarray(arm.coordinate(name).shares)
        speed = motion.velocity @ shares
        sense = jnp.tanh(speed / (_SLIDING * jnp.max(jnp.abs(shares)) + 1e-300))
        effort = sense * jax.vmap(lambda v, drive=drive: dry_friction(drive, v))(jnp.abs(speed))
        effort += speed * (or_zero(drive.damping) + or_zero(drive.drag) * jnp.abs(speed))
        effort += drive.armature() * (motion.acceleration @ shares)
        if name in passing:
            passed = load @ passing[name]
            # The mesh's loss depends on which way the power flows.
            effort += sense * jnp.abs(passed) * jnp.where(passed * speed > 0, *mesh_losses(drive))
        else:
            load = load + effort[:, None] * shares  # A joint's own losses pass through its gear.
        total = total + effort[:, None] * shares
    return total


class Information:
    """The variances that a fit of `study` would have, as a function of the motion.

    Args:
        study: An arm with its sensors and its parameters.
        rest: The arm's pose at the start.
        interval: The time (s) between the samples of a motion.
    """

    def __init__(self, study: Study, rest: np.ndarray, interval: float) -> None:
        self._study = study
        self._interval = interval
        mechanism = study.mechanism
        arm = Arm(mechanism)
        self.arm = arm
        sensors = mechanism.sensors.items()
        self._drives = {n: s for n, s in sensors if isinstance(s, DriveSensor)}
        self._rows = {n: np.asarray(arm.effort_row(s.joint)) for n, s in self._drives.items()}
        self._link_sensors = {n: s for n, s in sensors if _order(mechanism, s) is not None}

        values = mechanism.values()
        bounds = {key: each.bounds for key, each in study.parameters.items() if each.bounds}
        own = [key for key in bounds if not is_of_links(mechanism, key)] if self._drives else []
        priors = {k: p for k, p in study.priors().items() if not is_of_links(mechanism, k)}
        self._wanted = len(own)
        """How many of the motors' `_keys` are parameters. The rest are only allowed for."""
        self._keys = [*own, *priors]
        self._centres = np.array(
            [values.get(key, np.interp(0.1, (0, 1), bounds[key])) for key in own]
            + [prior.centre for prior in priors.values()]
        )
        self._deviations = np.array(
            [np.ptp(bounds[key]) / 12**0.5 for key in own]
            + [(prior.upper - prior.lower) / 2 / DEVIATIONS for prior in priors.values()]
        )

        def is_fitted(gear: str) -> bool:
            return any(
                k.startswith(f"joints.{gear}.") and is_of_links(mechanism, k) for k in bounds
            )

        self.gears = [name for name in arm.gears if is_fitted(name)]
        """The gears whose meshes have parameters."""
        if not (own or self.gears):
            problem = "has nothing that a motion could narrow. Give a joint's friction with a drive"
            raise InputError(f"{problem} sensor, or a gear's backlash.", "fit.parameters")
        inertias = least_inertias(arm, rest)
        crossing = [_CROSSING * inertias.get(arm.gears[name].joint, 1.0) for name in self.gears]
        rows = [list(arm.gears).index(name) for name in self.gears]
        reductions = np.array([arm.gears[name].reduction() for name in self.gears])
        self._outputs = np.asarray(arm.passing)[rows].T * reductions
        """The matrix that gives each of those gears' output from the efforts at the joints."""
        self._crossing = np.array(crossing)

    def pushes(self, load: Array) -> Float[Array, "times gears"]:
        """Return the load on each of the `gears`, in units of one that crosses its play briskly."""
        return load @ self._outputs / self._crossing

    def log_variance(self, motion: Motion, load: Array) -> Array:
        """Return the mean logarithm of the variances. Motors and meshes count for half each."""
        parts = []
        if self._wanted:
            parts.append(self._of_motors(motion))
        if self.gears and self._link_sensors:
            parts.append(self._of_meshes(motion, load))
        return sum(parts, jnp.zeros(())) / max(len(parts), 1)

    def _of_motors(self, motion: Motion) -> Array:
        def readings(change: Array) -> Array:
            values = dict(zip(self._keys, self._centres + change * self._deviations, strict=True))
            arm = Arm(self._study.mechanism.with_values(values))
            at_joints = efforts(arm, motion, loads(arm, motion))
            columns = []
            for name in self._drives:
                sensor = arm.mechanism.sensors[name]
                row = self._rows[name]
                gain = 1.0 if sensor.gain is None else sensor.gain
                reading = gain * at_joints @ row + or_zero(sensor.bias)
                columns.append(reading / self._effort_noise(name, row))
            return jnp.concatenate(columns)

        jacobian = jax.jacfwd(readings)(jnp.zeros(len(self._keys)))
        return _mean_log_variance(jacobian, self._wanted)

    def _effort_noise(self, name: str, row: np.ndarray) -> float:
        if (noise := self._drives[name].noise) is not None:
            return float(noise)
        most = [self._study.limits.get(joint, Limits()).effort or 10.0 for joint in self.arm.joints]
        return _EFFORT_NOISE * float(np.abs(row) @ np.array(most))

    def _of_meshes(self, motion: Motion, load: Array) -> Array:
        pushes = self.pushes(load)
        # Each gear has two columns: for its play, which it crosses, and for its elastic windup.
        twists = jnp.hstack([jnp.tanh(pushes) / 2, pushes]) * _TYPICAL_PLAY
        lags = np.tile(self._outputs, 2)
        units = self._study.mechanism.sensor_units()
        blocks = []
        for index, (name, sensor) in enumerate(self._link_sensors.items()):
            rows = jax.vmap(lambda position, sensor=sensor: self._row(sensor, position))
            order = _order(self._study.mechanism, sensor) or 0
            rates = twists
            for _ in range(order):
                rates = jnp.diff(rates, axis=0, prepend=rates[:1]) / self._interval
            noise = _NOISE[units[name]] if sensor.noise is None else sensor.noise
            # Each sensor has an unknown offset, so a play that is never crossed does not show.
            offsets = np.outer(np.full(len(rates), 1e3), np.eye(len(self._link_sensors))[index])
            blocks.append(jnp.hstack([rows(motion.position) @ lags * rates / noise, offsets]))
        return _mean_log_variance(jnp.vstack(blocks), len(self.gears))

    def _row(self, sensor: AbstractSensor, position: Array) -> Float[Array, " joints"]:
        """Return how far a sensor moves or turns along its axis, for a unit of each joint."""
        if isinstance(sensor, Encoder):
            return jnp.asarray(self.arm.coordinate(sensor.joint).shares)
        assert isinstance(sensor, AbstractBodySensor)
        tree = self.arm.tree(weightless=True)
        index = [link["name"] for link in tree["links"]].index(sensor.body)
        holder = self.arm.mechanism.joints[self.arm.mechanism.topology().tree[index]]
        at = stacked((vector(sensor.at) - vector(holder.child_at)).entries)
        is_carried = hasattr(sensor, "axis")
        along = stacked(direction(getattr(sensor, "axis" if is_carried else "direction")).entries)

        def reading(unit: Array) -> Array:
            # At rest and without weight, accelerations add up as small displacements do.
            link = link_motions(position, 0 * unit, unit, tree, jnp)[index]
            linear = link.acceleration + jnp.cross(link.spin_rate, link.rotation @ at)
            moved = link.spin_rate if isinstance(sensor, Gyro) else linear
            return moved @ (link.rotation @ along if is_carried else along)

        return jax.vmap(reading)(jnp.eye(len(position)))


def _order(mechanism: Mechanism, sensor: AbstractSensor) -> int | None:
    """Return how often a sensor differentiates the links' pose, or None if it does not read it."""
    if isinstance(sensor, Encoder):
        return 0 if mechanism.joints[sensor.joint].holds_body else None
    if isinstance(sensor, AbstractBodySensor) and sensor.is_declared():
        return {"m": 0, "m/s": 1, "rad/s": 1, "m/s^2": 2}[sensor.reads]
    return None


def _mean_log_variance(jacobian: Array, wanted: int) -> Array:
    """Average over the first columns. Each column is for one prior deviation, in units of noise."""
    precision = jacobian.T @ jacobian + jnp.eye(jacobian.shape[1])
    return jnp.mean(jnp.log(jnp.diag(jnp.linalg.inv(precision))[:wanted]))
