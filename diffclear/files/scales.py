"""Finding the factor that turns a column's numbers into SI units."""

import contextlib
import dataclasses
import math
import re

import pandas as pd

from .._errors import InputError
from .._units import Unit
from ..mechanism.measured import Measured
from ..mechanism.sensors import AbstractSensor
from .read_options import ReadOptions
from .tables.cells import NUMBER, first_filled, is_gap, texts
from .tables.table import Column
from .units import calibrated, conversion, is_unit, respelt

_PER_TIME = r"(?:[_/.]|_?per_?)(?:s2?|sec|frame2?)"
_ENDING = re.compile(
    r"(?:[-_. ]+(m|m?g|k?N)"
    r"|(?:[-_. ]+|(?<=[a-z\d])(?=[A-Z]))"
    rf"((?i:(?:m?deg|degrees?|[mu]?rad|rev|[mc]?m|px){_PER_TIME}|km[_/]h|m?degs?|degrees?|[muµ]?rads?"
    r"|radians?|revs?|turns|arcmin|arcsec|rpm|rps|m?dps|[mcuµ]m|microns?|inch(?:es)?|kN|[km]?Nm|Nmm"
    r"|Ncm|[lk][bg]f|px|pixels?|mV|volts?|counts?|ticks)))\.?$"
)
"""A unit of one letter is known only in its own case, and only after a mark."""
_QUANTITY = re.compile(rf"({NUMBER.pattern})\s*((?:[^\W\d]|°).{{0,15}})")
_PIXEL = re.compile(r"(?i)(?<![a-z])(?:px|pix|pixels?)(?![a-z])")
_FRAME = re.compile(r"(?i)(?<![a-z])frames?(?![a-z])")


def unit_ending(name: str) -> re.Match[str] | None:
    """Match the unit at the end of a name such as `rate_deg_s`, with the mark before it."""
    return _ENDING.search(name)


def without_units(column: Column) -> Column:
    """Move the unit out of the cells, if each is a number with the same one, as `1.5 mm` is."""
    first = first_filled(column.cells[:100])
    match = _QUANTITY.fullmatch(first.strip()) if isinstance(first, str) else None
    if match is None or NUMBER.fullmatch(match[0]) or not is_unit(match[2]):
        return column
    text = pd.Series(texts(column.cells), dtype=object)
    numerals = text.str.extract(rf"^(.*[\d.])\s*{re.escape(match[2])}$", expand=False)
    if not all(map(is_gap, text[numerals.isna()])):
        return column
    return dataclasses.replace(column, unit=match[2], cells=numerals.to_numpy(object))


def unit_of(column: Column, part: AbstractSensor | Measured, target: str) -> str | None:
    """Return the unit of a column's numbers, or None if nothing gives one.

    The file and the sensor or input `part` may each state one, and must then agree. Either comes
    before what the ending of the column's name suggests. `target` is the SI unit of `part`.
    """
    unit = column.unit
    if unit == "-" and not is_unit(unit, target) and (part.unit or part.calibration is None):
        unit = None  # In a row of units, a dash also stands where none was given.
    if unit is None or part.unit is None:
        return unit or part.unit or _suggested(column.name, part, target)
    written = respelt(unit, part.unit)
    if is_unit(written, target) and is_unit(part.unit, target):
        ratio = conversion(written, target) / conversion(part.unit, target)
    elif is_unit(written, "V") and is_unit(part.unit, "V"):
        ratio = conversion(written, "V") / conversion(part.unit, "V")
    else:  # Brackets may hold only a remark, and a slash may be part of a path.
        is_remark = not (is_unit(unit) or is_unit(unit.lower()))
        is_path = column.heading.endswith(f"/{unit}") and not is_unit(written, target)
        return part.unit if is_remark or is_path else unit
    if not math.isclose(ratio, 1):
        raise InputError(
            f"is in {unit!r} by the file, but its `unit` is given as {part.unit!r}. Correct or "
            "remove the one that is wrong."
        )
    return unit


def _suggested(name: str, part: AbstractSensor | Measured, target: str) -> str | None:
    """Return the unit that a name such as `angleDeg` ends in, or None if it ends in none."""
    ending = unit_ending(name)
    if ending is None:
        return None
    short, spelt = ending.groups()
    if short:  # The m of `torque_m` may stand for the motor.
        return short if is_unit(short, target) else None
    unit = re.sub(r"(?i)_?per_?|[_.]", "/", spelt)
    if re.match("(?i)px|pixel|mV|volt|count|ticks", unit):
        return unit if unit == "mV" else unit.lower().replace("mv", "mV")
    # Camel case capitalises the first letter, and `Mm` would be a megametre.
    unit = (
        unit.lower() if unit.istitle() and is_unit(unit.lower(), target) else respelt(unit, target)
    )
    if not is_unit(unit, target) and part.calibration is None:
        raise InputError(f"ends in {unit!r}, which is not a unit like {target!r}. Give its `unit`.")
    return unit


def written_unit(column: Column, part: AbstractSensor | Measured, target: str) -> Unit | None:
    """Return a column's unit if it is a multiple of the SI unit `target`, and not a raw reading."""
    unit = respelt(unit_of(column, part, target) or "", target)
    if unit in ("", "-") or is_per_frame(unit) or not is_unit(unit, target):
        return None
    return Unit(unit, conversion(unit, target))


def is_per_frame(unit: str | None) -> bool:
    """Tell whether a unit mentions video frames, as `px/frame` does."""
    return bool(unit and _FRAME.search(unit))


def si_factor(
    column: Column,
    part: AbstractSensor | Measured,
    target: str,
    options: ReadOptions,
    notes: list[str],
) -> float:
    """Return the factor from the column's numbers to `target`, the SI unit of `part`.

    It includes the part's calibration, and the length of a frame if the unit involves frames.
    A column without a unit is taken to be in `target`. Any other assumption is added to `notes`.
    """
    unit = unit_of(column, part, target)
    if unit is None:
        if part.calibration is not None:
            raise InputError('has no unit to calibrate. Give one, such as unit = "V".')
        if column.needs_unit:
            raise InputError(
                f"has no unit, and is not in {target}. Give its `unit`, with a `calibration` if it "
                "is a raw reading."
            )
        return 1.0
    unit = respelt(unit, target)
    calibration = part.calibration
    if not (unit.isascii() or is_unit(unit) or calibration):
        cure = 'If its letters look wrong, give fit.encoding, such as "cp1251" or "cp932".'
        raise InputError(f"the unit {unit!r} is not known. {cure}")
    in_pixels = bool(_PIXEL.search(unit))
    if calibration is not None and not in_pixels and is_unit(_FRAME.sub("s", unit), target):
        with contextlib.suppress(InputError):  # Such as "9.81 N/kg", for a force in kg.
            return calibrated(unit, calibration, target)
        notes.append(f"The column {column.name!r} is in {unit}, so its calibration was not needed.")
        calibration = None
    elif calibration is None and in_pixels:
        if unit != part.unit:
            raise InputError(
                f'{unit!r} has no size in SI units. Give a calibration, such as "0.2 mm/px"; or, '
                f'if the whole model is in pixels, unit = "{unit}" on the sensor.'
            )
        notes.append("Lengths are in pixels: wherever a result says m, read px.")
    elif calibration is None and is_unit(unit, "V"):
        raise InputError(f'is in volts. Give its calibration, such as "2.5 ({target})/V".')
    return _factor_with_frames(unit, calibration, part, target, options)


def _factor_with_frames(
    unit: str,
    calibration: str | None,
    part: AbstractSensor | Measured,
    target: str,
    options: ReadOptions,
) -> float:
    """Return the factor from `unit` to `target`, where it or its calibration may count frames."""

    def factor(frame: str) -> float:
        """Return the factor that would hold if a frame lasted one of the time unit `frame`."""
        timed_unit = _FRAME.sub(frame, unit)
        if calibration is None:
            return conversion(timed_unit, target)
        return calibrated(timed_unit, _FRAME.sub(frame, calibration), target)

    if not (is_per_frame(unit) or is_per_frame(calibration)):
        return factor("")
    # Frames a thousand times shorter show the power to which the frame rate enters the factor.
    power = round(math.log10(factor("ms") / factor("s")) / 3)
    if options.sample_rate is not None:
        return factor("s") * float(options.sample_rate) ** power
    is_stated_in_frames = unit == part.unit and calibration is None
    if power and options.time_unit != "frame" and not is_stated_in_frames:
        raise InputError(
            f"is in {unit!r}, and the length of a frame is not known. Give fit.sample_rate; or, if "
            'the whole model is written in frames, fit.time_unit = "frame".'
        )
    return factor("s")
