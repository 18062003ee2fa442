"""Delimited text as other laboratories' programs save it."""

import numpy as np
import pytest
from files.rigs import RECORDINGS, rig, saved, signals
from numpy.testing import assert_allclose

import diffclear as dc

X, ARMS = {"x": "m"}, {"arm1 rate": "rad/s", "arm2 rate": "rad/s"}
RPM, DEGREE = np.pi / 30, np.pi / 180


def timed(*stamps, heading="time", separator=","):
    rows = [f"{stamp}{separator}{x}\n" for stamp, x in zip(stamps, (0.5, -1.25, 2), strict=True)]
    return "".join([f"{heading}{separator}x\n", *rows])


@pytest.mark.parametrize(
    "text",
    [
        timed("0 sec", "0.1 sec", "2e-01 sec"),
        timed("0s", "100ms", "0.2s"),
        timed("00:00:00", "00:00:00.1", "00:00:00.2"),
        timed("59:59.9", "1:00:00.0", "1:00:00.1"),
        timed("0 days 00:00:00", "0 days 00:00:00.100000", "0 days 00:00:00.200000"),
        timed("PT0S", "PT0.1S", "P0DT0H0M0.2S"),
        timed("10:00:00:000", "10:00:00:100", "10:00:00:200"),
        timed("11:59:59.9 PM", "12:00:00.0 AM", "12:00:00.1 AM"),
        timed(*(f"4 Mar 2024 14:05:10.{i}" for i in range(3)), heading="when"),
        timed(*(f'"March 4, 2024 2:05:10.{i} PM"' for i in range(3)), heading="when"),
        timed(*(f"Mon Mar  4 14:05:10.{i} 2024" for i in range(3))),
        timed(*(f"04-Mar-2024 14:05:10.{i}00" for i in range(3))),
        timed(*(f"20240304T140510.{i}Z" for i in range(3))),
        timed(*(f"2024-03-04 14:05:10.{i} +01:00" for i in range(3))),
        timed("01.03.2024 23:59:59.9", "02.03.2024 00:00:00", "02.03.2024 00:00:00.1"),
        timed("12/03/2024 23:59:59.9", "13/03/2024 00:00:00", "13/03/2024 00:00:00.1"),
        timed("03/12/2024 23:59:59.9", "03/13/2024 00:00:00", "03/13/2024 00:00:00.1"),
        *(
            timed(0, 100, 200, heading=heading)
            for heading in ("time-ms", "timeMs", "t.ms", "ms", "uptime_mS", "time..ms.", "ms_run")
        ),
        timed(0, 100_000, 200_000, heading="TimeUS"),
        '"time","x"\n"1",0,0.5\n"2",0.1,-1.25\n"3",0.2,2\n',
        '"time" "x"\n"a" 0 0.5\n"b" 0.1 -1.25\n"c" 0.2 2\n',
        "time x\n1 0 0.5\n2 0.1 -1.25\n3 0.2 2\n",
        '"","time","x"\n"1",0,0.5\n"2",0.1,-1.25\n"3",0.2,2\n',
        '"","time..ms.","x..mm."\n"1",0,500\n"2",100,-1250\n"3",200,2000\n',
        't,x,note\n0,0.5,"one, ""two""\n\nthree"\n0.1,-1.25,5" disk\n0.2,2,\n',
        '"Rig 7\nrun 2"\n"t\n[ms]";"x\n[mm]"\n0;500\n100;-1250\n200;2000\n',
        "t,x\n0,\uff10.\uff15\n0.1,(1.25)\n0.2,2\n",
        "t,x,state\ns,-,-\n0,0.5,on\0\n0.1,1.25-,on\n0.2,2,on\n",
        "t,x_mm\n0,500\n0.1,-1250\n0.2,2000\n",
        "t,x\n0,500 mm\n0.1,-1250 mm\n0.2,2000 mm\n",
        't,x (mm)\n0,500.0\n0.1,"-1,250.0"\n0.2,"2,000"\n',
        "t;x (mm)\n0;500\n0,1;-1.250,0\n0,2;2.000\n",
        "t;x (mm)\n0;500\n0,1;-1\xa0250\n0,2;2 000,0\n",
        "t;x (mm)\n0;500\n0.1;-1'250\n0.2;2'000\n",
        "t x\n0,0 0,5\n0,1 -1,25\n0,2 2,0\n",
        "t x\n0.0D+00 5.0D-01\n1.0D-01 -1.25D+00\n2.0D-01 2.0D+00\n",
        "t,x,a,b,c\n,mm,flag,raw,id\n0,500,1,1,1\n0.1,-1250,1,1,1\n0.2,2000,1,1,1\n",
        "Rate,10\nCount,3\nt,x\n0,0.5\n0.1,-1.25\n0.2,2\n",
        "state,z,t,x\nrun,7,0,0.5\nrun,7,0.1,-1.25\nrun,,0.2,2\n",
        '"t", "x", "z"\n"0", "0.5", "7"\n"0.1", "-1.25", ""\n"0.2", "2", "7"\n',
        "t,x\nUnit,mm\n0,500\n0.1,-1250\n0.2,2000\n",
        "Units,ms,mm\nRig,7\n\nt,x\n0,500\n100,-1250\n200,2000\n",
        "t,x" + "," * 2000 + "\n0,0.5\n0.1,-1.25" + "," * 5000 + "\n0.2,2\n",
        "t,x\n0,0.5\n0.1,-1.25\n0.2,2\n\0\0\0",
        '{"rig": 7}\nt,x\n0,0.5\n0.1,-1.25\n0.2,2\n',
        "t,loop time (ms),x\n0,5,0.5\n0.1,4,-1.25\n0.2,5,2\n",
        "t,a,timestamp,x\n0,1,1700000000,0.5\n0.1,1,1700000000,-1.25\n0.2,1,1700000001,2\n",
    ],
    ids=lambda text: text[:40],
)
def test_another_spelling_reads_like_the_plain_one(tmp_path, text):
    assert_allclose(signals(saved(tmp_path, text), X), [[0, 0.1, 0.2], [0.5, -1.25, 2]], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "step", "second"),
    [
        ("units-row-ignored.csv", 1e-6, 3.25 * DEGREE),
        ("time-ms.csv", 0.01, 1.25),
        ("wrapped-header.csv", 0.001, 3.25 * DEGREE),
        ("two-line-remark.csv", 0.001, 3.25),
        ("matlab-timetable.csv", 0.001, 1.25),
    ],
)
def test_units_and_quoted_line_breaks_are_honoured(name, step, second):
    times, _, rate = signals(RECORDINGS / name, ARMS)
    assert_allclose(times, step * np.arange(len(times)))
    assert rate[1] == pytest.approx(second)


@pytest.mark.parametrize(("dates", "day_first"), [("01/03 02/03", True), ("03/01 03/02", False)])
def test_a_date_that_changes_must_show_which_number_is_the_day(tmp_path, dates, day_first):
    before, after = (f"{date}/2024" for date in dates.split())
    path = saved(
        tmp_path, timed(f"{before} 23:59:59.9", f"{after} 00:00:00", f"{after} 00:00:00.1")
    )
    with pytest.raises(dc.InputError, match=r"fit\.day_first"):
        signals(path, X)
    assert_allclose(signals(path, X, day_first=day_first)[0], [0, 0.1, 0.2])


@pytest.mark.parametrize(
    ("line", "words"),
    [("150000,1,250", "line 300002: has more cells"), ("x,t", "line 300002: .* another order")],
)
def test_a_fault_far_down_a_file_is_refused_at_its_line(tmp_path, line, words):
    rows = "".join(f"{index / 2},1\n" for index in range(300_000))
    with pytest.raises(dc.InputError, match=words):
        signals(saved(tmp_path, f"t,x\n{rows}{line}\n150001,2\n"), X)


def test_a_remark_with_many_commas_costs_no_memory_far_down_a_file(tmp_path):
    rows = [f"{index / 2},1\n" for index in range(200_000)]
    rows[5000] += "# paused" + "," * 100_000 + "\n"
    assert len(signals(saved(tmp_path, "t,x\n" + "".join(rows)), X)[0]) == 200_000


def test_lines_are_counted_through_a_quoted_line_break(tmp_path):
    with pytest.raises(dc.InputError, match="line 4, column 'x': 'oops'"):
        signals(saved(tmp_path, 't,x,note\n0,1,"a\nb"\n1,oops,\n2,3,\n'), X)


@pytest.mark.parametrize("later", ['"', "c"])
def test_a_stray_quote_does_not_swallow_samples(tmp_path, later):
    text = f't,x,note\n0,1,a\n1,2,"\n2,3,b\n3,4,{later}\n4,5,d\n'
    with pytest.raises(dc.InputError, match="line 3: has a quote that is never closed"):
        signals(saved(tmp_path, text), X)


@pytest.mark.parametrize(
    ("name", "decimal", "rpm"),
    [
        ("thousands-us.csv", ".", [980, 995, 1010, 1250]),
        ("thousands-german.csv", ",", [980, 1995, 2010, 2250]),
    ],
)
def test_a_thousands_separator_is_refused_until_the_decimal_mark_is_given(name, decimal, rpm):
    with pytest.raises(dc.InputError, match=r"thousands separator.*fit\.decimal"):
        signals(RECORDINGS / name, ARMS)
    assert_allclose(signals(RECORDINGS / name, ARMS, decimal=decimal)[1], RPM * np.array(rpm))


@pytest.mark.parametrize("separator", ["\t", ";", "|", " "])
@pytest.mark.parametrize("mark", ".,")
def test_a_thousands_separator_is_never_taken_for_a_decimal_mark(tmp_path, separator, mark):
    text = "t,x\n0,980\n1,1@010\n2,1@250\n".replace(",", separator).replace("@", mark)
    with pytest.raises(dc.InputError, match="thousands separator"):
        signals(saved(tmp_path, text), X)
    assert_allclose(signals(saved(tmp_path, text), X, decimal=mark)[1], [980, 1.01, 1.25])


@pytest.mark.parametrize("row", ["0.012,-1.2500,3.2500", "1.20000e-02,-1.25000e+00,3.25000e-02"])
def test_a_last_line_that_is_cut_anywhere_is_dropped_with_a_note(tmp_path, row):
    spec = ".5e" if "e" in row else ".4f"
    rows = "".join(f"{i / 1000:.3f},{np.sin(i):{spec}},{np.cos(i):{spec}}\n" for i in range(12))
    mechanism = rig({"x": "m", "y": "m"})
    for length in range(1, len(row) + 1):
        recording = dc.read_recording(saved(tmp_path, f"t,x,y\n{rows}{row[:length]}"), mechanism)
        is_whole = length == len(row)
        assert len(recording.times) == 12 + is_whole
        assert ("The last line, 14, was cut off, and was not read." in recording.notes) != is_whole


@pytest.mark.parametrize(
    ("heading", "encoding", "column", "unit", "factor"),
    [
        ("t;x (µm)", "cp1252", "x", "m", 1e-6),
        ("t;x (°/s)", "cp1252", "x", "rad/s", DEGREE),
        ("t;x (mm/s²)", "cp1252", "x", "m/s^2", 1e-3),
        ("Prüfstand\nt;Länge (µm)", "cp1252", "Länge", "m", 1e-6),
        ("t;Déplacé (µm)", "cp1252", "Déplacé", "m", 1e-6),
        ("t;Prędkość (°/s)", "cp1250", "Prędkość", "rad/s", DEGREE),
        ("t;Ход (mm)", "cp1251", "Ход", "m", 1e-3),
        ("t;変位 (μm)", "cp932", "変位", "m", 1e-6),
        ("t;位移 (mm)", "gbk", "位移", "m", 1e-3),
        ("t;변위 (mm)", "cp949", "변위", "m", 1e-3),
        ("t;x (µm)", "utf-16-le", "x", "m", 1e-6),
        ("t;x (µm)", "utf-32", "x", "m", 1e-6),
    ],
)
@pytest.mark.parametrize("count", [2, 500])
def test_a_heading_is_read_in_any_usual_encoding(
    tmp_path, heading, encoding, column, unit, factor, count
):
    text = heading + "".join(f"\r\n{i};{i}" for i in range(count))
    path, options = saved(tmp_path, text, encoding=encoding), {}
    if not encoding.startswith(("cp1252", "utf")):
        with pytest.raises(dc.InputError, match=r"fit\.encoding"):
            signals(path, {column: unit})
        options = {"encoding": encoding}
    _, values = signals(path, {column: unit}, **options)
    assert_allclose(values, factor * np.arange(count))


@pytest.mark.parametrize(
    ("name", "encoding", "column"),
    [("shift-jis", "cp932", "速度"), ("cyrillic", "cp1251", "Скорость")],
)
def test_japanese_and_russian_headings_are_found(name, encoding, column):
    assert list(dc.read_table(RECORDINGS / f"{name}.csv", encoding=encoding))[1] == column
    times, speed = signals(RECORDINGS / f"{name}.csv", {column: "m/s"}, encoding=encoding)
    assert_allclose([times, speed], [np.arange(6) / 10, np.arange(6)])


@pytest.mark.parametrize(
    ("units", "headings", "row"),
    [
        ("Vertical Units,V,mm", "TIME,CH1,CH2", "{0},7,{1}"),
        ("Vertical Units,V,,Vertical Units,mm", "TIME,CH1,CH2", "{0},7,{1}"),
        ("Vertical Units,V,,Vertical Units,mm", "TIME,CH1,,TIME,CH2", "{0},7,,{0},{1}"),
    ],
)
def test_a_tektronix_file_gives_its_units_among_its_settings(tmp_path, units, headings, row):
    settings = f"Model,MSO54\nHorizontal Units,s\nRecord Length,3\n{units}\nVertical Scale,2\n,\n"
    rows = "".join(row.format(i / 10, i) + "\n" for i in range(3))
    path = saved(tmp_path, f"{settings}Labels,,\n{headings}\n{rows}")
    assert_allclose(signals(path, {"CH2": "m"}), [[0, 0.1, 0.2], [0, 0.001, 0.002]])
    assert dc.read_table(path).attrs["units"]["CH1"] == "V"


@pytest.mark.parametrize(
    ("unit", "target", "calibration", "factor"),
    [
        ("px", "m", "0.5 mm/px", 5e-4),
        ("px/s", "m/s", "0.5 mm/px", 5e-4),
        ("px/frame", "m/s", "0.5 mm/px", 5e-4 * 240),
        ("pixels/frame", "m/s", "2 px/mm", 5e-4 * 240),
        ("px/frame^2", "m/s^2", "0.5 mm/px", 5e-4 * 240**2),
        ("px/frame²", "m/s^2", "0.5 mm/px", 5e-4 * 240**2),
        ("mm/frame/frame", "m/s^2", None, 1e-3 * 240**2),
        ("deg/frame", "rad/s", None, DEGREE * 240),
    ],
)
def test_a_frame_lasts_as_long_as_the_sample_rate_says(tmp_path, unit, target, calibration, factor):
    for clock, step in (("frame", 2), ("t (s)", 2 / 240)):
        path = saved(tmp_path, f"{clock},x ({unit})\n0,1\n{step},2\n")
        times, values = signals(path, {"x": target}, {"calibration": calibration}, sample_rate=240)
        assert_allclose(values, [factor, 2 * factor])
        # The rate replaces a column of times, unless it is there to give the length of a frame.
        is_replaced = clock != "frame" and "/frame" not in unit
        assert_allclose(times, [0, (1 if is_replaced else 2) / 240])


def test_a_speed_per_frame_needs_the_frame_rate(tmp_path):
    camera = {"speed": "m/s"}, {"calibration": "0.5 mm/px"}
    assert_allclose(signals(RECORDINGS / "video-speed.csv", *camera, sample_rate=240)[1], 0.24)
    with pytest.raises(dc.InputError, match="length of a frame is not known"):
        signals(saved(tmp_path, "t (s),speed (px/frame)\n0,2\n1,2\n"), *camera)


def test_a_row_of_gaps_takes_its_turn_at_the_sample_rate(tmp_path):
    found = signals(saved(tmp_path, "x\n1\nNaN\n3\n"), X, sample_rate=10)
    assert_allclose(found, [[0, 0.1, 0.2], [1, np.nan, 3]])


def test_a_column_reads_alike_in_every_block_of_a_long_file(tmp_path):
    values = [f"{i},5" for i in range(25_000)]
    values[12_000], values[24_000] = "12.000,5", "n/a"
    text = "t;x\n" + "".join(f"{i};{x}\n" for i, x in enumerate(values)) + "Mean;3,5\n"
    expected = np.where(np.arange(25_000) == 24_000, np.nan, np.arange(25_000) + 0.5)
    assert_allclose(signals(saved(tmp_path, text), X)[1], expected)


def test_a_column_with_one_word_is_text_throughout(tmp_path):
    flags = [*["7"] * 300, "lost"]
    path = saved(tmp_path, "t,flag\n" + "".join(f"{i},{flag}\n" for i, flag in enumerate(flags)))
    assert dc.read_table(path)["flag"].tolist() == flags


def test_a_whole_file_of_long_numbers_has_no_cut_line(tmp_path):
    rows = np.c_[np.arange(40) / 500, np.random.default_rng(0).standard_normal(40)]
    np.savetxt(
        tmp_path / "log.csv", rows, delimiter=",", header="time (s),angle (rad)", comments=""
    )
    assert not dc.read_recording(tmp_path / "log.csv", _sensed(dc.Encoder(joint="pin"))).notes


def test_a_row_of_units_may_have_per_cent(tmp_path):
    (tmp_path / "log.csv").write_text(";angle\nms;%\n" + "".join(f"{k};50\n" for k in range(20)))
    sensor = dc.Encoder(joint="pin", calibration="100 % = 2 rad")
    assert dc.read_recording(tmp_path / "log.csv", _sensed(sensor)).signals["angle"][0] == 1


def _sensed(sensor):
    parts = {
        "bodies": {"arm": dc.Body(mass=1, inertia=1)},
        "joints": {"pin": dc.Revolute(child="arm")},
    }
    return dc.Mechanism(**parts, sensors={"angle": sensor})
