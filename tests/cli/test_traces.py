"""Stored traces and the platforms that they are for."""

import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.extend.backend
import numpy as np
import pytest

from diffclear.cli import traces


def doubled(value):
    return 2 * value


def test_each_kind_of_gpu_gets_a_trace_of_its_own(tmp_path, monkeypatch):
    assert traces.kept_call(tmp_path, doubled, (np.ones(1),)) == 2
    for name in ("cuda", "rocm"):
        gpu = SimpleNamespace(platform="gpu", client=object())
        with monkeypatch.context() as patch:
            patch.setattr(traces, "find_device", lambda _, gpu=gpu: gpu)
            patch.setattr(jax.extend.backend, "backends", {name: gpu.client}.copy)
            with pytest.raises(ValueError, match=name):  # The CPU refuses to run it.
                traces.kept_call(tmp_path, doubled, (np.ones(1),))
    stored = [jax.export.deserialize(bytearray(f.read_bytes()[32:])) for f in tmp_path.iterdir()]
    assert sorted(trace.platforms for trace in stored) == [("cpu",), ("cuda",), ("rocm",)]


def test_the_commands_load_no_slow_library_before_they_need_it():
    code = "import sys, diffclear.cli.commands; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "diffclear.identification.fit" in loaded
    assert not {"matplotlib", "scipy.signal", "scipy.stats", "xarray"} & set(loaded)
