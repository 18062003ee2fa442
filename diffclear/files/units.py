"""Converting quantities and calibrations that are written with units to SI."""

import functools
import itertools
import math
import re
from collections.abc import Iterable
from typing import TypeVar

from pint.facets.plain import PlainQuantity

from .._errors import InputError
from .spellings import (
    UnitMeaning,
    in_plain_characters,
    names_in,
    registry,
    standardised,
    unit_meanings,
)

_Other = TypeVar("_Other")

_QUANTITY = re.compile(
    r"(?P<sign>[-+]?) ?"
    r"(?:10\^\(?(?P<power>[-+]?\d{1,3})\)?"
    r"|(?P<digits>[.,]?\d(?:\d|[.,]\d|[ '_]\d{3}(?!\d))*+\.?)"
    r"(?:[eE](?P<exponent>[-+]?\d+)"
    r"| ?[x\xd7*·] ?10(?:\^|\*\*|(?=-))\(?(?P<times>[-+]?\d{1,3})\)?"
    r"|/(?P<divisor>[1-9]\d*)(?![.,]))?)"
    r" ?(?P<unit>(?![\d., ]).*|1 ?/ ?\D.*)"
)
_TWO_AMOUNTS = re.compile(r"(.*?[^\d\s(]) ?(?:/|=| per ) ?(\d.*)")


@functools.lru_cache(maxsize=4096)
def is_unit(text: str, target: str | None = None) -> bool:
    """Tell whether `text` is a unit, and if `target` is given, one that converts to it."""
    if target is None:
        return len(text) < 80 and bool(unit_meanings(standardised(text)))
    try:
        conversion(text, target)
    except InputError:
        return False
    return True


def respelt(unit: str, target: str) -> str:
    """Return `unit` in small letters if only then it converts to `target`, as "Ms" does to "s"."""
    return unit.lower() if not is_unit(unit, target) and is_unit(unit.lower(), target) else unit


@functools.lru_cache(maxsize=4096)
def conversion(unit: str, target: str) -> float:
    """Return the factor that takes a number in `unit` to the SI unit `target`.

    Raises `InputError` if the unit is unknown, ambiguous, or of another kind of quantity.
    """
    if unit == target:
        return 1.0
    meanings = _known(unit, standardised(unit))
    if factors := _factors(meanings, target):
        return _only(factors, unit)
    wanted = _si(target)
    cure = f"Use a unit like {target!r}." if target else "This is a pure number."
    if raw := re.search(r"(?i)\b(count|pixel)", standardised(unit)):
        cure = f'Give a calibration, such as "0.01 ({target})/{raw[1].lower()}".'
    elif any(meaning.quantity.dimensionality == wanted.dimensionality for meaning in meanings):
        if target == "rad/s":
            cure = "Does it count revolutions or radians? Write 'rev/s', 'rpm' or 'rad/s'."
        elif target == "Hz":
            cure = "This counts cycles, and not an angle. Write 'Hz' or '1/min'."
    raise InputError(f"{unit!r} is the wrong kind of unit. {cure}")


def calibrated(unit: str, calibration: str, target: str) -> float:
    """Return the factor from a column's `unit` to the SI unit `target`, through a calibration.

    The calibration is a ratio, such as "100 mV/g", or two amounts, as in "10 V = 500 N". It may be
    either way up, provided that only one way gives `target`.
    """
    example = f'"2.5 ({target})/({unit})"' if "/" in unit else f'"2.5 ({target})/{unit}"'
    number, ratio = _as_ratio(calibration, example)
    column, ratio = _with_raw_readings(standardised(unit), ratio)
    pairs = list(itertools.product(_known(unit, column), _known(calibration, ratio)))
    # What the column counts must cancel: pixels and a bridge's mV/V would pass for pure numbers.
    cancels = "px" not in names_in(column) and _has_volts(column) == _has_volts(ratio)
    ways_up = []
    if cancels and 1e-99 < abs(number) < 1e99:
        for power in (1, -1):
            products = (_product(counted, gain, power) for counted, gain in pairs)
            if factors := _factors(products, target):
                ways_up.append(number**power * _only(factors, calibration))
    if len(ways_up) == 1:
        return ways_up[0]
    cure = f"Write it like {example}."
    if ratio == "(mV/V)":
        cure = f"A bridge's output also depends on its excitation and rated load. {cure}"
    problem = f"the calibration {calibration!r} does not turn {unit!r} into {target!r}."
    raise InputError(f"{problem} {cure}")


def _as_ratio(calibration: str, example: str) -> tuple[float, str]:
    """Return a calibration as one number and its standardised unit."""
    amounts = _TWO_AMOUNTS.fullmatch(in_plain_characters(calibration))
    if amounts is None:
        number, unit = split_quantity(calibration, example)
        return number, standardised(unit)
    dividend, above = split_quantity(amounts[1], example)
    divisor, below = split_quantity(amounts[2], example)
    number = dividend / divisor if divisor else 0.0
    return number, f"({standardised(above)})/({standardised(below)})"


def _product(counted: UnitMeaning, gain: UnitMeaning, power: int) -> UnitMeaning:
    """Return the unit that a column has once it is multiplied by the `gain` to this `power`."""
    return UnitMeaning(
        quantity=counted.quantity * gain.quantity**power,
        name=f"{gain.name}, for {counted.name}",
        doubtful=counted.doubtful or gain.doubtful,
    )


def to_si(value: str | _Other, target: str) -> float | _Other:
    """Convert text such as "0.2 mm" to a number in the SI unit `target`.

    Text without a unit is taken to be in `target`. Any value that is not text is returned as it is.
    """
    if not isinstance(value, str):
        return value
    number, unit = split_quantity(value, f'"1.5 {target}"' if target else "0.5")
    return number * conversion(unit, target) if unit else number


def split_quantity(text: str, example: str) -> tuple[float, str]:
    """Split `text` into its leading number and the unit after it, which may be empty.

    If it begins with no number, the error shows `example` as the way to write it.
    """
    match = _QUANTITY.fullmatch(in_plain_characters(text))
    digits = match and _with_a_decimal_point(match["digits"] or "1")
    if not match or not digits:
        raise InputError(f"cannot read {text[:80]!r} as a number. Write it like {example}.")
    exponent = match["power"] or match["exponent"] or match["times"] or 0
    number = float(f"{match['sign']}{digits}e{exponent}") / float(match["divisor"] or 1)
    return number, match["unit"]


def _with_a_decimal_point(digits: str) -> str | None:
    """Rewrite `digits` with a decimal point and no thousands separators.

    Returns None if its marks make no sense, and raises `InputError` if they are ambiguous.
    """
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        whole = digits.replace(",", "")
        decimal = digits.replace(",", ".")
        raise InputError(f"{digits!r} could mean {whole} or {decimal}. Write one of those.")
    if re.fullmatch(r"\d*([.,](\d*|\d{3}( \d{3})+))?", digits):
        return digits.replace(",", ".").replace(" ", "")
    grouped = re.fullmatch(r"([1-9]\d{0,2}([., '_])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d*))?", digits)
    if grouped is None:
        return None
    whole, separator, fraction = grouped.groups(default="")
    return f"{whole.replace(separator, '')}.{fraction}"


def _with_raw_readings(column: str, ratio: str) -> tuple[str, str]:
    """Give whatever a column counts, such as pixels or steps, a dimension in both units.

    Then only one way up of the calibration's `ratio` cancels it, and its name need not be known.
    """
    ratio = re.sub(r"(?i)\b[dp]pi\b", "px/in", ratio)
    pixel = re.compile(r"(?i)\b(pixels?|pix|px)\b")
    column = pixel.sub("px", column)
    ratio = pixel.sub("px", ratio)
    for stem in filter(_is_raw, _stems(column) & _stems(ratio)):
        name = re.compile(rf"(?i)\b{stem}s?\b")
        column = name.sub("raw_reading", column)
        ratio = name.sub("raw_reading", ratio)
    return column, ratio


def _stems(text: str) -> set[str]:
    return {name.lower().removesuffix("s") for name in names_in(text)}


def _is_raw(name: str) -> bool:
    """Tell whether `name` is not a usual unit of measurement, or is a load cell's kg or lb."""
    usual = any(not meaning.doubtful for meaning in unit_meanings(name))
    return name in ("px", "count", "kg", "lb") or not usual


def _has_volts(text: str) -> bool:
    return any(re.fullmatch(r"(?i).?v|.*volts?", name) for name in names_in(text))


def _known(written: str, text: str) -> list[UnitMeaning]:
    """List the meanings of the standardised `text`, or refuse it as the user had it `written`."""
    if meanings := unit_meanings(text):
        return meanings
    cure = "Write it like 'mm', 'N m' or 'rad/s'."
    if re.search(r"(?i)\b([pc]pr|pulses?|lines?)\b", text):
        cure = "An encoder gives 1, 2 or 4 counts for each pulse or line. Write 'counts/rev'."
    raise InputError(f"the unit {written[:80]!r} is not known. {cure}")


@functools.cache
def _si(target: str) -> PlainQuantity:
    """Return one of the SI unit `target`, in pint's root units."""
    return registry().Quantity(1.0, target).to_root_units()


def _factors(meanings: Iterable[UnitMeaning], target: str) -> list[tuple[float, UnitMeaning]]:
    """Keep the meanings of the same kind of quantity as `target`, each after its factor.

    pint takes an angle for a pure number, and so would read 1 Hz as 1 rad/s. Here the powers of
    angle must match, except that a stiffness or a damping may leave out its "per radian".
    """
    wanted = _si(target)
    exact = []
    per_radian = []
    for meaning in meanings:
        quantity = meaning.quantity
        if quantity.dimensionality == wanted.dimensionality:
            factor = float(f"{quantity.magnitude / wanted.magnitude:.16g}")
            candidate = (factor, meaning)
            if _angles(quantity) == _angles(wanted):
                exact.append(candidate)
            elif _angles(quantity) == 0 > _angles(wanted) and "hertz" not in meaning.name:
                per_radian.append(candidate)
    return exact or per_radian


def _angles(quantity: PlainQuantity) -> float:
    """Return the power of the radian in a quantity's unit."""
    return float(dict(quantity.unit_items()).get("radian", 0).real)


def _only(factors: list[tuple[float, UnitMeaning]], written: str) -> float:
    """Return the factor on which the meanings agree, or refuse the `written` unit as ambiguous."""
    first = factors[0][0]
    agree = all(math.isclose(factor, first) for factor, _ in factors)
    if agree and not all(meaning.doubtful for _, meaning in factors):
        return first
    names = dict.fromkeys(repr(meaning.name) for _, meaning in factors)
    question = f"is ambiguous: does it mean {' or '.join(names)}? Write out the unit that you mean."
    raise InputError(f"{written!r} {question}")
