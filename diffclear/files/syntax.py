"""Parsing a config's text as TOML, within limits, and with cures for common slips."""

import contextlib
import re
from pathlib import Path

import tomli
import tomlkit
from tomlkit.exceptions import ParseError, TOMLKitError

from .._errors import InputError, located
from .._part import Named
from ..mechanism.mechanism import Mechanism
from .decoding import read_text

MOST_BYTES = 4_000_000
MOST_LEVELS = 32
TOO_DEEP = f"nests tables and lists more than {MOST_LEVELS} deep, which no key needs. Flatten them."

_STRING_OR_COMMENT = (
    r'"""(?s:\\.|.)*?(?:"{3,5}|\Z)|'
    r"'''(?s:.)*?(?:'{3,5}|\Z)|"
    r'"(?:[^"\\\n]|\\.)*+"?|'
    r"'[^'\n]*+'?|#.*"
)
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\xab\xbb"
_TYPOGRAPHY = re.compile(
    rf"{_STRING_OR_COMMENT}"
    rf"|[{_CURLY_QUOTES}](?P<quoted>[^\n\"{_CURLY_QUOTES}]*+)[\"{_CURLY_QUOTES}]"
    r"|(?P<space>[\xa0\u2009\u202f\u3000])|(?P<minus>[\u2212\u2013])|(?P<fence>(?m:^```.*))"
)
_INNER_LIST = re.compile(r"\[([^\[\]{}]*+)\]")
_DECIMAL_COMMA = re.compile(r"(?<![\w.])(?<![eE][-+])\d++,[1-9]\d*+(?!\.)")
# The first pattern that is found in a faulty line gives its cure.
_CURES = (
    (r'"[^"]*\\', "Write a path with / or in 'single quotes'."),
    (rf'^[^"]*"[^"]*[{_CURLY_QUOTES}]', 'Use straight "quotes".'),
    (r"^\s*[\w.]+\s*:", "Write key = value."),
    (r"^\s*(//|;|%)", "A comment begins with #."),
    (r"=\s*(#|$)", "Give the key a value, or remove it."),
    (
        r"^\s*\[[^\]\"]*([^\x00-\x7f]|\w \w)|^[^=\"]*([^\x00-\x7f]|\w \w).*=",
        'Put the name in "quotes".',
    ),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true or false in small letters."),
    (r"=\s*[-+]?[\d.]+[, ]\d[\d,.]*\s*(#|$)|\d,0\d", "Use a decimal point, and no separators."),
    (r"[=\[,\s][-+]?\.\d|\d\.(?!\w)", "Put a digit on each side of a decimal point."),
    (r"=\s*\(|\[[^\]]*\d(;| +[-\d])", "Write a list as [1, 2], with commas."),
    (
        r"[=\[,]\s*[-+]?\d[\d.eE+-]*\s*[*/^]",
        'Arithmetic is not done. Write the result, or "90 deg".',
    ),
    (r"^\s*\[[^\]]*$|=\s*[\[{][^\]}]*$", "Close the bracket."),
    (r'^[^"]*("[^"]*"[^"]*)*"[^"]*$', "Close the quotes."),
    (r"^[^=\[]*$", "Write key = value, or begin a comment with #."),
    (r"", 'Text and numbers with units need "quotes", and items need commas between them.'),
)


def read_document(path: Path) -> tomlkit.TOMLDocument:
    """Parse the config at `path` into a document that keeps its comments.

    Curly quotes and other typography are undone first. A syntax error raises `InputError`, with the
    line and its likely cure.
    """
    with located(file=path):
        with contextlib.suppress(OSError):  # Reading it will say why.
            if path.stat().st_size > MOST_BYTES:
                raise InputError(
                    f"is larger than the {MOST_BYTES // 10**6} MB that a config may be. Put long "
                    "series in a recording, and follow them with a measured signal."
                )
        text = _TYPOGRAPHY.sub(_as_typed, read_text(path))
        try:
            _check_limits(text)
            document = tomlkit.parse(text)
            document.unwrap()  # Some repeated keys are found only now.
        except RecursionError:
            raise InputError(TOO_DEEP) from None
        except TOMLKitError as error:
            raise InputError(f"is not valid TOML: {_explained(error, text)}") from None
        refuse_decimal_commas(text)
    return document


def _as_typed(match: re.Match[str]) -> str:
    """Undo what a word processor or a web page does to text. Strings and comments are kept."""
    if match["quoted"] is not None:
        return tomlkit.string(match["quoted"]).as_string()
    return {"space": " ", "minus": "-", "fence": ""}.get(match.lastgroup or "", match[0])


def _check_limits(text: str) -> None:
    """Refuse too large or too deep a config by a quick parse, before tomlkit's slow one."""
    # tomlkit takes ten times as long. The standard library's tomllib is as quick as tomli, but it
    # has no limit on the parts of a dotted key, and its time grows with their square.
    try:
        tables = tomli.loads(text)
    except ValueError:
        return  # tomlkit says what is wrong.
    check_depth(tables)
    for name, spec in Mechanism.specs().items():
        if isinstance(spec, Named) and isinstance(tables.get(name), dict):
            with located(name):
                spec.check_count(tables[name])


def check_depth(value: object, levels_above: int = 0) -> None:
    """Refuse tables and lists that are nested so deep that reading them would exhaust the stack."""
    level = [value]
    for _ in range(MOST_LEVELS + 1 - levels_above):
        below = []
        for item in level:
            if isinstance(item, dict):
                below += item.values()
            elif isinstance(item, list):
                below += item
        level = below
    if level:
        raise InputError(TOO_DEEP)


def _explained(error: TOMLKitError, text: str) -> str:
    """Return the parser's complaint, with the line that it is about and the likely cure."""
    complaint = str(error).rstrip(".")
    if re.search("already exists|Redefinition", complaint):
        return f"{complaint}. Give each key and table once."
    lines = text.split("\n")
    line = lines[min(error.line, len(lines)) - 1][:200] if isinstance(error, ParseError) else ""
    cure = next(cure for pattern, cure in _CURES if re.search(pattern, line))
    return f"{complaint}, in {line.strip()[:60]!r}. {cure}"


def refuse_decimal_commas(text: str) -> None:
    """Refuse a list such as `[0, -9,81]`, which is valid TOML but may mean fewer numbers."""
    masked = re.sub(_STRING_OR_COMMENT, lambda match: " " * len(match[0]), text)
    for match in _INNER_LIST.finditer(masked):
        written = text[slice(*match.span())]
        if _DECIMAL_COMMA.search(match[1]) and not _is_plainly_compact(written[1:-1]):
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(
                f"a comma in {' '.join(written.split())[:60]} could be a decimal comma. Use a "
                "point for decimals, and put a space after each comma between numbers.",
                f"line {line}" if "\n" in text else "",
            )


def _is_plainly_compact(items: str) -> bool:
    """Whether a list has no spaces after its commas, and still can be read in only one way.

    That holds for a pair, for a list that uses decimal points, and for an axis such as `[0,0,1]`.
    """
    numbers = items.strip().split(",")
    is_axis = set(numbers) <= {"0", "1", "-1"}
    return not re.search(r",\s", items) and (len(numbers) == 2 or "." in items or is_axis)
