"""The unknowns of a fit, and the unit cube in which the estimators move."""

import dataclasses
import enum
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from typing import NamedTuple, TypeAlias, overload

import jax.numpy as jnp
import numpy as np
import scipy
from jax.lax import stop_gradient
from jaxtyping import Array

from .._errors import InputError, located
from .._fields import Flag, Number, Real
from ..recordings.recording import Recording
from .priors import DEVIATIONS, Prior
from .weights import WeightCoordinates

Point: TypeAlias = np.ndarray | Array
"""An array with one coordinate for each unknown: from 0 to 1, unless it has no bounds."""

HELD = 1e6
"""The weight of a prior that holds its coordinate at the centre."""


@dataclasses.dataclass(frozen=True)
class Parameter:
    """A value to be fitted, as an entry of `Study.parameters`.

    A plain `(lower, upper)` pair serves in its place, unless each recording needs a separate value.

    Args:
        bounds: The range `(lower, upper)` to search, in SI units. Positive bounds that are a decade
            or more apart are searched on a logarithmic scale. None learns every number and array of
            a user's module under the parameter's key, starting from their present values.
        per_recording: Whether each recording has a separate value, as an initial angle might. With
            several recordings, the estimates are then named `KEY[recording]`. It needs bounds.

    Raises:
        InputError: If the bounds are not two numbers in increasing order.
    """

    bounds: tuple[float, float] | None = None
    per_recording: bool = False

    def __post_init__(self) -> None:
        if self.bounds is None and not self.per_recording:
            return
        if not isinstance(self.bounds, Sized) or len(self.bounds) != 2:
            raise InputError(f"expected the bounds [lower, upper], not {self.bounds!r}.")
        lower, upper = (float(Number().convert(bound)) for bound in self.bounds)
        if lower >= upper:
            raise InputError(f"the lower bound, {lower:g}, must be below the upper, {upper:g}.")
        with located("per_recording"):
            Flag().convert(self.per_recording)
        object.__setattr__(self, "bounds", (lower, upper))


class Scaling(NamedTuple):
    """The map from the unit cube to values in SI units.

    Coordinates marked `by_ratio` are spaced logarithmically, and those that are not `bounded` go
    on beyond the cube. The fields are arrays, and so are traced: new bounds need no compilation.
    """

    lower: np.ndarray
    upper: np.ndarray
    by_ratio: np.ndarray
    bounded: np.ndarray

    def _spaced(self, values: Point) -> Point:
        """Return the values on the scale that the coordinates are linear in."""
        xp = np if isinstance(values, np.ndarray) else jnp
        # The inner `where` keeps values that may be negative away from the logarithm.
        return xp.where(self.by_ratio, xp.log(xp.where(self.by_ratio, values, 1.0)), values)

    @overload
    def values(self, point: np.ndarray) -> np.ndarray: ...
    @overload
    def values(self, point: Array) -> Array: ...
    def values(self, point: Point) -> Point:
        """Return the values in SI units at a point, or at each row of an array of points."""
        xp = np if isinstance(point, np.ndarray) else jnp
        spaced = self._spaced(self.lower) * (1 - point) + self._spaced(self.upper) * point
        values = xp.where(self.by_ratio, xp.exp(xp.where(self.by_ratio, spaced, 0.0)), spaced)
        # Rounding must not carry a value past its bound, which may be the edge of what is valid.
        rounding = xp.clip(values, self.lower, self.upper) - values
        rounding = xp.where((point >= 0) & (point <= 1), rounding, 0.0)
        return values + (rounding if xp is np else stop_gradient(rounding))

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """Return the derivative of each value with respect to its coordinate."""
        span = np.asarray(self._spaced(self.upper) - self._spaced(self.lower))
        return span * np.where(self.by_ratio, self.values(point), 1.0)

    def sizes(self, point: np.ndarray) -> np.ndarray:
        """Return the magnitude of each value, measured in its coordinate.

        A relative error times this is a standard deviation in the unit cube.
        """
        return np.abs(self.values(point) / self.slopes(point))

    def point(self, values: Sequence[Real] | np.ndarray) -> np.ndarray:
        """Return the point at which the unknowns have these values, clipped to their bounds."""
        low = self._spaced(self.lower)
        high = self._spaced(self.upper)
        wanted = np.array(values, dtype=float)
        inside = np.where(self.bounded, np.clip(wanted, self.lower, self.upper), wanted)
        return np.asarray((self._spaced(inside) - low) / (high - low))

    def clip(self, point: Point) -> Point:
        """Return the nearest point within the bounds."""
        xp = np if isinstance(point, np.ndarray) else jnp
        return xp.where(self.bounded, xp.clip(point, 0.0, 1.0), point)

    def part(self, indices: np.ndarray) -> "Scaling":
        """Return the scaling of the coordinates with these indices."""
        return Scaling(*(field[indices] for field in self))


class PriorRows(NamedTuple):
    """Independent normal priors in the unit cube, as the residuals `weights * (point - centre)`.

    The weight is zero for a parameter that has only bounds.
    """

    centre: np.ndarray
    weights: np.ndarray

    @overload
    def residuals(self, point: np.ndarray) -> np.ndarray: ...
    @overload
    def residuals(self, point: Array) -> Array: ...
    def residuals(self, point: Point) -> Point:
        """Return each coordinate's distance from its prior's centre, in standard deviations."""
        return self.weights * (point - self.centre)

    @property
    def free(self) -> np.ndarray:
        """A mask of the coordinates that are not held."""
        return self.weights < HELD

    def as_drawn(self, points: np.ndarray) -> np.ndarray:
        """Return `points` with the drawing's own value for all but the parameters."""
        return np.where(self.weights == 0, points, self.centre)

    def part(self, indices: np.ndarray) -> "PriorRows":
        """Return the priors of the coordinates with these indices, or in this mask."""
        return PriorRows(self.centre[indices], self.weights[indices])

    def with_weights(self, indices: np.ndarray, weights: np.ndarray | float) -> "PriorRows":
        changed = self.weights.copy()
        changed[indices] = weights
        return self._replace(weights=changed)

    def holding(self, values: Mapping[int, float]) -> "PriorRows":
        """Return a copy that holds some coordinates, by index, at these `values`."""
        indices = np.array(list(values), int)
        centre = self.centre.copy()
        centre[indices] = list(values.values())
        return PriorRows(centre, self.with_weights(indices, HELD).weights)


class Effect(NamedTuple):
    """A group of `count` unknowns that are no values of the mechanism, such as a disturbance's.

    Each runs from -1 to 1, or from 0 if it is not `signed`. It stays at zero until a fit frees it.
    """

    kind: enum.Enum
    owner: str
    """The name of the joint or the sensor that it acts on, or a number."""
    count: int  # pyright: ignore[reportIncompatibleMethodOverride]
    signed: bool = True
    per_recording: bool = False


class Unknowns:
    """The names, scaling and priors of a fit's coordinates.

    The bounded parameters come first, then the learned `weights`, the uncertain values that have
    `priors`, and the `effects`. A shared parameter has one coordinate, and a `per_recording` one
    has one for each of the `recordings`, but that the excerpts of a recording share theirs.

    The `priors` are given for each recording. Those of the `separate` keys have a coordinate for
    each, and the first recording's goes by the plain key.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        priors: Sequence[Mapping[str, Prior]],
        recordings: Sequence[Recording],
        weights: WeightCoordinates,
        effects: Sequence[Effect] = (),
        separate: Collection[str] = (),
    ) -> None:
        bounds = {key: p.bounds for key, p in parameters.items() if p.bounds is not None}
        has_several = len({recording.source for recording in recordings}) > 1

        def name(key: str, recording: Recording) -> str:
            if key in separate and recording is not recordings[0]:
                return f"{key}[{recording.name}]"
            is_own = key in parameters and parameters[key].per_recording and has_several
            return f"{key}[{recording.source}]" if is_own else key

        self.weights = weights
        self.model_keys = (*bounds, *priors[0])
        self.fitted = {name(key, recording): key for key in bounds for recording in recordings}
        """The model's key for each coordinate of a bounded parameter, by the coordinate's name."""
        self.priors: dict[str, Prior] = {}
        """The prior of each coordinate that has one, by its name."""
        self.keys = {**self.fitted, **weights.keys}
        """The model's key for every coordinate, by the coordinate's name."""
        for recording, own in zip(recordings, priors, strict=True):
            for key, prior in own.items():
                self.priors.setdefault(name(key, recording), prior)
                self.keys[name(key, recording)] = key
        self.names = tuple(self.keys)
        self.learned = slice(len(self.fitted), len(self.fitted) + len(weights.keys))
        """The slice of a point that holds the coordinates of the weights."""
        self.used_by: list[np.ndarray] = []
        """For each recording, the indices of its coordinates: `model_keys`, then the weights."""
        for recording in recordings:
            names = [name(key, recording) for key in (*self.model_keys, *weights.keys)]
            self.used_by.append(self.indices(names))

        self.scaling = self._scaling([bounds[key] for key in self.fitted.values()])
        self.prior = self._prior_rows()
        separately = [key for key, parameter in parameters.items() if parameter.per_recording]
        self.is_separate = np.isin(list(self.keys.values()), [*separately, *separate])
        """A mask of the coordinates of which each recording has its own."""
        self.effects: dict[tuple[Effect, int], np.ndarray] = {}
        """The indices of each effect's coordinates, by the effect and the recording's index."""
        for effect in effects:
            self._add(effect)

    def indices(self, names: Iterable[str]) -> np.ndarray:
        """Return the indices of the coordinates that have these names."""
        by_name = {name: index for index, name in enumerate(self.keys)}
        return np.array([by_name[name] for name in names], int)

    def _scaling(self, bounds: Sequence[tuple[float, float]]) -> Scaling:
        """Return the scaling of parameters with these `bounds`, the weights and the priors."""
        rows = []  # Each has the fields of a `Scaling`, for one coordinate.
        for lower, upper in bounds:
            spans_a_decade = 0 < 10 * lower <= upper
            rows.append((lower, upper, spans_a_decade, True))
        for lower, upper in zip(self.weights.lower, self.weights.upper, strict=True):
            rows.append((lower, upper, False, self.weights.is_bounded))
        for prior in self.priors.values():
            rows.append((*prior.limits, prior.by_ratio, True))
        return Scaling(*(np.array(column) for column in zip(*rows, strict=True)))

    def _prior_rows(self) -> PriorRows:
        """Return the priors in the unit cube. One that is lopsided there has its wider side."""
        centre = np.full(len(self.keys), 0.5)
        weights = np.zeros(len(self.keys))
        centre[self.learned] = self.weights.centre
        weights[self.learned] = self.weights.precision
        for index, prior in enumerate(self.priors.values(), self.learned.stop):
            axis = self.scaling.part(np.array([index]))
            low, middle, high = axis.point([prior.lower, prior.centre, prior.upper])
            centre[index] = middle
            weights[index] = DEVIATIONS / max(high - middle, middle - low)
        return PriorRows(centre, weights)

    def _add(self, effect: Effect) -> None:
        """Append an effect's coordinates: one set, or one for each recording."""
        indices = np.zeros(0, int)
        for recording, used in enumerate(self.used_by):
            if effect.per_recording or recording == 0:
                indices = self._append(effect)
                self.effects[effect, recording] = indices
            self.used_by[recording] = np.r_[used, indices]

    def _append(self, effect: Effect) -> np.ndarray:
        """Append one set of an effect's coordinates, held at zero, and return their indices."""

        def extended(array: np.ndarray, value: float) -> np.ndarray:
            return np.r_[array, [value] * effect.count]

        indices = len(self.names) + np.arange(effect.count)
        self.names += (f"{effect.kind.value} {effect.owner}".strip(),) * effect.count
        self.is_separate = extended(self.is_separate, effect.per_recording)
        self.scaling = Scaling(
            lower=extended(self.scaling.lower, -1.0 if effect.signed else 0.0),
            upper=extended(self.scaling.upper, 1.0),
            by_ratio=extended(self.scaling.by_ratio, False),
            bounded=extended(self.scaling.bounded, True),
        )
        self.prior = PriorRows(
            centre=extended(self.prior.centre, 0.5 if effect.signed else 0.0),
            weights=extended(self.prior.weights, HELD),
        )
        return indices

    def by_key(self, values: Point) -> dict[str, Real]:
        """Return the coordinates' `values` by name, with the weights gathered into their arrays."""
        singles = (*range(self.learned.start), *range(self.learned.stop, len(self.keys)))
        named = {self.names[index]: values[index] for index in singles}
        return named | self.weights.embedding(values[self.learned])


def sobol_points(count: int, prior: PriorRows, rng: np.random.Generator) -> np.ndarray:
    """Return `count` quasi-random points, as rows, from the scrambled sequence of Sobol (1967).

    They are spread evenly across the bounds, and across the 95 % range of each prior.
    """
    sampler = scipy.stats.qmc.Sobol(len(prior.centre), rng=rng)
    # The sequence is balanced only in powers of two, and SciPy warns of any other count.
    points = sampler.random_base2((count - 1).bit_length())[:count]
    likely = prior.centre + (2 * points - 1) * DEVIATIONS / np.maximum(prior.weights, 1)
    likely = np.where(prior.free, np.clip(likely, 0, 1), prior.centre)
    return np.where(prior.weights > 0, likely, points)
