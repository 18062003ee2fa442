"""What several commands share."""

import hashlib
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._errors import InputError
from ..files.config import Config
from ..identification.study import Study
from ..mechanism.inertia import unresisted_joints
from ..mechanism.measured import recorded_inputs
from ..simulation.run import Run, first_instant
from ..storage.writing import descriptor
from .console import say

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Files = list[Path] | None


def run_times(study: Study) -> tuple[np.ndarray, float]:
    """Return the times at which to report a run, and its start."""
    if study.recordings and study.mechanism.measured_inputs():
        recording = study.recordings[0]
        # The last readings of a sensor that leads would answer to inputs that were never recorded.
        lead = max([0.0, *(-float(s.delay or 0.0) for s in study.mechanism.sensors.values())])
        end = min(signal.span[1] for signal in recorded_inputs(study.mechanism))
        return recording.times[recording.times + lead <= end], recording.origin
    if study.times is None:
        raise InputError(
            'is missing. Add it, with duration = "1 s" and rate = "1 kHz".', "simulate"
        )
    return study.times, 0.0


def is_printed(*outputs: Path | None) -> bool:
    """Tell whether one of the outputs is standard output, which messages must then keep out of."""
    return any(path is not None and descriptor(path) == 1 for path in outputs)


def check_pictures(picture: Path | None, film: Path | None = None) -> None:
    """Refuse, before the work, a name that is not that of a picture or of an animation."""
    if picture is None and film is None:
        return
    from ..report import canvas, drawing  # matplotlib is slow to import.

    for path, check in ((picture, canvas.check_picture), (film, drawing.check_film)):
        if path is not None:
            check(path)


def save_figure(figure: "Figure", path: Path, err: bool, force: bool) -> None:
    """Save `figure` and say so, on standard error if `err`."""
    from ..report.canvas import save

    save(figure, path, force)
    say(f"Wrote {path}", err=err)


def provenance(
    source: Config, files: Iterable[Path], digests: Mapping[Path, bytes] = {}
) -> dict[str, str]:
    """Return a report's rows on the command, its `files` and its imports.

    A file is read for its SHA-256 digest only if that is not among the `digests`.
    """
    details = {"Command": shlex.join(["diffclear", *sys.argv[1:]])}
    for index, file in enumerate([*files, *source.imports], 1):
        digest = digests.get(file)
        if digest is None and file.is_file():  # A pipe cannot be read twice.
            with file.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").digest()
        details[f"File {index}"] = (
            str(file) if digest is None else f"{file}, SHA-256 {digest.hex()}"
        )
    return details


def started(study: Study) -> Run:
    """Simulate the mechanism's first instant. One that cannot even start is bad input.

    So that a first draft can be drawn, measured inputs are zero until there is a recording, and a
    joint that moves no inertia is given some.
    """
    start, mechanism = study.recordings[0].origin if study.recordings else 0.0, study.mechanism
    names = unresisted_joints(mechanism.bodies, mechanism.joints)
    bodies = {mechanism.joints[name].child for name in names}
    values = {f"bodies.{name}.{key}": 1.0 for name in bodies for key in ("mass", "inertia")}
    values |= {} if study.recordings else dict.fromkeys(mechanism.measured_inputs(), 0.0)
    run = first_instant(mechanism.with_values(values), study.solver, start)
    if not run.status.ok:
        raise InputError(f"the mechanism cannot start: {run.status.message}")
    return run
