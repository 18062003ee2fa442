"""Reading the file that a config names as its `model`."""

from contextlib import suppress
from pathlib import Path

from ..._errors import InputError, located
from .markup import problem_in, read_xml, tag_of
from .mjcf import expand_includes, read_mjcf
from .tables import Robot
from .urdf import read_urdf

SUFFIXES = (".urdf", ".xacro", ".xml", ".mjcf", ".sdf")
"""A file with one of these is a model, and not a config."""


def read_robot(path: Path) -> Robot:
    """Read a URDF or MJCF file, which its root element tells apart, or raise `InputError`."""
    with located(file=path):
        root = read_xml(path)
        read = {"robot": read_urdf, "mujoco": read_mjcf}.get(tag_of(root))
        if read is None:
            cure = "Convert it to URDF, which begins with <robot>, or MJCF, with <mujoco>."
            raise problem_in(root, f"is not a model that diffclear reads. {cure}")
        return read(root, path)


def model_files(path: Path) -> list[Path]:
    """List a model file, and then the files that it includes if it is readable MJCF."""
    if not path.is_file():
        return [path]
    with suppress(InputError):  # Whatever reads the model says what is wrong with it.
        root = read_xml(path)
        if tag_of(root) == "mujoco":
            return [path, *expand_includes(root, path)]
    return [path]
