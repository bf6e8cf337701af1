"""Collects the build and the runs of one variant, for strategies that only count outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bisector.model.events import Build, Run, Trial
from bisector.model.reading import Reading
from bisector.strategy.protocol import Load
from bisector.strategy.stats.bounds import is_hopeless

NO_RESULT = (
    "the runs of the patched code gave no result, so it may be wrong. To judge the build alone, "
    "give an empty --run"
)
"""Explains an `inconclusive` verdict when the patch builds, but every run of it was untestable."""

IF_DYING_IS_THE_BUG = (
    "if that is the bug, name its message with --match, and if it prints none, end --run with "
    "`|| { echo died; exit 1; }` and give `--match died`"
)

_SUSPICIOUS_DEATHS = 2
"""One run that dies is put down to the machine. This many may be a bug that looks like a fault."""


@dataclass
class Results:
    build: Build | None = None
    readings: list[Reading] = field(default_factory=list)
    """The runs that passed or failed."""
    untestable: list[Reading] = field(default_factory=list)
    failures: int = 0
    lost: int = 0
    """How many runs were untestable, or had to be tried again."""
    deaths: list[str] = field(default_factory=list)
    """The cause of death of each run that was retried because the machine seemed at fault."""
    awaits_bug: bool = False
    """True for the variant at which the bug is first reproduced. It is allowed more untestable
    runs, because a bug that is a rare hang may follow many runs that verify nothing."""
    is_certain: bool = False
    """True once the variant has a result that needs no repeating, such as a build error."""
    _untestable_in_a_row: int = 0
    _hopeless: bool = False

    def add(self, event: Build | Run) -> None:
        if isinstance(event, Build):
            self.build = event
            return
        self.is_certain |= event.reading.certain
        if event.died:
            self.deaths.append(event.died)
        if event.reading.outcome == "untestable":
            self.untestable.append(event.reading)
            self.lost += 1
            self._untestable_in_a_row += 1
            may_yet_give_result = bool(self.readings) or (
                self.awaits_bug and event.reading.unverified
            )
            self._hopeless |= self.is_certain or is_hopeless(
                self._untestable_in_a_row, may_yet_give_result
            )
        else:
            self.readings.append(event.reading)
            self.lost += event.retried or bool(event.shaking and event.shaking.shortened)
            self.failures += event.reading.failed
            self._untestable_in_a_row = 0

    def has_run(self, times: float) -> bool:
        """True after this many usable runs. A certain result is worth any number of them."""
        return len(self.readings) >= (min(times, 1) if self.is_certain else times)

    def has_failed(self, times: float) -> bool:
        """True after this many failures. A certain failure is worth any number of them."""
        return self.failures >= (min(times, 1) if self.is_certain else times)

    @property
    def dies_too_often(self) -> bool:
        """True if so many runs died that this may be the bug, and not a fault of the machine."""
        faults = sum(reading.obstacle == "machine" for reading in self.untestable)
        return len(self.deaths) + faults >= _SUSPICIOUS_DEATHS

    @property
    def is_flaky(self) -> bool:
        return 0 < self.failures < len(self.readings)

    @property
    def blocked(self) -> bool:
        """True if the variant does not build, or has been untestable too many times in a row."""
        return self._hopeless or bool(self.build and self.build.error)

    def why_blocked(self) -> str:
        """The end of an error message that begins with the variant's name."""
        if self.build and self.build.error and not self.build.is_unbuildable:
            return f"cannot be tested: {self.build.error.signature}."
        if self.build and self.build.error:
            log = f"\nThe log is {self.build.log}" if self.build.log else ""
            return f"does not build:\n{self.build.error.excerpt}{log}"
        return (
            f"cannot be tested: {self.untestable[-1].reason}. Fix that first; `check` shows more."
        )


def hidden_by_retries(deaths: Sequence[str]) -> str:
    """Say why code that never failed may have the bug after all, or return "" if it was clean."""
    if len(deaths) < _SUSPICIOUS_DEATHS:
        return ""
    return (
        f"no run failed, but {len(deaths)} died and were tried again as machine faults "
        f"({deaths[-1]}); {IF_DYING_IS_THE_BUG}"
    )


def runs_to_start(trial: Trial, missing: int, load: Load) -> list[Trial]:
    """The trials to start so that `missing` more results come in."""
    return [trial] * min(load.run_slots, missing - load.running.count(trial))
