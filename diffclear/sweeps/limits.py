"""The limits that a build's summaries should keep within."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from .._errors import InputError, located, suggest, wrong_type
from .._fields import Number

Limit: TypeAlias = float | Sequence[float | None]
"""The greatest magnitude that is allowed, or `(lower, upper)` with None for an open end."""

_KINDS = {
    "peak": "peaks",
    "impacts": "contacts",
    "share": "contacts",
    "deviation": "deviation",
    "exponent": "lyapunov",
    "final": "final",
    "time": "settling",
}
"""The kind of summary that makes the variables whose names end in each word."""


def require_summary(name: object, known: Collection[str]) -> None:
    """Raise `InputError` unless `name` is among the `known` summaries of a sweep."""
    if isinstance(name, str) and name in known:
        return
    for word, kind in _KINDS.items():
        if str(name).endswith(word) and not any(other.endswith(word) for other in known):
            raise InputError(f'is not a summary of this sweep. Add "{kind}" to its summaries.')
    raise InputError(f"is not a summary of this sweep. {suggest(str(name), list(known))}")


def checked_limits(limits: object, known: Collection[str]) -> dict[str, tuple[float, float]]:
    """Return each `Limit` in the argument `limits` as two ends, of which one may be infinite."""
    if not isinstance(limits, Mapping):
        raise wrong_type(limits, "limits", 'limits by summary, as in {"tip.final": (-0.01, 0.01)}')
    ranges = {}
    for name, limit in limits.items():
        with located(f"limits.{name}"):
            require_summary(name, known)
            ranges[name] = _range(limit)
    return ranges


def _range(limit: object) -> tuple[float, float]:
    if not isinstance(limit, tuple | list):
        magnitude = float(Number().convert(limit))
        if magnitude < 0:
            raise InputError("a single number limits the magnitude. Give [lower, upper] instead.")
        return -magnitude, magnitude
    if len(limit) != 2:
        raise InputError(f"expected a greatest magnitude, or [lower, upper], not {limit!r}.")
    lower = _end(limit[0], -math.inf)
    upper = _end(limit[1], math.inf)
    if lower > upper:
        raise InputError(f"the lower limit, {lower:g}, must not be above the upper, {upper:g}.")
    if math.isinf(lower) and math.isinf(upper):
        raise InputError("is open at both ends. Give a lower or an upper limit.")
    return lower, upper


def _end(given: object, open_end: float) -> float:
    return open_end if given is None or given == open_end else float(Number().convert(given))
