"""Copying the example configs that ship with the package, and starting a config for a robot."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .._errors import InputError, suggest
from ..storage.writing import ANYTHING, write_text, writing_to
from .config import Config
from .decoding import read_text
from .robots.starter import starting_config
from .trends import listed_files


def _folder() -> Path:
    """Return the examples' folder: inside an installed wheel, or beside a checkout's package."""
    package = Path(__file__).parents[1]
    return package / "examples" if (package / "examples").is_dir() else package.parent / "configs"


def examples() -> dict[str, Path]:
    """Return the path of each example config by its name."""
    return {path.stem: path for path in sorted(_folder().rglob("*.toml"))}


def copy_example(name: str, folder: Path, settings: Mapping[str, object]) -> list[Path]:
    """Write an example's config and recordings into `folder`, overwriting nothing that differs."""
    known = examples()
    if name not in known:
        raise InputError(f"there is no example {name!r}. {suggest(name, known)}")
    source = known[name]
    texts = {
        folder / path.relative_to(source.parent): read_text(path)
        for path in (source, *Config(source).files(), *listed_files(Config(source)))
        if path.exists()  # Other people's recordings are not ours to ship.
    }
    if settings:
        texts[folder / source.name] = Config(source, settings).document.as_string()
    return _write_new(texts)


def start_from_model(
    model: Path,
    folder: Path,
    logs: Sequence[Path],
    settings: Mapping[str, object],
    gears: str | None = None,
) -> Path:
    """Write a first config for a URDF or MJCF file into `folder`, and return its path."""
    text = starting_config(model, folder, logs, settings, gears)
    return _write_new({folder / f"{model.stem}.toml": text})[0]


def _write_new(texts: Mapping[Path, str]) -> list[Path]:
    """Write those files that are absent, unless any that exists has other contents."""
    absent = {}
    for target, text in texts.items():
        with writing_to(target):
            if not target.exists():
                absent[target] = text
            elif not target.is_file() or read_text(target) != text:
                problem = "already exists. Move it away, or choose another folder."
                raise InputError(problem, file=target)
    for target, text in absent.items():
        write_text(target, text, ANYTHING)
    return list(texts)
