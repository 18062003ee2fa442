"""Exporting a config or a fit's result as a model file, which `fit` and `save_model` do too."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lxml import etree

from ..._errors import InputError, located, require_type
from ...identification.result import FitResult
from ...mechanism.mechanism import Mechanism, any_inertias
from ...mechanism.ties import transmissions
from ...robotics.limits import Limits
from ...storage import kinds
from ...storage.writing import check_writable, followed, write_text
from ..config import Config
from ..fitted import Verdict, earlier_values, verdict_of, without_unusable
from ..parts import build
from ..robots.markup import read_xml, tag_of
from ..robots.overlay import IGNORABLE, with_robot
from ..robots.ratings import joint_limits
from ..robots.reading import model_files, read_robot
from .description import Description
from .mjcf import mjcf
from .mjcf_source import empty_source, mjcf_source, urdf_source
from .module import module_path, module_text
from .urdf import urdf

_NOT_OF_THE_MODEL = (
    *("motion", "speed", "ripple", "initial", "ratio", "lead", "offset", "coupling"),
    *("rating", "lost_motion_load", "friction_speed", "bearing_radius"),
)
"""The fields of a joint that describe an experiment, or that only scale other values."""


class Export(NamedTuple):
    """What `export` has written.

    Args:
        model: The MJCF or URDF file.
        module: The NumPy module beside it.
        lost: The keys of the values that the model file cannot hold, or holds only roughly.
        unusable: The keys that were fitted but not usable, and have their earlier values.
        notes: Sentences on anything else that was left out.
    """

    model: Path
    module: Path
    lost: list[str]
    unusable: list[str]
    notes: list[str]


def export(
    config: str | PathLike[str], path: str | PathLike[str], *, force: bool = False
) -> Export:
    """Write a config's mechanism as MJCF or URDF, with a NumPy module for its friction.

    The copy is loaded again and compared with the mechanism, before anything is written.

    Args:
        config: Any config, such as a fit's `fitted.toml`, or a model file.
        path: The file to write. It is URDF if it ends in `.urdf`, and MJCF for `.xml` or `.mjcf`.
            An earlier export is replaced.
        force: Whether to replace any other file, even the config's own model.

    Raises:
        InputError: If the config is not valid, or `path` cannot be written.
        ComputationError: If the copy would not load as the mechanism is.
    """
    for key, argument in (("config", config), ("path", path)):
        require_type(argument, str | PathLike, key, 'a path, such as "arm.xml"')
    return export_config(Config(config), Path(path), force)


def export_config(config: Config, path: Path, force: bool) -> Export:
    _require_new(path, config.model(), force)
    verdict = without_unusable(config)
    study = config.study([], [])
    mechanism = study.mechanism.with_deformed_bodies()
    values = mechanism.values()
    keys = [key for key in values if _is_of_the_model(key) and np.any(values[key])]
    with located(file=config.path):
        return _write(mechanism, study.limits, config.model(), verdict, keys, path, force)


def _is_of_the_model(key: str) -> bool:
    """Tell whether a key describes the machine, so that an export should hold it or say so."""
    path = key.split(".")
    if len(path) < 3:  # Such as gravity.z, which belongs to no part.
        return path[0] != "sensors"
    group, _, field, *rest = path
    is_files_limit = field == "stops" and "contact" in rest
    return group != "sensors" and field not in _NOT_OF_THE_MODEL and not is_files_limit


def save_model(
    result: FitResult,
    source: str | PathLike[str],
    path: str | PathLike[str],
    *,
    force: bool = False,
) -> list[str]:
    """Copy a URDF or MJCF file with the fitted values in it, as `export` does for a config.

    Args:
        result: The fit, as `diffclear.fit` returns it.
        source: The model file that the fitted mechanism was loaded from.
        path: The file to write: URDF for `.urdf`, MJCF for `.xml` or `.mjcf`, and otherwise in the
            format of the `source`. An earlier fitted copy is replaced.
        force: Whether to replace any other file, even `source` or one that it includes.

    Returns:
        The keys of the fitted values that the format cannot hold.

    Raises:
        InputError: If `source` is not the model that was fitted, or `path` cannot be written.
        ComputationError: If the copy would not load as the fitted mechanism is.
    """
    require_type(result, FitResult, "result", "a FitResult, as diffclear.fit returns")
    for key, argument in (("source", source), ("path", path)):
        require_type(argument, str | PathLike, key, 'a path, such as "arm.urdf"')
    return export_result(result, Path(source), Path(path), force).lost


def export_result(result: FitResult, source: Path, path: Path, force: bool) -> Export:
    _require_new(path, source, force)
    robot = read_robot(source)
    with located(file=source), any_inertias():
        lacking = [name for name in robot.bodies if name not in result.mechanism.bodies]
        if lacking:
            raise InputError(f"is not the model that was fitted, which has no body {lacking[0]!r}.")
        verdict = verdict_of(result)
        mechanism = result.mechanism
        if verdict.unusable:
            drawn = result.drawn or build(Mechanism, with_robot(robot, {}, IGNORABLE))
            mechanism = mechanism.with_values(earlier_values(result, drawn))
        fitted = [*result.parameters, *result.uncertain, *result.learned]
        keys = [key for key in fitted if key not in verdict.unusable]
        limits = result.limits or joint_limits(mechanism, robot, {})
        return _write(mechanism, limits, source, verdict, keys, path, force)


def _require_new(path: Path, source: Path | None, force: bool) -> None:
    if source and not force and followed(path) in map(followed, model_files(source)):
        raise InputError("would replace the model itself. Choose another name.", file=path)
    check_writable(path, kinds.MODEL.unless(force))
    check_writable(module_path(path), kinds.MODULE.unless(force))


def _write(
    mechanism: Mechanism,
    limits: Mapping[str, Limits],
    source: Path | None,
    verdict: Verdict,
    keys: Collection[str],
    path: Path,
    force: bool,
) -> Export:
    """Write the model and its module. Those of the `keys` that the model lacks are listed."""
    # A play that may be none would only slow the simulator down.
    tight = [f"joints.{name}.backlash" for name in transmissions(mechanism.joints)]
    tight = [key for key in tight if key in verdict.ranges and verdict.ranges[key][0] <= 0]
    description = Description(mechanism.with_values(dict.fromkeys(tight, 0.0)), limits)
    root, held, notes = _markup(description, source, path)
    held |= set(tight)
    lost = [key for key in keys if not {key, key.rpartition(".")[0]} & held]

    _set_heading(root, verdict, lost)
    body = etree.tostring(root.getroottree(), encoding="unicode", pretty_print=True)
    module = module_text(description, verdict.ranges)
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{body}', kinds.MODEL.unless(force))
    write_text(module_path(path), module, kinds.MODULE.unless(force))
    return Export(path, module_path(path), lost, list(verdict.unusable), notes)


def _set_heading(root: etree._Element, verdict: Verdict, lost: Collection[str]) -> None:
    """Put a comment above the model, in place of any from an earlier export."""
    lines = [
        f"{kinds.FITTED_BY} Status: {verdict.status}." if verdict.status else kinds.EXPORTED_BY
    ]
    lists = {"Not usable": verdict.unusable, "This format cannot hold, or holds only roughly": lost}
    for title, keys in lists.items():
        if keys:
            lines.append(f"{title}:")
            lines += [f"  {key}" for key in keys]
    for comment in list(root.itersiblings(etree.Comment, preceding=True)):
        if str(comment.text).strip().startswith((kinds.FITTED_BY, kinds.EXPORTED_BY)):
            etree.Element("discarded").append(comment)  # Only so can it leave the top level.
    text = "\n".join(lines).replace("--", "- -")  # XML allows no double dash in a comment.
    root.addprevious(etree.Comment(f" {text}\n"))


def _markup(
    description: Description, source: Path | None, path: Path
) -> tuple[etree._Element, set[str], list[str]]:
    """Return the model's XML, the keys that it holds, and notes on what else it lacks."""
    # A format goes by the tag of its root element.
    began_as = None if source is None else tag_of(read_xml(source))
    by_suffix = {".urdf": "robot", ".xml": "mujoco", ".mjcf": "mujoco"}
    wanted = by_suffix.get(path.suffix.lower(), began_as)
    if wanted is None:
        raise InputError("must end in .xml for MJCF, or in .urdf.", file=path)

    notes = []
    if wanted == "robot":
        root, held = urdf(description, source if began_as == "robot" else None, path)
        for link in description.loops:
            notes.append(f"URDF cannot close a loop, so joint {link.name} is left out.")
        if began_as == "mujoco":
            notes.append("The MJCF file's shapes are left out.")
        return root, held, notes

    kept = None
    if source is not None:
        kept = mjcf_source(source) if began_as == "mujoco" else urdf_source(source, path.stem)
        if kept is None:
            notes.append("The URDF file's shapes are left out, since MuJoCo cannot load them.")
    root, held = mjcf(description, kept or empty_source(path.stem), path)
    return root, held, notes
