"""A fit's answer in words: which joint is loose, by how much, how surely, and what is missing."""

from collections.abc import Iterator
from typing import NamedTuple

from .._units import Unit, display_unit
from ..identification.result import NOTES, Difference, Estimate, FitResult, Omission
from .quantities import (
    amount,
    counted,
    estimate_text,
    listed,
    typeset,
    typeset_amount,
    typeset_sentence,
)

_MOST_NAMED = 3
"""The most estimates, or differences from the model, that the opening lists."""

_SURE = 0.9
"""A joint is called the loosest, without a "probably", from this probability up."""


class Play(NamedTuple):
    """A fitted clearance or backlash: its estimate's `name`, and the `joint` that it is in."""

    name: str
    joint: str
    kind: str


def parameter_unit(result: FitResult, name: str) -> Unit:
    """Return the unit in which the estimate called `name` is shown."""
    estimate = result.parameters[name]
    return display_unit(result.units, name, estimate.unit, estimate.value)


def sensor_unit(result: FitResult, sensor: str, si_unit: str) -> Unit:
    """Return the unit in which a sensor's signal is shown."""
    return display_unit(result.units, f"sensors.{sensor}", si_unit)


def plays(result: FitResult) -> list[Play]:
    """List the fitted clearances and backlashes, with the likeliest to be the largest first."""
    found = []
    for name in dict.fromkeys([*result.loosest, *result.parameters]):
        for joint in result.mechanism.joints:
            if not name.startswith(f"joints.{joint}."):
                continue
            # A value that each recording has for itself ends in that one's name, in brackets.
            key = name.removeprefix(f"joints.{joint}.").partition("[")[0]
            field = key.rpartition(".")[2]
            if field in ("clearance", "backlash"):
                found.append(Play(name, joint, field))
    return found


def may_be_none(estimate: Estimate) -> bool:
    """Tell whether a play's interval reaches down to zero, so that only its upper end is known."""
    return estimate.interval is not None and estimate.interval[0] <= 0


def play_text(result: FitResult, name: str) -> str:
    """Write a play with its unit or, if there may be none, the most that its interval allows."""
    estimate = result.parameters[name]
    unit = parameter_unit(result, name)
    value, interval = estimate_text(estimate, unit)
    return f"under {interval.split()[-1]} {unit.symbol}" if may_be_none(estimate) else value


def chance_text(chance: float) -> str:
    return "over 99 %" if chance > 0.99 else f"{100 * chance:.0f} %"


def status_text(result: FitResult) -> str:
    """Say which values a doubtful fit leaves to be used."""
    usable = [name for name, estimate in result.parameters.items() if estimate.usable]
    codes = [warning.code for warning in result.warnings]
    only_sampling = all(code in NOTES or "posterior" in code for code in codes)
    if only_sampling and len(usable) == len(result.parameters):
        return "The estimates can be used. The doubt is about the posterior samples."
    others = [name for name in result.parameters if name not in usable]
    if len(usable) > 4 and 0 < len(others) < len(usable):
        return f"All the values can be used but {', '.join(others)}."
    if usable:
        return f"Only these values can be used: {', '.join(usable)}."
    return "Do not use these values before dealing with the warnings."


def answer(result: FitResult) -> str:
    """Say which joint is how loose or, where no play was fitted, what was determined.

    No value is quoted unless it is usable.
    """
    found = plays(result)
    if not found:
        return _without_play(result)
    # Clearances and backlashes have different units, so each has a loosest of its own.
    groups = dict[str, list[Play]]()
    for play in found:
        groups.setdefault(result.parameters[play.name].unit, []).append(play)
    return " ".join(_loosest(result, group) for group in groups.values())


def _loosest(result: FitResult, group: list[Play]) -> str:
    first = group[0]
    joints = list(dict.fromkeys(play.joint for play in group))
    usable = [play for play in group if result.parameters[play.name].usable]
    if not usable:
        return f"This fit does not establish the {first.kind} of {listed(joints)}."
    if usable == group and all(may_be_none(result.parameters[play.name]) for play in group):
        widest = max(group, key=lambda play: result.parameters[play.name].interval or ())
        most = typeset_amount(play_text(result, widest.name))
        nothing = f"The fit finds no {first.kind} in {listed(joints)}"
        return f"{nothing}: any is {most} (95\u00a0% interval)."
    if len(joints) == 1:
        return f"Joint {first.joint} has {listed(_size(result, play) for play in usable)}."
    if first not in usable or first.name not in result.loosest:
        known = (f"{play.joint} has {_size(result, play)}" for play in usable[:_MOST_NAMED])
        return f"This fit does not establish which joint is the loosest, but {listed(known)}."
    chance = result.loosest[first.name]
    if chance >= _SURE:
        verb = "is"
    elif chance >= 0.5:
        verb = "is probably"
    else:
        verb = "may be"
    claim = f"Joint {first.joint} {verb} the loosest of {len(joints)}"
    claim = typeset_sentence(f"{claim} (probability {chance_text(chance)})")
    return f"{claim}, with {_size(result, first)}."


def _size(result: FitResult, play: Play) -> str:
    size = f"a {play.kind} of {_with_interval(result, play.name)}"
    recording = play.name.partition(f".{play.kind}[")[2].removesuffix("]")
    return f"{size} in {recording}" if recording else size


def _with_interval(result: FitResult, name: str) -> str:
    unit = parameter_unit(result, name)
    value, interval = estimate_text(result.parameters[name], unit)
    if result.parameters[name].interval is None:
        return typeset_amount(value)
    return f"{typeset_amount(value)} (95\u00a0% interval {typeset(interval, unit.symbol)})"


def _without_play(result: FitResult) -> str:
    """Say what a fit that has no clearance or backlash among its parameters has found."""
    sentences = []
    if result.learned:
        learned = listed(result.laws) if result.laws else counted(len(result.learned), "array")
        sentences.append(f"The fit learned {learned}.")
    usable = {name: estimate for name, estimate in result.parameters.items() if estimate.usable}
    if len(usable) > _MOST_NAMED:
        sentences += [_overview(result, usable), _most_telling(result, usable)]
    elif usable:
        values = listed(f"{name} = {_with_interval(result, name)}" for name in usable)
        sentences.append(f"The fit finds {values}.")
    elif result.parameters:
        sentences.append("This fit establishes none of its values.")
    return " ".join(sentences)


def _overview(result: FitResult, usable: dict[str, Estimate]) -> str:
    """Say how many values were determined, and how closely the median one was."""
    count = len(result.parameters)
    share = f"all {count}" if len(usable) == count else f"{len(usable)} of {count}"
    margins = sorted(map(_relative_margin, usable.values()))
    typical = margins[len(margins) // 2]
    # A value at zero has only an upper limit, and a share of it would mean nothing.
    if not typical < 1:
        return f"The fit determines {share} values."
    within = typeset_amount(amount(100 * typical, "%", 1))
    return f"The fit determines {share} values, half of them within {within}."


def _most_telling(result: FitResult, usable: dict[str, Estimate]) -> str:
    """Quote the greatest friction or, if none was fitted, the least certain value."""
    for field in ("friction_torque", "friction_force", "friction.dynamic"):
        if levels := [name for name in usable if name.endswith(f".{field}")]:
            roughest = max(levels, key=lambda name: usable[name].value)
            size = _with_interval(result, roughest)
            return f"The friction is greatest in {roughest.split('.')[1]}, at {size}."
    worst = max(usable, key=lambda name: _relative_margin(usable[name]))
    return f"The least certain is {worst}, at {_with_interval(result, worst)}."


def _relative_margin(estimate: Estimate) -> float:
    low, high = estimate.interval or (-1e300, 1e300)
    return (high - low) / 2 / max(abs(estimate.value), 1e-300)


def shortfall(result: FitResult) -> str:
    """Say what the model lacks or has wrong, as far as the fit could tell."""
    return " ".join(map(typeset_sentence, _shortfalls(result)))


def _shortfalls(result: FitResult) -> Iterator[str]:
    codes = {warning.code for warning in result.warnings}
    differences = [finding for finding in result.findings if isinstance(finding, Difference)]
    omissions = [finding for finding in differences if isinstance(finding, Omission)]
    named = (omissions or differences)[:_MOST_NAMED]
    yield from named
    if others := len(differences) - len(named):
        yield f"The fit found {counted(others, 'more difference')}, listed below."
    if "poor_fit" in codes:
        is_partly = any(estimate.usable for estimate in result.parameters.values())
        yield f"The model does not follow {'every sensor' if is_partly else 'the recordings'}."
    elif differences or not result.sensors:
        return
    elif "model_error" in codes:
        yield "The model lacks something that the fit could not name. The intervals allow for it,"
        yield "and the residuals below show when it acts."
    elif result.status == "ok":
        yield "The recordings show nothing that the model lacks."
