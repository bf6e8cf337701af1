"""Does it fail here? A fixed number of runs at each of some revisions."""

import math
from collections.abc import Sequence

from bisector.strategy.bounds import SMALLEST_RATE, clean_runs_needed
from bisector.strategy.protocol import Load, Outlook, Plan, Verdict
from bisector.strategy.sampler import Sample, still_owed
from bisector.trial import Build, Run, Trial

_FAILURES_TO_MEASURE = 5
_STEPS = 20
"""git bisect must get every step right, so each gets this share of the doubt."""


def _judge(sample: Sample) -> str:
    if sample.build and sample.build.error:
        return "unbuildable"
    return "pass" if sample.readings else "untestable"


class Check:
    def __init__(self, subjects: Sequence[str], runs: int, also: Sequence[str] = ()) -> None:
        self._runs = runs
        self._enough_failures = math.inf
        self._samples = {
            Trial(subject, mode): Sample() for subject in subjects for mode in (None, *also)
        }

    @classmethod
    def until_sure(
        cls, subjects: Sequence[str], confidence: float, failures: int, runs: int
    ) -> "Check":
        """Repeats for `git bisect run`, from how often failing commits have failed so far."""
        if failures:
            needed = clean_runs_needed(failures / runs / 2, 1 - (1 - confidence) / _STEPS)
        else:
            needed = clean_runs_needed(SMALLEST_RATE, confidence)
        check = cls(subjects, needed)
        check._enough_failures = _FAILURES_TO_MEASURE
        return check

    def tell(self, event: Build | Run) -> None:
        for trial, sample in self._samples.items():
            if trial.subject == event.subject and getattr(event, "mode", trial.mode) == trial.mode:
                sample.add(event)

    def _missing(self) -> dict[Trial, int]:
        return {
            trial: missing
            for trial, sample in self._samples.items()
            if not sample.blocked
            and sample.failures < self._enough_failures
            and (missing := self._runs - len(sample.readings) - len(sample.untestable)) > 0
        }

    def ask(self, load: Load) -> Plan | Verdict:
        missing = self._missing()
        if not missing:
            verdicts = {_judge(s) for trial, s in self._samples.items() if trial.mode is None}
            if any(sample.failures for sample in self._samples.values()):
                return Verdict("fail")
            return Verdict(next(v for v in ("unbuildable", "untestable", "pass") if v in verdicts))
        builds = [trial.subject for trial in missing if not self._samples[trial].build]
        runs = [
            owed
            for trial, count in missing.items()
            if self._samples[trial].build
            for owed in still_owed(trial, count, load)
        ]
        return Plan(tuple(dict.fromkeys(builds)), tuple(runs))

    def give_up(self, reason: str) -> Verdict:
        return Verdict("inconclusive", reason)

    def outlook(self, load: Load) -> Outlook:
        return Outlook(f"{sum(self._missing().values()):,} runs to go")
