"""Finds out whether a variant's runs use its own copy, where that could not be observed.

It takes two builds. A fresh one must behave as the first did, and one in which the files that
differ are broken must not.
"""

from collections import defaultdict
from collections.abc import Sequence

from bisector.model.controls import Proof
from bisector.model.events import Build, Run, Trial
from bisector.model.reading import Reading
from bisector.model.variant import Control, Variant
from bisector.strategy.bounds import UNTESTABLE_STREAK, clean_runs_needed
from bisector.strategy.controls.claim import Alike
from bisector.strategy.protocol import Load, Plan

_SPOILED_RUNS = 2
"""One could differ by chance."""


def _manner(reading: Reading) -> object:
    return reading.outcome, reading.reason, reading.exit_code, reading.error


class Probe:
    def __init__(self, confidence: float) -> None:
        self._confidence = confidence
        self.subject: Variant | None = None
        """The variant probed, once a build has been made for that."""
        self._builds: dict[Control | None, Build] = {}
        self._runs: defaultdict[Control | None, list[Run]] = defaultdict(list)

    def tell(self, event: Build | Run) -> None:
        if isinstance(event, Build):
            self.subject = event.variant.under(None)
            self._builds[event.variant.control] = event
        elif self.subject == event.variant.under(None):
            self._runs[event.variant.control].append(event)

    def ask(
        self, claim: Alike, before: Sequence[Run], has_files: bool, load: Load
    ) -> Plan | Proof | None:
        """`before` holds the subject's own runs. `has_files` says if it has any to spoil."""
        step = self._next(claim, before, has_files)
        if step is None or isinstance(step, Proof):
            return step
        if load.running:
            return Plan()
        return Plan((step,)) if isinstance(step, Variant) else Plan((), (step,))

    def _next(
        self, claim: Alike, before: Sequence[Run], has_files: bool
    ) -> Variant | Trial | Proof | None:
        subject = claim.subject
        if claim.of_builds:
            return self._spoiling_breaks(subject) if has_files else None
        if Control.AGAIN not in self._builds:
            return subject.under(Control.AGAIN)
        if step := self._behaves_as_before(claim, before):
            return step
        if not has_files:
            return Proof.REBUILT
        shown = self._spoiling_shows(subject, before)
        return self._spoiling_stays_at_home(subject, before) if shown == Proof.SPOILED else shown

    def _spoiling_stays_at_home(self, subject: Variant, before: Sequence[Run]) -> Trial | Proof:
        """A build that was not observed may have installed the broken files for all to use."""
        spoiled = self._builds[Control.SPOILED]
        if spoiled.seen and not spoiled.seen.blind:
            return Proof.SPOILED
        if spoiled.error:
            return Proof.ALONE
        if not self._runs[None]:
            return Trial(subject, control=True)
        usual = {_manner(run.reading) for run in before}
        after = self._runs[None][-1]
        return Proof.SPOILED if _manner(after.reading) in usual and not after.signs else Proof.ALONE

    def _spoiling_breaks(self, subject: Variant) -> Variant | Proof:
        if (build := self._builds.get(Control.SPOILED)) is None:
            return subject.under(Control.SPOILED)
        return Proof.READ if build.error else Proof.UNUSED

    def _behaves_as_before(self, claim: Alike, before: Sequence[Run]) -> Trial | Proof | None:
        """None if it does."""
        runs = self._runs[Control.AGAIN]
        old, new = (
            [shown for run in its if (shown := claim.judge(run.reading)) is not None]
            for its in (before, runs)
        )
        if self._builds[Control.AGAIN].error or (not new and len(runs) >= UNTESTABLE_STREAK):
            return Proof.ALONE if old else None
        if any(new):
            return None if any(old) else Proof.ALONE
        enough = clean_runs_needed(sum(old) / len(old) / 2, self._confidence) if any(old) else 0
        if len(new) >= (enough or len(old) or 1):
            return Proof.ALONE if any(old) else None
        return Trial(claim.subject.under(Control.AGAIN), control=True)

    def _spoiling_shows(self, subject: Variant, before: Sequence[Run]) -> Variant | Trial | Proof:
        spoiled, runs = subject.under(Control.SPOILED), self._runs[Control.SPOILED]
        if Control.SPOILED not in self._builds:
            return spoiled
        if self._builds[Control.SPOILED].error or any("missed" in run.signs for run in runs):
            return Proof.SPOILED
        usual = {_manner(run.reading) for run in (*before, *self._runs[Control.AGAIN])}
        if any(_manner(run.reading) in usual for run in runs):
            return Proof.UNUSED
        return Proof.SPOILED if len(runs) >= _SPOILED_RUNS else Trial(spoiled, control=True)
