"""`validate` for one fix: does the patch stop the failure, and does its revert bring it back?"""

from collections.abc import Iterator
from dataclasses import replace

from bisector.answers.validate import (
    HunkPlace,
    ValidationAnswer,
    ValidationFindings,
    ValidationRequest,
)
from bisector.case.flags import FIX_KEYS, SEARCH_KEYS
from bisector.case.schema import WORKTREE
from bisector.errors import DoesNotApply, Mistake
from bisector.evidence.earlier_runs import EarlierFailures, failures_of
from bisector.investigation.experiment import Context, Experiment
from bisector.investigation.investigate import investigate
from bisector.investigation.invocation import Invocation
from bisector.investigation.spec import Subject
from bisector.model.variant import BASE, FIX, REVERT, Variant
from bisector.session import Session
from bisector.source.new_checks import NewChecks
from bisector.source.patch import FileDiff
from bisector.source.source import Source
from bisector.strategy.metric.measurements import Measurements
from bisector.strategy.validation.edited_check import CONTROLS, ValidationOfTheCheck
from bisector.strategy.validation.under_delays import ValidationUnderDelays
from bisector.strategy.validation.validate import (
    NO_NEW_CHECKS,
    ValidationConclusion,
    ValidationVerdict,
)
from bisector.strategy.validation.with_tests import arm_of
from bisector.symptoms.metric import metric_of
from bisector.symptoms.symptom import ToValidate
from bisector.weakening.examination import Examination
from bisector.weakening.tests import require_tests_to_exist

_LONGEST_DIFF_SHOWN = 20_000


def validate(
    session: Session,
    invocation: Invocation,
    *,
    each_hunk: bool,
    least_gain: float = 0,
    passes_speak: bool = False,
) -> ValidationAnswer:
    case = invocation.case
    commit = session.repository(case).resolve(case.rev or "HEAD")
    request = ValidationRequest(
        commit,
        each_hunk,
        shares_tests=True,
        least_gain=least_gain,
        passes_speak=passes_speak,
        shares_drivers=True,
    )
    flags = {"rev": commit, "each_hunk": each_hunk or None}
    subject = Subject([commit], flags, next(iter(case.fixes), WORKTREE), revert_of(invocation))
    return investigate(session, invocation, ValidateExperiment, request, subject)


def revert_of(invocation: Invocation) -> str | None:
    """The revert patch to use. The case file's revert is ignored if a flag gives another fix,
    because it undoes only the case file's fix."""
    has_other_fix = invocation.keys.keys() & FIX_KEYS and "revert" not in invocation.keys
    return None if has_other_fix else invocation.case.revert


class ValidateExperiment(Experiment[ValidationRequest, ValidationConclusion, ValidationAnswer]):
    answer_type = ValidationAnswer
    unused_keys = SEARCH_KEYS

    def __init__(self, request: ValidationRequest, context: Context) -> None:
        super().__init__(request, context)
        self._commit = request.commit
        self._passes_speak = request.passes_speak
        spec, sources = context.investigation.spec, self.sources
        case = context.symptom.case
        assert spec.fix
        fix, self._fix_name = sources.diffs(spec.fix), spec.fix.name
        try:
            base = reverted = sources.at(self._commit)
            fixed = sources.patcher.apply(base, fix, self._fix_name)
            if spec.revert:
                reverted = sources.patcher.apply(
                    fixed, sources.diffs(spec.revert), spec.revert.name
                )
        except DoesNotApply as error:
            raise Mistake(
                f"at {self._commit[:10]}, {error}. Rebase the patch, or give its base with --rev "
                "(in a triage, --bad)."
            ) from None
        if fixed.digest == base.digest:
            raise Mistake(
                f"the fix ({spec.fix.name}) changes nothing in the copy of {self._commit[:10]}. If "
                "that has the fix already, give an older --rev; otherwise check --path."
            )
        # A standalone case's files are its source, and not its tests.
        fixtures = [] if spec.case.standalone else [file.path for file in spec.fixtures]
        named = spec.case.tests if request.shares_tests and context.symptom.shares_tests else []
        require_tests_to_exist(named or [], base, fixed)
        self._examination = examination = Examination(
            base,
            fixed,
            case,
            context.investigation,
            named_tests=named,
            fixtures=fixtures,
            shares_drivers=request.shares_drivers,
        )
        self._tests = tests = examination.tests
        if not tests.code:
            raise Mistake(
                f"the fix ({spec.fix.name}) changes only tests, such as {tests.paths[0]}, and a "
                "weaker test would pass too. If the bug is in that file, name the real tests with "
                "--tests, or put `tests = []` into a case file if there are none."
            )
        self._arms = {BASE: base, FIX: fixed, REVERT: reverted}
        code = [d for d in fix if sources.patcher.locate(base, d).path not in tests.paths]
        self._partial_fixes = {
            replace(FIX, without_hunk=number): partial
            for number, partial in enumerate(_each_left_out(code) if request.each_hunk else (), 1)
        }
        self._earlier = self._failures_elsewhere(fixed)
        asked = ToValidate(
            spec.seed, len(self._partial_fixes), bool(_alike(self._earlier)), request.least_gain
        )
        self._unlike = [found for found in self._earlier if found.differences]
        self._new_checks = NewChecks(base, fixed, tests.code)
        if case.needs_a_run:
            asked = replace(asked, find_refusal=self._new_checks.refusal)
        if tests.paths:
            with_old_tests = self._failures_elsewhere(tests.with_old(fixed))
            self._unlike += [found for found in with_old_tests if found.differences]
            asked = replace(
                asked,
                changes_tests=True,
                only_adds_tests=tests.only_add(),
                failed_old_tests_before=bool(_alike(with_old_tests)),
            )
        self.strategy = context.symptom.validate(asked)
        if case.shake is None and not (case.metric or case.build_error):
            self.strategy = ValidationUnderDelays(self.strategy, lambda: examination.adds_sleeps)
        if case.needs_a_run:
            timings = Measurements(metric_of(case), case.confidence) if case.metric else None
            self.strategy = ValidationOfTheCheck(
                self.strategy, lambda: examination.suspicion, timings
            )

    def _failures_elsewhere(self, source: Source) -> list[EarlierFailures]:
        return failures_of(self.context.store, self.context.investigation, source.digest)

    def source_of(self, variant: Variant) -> Source:
        arm = arm_of(variant)
        if arm in self._arms:
            source = self._arms[arm]
        elif arm in CONTROLS:
            source = self._examination.source_of_control(arm)
        elif arm == NO_NEW_CHECKS:
            source = self._new_checks.without_them()
        else:
            _, rest = self._partial_fixes[arm]
            source = self.sources.patcher.apply(self._arms[BASE], rest, self._fix_name)
        if not self._tests.paths:
            return source
        source = self._tests.with_new(source)
        return source if arm == variant else self._tests.with_old(source)

    def findings(self, conclusion: ValidationConclusion) -> ValidationFindings:
        is_fixed = conclusion.verdict == ValidationVerdict.FIXED
        if is_fixed and self._examination.silences_the_check(passes_speak=self._passes_speak):
            reason = "with the patch the fixture prints no result, although other passes do"
            conclusion = replace(conclusion, verdict=ValidationVerdict.INCONCLUSIVE, reason=reason)
        base, fixed, reverted = self._arms.values()
        diff = base.patch_to(fixed)
        return ValidationFindings(
            **vars(conclusion),
            revert_equals_base=not {*base.paths_unlike(reverted)}.difference(self._tests.paths),
            test_files=self._tests.paths,
            check_edits=self._examination.places(),
            fix_files=base.paths_unlike(fixed),
            fix_diff=diff if len(diff) <= _LONGEST_DIFF_SHOWN else "",
            failed_before=_alike(self._earlier),
            discarded_before=_alike(self._earlier, discarded=True),
            failed_elsewhere=list(dict.fromkeys(self._unlike)),
            fix_hunks={str(variant): place for variant, (place, _) in self._partial_fixes.items()},
            commits=self.sources.repository.describe([self._commit]),
            unpatched=self.context.unpatched_files(self._commit),
        )


def _alike(earlier: list[EarlierFailures], *, discarded: bool = False) -> dict[str, int]:
    """Map the ID of each investigation under the same conditions to its number of failures."""
    return {
        found.id: found.failures
        for found in earlier
        if found.discarded == discarded and not found.differences
    }


def _each_left_out(fix: list[FileDiff]) -> Iterator[tuple[HunkPlace, list[FileDiff]]]:
    """For each hunk of the fix, yield its location and the fix without that hunk."""
    for position, diff in enumerate(fix):
        for hunk in [*diff.hunks] if diff.hunks else (None,):
            others = [other for other in diff.hunks if other is not hunk]
            rest = [replace(diff, hunks=others)] if others else []
            line = hunk.start + hunk.leading_context + 1 if hunk else None
            yield HunkPlace(diff.path, line), fix[:position] + rest + fix[position + 1 :]
