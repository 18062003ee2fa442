"""The figures of a reducer's catalogue, and the tool's lost motion, with their intervals."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .._errors import InputError
from .._jax.xla.compiling import marked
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
_NUDGE = 5e-3
"""The step of the differences, as a share of the bounds. It spans many points of a loop."""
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
    places: dict[str, int] = {}  # Where each recording has its own value, this is the first's.
    for index, key in enumerate(problem.unknowns.keys.values()):
        places.setdefault(key, index)
    found = {}
    lost_motions = {}
    for name, gear in elastic_transmissions(mechanism.joints).items():
        keys = {field: f"joints.{name}.{field}" for field in FIELDS}
        if gear.rating is None or not problem.study.parameters.keys() & keys.values():
            continue
        varied = {field: places[key] for field, key in keys.items() if key in places}
        is_guessed = _is_guessed(problem, uncertainty, varied.get("mesh_stiffness"))
        samples = _samples(problem, point, uncertainty, gear, varied, rng, is_linear=not is_guessed)
        doubts = [w for w in warnings if w.parameter in keys.values() and w.code not in _HARMLESS]
        usable = is_sound(warnings) and not doubts
        for field, unit, drawn in zip(LoopFigures._fields, _units(gear), samples, strict=True):
            is_known = not (field.endswith("stiffness") and is_guessed)
            found[f"joints.{name}.{field}"] = _estimate(
                np.asarray(drawn), unit, usable and is_known
            )
        lost_motions[name] = np.asarray(samples.lost_motion)

    estimated = {name: samples[0] for name, samples in lost_motions.items()}
    shares = []
    are_all_usable = True
    for name, lever in _levers(problem, mechanism, estimated).items():
        share = lever * lost_motions[name]
        usable = found[f"joints.{name}.lost_motion"].usable
        found[f"joints.{name}.tool_share"] = _estimate(share, "m", usable)
        shares.append(share)
        are_all_usable &= usable
    if shares:
        found[TOOL] = _estimate(np.sum(shares, axis=0), "m", are_all_usable)
    return found


def _is_guessed(problem: Problem, uncertainty: Uncertainty, index: int | None) -> bool:
    """Tell whether a value is fixed, or the data have not even halved its tolerance."""
    if index is None:
        return True
    return bool(uncertainty.deviations[index] * problem.unknowns.prior.weights[index] > 0.5)


def _units(gear: AbstractTransmission) -> tuple[str, ...]:
    twist, stiffness = ("rad", "N m/rad") if gear.output_effort == "torque" else ("m", "N/m")
    return twist, twist, stiffness, stiffness


def _samples(
    problem: Problem,
    point: np.ndarray,
    uncertainty: Uncertainty,
    gear: AbstractTransmission,
    varied: Mapping[str, int],
    rng: np.random.Generator,
    *,
    is_linear: bool,
) -> LoopFigures:
    """Return a gear's figures: first at the estimates, and then for each draw.

    `varied` has the index of each of its fields that is an unknown. The data confine those to a
    valley that bends, which a long straight step would leave. So the figures are linearised, unless
    it is a tolerance that sets their spread.
    """
    indices = np.array(list(varied.values()))
    covariance = uncertainty.covariance[np.ix_(indices, indices)]
    centre = point[indices]
    steps = rng.multivariate_normal(0 * centre, covariance, _DRAWS, check_valid="ignore")

    def figures_at(steps: np.ndarray) -> np.ndarray:
        points = np.clip(centre + np.vstack([0 * centre, steps]), 0, 1)
        columns = problem.unknowns.scaling.part(indices).values(points).T
        values = {field: np.full(len(points), value) for field, value in loop_values(gear).items()}
        return np.array(
            jax.lax.map(marked(loop_figures), values | dict(zip(varied, columns, strict=True)))
        )

    if not is_linear:
        return LoopFigures(*figures_at(steps))
    nudges = np.where(centre > 0.5, -_NUDGE, _NUDGE)
    nudged = figures_at(np.diag(nudges))
    slopes = (nudged[:, 1:] - nudged[:, :1]) / nudges
    return LoopFigures(*np.hstack([nudged[:, :1], nudged[:, :1] + slopes @ steps.T]))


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
        tree = arm.tree(weightless=True)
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
        # At rest and without weight, accelerations add up as small displacements do.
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
        if link["kind"] != "fixed":
            moving += 1
        ranks.append((moving, reach + float(np.linalg.norm(link["at"]))))
    return links[ranks.index(max(ranks))]["name"]
