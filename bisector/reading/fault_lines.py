"""Keeps the lines of a run that speak of the machine or the set-up."""

import re
from collections.abc import Collection

from bisector.model.reading import gist
from bisector.model.text import shorten
from bisector.reading import faults

_OF_THE_SET_UP = (faults.CANNOT_START, faults.WRONG_GPU, faults.CUDA_ERROR)
_MOST_MESSAGES = 8


class FaultLines:
    def __init__(self, normal: Collection[str] = ()) -> None:
        """`normal` has the gist of each message about memory that passing runs print too."""
        self._normal = normal
        self.lines: dict[re.Pattern[str], str] = {}
        """The first for each kind of fault of the set-up."""
        self.machine = ""
        """The first that speaks of the machine."""
        self.beyond_doubt = ""
        """The first of those that is worded as an error which the program did not get round."""
        self.messages: list[str] = []
        """The gist of each that speaks of a lack of memory."""

    def read(self, line: str, previous: str) -> bool:
        """Returns whether the line speaks of a lack of memory, which is no alarm about the code."""
        kinds = [pattern for pattern in _OF_THE_SET_UP if pattern.search(line)]
        for pattern in kinds:
            self.lines.setdefault(pattern, shorten(line.strip().rstrip("."), 200))
        return bool(faults.MACHINE_FAULT.search(line)) and self._read_fault(line, previous)

    def _read_fault(self, line: str, previous: str) -> bool:
        is_quoted = faults.is_diagnostic(line) or faults.continues_diagnostic(line, previous)
        if is_quoted or faults.WARNING.search(line):
            return False
        if is_memory := bool(faults.LACK_OF_MEMORY.search(line)):
            words = gist(line)
            if words not in self.messages and len(self.messages) < _MOST_MESSAGES:
                self.messages.append(words)
            if words in self._normal or faults.is_passed_over(line):
                return True
        shown = shorten(line.strip().rstrip("."), 200)
        self.machine = self.machine or shown
        self.beyond_doubt = self.beyond_doubt or ("" if faults.MERE_MENTION.match(line) else shown)
        return is_memory
