"""What a user says of a body that bends."""

from collections.abc import Iterator

from ..._fields import Count, Flag, Number, NumberOrPair, Part, Real, Requirement, Text

MOST_CELLS = 64


class Beam(Part):
    """Makes a body a slender beam of this `length` (m), along its own x axis from its origin.

    - `bending_stiffness` (N m^2): EI, as one number or as `[about y, about z]`.
    - `damping_ratio`: that of its first mode, as it is mounted. Higher modes have more, in
      proportion to their frequency.
    - `torsional_stiffness` (N m^2) and `axial_stiffness` (N): GJ and EA. Without them it neither
      twists nor stretches.
    - `cells`: the number of springs along it. By default, enough to put the first frequency and
      the static sag within 2 %.
    - `bends`: "plane" for about z alone, or "space". By default the joints and loads decide.
    - `starts_straight`: start unbent, and not as its weight and what it carries would bend it.
    """

    length: Real = Number("m", above=0).field()
    bending_stiffness: Real | tuple[Real, Real] = NumberOrPair(
        "N m^2", above=0, names=("y", "z")
    ).field()
    damping_ratio: Real | None = Number(at_least=0, at_most=1).field(None)
    torsional_stiffness: Real | None = Number("N m^2", above=0).field(None)
    axial_stiffness: Real | None = Number("N", above=0).field(None)
    cells: int | None = Count().field(None)
    bends: str | None = Text(("plane", "space")).field(None)
    starts_straight: bool = Flag().field(False)

    def requirements(self) -> Iterator[Requirement]:
        holds = self.cells is None or self.cells <= MOST_CELLS
        problem = f"must be at most {MOST_CELLS}. The time of a run grows as its fourth power."
        yield Requirement("cells", holds, problem)

    def density(self, centre: Real, spread: Real, place: Real) -> Real:
        """The mass per length at `place`, as a share of the mean. Distances count in lengths.

        It is the parabola that puts the centre of mass at `centre`, with a radius of gyration
        about it whose square is `spread`.
        """
        offset, x = centre - 0.5, place - 0.5
        return 1 + 12 * offset * x + 180 * (spread + offset**2 - 1 / 12) * (x**2 - 1 / 12)
