"""The tables of a config that hold plain settings."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from .._errors import (
    InputError,
    located,
)
from .._fields import Flag, Number, Real, Requirement, Text
from .._part import Part
from ..simulation.noise import Seed
from .parts import build

MOST_SAMPLES = 10_000_000
MOST_BODY_SAMPLES = 50_000_000
"""The limit on samples times bodies. A run reports about 300 bytes for each."""


_Section = TypeVar("_Section", bound=Part)


class SimulateTable(Part):
    """The keys of a config's `[simulate]` table."""

    duration: Real = Number("s", above=0).field()
    rate: Real = Number("Hz", above=0).field()
    noise_seed: int | None = Seed().field(None)

    def requirements(self) -> Iterator[Requirement]:
        problem = f"must give from 1 to {MOST_SAMPLES:,} samples in the duration. Check its unit."
        samples = float(self.duration) * float(self.rate)
        yield Requirement("rate", 1 <= samples + 1e-9 <= MOST_SAMPLES + 1, problem)

    def times(self, bodies: int) -> np.ndarray:
        """Return the sample times (s), unless they are too many for a mechanism of `bodies`."""
        intervals = int(self.duration * self.rate * (1 + 1e-12))
        if intervals * bodies > MOST_BODY_SAMPLES:
            raise InputError(
                f"gives {intervals:,} samples, and the limit for {bodies:,} bodies is "
                f"{MOST_BODY_SAMPLES // bodies:,}. Lower it, or shorten the duration.",
                "simulate.rate",
            )
        return np.arange(intervals + 1) / self.rate


class FitTable(Part):
    """The keys of a config's `[fit]` table that say how the model is taken."""

    initial_state: str = Text().field("known")
    window: float | None = Number("s", above=0).field(None)
    exact: bool = Flag().field(False)
    tool: str | None = Text().field(None)


def table_at(tables: Mapping[str, object], name: str) -> dict[str, Any]:
    """Return the table called `name`, which is empty if the config has none."""
    table = tables.get(name, {})
    if not isinstance(table, dict):
        raise InputError(f"expected a table, begun by [{name}], not {table!r}.", name)
    return table


def build_table(family: type[_Section], table: Mapping[str, object], name: str) -> _Section:
    """Build a part from the config's table `name`, which any error then names."""
    with located(name):
        return build(family, table)
