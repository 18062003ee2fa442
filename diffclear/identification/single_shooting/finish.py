"""The last stage of single shooting: weighted least squares, in the bands that are believed."""

import copy

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from ..._errors import ComputationError
from .. import bands
from ..accuracy import CheckedRows, Rows
from ..estimator import Options
from ..least_squares import prior_rows, sensor_weights
from ..residuals import by_sensor
from ..uncertainty import weighted_rows
from .misfit import RecordMisfit
from .roughness import smoothed_least_squares
from .secants import secant_step


class Finish:
    """Holds the best point so far, with the weight and the bands of each sensor."""

    def __init__(self, misfit: RecordMisfit, point: np.ndarray, options: Options) -> None:
        self.misfit, self.point, self._options = misfit, point, options
        self.weights = np.ones(len(misfit.problem.noise))
        self._bands: list[list[bool]] = [[True] for _ in self.weights]

    def _weigh(self) -> None:
        misfit = self.misfit
        if not np.isfinite(misfit.loss(self.point)):
            reason = misfit.status(self.point).message
            raise ComputationError(f"the best point fails at the final tolerance: {reason}")
        sensors = by_sensor(misfit.problem, misfit.trajectories(self.point))
        self._bands = [sensor.fitted_bands() for sensor in sensors]
        self.weights = sensor_weights(misfit.problem, sensors)

    def run(self, tolerance: float) -> None:
        """Move to the optimum at this tolerance, by the Jacobian."""
        self.misfit = self.misfit.at_tolerance(tolerance)
        self._weigh()
        if self._options.finish:
            self.point, _ = self.minimize(self.point)
        else:
            self.point = self._options.descent.run(self.misfit, self.point, 60, 0.003).point

    def run_smoothed(self) -> tuple[CheckedRows, np.ndarray]:
        """Move to the bottom of a rough valley, by secants.

        Returns the rows there, and the standard deviations with which the steps still wandered.
        """
        self._weigh()
        prior, rng = self.misfit.problem.unknowns.prior, self._options.rng
        self.point, jacobian, wander = smoothed_least_squares(
            self._weighted, self.point, prior, rng
        )
        rows = self._by_sensor(jacobian)
        return CheckedRows(self.misfit.tolerance, rows, rows), wander

    def run_by_secants(self, steps: int, tighter: float) -> tuple[CheckedRows, np.ndarray]:
        """The same with far fewer runs, from within the right valley of a steered machine.

        The rows are checked against a run at the `tighter` tolerance.
        """
        problem, step = self.misfit.problem, None
        for count in range(steps):
            problem.monitor.report("descending", count / steps)
            self._weigh()
            step = secant_step(self._weighted, problem.unknowns.prior, self.point, step)
            self.point = step.point
            problem.note(self.point, self.misfit.mean_square(self.point), 1.0)
            if step.is_last:
                break
        assert step is not None
        tolerance, rows = self.misfit.tolerance, self._by_sensor(step.jacobian)
        tight = copy.copy(self)
        tight.misfit = self.misfit.at_tolerance(tighter)
        return CheckedRows(tolerance, rows, tight._by_sensor(step.jacobian)), step.doubt

    def _by_sensor(self, jacobian: np.ndarray) -> list[Rows]:
        """The rows at the point, given the Jacobian of the weighted residuals."""
        edges = np.cumsum(self.misfit.present.sum(axis=0))[:-1]
        parts = zip(
            np.split(self._weighted(self.point), edges),
            np.split(jacobian, edges),
            self.weights,
            strict=True,
        )
        return [Rows(residuals / weight, slopes / weight) for residuals, slopes, weight in parts]

    def rows(self, tolerance: float, point: np.ndarray | None = None) -> list[Rows]:
        sensors = self.misfit.at_tolerance(tolerance).rows(self.point if point is None else point)
        return [
            Rows(bands.restricted(rows.residuals, kept), bands.restricted(rows.jacobian, kept))
            for rows, kept in zip(sensors, self._bands, strict=True)
        ]

    def _weighted(self, point: np.ndarray) -> np.ndarray:
        """The sensors' residuals, end to end."""
        columns = self.misfit.residuals(point).T * self.weights[:, None]
        sensors = zip(columns, self.misfit.present.T, self._bands, strict=True)
        return np.concatenate(
            [bands.restricted(column[rows], kept) for column, rows, kept in sensors]
        )

    def _with_prior(self, point: np.ndarray) -> np.ndarray:
        return np.r_[self._weighted(point), prior_rows(self.misfit.problem, point).residuals]

    def chi_squared(self, point: np.ndarray) -> float:
        """It is infinite where the solve fails."""
        return float(np.nan_to_num(np.sum(self._with_prior(point) ** 2), nan=np.inf))

    def has_converged(self, sensors: list[Rows]) -> bool:
        """Whether a Gauss-Newton step from the point promises no more than a trifle."""
        parts = [*weighted_rows(sensors, self.weights), prior_rows(self.misfit.problem, self.point)]
        residuals = np.concatenate([rows.residuals for rows in parts])
        jacobian = np.vstack([rows.jacobian for rows in parts])
        if not np.isfinite(jacobian).all():
            return False
        least = 2 * lsq_linear(jacobian, -residuals, (-self.point, 1 - self.point), "bvls").cost
        return bool(residuals @ residuals < 1.05 * least + 10)

    def minimize(self, start: np.ndarray, held: int | None = None) -> tuple[np.ndarray, float]:
        """The least-squares point and its chi-squared, with the coordinate `held` left as it is."""
        misfit, free = self.misfit, np.arange(len(start)) != held

        def whole(part: np.ndarray) -> np.ndarray:
            point = start.copy()
            point[free] = part
            return point

        def residuals(part: np.ndarray) -> np.ndarray:
            return self._with_prior(whole(part))

        def jacobian(part: np.ndarray) -> np.ndarray:
            sensors = zip(self.rows(misfit.tolerance, whole(part)), self.weights, strict=True)
            data = [rows.jacobian * weight for rows, weight in sensors]
            return np.vstack([*data, prior_rows(misfit.problem, whole(part)).jacobian])[:, free]

        at_start = self.chi_squared(start)
        if not (free.any() and np.isfinite(at_start)):
            return start, at_start
        limits = {"ftol": 0.01 / misfit.present.sum(), "xtol": 1e-13, "max_nfev": 25}
        found = least_squares(residuals, start[free], jacobian, (0, 1), x_scale="jac", **limits)  # type: ignore
        return whole(found.x), 2 * found.cost
