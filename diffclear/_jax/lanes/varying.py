"""Which values of a trace may differ between the lanes, given which of its arguments do."""

from collections.abc import Sequence

from jax.extend.core import ClosedJaxpr, JaxprEqn, Var

from ..jaxprs import Atom, open_jaxpr, scan_counts

Flags = list[bool]

CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
"""The primitives that only call a trace, and the parameter that holds it."""


def varying_results(equation: JaxprEqn, flags: Flags) -> Flags:
    """Return which of an equation's results may vary, if its flagged operands do."""
    name = equation.primitive.name
    params = equation.params
    if not any(flags) or name == "pmax":
        return [False] * len(equation.outvars)
    if name in CALLS:
        return _of_trace(params[CALLS[name]], flags)
    if name == "while":
        return _of_while(equation, flags)
    if name == "scan":
        return _of_scan(equation, flags)
    if name == "cond" and not flags[0]:
        branches = (_of_trace(branch, flags[1:]) for branch in params["branches"])
        return [any(of_result) for of_result in zip(*branches, strict=True)]
    return [True] * len(equation.outvars)


def _of_trace(traced: ClosedJaxpr, flags: Flags) -> Flags:
    jaxpr = open_jaxpr(traced)
    varying = {variable for variable, flag in zip(jaxpr.invars, flags, strict=True) if flag}

    def flags_of(atoms: Sequence[Atom]) -> Flags:
        return [isinstance(atom, Var) and atom in varying for atom in atoms]

    for equation in jaxpr.eqns:
        results = varying_results(equation, flags_of(equation.invars))
        varying.update(out for out, flag in zip(equation.outvars, results, strict=True) if flag)
    return flags_of(jaxpr.outvars)


def _of_while(equation: JaxprEqn, flags: Flags) -> Flags:
    """Spread the flags until they settle. If the lanes may stop apart, the whole carry varies."""
    params = equation.params
    # The operands are the condition's constants, the body's constants, and the carry.
    split = params["cond_nconsts"]
    first = split + params["body_nconsts"]
    carried = flags[first:]
    before = None
    while carried != before:
        before = carried
        spread = _of_trace(params["body_jaxpr"], flags[split:first] + before)
        (diverges,) = _of_trace(params["cond_jaxpr"], flags[:split] + before)
        carried = [diverges or old or new for old, new in zip(before, spread, strict=True)]
    return carried


def _of_scan(equation: JaxprEqn, flags: Flags) -> Flags:
    """Spread the flags through the carry until they settle, as for a `while`."""
    fixed, count = scan_counts(equation)
    carried = flags[fixed : fixed + count]
    while True:
        results = _of_trace(
            equation.params["jaxpr"], flags[:fixed] + carried + flags[fixed + count :]
        )
        spread = [old or new for old, new in zip(carried, results[:count], strict=True)]
        if spread == carried:
            return carried + results[count:]
        carried = spread
