"""What the controls showed. Stored as JSON, so a new field needs a default."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TypeVar

from bisector.model.events import Build, Run
from bisector.model.variant import Control

E = TypeVar("E", Build, Run)


class Proof(StrEnum):
    """How it is known that each run used the copy that it is counted for."""

    CONTRAST = "contrast"
    """Two builds behaved differently with no build between their runs."""
    OBSERVED = "observed"
    """The commands were seen to use the files that differ, from their own copies."""
    MARKED = "marked"
    """Found only in the evidence of earlier releases: marked code ran in its own build's run."""
    SPOILED = "spoiled"
    """A rebuild behaved as before, and broken files showed."""
    READ = "read"
    """Broken files broke the build, which is all that the verdict is about."""
    REBUILT = "rebuilt"
    """A rebuild behaved as before."""
    ALONE = "alone"
    """The builds may share something, so they were made and run one at a time."""
    UNUSED = "unused"
    """None: the runs do not use the files that differ, or they use other code, or lack a file."""


@dataclass(frozen=True)
class Controls:
    proof: Proof | None = None
    files: tuple[str, ...] = ()
    """The first few of the files that differ; of those that were used, if that is known."""
    idle: tuple[str, ...] = ()
    """The first few of them that were not used, although others were."""


def counted(events: Sequence[E], *, alone: bool) -> list[E]:
    """The events on which the verdict rests, under their variants' plain names."""
    return [
        replace(event, variant=event.variant.under(None))
        for event in events
        if event.variant.control == (Control.ALONE if alone else None)
        and not (isinstance(event, Run) and event.control)
    ]
