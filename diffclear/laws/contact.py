"""Contact laws as parts of a model, most of them an elastic law with hysteresis damping."""

import abc
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp

from .._errors import InputError
from .._fields import Flag, Number, Real, Requirement, Role, TextOrFunction, ensured
from . import elastic
from .base import AbstractLaw
from .damping import DAMPING_LAWS, rebound_ratio, tsuji_factor
from .smooth import smooth_onset

NormalForce: TypeAlias = Callable[[Real, Real, Real], Real]
"""Normal force (N) from penetration (m), its rate (m/s) and the latched impact speed (m/s)."""

_SLOWEST = 1e-6
"""The least impact speed (m/s). With none, the damping would rise infinitely steeply at a touch."""

_RESTING_SPEED = 1e-3
"""The most (m/s) to which a resting contact's impact speed is raised."""

_MOST_DAMPING = 25.0
"""Tsuji's damper is at most this many times the spring, or it would rise infinitely steeply at a
touch."""


class Curvature(NamedTuple):
    """The sizes of the surfaces in a contact, from which a law can derive its stiffness.

    Attributes:
        radius: The radius (m) of a bearing or of a ball on a plane. It is None at a stop or a
            corner.
        clearance: The bearing's radius less the journal's (m). It is None unless there is a
            bearing.
        mass: An estimate (kg) of the mass that an impact stops there, if one is known.
    """

    radius: Real | None = None
    clearance: Real | None = None
    mass: Real | None = None


class AbstractContact(AbstractLaw):
    """The base class of laws for the normal force in a contact.

    A subclass declares its numbers as fields, which then have keys and can be fitted. It must
    provide `bind`. It may also provide:

    - `rebound`, without which the rigid solver cannot use it;
    - `jumps`, if its force is discontinuous at first touch;
    - `needs`, if it cannot do without the radius or the clearance.

    A field's metadata may give its `unit`, and a `tolerance_factor` by which every fit lets it be
    larger or smaller: `eqx.field(metadata={"unit": "m", "tolerance_factor": 2})`.

    Wherever a law is accepted, so is a plain function of `(penetration, rate, impact_speed)`.

    Args:
        onset_width: The distance (m) either side of first touch over which the corner in the force
            is rounded. By default it stays sharp. Rounding moves the impacts, so keep this far
            below the depth of a typical one. A subclass honours it by calling `rounded`.
    """

    arguments = ("penetration", "rate", "impact_speed")

    onset_width: Real | None = Number("m", above=0).field(None)

    @abc.abstractmethod
    def bind(self, curvature: Curvature) -> NormalForce:
        """Return the normal force as a function, for a contact between these surfaces.

        Args:
            curvature: The `radius` and `clearance` (m) of the surfaces. Each may be None.

        Returns:
            A JAX function from the penetration (m), its rate (m/s) and the speed (m/s) latched at
            the last touch to the force (N), which is positive where it pushes the surfaces apart.
            Its value out of contact is ignored.
        """

    def __call__(
        self,
        penetration: Real,
        rate: Real,
        impact_speed: Real,
        *,
        radius: Real | None = None,
        clearance: Real | None = None,
        mass: Real | None = None,
    ) -> Real:
        """Return the normal force (N) with its damping, as a simulation applies it.

        Args:
            penetration: The overlap (m) of the surfaces. While they are apart the force is zero.
            rate: The rate (m/s) of that overlap.
            impact_speed: The speed (m/s) at which the surfaces last touched.
            radius: The radius (m) of the bearing or the ball, for a law that is given by materials.
            clearance: The bearing's radius less the journal's (m), for the same.
            mass: The mass (kg) that an impact stops, which sets the damping of a contact at rest.

        Raises:
            InputError: If the law needs a size that is not given.
        """
        curvature = Curvature(radius, clearance, mass)
        size = self.needs()
        if size and getattr(curvature, size) is None:
            raise InputError("is needed by a law that is given by materials. Pass it (m).", size)
        force = self.bind(curvature)(penetration, rate, impact_speed)
        onset = 0.0 if self.onset_width is None else self.onset_width
        return jnp.where(penetration > -onset, force, 0.0)

    def needs(self) -> str:
        """Return "radius" or "clearance" if `bind` needs that size, and otherwise ""."""
        return ""

    def rebound(self) -> Real:
        """Return the rebound ratio of a free impact, which the rigid solver uses as restitution."""
        raise InputError(
            "the rigid solver needs a restitution, and this law's depends on the mass. "
            'Give one, or use law = "rigid".'
        )

    def jumps(self) -> bool:
        """Return whether the force is discontinuous where the surfaces meet or part."""
        return False

    def rounded(self, penetration: Real) -> Real:
        """Return the penetration (m), with its corner rounded if there is an `onset_width`."""
        width = self.onset_width
        return penetration if width is None else smooth_onset(penetration, width)


ContactLaw: TypeAlias = AbstractContact | NormalForce
"""A contact law, or a user's function that stands in for one."""


class AbstractHysteresisContact(AbstractContact):
    """An elastic force that is scaled by `1 + factor * penetration rate / speed`.

    The form is that of Hunt and Crossley (1975), doi:10.1115/1.3423596. A subclass provides
    `elastic_law`. `onset_width` is inherited from `AbstractContact`.

    Args:
        restitution: The coefficient of restitution, above 0 and at most 1.
        damping: The law that turns `restitution` into the factor: "exact", "hunt-crossley",
            "lankarani-nikravesh", "bai-zhao", "flores", "carvalho-martins", "hu-guo", or a function
            of the restitution. Only with "exact" does a free impact rebound at exactly
            `restitution`.
        reference_speed: A fixed speed (m/s) to divide by, so that faster impacts lose more. By
            default the speed is the one that was latched at the last touch.
        minimum_speed: The least value (m/s) of that latched speed, so that slower impacts lose
            less. By default every free impact rebounds alike, and the speed is raised only in a
            contact that a load presses deeper than its impact could have.
        allow_tension: Whether the damping may pull when the surfaces are drawn apart quickly.
        viscous_share: The share of the damping, from 0 to 1, that has the form of Tsuji, Tanaka and
            Ishida (1992), doi:10.1016/0032-5910(92)88030-L. That form does not depend on the last
            impact, and so also damps a seated contact. It needs `impact_mass`.
        impact_mass: The effective mass (kg) at the contact, for which that form rebounds about as
            the other does.
    """

    restitution: Real = Number(above=0, at_most=1).field()
    damping: str | Callable[[Real], Real] = TextOrFunction(
        tuple(DAMPING_LAWS), arguments=("restitution",)
    ).field("exact")
    reference_speed: Real | None = Number("m/s", above=0).field(None)
    minimum_speed: Real | None = Number("m/s", above=0).field(None)
    allow_tension: bool = Flag().field(False)
    viscous_share: Real | None = Number(at_least=0, at_most=1, role=Role.DAMPING_FORM).field(None)
    impact_mass: Real | None = Number("kg", above=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        paired = (self.viscous_share is None) == (self.impact_mass is None)
        yield Requirement("impact_mass", paired, "goes with viscous_share. Give both or neither.")

    @abc.abstractmethod
    def elastic_law(self, curvature: Curvature) -> Callable[[Real], Real]:
        """Return the elastic force (N) as a function of the penetration (m)."""

    def _factor(self) -> Real:
        law = DAMPING_LAWS[self.damping] if isinstance(self.damping, str) else self.damping
        return law(self.restitution)

    def rebound(self) -> Real:
        return self.restitution if self.damping == "exact" else rebound_ratio(self._factor())

    def bind(self, curvature: Curvature) -> NormalForce:
        elastic_force = self.elastic_law(curvature)
        factor = self._factor()
        share = self.viscous_share
        viscous_factor = None
        if self.impact_mass is not None:
            viscous_factor = tsuji_factor(self.rebound()) * jnp.sqrt(self.impact_mass)

        def force(penetration: Real, rate: Real, impact_speed: Real) -> Real:
            depth = self.rounded(penetration)
            spring = elastic_force(depth)
            speed = self.reference_speed
            if speed is None:
                speed = jnp.maximum(impact_speed, self._least_speed(spring * depth, curvature.mass))
            damping = factor * rate / speed
            if share is not None and viscous_factor is not None:
                # Tsuji's damper over the spring's force. Its own square under the root caps that
                # ratio at `_MOST_DAMPING`, and the last term avoids 0 / 0 out of contact.
                damper = viscous_factor * rate
                viscous = damper / jnp.sqrt(spring * depth + (damper / _MOST_DAMPING) ** 2 + 1e-40)
                damping += share * (viscous - damping)
            gain = 1 + damping
            return spring * (gain if self.allow_tension else jnp.maximum(gain, 0.0))

        return force

    def _least_speed(self, work: Real, mass: Real | None) -> Real:
        """Return the least impact speed (m/s), given the product (J) of the force and the depth.

        A resting contact had no impact, and dividing by its speed would make the damping infinite.
        So the speed is about half of that which could have stored its elastic energy. A free
        impact's own speed is always greater.
        """
        if self.minimum_speed is not None:
            return self.minimum_speed
        if mass is None:
            return _RESTING_SPEED
        square = work / (4 * mass + 1e-300)
        return jnp.sqrt(jnp.clip(square, _SLOWEST**2, _RESTING_SPEED**2))


class AbstractMaterialContact(AbstractHysteresisContact):
    """A contact whose stiffness follows from the elasticity of its two materials.

    The damping fields are inherited from `AbstractHysteresisContact`.

    Args:
        youngs_modulus: Young's modulus (Pa) of the bearing.
        poisson_ratio: Poisson's ratio of the bearing.
        journal_youngs_modulus: Young's modulus (Pa) of the journal. By default it is the bearing's.
        journal_poisson_ratio: Poisson's ratio of the journal. By default it is the bearing's.
    """

    youngs_modulus: Real | None = Number("Pa", above=0).field(tolerance_factor=10.0)
    poisson_ratio: Real = Number(above=-1, at_most=0.5).field(0.3)
    journal_youngs_modulus: Real | None = Number("Pa", above=0).field(None)
    journal_poisson_ratio: Real | None = Number(above=-1, at_most=0.5).field(None)

    def needs(self) -> str:
        return "clearance"

    def modulus(self) -> Real:
        """Return the combined modulus E* (Pa) of the two materials."""
        modulus = ensured(self.youngs_modulus)
        other_modulus = self.journal_youngs_modulus
        other_ratio = self.journal_poisson_ratio
        return elastic.contact_modulus(
            modulus,
            self.poisson_ratio,
            modulus if other_modulus is None else other_modulus,
            self.poisson_ratio if other_ratio is None else other_ratio,
        )


class Hertz(AbstractMaterialContact):
    """The power law `stiffness * penetration ** exponent` with damping, which is the usual choice.

    Give either `stiffness` or `youngs_modulus`. From materials, the stiffness is that of a ball in
    its socket or on its plane, after Hertz (1882).

    `damping`, `reference_speed` (m/s), `minimum_speed` (m/s) and `allow_tension` are inherited from
    `AbstractHysteresisContact`, and `onset_width` (m) from `AbstractContact`.

    Args:
        restitution: The coefficient of restitution, above 0 and at most 1.
        stiffness: The factor K (N/m^exponent), where it is known or is to be fitted.
        exponent: The power of the penetration. 1 is a linear spring, and materials need 1.5.
        youngs_modulus: Young's modulus (Pa) of the bearing or the plane.
        poisson_ratio: Poisson's ratio of the same.
        journal_youngs_modulus: Young's modulus (Pa) of the other surface, if it differs.
        journal_poisson_ratio: Poisson's ratio of the other surface, if it differs.
    """

    kind = "hertz"

    stiffness: Real | None = Number("N/m^{exponent}", above=0).field(None, tolerance_factor=10.0)
    exponent: Real = Number(at_least=1).field(1.5)
    youngs_modulus: Real | None = Number("Pa", above=0).field(None, tolerance_factor=10.0)

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield Requirement(
            "stiffness",
            (self.stiffness is None) != (self.youngs_modulus is None),
            "give either stiffness or youngs_modulus, and not both.",
        )
        if self.stiffness is None:
            problem = "materials fix the stiffness only for 1.5. Give stiffness instead."
            yield Requirement("exponent", self.exponent == 1.5, problem)
        else:
            for key in ("journal_youngs_modulus", "journal_poisson_ratio"):
                problem = "has no effect when stiffness is given. Remove one of them."
                yield Requirement(key, getattr(self, key) is None, problem)

    def needs(self) -> str:
        return "radius" if self.stiffness is None else ""

    def elastic_law(self, curvature: Curvature) -> Callable[[Real], Real]:
        stiffness = self.stiffness
        if stiffness is None:
            stiffness = elastic.hertz_stiffness(
                self.modulus(), ensured(curvature.radius), curvature.clearance
            )
        return lambda penetration: elastic.hertz_force(penetration, stiffness, self.exponent)


class Liu(AbstractMaterialContact):
    """A conformal contact law, for a pin that bears along the length of a close-fitting hole.

    The elastic force is `liu_force`, after Liu, Zhang and Yang (2007),
    doi:10.1016/j.mechmachtheory.2006.02.006. It needs a joint with a round clearance. The other
    fields for the materials and the damping are as in `Hertz`.

    Args:
        restitution: The coefficient of restitution, above 0 and at most 1.
        youngs_modulus: Young's modulus (Pa) of the bearing, and by default of the pin.
        length: The length (m) over which the pin bears.
    """

    kind = "liu"

    length: Real = Number("m", above=0).field()

    def elastic_law(self, curvature: Curvature) -> Callable[[Real], Real]:
        modulus = self.modulus()
        clearance = ensured(curvature.clearance)
        return lambda penetration: elastic.liu_force(penetration, modulus, clearance, self.length)


class BaiZhao(AbstractMaterialContact):
    """The elastic part of Bai and Zhao's hybrid law. Add `damping="bai-zhao"` for the whole of it.

    Choose it to reproduce work that used it. With the default exponent it is 1.5 times as stiff as
    the `Liu` law that it comes from. See `bai_zhao_force`, and Bai and Zhao (2012),
    doi:10.1016/j.ijmecsci.2011.10.009. The other fields for the materials and the damping are as in
    `Hertz`.

    Args:
        restitution: The coefficient of restitution, above 0 and at most 1.
        youngs_modulus: Young's modulus (Pa) of the bearing, and by default of the pin.
        length: The length (m) over which the pin bears.
        exponent: The power of the penetration that multiplies the slope of Liu's law.
        reference_depth: The depth (m) by which the penetration is divided before it is raised to
            that power.
    """

    kind = "bai-zhao"

    length: Real = Number("m", above=0).field()
    exponent: Real = Number(at_least=1).field(1.0)
    reference_depth: Real = Number("m", above=0).field(1.0)

    def elastic_law(self, curvature: Curvature) -> Callable[[Real], Real]:
        clearance = ensured(curvature.clearance)
        constants = (self.modulus(), clearance, self.length, self.exponent, self.reference_depth)
        return lambda penetration: elastic.bai_zhao_force(penetration, *constants)
