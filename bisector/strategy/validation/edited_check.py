"""Keeps a patch from being called `fixed` if it only hides the failure.

The *check* is the code that decides whether a run passes. If the patch edits the check, the fix is
built once more without those edits, and must do equally well. The same goes for any sleeps that
the patch adds. A patch that does neither needs no extra work.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from bisector.model.events import Build, Run, Trial
from bisector.model.variant import FIX, Variant
from bisector.strategy.controls.controlled import StrategyWithClaim
from bisector.strategy.metric.measurements import NOISY, Measurements, RunNeeded
from bisector.strategy.metric.validate import CHECKING_RUNS
from bisector.strategy.observed.results import Results, runs_to_start
from bisector.strategy.protocol import Load, Outlook, Plan
from bisector.strategy.validation.extra_test import ExtraTest, withheld
from bisector.strategy.validation.validate import ValidationConclusion, ValidationVerdict
from bisector.strategy.validation.with_tests import arm_of, with_old_tests

OLD_CHECK = Variant("fix_with_old_check")
NO_ASSERTION = Variant("base_without_assertion")
NO_SLEEPS = Variant("fix_without_sleeps")
CONTROLS = (OLD_CHECK, NO_ASSERTION, NO_SLEEPS)
REMEDY = "if those edits are the real fix, name the test files with --tests"
INSTEAD_OF_SLEEPS = "a sleep only makes a race rarer, so wait with a barrier, a lock or a flag"


@dataclass(frozen=True)
class Suspicion:
    """Signs, in the patch and in the output of its runs, that it may only hide the failure."""

    hidden: str = ""
    """Why the runs suggest that the failure was only hidden. If this is set, the patch is refused
    without any extra build."""
    edits_check: bool = False
    edits_only_check: bool = False
    edits_only_assertions: bool = False
    """True if all of the patch's edits to the check are to assertions in the code under test."""
    edits_tests: bool = False
    """True if the patch changes existing tests, and does not only add new tests."""
    adds_sleeps: bool = False


class ValidationOfTheCheck(ExtraTest):
    def __init__(
        self,
        strategy: StrategyWithClaim[ValidationConclusion],
        suspect: Callable[[], Suspicion],
        measurements: Measurements | None = None,
    ) -> None:
        """`suspect` is called once the fix has passed the ordinary validation. `measurements` is
        given only under `--metric`."""
        super().__init__(strategy)
        self._suspect, self._measurements = suspect, measurements
        self._results: defaultdict[Variant, Results] = defaultdict(Results)

    def _is_control(self, variant: Variant) -> bool:
        is_old_tests = self._measurements is not None and variant == with_old_tests(FIX)
        return is_old_tests or arm_of(variant) in CONTROLS

    def tell(self, event: Build | Run) -> None:
        if not (isinstance(event, Run) and event.mode):
            self._results[event.variant].add(event)
        if self._measurements:
            self._measurements.tell(event)
        if not self._is_control(event.variant):
            self._strategy.tell(event)

    def ask(self, load: Load) -> Plan | ValidationConclusion:
        step = self._strategy.ask(load)
        if isinstance(step, Plan) or step.verdict != ValidationVerdict.FIXED:
            return step
        try:
            doubt = self._doubt(self._suspect(), bool(step.why_old_tests), load)
        except RunNeeded as run:
            return run.plan(load)
        if isinstance(doubt, Plan):
            return doubt
        if doubt:
            return withheld(step, ValidationVerdict.INCONCLUSIVE, doubt)
        return step

    def _doubt(self, suspicion: Suspicion, has_old_tests: bool, load: Load) -> Plan | str:
        """Return the next control to try, or why the patch proves nothing, or "" if it holds."""
        if suspicion.hidden:
            return suspicion.hidden
        if suspicion.edits_check:
            doubt = self._try_old_check(suspicion, has_old_tests, load)
            if isinstance(doubt, str) and doubt and suspicion.edits_only_assertions:
                control = with_old_tests(NO_ASSERTION) if has_old_tests else NO_ASSERTION
                doubt = self._only_the_assertion_fails(control, load)
            if doubt:
                return doubt if isinstance(doubt, Plan) else f"{doubt}; {REMEDY}"
        if self._measurements and suspicion.edits_tests:
            result = self._try(with_old_tests(FIX), load)
            if result and isinstance(result, str):
                return f"the patch edits tests, and with the old ones it {result}; {REMEDY}"
            return result
        return self._try_without_sleeps(has_old_tests, load) if suspicion.adds_sleeps else ""

    def _try_without_sleeps(self, has_old_tests: bool, load: Load) -> Plan | str:
        result = self._try(with_old_tests(NO_SLEEPS) if has_old_tests else NO_SLEEPS, load)
        if result and isinstance(result, str):
            return f"the patch adds sleeps, and without them it {result}; {INSTEAD_OF_SLEEPS}"
        return result

    def _try_old_check(self, suspicion: Suspicion, has_old_tests: bool, load: Load) -> Plan | str:
        if suspicion.edits_only_check:
            return "every line that the patch changes may belong to the check"
        controls = [] if has_old_tests else [OLD_CHECK]
        controls += [with_old_tests(OLD_CHECK)] * (has_old_tests or suspicion.edits_tests)
        for control in controls:
            if isinstance(result := self._try(control, load), Plan):
                return result
            if result:
                return f"the patch changes the check, and with the old check it {result}"
        if not self._measurements:
            return ""
        without = self._measurements.learn(FIX, OLD_CHECK, "worse")
        if without.differs and self._measurements.metric.loss(without.shift.change) > 0:
            return "the patch changes the benchmark, and with the old one its number is worse"
        return NOISY if without.differs is None else ""

    def _only_the_assertion_fails(self, control: Variant, load: Load) -> Plan | str:
        """Check that the unpatched code fails even without the assertions that the patch edits.

        If it does, something else detects the bug, so the fix may remove those assertions.
        """
        result = self._try(control, load)
        if isinstance(result, Plan):
            return result
        if self._results[control].failures:
            return ""
        return "the patch changes the assertion that failed, and nothing else shows the bug"

    def _try(self, control: Variant, load: Load) -> Plan | str:
        """Test `control` until it has passed as often as the fix did.

        Returns the work that is still needed, or what went wrong, or "" once it has passed.
        """
        results = self._results[control]
        if results.build is None:
            return Plan((control,))
        if results.failures:
            return "still fails"
        if results.blocked:
            return "cannot be tested" if results.untestable else "does not build"
        held = (len(self._results[its].readings) for its in (FIX, with_old_tests(FIX)))
        missing = (CHECKING_RUNS if self._measurements else max(held)) - len(results.readings)
        if missing > 0 and self._measurements:
            raise RunNeeded(control)
        if missing > 0:
            return Plan((), tuple(runs_to_start(Trial(control), missing, load)))
        return ""

    def outlook(self, load: Load) -> Outlook:
        busy = (*load.building, *(trial.variant for trial in load.running))
        if any(map(self._is_control, busy)):
            return Outlook("the fix has held; trying it without the edits that could hide the bug")
        return self._strategy.outlook(load)
