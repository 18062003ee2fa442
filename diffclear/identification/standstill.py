"""The samples of a drive's effort that say nothing, because its joint is stuck.

Dry friction then holds whatever the controller happens to apply, and a prescribed motion cannot
tell what that is.
"""

import numpy as np
import scipy

from .._fields import Real, Samples
from ..mechanism.joints.axis import AbstractAxisJoint
from ..mechanism.measured import Measured, usual_interval
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import DriveSensor
from ..mechanism.ties import transmissions
from ..recordings.recording import Recording
from .study import Study


def standstill(study: Study, mechanism: Mechanism, recording: Recording) -> dict[str, np.ndarray]:
    """Mark the samples at which each drive sensor's joint is stuck, by the sensor's name.

    In a filtered recording, a joint is stuck if it only creeps just before the sample, or just
    after. Otherwise its motion is not smooth enough to tell, and only the sample nearest to each
    reversal is marked. `mechanism` must follow the recording.
    """
    stuck = {}
    for name, sensor in mechanism.sensors.items():
        if not isinstance(sensor, DriveSensor):
            continue
        joint = mechanism.joints[sensor.joint]
        if not isinstance(joint, AbstractAxisJoint):
            continue
        is_speed = joint.motion is None
        motion = joint.speed if joint.motion is None else joint.motion
        if not isinstance(motion, Measured):
            continue
        # Friction on either side of a gear can hold the motor.
        shaft = transmissions(mechanism.joints).get(sensor.joint)
        sides = [sensor.joint] if shaft is None else [sensor.joint, shaft.joint]
        if not any(_has_dry_friction(study, side) for side in sides):
            continue
        # A measured speed is integrated, so that both forms give the position.
        position = motion.integrals if is_speed else motion.polynomials
        if recording.band is None:
            stuck[name] = _at_reversals(position, motion, recording.times)
        else:
            is_stuck = _creeping(position, motion, joint, recording.times, recording.band.reach)
            # A joint that never moves may still show the weight that it holds.
            stuck[name] = is_stuck & ~is_stuck.all()
    return stuck


def _at_reversals(position: Samples, motion: Measured, times: np.ndarray) -> np.ndarray:
    """Mark the `times` (s) within half a sample of which the polynomials of a `position` turn."""
    spline = scipy.interpolate.PPoly(position.T, motion.knots)
    half = usual_interval(times) / 2
    return spline(times - half, 1) * spline(times + half, 1) < 0


def _creeping(
    position: Samples, motion: Measured, joint: AbstractAxisJoint, times: np.ndarray, reach: Real
) -> np.ndarray:
    """Mark the `times` (s) with next to no travel in the `reach` (s) before them, or after."""
    offsets = np.linspace(0, reach, 7)
    knots = np.asarray(motion.knots)[:-1]
    at_knots = position[:, -1]  # The constant term of each polynomial.
    is_stuck = np.zeros(len(times), bool)
    for side in (-1, 1):
        travel = np.ptp(np.interp(times[:, None] + side * offsets, knots, at_knots), axis=1)
        is_stuck |= travel * abs(motion.gain) < joint.standstill_speed() * reach
    return is_stuck


def _has_dry_friction(study: Study, name: str) -> bool:
    """Whether the joint has friction in the model, or will have it fitted."""
    joint = study.mechanism.joints[name]
    key = f"joints.{name}.{getattr(joint, 'friction_field', '')}"
    return joint.has_friction() or key in study.parameters
