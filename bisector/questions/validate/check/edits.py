"""Splits the difference between two sources into edits, any of which can be taken back."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bisector.model.text import to_bytes
from bisector.questions.validate.check.outline import Statement, arguments_of, language_of, names_in
from bisector.questions.validate.check.program import Files
from bisector.questions.validate.check.words import names_a_standard
from bisector.source.source import Entry, Source

_TOKEN = re.compile(r"\w+|\S")


@dataclass(frozen=True, eq=False)
class Edit:
    """A few neighbouring lines; or, with no `lines`, a whole file."""

    path: str
    removed: Sequence[Statement]
    added: Sequence[Statement]
    lines: tuple[range, range] | None = None
    """The old ones and the new ones, counted from 0."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.lines[1].start + 1}" if self.lines else self.path


class Edits:
    def __init__(self, old: Files, new: Files) -> None:
        self._old, self._new = old, new
        self.all = [e for path in old.source.paths_unlike(new.source) for e in self._split(path)]

    def _split(self, path: str) -> Iterator[Edit]:
        old, new = self._old[path], self._new[path]
        texts = [files.text(path) for files in (self._old, self._new)]
        is_data = language_of(path, texts[0]) == "data"
        if not (old and new) or is_data or texts[0] == texts[1]:
            yield _edit(path, old, new, None)
            return
        before, after = (text.split("\n") for text in texts)
        for tag, a, b, c, d in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
            blocks = [(range(a, b), range(c, d))] * (tag != "equal")
            if tag == "replace" and b - a == d - c and _are_paired(before[a:b], after[c:d]):
                blocks = [(range(a + n, a + n + 1), range(c + n, c + n + 1)) for n in range(b - a)]
            for gone, come in blocks:
                yield _edit(path, _touched(old, gone), _touched(new, come), (gone, come))

    def without(self, undone: Sequence[Edit], source: Source) -> Source:
        """`source` has the new version of the files that these edits are in."""
        changes: dict[str, Entry | None] = {}
        for path in {edit.path for edit in undone}:
            places = [edit.lines for edit in undone if edit.path == path and edit.lines]
            if not places:
                changes[path] = self._old.source.entries.get(path)
                continue
            before, lines = (files.text(path).split("\n") for files in (self._old, self._new))
            for gone, come in sorted(places, key=lambda its: -its[1].start):
                lines[come.start : come.stop] = before[gone.start : gone.stop]
            changes[path] = source.entry_for(to_bytes("\n".join(lines)), source.entries[path].mode)
        return source.changed(changes)

    def only_adapts(self, edit: Edit) -> bool:
        """Whether it only gives a function the further arguments that the patch makes it need."""
        if not edit.removed or len(edit.removed) != len(edit.added):
            return False
        return all(
            any(_is_adapted(name, old, new) for name in self._with_new_parameters())
            for old, new in zip(edit.removed, edit.added, strict=True)
        )

    def _with_new_parameters(self) -> set[str]:
        def needs(statements: list[Statement]) -> dict[str, int]:
            functions = (its for its in statements if its.function_name)
            return {
                f.function_name or "": sum("=" not in p for p in f.parameters) for f in functions
            }

        old = needs([its for edit in self.all for its in edit.removed])
        new = needs([its for edit in self.all for its in edit.added])
        return {name for name in old if new.get(name, 0) > old[name]}


def _is_adapted(name: str, old: Statement, new: Statement) -> bool:
    before, after = (arguments_of(name, its.text) for its in (old, new))
    rest = iter(after)
    keeps_all = all(argument in rest for argument in before if argument)
    around = {old.text.replace(", ".join(before), "", 1), new.text.replace(", ".join(after), "", 1)}
    further = names_in(" ".join(its for its in after if its not in before))
    gives_the_answer = any(map(names_a_standard, further))
    return bool(after) and keeps_all and len(around) == 1 and not gives_the_answer


def _are_paired(before: list[str], after: list[str]) -> bool:
    """Whether each new line is an edit of the old one in the same place."""
    pairs = zip(map(_TOKEN.findall, before), map(_TOKEN.findall, after), strict=True)
    return all(old[:1] == new[:1] for old, new in pairs)


def _touched(file: list[Statement], lines: range) -> list[Statement]:
    """An empty range lies between two lines, and touches a statement that has both."""
    return [its for its in file if its.lines.start < lines.stop and lines.start < its.lines.stop]


def _edit(
    path: str, old: list[Statement], new: list[Statement], lines: tuple[range, range] | None
) -> Edit:
    """A statement that stays as it was and where it was is no part of the edit."""

    def key(statement: Statement) -> tuple[str, int]:
        return statement.text, len(statement.ancestors)

    kept = Counter(map(key, old)) & Counter(map(key, new))
    removed, added = ([its for its in side if key(its) not in kept] for side in (old, new))
    return Edit(path, removed, added, lines)
