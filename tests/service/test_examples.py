"""The shipped examples of joints in service, against records that other programs made."""

import json

import numpy as np
import pytest
from models import ROOT, reference
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.files.config import Config
from diffclear.files.wear import wear_request

CONFIGS = ROOT / "configs"
STIFFNESS = "bodies.boom.beam.bending_stiffness"


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.mark.parametrize(
    "name",
    [
        "boom",
        "flexible_arm",
        "drop_test",
        "oiled_bearing",
        "worn_pin",
        "solar_array",
        "hinged_panel",
    ],
)
def test_init_writes_an_example_that_loads(tmp_path, name):
    assert command("init", name, tmp_path).exit_code == 0
    assert dc.load(tmp_path / f"{name}.toml").mechanism.bodies


def test_a_loose_flexible_boom_moves_as_in_exudyns_cable_elements():
    known, truth = reference("loose-boom"), {STIFFNESS: 20.0, "joints.pin.clearance": 2e-4}
    boom = dc.load(CONFIGS / "boom.toml", data=[]).mechanism.with_values(truth)
    run = dc.simulate(boom, known["t"], outputs=["joints.pin.eccentricity", "bodies.boom.shape"])
    pin, tip = (np.c_[known[f"{name}_x"], known[f"{name}_y"]] for name in ("pin", "tip"))
    assert np.abs(run["joints.pin.eccentricity"] - pin).max() < 0.015 * 2e-4
    assert np.abs(run["bodies.boom.shape"][:, -3:-1] - tip).max() < 5e-6


@pytest.mark.slow
def test_the_peaks_of_a_beam_can_be_swept():
    study = dc.load(CONFIGS / "boom.toml", data=[], overrides={"bodies.boom.beam.cells": 2})
    grid = {STIFFNESS: [10.0, 1000.0]}
    table = dc.sweep(study.mechanism, grid, study.times[:100], summaries=["peaks"], progress=False)
    soft, stiff = table["joints.pin.normal_force.peak"].values
    assert table["ok"].all() and 0 < soft < stiff


@pytest.mark.study
@pytest.mark.parametrize(
    ("name", "truths"), [("boom", (20.0, 2e-4)), ("oiled_bearing", (0.027, 6e-5))]
)
def test_a_fit_finds_what_another_program_was_given(name, truths):
    result = dc.fit(dc.load(CONFIGS / f"{name}.toml"), progress=False)
    errors = 0.01, 0.02  # Those of the stiffness or the viscosity, and of the clearance.
    for found, truth, error in zip(result.parameters.values(), truths, errors, strict=True):
        assert found.usable and found.interval[0] < truth < found.interval[1]
        assert found.value == pytest.approx(truth, rel=error)


@pytest.mark.study
def test_the_spectrum_leads_a_fit_to_the_mode_of_a_rig_that_differs():
    study = dc.load(CONFIGS / "flexible_arm.toml")
    result = dc.fit(study, estimator=dc.SyntheticLikelihood(), progress=False)
    assert result.values["joints.elbow.clearance"] == pytest.approx(430e-6, rel=0.02)
    key = "bodies.arm2.loose_frequency"
    assert dc.simulate(result.mechanism, [0.0], outputs=[key])[key][0] == pytest.approx(
        90, rel=0.02
    )


@pytest.mark.slow
def test_a_solar_array_latches_and_points_off_by_its_clearances():
    study, errors = dc.load(CONFIGS / "solar_array.toml"), []
    latches = [f"joints.hinge{index}.latched" for index in (1, 2, 3)]
    for first, second, third in ((5e-5, 5e-5, 5e-5), (2e-4, 1e-5, 1e-4)):
        values = {f"joints.hinge{i}.clearance": c for i, c in enumerate((first, second, third), 1)}
        mechanism = study.mechanism.with_values(values)
        run = dc.simulate(mechanism, study.times, study.solver, outputs=latches)
        assert all(run[key][-1] and not run[key][0] for key in latches)
        errors.append(run.sensors["pointing"][-200:].mean() - (second - first - third) / 0.03)
    # What is left is the give of the pins and the latches, which is the same for any clearance.
    assert np.abs(errors).max() < 1.5e-4 and abs(errors[0] - errors[1]) < 1e-5


@pytest.mark.slow(quick_compilation=True)
def test_check_refuses_a_stop_without_a_place_on_a_loose_hinge():
    config = CONFIGS / "hinged_panel.toml"
    assert command("check", config).exit_code == 0
    stop = 'joints.hinge.stops.angle={ lower = 0, radius = "30 mm", contact = "steel" }'
    refused = command("check", config, "--set", stop)
    assert refused.exit_code == 2 and "stops.angle: needs a place" in refused.output


def test_an_animation_draws_forces_to_scale(tmp_path):
    mechanism = dc.load(CONFIGS / "worn_pin.toml", overrides={"joints.bush.wear.bins": 1}).mechanism
    run = dc.simulate(mechanism, [0.01, 0.02])
    figure = dc.plot.animation(mechanism, run, tmp_path / "run.gif")._fig
    assert "applied forces to 1000 N" in figure.get_supxlabel()
    arrows = {line.get_color(): np.diff(line.get_ydata()[:2]) for line in figure.axes[0].lines}
    assert arrows["tab:green"] < 0 and arrows["tab:purple"] == pytest.approx(-arrows["tab:green"])


@pytest.mark.slow
def test_the_wear_command_dates_the_limit(tmp_path):
    """The closed form reaches 0.15 mm after 1.174 million cycles, on 21 October."""
    out, picture = tmp_path / "wear.csv", tmp_path / "wear.png"
    outcome = command("wear", CONFIGS / "worn_pin.toml", "--out", out, "--plot", picture)
    assert outcome.exit_code == 0 and "2026-10-2" in outcome.stdout and picture.exists()
    coefficient = float(outcome.stdout.split("wear coefficient")[1].split()[0])
    assert coefficient == pytest.approx(8e-16, rel=0.02, abs=0)
    assert np.loadtxt(out, delimiter=",", skiprows=1)[-1, 2] == pytest.approx(1.5e-4, rel=0.01)


def inspections(folder, rows, usable=True):
    found = {"value": 7e-5, "interval": [6.8e-5, 7.2e-5], "usable": usable}
    (folder / "fit.json").write_text(json.dumps({"parameters": {"joints.bush.clearance": found}}))
    (folder / "pin.toml").write_text((CONFIGS / "worn_pin.toml").read_text("utf-8"), "utf-8")
    source = Config(folder / "pin.toml", {"wear.inspections": rows, "wear.since": "2026-01-01"})
    return wear_request(source, source.study().mechanism).arguments["inspections"]


def test_an_inspection_may_be_the_result_of_a_fit(tmp_path):
    (found,) = inspections(tmp_path, [{"date": "2026-01-11", "result": "fit.json"}])
    assert (found.cycles, found.clearance, found.margin) == pytest.approx((4e4, 7e-5, 2e-6))
    with pytest.raises(dc.InputError, match=r"inspections\.0\.result: the clearance in fit\.json"):
        inspections(tmp_path, [{"date": "2026-01-11", "result": "fit.json"}], usable=False)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"date": "01/02/2026", "clearance": 1e-4}, "date: expected a date such as 2026-03-01"),
        ({"date": "2025-01-01", "clearance": 1e-4}, "date: is before wear.since"),
        ({"clearance": 1e-4}, "either a date or a number of cycles"),
        ({"cycles": 5}, "either a clearance"),
        ({"cycles": 5, "clearance": "3 kg"}, "like 'm'"),
        ({"cycles": 5, "result": "pin.toml"}, "is not the result.json of a fit"),
        (3, "a table such as"),
    ],
)
def test_a_wrong_inspection_is_refused_with_its_key(tmp_path, row, message):
    with pytest.raises(dc.InputError, match=rf"pin\.toml: wear\.inspections\.0.*{message}"):
        inspections(tmp_path, [row])
