"""What the release wrote still opens, and fresh results are laid out as its were."""

import dataclasses
import filecmp
import json
import shutil

import jax
import numpy as np
import pytest
import xarray
from models import ROOT
from release import snapshots
from release.snapshots import DATA, stored

import diffclear as dc

OSCILLATOR = DATA / "oscillator"
STIFFNESS = "joints.rail.stiffness"


@pytest.fixture
def folder(tmp_path):
    """The oscillator's configs and recordings, without any results."""
    for path in (*OSCILLATOR.glob("*.toml"), *OSCILLATOR.glob("*.csv")):
        shutil.copy(path, tmp_path)
    return tmp_path


@pytest.fixture
def quickly_compiled():
    """The oscillator's time goes on compiling, even in a slow test."""
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def study():
    return dc.load(OSCILLATOR / "oscillator.toml")


def assert_same_layout(then, now, where="file"):
    """`now` has every key of `then`, with the same types."""
    assert type(now) is type(then), where
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), where
        for key in then:
            assert_same_layout(then[key], now[key], f"{where}/{key}")
    elif isinstance(then, list):
        assert now or not then, where
        for index, (old, new) in enumerate(zip(then, now, strict=False)):
            assert_same_layout(old, new, f"{where}/{index}")


def test_a_stored_fitted_config_has_its_estimates_and_recordings_and_simulates_the_same():
    path = OSCILLATOR / "fit" / "fitted.toml"
    values = dc.load(path).mechanism.values()
    for key, estimate in stored("oscillator/fit/result.json")["parameters"].items():
        assert values[key] == estimate["value"]
    then, now = stored("fitted_model.json"), snapshots.fitted_model(path)
    assert now["samples"] == then["samples"]
    np.testing.assert_allclose(now["travel"], then["travel"], rtol=0, atol=1e-5)


def test_a_fresh_result_file_has_the_stored_layout_and_estimates(folder):
    shutil.copytree(OSCILLATOR / "fit", folder / "fit")  # A new fit may follow a stored one.
    snapshots.run_command(snapshots.FIT, folder)
    assert filecmp.cmp(folder / "fit/result.1.json", OSCILLATOR / "fit/result.json", shallow=False)
    then = stored("oscillator/fit/result.json")
    now = json.loads((folder / "fit" / "result.json").read_text("utf-8"))
    assert_same_layout(then, now)
    for key in ("format", "status", "data", "seed"):
        assert now[key] == then[key]
    for key, old in then["parameters"].items():
        new, (low, high) = now["parameters"][key], old["interval"]
        assert new["unit"] == old["unit"]
        assert low < new["value"] < high
        assert new["interval"][0] < old["value"] < new["interval"][1]
    assert (folder / "fit" / "fitted.toml").is_file()
    assert (folder / "fit" / "report.html").is_file()


def test_an_objective_has_its_attributes(study):
    objective = dc.Objective(study)
    assert objective.names == (STIFFNESS, "joints.rail.damping")
    assert objective.duration == pytest.approx(1.0)
    assert list(objective.noise) == ["travel"]


@pytest.mark.slow
def test_an_objective_serves_a_training_loop_of_ones_own(study, quickly_compiled):
    objective = dc.Objective(study)
    points, losses = objective.scan(8, objective.duration, seed=0)
    assert (points.shape, list(losses)) == ((8, 2), sorted(losses))
    truth = {STIFFNESS: 300, "joints.rail.damping": 1.5}
    point = objective.point(truth)
    assert objective.values(point) == pytest.approx(truth)
    loss, gradient, curvature = jax.jit(objective.linearize)(point, objective.duration)
    assert 0.5 < loss < 2
    assert (gradient.shape, curvature.shape) == ((2,), (2, 2))


@pytest.mark.slow
def test_a_ranking_puts_the_whole_model_first(study, quickly_compiled):
    stiffness_only = dataclasses.replace(study, parameters={STIFFNESS: (100, 900)})
    best, worst = dc.compare({"stiffness only": stiffness_only, "both": study})
    assert (best.name, worst.result.status) == ("both", "doubtful")


@pytest.mark.slow
def test_a_fresh_comparison_has_the_stored_layout_and_order(folder, quickly_compiled):
    snapshots.run_command(snapshots.COMPARE, folder)
    for name in ("damped/result.json", "undamped/result.json", "comparison.json"):
        now = json.loads((folder / "compare" / name).read_text("utf-8"))
        assert_same_layout(stored(f"oscillator/compare/{name}"), now, name)
    assert [candidate["name"] for candidate in now["candidates"]] == ["damped", "undamped"]
    assert [candidate["status"] for candidate in now["candidates"]] == ["ok", "doubtful"]


def test_stored_samples_open_whole():
    then = xarray.open_datatree(DATA / "posterior.nc").load()
    assert then["posterior"][STIFFNESS].shape == (4, 20)
    assert float(then["posterior"][STIFFNESS].mean()) == pytest.approx(300, rel=0.01)
    assert not then["sample_stats"]["diverging"].any()
    assert STIFFNESS in xarray.load_dataset(DATA / "posterior.nc")


@pytest.mark.slow
def test_fresh_samples_have_the_stored_layout(folder, quickly_compiled):
    snapshots.run_command("fit oscillator.toml --samples 20 --out fit", folder)
    then, now = (xarray.open_datatree(place / "posterior.nc") for place in (DATA, folder / "fit"))
    for group in then.subtree:
        for name, old in group.data_vars.items():
            new = now[group.path][name]
            assert (new.dims, new.dtype) == (old.dims, old.dtype), name
            assert old.attrs.keys() <= new.attrs.keys(), name
            assert new.attrs.get("units") == old.attrs.get("units"), name


def test_a_stored_law_opens_whole():
    law = dc.load_law(DATA / "law.npz", snapshots.Learned(np.zeros((2, 3)), np.zeros(())))
    np.testing.assert_array_equal(law.weights, [[0, 1, 2], [3, 4, 5]])
    assert law.level == 0.25


def test_a_stored_sweep_opens_whole_and_plots():
    table = xarray.load_dataset(OSCILLATOR / "sweep.nc")
    assert table.attrs["format"] == 1
    assert table["ok"].all()
    assert np.isfinite(table["travel"]).all()
    titles = {axes.get_title("left") for axes in dc.plot.sweep(table).axes}
    assert {"travel", "joints.rail.stops.position.impacts"} <= titles


def test_a_fresh_sweep_has_the_stored_variables_and_values(folder):
    shutil.copy(OSCILLATOR / "sweep.nc", folder)  # A new sweep may replace a stored one.
    snapshots.run_command(snapshots.SWEEP, folder)
    then, now = (xarray.load_dataset(place / "sweep.nc") for place in (OSCILLATOR, folder))
    assert then.attrs.keys() <= now.attrs.keys()
    assert now.attrs["format"] == then.attrs["format"]
    assert set(then.coords) <= set(now.coords)
    for name, old in then.variables.items():
        new = now[name]
        assert (new.dims, new.shape, new.dtype.kind) == (old.dims, old.shape, old.dtype.kind), name
        assert new.attrs.get("units") == old.attrs.get("units"), name
        if old.dtype.kind == "f":
            slack = 1e-3 * np.abs(old.values).max()
            np.testing.assert_allclose(new, old, rtol=0, atol=slack, err_msg=name)
        elif name != "steps":  # How many steps a run takes is the solver's own affair.
            np.testing.assert_array_equal(new, old, err_msg=name)


@pytest.mark.slow
def test_the_running_slider_crank_is_fitted_as_closely_as_promised():
    result = dc.fit(dc.load(ROOT / "configs" / "slider_crank.toml"))
    assert result.status == "ok"
    assert result.windows.coverage > 0.9
    assert result.values["joints.wrist_pin.clearance"] == pytest.approx(0.5e-3, rel=1e-4)
    assert result.values["joints.wrist_pin.contact.restitution"] == pytest.approx(0.9, abs=5e-4)
