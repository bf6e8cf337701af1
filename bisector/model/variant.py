"""What gets built."""

import itertools
import re
from dataclasses import dataclass, replace
from enum import StrEnum

from bisector.model.pins import pin_at, short
from bisector.model.text import shorten

Hunks = frozenset[int]

_NAME = re.compile(
    r"hunks (?P<hunks>(?:\d{1,6}(?:-\d{1,6})?(?:,|$))*)"
    r"|(?P<source>\w+)(?: without hunk (?P<without>\d+))?(?P<incremental>\+incremental)?"
)


class Control(StrEnum):
    """Why a variant is built afresh, with no other build under way."""

    MARKED = "marked"
    """Found only in the evidence of earlier releases."""
    SPOILED = "spoiled"
    """The files that differ are broken."""
    AGAIN = "again"
    """Unchanged, to be run at once."""
    ALONE = "alone"
    """Builds share something outside their copies, so each is run only until the next."""
    PLAIN = "plain"
    """Without the delays of `--shake`. This one may come from the cache."""


@dataclass(frozen=True)
class Variant:
    source: str
    """A commit's hash, a version's point, an arm of a validation, or "parent" in a narrowing."""
    hunks: Hunks = frozenset()
    """Those of the narrowed commit that are applied to its parent."""
    without_hunk: int | None = None
    """The hunk of the fix that is left out, counted from 1."""
    incremental: bool = False
    """Whether it may be built on top of another commit's build folder."""
    control: Control | None = None

    def under(self, control: Control | None) -> "Variant":
        return replace(self, control=control)

    @classmethod
    def of_hunks(cls, hunks: Hunks) -> "Variant":
        return cls("parent", hunks)

    @classmethod
    def parse(cls, name: str) -> "Variant":
        """The reverse of `str`."""
        plain, _, control = name.partition(" @")
        if control:
            return cls.parse(plain).under(Control(control))
        if pin_at(name):
            return cls(name)
        found = _NAME.fullmatch(name)
        if found is None:
            raise ValueError(f"{name!r} names no variant")
        if found["source"]:
            without = int(found["without"]) if found["without"] else None
            return cls(
                found["source"], without_hunk=without, incremental=bool(found["incremental"])
            )
        spans = (span.split("-") for span in found["hunks"].split(",") if span)
        return cls.of_hunks(frozenset(n for s in spans for n in range(int(s[0]), int(s[-1]) + 1)))

    def __str__(self) -> str:
        """Its name in the evidence, such as `hunks 0-3,7` or `fix without hunk 2`."""
        if self.control:
            return f"{self.under(None)} @{self.control}"
        if self.source == "parent":
            return f"hunks {_spans(self.hunks)}"
        if self.without_hunk:
            return f"{self.source} without hunk {self.without_hunk}"
        return f"{self.source}+incremental" if self.incremental else self.source

    @property
    def label(self) -> str:
        """A short name, for people."""
        if self.control:
            return f"{self.under(None).label} ({self.control})"
        if pin_at(self.source):
            return shorten(short(self.source), 70)
        if self == PARENT:
            return "no hunks"
        if len(str(self)) > 50 and self.hunks:
            return f"{len(self.hunks):,} hunks"
        return shorten(re.sub(r"^([0-9a-f]{10})[0-9a-f]{30,}", r"\1", str(self)), 50)


PARENT = Variant.of_hunks(frozenset())
BASE, FIX, REVERT = ARMS = Variant("base"), Variant("fix"), Variant("revert")


def _spans(numbers: Hunks) -> str:
    groups = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in group] for _, group in groups)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
