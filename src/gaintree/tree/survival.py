"""The Kaplan-Meier curve of each leaf of a survival tree."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaintree._util.typing import Bools, Floats
from gaintree.table.survival import count_at_risk

MEDIAN_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SurvivalCurve:
    """A step function that starts at 1 and falls to `survival[i]` at `times[i]`."""

    times: tuple[float, ...]
    survival: tuple[float, ...]
    end: float  # the longest duration; past it, the curve is held level

    @classmethod
    def estimate(cls, durations: Floats, events: Bools, weights: Floats) -> SurvivalCurve:
        """Return Kaplan and Meier's estimate."""
        times, at_risk, event_weights = count_at_risk(durations, events, weights)
        survival = np.cumprod(np.maximum(1 - event_weights / at_risk, 0))
        return cls(tuple(times.tolist()), tuple(survival.tolist()), float(durations.max()))

    def evaluate(self, times: Floats, *, just_before: bool = False) -> Floats:
        """Return the probability of having had no event by each of `times`."""
        steps = np.searchsorted(self.times, times, "left" if just_before else "right")
        return np.asarray(np.array([1.0, *self.survival])[steps])

    @cached_property
    def median(self) -> float:
        """The time at which half have had the event, as in R; NaN if fewer ever do."""
        step = np.searchsorted(-np.array(self.survival), -0.5 - MEDIAN_TOLERANCE)
        if step == len(self.times):
            return math.nan
        if self.survival[step] < 0.5 - MEDIAN_TOLERANCE:
            return self.times[step]
        return (self.times[step] + (*self.times, self.end)[step + 1]) / 2  # level at one half
