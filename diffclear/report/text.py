"""Fits and sweeps as text for a terminal."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from ..identification.comparison import Ranked
from ..identification.result import NOTES, Allowance, Estimate, FitResult, Plan
from ..sweeps.design import Design
from ..sweeps.job import Job


def table_lines(title: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    rows = list(rows)
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield title
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""


def amount(value: float, unit: str) -> str:
    return f"{value:.4g} {unit}".strip()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def abridged(keys: Sequence[str]) -> str:
    """The keys in a row, with those that differ only in their part's name given once."""
    groups = dict[str, list[str]]()
    for key in keys:
        group, _, *fields = (*key.split("."), "")
        groups.setdefault(".".join([group, "*", *fields[:-1]]), []).append(key)
    return ", ".join(own[0] if len(own) == 1 else pattern for pattern, own in groups.items())


def whole_body_text(share: float) -> str:
    return f"mass, centre and inertia within about {100 * share:.3g} %"


def estimate_text(estimate: Estimate | Allowance) -> tuple[str, str]:
    """The value and its interval, with as many digits as the interval warrants."""
    value, unit, interval = estimate[:3]
    scale = 1.0
    if unit == "m" and abs(value) < 0.1:
        scale, unit = 1e-3, "mm"
    elif unit == "rad":
        scale, unit = math.pi / 180, "deg"
    if interval is None:
        return amount(value / scale, unit), "not determined"
    width = max(min(interval[1] - interval[0], 1e300), 1e-9 * abs(value), 1e-300)
    digits = max(3, math.ceil(math.log10(max(abs(value), width) / width)) + 2)
    middle, low, high = (f"{number / scale:#.{digits}g}" for number in (value, *interval))
    return f"{middle} {unit}".strip(), f"{low} to {high}"


def estimate_rows(parameters: Mapping[str, Estimate]) -> Iterator[tuple[str, str, str, bool]]:
    """Each name, value, interval and verdict. A rebound ratio follows its nominal restitution."""
    for name, estimate in parameters.items():
        yield name, *estimate_text(estimate), estimate.usable
        if estimate.rebound and estimate.rebound.value != estimate.value:
            yield "  as a rebound ratio", *estimate_text(estimate.rebound), estimate.usable


def loosest_text(result: FitResult) -> list[str]:
    """For each unit in which several plays were fitted, the joints from the loosest down."""
    sentences = []
    for unit in dict.fromkeys(result.parameters[name].unit for name in result.loosest):
        names = [name for name in result.loosest if result.parameters[name].unit == unit]
        chance, order = result.loosest[names[0]], sorted(names, key=result.values.__getitem__)[::-1]
        how = "over 99 %" if chance > 0.99 else f"{100 * chance:.0f} %"
        listed = ", ".join(
            f"{name.split('.')[1]} {estimate_text(result.parameters[name])[0]}"
            + " (not usable)" * (not result.parameters[name].usable)
            for name in order
        )
        first = f"The loosest joint is {names[0].split('.')[1]}, with a probability of {how}."
        sentences.append(f"{first} In order: {listed}.")
    return sentences


def allowed_text(result: FitResult) -> list[tuple[str, str]]:
    """What was allowed for the uncertain values. Like keys with like tolerances share a row."""
    groups = dict[tuple[str, str], list[str]]()
    for key, (_, unit, _, (lower, upper)) in result.uncertain.items():
        body = ".".join(key.split(".")[:2])
        if {
            f"{body}.mass",
            f"{body}.inertia.xy",
            f"{body}.center_of_mass.z",
        } <= result.uncertain.keys():
            if not key.endswith(".mass"):
                continue
            key, tolerance = body, whole_body_text(math.expm1((upper - lower) / (upper + lower)))
        elif lower * upper <= 0:
            tolerance = f"{round(lower, 11) + 0:.2g} to {upper:.2g} {unit}".strip()
        elif (ratio := max(upper / lower, lower / upper)) > 3.5:
            tolerance = f"within a factor of {ratio**0.5:.2g}"
        elif ratio > 1.6:
            tolerance = f"{lower:.2g} to {upper:.2g} {unit}".strip()
        else:
            tolerance = f"within {100 * abs((upper - lower) / (upper + lower)):.2g} %"
        group, _, *fields = key.split(".")
        pattern = ".".join([group, "*", *("*" if field.isdecimal() else field for field in fields)])
        groups.setdefault((pattern, tolerance), []).append(key)
    return [
        (keys[0] if len(keys) == 1 else pattern, text) for (pattern, text), keys in groups.items()
    ]


def _estimates(title: str, result: FitResult | Plan) -> Iterator[str]:
    rows = [(*row[:3], "" if row[3] else "NOT USABLE") for row in estimate_rows(result.parameters)]
    yield from table_lines(title, [("", "value", "95 % interval", ""), *rows])
    pairs = (
        (a, b, result.correlations[a][b]) for a, b in itertools.combinations(result.correlations, 2)
    )
    yield from table_lines(
        "Strong correlations", ((a, b, f"{r:+.3f}") for a, b, r in pairs if abs(r) > 0.9)
    )


def _warnings(result: FitResult | Plan) -> list[str]:
    return [f"Warning ({warning.code}): {warning.message}" for warning in result.warnings]


def describe_plan(plan: Plan) -> str:
    title = "To be expected, if the config's values are true and the model is right"
    return "\n".join([*_estimates(title, plan), *_warnings(plan)]).rstrip()


def band_text(result: FitResult, sensor: str) -> str:
    highest = result.bands.get(sensor, 0.0)
    return f"{float(f'{highest:.2g}'):g} Hz" if highest else "no band"


def status_text(result: FitResult) -> str:
    """Which values a doubtful fit leaves to be used."""
    usable = [name for name, estimate in result.parameters.items() if estimate.usable]
    only_sampling = all(own.code in NOTES or "posterior" in own.code for own in result.warnings)
    if only_sampling and len(usable) == len(result.parameters):
        return "The estimates can be used. The doubt is about the posterior samples."
    others = [name for name in result.parameters if name not in usable]
    if len(usable) > 4 and 0 < len(others) < len(usable):
        return f"All the values can be used but {', '.join(others)}."
    if usable:
        return f"Only these values can be used: {', '.join(usable)}."
    return "Do not use these values before dealing with the warnings."


def posterior_rows(result: FitResult) -> Iterator[tuple[str, ...]]:
    """A heading, and each sampled parameter's row. An uncertain value has one if it is at fault."""
    if result.sampling is None:
        return
    yield "", "median", "95 % interval", "R-hat", "effective draws, bulk and tail", ""
    for name, own in result.sampling.marginals.items():
        if name not in result.uncertain or not own.has_converged:
            figures = f"{own.r_hat:.3f}", f"{own.ess_bulk:.0f} and {own.ess_tail:.0f}"
            verdict = "" if own.has_converged else "NOT CONVERGED"
            yield name, *estimate_text(Estimate(*own[:3])), *figures, verdict


def sampling_text(result: FitResult) -> str:
    if (own := result.sampling) is None:
        return ""
    lost = counted(own.divergences, "divergence")
    return f"{own.chains} NUTS chains of {own.draws} draws, with {lost}"


def describe_fit(result: FitResult) -> str:
    lines = list(_estimates("Estimates", result))
    lines += table_lines(
        "95 % intervals from the profile likelihood, in SI units",
        (
            (
                name,
                " to ".join(
                    "(not found)" if end is None else f"{end:.8g}" for end in found.interval
                ),
            )
            for name, found in result.profiles.items()
        ),
    )
    lines += table_lines(f"Posterior, from {sampling_text(result)}", posterior_rows(result))
    lines += [f"{sentence}\n" for sentence in loosest_text(result)]
    lines += table_lines("How the rig differs from the model", ([each] for each in result.findings))
    lines += table_lines("Allowed for, as known only roughly", allowed_text(result))
    sensors = [
        (
            name,
            amount(found.rms, found.unit),
            amount(found.noise, found.unit),
            band_text(result, name),
        )
        for name, found in result.sensors.items()
    ]
    lines += table_lines(
        "Residuals", [("", "rms", "noise", "believed up to"), *sensors] if sensors else []
    )
    lines += table_lines(
        "Residuals of held-out recordings",
        (
            (recording, name, amount(fit.rms, fit.unit), f"over {found.coverage:.0%} of it")
            for recording, found in result.validation.items()
            for name, fit in found.sensors.items()
        ),
    )
    if result.estimator == "SyntheticLikelihood":
        lines.append("The estimates come from the statistics of many runs.")
    elif windows := result.windows:
        lines.append(
            f"Windows of up to {windows.length:.3g} s: {windows.locked} locked on, covering "
            f"{windows.coverage:.0%} of the data, and {windows.set_aside} set aside."
        )
    lines += [
        f"Note: {n}: {note}" for n, own in result.curves.items() for note in own.recording.notes
    ]
    lines += _warnings(result)
    lines.append(f"Status: {'ok' if result.status == 'ok' else f'DOUBTFUL. {status_text(result)}'}")
    return "\n".join(lines)


def describe_comparison(ranking: Sequence[Ranked]) -> str:
    rows = [("", "candidate", "held-out error", "followed", "unknowns", "status")]
    for place, (name, error, coverage, result, failure) in enumerate(ranking, 1):
        size, status = ("", f"FAILED: {failure}")
        if result is not None:
            codes = ", ".join(dict.fromkeys(warning.code for warning in result.warnings))
            size, status = str(len(result.parameters)), result.status + f" ({codes})" * bool(codes)
        rows.append((str(place), name, f"{error:.2%}", f"{coverage:.0%}", size, status))
    lines = list(
        table_lines("Ranked by RMS error on held-out data, over the signals' spread", rows)
    )
    if ranking[1].error < 1.1 * ranking[0].error < np.inf:
        lines.append("The first two are within 10 %, which is weak evidence: prefer the simpler.")
    return "\n".join(lines).rstrip()


def describe_design(design: Design, job: Job) -> str:
    rows = []
    for key, (axis, values) in design.coordinates.items():
        ends = f"{values.min():.4g} to {amount(values.max(), job.unit(key))}"
        rows.append((key, counted(len(values), "sample" if axis == "sample" else "value"), ends))
    lines = list(table_lines(f"A sweep of {counted(design.count, 'run')}", rows))
    for row in design.rows(np.unique(np.linspace(0, design.count - 1, 200).astype(int))):
        try:
            job.at(row)
        except InputError as error:
            return "\n".join([*lines, f"Warning: some runs will fail. {error}"])
    return "\n".join(lines).strip()


def describe_sweep(table: Any) -> str:
    """The range of each summary over the runs, and why any of them failed."""
    rows, axes = [], table["ok"].dims
    for name, own in table.data_vars.items():
        if own.dims == axes and "units" in own.attrs and np.isfinite(own).any():
            unit = "" if own.units == "1" else own.units
            rows.append((name, f"{float(own.min()):.4g} to {amount(float(own.max()), unit)}"))
    failed = np.flatnonzero(~table["ok"].values)
    lines = [*table_lines("Over all runs", rows), f"{counted(table['ok'].size, 'run')}."]
    if len(failed):
        first = table["status"][np.unravel_index(failed[0], table["ok"].shape)]
        place = ", ".join(f"{key} = {float(value):.6g}" for key, value in first.coords.items())
        lines[-1] = f"{len(failed)} of {table['ok'].size} runs FAILED; see `ok` and `status`."
        lines.append(f"  At {place}: {first.item()}")
    return "\n".join(lines)
