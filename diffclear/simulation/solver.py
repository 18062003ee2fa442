"""The settings of the time integration."""

from collections.abc import Iterator

from .._fields import Count, Number, Part, Real, Requirement, Text


class Solver(Part):
    """How accurately, and by what method, a mechanism is integrated.

    - `tolerance`: the error allowed in one step, relative to each state's size. Eccentricity
      counts against the clearance. Repeat a run at a hundredth of it to see if it suffices.
    - `method`: "tsit5"; "dopri8", for smooth motion at tight tolerances; or "rodas4",
      for stiff laws. "auto" is "rodas4" where a friction law has a state, and "tsit5" elsewhere.
      "moreau" makes contacts rigid and lets friction stick, in steps of a fixed length.
    - `step` (s): that length; by default a hundred-thousandth of the run.
    - `max_iterations`: "moreau" fails if a step's forces take more to settle within `tolerance`.
    - `max_steps`: the run fails after this many.
    - `max_step` (s): a cap on the step, for a load function with pulses that could be missed.
    - `gradients`: "forward" serves every JAX transformation, at a cost that grows with the
      number of parameters. "reverse" serves only `grad` and its kin, at a fixed cost that is
      lower beyond a handful of parameters.
    """

    tolerance: Real = Number(at_least=1e-14, at_most=0.1).field(1e-7)
    method: str = Text(("auto", "tsit5", "dopri8", "rodas4", "moreau")).field("auto")
    max_steps: int = Count().field(2_000_000)
    max_step: Real | None = Number("s", above=0).field(None)
    gradients: str = Text(("forward", "reverse")).field("forward")
    step: Real | None = Number("s", above=0).field(None)
    max_iterations: int = Count().field(10_000)

    def requirements(self) -> Iterator[Requirement]:
        problem = 'must be "forward" for method = "moreau".'
        yield Requirement("gradients", self.gradients == "forward" or not self.is_rigid, problem)

    @property
    def is_rigid(self) -> bool:
        return self.method == "moreau"
