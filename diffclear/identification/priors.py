"""Values that are known only roughly, as `[fit.uncertain]` lists them."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from .. import _keys
from .._errors import InputError, located, suggest
from .._fields import Number, Real
from .._part import Part
from ..mechanism.mechanism import Mechanism, any_inertias

_SHARE = re.compile(r"\s*(?:±|\+/?-)?\s*(\d+\.?\d*|\.\d+)\s*%\s*")
_FORMS = 'Write a share such as "5 %", a ratio such as { factor = 10 }, or a range [lower, upper].'

DEVIATIONS = 2.0
"""How many standard deviations lie between a prior's centre and the farther end of its range."""


class Prior(NamedTuple):
    """A normal distribution about `centre`, with 95 % of it from `lower` to `upper`, in SI units.

    With `by_ratio` it is normal in the logarithm. The value never leaves `limits`.
    """

    lower: float
    centre: float
    upper: float
    by_ratio: bool
    limits: tuple[float, float]


Tolerance: TypeAlias = str | Mapping[str, float] | tuple[float, float] | list[float]
"""A share such as "5 %", a ratio such as `{"factor": 10}`, or a range in SI units."""


def matching_keys(mechanism: Mechanism, pattern: str) -> dict[str, _keys.Entry]:
    """Return the numbers that `pattern` names, by key, or raise `InputError` if there are none."""
    known = {key: entry for key, entry in _keys.entries(mechanism) if not entry.is_array}
    keys = _keys.matching(pattern, known)
    if not keys:
        raise InputError(f"no number of the model has this key. {suggest(pattern, known)}")
    # The name of a vector stands only for the components that it has.
    return {
        key: known[key]
        for key in keys
        if known[key].value is not None or key.count(".") == pattern.count(".")
    }


def resolve_priors(mechanism: Mechanism, uncertain: Mapping[str, Tolerance]) -> dict[str, Prior]:
    """Return a prior for each key that `uncertain` names. A key in full overrides a wildcard."""
    priors = {}
    for pattern in sorted(uncertain, key=lambda pattern: -pattern.count("*")):
        with located(pattern):
            matching = {
                key: _prior(mechanism, key, entry.value, uncertain[pattern])
                for key, entry in matching_keys(mechanism, pattern).items()
            }
            if not any(matching.values()):
                raise InputError(
                    "is zero or left out in the model, so it has no share or ratio. Give a range, "
                    "[lower, upper]."
                )
        priors |= {key: prior for key, prior in matching.items() if prior is not None}
    return priors


def _prior(
    mechanism: Mechanism, key: str, value: Real | None, tolerance: Tolerance
) -> Prior | None:
    """Return one key's prior, or None if the tolerance is relative to a zero or missing value."""
    if isinstance(tolerance, list | tuple) and len(tolerance) == 2:
        lower, upper = (float(Number().convert(end)) for end in tolerance)
        if lower >= upper:
            raise InputError(f"the lower end, {lower:g}, must be below the upper, {upper:g}.")
        return prior_between(mechanism, key, lower, (lower + upper) / 2, upper)
    if value is None:
        value = 1.0 if key.endswith(".gain") else 0.0
    value = float(value)
    factors = factors_of(tolerance)
    if value == 0:
        return None
    lower, upper = sorted(value * factor for factor in factors)
    by_ratio = isinstance(tolerance, Mapping) and value > 0
    return prior_between(mechanism, key, lower, value, upper, by_ratio=by_ratio)


def factors_of(tolerance: Tolerance) -> tuple[float, float]:
    """Return the least and the most by which a share or a ratio lets a value be multiplied."""
    if isinstance(tolerance, str) and (match := _SHARE.fullmatch(tolerance)):
        share = float(match[1]) / 100
        if not 0 < share < 1:
            raise InputError("must be between 0 and 100 %. For more, write { factor = ... }.")
        return 1 - share, 1 + share
    if isinstance(tolerance, Mapping) and set(tolerance) == {"factor"}:
        factor = float(Number().convert(tolerance["factor"]))
        if not 1 < factor <= 1e6:
            raise InputError(f"must be above 1 and at most 1e6, not {factor:g}.", "factor")
        return 1 / factor, factor
    raise InputError(f"cannot read {tolerance!r}. {_FORMS}")


def prior_between(
    part: Part,
    key: str,
    lower: float,
    centre: float,
    upper: float,
    *,
    by_ratio: bool = False,
) -> Prior:
    """Return a prior whose limits lie half as far again from the centre as its range does.

    Where the `part` that has the `key` is not valid so far out, the limit is the end of the range.
    """
    limits = []
    for end in (lower, upper):
        beyond = end * (end / centre) ** 0.5 if by_ratio else end + (end - centre) / 2
        if not _is_valid(part, key, beyond):
            beyond = end
            try:
                _with_value(part, key, end)
            except InputError as error:
                raise InputError(f"allows {end:g}, which is not valid: {error}") from None
        limits.append(beyond)
    return Prior(lower, centre, upper, by_ratio, (limits[0], limits[1]))


def prior_about(centre: float, margin: float) -> Prior:
    """Return the prior of a value that may be off by a `margin`, and has no limits of its own."""
    limits = centre - 1.5 * margin, centre + 1.5 * margin
    return Prior(centre - margin, centre, centre + margin, False, limits)


def _with_value(part: Part, key: str, value: float) -> Part:
    with any_inertias():
        return _keys.replace(part, {key: value})


def _is_valid(part: Part, key: str, value: float) -> bool:
    try:
        _with_value(part, key, value)
    except InputError:
        return False
    return True
