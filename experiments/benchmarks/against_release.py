"""Warm runs, first runs and memory beside the release's, each in a fresh Python, taking turns."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import diffclear

from .chain import chain
from .common import (
    ROOT,
    STUDY,
    TRUTH,
    best_of,
    cores,
    manipulator,
    python,
    release,
    seconds,
    slider_crank,
)
from .gradients import gyros


def warm():
    values, reverse = jnp.array(list(TRUTH.values())), diffclear.Solver(gradients="reverse")
    crank, turns = slider_crank(5e-4), np.linspace(0, 0.024, 2001)

    def orbit(clearance):
        trial = crank.with_values({"joints.wrist_pin.clearance": clearance})
        return diffclear.simulate(trial, turns)["joints.wrist_pin.eccentricity"]

    calls = {
        "manipulator, every output": partial(diffclear.simulate, manipulator(), STUDY.times),
        "manipulator, two gyros": partial(jax.jit(gyros), values),
        "their Jacobian": partial(jax.jit(jax.jacfwd(gyros)), values),
        "their gradient in reverse": partial(
            jax.jit(jax.grad(lambda values: jnp.sum(gyros(values, reverse) ** 2))), values
        ),
        "slider-crank": partial(diffclear.simulate, crank, turns),
        "its Jacobian": partial(jax.jit(jax.jacfwd(orbit)), 5e-4),
    }
    with cores(1):
        return dict(zip(calls, best_of(60, *calls.values()), strict=True))


def first(links, play):
    mechanism, times = chain(int(links), play == "loose"), np.linspace(0, 0.5, 501)
    run = partial(diffclear.simulate, mechanism, times)
    return {f"{links} {play} links, {name}": seconds(run) for name in ("first run", "again")}


def million():
    run = partial(diffclear.simulate, manipulator(), np.linspace(0, 2, 1_000_000), outputs=())
    return {"a million samples": seconds(run)}


def _measured(source, *case):
    _, memory, printed = python("-m", __name__, *case, source=source)
    rows = [line.rsplit(" ", 1) for line in printed.splitlines()]
    return {name: float(span) for name, span in rows}, memory


def main():
    cases = [["warm"], ["first", 20, "loose"], ["first", 10, "ideal"], ["million"]]
    with cores(2):
        for case in cases:
            (old, old_memory), (new, memory) = (
                _measured(tree, *case) for tree in (release(), ROOT)
            )
            for name, span in new.items():
                print(f"  {name}: {span:.3g} s, {span / old[name]:.2f} of {old[name]:.3g} s")
            print(f"    {memory:.2f} GB against {old_memory:.2f} GB", flush=True)
        for name, span in _measured(ROOT, "first", 100, "ideal")[0].items():
            print(f"  {name}: {span:.3g} s")


if __name__ == "__main__":
    measure = {"warm": warm, "first": first, "million": million}[sys.argv[1]]
    for name, span in measure(*sys.argv[2:]).items():
        print(name, span)
