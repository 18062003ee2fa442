"""The report's charts, which are drawn without matplotlib."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.signal import welch

from diffclear.identification.noise import power_density
from diffclear.report.charts import Chart, Line, Panel
from diffclear.report.svg import svg


def drawn(values):
    line = Line(np.arange(len(values)), np.array(values, dtype=float), "red")
    picture = ElementTree.fromstring(svg(Chart([Panel("<a>", "", "", [line], "whole")], 1, 2.0)))
    path = picture.find(".//{*}path[@stroke='red']").get("d")
    return path, [node.text for node in picture.iterfind(".//{*}text")]


def test_a_line_breaks_at_a_gap_and_its_ticks_tell_close_values_apart():
    path, texts = drawn([2e-4, 2.00001e-4, np.nan, 2.00002e-4, 2.00004e-4])
    assert (path.count("M"), path.count("L")) == (2, 2)
    assert {"<a>", "4", "0.000200001", "0.000200002"} <= set(texts)


@pytest.mark.parametrize("values", [[], [0], [5, 5], [np.nan], [1e-200, np.inf], [-1e30, 1e30]])
def test_any_values_can_be_drawn(values):
    path, _ = drawn(values)
    assert path.count("M") + path.count("L") == np.isfinite(values).sum()


@pytest.mark.parametrize("length", [64, 75])
def test_the_power_density_is_welchs(length):
    values = 3 + np.random.default_rng(0).standard_normal(301)
    expected = welch(values, 50.0, nperseg=length)
    np.testing.assert_allclose(power_density(values, 50.0, length), expected, rtol=1e-9)


def test_the_commands_load_no_slow_library_before_they_need_it():
    code = "import sys, diffclear.cli.commands; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "diffclear.report.svg" in loaded
    assert not {"matplotlib", "scipy.signal", "scipy.stats", "xarray"} & set(loaded)
