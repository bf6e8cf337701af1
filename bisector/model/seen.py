"""What the observer saw of a build or a run. Stored as JSON, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Foreign:
    """Code from outside the copy that was used in place of the copy's own."""

    path: str
    place: Literal["checkout", "installed", "cache"]
    hides: str = ""
    """The source file that it stood in for. Empty if it is machine code."""


@dataclass(frozen=True)
class Seen:
    reads: tuple[str, ...] = ()
    """The copy's source files that a run read, less those that its build's earlier runs read."""
    used_products: bool = False
    """Whether a run read something that its build had made."""
    left_products: bool = False
    """Whether a build made any file."""
    inputs: dict[str, str] = field(default_factory=dict, hash=False)
    """Fingerprints of the outside files that it read, less those that an earlier event holds."""
    foreign: tuple[Foreign, ...] = ()
    lacked: tuple[str, ...] = ()
    """Untracked files of the checkout that it looked for in the copy."""
    newer: tuple[str, ...] = ()
    """Tracked files of the checkout that it failed without, since this commit lacks them."""
    compilers: dict[str, str] = field(default_factory=dict, hash=False)
    blind: str = ""
    """Why some of its work was not seen. Empty if all of it was."""
    has_connected: bool = False
    """Whether it opened a socket, and so may have had a daemon or another machine work for it."""
