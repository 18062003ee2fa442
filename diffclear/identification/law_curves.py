"""What each learned law did along the recordings, for plots."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import _keys
from .._fields import Real
from ..dynamics.layout import State
from ..dynamics.system import System
from ..laws.base import LawName
from ..laws.friction import Components, FrictionLaw, resist
from ..laws.smooth import length
from ..simulation.sampling import read_along
from .forward import Trajectory
from .model import Model
from .problem import Problem
from .result import LawCurve

_MOST_POINTS = 4000

_AXES = {
    "contact": ("penetration (m)", "normal force (N)"),
    "friction": ("slip (m/s)", "coefficient of friction"),
    "friction_force": ("speed (m/s)", "friction force (N)"),
    "friction_torque": ("speed (rad/s)", "friction torque (N m)"),
}


def law_curves(
    problem: Problem, point: np.ndarray, trajectories: Sequence[Trajectory]
) -> dict[str, LawCurve]:
    """Return the input and output along the recordings of each law that has learned values.

    The result is by the law's key. A law that several joints share has the samples of them all.
    """
    learned = list(problem.study.learned_values())
    if not learned:
        return {}
    parts = {key: part for key, part, _ in _keys.walk(problem.study.mechanism)}
    by_law: dict[str, list[np.ndarray]] = {}
    fields = {}
    for forward, run in zip(problem.forwards, trajectories, strict=True):
        own = point[forward.used][: forward.model.size]
        samples = _sampled(forward.model, own, forward.times, run.states)
        for (key, _), pairs in samples.items():
            law = parts.get(key)
            owner = f"laws.{law.name}" if isinstance(law, LawName) else key
            if any(name.startswith(f"{owner}.") for name in learned):
                by_law.setdefault(owner, []).append(np.asarray(pairs))
                fields[owner] = key.rpartition(".")[2]
    curves = {}
    for owner, pieces in by_law.items():
        pairs = np.concatenate(pieces)
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        inputs, outputs = pairs[:: 1 + len(pairs) // _MOST_POINTS].T
        curves[owner] = LawCurve(inputs, outputs, *_AXES[fields[owner]])
    return curves


@jax.jit
def _sampled(
    model: Model, point: Array, times: Array, states: Array
) -> dict[tuple[str, int], Array]:
    """Return each law's input and output as `(times, 2)`, by its key and its place in order."""

    def read(system: System, time: Real, state: State) -> dict[tuple[str, int], Array]:
        pairs = enumerate(_laws_at(system, time, state))
        return {(key, index): jnp.array(pair) for index, (key, pair) in pairs}

    return read_along(System(model.at(point)), read, times, states)


def _laws_at(system: System, time: Real, state: State) -> Iterator[tuple[str, list[Real]]]:
    """Yield each law's key with its input and output. The input is NaN out of contact."""
    joints, memory = system.unpack(state)
    now = system.at(time, joints, memory)
    deflections = iter(memory.deflections)
    for site, force, deflection in zip(now.sites, now.contact_forces, deflections, strict=False):
        touching = partial(jnp.where, site.geometry.penetration > 0)
        yield f"{site.key}.contact", [touching(site.geometry.penetration, jnp.nan), force.normal]
        if site.interface.friction is not None:
            slip, coefficient = _resistance(site.interface.friction, site.slip(), deflection)
            yield f"{site.key}.friction", [touching(slip, jnp.nan), coefficient]
    for bearing, force, deflection in zip(
        now.bearings, now.friction_forces, deflections, strict=True
    ):
        key = f"joints.{bearing.joint}.{bearing.element.field}"
        yield key, _resistance(bearing.element.law, force.slip, deflection)


def _resistance(law: FrictionLaw, slip: Components, deflection: Components) -> list[Real]:
    """Return the slip and the friction: signed along one axis, and otherwise as magnitudes."""
    vectors = slip, resist(law, slip, deflection).coefficients
    return [vector[0] if len(vector) == 1 else length(vector) for vector in vectors]
