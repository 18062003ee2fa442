"""`forecast_wear`: how a joint's clearance will grow, from its model and from its inspections.

Wear depends on the coefficient and the cycles only through their product. So one growth curve
serves for every coefficient, and a second, from a slightly looser start, for every clearance.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import scipy

from .._errors import ComputationError, InputError, located, require_type, suggest
from .._fields import Number, Real, Requirement
from .._part import Nested, Part
from .._progress import progress_bar
from ..identification.result import Z95, Estimate
from ..mechanism.joints.wear import RATE_ERROR
from ..mechanism.mechanism import Mechanism
from ..simulation.batch import in_parallel
from ..simulation.run import require_model
from ..simulation.solver import Solver
from ..summaries.wear import CycleJumping, WearState, reseated, stages, wearing_joints

_LOOSER = 1.1
"""The second curve starts from this many times the first's clearance."""

_BEYOND = 1.25
"""A curve goes on to this many times the growth that is asked about."""


class Inspection(Part):
    """A measurement of a joint's clearance in service, for `forecast_wear`.

    Args:
        cycles: The number of cycles that the joint had run since new.
        clearance: The clearance (m) that was found, which is half of the widest play.
        margin: The measurement's error (m) to either side, at 95 %. Give it for every inspection or
            for none. Without it, the scatter about the fitted curve sets the error.
    """

    cycles: Real = Number(at_least=0).field()
    clearance: Real = Number("m", above=0).field()
    margin: Real | None = Number("m", above=0).field(None)


class _Request(Part):
    """The end of a forecast, as a part so that its numbers are checked."""

    cycles: Real | None = Number(above=0).field(None)
    limit: Real | None = Number("m", above=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        is_given = self.cycles is not None or self.limit is not None
        yield Requirement("limit", is_given, "is missing. Give it, or a number of cycles.")


@dataclasses.dataclass(frozen=True)
class WearForecast:
    """The outcome of `forecast_wear`: the growth of a joint's clearance with its cycles.

    The clearance here is half of the joint's widest play.

    Args:
        joint: The name of the joint.
        cycles: The numbers of cycles at which the curve is given.
        clearance: The clearance (m) after each of them.
        mechanism: The model with the wear that it has at the curve's end.
        inspections: The inspections that were fitted, in order of age.
        limit: The clearance (m) that was asked about, if any.
        coefficient: The wear coefficient (1/Pa) that the inspections give, or None without them.
        initial_clearance: The clearance (m) when new that they give, or None without them.
        cycles_to_limit: When the clearance reaches `limit`, or None if it does not. The upper end
            of its interval is infinite if the inspections cannot rule out that nothing wears.
        warnings: Why an estimate is not `usable`, or why the curve ends early.
    """

    joint: str
    cycles: np.ndarray
    clearance: np.ndarray
    mechanism: Mechanism
    inspections: tuple[Inspection, ...]
    limit: float | None
    coefficient: Estimate | None = None
    initial_clearance: Estimate | None = None
    cycles_to_limit: Estimate | None = None
    warnings: tuple[str, ...] = ()


class _Curve(NamedTuple):
    """The growth of one joint's clearance, with the wear coefficient that the model states."""

    joint: str
    stages: list[WearState]

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the cycles and the clearance (m) at each stage."""
        rows = [(stage.cycles, stage.clearances[self.joint]) for stage in self.stages]
        cycles, clearances = np.array(rows).T
        return cycles, clearances

    def at(self, cycles: np.ndarray) -> np.ndarray:
        """Interpolate the clearance (m).

        Beyond either end, the curve goes on in a straight line.
        """
        known, clearances = self.table()
        spline = scipy.interpolate.PchipInterpolator(known, clearances)
        nearest = np.clip(cycles, 0, known[-1])
        slopes = np.diff(clearances) / np.diff(known)
        return spline(nearest) + (cycles - nearest) * np.where(cycles < 0, slopes[0], slopes[-1])

    def error(self) -> float:
        """Return the mean rate's relative standard error, from the cycles' scatter and the bins."""
        scatters = [stage.scatter[self.joint] for stage in self.stages]
        return math.hypot(np.linalg.norm(scatters) / len(scatters), RATE_ERROR)


def forecast_wear(
    mechanism: Mechanism,
    period: float,
    *,
    cycles: float | None = None,
    limit: float | None = None,
    inspections: Iterable[Inspection | Mapping[str, float]] = (),
    joint: str | None = None,
    solver: Solver | None = None,
    settle: float = 2.0,
    average: int = 4,
    jump: float = 0.05,
    start: float = 0.0,
    progress: bool = True,
) -> WearForecast:
    """Forecast how a joint's clearance grows by wear, for a number of cycles or up to a limit.

    A few cycles are simulated with the worn shapes, and their wear is scaled up to many. With
    inspections, the wear coefficient and the clearance when new are first fitted to them.

    Args:
        mechanism: A model in which at least one joint has `wear`.
        period: The length (s) of one cycle of the machine.
        cycles: The number of cycles to forecast. Give this, `limit` or both.
        limit: The clearance (m) at which the joint is worn out.
        inspections: Clearances that were measured at several ages, as a list of `Inspection` or of
            dicts with its fields. Two ages are enough if they have margins, and otherwise three.
            The coefficients of other joints that wear are scaled like this joint's.
        joint: The joint that the limit and the inspections are for, if several wear.
        solver: The settings of the time integration. The default is `Solver()`.
        settle: How many cycles each run leaves out, while its start dies away.
        average: Over how many further cycles each run averages the wear. Raise this and `settle`
            for a rattling joint.
        jump: The share of the gap by which any place may wear in one jump. Halve it as a check.
        start: The time (s) at which each run leaves the initial state.
        progress: Whether to show a bar on a terminal, and elsewhere a line now and then.

    Returns:
        The curve of the clearance, the worn model, and any fitted coefficient and life.

    Raises:
        InputError: If the limit is not above the clearance at the start, or there are too few
            inspections.
        ComputationError: If a run fails, or the inspected joint does not rub in the model.
    """
    require_model(mechanism, solver)
    jumping = CycleJumping(period=period, settle=settle, average=average, jump=jump)
    _Request(cycles=cycles, limit=limit)
    name, inspections = chosen_joint(mechanism, joint), _checked(inspections)
    key, coefficient = f"joints.{name}", mechanism.values()[f"joints.{name}.wear.coefficient"]
    as_new = float(wearing_joints(mechanism)[name].radial_clearance())
    if inspections:
        earliest = float(inspections[0].clearance)
        as_new = earliest if inspections[0].cycles == 0 else min(as_new, earliest)
        if any(k.startswith(f"{key}.wear.") and "depth" in k for k in mechanism.values()):
            problem = "cannot be given with inspections, which count from new. Remove one of them."
            raise InputError(problem, f"{key}.wear.depth")
        if not coefficient:
            raise InputError("must be above 0, as a first guess.", f"{key}.wear.coefficient")
    if limit is not None and limit <= as_new:
        problem = (
            f"must be above the clearance at the start, {as_new:.4g} m. A bare number is in m."
        )
        raise InputError(problem, "limit")

    with progress_bar(progress) as report:

        def curve(clearance: float, most: float | None, goal: float | None) -> _Curve:
            sizes = {f"{key}.clearance": clearance, f"{key}.journal_radius": None}
            goal, done = goal or math.inf, []
            for stage in stages(
                reseated(mechanism, sizes),
                *(jumping, solver or Solver(), start, most or math.inf),
                lambda stage: stage.clearances[name] >= goal,
            ):
                now = stage.clearances[name]
                share = max((now - clearance) / (goal - clearance), stage.cycles / (most or np.inf))
                report(f"clearance {1e3 * now:.4g} mm", min(share, 1.0))
                done.append(stage)
            return _Curve(name, done)

        if not inspections:
            return _from_the_model(mechanism, curve(as_new, cycles, limit), cycles, limit)
        growth = (
            max(limit or 0.0, *(float(inspection.clearance) for inspection in inspections)) - as_new
        )
        growth = _BEYOND * max(growth, jump * as_new)
        first, second = in_parallel(
            lambda initial: curve(initial, None, initial + growth), [as_new, _LOOSER * as_new]
        )
        if np.ptp(first.table()[1]) == 0:
            raise ComputationError(f"joint {name!r} does not rub in the model, so it cannot wear.")
        fit = _InspectionFit(first, second, inspections)
        horizon = max(
            cycles or 0.0, inspections[-1].cycles, 0.0 if cycles else fit.life(limit) or 0.0
        )
        factor, clearance = fit.values
        # The curve that is shown, and the worn model, are those of the fitted values.
        final = curve(max(clearance, as_new / 2), max(factor, 1e-9) * horizon, None)
    return _from_inspections(mechanism, final, fit, float(coefficient), limit)


def chosen_joint(mechanism: Mechanism, joint: str | None) -> str:
    """Return the name of the joint to forecast: `joint`, or else the only one that wears."""
    names = list(wearing_joints(mechanism))
    require_type(joint, str | None, "joint", "the name of a joint")
    if joint not in names and (joint is not None or len(names) > 1):
        raise InputError(f"must name a joint that wears. {suggest(joint or '', names)}", "joint")
    return joint or names[0]


def _checked(inspections: Iterable[Inspection | Mapping[str, float]]) -> tuple[Inspection, ...]:
    """Convert and check the inspections, and return them in order of age."""
    require_type(inspections, list | tuple, "inspections", "a list of Inspection")
    checked = []
    for index, entry in enumerate(inspections):
        with located(f"inspections.{index}"):
            checked.append(Nested(Inspection).convert(entry))
    margins = {inspection.margin is not None for inspection in checked}
    if len(margins) > 1:
        raise InputError("give a margin for each of them, or for none.", "inspections")
    if checked and len({inspection.cycles for inspection in checked}) < 2 + (False in margins):
        problem = "need two different ages if they have margins, and otherwise three. Add more."
        raise InputError(problem, "inspections")
    return tuple(sorted(checked, key=lambda inspection: inspection.cycles))


def _root(function: Callable[[float], float], lower: float, upper: float) -> float:
    return float(scipy.optimize.root_scalar(function, bracket=(lower, upper)).root)


class _InspectionFit:
    """A least-squares fit of the growth curves to the inspections.

    Its `values` are the factor on the model's wear coefficients, and the clearance (m) when new.
    """

    def __init__(self, first: _Curve, second: _Curve, inspections: tuple[Inspection, ...]) -> None:
        self.curves, self.inspections = (first, second), inspections
        ages, measured = np.array([(i.cycles, i.clearance) for i in inspections]).T
        deviations = np.array([(i.margin or measured.mean()) / Z95 for i in inspections])
        known, clearances = first.table()
        self._starts = clearances[0], second.table()[1][0]
        sizes = np.array([known[-1] / ages[-1], clearances[0]])

        def residuals(point: np.ndarray) -> np.ndarray:
            factor, clearance = point * sizes
            return (self.predicted(factor * ages, clearance) - measured) / deviations

        best = scipy.optimize.least_squares(residuals, [0.5, 1.0], xtol=1e-12, ftol=1e-12)
        self.values, freedoms = best.x * sizes, len(ages) - 2
        has_margins = inspections[0].margin is not None
        self.misfit = (
            has_margins and freedoms > 0 and 2 * best.cost > scipy.stats.chi2.ppf(0.99, freedoms)
        )
        widening = Z95**2
        if self.misfit or not has_margins:  # The scatter about the curve must then give the error.
            widening = scipy.stats.t.ppf(0.975, freedoms) ** 2 * 2 * best.cost / freedoms
        self.spread = np.linalg.pinv(best.jac.T @ best.jac) * np.outer(sizes, sizes) * widening
        """The values' covariance, times the square of the quantile for 95 %."""

    def predicted(self, worn: np.ndarray, clearance: float) -> np.ndarray:
        """Return the clearance (m) after `worn` cycles at the model's coefficients.

        `clearance` is that when new. The result is linear in it, between the two curves.
        """
        (first, second), (tight, loose) = (curve.at(worn) for curve in self.curves), self._starts
        return first + (second - first) * (clearance - tight) / (loose - tight)

    def _worn_at(self, limit: float, clearance: float) -> float | None:
        """Return the cycles at the model's coefficients that reach `limit`, or None if none do."""

        def excess(worn: float) -> float:
            return float(self.predicted(np.array(worn), clearance)) - limit

        most = 1.5 * self.curves[0].stages[-1].cycles
        return _root(excess, -most, most) if excess(-most) < 0 < excess(most) else None

    def life(self, limit: float | None) -> float | None:
        """Return the cycles until `limit` (m) at the fitted values, or None if it is never met."""
        factor, clearance = self.values
        worn = None if limit is None or factor <= 0 else self._worn_at(limit, clearance)
        return None if worn is None else max(worn, 0.0) / factor

    def life_interval(self, limit: float) -> tuple[float, float]:
        """Return the 95 % interval of the life, which is a ratio whose denominator may be zero.

        The method is that of Fieller (1954), doi:10.1111/j.2517-6161.1954.tb00159.x.
        """
        factor, clearance = self.values
        worn, later = (self._worn_at(limit, clearance * ratio) or 0.0 for ratio in (1.0, 1.001))
        slope, ((of_factor, both), (_, of_start)) = (later - worn) / (1e-3 * clearance), self.spread
        a, b = factor**2 - of_factor, worn * factor - slope * both
        c = worn**2 - slope**2 * of_start
        root = math.sqrt(max(b**2 - a * c, 0.0))
        return max(c / (b + root), 0.0), (b + root) / a if a > 0 else math.inf


def _from_the_model(
    mechanism: Mechanism, curve: _Curve, most: float | None, limit: float | None
) -> WearForecast:
    """Build the forecast from the model's growth curve alone."""
    cycles, clearances = curve.table()
    life, warnings = None, ()
    if limit is not None and clearances[0] < limit <= clearances[-1]:
        count = _root(lambda worn: float(curve.at(np.array(worn))) - limit, 0, cycles[-1])
        share = Z95 * curve.error()
        life = Estimate(count, "", (count / (1 + share), count * (1 + share)))
    elif cycles[-1] < 0.999 * (most or math.inf):
        reason = "does not rub" if len(cycles) == 1 else "is worn out"
        warnings = (f"The forecast ends after {cycles[-1]:.3g} cycles, where a joint {reason}.",)
    worn = reseated(mechanism, curve.stages[-1].depths)
    return WearForecast(
        curve.joint, cycles, clearances, worn, (), limit, cycles_to_limit=life, warnings=warnings
    )


def _from_inspections(
    mechanism: Mechanism, final: _Curve, fit: _InspectionFit, nominal: float, limit: float | None
) -> WearForecast:
    """Build the forecast from the fit to inspections. `nominal` is the model's coefficient."""
    (factor, clearance), (of_factor, of_start) = fit.values, np.sqrt(np.diag(fit.spread))
    warnings = []
    if factor <= of_factor:
        warnings.append("The inspections show no clear growth. Inspect again after more cycles.")
    if fit.misfit:
        warnings.append(
            "The inspections stray from the model's curve by more than their margins, as in "
            "running-in or after a change of duty. The intervals are widened, and may still miss."
        )
    usable = not warnings

    def estimate(value: float, margin: float, unit: str) -> Estimate:
        ends = max(float(value - margin), 0.0), max(float(value + margin), 0.0)
        return Estimate(max(float(value), 0.0), unit, ends, usable=usable)

    margin = math.hypot(of_factor, Z95 * factor * fit.curves[0].error())
    count, life = fit.life(limit), None
    if count is not None and limit is not None:
        life = Estimate(count, "", fit.life_interval(limit), usable=usable)
    cycles, clearances = final.table()
    key, scale = f"joints.{final.joint}", max(factor, 1e-9)
    values = {f"{key}.clearance": max(clearance, 1e-12), f"{key}.journal_radius": None}
    for name, value in mechanism.values().items():
        if name.endswith((".wear.coefficient", ".wear.journal_coefficient")):
            values[name] = value * scale
    return WearForecast(
        final.joint,
        cycles / scale,
        clearances,
        reseated(mechanism, {**values, **final.stages[-1].depths}),
        fit.inspections,
        limit,
        estimate(factor * nominal, margin * nominal, "1/Pa"),
        estimate(clearance, of_start, "m"),
        life,
        tuple(warnings),
    )
