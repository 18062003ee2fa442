"""Time and peak memory in reading large recordings, and in refusing those past a limit.

    python -m experiments.benchmarks.large_recordings [PART OF A CASE'S NAME]

Each file is written to a temporary folder and read by a process of its own, whose address space
is capped at 4 GB. The time is CPU time, and leaves out the import of diffclear. It runs on Linux.
"""

import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import asammdf
import h5py
import mcap.writer
import nptdms
import numpy as np
import openpyxl
import pandas as pd
from scipy.io import savemat, wavfile

SAMPLES, COLUMNS = 50_000_001, 4097


def log(path, megabytes, heading="time (s),x (mm),y (mm),z (mm)", encoding="utf-8"):
    noise = np.random.default_rng(0).normal(size=(100_000, heading.count(",")))
    tails = [",".join(f"{value:.6f}" for value in row) for row in noise]
    with path.open("w", encoding=encoding) as file:
        file.write(f"{heading}\n")
        for block in range(10**6):
            file.writelines(f"{block}.{row:05d},{tail}\n" for row, tail in enumerate(tails))
            if file.tell() > megabytes * 1e6:
                return


def commas(path):
    log(path, 5, "time (s),x (mm)")
    lines = path.read_text().split("\n")[:280_000]
    lines[5000] += "," * 2000
    path.write_text("\n".join(lines) + "\n")


def oversized(path):
    with path.open("wb") as file:
        file.truncate(10**9 + 1)


def workbook(path, cell):
    book = openpyxl.Workbook()
    for row in (["t", "x"], [0, 1], [1, 2]):
        book.active.append(row)
    book.active[cell] = 1
    book.save(path)


def tdms(path, columns):
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject("rig", *item) for item in columns.items()])


def matlab_73(path, columns):
    with h5py.File(path, "w") as file:
        file.update(columns)


def mdf(path, columns):
    with asammdf.MDF() as file:
        times = np.arange(len(next(iter(columns.values()))), dtype=float)
        file.append([asammdf.Signal(values, times, name=name) for name, values in columns.items()])
        file.save(path, compression=2)


def mcap_log(path, count):
    with path.open("wb") as stream:
        writer = mcap.writer.Writer(stream)
        writer.start()
        channel = writer.register_channel("/rig", "json", 0)
        for index in range(count):
            writer.add_message(
                channel, 10**6 * index, b'{"x": 1.5}'.ljust(16_000 * (count < 10**5)), 0
            )
        writer.finish()


def npz(path, columns):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, values in columns.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values)


CASES = {
    "400 MB.csv": lambda path: log(path, 400),
    "400 MB, two columns, Windows-1252.csv": lambda path: log(path, 400, "t,x (µm)", "cp1252"),
    "one line of 2,000 commas.csv": commas,
    "bytes.csv": oversized,
    "rows.csv": lambda path: path.write_text("t,x\n" + "0,1\n" * SAMPLES),
    "columns.csv": lambda path: path.write_text(("1.5," * COLUMNS + "1\n") * 20_000),
    "one long line.csv": lambda path: path.write_text("1.5," * 10**8),
    "values.csv": lambda path: path.write_text(("1," * 99 + "1\n") * 2_000_001),
    "values.jsonl": lambda path: path.write_text('{"t": 0, "x": 1}\n' * 10_000_001),
    "100,000 messages.mcap": lambda path: mcap_log(path, 100_000),
    "bytes.mcap": lambda path: mcap_log(path, 70_000),
    "values.xlsx": lambda path: workbook(path, "CV1000000"),
    "columns.xlsx": lambda path: workbook(path, "XFD3"),
}
ARRAYS = {
    "mat": lambda path, columns: savemat(path, columns, do_compression=True),
    "v73.mat": matlab_73,
    "npz": npz,
    "wav": lambda path, columns: wavfile.write(path, 8, np.float32([*columns.values()]).T),
    "mf4": mdf,
    "tdms": tdms,
    "parquet": lambda path, columns: pd.DataFrame(columns).to_parquet(path),
}
for suffix, save in ARRAYS.items():
    CASES[f"rows.{suffix}"] = lambda path, save=save: save(path, {"x": np.zeros(SAMPLES)})
    CASES[f"columns.{suffix}"] = lambda path, save=save: save(
        path, {f"x{index}": np.zeros(1000) for index in range(COLUMNS)}
    )


def measure(path):
    resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
    import diffclear as dc

    rig = dc.Mechanism(
        bodies={"block": dc.Body(mass=1.0, inertia=1.0)},
        joints={"rail": dc.Prismatic(child="block")},
        sensors={"x": dc.Sensor(measures="joints.rail.position")},
    )
    read, start = dc.read_recording, time.process_time()
    try:
        outcome = f"read {len(read(path, rig).times):,} samples"
    except dc.InputError as error:
        outcome = error.problem.split(". ")[0]
    seconds = time.process_time() - start
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    size = path.stat().st_size
    print(f"{path.name:38} {size / 1e6:5.0f} MB {seconds:5.1f} s {peak / 1e9:5.2f} GB  {outcome}")


if __name__ == "__main__":
    wanted = "".join(sys.argv[1:2])
    if Path(wanted).is_file():
        measure(Path(wanted))
    for name in filter(lambda name: wanted in name, CASES):
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](path := Path(folder) / name)
            subprocess.run([sys.executable, __file__, path], check=False)
