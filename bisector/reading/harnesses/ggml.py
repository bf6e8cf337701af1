"""Reads ggml's `test-backend-ops`, which prints `OP(arguments): OK` for each case."""

import re

from bisector.reading.harnesses.harness import Harness
from bisector.reading.results import Status

_RESULT = re.compile(
    r"(?<!\S)([A-Z][A-Z\d_]*\(\w+=\S*\)): (?:(not supported)|(?:.* )?(OK|FAIL)$| *\d+ runs - )",
)


class Ggml(Harness):
    keywords = ("): ",)

    def read(self, line: str) -> bool:
        if not (found := _RESULT.search(line)) or "mismatches" in line:
            return False
        if found[2]:
            self.ran_nothing = "the backend supports none of the operations that were tested"
        statuses = {"OK": Status.PASSED, "FAIL": Status.FAILED, None: Status.PASSED}
        self.name(found[1], Status.SKIPPED if found[2] else statuses[found[3]])
        return True

    @property
    def tests(self) -> None:
        """It names every case, and how many there are changes from commit to commit."""
