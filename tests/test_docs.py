"""The manual's examples run, and its links lead somewhere."""

import re

import numpy as np
import pytest
from models import ROOT

import diffclear

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page):
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
    ):
        exec(block, names)
    return names


def test_the_examples_of_own_laws_and_joints_run():
    names = run_examples("extending.md")
    dc, body = names["dc"], names["nut"].bodies["nut"]
    block = dc.Mechanism(bodies={"block": body}, joints={"rail": names["rail"]}, gravity=(0.1, -1))
    # The spring leaks at 50 / s, so it ends as a damper of 2e4 / 50 for each unit of load.
    assert dc.simulate(block, [1.0])["joints.rail.velocity"][0] == pytest.approx(
        0.1 / 400, rel=1e-5
    )
    rod = dc.Mechanism(bodies={"rod": body}, joints={"pin": names["pin"]})
    assert rod.values()["joints.pin.friction.level"] == 0.1
    # At rest on its target, the controller's integral carries the arm's weight.
    held = 9.81 * 0.3 * np.cos(0.5) / 100
    assert names["run"]["forces.motor.integral"][0] == pytest.approx(held, rel=1e-5)


def test_the_example_of_a_sweep_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_examples("sweeps.md")["table"]["ok"].all()


def test_the_examples_of_a_run_and_a_gradient_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_examples("simulating.md")["run"].status.ok
    assert 0 < run_examples("../README.md")["final_rate"](2e-4) < 0.02


def test_the_reference_names_everything_public():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in diffclear.__all__ if not re.search(rf"`{name}\b", page)] == []


def test_the_example_of_own_rigid_equations_comes_to_rest():
    assert not run_examples("rigid.md")["run"].velocity[-1].any()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
