"""What the readers of all harnesses share."""

from collections import Counter
from typing import ClassVar

from bisector.model.reading import Weight
from bisector.reading.results import Results, Status


class Harness:
    keywords: ClassVar[tuple[str, ...]] = ()
    """A line without one of these in its shape means nothing to it."""
    overrules: ClassVar[Weight] = Weight.FAILURE
    """The heaviest alarm that its tests may print without failing."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.totals = Counter[Status]()
        """By its summaries."""
        self.named = Counter[Status]()
        self.recorded = Counter[Status]()
        """By the records that it wrote on the side."""
        self.is_verbose = False
        self.ran_nothing = ""
        """Why the run proves nothing, unless something else passed."""
        self.broke = ""
        """Why the run proves nothing, whatever else passed."""
        self.unfinished: tuple[str, str] | None = None
        """The name and file of a test that began and has no result."""
        self.errors: set[str] = set()
        self.sessions = 0
        """How many times it has summed up its tests."""
        self.wants_next_line = False
        self.noted = 0
        """How many lines it has learnt from, and yet left for the others to read."""

    def read(self, line: str) -> bool:
        """Returns whether the line was its own."""
        raise NotImplementedError

    def read_record(self, line: str) -> None:
        """A line of the side channel."""

    def close(self) -> None:
        """No more output comes."""

    def name(self, name: str, status: Status, file: str = "") -> None:
        self.results.say(name, status, file)
        if not self.results.quoting:
            self.named[status] += 1

    def total(self, passed: int, failed: int) -> None:
        for status, count in ((Status.PASSED, passed), (Status.FAILED, failed)):
            if count > 0:
                self.results.say("", status)
            if not self.results.quoting:
                self.totals[status] += max(0, count)

    @property
    def took_part(self) -> bool:
        return bool(self.totals or self.named or self.recorded or self.is_verbose)

    @property
    def tests(self) -> int | None:
        tallies = (self.totals or self.named, self.recorded)
        return max((t[Status.PASSED] + t[Status.FAILED] for t in tallies if t), default=None)

    @property
    def names_passes(self) -> bool:
        """Counted, since a pipe to `tail` can cut names off."""
        named = max(self.named[Status.PASSED], self.recorded[Status.PASSED])
        is_meant_to = self.is_verbose or bool(self.recorded) or named > 0
        return is_meant_to and named >= self.totals[Status.PASSED]
