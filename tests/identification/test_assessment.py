"""The assessment, on residuals and Jacobians that are given outright."""

import numpy as np
import pytest

from diffclear.identification.assessment import Linearized, assess, linear_evidence
from diffclear.identification.parameters import PriorRows
from diffclear.identification.tiles import Tiling, Weighing


@pytest.mark.parametrize(("slope", "is_determined"), [(100.0, True), (np.nan, False)])
def test_a_jacobian_that_failed_determines_nothing(slope, is_determined):
    tiling = Tiling([256], [0])
    residuals = tiling.coefficients([np.random.default_rng(0).normal(size=256)])
    weighing = Weighing.of(tiling, residuals, np.ones(1), is_exact=True)
    fitted = Linearized(residuals, np.full((len(residuals), 1), slope))
    prior = PriorRows(centre=np.full(1, 0.5), weights=np.zeros(1))
    evidence = linear_evidence(weighing, 50 + residuals, fitted, fitted, prior, sensors=1)
    assert assess(prior.centre, prior, evidence).determined[0] == is_determined
    assert evidence.is_checked == np.isfinite(slope)
