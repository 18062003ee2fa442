"""The start of each recording beside one run of the model: its residuals and their Jacobian."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ...dynamics.compact import MANY_JOINTS
from ...simulation.batch import in_parallel, meanwhile
from ...simulation.status import Status
from ..assessment import REFINEMENT, TIGHTEST
from ..forward import WIDEST, ForwardModel, Trajectory, Window
from ..parameters import HELD
from ..problem import Problem
from ..tiles import KNEE, Tiling, Weighing

_SOLVER_ERROR = 0.01
"""The tolerance is tightened while the solver's error has over this share of the noise's power."""

_SECANT = 0.004
"""The span of a parameter's secant, as a share of its bounds. A tolerance's is a fifth of its
standard deviation."""

_STEEPEST = 1e12
"""By a derivative beyond this, the rounding of a value would move the run by more than noise."""

_BLOCK_ENTRIES = 2**22
"""A Jacobian with more entries than this is worked out in blocks of columns."""


@dataclasses.dataclass(frozen=True, eq=False)
class Stretch:
    """The first `horizon` seconds of each recording, as solved at `tolerance`.

    Its methods take a point of the unit cube. Residuals are wavelet coefficients, in units of each
    sensor's noise.
    """

    problem: Problem
    horizon: float
    tolerance: float

    @cached_property
    def spans(self) -> list[tuple[ForwardModel, int]]:
        """Each recording's forward model, with the number of its samples within the horizon."""
        spans = []
        for forward in self.problem.forwards:
            end = np.searchsorted(forward.times - forward.origin, self.horizon, side="right")
            spans.append((forward.at_tolerance(self.tolerance), int(end)))
        return spans

    @cached_property
    def signals(self) -> list[tuple[int, int]]:
        """The indices of the recording and the sensor of each signal that has samples."""
        return [
            (recording, int(sensor))
            for recording, (forward, end) in enumerate(self.spans)
            for sensor in np.flatnonzero(forward.present[:end].any(axis=0))
        ]

    def without_gaps(self, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each of the `signals` from a `(times, sensors, ...)` table for each recording."""
        signals = []
        for recording, sensor in self.signals:
            forward, end = self.spans[recording]
            signals.append(tables[recording][:end, sensor][forward.present[:end, sensor]])
        return signals

    @cached_property
    def measured_signals(self) -> list[np.ndarray]:
        return self.without_gaps([forward.measured / forward.noise for forward, _ in self.spans])

    @cached_property
    def tiling(self) -> Tiling:
        sensors = [sensor for _, sensor in self.signals]
        return Tiling([len(signal) for signal in self.measured_signals], sensors)

    @cached_property
    def measured(self) -> np.ndarray:
        return self.tiling.coefficients(self.measured_signals)

    def transformed(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """Return the coefficients of a `(times, sensors, ...)` table for each recording."""
        return self.tiling.coefficients(self.without_gaps(tables))

    @property
    def is_whole(self) -> bool:
        return self.horizon >= self.problem.duration

    @cached_property
    def by_secants(self) -> bool:
        """Whether differences stand in for derivatives, which would take minutes to compile."""
        mechanism = self.problem.study.mechanism
        is_large = len(mechanism.joints) >= MANY_JOINTS and not self.problem.is_prescribed
        return is_large and bool(mechanism.interfaces()) and not self.problem.by_twists

    @property
    def share(self) -> float:
        """The share of all the measured values that lie within the horizon."""
        return self.problem.count(self.horizon) / len(self.problem.ages)

    def until(self, horizon: float, *, exactly: bool = False) -> "Stretch":
        """Return the stretch up to a `horizon` (s), or the whole if little would be left."""
        is_nearly_all = 1.25 * horizon > self.problem.duration and not exactly
        return dataclasses.replace(
            self, horizon=self.problem.duration if is_nearly_all else horizon
        )

    def lengthened(self, growth: float) -> "Stretch":
        """Return the stretch that reaches so many times as far beyond the first sample."""
        first = float(self.problem.ages[0])
        return self.until(first + growth * (self.horizon - first))

    def at_tolerance(self, tolerance: float) -> "Stretch":
        return dataclasses.replace(self, tolerance=tolerance)

    def refined(self) -> "Stretch":
        """Return the stretch that checks this one by a much tighter solve.

        The budget of steps is there to cut wild trials short. A check is no trial, and gets more.
        """
        problem = copy.copy(self.problem)
        problem.forwards = [forward.patient() for forward in problem.forwards]
        return Stretch(problem, self.horizon, self.tolerance / REFINEMENT)

    @cached_property
    def _recent_runs(self) -> Callable[[bytes], list[Trajectory]]:
        """A cache of the runs at the last few points, by their bytes. Each is judged in turn."""
        spans = self.spans  # Closing over `self` would tie the stretch and its cache in a cycle.

        @lru_cache(maxsize=6)
        def runs(key: bytes) -> list[Trajectory]:
            point = np.frombuffer(key)

            def run(span: tuple[ForwardModel, int]) -> Trajectory:
                forward, end = span
                return forward.run(Window(0, end, point[forward.used]))

            return in_parallel(run, spans)

        return runs

    def runs(self, point: np.ndarray) -> list[Trajectory]:
        return self._recent_runs(point.tobytes())

    def residuals(self, point: np.ndarray) -> np.ndarray:
        return self.transformed([run.residuals for run in self.runs(point)])

    def jacobian(self, point: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the residuals' derivatives by the coordinates whose indices are `columns`."""
        # Fixed steps give ripples, since each impact falls somewhere else within its step.
        if self.by_secants or self.problem.by_twists:
            return self._secants(point, columns)
        jacobian = np.empty((len(self.measured), len(columns)), order="F")
        for first in range(0, len(columns), self._at_once):
            group = slice(first, first + self._at_once)
            jacobian[:, group] = self.transformed(self._tables(point, columns[group]))
        # A derivative can outgrow all bounds where the motion does not, as on an unstable balance.
        has_failed = np.array([not np.all(np.abs(column) < _STEEPEST) for column in jacobian.T])
        if has_failed.any() and np.isfinite(self.residuals(point)).all():
            jacobian[:, has_failed] = self._secants(point, columns[has_failed])
        return jacobian

    @property
    def _at_once(self) -> int:
        """How many columns are worked out together. Each is copied a few times on the way."""
        return WIDEST * max(_BLOCK_ENTRIES // (WIDEST * len(self.measured)), 1)

    def _tables(self, point: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
        """Return each recording's exact derivatives, as `(times, sensors, columns)`."""
        tables = []
        for forward, end in self.spans:
            table = np.zeros((end, len(forward.noise), len(columns)))
            _, own, wanted = np.intersect1d(forward.used, columns, return_indices=True)
            table[..., wanted] = forward.jacobian(point[forward.used], end, own)
            tables.append(table)
        return tables

    def compile_jacobian(self, point: np.ndarray) -> None:
        """Have the exact Jacobian compiled in the background, since it takes longest of all."""
        if not (self.by_secants or self.problem.by_twists):
            forward = dataclasses.replace(self.problem.forwards[0], step_budget=0.0)
            meanwhile(lambda: forward.jacobian(point[forward.used], 1, np.zeros(0, int)))

    def _secants(self, point: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return forward differences, over spans that are wider than the misfit's ripples."""
        weights = self.problem.unknowns.prior.weights[columns]
        spans = np.where((weights > 0) & (weights < HELD), 0.2 / np.maximum(weights, 1), _SECANT)
        spans = np.where(point[columns] + spans > 1, -spans, spans)  # Backwards at a bound.
        moved = point + spans[:, None] * np.eye(len(point))[columns]
        base, *others = in_parallel(self.residuals, [point, *moved])
        return np.nan_to_num((np.transpose(others) - base[:, None]) / spans)

    @cached_property
    def _recent_columns(self) -> Callable[[bytes], dict[int, np.ndarray]]:
        """The columns of the Jacobian that are known at the last few points, by a point's bytes."""
        is_large = len(self.measured) * self.problem.size > _BLOCK_ENTRIES
        return lru_cache(maxsize=2 if is_large else 4)(lambda key: {})

    def jacobian_by(self, point: np.ndarray, moving: np.ndarray) -> np.ndarray:
        """Return the residuals' derivatives by the coordinates of a mask.

        They are kept for a while, since the point at which one descent ends begins the next.
        """
        known = self._recent_columns(point.tobytes())
        columns = np.flatnonzero(moving).tolist()
        if missing := [column for column in columns if column not in known]:
            known.update(zip(missing, self.jacobian(point, np.array(missing)).T, strict=True))
        return np.reshape([known[column] for column in columns], (-1, len(self.measured))).T

    def accurate(self, point: np.ndarray, weighing: Weighing) -> "Stretch":
        """Tighten the tolerance for as long as the solver's error matters at a point, and shrinks.

        Where the motion is chaotic it does not shrink, and no tolerance would help. `weighing`
        gives the noise and the misfit to compare it with, and may be of another horizon.
        """
        if self.problem.is_prescribed or self.problem.by_twists or self.by_secants:
            return self
        level = weighing.noise.min() * (1 + 10 * weighing.misfit)

        def error(loose: Stretch, tight: Stretch) -> float:
            difference = loose.residuals(point) - tight.residuals(point)
            return float(np.mean(np.log1p(self.tiling.mean_squares(difference) / level)))

        stretch = self
        tight = self.at_tolerance(self.tolerance / REFINEMENT)
        while error(stretch, tight) > _SOLVER_ERROR and tight.tolerance > TIGHTEST:
            tighter = tight.at_tolerance(tight.tolerance / REFINEMENT)
            if not error(tight, tighter) < 0.7 * error(stretch, tight):
                break
            stretch = tight
            tight = tighter
        return stretch

    def mean_square(self, point: np.ndarray) -> float:
        """Return the mean square residual, which is about 1 for a fit that reaches the noise."""
        return float(np.mean(self.residuals(point) ** 2))

    def explained(self, point: np.ndarray) -> float:
        """Return how many nats of the record the run at a point explains, but for a factor."""
        before = np.log(np.maximum(self.tiling.mean_squares(self.measured), KNEE))
        after = np.log(np.maximum(self.tiling.mean_squares(self.residuals(point)), KNEE))
        return float(self.tiling.counts @ (before - after))

    def trajectories(self, point: np.ndarray) -> list[Trajectory]:
        """Return the run along each whole recording, with NaN beyond the horizon."""

        def padded(values: np.ndarray, length: int) -> np.ndarray:
            return np.pad(values, ((0, length - len(values)), (0, 0)), constant_values=np.nan)

        return [
            Trajectory(padded(run.residuals, len(forward)), padded(run.states, len(forward)), 0)
            for run, forward in zip(self.runs(point), self.problem.forwards, strict=True)
        ]

    def status(self, point: np.ndarray) -> Status:
        """Return the status of the first solve that fails, or a good one if none does."""
        statuses = [
            forward.status(Window(0, end, point[forward.used])) for forward, end in self.spans
        ]
        return next((status for status in statuses if not status.ok), statuses[0])
