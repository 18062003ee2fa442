"""A config's `[sweep]` table, as the arguments of `sweep`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import _keys
from .._errors import InputError, join_key, located, suggest
from .._fields import Count, Number, Text
from ..mechanism.mechanism import Mechanism
from ..simulation.solver import Solver
from ..sweeps.design import MOST_RUNS
from .document import RANGE
from .units import to_si

_TIMES = ("settle", "period")
_VALUES = ("parameters", "paired", "samples", "seed")
_KEYS = (*_VALUES, "noise_seed", "outputs", "trajectories", "summaries", *_TIMES)
_DISTRIBUTIONS = {"uniform": "[lower, upper]", "normal": "[mean, standard deviation]"}
_FORM_KEYS = {*RANGE, *_DISTRIBUTIONS}
_FORMS = "a list, { from = ..., to = ..., count = ... }, { uniform = [...] } or { normal = [...] }"


def sweep_arguments(
    table: Mapping[str, Any], mechanism: Mechanism, solver: Solver
) -> dict[str, Any]:
    arguments = dict(table)
    for key, value in table.items():
        with located(key):
            if key not in _KEYS:
                raise InputError(f"unknown key. {suggest(key, _KEYS)}")
            if key in _TIMES:
                arguments[key] = to_si(value, "s")
    with located("parameters"):
        if not isinstance(table.get("parameters"), dict) or not table["parameters"]:
            raise InputError("is missing. List the keys to sweep under [sweep.parameters].")
        arguments["parameters"] = {}
        for key, given in _flattened(table["parameters"]):
            if key in _KEYS:
                raise InputError("belongs under [sweep]. Move it above [sweep.parameters].", key)
            unit = _keys.entry({"solver": solver} if key.startswith("solver.") else mechanism, key)
            with located(key):
                arguments["parameters"][key] = _values(given, unit.unit)
    return arguments


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML nests a dotted key that is written without quotes."""
    for name, given in table.items():
        is_table = isinstance(given, dict) and given
        holds_names = not prefix and name in Mechanism.specs()  # A body may be called `count`.
        if is_table and "." not in name and (holds_names or not given.keys() & _FORM_KEYS):
            yield from _flattened(given, join_key(prefix, name))
        else:
            yield join_key(prefix, name), given


def _number(given: Any, unit: str) -> float:
    return float(Number().convert(to_si(given, unit)))


def _values(given: Any, unit: str) -> Any:
    if isinstance(given, list) and given:
        return np.array([_number(item, unit) for item in given])
    if isinstance(given, dict) and given.keys() & set(RANGE):
        return _range(given, unit)
    if not (isinstance(given, dict) and len(given) == 1 and given.keys() <= _DISTRIBUTIONS.keys()):
        raise InputError(f"expected {_FORMS}, not {given!r}.")
    from scipy import stats  # Slow to import, and seldom needed.

    ((kind, pair),) = given.items()
    with located(kind):
        if not isinstance(pair, list) or len(pair) != 2:
            raise InputError(f"expected {_DISTRIBUTIONS[kind]}, not {pair!r}.")
        place, second = (_number(item, unit) for item in pair)
        width = second - place if kind == "uniform" else second
        if not width > 0:
            raise InputError(f"has no spread. Give {_DISTRIBUTIONS[kind]}.")
    return (stats.uniform if kind == "uniform" else stats.norm)(place, width)


def _range(given: Mapping[str, Any], unit: str) -> np.ndarray:
    def read(key: str, convert: Any) -> Any:
        with located(key):
            if key not in given:
                raise InputError("is missing. A range needs from, to and count.")
            return convert(given[key])

    for key in given.keys() - set(RANGE):
        raise InputError(f"unknown key. {suggest(key, RANGE)}", key)
    first, last = (read(key, lambda value: _number(value, unit)) for key in RANGE[:2])
    count = read("count", Count().convert)
    if count > MOST_RUNS:
        raise InputError(f"must be at most {MOST_RUNS:,}.", "count")
    if "spacing" not in given or read("spacing", Text(("linear", "log")).convert) == "linear":
        return np.linspace(first, last, count)
    if not first * last > 0:
        raise InputError(
            'can be "log" only if both ends have one sign, and neither is 0.', "spacing"
        )
    return np.geomspace(first, last, count)
