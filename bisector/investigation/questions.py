"""Each kind of question: its strategy, what its subjects are made of, and what its report needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from bisector.errors import DoesNotApply, Mistake
from bisector.evidence.record import Investigation
from bisector.evidence.store import Store
from bisector.investigation.materials import Materials, parent_of
from bisector.lab.hunks import Step
from bisector.lab.patch import FileDiff
from bisector.lab.source import Source, is_relevant
from bisector.strategy.check import Check
from bisector.strategy.graph import Graph, fold, joining_merge
from bisector.strategy.narrow import Narrowing
from bisector.strategy.protocol import Strategy
from bisector.strategy.search import INCREMENTAL, Search
from bisector.strategy.subsets import hunks_of, subject_of
from bisector.strategy.survey import Jump
from bisector.strategy.validate import Validation, without_hunk

_MOST_COMMITS_TO_WEIGH = 5000
"""Past this, listing each commit's files costs more than the better first guess saves."""
_LONGEST_DIFF_SHOWN = 20_000


@dataclass(frozen=True)
class Setting:
    investigation: Investigation
    materials: Materials
    store: Store


class Question(Protocol):
    strategy: Strategy

    def source_of(self, subject: str) -> Source: ...

    def facts(self, verdict: Mapping[str, Any]) -> dict[str, Any]:
        """What the report needs from the repository, which it may not read."""


class WhichRevisions:
    def __init__(self, setting: Setting) -> None:
        spec, self._materials = setting.investigation.spec, setting.materials
        self._rows = [dict(row) for row in spec.options["revisions"]]
        self._fix = self._materials.diffs(spec.fix) if spec.fix else []
        standing_for: dict[str, str] = {}
        for row in self._rows:
            try:
                inputs = self._materials.at(row["commit"]).digest
            except DoesNotApply:
                inputs = row["commit"]
            if row["run"]:
                standing_for.setdefault(inputs, row["commit"])
            row["subject"] = standing_for.get(inputs)
        subjects = list(standing_for.values())
        runs = spec.options["runs"]
        self.strategy: Strategy = (
            Check(subjects, runs, spec.case.also)
            if runs
            else Check.until_sure(subjects, spec.case.confidence, *setting.store.failing_rate(spec))
        )

    def source_of(self, subject: str) -> Source:
        return self._materials.at(subject)

    def facts(self, verdict: Mapping[str, Any]) -> dict[str, Any]:
        for row in self._rows if self._fix else ():
            source = self._materials.committed(row["commit"])
            paths = {self._materials.patcher.locate(source, diff).old for diff in self._fix}
            entries = {path: source.entries.get(path) for path in paths if path}
            row["fix_files"] = {path: entry and entry.blob for path, entry in entries.items()}
        commits = self._materials.repository.describe(row["commit"] for row in self._rows)
        return {"rows": self._rows, "commits": commits}


class WhichCommit:
    def __init__(self, setting: Setting) -> None:
        spec, self._materials = setting.investigation.spec, setting.materials
        case, repository = spec.case, self._materials.repository
        self._ends = {end: spec.options[end] for end in ("good", "bad")}
        good, bad = self._ends.values()
        self._parents = repository.history(bad, good, first_parent=case.first_parent)
        skipped = frozenset(spec.options["skipped"])

        changes: dict[str, list[str]] = {}
        if case.paths or case.depfile or len(self._parents) <= _MOST_COMMITS_TO_WEIGH:
            # Whole top folders, since a path may lie inside a submodule.
            tops = sorted({path.split("/")[0] for path in case.paths})
            changes = {
                commit: [path for path in paths if is_relevant(path, case.paths)]
                for commit, paths in repository.changed_paths(self._parents, tops).items()
            }
        unchanged = {
            commit
            for commit, paths in changes.items()
            if not paths and (commit in skipped or self._parents[commit][0] not in skipped)
        }
        if good and any(len(self._parents[commit]) > 1 for commit in unchanged):
            unchanged -= {joining_merge(self._parents, bad, good)}
        parents, self._twins = fold(self._parents, unchanged)
        graph = Graph(parents, self._twins.get(bad, bad), good and self._twins.get(good, good))
        self._oldest = graph.commits[graph.root]
        self.strategy: Strategy = Search(
            graph,
            confidence=case.confidence,
            changes=changes,
            skipped=skipped,
            incremental=case.incremental,
        )

    def source_of(self, subject: str) -> Source:
        return self._materials.at(subject.removesuffix(INCREMENTAL))

    def facts(self, verdict: Mapping[str, Any]) -> dict[str, Any]:
        named = verdict["commit"] or (verdict["candidates"] or [verdict["suspect"]])[0]
        parents = self._parents.get(named, [])
        roles = {commit: role for role, commit in self._ends.items() if commit}
        shown = [*roles, *parents, *verdict["positions"], *verdict["candidates"][:200], named]
        return {
            "parents": parents,
            "oldest": self._oldest,
            "twins": {c: self._twins[c] for c in (*roles, *parents) if c in self._twins},
            "searched": len(self._parents),
            "folded": len(self._twins),
            "commits": self._materials.repository.describe(filter(None, shown)),
        }


class DoesItFix:
    def __init__(self, setting: Setting) -> None:
        spec, self._materials = setting.investigation.spec, setting.materials
        assert spec.fix
        self._commit, patcher = spec.options["commit"], self._materials.patcher
        fix = self._materials.diffs(spec.fix)
        try:
            base = self._materials.at(self._commit)
            fixed = patcher.apply(base, fix, spec.fix.name)
            reverted = base
            if spec.revert:
                reverted = patcher.apply(
                    fixed, self._materials.diffs(spec.revert), spec.revert.name
                )
        except DoesNotApply as error:
            raise Mistake(
                f"at {self._commit[:10]}, {error}. Rebase the patch, or give its base with --rev."
            ) from None
        if fixed.digest == base.digest:
            raise Mistake(
                f"the fix ({spec.fix.name}) changes nothing in the copy of {self._commit[:10]}. If "
                "that has the fix already, give an older --rev; otherwise check --path."
            )
        self._arms = {"base": base, "fix": fixed, "revert": reverted}
        self._fix_name = spec.fix.name
        self._partial = _each_left_out(fix) if spec.options.get("each_hunk") else {}
        self._failed_before, self._discarded_before = (
            setting.store.failures_elsewhere(setting.investigation, fixed.digest, discarded=flag)
            for flag in (False, True)
        )
        self.strategy: Strategy = Validation(
            seed=spec.seed,
            confidence=spec.case.confidence,
            failed_before=bool(self._failed_before),
            also=spec.case.also,
            hunks=len(self._partial),
        )

    def source_of(self, subject: str) -> Source:
        if subject in self._arms:
            return self._arms[subject]
        rest = self._partial[subject][1]
        return self._materials.patcher.apply(self._arms["base"], rest, self._fix_name)

    def facts(self, verdict: Mapping[str, Any]) -> dict[str, Any]:
        base, fixed, reverted = self._arms.values()
        diff = base.patch_to(fixed)
        return {
            "revert_equals_base": reverted.digest == base.digest,
            "fix_files": base.paths_unlike(fixed),
            "fix_diff": diff if len(diff) <= _LONGEST_DIFF_SHOWN else "",
            "failed_before": self._failed_before,
            "discarded_before": self._discarded_before,
            "fix_hunks": {subject: where for subject, (where, _) in self._partial.items()},
            "commits": self._materials.repository.describe([self._commit]),
        }


def _each_left_out(fix: list[FileDiff]) -> dict[str, tuple[dict[str, Any], list[FileDiff]]]:
    """By subject: where a hunk is, and the fix without it."""
    partial: dict[str, tuple[dict[str, Any], list[FileDiff]]] = {}
    for position, diff in enumerate(fix):
        for hunk in [*diff.hunks] if diff.hunks else (None,):
            others = [other for other in diff.hunks if other is not hunk]
            rest = [replace(diff, hunks=others)] if others else []
            where = {"path": diff.path, "line": hunk and hunk.start + hunk.leading_context + 1}
            partial[without_hunk(len(partial) + 1)] = (
                where,
                fix[:position] + rest + fix[position + 1 :],
            )
    return partial


class WhichHunks:
    def __init__(self, setting: Setting) -> None:
        spec, self._materials = setting.investigation.spec, setting.materials
        self._commit = spec.options["commit"]
        self._parent = parent_of(self._commit, self._materials.repository)
        self._step = Step(*map(self._materials.committed, (self._parent, self._commit)))
        if not self._step.pieces:
            raise Mistake(f"{self._commit[:10]} changes nothing in the copy. Check it, and --path.")
        jump = spec.options.get("jump")
        self.strategy: Strategy = Narrowing(
            self._step.changes(), confidence=spec.case.confidence, jump=jump and Jump(**jump)
        )

    def source_of(self, subject: str) -> Source:
        return self._materials.complete(self._step.apply(hunks_of(subject)))

    def facts(self, verdict: Mapping[str, Any]) -> dict[str, Any]:
        step, chosen = self._step, verdict["hunks"]
        result = step.apply(chosen)
        pieces = [
            {"path": piece.diff.path, "kind": piece.kind, "role": verdict["roles"][str(number)]}
            | {"line": piece.hunk and piece.hunk.new_start + piece.hunk.leading_context + 1}
            for number in chosen
            for piece in [step.pieces[number]]
        ]
        return {
            "pieces": pieces,
            "subjects": {
                "result": subject_of(frozenset(chosen)),
                "commit": subject_of(frozenset(range(len(step.pieces)))),
                "parent": subject_of(frozenset()),
            },
            "all_hunks": len(step.pieces),
            "all_files": len({piece.diff.path for piece in step.pieces}),
            "patch": step.old.patch_to(result),
            "reverse": result.patch_to(step.old),
            "commits": self._materials.repository.describe([self._commit]),
        }


def pose(setting: Setting) -> Question:
    kinds: dict[str, Callable[[Setting], Question]] = {
        "check": WhichRevisions,
        "start": WhichCommit,
        "validate": DoesItFix,
        "narrow": WhichHunks,
    }
    return kinds[setting.investigation.spec.kind](setting)
