"""`begin`, the shorter commands, and the names of the rest. Their help is in `__init__.py`."""

from pathlib import Path

import jax

from .._errors import ComputationError, InputError, join_key, located
from .._fields import Number
from .._jax.devices import find_device
from .._jax.xla.compiling import keep_all_programs
from ..files.config import Config
from ..files.document import parse_setting
from ..files.export.module import module_path
from ..files.export.saving import export_config
from ..files.motions import write_motion
from ..files.runs import write_run, write_table
from ..files.units import to_si
from ..files.wear import wear_request
from ..identification.diagnosis import about_limit
from ..inference.design import design as design_motion
from ..inference.plan import limit_uses
from ..inference.plan import plan as plan_fit
from ..mechanism.inertia import require_resisted_joints
from ..monitoring.wear_forecast import forecast_wear
from ..report.motion import describe_motion, use_lines
from ..report.plan import describe_plan
from ..report.text import abridged
from ..simulation.run import simulate as simulate_run
from ..simulation.status import Outcome, Status
from ..storage import kinds
from .checking import check as check
from .common import (
    Files,
    check_pictures,
    first_origin,
    is_printed,
    run_times,
    save_figure,
    simulate_seed,
)
from .console import say
from .fitting import compare as compare
from .fitting import fit as fit
from .outputs import check_outputs, input_files, save_or_rescue
from .plugins import import_file
from .starting import init as init
from .sweeping import sweep as sweep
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
    seed = simulate_seed(source, study, noise_seed)
    require_resisted_joints(study.mechanism.bodies, study.mechanism.joints)
    outputs = [
        ("--out", out, kinds.RUN),
        ("--plot", picture, kinds.PLOT),
        ("--animate", film, kinds.ANIMATION),
    ]
    check_outputs(outputs, input_files(source, data), force)
    err = is_printed(out, picture, film)
    # Outputs beyond the sensors are needed only to draw, or to stand in for missing sensors.
    wanted = () if study.mechanism.sensors and picture is None and film is None else None
    run = simulate_run(
        study.mechanism, times, study.solver, start=start, outputs=wanted, noise_seed=seed
    )
    _require_finished(source, run.status)
    time_column = source.document.get("fit", {}).get("time_column")
    save_or_rescue(lambda path: write_run(path, study.mechanism, run, time_column, force), out)
    noisy = "" if seed is None else f", with noise from seed {seed}"
    say(f"Wrote {len(times)} simulated samples to {out}{noisy}", err=err)
    if picture is not None:
        from ..report import runs  # matplotlib is slow to import.

        save_figure(runs.run(study.mechanism, run), picture, err, force)
    if film is not None:
        from ..report import drawing

        drawing.animation(study.mechanism, run, film, force=force)
        say(f"Wrote {film}", err=err)


def _require_finished(source: Config, status: Status) -> None:
    """Raise if a run has failed: as bad input where the config is at fault, and not the solver."""
    if status.ok:
        return
    if int(status.code) in (Outcome.OPEN_LOOP, Outcome.BURIED):
        raise InputError(f"the mechanism cannot start: {status.message}")
    if int(status.code) == Outcome.DRIVES_CONFLICT:
        raise InputError(status.message)
    raise ComputationError(f"{source.path}: {status.message}")


def plan(source: Config, data: Files, place: str | None, time_limit: float) -> None:
    study = source.study(data, inputs_only=True)
    lacks_noise = any(sensor.noise is None for sensor in study.mechanism.sensors.values())
    if study.limits and lacks_noise and place is None:  # The limits can be checked all the same.
        uses = limit_uses(study)
        expectation = "Give each sensor its `noise`, to have the intervals too."
    else:
        expected = plan_fit(study, place=place, time_limit=time_limit)
        uses = expected.uses
        expectation = describe_plan(expected, study)
    say("\n".join([*use_lines(uses), expectation]))
    if beyond := [about_limit(use).message for use in uses if use.is_beyond]:
        raise ComputationError(beyond[0])


def _quantity(text: str, unit: str, key: str) -> float:
    """Read an option that is a bare number in the SI `unit`, or has a unit of its own."""
    with located(key):
        _, value = parse_setting(f"{key}={text}")
        return float(Number(unit).convert(to_si(value, unit)))


def design(source: Config, duration: str, rate: str, out: Path, seed: int, force: bool) -> None:
    study = source.study([], [])
    check_outputs([("--out", out, kinds.RUN)], input_files(source), force)
    seconds = _quantity(duration, "s", "duration")
    hertz = _quantity(rate, "Hz", "rate")
    motion = design_motion(study, seconds, rate=hertz, seed=seed)
    err = is_printed(out)
    say(describe_motion(motion), err=err)
    save_or_rescue(lambda path: write_motion(path, study.mechanism, motion, force), out)
    say(f"Wrote {len(motion.times)} samples to {out}", err=err)


def export(source: Config, out: Path, force: bool) -> None:
    outputs = [("--out", out, kinds.MODEL), ("--out", module_path(out), kinds.MODULE)]
    check_outputs(outputs, input_files(source), force)
    written = export_config(source, out, force)
    say(f"Wrote {written.model}, checked against the mechanism, and {written.module}")
    if written.unusable:
        say(f"Left as they were, since they are not usable: {abridged(written.unusable)}")
    if written.lost:
        say(f"The model file cannot hold, or holds only roughly: {abridged(written.lost)}")
    for note in written.notes:
        say(note)


def wear(source: Config, data: Files, out: Path | None, picture: Path | None, force: bool) -> None:
    from ..report import wear as wear_report  # matplotlib is slow to import.

    check_pictures(picture)
    study = source.study(data, inputs_only=True)
    arguments, calendar, results = wear_request(source, study.mechanism)
    outputs = [("--out", out, kinds.WEAR), ("--plot", picture, kinds.PLOT)]
    check_outputs(outputs, input_files(source, data, results), force)
    start = first_origin(study)
    err = is_printed(out, picture)
    try:
        forecast = forecast_wear(study.mechanism, **arguments, solver=study.solver, start=start)
    except InputError as error:
        if error.key in arguments:
            error.key = join_key("wear", error.key)
        raise
    color = "yellow" if forecast.warnings else None
    say(wear_report.describe_wear(forecast, calendar), err=err, color=color)
    if out is not None:
        columns = {
            "cycles": forecast.cycles,
            "age (days)": forecast.cycles / calendar.cycles_per_day,
            "clearance (m)": forecast.clearance,
        }
        save_or_rescue(lambda path: write_table(path, columns, kinds.WEAR.unless(force)), out)
        say(f"Wrote {out}", err=err)
    if picture is not None:
        save_figure(wear_report.wear(forecast), picture, err, force)
