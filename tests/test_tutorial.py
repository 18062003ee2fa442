"""The tutorial, block by block, and what it leaves behind."""

import contextlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from models import ROOT, journal
from PIL import Image
from results import Page
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app

pytestmark = pytest.mark.xdist_group("tutorial")  # One worker, so that it is fitted only once.

BACKLASH = "joints.coupling.stops.angle.backlash"


def command(line):
    return CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    with contextlib.chdir(tmp_path_factory.mktemp("flap")):
        for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
            if kind == "toml":
                with Path("flap.toml").open("a", encoding="utf-8") as config:
                    config.write(f"{block}\n")
            elif kind == "python":
                exec(block, {})
            for line in block.splitlines() if kind == "sh" else ():
                outcome = command(line)
                assert outcome.exit_code == 0, outcome.output
        yield Path.cwd()


@pytest.mark.slow
def test_it_finds_the_play_and_prefers_the_true_law(folder):
    result = json.loads((folder / "flap-fit" / "result.json").read_text())
    assert np.degrees(result["parameters"][BACKLASH]["value"]) == pytest.approx(1.6, rel=0.002)
    ranking = json.loads((folder / "flap-compare" / "comparison.json").read_text())["candidates"]
    assert [candidate["name"] for candidate in ranking] == ["dry", "viscous"]
    assert ranking[0]["error"] < 0.3 * ranking[1]["error"]


@pytest.mark.slow
def test_a_doubtful_report_says_so_before_any_estimate(folder):
    (folder / "other.csv").write_bytes((folder / "logger.csv").read_bytes().replace(b";-", b";"))
    command("diffclear fit flap.toml --data logger.csv --validation other.csv --out doubted")
    text = Page(folder / "doubted" / "report.html").text
    assert text.index("Doubtful") < text.index("do not explain") < text.index("Estimates")


@pytest.mark.slow
def test_the_report_stands_alone_and_keeps_names_as_text(folder):
    name = "<script>$x^{</script>"
    (folder / "odd.csv").write_bytes(
        (folder / "logger.csv").read_bytes().replace(b";Flap", f";{name}".encode())
    )
    late, early = "{ time_range = [0, 0.5] }", "[0, 0.4]"
    settings = (
        f"sensors.flap_angle.column={name}",
        f"fit.validation={late}",
        f"fit.time_range={early}",
    )
    options = " ".join(f"--set '{setting}'" for setting in settings)
    assert command(f"diffclear fit flap.toml --data odd.csv --out odd {options}").exit_code == 0
    page = Page(folder / "odd" / "report.html")
    assert page.tags.count("script") == 3  # The two recordings' samples, and what draws them.
    assert name in page.text
    assert len(page.links) == 9
    assert all(link.startswith("data:image/") for link in page.links)
    again = dc.load(folder / "odd" / "fitted.toml")
    assert [len(recording.times) for recording in (*again.recordings, *again.validation)] == [
        801,
        1001,
    ]


@pytest.mark.slow
def test_the_plots_show_the_fitted_model(folder):
    study = dc.load("flap.toml", "logger.csv")
    result = dc.fit(study)
    model = dc.simulate(result.mechanism, study.recordings[0].times, result.solver).sensors
    drawn = dc.plot.signals(result).axes[0].lines[1].get_ydata()
    np.testing.assert_allclose(drawn, model["flap_angle"], atol=1e-6)
    assert result.history[-1].values == result.values
    assert len(dc.plot.correlations(result).axes[0].texts) == 9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "words"),
    [
        (
            "compare.dry.remove=['joints.coupling.drag']",
            "compare.dry.remove.joints.coupling.drag: is not",
        ),
        ("compare.dry.removes=[]", "Did you mean 'remove'?"),
        (
            "compare.dry.set={'bodies.flap.mass'=-1}",
            "compare.dry: bodies.flap.mass: must be greater",
        ),
    ],
)
def test_a_bad_candidate_is_named(folder, setting, words):
    outcome = command(f'diffclear compare flap.toml --data logger.csv --set "{setting}"')
    assert outcome.exit_code == 2
    assert words in outcome.stderr


def test_an_animation_magnifies_the_journals_path(tmp_path):
    loose = journal(dc.Hertz(stiffness=1e9, restitution=0.5))
    run = dc.simulate(loose, np.linspace(0, 4e-3, 5))
    film = dc.plot.animation(loose, run, tmp_path / "run.gif", magnify=20)
    assert Image.open(tmp_path / "run.gif").n_frames == 5
    dot = film._fig.axes[0].lines[-1].get_xydata()
    np.testing.assert_allclose(dot, [[20 * 4e-4, 0]], atol=1e-9)


def test_a_sweeps_plot_has_a_point_for_each_run():
    loose, sizes = journal(dc.Hertz(stiffness=1e9, restitution=0.5)), [2e-4, 3e-4, 4e-4]
    table = dc.sweep(
        loose, {"joints.pin.clearance": sizes}, np.linspace(0, 0.01, 9), summaries=["contacts"]
    )
    panels = {axes.get_title("left"): axes for axes in dc.plot.sweep(table).axes}
    assert len(panels["joints.pin.eccentricity.x"].lines) == 3
    drawn = panels["joints.pin.impacts"].lines[0].get_xydata()
    np.testing.assert_array_equal(drawn.T, [sizes, table["joints.pin.impacts"]])
