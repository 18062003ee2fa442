"""An oil film between a journal and its bearing.

The forces are the closed-form solutions of Reynolds' equation for a short (Ocvirk) or a long
(Sommerfeld) bearing in any motion. With cavitation, negative pressures count as zero (Gümbel).
"""

import jax.numpy as jnp

from ..._fields import Flag, Number, Real, Text
from ..._part import Part
from ...laws.smooth import smooth_onset
from ..algebra import Vec, add, norm

_THINNEST = 0.005
"""As a share of the clearance. A film of twice this or more is exact; a thinner one is eased to it,
so that its force stays finite and the dry contact can take over."""

_SLOWEST = 1e-5
"""In clearances a second. Below it the film's direction fades out, which keeps the force smooth."""


def _turned(v: Vec) -> Vec:
    return Vec((-v[1], v[0]))


def film_force(film: str, eccentricity: Vec, squeeze: Vec) -> Vec:
    """The force of the half film on the journal, in units of eta R L^3/c^2 or eta L R^3/c^2.

    `eccentricity` is a share of the clearance. `squeeze` (1/s) is its rate, as seen from axes that
    turn at the mean speed of the two surfaces.
    """
    square = eccentricity @ eccentricity
    v = squeeze
    if film == "long":
        v = (squeeze * 2.0 + eccentricity * (eccentricity @ squeeze)) * (1 / (2 + square))
    along = v * (1 / jnp.sqrt(v @ v + _SLOWEST**2))
    a, b, s = eccentricity @ along, eccentricity @ _turned(along), jnp.sqrt(1 - square)
    arc = jnp.arctan2(s, -a) / s
    if film == "long":
        direct, cross = 12 * (a + arc * (1 - b**2)) / s**2, 12 * b * (1 + a * arc) / s**2
    else:
        direct = (3 * a + arc * (s**2 + 3 * a**2)) / s**4
        cross = b * (2 + a**2 / (1 - b**2) + 3 * a * arc) / s**4
    return -(v * direct + _turned(v) * cross)


class Oil(Part):
    """A film of dynamic `viscosity` (Pa s) that fills a bearing of this `length` (m).

    - `film`: "short", for a length up to about the diameter, or else "long".
    - `cavitation`: whether the film breaks where its pressure would be negative. Turn it off only
      for a bearing that is fed at a pressure above its load's.
    - `roughness` (m): the film that is left between the surfaces when their peaks first touch.

    The film acts together with the joint's dry contact, which takes the load as the film thins.
    """

    film: str = Text(("short", "long")).field("short")
    viscosity: Real = Number("Pa s", above=0).field()
    length: Real = Number("m", above=0).field()
    cavitation: bool = Flag().field(True)
    roughness: Real | None = Number("m", at_least=0).field(None)

    def gap(self, clearance: Real) -> Real:
        """The film's thickness (m) round a journal that is centred."""
        return add(clearance, 0.0 if self.roughness is None else self.roughness)

    def efforts(self, radius: Real, clearance: Real, offset: Vec, velocity: Vec) -> Vec:
        """The force (N) on the child along each component of its `offset`, and then its torque.

        `velocity` has the offset's rates and then the joint's angular velocity.
        """
        gap, spin = self.gap(clearance), velocity[2]
        ratio = offset * (1 / gap)
        size = jnp.maximum(norm(ratio), 0.5)
        thickness = _THINNEST + smooth_onset(1 - size - _THINNEST, _THINNEST)
        eased = ratio * ((1 - thickness) / size)
        squeeze = Vec(velocity.entries[:2]) * (1 / gap) - _turned(ratio) * (spin / 2)
        force = film_force(self.film, eased, squeeze)
        if not self.cavitation:
            force -= film_force(self.film, eased, -squeeze)
        span = radius if self.film == "long" else self.length
        force *= self.viscosity * radius * self.length * (span / gap) ** 2
        drag = 2 * jnp.pi * self.viscosity * radius**3 * self.length / gap
        shear = drag * spin / jnp.sqrt(1 - eased @ eased)
        return Vec((*force, -shear - _turned(offset) @ force / 2))
