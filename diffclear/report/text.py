"""Studies, fits and sweeps as text for a terminal."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _keys
from .._errors import InputError
from ..identification.comparison import Ranked
from ..identification.recording import noise_level
from ..identification.result import Estimate, FitResult, Plan
from ..identification.study import Study
from ..mechanism.joints.base import AbstractJoint
from ..simulation.run import Run
from ..sweeps.design import Design
from ..sweeps.job import Job


def _table(title: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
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


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _remark(joint: AbstractJoint) -> str:
    play = [m.play for m in joint.motions() if m.play is not None]
    remarks = [f"clearance {1e3 * play[0]:g} mm"] if play else []
    centred = play and not np.any(joint.initial_state().position[: len(joint.motions()[0].axes)])
    remarks += ["starts centred"] if centred else []
    remarks += ["friction"] if joint.has_friction() or getattr(joint, "friction", None) else []
    remarks += [f"stop on {name}" for name in joint.stops]
    return ", ".join(remarks)


def describe_study(study: Study, initial: Run) -> str:
    """`initial` is the mechanism at its start."""
    mechanism = study.mechanism
    joints, loops = mechanism.joints.values(), len(mechanism.topology().loops)
    freedoms = sum(len(joint.initial_state().velocity) - joint.is_driven() for joint in joints)
    kind = "planar" if mechanism.planar else "spatial"
    size = f"{_counted(freedoms, 'degree')} of freedom"
    if loops:
        size = f"{_counted(freedoms, 'free coordinate')} and {_counted(loops, 'closed loop')}"
    lines = [f"A {kind} mechanism with {size}.", ""]

    def start(name: str) -> str:
        joint = mechanism.joints[name]
        if not joint.effort:
            return ""
        turns = joint.effort == "torque"
        value = float(initial[f"joints.{name}.{'angle' if turns else 'position'}"][0])
        value = round(math.degrees(value) if turns else value, 9) + 0.0
        verb = "driven from" if joint.is_driven() else "at"
        return f"{verb} {amount(value, 'deg' if turns else 'm')}"

    def place(body: str) -> str:
        position = np.round(initial[f"bodies.{body}.position"][0], 12) + 0.0
        return f"centre of mass at ({', '.join(f'{x:.4g}' for x in position)}) m"

    bodies = mechanism.bodies.items()
    lines += _table("Bodies", ((n, amount(b.mass, "kg"), place(n)) for n, b in bodies))
    lines += _table(
        "Joints",
        (
            (n, j.kind, f"{j.parent} -> {j.child}", start(n), _remark(j))
            for n, j in mechanism.joints.items()
        ),
    )
    contacts = mechanism.contacts.items()
    lines += _table("Contacts", ((n, c.kind, f"{c.body} on {c.plane_body}") for n, c in contacts))
    depths = {
        key: float(np.max(initial[f"{key}.penetration"][0])) for key in mechanism.interfaces()
    }
    overlaps = ((key, amount(1e3 * depth, "mm")) for key, depth in depths.items() if depth > 1e-9)
    lines += _table("Overlapping at the start", overlaps)
    lines += _table("Forces", ((name, force.kind) for name, force in mechanism.forces.items()))
    units = mechanism.sensor_units()
    lines += _table(
        "Sensors",
        ((n, getattr(s, "measures", s.kind), units[n]) for n, s in mechanism.sensors.items()),
    )
    for recording in (*study.recordings, *study.validation):
        span = f"{recording.times[0]:g} to {recording.times[-1]:g} s"
        lines += _table(
            f"Recording {recording.name}, {span}",
            (
                (
                    name,
                    f"{np.isfinite(signal).sum()} samples",
                    f"{np.nanmin(signal):.4g} to {amount(np.nanmax(signal), units[name])}",
                    f"noise about {noise_level(signal):.2g}",
                )
                for name, signal in recording.signals.items()
            ),
        )
        lines += [f"Note: {note}\n" for note in recording.notes]
    lines += _table(
        "To fit",
        (
            (key, f"{p.bounds[0]:g} to {amount(p.bounds[1], _keys.entry(mechanism, key).unit)}")
            for key, p in study.parameters.items()
        ),
    )
    if study.parameters and not study.recordings:
        lines += ["No recording is named: pass one to fit with --data.", ""]
    return "\n".join(lines).rstrip()


def estimate_text(estimate: Estimate) -> tuple[str, str]:
    """The value and its interval, with as many digits as the interval warrants."""
    value, unit, interval = estimate
    scale = 1.0
    if unit == "m" and abs(value) < 0.1:
        scale, unit = 1e-3, "mm"
    elif unit == "rad":
        scale, unit = math.pi / 180, "deg"
    if interval is None:
        return amount(value / scale, unit), "not determined"
    width = max(interval[1] - interval[0], 1e-9 * abs(value), 1e-300)
    digits = max(3, math.ceil(math.log10(max(abs(value), width) / width)) + 2)
    middle, low, high = (f"{number / scale:#.{digits}g}" for number in (value, *interval))
    return f"{middle} {unit}".strip(), f"{low} to {high}"


def _findings(title: str, result: FitResult | Plan) -> Iterator[str]:
    estimates = [(name, *estimate_text(found)) for name, found in result.parameters.items()]
    yield from _table(title, [("", "value", "95 % interval"), *estimates])
    pairs = (
        (a, b, result.correlations[a][b]) for a, b in itertools.combinations(result.parameters, 2)
    )
    yield from _table(
        "Strong correlations", ((a, b, f"{r:+.3f}") for a, b, r in pairs if abs(r) > 0.9)
    )


def _warnings(result: FitResult | Plan) -> list[str]:
    return [f"Warning ({warning.code}): {warning.message}" for warning in result.warnings]


def describe_plan(plan: Plan) -> str:
    title = "To be expected, if the config's values are true and the model is right"
    return "\n".join([*_findings(title, plan), *_warnings(plan)]).rstrip()


def describe_fit(result: FitResult) -> str:
    lines = list(_findings("Estimates", result))
    lines += _table(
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
    sensors = [
        (name, amount(found.rms, found.unit), amount(found.noise, found.unit))
        for name, found in result.sensors.items()
    ]
    lines += _table("Residuals", [("", "rms", "noise"), *sensors])
    lines += _table(
        "Residuals of held-out recordings",
        (
            (recording, name, amount(fit.rms, fit.unit), f"over {found.coverage:.0%} of it")
            for recording, found in result.validation.items()
            for name, fit in found.sensors.items()
        ),
    )
    if windows := result.windows:
        lines.append(
            f"Windows of up to {windows.length:.3g} s: {windows.locked} locked on, covering "
            f"{windows.coverage:.0%} of the data, and {windows.set_aside} set aside."
        )
    lines += [
        f"Note: {n}: {note}" for n, own in result.curves.items() for note in own.recording.notes
    ]
    lines += _warnings(result)
    doubtful = "DOUBTFUL. Do not use these values before dealing with the warnings above."
    lines.append(f"Status: {'ok' if result.status == 'ok' else doubtful}")
    return "\n".join(lines)


def describe_comparison(ranking: Sequence[Ranked]) -> str:
    rows = [("", "candidate", "held-out error", "followed", "unknowns", "status")]
    for place, (name, error, coverage, result, failure) in enumerate(ranking, 1):
        size, status = ("", f"FAILED: {failure}")
        if result is not None:
            codes = ", ".join(dict.fromkeys(warning.code for warning in result.warnings))
            size, status = str(len(result.parameters)), result.status + f" ({codes})" * bool(codes)
        rows.append((str(place), name, f"{error:.2%}", f"{coverage:.0%}", size, status))
    lines = list(_table("Ranked by RMS error on held-out data, over the signals' spread", rows))
    if ranking[1].error < 1.1 * ranking[0].error < np.inf:
        lines.append("The first two are within 10 %, which is weak evidence: prefer the simpler.")
    return "\n".join(lines).rstrip()


def describe_design(design: Design, job: Job) -> str:
    rows = []
    for key, (axis, values) in design.coordinates.items():
        ends = f"{values.min():.4g} to {amount(values.max(), job.unit(key))}"
        rows.append((key, _counted(len(values), "sample" if axis == "sample" else "value"), ends))
    lines = list(_table(f"A sweep of {_counted(design.count, 'run')}", rows))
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
    lines = [*_table("Over all runs", rows), f"{_counted(table['ok'].size, 'run')}."]
    if len(failed):
        first = table["status"][np.unravel_index(failed[0], table["ok"].shape)]
        place = ", ".join(f"{key} = {float(value):.6g}" for key, value in first.coords.items())
        lines[-1] = f"{len(failed)} of {table['ok'].size} runs FAILED; see `ok` and `status`."
        lines.append(f"  At {place}: {first.item()}")
    return "\n".join(lines)
