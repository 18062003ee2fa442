"""Archard wear of a loose hinge, as a depth at each angle round the bearing and the journal."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._fields import Count, Number, OptionalSeries, Real, Requirement, Series
from ..._part import Part
from ..states import States

Profile: TypeAlias = Float[Array, " bins"] | Float[np.ndarray, " bins"]
"""A value at each of some equally spaced angles, from zero."""

RATE_ERROR = 0.01
"""The relative deviation that the bins leave in a rate of wear. Intervals include it."""

_NARROWEST = 1.0
"""The half-width of the narrowest contact, in bins."""
_EDGE = 0.2
"""The width over which a contact's edge fades, in bins."""


class Recess(NamedTuple):
    """The `depth` (m) that the two surfaces have lost in one direction, and their slopes."""

    depth: Real
    bearing_slope: Real
    journal_slope: Real


def _offsets(bins: int, angle: Real) -> Profile:
    """Return the signed angle (rad) from `angle` to each bin, the short way round."""
    return (2 * np.pi * np.arange(bins) / bins - angle + np.pi) % (2 * np.pi) - np.pi


def depth_at(profile: Profile, angle: Real) -> tuple[Real, Real]:
    """Evaluate a profile's periodic cubic B-spline, which keeps its sign, and its slope."""
    if len(profile) == 1:
        return profile[0], 0.0
    pitch = 2 * np.pi / len(profile)
    x = _offsets(len(profile), angle) / pitch
    near = jnp.maximum(1 - jnp.abs(x), 0.0)
    far = jnp.maximum(2 - jnp.abs(x), 0.0)
    weights = (far**3 - 4 * near**3) / 6
    slopes = jnp.sign(x) * (far**2 - 4 * near**2) / 2
    return jnp.sum(weights * profile), jnp.sum(slopes * profile) / pitch


def pressure(bins: int, angle: Real, conformity: Real) -> Profile:
    """Compute the pressure of a unit load towards `angle`, times the bearing's radius and length.

    A pin that has bedded in wears its scar as a cosine, out to the half-angle whose cosine is
    `conformity`. That is 1 in a round bore, where the contact is a line.
    """
    pitch = 2 * np.pi / bins
    if bins == 1:
        return jnp.full(1, 1 / pitch)
    half = jnp.arccos(jnp.minimum(conformity, 1 - 1e-9))
    # Over a wide arc the pressure sums to more than the load, since its sides oppose each other.
    whole = 2 * jnp.sin(half) / (half + jnp.sin(half) * jnp.cos(half))
    # A smooth maximum, since the bins cannot resolve a narrower contact.
    reach = (half**4 + (_NARROWEST * pitch) ** 4) ** 0.25
    cosines = jnp.cos(_offsets(bins, angle))
    inside = jax.nn.sigmoid((cosines - jnp.cos(reach)) / (_EDGE * pitch * jnp.sin(reach)))
    shape = jnp.maximum(cosines, 0.0) * inside
    return shape * (whole / (pitch * jnp.sum(shape)))


class Wear(Part):
    """The wear of a loose hinge, whose surfaces recede at a coefficient times pressure and slip.

    The law is that of Archard (1953), doi:10.1063/1.1721448. The worn shapes change the gap as a
    run goes on, and `forecast_wear` goes on for many cycles. The run reports `wear_depth`,
    `wear_volume` and `worn_clearance`.

    Args:
        coefficient: The volume that the bearing loses for each newton of load and metre of slip
            (1/Pa).
        journal_coefficient: The same for the journal (1/Pa). Without it, the journal does not wear.
        length: The bearing's length (m) along its axis.
        bins: The number of equally spaced angles at which a depth is kept, in each part's frame: an
            even number from 12 to 360, or 1 to spread the wear evenly so that the parts stay round.
        depth: The bearing's wear (m) at the start, at each of those angles. By default it is new.
        journal_depth: The same for the journal (m).
    """

    coefficient: Real = Number("1/Pa", at_least=0).field()
    journal_coefficient: Real | None = Number("1/Pa", at_least=0).field(None)
    length: Real = Number("m", above=0).field()
    bins: int = Count().field(36)
    depth: OptionalSeries = Series("m", at_least=0, fewest=1).field(None)
    journal_depth: OptionalSeries = Series("m", at_least=0, fewest=1).field(None)

    def requirements(self) -> Iterator[Requirement]:
        is_fit = self.bins == 1 or (12 <= self.bins <= 360 and self.bins % 2 == 0)
        yield Requirement("bins", is_fit, "must be 1, or an even number from 12 to 360.")
        for key in ("depth", "journal_depth"):
            depths = getattr(self, key)
            problem = f"needs one depth for each of the {self.bins} bins. Change it, or bins."
            yield Requirement(key, depths is None or len(depths) == self.bins, problem)
        holds = self.journal_depth is None or self.journal_coefficient is not None
        yield Requirement("journal_depth", holds, "needs a journal_coefficient, which may be 0.")

    def prefixes(self) -> tuple[str, ...]:
        """Return the prefix of the fields and outputs of each surface that wears."""
        return ("",) if self.journal_coefficient is None else ("", "journal_")

    def states(self) -> States:
        """Declare each surface's work of sliding (J/rad) in each bin, plus its mean over the bins.

        With the mean added, the solver weighs each bin's error against the whole of the wear.
        """
        return {f"{prefix}sliding_work": np.zeros(self.bins) for prefix in self.prefixes()}

    def depths(self, radius: Real, states: States) -> dict[str, Profile]:
        """Compute the depth (m) of each surface by its prefix, for a bearing's `radius` (m)."""
        depths = {}
        for prefix in self.prefixes():
            work = states[f"{prefix}sliding_work"]
            start = getattr(self, f"{prefix}depth")
            scale = getattr(self, f"{prefix}coefficient") / (radius * self.length)
            # The states have their mean added, so half of their own mean takes it out again.
            worn = jnp.maximum(work - jnp.mean(work) / 2, 0.0) * scale
            depths[prefix] = worn if start is None else start + worn
        return depths

    def recess(self, radius: Real, states: States, angles: tuple[Real, Real]) -> Recess:
        """Compute how far the surfaces have receded at `angles`.

        The angles are those of one direction, in the bearing's frame and in the journal's.
        """
        profiles = self.depths(radius, states)
        in_bearing, in_journal = angles
        depth, bearing_slope = depth_at(profiles[""], in_bearing)
        if "journal_" not in profiles:
            return Recess(depth, bearing_slope, 0.0)
        journal_depth, journal_slope = depth_at(profiles["journal_"], in_journal)
        return Recess(depth + journal_depth, bearing_slope, journal_slope)

    def rates(
        self, radius: Real, clearance: Real, states: States, angles: tuple[Real, Real], power: Real
    ) -> States:
        """Compute the states' rates under a contact at `angles`.

        `power` (W) is the contact's normal force times its slip speed.
        """

        def gap(turn: float) -> Real:
            turned = angles[0] + turn, angles[1] + turn
            return clearance + self.recess(radius, states, turned).depth

        # A scar is deeper ahead than to the sides, and so wraps further round the pin.
        ahead = gap(0.0)
        conformity = (gap(np.pi / 2) + gap(-np.pi / 2)) / (2 * ahead)
        rates = {}
        for name, angle in zip(self.states(), angles, strict=False):  # The journal may not wear.
            work = power * pressure(self.bins, angle, conformity)
            rates[name] = work + jnp.mean(work)
        return rates


def worn_clearance(clearance: Real, depths: dict[str, Profile], angle: Real) -> Real:
    """Compute half the widest play across the joint, with the journal turned by `angle` (rad)."""
    gaps = depths[""]
    bins = len(depths[""])
    if "journal_" in depths:
        places = 2 * np.pi * np.arange(bins) / bins
        gaps = gaps + jnp.interp(places - angle, places, depths["journal_"], period=2 * np.pi)
    opposite = jnp.roll(gaps, bins // 2)
    return clearance + jnp.max(gaps + opposite) / 2
