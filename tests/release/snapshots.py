"""What diffclear shows its users, as plain data. The release's answers are stored in `data/`."""

import contextlib
import dataclasses
import functools
import inspect
import json
import typing
from pathlib import Path

import equinox as eqx
import jax
import typer.main
from typer.testing import CliRunner

import diffclear as dc
from diffclear.cli import app

DATA = Path(__file__).parent / "data"
FIT = "fit oscillator.toml --profiles --out fit"
COMPARE = "compare oscillator.toml --out compare"
SWEEP = "sweep bounce.toml --out sweep.nc"


class Learned(eqx.Module):
    """A user's law with an array and a number, as `law.npz` holds."""

    weights: jax.Array
    level: jax.Array


def stored(name):
    return json.loads((DATA / name).read_text("utf-8"))


def run_command(line, folder):
    with contextlib.chdir(folder):
        outcome = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def config_numbers(path):
    study = dc.load(path, data=[])
    return {
        "values": {key: float(value) for key, value in study.mechanism.values().items()},
        "bounds": {key: list(parameter.bounds) for key, parameter in study.parameters.items()},
        "initial_state": study.initial_state,
        "times": None if study.times is None else [len(study.times), float(study.times[-1])],
    }


def fitted_model(path):
    study = dc.load(path)
    run = dc.simulate(study.mechanism, study.times, study.solver)
    return {
        "samples": [len(recording.times) for recording in (*study.recordings, *study.validation)],
        "travel": run.sensors["travel"].tolist(),
    }


def signature(function):
    """`name`, or `name=` if it has a default, for each parameter by how it can be passed."""
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    hidden = {field.name for field in fields if field.metadata.get("private")}
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in hidden and not name.startswith("_"):
            is_optional = parameter.default is not parameter.empty
            found.setdefault(parameter.kind.name.lower(), []).append(
                f"{name}=" if is_optional else name
            )
    return found


def public_signature(name):
    """The signature of `diffclear.NAME`, or None for an attribute. It raises if there is none."""
    *path, last = name.split(".")
    owner = functools.reduce(getattr, path, dc)
    if last in getattr(owner, "__dataclass_fields__", ()):
        return None
    thing = getattr(owner, last)
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    return signature(thing) if callable(thing) and not is_error else None


def commands():
    """For each command, its arguments in order and its flags, each with how it is given."""

    def described(parameter):
        return {
            "required": parameter.required,
            "default": None if parameter.default is None else str(parameter.default),
            "repeatable": parameter.multiple,
            "switch": getattr(parameter, "is_flag", False),
        }

    group = typer.main.get_command(app)
    return {
        name: {
            "arguments": [described(p) for p in command.params if p.param_type_name == "argument"],
            "flags": {
                flag: described(p)
                for p in command.params
                if p.param_type_name == "option"
                for flag in p.opts
            },
        }
        for name, command in {"diffclear": group, **group.commands}.items()
    }


def result_attributes():
    """The attributes of the named tuples that public calls are annotated to hand back."""
    found = {}

    def visit(hint):
        if inspect.isclass(hint) and issubclass(hint, tuple) and hasattr(hint, "_fields"):
            if hint.__name__ in found:
                return
            found[hint.__name__] = list(hint._fields)
            inner = typing.get_type_hints(hint).values()
        else:
            inner = typing.get_args(hint)
        for part in inner:
            visit(part)

    for hint in typing.get_type_hints(dc.FitResult).values():
        visit(hint)
    for function in (dc.plan, dc.compare, dc.Objective.linearize):
        visit(typing.get_type_hints(function)["return"])
    return found
