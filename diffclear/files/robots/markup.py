"""Parsing a model file's XML within limits, with errors that name the element."""

import contextlib
import math
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
from lxml import etree

from ..._errors import InputError
from ..decoding import open_text, read_text

Element: TypeAlias = etree._Element

MOST_BYTES = 10_000_000

_XACRO = (
    "is xacro, a macro language that must be expanded first. Run `xacro FILE.xacro > FILE.urdf`, "
    "which `pip install xacro` provides, and name the result."
)


def read_xml(path: Path) -> Element:
    """Parse a file, keeping its comments and line numbers, and return the root element.

    Entities are not resolved, so no other file is opened. Unexpanded xacro is refused.
    """
    with contextlib.suppress(OSError):  # Reading it will say why.
        if path.stat().st_size > MOST_BYTES:
            limit = f"the {MOST_BYTES // 10**6} MB that a model file may be"
            raise InputError(f"is larger than {limit}. Keep meshes in files of their own.")
    text = read_text(path)
    if declared := re.match(r"\s*<\?xml[^>]*encoding=.(?!(?i:utf))([\w-]+)", text):
        with contextlib.suppress(LookupError), open_text(path, declared[1]) as stream:
            text = stream.read()
    # The text is decoded already, so its declaration no longer applies.
    text = re.sub(r"\A(\s*)<\?xml[^>]*>", r"\1", text)
    # Robots' own parsers let a comment hold dashes, and a prefix go undeclared.
    text = re.sub(r"(?s)(?<=<!--).*?(?=-->)", lambda body: re.sub("-(?=-|$)", "=", body[0]), text)
    parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
    root = None
    with contextlib.suppress(etree.XMLSyntaxError):
        root = etree.fromstring(text.encode(), parser)
    errors = [
        error for error in parser.error_log.filter_from_errors() if error.domain_name != "NAMESPACE"
    ]
    if errors or root is None:
        reason = f"{errors[0].message}, line {errors[0].line}" if errors else "it is empty"
        raise InputError(f"is not valid XML: {reason}.")
    for element in root.iter(etree.Element):
        if re.match(r"xacro:|\{[^}]*xacro", element.tag):
            raise problem_in(element, _XACRO)
    return root


def tag_of(element: Element) -> str:
    """Return an element's tag without any namespace or prefix. It is empty for a comment."""
    return re.split("[}:]", element.tag)[-1] if isinstance(element.tag, str) else ""


def problem_in(element: Element, problem: str) -> InputError:
    """Make an error that gives the element's line, and its nearest ancestor that has a name."""
    lineage = (element, *element.iterancestors())
    named = next((node for node in lineage if node.get("name")), element)
    name = named.get("name", "")[:80]
    label = f'<{tag_of(named)} name="{name}">' if name else f"<{tag_of(named)}>"
    within = "" if named is element else f"<{tag_of(element)}> in "
    return InputError(problem, f"line {element.sourceline}, {within}{label}")


def attribute(element: Element, name: str) -> str:
    """Return the text of a required attribute, refusing one that is blank or an xacro macro."""
    text = element.get(name, "")
    if not text.strip():
        raise problem_in(element, f'has no {name}. Add {name}="...".')
    if "${" in text or "$(" in text:
        raise problem_in(element, _XACRO)
    return text


def numbers(element: Element | None, name: str, *default: float, count: int = 0) -> np.ndarray:
    """Parse the finite numbers in an element's attribute `name`.

    There must be `count` of them, or else as many as in the `default`, which stands in if the
    element or the attribute is absent.
    """
    if element is None or (default and not element.get(name, "").strip()):
        return np.array(default)
    text = attribute(element, name)
    count = count or len(default)
    with contextlib.suppress(ValueError):
        values = [float(word) for word in text.split()]
        if len(values) == count and all(map(math.isfinite, values)):
            return np.array(values)
    wanted = "one number" if count == 1 else f"{count} numbers with spaces between"
    cure = "Use a decimal point, SI units, and no commas."
    raise problem_in(element, f"{name} must be {wanted}, not {text[:60]!r}. {cure}")
