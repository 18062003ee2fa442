"""Recognising a recording's format from its contents, and handing it to the right reader."""

import dataclasses
import functools
import re
import zipfile
from collections.abc import Collection
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..._errors import InputError, located, require_type
from ..decoding import open_text
from ..read_options import ReadOptions
from . import binary, instruments, json_logs, lerobot
from .arrays import from_frame
from .cells import Notation
from .limits import check_bytes, check_table
from .messages import as_messages
from .table import DataTable
from .text import read_delimited

TableSource = str | PathLike[str] | pd.DataFrame

_MATLAB = rb"MATLAB 5|[\0\x0a\x14\x1e]\0{3}.{8}\0{4}[^\0]\0{3}[A-Za-z]"
"""Version 4, which PicoScope writes, has no signature but the header of its first matrix."""
_EXTRAS = {"pyarrow": "parquet", "rosbags": "ros", "mcap": "ros", "pyuff": "uff", "asammdf": "mdf"}
"""The extra of diffclear that installs each optional library."""


def open_table(
    source: TableSource, options: ReadOptions, wanted: Collection[str] = ()
) -> DataTable:
    """Read a file, a folder or a DataFrame. The `wanted` columns help to find a header."""
    require_type(source, str | PathLike | pd.DataFrame, "source", "a file's path or a DataFrame")
    if isinstance(source, pd.DataFrame):
        table = from_frame(source)
    else:
        with located(file=Path(source)):
            table = _read_or_explain(Path(source), options, wanted)
    if options.decimal:
        table = dataclasses.replace(table, notation=Notation(options.decimal, stated=True))
    return as_messages(table)


def _read_or_explain(path: Path, options: ReadOptions, wanted: Collection[str]) -> DataTable:
    """Read a file, and turn whatever a library raises into a message."""
    try:
        return _folder(path) if path.is_dir() else _file(path, options, wanted)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        extra = _EXTRAS[str(error.name).partition(".")[0]]
        problem = f"is in a format that needs an extra: pip install 'diffclear[{extra}]'."
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        problem = f"cannot be read: {error.strerror}. Check the path."
    except MemoryError:
        problem = "does not fit in memory. Export only what you need of it."
    except Exception as error:  # Each library fails in its own ways on a damaged file.
        problem = f"is damaged or cut short ({error!s:.100}). Save it again."
    raise InputError(problem)


def _folder(path: Path) -> DataTable:
    if (path / lerobot.INFO).is_file():
        return lerobot.read_lerobot(path)
    if not (path / "metadata.yaml").is_file():
        raise InputError("is a folder, but no ROS 2 bag or LeRobot data set. Name a file in it.")
    from .ros import read_bag

    check_bytes(sum(file.stat().st_size for file in path.iterdir()))
    return read_bag(path, is_ros1=False)


def _file(path: Path, options: ReadOptions, wanted: Collection[str]) -> DataTable:
    """Choose a reader by the first bytes. One whose library is slow to load is imported late."""
    check_bytes(path.stat().st_size)
    with path.open("rb") as stream:
        begins = functools.partial(re.match, string=stream.read(256), flags=re.DOTALL)
    if begins(rb"PK\x03\x04"):
        return _zip_archive(path, options, wanted)
    if begins(rb"\xd0\xcf\x11\xe0"):  # Excel's older, binary workbooks.
        return _workbook(path, options, wanted)
    if begins(rb"\x89HDF|MATLAB 7\.3"):
        from .hdf5 import read_hdf5

        return read_hdf5(path)
    if begins(rb"TDSm"):
        from .tdms import read_tdms

        return read_tdms(path)
    if begins(rb"\x89MCAP"):
        from .ros import read_mcap

        return read_mcap(path)
    if begins(rb"#ROSBAG|SQLite format"):
        from .ros import read_bag

        return read_bag(path, is_ros1=bool(begins(rb"#ROSBAG")))
    if begins(rb"PAR1\x15"):
        root = path.absolute().parent.parent.parent  # LeRobot keeps its files in data/CHUNK/.
        is_lerobot = (root / lerobot.INFO).is_file()
        return lerobot.read_lerobot(root, path) if is_lerobot else binary.read_parquet(path)
    if begins(rb"\x1f\x8b"):
        raise InputError("is compressed with gzip. Unpack it first.")
    for signature, read in (
        (rb"\x93NUMPY", binary.read_numpy),
        (_MATLAB, binary.read_matlab),
        (rb"(RIF[FX]|RF64).{4}WAVE", instruments.read_wav),
        (rb"\s*    -1 *\r?\n +\d+b?\s", instruments.read_uff),
        (rb"MDF {5}|UnFinMF ", instruments.read_mdf),
    ):
        if begins(signature):
            return read(path)
    return _text(path, options, wanted)


def _zip_archive(path: Path, options: ReadOptions, wanted: Collection[str]) -> DataTable:
    """Read NumPy's `.npz`, or an Excel or OpenDocument workbook, all of which are zip archives."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
    if all(name.endswith(".npy") for name in names):
        return binary.read_numpy(path)
    if any(name.startswith(("xl/", "content.xml")) for name in names):
        return _workbook(path, options, wanted)
    raise InputError("is a zip archive. Unpack it, and name the recording within.")


def _workbook(path: Path, options: ReadOptions, wanted: Collection[str]) -> DataTable:
    from .spreadsheets import read_workbook

    return read_workbook(path, options.sheet, wanted)


def _text(path: Path, options: ReadOptions, wanted: Collection[str]) -> DataTable:
    """Read a text file as LabVIEW's, as JSON, or else as delimited text."""
    line_count = _count_lines(path)
    check_table(samples=line_count - 1)
    with open_text(path, options.encoding) as stream:
        opening = stream.read(4000)
        if not opening:
            raise InputError("is empty. Is it the right file?")
        if opening.startswith("LabVIEW Measurement"):
            from .lvm import read_lvm

            return read_lvm(opening + stream.read())
        table = json_logs.read_json(stream) if json_logs.OPENING.match(opening) else None
        return table or read_delimited(stream, line_count, wanted, options.decimal)


def _count_lines(path: Path) -> int:
    """Count the line breaks of a file without decoding it or holding it whole."""
    with path.open("rb") as stream:
        count = 0
        while block := stream.read(2**20):
            codes = np.frombuffer(block, np.uint8)
            count += np.count_nonzero(codes == ord("\n")) or np.count_nonzero(codes == ord("\r"))
    return int(count)
