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
"""A free impact lasts 3 to 15 times as long as it takes to lose half its speed."""


class Episodes(NamedTuple):
    """The present contact at each site."""

    overlap: Array
    since: Array
    fastest: Array
    slowed_after: Array
    rebounding: Array
    sustained: Array


class Regimes(NamedTuple):
    """For each interface: its touches, and its seconds in any contact and in sustained contact."""

    impacts: Array
    touching: Array
    sustained: Array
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
        """A row for each interface, with zeros for the sites of the others."""
        keys = list(self.system.mechanism.interfaces())
        return jnp.where(np.equal.outer(keys, self.system.site_keys), values[None, :], 0.0)

    def begin(self, time: Real, state: State) -> Regimes:
        overlap, rate = self.system.gaps(time, state)
        never, none = jnp.full_like(rate, jnp.inf), jnp.zeros(len(self._by_interface(rate)))
        episodes = Episodes(overlap, jnp.full_like(rate, time), rate, never, rate < 0, overlap > 0)
        return Regimes(none, none, none, episodes)

    def see(
        self, seen: Regimes, t0: Real, t1: Real, path: Callable[[Real], State], kept: Array
    ) -> Regimes:
        old, (overlap, rate) = seen.episodes, self.system.gaps(t1, path(t1))
        was, now = old.overlap > 0, overlap > 0
        crossing = t0 + (t1 - t0) * old.overlap / jnp.where(was != now, old.overlap - overlap, 1.0)
        begins, ends = jnp.where(was, t0, crossing), jnp.where(now, t1, crossing)
        spell = jnp.clip(ends, self.first, self.last) - jnp.clip(begins, self.first, self.last)
        spell = jnp.where(was | now, spell, 0.0)
        met = now & ~was & (crossing >= self.first)

        since = jnp.where(was, old.since, crossing)
        fastest = jnp.where(was, jnp.maximum(old.fastest, rate), rate)
        slowed_after = jnp.minimum(
            jnp.where(was, old.slowed_after, jnp.inf),
            jnp.where(rate < fastest / 2, t1 - since, jnp.inf),
        )
        stays = (old.rebounding & (rate > 0)) | (t1 - since > _LINGERING * slowed_after)
        sustained = was & (old.sustained | (now & stays))
        updated = Regimes(
            seen.impacts + self._by_interface(met).sum(axis=1),
            seen.touching + self._by_interface(spell).max(axis=1),
            seen.sustained + self._by_interface(spell * sustained).max(axis=1),
            Episodes(overlap, since, fastest, slowed_after, rate < 0, sustained),
        )
        return choose(kept, updated, seen)
