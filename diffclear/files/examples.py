"""The example configs that ship with the package."""

from pathlib import Path

from .._errors import InputError, suggest
from .config import Config
from .storage import read_text, write_text


def _folder() -> Path:
    """Where the examples are: inside an installed wheel, or beside the package in a checkout."""
    package = Path(__file__).parents[1]
    return package / "examples" if (package / "examples").is_dir() else package.parent / "configs"


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_folder().rglob("*.toml"))}


def copy_example(name: str, folder: Path) -> list[Path]:
    """Write an example's config and recordings into `folder`, overwriting nothing that differs."""
    known = examples()
    if name not in known:
        raise InputError(f"there is no example {name!r}. {suggest(name, known)}")
    source = known[name]
    texts = {
        folder / path.relative_to(source.parent): read_text(path)
        for path in (source, *Config(source).files())
    }
    for target, text in texts.items():
        if target.exists() and read_text(target) != text:
            raise InputError("already exists. Move it away, or choose another folder.", file=target)
    for target, text in texts.items():
        write_text(target, text)
    return list(texts)
