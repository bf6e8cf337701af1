"""The view of `start`."""

from functools import cached_property
from typing import Any

from bisector.report import pictures
from bisector.report.counts import Counts
from bisector.report.view import Row, View, plural
from bisector.strategy.search import INCREMENTAL
from bisector.trial import ways_of_failing


class SearchView(View):
    linked_column = 1

    @property
    def named(self) -> str | None:
        return self.facts.get("commit")

    @property
    def candidates(self) -> list[str]:
        return list(self.facts.get("candidates", ()))

    @property
    def headline(self) -> str:
        commit = (self.named or "")[:10]
        runs = self.counts(self.spec.options["bad"]).runs
        return {
            "regression": f"regression: first fails at {commit}",
            "fix": f"stops failing at {commit}",
            "since-first-build": f"has failed ever since it first builds, at {commit}",
            "range": f"one of {plural(len(self.candidates), 'commit')}: untestable ones hide which",
            "no-change": "no change: both ends fail alike",
            "not-reproduced": f"not reproduced: 0 failures in {plural(runs, 'run')}",
        }.get(self.verdict, super().headline)

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            "commit": self.named,
            "candidates": self.candidates,
            "confidence": self.facts.get("confidence"),
            "suspect": self.facts.get("suspect"),
            "parents": self.parents,
            "jump": self.facts.get("jump"),
            "inferred": self.facts.get("inferred", []),
        }

    def _subject(self, commit: str | None) -> str:
        """The name it was measured under: its twin's, and a clean build's if there is one."""
        twin: str = self.facts.get("twins", {}).get(commit, commit or "")
        return twin if twin in self.builds else twin + INCREMENTAL

    def counts(self, commit: str | None) -> Counts:
        return self.tables.of(self._subject(commit))

    @cached_property
    def parents(self) -> list[str]:
        return list(self.facts.get("parents", ())) if self.named else []

    def key_rows(self) -> list[Row]:
        """The ends, and the commits on which the verdict rests."""
        good, bad = self.spec.options["good"], self.spec.options["bad"]
        edges = [] if self.named else self.facts.get("witnesses", ())
        roles: dict[str, list[str]] = {}
        for commit, role in [
            (good or self.facts.get("oldest"), "good end" if good else "oldest"),
            *((parent, "parent") for parent in self.parents),
            *((edge, "edge") for edge in edges if self.candidates),
            (self.facts.get("suspect") if self.verdict == "inconclusive" else None, "suspect"),
            (self.named, "**first to pass**" if self.verdict == "fix" else "**first to fail**"),
            (bad, "bad end"),
        ]:
            if commit and self._subject(commit) in self.builds:
                roles.setdefault(commit, []).append(role)
        ordered = sorted(roles, key=self._position)
        return [{"Role": ", ".join(roles[c])} | self._commit_row(c) for c in ordered]

    def _position(self, commit: str) -> int:
        name = self._subject(commit).removesuffix(INCREMENTAL)
        return int(self.facts.get("positions", {}).get(name, 0))

    def measured_rows(self) -> list[Row]:
        commits = dict.fromkeys(subject.removesuffix(INCREMENTAL) for subject in self.builds)
        return [self._commit_row(c, subject=True) for c in sorted(commits, key=self._position)]

    def _commit_row(self, commit: str, *, subject: bool = False) -> Row:
        name, counts = self._subject(commit), self.counts(commit)
        notes = []
        if not name.startswith(commit):
            notes.append(f"same inputs as `{name[:10]}`")
        if error := self.builds[name].error:
            notes.append(f"does not build: {self.code(error.signature)}")
        elif counts.untestable and not counts.runs:
            notes.append(f"untestable: {self.code(counts.reason)}")
        elif not counts.runs:
            notes.append("built, not run")
        if name.endswith(INCREMENTAL):
            notes.append("incremental build")
        row = {"Commit": self.commit(commit, subject=subject)} | self.row(counts)
        return row | {"Note": "; ".join(notes) or None}

    def columns(self) -> dict[str, Counts]:
        """For the tables of cases and hazards."""
        if not (self.named and self.parents):
            return {"Bad end": self.counts(self.spec.options["bad"])}
        return {"Parent": self.counts(self.parents[0]), "Commit": self.counts(self.named)}

    def fails_differently(self) -> bool:
        """Whether the commit named shows another kind of failure than the bad end does."""
        named, bad = self.counts(self.named), self.counts(self.spec.options["bad"])
        ways = [ways_of_failing(counts.readings) for counts in (named, bad)]
        return self.verdict != "fix" and all(ways) and not ways[0] & ways[1]

    def grows_later(self) -> bool:
        """Whether the bad end's count is several times that of the commit named."""
        named, bad = self.counts(self.named), self.counts(self.spec.options["bad"])
        pairs = ((named.wrong_values, bad.wrong_values), (named.hazards, bad.hazards))
        return self.verdict != "fix" and any(a and b and b >= 4 * a for a, b in pairs)

    def picture(self) -> str:
        positions = self.facts.get("positions", {})
        sides = {positions[commit]: side for commit, side in self.facts.get("sides", {}).items()}
        if len(sides) < 3:
            return ""
        marked = [positions[c] for c in (*self.candidates, self.named) if c in positions]
        mark = self.named[:10] if self.named else "somewhere here"
        span = (min(marked), max(marked)) if marked else None
        return pictures.history(sides, self.facts["size"], span, mark)
