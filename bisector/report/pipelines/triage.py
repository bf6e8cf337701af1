"""The report of `triage`, which combines the answers of all its stages."""

from collections.abc import Iterator
from functools import cached_property

from bisector.answers.validate import CANDIDATE
from bisector.model.artifacts import NEEDS_A_BUILD
from bisector.model.counts import Counts
from bisector.report.commands.check import CheckView
from bisector.report.commands.locate import LocationView
from bisector.report.commands.narrow import NarrowView
from bisector.report.commands.start import SearchView
from bisector.report.commands.validate import ValidationView
from bisector.report.pipelines import releases
from bisector.report.pipelines.given_fixes import FIX_STAGES, Fix, FixResults
from bisector.report.pipelines.pipeline import PipelineView, PlanEntry, brief_error
from bisector.report.pipelines.releases import ReleaseRow
from bisector.report.pipelines.small_case import SmallCase
from bisector.report.view import AnyView
from bisector.symptoms.releases import differ_in_unused_files, release_states
from bisector.symptoms.wording.markup import failing_runs
from bisector.symptoms.wording.notes import Note, warning

_JSON_WITHOUT_A_SEARCH: dict[str, object] = {
    "commit": None, "candidates": [], "confidence": None, "inside": None,
}  # fmt: skip


class TriageView(PipelineView):
    is_one_answer = False

    @cached_property
    def _searches(self) -> list[SearchView]:
        """The search stages. A second search runs if a release shows that the bug was fixed and
        later came back."""
        return self.named("search", SearchView)

    @cached_property
    def _reproduction(self) -> CheckView | None:
        tries = self.named("reproduce", CheckView)
        return next((view for view in tries if view.verdict == "fail"), None)

    @cached_property
    def _narrowing(self) -> NarrowView | None:
        return self.last("narrow", NarrowView)

    @cached_property
    def _reversal(self) -> ValidationView | None:
        """The stage that tests reverting the narrowed hunks. It runs if the user gave no fix."""
        return None if self.record.fixes else self.last("validate", ValidationView)

    @cached_property
    def fixes(self) -> FixResults:
        return FixResults(self)

    @cached_property
    def lead(self) -> AnyView:
        return self._searches[-1] if self._searches else self._reproduction or self.first

    @cached_property
    def _small_case(self) -> SmallCase:
        return SmallCase(self)

    @property
    def shown_failure(self) -> AnyView:
        return self._small_case.view_to_reproduce or self.lead

    @property
    def _lacks_its_search(self) -> bool:
        """True if the triage stopped before its search, and so has no verdict yet."""
        return not (self._searches or self.record.case.standalone)

    @property
    def verdict(self) -> str:
        return "inconclusive" if self._lacks_its_search else self.lead.verdict

    @property
    def headline(self) -> str:
        if self.verdict != self.lead.verdict:
            return "inconclusive: the search has not begun"
        return self.lead.headline

    @property
    def heading(self) -> str:
        heading = self.lead.heading if self.verdict == self.lead.verdict else self.headline
        if not (self.fixes.each and self.fixes.best.view):
            return heading
        fix = "the best fix" if self.fixes.each[1:] else "the fix"
        return f"{heading}; verdict on {fix}: `{self.fixes.best.verdict}`"

    @property
    def succeeded(self) -> bool:
        has_answer = self.verdict == "fail" if self.record.case.standalone else self.lead.succeeded
        has_fix = not self.fixes.each or self.fixes.best.verdict == "fixed"
        return has_answer and has_fix and not self._lacks_its_search

    @property
    def offered_patch(self) -> str | None:
        if self._narrowing and self._reversal and self._reversal.succeeded:
            return self._narrowing.answer.findings.candidate
        return None

    @property
    def validation(self) -> ValidationView | None:
        if self.fixes.each:
            return self.fixes.best.view
        return self._reversal if self.offered_patch else None

    @cached_property
    def releases(self) -> list[ReleaseRow]:
        if "releases" in self.found:
            return [ReleaseRow(**noted) for noted in self.found["releases"]]
        # Earlier versions of this tool stored only the releases' names, and checked all the
        # releases in one stage.
        check = self.last("releases", CheckView)
        checked = release_states(self._searches[0].answer, check.answer) if check else {}
        names = self.found.get("releases_with_it", [])
        return [ReleaseRow(name, checked.get(name, "not-run")) for name in names]

    def as_json(self) -> dict[str, object]:
        return super().as_json() | ({} if self._searches else _JSON_WITHOUT_A_SEARCH) | {
            "verdict": self.verdict,
            "reproduced": self.found.get("reproduced"),
            "small_case": self.found.get("small_case"),
            "releases": list(map(vars, self.releases)),
            **self.fixes.as_json(),
            "offered_patch": self.offered_patch,
        }  # fmt: skip

    def as_lead(self) -> Iterator[Note]:
        yield from self._on_provoking()
        yield from super().as_lead()

    def _later_findings(self) -> Iterator[Note]:
        yield from self.own_notes()
        if earlier := self.found.get("earlier"):
            commit = self._searches[0].markup.commit(earlier, subject=True)
            yield Note(f"**It has come back:** {commit} caused it before, and it was then fixed.")
        if self._narrowing:
            yield from self._narrowing.as_stage()
        if commits := self.found.get("changed_again"):
            yield warning(
                f"**Those lines were changed again** in {len(commits)} later commits, the last "
                f"{self.lead.markup.commit(commits[0])}, so the bug may have gone and come back. "
                f"`--good {commits[0][:10]}^` tests that."
            )
        if (location := self.last("locate", LocationView)) and location.succeeded:
            yield from location.as_stage()
        yield from self._small_case.notes()
        yield from self._on_releases()
        yield from self._on_fixes() if self.fixes.each else self._on_reversal()
        yield from self.fixes.costs()

    def _on_provoking(self) -> Iterator[Note]:
        """If the fixture passed as given, say whether a sanitizer or delays exposed the bug."""
        provoked, plain = self._reproduction, self.first
        if not (provoked and isinstance(plain, CheckView)) or provoked is plain:
            return
        case, counts = provoked.case, _only_counts(provoked)
        how = f"under Compute Sanitizer's {case.sanitizer}"
        if case.shake:
            how = "with random delays at the kernels' synchronisation points (`--shake`)"
        yield Note(
            f"**Shows only** {how}: {failing_runs(counts)} failed with that, and "
            f"{failing_runs(_only_counts(plain))} without.",
            topic="delays" if case.shake else "",
        )
        if case.sanitizer and not counts.wrong_values:
            yield warning(
                "**Only the sanitizer objects:** no value was wrong. Check that this is the bug "
                "that you mean."
            )

    def _on_releases(self) -> Iterator[Note]:
        breaks = self.found.get("releases_after_older", [])
        if ranges := releases.in_words(self.releases, breaks, self.code):
            is_open = self.verdict == "since-first-build" and self.found.get("has_older_releases")
            remark = " Older ones may have the fault too." if is_open else ""
            yield Note(f"**Affected releases:** {ranges}.{remark}")

    def _on_fixes(self) -> Iterator[Note]:
        first = self.fixes.each[0]
        name = self.code(first.name)
        if self.fixes.each[1:]:
            yield from self.fixes.comparison()
        elif first.error:
            error = self.code(brief_error(first.error))
            yield Note(f"**Fix:** {name}. It could not be tested: {error}. Verdict **`error`**.")
        elif first.view:
            yield first.view.as_fix(name)
        elif self.record.case.has_only_artifacts:
            yield Note(f"**Fix:** {name} was not tested, since {NEEDS_A_BUILD}.")
        else:
            yield Note(f"**Fix:** {name} has not been tested yet.")
        for fix in self.fixes.final:
            if files := self._files_away_from_the_cause(fix):
                yield warning(
                    f"**The fix {self.code(fix.name)} may only hide the bug.** It changes "
                    f"{self.lead.markup.codes(files, 3)}, and no file of those hunks. If that is "
                    "the test, name it with `--tests`."
                )

    def _files_away_from_the_cause(self, fix: Fix) -> list[str]:
        """The files that a validated fix changes, if none has a hunk that causes the bug."""
        narrowing = self._narrowing
        if not (fix.view and fix.verdict == "fixed" and narrowing and narrowing.succeeded):
            return []
        files = fix.view.answer.findings.fix_files
        blamed = {hunk.path for hunk in narrowing.answer.findings.pieces}
        return [] if narrowing.case.inside or blamed & {*files} else files

    def _on_reversal(self) -> Iterator[Note]:
        reversal, refusal = self._reversal, "**No patch is offered.**"
        if reversal and reversal.succeeded:
            yield reversal.as_fix("those hunks, reversed")
        elif reversal:
            is_later = reversal.answer.request.commit != self._searches[-1].answer.commit
            still_fails = reversal.verdict in ("not-fixed", "reduced")
            remark = " A later commit may cause the bug too." if is_later and still_fails else ""
            yield Note(
                f"{refusal} Reversing those hunks gives `{reversal.verdict}`. "
                f"{reversal.whole_sentence}{remark}"
            )
        elif any(s.step.error and s.step.subject == CANDIDATE for s in self.plan_entries):
            yield Note(
                f"{refusal} Those hunks, reversed, could not be applied or tested at the bad end. "
                "`report --full` has the error."
            )

    def _unexplained_errors(self) -> list[PlanEntry]:
        errors = super()._unexplained_errors()
        return [stage for stage in errors if stage.step.name not in ("reproduce", *FIX_STAGES)]

    def views_that_matter(self) -> list[AnyView]:
        """The stages whose warnings affect the answer, without failed or superseded attempts."""
        tries = self.named("reproduce", CheckView)
        ignored: list[AnyView | None] = [view for view in tries if view is not self.lead]
        ignored += [
            view
            for view in self.named("releases", CheckView)
            if differ_in_unused_files(self._searches[0].answer, view.answer)
        ]
        ignored += [*self.fixes.superseded, *self.named("small case", CheckView)]
        if not self.offered_patch:
            ignored.append(self._reversal)
        return [view for view in super().views_that_matter() if view not in ignored]


def _only_counts(check: CheckView) -> Counts:
    """The runs of a check of one revision."""
    return check.answer.tables.of(check.answer.revisions[0].variant)
