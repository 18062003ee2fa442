"""A sweep's results so far: in memory, or in a folder from which it can be resumed."""

import json
import math
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .._errors import InputError
from ..storage.writing import ANYTHING, followed, write_text, writing_to
from .arrays import DiskArray

_MOST_IN_MEMORY = 4 * 2**30
_MANIFEST = "sweep.json"
_FAILURES = "failures.jsonl"
_SAVE_EVERY = 2.0
"""The seconds between two saves, each of which waits for the disk."""

Shapes = Mapping[str, tuple[int, ...]]


def partial_folder(out: Path) -> Path:
    """Return where finished runs wait for `out`. It is beside the file, not a link to that."""
    file = followed(out) if out.is_symlink() else out
    return file.with_name(f"{file.name}.partial")


def check_room(size: int, folder: Path | None) -> None:
    """Refuse `size` bytes of results if the memory, or a new sweep's `folder`, cannot hold them."""
    if folder is None:
        if size > _MOST_IN_MEMORY:
            raise InputError(
                f"the results would take {size / 1e9:.3g} GB, and the limit in memory is 4 GB. "
                "Pass a file as out= to keep them on disk, or keep only summaries, with "
                "trajectories=False."
            )
    # The size counts twice, since the folder is removed only once the netCDF file is written.
    elif not (folder / _MANIFEST).is_file() and shutil.disk_usage(folder).free < 2 * size:
        raise InputError(
            f"needs {2 * size / 1e9:.3g} GB, and the disk has less. Choose another place, or keep "
            "only summaries.",
            file=folder,
        )


class Ledger:
    """The runs that are done, and an array for each variable with a row for each run.

    In a `folder` each array is a file. A run is marked as done only once its values are on the
    disk, so a kill at any moment loses only the last few seconds.
    """

    def __init__(self, shapes: Shapes, runs: int, folder: Path | None, fingerprint: str) -> None:
        self.folder = folder
        self._unsaved = []
        self._saved_at = time.monotonic()
        self.failures: dict[int, str] = {}
        self.done = np.zeros(runs, bool)
        kinds = {name: ((runs, *shape), np.dtype(float)) for name, shape in shapes.items()}
        kinds["steps"] = ((runs,), np.dtype(np.int64))
        self.size = sum(8 * math.prod(shape) for shape, _ in kinds.values())
        check_room(self.size, folder)
        self._arrays: Mapping[str, np.ndarray | DiskArray]
        if folder is None:
            self._arrays = {name: np.zeros(*kind) for name, kind in kinds.items()}
            return
        # The files are numbered, since a variable's name may not suit a file. The last marks runs.
        layouts = (*kinds.values(), (self.done.shape, self.done.dtype))
        self._files = [DiskArray(folder / f"{n}.npy", *layout) for n, layout in enumerate(layouts)]
        *arrays, self._marks = self._files
        self._arrays = dict(zip(kinds, arrays, strict=True))
        if (folder / _MANIFEST).is_file():
            self._resume(folder, fingerprint)
        else:
            self._begin(folder, fingerprint)

    def _begin(self, folder: Path, fingerprint: str) -> None:
        with self.recording(), writing_to(folder):
            for file in self._files:
                file.create()
            (folder / _FAILURES).write_bytes(b"")
            # The manifest comes last, so that a folder which has one is complete.
            manifest = json.dumps({"format": 1, "fingerprint": fingerprint})
            write_text(folder / _MANIFEST, manifest, ANYTHING)

    def _resume(self, folder: Path, fingerprint: str) -> None:
        try:
            is_ours = json.loads((folder / _MANIFEST).read_bytes())["fingerprint"] == fingerprint
            if is_ours:
                for file in self._files:
                    file.read()  # This raises if the file is damaged.
                self.done = np.array(self._marks.read())
                self._read_failures(folder)
        except (OSError, ValueError, EOFError, LookupError, TypeError) as error:
            problem = f"is damaged ({error}). Delete it to start again."
            raise InputError(problem, file=folder) from None
        if not is_ours:
            raise InputError(
                "holds part of a different sweep: the config, the device or the installed software "
                "has changed. Change it back to resume, or delete this folder to start again.",
                file=folder,
            )

    def _read_failures(self, folder: Path) -> None:
        for line in (folder / _FAILURES).read_text().split("\n"):
            if line.endswith('"]'):  # A kill may cut a line short, before its run is marked.
                run, message = json.loads(line)
                self.failures[run] = message

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Save on leaving, whatever the reason. A failure before any run leaves no files."""
        with self.explaining():
            try:
                yield
            except BaseException:
                if not (self._unsaved or self.done.any()):
                    self.discard()
                raise
            finally:
                self.save()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Add to a failure to write that the finished runs are not lost."""
        try:
            yield
        except InputError as error:
            if self.folder is not None and error.file is not None and self.done.any():
                error.problem += (
                    f" The finished runs are kept in {self.folder}. The sweep resumes from that"
                    " folder, which can be moved with its output."
                )
            raise

    def record(self, runs: np.ndarray, values: Mapping[str, np.ndarray]) -> None:
        """Store the `values` of these `runs`, and save them if the last save was a while ago."""
        for name, array in self._arrays.items():
            array[runs] = values[name]
        failed = ~values["ok"]
        self.failures |= dict(zip(runs[failed].tolist(), values["status"][failed], strict=True))
        self._unsaved.append(runs)
        if time.monotonic() > self._saved_at + _SAVE_EVERY:
            self.save()

    def save(self) -> None:
        """Mark the recorded runs as done."""
        if not self._unsaved:
            return
        runs = np.concatenate(self._unsaved)
        if self.folder is not None:
            failed = (run for run in runs.tolist() if run in self.failures)
            with writing_to(self.folder), (self.folder / _FAILURES).open("a") as stream:
                stream.writelines(f"\n{json.dumps([run, self.failures[run]])}" for run in failed)
            for file in self._files[:-1]:  # The values must reach the disk before the marks.
                file.sync()
            self._marks[runs] = np.ones(len(runs), bool)
            self._marks.sync()
        self.done[runs] = True
        self._unsaved = []
        self._saved_at = time.monotonic()

    def values(self, name: str) -> np.ndarray:
        """Return a variable, or the `steps`, for every run."""
        array = self._arrays[name]
        return array.read() if isinstance(array, DiskArray) else array

    def discard(self) -> None:
        """Remove the folder's files, and no others."""
        if self.folder is not None:
            arrays = (file.path for file in self._files)
            for path in (self.folder / _MANIFEST, self.folder / _FAILURES, *arrays):
                path.unlink(missing_ok=True)
