"""The description of a body that bends."""

from collections.abc import Iterator

from ..._fields import Count, Flag, Number, NumberOrPair, Real, Requirement, Text
from ..._part import Part
from ..algebra import IDENTITY, Vec

MOST_CELLS = 64


def mode_text(tight: Real, loose: Real) -> str:
    """Word a first mode, from its frequencies (Hz) with the play taken up and with it open."""
    held, free = (f"{float(frequency):.3g} Hz" for frequency in (tight, loose))
    return held if held == free else f"{held}, or {free} while the play is open"


class Beam(Part):
    """The elasticity that makes a `Body` a slender beam, which runs from its origin along an axis.

    The beam is cut into rigid pieces joined by springs, by the rigid finite element method of
    Wittbrodt, Adamiec-Wójcik and Wojciech (2006).

    Args:
        length: The beam's length (m).
        axis: The body's axis along which it lies: "x", "y", "z", "-x", "-y" or "-z".
        bending_stiffness: EI (N m^2), as one number, or as one about each of the body's next two
            axes: y and z for a beam along x, z and x for one along y, and x and y for one along z.
        damping_ratio: The damping ratio of its first mode, as it is mounted. Higher modes have
            more, in proportion to their frequency.
        torsional_stiffness: GJ (N m^2). Without it, the beam does not twist.
        axial_stiffness: EA (N). Without it, the beam does not stretch.
        cells: The number of springs along it, at most 64. By default there are enough to put the
            first frequency and the static sag within 2 %.
        bends: "plane" to bend about z alone, or "space". By default the joints and loads decide.
        starts_straight: Whether it starts unbent, and not as its weight and what it carries would
            bend it.
    """

    length: Real = Number("m", above=0).field()
    axis: str = Text(("x", "y", "z", "-x", "-y", "-z")).field("x")
    bending_stiffness: Real | tuple[Real, Real] = NumberOrPair("N m^2", above=0).field(
        tolerance_factor=1.2
    )
    damping_ratio: Real | None = Number(at_least=0, at_most=1).field(None, tolerance_factor=3.0)
    torsional_stiffness: Real | None = Number("N m^2", above=0).field(None, tolerance_factor=1.2)
    axial_stiffness: Real | None = Number("N", above=0).field(None)
    cells: int | None = Count().field(None)
    bends: str | None = Text(("plane", "space")).field(None)
    starts_straight: bool = Flag().field(False)

    def requirements(self) -> Iterator[Requirement]:
        holds = self.cells is None or self.cells <= MOST_CELLS
        problem = f"must be at most {MOST_CELLS}. The time of a run grows as its fourth power."
        yield Requirement("cells", holds, problem)
        holds = self.bends != "plane" or self.index != 2
        yield Requirement("bends", holds, 'must be "space" for a beam that lies along z.')

    def cell_error(self) -> float:
        """Return the relative deviation that the cells leave in a fitted value: 1 % by default.

        One cell is taken to be a model of a part that bends at one place, and so to have none.
        """
        if self.cells == 1:
            return 0.0
        return 0.01 * (6 / (self.cells or 6)) ** 2

    @property
    def index(self) -> int:
        """The index of the body's axis along which the beam lies."""
        return "xyz".index(self.axis[-1])

    def along(self) -> Vec:
        """Return the unit vector from the beam's origin to its tip, in the body's frame."""
        return IDENTITY.rows[self.index] * (-1.0 if self.axis[0] == "-" else 1.0)

    def across(self) -> tuple[int, int]:
        """Return the indices of the body's next two axes, about which the beam bends."""
        return (self.index + 1) % 3, (self.index + 2) % 3
