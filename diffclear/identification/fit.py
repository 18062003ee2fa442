"""`fit`: choose an estimator, run it, and judge its solution."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import optax
import threadpoolctl

from .._defaults import TIME_LIMIT
from .._errors import ComputationError, InputError, require_signature, require_type
from .._jax.devices import find_device
from .._progress import progress_bar
from ..sweeps.cluster import Client, check_cluster
from . import diagnosis
from .assessment import Uncertainty
from .descent import Descent
from .estimator import AbstractEstimator, Options, Solution
from .excerpts import Excerpts, excerpts_of
from .findings import differences
from .judgement import best_so_far, in_doubt, judged, result_of
from .monitor import Monitor, OutOfTime, seconds_allowed
from .posterior.sampler import check_request, with_posterior
from .problem import Problem
from .profile import profile
from .result import Difference, FitResult
from .sides import has_two_sides, joined, link_side, motor_side
from .solving import solve
from .study import Study
from .thinning import thinned
from .validation import validate

_CHECKS = "profiles and validation"


def fit(
    study: Study,
    optimizer: optax.GradientTransformation | None = None,
    seed: int = 0,
    *,
    finish: bool = True,
    profiles: bool = False,
    device: str = "cpu",
    progress: bool = True,
    estimator: AbstractEstimator | None = None,
    time_limit: float | None = TIME_LIMIT,
    client: Client | None = None,
    samples: int | None = None,
    checkpoint: Callable[[FitResult], None] | None = None,
) -> FitResult:
    """Find a study's parameters from its recordings. It needs bounds, but no good guess.

    Unless the study is `exact`, it allows ordinary tolerances on the other values, and adds to the
    model any common fault that the recordings show, such as an unknown load. Parameters
    without bounds, such as a network's weights, are trained from their present values.

    Args:
        study: The mechanism, its recordings and the parameters to fit.
        optimizer: Any optax optimiser, for shooting. It is given preconditioned gradients and its
            steps are rescaled to fit, so its rate hardly matters. The default, `optax.sgd(1.0)`,
            amounts to the Levenberg-Marquardt method and is the fastest.
        seed: The seed of every random choice. The same seed gives the same result.
        finish: Whether Gauss-Newton steps follow the optimiser's. Without them, the result is the
            optimiser's. Windows are always pooled by least squares.
        profiles: Whether to trace each parameter's profile likelihood too, which takes several
            refits.
        device: "cpu" or "gpu". Shooting takes a few runs at a time, and is far faster on the CPU.
        progress: Whether to show a bar on a terminal, and elsewhere a line now and then.
        estimator: A `SingleShooting`, `MultipleShooting` or `SyntheticLikelihood` to use alone. By
            default they are tried in that order, until one follows the record.
        time_limit: The time (s), by default 600, after which the best values so far come back as
            doubtful. None is no limit.
        client: A Dask client or a scheduler's address, for the runs of `SyntheticLikelihood`.
        samples: How many posterior samples to draw in each of four NUTS chains, within the time
            limit, as `result.posterior`. 500 is usual, and None draws none. It needs the `sampling`
            extra.
        checkpoint: A function that is given the result so far, before any profiles or validation
            and before any sampling, so that it can save it. That result has the warning
            `unfinished`.

    Returns:
        The estimates with their intervals, the warnings and the fitted mechanism. Check its
        `status` before relying on the values.

    Raises:
        InputError: If the study has nothing to fit, or an argument is not valid.
        ComputationError: If no trial point can be simulated.
    """
    require_type(study, Study, "study", "a Study, as diffclear.load returns")
    accepted = "SingleShooting(), MultipleShooting() or SyntheticLikelihood()"
    require_type(estimator, AbstractEstimator | None, "estimator", accepted)
    require_type(seed, int | np.integer | None, "seed", "a whole number")
    limit = seconds_allowed(time_limit)
    descent = Descent(optax.sgd(1.0) if optimizer is None else optimizer)
    check_request(samples, estimator)
    check_cluster(client)
    if checkpoint is not None:
        require_signature(checkpoint, ["result"], "checkpoint")
    options = Options(descent, np.random.default_rng(seed), finish, device=device, client=client)
    with (
        jax.default_device(find_device(device)),
        # Its matrices are small, and BLAS's threads would only spin against those of the solves.
        threadpoolctl.threadpool_limits(1, "blas"),
        progress_bar(progress) as display,
    ):
        job = _Job(Monitor(display, limit), estimator, options, seed, limit, profiles, samples)
        if not samples and has_two_sides(study):
            return job.run_by_sides(study, checkpoint)
        return job.run(study, checkpoint)


@dataclasses.dataclass(frozen=True)
class _Job:
    """The checked arguments of one call of `fit`, and the stages that they ask for."""

    monitor: Monitor
    estimator: AbstractEstimator | None
    options: Options
    seed: int
    time_limit: float
    profiles: bool
    samples: int | None

    def run(self, study: Study, checkpoint: Callable[[FitResult], None] | None) -> FitResult:
        """Find the optimum and judge it. Then add any profiles, validation and samples."""
        study.require_fit()
        study = thinned(study)
        excerpts = Excerpts(study, study)  # In case the time runs out while they are chosen.
        try:
            excerpts = excerpts_of(study, self.monitor)
            chosen, solution = solve(excerpts, self.monitor, self.estimator, self.options)
            uncertainty, warnings = judged(solution, self.options)
        except OutOfTime:
            problem = Problem(excerpts.steadiest, self.monitor)
            return best_so_far(problem, self.time_limit, self.seed)
        name = type(chosen).__name__
        result = result_of(solution, uncertainty, warnings, name, self.options, self.seed)

        if self.profiles or study.validation:
            if checkpoint is not None:
                checkpoint(in_doubt(result, [diagnosis.about_unfinished(_CHECKS)]))
            result = self._checked(result, chosen, solution, uncertainty)
        if self.samples:
            if checkpoint is not None:
                unsampled = (*result.warnings, diagnosis.about_unfinished("sampling"))
                checkpoint(dataclasses.replace(result, warnings=unsampled))
            result = with_posterior(result, solution, self.options, self.samples)
        return result

    def run_by_sides(
        self, study: Study, checkpoint: Callable[[FitResult], None] | None
    ) -> FitResult:
        """Fit the motors' side of the gears, and then the links' side with what that found."""
        motors = self.run(motor_side(study), None)
        self.monitor.history = []

        def both_so_far(links: FitResult) -> None:
            if checkpoint is not None:
                checkpoint(joined(study, motors, links))

        links = self.run(link_side(study, motors), both_so_far)
        return joined(study, motors, links)

    def _checked(
        self,
        result: FitResult,
        estimator: AbstractEstimator,
        solution: Solution,
        uncertainty: Uncertainty,
    ) -> FitResult:
        """Add any profiles and the validation. If those fail, the estimates come back in doubt."""
        problem = solution.problem
        profiled = problem.reported if self.profiles else {}
        likelihoods = {}
        validation = {}
        held_out = {}
        warnings = []
        try:
            for index, name in profiled.items():
                problem.monitor.report(f"profiling {name}", 1.0)
                if curve := profile(solution, uncertainty, index):
                    likelihoods[name] = curve
            for recording in problem.study.validation:
                name = recording.name
                problem.monitor.report(f"validating on {name}", 1.0)
                validation[name], held_out[name] = validate(
                    solution, recording, estimator, self.options
                )
                warnings += diagnosis.about_validation(name, validation[name], result.sensors)
        except OutOfTime:
            warnings.append(diagnosis.about_time(self.time_limit))
        except (ComputationError, InputError) as error:
            warnings.append(diagnosis.about_unfinished(_CHECKS, str(error)))
        result = dataclasses.replace(
            result, profiles=likelihoods, validation=validation, held_out=held_out
        )
        if not warnings:
            return result

        # What a fit in doubt made of the uncertain values says nothing of the rig.
        still_shown = differences(solution, uncertainty, allowances={})
        remarks = [finding for finding in result.findings if not isinstance(finding, Difference)]
        return dataclasses.replace(in_doubt(result, warnings), findings=(*still_shown, *remarks))
