import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import block

import diffclear as dc
from diffclear.files.runs import write_table
from diffclear.storage.writing import ANYTHING, write_text

CLEAN = "time (s),x (m)\n0,0.5\n0.1,-1.25\n0.2,2\n"


def dated(stamp, separator):
    rows = [f"{stamp.format(tenths)}{separator}{x}" for tenths, x in enumerate((0.5, -1.25, 2))]
    return "\n".join([f"when{separator}x", *rows])


def read(tmp_path, text, encoding="utf-8", mechanism=None, **options):
    path = tmp_path / "run.csv"
    path.write_bytes(text.encode(encoding))
    return dc.read_recording(path, mechanism or block(), **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.upper(), "utf-8"),
        ("# t (ms) x (m) y (m)\n0 0.5 9\n100 -1.25 9\n200 2 9\n", "utf-8"),
        ("t,x\nms,\n0,0.5\n100,-1.25\n200,2\n", "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        (f"Rig 7, run 2\n\n{CLEAN}\nEnd of record\n", "utf-8"),
        (f"{CLEAN}Total,1.25\n", "utf-8"),
        ("X [µm],note,TIME [ms]\n5e5,a,0\n-1.25e6,,100\n2e6,b,200\n", "cp1252"),
        ("t,x\nms,mm\n0,500\n100,-1250\n200,2000\n", "utf-8"),
        ("# t   x\n  0   0.5\n0.1 -1.25\n0.2     2\n".replace("# ", "#"), "utf-8"),
        ('"time","x",\n"0","0,5",\n"0,1","-1,25",\n"0,2","2",\n', "utf-8"),
        ("CH1,Range,10,Offset,0\n" * 6 + CLEAN, "utf-8"),
        ("Channel,x\nRange,10\n\nt,x\n,m\n-----\n0,0.5\n# trigger\n0.1,-1.25\n0.2,2\n", "utf-8"),
        ("t,x\n0,0.5\nt,x\n0.1,-1.25\n0.2,2\n", "utf-8"),
        ("Scan,millis,x/mm\n1,0,500\n2,100,-1250\n3,200,2000\n", "utf-8"),
        ("x-axis,x\nSec,m\n+0E0,0.5\n+1E-1,-1.25\n+2E-1,2\n", "utf-8"),
        ("x,t\n0.5,1700000000.0\n-1.25,1700000000.1\n2,1700000000.2\n", "utf-8"),
        ("t,x,state\n23:59:59.9,0.5,OK\n00:00:00.0,-1.25,\n00:00:00.1,2,OK\n", "utf-8"),
        (dated("2024-03-01T10:00:00.{}00Z", ","), "utf-8"),
        (dated("01.03.2024 10:00:00,{}", ";"), "utf-8"),
        (dated("3/13/2024 1:00:00.{} PM", "\t"), "utf-8"),
        (f"{CLEAN}\nTrack,Length\n0,5\n1,6\n", "utf-8"),
        ("t x y z\n0 0.5 1 1\n0.1 -1.25  \n0.2 2 1 \n", "utf-8"),
    ],
)
def test_ordinary_files_read_like_a_clean_one(tmp_path, text, encoding):
    recording = read(tmp_path, text, encoding)
    np.testing.assert_allclose(recording.times, [0, 0.1, 0.2], atol=1e-6)
    np.testing.assert_allclose(recording.signals["x"], [0.5, -1.25, 2])


def test_empty_cells_are_gaps(tmp_path):
    recording = read(tmp_path, "t,x\n0,\n1,2\n2,NaN\n3,4\n4\n")
    np.testing.assert_array_equal(recording.signals["x"], [np.nan, 2, np.nan, 4, np.nan])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("t,x\n", "no rows"),
        ("0,1\n1,2\n", "no header"),
        ("t x y\n0 1 2\n1   3\n2 1 2\n", "line 3: has 2 cells under 3 headings"),
        (CLEAN.replace("x (m)", "y (m)"), "no column 'x'"),
        (CLEAN.replace("(m)", "(kg)"), "column 'x': 'kg' is the wrong kind of unit"),
        (CLEAN.replace("(m)", "(px)"), "no size in SI"),
        (CLEAN.replace("-1.25", "oops"), "line 3, column 'x': 'oops' is not a plain number"),
        (CLEAN.replace("-1.25", "inf"), "line 3, column 'x': 'inf' is not finite"),
        (CLEAN.replace("-1.25", '"1,250"'), "line 3.*thousands"),
        (CLEAN.replace("0.1,", "#REF!,"), "line 3, column 'time'"),
        (CLEAN.replace("0.2,", "0.05,"), "line 4: the time.*backwards"),
        (CLEAN.replace(".", ","), "decimal mark"),
        ("t,x (m),X (mm),x [mm]\n0,1,2,3\n1,2,3,4\n", "2 columns are called 'x'"),
        ("x,y\n0,1\n1,2\n", "both a sensor and the time"),
        ("frame,x\n1,0.5\n2,1\n", "Give fit.sample_rate"),
        ("t,x\n1700000000000,1\n1700000000010,2\n", "too large to be in seconds"),
        (CLEAN.replace("(m)", "(mV)"), "in volts. Give its calibration"),
        (CLEAN.replace("-1.25", "9.9E+37"), "marks an overload"),
        (CLEAN.replace("0,0.5", "n/a,0.5"), "line 2: has no time"),
        ("PK\3\4 and no more", "damaged"),
        ("\0\1\2", "not a text file"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, words):
    with pytest.raises(dc.InputError, match=rf"run\.csv: .*{words}"):
        read(tmp_path, text)


@given(
    st.sampled_from(["\t", ";", "|"]),
    st.sampled_from(".,"),
    st.sampled_from([("m", 1), ("mm", 1e3), ("in", 1 / 0.0254)]),
    st.lists(st.sampled_from(["Rig 7", "", "Rate: 100 Hz", "# note"]), max_size=3),
    st.permutations(range(3)),
    st.lists(st.floats(-10, 10), min_size=3, max_size=30),
)
def test_any_resaving_reads_alike(tmp_path_factory, separator, mark, unit, titles, order, values):
    rows = [["Time (s)", f"X [{unit[0]}]", "other"]]
    rows += [[f"{i / 8:.4f}", f"{x * unit[1]:.9e}", "1.5"] for i, x in enumerate(values)]
    lines = [separator.join(row[i] for i in order).replace(".", mark) for row in rows]
    recording = read(tmp_path_factory.mktemp("run"), "\n".join([*titles, *lines]))
    np.testing.assert_allclose(recording.times, np.arange(len(values)) / 8)
    np.testing.assert_allclose(recording.signals["x"], values, atol=1e-8)


@pytest.mark.parametrize(
    ("text", "options", "times"),
    [
        ("x\n1\n2\n3\n", {"sample_rate": 50}, [0, 0.02, 0.04]),
        ("Frame,x\n5,1\n6,2\n8,3\n", {"sample_rate": 50}, [0.1, 0.12, 0.16]),
        (
            "t,x\n0,9\n300,1\n500,2\n700,3\n",
            {"time_unit": "ms", "time_range": (0.3, 0.7)},
            [0.3, 0.5, 0.7],
        ),
        ("t,x,test\n5,9,1\n0,1,2\n1,2,2\n2,3,2\n", {"where": {"test": 2}}, [0, 1, 2]),
        (
            "t,x,s\n0,1,Run\n1,9,idle\n2,2,run\n3,3,hold\n",
            {"where": {"s": ["run", "hold"]}},
            [0, 2, 3],
        ),
        ("t,x\n0,0\n1,1\n2,2\n3,3\n4,4\n", {"where": {"x": {"min": 1, "max": 3}}}, [1, 2, 3]),
        ("t,x\n0,1\n0,1\n1,2\n1,2\n2,3\n", {}, [0, 1, 2]),
    ],
)
def test_time_and_rows_can_be_chosen(tmp_path, text, options, times):
    recording = read(tmp_path, text, **options)
    np.testing.assert_allclose(recording.times, times)
    np.testing.assert_allclose(recording.signals["x"], [1, 2, 3])


def test_a_coarse_clock_is_spread_out_but_a_pause_is_kept(tmp_path):
    true = np.r_[7:50, 200:230] / 10
    recording = read(tmp_path, "t,x\n" + "".join(f"{int(t)},{t}\n" for t in true))
    np.testing.assert_allclose(recording.times, true)
    assert "repeat" in recording.notes[-1]


@pytest.mark.parametrize(("speed", "low"), [(113, 0), (-40, 0), (-1, 0), (77, -180)])
def test_a_wrapped_angle_is_put_on_the_turn_where_the_model_starts(tmp_path, speed, low):
    wheel = dc.Mechanism(
        bodies={"wheel": dc.Body(mass=1.0, inertia=1.0)},
        joints={"axle": dc.Revolute(child="wheel")},
        sensors={"angle": dc.Encoder(joint="axle")},
    )
    true = speed * np.arange(20) - 0.1
    rows = "".join(f"{i},{(angle - low) % 360 + low}\n" for i, angle in enumerate(true))
    recording = read(tmp_path, f"t,angle (Grad)\n{rows}", mechanism=wheel)
    np.testing.assert_allclose(np.degrees(recording.signals["angle"]), true)


@pytest.mark.parametrize(
    ("measures", "unit", "calibration", "factor"),
    [
        ("acceleration", "V", "100 mV/g", 98.0665),
        ("acceleration", "mV", "2 g/V", 0.0196133),
        ("position", "px", "0.5 mm/px", 5e-4),
        ("position", "px", "4 px/mm", 2.5e-4),
        ("position", "counts", "200 counts/mm", 5e-6),
    ],
)
def test_a_calibration_works_either_way_up(tmp_path, measures, unit, calibration, factor):
    sensor = dc.Sensor(measures=f"joints.rail.{measures}", calibration=calibration)
    rig = dataclasses.replace(block(), sensors={"x": sensor})
    recording = read(tmp_path, f"t,x ({unit})\n0,1\n1,2\n", mechanism=rig)
    np.testing.assert_allclose(recording.signals["x"], [factor, 2 * factor])


def test_a_name_is_never_written_as_a_formula(tmp_path):
    path = tmp_path / "out.csv"
    write_table(
        path, {"t": np.arange(2.0), "=a, b (m)": np.ones(2), "g (x) (rad/s)": np.ones(2)}, ANYTHING
    )
    assert path.read_text().startswith('t,"\'=a, b (m)"')
    assert dc.read_table(path).attrs["units"] == {"t": None, "'=a, b": "m", "g (x)": "rad/s"}


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_text(path, "new \ud800", ANYTHING)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("result.json", "old")
    ]
