"""The parts of a running machine's recordings that are fitted, each with its speed and phase.

One run cannot follow a drive for minutes, since its speed wanders, and need not. So a long record
is sampled in a few excerpts of a few cycles, spread along it. The cost is then that of the
excerpts, however long the record is.
"""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from ..mechanism.cycle import cycle_of, rhythms, timing_keys
from ..recordings.cycles import UNLIKE, Alignment, Pace, excerpt, find_alignment, find_pace
from ..recordings.recording import Recording, Timing
from .forward import Window
from .monitor import Monitor
from .problem import Problem
from .rig.rig import Rig
from .rig.timing import CLOCK
from .study import Study

_MOST_EXCERPTS = 6

_CYCLES = 3
"""An excerpt has so many cycles, or more if that gives it under `_FEWEST_SAMPLES`."""

_FEWEST_SAMPLES = 1500

_LONG = 4
"""A record that holds so many excerpts is sampled. A shorter one is fitted whole."""

_CANDIDATES = 8
"""Each excerpt is the steadiest of so many in its part of the record."""

_SURROUNDINGS = 12
"""An excerpt that shows its speed only roughly takes it from a stretch so many times as long."""

_TEMPLATE_STEPS = 1e6


class Excerpts(NamedTuple):
    """A study, with its recordings in the forms that the estimators take."""

    steadiest: Study
    """With one excerpt of each recording, on which to search."""
    sampled: Study
    """With all of them."""
    mismatch: float = 0.0
    """The largest share of an excerpt's main motion that the model as drawn does not explain."""


def excerpts_of(study: Study, monitor: Monitor, *, always: bool = False) -> Excerpts:
    """Find the speed and the phase along each recording of a machine that was already running.

    With `always` even a short recording is cut, so that all share a length and a compilation.
    A study comes back as it is unless it has a cycle, whose timing it does not itself fit.
    """
    if not is_timed_by_its_record(study):
        return Excerpts(study, study)
    monitor.report("finding the speed and the phase", 0.0)
    clock = _Clock(study, monitor)
    fitted = [clock.timed(recording, always) for recording in study.recordings]
    held_out = [
        dataclasses.replace(clock.timed(recording, always)[0], name=recording.name)
        for recording in study.validation
    ]
    steadiest = [parts[0] for parts in fitted]
    sampled = []
    for parts in fitted:
        sampled += sorted(parts, key=lambda part: part.origin)
    return Excerpts(
        dataclasses.replace(study, recordings=steadiest, validation=held_out),
        dataclasses.replace(study, recordings=sampled, validation=held_out),
        clock.mismatch,
    )


def is_timed_by_its_record(study: Study) -> bool:
    """Whether the speed and the phase of a study's drives are to be found from its recordings."""
    if not study.is_running or study.learned_values() or cycle_of(study.mechanism) is None:
        return False
    if any(each.signals.keys() != study.mechanism.sensors.keys() for each in study.recordings):
        return False
    return timing_keys(study.mechanism).isdisjoint(study.parameters)


class _Clock:
    """Cuts and times the recordings of one study."""

    def __init__(self, study: Study, monitor: Monitor) -> None:
        self._study = study
        self._monitor = monitor
        drives = list(rhythms(study.mechanism))
        self._cycle = cycle_of(study.mechanism) or np.inf
        self._turn = 1 / max(drive.hertz for drive in drives)
        self._shaft_speed = abs(drives[0].angular_rate)
        self._last_pace = Pace(1.0, 0.0, 1.0)
        self.mismatch = 0.0

    def timed(self, recording: Recording, always: bool) -> list[Recording]:
        """Return a recording's excerpts with their timing. The steadiest comes first."""
        parts = self._steady_parts(recording.as_recorded, always)
        source = recording.name
        timed = []
        model = None
        for part, pace in parts:
            # A recording that is too short to show its speed is taken to be like the one before.
            if pace.error:
                self._last_pace = pace
            pace = self._last_pace
            # A drawing that the record has no quarrel with is believed. It may be the sharper.
            ratio = 1.0 if abs(pace.ratio - 1) <= pace.error else pace.ratio
            timing = Timing(source, ratio, pace.error, shift=part.origin)
            if model is None:
                model = self._model_run(_like(recording, part, timing))
            # The model's cycle has much the same shape at a slightly different speed.
            stretched = dataclasses.replace(model, times=model.times / ratio)
            found = find_alignment(part, stretched, self._cycle / ratio, self._turn / ratio)
            timed.append(_like(recording, part, self._aligned(part, timing, found)))
            if len(timed) == 1:
                self.mismatch = max(self.mismatch, found.mismatch)
        # What was done in reading the file is said once.
        return [timed[0], *(dataclasses.replace(part, notes=()) for part in timed[1:])]

    def _steady_parts(self, whole: Recording, always: bool) -> list[tuple[Recording, Pace]]:
        """Return the steadiest excerpt in each part of a record. The steadiest of all is first."""
        per_cycle = self._cycle / _typical_step(whole.times)
        length = round(max(_CYCLES * per_cycle, _FEWEST_SAMPLES))
        count = len(whole.times) // length
        if count < (1 if always else _LONG):
            return [(whole, self._pace(whole))]
        edges = np.linspace(0, len(whole.times), min(count, _MOST_EXCERPTS) + 1).astype(int)
        chosen = []
        for begin, end in itertools.pairwise(edges):
            self._monitor.check()
            tries = min(_CANDIDATES, 1 + int((end - begin - length) / per_cycle))
            firsts = np.linspace(begin, end - length, tries).astype(int)
            parts = {first: excerpt(whole, first, length) for first in firsts}
            paces = {
                first: self._pace(part)
                for first, part in parts.items()
                if part.signals.keys() == whole.signals.keys()
            }
            if paces:
                first = min(paces, key=lambda first: paces[first].unrepeated)
                chosen.append((parts[first], self._sharpened(paces[first], whole, first, length)))
        chosen.sort(key=lambda pair: pair[1].unrepeated)
        # Where only some parts repeat, the machine was not running in the others.
        running = [pair for pair in chosen if pair[1].unrepeated < UNLIKE]
        return running or chosen or [(whole, self._pace(whole))]

    def _sharpened(self, pace: Pace, whole: Recording, first: int, length: int) -> Pace:
        """Take an excerpt's pace from its surroundings, if they show it more sharply."""
        if 0 < pace.error < CLOCK:
            return pace
        count = _SURROUNDINGS * length
        begin = max(min(first - (count - length) // 2, len(whole.times) - count), 0)
        wider = self._pace(excerpt(whole, begin, count))
        is_better = 0 < wider.error < (pace.error or np.inf)
        return wider._replace(unrepeated=pace.unrepeated) if is_better else pace

    def _pace(self, recording: Recording) -> Pace:
        return find_pace(recording, self._cycle, self._turn, self._shaft_speed)

    def _model_run(self, recording: Recording) -> Recording:
        """Run the drawing at a recording's speed, and give its times as if it ran at its own.

        It has the shapes that the fit's runs will have, and so compiles nothing more.
        """
        study = dataclasses.replace(self._study, recordings=recording, validation=())
        problem = Problem(study, self._monitor).on(Rig.disturbed(study))
        forward = problem.forwards[0].at_tolerance(max(float(study.solver.tolerance), 1e-6))
        pace = recording.pace
        times = np.linspace(0, _CYCLES * self._cycle / pace, len(forward))
        forward = dataclasses.replace(
            forward,
            times=times,
            origin=0.0,
            measured=np.zeros_like(forward.measured),
            present=np.ones_like(forward.present),
            step_budget=_TEMPLATE_STEPS,
        )
        point = problem.starting_point(problem.unknowns.prior)
        readings = forward.run(Window(0, len(forward), point)).residuals * forward.noise
        # A run that fails has no signals, and leaves the drawing's phase as it is.
        signals = dict(zip(problem.noise, readings.T, strict=True))
        return Recording(times * pace, signals if np.isfinite(readings).all() else {})

    def _aligned(self, part: Recording, timing: Timing, found: Alignment) -> Timing:
        """Add the phase to a `timing`, with the model's clock at zero near the middle of a `part`.

        An error in the speed then moves the phase the least.
        """
        cycle = self._cycle / timing.pace
        offset = (found.shift + cycle / 2) % cycle - cycle / 2  # Within half a cycle of zero.
        is_as_drawn = timing.pace == 1 and (abs(offset) <= found.error or not found.is_telling)
        error = found.error if found.is_telling or not is_as_drawn else 0.0
        shift = 0.0 if is_as_drawn else offset
        middle = (part.times[0] + part.times[-1]) / 2
        shift += cycle * round((middle - shift) / cycle)
        return timing._replace(shift=shift, shift_error=error, is_as_drawn=is_as_drawn)


def _typical_step(times: np.ndarray) -> float:
    """Return the median time (s) between samples, rounded so that it is the same in each file."""
    return float(f"{np.median(np.diff(times[:100_000])) or np.ptp(times) / len(times):.4g}")


def _like(recording: Recording, part: Recording, timing: Timing) -> Recording:
    """Return a `part` of a recording with its `timing`, behind any filter that the whole was."""
    if recording.band is not None:
        part = part.below(float(recording.band.bandwidth))
    return dataclasses.replace(part, timing=timing)
