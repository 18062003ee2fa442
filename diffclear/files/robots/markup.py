"""A model file as XML, with its limits, and errors that name the element."""

import contextlib
import math
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
from lxml import etree

from ..._errors import InputError
from ..storage import read_text

Element: TypeAlias = etree._Element

MOST_BYTES = 10_000_000

_XACRO = (
    "is xacro, a macro language that must be expanded first. Run `xacro FILE.xacro > FILE.urdf`, "
    "which `pip install xacro` provides, and name the result."
)


def read_xml(path: Path) -> Element:
    """The root element, with the comments and the line numbers. Nothing else is opened."""
    with contextlib.suppress(OSError):  # Reading it will say why.
        if path.stat().st_size > MOST_BYTES:
            limit = f"the {MOST_BYTES // 10**6} MB that a model file may be"
            raise InputError(f"is larger than {limit}. Keep meshes in files of their own.")
    # The text is decoded already, so its declaration no longer applies.
    text = re.sub(r"\A(\s*)<\?xml[^>]*>", r"\1", read_text(path))
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        problem = _XACRO if "prefix xacro" in error.msg else f"is not valid XML: {error.msg}."
        raise InputError(problem) from None
    for element in root.iter(etree.Element):
        if element.prefix == "xacro" or "xacro" in (etree.QName(element).namespace or ""):
            raise problem_in(element, _XACRO)
    return root


def tag_of(element: Element) -> str:
    """Without any namespace. It is empty for a comment."""
    return etree.QName(element).localname if isinstance(element.tag, str) else ""


def problem_in(element: Element, problem: str) -> InputError:
    """An error that gives the element's line, and the nearest element that has a name."""
    named = next((own for own in (element, *element.iterancestors()) if own.get("name")), element)
    label = f'<{tag_of(named)} name="{named.get("name", "")[:80]}">'.replace(' name=""', "")
    within = "" if named is element else f"<{tag_of(element)}> in "
    return InputError(problem, f"line {element.sourceline}, {within}{label}")


def attribute(element: Element, name: str) -> str:
    text = element.get(name, "")
    if not text.strip():
        raise problem_in(element, f'has no {name}. Add {name}="...".')
    if "${" in text or "$(" in text:
        raise problem_in(element, _XACRO)
    return text


def numbers(element: Element | None, name: str, *default: float, count: int = 0) -> np.ndarray:
    """As many as the `default` has, which stands in if they are absent; or else `count` of them."""
    if element is None or (default and not element.get(name, "").strip()):
        return np.array(default)
    text, count = attribute(element, name), count or len(default)
    with contextlib.suppress(ValueError):
        found = [float(word) for word in text.split()]
        if len(found) == count and all(map(math.isfinite, found)):
            return np.array(found)
    wanted = "one number" if count == 1 else f"{count} numbers with spaces between"
    cure = "Use a decimal point, SI units, and no commas."
    raise problem_in(element, f"{name} must be {wanted}, not {text[:60]!r}. {cure}")
