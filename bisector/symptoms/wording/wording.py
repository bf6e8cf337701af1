"""The parts of a report that depend on the symptom, worded for a failing run.

Other symptoms subclass `Wording`. The headline and sentence methods return None for a verdict that
needs no special text, such as `inconclusive`. The command's view then supplies the text.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from bisector.answers.answer import AnyAnswer
from bisector.answers.check import CheckAnswer
from bisector.answers.narrow import NarrowAnswer
from bisector.answers.start import SearchAnswer
from bisector.answers.validate import ValidationAnswer
from bisector.model.counts import Counts
from bisector.model.pins import short
from bisector.model.text import plural
from bisector.model.variant import ARMS, Variant
from bisector.symptoms.counting import arm_counts, three_arms
from bisector.symptoms.wording import pictures, run_notes
from bisector.symptoms.wording.markup import Markup, failing_runs, run_cells
from bisector.symptoms.wording.notes import Note, Row

Outcome = Literal["pass", "fail", "unbuildable", "untestable", "not-run"]
Naming = Callable[[str | None], str]
"""A function that formats a commit for a headline."""

_SIGNALS = {"wrong_values": "wrong value", "hazards": "hazard", "failures": "failing run"}
_STATIC_ASSERTION = re.compile(r"(?i)static[_ ]assert")


class Wording:
    check_title = "Where does it fail?"
    tested = "run"
    """The verb that completes "at every revision that was ..." in the report of `check`."""
    without_the_cause = "**causes the failure**; without it the rest builds and passes"
    """Describes a hunk that a narrowing has found to be a cause."""

    def __init__(self, answer: AnyAnswer, markup: Markup) -> None:
        self.answer, self.markup = answer, markup

    # For every command.

    def cells(self, variant: Variant, counts: Counts) -> Row:
        """The columns of a table that give one variant's result."""
        return run_cells(counts)

    def obstacle(self, variant: Variant, counts: Counts) -> str | None:
        """Why a variant has no result."""
        if (build := self.answer.builds.get(variant)) and build.error:
            state = "does not build" if build.is_unbuildable else "untestable"
            return f"{state}: {self.markup.code(build.error.signature)}"
        if counts.untestable and not counts.runs:
            return f"untestable: {self.markup.code(counts.reason)}"
        return None if counts.runs or not self.answer.case.needs_a_run else "not run"

    def excerpt(self, candidates: Iterable[Counts]) -> str:
        """A few lines of failing output, from the first of `candidates` that has such output."""
        return next(filter(None, (counts.excerpt for counts in candidates)), "")

    def other_build_errors(self) -> dict[Variant, str]:
        """The output of each failed build that a full report quotes."""
        errors = {variant: build.error for variant, build in self.answer.builds.items()}
        return {variant: e.excerpt or e.signature for variant, e in errors.items() if e}

    def json(self) -> dict[str, object]:
        """The keys that this symptom adds to the command's JSON."""
        return {}

    def variant_json(self, variant: Variant | None) -> dict[str, object]:
        """The keys that this symptom adds to an arm or a revision in the JSON."""
        return {}

    # For `check`.

    def check_headline(self, check: CheckAnswer, outcomes: Sequence[Outcome]) -> str:
        counts = check.tables.of(check.revisions[0].variant)
        if len(outcomes) > 1:
            return f"{check.verdict}: {share_of_rows(check, outcomes)}"
        if not counts.runs:
            return f"{check.verdict}: the fixture gave no result"
        if check.findings.too_few_runs:
            passes = plural(counts.runs, "run")
            return f"{check.verdict}: {passes} passed, but {counts.untestable} gave no result"
        return f"{check.verdict}: {counts.failures} of {plural(counts.runs, 'run')} failed"

    def check_sentence(self, verdict: str, where: str) -> str:
        verbs = {"pass": "passes", "fail": "fails", "unbuildable": "does not build"}
        return f"The fixture {verbs.get(verdict, 'cannot be tested')} {where}."

    def outcome_cell(self, variant: Variant | None, outcome: Outcome) -> str:
        return outcome.replace("-", " ")

    def grid_cell(self, variant: Variant | None, outcome: Outcome) -> str:
        """The one cell that a revision gets in a table of revisions by versions."""
        return self.outcome_cell(variant, outcome)

    def change_cells(self, before: Variant, after: Variant) -> Row:
        """The columns that compare a revision with the one above it."""
        return {}

    def why_untestable(self) -> str:
        """The reason to give when a revision built, and no run says why it is untestable."""
        return ""

    def is_machine_fault(self, variant: Variant | None) -> bool:
        """True if the machine is the reason why this variant is untestable."""
        readings = self.answer.tables.of(variant).all_readings
        return any(reading.obstacle == "machine" for reading in readings)

    def check_picture(self, labels: dict[Variant, str]) -> str:
        return ""

    def check_notes(self, check: CheckAnswer) -> Iterator[Note]:
        return run_notes.on_check(check, self.markup)

    # For `start`.

    def search_headline(self, search: SearchAnswer, name: Naming) -> str | None:
        commit, runs = name(search.commit), search.counts(search.request.bad).runs
        candidates = self.markup.count(len(search.findings.candidates))
        return {
            "regression": f"regression: first fails at {commit}",
            "fix": f"stops failing at {commit}",
            "since-first-build": f"has failed ever since it first builds, at {commit}",
            "range": f"one of {candidates}: untestable ones hide which",
            "no-change": "no change: both ends fail alike",
            "not-reproduced": f"not reproduced: 0 failures in {plural(runs, 'run')}",
        }.get(search.verdict)

    def search_sentence(self, search: SearchAnswer) -> str | None:
        markup, noun = self.markup, self.markup.noun
        commit, bad = markup.commit(search.commit, subject=True), search.request.bad
        match search.verdict:
            case "regression":
                return f"The fixture first fails at {commit}."
            case "fix":
                return f"The fixture stops failing at {commit}."
            case "since-first-build":
                first = f"the first {noun}" + (" at which it builds" if search.parents else "")
                return (
                    f"{self._earlier_rejection(search)}The fixture has failed ever since {commit}, "
                    f"{first}. No {noun} was seen to pass, so the fault may be older."
                )
            case "range":
                return f"The change is in {self.candidates(search)}. {self.hidden_by_untestable}"
            case "no-change":
                return (
                    f"The good end fails in the same way as the bad end, so no {noun} between "
                    f"them is to blame. {look_further_back(search)}"
                )
            case "not-reproduced":
                bound = markup.rate_bound(search.counts(bad))
                return f"The bad end, {markup.commit(bad)}, never failed: {bound}."
        return None

    def _earlier_rejection(self, search: SearchAnswer) -> str:
        """A sentence that leads the report if a `static_assert` stopped the parent's build."""
        for parent in search.parents:
            build = search.builds.get(search.variant_of(parent))
            if build and build.error and _STATIC_ASSERTION.search(build.error.signature):
                return (
                    "This configuration **used to be rejected at compile time:** the build of "
                    f"{self.markup.commit(parent)} stops at "
                    f"{self.markup.code(build.error.signature)}. "
                )
        return ""

    def candidates(self, search: SearchAnswer) -> str:
        """The commits of a `range`, in words."""
        commits, markup = search.findings.candidates, self.markup
        ends = f"from {markup.commit(commits[0])} to {markup.commit(commits[-1])}"
        return f"one of {markup.count(len(commits))}, {ends}"

    @property
    def hidden_by_untestable(self) -> str:
        return f"The search cannot tell which, because some {self.markup.noun}s cannot be tested."

    def boundary(self, search: SearchAnswer) -> Iterator[Note]:
        """A note with the failure counts just before and after the change, for a page that has no
        table of commits."""
        commit = search.culprit or search.request.bad
        failing, passing = search.counts(commit), search.passing_side()
        text = f"**Fails** in {failing_runs(failing)} at {self.markup.commit(commit)}"
        if passing.runs:
            before = f"the {self.markup.noun} before it"
            other = before if search.culprit else self.markup.commit(search.commit)
            text += f", and in {failing_runs(passing)} at {other}"
        if failing.failures:
            yield Note(f"{text}.")

    def search_picture(self, search: SearchAnswer, *, full: bool) -> str:
        return self._history(search, "does not build") if full else ""

    def _history(self, search: SearchAnswer, unbuildable: str) -> str:
        findings = search.findings
        sides = {findings.positions[commit]: side for commit, side in findings.sides.items()}
        if len(sides) < 3:
            return ""
        named = (*findings.candidates, search.commit)
        places = [findings.positions[commit] for commit in named if commit in findings.positions]
        label = short(search.commit) if search.commit else "somewhere here"
        pointer = pictures.Pointer(min(places), max(places), label) if places else None
        return pictures.history(
            sides, findings.size, pointer, findings.folded, self.markup.noun, unbuildable
        )

    def search_notes(self, search: SearchAnswer) -> Iterator[Note]:
        return run_notes.on_search(search, self.markup)

    # For `narrow`.

    def narrow_headline(self, narrowing: NarrowAnswer) -> str | None:
        findings = narrowing.findings
        whole = f"{findings.all_hunks:,} in {findings.all_files:,}"
        return {
            "narrowed": f"narrowed to {size_of(narrowing)}, of {whole}",
            "not-reproduced": f"not reproduced: {findings.reason}",
        }.get(narrowing.verdict)

    def effect_of_hunks(self, narrowing: NarrowAnswer) -> str:
        """The end of the sentence that begins "Applying just these hunks to the parent"."""
        return f"makes it {'fail' if narrowing.parent_builds else 'build and fail'} in the same way"

    def doubt_about_hunks(self, narrowing: NarrowAnswer) -> str:
        """A warning if the hunks may not contain the cause, or else ""."""
        if narrowing.parent_builds:
            return ""
        return (
            "The parent does not build, so these hunks may only make the fixture build, "
            "and may not be the cause."
        )

    def narrow_notes(self, narrowing: NarrowAnswer) -> Iterator[Note]:
        return run_notes.on_narrowing(narrowing, self.markup)

    # For `validate`.

    def arm_counts(self, validation: ValidationAnswer, arm: Variant) -> Counts:
        return arm_counts(validation, arm)

    def validation_headline(self, validation: ValidationAnswer) -> str | None:
        base, fix, revert = three_arms(validation)
        signal = _clearest_signal(base, revert)
        before, after, reverted = (getattr(counts, signal) for counts in (base, fix, revert))
        patched = f"{fix.failures} of {plural(fix.runs, 'patched run')} failed"
        patched += f", against {base.failures} of {base.runs} unpatched"
        if signal != "failures" and after is not None and after != before:
            patched += f"; {_SIGNALS[signal]}s {after:,}, against {before:,}"
        if not fix.failures:
            patched = validation.findings.reason or "the patch failed in an earlier validation"
        unit = "" if signal == "wrong_values" else f" ({_SIGNALS[signal]}s)"
        return {
            "fixed": f"fix: {before}→0, revert: {reverted}{unit}",
            "reduced": f"still failing, though less: {patched}",
            "not-fixed": f"still failing: {patched}",
            "not-reproduced": f"not reproduced: 0 failures in {plural(base.runs, 'unpatched run')}",
            "revert-did-not-restore": "unproven: the revert did not bring the failure back",
        }.get(validation.verdict)

    def validation_sentence(self, validation: ValidationAnswer, at: str) -> str | None:
        """Word the verdict. `at` is the phrase " at COMMIT", or "" if there is no history."""
        base, fix, _ = three_arms(validation)
        reason = validation.findings.reason
        match validation.verdict:
            case "fixed":
                return f"The patch stops the failure{at}, and reverting it brings the failure back."
            case "reduced":
                return (
                    f"The patch makes the failure{at} rarer or smaller, but does not stop it."
                    + self._new_failing_cases(base, fix)
                )
            case "not-fixed":
                how = f": {reason}" if reason else ", and shows no large improvement"
                return f"The patched code{at} still fails{how}.{self._new_failing_cases(base, fix)}"
            case "not-reproduced":
                bound = self.markup.rate_bound(base)
                return f"The unpatched code{at} never failed, so the patch was not judged: {bound}."
            case "revert-did-not-restore":
                return (
                    f"The patched code{at} has not failed, but reverting the patch does not bring "
                    "the failure back. So something other than the patch may have stopped it."
                )
        return None

    def _new_failing_cases(self, base: Counts, fix: Counts) -> str:
        before, after = base.failing_cases, fix.failing_cases
        if not after or {*after} == {*before}:
            return ""
        names = self.markup.codes(sorted(after, key=before.__contains__), 3)
        return f" It now fails {'in' if after[1:] else 'only in'} {names}."

    def validation_picture(self, validation: ValidationAnswer) -> str:
        base, fix, revert = arms = three_arms(validation)
        signal = _clearest_signal(base, revert)
        if validation.verdict == "reduced" and getattr(base, signal) == getattr(fix, signal):
            signal = "failures"  # Equal bars would hide that the patch makes the failure rarer.
        bars = {
            str(arm): _bar(counts, signal)
            for arm, counts in zip(ARMS, arms, strict=True)
            if counts.runs
        }
        return pictures.bars(bars) if len(bars) > 1 else ""

    def validation_notes(self, validation: ValidationAnswer) -> Iterator[Note]:
        return run_notes.on_validation(validation, self.markup)


def row_noun(check: CheckAnswer) -> str:
    """What each row of a check stands for."""
    if not check.case.over:
        return "revision"
    return "combination" if check.spec.commits[1:] or check.case.varied[1:] else "version"


def share_of_rows(check: CheckAnswer, outcomes: Sequence[str]) -> str:
    """How many rows have the check's verdict, as in `2 of 5 revisions`."""
    return f"{outcomes.count(check.verdict)} of {plural(len(outcomes), row_noun(check))}"


def size_of(narrowing: NarrowAnswer) -> str:
    hunks = narrowing.findings.pieces
    return f"{plural(len(hunks), 'hunk')} in {plural(len({hunk.path for hunk in hunks}), 'file')}"


def look_further_back(search: SearchAnswer) -> str:
    if search.request.cut_off:
        return "This clone is shallow: run `git fetch --unshallow` to look further back."
    return "Leave out `--good` to look further back."


def _clearest_signal(base: Counts, revert: Counts) -> str:
    """Choose what to count: wrong values, hazards or failing runs. The choice is the first of these
    that every failing unpatched arm reports."""
    failing = [counts for counts in (base, revert) if counts.failures]
    shared = (name for name in _SIGNALS if failing and all(getattr(c, name) for c in failing))
    return next(shared, "failures")


def _bar(counts: Counts, signal: str) -> pictures.Bar:
    count, has_failed = getattr(counts, signal), bool(counts.failures)
    if signal == "failures":
        return pictures.Bar(count / counts.runs, f"{count} of {counts.runs} runs fail", has_failed)
    if has_failed and not count:
        return pictures.Bar(0, f"still fails, with {counts.reason}", has_failed)
    caption = "no failure" if count is None else plural(count, _SIGNALS[signal])
    return pictures.Bar(count or 0, caption, has_failed)
