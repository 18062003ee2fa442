"""No command loses an input or a result, and an output that cannot be written is found early."""

import dataclasses
import errno
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray
from matplotlib.figure import Figure
from models import ROOT
from results import two_loose_joints
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app, commands, fitting
from diffclear.files.posterior import write_posterior
from diffclear.files.runs import write_table
from diffclear.identification.fit import fit
from diffclear.identification.result import Estimate, FitWarning
from diffclear.inference.comparison import Ranked, compare
from diffclear.report.canvas import save
from diffclear.storage import kinds
from diffclear.storage import writing as storage
from diffclear.sweeps.ledger import Ledger

CONFIG = """
[bodies.block]
mass = 2
inertia = 1
[joints.rail]
type = "prismatic"
child = "block"
stiffness = 300
initial = { position = 0.4 }
[sensors.travel]
measures = "joints.rail.position"
[simulate]
duration = 1
rate = 20
[fit]
data = "own.csv"
validation = "held.csv"
[fit.parameters]
"joints.rail.stiffness" = [100, 900]
[sweep.parameters]
"joints.rail.stiffness" = [100, 200]
[compare.plain]
[compare.other]
set = { "fit.validation" = "candidate.csv" }
"""
STIFFNESS = "joints.rail.stiffness"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work, spare = tmp_path / "work", tmp_path / "spare"
    work.mkdir()
    spare.mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setattr(tempfile, "tempdir", str(spare))
    Path("rig.toml").write_text(CONFIG)
    for name in ("own", "held", "candidate", "other"):
        Path(f"{name}.csv").write_text("time (s),travel (m)\n0,0.4\n0.1,0.1\n0.2,-0.3\n0.3,-0.3\n")
    return work


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def refuses(monkeypatch):
    """Asserts that a command is refused in one line, having computed and changed nothing."""
    work = {"simulate_run": commands, "fit_study": fitting, "compare_studies": fitting}
    for name, module in work.items():
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("the work began"))
    monkeypatch.setattr(Ledger, "__init__", lambda *_: pytest.fail("the work began"))

    def check(line, words):
        before, outcome = contents("."), run(line)
        assert outcome.exit_code == 2
        assert words in outcome.stderr
        assert len(outcome.stderr.splitlines()) == 1
        assert contents(".") == before

    return check


@pytest.mark.parametrize(
    "line",
    [
        "simulate rig.toml --data other.csv --out own.csv",
        "simulate rig.toml --data other.csv --out other.csv",
        "simulate rig.toml --set fit.data=other.csv --out own.csv",
        "simulate rig.toml --out held.csv",
        "simulate rig.toml --out candidate.csv",
        "simulate rig.toml --out absent/../rig.toml",
        "simulate rig.toml --out hard.csv",
        "simulate rig.toml --out run.csv --plot soft.png",
        "check rig.toml --plot soft.png",
        "sweep rig.toml --data other.csv --out own.csv",
        "fit results/fitted.toml --data own.csv --validation held.csv --out results",
        "compare results/fitted.toml --data own.csv --validation held.csv --out .",
    ],
)
def test_no_output_replaces_an_input(refuses, line):
    Path("hard.csv").hardlink_to("own.csv")
    Path("soft.png").symlink_to("own.csv")
    Path("results").mkdir()
    Path("results/fitted.toml").write_text(CONFIG.replace("compare.plain", "compare.results"))
    shutil.copy("candidate.csv", "results")
    refuses(line, "would replace the config, its model or one of its recordings")


@pytest.mark.parametrize("config", ["arm.xml", "arm.toml"])
def test_no_output_replaces_a_file_that_the_model_includes(refuses, config):
    Path("arm.xml").write_text('<mujoco><include file="fitted.xml"/></mujoco>')
    Path("fitted.xml").write_text(
        '<mujoco><worldbody><body><joint/><geom size="0.1"/></body></worldbody></mujoco>'
    )
    Path("arm.toml").write_text('model = "arm.xml"')
    times = "--set simulate.duration=1 --set simulate.rate=10"
    refuses(f"simulate {config} {times} --out fitted.xml", "would replace the config, its model")
    with pytest.raises(dc.InputError, match="would replace the model"):
        dc.save_model(two_loose_joints(samples=11), "arm.xml", "fitted.xml")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("simulate rig.toml --out a.png --plot ./a.png", "is also written for --out"),
        ("simulate rig.toml --out a.gif --animate link.gif", "is also written for --out"),
        ("sweep rig.toml --out a.png --plot a.png", "is also written for --out"),
        ("simulate rig.toml --out a --plot a/b.png", "lies inside the file for --out"),
        ("simulate rig.toml --out .", "is a folder"),
        ("simulate rig.toml --out own.csv/run.csv", "Not a directory"),
        ("simulate rig.toml --out run.csv --plot own.csv/run.png", "Not a directory"),
        ("simulate rig.toml --out loop.csv", "cannot be written"),
        (f"sweep rig.toml --out new/{'x' * 300}.nc", "name too long"),
        ("fit rig.toml --out taken", "report.html: is a folder"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(refuses, line, words):
    Path("link.gif").symlink_to("a.gif")
    Path("loop.csv").symlink_to("loop.csv")
    Path("taken/report.html").mkdir(parents=True)
    refuses(line, words)


def fill_the_disk(monkeypatch, under):
    sync = storage._sync

    def failing(path):
        if path.absolute().is_relative_to(under):
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(path)

    monkeypatch.setattr(storage, "_sync", failing)


@pytest.mark.parametrize("command", ["simulate", "sweep", "fit", "compare"])
def test_a_full_disk_is_found_before_the_work(refuses, monkeypatch, folder, command):
    fill_the_disk(monkeypatch, folder)
    refuses(f"{command} rig.toml --out new", "No space left on device. Make room")
    assert not Path("new").exists()


@pytest.mark.parametrize(("command", "held"), [("sweep", "out.partial"), ("fit", "out")])
def test_a_second_run_on_one_output_is_refused(refuses, command, held):
    with storage.exclusive(Path(held)):
        refuses(f"{command} rig.toml --out out", "in use by another run")


def test_a_link_is_written_through_and_the_file_keeps_its_permissions():
    Path("real.csv").touch()
    Path("real.csv").chmod(0o640)
    Path("link.csv").symlink_to("real.csv")
    assert run("simulate rig.toml --out link.csv").exit_code == 0
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text().startswith("time (s),travel (m)\n0,0.4\n")
    assert stat.S_IMODE(Path("real.csv").stat().st_mode) == 0o640


@pytest.mark.slow
def test_a_pipe_is_given_the_whole_sweep():
    os.mkfifo("pipe")
    copy = Path("copy.nc")
    reader = threading.Thread(target=lambda: copy.write_bytes(Path("pipe").read_bytes()))
    reader.daemon = True
    reader.start()
    assert run("sweep rig.toml --out pipe").exit_code == 0
    reader.join(30)
    assert Path("pipe").is_fifo()
    assert xarray.load_dataset(copy)["travel"].shape == (2, 21)


def test_an_open_file_is_written_where_it_stands():
    with Path("log").open("a") as log:
        print("earlier", file=log, flush=True)
        storage.write_text(Path(f"/dev/fd/{log.fileno()}"), "later\n", kinds.RUN)
    assert Path("log").read_text() == "earlier\nlater\n"


def test_a_sweep_that_cannot_be_written_keeps_its_runs(monkeypatch, folder):
    record = Ledger.record
    with monkeypatch.context() as patch:

        def record_and_fill(*arguments):
            record(*arguments)
            fill_the_disk(patch, folder)

        patch.setattr(Ledger, "record", record_and_fill)
        outcome = run("sweep rig.toml --out sweep.nc")
    assert outcome.exit_code == 2
    assert "The finished runs are kept in sweep.nc.partial" in outcome.stderr
    monkeypatch.setattr(Ledger, "record", lambda *_: pytest.fail("a run was repeated"))
    assert run("sweep rig.toml --out sweep.nc").exit_code == 0
    assert xarray.load_dataset("sweep.nc")["ok"].all()
    assert not Path("sweep.nc.partial").exists()


def result_of(study, seed):
    empty = {name: {} for name in ("sensors", "correlations", "profiles", "validation")}
    return dc.FitResult(
        parameters={STIFFNESS: Estimate(123.0, "N/m", None)},
        mechanism=study.mechanism.with_values({STIFFNESS: 123.0}),
        solver=study.solver,
        **empty | {"warnings": (), "windows": None, "horizon": 1.0, "seed": seed},
    )


@pytest.fixture
def instant_fits(monkeypatch):
    """Fits that compute nothing, and reports that hold only their seed."""
    monkeypatch.setattr(fitting, "fit_study", lambda study, seed, **_: result_of(study, seed))
    monkeypatch.setattr(
        fitting,
        "compare_studies",
        lambda studies, seed, **_: [
            Ranked(name, 0.1, 1.0, result_of(study, seed)) for name, study in studies.items()
        ],
    )
    monkeypatch.setattr(
        fitting,
        "write_report",
        lambda result, path, **_: storage.write_text(
            path, f"{result.seed}: diffclear report</title>", kinds.REPORT
        ),
    )


def seeds(folder):
    """Of every fit that has a result or a report under `folder`."""
    results = (json.loads(path.read_text())["seed"] for path in Path(folder).rglob("result.json"))
    return {*results, *(int(path.read_text()[0]) for path in Path(folder).rglob("report.html"))}


@pytest.mark.parametrize("command", ["fit", pytest.param("compare", marks=pytest.mark.slow)])
def test_an_interruption_at_any_step_never_mixes_two_fits(instant_fits, monkeypatch, command):
    publish, steps_left = storage._publish, []

    def interrupted(*arguments):
        if steps_left and steps_left.pop() == 0:
            raise KeyboardInterrupt
        publish(*arguments)

    monkeypatch.setattr(storage, "_publish", interrupted)
    for steps in range(3 if command == "fit" else 7):
        assert run(f"{command} rig.toml --seed 1 --out out").exit_code == 0
        steps_left[:] = range(steps + 1)
        assert run(f"{command} rig.toml --seed 2 --out out").exit_code == 130
        assert len(seeds("out")) <= 1
    assert seeds("out") == {2}


def seed_of(path):
    return json.loads(Path(path).read_text())["seed"]


def test_a_comparison_keeps_every_earlier_candidate(instant_fits):
    run("compare rig.toml --seed 1 --out out")
    Path("rig.toml").write_text(CONFIG.replace("compare.plain", "compare.renamed"))
    assert run("compare rig.toml --seed 2 --out out").exit_code == 0
    assert seed_of("out/plain/result.json") == seed_of("out/other/result.1.json") == 1
    assert seed_of("out/renamed/result.json") == seed_of("out/other/result.json") == 2
    assert "plain" in Path("out/comparison.1.json").read_text()


def test_a_second_fit_gives_the_files_of_the_first_a_number(instant_fits):
    run("fit rig.toml --seed 1 --out out")
    draws = xarray.Dataset({"k": ("draw", [1.0])}, {"energy": ("draw", [0.0])})
    write_posterior(Path("out/posterior.nc"), draws, force=False)
    first = contents("out")
    assert run("fit rig.toml --seed 2 --out out").exit_code == 0
    assert seeds("out") == {2}
    assert not Path("out/posterior.nc").exists()
    for path, data in first.items():
        assert path.with_suffix(f".1{path.suffix}").read_bytes() == data
    assert dc.load("out/fitted.1.toml").recordings


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_a_run_that_times_out_goes_beside_a_finished_one(instant_fits, monkeypatch, command):
    run(f"{command} rig.toml --seed 1 --out out")
    before = contents("out")
    monkeypatch.setattr(fitting, "fit_study", fit)
    monkeypatch.setattr(fitting, "compare_studies", compare)
    outcome = run(f"{command} rig.toml --seed 2 --out out --time-limit 1e-9 --validation held.csv")
    assert outcome.exit_code == 1
    assert "keeps its earlier results" in outcome.stderr
    assert before.items() <= contents("out").items()
    assert seeds("out/unfinished") == {2}


@pytest.mark.parametrize(("earlier", "place"), [(False, "out"), (True, "out/unfinished")])
def test_estimates_are_saved_before_their_validation(instant_fits, monkeypatch, earlier, place):
    def stopped(study, seed, checkpoint, **_):
        result = result_of(study, seed)
        checkpoint(dataclasses.replace(result, warnings=(FitWarning("unfinished", None, ""),)))
        if seed == 2:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(fitting, "fit_study", stopped)
    if earlier:
        run("fit rig.toml --seed 1 --out out")
        run("fit rig.toml --seed 1 --out out")
        assert len(contents("out")) == 6  # Three files of each fit, and no checkpoint.
    assert run("fit rig.toml --seed 2 --out out").exit_code == 130
    assert seed_of(f"{place}/result.json") == 2
    assert seed_of("out/result.json") == (1 if earlier else 2)


def test_a_report_that_fails_loses_no_estimate(instant_fits, monkeypatch):
    monkeypatch.setattr(fitting, "write_report", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run("fit rig.toml --out out")
    assert dc.load("out/fitted.toml").mechanism.values()[STIFFNESS] == 123
    assert seed_of("out/result.json") == 0


def test_a_fit_is_written_into_a_model_whose_bad_inertia_the_config_replaced(instant_fits):
    Path("rig.urdf").write_text(
        '<robot name="rig"><link name="base"/><link name="block"><inertial><mass value="2"/>'
        '<inertia ixx="2" iyy="3" izz="4" ixy="5" ixz="0" iyz="0"/></inertial></link>'
        '<joint name="rail" type="prismatic"><parent link="base"/><child link="block"/>'
        '<limit lower="-1" upper="1" effort="1" velocity="1"/></joint></robot>'
    )
    Path("rig.toml").write_text(f'model = "rig.urdf"\n{CONFIG}')
    assert run("fit rig.toml --out out").exit_code == 0
    assert dc.load("out/fitted.urdf").mechanism.bodies["block"].inertia == (1, 1, 1)


def test_a_sweep_that_fails_goes_beside_one_that_did_not():
    run("sweep rig.toml --out sweep.nc")
    before = Path("sweep.nc").read_bytes()
    outcome = run("sweep rig.toml --out sweep.nc --set solver.max_steps=3")
    assert outcome.exit_code == 1
    assert Path("sweep.nc").read_bytes() == before
    assert not xarray.load_dataset("sweep.failed.nc")["ok"].any()
    assert run("sweep rig.toml --out sweep.nc").exit_code == 0


@pytest.mark.parametrize(
    "line",
    [
        "simulate rig.toml --out other.csv",
        "sweep rig.toml --out other.csv",
        "check rig.toml --plot photo.png",
        "simulate rig.toml --out run.csv --animate notes.gif",
        "fit rig.toml --out .",
    ],
)
def test_no_command_replaces_a_file_of_another_kind(refuses, line):
    for name in ("photo.png", "notes.gif", "result.json"):
        Path(name).write_text('{"mine": 1}')
    refuses(line, "that diffclear wrote. Choose another name, or replace it with --force")


def test_a_simulation_replaces_its_own_output_and_a_recording_only_by_force():
    assert run("simulate rig.toml --out other.csv --force").exit_code == 0
    assert run("simulate rig.toml --out other.csv").exit_code == 0
    (recording,) = dc.load("rig.toml", "other.csv").recordings
    assert recording.times[-1] == pd.read_csv("other.csv").values[-1, 0] == 1


@pytest.mark.parametrize("name", ["write_report", "sweep", "save_law", "save_model"])
def test_no_function_replaces_a_recording_unless_forced(name):
    Path("rig.urdf").write_text('<robot name="rig"><link name="block"/></robot>')
    study = dc.load("rig.toml")
    empty = dataclasses.replace(result_of(study, 0), parameters={})
    write = {
        "write_report": lambda **flags: dc.write_report(empty, "other.csv", **flags),
        "sweep": lambda **flags: dc.sweep(
            study.mechanism, times=study.times, **study.sweep, out="other.csv", **flags
        ),
        "save_law": lambda **flags: dc.save_law("other.csv", dc.TanhFriction(dynamic=0.1), **flags),
        "save_model": lambda **flags: dc.save_model(empty, "rig.urdf", "other.csv", **flags),
    }[name]
    before = contents(".")
    with pytest.raises(dc.InputError, match=r"other\.csv: exists, and is not"):
        write()
    assert contents(".") == before
    write(force=True)
    write()


def test_a_forecast_of_wear_replaces_another_but_no_run():
    forecast = {"cycles": np.array([0, 1e20]), "clearance (m)": np.ones(2)}
    for _ in range(2):
        write_table(Path("wear.csv"), forecast, kinds.WEAR)
    assert pd.read_csv("wear.csv")["cycles"].tolist() == pytest.approx([0, 1e20])
    write_table(Path("run.csv"), {"time (s)": np.arange(2.0)}, kinds.RUN)
    with pytest.raises(dc.InputError, match="is not a forecast of wear"):
        write_table(Path("run.csv"), forecast, kinds.WEAR)


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf", "jpg"])
def test_a_plot_replaces_an_earlier_one(suffix):
    save(Figure(), Path(f"plot.{suffix}"))
    assert kinds.PLOT.is_at(Path(f"plot.{suffix}"))


def test_a_fit_that_meets_a_full_disk_is_kept_elsewhere(instant_fits, monkeypatch, folder):
    run("fit rig.toml --seed 1 --out out")
    before = contents("out")

    def fit_and_fill(study, seed, **_):
        fill_the_disk(monkeypatch, folder)
        return result_of(study, seed)

    monkeypatch.setattr(fitting, "fit_study", fit_and_fill)
    outcome = run("fit rig.toml --seed 2 --out out")
    assert outcome.exit_code == 2
    assert "123 N/m" in outcome.stdout
    assert contents("out") == before
    spare = Path(outcome.stderr.split("The result is kept in ")[1].strip(".\n"))
    assert seeds(spare) == {2}
    assert dc.load(spare / "fitted.toml").mechanism.values()[STIFFNESS] == 123


def test_a_console_that_lacks_a_name_shows_escapes():
    Path("rig.toml").write_text(CONFIG.replace("travel]", '"ход"]\ncolumn = "travel"'), "utf-8")
    outcome = CliRunner(charset="cp1252").invoke(app, ["simulate", "rig.toml", "--out", "ход.csv"])
    assert outcome.exit_code == 0
    assert r"\u0445\u043e\u0434.csv" in outcome.stdout
    assert "set PYTHONIOENCODING=utf-8" in outcome.stderr


def process(line, cache="0", launcher=(), **options):
    environment = os.environ | {"DIFFCLEAR_CACHE": cache, "PYTHONPATH": str(ROOT)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [*launcher, sys.executable, "-m", "diffclear", *line.split()]
    return subprocess.run(command, env=environment, text=True, check=False, **options)


@pytest.mark.slow
def test_standard_output_gets_the_table_and_no_message():
    Path("link").symlink_to("/dev/fd/1")
    done = process("simulate rig.toml --out link")
    assert len(done.stdout.splitlines()) == 22
    assert done.stderr == "Wrote 21 simulated samples to link\n"


@pytest.mark.slow
def test_a_write_that_fails_inside_the_netcdf_file_gets_one_message():
    limited = ("sh", "-c", 'ulimit -f 8 && exec "$@"', "sh")
    done = process("sweep rig.toml --out sweep.nc", launcher=limited)
    assert done.stderr.startswith("Error: sweep.nc: cannot be written: File too large.")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


@pytest.mark.slow
def test_a_closed_pipe_gets_one_message_and_costs_no_file():
    reading, writing = os.pipe()
    os.close(reading)
    done = process("sweep rig.toml --out sweep.nc --plot sweep.png", stdout=writing)
    os.close(writing)
    assert done.stderr.startswith("Error: standard output cannot be written: Broken pipe.")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert Path("sweep.png").is_file()


@pytest.mark.slow
def test_a_damaged_cache_heals_itself_without_a_word():
    line = "simulate rig.toml --out run.csv"
    process(line, "cache")
    expected, entries = Path("run.csv").read_text(), sorted(Path("cache").glob("*.program"))
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:40])
    assert process(line, "cache").stderr == ""
    assert Path("run.csv").read_text() == expected
    assert sorted(Path("cache").glob("*.program")) == entries
    assert all(entry.stat().st_size > 40 for entry in entries)
    assert process(line, "own.csv/cache").stderr == ""
