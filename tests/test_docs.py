"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer
from models import ROOT
from typer.testing import CliRunner

import diffclear
from diffclear._part import _KINDS, Named, Nested
from diffclear.cli import app

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
CLEARANCE = "joints.ram_pin.clearance"


def follow(page):
    """Do what a page says, and return the names that its Python blocks define.

    Blocks of `python` and `sh` are run, and one of `toml` is saved if its first line names a file.
    Those of `py` and `text` are only illustrations.
    """
    names = {}
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S
    ):
        if language == "python":
            exec(block, names)
        elif language == "sh":
            for line in block.splitlines():
                outcome = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
                assert outcome.exit_code == 0, outcome.output
        elif named := re.match(r"# (\S+\.toml)\n", block):
            Path(named[1]).write_text(block, "utf-8")
    return names


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture
def checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_the_examples_of_own_laws_and_joints_run():
    names = follow("extending.md")
    body = diffclear.Body(mass=0.1, inertia=1e-5)
    block = diffclear.Mechanism(
        bodies={"block": body}, joints={"rail": names["rail"]}, gravity=(0.1, -1)
    )
    # The spring leaks at 50 / s, so it ends as a damper of 2e4 / 50 for each unit of load.
    speed = diffclear.simulate(block, [1.0])["joints.rail.velocity"][0]
    assert speed == pytest.approx(0.1 / 400, rel=1e-5)
    rod = diffclear.Mechanism(bodies={"rod": body}, joints={"pin": names["pin"]})
    assert rod.values()["joints.pin.friction.level"] == 0.1
    # At rest on its target, the controller's integral carries the arm's weight.
    held = 9.81 * 0.3 * np.cos(0.5) / 100
    assert names["run"]["forces.motor.integral"][0] == pytest.approx(held, rel=1e-5)


def test_the_loggers_volts_are_read_as_an_acceleration(empty_folder):
    recording = follow("recordings.md")["recording"]
    np.testing.assert_allclose(recording.times, np.arange(10, 20) / 1000)
    np.testing.assert_allclose(recording.signals["ram"], 2.5 * 9.80665)


@pytest.mark.slow(quick_compilation=True)
def test_the_boom_is_checked_and_drawn(empty_folder):
    follow("modelling.md")
    assert Path("boom.png").exists()


@pytest.mark.slow(quick_compilation=True)
def test_the_example_of_a_sweep_runs(checkout):
    assert follow("sweeps.md")["table"]["ok"].all()


@pytest.mark.slow(quick_compilation=True)
def test_the_examples_of_a_run_a_gradient_and_rigid_equations_run():
    names = follow("simulating.md")
    assert names["run"].status.ok
    angle = names["angle"]
    np.testing.assert_allclose(names["slope"], (angle(0.11) - angle(0.09)) / 0.02, rtol=0.02)
    assert names["ball"].status.ok
    assert not names["ball"].velocity[-1].any()


@pytest.mark.slow(quick_compilation=True)
def test_the_training_loop_finds_its_own_law():
    names = follow("training.md")
    found = names["objective"].values(names["point"])
    assert list(found.values()) == pytest.approx([4.0, 3.0], rel=0.02)


@pytest.mark.slow
def test_the_linkage_is_fitted_from_its_drawing(empty_folder):
    follow("linkages.md")
    result = json.loads(Path("linkage-fit/result.json").read_text("utf-8"))
    assert result["parameters"][CLEARANCE]["value"] == pytest.approx(0.15e-3, rel=0.01)


@pytest.mark.slow
def test_the_robot_goes_from_its_log_to_mujoco(empty_folder):
    pytest.importorskip("mujoco")
    names = follow("robots.md")
    assert names["model"].joint("waist").frictionloss[0] == pytest.approx(9.0, rel=0.03)
    assert np.isfinite(names["data"].qpos).all()


@pytest.mark.slow
def test_the_result_that_is_read_has_the_true_clearance(checkout):
    estimate = follow("results.md")["result"].parameters["joints.elbow.clearance"]
    assert estimate.usable
    assert estimate.value == pytest.approx(0.14e-3, rel=0.02)


@pytest.mark.slow
def test_the_fit_with_stated_uncertainties_has_the_true_clearance(checkout):
    estimate = follow("fitting.md")["result"].parameters["joints.elbow.clearance"]
    assert estimate.value == pytest.approx(0.2e-3, rel=0.02)


@pytest.mark.study
def test_the_trend_holds_the_true_date_and_the_forecast_is_written(empty_folder):
    follow("service.md")
    limit = json.loads(Path("trend/trend.json").read_text("utf-8"))["limits"][CLEARANCE]
    earliest, latest = limit["interval"]
    assert earliest[:10] <= "2026-07-24" <= latest[:10]
    assert Path("growth.csv").exists()


def generated(page):
    hook = runpy.run_path(str(DOCS / "_hooks" / "config_reference.py"))
    return hook["on_page_markdown"]((DOCS / "reference" / page).read_text("utf-8"))


def explained(section):
    """The first cell of each row whose last cell is a sentence."""
    return set(re.findall(r"^\| `(.+?)` \|.* \| \S.*\. \|$", section, re.M))


def test_the_reference_explains_every_key_of_every_kind():
    text = generated("keys.md")
    sections = re.split(r"^#+ ", text, flags=re.M)
    kinds = {cls for cls in _KINDS.values() if cls.is_declared()}
    assert diffclear.Revolute in kinds
    for cls in kinds:
        (section,) = [part for part in sections if part.startswith(f'`{cls.tag} = "{cls.kind}"`')]
        assert explained(section) == set(cls.specs()), cls
    assert "<!--" not in text


def test_the_reference_names_every_key_of_a_nested_table():
    text = generated("keys.md")
    kinds = {cls for cls in _KINDS.values() if cls.is_declared()}
    for cls in {*kinds, diffclear.Body, diffclear.Mechanism}:
        for spec in cls.specs().values():
            if isinstance(spec, Named | Nested):
                assert all(f"`{key}`" in text for key in spec.family.specs()), spec.family


def test_the_reference_gives_a_keys_unit_range_and_default():
    text = generated("keys.md")
    assert "| `viscosity` | Pa s, > 0 | required | The dynamic viscosity" in text
    assert '| `film` | `"finite"`, `"short"`, `"long"` | `"finite"` |' in text


def test_the_reference_explains_every_option_of_every_command():
    sections = generated("commands.md").split("\n## ")[1:]
    commands = typer.main.get_command(app).commands
    for section, (name, command) in zip(sections, commands.items(), strict=True):
        assert section.startswith(f"`diffclear {name}`")
        assert len(explained(section)) == len(command.params), name


def test_the_reference_has_each_public_name_once():
    """To add a name, put the line `::: diffclear.NAME` on a page in docs/reference/."""
    text = "".join(page.read_text("utf-8") for page in (DOCS / "reference").glob("*.md"))
    public = [
        *(name for name in diffclear.__all__ if name != "laws"),
        *(f"laws.{name}" for name in diffclear.laws.__all__),
        *(f"plot.{name}" for name in diffclear.plot.__all__),
    ]
    assert sorted(re.findall(r"^::: diffclear\.(\S+)$", text, re.M)) == sorted(public)


def test_the_front_page_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", (DOCS / "index.md").read_text("utf-8"), re.M)
    assert {*listed, "index.md"} == {page.name for page in DOCS.glob("*.md")}


def anchors(text):
    """Those of a page's headings, and of its entries in the reference."""
    headings = re.findall(r"^#+ (.*)", text, re.M)
    slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return slugs + re.findall(r"^::: (\S+)$", text, re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors(target.read_text("utf-8"))
