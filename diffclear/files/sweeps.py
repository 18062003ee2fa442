"""A config's `[sweep]` table, as the arguments of `sweep`."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from .. import _keys
from .._errors import InputError, join_key, located, refuse_unknown
from .._fields import Count, Number, Text
from ..mechanism.mechanism import Mechanism
from ..simulation.solver import Solver
from ..sweeps.design import MOST_RUNS, Values
from ..sweeps.limits import require_summary
from ..sweeps.selection import ScalarSummary, Selection, select
from ..sweeps.signals import Signals
from .document import RANGE
from .units import to_si

_Value = TypeVar("_Value")
_TIMES = ("settle", "period")
_VALUES = ("parameters", "paired", "samples", "seed")
_KEYS = (
    *_VALUES,
    "noise_seed",
    "outputs",
    "trajectories",
    "summaries",
    "settling_band",
    "limits",
    *_TIMES,
)
_ENDS = ("lower", "upper")
_DISTRIBUTIONS = {"uniform": "[lower, upper]", "normal": "[mean, standard deviation]"}
_FORM_KEYS = {*RANGE, *_DISTRIBUTIONS, *_ENDS}
_FORMS = "a list, { from = ..., to = ..., count = ... }, { uniform = [...] } or { normal = [...] }"


def sweep_arguments(
    table: Mapping[str, object], mechanism: Mechanism, solver: Solver
) -> dict[str, object]:
    """Convert the table's numbers to SI units, and its ranges and distributions to objects."""
    refuse_unknown(table, _KEYS)
    arguments = dict(table)
    for key, value in table.items():
        if key in _TIMES:
            with located(key):
                arguments[key] = to_si(value, "s")
    with located("parameters"):
        arguments["parameters"] = dict(_parameters(table.get("parameters"), mechanism, solver))
    if "limits" in table or "settling_band" in table:
        selection = selection_of(table, mechanism)
        if "limits" in table:
            scalars = selection.scalars(mechanism)
            with located("limits"):
                arguments["limits"] = dict(_limits(table["limits"], scalars))
        if "settling_band" in table:
            signals = Signals(mechanism, selection.outputs).units
            with located("settling_band"):
                arguments["settling_band"] = _settling_band(table["settling_band"], signals)
    return arguments


def selection_of(table: Mapping[str, object], mechanism: Mechanism) -> Selection:
    """Return the signals and summaries that a `[sweep]` table asks for, with their defaults."""
    outputs = table.get("outputs", ())
    return select(mechanism, outputs, table.get("summaries"), table.get("trajectories", True))


def _parameters(
    table: object, mechanism: Mechanism, solver: Solver
) -> Iterator[tuple[str, Values]]:
    if not isinstance(table, dict) or not table:
        raise InputError("is missing. List the keys to sweep under [sweep.parameters].")
    for key, values in flattened(table):
        _require_own_key(key, "parameters")
        entry = _keys.entry({"solver": solver} if key.startswith("solver.") else mechanism, key)
        with located(key):
            yield key, _values(values, entry.unit)


def _require_own_key(key: str, table: str) -> None:
    if key in _KEYS:
        raise InputError(f"belongs under [sweep]. Move it above [sweep.{table}].", key)


def _limits(table: object, scalars: Mapping[str, ScalarSummary]) -> Iterator[tuple[str, object]]:
    if not isinstance(table, dict):
        raise InputError(f"expected a table, begun by [sweep.limits], not {table!r}.")
    for name, limit in flattened(table):
        _require_own_key(name, "limits")
        with located(name):
            require_summary(name, scalars)
            if isinstance(limit, dict):
                refuse_unknown(limit, _ENDS)
                limit = [limit.get(end) for end in _ENDS]
            unit = scalars[name].unit
            if isinstance(limit, list):
                yield name, [to_si(end, unit) for end in limit]
            else:
                yield name, to_si(limit, unit)


def _settling_band(band: object, signals: Mapping[str, str]) -> object:
    if not isinstance(band, dict):
        try:
            return to_si(band, "")
        except InputError as error:
            error.problem += ' For a width in a signal\'s unit, write { SIGNAL = "0.1 mm" }.'
            raise
    widths = dict(flattened(band))
    for name in widths.keys() & signals.keys():
        with located(name):
            widths[name] = to_si(widths[name], signals[name])
    return widths


def flattened(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield a table's entries by whole key. TOML nests a dotted key that has no quotes."""
    for name, written in table.items():
        holds_names = not prefix and name in Mechanism.specs()  # A body may be called `count`.
        nested = written if isinstance(written, dict) and "." not in name else {}
        if nested and (holds_names or not nested.keys() & _FORM_KEYS):
            yield from flattened(nested, join_key(prefix, name))
        else:
            yield join_key(prefix, name), written


def _number(written: object, unit: str) -> float:
    return float(Number().convert(to_si(written, unit)))


def _values(written: object, unit: str) -> Values:
    if isinstance(written, list) and written:
        return np.array([_number(item, unit) for item in written])
    if isinstance(written, dict) and written.keys() & set(RANGE):
        return _range(written, unit)
    if isinstance(written, dict) and len(written) == 1:
        ((kind, pair),) = written.items()
        if kind in _DISTRIBUTIONS:
            return _distribution(kind, pair, unit)
    raise InputError(f"expected {_FORMS}, not {written!r}.")


def _distribution(kind: str, pair: object, unit: str) -> Values:
    from scipy import stats  # Slow to import, and seldom needed.

    with located(kind):
        if not isinstance(pair, list) or len(pair) != 2:
            raise InputError(f"expected {_DISTRIBUTIONS[kind]}, not {pair!r}.")
        place, second = (_number(item, unit) for item in pair)
        width = second - place if kind == "uniform" else second
        if not width > 0:
            raise InputError(f"has no spread. Give {_DISTRIBUTIONS[kind]}.")
    return (stats.uniform if kind == "uniform" else stats.norm)(place, width)


def _range(written: Mapping[str, object], unit: str) -> np.ndarray:
    def read(key: str, convert: Callable[[object], _Value]) -> _Value:
        with located(key):
            if key not in written:
                raise InputError("is missing. A range needs from, to and count.")
            return convert(written[key])

    refuse_unknown(written, RANGE)
    first = read("from", lambda value: _number(value, unit))
    last = read("to", lambda value: _number(value, unit))
    count = read("count", Count().convert)
    if count > MOST_RUNS:
        raise InputError(f"must be at most {MOST_RUNS:,}.", "count")
    if "spacing" not in written or read("spacing", Text(("linear", "log")).convert) == "linear":
        return np.linspace(first, last, count)
    if not first * last > 0:
        raise InputError(
            'can be "log" only if both ends have one sign, and neither is 0.', "spacing"
        )
    return np.geomspace(first, last, count)
