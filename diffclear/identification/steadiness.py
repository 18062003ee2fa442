"""What the excerpts of a long record say, each alone, of how steady the machine was."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy

from .result import Z95, Estimate, Excerpt

_BY_CHANCE = 0.01

_LONE = 5.0
"""One of five or more values is an outlier if it is so many times as far out as any other."""


def typical(values: Sequence[float]) -> np.ndarray:
    """Return the values without a lone outlier, which is a descent that went astray or a knock."""
    array = np.array(values)
    distances = np.abs(array - np.median(array))
    if len(array) < 5:
        return array
    return array[distances <= _LONE * np.sort(distances)[-2]]


def scatter(values: Sequence[float]) -> float:
    """Return the standard error of the values' median, widened as by Student for their number."""
    kept = typical(values)
    student = scipy.stats.t.ppf(0.975, len(kept) - 1) / Z95
    # The median of normal values has pi / 2 times the variance of their mean.
    return float(student * np.sqrt(np.pi / 2 / len(kept)) * np.std(kept, ddof=1))


def changing(excerpts: Sequence[Excerpt], estimates: Mapping[str, Estimate]) -> Iterator[str]:
    """Yield the names of the usable estimates that change along a record.

    A change must be beyond the scatter from one excerpt to the next, and beyond the interval's
    margin, within which the model's own error may drift with the speed.
    """
    for name, estimate in estimates.items():
        if not (estimate.usable and estimate.interval):
            continue
        margin = np.ptp(estimate.interval) / 2
        for source in dict.fromkeys(part.recording for part in excerpts):
            own = [p.values[name] for p in excerpts if p.recording == source and name in p.values]
            if len(own) > 3 and _change(np.array(own)) > margin:
                yield name
                break


def _change(values: np.ndarray) -> float:
    """Return the size of any drift or step along some values that is beyond chance, or else 0."""
    places = np.arange(len(values))
    # A steady drift, and a step at each place that leaves two values or more on either side.
    shapes = [places / places[-1], *(places >= first for first in places[2:-1])]
    fits = [scipy.stats.linregress(np.asarray(shape, float), values) for shape in shapes]
    level = _BY_CHANCE / len(shapes)  # Bonferroni's correction for trying them all.
    sizes = [abs(fit.slope) for fit in fits if fit.pvalue < level]  # pyright: ignore[reportAttributeAccessIssue]
    return float(max(sizes, default=0.0))
