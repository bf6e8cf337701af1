"""Reads the times that a run prints, whichever harness prints them."""

import re
from contextlib import suppress

from bisector.reading.numbers.cutlass import CutlassProfiler
from bisector.reading.numbers.documents import Documents
from bisector.reading.numbers.format import Format
from bisector.reading.numbers.google import GoogleBenchmark
from bisector.reading.numbers.hyperfine import Hyperfine
from bisector.reading.numbers.nvbench import Nvbench
from bisector.reading.numbers.plain import PlainLines
from bisector.reading.numbers.pytest import PytestBenchmark
from bisector.reading.numbers.tables import Tables
from bisector.reading.numbers.tally import Tally
from bisector.reading.text import LONGEST_LINE

FORMATS = (CutlassProfiler, Nvbench, GoogleBenchmark, Hyperfine, PytestBenchmark)

_BARE = re.compile(r"[\[(]?(\d+\.\d+(?:e-\d+)?)(?:(?:, \d+\.[\de-]+)*[\])])?")
"""What Triton's `do_bench` returns: a time, or a list of quantiles that begins with the median."""


class Times:
    missing = (
        "the run printed no time or rate. Print one as `time: 1.2 ms`, give --metric a regular "
        "expression that catches the number, or use --metric wall"
    )

    def __init__(self) -> None:
        self._of_harnesses, self._of_lines = Tally("ms"), Tally("ms")
        self._rates, self._bare = Tally(""), Tally("")
        self._tables, self._is_all_bare = Tables(), True
        self._formats: list[Format] = [kind(self._of_harnesses) for kind in FORMATS]
        self._awake: list[Format] = []
        self._documents, self._plain = Documents(), PlainLines(self._of_lines, self._rates)

    def read(self, text: str) -> None:
        self._awake = [
            format_
            for format_ in self._formats
            if format_ in self._awake or any(word in text for word in format_.keywords)
        ]
        for whole in text.removesuffix("\n").split("\n"):
            if document := self._documents.read(whole):
                for format_ in self._formats:
                    with suppress(LookupError, TypeError, AttributeError):
                        format_.read_json(document)
            line = whole[:LONGEST_LINE]
            for format_ in self._awake:
                format_.read(line.strip())
            self._plain.read(line)
            self._tables.read(line)
            if self._is_all_bare and line.strip():
                self._read_bare(line.strip())

    def _read_bare(self, line: str) -> None:
        """A number with no words is taken for the time only if nothing else is printed."""
        if found := _BARE.fullmatch(line):
            self._bare.doubt_repeats("time")
            self._bare.add("time", found[1])
        else:
            self._is_all_bare, self._bare = False, Tally("")

    def close(self) -> Tally:
        """The surest source that has any number."""
        for format_ in self._formats:
            format_.close()
        unnamed = Tally("")
        for name, details, value, unit in self._tables.cells():
            tally = self._of_lines if unit.name else unnamed
            tally.doubt_repeats(name)
            if unit.name and not unit.is_rate:
                tally.add_time(name, value, unit.name, details)
            else:
                tally.add(name, value, details, unit)
        sources = (self._of_harnesses, self._of_lines, self._rates, unnamed)
        return next((tally for tally in sources if not tally.is_empty), self._bare)
