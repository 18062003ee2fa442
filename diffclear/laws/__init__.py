"""Contact, damping and friction laws as pure JAX functions of scalars, in SI units."""

from .anisotropic import anisotropic_friction
from .bristles import bristle_rate
from .curves import (
    brown_mcphee_friction,
    ramp_friction,
    static_dynamic_friction,
    stribeck_curve,
    tanh_friction,
)
from .damping import (
    bai_zhao_damping,
    carvalho_martins_damping,
    exact_damping,
    flores_damping,
    hu_guo_damping,
    hunt_crossley_damping,
    lankarani_nikravesh_damping,
)
from .elastic import bai_zhao_force, contact_modulus, hertz_force, hertz_stiffness, liu_force
from .smooth import smooth_onset
from .stiction import stiction_friction
from .viscous import impact_force, kelvin_voigt_damping

__all__ = [
    "anisotropic_friction",
    "bai_zhao_damping",
    "bai_zhao_force",
    "bristle_rate",
    "brown_mcphee_friction",
    "carvalho_martins_damping",
    "contact_modulus",
    "exact_damping",
    "flores_damping",
    "hertz_force",
    "hertz_stiffness",
    "hu_guo_damping",
    "hunt_crossley_damping",
    "impact_force",
    "kelvin_voigt_damping",
    "lankarani_nikravesh_damping",
    "liu_force",
    "ramp_friction",
    "smooth_onset",
    "static_dynamic_friction",
    "stiction_friction",
    "stribeck_curve",
    "tanh_friction",
]
