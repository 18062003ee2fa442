"""Numbers with units, rounded to what is known of them and set as a typesetter would."""

import math
import re
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from .._units import Unit, display_unit
from ..identification.result import Allowance, Estimate

_ONE_DIGIT_FROM = 3.55
"""A margin that begins with these digits or higher keeps one of them, and a lower one keeps two."""

_MOST_DIGITS = 11
_SUPERSCRIPTS = str.maketrans("0123456789-.", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻·", "+()")
_MINUS = "\u2212"
_TIMES = "\u00d7"
_SPACE = "\u00a0"
_ANGLES = {"deg": "°", "arcmin": "\u2032", "arcsec": "\u2033"}
_SYMBOLS = {**_ANGLES, "ohm": "Ω", "Nm": "N·m"}
_NUMBER = r"-?\d[\d.]*(?:e[-+]?\d+)?"
_USUAL_UNIT = r"(?:(?:[kmuM]?(?:N|m|s|g|rad|Hz|Pa|V|A)|deg)(?:\^[\d.]*\d)?\b|%)"
_IN_A_SENTENCE = re.compile(rf"(?<![\w.-])({_NUMBER}) ({_USUAL_UNIT}(?:[ /]{_USUAL_UNIT})*)")
_EXPONENT = re.compile(r"(?:\^|(?<=[A-Za-z]))(\(?-?\d[\d.]*\)?)")
"""A unit's power, after a caret or straight after a letter, as in "m^2" or "s-1"."""
_PRODUCT = re.compile(r"(?<!\bper)(?<![/(\s])(?:\s*\*\s*|\s+)(?![/)\s]|per\b)")
"""A star or a space between two units. One beside a slash or a "per" is no product."""


def counted(count: int, noun: str) -> str:
    """Return a count and its noun, as in "1 run" or "2,000 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    """Join `items` as in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def amount(value: float, unit: Unit | str, digits: int = 4) -> str:
    """Write an SI `value` in `unit`, to at most so many significant `digits`."""
    symbol, size = Unit(unit) if isinstance(unit, str) else unit
    return f"{significant(value / size, digits)} {symbol}".strip()


def span(ends: Iterable[float | None], unit: Unit, digits: int = 4) -> str:
    """Write the SI `ends` of a range in `unit`, without its symbol. None is an end not found."""
    return " to ".join(
        "not found" if end is None else significant(end / unit.size, digits) for end in ends
    )


def significant(value: float, digits: int = 4) -> str:
    """Write `value` to at most so many `digits`, with an exponent only if it is far from 1."""
    number = Decimal(f"{value + 0.0:.{digits}g}")  # Adding zero turns -0.0 into 0.0.
    return _written(number) if number.is_finite() else str(value)


def _written(number: Decimal) -> str:
    return f"{number:f}" if -5 <= number.adjusted() <= 5 else f"{number:e}".replace("e+", "e")


def last_place(margin: float, size: float) -> int:
    """Return the power of ten of the last digit that is worth giving of `size`, within `margin`."""
    margin = max(min(margin, 1e300), abs(size) * 10.0**-_MOST_DIGITS, 1e-300)
    power = math.floor(math.log10(margin))
    return power - 1 if margin < _ONE_DIGIT_FROM * 10.0**power else power


def rounded(value: float, place: int, rounding: str = ROUND_HALF_EVEN) -> str:
    """Write `value` down to the digit for 10 to the power `place`, with any zeros before that."""
    if not math.isfinite(value):
        return str(value)
    # Fourteen digits drop the binary error, which rounding outwards would turn into a whole digit.
    digits = Decimal(f"{value:.14g}").scaleb(-place).to_integral_value(rounding)
    number = Decimal(int(digits)).scaleb(place)
    if not number:
        return f"{number:f}" if -5 <= place < 0 else "0"
    return _written(number)


def estimate_text(estimate: Estimate | Allowance, unit: Unit | None = None) -> tuple[str, str]:
    """Write a value with its unit, and its interval, with the digits that the interval supports.

    The ends are rounded outwards. Without a `unit`, the default for the estimate's is used.
    """
    value, si_unit, interval = estimate[:3]
    symbol, size = unit or display_unit({}, "", si_unit, value)
    if interval is None:
        return amount(value, Unit(symbol, size), 3), "not determined"
    low = interval[0] / size
    high = interval[1] / size
    place = last_place((high - low) / 2, value / size)
    if 0 < 3 * low < high:  # An interval that spans a factor would round its lower end to zero.
        place = min(place, math.floor(math.log10(value / size)))
    ends = rounded(low, place, ROUND_FLOOR), rounded(high, place, ROUND_CEILING)
    return f"{rounded(value / size, place)} {symbol}".strip(), " to ".join(ends)


def percent(share: float) -> str:
    """Write a share in per cent, without the sign, and never rounded to 0 or 100 if it is not."""
    nearest = min(share, 1 - share)
    decimals = max(math.ceil(-math.log10(100 * nearest)), 0) if nearest > 1e-9 else 0
    return f"{100 * share:.{decimals}f}"


def typeset_unit(symbol: str) -> str:
    """Set a unit such as "kg m^2" or "deg/s" as "kg·m²" or "°/s"."""
    if symbol in _ANGLES:  # By itself, as in a column or on an axis, its sign would be missed.
        return symbol
    symbol = re.sub(r"[A-Za-z]+", lambda name: _SYMBOLS.get(name[0], name[0]), symbol)
    symbol = symbol.replace("**", "^")
    symbol = re.sub(r"\bu(?=(m|s|g|N|V|A|rad|in)\b)", "µ", symbol)
    symbol = _EXPONENT.sub(_superscript, symbol)
    return _PRODUCT.sub("·", symbol.strip())


def _superscript(exponent: re.Match[str]) -> str:
    return "" if exponent[0] == "^1" else exponent[1].translate(_SUPERSCRIPTS)


def typeset_numbers(text: str) -> str:
    """Give the numbers in `text`, which holds no names, true minus signs and powers of ten."""
    text = re.sub(
        r"(?<=\d)e\+?(-?)0*(\d+)",
        lambda power: f"{_SPACE}{_TIMES}{_SPACE}10{(power[1] + power[2]).translate(_SUPERSCRIPTS)}",
        text,
    )
    return re.sub(r"-(?=\d)", _MINUS, text)


def typeset(numbers: str, symbol: str) -> str:
    """Set `numbers`, such as "1 to 2", and the unit after them, so that no line breaks between."""
    is_plain = not re.search(r"\de", numbers)
    unit = _ANGLES[symbol] if symbol in _ANGLES and is_plain else typeset_unit(symbol)
    is_attached = not unit or (is_plain and unit[0] in _ANGLES.values())
    return typeset_numbers(numbers) + ("" if is_attached else _SPACE) + unit


def typeset_amount(text: str) -> str:
    """Set a number and its unit, as `amount` and `estimate_text` write them."""
    prefix = "under " if text.startswith("under ") else ""
    number, _, symbol = text.removeprefix(prefix).partition(" ")
    return prefix + typeset(number, symbol)


def typeset_sentence(text: str) -> str:
    """Set the amounts with usual units in a sentence, and leave the names in it as they are."""
    return _IN_A_SENTENCE.sub(lambda match: typeset(match[1], match[2]), text)
