"""The motion of an arm whose motors are all prescribed, as small twists of its gears.

The links keep close to where rigid gears would put them. So the mass matrix and the loads are
taken from that rigid motion, for all times at once. What is left is one equation for each gear,

    mass(t) * twist'' = load(t) - mesh(twist, twist'),

which is stepped by the implicit formula BDF2. Its steps do not shrink as the gears get stiffer, as
those of the whole equations do. It damps what rings faster than its steps, so it serves only
where the sensors are read through a `Band`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._fields import Real, ensured
from ..dynamics.drivetrain import with_main, with_relations
from ..dynamics.joint_friction import bearings
from ..dynamics.linear import inverse, product
from ..dynamics.outline import outline
from ..dynamics.system import State, System
from ..mechanism.algebra import Vec, stacked, unstacked
from ..mechanism.joints.base import JointState
from ..mechanism.measured import Measured
from ..mechanism.mechanism import Mechanism
from ..mechanism.ties import elastic_transmissions, eliminate
from ..robotics.arm import Arm, dry_friction, or_zero
from ..robotics.feedforward import link_efforts
from .integrate import Trajectory
from .solve import status_of
from .status import Outcome

_STEPS_FOR_A_MASS = 16
"""The mass matrix changes only with the pose, so it is interpolated over so many steps."""

_SPARE = 0.06
"""The power of the tolerance that gives the spare share of the steps: 0.44 of them at 1e-6."""

_MOST_ITERATIONS = 12
_SETTLED = 1e-11
"""The change (rad or m) at which Newton's iterations end."""


def only_twists(mechanism: Mechanism) -> bool:
    """Tell whether a mechanism is an arm of which nothing is free but the twists of its gears."""
    gears = elastic_transmissions(mechanism.joints)
    is_recorded = all(isinstance(gear.motion or gear.speed, Measured) for gear in gears.values())
    if not (gears and is_recorded) or mechanism.band is None:
        return False
    has_contacts = any(key.partition(".")[2] not in gears for key in mechanism.interfaces())
    if has_contacts or mechanism.forces or mechanism.meshes or mechanism.stateful_parts():
        return False
    if any(getattr(joint, "friction", None) is not None for joint in mechanism.joints.values()):
        return False
    try:
        Arm(mechanism).tree()
    except InputError:
        return False
    return outline(mechanism.with_rigid_gears()).is_prescribed


class _Step(NamedTuple):
    """The meshes after one step, with an entry for each gear."""

    error: Array
    rate: Array
    bristles: Array
    """The state of the hysteresis, from -1 to 1."""


class _Rigid(NamedTuple):
    """What the motors alone decide at one instant, with an entry for each gear."""

    load: Array
    lead: Array
    """The kinematic error."""
    lead_rate: Array


class _Twisting:
    """The equations of the twists of a `system` that `only_twists`."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._mechanism = mechanism = system.mechanism
        self.gears = elastic_transmissions(mechanism.joints)
        self._arm = Arm(mechanism)
        self._tree = self._arm.tree()
        for link in self._tree["links"]:
            link["stiffness"] = 0.0  # The springs are among the joints' passive efforts.
        self._relations = eliminate(mechanism.joints, system.ties.driven, elastic=True)
        self._lags = stacked([self._lag(name) for name in self._arm.joints])
        """How far each joint falls behind, for a unit of each gear's error."""
        self._dampers = stacked([or_zero(self._arm.axes[n].damping) for n in self._arm.joints])

    def _lag(self, joint: str) -> list[Real]:
        constants = self._relations[joint].constants if joint in self._relations else {}
        return [-constants.get(name, 0.0) * gear.reduction() for name, gear in self.gears.items()]

    def _states(self, time: Real, errors: Array, rates: Array) -> dict[str, JointState]:
        """Return the joints' states, where the gears have these transmission errors."""
        states = dict(self._system.initial_states)
        for name, error, rate in zip(self.gears, unstacked(errors), unstacked(rates), strict=True):
            states[name] = JointState((error, 0.0), (rate, 0.0))
        for name in self._system.ties.driven:
            states[name] = with_main(states[name], *self._mechanism.drive(name, time)[:2])
        return with_relations(self._mechanism.joints, self._relations, states)

    def rigid(self, time: Real) -> _Rigid:
        states = self._states(time, *jnp.zeros((2, len(self.gears))))
        efforts = link_efforts(*self._arm.motion(time), self._tree, jnp)
        for name, joint in self._arm.axes.items():
            passive = self._mechanism.passive_efforts(name, states[name])[-1]
            friction = dry_friction(joint, states[name].velocity[-1])
            efforts += self._arm.coordinate(name).shares * (friction - passive)
        twists = {name: gear.twist(states[name].position) for name, gear in self.gears.items()}
        leads = [lead for lead, _ in twists.values()]
        rates = [row @ Vec(states[name].velocity) for name, (_, row) in twists.items()]
        return _Rigid(efforts @ self._lags, stacked(leads), stacked(rates))

    def mass(self, time: Real) -> Float[Array, "gears gears"]:
        positions = self._arm.motion(time).position
        weightless = self._tree | {"gravity": np.zeros(3)}
        rotors = stacked([self._arm.axes[name].armature() for name in self._arm.joints])

        def column(lag: Array) -> Array:
            return link_efforts(positions, 0 * positions, lag, weightless, jnp) + rotors * lag

        return jax.vmap(column)(self._lags.T) @ self._lags

    def damping(self) -> Float[Array, "gears gears"]:
        """Return the matrix by which the joints' dampers resist the errors' rates."""
        return self._lags.T @ (self._dampers[:, None] * self._lags)

    def meshes(
        self, twists: Array, rates: Array, travels: Array, bristles: Array
    ) -> tuple[Array, Array]:
        """Return the meshes' efforts and `bristles`, after the twists made these `travels`."""
        efforts = []
        states = []
        columns = map(unstacked, (twists, rates, travels, bristles))
        for gear, twist, rate, travel, state in zip(self.gears.values(), *columns, strict=True):
            play = gear.play()
            if play is None:
                effort = gear.spring(twist) + or_zero(gear.mesh_damping) * rate
            else:
                side = jnp.where(twist < 0, -1.0, 1.0)
                depth = side * twist - ensured(gear.backlash) / 2
                effort = side * play.contact(depth, side * rate, 0.0)
            if gear.has_hysteresis:  # This is Dahl's law, solved along the travel.
                sense = jnp.where(travel < 0, -1.0, 1.0)
                state = sense + (state - sense) * jnp.exp(-sense * travel / gear.rise_travel())
                effort += state * gear.hysteresis_level(twist)
            efforts.append(effort)
            states.append(state)
        return stacked(efforts), stacked(states)

    def seated(self, rigid: _Rigid) -> _Step:
        """Return the meshes at rest on the flanks that bear these loads, or as they were stated."""
        errors = []
        columns = unstacked(rigid.load), unstacked(rigid.lead)
        for gear, load, lead in zip(self.gears.values(), *columns, strict=True):
            stiffening = or_zero(gear.mesh_stiffening)
            # This inverts the mesh's stiffening spring, in a form that also holds without
            # stiffening.
            linear = 2 * load / (1 + jnp.sqrt(1 + 4 * stiffening * jnp.abs(load)))
            twist = (
                linear / ensured(gear.mesh_stiffness) + jnp.sign(load) * or_zero(gear.backlash) / 2
            )
            stated = gear.initial.transmission_error
            errors.append(twist - lead if stated is None else stated)
        zeros = jnp.zeros(len(errors))
        return _Step(stacked(errors), zeros, zeros)

    def state(self, time: Real, step: _Step) -> State:
        """Return the system's whole state."""
        system = self._system
        joints = self._states(time, step.error, step.rate)
        bristles = dict(zip(self.gears, unstacked(step.bristles), strict=True))
        deflections = list(system.layout.blank.deflections)
        for index, bearing in enumerate(bearings(system.dynamics(time, joints)), system.gap_count):
            if bearing.element.field == "hysteresis":
                deflections[index] = (bristles[bearing.joint],)
        return system.pack(joints.values(), system.layout.blank._replace(deflections=deflections))


def _root(
    residual: Callable[[Array], Array],
    linear: Array,
    meshes: Callable[[Array], Array],
    guess: Array,
) -> Array:
    """Solve `residual(x) + meshes(x) = 0` by Newton's method.

    The first has the matrix `linear`. Each mesh depends on its own entry alone, so one derivative
    along a vector of ones gives the whole diagonal of theirs.
    """

    def newton(point: Array) -> Array:
        efforts, slopes = jax.jvp(meshes, (point,), (jnp.ones_like(point),))
        matrix = jax.lax.stop_gradient(linear + jnp.diag(jnp.maximum(slopes, 0.0)))
        return point - product(inverse(matrix), residual(point) + efforts)

    def iterate(last: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, point, _ = last
        moved = jax.lax.stop_gradient(newton(point))
        return count + 1, moved, jnp.max(jnp.abs(moved - point))

    def is_unsettled(last: tuple[Array, Array, Array]) -> Array:
        count, _, change = last
        return (count < _MOST_ITERATIONS) & (change > _SETTLED)

    first = jnp.array(0), jax.lax.stop_gradient(guess), jnp.array(jnp.inf)
    _, root, _ = jax.lax.while_loop(is_unsettled, iterate, first)
    # A last iteration from the root changes nothing, and has the root's derivatives.
    return newton(root)


def integrate_twists(
    mechanism: Mechanism, times: Array, start: Real, steps: int, tolerance: Real
) -> Trajectory:
    """Find the states at the sorted `times`, in so many even `steps` from rest at `start`.

    The steps are shorter at a tighter `tolerance`, so that a fit can see their error as it does any
    solver's. Their number is compiled in, so at a looser one they reach beyond the last time.
    """
    twisting = _Twisting(System(mechanism))
    start, last = jax.lax.stop_gradient((start, times[-1]))
    end = last + (last - start) * tolerance**_SPARE
    grid = jnp.linspace(start, end, steps + 1)
    length = (end - start) / steps
    rigid = jax.vmap(twisting.rigid)(grid)
    coarse = jnp.linspace(start, end, steps // _STEPS_FOR_A_MASS + 2)
    masses = _interpolated(grid, coarse, jax.vmap(twisting.mass)(coarse))
    damping = twisting.damping()
    gain = 1.5 / length

    def advance(
        past: tuple[_Step, _Step, Array], now: tuple[_Rigid, Array]
    ) -> tuple[tuple[_Step, _Step, Array], _Step]:
        before, last, last_lead = past
        (load, lead, lead_rate), mass = now
        # BDF2 makes each derivative `gain` times the distance from a point that the past gives.
        base = (4 * last.error - before.error) / 3
        base_rate = (4 * last.rate - before.rate) / 3

        def meshes(error: Array) -> tuple[Array, Array]:
            travel = error + lead - last.error - last_lead
            return twisting.meshes(
                error + lead, gain * (error - base) + lead_rate, travel, last.bristles
            )

        def imbalance(error: Array) -> Array:
            rate = gain * (error - base)
            return product(mass, gain * (rate - base_rate)) + product(damping, rate) - load

        linear = gain * (gain * mass + damping)
        error = _root(imbalance, linear, lambda error: meshes(error)[0], last.error)
        step = _Step(error, gain * (error - base), meshes(error)[1])
        return (last, step, lead), step

    first = twisting.seated(jax.tree.map(lambda values: values[0], rigid))
    later = jax.tree.map(lambda values: values[1:], (rigid, masses))
    _, taken = jax.lax.scan(advance, (first, first, rigid.lead[0]), later)
    whole = jax.tree.map(lambda head, rest: jnp.vstack([head, rest]), first, taken)
    sampled = _Step(*(_interpolated(times, grid, values) for values in whole))
    states = jax.vmap(twisting.state)(times, sampled)
    code = jnp.where(
        jnp.isfinite(taken.error[-1]).all(), Outcome.OK.value, Outcome.NOT_FINITE.value
    )
    return Trajectory(states, status_of(mechanism, jnp.array([last, code, steps, 0.0])), None)


def _interpolated(times: Array, grid: Array, values: Array) -> Array:
    """Interpolate linearly along the first axis of `values`, which are given on an even `grid`."""
    places = (times - grid[0]) / (grid[1] - grid[0])
    cells = jnp.clip(jnp.floor(places).astype(int), 0, len(grid) - 2)
    shares = (places - cells).reshape(-1, *(1,) * (values.ndim - 1))
    return values[cells] + shares * (values[cells + 1] - values[cells])
