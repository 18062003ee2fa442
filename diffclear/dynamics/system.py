"""A mechanism as a first-order differential equation on one flat state vector."""

import copy
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import _keys
from .._errors import InputError, located
from .._fields import Real
from ..laws.contact import AbstractContact
from ..laws.friction import state_after_step, state_size
from ..mechanism.algebra import Vec, stacked
from ..mechanism.joints.base import JointState
from ..mechanism.joints.hinge import AbstractHinge
from ..mechanism.mechanism import Mechanism
from ..mechanism.signals import AbstractSignal, next_multiple
from ..mechanism.states import States
from .bending import lowered
from .contact_forces import Gap, normal_laws, sites
from .forward import ForwardDynamics
from .instant import AbstractInstant, RigidInstant, SmoothInstant
from .joint_friction import bearings
from .layout import AuxiliaryStates, JointStates, Layout, State
from .snapshot import KinematicSnapshot, entries
from .start.freedoms import closure_scales, moved

_DEEP = 1e-3
"""An overlap (m) that must be a mistake, where there is no play to compare it with."""


def _require_places(mechanism: Mechanism) -> None:
    """Refuse a loose hinge's stop of which it is not known whether it loads the pin.

    Such a mechanism can still be built and changed, so that a stored config opens.
    """
    for name, joint in mechanism.joints.items():
        for key in joint.unplaced_stops() if isinstance(joint, AbstractHinge) else ():
            raise InputError(
                "needs a place, since the hinge is loose and a stop's force pushes the pin across "
                'its play. Give the point of the child that meets it, as in at = ["30 mm", 0], or '
                "set couple = true if it acts all round.",
                f"joints.{name}.{key}",
            )


class _Survey(NamedTuple):
    """The structure of the contact sites and then of the bearings, with zeros for their states."""

    site_keys: list[str]
    forces: list[tuple[float, ...]]
    deflections: list[tuple[float, ...]]
    jammable: list[str]
    """The joint of each bearing whose friction follows its reaction."""


class System:
    """The equations of a mechanism, on a state vector that is arranged by its `layout`.

    A driven or tied coordinate has a place in it, but takes its value from the time and the others.
    Make a system outside the time loop: what is constant in a run is computed here, once.
    """

    def __init__(self, mechanism: Mechanism, *, rigid: bool = False) -> None:
        _require_places(mechanism)
        self._is_damped_stiffly = bool(mechanism.is_stiff)
        self.mechanism = mechanism = lowered(mechanism)
        self.rigid = rigid
        self.initial_states = {
            name: joint.initial_state() for name, joint in mechanism.joints.items()
        }
        """The joints' initial states, before any loop is closed."""
        self.loops = mechanism.topology().loops
        self.ties = mechanism.ties()
        self.dependent = self.ties.dependent
        """The joints whose main coordinate follows from the time and the other coordinates."""
        self.laws = {} if rigid else normal_laws(mechanism)
        """The normal force of each interface, by its key. A rigid system has none."""
        self._signals = [
            part for _, part, _ in _keys.walk(mechanism) if isinstance(part, AbstractSignal)
        ]
        self.stateful = mechanism.stateful_parts()
        periods = {key: part._period() for key, part in self.stateful.items()}
        self.periods = {key: period for key, period in periods.items() if period is not None}
        """The time (s) between the samples of each sampled part."""
        self.latching = [key for key, part in self.stateful.items() if part._latches()]
        """The keys of the parts that have a latch."""
        survey = self._survey()
        self.site_keys = survey.site_keys
        self.jammable = tuple(dict.fromkeys(survey.jammable))
        """The joints whose friction follows their reaction, and so could jam."""
        self.gap_count = len(self.site_keys)
        """The number of contact sites, whose interfaces are named in `site_keys`."""
        interfaces = mechanism.interfaces()
        laws = [interfaces[key].contact for key in self.site_keys]
        self.jumps = np.array(
            [isinstance(law, AbstractContact) and law.jumps() for law in laws], bool
        )
        """For each gap, whether a force jumps as it closes."""
        declared = OrderedDict((key, part.zero_states()) for key, part in self.stateful.items())
        if rigid:
            speeds = jax.tree.leaves(survey.forces)
            blank = AuxiliaryStates(declared, speeds=speeds, forces=survey.forces)
        else:
            blank = AuxiliaryStates(
                declared,
                deflections=survey.deflections,
                jams=[0.0] * len(self.jammable),
                impact_speeds=[0.0] * self.gap_count,
            )
        self.layout = Layout(self.initial_states, blank)

    def _survey(self) -> _Survey:
        """Find the sites and the friction elements by tracing, without computing anything."""
        found = _Survey([], [], [], [])

        def trace() -> None:
            dynamics = self.dynamics(0.0, self.initial_states)
            for site in sites(dynamics):
                found.site_keys.append(site.key)
                found.forces.append((0.0,) * len(site.rows()))
                size = state_size(site.interface.friction, len(site.slip()))
                found.deflections.append((0.0,) * size)
            for joint, element, _ in bearings(dynamics):
                found.forces.append((0.0,) * len(element.rows))
                found.deflections.append((0.0,) * state_size(element.law, len(element.rows)))
                if element.loads:
                    found.jammable.append(joint)

        jax.eval_shape(trace)
        return found

    def retraced(self) -> Self:
        """Return a copy that has worked out its constants again, in the current trace."""
        other = copy.copy(self)
        other.ties = self.mechanism.ties()
        other.laws = {} if self.rigid else normal_laws(self.mechanism)
        return other

    @property
    def is_prescribed(self) -> bool:
        """Whether the state never changes: every motion is driven, and no part has a state."""
        for name, state in self.initial_states.items():
            driven_freedoms = 1 if name in self.ties.prescribed else 0
            if len(state.velocity) != driven_freedoms:
                return False
        has_states = bool(jax.tree.leaves(self.layout.blank._replace(jams=())))
        return not (self.rigid or self.loops or has_states)

    def pack(self, joints: Iterable[JointState], auxiliary: AuxiliaryStates | None = None) -> State:
        return self.layout.pack(joints, auxiliary)

    def unpack(self, state: State) -> tuple[dict[str, JointState], AuxiliaryStates]:
        return self.layout.unpack(state)

    def dynamics(
        self, time: Real, joints: JointStates, auxiliary: AuxiliaryStates | None = None
    ) -> ForwardDynamics:
        """Return the equations of motion. Without `auxiliary`, parts have their initial states."""
        if auxiliary is not None:
            return ForwardDynamics(self.mechanism, time, joints, auxiliary.declared, self.ties)
        declared = {key: part.states() for key, part in self.stateful.items()}
        return ForwardDynamics(self.mechanism, time, joints, declared, self.ties)

    def at(self, time: Real, joints: JointStates, auxiliary: AuxiliaryStates) -> AbstractInstant:
        """Return the instant, from which any force or output can be read."""
        if self.rigid:
            return RigidInstant(self.dynamics(time, joints, auxiliary), auxiliary.forces)
        return self._smooth(time, joints, auxiliary)

    def _smooth(
        self,
        time: Real,
        joints: JointStates,
        auxiliary: AuxiliaryStates,
        onset_factors: Sequence[Real] = (),
    ) -> SmoothInstant:
        dynamics = self.dynamics(time, joints, auxiliary)
        return SmoothInstant(
            dynamics, self.laws, auxiliary.impact_speeds, auxiliary.deflections, onset_factors
        )

    def latched_at_start(self, time: Real, joints: JointStates) -> AuxiliaryStates:
        """Return the parts' initial states, with each latch set to suit the pose at the start."""
        dynamics = self.dynamics(time, joints)
        declared = OrderedDict(dynamics.declared)
        now = KinematicSnapshot(dynamics)
        for key in self.latching:
            declared[key] = self.stateful[key].states_at_start(now)
        return self.layout.blank._replace(declared=declared)

    def settled(
        self, time: Real, joints: JointStates, auxiliary: AuxiliaryStates | None = None
    ) -> State:
        """Return an initial state vector, with filters settled and impact speeds latched.

        Latches stay as `auxiliary` has them, since a hinge may have been seated on its pawl.
        """
        auxiliary = auxiliary or self.latched_at_start(time, joints)
        latches = {key: auxiliary.declared[key] for key in self.latching}
        declared = {key: part.states() for key, part in self.stateful.items()} | latches
        if not self.rigid:
            rates = (site.gap().rate for site in sites(self.dynamics(time, joints, auxiliary)))
            speeds = map(jnp.maximum, rates, auxiliary.impact_speeds)
            auxiliary = auxiliary._replace(impact_speeds=list(speeds))
        # A filter's start may depend on a controller, which reads another filter.
        has_feedback = any(
            not force.is_declared() or f"forces.{name}" in self.stateful
            for name, force in self.mechanism.forces.items()
        )
        passes = 2 if has_feedback else 1
        for _ in range(passes):
            now = self.at(time, joints, auxiliary._replace(declared=declared))
            declared = OrderedDict(
                (key, OrderedDict(latches.get(key) or part.states_at_start(now)))
                for key, part in self.stateful.items()
            )
        return self.pack(joints.values(), auxiliary._replace(declared=declared))

    def declared_rates(
        self, now: AbstractInstant, declared: Mapping[str, States]
    ) -> Mapping[str, States]:
        """Return the rates of the states that parts declare, by each part's key."""
        rates = OrderedDict()
        for key, part in self.stateful.items():
            with located(key):
                rates[key] = part.checked_rates(now, declared[key])
        return rates

    def rate(self, time: Real, state: State, onset_factors: Sequence[Real] = ()) -> State:
        """Return the state's time derivative. See `smooth_force` for the `onset_factors`."""
        joints, auxiliary = self.unpack(state)
        now = self._smooth(time, joints, auxiliary, onset_factors)
        joint_rates = []
        for name, joint in self.mechanism.joints.items():
            velocity = tuple(joint.position_rate(now.dynamics.states[name]))
            acceleration = now.joint_accelerations(name)
            if name in self.dependent:
                # A driven or tied coordinate is worked out afresh, so its entries stay put.
                velocity = (*velocity[:-1], 0.0)
                acceleration = (*acceleration[:-1], 0.0)
            joint_rates.append(JointState(velocity, acceleration))
        declared = self.declared_rates(now, auxiliary.declared)
        # A jam's state is a timer, which runs while the joint is jammed.
        jams = [1.0 * now.is_jammed(name) for name in self.jammable]
        forces = (*now.contact_forces, *now.friction_forces)
        auxiliary_rates = AuxiliaryStates(
            declared,
            deflections=[force.deflection_rate for force in forces],
            jams=jams,
            impact_speeds=[0.0] * self.gap_count,
        )
        return self.pack(joint_rates, auxiliary_rates)

    def moved(
        self, joints: JointStates, step: Mapping[str, tuple[Real, ...]]
    ) -> dict[str, JointState]:
        """Return the states after a small `step` in position along each joint's freedoms."""
        return moved(self.mechanism, joints, step)

    def closed(self, time: Real, state: State) -> tuple[State, Array]:
        """Project the positions and velocities on to the loops' constraints.

        The second result is the largest residual before that, in radians or sizes of the mechanism.
        """
        joints, auxiliary = self.unpack(state)
        dynamics = self.dynamics(time, joints)
        residual = dynamics.closure.position()
        joints = self.moved(joints, dynamics.closing_step(residual))
        for name, change in dynamics.closing_step(dynamics.closure.velocity()).items():
            velocity = tuple(Vec(joints[name].velocity) + Vec(change))
            joints[name] = joints[name]._replace(velocity=velocity)
        scaled = stacked(residual) / closure_scales(self.mechanism)
        return self.pack(joints.values(), auxiliary), jnp.max(jnp.abs(scaled))

    def gaps(self, time: Real, state: State) -> Gap:
        """Return the overlaps of all the sites as one array, and their rates as another."""
        gaps = [site.gap() for site in sites(self.dynamics(time, *self.unpack(state)))]
        return Gap(stacked([gap.overlap for gap in gaps]), stacked([gap.rate for gap in gaps]))

    def buried_site(self, time: Real, state: State) -> Array:
        """Return the index of a site that overlaps far more than any load would explain, or -1."""
        buried = jnp.array(-1)
        for index, site in enumerate(sites(self.dynamics(time, *self.unpack(state)))):
            width = site.interface.width
            deep = site.geometry.penetration > (_DEEP if width is None else 0.25 * width)
            buried = jnp.where(deep, index, buried)
        return buried

    @property
    def is_stiff(self) -> bool:
        """Whether it has a part whose damping would hold an explicit method to tiny steps.

        A latch's does, once a spring has pressed the hinge to rest on it.
        """
        has_oil = any(getattr(joint, "oil", None) for joint in self.mechanism.joints.values())
        return self._is_damped_stiffly or self.has_deflections or has_oil or bool(self.latching)

    @cached_property
    def has_deflections(self) -> bool:
        return any(self.layout.blank.deflections)

    def kept_deflections(self, time: Real, state: State) -> list[Real]:
        """Return the deflections for the next step. Surfaces that have parted keep none."""
        joints, auxiliary = self.unpack(state)
        # The sites take the first of the states, and leave the rest to the bearings.
        now = self._smooth(time, joints, auxiliary)
        states = iter(auxiliary.deflections)
        deflections = []
        for site, deflection in zip(now.sites, states, strict=False):
            deflection = state_after_step(site.interface.friction, site.slip(), deflection)
            deflections += [jnp.where(site.gap().overlap > 0, entry, 0.0) for entry in deflection]
        for bearing, force, deflection in zip(
            now.bearings, now.friction_forces, states, strict=True
        ):
            deflections += state_after_step(bearing.element.law, force.slip, deflection)
        return deflections

    def fastest_filter(self) -> Real:
        """Return the highest frequency (rad/s) of the sensors' filters, or zero."""
        cutoffs = []
        for sensor in self.mechanism.sensors.values():
            cutoffs += sensor._frequencies()
        return 2 * jnp.pi * reduce(jnp.maximum, cutoffs, jnp.zeros(()))

    @cached_property
    def has_breaks(self) -> bool:
        """Whether any signal ever jumps or bends, or any part samples."""
        return self.next_break(0.0) is not None

    def next_break(self, time: Real) -> Real | None:
        """Return when a signal next jumps or bends or a part samples, or None without breaks."""
        times = [signal.next_break(time) for signal in self._signals]
        times += [next_multiple(period, time) for period in {*self.periods.values()}]
        breaks = [time for time in times if time is not None]
        return reduce(jnp.minimum, breaks) if breaks else None

    def sampled(self, time: Real, state: State, since: Real, margin: Real) -> State:
        """Return the state at `time`, after each part that is due within `margin` (s) has sampled.

        A part is due at the first of its instants after `since`.
        """
        joints, auxiliary = self.unpack(state)
        declared = OrderedDict(auxiliary.declared)
        # The instant itself may fall a rounding short of a jump that is meant to coincide with it.
        now = self.at(time + 2 * margin, joints, auxiliary)
        for key, period in self.periods.items():
            is_due = next_multiple(period, since) - time <= margin
            fresh = self.stateful[key]._sampled(now, declared[key])
            declared[key] = OrderedDict(
                (name, jnp.where(is_due, fresh[name], held)) for name, held in declared[key].items()
            )
        return self.pack(joints.values(), auxiliary._replace(declared=declared))

    def latched(self, dynamics: ForwardDynamics, auxiliary: AuxiliaryStates) -> AuxiliaryStates:
        """Return the auxiliary states, once each latch that this pose has reached has caught."""
        declared = OrderedDict(auxiliary.declared)
        now = KinematicSnapshot(dynamics)
        for key in self.latching:
            declared[key] = OrderedDict(self.stateful[key]._latched(now, declared[key]))
        return auxiliary._replace(declared=declared)

    def with_latches(self, time: Real, state: State) -> State:
        """Return the state vector with its latches brought up to date."""
        joints, auxiliary = self.unpack(state)
        return self.pack(
            joints.values(), self.latched(self.dynamics(time, joints, auxiliary), auxiliary)
        )

    def outputs(
        self, time: Real, state: State, keys: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Return the outputs or components with these `keys`, and by default all the outputs."""
        now = self.at(time, *self.unpack(state))
        keys = self.mechanism.outputs() if keys is None else keys
        # JAX would sort the keys of a plain dictionary.
        return OrderedDict((key, stacked(entries(now.output(key)))) for key in keys)

    def output_row(self, time: Real, state: State, keys: Iterable[str]) -> Array:
        """Return the outputs with these `keys`, flattened and end to end."""
        now = self.at(time, *self.unpack(state))
        return stacked(jax.tree.leaves([entries(now.output(key)) for key in keys]))

    def readings(self, names: Iterable[str], time: Real, state: State) -> list[Array]:
        """Return the readings of the sensors with these `names`, before any delay."""
        now = self.at(time, *self.unpack(state))
        return [stacked(now.reading(name)) for name in names]
