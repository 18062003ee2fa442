"""What each command does; its help is in `__init__.py`. Importing this takes a second or two."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict, Unpack

import jax

import diffclear

from .. import _api
from .._errors import ComputationError, InputError, join_key, located
from ..files.candidates import candidates
from ..files.config import Config
from ..files.document import parse_setting
from ..files.examples import copy_example, start_from_model
from ..files.results import (
    COMPARISON,
    FITTED,
    POSTERIOR,
    REPORT,
    RESULT,
    comparison_paths,
    fit_paths,
    fitted_model_name,
    write_comparison,
    write_fit,
)
from ..files.robots.reading import SUFFIXES
from ..files.runs import write_run, write_table
from ..files.storage import exclusive
from ..files.wear import wear_request
from ..identification.parameters import Parameter
from ..identification.result import FitResult
from ..identification.study import Study
from ..mechanism.inertia import require_resisted_joints, unresisted_joints
from ..mechanism.mechanism import Mechanism
from ..report.study import describe_study
from ..report.sweep_text import describe_design
from ..report.text import abridged, describe_comparison, describe_fit, describe_plan
from ..simulation.devices import find_device
from ..simulation.noise import Seed, sensor_noise
from ..simulation.run import Run, first_instant
from ..simulation.status import Outcome
from .caches import use_compilation_cache
from .common import Files, check_pictures, is_printed, provenance, run_times, save_figure
from .console import say
from .outputs import check_outputs, input_files, save_or_rescue
from .plugins import import_file
from .sweeping import sweep as sweep
from .sweeping import sweep_arguments


class FitOptions(TypedDict):
    """The flags of `diffclear fit` that are arguments of the function `fit`."""

    seed: int
    profiles: bool
    samples: int | None
    device: str
    time_limit: float
    client: str | None


def begin(config: Path, settings: list[str] | None, imports: Files, device: str = "cpu") -> Config:
    """Make the settings of the whole process that only a command may, and read the config."""
    use_compilation_cache()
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


def _require_inertia(mechanism: Mechanism, parameters: Mapping[str, Parameter]) -> None:
    """Refuse a joint that moves nothing, unless one of the `parameters` is what it moves."""
    guesses = {key: unknown.bounds[1] for key, unknown in parameters.items() if unknown.bounds}
    rotors = {key: most for key, most in guesses.items() if key.endswith(".rotor_inertia")}
    mechanism = mechanism.with_values(rotors)
    require_resisted_joints(mechanism.bodies, mechanism.joints)


def _started(study: Study) -> Run:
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


def _simulate_seed(source: Config, study: Study, flag: int | None = None) -> int | None:
    """Check and return the noise seed for `simulate`: the flag's, or else the config's."""
    seed = source.document.unwrap().get("simulate", {}).get("noise_seed") if flag is None else flag
    if seed is not None:
        with located("simulate.noise_seed" if flag is None else "--noise-seed"):
            Seed().convert(seed)
            sensor_noise(study.mechanism)
    return seed


def init(name: str, folder: Path) -> None:
    if Path(name).suffix.lower() in SUFFIXES:
        config = start_from_model(Path(name), folder)
        say(f"Wrote {config}\nNext: diffclear check {shlex.quote(str(config))} --plot robot.png")
        return
    config, *data = copy_example(name, folder)
    say(f"Wrote {', '.join(map(str, (config, *data)))}")
    path, tables = shlex.quote(str(config)), Config(config).document
    if absent := [file.name for file in Config(config).files() if not file.exists()]:
        say(f"Next: put {', '.join(absent)} beside it, and run diffclear fit {path}")
    elif "wear" in tables:
        say(f"Next: diffclear wear {path} --plot wear.png")
    elif "fit" in tables:
        say(f"Next: diffclear fit {path}{'' if data else ' --data FILE'}")
    elif "sweep" in tables:
        say(f"Next: diffclear sweep {path} --out sweep.nc")
    else:
        say(f"Next: diffclear simulate {path} --out run.csv")


def check(source: Config, data: Files, picture: Path | None) -> None:
    check_pictures(picture)
    study = source.study(data)
    check_outputs([("--plot", picture)], input_files(source, data))
    _simulate_seed(source, study)
    initial, err = _started(study), is_printed(picture)
    parts = [describe_study(study, initial)]
    if study.sweep:
        parts.append(describe_design(sweep_arguments(study)[1]))
    if "compare" in source.document:
        parts.append(f"Candidates to compare: {', '.join(_candidate_studies(source, [], [])[1])}")
    if "wear" in source.document:
        count = len(wear_request(source, study.mechanism).arguments["inspections"])
        parts.append(f"Inspections for the forecast of wear: {count}")
    say("\n\n".join(parts), err=err)
    if picture is not None:
        save_figure(diffclear.plot.mechanism(study.mechanism, initial), picture, err)


def simulate(
    source: Config,
    data: Files,
    out: Path,
    picture: Path | None,
    film: Path | None,
    noise_seed: int | None,
) -> None:
    check_pictures(picture, film)
    study = source.study(data, inputs_only=True)
    times, start = run_times(study)
    seed = _simulate_seed(source, study, noise_seed)
    _require_inertia(study.mechanism, {})
    outputs = [("--out", out), ("--plot", picture), ("--animate", film)]
    check_outputs(outputs, input_files(source, data))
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
    save_or_rescue(lambda path: write_run(path, study.mechanism, run, time_column), out)
    noisy = "" if seed is None else f", with noise from seed {seed}"
    say(f"Wrote {len(times)} simulated samples to {out}{noisy}", err=err)
    if picture is not None:
        save_figure(diffclear.plot.run(study.mechanism, run), picture, err)
    if film is not None:
        diffclear.plot.animation(study.mechanism, run, film)
        say(f"Wrote {film}", err=err)


def plan(source: Config, data: Files) -> None:
    study = source.study(data, inputs_only=True)
    say(describe_plan(_api.plan(study), study.units))


def _report(folder: Path, result: FitResult, source: Config, details: dict[str, str]) -> None:
    title, config = source.path.stem, source.document.as_string()
    _api.write_report(result, folder / REPORT, title=title, details=details, config=config)


def fit(
    source: Config, data: Files, validation: Files, folder: Path, **options: Unpack[FitOptions]
) -> None:
    study = source.study(data, validation)
    study.require_fit()
    _require_inertia(study.mechanism, study.parameters)
    details, model, lost = provenance(source, source.files(data, validation)), source.model(), []
    details |= {f"Model, note {count}": note for count, note in enumerate(study.notes, 1)}
    with exclusive(folder):
        outputs = [("--out", path) for path in fit_paths(folder, model)]
        check_outputs(outputs, input_files(source, data, validation))
        try:
            result = _api.fit(study, **options)
        except ComputationError:
            _started(study)
            raise

        def write(place: Path) -> None:
            lost[:] = write_fit(place, result, source, study, data, validation)
            _report(place, result, source, details)

        try:
            save_or_rescue(write, folder)
        finally:  # Neither a full disk nor Ctrl-C may lose the estimates.
            say(describe_fit(result), color=None if result.status == "ok" else "yellow")
    samples = "" if result.sampling is None else f", {POSTERIOR}"
    copy = "" if model is None else f", {fitted_model_name(model)}"
    say(f"Wrote {RESULT}, {FITTED}{copy}{samples} and {REPORT} in {folder}")
    if model is not None and lost:
        say(f"{fitted_model_name(model)} cannot hold {abridged(lost)}.")


def _candidate_studies(
    source: Config, data: Files, validation: Files
) -> tuple[dict[str, Config], dict[str, Study]]:
    """Return the config and the study of each candidate in `[compare]`, by its name."""
    configs, studies = candidates(source), {}
    for name, config in configs.items():
        try:
            studies[name] = config.study(data, validation)
        except InputError as error:
            if error.file == source.path:
                error.key = f"compare.{name}: {error.key}"
            raise
    return configs, studies


def compare(
    source: Config,
    data: Files,
    validation: Files,
    folder: Path,
    holdout: float,
    seed: int,
    time_limit: float,
) -> None:
    source.study(data, validation).require_fit()
    configs, studies = _candidate_studies(source, data, validation)
    details = {name: provenance(source, configs[name].files(data, validation)) for name in configs}
    with exclusive(folder):
        outputs = [("--out", path) for path in comparison_paths(folder, configs)]
        check_outputs(outputs, input_files(source, data, validation))
        ranking = _api.compare(studies, holdout=holdout, seed=seed, time_limit=time_limit)

        def write(place: Path) -> None:
            write_comparison(place, ranking, configs, studies, data, validation)
            for name, _, _, result, _ in ranking:
                if result is not None:
                    _report(place / name, result, configs[name], details[name])

        try:
            save_or_rescue(write, folder)
        finally:
            say(describe_comparison(ranking))
    say(f"Wrote {COMPARISON}, and each candidate's fit and report, in {folder}")
    if all(candidate.result is None for candidate in ranking):
        raise ComputationError(f"{source.path}: no candidate could be fitted.")


def wear(source: Config, data: Files, out: Path | None, picture: Path | None) -> None:
    from ..report.wear import describe_wear

    check_pictures(picture)
    study = source.study(data, inputs_only=True)
    arguments, calendar, results = wear_request(source, study.mechanism)
    check_outputs([("--out", out), ("--plot", picture)], input_files(source, data, results))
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
        save_or_rescue(lambda path: write_table(path, columns), out)
        say(f"Wrote {out}", err=err)
    if picture is not None:
        save_figure(diffclear.plot.wear(forecast), picture, err)
