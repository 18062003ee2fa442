"""What the reports' templates share: escaping, typesetting, and pictures inside the page."""

import base64
import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from .canvas import Panel, empty_axes, picture, styled
from .quantities import typeset_amount, typeset_numbers, typeset_sentence, typeset_unit


class Picture(NamedTuple):
    """A plot's `caption`, and its `source` as a data URL."""

    caption: str
    source: str


def embedded(figure: Figure) -> str:
    """Return `figure` as the data URL of an SVG."""
    return f"data:image/svg+xml;base64,{base64.b64encode(picture(figure, 'svg')).decode()}"


@styled
def pictures(panels: Iterable[Panel], width: float, height: float) -> list[Picture]:
    """Draw each panel as its own picture of so many inches, so that the page can reflow them."""
    drawn = []
    for panel in panels:
        figure, (axes,) = empty_axes(1, 1, height, width)
        panel.draw(axes)
        drawn.append(Picture(panel.title, embedded(figure)))
    return drawn


def _name(text: str) -> Markup:
    """Mark up a user's name, so that it may break after dots and keeps its own direction."""
    if text.isascii():
        return Markup(".<wbr>").join(text.split("."))  # `join` escapes each part.
    # Without the isolation and the left-to-right marks, a right-to-left name would reorder the key.
    parts = (Markup("<bdi>{}</bdi>").format(part) for part in str(text).split("."))
    return Markup("&lrm;.<wbr>").join(parts)


def _digest(script: str) -> str:
    """Return the source by which a content security policy allows this script and no other."""
    digest = hashlib.sha256(script.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def render(template: str, **values: object) -> str:
    """Fill in a template. Every value is escaped, unless it is `Markup`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        name=_name,
        digest=_digest,
        amount=typeset_amount,
        numbers=typeset_numbers,
        sentence=typeset_sentence,
        unit=typeset_unit,
    )
    return templates.get_template(template).render(values)
