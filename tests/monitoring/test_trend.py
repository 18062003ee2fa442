"""`diffclear trend` and long records, from the files to the date."""

import datetime
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.cli.common import provenance
from diffclear.files.config import Config
from diffclear.files.trends import date_in_name, trend_request
from diffclear.monitoring import visits

DAMPING = "joints.pin.damping"
CONFIG = f"""
[bodies]
arm = {{ mass = "1 kg", inertia = "0.01 kg m^2" }}
[joints]
pin = {{ type = "revolute", child = "arm", stiffness = "1 N m/rad", damping = 0.5 }}
[forces.motor]
type = "joint_torque"
joint = "pin"
value = {{ signal = "sine", amplitude = "1 N m", frequency = "1 Hz" }}
[sensors]
rate = {{ type = "gyro", body = "arm" }}
[fit]
initial_state = "unknown"
[fit.parameters]
"{DAMPING}" = [0.2, 2.0]
"""


def run(*arguments, status=0):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("init", "press", ".")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("2026-03-05.csv", "2026-03-05"),
        ("2026-03.csv", "2026-03-01"),
        ("2026-03-press 2.csv", "2026-03-01"),
        ("2026-03-05_press12.csv", "2026-03-05"),
        ("20260305T0830.wav", "2026-03-05T08:30"),
        ("2026-03-05 08-30-15.csv", "2026-03-05T08:30:15"),
        ("2026-03-05_001.csv", "2026-03-05"),
        ("2026-13-05.csv", None),
        ("2026-03-051.csv", None),
        ("05-03-2026.csv", None),
        ("press 2026-03-05.csv", None),
    ],
)
def test_a_date_is_read_from_the_start_of_a_name(name, date):
    assert date_in_name(Path(name)) == (date and datetime.datetime.fromisoformat(date))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--limit", "joints.ram_pin.clearence=1 mm"], "Did you mean 'joints.ram_pin.clearance'"),
        (["--limit", "joints.ram_pin.clearance=1 kg"], "--limit joints.ram_pin.clearance: "),
        (["--limit", "0.25 mm"], "expected KEY=VALUE"),
        (["--set", "trend.limit=1"], "trend.limit: unknown key"),
        (
            ["--set", 'trend.records=[{file="a.csv", date="May"}]'],
            "records.0.date: expected a date",
        ),
        (["may.csv"], "may.csv: It has no date"),
        (["--out", "press.toml"], "cannot be made a folder"),
    ],
)
def test_a_wrong_request_is_refused(folder, arguments, message):
    assert message in run("trend", "press.toml", *arguments, status=2)


def test_the_report_takes_each_digest_from_the_reading_that_identified_its_record(folder):
    config = Config(Path("press.toml"))
    request = trend_request(config, config.study([], []), [], [])
    first = request.files[0]
    digest = hashlib.sha256(first.read_bytes()).hexdigest()
    first.unlink()
    rows = provenance(config, request.files, request.digests)
    assert rows["File 1"] == f"{first}, SHA-256 {digest}"


def test_without_any_readable_record_each_is_named(folder):
    Path("2026-01-01.csv").write_text("time,other\n0,1\n1,2\n")
    said = run("trend", "press.toml", "2026-01-01.csv", "2026-02-01.csv", status=1)
    assert "2026-01-01.csv: there is no column 'ram'" in said
    assert "2026-02-01.csv: cannot be read" in said


def shaken(damping, hertz, phase, seconds):
    """The steady response of a damped oscillator to a sine torque, in closed form."""
    times = np.arange(int(500 * seconds)) / 500
    omega = 2 * np.pi * hertz
    response = 1j * omega / (1 - 0.01 * omega**2 + 1j * omega * damping)
    rate = np.imag(response * np.exp(1j * (omega * times + phase)))
    noise = np.random.default_rng(int(1e3 * phase)).normal(0, 0.01, len(times))
    return pd.DataFrame({"time (s)": times, "rate (rad/s)": rate + noise})


@pytest.mark.slow(quick_compilation=True)
def test_a_long_record_is_sampled_and_its_fitted_model_keeps_the_records_clock(folder):
    Path("arm.toml").write_text(CONFIG)
    table = shaken(0.7, 1.07, 2.5, seconds=300)
    study = dc.load("arm.toml", table)
    result = dc.fit(study, progress=False)
    lower, upper = result.parameters[DAMPING].interval
    assert result.status == "ok" and lower < 0.7 < upper < 1.1 * lower
    assert [part.pace for part in result.excerpts] == pytest.approx([1.07] * 6, rel=1e-3)
    assert result.excerpts[0].span[0] < 50 and result.excerpts[-1].span[0] >= 250
    assert "motor ran at 1.07 Hz" in " ".join(result.findings)
    times = next(iter(result.curves.values())).recording.times
    again = dc.simulate(result.mechanism, times, start=times[0] - 3).sensors["rate"]
    recorded = np.interp(times, *table.T.to_numpy())
    assert np.std(again - recorded) < 0.012


@pytest.mark.slow(quick_compilation=True)
def test_a_trend_in_python_follows_a_value_that_is_no_play(folder):
    Path("arm.toml").write_text(CONFIG)
    study = dc.load("arm.toml")
    tables = {
        f"2026-01-{10 * k + 1:02}": shaken(0.6 + 0.05 * k, 1 - 0.02 * k, k, 9) for k in range(3)
    }
    recordings = {day: dc.read_recording(table, study.mechanism) for day, table in tables.items()}
    trend = dc.trend(study, recordings, {DAMPING: 0.8}, progress=False)
    earliest, latest = trend.limits[DAMPING].interval
    assert trend.changes[DAMPING].real and trend.limits[DAMPING].usable
    assert earliest < datetime.date(2026, 2, 10) < latest


@pytest.mark.slow
def test_the_press_reaches_its_limit_on_time_and_each_record_is_fitted_once(folder, monkeypatch):
    records = Path("data/press")
    (records / "2026-01-20.csv").write_bytes(bytes(range(256)) * 8)
    other = pd.read_csv(records / "2026-02-02.csv")
    other.iloc[:, 1] *= 1.4
    other.to_csv(records / "2025-12-01 another press.csv", index=False)
    shutil.copy(records / "2026-02-02.csv", records / "spare.csv")

    fitted, fit = [], visits._fitted

    def interrupted_at_the_third(excerpts, *rest, **options):
        fitted.append(excerpts.steadiest.recordings[0].source)
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return fit(excerpts, *rest, **options)

    monkeypatch.setattr(visits, "_fitted", interrupted_at_the_third)
    run("trend", "press.toml", status=130)
    said = run("trend", "press.toml")
    assert fitted == ["2026-01-05", "2026-02-02", "2026-03-09", "2026-03-09", "2026-04-06"]

    written = Path("press-trend/trend.json").read_text()
    trend = json.loads(written)
    assert {*trend["set_aside"]} == {"2026-01-20.csv", "2025-12-01 another press.csv", "spare.csv"}
    assert "does not look like this machine" in said
    forecast = trend["limits"]["joints.ram_pin.clearance"]
    assert (forecast["verdict"], forecast["usable"]) == ("within", True)
    assert (
        "2026-07-10"
        < forecast["interval"][0]
        <= "2026-07-24"
        <= forecast["interval"][1]
        < "2026-08-10"
    )
    assert [change["real"] for change in trend["changes"].values()] == [True, False]
    assert forecast["date"] in Path("press-trend/report.html").read_text()

    run("trend", "press.toml")
    assert len(fitted) == 5 and Path("press-trend/trend.json").read_text() == written


@pytest.mark.slow
def test_inspections_follow_archards_law(folder):
    run("init", "worn_pin", ".")
    run("trend", "worn_pin.toml")
    forecast = json.loads(Path("worn_pin-trend/trend.json").read_text())["limits"]
    (law, date, (earliest, latest)) = map(
        forecast["joints.bush.clearance"].get, ("law", "date", "interval")
    )
    # A straight line through these inspections would give the end of September.
    assert law == "archard" and "2026-10-05" < earliest < date < latest < "2026-11-08"
