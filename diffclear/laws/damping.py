"""Hysteresis damping: force = elastic force * (1 + factor * penetration rate / impact speed).

Each law is a way to get the factor from a coefficient of restitution. The rebound ratio of a
free impact depends on the factor alone, whatever the elastic law, mass or speed.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from .._fields import Real


def hunt_crossley_damping(restitution: Real) -> Real:
    """Compute the damping factor of Hunt and Crossley (1975), doi:10.1115/1.3423596.

    It rebounds too fast: at 0.909 for a restitution of 0.9, and at 0.66 for 0.5.

    Args:
        restitution: The nominal coefficient of restitution, e.

    Returns:
        `3 (1 - e) / 2`.
    """
    return 1.5 * (1 - restitution)


def lankarani_nikravesh_damping(restitution: Real) -> Real:
    """Compute the damping factor of Lankarani and Nikravesh (1990), doi:10.1115/1.2912617.

    It rebounds too fast: at 0.913 for a restitution of 0.9, and at 0.73 for 0.5.

    Args:
        restitution: The nominal coefficient of restitution, e.

    Returns:
        `3 (1 - e^2) / 4`.
    """
    return 0.75 * (1 - restitution**2)


def bai_zhao_damping(restitution: Real) -> Real:
    """Compute the damping factor of Bai and Zhao (2012), doi:10.1016/j.ijmecsci.2011.10.009.

    It rebounds within 0.03 of any restitution above 0.3.

    Args:
        restitution: The nominal coefficient of restitution, e.

    Returns:
        `3 (1 - e^2) exp(2 (1 - e)) / 4`.
    """
    return lankarani_nikravesh_damping(restitution) * jnp.exp(2 * (1 - restitution))


def flores_damping(restitution: Real) -> Real:
    """Compute the damping factor of Flores and others (2011), doi:10.1007/s11044-010-9237-4.

    It is meant for soft materials, and rebounds up to 0.05 too slowly.

    Args:
        restitution: The nominal coefficient of restitution, e.

    Returns:
        `8 (1 - e) / (5 e)`.
    """
    return 1.6 * (1 - restitution) / restitution


def carvalho_martins_damping(restitution: Real) -> Real:
    """Compute the damping factor of Carvalho and Martins (2019).

    It rebounds within 0.005 of any restitution above 0.3.

    Args:
        restitution: The nominal coefficient of restitution, e.

    Returns:
        `3 (1 - e) (11 - e) / (2 (1 + 9 e))`.
    """
    return 1.5 * (1 - restitution) * (11 - restitution) / (1 + 9 * restitution)


def hu_guo_damping(restitution: Real) -> Real:
    """Compute the damping factor of Hu and Guo (2015), which rebounds up to 0.03 too slowly.

    Args:
        restitution: The nominal coefficient of restitution, e.

    Returns:
        `3 (1 - e) / (2 e)`.
    """
    return 1.5 * (1 - restitution) / restitution


@jax.jit
def exact_damping(restitution: Real) -> Real:
    """Compute the damping factor with which a free impact rebounds at exactly `restitution`.

    Args:
        restitution: The coefficient of restitution r, above 0 and at most 1.

    Returns:
        The root a of `a (1 + r) = ln((1 + a) / (1 - a r))`, other than the false one at zero.
    """
    nearly_elastic = restitution > 0.999
    # The branch that is not taken gets a harmless value, so that no NaN enters the gradient.
    r = jnp.where(nearly_elastic, 0.5, restitution)

    def newton(w: Real, r: Real) -> Real:
        # The unknown is w = -ln(1 - a r), which stays well scaled as a r approaches one.
        a = -jnp.expm1(-w) / r
        mismatch = w + jnp.log1p(a) - a * (1 + r)
        slope = 1 + (1 / (1 + a) - 1 - r) * jnp.exp(-w) / r
        return w - mismatch / slope

    fixed = lax.stop_gradient(r)
    guess = (1 - fixed) * (1 + 1 / fixed)
    w = lax.fori_loop(0, 8, lambda _, w: newton(w, fixed), guess)
    # Two more steps from the root carry its first and second derivatives.
    solved = -jnp.expm1(-newton(newton(w, r), r)) / r
    # The two roots merge at r = 1, where a series is the accurate way.
    loss = 1 - restitution
    return jnp.where(nearly_elastic, 1.5 * loss * (1 + loss + 0.9 * loss**2), solved)


@jax.jit
def rebound_ratio(factor: Real) -> Real:
    """Compute the rebound ratio of a free impact from its factor, by inverting `exact_damping`."""

    def newton(r: Real, factor: Real) -> Real:
        # The factor is close to a straight line in 1 / r.
        reached, slope = jax.jvp(exact_damping, (r,), (jnp.ones_like(r),))
        return 1 / (1 / r + (reached - factor) / (slope * r * r))

    fixed = lax.stop_gradient(jnp.asarray(factor, dtype=float))
    root = lax.fori_loop(0, 5, lambda _, r: newton(r, fixed), 1 / (1 + fixed))
    # One more step from the root carries its derivative.
    return newton(root, factor)


DAMPING_LAWS: dict[str, Callable[[Real], Real]] = {
    "exact": exact_damping,
    "hunt-crossley": hunt_crossley_damping,
    "lankarani-nikravesh": lankarani_nikravesh_damping,
    "bai-zhao": bai_zhao_damping,
    "flores": flores_damping,
    "carvalho-martins": carvalho_martins_damping,
    "hu-guo": hu_guo_damping,
}


def _decrement(ratio: Real) -> Real:
    """Compute `-ln(rebound)` for a spring and a damper of this damping `ratio` that cannot pull.

    The surfaces part when the force vanishes, which is before the spring is slack.
    """
    # Both closed forms are 0 / 0 at critical damping, where their common series takes over. Each
    # gets a harmless ratio outside its own range, so that no NaN enters the gradient.
    excess = ratio - 1
    is_critical = jnp.abs(excess) < 1e-4
    under = jnp.where(excess <= -1e-4, ratio, 0.5)
    over = jnp.where(excess >= 1e-4, ratio, 2.0)
    phase = jnp.where(
        ratio < 1,
        jnp.arccos(under) / jnp.sqrt(1 - under**2),
        jnp.arccosh(over) / jnp.sqrt(over**2 - 1),
    )
    return 2 * ratio * jnp.where(is_critical, 1 - excess / 3 + 2 * excess**2 / 15, phase)


@jax.jit
def pushing_damping_ratio(restitution: Real) -> Real:
    """Compute the damping ratio of a linear contact that cannot pull, and rebounds at a ratio."""
    wanted = -jnp.log(restitution)

    def newton(_: int, ratio: Real) -> Real:
        reached, slope = jax.jvp(_decrement, (ratio,), (jnp.ones_like(ratio),))
        return ratio + (wanted - reached) / slope

    # The decrement is concave, so the steps rise to the root from its tangent at zero.
    return jax.lax.fori_loop(0, 20, newton, wanted / jnp.pi)


@jax.jit
def tsuji_factor(restitution: Real) -> Real:
    """Compute the factor on `sqrt(mass * force / depth) * rate` with which Hertz's law rebounds so.

    A change of variable turns that law into the linear one: Antypov and Elliott (2011).
    """
    return 5**0.5 * pushing_damping_ratio(restitution)
