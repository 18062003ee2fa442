"""Sensors' noise and quantisation, in single runs, in sweeps and on the command line."""

import dataclasses

import jax
import numpy as np
import pytest
import xarray
from models import ROOT, block
from scipy import stats
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app
from diffclear.sweeps import runner, workers
from diffclear.sweeps.ledger import Ledger

TIMES = np.linspace(0, 1, 4001)
SPEED = "joints.rail.speed"
NOISE = 1e-3
STEP = 2e-4
EXACT = 0.1 * TIMES
FIELDS = {
    "a": {"noise": NOISE},
    "ok": {"noise": NOISE},  # A sweep keeps this one as `sensors.ok`.
    "stepped": {"resolution": STEP},
    "both": {"noise": NOISE, "resolution": STEP},
    "perfect": {},
}
PLAIN = block(speed=0.1)  # Noise is added after the solve, so the simplest motion serves.
SLIDER = dataclasses.replace(
    PLAIN, sensors={name: dc.Encoder(joint="rail", **fields) for name, fields in FIELDS.items()}
)
VALUES = {SPEED: np.linspace(0.05, 0.15, 12)}
CONFIG = """
[bodies.block]
mass = 2
inertia = 1
[joints.rail]
type = "prismatic"
child = "block"
speed = 0.1
[sensors.a]
measures = "joints.rail.position"
noise = "1 mm"
resolution = "200 um"
[simulate]
duration = 1
rate = 4000
[sweep.parameters]
"joints.rail.speed" = [0.1, 0.1]
"""


def sensors(seed, mechanism=SLIDER):
    return dc.simulate(mechanism, TIMES, noise_seed=seed).sensors


def assert_white(errors, deviation=NOISE):
    """Each row is Gaussian, and correlated neither with another row nor with its own past."""
    errors = np.atleast_2d(errors) / np.reshape(deviation, (-1, 1))
    assert all(stats.kstest(row, "norm").pvalue > 1e-4 for row in errors)
    assert errors.std(axis=1) == pytest.approx(1, abs=0.05)
    pairs = np.corrcoef(np.vstack([errors[:, 1:], errors[:, :-1]]))
    assert np.abs(pairs - np.eye(len(pairs))).max() < 4.5 / np.sqrt(errors.shape[1])


def assert_on_levels(signal, step=STEP):
    np.testing.assert_allclose(signal / step, np.round(signal / step), rtol=0, atol=1e-9)


def test_each_sensor_and_each_seed_gets_its_own_white_noise():
    assert_white([sensors(seed)[name] - EXACT for seed in (0, 1) for name in ("a", "ok")])


def test_a_signal_is_rounded_to_the_nearest_level_after_its_noise_is_added():
    found = sensors(0)
    assert_on_levels(found["stepped"])
    assert np.abs(found["stepped"] - EXACT).max() == pytest.approx(STEP / 2, rel=0.01)
    assert_on_levels(found["both"])
    assert_white(found["both"] - EXACT, np.sqrt(NOISE**2 + STEP**2 / 12))


def test_only_a_seed_adds_noise_and_only_to_the_sensors_that_have_it():
    clean, noisy = (dc.simulate(SLIDER, TIMES, noise_seed=seed) for seed in (None, 0))
    assert list(noisy.sensors) == list(FIELDS)
    for signal in (
        *clean.sensors.values(),
        noisy.sensors["perfect"],
        noisy["joints.rail.position"],
    ):
        np.testing.assert_array_equal(signal, clean["joints.rail.position"])


def test_a_number_and_its_keys_give_the_same_noise_under_jit_and_vmap():
    first = sensors(7)["a"]
    for seed in (7, np.int32(7), np.array(7), jax.random.key(7), jax.random.PRNGKey(7)):
        np.testing.assert_array_equal(sensors(seed)["a"], first)
    seeds = np.array([6, 7], np.int32)
    numbers, keys = jax.jit(
        jax.vmap(lambda seed: (sensors(seed)["a"], sensors(jax.random.key(seed))["a"]))
    )(seeds)
    np.testing.assert_allclose([numbers[1], keys[1]], [first, first], rtol=0, atol=1e-12)
    assert_white(numbers - EXACT[None])


def test_removing_a_sensor_leaves_the_noise_of_another_alone():
    alone = dataclasses.replace(SLIDER, sensors={"ok": SLIDER.sensors["ok"]})
    np.testing.assert_allclose(sensors(3, alone)["ok"], sensors(3)["ok"], rtol=0, atol=1e-12)


def test_derivatives_pass_straight_through_the_rounding():
    def read(speed):
        return sensors(0, SLIDER.with_values({SPEED: speed}))["both"]

    np.testing.assert_allclose(jax.jacfwd(read)(0.1), TIMES, rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", [True, -1, 1.5, "7", 2**63, np.arange(3), np.array(0.5)], ids=str)
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(dc.InputError, match=r"^noise_seed: (expected|must)"):
        sensors(seed)
    with pytest.raises(dc.InputError, match=r"^noise_seed: (expected|must)"):
        dc.sweep(SLIDER, VALUES, TIMES, noise_seed=seed)


def test_a_seed_that_could_add_nothing_is_refused():
    with pytest.raises(dc.InputError, match=r"noise_seed: has no effect.*sensors\.x\.noise"):
        sensors(0, PLAIN)
    with pytest.raises(dc.InputError, match=r"noise_seed: has no effect.*sensors\.x\.noise"):
        dc.sweep(PLAIN, VALUES, TIMES, noise_seed=0)
    with pytest.raises(dc.InputError, match="noise_seed: has no effect without trajectories"):
        dc.sweep(SLIDER, VALUES, TIMES, noise_seed=0, trajectories=False)


@pytest.fixture(scope="module")
def table():
    return dc.sweep(SLIDER, VALUES, TIMES, noise_seed=5)


def test_each_run_of_a_sweep_has_its_own_noise_which_simulate_can_repeat(table):
    assert_white(np.vstack([table[name] - table["perfect"] for name in ("a", "sensors.ok")]))
    assert_on_levels(table["both"].values)
    key = jax.random.fold_in(jax.random.key(5), 9)
    again = sensors(key, SLIDER.with_values({SPEED: VALUES[SPEED][9]}))
    np.testing.assert_allclose(table["a"][9], again["a"], rtol=0, atol=1e-12)


def test_a_sweeps_noise_does_not_depend_on_its_batches_or_threads(table, monkeypatch):
    monkeypatch.setattr(runner, "cpu_batch_size", lambda *_: 5)
    monkeypatch.setattr(workers, "core_count", lambda: 3)
    batched = dc.sweep(SLIDER, VALUES, TIMES, noise_seed=5)
    noise, expected = (runs["a"] - runs["perfect"] for runs in (batched, table))
    np.testing.assert_allclose(noise, expected, rtol=0, atol=1e-16)


def test_a_sweep_resumes_with_its_own_seed_only_and_records_it(table, tmp_path, monkeypatch):
    record = Ledger.record
    out = tmp_path / "noisy.nc"

    def stop(ledger, runs, values):
        record(ledger, runs, values)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "record", stop)
        dc.sweep(SLIDER, VALUES, TIMES, noise_seed=5, out=out)
    for other in (None, 6):
        with pytest.raises(dc.InputError, match="part of a different sweep"):
            dc.sweep(SLIDER, VALUES, TIMES, noise_seed=other, out=out)
    resumed = dc.sweep(SLIDER, VALUES, TIMES, noise_seed=5, out=out)
    np.testing.assert_allclose(resumed["a"], table["a"], rtol=0, atol=1e-12)
    assert xarray.load_dataset(out).attrs["noise_seed"] == 5


def test_the_noise_itself_can_be_swept_and_spares_outputs_summaries_and_failures():
    values = {"sensors.x.noise": [1e-3, -1.0, 0.5], SPEED: [0.1, 0.1]}
    options = {"outputs": ["joints.rail.position"], "summaries": ["peaks"], "noise_seed": 0}
    with pytest.warns(UserWarning, match="2 of 6 runs failed"):
        table = dc.sweep(PLAIN, values, TIMES, **options)
    ok = table["ok"]
    labels = table["sensors.x.noise"].broadcast_like(ok).values[ok]
    assert list(labels) == [1e-3, 1e-3, 0.5, 0.5]
    assert_white(table["x"].values[ok] - EXACT[None], labels)
    assert np.isnan(table["x"].values[~ok]).all()
    assert np.abs(table["joints.rail.position"].values[ok] - EXACT).max() < 1e-6
    assert table["x.peak"].values[ok] == pytest.approx(0.1)


def test_the_commands_take_the_seed_from_a_flag_or_else_the_config(tmp_path):
    config = tmp_path / "slider.toml"
    config.write_text(CONFIG)

    def invoke(command, *options):
        out = tmp_path / f"{command}.out"
        result = CliRunner().invoke(app, [command, str(config), "--out", str(out), *options])
        assert result.exit_code == 0, result.output
        if command == "sweep":
            return xarray.load_dataset(out)["a"].values
        return dc.read_table(out)["a"].to_numpy()[None]

    for command in ("simulate", "sweep"):
        assert np.abs(invoke(command) - EXACT).max() < 1e-6
        configured = invoke(command, "--set", f"{command}.noise_seed=0")
        flagged = invoke(command, "--set", f"{command}.noise_seed=1", "--noise-seed", "0")
        np.testing.assert_array_equal(flagged, configured)
        assert_white(flagged - EXACT)
        assert_on_levels(flagged)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate --noise-seed 0", "--noise-seed: has no effect"),
        ("simulate --set simulate.noise_seed=0", "simulate.noise_seed: has no effect"),
        ("simulate --set simulate.noise_seed=true", "simulate.noise_seed: expected a whole"),
        ("sweep --noise-seed 0", "--noise-seed: has no effect"),
        ("sweep --set sweep.noise_seed=0", "sweep.noise_seed: has no effect"),
        ("simulate --set sensors.a.resolution=1deg", "sensors.a.resolution: "),
        ("simulate --set sensors.a.resolution=0", "resolution: must be greater than 0"),
    ],
)
def test_the_commands_name_the_flag_or_key_at_fault(arguments, message, tmp_path):
    config = tmp_path / "slider.toml"
    config.write_text(CONFIG.replace('noise = "1 mm"\nresolution = "200 um"\n', ""))
    result = CliRunner().invoke(app, [*arguments.split(), str(config), "--out", f"{tmp_path}/out"])
    assert result.exit_code == 2
    assert message in result.output


@pytest.mark.slow
def test_a_six_axis_arm_gets_noise_on_each_drive():
    study = dc.load(ROOT / "configs" / "six_axis.toml")
    times = study.recordings[0].times
    names = study.mechanism.sensors
    arm = study.mechanism.with_values({f"sensors.{name}.noise": 0.2 for name in names})
    clean, noisy = (dc.simulate(arm, times, outputs=(), noise_seed=seed) for seed in (None, 0))
    assert_white([noisy.sensors[name] - clean.sensors[name] for name in names], 0.2)


def test_a_fit_s_noise_counts_the_rounding_of_a_coarse_sensor():
    shaken = dc.Prismatic(child="block", motion=dc.Sine(amplitude=1.0, frequency=0.37))
    mechanism = dc.Mechanism(
        bodies={"block": dc.Body(mass=1.0, inertia=1.0)},
        joints={"rail": shaken},
        sensors={"travel": dc.Encoder(joint="rail", noise=0.005, resolution=0.04)},
    )
    times = np.linspace(0, 10, 4000)
    read = dc.simulate(mechanism, times, outputs=(), noise_seed=0).sensors
    study = dc.Study(mechanism, dc.Recording(times, read), {"bodies.block.mass": (0.5, 2.0)})
    error = np.std(np.asarray(read["travel"]) - np.sin(2 * np.pi * 0.37 * times))
    assert dc.Objective(study).noise["travel"] == pytest.approx(error, rel=0.05)
