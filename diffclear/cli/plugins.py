"""Loading the kinds of part that a config can name: ours, and the user's from `--import`."""

import importlib
import importlib.util
import pkgutil
import sys
import traceback
from pathlib import Path

from .._errors import InputError


def import_shipped_parts() -> None:
    """Import every law, joint, force and sensor. A config can name only a class that is loaded."""
    for folder in ("laws", "mechanism"):
        package = importlib.import_module(f"..{folder}", __package__)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def import_file(path: Path) -> None:
    """Run a Python file as a module, so that configs can name the classes that it defines.

    Raises:
        InputError: If the file is not Python, or raises an exception. The message has its line.
    """
    spec = importlib.util.spec_from_file_location(f"imported_{path.stem}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise InputError("is not a Python file. Name one that ends in .py.", "--import", path)
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}" for frame in frames if frame.filename == spec.origin]
        problem = f"{type(error).__name__}: {error}"
        raise InputError(problem, lines[-1] if lines else "", path) from None
