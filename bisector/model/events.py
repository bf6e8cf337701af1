"""Builds and runs, as asked for and as done. Stored as JSON, so a new field needs a default."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from bisector.model.delays import Delays, Shaking
from bisector.model.numbers import Number
from bisector.model.pins import Supplied
from bisector.model.reading import Reading
from bisector.model.repairs import Repairs
from bisector.model.seen import Seen
from bisector.model.variant import Variant


@dataclass(frozen=True)
class Trial:
    """A request for one run. `mode` is "plain" or a sanitizer tool in place of the case's own."""

    variant: Variant
    mode: str | None = None
    control: bool = False
    """Whether only a control wants it, so that it counts in no row of the report."""
    delays: Delays | None = None
    """Under `--shake`, in place of random ones."""
    lists_sites: bool = False


Sign = Literal["executed", "linked", "shadowed", "missed"]
"""`missed` means that the output names a file which a control broke. The others, like a run's
`executed` and a build's `clash`, are found only in the evidence of earlier releases."""


@dataclass(frozen=True)
class Run:
    variant: Variant
    reading: Reading
    seconds: float = 0.0
    mode: str | None = None
    source: str = ""
    log: str = ""
    retried: bool = False
    """Whether a machine's fault spoiled an earlier try."""
    control: bool = False
    epoch: int | None = None
    """Equal for runs with no build between them. None if a build was under way."""
    signs: tuple[Sign, ...] = ()
    executed: tuple[str, ...] = ()
    repairs: Repairs = ()
    shaking: Shaking | None = None
    seen: Seen | None = None


Stage = Literal["compile", "link"]
Cause = Literal["program", "network", "content", "version"]
"""What the machine lacked."""


@dataclass(frozen=True)
class Diagnostic:
    """One of a build's errors."""

    text: str
    """Less positions, temporary names and template arguments."""
    file: str = ""
    stage: Stage | None = None
    code: str = ""
    """The source line that it quotes, less spaces."""
    unit: str = ""
    """The source file that was being compiled."""
    shown: str = ""
    """As it was printed. Kept only for the first."""
    may_have_moved: bool = False
    """Whether the bad end lacks its file."""


@dataclass(frozen=True)
class BuildError:
    signature: str
    """The first error, less paths and line numbers: equal for the same breakage."""
    excerpt: str = ""
    files: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """This and the rest are read only where the bug is a build error."""
    matched: bool = False
    cause: Cause | None = None
    linked: tuple[str, ...] = ()
    """If only the linker failed: the stems of the files that it was given."""
    in_doubt: bool = False
    """Whether the same source might build another time."""


@dataclass(frozen=True)
class Build:
    variant: Variant
    error: BuildError | None = None
    seconds: float = 0.0
    fresh: bool = True
    """Whether a build command ran for this, as opposed to a cache hit or a mere copy."""
    reads: tuple[str, ...] | None = None
    """The source files that it read. None if that is not known."""
    source: str = ""
    log: str = ""
    clash: str = ""
    history: str = ""
    """What git answered, as a digest, if the build asked it."""
    numbers: tuple[Number, ...] = ()
    warnings: tuple[str, ...] = ()
    """Both from ptxas, and only under a metric."""
    repairs: Repairs = ()
    alone: bool = False
    """Whether builds were being made one at a time, so that a strategy hears of no second one."""
    supplied: tuple[Supplied, ...] = ()
    seen: Seen | None = None
    ignored_options: tuple[str, ...] = ()
    """The variables that CMake was given, and that the project did not use."""

    @property
    def is_unbuildable(self) -> bool:
        """A version that cannot be had is untestable instead."""
        return self.error is not None and self.error.cause != "version"


@dataclass(frozen=True)
class Abandoned:
    """A build that was started and then cancelled."""

    variant: Variant
    seconds: float = 0.0


Event = Build | Run | Abandoned


def has_unseen_builds(events: Iterable[Build | Run]) -> bool:
    return any(isinstance(event, Build) and event.seen and event.seen.blind for event in events)


def inputs_of(events: Sequence[Build | Run]) -> dict[str, str]:
    """The fingerprints of the outside files that must not change within an investigation.

    A build that was not observed may have written any of them, so then the controls have to serve.
    """
    if has_unseen_builds(events):
        return {}
    return {path: its for event in events if event.seen for path, its in event.seen.inputs.items()}
