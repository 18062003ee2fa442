"""The programs of the release's manual still run, as they were written."""

import runpy
import shutil

import jax
import pytest
from models import ROOT
from release.snapshots import DATA

pytestmark = pytest.mark.slow

LONG_RUNNING = ("fitting", "sweeps")


@pytest.fixture
def run_program(tmp_path, monkeypatch):
    """Runs a program among the release's configs, and hands back its variables."""
    shutil.copytree(DATA / "configs", tmp_path / "configs")
    shutil.copytree(ROOT / "configs" / "data", tmp_path / "configs" / "data", dirs_exist_ok=True)
    shutil.copytree(DATA / "programs", tmp_path / "programs")
    shutil.copy(DATA / "programs" / "flap.toml", tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(name):
        jax.config.update("jax_disable_most_optimizations", name not in LONG_RUNNING)
        with jax.numpy_rank_promotion("allow"):  # JAX's default, which is what users have.
            return runpy.run_path(str(tmp_path / "programs" / f"{name}.txt"))

    return run


def test_the_gradient_of_the_front_page_runs(run_program, capsys):
    run_program("index")
    assert 0 < abs(float(capsys.readouterr().out)) < float("inf")


@pytest.mark.parametrize("page", ["simulating", "rigid"])
def test_the_example_of_a_run_succeeds(run_program, page):
    assert run_program(page)["run"].status.ok


SUBCLASSES = """
import diffclear as dc
import jax.numpy as jnp

class CustomFriction(dc.AbstractFriction):
    response: object
    typical_deflection: float

    def resist(self, slip, deflection):
        return self.response(jnp.array(slip), jnp.array(deflection))

    def deflection_scale(self):
        return self.typical_deflection

class CustomJoint(dc.AbstractCustomJoint):
    pose: object
"""
"""The changelog's step for the two wrappers that have gone."""


def test_the_examples_of_own_laws_and_joints_run(run_program, tmp_path):
    program = tmp_path / "programs" / "extending.txt"
    upgraded = program.read_text("utf-8").replace("dc.Custom", "Custom")
    program.write_text(SUBCLASSES + upgraded, "utf-8")
    assert "screw" in run_program("extending")["nut"].joints


def test_the_example_of_a_sweep_succeeds(run_program):
    assert run_program("sweeps")["table"]["ok"].all()


def test_the_example_of_a_training_step_stays_within_the_bounds(run_program):
    names = run_program("training")
    objective, point = names["objective"], names["objective"].point()
    moved, _ = names["step"](objective, point, names["optimizer"].init(point), 0.1)
    assert 0 < abs(moved - point).max() <= 0.011


def test_the_tutorial_writes_its_recording(run_program, tmp_path):
    run_program("tutorial")
    assert len((tmp_path / "logger.csv").read_text("utf-8").splitlines()) == 3 + 1001


def test_the_example_of_a_fit_finds_the_clearance(run_program):
    result = run_program("fitting")["result"]
    assert result.status == "ok"
    assert result.values["joints.elbow.clearance"] == pytest.approx(2e-4, rel=0.005)
