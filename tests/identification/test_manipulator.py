"""Fits to a recording that another program simulated. They share one compilation."""

import dataclasses
import json

import jax
import numpy as np
import optax
import pytest
from models import CLEARANCE, FRICTION, MANIPULATOR, RESTITUTION, TRUTH
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app


def assert_found(values, truth):
    assert values[CLEARANCE] == pytest.approx(truth[CLEARANCE], rel=0.005)
    assert values[RESTITUTION] == pytest.approx(truth[RESTITUTION], abs=0.005)
    assert values[FRICTION] == pytest.approx(truth[FRICTION], rel=0.1, abs=0.002)


def command(*arguments):
    outcome = CliRunner().invoke(app, [str(argument) for argument in arguments])
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def test_the_shipped_example_goes_from_init_to_a_result(tmp_path):
    command("init", "manipulator", tmp_path)
    output = command("fit", tmp_path / "manipulator.toml", "--out", tmp_path / "fit")
    assert "Status: ok" in output
    result = json.loads((tmp_path / "fit" / "result.json").read_text())
    assert (result["format"], result["status"], result["warnings"]) == (1, "ok", [])
    values = {key: estimate["value"] for key, estimate in result["parameters"].items()}
    assert values == pytest.approx(TRUTH, rel=2e-3)
    assert result["parameters"][CLEARANCE]["unit"] == "m"
    assert result["sensors"]["arm2_rate"]["rms"] == pytest.approx(3.8e-5, rel=0.05)
    fitted = dc.load(tmp_path / "fit" / "fitted.toml")
    assert fitted.mechanism.values().items() >= values.items()
    assert len(fitted.recordings) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_exact_model_is_followed_to_the_noise_whatever_the_seed(seed):
    result = dc.fit(dc.load(MANIPULATOR), seed=seed)
    assert result.values == pytest.approx(TRUTH, rel=2e-3)


@pytest.mark.slow
def test_simulate_writes_what_fit_reads_and_other_truths_are_found(tmp_path):
    truth = {CLEARANCE: 7e-4, RESTITUTION: 0.45, FRICTION: 0.3}
    settings = [word for key, value in truth.items() for word in ("--set", f"{key}={value}")]
    command("simulate", MANIPULATOR, "--out", tmp_path / "run.csv", *settings)
    shipped = MANIPULATOR.parent / "data" / "manipulator-gyros.csv"
    assert (tmp_path / "run.csv").read_text().split("\n")[0] == shipped.read_text().split("\n")[0]
    result = dc.fit(dc.load(MANIPULATOR, tmp_path / "run.csv"), seed=1)
    assert result.status == "ok"
    assert_found(result.values, truth)


@pytest.mark.study
def test_adam_alone_finds_all_three():
    assert_found(dc.fit(dc.load(MANIPULATOR), optax.adam(1e-2), finish=False).values, TRUTH)


@pytest.mark.study
def test_a_recording_with_its_gyros_swapped_is_doubtful():
    study = dc.load(MANIPULATOR)
    (recording,) = study.recordings
    swapped = dict(zip(recording.signals, reversed(recording.signals.values()), strict=True))
    result = dc.fit(dataclasses.replace(study, recordings=dc.Recording(recording.times, swapped)))
    assert result.status == "doubtful"
    assert "poor_fit" in {warning.code for warning in result.warnings}


def test_the_objective_is_at_the_noise_level_only_at_the_truth():
    objective = dc.Objective(dc.load(MANIPULATOR))
    truth = objective.point(TRUTH)
    assert jax.device_get(objective.values(truth)) == pytest.approx(TRUTH)
    assert objective(truth) == pytest.approx(1.1, abs=0.2)
    assert objective(objective.point()) > 5
    assert np.count_nonzero(objective.residuals(truth, 0.1)) == 2 * 101
