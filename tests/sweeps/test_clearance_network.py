"""The quick version of the experiment in which a network learns the clearance from a sweep."""

import runpy

import numpy as np
import pytest
from models import ROOT


@pytest.mark.slow
def test_a_network_trained_on_a_small_sweep_reads_exudyns_clearances():
    main = runpy.run_path(str(ROOT / "experiments" / "studies" / "clearance_network.py"))["main"]
    held_out, errors = main(runs=1024, steps=1000)
    # The clearances span a factor of 50, so that a constant guess is typically 90 % off.
    assert np.median(held_out) < 0.1
    assert len(errors) == 3
    assert max(map(abs, errors.values())) < 0.15
