"""Numbers with units, converted to SI."""

import functools
import re
from typing import Any

import pint

from .._errors import InputError

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*?)\s*", re.DOTALL)
_SPELLINGS = (
    ("\N{MINUS SIGN}", "-"),
    (r"\*\*", "^"),
    (r"[°º]", "deg"),
    (r"\b(m|k)?Nm(s)?\b", r"\1N m \2"),  # To pint, "Nm" is a yarn count.
    (r"\bNs\b", "N s"),
    (r"\bkgm(?![a-z])", "kg m"),
    (r"\b(RPM|U/min|r/min)\b", "rpm"),
    (r"\brevs?\b", "revolution"),
    (r"\b[Gg]rad\b", "deg"),  # German. To pint, "Grad" is a gigaradian.
    (r"\bmils?\b", "thou"),
    (r"\bVolts?\b", "V"),
    (r"\bdps\b", "deg/s"),
    (r"(?<=[A-Za-z])\.(?=[A-Za-z])", " "),
    (r"(?<=[A-Za-z])(-?\d)\b", r"^\1"),
)
# Names, each with at most one short power: pint would work out "9^9^9" if it were let through.
_NAME = r"[^\W\d]++|[%1]"
_UNIT = re.compile(rf"(?:(?:{_NAME}|\))(?:\s*\^\s*\(?-?\d{{1,2}}(?:\.\d+)?\)?+)?+|[\s*/·⋅(⁻])*+")


@functools.cache
def _registry() -> pint.UnitRegistry:
    registry = pint.UnitRegistry(on_redefinition="ignore")
    # A video without a calibration is modelled as if a pixel were a metre and a frame a second.
    registry.define("px = meter")
    registry.define("frame = second")
    return registry


def _in_base_units(unit: str) -> Any:
    text = unit
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    text = "" if text.strip() in ("-", "1") else text.strip()
    try:
        if len(text) < 60 and _UNIT.fullmatch(text):
            return _registry().Quantity(1.0, text).to_root_units()
    except Exception:  # pint's parser fails with many kinds of exception.
        pass
    raise InputError(f"the unit {unit!r} is not known. Write it like 'mm', 'N m' or 'rad/s'.")


def is_unit(text: str, target: str | None = None) -> bool:
    """Whether `text` is a unit, and of the same kind as `target` if that is given."""
    try:
        _in_base_units(text) if target is None else conversion(text, target)
    except InputError:
        return False
    return True


def respelt(unit: str, target: str) -> str:
    """In small letters, if only that makes it the right kind of unit, as with "Sec" or "RAD/S"."""
    return unit.lower() if not is_unit(unit, target) and is_unit(unit.lower(), target) else unit


def conversion(unit: str, target: str) -> float:
    """The factor that takes a number in `unit` to the SI unit `target`."""
    if unit == target:
        return 1.0
    if target == "m/s^2":
        unit = {
            "g": "standard_gravity",
            "G": "standard_gravity",
            "mg": "millistandard_gravity",
        }.get(unit.strip(), unit)
    given, wanted = _in_base_units(unit), _in_base_units(target)
    # pint takes an angle for a pure number, and so would read 1 Hz as 1 rad/s.
    angles, wanted_angles = (dict(side.unit_items()).get("radian", 0) for side in (given, wanted))
    per_radian_implied = angles == 0 and wanted_angles < 0
    if given.dimensionality != wanted.dimensionality or not (
        angles == wanted_angles or per_radian_implied
    ):
        cure = f"Use a unit like {target!r}." if target else "This is a pure number."
        raise InputError(f"{unit!r} is the wrong kind of unit. {cure}")
    return float(f"{given.magnitude / wanted.magnitude:.16g}")


def calibrated(unit: str, calibration: str, target: str) -> float:
    """The factor from a column's `unit` to `target`, by a calibration that is either way up."""
    match = _QUANTITY.fullmatch(calibration)
    if match is not None and float(match[1]):
        number, ratio = float(match[1]), match[2]
        if target == "m/s^2":
            ratio = re.sub(r"\b[gG]\b", "standard_gravity", ratio)
        # Pixels have the dimension of a length here, so only their place shows which way up it is.
        options = [("*", number), ("/", 1 / number)][:: -1 if ratio.startswith("px") else 1]
        for sign, factor in options:
            if is_unit(combined := f"({unit}){sign}({ratio})", target):
                return factor * conversion(combined, target)
    example = f'"2.5 ({target})/{unit}"'
    raise InputError(
        f"the calibration {calibration!r} does not turn {unit!r} into {target!r}. "
        f"Write it like {example}."
    )


def to_si(value: Any, target: str) -> Any:
    """A string with a unit as a number in `target`. Anything else is passed through."""
    if not isinstance(value, str):
        return value
    match = _QUANTITY.fullmatch(value)
    if match is None or (re.match(r"[,.\d]", match[2]) and not match[2].startswith("1/")):
        example = f'"1.5 {target}"' if target else "0.5"
        raise InputError(f"cannot read {value!r} as a number. Write it like {example}.")
    number, unit = float(match[1]), match[2]
    return number * conversion(unit, target) if unit else number
