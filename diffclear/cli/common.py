"""What several commands share."""

import hashlib
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._errors import InputError, located
from ..files.config import Config
from ..identification.study import Study
from ..mechanism.inertia import unresisted_joints
from ..mechanism.measured import recorded_inputs
from ..simulation.noise import Seed, sensor_noise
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
        delays = [float(sensor.delay or 0.0) for sensor in study.mechanism.sensors.values()]
        lead = -min([0.0, *delays])
        end = min(signal.span[1] for signal in recorded_inputs(study.mechanism))
        return recording.times[recording.times + lead <= end], recording.origin
    if study.times is None:
        raise InputError(
            'is missing. Add it, with duration = "1 s" and rate = "1 kHz".', "simulate"
        )
    return study.times, 0.0


def first_origin(study: Study) -> float:
    """Return the time (s) of the initial state in the first recording, or zero without any."""
    return study.recordings[0].origin if study.recordings else 0.0


def simulate_seed(source: Config, study: Study, flag: int | None = None) -> int | None:
    """Check and return the noise seed for `simulate`: the flag's, or else the config's."""
    if flag is None:
        key = "simulate.noise_seed"
        seed = source.document.unwrap().get("simulate", {}).get("noise_seed")
    else:
        key = "--noise-seed"
        seed = flag
    if seed is not None:
        with located(key):
            Seed().convert(seed)
            sensor_noise(study.mechanism)  # This refuses a model that has no noise to add.
    return seed


def is_printed(*outputs: Path | None) -> bool:
    """Tell whether one of the outputs is standard output, which messages must then keep out of."""
    return any(path is not None and descriptor(path) == 1 for path in outputs)


def check_pictures(picture: Path | None, film: Path | None = None) -> None:
    """Refuse, before the work, a name that is not that of a picture or of an animation."""
    if picture is None and film is None:
        return
    from ..report import canvas, drawing  # matplotlib is slow to import.

    if picture is not None:
        canvas.check_picture(picture)
    if film is not None:
        drawing.check_film(film)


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
    mechanism = study.mechanism
    stand_ins = {}
    for joint in unresisted_joints(mechanism.bodies, mechanism.joints):
        body = mechanism.joints[joint].child
        stand_ins[f"bodies.{body}.mass"] = 1.0
        stand_ins[f"bodies.{body}.inertia"] = 1.0
    if not study.recordings:
        stand_ins |= dict.fromkeys(mechanism.measured_inputs(), 0.0)
    run = first_instant(mechanism.with_values(stand_ins), study.solver, first_origin(study))
    if not run.status.ok:
        raise InputError(f"the mechanism cannot start: {run.status.message}")
    return run
