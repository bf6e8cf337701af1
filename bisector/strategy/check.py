"""The strategy of `check`: runs the fixture a number of times at each of some revisions."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from bisector.model.events import Build, Run, Trial
from bisector.model.findings import Conclusion
from bisector.model.text import plural
from bisector.model.variant import Variant
from bisector.strategy.controls.claim import Alike, Claim, Differ
from bisector.strategy.observed.results import Results, runs_to_start
from bisector.strategy.protocol import Load, Outlook, Plan
from bisector.strategy.stats.bounds import SMALLEST_RATE, clean_runs_needed
from bisector.strategy.stats.determinism import Determinism, passes_to_trust

_FAILURES_TO_MEASURE = 5
"""`until_sure` stops after this many failures, which give a rough failure rate."""
_BISECT_STEPS = 20
"""`git bisect` must get every step right, so the allowed chance of error is divided among this many
steps. 20 steps cover a million commits."""


class CheckVerdict(StrEnum):
    """Listed from the worst to the best. A check of several revisions gets the worst of their
    verdicts."""

    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"
    UNBUILDABLE = "unbuildable"
    UNTESTABLE = "untestable"
    PASS = "pass"


@dataclass(frozen=True)
class CheckConclusion(Conclusion):
    verdict: CheckVerdict
    too_few_runs: tuple[str, ...] = ()
    """The variants that are `untestable` although some of their runs passed. Either too few runs
    gave a result, or too many died."""
    promise: Determinism | None = None


class Check:
    """Runs each variant `runs` times, and as often again in each extra mode in `also`."""

    def __init__(self, variants: Sequence[Variant], runs: int, also: Sequence[str] = ()) -> None:
        self._runs = runs
        self._enough_failures = math.inf
        self._clean_runs_needed = 1
        self._modes = tuple(dict.fromkeys((None, *also)))
        self._results = {
            Trial(variant, mode): Results() for variant in variants for mode in self._modes
        }

    @classmethod
    def until_sure(
        cls,
        variants: Sequence[Variant],
        confidence: float,
        failures: int,
        runs: int,
        min_rate: float = SMALLEST_RATE,
    ) -> "Check":
        """Chooses the number of runs for `git bisect run` from the failure rate seen so far."""
        if failures:
            needed = clean_runs_needed(failures / runs / 2, 1 - (1 - confidence) / _BISECT_STEPS)
        else:
            needed = clean_runs_needed(min_rate, confidence)
        check = cls(variants, needed)
        check._enough_failures, check._clean_runs_needed = _FAILURES_TO_MEASURE, needed
        return check

    def tell(self, event: Build | Run) -> None:
        for mode in self._modes if isinstance(event, Build) else [event.mode]:
            if results := self._results.get(Trial(event.variant, mode)):
                results.add(event)

    def _missing(self) -> dict[Trial, int]:
        """How many more runs each unfinished trial needs."""
        return {
            trial: missing
            for trial, results in self._results.items()
            if (missing := self._runs_left(results)) > 0
            and not (results.blocked or results.is_certain)
            and results.failures < self._enough_failures
        }

    def _runs_left(self, results: Results) -> int:
        if self._enough_failures < math.inf:
            return self._runs - len(results.readings)
        return self._runs - len(results.readings) - len(results.untestable)

    def _judge(self, results: Results) -> CheckVerdict:
        """Say whether the variant built and had enough usable runs. The caller handles failures."""
        if results.build and results.build.is_unbuildable:
            return CheckVerdict.UNBUILDABLE
        is_enough = results.has_run(self._clean_runs_needed) and not results.dies_too_often
        return CheckVerdict.PASS if is_enough else CheckVerdict.UNTESTABLE

    def _conclusion(self) -> CheckConclusion:
        by_variant = {
            trial.variant: results for trial, results in self._results.items() if trial.mode is None
        }
        verdicts = set(map(self._judge, by_variant.values()))
        if any(results.failures for results in self._results.values()):
            verdicts.add(CheckVerdict.FAIL)
        too_few = (
            v
            for v, results in by_variant.items()
            if results.readings and self._judge(results) != CheckVerdict.PASS
        )
        return CheckConclusion(
            next(verdict for verdict in CheckVerdict if verdict in verdicts),
            too_few_runs=tuple(
                str(variant) for variant in too_few if not by_variant[variant].failures
            ),
        )

    def ask(self, load: Load) -> Plan | CheckConclusion:
        missing = self._missing()
        if not missing:
            return self._conclusion()
        builds = (trial.variant for trial in missing if not self._results[trial].build)
        runs = (
            run
            for trial, count in missing.items()
            if self._results[trial].build
            for run in runs_to_start(trial, count, load)
        )
        return Plan(tuple(dict.fromkeys(builds)), tuple(itertools.islice(runs, load.run_slots)))

    @property
    def compared(self) -> list[Variant]:
        return [trial.variant for trial in self._results if trial.mode is None]

    def claim(self, conclusion: CheckConclusion) -> Claim:
        by_variant = {variant: self._results[Trial(variant)] for variant in self.compared}
        tested = [variant for variant, results in by_variant.items() if results.readings]
        failing = [variant for variant in tested if by_variant[variant].failures]
        if len(tested) == 1:
            return None
        if 0 < len(failing) < len(tested):
            passing = next(variant for variant in tested if variant not in failing)
            surest = max(failing, key=lambda variant: by_variant[variant].failures)
            return Differ(surest, passing, extra_runs_count=False)
        return Alike(tested[0]) if tested else None

    def give_up(self, reason: str) -> CheckConclusion:
        return CheckConclusion(CheckVerdict.INCONCLUSIVE, reason)

    def outlook(self, load: Load) -> Outlook:
        runs = sum(self._missing().values())
        unbuilt = sum(
            not results.build for trial, results in self._results.items() if not trial.mode
        )
        return Outlook(
            f"{plural(runs, 'run')} left", None, runs / load.run_slots, -(-unbuilt // load.jobs)
        )


class DeterministicCheck(Check):
    """A check under `--deterministic`. It makes only a few runs, and falls back to the `full` check
    as soon as one build has both passed and failed."""

    def __init__(self, full: Check, confidence: float, *, has_flaked: bool = False) -> None:
        self._full, self._has_flaked = full, has_flaked
        self._results, self._modes = full._results, full._modes
        self._runs = min(full._runs, passes_to_trust(confidence))
        self._clean_runs_needed = min(full._clean_runs_needed, self._runs)
        self._enough_failures = 2

    def _runs_left(self, results: Results) -> int:
        return min(super()._runs_left(results), self._full._runs_left(results))

    @property
    def _promise(self) -> Determinism:
        has_flaked = self._has_flaked or any(results.is_flaky for results in self._results.values())
        return "broken" if has_flaked else "assumed"

    def ask(self, load: Load) -> Plan | CheckConclusion:
        step = super().ask(load) if self._promise == "assumed" else self._full.ask(load)
        return step if isinstance(step, Plan) else replace(step, promise=self._promise)

    def give_up(self, reason: str) -> CheckConclusion:
        return replace(super().give_up(reason), promise=self._promise)

    def outlook(self, load: Load) -> Outlook:
        return super().outlook(load) if self._promise == "assumed" else self._full.outlook(load)
