"""The view of `check`."""

from functools import cached_property
from typing import Any

from bisector.report.counts import Counts
from bisector.report.view import Row, View, plural


class CheckView(View):
    @cached_property
    def revisions(self) -> list[dict[str, Any]]:
        asked = self.spec.options["revisions"]
        unfinished = [row | {"subject": row["commit"] if row["run"] else None} for row in asked]
        return list(self.facts.get("rows", unfinished))

    def judge(self, subject: str | None) -> str:
        if subject is None:
            return "not-run"
        if subject in self.builds and self.builds[subject].error:
            return "unbuildable"
        if any(self.tables.of(subject, mode).failures for mode in (None, *self.case.also)):
            return "fail"
        counts = self.tables.of(subject)
        return "pass" if counts.runs else "untestable" if counts.untestable else "not-run"

    @property
    def headline(self) -> str:
        if self.verdict == "inconclusive":
            return super().headline
        verdicts = [self.judge(row["subject"]) for row in self.revisions]
        counts = self.tables.of(self.revisions[0]["subject"])
        if len(verdicts) > 1:
            return f"{self.verdict}: {verdicts.count(self.verdict)} of {len(verdicts)} revisions"
        if not counts.runs:
            return f"{self.verdict}: the fixture gave no result"
        return f"{self.verdict}: {counts.failures} of {plural(counts.runs, 'run')} failed"

    def as_json(self) -> dict[str, Any]:
        revisions = [
            {"name": row["name"], "commit": row["commit"], "verdict": self.judge(row["subject"])}
            | counts.as_json()
            | {"runs": len(counts.all_readings), "reason": self._reason(row)}
            | {
                "machine_fault": any(r.obstacle == "machine" for r in counts.all_readings)
                and not counts.runs
            }
            | {"same_inputs_as": self._twin(row), "fix_files_same_as": self._same_fix_files(row)}
            for row in self.revisions
            for counts in [self.tables.of(row["subject"])]
        ]
        return super().as_json() | {"revisions": revisions}

    def _reason(self, row: dict[str, Any]) -> str:
        build = self.builds.get(row["subject"])
        return (
            build.error.signature
            if build and build.error
            else self.tables.of(row["subject"]).reason
        )

    def _first(self, subject: str) -> dict[str, Any]:
        return next(row for row in self.revisions if row["commit"] == subject)

    def _twin(self, row: dict[str, Any]) -> str | None:
        return row["subject"] if row["subject"] and self._first(row["subject"]) is not row else None

    def _same_fix_files(self, row: dict[str, Any]) -> str | None:
        """A commit that was run, failing if possible, with the same bytes in the fix's files."""
        if row["subject"] or not all(row.get("fix_files", {}).values()) or not row.get("fix_files"):
            return None
        same = [
            r["commit"]
            for r in self.revisions
            if r["subject"] and r["fix_files"] == row["fix_files"]
        ]
        return min(
            same,
            key=lambda commit: self.judge(self._first(commit)["subject"]) != "fail",
            default=None,
        )

    def _basis(self, row: dict[str, Any]) -> str:
        if twin := self._twin(row):
            return f"same inputs as {self.code(self._first(twin)['name'])}"
        if row["subject"]:
            return {"unbuildable": "built", "not-run": "not run"}.get(
                self.judge(row["subject"]), "run"
            )
        if same := self._same_fix_files(row):
            name = self.code(self._first(same)["name"])
            return f"not run; the files that the fix touches are byte-identical to those of {name}"
        if files := row.get("fix_files"):
            state = "differ" if all(files.values()) else "are not all there"
            return f"not run; the files that the fix touches {state}"
        return "not run"

    def rows(self) -> list[Row]:
        return [
            {"Revision": self.code(row["name"]), "Commit": self.commit(row["commit"])}
            | {"Result": self.judge(row["subject"]).replace("-", " ")}
            | self.row(self.tables.of(None if self._twin(row) else row["subject"]))
            | {
                "Basis": self._basis(row),
                "Why": self.code(why) if (why := self._reason(row)) else None,
            }
            for row in self.revisions
        ]

    def subjects(self) -> dict[str, str]:
        run = (row for row in self.revisions if row["subject"] and not self._twin(row))
        return {f"`{row['commit'][:10]}`": row["subject"] for row in run}

    def columns(self) -> dict[str, Counts]:
        counts = {title: self.tables.of(subject) for title, subject in self.subjects().items()}
        return {title: column for title, column in counts.items() if column.runs}

    def least_tested_pass(self) -> Counts | None:
        passing = [counts for counts in self.columns().values() if not counts.failures]
        return min(passing, key=lambda counts: counts.runs, default=None)
