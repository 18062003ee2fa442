"""The samples and the script with which a report's signals can be zoomed, without a network."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from .canvas import envelope_rows
from .fits import Trace
from .quantities import typeset_unit

MOST_SAMPLES = 1_000_000
"""The most samples that one report holds, over all its signals. Each takes 21 bytes."""


class Zoomable(NamedTuple):
    """One signal for `zoom.js`: its `samples` as JSON values, and whether they were thinned."""

    samples: dict[str, str | float]
    is_thinned: bool


def zoomables(traces: Sequence[Trace]) -> list[Zoomable]:
    """Encode each of `traces`. Beyond the limit, only each short stretch's extremes are kept."""
    share = MOST_SAMPLES / max(sum(len(trace.times) for trace in traces), 1)
    return [_zoomable(trace, share) for trace in traces]


def _zoomable(trace: Trace, share: float) -> Zoomable:
    rows = np.arange(len(trace.times))
    residual = trace.measured - trace.model
    if share < 1:
        # A stretch keeps up to four rows: the two extremes of the signal, and of its residual.
        stretches = max(int(share * len(rows) / 4), 500)
        rows = np.union1d(
            envelope_rows(trace.measured, stretches), envelope_rows(residual, stretches)
        )
    # Single precision holds a signal less its mean, and a residual, to well within their noise.
    offset = float(np.mean(trace.measured))
    samples = {
        "unit": typeset_unit(trace.unit),
        "offset": offset,
        "times": _encoded(trace.times[rows], "<f8"),
        "measured": _encoded(trace.measured[rows] - offset, "<f4"),
        "residual": _encoded(residual[rows], "<f4"),
    }
    return Zoomable(samples, len(rows) < len(trace.times))


def _encoded(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def scripts() -> list[Markup]:
    """Return the page's one script. Its content security policy holds a digest of this text."""
    return [Markup((files(__package__ or "") / "templates" / "zoom.js").read_text("utf-8"))]
