"""The NumPy module that is written beside an exported model."""

import inspect
import pprint
import re
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np

from ..._errors import InputError
from ...robotics import feedforward
from ...storage.kinds import EXPORTED_BY
from .description import Description


def module_path(model: Path) -> Path:
    """Return where the module goes, under a name that Python can import."""
    return model.with_name(re.sub(r"\W|^(?=\d)", "_", f"{model.stem}_dynamics") + ".py")


def module_text(description: Description, ranges: Mapping[str, tuple[float, float]]) -> str:
    """Return the source of `feedforward`, with the machine's values and their `ranges` in it."""
    arm = description.arm
    try:
        tree = arm.tree()
    except InputError:
        tree = {"joints": arm.joints, "links": []}
    own = [description.resistances[name] for name in arm.joints]
    model = {
        **tree,
        "drives": arm.drive_tables(),
        "file_friction": [each.friction for each in own],
        "file_damping": [each.damping for each in own],
        "ranges": {key: list(ends) for key, ends in ranges.items()},
    }
    # Only literals are written, so no name in a user's file can become code.
    plain = jax.tree.map(
        lambda leaf: leaf if isinstance(leaf, str) else np.asarray(leaf).tolist(), model
    )
    literal = pprint.pformat(plain, width=100, compact=True)
    head, _, tail = re.split(r"(?m)^(MODEL: .*)$", inspect.getsource(feedforward))
    return f"# {EXPORTED_BY}\n{head}MODEL: dict[str, Any] = {literal}{tail}"
