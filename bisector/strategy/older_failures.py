"""Whether a failure that `--match` excludes came with a fix, or was there before it."""

import math
from collections.abc import Sequence

from bisector.model.reading import Reading
from bisector.model.signature import Mark, marks
from bisector.strategy.results import Results

_RUNS_PER_FIX_RUN = 2
"""A rare failure is blamed on the fix only after this many control runs for each of its own."""


def _tells(reading: Reading) -> set[Mark]:
    """Its cases and hazards, or else its way of failing."""
    return marks(reading) or {reading.reason}


class OlderFailures:
    def __init__(self, fix: Results, controls: Sequence[Results], doubt: float) -> None:
        self._doubt = doubt
        self._fix = [*fix.readings, *fix.untestable]
        self._controls = [r for arm in controls for r in (*arm.readings, *arm.untestable)]
        self._excluded = [r for r in fix.untestable if r.obstacle == "other-failure"]
        self._is_steady = not fix.readings

    def _times(self, mark: Mark, runs: Sequence[Reading]) -> int:
        return sum(run.outcome != "pass" and mark in _tells(run) for run in runs)

    def _is_commoner_with_the_fix(self, mark: Mark) -> bool:
        """Fisher's exact test."""
        fix, controls = len(self._fix), len(self._controls)
        with_fix = self._times(mark, self._fix)
        total = with_fix + self._times(mark, self._controls)
        as_lopsided = (
            math.comb(fix, times) * math.comb(controls, total - times)
            for times in range(with_fix, total + 1)
        )
        return sum(as_lopsided) / math.comb(fix + controls, total) <= self._doubt

    @property
    def _unseen(self) -> set[Mark]:
        told = set().union(*map(_tells, self._excluded))
        return {mark for mark in told if not self._times(mark, self._controls)}

    @property
    def control_runs_missing(self) -> int:
        """While a case that fails now and then with the fix has not yet failed without it."""
        named = set().union(*map(marks, self._excluded))
        if self._is_steady or named.isdisjoint(self._unseen) or self.new:
            return 0
        return max(0, _RUNS_PER_FIX_RUN * len(self._fix) - len(self._controls))

    @property
    def new(self) -> str | None:
        """The reason of a run whose failure is the fix's doing."""
        told = set().union(*map(_tells, self._excluded))
        commoner, unseen = set(filter(self._is_commoner_with_the_fix, told)), self._unseen
        for run in self._excluded:
            # A failure with no name would have been hidden behind the bug in the controls.
            is_plain = self._is_steady or not marks(run)
            if _tells(run) & (unseen if is_plain else commoner):
                return run.reason
        return None

    @property
    def explained(self) -> int:
        """How many runs of the fix were lost to failures that the controls show too."""
        unseen = self._unseen
        return sum(bool(marks(run)) and unseen.isdisjoint(marks(run)) for run in self._excluded)

    @property
    def doubt(self) -> str:
        """Why nothing can be said, if a case has failed too seldom to tell."""
        names = sorted(map(str, self._unseen))
        return (
            names[0] + " has failed with the patch, too seldom to tell if it does without"
            if names
            else ""
        )
