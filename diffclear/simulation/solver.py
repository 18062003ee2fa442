"""The settings of the time integration."""

import dataclasses
from collections.abc import Iterator

import diffrax

from .._errors import InputError, wrong_type
from .._fields import Count, Number, Real, Requirement, Text
from .._part import Part


@dataclasses.dataclass(frozen=True)
class _Method(Text):
    """One of `choices`, or a diffrax solver that can take adaptive steps along a single ODE."""

    def convert(self, value: object) -> str | diffrax.AbstractSolver:
        names = ", ".join(map(repr, self.choices))
        accepted = f"{names}, or in Python a diffrax solver such as diffrax.Dopri5()"
        if isinstance(value, str):
            try:
                return super().convert(value)
            except InputError as error:
                if hasattr(diffrax, value.removeprefix("diffrax.").removesuffix("()")):
                    error.problem = f"{value!r} is not known. Choose from {accepted}, unquoted."
                raise
        if isinstance(value, type) and issubclass(value, diffrax.AbstractSolver):
            raise InputError(f"expected a solver, not its class. Write {value.__name__}().")
        if not isinstance(value, diffrax.AbstractSolver):
            raise wrong_type(value, "", f"one of {accepted}")
        _check_diffrax_solver(value)
        return value


def _check_diffrax_solver(solver: diffrax.AbstractSolver) -> None:
    """Raise `InputError`, with the cure, unless the solver can take a mechanism's steps."""
    name = type(solver).__name__
    term = diffrax.ODETerm(lambda time, state, _: state)
    if solver.term_structure not in (diffrax.AbstractTerm, diffrax.ODETerm):
        raise InputError(
            f"{name} needs several terms, as stochastic, IMEX and symplectic solvers do, and a "
            "mechanism is one ODE term. Choose a solver such as diffrax.Dopri5() or, for a stiff "
            "model, diffrax.Kvaerno5()."
        )
    if not isinstance(solver, diffrax.AbstractAdaptiveSolver):
        raise InputError(
            f"{name} has no error estimate, which adaptive steps need. Choose a solver that has "
            f"one, such as diffrax.Dopri5(), or wrap this: diffrax.HalfSolver({name}())."
        )
    if solver.error_order(term) is None:
        raise InputError(f"{name} does not give its order. Define its method `order(terms)`.")
    try:
        hash(solver)
    except TypeError:
        raise InputError(
            f"{name} holds an array, so it cannot be compiled in. Give its settings as Python "
            "numbers or tuples, or make them class attributes."
        ) from None


class Solver(Part):
    """How accurately, and by what method, a mechanism is integrated.

    Args:
        tolerance: The error allowed in one step, relative to each state's size. Eccentricity counts
            against the clearance. Repeat a run at a hundredth of it to see if it suffices.
        method: `"tsit5"` is the explicit method of Tsitouras (2011). `"dopri8"`, of Prince and
            Dormand (1981), suits smooth motion at tight tolerances. `"rodas4"`, of Hairer and
            Wanner (1996), suits stiff laws. `"auto"` is `"rodas4"` for a stiff model, such as one
            with oil, a latch or friction that holds, and otherwise `"tsit5"`. `"moreau"` makes
            contacts rigid and lets friction stick, in steps of a fixed length (Moreau, 1988). It
            may also be any diffrax ODE solver that has an error estimate, such as
            `diffrax.Bosh3()`.
        max_steps: The number of steps after which a run fails.
        max_step: A cap (s) on the step. Loads need none, since their jumps and pulses are found.
        gradients: How `grad` and its kin differentiate a solve. `"forward"` carries a tangent
            through it for each number that is differentiated, up to `max_tangents`. `"reverse"`
            takes a reverse pass however few they are. Either serves every JAX transformation, but
            with `"reverse"` `jacfwd` and `jvp` take a second solve.
        step: The length (s) of the steps of `"moreau"`. By default it is a hundred-thousandth of
            the run.
        max_iterations: `"moreau"` fails if the forces of one step take more iterations than this to
            settle within `tolerance`.
        max_tangents: With more numbers to differentiate than this, `grad` and its kin take a
            reverse pass, whose cost is fixed.
    """

    tolerance: Real = Number(at_least=1e-14, at_most=0.1).field(1e-7)
    method: str | diffrax.AbstractSolver = _Method(
        ("auto", "tsit5", "dopri8", "rodas4", "moreau")
    ).field("auto")
    max_steps: int = Count().field(2_000_000)
    max_step: Real | None = Number("s", above=0).field(None)
    gradients: str = Text(("forward", "reverse")).field("forward")
    step: Real | None = Number("s", above=0).field(None)
    max_iterations: int = Count().field(10_000)
    max_tangents: int = Count().field(24)

    def requirements(self) -> Iterator[Requirement]:
        problem = 'must be "forward" for method = "moreau".'
        yield Requirement("gradients", self.gradients == "forward" or not self.is_rigid, problem)

    @property
    def is_rigid(self) -> bool:
        """Whether the method is `"moreau"`, which treats contacts as rigid."""
        return self.method == "moreau"
