"""The settings of the time integration."""

import diffrax

from .._fields import Count, Number, Part, Real, Text
from .rodas import Rodas4

_EXPLICIT = {"tsit5": diffrax.Tsit5, "dopri8": diffrax.Dopri8}


class Solver(Part):
    """How accurately, and by what method, a mechanism is integrated.

    - `tolerance`: the error allowed in one step, relative to each state's size. Eccentricity
      counts against the clearance. Repeat a run at a hundredth of it to see if it suffices.
    - `method`: "tsit5"; "dopri8", which pays off for smooth motion at tight tolerances; or "rodas4",
      for stiff laws. "auto" is "rodas4" where a friction law has a state, and "tsit5" elsewhere.
    - `max_steps`: the run fails after this many.
    - `max_step` (s): a cap on the step, for a load function with pulses that could be missed.
    - `gradients`: "forward" serves every JAX transformation, at a cost that grows with the
      number of parameters. "reverse" serves only `grad` and its kin, at a fixed cost that is
      lower beyond some tens of parameters.
    """

    tolerance: Real = Number(at_least=1e-14, at_most=0.1).field(1e-7)
    method: str = Text(("auto", *_EXPLICIT, "rodas4")).field("auto")
    max_steps: int = Count().field(2_000_000)
    max_step: Real | None = Number("s", above=0).field(None)
    gradients: str = Text(("forward", "reverse")).field("forward")

    def is_explicit(self, has_deflections: bool) -> bool:
        return not has_deflections if self.method == "auto" else self.method in _EXPLICIT

    def stepper(self, has_deflections: bool) -> diffrax.AbstractSolver:
        if not self.is_explicit(has_deflections):
            return Rodas4()
        method = _EXPLICIT.get(self.method, diffrax.Tsit5)
        return method(scan_kind="lax" if self.gradients == "forward" else None)
