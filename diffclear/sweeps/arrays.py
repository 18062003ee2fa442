"""Arrays that are too large for memory, filled a few rows at a time."""

import dataclasses
import math
import os
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from ..storage.writing import writing_to


@dataclasses.dataclass(frozen=True)
class DiskArray:
    """An array in a `.npy` file.

    Rows are written as to any file. Through a memory map, a full disk would kill the process.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def create(self) -> None:
        """Make the file, full of zeros."""
        open_memmap(self.path, "w+", self.dtype, self.shape)

    def read(self) -> np.ndarray:
        """Map the whole array. Raises `ValueError` if the file does not hold it."""
        array = open_memmap(self.path, "r")
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            raise ValueError(f"{self.path.name} holds another array")
        return np.asarray(array)

    def __setitem__(self, rows: np.ndarray, values: np.ndarray) -> None:
        width = self.dtype.itemsize * math.prod(self.shape[1:])
        gaps = np.flatnonzero(np.diff(rows) != 1) + 1
        with writing_to(self.path.parent), self.path.open("r+b") as stream:
            for stretch, part in zip(np.split(rows, gaps), np.split(values, gaps), strict=True):
                # Counting from the end of the file avoids needing the length of its header.
                stream.seek((int(stretch[0]) - self.shape[0]) * width, os.SEEK_END)
                stream.write(part.astype(self.dtype).tobytes())

    def sync(self) -> None:
        """Wait until what was written is on the disk."""
        with writing_to(self.path.parent), self.path.open("r+b") as stream:
            os.fsync(stream.fileno())
