"""What a unit may mean, as engineers and data sheets write it, in terms that pint understands.

pint knows a thousand units and puts any prefix on each, so to it "Nm" is a yarn count, "ct" a
carat and "Ms" eleven days. A short symbol is therefore trusted only if it is listed here. Many
have several meanings, and `units.py` chooses among them by the kind of quantity that is wanted.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import pint
from pint.facets.plain import PlainQuantity

_PREFIXED = "m s sec g N Hz rad deg V A C J W T ohm Ω"
_SYMBOLS = """
    fm metre Å in uin uinch ft feet yd mi nmi min h hr d yr MHz GHz gon mas
    Mg t tonne blob GN mgf tf klbf dyn pdl pond kips ft_lb MJ amp
    Pa hPa kPa MPa GPa mbar kbar atm mmHg psi kpsi Mpsi ksi Gal mGal
    mph kph mps cmps mmps kt rpm krpm rps π % ppm ε uε
"""
_FORCE_SYMBOLS = "N uN mN cN dN daN kN MN gf kgf lbf ozf"
_FORCES = {name: (name,) for name in _FORCE_SYMBOLS.split()}
# A mass stands for its weight wherever only a force makes sense, as in a torque of 3 kg cm.
_FORCES |= {name: (name, f"{name}f") for name in ("g", "kg", "lb", "oz")}
_LENGTHS = ("m", "cm", "mm", "in", "ft")
_TONS = ("tonne", "short_ton", "long_ton", "force_metric_ton", "force_ton", "force_long_ton")
_OTHERS = {
    "g": ("gram", "g_0"),
    "mg": ("mg", "millig_0"),
    "ug": ("ug", "microg_0"),
    "G gn gee": ("g_0",),
    "mG": ("millig_0",),
    "gs": ("gram", "g_0"),
    "gal": ("Gal",),
    "gm": ("gram", "g m", "gf m"),
    "gr": ("gram", "grain"),
    "kilo": ("kg", "kgf"),
    "Ns": ("N s",),
    "klb": ("klb", "klbf"),
    "kn": ("knot", "kN"),
    "kp": ("kgf",),
    "pound": ("lb", "lbf"),
    "ounce": ("oz", "ozf"),
    "lbm": ("lb",),
    "ton": _TONS,
    "ton_force tonf": _TONS[3:],
    "cwt hundredweight": ("short_hundredweight", "long_hundredweight"),
    "nm": ("nm", "N m"),
    "u": ("um",),
    "mil": ("thou",),
    "prime": ("ft", "arcmin"),
    "double_prime": ("inch", "arcsec"),
    "grad Grad": ("deg",),  # German. A 400th of a turn is "gon".
    "rev": ("revolution",),
    "cycle": ("revolution", "1"),
    "per_minute cpm": ("rpm", "1/min"),
    "cps sps": ("Hz",),
    "fps": ("ft/s", "Hz"),
    "dps": ("deg/s",),
    "mdps": ("mdeg/s",),
    "ips": ("inch/s",),
    "kmh kmph": ("km/h",),
}


def _torques() -> dict[str, tuple[str, ...]]:
    """Name each force times each length, as in "Nm" and "kgcm", and also "inlb" and "ftlb"."""
    torques = {}
    for (force, meanings), length in itertools.product(_FORCES.items(), _LENGTHS):
        products = tuple(f"{meaning} {length}" for meaning in meanings)
        torques[force + length] = products
        if length in ("in", "ft"):
            torques[length + force] = products
    return torques


# The meanings of each name. Where a name recurs, the later entry holds.
_VOCABULARY = {
    **{p + unit: (p + unit,) for unit in _PREFIXED.split() for p in ("", *"pnumcdk")},
    **{symbol: (symbol,) for symbol in _SYMBOLS.split()},
    **_FORCES,
    **_torques(),
    **{name: meanings for names, meanings in _OTHERS.items() for name in names.split()},
}

_NAME = r"[^\W\d]++|%"
_POWER = r"\s*\^\s*(?:-?\d{1,2}(?:\.\d+)?|\(-?\d{1,2}(?:\.\d+|/[1-9])?\))"
# Names, each with at most one short power: pint would work out "9^9^9" if it were let through.
_UNIT = re.compile(rf"(?:(?:{_NAME}|[1)])(?:{_POWER})?+|[\s*/(])*+")
_MOST_NAMES = 6
# Patterns with their replacements, which `standardised` applies in this order.
_REWRITES = (
    (r"^\[(.*)\]$", r"\1"),
    (r"^\(([^()]*)\)$", r"\1"),
    (r"^-$", ""),
    (r"^'$", "prime"),
    (r"""^(''|")$""", "double_prime"),
    (r"\*\*", "^"),
    (r"\^\{(.*?)\}", r"^(\1)"),
    (r"°", "deg"),
    (r"μ", "u"),
    (r"‰", " permille"),
    (r"\bg_?[0n]\b", "gn"),
    (r"(?<=[A-Za-z])(-?\d)\b", r"^\1"),  # m2 and s-1
    # Products: N·m, N-m and N.m
    (r"\s*[·\xd7]\s*|(?<=[A-Za-z\d)])(?:\s?-\s?|\.)(?=[A-Za-z(])", " "),
    (r"(?<=[A-Za-z])\.(?=$|[\s/)])", ""),  # The point of an abbreviation
    (r"(?:^|\s)per\s", "/"),
    (r"\ssquared\b", "^2"),
    (r"\b(?:square|sq)\s(\w+)", r"\1^2"),
    (r"\b(pound|ounce|gram|kilogram|ton)s? force\b", r"\1_force"),
    (r"\barc (?=min|sec)", "arc"),
    (r"\bg (?=[cm]m\b)", "g"),  # Beside a length, g is a gram and not an acceleration.
    (r"\b(?:U|r|R|tr)(?=/(?:min|s)\b)", "rev"),  # U/min is German, and tr/min French.
    (r"\b([kM]?)(?:Sa?|[Ss]amples)/s\b", r"\1Hz"),
    (r"(?i)\b(?:counts?|cn?ts?|LSBs?|digits?|ticks?|bits?)\b", "count"),
    (r"(?i)\b[mu]?V/V\b", r"(\g<0>)"),
    (r"^/", "1/"),
    (r"(?i)(?<![^/(])(?:1/min\b(?!\^)|min\^(?:-1|\(-1\))(?![.\d]))", "per_minute"),
)
_CHARACTERS = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2011\u2012\u2013", "-")
    | dict.fromkeys("\u22c5\u2219\u2022\u30fb", "·")
    | dict.fromkeys("\u2032\u2019", "'")
    | {"\u201d": '"', "\u2215": "/", "\u200b": None, "\ufeff": None}
)


class UnitMeaning(NamedTuple):
    """One meaning of a unit. It is `doubtful` if it rests on an obscure symbol."""

    quantity: PlainQuantity
    """The size of one such unit, in pint's root units."""
    name: str
    """The unit written out in full, for messages."""
    doubtful: bool


@functools.cache
def registry() -> pint.UnitRegistry:
    """Return the one pint registry, which also defines `px`, `frame` and `raw_reading`."""
    units = pint.UnitRegistry(on_redefinition="ignore")
    # A video without a calibration is modelled as if a pixel were a metre and a frame a second.
    units.define("px = meter")
    units.define("frame = second")
    units.define("raw_reading = [raw_reading]")
    return units


def in_plain_characters(text: str) -> str:
    """Normalise the look-alike signs in `text`, and write its superscripts after a `^`."""
    text = re.sub("[⁺⁻]?[⁰¹²³⁴-⁹]+", r"^\g<0>", re.sub("[º˚]", "°", text))
    return " ".join(unicodedata.normalize("NFKC", text).translate(_CHARACTERS).split())


def standardised(unit: str) -> str:
    """Rewrite `unit` with the punctuation that pint expects, and one name for each synonym."""
    text = in_plain_characters(unit)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def names_in(text: str) -> list[str]:
    """List the distinct names of units in `text`, in order."""
    return list(dict.fromkeys(re.findall(_NAME, text)))


def unit_meanings(text: str) -> list[UnitMeaning]:
    """List every meaning of a `standardised` unit. The list is empty if `text` is not a unit."""
    names = names_in(text)
    if len(text) >= 80 or len(names) > _MOST_NAMES or not _UNIT.fullmatch(text):
        return []
    candidates = []
    for meanings in itertools.product(*map(_meanings, names)):
        chosen = {name: meaning for name, (meaning, _) in zip(names, meanings, strict=True)}
        is_doubtful = any(doubtful for _, doubtful in meanings)
        for grouped in _groupings(text):
            try:
                quantity = registry().Quantity(1.0, _substituted(grouped, chosen))
                size = quantity.to_root_units()
            except Exception:  # pint's parser fails with many kinds of exception.
                continue
            if 1e-99 < size.magnitude < 1e99:
                name = f"{quantity.units:D}".replace(" * ", " ").replace(" ** ", "^")
                candidates.append(UnitMeaning(size, name, is_doubtful))
    return candidates


def _substituted(text: str, meanings: dict[str, str]) -> str:
    """Replace each name in `text` by its meaning, giving an expression that pint can parse.

    The power of a compound name such as "kgcm" goes to its last part, and a division to the whole.
    """
    spaced = re.sub(r"(?<=[\w)])\s*(?=\()|(?<=\))\s*(?=[\w%])|(?<=[\w%])\s+(?=[\w%])", "*", text)
    return re.sub(
        rf"({_NAME})({_POWER})?", lambda match: f"({meanings[match[1]]}{match[2] or ''})", spaced
    )


def _groupings(text: str) -> Iterator[str]:
    """Yield the ways to bracket a unit.

    The first is as written. In the second, all that follows the first slash is the denominator, as
    is meant by "mV/N m" and "mV/m/s^2".
    """
    yield text
    above, _, below = text.partition("/")
    names = names_in(below)
    per_time = names and re.fullmatch(r"(?i)m?s(ec(ond)?s?)?|min|frame", names[0])
    if len(names) > 1 and not per_time and "(" not in above:
        yield f"{above}/({below})"


def _meanings(name: str) -> list[tuple[str, bool]]:
    """List each meaning of one name, with whether it is doubtful."""
    meanings = [(meaning, False) for meaning in _listed_meanings(name)]
    if name in _VOCABULARY:
        return meanings
    # Readers look for px and frame in small letters, so as not to take them for SI units.
    stands_in = name.lower().removesuffix("s") in ("px", "frame")
    spellings = [name] if stands_in or name == name.lower() else [name, name.lower()]
    for spelling in spellings:
        readings = registry().parse_unit_name(spelling)
        if not readings:
            continue
        prefix, unit, _ = readings[0]
        # pint is trusted with a name that is written in full, and doubted on a symbol.
        in_full = len(name) > 5 or spelling.removesuffix("s") == prefix + unit
        if in_full and not meanings:
            meanings.append((prefix + unit, False))
        elif not in_full and spelling == name:
            meanings.append((prefix + unit, True))
    return meanings


def _listed_meanings(name: str) -> list[str]:
    """List the meanings that our vocabulary has for one name.

    Letter case counts only if the name is listed as it stands. A last s may be a plural, or
    seconds.
    """
    meanings = list(_VOCABULARY.get(name, ()))
    if not meanings:
        meanings = [
            meaning for key in _by_case().get(name.lower(), ()) for meaning in _VOCABULARY[key]
        ]
    stem = name[:-1]
    if name[-1] in "sS" and stem:
        if not meanings and len(stem) > 1 and "N" not in stem:
            meanings += _listed_meanings(stem)
        if re.search("((?<!p)m|N|rad|deg)$", stem):
            meanings += [f"{meaning} s" for meaning in _listed_meanings(stem)]
    return meanings


@functools.cache
def _by_case() -> dict[str, list[str]]:
    """Group the vocabulary's names by their spelling in small letters."""
    names: dict[str, list[str]] = {}
    for name in _VOCABULARY:
        names.setdefault(name.lower(), []).append(name)
    return names
