"""How often surfaces meet, and how long they spend apart, in impact and in sustained contact."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State, System
from ..simulation.stepping import choose

_LINGERING = 20.0
"""A contact is sustained once it has lasted this many times as long as it took to halve its speed.

For a free impact, that ratio is between 3 and 15.
"""


class Episodes(NamedTuple):
    """The state of the present contact, with an entry for each contact site."""

    overlap: Array
    """The penetration at the end of the last step, which is negative while apart."""
    since: Array
    """The time (s) at which the contact began."""
    fastest: Array
    """The highest rate of penetration since then."""
    slowed_after: Array
    """The time (s) that the rate took to fall to half of that, or infinity if it has not."""
    rebounding: Array
    """Whether the penetration was falling at the end of the last step."""
    sustained: Array
    """Whether the contact has ceased to count as an impact."""


class Regimes(NamedTuple):
    """The running totals of a `RegimeWatcher`, with an entry for each interface."""

    impacts: Array
    """The number of times that the surfaces have met."""
    touching: Array
    """The time (s) in contact of any kind."""
    sustained: Array
    """The time (s) in sustained contact."""
    episodes: Episodes


class RegimeWatcher(NamedTuple):
    """Watches every interface from time `first` to `last`.

    A contact begins as an impact. It is sustained from when it is pressed in again before it has
    parted, or has lingered for longer than any free impact does.
    """

    system: System
    first: Real
    last: Real

    def _by_interface(self, values: Array) -> Array:
        """Spread the sites' `values` to `(interfaces, sites)`, with zeros for others' sites."""
        keys = list(self.system.mechanism.interfaces())
        return jnp.where(np.equal.outer(keys, self.system.site_keys), values[None, :], 0.0)

    def _gaps(self, time: Real, state: State) -> tuple[Array, Array]:
        overlap, rate = self.system.gaps(time, state)
        return jnp.asarray(overlap), jnp.asarray(rate)

    def begin(self, time: Real, state: State) -> Regimes:
        """Return empty totals. A contact that is closed at the start counts as sustained."""
        overlap, rate = self._gaps(time, state)
        never = jnp.full_like(rate, jnp.inf)
        zeros = jnp.zeros(len(self._by_interface(rate)))
        episodes = Episodes(
            overlap=overlap,
            since=jnp.full_like(rate, time),
            fastest=rate,
            slowed_after=never,
            rebounding=rate < 0,
            sustained=overlap > 0,
        )
        return Regimes(zeros, zeros, zeros, episodes)

    def see(
        self, seen: Regimes, t0: Real, t1: Real, path: Callable[[Real], State], kept: Array
    ) -> Regimes:
        """Return the totals after a step from `t0` to `t1`, or as they were if it is not `kept`."""
        old = seen.episodes
        overlap, rate = self._gaps(t1, path(t1))
        was = old.overlap > 0
        now = overlap > 0
        # Where a contact opens or closes, the time is interpolated from the overlaps.
        crossing = t0 + (t1 - t0) * old.overlap / jnp.where(was != now, old.overlap - overlap, 1.0)
        begins = jnp.where(was, t0, crossing)
        ends = jnp.where(now, t1, crossing)
        duration = jnp.clip(ends, self.first, self.last) - jnp.clip(begins, self.first, self.last)
        duration = jnp.where(was | now, duration, 0.0)
        is_new = now & ~was & (crossing >= self.first)

        since = jnp.where(was, old.since, crossing)
        fastest = jnp.where(was, jnp.maximum(old.fastest, rate), rate)
        slowed_after = jnp.minimum(
            jnp.where(was, old.slowed_after, jnp.inf),
            jnp.where(rate < fastest / 2, t1 - since, jnp.inf),
        )
        stays = (old.rebounding & (rate > 0)) | (t1 - since > _LINGERING * slowed_after)
        sustained = was & (old.sustained | (now & stays))
        # An interface has the impacts of all its sites, and the time of the one that touches most.
        updated = Regimes(
            seen.impacts + self._by_interface(is_new).sum(axis=1),
            seen.touching + self._by_interface(duration).max(axis=1),
            seen.sustained + self._by_interface(duration * sustained).max(axis=1),
            Episodes(overlap, since, fastest, slowed_after, rate < 0, sustained),
        )
        return choose(kept, updated, seen)
