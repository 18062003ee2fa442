"""A sweep's results so far: in memory, or in a folder from which it can be resumed."""

import json
import math
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from .._errors import InputError
from ..files.storage import make_folder, write_text

_MOST_IN_MEMORY = 2**32
_MANIFEST, _FAILURES = "sweep.json", "failures.jsonl"
_SAVE_EVERY = 2.0

Shapes = Mapping[str, tuple[int, ...]]


def partial_folder(out: Path) -> Path:
    return out.with_name(f"{out.name}.partial")


class Ledger:
    """An array for each measure, with the run along the first axis.

    In a folder each is a mapped file. A run is marked as done only once its values are on the
    disk, so a kill at any moment loses only the last few seconds.
    """

    def __init__(self, shapes: Shapes, runs: int, folder: Path | None, fingerprint: str) -> None:
        self._folder, self._unsaved, self._saved_at = folder, [], time.monotonic()
        self.failures: dict[int, str] = {}
        kinds: dict[str, Any] = {name: ((runs, *shape), float) for name, shape in shapes.items()}
        kinds["steps"] = ((runs,), np.int64)
        self.size = sum(8 * math.prod(shape) for shape, _ in kinds.values())
        if folder is None:
            if self.size > _MOST_IN_MEMORY:
                raise InputError(
                    f"the results would take {self.size / 1e9:.3g} GB. Pass out= to keep them on "
                    "disk, or keep only summaries, with trajectories=False."
                )
            self.arrays: dict[str, Any] = {name: np.zeros(*kind) for name, kind in kinds.items()}
            self.done: Any = np.zeros(runs, bool)
            return
        resuming = self._is_ours(folder, fingerprint)
        try:
            if not resuming:
                self._make_room(folder)
            *arrays, self.done = (
                open_memmap(folder / f"{index}.npy", "r+" if resuming else "w+", kind, shape)
                for index, (shape, kind) in enumerate((*kinds.values(), ((runs,), bool)))
            )
            self.arrays = dict(zip(kinds, arrays, strict=True))
            if resuming:
                self._read_failures(folder)
        except (OSError, ValueError) as error:
            problem = f"cannot be used ({error}). Delete it to start again."
            raise InputError(problem, file=folder) from None
        write_text(folder / _MANIFEST, json.dumps({"format": 1, "fingerprint": fingerprint}))

    @staticmethod
    def _is_ours(folder: Path, fingerprint: str) -> bool:
        """Whether the folder holds part of this very sweep. Part of another is refused."""
        if not (folder / _MANIFEST).is_file():
            return False
        if fingerprint.encode() not in (folder / _MANIFEST).read_bytes():
            raise InputError(
                "holds part of a different sweep: the config, the device or the installed software "
                "has changed. Change it back to resume, or delete this folder to start again.",
                file=folder,
            )
        return True

    def _make_room(self, folder: Path) -> None:
        make_folder(folder)
        (folder / _FAILURES).write_bytes(b"")
        if shutil.disk_usage(folder).free < 2 * self.size:
            raise InputError(
                f"needs {2 * self.size / 1e9:.3g} GB, and the disk has less. Choose another place, "
                "or keep only summaries.",
                file=folder,
            )

    def _read_failures(self, folder: Path) -> None:
        for line in (folder / _FAILURES).read_text().split("\n"):
            if line.endswith('"]'):  # A kill may cut a line short, before its run is marked.
                run, message = json.loads(line)
                self.failures[run] = message

    def record(self, runs: np.ndarray, values: Mapping[str, np.ndarray]) -> None:
        for name, array in self.arrays.items():
            array[runs] = values[name]
        failed = ~values["ok"]
        self.failures |= dict(zip(runs[failed].tolist(), values["status"][failed], strict=True))
        self._unsaved.append(runs)
        if time.monotonic() > self._saved_at + _SAVE_EVERY:
            self.save()

    def save(self) -> None:
        runs = np.concatenate([np.zeros(0, int), *self._unsaved])
        if self._folder is not None:
            for array in self.arrays.values():
                array.flush()
            failed = (run for run in runs.tolist() if run in self.failures)
            with (self._folder / _FAILURES).open("a") as stream:
                stream.writelines(f"\n{json.dumps([run, self.failures[run]])}" for run in failed)
        self.done[runs] = True
        if self._folder is not None:
            self.done.flush()
        self._unsaved, self._saved_at = [], time.monotonic()

    def discard(self) -> None:
        """Remove the folder's files, and no others."""
        if self._folder is not None:
            names = [f"{index}.npy" for index in range(len(self.arrays) + 1)]
            self.arrays, self.done = {}, None
            for name in (_MANIFEST, _FAILURES, *names):
                (self._folder / name).unlink(missing_ok=True)
            if not any(self._folder.iterdir()):
                self._folder.rmdir()
