"""A bandwidth for a long log of a prescribed motion, where the user has given none.

A fit holds the derivative of every sample by every unknown. For ten minutes of an arm at 500 Hz
that is 1.4 GB, nearly all of it about frequencies at which the arm does not move. The filter turns
each block of samples into one, in the record and in the model alike, and so leaves no sample out.
"""

import dataclasses

import numpy as np

from ..dynamics.outline import outline
from ..mechanism.band import STRIDE
from ..recordings.inputs import bandwidth_for
from ..recordings.recording import Recording
from .study import Study

_MOST_VALUES = 150_000
"""The Jacobian of a six-axis arm then takes about 0.1 GB, and the whole fit under 2 GB."""


def thinned(study: Study) -> Study:
    """Return the study with a long log filtered to fewer samples, and any other as it is."""
    recordings = study.recordings
    values = sum(len(each.times) * len(each.signals) for each in recordings)
    if values <= _MOST_VALUES or any(each.band for each in (*recordings, *study.validation)):
        return study
    if not (study.mechanism.measured_inputs() and outline(study.mechanism).is_prescribed):
        return study

    signal_seconds = sum(np.ptp(each.times) * len(each.signals) for each in recordings)
    affordable = _MOST_VALUES / (2 * signal_seconds)
    interval = max(each.interval(name) for each in recordings for name in each.signals)
    # Above this, the filter would read the model more often than the log does.
    worthwhile = 1 / (2 * STRIDE * interval)
    needed = max(map(bandwidth_for, (*recordings, *study.validation)))
    bandwidth = float(f"{max(min(affordable, worthwhile), needed):.2g}")

    def filtered(recording: Recording) -> Recording:
        note = "It is too long to fit sample by sample. Set fit.bandwidth for another filter."
        lower = recording.below(bandwidth)
        return dataclasses.replace(lower, notes=(*lower.notes, note))

    return dataclasses.replace(
        study,
        recordings=tuple(map(filtered, recordings)),
        validation=tuple(map(filtered, study.validation)),
    )
