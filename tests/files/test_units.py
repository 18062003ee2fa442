import math

import pytest

from diffclear import InputError
from diffclear.files.units import to_si


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("0.2 mm", "m", 2e-4),
        ("200µm", "m", 2e-4),
        ("1e9 N/m^1.5", "N/m^1.5", 1e9),
        ("1 N/mm^1.5", "N/m^1.5", 1000**1.5),
        ("90°", "rad", math.pi / 2),
        ("60 rpm", "rad/s", 2 * math.pi),
        ("2 rev", "rad", 4 * math.pi),
        ("1.2 Nm", "N m", 1.2),
        ("3 N·m", "N m", 3.0),
        ("3 N m s", "N m s/rad", 3.0),
        ("1 N m/deg", "N m/rad", 180 / math.pi),
        ("5 g", "kg", 0.005),
        ("-1 g", "m/s^2", -9.80665),
        ("2 m/s²", "m/s^2", 2.0),
        ("2 m s-2", "m/s^2", 2.0),
        ("10 1/s", "Hz", 10.0),
        ("0.3 px/frame^2", "m/s^2", 0.3),
        ("90 %", "", 0.9),
        ("0.5", "m", 0.5),
    ],
)
def test_quantities_convert_to_si(text, unit, value):
    assert to_si(text, unit) == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("1 kg", "m"),
        ("1 Hz", "rad/s"),
        ("60 rpm", "Hz"),
        ("1 deg", ""),
        ("0,2 mm", "m"),
        ("1 000 mm", "m"),
        ("mm", "m"),
        ("1 furlongz", "m"),
        ("1 m^9^9^9", "m"),
        ("1 (m", "m"),
    ],
)
def test_wrong_or_ambiguous_quantities_are_refused(text, unit):
    with pytest.raises(InputError):
        to_si(text, unit)
