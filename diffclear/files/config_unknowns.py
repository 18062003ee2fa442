"""Reading what a fit is to find, and what it is to allow for, from a config."""

from collections.abc import Iterator, Mapping
from typing import Any

from .. import _keys
from .._errors import (
    InputError,
    join_key,
    located,
    refuse_unknown,
)
from ..identification.parameters import Parameter
from ..identification.priors import Tolerance, matching_keys
from ..identification.rig.inertias import is_whole_body
from ..mechanism.mechanism import Mechanism
from .units import to_si


def read_parameters(
    table: Mapping[str, object], mechanism: Mechanism, prefix: str = ""
) -> Iterator[tuple[str, Parameter]]:
    """Yield each key of `[fit.parameters]` with its `Parameter`, whose bounds are in SI units."""
    for name, entry in table.items():
        key = join_key(prefix, name)
        if isinstance(entry, dict) and _continues_key(entry, key, mechanism):
            yield from read_parameters(entry, mechanism, key)
        else:
            yield key, _parameter(key, entry, mechanism)


def _continues_key(table: Mapping[str, object], key: str, mechanism: Mechanism) -> bool:
    """Tell whether a table is only the rest of a dotted key that was written without quotes."""
    if not table or "bounds" in table:
        return False
    is_nested = all(isinstance(item, dict | list) for item in table.values())
    return is_nested and key not in dict(_keys.entries(mechanism))


def _parameter(key: str, entry: object, mechanism: Mechanism) -> Parameter:
    """Read a parameter that is given by its bounds, or by a table with those and its options."""
    unit = _keys.entry(mechanism, key).unit
    with located(key):
        options: dict[str, Any] = dict(entry) if isinstance(entry, dict) else {"bounds": entry}
        refuse_unknown(options, ("bounds", "per_recording"))
        bounds = options.pop("bounds", None)
        if not isinstance(bounds, list) or len(bounds) != 2:
            raise InputError(f"expected the bounds [lower, upper], not {bounds!r}.")
        lower, upper = bounds
        return Parameter((to_si(lower, unit), to_si(upper, unit)), **options)


def read_uncertain(table: object, mechanism: Mechanism) -> dict[str, Tolerance] | None:
    """Convert `[fit.uncertain]` to tolerances by key or pattern, in SI units.

    True gives None, which leaves the choice to the fit, and false gives no tolerances. Where
    patterns overlap, the one with fewer wildcards wins.
    """
    if isinstance(table, bool):
        return None if table else {}
    if not isinstance(table, dict):
        raise InputError(f"expected a table, begun by [fit.uncertain], or false, not {table!r}.")
    ranges = {}
    relative = {}
    for pattern, tolerance in sorted(flattened(table), key=lambda pair: -pair[0].count("*")):
        with located(pattern):
            # A range is read for each key, since a wildcard may match numbers of several units.
            matches = {} if is_whole_body(pattern) else matching_keys(mechanism, pattern)
            for key, entry in matches.items():
                ranges.pop(key, None)
                if isinstance(tolerance, list):
                    ranges[key] = [to_si(end, entry.unit) for end in tolerance]
        if not (matches and isinstance(tolerance, list)):
            relative[pattern] = tolerance
    return relative | ranges


def flattened(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield the entries of a table by dotted key, whether or not the keys were quoted."""
    for name, entry in table.items():
        key = join_key(prefix, name)
        if isinstance(entry, dict) and entry and "factor" not in entry and "." not in name:
            yield from flattened(entry, key)
        else:
            yield key, entry
