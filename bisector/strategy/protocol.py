"""How the driver and a strategy talk."""

from dataclasses import dataclass
from typing import Protocol

from bisector.trial import Build, Run, Trial


@dataclass(frozen=True)
class Load:
    """What is under way, and how much may be."""

    jobs: int = 1
    lanes: int = 1
    building: tuple[str, ...] = ()
    running: tuple[Trial, ...] = ()

    @property
    def free_lanes(self) -> int:
        return self.lanes - len(self.running)


@dataclass(frozen=True)
class Plan:
    builds: tuple[str, ...] = ()
    """Every build wanted, the most urgent first. One under way that is not listed is cancelled."""
    runs: tuple[Trial, ...] = ()
    """Runs to start, as far as lanes are free."""


@dataclass(frozen=True)
class Verdict:
    """A strategy's answer. Stored as JSON, so a new field needs a default."""

    name: str
    reason: str = ""


@dataclass(frozen=True)
class Outlook:
    """Where a strategy stands, for the person who waits."""

    text: str
    seconds_left: float | None = None


class Strategy(Protocol):
    def tell(self, event: Build | Run) -> None:
        """Take in a result. Telling a fresh strategy the stored results resumes it."""

    def ask(self, load: Load) -> Plan | Verdict: ...

    def give_up(self, reason: str) -> Verdict:
        """The best that can be said when the driver stops early."""

    def outlook(self, load: Load) -> Outlook: ...
