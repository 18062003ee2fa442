"""The figures of a reducer's catalogue, and the tool's lost motion, with their intervals."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .._errors import InputError
from ..mechanism.algebra import as_numpy, vector
from ..mechanism.joints.transmission import AbstractTransmission
from ..mechanism.mechanism import Mechanism
from ..mechanism.ties import elastic_transmissions
from ..robotics.arm import Arm
from ..robotics.catalogue import FIELDS, LoopFigures, loop_figures, loop_values
from ..robotics.feedforward import link_motions
from .assessment import Uncertainty
from .problem import Problem
from .result import Estimate, FitWarning
from .verdict import is_sound

TOOL = "tool.lost_motion"

_DRAWS = 1000
_POSES = 100
_ROUNDING = 1e-10
"""A twist or a length below this (rad or m) is none."""

_HARMLESS = ("inseparable", "no_effect", "rival_optimum", "noisy_input")
"""These doubts about a value are in its spread, and so in that of a figure which rests on it."""


def figures(
    problem: Problem,
    point: np.ndarray,
    uncertainty: Uncertainty,
    warnings: Sequence[FitWarning],
    rng: np.random.Generator,
) -> dict[str, Estimate]:
    """Return the figures of each gear that has a rating, and whose loop the fit could change.

    Their intervals hold 95 % of draws from the estimates' joint distribution. So a figure can be
    sure where the play and the stiffness that make it up are not.
    """
    mechanism = problem.mechanism_at(point)
    places = {
        key: index for index, key in reversed(list(enumerate(problem.unknowns.keys.values())))
    }
    found = {}
    lost_motions = {}
    for name, gear in elastic_transmissions(mechanism.joints).items():
        keys = {field: f"joints.{name}.{field}" for field in FIELDS}
        if gear.rating is None or not problem.study.parameters.keys() & keys.values():
            continue
        varied = {field: places[key] for field, key in keys.items() if key in places}
        draws = _draws(problem, point, uncertainty, list(varied.values()), rng)
        values = {field: np.full(len(draws), value) for field, value in loop_values(gear).items()}
        samples = jax.lax.map(loop_figures, values | dict(zip(varied, draws.T, strict=True)))
        doubts = [w for w in warnings if w.parameter in keys.values() and w.code not in _HARMLESS]
        usable = is_sound(warnings) and not doubts
        for field, unit, drawn in zip(LoopFigures._fields, _units(gear), samples, strict=True):
            found[f"joints.{name}.{field}"] = _estimate(np.asarray(drawn), unit, usable)
        lost_motions[name] = np.asarray(samples.lost_motion)
    levers = _levers(problem, mechanism, {name: drawn[0] for name, drawn in lost_motions.items()})
    usables = {name: found[f"joints.{name}.lost_motion"].usable for name in levers}
    shares = {name: lever * lost_motions[name] for name, lever in levers.items()}
    found |= {f"joints.{n}.tool_share": _estimate(shares[n], "m", usables[n]) for n in shares}
    if shares:
        found[TOOL] = _estimate(np.sum(list(shares.values()), axis=0), "m", all(usables.values()))
    return found


def _units(gear: AbstractTransmission) -> tuple[str, ...]:
    twist, stiffness = ("rad", "N m/rad") if gear.output_effort == "torque" else ("m", "N/m")
    return twist, twist, stiffness, stiffness


def _draws(
    problem: Problem,
    point: np.ndarray,
    uncertainty: Uncertainty,
    indices: list[int],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the values of some coordinates: first the estimates, and then a row for each draw."""
    deviations = np.minimum(uncertainty.deviations[indices], 1.0)
    correlations = uncertainty.correlations[np.ix_(indices, indices)]
    steps = rng.multivariate_normal(0 * deviations, correlations, _DRAWS, check_valid="ignore")
    points = np.clip(point[indices] + np.vstack([0 * deviations, steps * deviations]), 0, 1)
    return problem.unknowns.scaling.part(np.array(indices)).values(points)


def _estimate(samples: np.ndarray, unit: str, usable: bool) -> Estimate:
    samples = np.where(samples < _ROUNDING, 0.0, samples)
    value = float(samples[0])
    low, high = np.nanquantile(samples[1:], (0.025, 0.975)).tolist()
    return Estimate(value, unit, (min(low, value), max(high, value)), usable)


def _levers(
    problem: Problem, mechanism: Mechanism, lost_motions: Mapping[str, float]
) -> dict[str, float]:
    """Return how far each gear's twist moves the tool, in the recorded pose that loses the most.

    It is empty unless the machine is an arm that follows its motors, and the tool is off its axes.
    """
    arm = Arm(mechanism)
    if not (lost_motions and arm.is_prescribed):
        return {}
    try:
        tree = arm.tree() | {"gravity": np.zeros(3)}
    except InputError:
        return {}
    bodies = [link["name"] for link in tree["links"]]
    tool = bodies.index(problem.study.tool or _last_body(tree["links"]))
    origin = -as_numpy(vector(mechanism.joints[mechanism.topology().tree[tool]].child_at))
    passing = dict(zip(arm.gears, np.asarray(arm.passing), strict=True))
    lags = np.array([passing[name] * arm.gears[name].reduction() for name in lost_motions])
    times = problem.study.recordings[0].times
    poses = jax.vmap(arm.motion)(jnp.linspace(times[0], times[-1], _POSES)).position

    def lever(pose: np.ndarray, lag: np.ndarray) -> float:
        link = link_motions(pose, 0 * lag, lag, tree)[tool]
        return float(
            np.linalg.norm(link.acceleration + np.cross(link.spin_rate, link.rotation @ origin))
        )

    levers = np.array([[lever(pose, lag) for lag in lags] for pose in np.asarray(poses)])
    worst = levers[np.argmax(levers @ np.array(list(lost_motions.values())))]
    return dict(zip(lost_motions, worst.tolist(), strict=True)) if worst.max() > _ROUNDING else {}


def _last_body(links: Sequence[Mapping]) -> str:
    """Name the link with the most moving joints before it, and among those the farthest out."""
    ranks: list[tuple[int, float]] = []
    for link in links:
        moving, reach = (0, 0.0) if link["parent"] is None else ranks[link["parent"]]
        ranks.append(
            (moving + (link["kind"] != "fixed"), reach + float(np.linalg.norm(link["at"])))
        )
    return links[ranks.index(max(ranks))]["name"]
