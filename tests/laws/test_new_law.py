"""A contact law with a field of its own is fitted, allowed for and reported like any other."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT

import diffclear as dc
from diffclear._fields import Number, Real
from diffclear.identification.rig.rig import Rig

LAW = "joints.guide.stops.position.contact"
DEPTH, RESTITUTION = f"{LAW}.yield_depth", f"{LAW}.restitution"
CONFIG = (ROOT / "configs" / "drop_test.toml").read_text("utf-8").partition("[fit.parameters]")[0]


def yielding(hertz, yield_depth):
    """Hertz's force, which grows only linearly well beyond `yield_depth`."""
    return lambda depth: hertz(depth) / jnp.sqrt(1 + jnp.maximum(depth, 0.0) / yield_depth)


class Declared(dc.Hertz):
    kind = "test_declared"

    yield_depth: Real = Number("m", above=0).field(tolerance_factor=2.0)

    def elastic_law(self, curvature):
        return yielding(super().elastic_law(curvature), self.yield_depth)


class Own(dc.Hertz):
    kind = "test_own"

    yield_depth: float = eqx.field(metadata={"unit": "m", "tolerance_factor": 2})

    def elastic_law(self, curvature):
        return yielding(super().elastic_law(curvature), self.yield_depth)


@pytest.fixture(params=[Declared, Own])
def study(request, tmp_path):
    """The drop test on a pad with the law, and a simulated recording of it."""
    law = f'law = "{request.param.kind}", yield_depth = "0.05 mm"'
    (tmp_path / "drop.toml").write_text(CONFIG.replace('law = "hertz"', law), "utf-8")
    drawn = dc.load(tmp_path / "drop.toml")
    rig = drawn.mechanism.with_values({DEPTH: 4e-5})
    run = dc.simulate(rig, drawn.times, outputs=(), noise_seed=0)
    return dataclasses.replace(drawn, recordings=[dc.Recording(run.times, run.sensors)])


def priors_with(law):
    mechanism = dc.load(ROOT / "configs" / "drop_test.toml").mechanism.with_values({LAW: law})
    times = np.linspace(0, 1, 50)
    study = dc.Study(mechanism, [dc.Recording(times, {"shock": np.sin(9 * times)})])
    return {key: prior[:3] for key, prior in Rig.toleranced(study).priors.items()}


@pytest.mark.parametrize("kind", [Declared, Own])
def test_its_field_has_the_tolerance_that_it_declares_beside_those_that_it_inherits(kind):
    priors = priors_with(kind(stiffness=5e9, restitution=0.6, yield_depth=4e-5))
    assert priors.pop(DEPTH) == pytest.approx((2e-5, 4e-5, 8e-5))
    assert priors == priors_with(dc.Hertz(stiffness=5e9, restitution=0.6))


def test_a_field_that_declares_no_tolerance_has_that_of_a_built_in_namesake_or_none():
    class Linear(dc.AbstractContact):
        stiffness: float
        knee: float
        damping: float = eqx.field(metadata={"tolerance_factor": None})

        def bind(self, curvature):
            return lambda penetration, rate, impact_speed: self.stiffness * penetration

    priors = priors_with(Linear(stiffness=1e6, knee=1e-4, damping=1.0))
    assert [key for key in priors if key.startswith(LAW)] == [f"{LAW}.stiffness"]
    assert priors[f"{LAW}.stiffness"] == pytest.approx((1e5, 1e6, 1e7))


def test_a_tolerance_that_is_no_factor_is_refused():
    class Share(Own):
        yield_depth: float = eqx.field(metadata={"tolerance_factor": 0.05})

    with pytest.raises(dc.InputError, match=r"Share\.yield_depth.*must be above 1"):
        priors_with(Share(stiffness=5e9, restitution=0.6, yield_depth=4e-5))


def report_of(result, folder):
    dc.write_report(result, folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_its_field_is_fitted_and_reported_in_the_unit_of_the_config(study, tmp_path):
    result = dc.fit(dataclasses.replace(study, parameters={DEPTH: (1e-5, 2e-4)}, exact=True))
    low, high = result.parameters[DEPTH].interval
    assert 3.9e-5 < low < 4e-5 < high < 4.1e-5
    assert result.units[DEPTH].symbol == "mm"
    assert "yield_depth" in report_of(result, tmp_path)


@pytest.mark.slow
def test_its_field_is_allowed_for_in_a_fit_of_another(study, tmp_path):
    result = dc.fit(dataclasses.replace(study, parameters={RESTITUTION: (0.3, 0.9)}))
    assert result.values[RESTITUTION] == pytest.approx(0.6, abs=0.02)
    assert result.uncertain[DEPTH].allowed == pytest.approx((2.5e-5, 1e-4))
    assert "yield_depth" in report_of(result, tmp_path)
