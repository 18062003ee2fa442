"""The samples of a drive's effort that say nothing, because its joint is stuck.

Dry friction then holds whatever the controller happens to apply, and a prescribed motion cannot
tell what that is.
"""

import numpy as np
import scipy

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
    stuck, joints, band = {}, mechanism.joints, recording.band
    for name, sensor in mechanism.sensors.items():
        if not isinstance(sensor, DriveSensor):
            continue
        joint, shaft = joints[sensor.joint], transmissions(joints).get(sensor.joint)
        if not isinstance(joint, AbstractAxisJoint):
            continue
        motion = joint.speed if joint.motion is None else joint.motion
        if not isinstance(motion, Measured):
            continue
        candidates = [sensor.joint, *([] if shaft is None else [shaft.joint])]
        if not any(_has_dry_friction(study, candidate) for candidate in candidates):
            continue
        if band is None:
            stuck[name] = _at_reversals(motion, joint.motion is None, recording.times)
            continue
        offsets = np.linspace(0, band.reach, 7)
        knots = np.asarray(motion.knots)[:-1]
        levels = (motion.integrals if joint.motion is None else motion.polynomials)[:, -1]
        is_stuck = np.zeros(len(recording.times), bool)
        for side in (-1, 1):
            times = recording.times[:, None] + side * offsets
            travel = np.ptp(np.interp(times, knots, levels), axis=1)
            is_stuck |= travel * abs(motion.gain) < joint.standstill_speed() * band.reach
        # A joint that never moves may still show the weight that it holds.
        stuck[name] = is_stuck & ~is_stuck.all()
    return stuck


def _at_reversals(motion: Measured, is_speed: bool, times: np.ndarray) -> np.ndarray:
    """Mark the `times` (s) within half a sample of which a measured motion turns round."""
    position = scipy.interpolate.PPoly(
        (motion.integrals if is_speed else motion.polynomials).T, motion.knots
    )
    half = usual_interval(times) / 2
    return position(times - half, 1) * position(times + half, 1) < 0


def _has_dry_friction(study: Study, name: str) -> bool:
    """Whether the joint has friction in the model, or will have it fitted."""
    joint = study.mechanism.joints[name]
    key = f"joints.{name}.{getattr(joint, 'friction_field', '')}"
    return joint.has_friction() or key in study.parameters
