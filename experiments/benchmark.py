"""Speed and memory, as ratios in one run. It needs Linux, two cores and the `benchmark` extra.

    python experiments/benchmark.py [machines] [runs] [sweep] [gradients] [fit] [robots] [long_log]
        [unseen] [six_axis] [sizes] [chain] [gpu]

With no names it runs all that the machine allows, in about an hour. The variable BASELINE
names a commit to compare with, in place of the release. NEWEST names the Python of an environment
with a later JAX, which is then timed too. `robots` needs DIFFCLEAR_REFERENCE_DATA.
"""

import importlib
import sys
from pathlib import Path

import jax

import diffclear  # noqa: F401  It switches JAX to float64.

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    print(f"Python {sys.version.split()[0]}, JAX {jax.__version__}, {jax.devices()}")
    sections = ["machines", "runs", "sweep", "gradients", "fit", "robots", "long_log"]
    sections += ["unseen", "six_axis", "sizes", "chain"]
    for name in sys.argv[1:] or sections + ["gpu"] * (jax.default_backend() == "gpu"):
        section = importlib.import_module(f"experiments.benchmarks.{name}")
        print(f"\n{section.__doc__.splitlines()[0]}", flush=True)
        with jax.default_device("cpu"):
            section.main()
