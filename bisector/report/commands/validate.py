"""The report of `validate`."""

from collections.abc import Iterator

from bisector.answers.validate import ValidationAnswer
from bisector.model.controls import Proof
from bisector.model.counts import Counts
from bisector.model.delays import SHAKEN
from bisector.model.text import listed, plural
from bisector.model.variant import ARMS, BASE, FIX, REVERT, Variant
from bisector.report import details
from bisector.report.further import Further, further
from bisector.report.kernels import KernelChanges
from bisector.report.view import View
from bisector.strategy.validation.edited_check import NO_ASSERTION, NO_SLEEPS, OLD_CHECK
from bisector.strategy.validation.with_tests import with_old_tests
from bisector.symptoms.counting import arm_variant, other_failures
from bisector.symptoms.wording.markup import failing_runs
from bisector.symptoms.wording.notes import Note, Row, method, warning
from bisector.symptoms.wording.wording import Naming

_ARM_TITLES = {
    BASE: "base (unpatched)",
    FIX: "fix (patched)",
    REVERT: "revert (patch undone)",
    NO_SLEEPS: "fix, without its sleeps",
}
_CONTROLS = {
    OLD_CHECK: "With the rest of the patch alone",
    NO_ASSERTION: "With no patch but the removal of that assertion",
}


class ValidationView(View[ValidationAnswer]):
    title = "Does the fix work?"

    def counts(self, arm: Variant) -> Counts:
        return self.wording.arm_counts(self.answer, arm)

    def _headline(self, name: Naming) -> str | None:
        if refusal := self.answer.findings.refusal:
            return f"rejected at compile time: {self.markup.code(refusal.message)}"
        return self.wording.validation_headline(self.answer)

    @property
    def sentence(self) -> str:
        at = self.markup.at(self.answer.request.commit)
        if refusal := self.answer.findings.refusal:
            place = self.markup.place(refusal.path, refusal.line, None)
            return (
                f"The unpatched code{at} fails. The patch does not correct that, but refuses to "
                f"compile it, with a check at {place}."
            )
        if sentence := self.wording.validation_sentence(self.answer, at):
            return sentence
        sentence = f"The patch is not shown to be a fix{at}."
        if self.counts(FIX).failures and self.answer.findings.controls.proof != Proof.UNUSED:
            return f"{sentence} The patched code has already failed, so it cannot be `fixed`."
        return sentence

    @property
    def excerpt(self) -> str:
        return self.wording.excerpt([self.counts(BASE)])

    @property
    def further(self) -> Further | None:
        return further(self.answer, self.answer.findings.promise)

    @property
    def _kernel_changes(self) -> KernelChanges | None:
        base, fix = (arm_variant(self.answer, arm) for arm in (BASE, FIX))
        return KernelChanges.of(self.answer.counted_runs, base, fix)

    @property
    def _under_delays(self) -> Counts:
        """The runs that the fix got without `--shake`, because the bug looks like a race."""
        runs = self.answer.counted_runs
        return Counts([run.reading for run in runs if run.mode == SHAKEN])

    def _own_json(self) -> dict[str, object]:
        findings = self.answer.findings
        return {
            "deterministic": findings.promise,
            "further": self.further and self.further.as_json(),
            "arms": {
                str(arm): self.counts(arm).as_json() | self.wording.variant_json(arm)
                for arm in ARMS
            },
            "commit": self.answer.request.commit,
            "refusal": findings.refusal and vars(findings.refusal),
            "revert_equals_base": findings.revert_equals_base,
            "hunks": [
                vars(findings.fix_hunks[name]) | {"verdict": need}
                for name, need in findings.hunks_needed.items()
            ],
            "kernel_changes": self._kernel_changes and self._kernel_changes.as_json(),
            "under_delays": self._under_delays.as_json() if self._under_delays.runs else None,
            "failed_elsewhere": [vars(found) for found in findings.failed_elsewhere],
            "test_files": findings.test_files,
            "check_edits": findings.check_edits,
            "old_tests": bool(findings.why_old_tests),
            "other_failures": [
                {"arm": arm, "failure": failure}
                for arm, failure in other_failures(self.answer).items()
            ],
        }

    def rows(self) -> list[Row]:
        variants = {arm: arm_variant(self.answer, arm) for arm in _ARM_TITLES}
        rows = [
            {"Source": _ARM_TITLES[arm]} | self.result_cells(variant, self.counts(arm))
            for arm, variant in variants.items()
            if variant in self.answer.builds
        ]
        if self._under_delays.runs:
            title: Row = {"Source": "fix, with random delays"}
            rows.append(title | self.result_cells(variants[FIX], self._under_delays))
        return rows

    def as_stage(self) -> Iterator[Note]:
        fix = self.answer.spec.fix
        name = self.subject or (fix and fix.name)
        yield self.as_fix(self.markup.code(name) if name else "the uncommitted edits")

    def as_fix(self, name: str) -> Note:
        """The verdict and its table, for a page whose heading is about something else."""
        counts = f", with {self.heading}" if self.succeeded else ""
        text = f"**Fix:** {name}. {self.whole_sentence} Verdict **`{self.verdict}`**{counts}."
        return Note(text, table=self.rows())

    def _own_notes(self) -> Iterator[Note]:
        validation, findings, markup = self.answer, self.answer.findings, self.markup
        commit = validation.request.commit
        yield from details.hazard_notes(validation, markup, self.counts(BASE), commit)
        yield from self.wording.validation_notes(validation)
        yield from self._on_tests()
        if self._kernel_changes:
            yield from self._kernel_changes.notes("The patch", markup)
        if self._under_delays.untestable and not self._under_delays.runs:
            yield warning(
                "**The bug looks like a race, but the fix could not be tried under delays:** "
                f"{markup.code(self._under_delays.reason)}."
            )
        if findings.refusal:
            yield warning(
                "**The patch may refuse working configurations too,** or all of them. No other was "
                f"built, so read its check: {markup.code(findings.refusal.check)}"
            )
            yield method("Without the checks that it adds or changes, the patched code builds.")
        for id, failures in findings.failed_before.items():
            yield warning(
                f"**The same patched source failed before,** {plural(failures, 'time')} in "
                f"{markup.code(id)}, so it cannot be `fixed`. If something disturbed those runs, "
                "`discard` them and validate again."
            )
        for id, failures in findings.discarded_before.items():
            yield warning(
                f"**Discarded by the user:** {plural(failures, 'failing run')} of the same patched "
                f"source, in {markup.code(id)}."
            )
        if self.succeeded and (elsewhere := findings.failed_elsewhere):
            places = (
                f"{plural(found.failures, 'time')} in {markup.code(found.id)} "
                f"(which differed in {markup.codes(found.differences, 3)})"
                for found in elsewhere
            )
            yield warning(
                f"**The same patched source failed under other conditions:** {listed(places, 4)}. "
                "Unless those differences explain the failures, the patch is not a full fix."
            )
        if hunks := self._hunk_rows():
            yield Note("Each hunk of the patch was left out in turn:", table=hunks)
        if self.counts(REVERT).runs and findings.revert_equals_base:
            yield method(
                "The reverted source equals the base byte for byte, and had its own build."
            )
        elif self.counts(REVERT).runs and findings.revert_equals_base is not None:
            yield Note("The reverted source differs from the base.")
        yield method(
            "**Not run:** other revisions, other machines, and inputs that the fixture lacks."
        )

    def _on_tests(self) -> Iterator[Note]:
        """Explain how the validation handled the patch's changes to tests."""
        validation, findings = self.answer, self.answer.findings
        if findings.check_edits:
            text = f"**The patch may edit the check** ({self.markup.codes(findings.check_edits)})."
            for control, title in _CONTROLS.items():
                if (counts := validation.tables.of(arm_variant(validation, control))).runs:
                    text += f" {title}, {failing_runs(counts)} failed."
            yield warning(text)
        if findings.test_files:
            text = f"**Counted as tests:** {self.markup.codes(findings.test_files)}. "
            if findings.why_old_tests:
                text += (
                    f"The patch's tests {findings.why_old_tests}, so every arm had the old ones."
                )
                others, whose = FIX, "patch's"
            else:
                text += "Every arm had the patch's version of them."
                others, whose = with_old_tests(FIX), "old"
            if findings.passes_both_tests:
                runs = plural(validation.tables.of(others).runs, "run")
                text += f" The fix also passes the {whose} tests, in {runs}."
            yield Note(text)

    def _hunk_rows(self) -> list[Row]:
        findings, rows = self.answer.findings, []
        for name, need in findings.hunks_needed.items():
            hunk, variant = findings.fix_hunks[name], Variant.parse(name)
            counts = self.counts(variant)
            row: Row = {"Left out": self.markup.place(hunk.path, hunk.line, None), "Verdict": need}
            cases = {"Failing cases": len(counts.failing_cases) or None}
            rows.append(row | self.wording.cells(variant, counts) | cases)
        return rows

    def picture(self) -> str:
        return self.wording.validation_picture(self.answer)

    def columns(self) -> dict[str, Counts]:
        return {str(arm).capitalize(): self.counts(arm) for arm in ARMS}

    def hazard_rows(self) -> list[Row]:
        commit = self.answer.request.commit
        return details.hazard_rows(self.answer, self.markup, self.columns(), commit)

    def mode_rows(self) -> list[Row]:
        variants = {str(arm): arm_variant(self.answer, arm) for arm in (BASE, FIX)}
        return details.mode_rows(self.answer, variants)
