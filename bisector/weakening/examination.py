"""Everything that `validate` needs to know about a patch's tests and its edits to the check."""

from collections.abc import Collection, Sequence
from functools import cached_property

from bisector.case.schema import Case
from bisector.evidence.record import Investigation
from bisector.model.events import Run
from bisector.model.reading import Outcome
from bisector.model.variant import BASE, FIX, REVERT, Variant
from bisector.source.source import Source
from bisector.strategy.validation.edited_check import (
    INSTEAD_OF_SLEEPS,
    NO_ASSERTION,
    NO_SLEEPS,
    OLD_CHECK,
    Suspicion,
)
from bisector.strategy.validation.with_tests import arm_of
from bisector.weakening import output
from bisector.weakening.changes import CheckChanges
from bisector.weakening.failure import Failure
from bisector.weakening.sleeps import Sleeps, sleeps_in, without_new_sleeps
from bisector.weakening.tests import TestChanges


class Examination:
    """Examines a patch from stored results, so a resumed validation builds the same controls."""

    def __init__(
        self,
        base: Source,
        fixed: Source,
        case: Case,
        investigation: Investigation,
        *,
        named_tests: Sequence[str] | None,
        fixtures: Collection[str],
        shares_drivers: bool,
    ) -> None:
        """If the user lists the test files in `named_tests`, the check is not searched for."""
        self._base, self._fixed, self._case = base, fixed, case
        self._investigation = investigation
        self._finds_check = named_tests is None and case.needs_a_run
        drivers, adapted = set(fixtures), set[str]()
        if self._finds_check and shares_drivers:
            before_any_run = CheckChanges(base, fixed, case, Failure("", ""))
            drivers, adapted = drivers | before_any_run.drivers(), before_any_run.adapted()
        self.tests = TestChanges(base, fixed, named_tests, drivers)
        self.tests.leave_out(adapted)

    def _runs_of(self, *arms: Variant) -> list[Run]:
        runs = (run for run in self._investigation.runs if not run.mode)
        return [run for run in runs if arm_of(run.variant.under(None)) in arms]

    def _first(self, arm: Variant, outcome: Outcome) -> Run | None:
        return next((run for run in self._runs_of(arm) if run.reading.outcome == outcome), None)

    @cached_property
    def _run_with_the_bug(self) -> Run | None:
        return self._first(BASE, "pass" if self._case.metric else "fail")

    def _read_by_runs(self, *arms: Variant) -> frozenset[str] | None:
        observations = [run.seen for run in self._runs_of(*arms)]
        if not observations or not all(
            s and not (s.blind or s.has_connected) for s in observations
        ):
            return None
        return frozenset(path for seen in observations if seen for path in seen.reads)

    def _read_by_builds(self) -> frozenset[str] | None:
        if not self._case.build:
            return frozenset()
        reads = [b.reads for b in self._investigation.builds if arm_of(b.variant) in (BASE, FIX)]
        if not reads or None in reads:
            return None
        return frozenset(path for paths in reads for path in paths or ())

    @cached_property
    def _failure(self) -> Failure:
        failing, passing = map(output.output_of, (self._run_with_the_bug, self._first(FIX, "pass")))
        return Failure(failing, passing, self._read_by_runs(BASE, FIX), self._read_by_builds())

    @cached_property
    def changes(self) -> CheckChanges:
        return CheckChanges(self._base, self._fixed, self._case, self._failure, self.tests.paths)

    @cached_property
    def _sleeps(self) -> Sleeps:
        return sleeps_in(self.tests.with_new(self._base), self._fixed)

    @property
    def adds_sleeps(self) -> bool:
        """A longer sleep counts as an added one. If the bug is a hang, a sleep may have become
        shorter instead, and that can be a real fix."""
        is_a_hang = self._run_with_the_bug and self._run_with_the_bug.reading.timed_out
        return self._sleeps.added > 0 or (self._sleeps.are_changed and not is_a_hang)

    @cached_property
    def suspicion(self) -> Suspicion:
        failing, passing = self._failure.output, self._failure.passing_output
        if self._case.metric:
            hidden = output.smaller_benchmark(failing, passing)
        else:
            run = self._run_with_the_bug
            hidden = output.hidden_failure(run.reading if run else None, failing, passing)
            if self.adds_sleeps and self._sleeps.are_the_whole_patch:
                hidden = f"the patch only adds sleeps; {INSTEAD_OF_SLEEPS}"
        edits_check = self._finds_check and bool(self.changes.edits)
        if self._finds_check and not (hidden or edits_check or self._case.metric):
            hidden = self._unexplained_change()
        return Suspicion(
            hidden,
            edits_check,
            edits_only_check=edits_check and self.changes.is_whole_patch,
            edits_only_assertions=edits_check and self.changes.are_all_assertions_in_code,
            edits_tests=bool(self.tests.paths) and not self.tests.only_add(),
            adds_sleeps=not self._case.metric and self.adds_sleeps,
        )

    def _unexplained_change(self) -> str:
        """Look for signs that the check changed, although every edit seems to lie in the code."""
        before, after = self._read_by_runs(BASE), self._read_by_runs(FIX)
        dropped = sorted(before - after) if before is not None and after is not None else []
        if data := next(filter(self.changes.reads_as_data, dropped), None):
            return f"the check reads {data}, and with the patch it no longer does"
        reverted = output.output_of(self._first(REVERT, "fail"))
        return output.moved_standard([self._failure.output, reverted], self._failure.passing_output)

    def source_of_control(self, control: Variant) -> Source:
        if control == OLD_CHECK:
            return self.changes.undone_in(self._fixed)
        if control == NO_SLEEPS:
            return without_new_sleeps(self._base, self._fixed)
        assert control == NO_ASSERTION
        return self.changes.without_assertions(self._base)

    def silences_the_check(self, *, passes_speak: bool) -> bool:
        """Whether the patched runs pass silently, although passes without the patch print a result.

        Some fixtures print only failures, so silence alone proves nothing. If no unpatched run
        passed, `passes_speak` says whether an earlier search saw a pass that printed a result.
        """
        unpatched, fix = (
            {run.reading.silent for run in self._runs_of(*arms) if run.reading.outcome == "pass"}
            for arms in ((BASE, REVERT), (FIX,))
        )
        return fix == {True} and (unpatched == {False} if unpatched else passes_speak)

    def places(self) -> list[str]:
        """Where the patch may edit the check. This is empty unless the patched runs passed."""
        outcomes = {run.reading.outcome for run in self._runs_of(FIX)}
        has_held = "pass" in outcomes and "fail" not in outcomes
        return [edit.place for edit in self.changes.edits] if self._finds_check and has_held else []
