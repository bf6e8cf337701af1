"""Finds the statements at which a run failed, by what it printed."""

import re

from bisector.questions.validate.check import words
from bisector.questions.validate.check.outline import Statement

_PLACE = re.compile(r'([\w.+-]+)(?::|", line |\()(\d+)')
_PLACEHOLDER = re.compile(r"""%[-+.\d#*]*[a-z]+|\{[^}]*\}|\$\w+|\\.|^\w*["']+|["']+$""")
_SHORTEST_MESSAGE = 4


class Failure:
    def __init__(self, failing: str, passing: str) -> None:
        """Each is the output of one run."""
        self.output, self._passing = failing, passing
        self._places = {(name, int(line) - 1) for name, line in _PLACE.findall(failing)}

    def is_at(self, statement: Statement) -> bool:
        """Whether the failing run gave its line, or printed its words and the passing one not."""
        if self.names(statement):
            return can_fail(statement)
        is_message = words.PRINTS.search(statement.code) or can_fail(statement)
        return bool(is_message) and any(its not in self._passing for its in self.printed(statement))

    def names(self, statement: Statement) -> bool:
        name = statement.path.rpartition("/")[2]
        return any((name, line) in self._places for line in statement.lines)

    def printed(self, statement: Statement) -> list[str]:
        pieces = (its.strip() for text in statement.literals for its in _PLACEHOLDER.split(text))
        return [its for its in pieces if len(its) >= _SHORTEST_MESSAGE and its in self.output]


def can_fail(statement: Statement) -> bool:
    code, function = statement.code, statement.function
    if statement.function_name or re.match("import |from |#", code):
        return False
    if function and function.function_name == "main" and re.search(r"\breturn (?!0$)", code):
        return True
    return bool(words.ASSERTS.search(code) or words.FAILS.search(code))
