"""The names, clocks and units in bags, data sets and the files of test benches."""

import json
import struct
import sys
import wave

import asammdf
import h5py
import mcap.writer
import numpy as np
import pandas as pd
import pytest
import pyuff
from files.rigs import signals
from files.writers import CHANNELS, WRITERS, save_bag, save_lerobot, save_mdf, uff_function
from numpy.testing import assert_allclose

import diffclear as dc

NAN, TIMES, VALUES = np.nan, np.arange(4) / 8, np.array([0.5, -1.25, 2, 1])


@pytest.mark.parametrize("kind", CHANNELS)
def test_a_bags_joints_are_matched_by_name_on_their_headers_clock(tmp_path, kind):
    states = [
        ("/joint_states", 0.1, {"a": 1, "b": 2}),
        ("/joint_states", 0.2, {"b": 4, "a": 3}),
        ("/joint_states", 0.15, {"finger": 9}),
        ("/joint_states", 0.3, {"finger": 8, "a": 5}),
    ]
    save_bag(path := tmp_path / "log", kind, states, start=1_700_000_000 * 10**9)
    found = signals(path, dict.fromkeys(["a.position", "finger.effort"], "m"))
    assert_allclose(found, [[0, 0.05, 0.1, 0.2], [1, NAN, 3, 5], [NAN, 18, NAN, 16]], atol=1e-12)


def test_the_topic_goes_in_front_only_of_a_joint_that_two_have(tmp_path):
    states = [("/left/joints", t, {"a": t, "b": 2}) for t in (1, 2)]
    save_bag(path := tmp_path / "log", "bag", states + [("/right", t, {"a": 7}) for t in (1, 2)])
    names = [name for name in dc.read_table(path) if name.endswith("position")]
    assert names == ["/left/joints/a.position", "b.position", "/right/a.position"]
    assert_allclose(signals(path, {"left/joints.a.position": "m"}), [[1, 2], [1, 2]])
    with pytest.raises(dc.InputError, match=r"2 columns are called 'a\.position'"):
        signals(path, {"a.position": "m"})


def test_json_messages_in_mcap_are_on_the_logs_clock_and_images_are_passed_over(tmp_path):
    with (tmp_path / "log").open("wb") as stream:
        writer = mcap.writer.Writer(stream)
        writer.start()
        imu, camera = (writer.register_channel(topic, "json", 0) for topic in ("/imu", "/camera"))
        for time, value in zip(TIMES, VALUES, strict=True):
            writer.add_message(imu, int(1e9 * time), json.dumps({"gyro": {"z": value}}).encode(), 0)
            writer.add_message(camera, 0, json.dumps({"pixels": [0] * 9000}).encode(), 0)
        writer.finish()
    assert_allclose(signals(tmp_path / "log", {"imu.gyro.z": "rad/s"}), [TIMES, VALUES])
    assert list(dc.read_table(tmp_path / "log")) == ["time", "gyro.z"]


@pytest.mark.parametrize("names", [["hip", "knee"], {"motors": ["hip", "knee"]}])
def test_a_lerobot_episode_is_chosen_and_its_joints_are_named(tmp_path, names):
    save_lerobot(tmp_path, {"t": TIMES, "hip": 40 * VALUES, "knee": VALUES}, names)
    first = tmp_path / "data/chunk-000/file-000.parquet"
    pd.read_parquet(first).assign(episode_index=1).to_parquet(first.with_stem("file-001"))
    with pytest.raises(dc.InputError, match=r"fit\.where = { episode_index = 0 }"):
        signals(tmp_path, {"knee": "m"})
    for column in ("knee", "observation.state.knee", "observation.state.2"):
        assert_allclose(
            signals(tmp_path, {column: "m"}, where={"episode_index": 1}), [TIMES, VALUES]
        )
    with pytest.raises(dc.InputError, match="has no unit, and is not in m"):
        signals(first, {"hip": "m"})


def test_hdf5_has_units_and_packing_in_its_attributes_and_opens_no_other_file(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["secret"] = VALUES
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["rig/t"], file["rig/q"] = 1000 * TIMES, np.c_[0 * VALUES, 4 * VALUES].astype("int16")
        file["rig/t"].attrs["unit"] = "ms"
        file["rig/q"].attrs.update({"units": np.bytes_("mm"), "scale_factor": 250.0})
        file["rig/video"] = np.zeros((4, 8, 8))
        file["rig/again"] = file["rig"]
        file["secret"] = h5py.ExternalLink("other.h5", "secret")
    for column in ("q.2", "rig.q.2", "/rig/q.2"):
        assert_allclose(signals(tmp_path / "run.h5", {column: "m"}), [TIMES, VALUES])
    assert list(dc.read_table(tmp_path / "run.h5")) == ["rig.q.1", "rig.q.2", "t"]


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_wav_files_integers_are_shares_of_full_scale(tmp_path, width):
    with wave.open(str(tmp_path / "run.wav"), "wb") as file:
        file.setparams((2, width, 8, 0, "NONE", ""))
        for value in np.c_[0 * VALUES, VALUES / 4].ravel():
            count = int(value * 2 ** (8 * width - 1)) + 128 * (width == 1)
            file.writeframes(struct.pack("<q", count)[:width])
    with pytest.raises(dc.InputError, match="has no unit"):
        signals(tmp_path / "run.wav", {"2": "m"})
    sensor = {"unit": "FS", "calibration": "4 m/FS"}
    assert_allclose(signals(tmp_path / "run.wav", {"2": "m"}, sensor), [TIMES, VALUES])


@pytest.mark.parametrize("binary", [0, 1])
def test_a_universal_files_time_signals_are_found_among_its_spectra(tmp_path, binary):
    even = {"abscissa_spacing": 1, "binary": binary}
    functions = [
        uff_function("tip", TIMES, 1j * VALUES, func_type=4, **even),
        uff_function("tip", TIMES, VALUES, ordinate_axis_units_lab="g", rsp_dir=-2, **even),
    ]
    pyuff.UFF(str(tmp_path / "run.uff")).write_sets(functions, "add")
    for column in ("tip", "12:-Y"):
        assert_allclose(signals(tmp_path / "run.uff", {column: "m/s^2"}), [TIMES, 9.80665 * VALUES])


def test_mdf_channels_keep_their_conversions_rates_and_gaps(tmp_path):
    raw = asammdf.Signal(
        np.int16(4 * VALUES),
        TIMES,
        name="x",
        unit="mm",
        conversion={"a": 250.0, "b": 0.0},
        invalidation_bits=TIMES == 0.25,
    )
    slow = asammdf.Signal(np.array([7.0, 8.0]), TIMES[::3], name="y")
    save_mdf(tmp_path / "run", {"t": TIMES}, [[raw], [slow]])
    found = signals(tmp_path / "run", {"x": "m", "y": "m"})
    assert_allclose(found, [TIMES, [0.5, -1.25, NAN, 1], [7, NAN, NAN, 8]])


@pytest.mark.parametrize("kind", ["bag", "mcap", "hdf5", "mdf", "uff"])
def test_a_log_that_is_cut_short_is_refused(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "run.dat", {"t": TIMES, "x": VALUES})
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(dc.InputError, match=r"run\.dat: "):
        dc.read_table(path)


@pytest.mark.parametrize(("kind", "library"), [("mdf", "asammdf"), ("uff", "pyuff")])
def test_a_format_names_the_extra_that_it_needs(tmp_path, monkeypatch, kind, library):
    WRITERS[kind](tmp_path / "run", {"t": TIMES, "x": VALUES})
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(dc.InputError, match=rf"pip install 'diffclear\[{kind}\]'"):
        dc.read_table(tmp_path / "run")
