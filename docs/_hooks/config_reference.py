"""A MkDocs hook that writes the tables of config keys and of command options.

Units, ranges and defaults come from the fields' declarations, and meanings from the docstrings.
Run as a script, it prints both pages, for a reader who has not built the manual.
"""

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import typer

import diffclear
import diffclear.files.wear  # Declares the [wear] table, which no public name loads.
from diffclear import _fields
from diffclear._part import Named, Nested, Part
from diffclear.cli import app

PUBLIC = {name: getattr(diffclear, name) for name in diffclear.__all__}

UNDESCRIBED = {
    "duration": "The length of the run, from time zero.",
    "rate": "The rate of the samples.",
    "noise_seed": "With one, the sensors get their `noise` and `resolution`.",
    "cycles_per_day": "The machine's duty, which turns cycles into dates.",
    "since": "The date when the joint was new. By default it is that of the first inspection.",
}
"""The keys that only a config has, and that no class or function therefore describes."""


def on_page_markdown(markdown: str, **_: object) -> str:
    """Replace each marker, such as `<!-- keys: Body -->`, by its tables."""
    writers = {"keys": _keys, "kinds": _kinds, "arguments": _arguments, "commands": _commands}
    marker = rf"<!-- ({'|'.join(writers)}):(.*?)-->"
    return re.sub(marker, lambda match: writers[match[1]](*match[2].split()), markdown, flags=re.S)


def _kinds(family: str) -> str:
    """Write a section for each built-in member of a family of parts."""
    sections = []
    for kind, cls in sorted(_part_named(family).members().items()):
        if not cls.is_declared():
            continue
        heading = f'### `{cls.tag} = "{kind}"`'
        if kind == cls.kind:
            sections += [heading, _description(cls), _fields_table(cls)]
        else:
            sections += [heading, f"Another name for `{cls.kind}`."]
    return "\n\n".join(sections)


def _keys(name: str, described_by: str | None = None) -> str:
    """Write the table of one part, whose keys may be the arguments of a public name."""
    sources = [PUBLIC[described_by]] if described_by else []
    return _fields_table(_part_named(name), *sources)


def _arguments(function: str, *keys: str) -> str:
    """Write the table of keys that are passed on to a function, and are not declared as fields."""
    parameters = inspect.signature(PUBLIC[function]).parameters
    meanings = _described(PUBLIC[function])
    rows = [(f"`{key}`", _written(parameters[key].default), meanings[key]) for key in keys]
    return _table(("key", "default", "meaning"), rows)


def _commands() -> str:
    """Write a section for each command."""
    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        rows = []
        for option in command.params:
            usage, _ = option.get_help_record(typer.Context(command))
            if option.param_type_name == "argument":
                usage = option.metavar
            default = "required" if option.required else _written(option.default)
            # A bar between choices would end the table's cell.
            rows.append((f"`{usage.replace('|', ', ')}`", default, option.help))
        table = _table(("option", "default", "meaning"), rows)
        sections += [f"## `diffclear {name}`", command.help, table]
    return "\n\n".join(sections)


def _description(cls: type[Part]) -> str:
    """Return a docstring's prose. The table has inherited fields, so mentions of bases are cut."""
    prose = inspect.cleandoc(cls.__doc__ or "").split("Args:")[0]
    sentences = re.split(r"(?<=\.) ", " ".join(prose.split()))
    kept = [sentence for sentence in sentences if "`Abstract" not in sentence]
    return " ".join([*kept, f"In Python it is `{cls.__name__}`."])


def _fields_table(cls: type[Part], *sources: object) -> str:
    meanings = _meanings(cls, sources)
    specs = cls.specs()
    if missing := specs.keys() - meanings.keys():
        raise ValueError(f"Describe {sorted(missing)} under `Args:` in {cls.__name__}'s docstring.")
    fields = {field.name: field for field in dataclasses.fields(cls)}
    rows = [
        (f"`{key}`", _holds(specs[key]), _default(fields[key]), meaning)
        for key, meaning in meanings.items()
        if key in specs
    ]
    return _table(("key", "unit and range", "default", "meaning"), rows)


def _meanings(cls: type[Part], sources: Iterable[object]) -> dict[str, str]:
    """Collect the meanings of a part's keys, with its own first and the inherited ones after."""
    meanings: dict[str, str] = {}
    for source in (*cls.__mro__, *sources):
        for key, meaning in _described(source).items():
            meanings.setdefault(key, meaning)
    # A docstring may refer to a sibling for some fields, as `Screw`'s does to `Gear`.
    for name in re.findall(r"`(\w+)`", cls.__doc__ or ""):
        if name in PUBLIC:
            prefix = f"As in `{name}`: " if inspect.isclass(PUBLIC[name]) else ""
            for key, meaning in _described(PUBLIC[name]).items():
                meanings.setdefault(key, prefix + meaning)
    for key, meaning in UNDESCRIBED.items():
        meanings.setdefault(key, meaning)
    return meanings


def _described(source: object) -> dict[str, str]:
    """Read the `Args:` section of a docstring."""
    section = re.search(r"^Args:\n((?: .*\n?)+)", inspect.cleandoc(source.__doc__ or ""), re.M)
    entries = re.findall(r"^ {4}(\w+):(.*(?:\n {8}.*)*)", section[1] if section else "", re.M)
    return {key: " ".join(text.split()) for key, text in entries}


def _holds(spec: _fields.Spec) -> str:
    """Say what a field may hold."""
    if isinstance(spec, _fields.Direction):
        return "direction"
    if isinstance(spec, _fields.Number):
        unit = re.sub("[{}]", "", spec.unit)
        words = [unit or "number"]
        for sign, bound in ((">", spec.above), ("≥", spec.at_least), ("≤", spec.at_most)):
            if bound is not None:
                words.append(f"{sign} {bound:g}")
        return ", ".join(words) + (" (vector)" if isinstance(spec, _fields.Vector) else "")
    if isinstance(spec, _fields.Text | _fields.Subset):
        return ", ".join(f'`"{choice}"`' for choice in spec.choices) or "text"
    if isinstance(spec, Nested):
        table = f"table with `{spec.family.tag}`" if spec.family.tag else "table"
        return table if spec.unit is None else f"number, or {table}"
    others = {Named: "tables by name", _fields.Flag: "true or false", _fields.Count: "whole number"}
    return others.get(type(spec), "")


def _default(field: dataclasses.Field) -> str:
    is_required = field.default is field.default_factory is dataclasses.MISSING
    return "required" if is_required else _written(field.default)


def _written(value: object) -> str:
    """Write a default as a config does. It is blank where leaving the key out is the default."""
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, int):
        return f"`{value}`"
    if isinstance(value, float):
        return f"`{value:g}`"
    if isinstance(value, str):
        return f'`"{value}"`'
    if isinstance(value, tuple) and value:
        return f"`{list(value)}`"
    return ""


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [headings, ("---",) * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _part_named(name: str) -> type[Part]:
    """Find a built-in class by its name alone, so that it can move between modules."""
    (cls,) = {cls for cls in _built_in(Part) if cls.__name__.lstrip("_") == name}
    return cls


def _built_in(base: type[Part]) -> Iterator[type[Part]]:
    for cls in base.__subclasses__():
        if cls.__module__.startswith("diffclear."):
            yield cls
            yield from _built_in(cls)


if __name__ == "__main__":
    for page in ("keys.md", "commands.md"):
        text = (Path(__file__).parents[1] / "reference" / page).read_text("utf-8")
        sys.stdout.buffer.write(on_page_markdown(text).encode())
