"""The notes that apply only when the bug is a failing run."""

from collections.abc import Iterator

from bisector.answers.answer import AnyAnswer
from bisector.answers.check import CheckAnswer
from bisector.answers.narrow import NarrowAnswer
from bisector.answers.start import SearchAnswer
from bisector.answers.validate import ValidationAnswer
from bisector.model.counts import Counts
from bisector.model.paths import BUILD_PATH
from bisector.model.pins import pin_at, version_at
from bisector.model.reading import vanished_cases, ways_of_failing
from bisector.model.text import percent, plural
from bisector.model.variant import BASE, FIX, Variant
from bisector.symptoms import counting
from bisector.symptoms.wording.markup import Markup
from bisector.symptoms.wording.notes import Note, method, warning

_REQUIRE = "`--require` can demand a line of output that proves it."
_MOST_OTHER_FAILURES = 6
_MUCH_LARGER = 4
"""Suggest a new search if the bad end has this many times the culprit's errors or hazards."""


def on_check(check: CheckAnswer, markup: Markup) -> Iterator[Note]:
    variants = dict.fromkeys(row.variant for row in check.revisions if row.variant)
    failing = [variant for variant in variants if check.tables.of(variant).failures]
    for variant in failing[: 1 if check.case.varied[1:] else 3]:
        counts, at = check.tables.of(variant), f"At {markup.commit(variant)}"
        if len(counts.cases) > 1 and (cases := counts.failing_cases):
            share = f"{len(cases)} of {len(counts.cases)} cases fail"
            yield Note(f"{at}, {share}: {markup.codes(cases, 3)}.")
        if _fails_only_sanitized(check, variant):
            yield Note(f"{at}, plain launches pass. It fails only under {check.case.sanitizer}.")
    finished = (variant for variant in variants if str(variant) not in check.findings.too_few_runs)
    passing = [c for c in map(check.tables.of, finished) if c.runs and not c.failures]
    if passing:
        bound = markup.rate_bound(min(passing, key=lambda counts: counts.runs))
        yield Note(
            f"**A pass** means {bound}, at {percent(check.case.confidence)} confidence. "
            "More `--runs` rule out rarer failures."
        )


def _fails_only_sanitized(answer: AnyAnswer, variant: Variant) -> bool:
    plain, has_failed = answer.tables.of(variant, "plain"), answer.tables.of(variant).failures
    return bool(answer.case.sanitizer and has_failed and plain.runs and not plain.failures)


def _vanished(failing: Counts, passing: Counts, where: str, markup: Markup) -> Iterator[Note]:
    if cases := vanished_cases(failing.failing, passing.readings):
        yield warning(
            f"**No result {where}** for {markup.codes(cases)}, which otherwise fails. "
            f"Check that it still runs. {_REQUIRE}"
        )


def on_search(search: SearchAnswer, markup: Markup) -> Iterator[Note]:
    findings, noun = search.findings, markup.noun
    if search.verdict == "fix" and search.parents and not findings.signature:
        before, after = search.counts(search.parents[0]), search.counts(search.commit)
        yield from _vanished(before, after, "at this commit", markup)
    if why := _why_pass_is_unproved(search):
        yield warning(
            f"**It is not proved that the test ran where the fixture passes,** since it {why} "
            f"there. {_REQUIRE}",
            topic="silent passes",
        )
    if _candidates_lack_the_test(search):
        yield warning(
            f"**The failing test gave no result** at some of these {noun}s: it is missing, renamed "
            "or skipped there. `--file` puts the bad end's test into every copy."
        )
    yield from _other_failures(search, markup)
    yield from _unlike_the_bad_end(search, markup)
    yield from on_merge(search)
    if jump := findings.jump:
        yield Note(
            "Both ends fail, but with very different counts. Only a run with more than "
            f"{int(jump.threshold)} {jump.signal.replace('_', ' ')} counted as the bug."
        )
    if findings.promise != "assumed":
        yield from _search_confidence(search, noun)
    if findings.sticky:
        yield method("Runs tended to repeat the previous result, so each counted for less.")
    if findings.uneven:
        yield method("The failure rate varies between builds, so small differences were ignored.")


def on_merge(search: SearchAnswer) -> Iterator[Note]:
    if len(search.parents) < 2 or search.verdict == "since-first-build":
        return
    if search.findings.set_aside and search.verdict == "regression":
        yield Note("It is a merge: it may have kept one parent's bug, and lost the other's fix.")
    else:
        yield Note("It is a merge: the change shows only when its parents are combined.")


def _search_confidence(search: SearchAnswer, noun: str) -> Iterator[Note]:
    confidence = f"**Confidence: {percent(search.findings.confidence or 0)}"
    if search.commit or search.findings.candidates:
        answer = f"this {noun}" if search.commit else "this range"
        yield Note(f"{confidence}** in {answer}, assuming that a single one caused the change.")
        yield method(
            "The search's confidence allows for unknown failure rates, for runs that repeat each "
            "other, and for builds that differ."
        )
    elif search.verdict == "no-change":
        yield Note(f"{confidence}** that the bad end does not fail twice as often as the good end.")
    elif search.verdict != "inconclusive":
        yield Note(f"{confidence}.**")


def _why_pass_is_unproved(search: SearchAnswer) -> str:
    signature, runs = search.findings.signature, search.passing_side().readings
    if not signature or not runs or signature.cuts_short or signature.hazards:
        return ""
    if all(reading.silent for reading in runs):
        return "prints no line that is recognised as a pass"
    is_named = any(reading.saw_pass(name) for reading in runs for name in signature.proof)
    return "does not name the failing case" if signature.proof and not is_named else ""


def _candidates_lack_the_test(search: SearchAnswer) -> bool:
    signature = search.findings.signature
    tables = (search.tables.of(search.variant_of(commit)) for commit in search.findings.candidates)
    runs = (reading for counts in tables for reading in counts.readings)
    return signature is not None and "unseen" in map(signature.relation, runs)


def _other_failures(search: SearchAnswer, markup: Markup) -> Iterator[Note]:
    culprit = search.commit if search.verdict == "regression" else None
    for other in search.findings.other_failures[:_MOST_OTHER_FAILURES]:
        text = f"**Another failure:** {markup.code(other.failure)}"
        text += f" in {markup.codes(other.names, 5)}" if other.names else ""
        text += f", which {'began at' if other.began_there else 'is as old as'} "
        text += markup.commit(other.first, subject=True)
        text += f" and is gone at {markup.commit(other.ended)}." if other.ended else "."
        if other.ended and other.ended == culprit:
            text += " No commit passes between the two failures, so they may be one bug."
        if other.ended and other.first == culprit and search.counts(other.ended).failures:
            text += " It turns straight into the bad end's failure, so it counted as the same bug."
        yield warning(text)


def _unlike_the_bad_end(search: SearchAnswer, markup: Markup) -> Iterator[Note]:
    if not (culprit := search.culprit):
        return
    here, bad, noun = search.counts(culprit), search.counts(search.request.bad), markup.noun
    ways = [ways_of_failing(counts.readings) for counts in (here, bad)]
    if all(ways) and not ways[0] & ways[1]:
        yield warning(
            f"**This may be another bug:** this {noun} fails with {here.reason}, and the bad end "
            f"with {bad.reason}. Use `--match` to follow only one of them."
        )
    pairs = ((here.wrong_values, bad.wrong_values), (here.hazards, bad.hazards))
    if any(early and late and late >= _MUCH_LARGER * early for early, late in pairs):
        flag = markup.code(f"--good {version_at(culprit) if pin_at(culprit) else culprit[:10]}")
        yield warning(
            f"**The failure grows later:** the bad end's count is several times this {noun}'s. "
            f"{flag} looks for the jump."
        )


def on_narrowing(narrowing: NarrowAnswer, markup: Markup) -> Iterator[Note]:
    findings = narrowing.findings
    if narrowing.succeeded:
        yield method(
            "The hunks failed again in fresh runs, and leaving out any one of them stops the "
            "failure or the build. Another set of hunks may fail too."
        )
        if all(hunk.role != "causes" for hunk in findings.pieces):
            yield Note(
                "No smaller set builds and passes, so the hunks that cause the failure cannot be "
                "told from those needed only to compile."
            )
    if failure := counting.parents_other_failure(narrowing):
        yield warning(
            f"**Another failure:** the parent fails too, with {markup.code(failure)}. "
            "That did not count as the bug."
        )
    parent = counting.hunk_set_counts(narrowing, "parent")
    if findings.signature and not parent.runs and parent.reason:
        yield warning(
            f"**The parent was not seen to pass** ({markup.code(parent.reason)}), so these hunks "
            "may only expose an older bug."
        )


def on_validation(validation: ValidationAnswer, markup: Markup) -> Iterator[Note]:
    base, fix, revert = counting.three_arms(validation)
    case, findings = validation.case, validation.findings
    yield from _vanished(base, fix, "with the patch", markup)
    yield from _failing_cases(base, fix, revert)
    if validation.succeeded and _falls_silent(validation, base, fix):
        yield warning(
            "**No result was recognised in the patched fixture's output,** so only its exit code "
            f"says that it ran and passed. {_REQUIRE}",
            topic="silent passes",
        )
    if _fails_only_sanitized(validation, counting.arm_variant(validation, BASE)):
        runs = plural(counting.arm_counts(validation, BASE, "plain").runs, "unpatched run")
        yield Note(f"Plain launches pass ({runs}). It fails only under {case.sanitizer}.")
    for mode in case.also if validation.succeeded else ():
        if mode != "plain":
            runs = plural(counting.arm_counts(validation, FIX, mode).runs, "run")
            yield Note(f"The fix is also clean under {mode}, in {runs}.")
    if fix.failures and base.failures and fix.reason != base.reason:
        yield Note(f"With the patch it fails with {fix.reason}; without it, with {base.reason}.")
    for arm, failure in counting.other_failures(validation).items():
        yield warning(
            f"**Another failure:** the {arm} arm fails with {markup.code(failure)}, which is not "
            "how the unpatched code fails."
        )
    build_files = [
        path
        for path in findings.fix_files
        if BUILD_PATH.search(path) and path not in findings.test_files
    ]
    if validation.succeeded and build_files:
        yield warning(
            f"**The patch changes the build** ({markup.codes(build_files, 5)}). Check that the "
            "test is still as strict: `NDEBUG`, for example, removes assertions."
        )
    if findings.promise != "assumed":
        yield from _validation_confidence(validation, fix, markup)


def _validation_confidence(
    validation: ValidationAnswer, fix: Counts, markup: Markup
) -> Iterator[Note]:
    confidence = validation.case.confidence
    if validation.succeeded:
        yield Note(
            f"**Confidence: {percent(confidence)}** that the patch makes the failure over ten "
            "times rarer. No number of runs can show that a bug is gone."
        )
        order = "batches" if validation.built_one_at_a_time else "shuffled rounds"
        yield method(
            f"The three arms ran in {order}. With the patch: {markup.rate_bound(fix)}. "
            "These figures assume that runs are independent."
        )
    elif validation.verdict not in ("inconclusive", "rejected") and not validation.findings.reason:
        yield Note(f"**Confidence: {percent(confidence)},** if runs are independent.")


def _failing_cases(base: Counts, fix: Counts, revert: Counts) -> Iterator[Note]:
    before, after, reverted = (set(counts.failing_cases) for counts in (base, fix, revert))
    if len(base.cases) < 2 or not before or not before <= fix.cases.keys():
        return
    text = f"{len(before)} of {len(base.cases)} cases fail, {len(after) or 'none'} with the fix"
    if revert.runs:
        same = "the same " if reverted == before else ""
        text += f", {same}{len(reverted) or 'none'} after the revert"
    yield Note(f"{text}.")


def _falls_silent(validation: ValidationAnswer, base: Counts, fix: Counts) -> bool:
    """True if the fixture prints a result without the patch, and none with it."""
    signature = validation.findings.signature
    base_prints = not all(reading.silent for reading in base.failing)
    base_prints |= signature is not None and not signature.cuts_short and not signature.hazards
    is_silent = all(reading.silent for reading in fix.readings)
    return is_silent and base_prints and not vanished_cases(base.failing, fix.readings)
