"""The samples of a drive's effort that say nothing, because its joint is stuck.

Dry friction then holds whatever the controller happens to apply, and a prescribed motion cannot
tell what that is.
"""

import numpy as np

from ..mechanism.joints.axis import AbstractAxisJoint
from ..mechanism.measured import Measured
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import DriveSensor
from ..mechanism.ties import transmissions
from .recording import Recording
from .study import Study


def standstill(study: Study, mechanism: Mechanism, recording: Recording) -> dict[str, np.ndarray]:
    """For drive sensors, whether the joint only creeps just before each sample, or just after.

    It applies within a bandwidth, where the motion is smooth enough to tell. `mechanism` follows
    the recording.
    """
    found, joints, band = {}, mechanism.joints, recording.band
    for name, sensor in mechanism.sensors.items():
        if band is None or not isinstance(sensor, DriveSensor):
            continue
        joint, shaft = joints[sensor.joint], transmissions(joints).get(sensor.joint)
        if not (isinstance(joint, AbstractAxisJoint) and isinstance(joint.motion, Measured)):
            continue
        rubbing = [sensor.joint, *([] if shaft is None else [shaft.joint])]
        if not any(_has_dry_friction(study, own) for own in rubbing):
            continue
        motion, offsets = joint.motion, np.linspace(0, band.reach, 7)
        is_stuck = np.zeros(len(recording.times), bool)
        for side in (-1, 1):
            times = recording.times[:, None] + side * offsets
            travel = np.ptp(np.interp(times, motion.knots[:-1], motion.polynomials[:, -1]), axis=1)
            is_stuck |= travel * abs(motion.gain) < joint.creep_speed() * band.reach
        # A joint that never moves may still show the weight that it holds.
        found[name] = is_stuck & ~is_stuck.all()
    return found


def _has_dry_friction(study: Study, name: str) -> bool:
    joint = study.mechanism.joints[name]
    key = f"joints.{name}.{getattr(joint, 'friction_field', '')}"
    return joint.has_friction() or key in study.parameters
