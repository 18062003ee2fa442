"""The `init` command, which writes a first config and says what to do with it."""

import shlex
from pathlib import Path

from .._errors import InputError
from ..files.config import Config
from ..files.document import parse_setting
from ..files.examples import copy_example, start_from_model
from ..files.robots.reading import SUFFIXES
from .common import Files
from .console import say


def init(
    name: str, folder: Path, logs: Files, settings: list[str] | None, gears: str | None
) -> None:
    overrides = dict(map(parse_setting, settings or []))
    if Path(name).suffix.lower() in SUFFIXES:
        config = start_from_model(Path(name), folder, logs or [], overrides, gears)
        if held := _held_joints(Config(config)):
            say(f"Held still, since no column gives their motion: {', '.join(held)}")
        path = shlex.quote(str(config))
        step = f"fit {path}" if logs else f"check {path} --plot robot.png"
        say(f"Wrote {config}\nNext: diffclear {step}")
        return

    if gears:
        raise InputError("goes with a URDF or MJCF file, and not with an example.", "--gears")
    if logs:
        raise InputError("goes with a URDF or MJCF file. For an example, give it to fit.", "--data")
    config, *data = copy_example(name, folder, overrides)
    say(f"Wrote {', '.join(map(str, (config, *data)))}")
    say(f"Next: {_next_step(config, has_data=bool(data))}")


def _held_joints(source: Config) -> list[str]:
    """Name the joints whose prescribed motion is a constant."""
    joints = source.document.unwrap().get("joints", {})
    return [name for name, table in joints.items() if isinstance(table.get("motion"), int | float)]


def _next_step(config: Path, has_data: bool) -> str:
    """Say which command an example is meant for."""
    source = Config(config)
    path = shlex.quote(str(config))
    if absent := [file.name for file in source.files() if not file.exists()]:
        return f"put {', '.join(absent)} beside it, and run diffclear fit {path}"
    if "trend" in source.document or "wear" in source.document:
        return f"diffclear trend {path}"
    if "fit" in source.document:
        return f"diffclear fit {path}" if has_data else f"diffclear fit {path} --data FILE"
    if "sweep" in source.document:
        return f"diffclear sweep {path} --out sweep.nc"
    return f"diffclear simulate {path} --out run.csv"
