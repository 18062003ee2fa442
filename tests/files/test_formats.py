import datetime

import h5py
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pytest
from models import MANIPULATOR, block
from scipy.io import savemat

import diffclear as dc

TIMES, VALUES = np.arange(30) / 10, np.sin(np.arange(30))


def workbook(path):
    book, start = openpyxl.Workbook(), datetime.datetime(2024, 3, 1, 23, 59, 59)
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Run")
    for row in (["Rig", 7], [], [None, "Stamp", "X", "state"], [None, None, "mm"]):
        sheet.append(row)
    for time, value in zip(TIMES, VALUES, strict=True):
        sheet.append([None, start + datetime.timedelta(seconds=time), 1e3 * value, "OK"])
    sheet.append([None, "Mean", 0.0])
    book.save(path)


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["t"], file["rig/x"] = TIMES[None], VALUES[None]
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


def tdms(path):
    about = {"wf_increment": 0.1, "unit_string": "mm"}
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject("rig", "x", 1e3 * VALUES, about)])


def lvm(path):
    segment = "Y_Unit_Label\tmm\nX0\t0,0\nDelta_X\t0,1\n***End_of_Header***\nX_Value\tx\tComment\n"
    rows = [f"\t{1e3 * value:.9f}\n".replace(".", ",") for value in VALUES]
    head = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\n***End_of_Header***\n"
    path.write_text("".join([head, segment, *rows[:10], "\n", segment, *rows[10:]]))


def rigol(path):
    rows = "".join(f"{index},{value},\n" for index, value in enumerate(VALUES))
    path.write_text(f"X,x,Start,Increment,\nSequence,m,0,1e-1,\n{rows}")


def opened(save):
    def write(path):
        with path.open("wb") as stream:
            save(stream)

    return write


WRITERS = {
    "xlsx": workbook,
    "mat": opened(lambda file: savemat(file, {"rig": {"t": TIMES, "x": VALUES}, "gain": 2.0})),
    "mat 7.3": matlab_73,
    "npz": opened(lambda file: np.savez(file, time=TIMES, x=VALUES)),
    "npy": opened(lambda file: np.save(file, np.rec.fromarrays([TIMES, VALUES], names="t,x"))),
    "tdms": tdms,
    "lvm": lvm,
    "rigol": rigol,
}


def assert_read(source):
    recording = dc.read_recording(source, block())
    np.testing.assert_allclose(recording.times, TIMES, atol=1e-9)
    np.testing.assert_allclose(recording.signals["x"], VALUES, atol=1e-9)


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_is_known_by_its_contents(tmp_path, kind):
    WRITERS[kind](tmp_path / "run.dat")
    assert_read(tmp_path / "run.dat")


@pytest.mark.parametrize("kind", ["xlsx", "mat", "mat 7.3", "npz", "npy"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "run.dat")
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(dc.InputError, match=r"run\.dat: is damaged"):
        dc.read_table(path)


def test_a_data_frame_may_have_its_time_as_the_index():
    index = pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(TIMES, "s")
    assert_read(pd.DataFrame({"X (mm)": 1e3 * VALUES}, index=index))


def test_pickles_and_huge_files_are_refused(tmp_path):
    np.save(tmp_path / "run.npy", np.array([{"x": 1}], dtype=object))
    with pytest.raises(dc.InputError, match="pickled"):
        dc.read_table(tmp_path / "run.npy")
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(10**9 + 1)
    with pytest.raises(dc.InputError, match="the limit is 1 GB"):
        dc.read_table(tmp_path / "huge.csv")


def test_the_manipulators_record_reads_alike_from_a_european_spreadsheet(tmp_path):
    clean = dc.load(MANIPULATOR).recordings[0]
    rates = np.degrees([clean.signals["arm2_rate"], clean.signals["arm1_rate"]])
    rows = [";".join(f"{x:.17g}" for x in row) for row in zip(*rates, clean.times, strict=True)]
    head = ["Prüfstand 7;;", "", "Arm2 Rate [°/s];Arm1 Rate [°/s];Time [s]"]
    (tmp_path / "run.csv").write_text("\r\n".join([*head, *rows]).replace(".", ","), "cp1252")
    for source in (tmp_path / "run.csv", dc.read_table(tmp_path / "run.csv")):
        resaved = dc.load(MANIPULATOR, source).recordings[0]
        np.testing.assert_allclose(resaved.times, clean.times, rtol=1e-12)
        for name, signal in clean.signals.items():
            np.testing.assert_allclose(resaved.signals[name], signal, rtol=1e-11)


@pytest.mark.parametrize(
    ("name", "rows", "step", "column", "unit", "second"),
    [
        ("labview_multi_time_column.lvm", 3, 1.953125e-5, "Acceleration", "g", 0.502991),
        ("labview_short.lvm", 10, 3.90625e-5, "Response", "m/s^2", 1.208403),
        ("labview_with_comments.lvm", 9, 0.328878, "Volume", "ml", 89.8214),
        ("labview_raw1.tdms", 2000, 2e-5, "Second Chan", "Volts", 0.649739),
        (
            "phyphox_cart-pushNcollision.csv",
            497,
            0.01001,
            "Absolute acceleration",
            "m/s^2",
            0.364913,
        ),
        ("tektronix_TEK0000.CSV", 2500, 2e-6, "CH2", "V", -0.86),
        ("tracker_white_ball.txt", 15, 1 / 30, "y", None, 1.034407),
    ],
)
def test_real_instruments_exports_load(reference_data, name, rows, step, column, unit, second):
    table = dc.read_table(reference_data / "formats" / name)
    assert (len(table), table.attrs["units"][column]) == (rows, unit)
    assert table.iloc[1, 0] - table.iloc[0, 0] == pytest.approx(step)
    assert table[column][1] == pytest.approx(second, rel=1e-5)
