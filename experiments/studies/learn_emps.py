"""A learned friction law against Coulomb plus viscous friction, on the measured EMPS axis.

python -m experiments.studies.learn_emps FOLDER [REPORT]

The folder has DATA_EMPS.mat and DATA_EMPS_PULSES.mat; docs/measured.md says where to get them.
Both models are fitted to the first, and judged on the second.
"""

import dataclasses
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp

import diffclear as dc

CONFIG = Path(__file__).parents[2] / "configs" / "emps.toml"


class NeuralFriction(eqx.Module):
    """It may differ with the direction, and so stands for the force's offset too."""

    mlp: eqx.nn.MLP

    def __call__(self, speed):
        return 20.0 * self.mlp(jnp.array([speed / 0.1, jnp.tanh(speed / 1e-3)]))


def studies(folder):
    data, held_out = Path(folder, "DATA_EMPS.mat"), Path(folder, "DATA_EMPS_PULSES.mat")
    plain = dc.load(CONFIG, data, validation=held_out)
    law = NeuralFriction(eqx.nn.MLP(2, "scalar", 8, 1, jnp.tanh, key=jax.random.key(0)))
    axis = dataclasses.replace(plain.mechanism.joints["axis"], friction_force=law, damping=None)
    learned = dataclasses.replace(
        plain,
        mechanism=dataclasses.replace(plain.mechanism, joints={"axis": axis}),
        parameters={"bodies.carriage.mass": (10.0, 300.0), "joints.axis.friction_force": None},
    )
    return {"Coulomb and viscous": plain, "learned": learned}


if __name__ == "__main__":
    for name, study in studies(sys.argv[1]).items():
        result = dc.fit(study)
        (held_out,) = result.validation.values()
        print(
            f"{name}: {result.status}, mass {result.values['bodies.carriage.mass']:.2f} kg, "
            f"residual {result.sensors['force'].rms:.3f} N, "
            f"and {held_out.sensors['force'].rms:.3f} N held out"
        )
        if result.learned and sys.argv[2:]:
            dc.write_report(result, sys.argv[2], title="EMPS, with a learned law")
