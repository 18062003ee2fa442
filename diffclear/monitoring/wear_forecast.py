"""`forecast_wear`: how a joint's clearance will grow, from its model and from its inspections."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import scipy

from .._errors import InputError, located, require_type
from .._fields import Number, Real, Requirement
from .._part import Nested, Part
from .._progress import progress_bar
from ..identification.result import Z95, Estimate
from ..mechanism.mechanism import Mechanism
from ..simulation.run import require_model
from ..simulation.solver import Solver
from ..summaries.wear import CycleJumping, Depths, reseated, wearing_joints
from .archard import Curve, Wearing, chosen_joint
from .growth import Measurements, fitted_growth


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
    _Request(cycles=cycles, limit=limit)  # Making it checks them.
    name = chosen_joint(mechanism, joint)
    inspections = _checked(inspections)
    as_new = float(wearing_joints(mechanism)[name].radial_clearance())
    if inspections:
        earliest = float(inspections[0].clearance)
        as_new = earliest if inspections[0].cycles == 0 else min(as_new, earliest)
    if limit is not None and limit <= as_new:
        problem = (
            f"must be above the clearance at the start, {as_new:.4g} m. A bare number is in m."
        )
        raise InputError(problem, "limit")

    with progress_bar(progress) as report:
        wearing = Wearing(mechanism, name, jumping, solver or Solver(), start, report)
        if inspections:
            return _from_inspections(wearing, as_new, inspections, cycles, limit)
        return _from_the_model(mechanism, wearing.curve(as_new, cycles, limit), cycles, limit)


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
    fewest_ages = 3 if False in margins else 2
    if checked and len({inspection.cycles for inspection in checked}) < fewest_ages:
        problem = "need two different ages if they have margins, and otherwise three. Add more."
        raise InputError(problem, "inspections")
    return tuple(sorted(checked, key=lambda inspection: inspection.cycles))


def _from_the_model(
    mechanism: Mechanism, curve: Curve, most: float | None, limit: float | None
) -> WearForecast:
    """Build the forecast from the model's growth curve alone."""
    cycles, clearances = curve.table()
    life = None
    warnings = ()
    if limit is not None and clearances[0] < limit <= clearances[-1]:
        found = scipy.optimize.root_scalar(
            lambda worn: float(curve.at(np.array(worn))) - limit, bracket=(0, cycles[-1])
        )
        count = float(found.root)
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
    wearing: Wearing,
    as_new: float,
    inspections: tuple[Inspection, ...],
    most: float | None,
    limit: float | None,
) -> WearForecast:
    """Build the forecast from the growth that fits the inspections."""
    rows = [(each.cycles, each.clearance, each.margin or 0.0) for each in inspections]
    ages, measured, margins = np.array(rows, float).T
    law = wearing.law(as_new, max(limit or 0.0, *measured))
    span = ages[-1]
    measurements = Measurements(ages / span, measured, margins / Z95, bias=np.zeros_like(ages))
    growth = fitted_growth(measurements, law)
    clearance = float(growth.coefficients[0])
    ends = np.quantile(growth.draws, [0.025, 0.975], axis=1)
    clearance_margin, rise_margin = np.ptp(ends, axis=0) / 2
    # The fitted wear coefficient is the model's times this factor: the ratio of the cycles in which
    # the model would wear as much to those that the machine has run.
    factor = float(law.cycles_for(growth.coefficients[1])) / span
    factor_margin = float(law.cycles_for(rise_margin)) / span

    warnings = []
    if factor <= factor_margin:
        warnings.append("The inspections show no clear growth. Inspect again after more cycles.")
    if growth.is_stray:
        warnings.append(
            "The inspections stray from the model's curve by more than their margins, as in "
            "running-in or after a change of duty. The intervals are widened, and may still miss."
        )
    usable = not warnings

    def estimate(value: float, margin: float, unit: str) -> Estimate:
        ends = max(float(value - margin), 0.0), max(float(value + margin), 0.0)
        return Estimate(max(float(value), 0.0), unit, ends, usable=usable)

    life = None
    if limit is not None:
        count, lower, upper = (span * max(age, 0.0) for age in growth.ages_at(limit))
        life = Estimate(count, "", (lower, upper), usable=usable) if count < math.inf else None

    # The curve that is shown, and the worn model, are those of the fitted values.
    scale = max(factor, 1e-9)
    horizon = max(most or (life.value if life else 0.0), span)
    final = wearing.curve(max(clearance, as_new / 2), scale * horizon, None)
    cycles, clearances = final.table()
    nominal = float(wearing.mechanism.values()[f"joints.{wearing.joint}.wear.coefficient"])
    margin = math.hypot(factor_margin, Z95 * factor * law.first.error())
    return WearForecast(
        joint=wearing.joint,
        cycles=cycles / scale,
        clearance=clearances,
        mechanism=_worn_model(wearing, clearance, scale, final.stages[-1].depths),
        inspections=inspections,
        limit=limit,
        coefficient=estimate(factor * nominal, margin * nominal, "1/Pa"),
        initial_clearance=estimate(clearance, clearance_margin, "m"),
        cycles_to_limit=life,
        warnings=tuple(warnings),
    )


def _worn_model(wearing: Wearing, as_new: float, scale: float, depths: Depths) -> Mechanism:
    """Return the model with a clearance `as_new`, worn `depths`, and its coefficients scaled."""
    key = f"joints.{wearing.joint}"
    values = {f"{key}.clearance": max(as_new, 1e-12), f"{key}.journal_radius": None}
    for name, value in wearing.mechanism.values().items():
        if name.endswith((".wear.coefficient", ".wear.journal_coefficient")):
            values[name] = value * scale
    return reseated(wearing.mechanism, {**values, **depths})
