"""The reasons for which we cannot go on. Outcomes and verdicts are values, never exceptions."""


class Mistake(Exception):
    """A mistake in the call, the case or the machine. The message ends with the remedy."""


class MachineFault(Mistake):
    """The machine failed, which says nothing about the commit. The work is retried a few times."""


class DoesNotApply(Mistake):
    """A patch does not fit the source that it was meant for."""


class Cancelled(Exception):
    """The driver no longer wants this build or run."""


class UntestableEnd(Mistake):
    """A search cannot go on, because the commit at one of its ends cannot be tested."""

    def __init__(self, flag: str, commit: str, reason: str) -> None:
        super().__init__(flag, commit, reason)
        self.flag, self.commit, self.reason = flag, commit, reason.rstrip(".")

    def __str__(self) -> str:
        return (
            f"the {self.flag} end {self.commit} cannot be tested: {self.reason}. "
            f"Fix that, or give another {self.flag}."
        )
