"""Speed and memory, as ratios in one run. It needs Linux, two cores and the `benchmark` extra.

    python experiments/benchmark.py [runs] [sweep] [gradients] [fit] [six_axis] [chain]
        [against_release] [gpu]

With no names it runs all that the machine allows, in about ten minutes. The variable BASELINE
names a commit to compare with, in place of the release.
"""

import importlib
import sys

import jax

import diffclear  # noqa: F401  Before JAX starts, so that its flags take effect.

if __name__ == "__main__":
    print(f"Python {sys.version.split()[0]}, JAX {jax.__version__}, {jax.devices()}")
    sections = ["runs", "sweep", "gradients", "fit", "six_axis", "chain", "against_release"]
    for name in sys.argv[1:] or sections + ["gpu"] * (jax.default_backend() == "gpu"):
        section = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{section.__doc__.splitlines()[0]}", flush=True)
        with jax.default_device("cpu"):
            section.main()
