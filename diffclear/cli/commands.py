"""What each command does. Importing this takes a second or two."""

import dataclasses
import hashlib
import shlex
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import typer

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
from ..files.storage import descriptor, exclusive, is_stream
from ..files.wear import wear_request
from ..identification.result import FitResult
from ..identification.study import Study
from ..mechanism.inertia import unresisted_joints
from ..report.study import describe_study
from ..report.text import (
    abridged,
    describe_comparison,
    describe_design,
    describe_fit,
    describe_plan,
    describe_sweep,
)
from ..simulation.devices import find_device
from ..simulation.noise import Seed, sensor_noise
from ..simulation.run import Run
from ..simulation.status import Outcome
from ..sweeps.request import prepare
from .caches import use_compilation_cache
from .console import say
from .outputs import check_outputs, input_files, save_or_rescue

Files = list[Path] | None


def begin(config: Path, settings: list[str] | None, device: str = "cpu") -> Config:
    """Make the settings of the whole process that only a command may, and read the config."""
    use_compilation_cache()
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")  # Starting a GPU would claim its memory.
    try:
        find_device(device)
    except InputError as error:
        raise InputError(error.problem, "--device", "") from None
    with located(file=config):
        return Config(config, dict(map(parse_setting, settings or [])))


def _require_inertia(study: Study) -> None:
    """Refuse a joint that moves nothing, unless the fit is to find what it moves."""
    guesses = {key: own.bounds[1] for key, own in study.parameters.items() if own.bounds}
    rotors = {key: most for key, most in guesses.items() if key.endswith(".rotor_inertia")}
    mechanism = study.mechanism.with_values(rotors)
    for name, problem in unresisted_joints(mechanism.bodies, mechanism.joints).items():
        raise InputError(problem, f"joints.{name}")


def _started(study: Study) -> Run:
    """The mechanism's first instant. One that cannot even start is bad input.

    So that a first draft can be drawn, measured inputs are zero until there is a recording, and a
    joint that moves no inertia is given some.
    """
    start, mechanism = study.recordings[0].origin if study.recordings else 0.0, study.mechanism
    names = unresisted_joints(mechanism.bodies, mechanism.joints)
    bodies = {mechanism.joints[name].child for name in names}
    values = {f"bodies.{name}.{key}": 1.0 for name in bodies for key in ("mass", "inertia")}
    values |= {} if study.recordings else dict.fromkeys(mechanism.measured_inputs(), 0.0)
    run = _api.simulate(
        mechanism.with_values(values), [start, start + 1e-9], study.solver, start=start
    )
    if not run.status.ok:
        raise InputError(f"the mechanism cannot start: {run.status.message}")
    return run


def _span(study: Study) -> tuple[Any, float]:
    """The times at which to report a run, and its start."""
    if study.recordings and study.mechanism.measured_inputs():
        return study.recordings[0].times, study.recordings[0].origin
    if study.times is None:
        raise InputError(
            'is missing. Add it, with duration = "1 s" and rate = "1 kHz".', "simulate"
        )
    return study.times, 0.0


def _simulate_seed(source: Config, study: Study, flag: int | None = None) -> int | None:
    """The noise seed for `simulate`, once it is known to be good: the flag's, or the config's."""
    seed = source.document.unwrap().get("simulate", {}).get("noise_seed") if flag is None else flag
    if seed is not None:
        with located("simulate.noise_seed" if flag is None else "--noise-seed"):
            Seed().convert(seed)
            sensor_noise(study.mechanism)
    return seed


def _is_printed(*outputs: Path | None) -> bool:
    """Whether one of the outputs is standard output, which messages must then keep out of."""
    return any(path is not None and descriptor(path) == 1 for path in outputs)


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


def _plotting(picture: Path | None, film: Path | None = None) -> Any:
    """`diffclear.plot`, if it is needed. The files' names are checked before the work."""
    if picture is None and film is None:
        return None
    from .. import plot
    from ..report import canvas, drawing

    for path, check in ((picture, canvas.check_picture), (film, drawing.check_film)):
        if path is not None:
            check(path)
    return plot


def _save(figure: Any, path: Path, err: bool) -> None:
    from ..report.canvas import save

    save(figure, path)
    say(f"Wrote {path}", err=err)


def check(source: Config, data: Files, picture: Path | None) -> None:
    plot, study = _plotting(picture), source.study(data)
    check_outputs([("--plot", picture)], input_files(source, data))
    _simulate_seed(source, study)
    initial, err = _started(study), _is_printed(picture)
    parts = [describe_study(study, initial)]
    if study.sweep:
        design, job, _ = prepare(**_sweep_arguments(study))
        parts.append(describe_design(design, job))
    if "compare" in source.document:
        parts.append(f"Candidates to compare: {', '.join(_candidate_studies(source, [], [])[1])}")
    if "wear" in source.document:
        count = len(wear_request(source, study.mechanism).arguments["inspections"])
        parts.append(f"Inspections for the forecast of wear: {count}")
    say("\n\n".join(parts), err=err)
    if picture is not None:
        _save(plot.mechanism(study.mechanism, initial), picture, err)


def simulate(
    source: Config,
    data: Files,
    out: Path,
    picture: Path | None,
    film: Path | None,
    noise_seed: int | None,
) -> None:
    plot, study = _plotting(picture, film), source.study(data, inputs_only=True)
    times, start = _span(study)
    seed = _simulate_seed(source, study, noise_seed)
    _require_inertia(dataclasses.replace(study, parameters={}))
    outputs = [("--out", out), ("--plot", picture), ("--animate", film)]
    check_outputs(outputs, input_files(source, data))
    err = _is_printed(out, picture, film)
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
        _save(plot.run(study.mechanism, run), picture, err)
    if film is not None:
        plot.animation(study.mechanism, run, film)
        say(f"Wrote {film}", err=err)


def plan(source: Config, data: Files) -> None:
    say(describe_plan(_api.plan(source.study(data, inputs_only=True))))


def _provenance(files: Iterable[Path]) -> dict[str, str]:
    """The report's rows on the command and its recordings, as they are before the work."""
    details = {"Command": shlex.join(["diffclear", *sys.argv[1:]])}
    for index, file in enumerate(files, 1):
        details[f"File {index}"] = str(file)
        if file.is_file():  # A pipe cannot be read twice.
            with file.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            details[f"File {index}"] += f", SHA-256 {digest}"
    return details


def _report(folder: Path, result: FitResult, source: Config, details: dict[str, str]) -> None:
    title, config = source.path.stem, source.document.as_string()
    _api.write_report(result, folder / REPORT, title=title, details=details, config=config)


def fit(source: Config, data: Files, validation: Files, folder: Path, **options: Any) -> None:
    study = source.study(data, validation)
    study.require_fit()
    _require_inertia(study)
    details, model, lost = _provenance(source.files(data, validation)), source.model(), []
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


def _candidate_studies(source: Config, *files: Any) -> tuple[dict[str, Config], dict[str, Study]]:
    configs, studies = candidates(source), {}
    for name, config in configs.items():
        try:
            studies[name] = config.study(*files)
        except InputError as error:
            if error.file == source.path:
                error.key = f"compare.{name}: {error.key}"
            raise
    return configs, studies


def compare(source: Config, data: Files, validation: Files, folder: Path, **options: Any) -> None:
    source.study(data, validation).require_fit()
    configs, studies = _candidate_studies(source, data, validation)
    details = {name: _provenance(configs[name].files(data, validation)) for name in configs}
    with exclusive(folder):
        outputs = [("--out", path) for path in comparison_paths(folder, configs)]
        check_outputs(outputs, input_files(source, data, validation))
        ranking = _api.compare(studies, **options)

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
    if all(own.result is None for own in ranking):
        raise ComputationError(f"{source.path}: no candidate could be fitted.")


def _sweep_arguments(study: Study, noise_seed: int | None = None) -> dict[str, Any]:
    """Those of `sweep`, once they are known to be good. A `noise_seed` replaces the config's."""
    times, start = _span(study)
    model = {"mechanism": study.mechanism, "times": times, "solver": study.solver, "start": start}
    arguments: dict[str, Any] = {**model, **study.sweep}
    if noise_seed is not None:
        arguments["noise_seed"] = noise_seed
    try:
        prepare(**arguments)
    except InputError as error:
        is_flag = error.key == "noise_seed" and noise_seed is not None
        error.key = "--noise-seed" if is_flag else join_key("sweep", error.key)
        raise
    return arguments


def sweep(
    source: Config,
    data: Files,
    out: Path,
    device: str,
    scheduler: str | None,
    picture: Path | None,
    noise_seed: int | None,
) -> None:
    plot, study = _plotting(picture), source.study(data, inputs_only=True)
    if not study.sweep:
        example = '"joints.elbow.clearance" = ["0.1 mm", "0.2 mm"]'
        raise InputError(f"is missing. Add it, with keys such as {example}.", "sweep.parameters")
    for key in source.overridden & study.sweep["parameters"].keys():
        raise InputError(f"is swept. To change its values, set sweep.parameters.{key}.", key)
    arguments = _sweep_arguments(study, noise_seed)
    check_outputs([("--out", out), ("--plot", picture)], input_files(source, data))
    err = _is_printed(out, picture)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* runs failed; see")
            table = _api.sweep(**arguments, out=out, device=device, client=scheduler)
    except KeyboardInterrupt:
        if not is_stream(out):
            say("Stopped. Finished runs are kept: give the same command to resume.", err=True)
        raise typer.Exit(130) from None
    say(describe_sweep(table), err=err, color=None if table["ok"].all() else "yellow")
    say(f"Wrote {out}", err=err)
    if picture is not None:
        _save(plot.sweep(table), picture, err)
    if not table["ok"].any():
        raise ComputationError(f"{source.path}: every run failed.")


def wear(source: Config, data: Files, out: Path | None, picture: Path | None) -> None:
    from ..report.wear import describe_wear

    plot, study = _plotting(picture), source.study(data, inputs_only=True)
    arguments, calendar, results = wear_request(source, study.mechanism)
    check_outputs([("--out", out), ("--plot", picture)], input_files(source, data, results))
    start, err = study.recordings[0].origin if study.recordings else 0.0, _is_printed(out, picture)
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
        _save(plot.wear(forecast), picture, err)
