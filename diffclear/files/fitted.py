"""What a fitted config records of its fit, in its table `[fitted]`, for `export` to read."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import NamedTuple

from .. import _keys
from .._errors import InputError, located, refuse_unknown, require_type
from ..identification.result import FitResult
from ..identification.verdict import is_sound
from ..mechanism.mechanism import Mechanism
from ..storage.kinds import FITTED_BY
from .config import Config
from .document import set_value


class Verdict(NamedTuple):
    """A fit's status, the intervals of its usable values, and the keys of the others."""

    status: str = ""
    ranges: Mapping[str, tuple[float, float]] = {}
    unusable: Sequence[str] = ()


def verdict_of(result: FitResult) -> Verdict:
    """Return the verdict by key. A value for each recording has that of the first."""
    estimates = {}
    for name, estimate in result.parameters.items():
        estimates.setdefault(name.partition("[")[0], estimate)
    unusable = [key for key, estimate in estimates.items() if not estimate.usable]
    values = result.mechanism.values()
    uncertain = {key: each for key, each in result.uncertain.items() if key in values}
    if not is_sound(result.warnings):
        unusable += uncertain
    ranges = {
        key: each.interval
        for key, each in (*estimates.items(), *uncertain.items())
        if each.interval is not None and key not in unusable
    }
    return Verdict(result.status, ranges, unusable)


def earlier_values(result: FitResult, drawn: Mechanism) -> dict[str, float | None]:
    """Return what undoes the values that are not usable, by key. None takes a value out."""
    earlier = drawn.with_deformed_bodies().values()
    parts = {key for key, *_ in _keys.walk(result.mechanism)}
    values: dict[str, float | None] = {}
    for key in verdict_of(result).unusable:
        owner = key.rpartition(".")[0]
        if key.startswith("sensors."):  # No model file has them.
            continue
        if key in earlier or owner not in parts:  # A vector's entries are zero by default.
            values[key] = float(earlier.get(key, 0.0))
        elif owner.count(".") < 2 or any(other.startswith(f"{owner}.") for other in earlier):
            values[key] = None
        else:  # The fit added the whole law.
            values[owner] = None
    return values


def fitted_table(result: FitResult, drawn: Mechanism) -> dict[str, object]:
    """Return the table. In `before`, false stands for a value that the config did not have."""
    status, ranges, unusable = verdict_of(result)
    before = {k: False if v is None else v for k, v in earlier_values(result, drawn).items()}
    intervals = {key: [float(f"{end:.6g}") for end in ends] for key, ends in ranges.items()}
    return {"status": status, "unusable": list(unusable), "before": before, "intervals": intervals}


def without_unusable(config: Config) -> Verdict:
    """Put back what a fitted `config` had before each value that is not usable, in place."""
    table = config.document.unwrap().get("fitted")
    with located("fitted", config.path):
        if table is None:
            if config.document.as_string().startswith(f"# {FITTED_BY} Status: doubtful"):
                raise InputError(
                    "is missing, so nothing says which of this doubtful fit's values are usable. "
                    "Fit again, or delete the file's first line to export them all."
                )
            return Verdict()
        require_type(table, Mapping, "", "the table that a fit writes")
        refuse_unknown(table, ("status", "unusable", "before", "intervals"))
        try:
            ranges = {k: (float(a), float(b)) for k, (a, b) in table.get("intervals", {}).items()}
            unusable = list(map(str, table.get("unusable", ())))
            before = dict(table.get("before", {}))
        except (TypeError, ValueError, AttributeError):
            raise InputError("is not as a fit wrote it. Fit again, or remove this table.") from None
    for key, value in before.items():
        if value is False:
            _discard(config.document, key)
        else:
            set_value(config.document, key, value)
    return Verdict(str(table.get("status", "")), ranges, unusable)


def _discard(table: MutableMapping, key: str) -> None:
    """Remove a dotted key from nested tables, if it is there."""
    *path, last = key.split(".")
    for name in path:
        table = table.get(name, {})
    table.pop(last, None)
