"""What every axis provides."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from bisector.errors import MachineFault
from bisector.system import folders, tree
from bisector.system.digest import digest

INSTALL_SECONDS = 4 * 3600


class Unusable(Exception):
    """This version cannot be tested on this machine, through no fault of the network."""


@dataclass(frozen=True)
class Release:
    version: str
    aside: str = ""
    """Why it is left out unless it is asked for: "yanked", "pre-release" or the like."""
    obstacle: str = ""


@dataclass(frozen=True)
class Contents:
    """Of an install. Paths are relative to its folder."""

    parts: dict[str, str] = field(default_factory=dict)
    """The version of all that came with it, by name."""
    own: list[str] = field(default_factory=list)
    """Files and folders of which a command that uses this version must read one."""
    project: str = ""


@dataclass(frozen=True)
class Job:
    """What an install may ask of the lab."""

    cancel: threading.Event
    say: Callable[[str], None]
    folder_of: Callable[[str], Path]
    """Installs another version of this axis."""


class Axis:
    """An ordered list of versions. Only a `Supplier` has to install them."""

    def __init__(self, name: str, commands: str = "") -> None:
        """`commands` is the text of the build and the run."""
        self.name, self.commands = name, commands
        self.others: Sequence[str] = ()
        """The names of the case's other axes, which this one must leave alone."""


class Supplier(Axis):
    runs_elsewhere = False
    """Whether a build carries all that it needs of the version to another machine."""

    def releases(self) -> Sequence[Release]:
        """Oldest first."""
        raise NotImplementedError

    def at_hand(self) -> Sequence[Release]:
        """Those that are known without a network."""
        return ()

    def installed(self) -> str | None:
        """The version that the user has."""
        return None

    def identity(self, version: str) -> object:
        """All else that decides what `install` makes."""
        raise NotImplementedError

    def install(self, version: str, folder: Path, job: Job) -> Contents:
        """Raises `Unusable`, or `MachineFault` if it might succeed another time."""
        raise NotImplementedError

    def variables(self, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
        """What makes a command find the install first."""
        raise NotImplementedError

    def try_out(self, version: str, folder: Path, job: Job, driver: str | None) -> None:
        """Raises `Unusable`. `driver` is that of the GPU, if anything is to run on one."""

    def objection(self, folder: Path, output: str) -> str:
        """Why a command with this output is no evidence about the version, if it is not."""
        return ""


_RELEASES = TypeAdapter(list[Release])


def remembered(key: object, ask: Callable[[], list[Release]]) -> list[Release]:
    """The index's answer, or its last one where it cannot be reached."""
    file = folders.cache() / "releases" / digest(key)
    try:
        releases = ask()
    except MachineFault:
        if not file.exists():
            raise
        return _RELEASES.validate_json(file.read_bytes())
    tree.replace_file(file, _RELEASES.dump_json(releases))
    return releases


def first_on(env: Mapping[str, str], **paths: Sequence[Path]) -> dict[str, str]:
    """Search paths with these folders at their front."""
    return {
        name: ":".join(filter(None, [*map(str, folders), env.get(name)]))
        for name, folders in paths.items()
    }


def root_variable(package: str) -> str:
    """As CMake names it."""
    return "".join(c if c.isalnum() else "_" for c in package.upper()) + "_ROOT"
