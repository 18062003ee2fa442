"""Fill `data/` from the diffclear that is imported, which must be a release's checkout."""

import json
import re
import shutil
import tempfile
import tomllib
from pathlib import Path

import jax.numpy as jnp
import snapshots
from snapshots import DATA

import diffclear

RELEASE = Path(diffclear.__file__).parents[1]
OSCILLATOR = DATA / "oscillator"


def write_json(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (DATA / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def documented_names():
    """Each entry of the manual's reference, and each member that the entry lists."""
    entry = r"^::: diffclear\.(\S+)\n((?: .*\n)*)"
    for page in sorted((RELEASE / "docs" / "reference").glob("*.md")):
        for name, options in re.findall(entry, page.read_text("utf-8"), re.M):
            yield name
            for members in re.findall(r" members: \[(.*)\]", options):
                yield from (f"{name}.{member}" for member in members.split(", "))


def stated_keys(table, prefix=""):
    """The dotted key of each number, text and list in a config's tables."""
    for name, entry in table.items():
        if isinstance(entry, dict):
            yield from stated_keys(entry, f"{prefix}{name}.")
        else:
            yield prefix + name


def stated_numbers(path):
    """The numbers of a config, less the defaults, which a later release may correct."""
    tables = tomllib.loads(path.read_text("utf-8"))
    stated = {*stated_keys(tables)}
    numbers = snapshots.config_numbers(path)
    numbers["values"] = {
        key: value
        for key, value in numbers["values"].items()
        if {key, key.rpartition(".")[0]} & stated
        or ("model" in tables and key.startswith("bodies."))
    }
    return numbers


def store_configs():
    """Copy the shipped configs, less the one whose model is not ours to ship."""
    shipped = RELEASE / "configs"
    for path in (*shipped.rglob("*.toml"), *shipped.rglob("*.urdf")):
        if path.name != "tx40.toml":
            target = DATA / "configs" / path.relative_to(shipped)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
    paths = sorted((DATA / "configs").rglob("*.toml"))
    names = {path.relative_to(DATA / "configs").as_posix(): path for path in paths}
    write_json("configs.json", {name: stated_numbers(path) for name, path in names.items()})


def store_programs():
    def blocks(page, language):
        return "\n\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S))

    programs = DATA / "programs"
    for page in (RELEASE / "README.md", *(RELEASE / "docs").glob("*.md")):
        if program := blocks(page, "python"):
            (programs / f"{page.stem.lower()}.txt").write_text(program, "utf-8")
    (programs / "flap.toml").write_text(blocks(RELEASE / "docs" / "tutorial.md", "toml"), "utf-8")


def store_new_formats():
    """Write the kinds of file that this release was the first to have."""
    with tempfile.TemporaryDirectory() as folder:
        snapshots.run_command(f"fit oscillator.toml --samples 20 --out {folder}", OSCILLATOR)
        shutil.copyfile(Path(folder) / "posterior.nc", DATA / "posterior.nc")
    diffclear.save_law(
        DATA / "law.npz", snapshots.Learned(jnp.arange(6.0).reshape(2, 3), jnp.array(0.25))
    )


if __name__ == "__main__":
    write_json(
        "names.json", {name: snapshots.public_signature(name) for name in documented_names()}
    )
    write_json("commands.json", snapshots.commands())
    write_json("attributes.json", snapshots.result_attributes())
    store_configs()
    store_programs()
    store_new_formats()
