import numpy as np
import pytest
from models import block

import diffclear as dc
from diffclear.files.recordings import read_recording
from diffclear.files.storage import write_text
from diffclear.files.table import read_table, write_table

CLEAN = "time (s),x (m)\n0,0.5\n0.1,-1.25\n0.2,2\n"


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "run.csv"
    path.write_bytes(text.encode(encoding))
    return read_recording(path, block())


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
    ],
)
def test_ordinary_files_read_like_a_clean_one(tmp_path, text, encoding):
    recording = read(tmp_path, text, encoding)
    np.testing.assert_allclose(recording.times, [0, 0.1, 0.2])
    np.testing.assert_allclose(recording.signals["x"], [0.5, -1.25, 2])


def test_empty_cells_are_gaps(tmp_path):
    recording = read(tmp_path, "t,x\n0,\n1,2\n2,NaN\n3,4\n4\n")
    np.testing.assert_array_equal(recording.signals["x"], [np.nan, 2, np.nan, 4, np.nan])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no rows"),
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
        ("t,x,X\n0,1,2\n1,2,3\n", "2 columns are called 'x'"),
        ("x,y\n0,1\n1,2\n", "both a sensor and the time"),
        ("\0\1\2", "not a text file"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, words):
    with pytest.raises(dc.InputError, match=rf"run\.csv: .*{words}"):
        read(tmp_path, text)


def test_a_name_is_never_written_as_a_formula(tmp_path):
    path = tmp_path / "out.csv"
    write_table(path, {"t": np.arange(2.0), "=a, b (m)": np.ones(2), "g (x) (rad/s)": np.ones(2)})
    assert path.read_text().startswith('t,"\'=a, b (m)"')
    assert read_table(path).find("=a, b").unit == "m"
    assert read_table(path).find("g (x)").unit == "rad/s"


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_text(path, "new \ud800")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("result.json", "old")
    ]
