"""Does the fix fix it? Base, fix and revert in shuffled rounds, under a sequential test.

A round is one base run, one revert run and FIX_RUNS fix runs. Suppose the fix fails at least
1/FIX_RUNS as often as a control arm. Then the control fails next, before the fix does, with a
chance of at most 1/2, whatever its rate. So k control failures beside a clean fix happen with a
chance of at most 2^-k, and k = 7 gives 99%.

The other verdicts come from bets on the sign of a difference between two arms of one round. Each
bet's wealth is a non-negative supermartingale if its claim is false, so by Ville's inequality it
ever reaches 1/doubt with a chance of at most doubt.

A real race tends to repeat its last outcome. So once an arm is seen to be flaky, a repeat counts
little for a verdict, and in full against one. That only makes each test stricter.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from bisector.errors import Mistake
from bisector.strategy.bounds import SMALLEST_RATE, clean_runs_needed
from bisector.strategy.protocol import Load, Outlook, Plan, Verdict
from bisector.strategy.sampler import Sample, still_owed
from bisector.trial import Build, Reading, Run, Trial, vanished_cases

ARMS = ("base", "fix", "revert")
FIX_RUNS = 10
REPEAT_WEIGHT = 0.25
SIDE_RUNS = 10
"""Runs of the base and of the fix in each extra mode, such as plain or memcheck."""
_SUSPICIOUS_LOSSES = 3


def without_hunk(number: int) -> str:
    return f"fix without hunk {number}"


@dataclass(frozen=True)
class ValidationVerdict(Verdict):
    hunks_needed: dict[str, str] = field(default_factory=dict)
    """By subject: "needed", "needed to build", "untestable" or "not needed"."""


class Bet:
    """A mixture of bets, at several stakes, that the observations are positive on average."""

    def __init__(self, *stakes: float) -> None:
        self._log_wealth = dict.fromkeys(stakes, 0.0)

    def observe(self, value: float, weight: float) -> None:
        value = min(value, value * weight)
        for stake in self._log_wealth:
            self._log_wealth[stake] += math.log1p(stake * value)

    def has_won(self, doubt: float) -> bool:
        wealth = sum(math.exp(min(log, 50)) for log in self._log_wealth.values())
        return wealth / len(self._log_wealth) >= 1 / doubt


def _worse(first: Reading, second: Reading) -> int:
    """1 if the first run is worse, -1 if the second is. A crash is no smaller than a mismatch."""
    if first.failed and second.failed:
        if not (first.count and second.count):
            return 0
        return (first.count > second.count) - (first.count < second.count)
    return first.failed - second.failed


class Validation:
    def __init__(
        self,
        *,
        seed: int,
        confidence: float = 0.99,
        failed_before: bool = False,
        also: Sequence[str] = (),
        hunks: int = 0,
    ) -> None:
        self._random, self._confidence, self._doubt = Random(seed), confidence, 1 - confidence
        self._also = also
        self._partial_fixes = [without_hunk(number + 1) for number in range(hunks)]
        self._samples: defaultdict[Trial, Sample] = defaultdict(Sample)
        self._builds: dict[str, Build] = {}
        self._spoiled = failed_before
        self._needed = math.ceil(-math.log2(self._doubt))
        self._control_failures = {"base": 0.0, "revert": 0.0}
        self._revert_is_better = Bet(0.25, 0.5, 0.75, 0.95)
        self._fix_is_better = Bet(0.25, 0.5, 0.75, 0.95)
        self._fix_is_no_better = Bet(0.4, 0.7, 1.2, 1.8)
        self._decided: str | None = None
        self._round: list[str] = []
        self._results: dict[str, Reading] = {}
        self._failed_last = {"base": True}

    def _arm(self, name: str, mode: str | None = None) -> Sample:
        return self._samples[Trial(name, mode)]

    def tell(self, event: Build | Run) -> None:
        self._arm(event.subject, getattr(event, "mode", None)).add(event)
        if isinstance(event, Build):
            self._builds[event.subject] = event
        elif event.reading.outcome != "untestable" and event.mode is None:
            self._count(event.subject, event.reading)

    def _count(self, arm: str, reading: Reading) -> None:
        self._spoiled |= arm == "fix" and reading.failed
        if self._decided or arm not in ARMS:
            return
        if arm in self._round:
            self._round.remove(arm)
            self._results.setdefault(arm, reading)
            if self._spoiled:
                self._round = [a for a in ("base", "fix") if a not in self._results]
            if not self._round:
                self._end_round()
        # The runs that first reproduce the failure chose when to stop, so they are not reused.
        if not self._round and self._arm("base").failures:
            self._round = ["base", "fix"] if self._spoiled else [*ARMS, *["fix"] * (FIX_RUNS - 1)]
            self._random.shuffle(self._round)

    def _end_round(self) -> None:
        results, self._results = self._results, {}
        is_flaky = any(0 < its.failures < len(its.readings) for its in map(self._arm, ARMS))
        failed = {arm: reading.failed for arm, reading in results.items()}
        repeats = {arm for arm in failed if is_flaky and failed[arm] == self._failed_last.get(arm)}
        self._failed_last = failed

        def weight(*arms: str) -> float:
            return REPEAT_WEIGHT if repeats.issuperset(arms) else 1

        base, fix = results["base"], results["fix"]
        if base.failed or fix.failed:
            self._fix_is_better.observe(_worse(base, fix), weight("base", "fix"))
            self._fix_is_no_better.observe(0.5 - _worse(base, fix), weight("base", "fix"))
        if self._spoiled:
            if self._fix_is_better.has_won(self._doubt):
                self._decided = "reduced"
            elif self._fix_is_no_better.has_won(self._doubt):
                self._decided = "not-fixed"
            return
        self._revert_is_better.observe(_worse(base, results["revert"]), weight("base", "revert"))
        for arm in self._control_failures:
            self._control_failures[arm] += failed[arm] * weight(arm)
        if min(self._control_failures.values()) >= self._needed:
            self._decided = "fixed"
        elif self._control_failures["base"] >= self._needed and self._revert_is_better.has_won(
            self._doubt
        ):
            self._decided = "revert-did-not-restore"

    def ask(self, load: Load) -> Plan | Verdict:
        base, fix = self._arm("base"), self._arm("fix")
        if (other := self._new_failure()) and (fix.blocked or self._decided):
            return ValidationVerdict("not-fixed", f"the fix brings another failure ({other})")
        for arm in ARMS:
            if self._arm(arm).blocked:
                raise Mistake(f"the {arm} arm {self._arm(arm).why_blocked()}")
        if self._decided == "fixed" and not self._spoiled:
            return self._follow_up(load)
        if self._decided:
            return ValidationVerdict("reduced" if self._decided == "fixed" else self._decided)

        if base.failures:
            wanted = list(self._round)
            for trial in load.running:
                if trial.subject in wanted:
                    wanted.remove(trial.subject)
            builds = [arm for arm in ARMS if arm in self._round and arm not in self._builds]
            # Waiting for every build keeps the order shuffled, and a fix that won't build cheap.
            return Plan(tuple(builds), () if builds else tuple(map(Trial, wanted)))
        missing = clean_runs_needed(SMALLEST_RATE, self._confidence) - len(base.readings)
        if missing <= 0:
            return ValidationVerdict("not-reproduced")
        builds = [arm for arm in ARMS[: load.jobs] if arm not in self._builds]
        runs = still_owed(Trial("base"), missing, load) if base.build else []
        return Plan(tuple(builds), tuple(runs))

    def _new_failure(self) -> str | None:
        """A failure that `--match` rejects, which the fix shows and the controls never did."""
        fix, base, revert = (
            {r.reason for r in self._arm(arm).untestable if r.obstacle == "other-failure"}
            for arm in ("fix", "base", "revert")
        )
        return min(fix - base - revert, default=None)

    def _follow_up(self, load: Load) -> Plan | Verdict:
        """The fix has held. Try it in the other modes, then without each of its hunks."""
        if step := self._doubt_the_passes(load):
            return step
        runs = []
        for mode in self._also:
            fix = self._arm("fix", mode)
            if fix.failures or any(r.obstacle == "other-failure" for r in fix.untestable):
                how = "without a sanitizer" if mode == "plain" else f"under {mode}"
                return ValidationVerdict("not-fixed", f"the fix fails {how}")
            if fix.blocked:
                raise Mistake(f"the fix, run as `--also {mode}`, {fix.why_blocked()}")
            for arm in ("base", "fix"):
                if not (sample := self._arm(arm, mode)).blocked:
                    runs += [(Trial(arm, mode), SIDE_RUNS - len(sample.readings))]
        needed = {subject: self._is_needed(subject) for subject in self._partial_fixes}
        for subject in self._partial_fixes:
            if not needed[subject] and subject in self._builds:
                runs += [(Trial(subject), self._runs_to_match_fix(subject))]
        if all(needed.values()) and all(missing <= 0 for _, missing in runs):
            return ValidationVerdict("fixed", hunks_needed=needed)
        return Plan(
            tuple(subject for subject in self._partial_fixes if subject not in self._builds),
            tuple(owed for trial, missing in runs for owed in still_owed(trial, missing, load)),
        )

    def _doubt_the_passes(self, load: Load) -> Plan | Verdict | None:
        """A patch can also stop a failure by skipping its test, or by spoiling the failing runs."""
        base, fix, revert = map(self._arm, ARMS)
        # Many fixtures name a case only when it fails. One that names its passes owes us this one.
        complete = [r for r in base.readings if any(not case.failed for case in r.cases)]
        if vanished_cases(complete, fix.readings):
            return self.give_up("a case that fails without the patch does not run with it")
        before, after = (min(r.tests or 0 for r in arm.readings) for arm in (base, fix))
        if after < before:
            return self.give_up(f"only {after} of {before} tests run with the patch")
        if fix.lost < _SUSPICIOUS_LOSSES or base.lost or revert.lost:
            return None
        # The fix has had most of the runs, and so most of the chances to meet a bad machine.
        if (missing := self._runs_to_match_fix("base") - len(revert.readings)) > 0:
            return Plan((), tuple(still_owed(Trial("base"), missing, load)))
        return self.give_up(f"{fix.lost} runs gave no result with the patch, and none without it")

    def _runs_to_match_fix(self, subject: str) -> int:
        return len(self._arm("fix").readings) - len(self._arm(subject).readings)

    def _is_needed(self, subject: str) -> str:
        """Empty until known. A hunk is spared only if the rest stays clean as long as the fix."""
        sample = self._arm(subject)
        if sample.failures:
            return "needed"
        if sample.blocked:
            return "untestable" if sample.untestable else "needed to build"
        return "not needed" if self._runs_to_match_fix(subject) <= 0 else ""

    def give_up(self, reason: str) -> Verdict:
        return ValidationVerdict("inconclusive", reason)

    def outlook(self, load: Load) -> Outlook:
        if not self._arm("base").failures:
            return Outlook("reproducing the failure")
        if self._decided:
            return Outlook("the fix has held; running the extra checks")
        if self._spoiled:
            return Outlook("the fix has failed; measuring whether it helps at all")
        base, revert = (min(n, self._needed) for n in self._control_failures.values())
        return Outlook(
            f"fix clean in {len(self._arm('fix').readings)} runs; of {self._needed} failures "
            f"needed, base has {base:g} and revert {revert:g}"
        )
