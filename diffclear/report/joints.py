"""A fit joint by joint: a row of values for each, and its friction against its speed."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.axes import Axes

from .._errors import InputError
from ..identification.result import FitResult
from ..identification.sides import effort_sensors
from ..mechanism.mechanism import Mechanism
from ..recordings.inputs import following
from ..recordings.recording import Recording
from ..robotics.arm import Arm, Motion
from ..robotics.feedforward import friction, link_efforts
from .canvas import GREY, RED, Panel
from .figures import JointTable, by_joint
from .quantities import typeset_unit

_FEWEST_JOINTS = 3
"""With so many fitted joints, a table with a row for each is easier to read than a list."""
_MOST_DOTS = 600


def joint_table(result: FitResult) -> JointTable | None:
    """Return the parameters by joint, if several joints have several of the same kinds."""
    table = by_joint(result, result.parameters)
    filled = sum(cell is not None for row in table.rows.values() for cell in row)
    is_dense = 2 * filled > len(table.rows) * len(table.headings)
    has_motors = bool(Arm(result.mechanism).gears or effort_sensors(result.mechanism))
    return table if len(table.rows) >= _FEWEST_JOINTS and is_dense and has_motors else None


class _Friction(NamedTuple):
    """One drive's friction at each sample of a recording, on the side of its sensor."""

    speed: np.ndarray
    measured: np.ndarray
    fitted: np.ndarray


@jax.jit
def _motion(mechanism: Mechanism, times: np.ndarray) -> Motion:
    return jax.lax.map(Arm(mechanism).motion, times)


def friction_panels(result: FitResult) -> list[Panel]:
    """Make a panel for each drive whose motion and effort were both recorded."""
    mechanism = result.mechanism
    drives = {
        name: getattr(mechanism.sensors[name], "joint", "") for name in effort_sensors(mechanism)
    }
    arm = Arm(mechanism)
    if not (drives and arm.is_prescribed and mechanism.measured_inputs()):
        return []
    model: dict = {"joints": arm.joints, "drives": arm.drive_tables()}
    try:
        model |= arm.tree()
    except InputError:
        return []

    samples: dict[str, list[_Friction]] = {name: [] for name in drives}
    for curves in result.curves.values():
        recording = curves.recording
        count = min(len(recording.times), _MOST_DOTS // len(result.curves) + 1)
        rows = np.linspace(0, len(recording.times) - 1, count).astype(int)
        velocities, frictions = _frictions(mechanism, model, recording, rows)
        for name in drives.keys() & curves.fitted.keys():
            speed = velocities @ np.asarray(arm.coordinate(drives[name]).shares)
            fitted = frictions @ np.asarray(arm.effort_row(drives[name]))
            # All else that the model needs is taken off the measured effort.
            residual = (recording.signals[name] - curves.fitted[name])[rows]
            samples[name].append(_Friction(speed, fitted + residual, fitted))

    panels = []
    for name, parts in samples.items():
        if not parts:
            continue
        whole = _Friction(*np.hstack(parts))
        if np.any(whole.fitted):
            is_hinge = mechanism.joints[drives[name]].effort == "torque"
            units = ("rad/s", "N m") if is_hinge else ("m/s", "N")
            panels.append(Panel(drives[name], partial(_draw_friction, whole, units)))
    return panels


def _frictions(
    mechanism: Mechanism, model: dict, recording: Recording, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the joints' velocities and their fitted frictions, at some `rows` of a recording."""
    follower = following(mechanism, recording, for_fit=True)
    motion = jax.device_get(_motion(follower, recording.times[rows]))
    frictions = []
    for position, velocity, acceleration in zip(*motion, strict=True):
        loads = link_efforts(position, velocity, acceleration, model)
        frictions.append(friction(velocity, loads, model))
    return motion.velocity, np.array(frictions)


def _draw_friction(samples: _Friction, units: tuple[str, str], axes: Axes) -> None:
    axes.plot(samples.speed, samples.measured, "o", color=GREY, ms=3, mew=0, alpha=0.7)
    axes.plot(samples.speed, samples.fitted, ".", color=RED, ms=1.5)
    speed, effort = map(typeset_unit, units)
    axes.set(xlabel=f"speed ({speed})", ylabel=f"friction ({effort})")
