"""The manipulator's fit, and differential evolution round Exudyn, on two cores each.

The rival fits only the record's first second, which is easier, and is stopped as soon as its best
point has the clearance within 1 %, the restitution within 0.01 and the friction within 10 %.
"""

import compileall
import multiprocessing
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution

import diffclear

from .common import ROOT, STUDY, TRUTH, best_of, command, cores, release, seconds, versions
from .rival import MANIPULATOR, exudyn_run, fastest, theirs

RECORDING = STUDY.recordings[0]
FIRST = RECORDING.times <= 1.0


def _misfit(settings, point):
    try:
        times, _, rates = exudyn_run(
            MANIPULATOR, MANIPULATOR.theirs(*point), settings, duration=1.0
        )
    except theirs.exudyn.SolverError:
        return np.inf
    gyros, total = (rates[:, [2, 3]].sum(axis=1), rates[:, [2, 3, 6]].sum(axis=1)), 0.0
    for gyro, signal in zip(gyros, RECORDING.signals.values(), strict=True):
        errors = np.interp(RECORDING.times[FIRST], times, gyro) - signal[FIRST]
        total += np.mean(errors**2) / np.var(signal)
    return total


def _is_right(point):
    return bool(np.all(np.abs(point - [*TRUTH.values()]) < [2e-6, 0.01, 0.01]))


def _evolve(settings, pool, seed):
    found = differential_evolution(
        partial(_misfit, settings),
        [parameter.bounds for parameter in STUDY.parameters.values()],
        maxiter=60,
        tol=0,
        rng=seed,
        polish=False,
        workers=pool.map,
        updating="deferred",
        callback=lambda intermediate_result: _is_right(intermediate_result.x),
    )
    outcome = "reached it" if _is_right(found.x) else "gave up"
    print(f"  differential evolution, seed {seed}: {outcome} after {found.nfev} runs", end="")


def commands():
    """The command from cold, and its best time with a warm cache, in turns with the release's."""
    with cores(2), tempfile.TemporaryDirectory() as folder:
        for source in (ROOT, release()):
            compileall.compile_dir(source / "diffclear", quiet=1)  # As installing does.

        def timed(name, version):
            config = version.get("source", ROOT) / "configs" / "manipulator.toml"
            out = Path(tempfile.mkdtemp(dir=folder), "fit")  # An old result would hide a crash.
            cache = Path(folder, f"{name} cache")
            span, _ = command("fit", config, "--out", out, cache=cache, **version)
            if not (out / "result.json").exists():
                raise RuntimeError(f"the fit of {name} crashed")
            return span

        cold, *warm = ([timed(*pair) for pair in versions().items()] for _ in range(3))
    for title, spans in (("cold", cold), ("with a warm cache", np.min(warm, axis=0))):
        for name, span in zip(versions(), spans, strict=True):
            print(f"  the command, {title}, {name}: {span:.1f} s, ratio {span / spans[0]:.2f}")


def main():
    commands()
    with cores(2):
        print(f"  --help: {min(command('--help', cache=0)[0] for _ in range(3)):.2f} s")
        (warm,) = best_of(3, lambda: diffclear.fit(STUDY, progress=False))
        print(f"  again in the same process: {warm:.2f} s")
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            for seed in range(3):
                spent = seconds(partial(_evolve, fastest(MANIPULATOR, 1e-2)[0], pool, seed))
                print(f", {spent:.0f} s, ratio {spent / warm:.1f}")
