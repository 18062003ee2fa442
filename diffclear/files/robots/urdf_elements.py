"""Finding the elements of a URDF file, in whatever namespace it has."""

from ...mechanism.body import GROUND
from .markup import Element, attribute, problem_in
from .tables import MOST_LINKS, unused_name


def named_elements(root: Element, tag: str) -> dict[str, Element]:
    """Return the `<link>` or the `<joint>` elements, by the names that they have in a config."""
    elements = root.findall(f"{{*}}{tag}")
    if len(elements) > MOST_LINKS:
        problem = f"is one of {len(elements):,} {tag}s, and the limit is {MOST_LINKS:,}."
        raise problem_in(elements[MOST_LINKS], f"{problem} Simplify the model.")
    written = {}
    for element in elements:
        name = attribute(element, "name")
        if name in written:
            line = written[name].sourceline
            raise problem_in(element, f"has the same name as line {line}. Rename one.")
        written[name] = element
    renamed = {}
    for name, element in written.items():
        # Dots separate a config's keys, and no link may pass for the ground.
        if "." in name or (tag == "link" and name == GROUND):
            name = unused_name(name, {*written, *renamed})
        renamed[name] = element
    return renamed


def child(element: Element | None, tag: str) -> Element | None:
    """Return the element's child with this `tag`, or None. As in ROS, the first one counts."""
    return None if element is None else element.find(f"{{*}}{tag}")


def required_child(element: Element, tag: str) -> Element:
    match = child(element, tag)
    if match is None:
        raise problem_in(element, f"has no <{tag}>. Add one.")
    return match


def number_in(element: Element, text: str | None, name: str) -> float:
    """Parse the `text` of an element's value `name`. It may be infinite, and is zero if absent."""
    try:
        return float(text or 0)
    except ValueError:
        raise problem_in(element, f"{name} must be one number, not {text!r:.60}.") from None
