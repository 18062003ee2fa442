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
"""The thinnest film, as a share of the clearance. A film of twice this or more is exact. A thinner
one is eased to it, so that its force stays finite and the dry contact can take over."""

_SLOWEST = 1e-5
"""The squeeze (clearances a second) below which its direction fades, to keep the force smooth."""


def _turned(v: Vec) -> Vec:
    """Turn a vector in the plane by a right angle, anticlockwise."""
    return Vec((-v[1], v[0]))


def _size(v: Vec) -> Real:
    """Return a vector's length, kept just above zero so that it can be divided by."""
    return jnp.sqrt(v @ v + 1e-200)


def film_force(film: str, eccentricity: Vec, squeeze: Vec) -> Vec:
    """Compute the force of the half film on the journal, without its dimensional factor.

    Args:
        film: "short" or "long".
        eccentricity: The journal's offset, as a share of the clearance c.
        squeeze: The rate (1/s) of that, as seen from axes that turn at the mean speed of the two
            surfaces.

    Returns:
        The force in units of `eta R L^3 / c^2` for a short film, or `eta L R^3 / c^2` for a long
        one.
    """
    square = eccentricity @ eccentricity
    # The pressure is positive over the half of the bearing towards which `v` points.
    v = squeeze
    if film == "long":
        v = (squeeze * 2.0 + eccentricity * (eccentricity @ squeeze)) * (1 / (2 + square))
    along = v * (1 / jnp.sqrt(v @ v + _SLOWEST**2))
    # The integrals over that half, in the eccentricity's components along `v` and across it.
    a = eccentricity @ along
    b = eccentricity @ _turned(along)
    s = jnp.sqrt(1 - square)
    arc = jnp.arctan2(s, -a) / s
    if film == "long":
        direct = 12 * (a + arc * (1 - b**2)) / s**2
        cross = 12 * b * (1 + a * arc) / s**2
    else:
        direct = (3 * a + arc * (s**2 + 3 * a**2)) / s**4
        cross = b * (2 + a**2 / (1 - b**2) + 3 * a * arc) / s**4
    return -(v * direct + _turned(v) * cross)


def with_side_leakage(short: Vec, long: Vec) -> Vec:
    """Compute the force of a film of finite length, from those of the short and the long film.

    Leakage at the ends leaves the share `1 - tanh(x) / x` of the long film's force, with `x` such
    that a short bearing has the short film's. The direction turns from the one to the other.
    """
    short_size = _size(short)
    long_size = _size(long)
    # For a small x the share is x^2 / 3.
    x = jnp.sqrt(3 * short_size / long_size)
    share = 1 - jnp.tanh(x) / x
    along = short * ((1 - share) / short_size) + long * (share / long_size)
    return along * (share * long_size / _size(along))


class Oil(Part):
    """A hydrodynamic film that fills the clearance of a `Revolute` or an `InPlaneGap`.

    Its force blends Ocvirk's short and Sommerfeld's long solution of Reynolds' equation. It acts
    together with the joint's dry contact, which takes the load as the film thins. The run reports
    `film_force`, `film_torque` and `film_thickness`.

    Args:
        film: "finite", for any length. "short" and "long" are its two limits, and each overstates
            the force.
        viscosity: The dynamic viscosity (Pa s).
        length: The bearing's length (m) along its axis.
        cavitation: Whether the film breaks where its pressure would be negative. Turn it off only
            for a bearing that is fed at a pressure above its load's.
        roughness: The film (m) that is left between the surfaces when their peaks first touch.
    """

    film: str = Text(("finite", "short", "long")).field("finite")
    viscosity: Real = Number("Pa s", above=0).field(tolerance_factor=2.0)
    length: Real = Number("m", above=0).field()
    cavitation: bool = Flag().field(True)
    roughness: Real | None = Number("m", at_least=0).field(None)

    def gap(self, clearance: Real) -> Real:
        """Return the film's thickness (m) round a journal that is centred."""
        return add(clearance, 0.0 if self.roughness is None else self.roughness)

    def efforts(self, radius: Real, clearance: Real, offset: Vec, velocity: Vec) -> Vec:
        """Compute the film's force (N) on the child in the joint's plane, and then its torque.

        Args:
            radius: The bearing's radius (m).
            clearance: The radial clearance (m).
            offset: The two components of the eccentricity (m).
            velocity: Their rates (m/s), and then the joint's angular velocity (rad/s).
        """
        gap = self.gap(clearance)
        spin = velocity[2]
        ratio = offset * (1 / gap)
        # Pull the journal back from the wall, to leave the thinnest film. Well inside, the factor
        # is 1 whatever `size` is, so the floor only keeps a centred journal from dividing by zero.
        size = jnp.maximum(norm(ratio), 0.5)
        thickness = _THINNEST + smooth_onset(1 - size - _THINNEST, _THINNEST)
        eased = ratio * ((1 - thickness) / size)
        squeeze = Vec(velocity.entries[:2]) * (1 / gap) - _turned(ratio) * (spin / 2)

        def of_film(film: str) -> Vec:
            force = film_force(film, eased, squeeze)
            if not self.cavitation:  # The other half then pulls, as it would push in reverse.
                force -= film_force(film, eased, -squeeze)
            span = radius if film == "long" else self.length
            return force * (self.viscosity * radius * self.length * (span / gap) ** 2)

        if self.film == "finite":
            force = with_side_leakage(of_film("short"), of_film("long"))
        else:
            force = of_film(self.film)
        # Petroff's torque, raised by the eccentricity, and half the moment of the pressure's force.
        drag = 2 * jnp.pi * self.viscosity * radius**3 * self.length / gap
        shear = drag * spin / jnp.sqrt(1 - eased @ eased)
        torque = -shear - _turned(offset) @ force / 2
        return Vec((*force, torque))
