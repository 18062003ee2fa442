"""A newcomer's slips at the public entries get a message that says what is accepted."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray
from models import MANIPULATOR, ROOT, block
from scipy import stats

import diffclear as dc

TIMES = np.linspace(0, 1, 3)
MODEL = block(stiffness=50.0)
STUDY = dc.Study(MODEL, times=TIMES)
VALUES = {"joints.rail.stiffness": [10.0]}
DATA = ROOT / "configs" / "data" / "manipulator-gyros.csv"


def run():
    return dc.simulate(MODEL, TIMES)


def drop(**changed):
    given = {"mass_matrix": [[1.0]], "position": [1.0], "velocity": [0.0], "times": TIMES}
    functions = {"forces": lambda t, q, u: -jnp.ones(1), "gaps": lambda t, q: q}
    return dc.moreau(**given | functions | changed)


def sweep(**options):
    return dc.sweep(MODEL, VALUES, TIMES, **options)


SLIPS = [
    (lambda: dc.simulate(STUDY, TIMES), "mechanism: expected a Mechanism.*not a Study"),
    (lambda: dc.simulate(MANIPULATOR, TIMES), r"load\(path\).mechanism, not the path"),
    (lambda: dc.simulate(dc.Mechanism, TIMES), "not the class Mechanism"),
    (lambda: dc.simulate(MODEL, "1 s"), "times: expected a list .*not the text '1 s'"),
    (lambda: dc.simulate(MODEL, None), "times: .* a list of one or more times"),
    (lambda: dc.simulate(MODEL, 2.0), "times: .*np.linspace"),
    (lambda: dc.simulate(MODEL, {"duration": 1}), "times: expected a list .*not the dict"),
    (lambda: dc.simulate(MODEL, [[0], [1, 2]]), "times: expected a list"),
    (lambda: dc.simulate(MODEL, TIMES, {"tolerance": 1e-6}), "solver: expected a Solver"),
    (lambda: dc.simulate(MODEL, TIMES, {}), "solver: expected a Solver"),
    (lambda: dc.simulate(MODEL, TIMES, "tsit5"), "solver: expected a Solver"),
    (lambda: dc.simulate(MODEL, TIMES, dc.Solver), r"calling it: Solver\(...\)"),
    (lambda: dc.simulate(MODEL, TIMES, start="0 s"), "start: expected a number"),
    (lambda: dc.simulate(MODEL, TIMES, start=None), "start: expected one number"),
    (lambda: dc.simulate(MODEL, TIMES, start=TIMES), "start: expected one number"),
    (lambda: dc.simulate(MODEL, TIMES, outputs=True), "outputs: expected a list of keys"),
    (lambda: run()[0], "expected the key of one output.*not 0"),
    (lambda: run()[["joints.rail.position"]], "expected the key of one output.*not the list"),
    (lambda: run()["joints.rail.position", 0], "expected the key of one output"),
    (lambda: tuple(run()), "expected the key of one output"),
    (lambda: run()["x"], r"Write run.sensors\['x'\]"),
    (lambda: dc.sweep(STUDY, VALUES, TIMES), "mechanism: expected a Mechanism.*not a Study"),
    (lambda: dc.sweep(MODEL, TIMES, VALUES), "parameters: expected keys .*not an array"),
    (lambda: dc.sweep(MODEL, list(VALUES), TIMES), "parameters: expected keys .*not the list"),
    (lambda: dc.sweep(MODEL, {0: [1.0]}, TIMES), "parameters: expected keys"),
    (lambda: dc.sweep(MODEL, VALUES, "1 s"), "times: expected a list"),
    (lambda: sweep(solver={"tolerance": 1e-6}), "solver: expected a Solver"),
    (lambda: sweep(start="0 s"), "start: expected a number"),
    (lambda: sweep(seed=STUDY), "seed: expected a whole number from 0 up, not a Study"),
    (
        lambda: dc.sweep(MODEL, dict.fromkeys(VALUES, stats.loguniform), TIMES, samples=3),
        "stiffness: expected a distribution with its parameters",
    ),
    (lambda: sweep(out=True), "out: expected a path"),
    (lambda: sweep(summaries=True), "summaries: expected text"),
    (lambda: sweep(device=0), "device: expected text"),
    (lambda: dc.load(None), "path: expected the path of a config.*not None"),
    (lambda: dc.load({"bodies": {}}), "path: expected the path of a config"),
    (lambda: dc.load(MANIPULATOR, np.zeros((3, 2))), "data: expected a file's name, a DataFrame"),
    (lambda: dc.load(MANIPULATOR, validation=0.3), "validation: expected a file's name"),
    (lambda: dc.load(MANIPULATOR, overrides=["gravity=1"]), "overrides: expected keys with"),
    (lambda: dc.load(MANIPULATOR, overrides={1: 2}), "overrides: expected keys with"),
    (lambda: dc.load(MANIPULATOR, overrides={"gravity": None}), "gravity: expected"),
    (lambda: dc.load(MANIPULATOR, overrides={"solver": dc.Solver()}), "solver: expected"),
    (lambda: dc.read_recording(DATA, STUDY), "mechanism: expected a Mechanism.*not a Study"),
    (lambda: dc.read_recording(None, MODEL), "source: expected a file's name"),
    (lambda: dc.read_recording(DATA, MODEL, columns=["x"]), "columns: expected sensors and"),
    (lambda: dc.read_table([DATA]), "source: expected a file's path or a DataFrame"),
    (lambda: dc.read_table(DATA, sheet=0), "sheet: expected the name of a sheet"),
    (lambda: dc.Recording(DATA, {}), "times: expected a list of times.*not the path"),
    (lambda: dc.Recording({"x": TIMES}, TIMES), "times: expected a list of times"),
    (lambda: dc.Recording(TIMES, [TIMES]), "signals: expected arrays by name"),
    (lambda: dc.Recording(TIMES, TIMES), "signals: expected arrays by name.*not an array"),
    (lambda: dc.Recording(TIMES, pd.Series(TIMES)), "signals: expected arrays by name"),
    (lambda: dc.Recording(TIMES, {"x": "CH1"}), "x: expected an array of numbers"),
    (lambda: dc.Recording(TIMES, {}, inputs=None), "inputs: expected arrays by name"),
    (lambda: dc.Recording(TIMES, {}, start="0 s"), "start: expected a number"),
    (lambda: dc.Recording(TIMES, {}, {"u": TIMES}), "name: expected text"),
    (lambda: dc.SingleShooting(runs="4"), "runs: expected a whole number"),
    (lambda: dc.MultipleShooting(runs=2.5), "runs: expected a whole number"),
    (lambda: dc.SyntheticLikelihood(runs=-1), "runs: "),
    (lambda: dc.plan(MANIPULATOR), "study: expected a Study.*not the path"),
    (lambda: dc.plan(MODEL), "study: expected a Study.*not a Mechanism"),
    (lambda: dc.compare([STUDY, STUDY]), "studies: expected studies by name.*not the list"),
    (lambda: dc.compare({"a": STUDY, "b": MODEL}), "studies.b: expected a Study"),
    (lambda: dc.compare({"a": STUDY, "b": STUDY}, "30 %"), "holdout: must be a share"),
    (lambda: dc.compare({"a": STUDY, "b": STUDY}, sed=1), "sed: .*Did you mean 'seed'"),
    (lambda: dc.write_report(STUDY, "report.html"), "result: expected a FitResult"),
    (lambda: dc.write_report("report.html", None), "result: expected a FitResult"),
    (lambda: dc.plot.signals(run()), "result: expected a FitResult.*not a Run"),
    (lambda: dc.plot.spectra(STUDY), "result: expected a FitResult"),
    (lambda: dc.plot.correlations({}), "result: expected a FitResult"),
    (lambda: dc.plot.convergence("result.json"), "result: expected a FitResult"),
    (lambda: dc.plot.orbits(None), "result: expected a FitResult"),
    (lambda: dc.plot.run(run(), MODEL), "mechanism: expected a Mechanism.*not a Run"),
    (lambda: dc.plot.run(MODEL, TIMES), "run: expected a Run"),
    (lambda: dc.plot.run(MODEL, run(), [0]), "keys: expected a name or a list"),
    (lambda: dc.plot.mechanism(STUDY), "mechanism: expected a Mechanism"),
    (lambda: dc.plot.mechanism(MODEL, "arm.png"), "run: expected a Run"),
    (lambda: dc.plot.mechanism(MODEL, run(), magnify="10"), "magnify: expected a number"),
    (lambda: dc.plot.mechanism(MODEL, replace(run(), outputs={})), "run: has no outputs to draw"),
    (lambda: dc.plot.animation(MODEL, "run.gif"), "run: expected a Run"),
    (lambda: dc.plot.animation(MODEL, run(), True), "path: expected a path"),
    (lambda: dc.plot.sweep("sweep.nc"), "table: expected the Dataset.*open_dataset"),
    (lambda: dc.plot.sweep(xarray.Dataset()), "table: lacks the variable 'ok'"),
    (lambda: drop(mass_matrix="identity"), "mass_matrix: expected an array of numbers"),
    (lambda: drop(mass_matrix=lambda t, q: q), r"of \(position\), not one of \(t, q\)"),
    (lambda: drop(forces=[-9.81]), r"forces: expected a function of \(time, position, velocity\)"),
    (lambda: drop(forces=lambda q, u: q), r"forces: .*velocity\), not one of \(q, u\)"),
    (lambda: drop(forces=lambda t, q, u: None), "forces: expected an array"),
    (lambda: drop(gaps=lambda q: q), r"gaps: expected a function of \(time, position\)"),
    (lambda: drop(position={"y": 1.0}), "position: expected an array of numbers"),
    (lambda: drop(times="1 s"), "times: expected an array of numbers"),
    (lambda: drop(solver={"step": 1e-3}), "solver: expected a Solver"),
    (lambda: drop(friction=0.3), "friction: expected a Coulomb, or a list of them, not 0.3"),
    (lambda: drop(friction=dc.TanhFriction(dynamic=0.3)), "friction: .*not a TanhFriction"),
    (
        lambda: drop(friction=dc.Coulomb(slip=lambda u: u, coefficient=0.3, gap=0)),
        r"friction\[0\].slip: expected a function of \(time, position, velocity\)",
    ),
    (lambda: drop(start="0 s"), "start: expected a number"),
]


@pytest.mark.parametrize(("slip", "message"), SLIPS, ids=range(len(SLIPS)))
def test_a_wrong_type_is_told_what_is_accepted(slip, message):
    with pytest.raises(dc.InputError, match=message) as caught:
        slip()
    assert len(str(caught.value)) < 300


def test_what_only_behaves_like_the_right_type_is_still_accepted():
    assert list(dc.Recording(range(3), pd.DataFrame({"x": TIMES})).signals) == ["x"]
    assert dc.SingleShooting(runs=np.int64(3)).runs == 3
