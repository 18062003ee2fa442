"""Writing a designed motion to a CSV file, which a controller can follow and `plan` can read."""

from pathlib import Path

import numpy as np

from ..inference.design import Design
from ..mechanism.measured import Measured
from ..mechanism.mechanism import Mechanism
from ..robotics.arm import Arm
from ..robotics.limits import limit_units
from ..storage.kinds import RUN
from .runs import as_stated, write_table


def write_motion(path: Path, mechanism: Mechanism, design: Design, force: bool = False) -> None:
    """Write each joint's reference with its rates, and the columns that the mechanism follows."""
    arm = Arm(mechanism)
    columns = {"time (s)": design.times}
    for name, motion in design.joints.items():
        units = limit_units(arm.axes[name].effort)
        columns[f"{name}_reference ({units['lower']})"] = motion.position
        columns[f"{name}_reference_velocity ({units['speed']})"] = motion.speed
        columns[f"{name}_reference_acceleration ({units['acceleration']})"] = motion.acceleration
    for name, drive in arm.drives.items():
        is_by_speed = drive.motion is None
        signal = drive.speed if is_by_speed else drive.motion
        if not isinstance(signal, Measured):
            continue
        shares, offset = arm.coordinate(name)
        values = np.full(len(design.times), 0.0 if is_by_speed else float(offset))
        for joint, share in zip(arm.joints, np.asarray(shares), strict=True):
            if joint in design.joints:
                motion = design.joints[joint]
                values += share * (motion.speed if is_by_speed else motion.position)
            elif not is_by_speed:
                values += share * arm.rest(joint)
        si_unit = limit_units(drive.effort)["speed" if is_by_speed else "lower"]
        unit, size = as_stated(signal.unit, si_unit)
        columns[f"{signal.column} ({unit})"] = (values - signal.offset) / signal.gain / size
    write_table(path, columns, RUN.unless(force))
