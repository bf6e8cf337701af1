"""The edits of a patch that change the check, and the sources that show whether they matter."""

import re
from collections.abc import Collection
from functools import cached_property

from bisector.case.schema import Case
from bisector.model.paths import DOCUMENT_PATH
from bisector.model.text import to_bytes
from bisector.questions.validate.check import words
from bisector.questions.validate.check.edits import Edit, Edits
from bisector.questions.validate.check.failure import Failure
from bisector.questions.validate.check.outline import Statement, names_in
from bisector.questions.validate.check.parts import Check
from bisector.questions.validate.check.program import Files
from bisector.source.source import Source

_REPLACES = re.compile(r"^([\w.]+\.\w+) = |\bsetattr\((.*)|^# ?(?:define|undef) (\w+)|-D ?(\w+)")
_KNOWS_THE_TEST = re.compile(
    r"PYTEST_CURRENT_TEST|\bpytest\b.*\bmodules\b|_getframe|inspect\.stack"
)


class CheckChanges:
    def __init__(
        self,
        base: Source,
        fixed: Source,
        case: Case,
        failure: Failure,
        shared: Collection[str] = (),
    ) -> None:
        """`shared` has the tests, which every arm has alike and which so need no second look."""
        self._shared = shared
        old, new = Files(base), Files(fixed)
        self._edits = Edits(old, new)
        changed = [path for path in base.paths_unlike(fixed) if not DOCUMENT_PATH.fullmatch(path)]
        self._own = [edit for edit in self._edits.all if edit.path in changed]
        self._old, self._new = (Check(files, case, changed, failure) for files in (old, new))
        self._is_timed = bool(case.metric)

    def drivers(self) -> set[str]:
        """The changed files that were all check before the patch, and still are."""
        return {edit.path for edit in self._own} & self._old.drivers & self._new.drivers

    def adapted(self) -> set[str]:
        """The files that had to follow a change in a function's parameters."""
        return {edit.path for edit in self._own if self._edits.only_adapts(edit)}

    @cached_property
    def edits(self) -> list[Edit]:
        own = [edit for edit in self._own if edit.path not in self._shared]
        return [edit for edit in own if self._changes_check(edit) or self._changes_invariant(edit)]

    @property
    def is_all(self) -> bool:
        """Whether the patch changes nothing else, comments and documents aside."""
        rest = (e for e in self._own if e.path not in self._shared and e not in self.edits)
        return not any(edit.removed or edit.added or not edit.lines for edit in rest)

    def undone_in(self, fixed: Source) -> Source:
        return self._edits.without(self.edits, fixed)

    @property
    def are_all_invariants(self) -> bool:
        return bool(self.edits) and not any(map(self._changes_check, self.edits))

    def without_invariants(self, base: Source) -> Source:
        """The unpatched code, less the assertions in it that failed."""
        changes = {}
        for path in {its.path for its in self._old.invariants}:
            text = self._old.files.text(path)
            for its in reversed([its for its in self._old.invariants if its.path == path]):
                nothing = {"python": "pass", "c": ""}.get(its.language, ":")
                text = text[: its.span[0]] + nothing + text[its.span[1] :]
            changes[path] = base.entry_for(to_bytes(text), base.entries[path].mode)
        return base.changed(changes)

    def _changes_invariant(self, edit: Edit) -> bool:
        failed = self._old.invariants
        guards = [g for its in failed for g in its.guards[:1] if g.code.startswith("if")]
        return any(its in failed or its in guards for its in edit.removed)

    def _changes_check(self, edit: Edit) -> bool:
        old, new = self._old, self._new
        if self._edits.only_adapts(edit):
            return False
        if not edit.lines and (old.reads(edit.path) or self._hides_a_module(edit.path)):
            return True
        if edit.path in old.drivers and (edit.removed or edit.added or not edit.lines):
            return True
        if any(map(self._unhooks, edit.removed)) and not any(map(self._unhooks, edit.added)):
            return True
        before = "\n".join(its.text for its in edit.removed)
        return any(its in old.statements for its in edit.removed) or any(
            (its in new.statements and not words.ASSERTS.match(its.code))
            or self._meddles(its, before)
            for its in edit.added
        )

    def _hides_a_module(self, path: str) -> bool:
        """A new file that takes the place of what the check imported from elsewhere."""
        was_absent = path not in self._old.files.source.entries
        return was_absent and self._old.would_import(path)

    def _unhooks(self, statement: Statement) -> bool:
        """Whether this line of a build file names a file of the check."""
        is_built = statement.language in ("make", "cmake")
        return is_built and not self._old.drivers.isdisjoint(
            self._old.files.named_in(statement.text)
        )

    def _meddles(self, statement: Statement, before: str) -> bool:
        """Whether new code outside the check ends the run, or reaches into the check."""
        text = statement.text
        patterns = [_KNOWS_THE_TEST] + [words.DROPS_ASSERTIONS] * (not self._is_timed)
        patterns += [words.ENDS_WELL] * (statement.path not in self._new.entries)
        if any(its.search(text) and not its.search(before) for its in patterns):
            return True
        replaced = {
            n
            for groups in _REPLACES.findall(text)
            for n in names_in(groups[-1] or " ".join(groups))[-1:]
        }
        if not replaced.isdisjoint(self._old.comparers):
            return True
        standards = self._old.standards.intersection(names_in(text.replace("-D", " ")))
        is_setting = statement.language in ("make", "cmake", "data")
        if standards and is_setting:
            return True
        borrowed = any(name not in names_in(before) for name in standards & self._old.references)
        return borrowed or any(
            self._old.reads(path) and path not in before for path in self._new.files.named_in(text)
        )
