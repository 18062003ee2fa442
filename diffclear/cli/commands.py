"""What each command does; its help is in `__init__.py`. Importing this takes a second or two."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import diffclear

from .. import _api
from .._errors import ComputationError, InputError, join_key, located
from .._fields import Number
from .._jax.devices import find_device
from .._jax.xla.compiling import keep_all_programs
from ..files.config import Config
from ..files.document import parse_setting
from ..files.examples import copy_example, start_from_model
from ..files.export.module import module_path
from ..files.export.saving import export_config
from ..files.motions import write_motion
from ..files.robots.reading import SUFFIXES
from ..files.runs import write_run, write_table
from ..files.trends import trend_request
from ..files.units import to_si
from ..files.wear import wear_request
from ..identification.diagnosis import about_limit
from ..identification.study import Study
from ..inference.plan import limit_uses
from ..mechanism.cycle import rhythms
from ..mechanism.inertia import require_resisted_joints
from ..report.linkage import describe_linkage
from ..report.motion import describe_motion, use_lines
from ..report.plan import describe_plan
from ..report.study import describe_study
from ..report.sweep_text import describe_design
from ..report.text import abridged
from ..simulation.noise import Seed, sensor_noise
from ..simulation.status import Outcome
from ..storage import kinds
from ..summaries.linkage import linkage_of
from .common import Files, check_pictures, is_printed, run_times, save_figure, started
from .console import say
from .fitting import candidate_studies
from .fitting import compare as compare
from .fitting import fit as fit
from .outputs import check_outputs, input_files, save_or_rescue
from .plugins import import_file
from .sweeping import sweep as sweep
from .sweeping import sweep_arguments
from .trending import trend as trend


def begin(config: Path, settings: list[str] | None, imports: Files, device: str = "cpu") -> Config:
    """Make the settings of the whole process that only a command may, and read the config."""
    keep_all_programs()
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")  # Starting a GPU would claim its memory.
    try:
        find_device(device)
    except InputError as error:
        raise InputError(error.problem, "--device", "") from None
    for file in imports or ():
        import_file(file)
    with located(file=config):
        return Config(config, dict(map(parse_setting, settings or [])), imports or ())


def _simulate_seed(source: Config, study: Study, flag: int | None = None) -> int | None:
    """Check and return the noise seed for `simulate`: the flag's, or else the config's."""
    seed = source.document.unwrap().get("simulate", {}).get("noise_seed") if flag is None else flag
    if seed is not None:
        with located("simulate.noise_seed" if flag is None else "--noise-seed"):
            Seed().convert(seed)
            sensor_noise(study.mechanism)
    return seed


def init(
    name: str, folder: Path, logs: Files, settings: list[str] | None, gears: str | None
) -> None:
    overrides = dict(map(parse_setting, settings or []))
    if Path(name).suffix.lower() in SUFFIXES:
        config = start_from_model(Path(name), folder, logs or [], overrides, gears)
        path = shlex.quote(str(config))
        step = f"fit {path}" if logs else f"check {path} --plot robot.png"
        joints = Config(config).document.unwrap().get("joints", {})
        motions = {joint: table.get("motion") for joint, table in joints.items()}
        if held := [joint for joint in motions if isinstance(motions[joint], int | float)]:
            say(f"Held still, since no column gives their motion: {', '.join(held)}")
        say(f"Wrote {config}\nNext: diffclear {step}")
        return
    if gears:
        raise InputError("goes with a URDF or MJCF file, and not with an example.", "--gears")
    if logs:
        raise InputError("goes with a URDF or MJCF file. For an example, give it to fit.", "--data")
    config, *data = copy_example(name, folder, overrides)
    say(f"Wrote {', '.join(map(str, (config, *data)))}")
    path, tables = shlex.quote(str(config)), Config(config).document
    if absent := [file.name for file in Config(config).files() if not file.exists()]:
        say(f"Next: put {', '.join(absent)} beside it, and run diffclear fit {path}")
    elif "trend" in tables or "wear" in tables:
        say(f"Next: diffclear trend {path}")
    elif "fit" in tables:
        say(f"Next: diffclear fit {path}{'' if data else ' --data FILE'}")
    elif "sweep" in tables:
        say(f"Next: diffclear sweep {path} --out sweep.nc")
    else:
        say(f"Next: diffclear simulate {path} --out run.csv")


@contextlib.contextmanager
def _quick_compilation() -> Iterator[None]:
    """Leave programs unoptimised, for work that takes far longer to compile than to run."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)


@_quick_compilation()
def check(source: Config, data: Files, picture: Path | None, force: bool) -> None:
    check_pictures(picture)
    study = source.study(data)
    check_outputs([("--plot", picture, kinds.PLOT)], input_files(source, data), force)
    _simulate_seed(source, study)
    initial, err = started(study), is_printed(picture)
    parts = [describe_study(study, initial)]
    linkage = linkage_of(study.mechanism, study.solver, _driven_span(study))
    if linkage is not None:
        parts.append(describe_linkage(study.mechanism, linkage))
    if study.sweep:
        parts.append(describe_design(sweep_arguments(study)[1]))
    if "compare" in source.document:
        parts.append(f"Candidates to compare: {', '.join(candidate_studies(source, [], [])[1])}")
    if "trend" in source.document:
        request = trend_request(source, study, [], [])
        parts.append(f"Dated recordings for the trend: {len(request.visits)}")
    if "wear" in source.document:
        count = len(wear_request(source, study.mechanism).arguments["inspections"])
        parts.append(f"Inspections for the forecast of wear: {count}")
    say("\n\n".join(parts), err=err)
    if picture is not None:
        paths = None if linkage is None else linkage.run
        figure = diffclear.plot.mechanism(study.mechanism, initial, paths=paths)
        save_figure(figure, picture, err, force)


def _driven_span(study: Study) -> tuple[float, float] | None:
    """Return the first and last time (s) of all a study's runs, or None if its machine runs on."""
    spans = [(each.origin, each.times[-1]) for each in (*study.recordings, *study.validation)]
    if study.times is not None:
        spans.append((0.0, study.times[-1]))
    if not spans or (study.initial_state == "unknown" and any(rhythms(study.mechanism))):
        return None
    return float(np.min(spans)), float(np.max(spans))


def simulate(
    source: Config,
    data: Files,
    out: Path,
    picture: Path | None,
    film: Path | None,
    noise_seed: int | None,
    force: bool,
) -> None:
    check_pictures(picture, film)
    study = source.study(data, inputs_only=True)
    times, start = run_times(study)
    seed = _simulate_seed(source, study, noise_seed)
    require_resisted_joints(study.mechanism.bodies, study.mechanism.joints)
    outputs = [
        ("--out", out, kinds.RUN),
        ("--plot", picture, kinds.PLOT),
        ("--animate", film, kinds.ANIMATION),
    ]
    check_outputs(outputs, input_files(source, data), force)
    err = is_printed(out, picture, film)
    wanted = () if study.mechanism.sensors and picture is None and film is None else None
    run = _api.simulate(
        study.mechanism, times, study.solver, start=start, outputs=wanted, noise_seed=seed
    )
    if not run.status.ok:
        if int(run.status.code) in (Outcome.OPEN_LOOP, Outcome.BURIED):
            raise InputError(f"the mechanism cannot start: {run.status.message}")
        if int(run.status.code) == Outcome.DRIVES_CONFLICT:
            raise InputError(run.status.message)
        raise ComputationError(f"{source.path}: {run.status.message}")
    time_column = source.document.get("fit", {}).get("time_column")
    save_or_rescue(lambda path: write_run(path, study.mechanism, run, time_column, force), out)
    noisy = "" if seed is None else f", with noise from seed {seed}"
    say(f"Wrote {len(times)} simulated samples to {out}{noisy}", err=err)
    if picture is not None:
        save_figure(diffclear.plot.run(study.mechanism, run), picture, err, force)
    if film is not None:
        diffclear.plot.animation(study.mechanism, run, film, force=force)
        say(f"Wrote {film}", err=err)


def plan(source: Config, data: Files, place: str | None, time_limit: float) -> None:
    study = source.study(data, inputs_only=True)
    lacks_noise = any(sensor.noise is None for sensor in study.mechanism.sensors.values())
    if study.limits and lacks_noise and place is None:  # The limits can be checked all the same.
        uses = limit_uses(study)
        say(
            "\n".join(
                [*use_lines(uses), "Give each sensor its `noise`, to have the intervals too."]
            )
        )
    else:
        expected = _api.plan(study, place=place, time_limit=time_limit)
        uses = expected.uses
        say("\n".join([*use_lines(uses), describe_plan(expected, study)]))
    if beyond := [about_limit(use).message for use in uses if use.is_beyond]:
        raise ComputationError(beyond[0])


def _quantity(text: str, unit: str, key: str) -> float:
    """Read an option that is a bare number in the SI `unit`, or has a unit of its own."""
    with located(key):
        return float(Number(unit).convert(to_si(parse_setting(f"{key}={text}")[1], unit)))


def design(source: Config, duration: str, rate: str, out: Path, seed: int, force: bool) -> None:
    study = source.study([], [])
    check_outputs([("--out", out, kinds.RUN)], input_files(source), force)
    seconds = _quantity(duration, "s", "duration")
    hertz = _quantity(rate, "Hz", "rate")
    motion = _api.design(study, seconds, rate=hertz, seed=seed)
    err = is_printed(out)
    say(describe_motion(motion), err=err)
    save_or_rescue(lambda path: write_motion(path, study.mechanism, motion, force), out)
    say(f"Wrote {len(motion.times)} samples to {out}", err=err)


def export(source: Config, out: Path, force: bool) -> None:
    outputs = [("--out", out, kinds.MODEL), ("--out", module_path(out), kinds.MODULE)]
    check_outputs(outputs, input_files(source), force)
    written = export_config(source, out, force)
    say(f"Wrote {written.model}, which loads as the mechanism is, and {written.module}")
    if written.unusable:
        say(f"Left as they were, since they are not usable: {abridged(written.unusable)}")
    if written.lost:
        say(f"The model file cannot hold, or holds only roughly: {abridged(written.lost)}")
    for note in written.notes:
        say(note)


def wear(source: Config, data: Files, out: Path | None, picture: Path | None, force: bool) -> None:
    from ..report.wear import describe_wear

    check_pictures(picture)
    study = source.study(data, inputs_only=True)
    arguments, calendar, results = wear_request(source, study.mechanism)
    outputs = [("--out", out, kinds.WEAR), ("--plot", picture, kinds.PLOT)]
    check_outputs(outputs, input_files(source, data, results), force)
    start, err = study.recordings[0].origin if study.recordings else 0.0, is_printed(out, picture)
    try:
        forecast = _api.forecast_wear(
            study.mechanism, **arguments, solver=study.solver, start=start
        )
    except InputError as error:
        error.key = join_key("wear", error.key) if error.key in arguments else error.key
        raise
    say(describe_wear(forecast, calendar), err=err, color="yellow" if forecast.warnings else None)
    if out is not None:
        days = forecast.cycles / calendar.cycles_per_day
        columns = {"cycles": forecast.cycles, "age (days)": days}
        columns["clearance (m)"] = forecast.clearance
        save_or_rescue(lambda path: write_table(path, columns, kinds.WEAR.unless(force)), out)
        say(f"Wrote {out}", err=err)
    if picture is not None:
        save_figure(diffclear.plot.wear(forecast), picture, err, force)
