"""Says which commits were fetched with `--prebuilt` and which were built from source."""

from collections.abc import Iterator

from bisector.answers.answer import AnyAnswer
from bisector.answers.start import SearchAnswer
from bisector.model.artifacts import Agreement
from bisector.model.text import listed, plural, shorten
from bisector.symptoms.wording.markup import Markup
from bisector.symptoms.wording.notes import Note, method, warning

_MOST_COMMITS = 20
_TRUSTED = "that `--prebuilt` fetches each commit's own artifact, and that all were built alike"


class Artifacts:
    def __init__(self, answer: AnyAnswer, markup: Markup) -> None:
        self._answer, self._markup = answer, markup
        builds = answer.investigation.builds
        self._fetches = [build for build in builds if build.prebuilt]
        self._fetched = [*dict.fromkeys(f.variant.source for f in self._fetches if not f.error)]
        tried = dict.fromkeys(fetch.variant.source for fetch in self._fetches)
        self._missing = [commit for commit in tried if commit not in self._fetched]
        self._built = [*dict.fromkeys(b.variant.source for b in builds if not b.prebuilt)]
        self._use = answer.findings.artifacts if isinstance(answer, SearchAnswer) else None

    def as_json(self) -> dict[str, object]:
        commits = {"fetched": self._fetched, "missing": self._missing, "built": self._built}
        keys = commits | {"agreement": self._use and self._use.agreement}
        is_used = self._answer.case.uses_artifacts
        return {"fetches": len(self._fetches), "artifacts": keys if is_used else None}

    def notes(self) -> Iterator[Note]:
        answer, case = self._answer, self._answer.case
        if not case.prebuilt:
            return
        if not case.uses_artifacts:
            yield method(f"No artifact was fetched, since `{case.needs_source}` needs a build.")
            return
        if not self._fetched and self._fetches and (error := self._fetches[-1].error):
            tries = plural(len(self._missing), "commit")
            text = f"`--prebuilt` found no artifact for the {tries} that it tried."
            said = shorten(error.excerpt.strip().rpartition("\n")[2] or error.signature, 300)
            yield warning(
                f"{text} The last time, it ended with {self._markup.code(said)}.", "fetch"
            )
            return
        if isinstance(answer, SearchAnswer):
            yield from self._on_search(answer)
        else:
            yield from self._on_check()
        parts = [f"**Fetched:** {self._list(self._fetched)}."]
        parts += [f"{plural(len(self._missing), 'commit')} had no artifact."] * bool(self._missing)
        yield method(" ".join([*parts, f"**Built from source:** {self._list(self._built)}."]))

    def _list(self, commits: list[str]) -> str:
        return listed(map(self._markup.commit, commits), _MOST_COMMITS) if commits else "none"

    def _on_check(self) -> Iterator[Note]:
        compared = [commit for commit in self._fetched if commit in self._built]
        if any(build.prebuilt and not build.error for build in self._answer.builds.values()):
            agreeing = f" They agree with source builds at {self._list(compared)}."
            text = f"**Artifacts stand in for builds.** This assumes {_TRUSTED}."
            is_agreed = bool(compared) and self._answer.verdict != "inconclusive"
            yield warning(text + agreeing * is_agreed, "artifacts")
        elif differing := list(filter(self._differs, compared)):
            yield warning(
                f"**The artifacts and the source builds disagree** at {self._list(differing)}. So "
                "every revision was built, and the answer rests on those builds alone."
            )

    def _differs(self, commit: str) -> bool:
        """True if both kinds were run, and only one of them failed."""
        runs = [run for run in self._answer.investigation.runs if run.variant.source == commit]
        failing = {run.prebuilt for run in runs if run.reading.failed}
        return len({run.prebuilt for run in runs}) == 2 and len(failing) == 1

    def _on_search(self, search: SearchAnswer) -> Iterator[Note]:
        use, commit = self._use, self._markup.commit
        if use is None:
            return
        whole = "So the whole range was searched from source, and the answer rests on that alone."
        match use.agreement:
            case Agreement.UNCHECKED if not search.case.build:
                yield warning(
                    f"**Only artifacts were tested.** This assumes {_TRUSTED}. With `--build`, "
                    "source builds check that.",
                    "artifacts",
                )
            case Agreement.CONFIRMED:
                yield method(
                    "Artifacts showed where to look, and source builds agree with them. The answer "
                    "rests on the source builds."
                )
            case Agreement.CONTRADICTED:
                where = f" at {commit(use.differing)}" if use.differing else ""
                yield warning(
                    f"**The artifacts and the source builds disagree**{where}. They may be built "
                    f"with other flags, or from other commits. {whole}"
                )
            case Agreement.UNHELPFUL:
                yield warning(f"**The artifacts did not help:** {use.reason}. {whole}")
        bad = search.asked.bad
        was_tested = {bad, search.findings.twins.get(bad)} & {*self._fetched, *self._built}
        if (search.commit or search.findings.candidates) and not was_tested:
            yield warning(
                f"**The bad end, {commit(bad)}, has no artifact.** The search did not test it, "
                "and followed the bug of the nearest artifact."
            )
