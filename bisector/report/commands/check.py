"""The report of `check`."""

from collections.abc import Iterator
from functools import cached_property

from bisector.answers.check import CheckAnswer, CheckedRevision
from bisector.model.counts import Counts
from bisector.model.pins import commit_at, point_of, short
from bisector.model.text import shorten
from bisector.model.variant import Variant
from bisector.report import details
from bisector.report.artifacts import Artifacts
from bisector.report.grid import Grid
from bisector.report.view import View
from bisector.strategy.observed.results import IF_DYING_IS_THE_BUG
from bisector.symptoms.wording.notes import Note, Row
from bisector.symptoms.wording.wording import Naming, Outcome, row_noun

_MOST_ROWS = 24
"""A short report has room for this many revisions."""


class CheckView(View[CheckAnswer]):
    @property
    def title(self) -> str:
        return self.wording.check_title

    @cached_property
    def _outcomes(self) -> dict[Variant | None, Outcome]:
        variants = (row.variant for row in self.answer.revisions)
        return {variant: self.symptom.outcome(self.answer, variant) for variant in variants}

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self.answer, self._outcomes, self.markup, self.wording)

    def _headline(self, name: Naming) -> str | None:
        if self.verdict == "inconclusive":
            return None
        outcomes = [self._outcomes[row.variant] for row in self.answer.revisions]
        return self.wording.check_headline(self.answer, outcomes)

    @property
    def sentence(self) -> str:
        revisions, noun = self.answer.revisions, row_noun(self.answer)
        if self.verdict == "inconclusive":
            return "The check stopped without a verdict."
        if self.case.standalone and not self.case.over:
            where = "on this machine"
        elif len(revisions) == 1:
            where = f"at {self.markup.commit(revisions[0].point)}"
        elif self.verdict == "pass":
            where = f"at every {noun} that was {self.wording.tested}"
        else:
            where = f"at one or more of these {noun}s"
        return self.wording.check_sentence(self.verdict, where)

    @property
    def excerpt(self) -> str:
        errors = self.wording.other_build_errors().values() if self.verdict == "unbuildable" else ()
        return super().excerpt or next(iter(errors), "")

    def _own_json(self) -> dict[str, object]:
        return {
            "deterministic": self.answer.findings.promise,
            **(self._grid.as_json() if self.case.over else {}),
            "revisions": list(map(self._row_as_json, self.answer.revisions)),
            **Artifacts(self.answer, self.markup).as_json(),
        }

    def _row_as_json(self, row: CheckedRevision) -> dict[str, object]:
        counts, outcome = self.answer.tables.of(row.variant), self._outcomes[row.variant]
        same_inputs, same_fix_files = self._same_inputs(row), self._same_fix_files(row)
        return {
            "name": row.name,
            "commit": row.commit,
            **({"version": row.pin.version} if row.pin else {}),
            **({"values": {pin.axis: pin.version for pin in row.pins}} if row.pin else {}),
            "verdict": outcome,
            **counts.as_json(),
            "runs": len(counts.all_readings),
            "reason": self._reason(row),
            "machine_fault": outcome == "untestable" and self.wording.is_machine_fault(row.variant),
            "prebuilt": self._is_fetched(row),
            "same_inputs_as": same_inputs and commit_at(same_inputs.point),
            "fix_files_same_as": same_fix_files and commit_at(same_fix_files.point),
            **self.wording.variant_json(row.variant),
        }

    def _own_notes(self) -> Iterator[Note]:
        check = self.answer
        if self.case.over:
            yield from self._grid.notes()
        failing = (row for row in check.revisions if check.tables.of(row.variant).hazard_groups)
        if row := next(failing, None):
            yield from details.hazard_notes(check, self.markup, check.tables.of(row.variant), None)
        unproved = map(Variant.parse, check.findings.too_few_runs)
        if any(map(self.wording.is_machine_fault, unproved)):
            yield Note(f"**Some runs passed, and others died;** {IF_DYING_IS_THE_BUG}.")
        yield from self.wording.check_notes(check)
        yield from Artifacts(check, self.markup).notes()

    def _is_fetched(self, row: CheckedRevision) -> bool:
        build = self.answer.builds.get(row.variant) if row.variant else None
        return bool(build and build.prebuilt and not build.error)

    def _reason(self, row: CheckedRevision) -> str:
        build = self.answer.builds.get(row.variant) if row.variant else None
        if build and build.error:
            return build.error.signature
        is_untestable = self._outcomes[row.variant] == "untestable"
        missing = self.wording.why_untestable() if is_untestable else ""
        return self.answer.tables.of(row.variant).reason or missing

    def _same_inputs(self, row: CheckedRevision) -> CheckedRevision | None:
        """The revision that was built instead of this row's, because both have the same inputs."""
        built = next((other for other in self.answer.revisions if other.point == row.subject), row)
        return None if built is row else built

    def _same_fix_files(self, row: CheckedRevision) -> CheckedRevision | None:
        """For a revision that was not run, find a tested revision in which the files that the fix
        touches are identical."""
        if row.subject or not row.fix_files or not all(row.fix_files.values()):
            return None
        tested = (other for other in self.answer.revisions if other.subject)
        same = [other for other in tested if other.fix_files == row.fix_files]
        return min(same, key=lambda other: self._outcomes[other.variant] != "fail", default=None)

    def _remark(self, row: CheckedRevision) -> str | None:
        """What is known about a revision that was not tested itself."""
        if other := self._same_inputs(row):
            return f"same inputs as {self.markup.code(other.name)}"
        if row.subject or not row.fix_files:
            return None
        state = "differ" if all(row.fix_files.values()) else "are not all there"
        if other := self._same_fix_files(row):
            state = f"are byte-identical to those of {self.markup.code(other.name)}"
        return f"the files that the fix touches {state}"

    def _name(self, row: CheckedRevision) -> str | None:
        if row.pin and self.case.standalone:
            return None
        if row.name == row.commit:
            return self.markup.commit(row.commit)
        return f"{self.markup.code(row.name)} ({self.markup.hash_link(row.commit)})"

    def every_row(self) -> list[Row]:
        revisions, wording, rows = self.answer.revisions, self.wording, []
        previous: Variant | None = None
        for row in revisions:
            variant, outcome = row.variant, self._outcomes[row.variant]
            if row.pin and row.pins[-1] == revisions[0].pins[-1]:
                previous = None  # The versions of the last axis begin again here.
            counts = self.answer.tables.of(None if self._same_inputs(row) else variant)
            rows.append(
                {
                    "Revision": self._name(row),
                    "Version": row.pin and self.markup.code(short(point_of(row.pins))),
                    "Result": wording.outcome_cell(variant, outcome),
                    **(wording.cells(variant, counts) if variant else {}),
                    **(wording.change_cells(previous, variant) if previous and variant else {}),
                    "Why": self.markup.code(why) if (why := self._reason(row)) else None,
                    "Note": "artifact" if self._is_fetched(row) else self._remark(row),
                }
            )
            previous = variant if outcome == "pass" else previous
        return rows

    def rows(self) -> list[Row]:
        """If there are too many rows, this keeps those at which the result changes."""
        if self.is_a_grid and (table := self._grid.table(_MOST_ROWS)):
            return table
        rows = self.every_row()
        if len(rows) <= _MOST_ROWS:
            return rows
        results = [None, *((row["Result"], row.get("Change")) for row in rows), None]
        kept = [row for n, row in enumerate(rows) if len({*results[n : n + 3]}) > 1][:_MOST_ROWS]
        first_column = "Revision" if rows[0]["Revision"] else "Version"
        return [*kept, {first_column: f"{len(rows) - len(kept):,} more are in `report --full`"}]

    @property
    def is_a_grid(self) -> bool:
        return bool(self.case.varied[1:])

    def grid(self, full: bool = False) -> list[Row]:
        """The table that goes above the rows, if several things vary."""
        if self.is_a_grid:
            return self._grid.table() if full else []
        rows: dict[str, Row] = {}
        for row in self.answer.revisions if self.answer.spec.commits[1:] else ():
            if row.pin:
                cells = rows.setdefault(row.pin.version, {"Version": self.markup.code(row.pin)})
                cell = self.wording.grid_cell(row.variant, self._outcomes[row.variant])
                cells[self.markup.code(row.name)] = cell
        return list(rows.values())

    def picture(self, full: bool) -> str:
        revisions = self.answer.revisions
        labels = {row.variant: shorten(self._label(row), 40) for row in revisions if row.variant}
        return self.wording.check_picture(labels) if full else ""

    def _label(self, row: CheckedRevision) -> str:
        name = row.name[:10] if row.name == row.commit else row.name
        if not row.pin:
            return name
        versions = short(point_of(row.pins))
        return f"{name} with {versions}" if self.answer.spec.commits[1:] else versions

    def _built_variants(self) -> dict[str, Variant]:
        own = (row for row in self.answer.revisions if not self._same_inputs(row))
        return {self.markup.code(short(row.point)): row.variant for row in own if row.variant}

    def columns(self) -> dict[str, Counts]:
        every = {title: self.answer.tables.of(v) for title, v in self._built_variants().items()}
        return {title: counts for title, counts in every.items() if counts.runs}

    def mode_rows(self) -> list[Row]:
        return details.mode_rows(self.answer, self._built_variants())
