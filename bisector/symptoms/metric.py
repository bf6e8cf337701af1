"""The symptom for a measurement that got worse, such as a time or a count of register spills."""

import re
from collections.abc import Iterator, Sequence

from bisector.answers.answer import AnyAnswer
from bisector.answers.check import CheckAnswer
from bisector.answers.narrow import NarrowAnswer
from bisector.answers.start import SearchAnswer
from bisector.answers.validate import ValidationAnswer
from bisector.model.change import HunkFacts
from bisector.model.counts import Counts
from bisector.model.numbers import RENAMED, MetricStep, Shift, is_nan, relative
from bisector.model.pins import short, version_at
from bisector.model.reading import Jump
from bisector.model.text import listed, percent, plural
from bisector.model.variant import ARMS, BASE, FIX, PARENT, Variant
from bisector.strategy.metric.check import NumberCheck
from bisector.strategy.metric.narrow import NumberNarrowing
from bisector.strategy.metric.search import NumberSearch
from bisector.strategy.metric.validate import NumberValidation
from bisector.strategy.minimise.narrow import Narrowing
from bisector.strategy.stats.bounds import clean_runs_needed
from bisector.symptoms.counting import arm_counts, hunk_sets
from bisector.symptoms.symptom import ReleaseState, Symptom, ToCheck, ToSearch, ToValidate
from bisector.symptoms.wording.markup import Markup, run_cells
from bisector.symptoms.wording.notes import Note, Row, method, warning
from bisector.symptoms.wording.numbers import (
    Numbers,
    followed_metric,
    for_json,
    how_often,
    interval,
    measured_by,
    metric_of,
    percentage,
    printed_numbers,
)
from bisector.symptoms.wording.wording import Naming, Outcome, Wording, row_noun

_RUNS_PER_RELEASE = 7
_SHARE_TO_WIN_BACK = 0.6
"""A fix must undo at least this fraction of the regression that the search found."""
_MOST_BARS = 16
"""A short report leaves out a plot that has more bars than this."""
__all__ = ["NumberMoves", "metric_of"]


def value_of_each_run(answer: AnyAnswer, variant: Variant) -> list[float]:
    name, metric = measured_by(answer).number, followed_metric(answer)
    samples = printed_numbers(answer)
    values = (
        metric.value_of(number, samples[name])
        for reading in answer.tables.of(variant).readings
        for number in reading.numbers
        if number.name == name and not number.kind
    )
    return [value for value in values if value is not None]


def named_step(search: SearchAnswer) -> MetricStep | None:
    """The change in the measurement at the commit, or range of commits, that the search found."""
    named = (search.commit,) if search.commit else tuple(search.findings.candidates)
    return next((step for step in measured_by(search).steps if step.candidates == named), None)


class NumberWording(Wording):
    check_title = "What is the number?"
    without_the_cause = "**moves the number**; without it the rest builds and leaves it unchanged"

    def __init__(self, answer: AnyAnswer, markup: Markup) -> None:
        super().__init__(answer, markup)
        self._numbers = Numbers(answer, markup)
        self._measured, self._noun = self._numbers.measured, self._numbers.noun

    def cells(self, variant: Variant, counts: Counts) -> Row:
        value = self._numbers.of(variant)
        number: Row = {
            self._noun.capitalize(): None if value is None else self._numbers.text(value)
        }
        return (
            number | {"Runs": counts.runs or None} | (run_cells(counts) if counts.failures else {})
        )

    def json(self) -> dict[str, object]:
        answer, shift = self.answer, self._measured.shift
        keys: dict[str, object] = {} if isinstance(answer, CheckAnswer) else {"further": None}
        if isinstance(answer, SearchAnswer):
            shift = step.shift if (step := named_step(answer)) else shift
            keys["steps"] = list(map(self._step_as_json, self._measured.steps))
        elif isinstance(answer, NarrowAnswer):
            shift = self._shift_by_hunks(answer) or shift
        return keys | {"metric": self._numbers.as_json(shift)}

    def _step_as_json(self, step: MetricStep) -> dict[str, object]:
        point = None if step.candidates[1:] else version_at(step.newer)
        return {
            **({"commit": None, "version": point} if self.answer.case.over else {"commit": point}),
            "candidates": list(map(version_at, step.candidates)),
            "before": for_json(step.shift.before),
            "after": for_json(step.shift.after),
            "interval": step.shift.interval and list(step.shift.interval),
        }

    def variant_json(self, variant: Variant | None) -> dict[str, object]:
        value = self._numbers.of(variant)
        return {"value": for_json(value), "is_nan": is_nan(value or 0)}

    def _what_moved(self, before: Variant, after: Variant) -> Iterator[Note]:
        for change in self._numbers.ptxas_changes(before, after):
            yield Note(f"**Changed with it:** {change}.")
        if not self._numbers.metric.is_exact and (
            others := self._numbers.other_changes(before, after)
        ):
            yield Note(
                f"**Other numbers that moved,** untested: {self._numbers.worst_first(others)}."
            )

    def _which_number(self) -> Iterator[Note]:
        measured = self._measured
        if measured.among > 1:
            why = "which moved most among" if len(measured.values) > 1 else "the largest of"
            yield Note(
                f"**The number** is {self.markup.code(measured.number)}, {why} {measured.among} "
                "numbers. `--select` chooses another."
            )
        if measured.unmatched:
            names = self.markup.codes(measured.unmatched)
            yield warning(f"**Not compared,** since only one side has them: {names}.")

    def _how_compared(self) -> Iterator[Note]:
        case, shift = self.answer.case, self._measured.shift
        least = f"A change under {100 * case.min_change:g}% counts as none."
        confidence = f"**Confidence: {percent(case.confidence)}** for each comparison."
        if self._numbers.metric.is_exact:
            yield method(f"The numbers come from ptxas, and are exact. {least}")
        elif shift and shift.share:
            yield Note(
                f"{confidence} Only some runs give the worse {self._noun}, and the figure is "
                "their median."
            )
        elif shift:
            order = "in batches" if self.answer.built_one_at_a_time else "alternately"
            yield method(
                f"{confidence} The two builds ran {order}, and were judged by their best runs, "
                f"corrected for drift. {least}"
            )

    # For `check`.

    def check_headline(self, check: CheckAnswer, outcomes: Sequence[Outcome]) -> str:
        values, noun = self._measured.values.values(), row_noun(check)
        nans = sum(map(is_nan, values))
        where = f" at {plural(nans or len(outcomes), noun)}" if outcomes[1:] else ""
        if nans:
            return f"fail: the {self._noun} is NaN{where}"
        if check.verdict != "pass":
            return super().check_headline(check, outcomes)
        span = " to ".join(map(self._numbers.text, sorted({min(values), max(values)})))
        return f"{self._noun}: {span}{where}"

    def check_sentence(self, verdict: str, where: str) -> str:
        if verdict == "pass":
            return f"Measured the {self._noun} {where}."
        if verdict == "untestable":
            return f"The fixture gives no number {where}."
        return super().check_sentence(verdict, where)

    def outcome_cell(self, variant: Variant | None, outcome: Outcome) -> str:
        """Show "measured" for a pass, since "pass" next to a slow time would suggest no bug."""
        return "measured" if outcome == "pass" else super().outcome_cell(variant, outcome)

    def grid_cell(self, variant: Variant | None, outcome: Outcome) -> str:
        value = self._numbers.of(variant)
        return super().grid_cell(variant, outcome) if value is None else self._numbers.text(value)

    def change_cells(self, before: Variant, after: Variant) -> Row:
        old, new = self._numbers.of(before), self._numbers.of(after)
        if old is None or new is None or abs(relative(old, new)) < self.answer.case.min_change:
            return {}
        return {
            "Change": percentage(relative(old, new)),
            "Changed with it": "; ".join(self._numbers.ptxas_changes(before, after)) or None,
        }

    def why_untestable(self) -> str:
        is_exact = self._numbers.metric.is_exact
        return "nvcc gave no such kernel to ptxas" if is_exact else "no such number"

    def check_picture(self, labels: dict[Variant, str]) -> str:
        values = {label: self._numbers.of(variant) for variant, label in labels.items()}
        return self._numbers.plot({k: v for k, v in values.items() if v is not None}, {})

    def check_notes(self, check: CheckAnswer) -> Iterator[Note]:
        yield from self._which_number()
        if self._measured.values and not self._numbers.metric.is_exact:
            yield Note(
                "Each figure is the best quartile of its runs. `start` tests whether a change is "
                "real."
            )

    # For `start`.

    def search_headline(self, search: SearchAnswer, name: Naming) -> str | None:
        step, ends, numbers = named_step(search), self._measured.shift, self._numbers
        if step and search.commit:
            return f"{search.verdict}: {numbers.shift(step.shift)} at {name(search.commit)}"
        if step:
            return f"{numbers.shift(step.shift)} in {super().search_headline(search, name)}"
        if ends and search.verdict == "no-change":
            return f"no change: {numbers.shift(ends)} is under {100 * search.case.min_change:g}%"
        if ends and search.verdict == "not-reproduced":
            return f"not reproduced: the bad end is better, {numbers.shift(ends)}"
        return super().search_headline(search, name)

    def search_sentence(self, search: SearchAnswer) -> str | None:
        noun, markup = self._noun, self.markup
        if search.commit:
            direction = "worse" if search.verdict == "regression" else "better"
            return f"The {noun} got {direction} at {markup.commit(search.commit, subject=True)}."
        match search.verdict:
            case "range":
                return f"The {noun} moved in {self.candidates(search)}. {self.hidden_by_untestable}"
            case "no-change":
                return (
                    f"Both ends give about the same {noun}, so no {markup.noun} between them is "
                    "to blame. Two changes that cancel each other would not show."
                )
            case "not-reproduced":
                flag = ", or give `--higher-is-better`"
                advice = "" if self._numbers.metric.higher_is_better else flag
                return f"The bad end has the better {noun}. Swap the ends{advice}."
        return None

    def boundary(self, search: SearchAnswer) -> Iterator[Note]:
        """No note is needed, because the headline already gives the number before and after."""
        return iter(())

    def search_picture(self, search: SearchAnswer, *, full: bool) -> str:
        if len(self._measured.values) > _MOST_BARS and not full:
            return ""

        def label(point: str) -> str:
            known = search.findings.commits.get(point)
            return (known and known.tag) or short(point)

        steps = self._measured.steps
        remarks = {label(step.newer): f"← {percentage(step.shift.change)}" for step in steps}
        values = {label(point): value for point, value in self._measured.values.items()}
        return self._numbers.plot(values, remarks)

    def search_notes(self, search: SearchAnswer) -> Iterator[Note]:
        step, ends = named_step(search), self._measured.shift
        yield from self._which_number()
        if step and step.shift.interval:
            yield Note(f"**Confidence interval** of the change: {interval(step.shift)}.")
        if ends and search.verdict == "inconclusive":
            yield Note(f"From end to end, the {self._noun} goes {self._numbers.shift(ends)}.")
        if others := [self._describe(other) for other in self._measured.steps if other != step]:
            rest = " The rest of this report is about the change in the heading." if step else ""
            yield Note(f"**It {'also ' if step else ''}moves** {listed(others, 6)}.{rest}")
        if step:
            older, newer = Variant.parse(step.older), Variant.parse(step.newer)
            yield from self._what_moved(older, newer)
            yield from self._worse_elsewhere(older, newer)
        yield from self._unexplained()
        yield from self._how_compared()

    def _describe(self, step: MetricStep) -> str:
        markup, shift = self.markup, self._numbers.shift(step.shift)
        within = f" (between {interval(step.shift)})" if step.shift.interval else ""
        if step.candidates[1:]:
            count = markup.count(len(step.candidates))
            return f"{shift} at one of {count} up to {markup.commit(step.newer)}{within}"
        return f"{shift} at {markup.commit(step.newer, subject=True)}{within}"

    def _worse_elsewhere(self, older: Variant, newer: Variant) -> Iterator[Note]:
        """Warn of other numbers that got worse between the good and bad ends, but not at the commit
        that was found."""
        numbers, measured = self._numbers, list(map(Variant.parse, self._measured.values))
        overall = numbers.other_changes(measured[0], measured[-1]) if measured else {}
        at_the_step = numbers.other_changes(older, newer)
        worse = {
            name: change
            for name, change in overall.items()
            if name not in at_the_step and numbers.loss(name, change) > 0
        }
        if worse:
            yield warning(
                f"**Also worse at the newer end,** by some other {self.markup.noun}: "
                f"{numbers.worst_first(worse)}. `--select` follows one of those."
            )

    def _unexplained(self) -> Iterator[Note]:
        ends, steps = self._measured.shift, self._measured.steps
        if not (ends and steps) or ends.share or is_nan(ends.after):
            return
        in_steps = abs(sum(step.shift.after - step.shift.before for step in steps))
        rest = abs(abs(ends.after - ends.before) - in_steps)
        if rest >= 1.5 * self.answer.case.min_change * max(abs(ends.before), abs(ends.after)):
            yield warning(
                f"**Unexplained:** {self._numbers.text(rest)} of the difference between the ends "
                "is spread over changes that are too small to find."
            )

    # For `narrow`.

    def _shift_by_hunks(self, narrowing: NarrowAnswer) -> Shift | None:
        """How the number moves when the narrowed hunks are applied to the parent."""
        result = hunk_sets(narrowing).get("result")
        before, after, ends = *map(self._numbers.of, (PARENT, result)), self._measured.shift
        if before is None or after is None or not narrowing.findings.pieces:
            return None
        return Shift(before, after, share=ends.share if ends else None)

    def effect_of_hunks(self, narrowing: NarrowAnswer) -> str:
        shift = self._shift_by_hunks(narrowing)
        return f"moves the {self._noun} {self._numbers.shift(shift) if shift else 'as much'}"

    def narrow_notes(self, narrowing: NarrowAnswer) -> Iterator[Note]:
        if narrowing.findings.pieces:
            yield from self._what_moved(PARENT, hunk_sets(narrowing)["result"])
        if narrowing.succeeded:
            yield method(
                "Leaving out any one of the hunks breaks the build, or loses at least 40% of the "
                "commit's change. Another set of hunks may move the number too."
            )
        yield from self._which_number()
        yield from self._how_compared()

    # For `validate`.

    def validation_headline(self, validation: ValidationAnswer) -> str | None:
        numbers, shift, reason = self._numbers, self._measured.shift, validation.findings.reason
        match validation.verdict:
            case "fixed":
                base, fix, revert = map(numbers.of, ARMS)
                return f"fix: {numbers.text(base, fix)}, revert: {numbers.text(revert)}"
            case "not-fixed" if reason:
                return f"not fixed: with the patch {reason}"
            case "not-fixed" if shift:
                patched = numbers.text(shift.after) + how_often(shift)
                unpatched = numbers.text(shift.before)
                return f"no better: {patched} with the patch, against {unpatched} without it"
            case "reduced" if shift:
                return f"only part of the loss is won back: {numbers.shift(shift)}"
            case "revert-did-not-restore":
                return "unproven: the revert did not bring the old number back"
        return super().validation_headline(validation)

    def validation_sentence(self, validation: ValidationAnswer, at: str) -> str | None:
        noun, reason = self._noun, validation.findings.reason
        wrong = f"The patched code{at} is wrong, whatever its {noun}: {reason}."
        return {
            "fixed": f"The patch improves the {noun}{at}, and reverting it loses that again.",
            "not-fixed": wrong if reason else f"The patch does not improve the {noun}{at}.",
            "reduced": f"The patch improves the {noun}{at}, but by far less than the commit lost.",
            "revert-did-not-restore": (
                f"The patched code{at} has a better {noun}, but keeps it when the patch is "
                "reverted. So something other than the patch may be the cause."
            ),
        }.get(validation.verdict)

    def validation_picture(self, validation: ValidationAnswer) -> str:
        return ""

    def validation_notes(self, validation: ValidationAnswer) -> Iterator[Note]:
        shift, fix = self._measured.shift, arm_counts(validation, FIX)
        if shift and shift.interval:
            yield Note(f"The patch changes the {self._noun} by {interval(shift)}.")
        yield from self._what_moved(BASE, FIX)
        yield from self._which_number()
        yield from self._how_compared()
        if validation.succeeded and not fix.runs:
            why = "its runs gave no result" if fix.untestable else "it was never run"
            yield warning(f"**Not checked: that the patched code is right,** since {why}.")
        elif validation.succeeded and any(reading.silent for reading in fix.readings):
            yield warning(
                "**The fixture printed no test result,** so only its exit code says that the "
                "patched code is right."
            )


class NumberMoves(Symptom):
    wording = NumberWording
    can_be_a_race = False

    def check(self, asked: ToCheck) -> NumberCheck:
        return NumberCheck(asked.variants, asked.runs, metric_of(self.case), self.case.confidence)

    def search(self, asked: ToSearch) -> NumberSearch:
        case = self.case
        return NumberSearch(
            asked.graph, metric_of(case), confidence=case.confidence, skipped=asked.skipped
        )

    def narrow(self, changes: Sequence[HunkFacts], jump: Jump | None) -> NumberNarrowing:
        return NumberNarrowing(Narrowing(changes), metric_of(self.case), self.case.confidence)

    def validate(self, asked: ToValidate) -> NumberValidation:
        case = self.case
        return NumberValidation(
            metric_of(case),
            case.confidence,
            can_run=bool(case.run) and case.metric != "build-time",
            failed_before=asked.failed_before,
            hunks=asked.hunks,
            least_gain=asked.least_gain,
        )

    def outcome(self, check: CheckAnswer, variant: Variant | None) -> Outcome:
        outcome = super().outcome(check, variant)
        if outcome in ("fail", "unbuildable") or variant not in check.builds:
            return outcome
        if (value := measured_by(check).values.get(str(variant))) is not None:
            return "fail" if is_nan(value) else "pass"
        return outcome if check.is_resumable else "untestable"

    def runs_per_release(self, search: SearchAnswer) -> int:
        """A regression that shows in only some runs needs more runs per release to rule out."""
        step = named_step(search)
        if step and step.shift.share:
            return clean_runs_needed(step.shift.share / 2, search.case.confidence)
        return _RUNS_PER_RELEASE

    def release_state(
        self, search: SearchAnswer, check: CheckAnswer, release: Variant
    ) -> ReleaseState:
        step, followed = named_step(search), measured_by(check)
        value = followed.values.get(str(release))
        is_another_number = followed.among > 1 and followed.number != measured_by(search).number
        if step is None or value is None or is_another_number:
            return "untestable"
        if step.shift.share:
            return _state_by_bad_runs(check, release, step.shift)
        shift = _lasting_part(search, step.shift)
        if is_nan(value):
            return "affected" if is_nan(shift.after) else "untestable"
        if is_nan(shift.after):
            return "clean"
        return "affected" if abs(value - shift.after) < abs(value - shift.before) else "clean"

    def keys_to_follow(self, search: SearchAnswer) -> dict[str, object]:
        """Set `select` to the search's number. Otherwise each later stage would track whichever
        number changes most in that stage."""
        measured = measured_by(search)
        if measured.among > 1 and measured.number != RENAMED:
            return {"select": f"^{re.escape(measured.number)}$"}
        return {}

    def least_gain(self, search: SearchAnswer) -> float:
        step, ends = named_step(search), measured_by(search).shift
        if search.verdict != "regression" or not (step and ends and ends.after):
            return 0
        return _SHARE_TO_WIN_BACK * abs((step.shift.after - step.shift.before) / ends.after)


def _lasting_part(search: SearchAnswer, step: Shift) -> Shift:
    """The part of a regression that remains at the bad end. Later commits may have undone some."""
    ends, metric = measured_by(search).shift or step, followed_metric(search)
    lasting = Shift(step.before, min(step.after, ends.after, key=metric.loss))
    return lasting if metric.loss(lasting.change) >= metric.min_change else ends


def _state_by_bad_runs(check: CheckAnswer, release: Variant, shift: Shift) -> ReleaseState:
    """Decide whether a release is affected, when the number is worse in only some runs.

    It is affected if two runs show the worse number, or any run gives NaN. One slow run is too few,
    because another process may have caused it.
    """
    values, metric = value_of_each_run(check, release), followed_metric(check)
    assert shift.limit is not None
    bad_runs = sum(metric.loss(value - shift.limit) > 0 for value in values)
    if bad_runs > 1 or any(map(is_nan, values)):
        return "affected"
    return "untestable" if bad_runs else "clean"
