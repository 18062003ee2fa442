"""Everything that solves refuses to do so in float32."""

import jax
import numpy as np
import pandas as pd
import pytest
from models import block

import diffclear as dc

SPRING = block(stiffness=10.0, initial={"position": 0.1})
TIMES = np.linspace(0, 1, 21)
KEY = "joints.rail.stiffness"


def study():
    table = pd.DataFrame({"time (s)": TIMES, "x (m)": 0.1 * np.cos(2 * TIMES)})
    return dc.Study(SPRING, dc.read_recording(table, SPRING), {KEY: (1.0, 20.0)})


@pytest.mark.parametrize(
    "solve",
    [
        lambda: dc.simulate(SPRING, TIMES),
        lambda: dc.simulate(SPRING, TIMES, dc.Solver(method="moreau")),
        lambda: dc.Ode(SPRING),
        lambda: dc.moreau([[1.0]], lambda time, q, u: -q, None, [1.0], [0.0], TIMES),
        lambda: dc.sweep(SPRING, {KEY: [1.0, 2.0]}, TIMES),
        lambda: dc.fit(study()),
        lambda: dc.Objective(study())([0.5]),
    ],
    ids=["simulate", "rigid", "Ode", "moreau", "sweep", "fit", "Objective"],
)
def test_float32_is_refused_with_the_cause(solve):
    with jax.enable_x64(False), pytest.raises(dc.InputError, match=r"jax_enable_x64: .* float32"):
        solve()
