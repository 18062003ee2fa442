"""Values that are known only roughly, on problems whose answer is known in closed form."""

import dataclasses
import json
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import MANIPULATOR, block, damped_oscillation
from typer.testing import CliRunner

import diffclear as dc
from diffclear import _progress
from diffclear.cli import app
from diffclear.identification.problem import Problem
from diffclear.identification.result import Estimate, Omission
from diffclear.identification.rig.rig import Rig
from diffclear.recordings.noise import clipping_limits, noise_level

TIMES = np.linspace(0, 5, 501)
STIFFNESS = "joints.rail.stiffness"
DAMPING = "joints.rail.damping"
MASS = "bodies.block.mass"


def noisy(signal, level=0.003):
    return dc.Recording(TIMES, {"x": signal + level * np.random.default_rng(0).normal(size=501)})


def oscillator(signal, parameters, **options):
    mechanism = block(stiffness=300.0, damping=1.5, initial={"position": 0.4})
    return dc.Study(mechanism, noisy(signal), parameters, **options)


@pytest.mark.slow(quick_compilation=True)
def test_a_tolerance_on_the_mass_becomes_the_same_tolerance_on_the_stiffness():
    """Only their ratio shows in a free oscillation."""
    bounds = {STIFFNESS: (100, 900), DAMPING: (0.5, 4)}
    signal = damped_oscillation(TIMES, 300, 1.5, 0.4)
    study = oscillator(
        signal, bounds, uncertain={"bodies.*.mass": "5 %", "bodies.*.inertia": "5 %"}, exact=True
    )
    result = dc.fit(study)
    assert result.status == "ok"
    # The tolerance is two standard deviations, and an interval is 1.96.
    expected = pytest.approx((300 - 0.98 * 15, 300 + 0.98 * 15), abs=0.05)
    assert result.parameters[STIFFNESS].interval == expected
    assert list(result.parameters) == list(bounds)
    assert result.uncertain[MASS].allowed == pytest.approx((1.9, 2.1))
    planned = study.mechanism.with_values({"sensors.x.noise": 0.003})
    plan = dc.plan(dataclasses.replace(study, mechanism=planned, times=TIMES))
    assert plan.parameters[STIFFNESS].interval == expected


def test_a_wrong_mass_that_leaves_no_residual_is_within_the_stiffness_s_interval():
    signal = damped_oscillation(TIMES, 300 / 1.03, 1.5 / 1.03, 0.4)  # The rig is 3 % heavier.
    result = dc.fit(oscillator(signal, {STIFFNESS: (100, 900), DAMPING: (0.3, 6)}))
    assert (result.status, result.findings) == ("ok", ())
    low, high = result.parameters[STIFFNESS].interval
    assert 275 < low < 300 < high < 310


def test_stated_tolerances_add_to_the_ordinary_ones_unless_the_model_is_exact():
    study = oscillator(np.cos(TIMES), {DAMPING: (0.3, 6)}, uncertain={MASS: "20 %"})
    priors = Problem(study).on(Rig.toleranced(study)).priors
    assert priors[MASS].upper == pytest.approx(2.4)
    assert STIFFNESS in priors
    exact = dataclasses.replace(study, exact=True)
    assert list(Problem(exact).on(Rig.toleranced(exact)).priors) == [MASS]


def test_a_wrong_stiffness_is_allowed_for_and_named_unless_the_user_forbids_it():
    study = oscillator(damped_oscillation(TIMES, 318, 1.5, 0.4), {DAMPING: (0.3, 6)})
    result = dc.fit(study)
    low, high = result.parameters[DAMPING].interval
    assert result.status == "ok"
    assert 1.35 < low < 1.5 < high < 1.65
    assert result.uncertain[STIFFNESS].value / result.uncertain[MASS].value == pytest.approx(
        159, rel=1e-3
    )
    strict = dc.fit(dataclasses.replace(study, uncertain={}))
    assert not strict.uncertain
    assert strict.sensors["x"].rms > 5 * strict.sensors["x"].noise
    assert np.ptp(strict.parameters[DAMPING].interval) > 1


def test_a_vibration_that_the_model_lacks_is_named_and_left_out_of_the_band():
    ringing = 0.2 * np.sin(2 * np.pi * 31 * TIMES) * np.exp(-0.3 * TIMES)
    signal = damped_oscillation(TIMES, 300, 1.5, 0.4) + ringing
    result = dc.fit(oscillator(signal, {DAMPING: (0.3, 6)}, uncertain={}))
    assert result.findings == ("x has a motion at 31 Hz that the model lacks.",)
    assert isinstance(result.findings[0], Omission)
    assert isinstance(pickle.loads(pickle.dumps(result.findings))[0], Omission)
    assert 5 < result.bands["x"] < 31
    assert result.parameters[DAMPING].usable
    assert result.values[DAMPING] == pytest.approx(1.5, rel=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [None, dc.MultipleShooting()])
def test_a_wrong_stiffness_is_allowed_for_from_an_unknown_start_too(estimator):
    signal = damped_oscillation(TIMES + 0.3, 318, 1.5, 0.4)
    start = {"joints.rail.initial.position": (-0.5, 0.5), "joints.rail.initial.velocity": (-5, 5)}
    study = oscillator(signal, {DAMPING: (0.3, 6), **start}, initial_state="unknown")
    result = dc.fit(study, estimator=estimator)
    low, high = result.parameters[DAMPING].interval
    assert result.status == "ok"
    assert 1.3 < low < 1.5 < high < 1.7


def test_a_fit_that_runs_out_of_time_returns_its_best_as_doubtful(tmp_path):
    result = dc.fit(oscillator(np.cos(TIMES), {DAMPING: (0.3, 6)}), time_limit=1e-6)
    assert [warning.code for warning in result.warnings] == ["time_limit"]
    assert (result.status, result.parameters[DAMPING].usable) == ("doubtful", False)
    assert result.values[DAMPING] == pytest.approx(1.5)  # No stage ended, so this is the model's.
    assert result.parameters[DAMPING].interval is None
    dc.write_report(result, tmp_path / "report.html")
    assert "time limit" in (tmp_path / "report.html").read_text("utf-8")


def test_without_a_terminal_progress_comes_as_lines(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_LINE_SECONDS", 0.0)
    study = oscillator(damped_oscillation(TIMES, 300, 1.5, 0.4), {DAMPING: (0.3, 6)})
    dc.fit(study, progress=False)
    assert capsys.readouterr().err == ""
    dc.fit(study)
    assert " s  scanning\n" in capsys.readouterr().err


def priors(**uncertain):
    overrides = {f"fit.uncertain.{key}": value for key, value in uncertain.items()}
    return dc.load(MANIPULATOR, [], overrides=overrides).priors()


def test_a_config_takes_shares_ratios_and_ranges_with_wildcards():
    by_key = priors(
        **{
            "bodies.arm1.mass": "10 %",
            "bodies.*.mass": "5 %",
            "joints.*.contact.stiffness": {"factor": 10},
            "joints.*.clearance": "5 %",
            "sensors.*.bias": ["-1 deg/s", "1 deg/s"],
            "sensors.arm2_rate.gain": "2 %",
        }
    )
    ranges = {key: (prior.lower, prior.upper) for key, prior in by_key.items()}
    assert ranges.pop("bodies.base.mass") == pytest.approx((1140, 1260))
    assert ranges.pop("bodies.arm1.mass") == pytest.approx((0.9 * 2.513, 1.1 * 2.513))
    assert ranges.pop("joints.elbow.contact.stiffness") == pytest.approx((1e8, 1e10))
    assert ranges.pop("sensors.arm1_rate.bias") == pytest.approx((-np.pi / 180, np.pi / 180))
    assert ranges.pop("sensors.arm2_rate.gain") == pytest.approx((0.98, 1.02))
    assert set(ranges) == {"bodies.arm2.mass", "sensors.arm2_rate.bias"}  # The clearance is fitted.


def test_dotted_keys_need_no_quotes_and_false_allows_nothing(tmp_path):
    config = tmp_path / "arm.toml"
    config.write_text(MANIPULATOR.read_text() + "[fit.uncertain]\nbodies.arm1.mass.factor = 2\n")
    assert dc.load(config, []).priors()["bodies.arm1.mass"].upper == pytest.approx(5.026)
    assert dc.load(MANIPULATOR, []).uncertain is None
    assert dc.load(MANIPULATOR, [], overrides={"fit.uncertain": False}).uncertain == {}


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("bodies.*.mas", "5 %", "Did you mean"),
        ("bodies.*.mass", 0.05, 'such as "5 %"'),
        ("bodies.*.mass", "150 %", "factor"),
        ("bodies.*.mass", {"factor": 0.5}, "above 1"),
        ("bodies.arm1.mass", [3, 2], "must be below"),
        ("bodies.arm1.mass", [-1, 2], "not valid"),
        ("bodies.arm1.mass", ["1 m", "2 m"], "wrong kind of unit"),
        ("sensors.arm1_rate.bias", "5 %", "Give a range"),
    ],
)
def test_a_bad_tolerance_names_its_key_and_the_cure(key, value, words):
    with pytest.raises(dc.InputError, match=words) as error:
        priors(**{key: value})
    assert (error.value.file, error.value.key.removesuffix(".factor")) == (
        MANIPULATOR,
        f"fit.uncertain.{key}",
    )


@pytest.mark.parametrize(
    "option", [{"time_limit": 0}, {"time_limit": "1 min"}, {"estimator": "fast"}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(dc.InputError, match=next(iter(option))):
        dc.fit(oscillator(np.cos(TIMES), {DAMPING: (0.3, 6)}), **option)


@pytest.mark.slow
def test_the_command_writes_each_verdict_and_a_config_with_the_values_that_it_allowed(tmp_path):
    config = tmp_path / "block.toml"
    data = tmp_path / "run.csv"
    config.write_text(
        "bodies.block = { mass = 2, inertia = 1 }\n"
        'sensors.x = { type = "encoder", joint = "rail" }\n'
        '[joints.rail]\ntype = "prismatic"\nchild = "block"\nstiffness = 300\ndamping = 1.5\n'
        f'initial.position = 0.4\n[fit.parameters]\n"{DAMPING}" = [0.3, 6]\n'
    )
    signal = noisy(damped_oscillation(TIMES, 318, 1.5, 0.4)).signals["x"]
    np.savetxt(data, np.c_[TIMES, signal], delimiter=",", header="t,x", comments="")
    outcome = CliRunner().invoke(
        app, ["fit", str(config), "--data", str(data), "--out", str(tmp_path)]
    )
    assert "Allowed for, as known only roughly" in outcome.stdout
    stored = json.loads((tmp_path / "result.json").read_text())
    assert stored["parameters"][DAMPING]["usable"] is True
    fitted = dc.load(tmp_path / "fitted.toml").mechanism
    assert fitted.values()[MASS] == stored["uncertain"][MASS]["value"]
    assert np.std(dc.simulate(fitted, TIMES).sensors["x"] - signal) == pytest.approx(0.003, rel=0.1)


def test_an_estimate_keeps_its_verdict_however_it_is_copied():
    estimate = Estimate(1.0, "m", (0.9, 1.1), usable=False)
    assert not jax.tree.map(lambda leaf: leaf, estimate).usable
    assert not pickle.loads(pickle.dumps(estimate)).usable
    assert estimate != estimate._replace(usable=True)


@given(st.floats(1e-6, 1e-2), st.floats(-10, 10))
def test_an_encoder_that_mostly_rests_has_the_noise_of_its_step(step, offset):
    motion = 300 * step * np.clip(np.sin(np.linspace(0, 20, 4000)), -0.3, 0.3)
    assert noise_level(offset + step * np.round(motion / step)) == pytest.approx(
        step / 12**0.5, rel=1e-3
    )


def test_a_smooth_signal_is_taken_for_neither_quantised_nor_clipped():
    signal = np.sin(7 * TIMES) + 1e-4 * np.random.default_rng(0).normal(size=501)
    assert noise_level(signal) == pytest.approx(1e-4, rel=0.15)
    assert noise_level(TIMES) < 1e-12
    assert list(clipping_limits(signal)) == [-np.inf, np.inf]
    assert list(clipping_limits(np.minimum(signal, 0.99))) == [-np.inf, 0.99]
