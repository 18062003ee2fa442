"""Points that are fixed in bodies, whether those are rigid or bend."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax.numpy as jnp

from .._fields import Real
from .algebra import Mat, Vec, is_zero, vector
from .body import Frame

_Linear = TypeVar("_Linear", Vec, Mat)


class Chain(eqx.Module):
    """The rigid `pieces` that stand for a beam, each with the place (m) of its node on the beam."""

    pieces: tuple[str, ...] = eqx.field(static=True)
    flexures: tuple[str, ...] = eqx.field(static=True)
    axis: tuple[float, ...] = eqx.field(static=True)
    nodes: tuple[Real, ...]
    length: Real
    frequencies: tuple[Real, ...] = ()
    """The first mode's frequency (rad/s) with play taken up and with it open, once it is found."""

    def weights(self, place: Real) -> Iterator[Real]:
        """Yield each piece's share in the point at `place` (m), interpolating between nodes."""
        if is_zero(place):
            yield 1.0
            return
        # Hat functions, as the differences of how far the point is through each cell.
        passed = 1.0
        for first, last in itertools.pairwise(self.nodes):
            beyond = jnp.clip((place - first) / (last - first), 0.0, 1.0)
            yield passed - beyond
            passed = beyond
        yield passed


class Share(NamedTuple):
    """A rigid body's part in a point, which is at `arm` from its pivot in world axes."""

    body: str
    weight: Real
    frame: Frame
    arm: Vec


class Point(NamedTuple):
    """A point at one instant, in world axes. On a beam, it is a blend of the nearest pieces.

    A load there is divided in the same shares, so its work is that which the point's motion gives.
    """

    shares: tuple[Share, ...]

    def blend(self, quantity: Callable[[Share], _Linear]) -> _Linear:
        """Return the weighted mean of a `quantity` over the pieces that share the point."""
        return reduce(lambda a, b: a + b, (quantity(share) * share.weight for share in self.shares))

    @property
    def position(self) -> Vec:
        return self.blend(lambda share: share.frame.position + share.arm)

    @property
    def velocity(self) -> Vec:
        return self.blend(lambda share: share.frame.velocity_at(share.arm))

    @property
    def rotation(self) -> Mat:
        return self.blend(lambda share: share.frame.rotation)

    @property
    def angular_velocity(self) -> Vec:
        return self.blend(lambda share: share.frame.angular_velocity)


class Frames(dict[str, Frame]):
    """Each rigid body's frame by name. A beam's frame is that of the section at its origin."""

    def __init__(self, frames: Mapping[str, Frame], chains: Mapping[str, Chain]) -> None:
        super().__init__(frames)
        self.chains = chains

    def point(self, body: str, at: Iterable[Real] | None = None) -> Point:
        """Return the point `at` (m) in the frame of `body`, which is by default its origin."""
        local = vector(at)
        chain = self.chains.get(body)
        if chain is None:
            weighted = [(body, 1.0)]
        else:
            # At the beam's origin there is one weight, for the first piece.
            weighted = zip(chain.pieces, chain.weights(local @ Vec(chain.axis)), strict=False)
        shares = (
            Share(name, weight, self[name], self[name].arm(local)) for name, weight in weighted
        )
        return Point(tuple(shares))
