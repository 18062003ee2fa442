"""Contact, damping and friction laws as pure JAX functions of scalars, in SI units."""

from .damping import (
    bai_zhao_damping,
    exact_damping,
    hunt_crossley_damping,
    lankarani_nikravesh_damping,
)
from .elastic import bai_zhao_force, contact_modulus, hertz_force, hertz_stiffness, liu_force
from .friction import ramp_friction, static_dynamic_friction, tanh_friction
from .smooth import smooth_onset

__all__ = [
    "bai_zhao_damping",
    "bai_zhao_force",
    "contact_modulus",
    "exact_damping",
    "hertz_force",
    "hertz_stiffness",
    "hunt_crossley_damping",
    "lankarani_nikravesh_damping",
    "liu_force",
    "ramp_friction",
    "smooth_onset",
    "static_dynamic_friction",
    "tanh_friction",
]
