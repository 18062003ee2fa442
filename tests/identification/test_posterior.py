"""Posteriors of a driven block. Its force is linear in its mass and damping, so they are exact."""

import dataclasses
import functools
import json
import runpy
import sys
import warnings

import jax
import numpy as np
import pytest
import xarray
from models import MANIPULATOR, ROOT
from scipy import stats
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.identification.monitor import Monitor

TIMES = np.linspace(0, 0.45, 40)
RATE = 6 * np.pi
NOISE = 0.3
MASS = "bodies.b.mass"
DAMPING = "joints.rail.damping"
BOUNDS = {MASS: (1.0, 4.0), DAMPING: (2.0, 15.0)}
REGRESSORS = 0.1 * RATE * np.column_stack([-RATE * np.sin(RATE * TIMES), np.cos(RATE * TIMES)])
FORCE = REGRESSORS @ [2.0, 7.0] + np.random.default_rng(0).normal(0, NOISE, len(TIMES))
MEAN = np.linalg.lstsq(REGRESSORS, FORCE)[0]
COVARIANCE = NOISE**2 * np.linalg.inv(REGRESSORS.T @ REGRESSORS)
DEVIATIONS = np.sqrt(np.diag(COVARIANCE))
CONFIG = """
format = 1
bodies.b = { mass = 1.5, inertia = 1.0 }
sensors.force = { type = "drive", joint = "rail", noise = 0.3 }
fit.data = "force.csv"
fit.exact = true
fit.parameters = { "bodies.b.mass" = [1, 4], "joints.rail.damping" = [2, 15] }

[joints.rail]
type = "prismatic"
child = "b"
damping = 5.0
motion = { signal = "sine", amplitude = 0.1, frequency = 3.0 }
"""


def study(force=FORCE, bounds=BOUNDS, noise=NOISE, **options):
    rail = dc.Prismatic(child="b", damping=5.0, motion=dc.Sine(amplitude=0.1, frequency=3.0))
    mechanism = dc.Mechanism(
        bodies={"b": dc.Body(mass=1.5, inertia=1.0)},
        joints={"rail": rail},
        sensors={"force": dc.DriveSensor(joint="rail", noise=noise)},
    )
    return dc.Study(mechanism, dc.Recording(TIMES, {"force": force}), bounds, exact=True, **options)


@functools.cache
def sampled():
    return dc.fit(study(), samples=600)


def codes(result):
    return {warning.code for warning in result.warnings}


def arviz():
    with warnings.catch_warnings(action="ignore"):
        import arviz
    return arviz


def on_a_grid(density, reach=6.0):
    """The values at a grid of positions, and the share of the density at each."""
    axis = np.linspace(-reach, reach, 61)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    levels, values = jax.jit(jax.vmap(lambda at: (density(at), density.values(at))))(grid)
    return np.column_stack([values[MASS], values[DAMPING]]), np.asarray(jax.nn.softmax(levels))


@pytest.mark.slow(quick_compilation=True)
def test_the_draws_are_those_of_the_closed_form_normal_posterior():
    result = sampled()
    assert (result.status, result.sampling.converged) == ("ok", True)
    assert dict(result.posterior.sizes) == {"chain": 4, "draw": 600}
    for name, mean, deviation in zip(BOUNDS, MEAN, DEVIATIONS, strict=True):
        draws = result.posterior[name].values.ravel()
        assert stats.kstest(draws, stats.norm(mean, deviation).cdf).statistic < 0.04
        assert draws.std() == pytest.approx(deviation, rel=0.06)
    assert result.posterior[MASS].units == "kg"


@pytest.mark.slow(quick_compilation=True)
def test_the_convergence_figures_are_those_of_arviz():
    posterior = sampled().posterior
    az = arviz()
    for name in BOUNDS:
        marginal = sampled().sampling.marginals[name]
        assert marginal.r_hat == pytest.approx(float(az.rhat(posterior)[name]), abs=1e-6)
        assert marginal.ess_bulk == pytest.approx(float(az.ess(posterior)[name]), rel=1e-6)
        tail = az.ess(posterior, method="tail", prob=(0.05, 0.95))
        assert marginal.ess_tail == pytest.approx(float(tail[name]), rel=1e-6)


@pytest.mark.slow
def test_around_a_fit_the_density_is_a_standard_normal():
    density = dc.Objective(study()).log_density(sampled())
    position = np.array([1.5, -2.0])
    assert density(position) - density(np.zeros(2)) == pytest.approx(-6.25 / 2, rel=0.05)


@pytest.mark.slow
def test_tolerances_are_sampled_too_and_an_objective_can_do_without_them():
    toleranced = dataclasses.replace(study(), exact=False)
    result = dc.fit(toleranced, samples=100)
    # The force's gain and the motion's amplitude each scale the mass: by 1 % and by 1.5 %.
    assert result.posterior[MASS].std() / MEAN[0] == pytest.approx(0.018, rel=0.25)
    density = dc.Objective(toleranced).log_density(result)
    assert float(density.values(np.zeros(2))[MASS]) == pytest.approx(MEAN[0], abs=DEVIATIONS[0] / 4)


def test_a_bound_that_cuts_the_posterior_leaves_a_truncated_normal():
    upper = MEAN[1] - DEVIATIONS[1]
    objective = dc.Objective(study(bounds=BOUNDS | {DAMPING: (2.0, upper)}))
    density = objective.log_density(objective.point({MASS: MEAN[0], DAMPING: upper}))
    values, shares = on_a_grid(density, reach=9.0)
    exact = stats.truncnorm(-np.inf, -1, MEAN[1], DEVIATIONS[1])
    mean = shares @ values[:, 1]
    assert mean == pytest.approx(exact.mean(), abs=0.01 * exact.std())
    assert shares @ (values[:, 1] - mean) ** 2 == pytest.approx(exact.var(), rel=0.02)


@pytest.mark.slow
def test_unknown_noise_gives_students_t_and_a_prior_adds_its_precision():
    objective = dc.Objective(study(noise=None))
    values, shares = on_a_grid(objective.log_density(objective.point(sampled().values)))
    variance = np.sum((FORCE - REGRESSORS @ MEAN) ** 2) / (len(TIMES) - 4)
    exact = COVARIANCE * variance / NOISE**2
    np.testing.assert_allclose(np.cov(values.T, aweights=shares, ddof=0), exact, rtol=0.01)

    objective = dc.Objective(study(bounds={MASS: (1.0, 4.0)}, uncertain={DAMPING: (6.7, 7.3)}))
    values, shares = on_a_grid(objective.log_density(objective.point(sampled().values)))
    precision = np.linalg.inv(COVARIANCE) + np.diag([0, 0.15**-2])
    mean = np.linalg.solve(
        precision, np.linalg.solve(COVARIANCE, MEAN) + np.array([0, 7 / 0.15**2])
    )
    np.testing.assert_allclose(shares @ values, mean, rtol=1e-4)
    spread = np.cov(values.T, aweights=shares, ddof=0)
    np.testing.assert_allclose(spread, np.linalg.inv(precision), rtol=0.01)


@pytest.mark.slow
def test_too_few_draws_are_doubtful_and_leave_the_estimates_usable():
    # `sampled()` may have been compiled without optimisation, and chains amplify rounding.
    result, longer = (dc.fit(study(), samples=samples) for samples in (20, 600))
    assert (result.status, codes(result)) == ("doubtful", {"posterior_unconverged"})
    assert result.parameters == longer.parameters
    assert all(estimate.usable for estimate in result.parameters.values())
    assert result.posterior.converged == 0
    assert dc.plot.corner(result).get_suptitle() == "NOT CONVERGED"
    assert result.posterior.equals(longer.posterior.isel(draw=slice(20)))


@pytest.mark.slow
def test_residuals_that_are_not_noise_are_owned_up_to():
    result = dc.fit(study(FORCE + 2 * np.sin(40 * TIMES)), samples=20)
    assert codes(result) >= {"model_error", "posterior_too_narrow"}
    with pytest.warns(UserWarning, match="narrower than the truth"):
        dc.Objective(study()).log_density(result)
    lost = dc.fit(study(FORCE + 60 * np.sin(9 * TIMES)), samples=20)
    assert (lost.posterior, lost.status) == (None, "doubtful")
    assert "no_posterior" in codes(lost)
    statistical = dataclasses.replace(result, estimator="SyntheticLikelihood")
    with pytest.raises(dc.InputError, match="compared statistics"):
        dc.Objective(study()).log_density(statistical)


@pytest.mark.slow
def test_the_time_limit_stops_the_chains_and_is_reported(monkeypatch):
    report = Monitor.report

    def expiring(monitor, text, fraction):
        report(monitor, text, fraction)
        monitor.deadline = -np.inf if text.startswith("sampling") else np.inf

    monkeypatch.setattr(Monitor, "report", expiring)
    result = dc.fit(study(), samples=10**6)
    (warning,) = result.warnings
    assert "time limit" in warning.message
    assert result.values == pytest.approx(dict(zip(BOUNDS, MEAN, strict=True)), rel=1e-4)


def test_a_request_that_cannot_be_met_is_refused_before_the_fit(monkeypatch):
    monkeypatch.setattr(dc.SingleShooting, "estimate", lambda *_: pytest.fail("it began to fit"))
    for samples in (0, 2.5, "500", True):
        with pytest.raises(dc.InputError, match="samples: expected the draws of each chain"):
            dc.fit(study(), samples=samples)
    with pytest.raises(dc.InputError, match="no likelihood"):
        dc.fit(study(), samples=500, estimator=dc.SyntheticLikelihood())
    monkeypatch.setitem(sys.modules, "blackjax", None)
    with pytest.raises(dc.InputError, match=r"pip install \"diffclear\[sampling\]\""):
        dc.fit(study(), samples=500)


@pytest.mark.slow
def test_the_command_writes_what_arviz_opens_and_a_later_fit_removes_it(tmp_path):
    (tmp_path / "block.toml").write_text(CONFIG)
    rows = np.column_stack([TIMES, FORCE])
    np.savetxt(
        tmp_path / "force.csv", rows, delimiter=",", header="time (s),force (N)", comments=""
    )
    out = tmp_path / "fit"

    def command(*flags):
        words = ["fit", str(tmp_path / "block.toml"), "--out", str(out), *flags]
        outcome = CliRunner().invoke(app, words, catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        return outcome.output, json.loads((out / "result.json").read_text())

    output, result = command("--samples", "600")
    assert "R-hat" in output and "Status: ok" in output and "posterior.nc" in output
    assert result["sampling"]["converged"] is True
    assert "A corner plot" in (out / "report.html").read_text("utf-8")
    opened = arviz().from_netcdf(out / "posterior.nc")
    assert list(arviz().summary(opened).index) == list(BOUNDS)
    assert opened.sample_stats["diverging"].shape == (4, 600)
    median = float(xarray.load_dataset(out / "posterior.nc")[MASS].median())
    assert median == pytest.approx(result["sampling"]["parameters"][MASS]["median"])
    assert float(opened.posterior[MASS].mean()) == pytest.approx(MEAN[0], abs=0.1 * DEVIATIONS[0])
    opened.close()
    assert command()[1]["sampling"] is None
    assert not (out / "posterior.nc").exists()


@pytest.mark.study
def test_the_manipulators_posterior_through_impacts_has_the_width_of_the_fits():
    study = dc.load(MANIPULATOR)
    (whole,) = study.recordings
    start = dc.Recording(
        whole.times[:700], {name: signal[:700] for name, signal in whole.signals.items()}
    )
    script = runpy.run_path(str(ROOT / "experiments" / "examples" / "manipulator_posterior.py"))
    result, ratios = script["sample"](dataclasses.replace(study, recordings=start), samples=100)
    assert max(marginal.r_hat for marginal in result.sampling.marginals.values()) < 1.05
    assert ratios == pytest.approx(dict.fromkeys(study.parameters, 1.0), abs=0.3)
