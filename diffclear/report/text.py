"""Fits, plans and comparisons as text for a terminal."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from .._units import Units, display_unit
from ..identification.result import Estimate, FitResult
from ..inference.comparison import Ranked
from ..inference.result import Plan
from .answer import chance_text, parameter_unit, play_text, sensor_unit, status_text
from .figures import Cell, by_joint, figure_notes
from .quantities import amount, counted, estimate_text, span

_MOST_CORRELATIONS = 8


def columns_taken(text: str) -> int:
    """Count the columns that `text` fills: two for a wide character, and none for an accent."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def table_lines(title: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield a title, the `rows` in aligned columns and an empty line; or nothing, without rows."""
    rows = list(rows)
    if not rows:
        return
    widths = [max(map(columns_taken, column)) for column in zip(*rows, strict=True)]
    yield title
    for row in rows:
        cells = zip(row, widths, strict=True)
        padded = (cell + " " * (width - columns_taken(cell)) for cell, width in cells)
        yield "  " + "  ".join(padded).rstrip()
    yield ""


def abridged(keys: Sequence[str]) -> str:
    """Join the keys in a row, giving those that differ only in their part's name as one pattern."""
    groups = dict[str, list[str]]()
    for key in keys:
        group, *names = key.split(".")
        groups.setdefault(".".join([group, "*", *names[1:]]), []).append(key)
    return ", ".join(alike[0] if len(alike) == 1 else pattern for pattern, alike in groups.items())


def whole_body_text(share: float) -> str:
    return f"mass, centre and inertia within about {100 * share:.3g} %"


def loosest_text(result: FitResult) -> list[str]:
    """Rank the joints from the loosest down, for each unit in which several plays were fitted."""
    sentences = []
    for unit in dict.fromkeys(result.parameters[name].unit for name in result.loosest):
        names = [name for name in result.loosest if result.parameters[name].unit == unit]
        by_size = sorted(names, key=lambda name: -result.parameters[name].value)
        ranking = ", ".join(_ranked_play(result, name) for name in by_size)
        chance = chance_text(result.loosest[names[0]])
        first = f"The loosest joint is {names[0].split('.')[1]}, with a probability of {chance}."
        sentences.append(f"{first} In order: {ranking}.")
    return sentences


def _ranked_play(result: FitResult, name: str) -> str:
    text = f"{name.split('.')[1]} {play_text(result, name)}"
    return text if result.parameters[name].usable else f"{text} (not usable)"


def allowed_text(result: FitResult) -> list[tuple[str, str]]:
    """List what was allowed for the uncertain values. Like keys and tolerances share a row."""
    groups = dict[tuple[str, str], list[str]]()
    for key, tolerance in _tolerances(result):
        group, _, *fields = key.split(".")
        pattern = ".".join([group, "*", *("*" if field.isdecimal() else field for field in fields)])
        groups.setdefault((pattern, tolerance), []).append(key)
    rows = []
    for (pattern, tolerance), keys in groups.items():
        # A pattern that stands in several rows does not say which keys each has.
        is_ambiguous = sum(other == pattern for other, _ in groups) > 1
        if len(keys) == 1 or (is_ambiguous and len(keys) <= 3):
            rows += [(key, tolerance) for key in keys]
        else:
            rows.append((pattern, tolerance))
    return rows


def _tolerances(result: FitResult) -> Iterator[tuple[str, str]]:
    """Yield each uncertain key with its range in words. A whole body's inertia counts as one."""
    for key, allowance in result.uncertain.items():
        unit, size = result.units.get(key, (allowance.unit, 1.0))
        lower, upper = (end / size for end in allowance.allowed)
        body = ".".join(key.split(".")[:2])
        signs_of_a_whole = {f"{body}.mass", f"{body}.inertia.xy", f"{body}.center_of_mass.z"}
        if not signs_of_a_whole <= result.uncertain.keys():
            yield key, _range_text(key, lower, upper, unit)
        elif key.endswith(".mass"):
            yield body, whole_body_text(math.expm1((upper - lower) / (upper + lower)))


def _range_text(key: str, lower: float, upper: float, unit: str) -> str:
    """Write a range as a share if it is narrow, as a factor if wide, and else by its ends."""
    if lower * upper <= 0:
        return f"{round(lower, 11) + 0:.2g} to {upper:.2g} {unit}".strip()
    if key.endswith((".phase", ".initial.angle")):  # A share of an angle would mean nothing.
        return f"within {(upper - lower) / 2:.2g} {unit}"
    ratio = max(upper / lower, lower / upper)
    if ratio > 3.5:
        return f"within a factor of {ratio**0.5:.2g}"
    if ratio > 1.6:
        return f"{lower:.2g} to {upper:.2g} {unit}".strip()
    return f"within {100 * abs((upper - lower) / (upper + lower)):.2g} %"


def estimate_lines(title: str, result: FitResult | Plan, units: Units) -> Iterator[str]:
    rows = [("", "value", "95 % interval", "")]
    for name, estimate in result.parameters.items():
        verdict = "" if estimate.usable else "NOT USABLE"
        unit = display_unit(units, name, estimate.unit, estimate.value)
        rows.append((name, *estimate_text(estimate, unit), verdict))
        if estimate.rebound and estimate.rebound.value != estimate.value:
            rows.append(("  as a rebound ratio", *estimate_text(estimate.rebound), verdict))
    yield from table_lines(title, rows)
    yield from table_lines("Strong correlations", _strong_correlations(result))


def _strong_correlations(result: FitResult | Plan) -> Iterator[tuple[str, str, str]]:
    """Yield a row for each of the strongest few, and then one that counts the rest."""
    correlations = result.correlations
    pairs = [
        (a, b) for a, b in itertools.combinations(correlations, 2) if abs(correlations[a][b]) > 0.9
    ]
    pairs.sort(key=lambda pair: -abs(correlations[pair[0]][pair[1]]))
    for a, b in pairs[:_MOST_CORRELATIONS]:
        yield a, b, f"{correlations[a][b]:+.3f}"
    if len(pairs) > _MOST_CORRELATIONS:
        yield f"and {len(pairs) - _MOST_CORRELATIONS} more, in result.json", "", ""


def warning_lines(result: FitResult | Plan) -> list[str]:
    return [f"Warning ({warning.code}): {warning.message}" for warning in result.warnings]


def profile_text(result: FitResult, name: str) -> str:
    """Write the interval from a parameter's profile likelihood, without its unit's symbol."""
    low, high = result.profiles[name].interval
    unit = parameter_unit(result, name)
    if low is None or high is None:
        return span((low, high), unit)
    return estimate_text(result.parameters[name]._replace(interval=(low, high)), unit)[1]


def band_text(result: FitResult, sensor: str) -> str:
    """Give the frequency up to which the model explains a sensor."""
    highest = result.bands.get(sensor, 0.0)
    return amount(highest, "Hz", 2) if highest else "no band"


def posterior_rows(result: FitResult) -> Iterator[tuple[str, ...]]:
    """Yield a heading and each sampled parameter's row. An uncertain value has one if at fault."""
    if result.sampling is None:
        return
    yield "", "median", "95 % interval", "R-hat", "effective draws, bulk and tail", ""
    for name, marginal in result.sampling.marginals.items():
        if name not in result.uncertain or not marginal.has_converged:
            figures = (
                f"{marginal.r_hat:.3f}",
                f"{marginal.ess_bulk:.0f} and {marginal.ess_tail:.0f}",
            )
            verdict = "" if marginal.has_converged else "NOT CONVERGED"
            estimate = Estimate(*marginal[:3])
            unit = display_unit(result.units, name, estimate.unit, estimate.value)
            yield name, *estimate_text(estimate, unit), *figures, verdict


def sampling_text(result: FitResult) -> str:
    """Say how any posterior samples were drawn."""
    if (sampling := result.sampling) is None:
        return ""
    lost = counted(sampling.divergences, "divergence")
    return f"{sampling.chains} NUTS chains of {sampling.draws} draws, with {lost}"


def _figure_rows(result: FitResult) -> Iterator[Sequence[str]]:
    """Yield the headings, and for each gear a row of values and one of their intervals."""
    headings, rows = by_joint(result, result.figures)
    if rows:
        yield "", *(heading.lower() for heading in headings)
    for joint, cells in rows.items():
        yield joint, *(cell.value if cell and cell.usable else "" for cell in cells)
        yield "", *map(_interval_cell, cells)


def _interval_cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    return f"({cell.interval})" if cell.usable else "NOT USABLE"


def _profile_rows(result: FitResult) -> Iterator[Sequence[str]]:
    for name in result.profiles:
        yield name, profile_text(result, name), parameter_unit(result, name).symbol


def _residual_rows(result: FitResult) -> Iterator[Sequence[str]]:
    if result.sensors:
        yield "", "rms", "noise", "believed up to"
    for name, fit in result.sensors.items():
        unit = sensor_unit(result, name, fit.unit)
        yield name, amount(fit.rms, unit, 3), amount(fit.noise, unit, 3), band_text(result, name)


def _held_out_rows(result: FitResult) -> Iterator[Sequence[str]]:
    for recording, validation in result.validation.items():
        for name, fit in validation.sensors.items():
            rms = amount(fit.rms, sensor_unit(result, name, fit.unit), 3)
            yield recording, name, rms, f"over {validation.coverage:.0%} of it"


def describe_fit(result: FitResult) -> str:
    """Write what `diffclear fit` prints."""
    lines = list(estimate_lines("Estimates", result, result.units))
    lines += table_lines("95 % intervals from the profile likelihood", _profile_rows(result))
    lines += table_lines(f"Posterior, from {sampling_text(result)}", posterior_rows(result))
    lines += [f"{sentence}\n" for sentence in loosest_text(result)]
    lines += table_lines("The reducers, as a catalogue would state them", _figure_rows(result))
    if result.figures:
        lines += [*figure_notes(result), ""]
    lines += table_lines(
        "How the rig differs from the model", ([finding] for finding in result.findings)
    )
    lines += table_lines("Allowed for, as known only roughly", allowed_text(result))
    lines += table_lines("Residuals", _residual_rows(result))
    lines += table_lines("Residuals of held-out recordings", _held_out_rows(result))
    if result.estimator == "SyntheticLikelihood":
        lines.append("The estimates come from the statistics of many runs.")
    elif windows := result.windows:
        lines.append(
            f"Windows of up to {windows.length:.3g} s: {windows.locked} locked on, covering "
            f"{windows.coverage:.0%} of the data, and {windows.set_aside} set aside."
        )
    for name, curves in result.curves.items():
        lines += [f"Note: {name}: {note}" for note in curves.recording.notes]
    lines += warning_lines(result)
    status = "ok" if result.status == "ok" else f"DOUBTFUL. {status_text(result)}"
    return "\n".join([*lines, f"Status: {status}"])


def describe_comparison(ranking: Sequence[Ranked]) -> str:
    """Write what `diffclear compare` prints."""
    rows = [("", "candidate", "held-out error", "followed", "unknowns", "status")]
    for place, (name, error, coverage, result, failure) in enumerate(ranking, 1):
        if result is None:
            size = ""
            status = f"FAILED: {failure}"
        else:
            size = str(len(result.parameters))
            codes = ", ".join(dict.fromkeys(warning.code for warning in result.warnings))
            status = f"{result.status} ({codes})" if codes else result.status
        rows.append((str(place), name, f"{error:.2%}", f"{coverage:.0%}", size, status))
    title = "Ranked by RMS error on held-out data, over the signals' spread"
    lines = list(table_lines(title, rows))
    if ranking[1].error < 1.1 * ranking[0].error < math.inf:
        lines.append("The first two are within 10 %, which is weak evidence: prefer the simpler.")
    return "\n".join(lines).rstrip()
