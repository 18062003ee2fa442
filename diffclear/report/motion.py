"""A motion's use of its limits, and a design, as text for a terminal."""

import itertools
from collections.abc import Iterator, Sequence

from .._units import Unit, display_unit
from ..inference.design import Design
from ..robotics.limits import Use
from .quantities import amount, counted, listed, significant
from .text import table_lines

NO_COLLISIONS = (
    "The design knows nothing of collisions, cables or people. Check the motion in a simulator, "
    "narrow [limits] if need be, and run it slowly first."
)


def _unit(use: Use) -> Unit:
    return display_unit({}, "", use.unit)


def _cell(use: Use) -> str:
    unit = _unit(use)
    if use.limit is None:
        return amount(use.value, unit, 3)
    text = f"{significant(use.value / unit.size, 3)} of {amount(use.limit, unit, 3)}"
    return f"{text} BEYOND" if use.is_beyond else text


def use_lines(uses: Sequence[Use]) -> Iterator[str]:
    """Yield a table with a row for each joint, of its extremes and their limits."""
    by_joint = itertools.groupby(uses, lambda use: use.joint)
    rows = [(joint, *map(_cell, own)) for joint, own in by_joint]
    headings = ("", "lowest", "highest", "speed", "acceleration", "effort")
    yield from table_lines("The motion, and its limits", [headings, *rows] if rows else [])


def describe_motion(design: Design) -> str:
    """Write what `diffclear design` prints."""
    lines = list(use_lines(design.uses))
    reversals = design.reversals.items()
    lines += table_lines("Reversals of the load", ((n, counted(c, "time")) for n, c in reversals))
    if unreversed := [name for name, count in reversals if not count]:
        lines.append(
            f"Warning: the load on {listed(unreversed)} never reverses, so its play will not show. "
            "Widen the limits, start from a more upright pose, or allow more time."
        )
    lines.append(
        f"The intervals should be {design.narrowing:.2g} times narrower than for the random "
        "motion that the search began with."
    )
    return "\n".join([*lines, NO_COLLISIONS])
