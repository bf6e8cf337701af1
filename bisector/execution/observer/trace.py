"""Reads the trace that observer.c writes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bisector.model.text import to_text

NOT_OBSERVED = "the observer, which needs Linux and a C compiler, did not load"

_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*\.pyc$")
_ONLY_LISTS_LIBRARIES = re.compile(r"ldconfig(?:\.real)?|ld-.*\.so.*")
"""Statically linked programs that are ignored although they cannot be observed.

Many builds call them, and they only list libraries.
"""


@dataclass(frozen=True)
class Trace:
    """The files that a command used.

    Paths are absolute. A path through a symbolic link appears both as given and as resolved.
    """

    opened: set[str] = field(default_factory=set)
    executed: set[str] = field(default_factory=set)
    loaded: set[str] = field(default_factory=set)
    """The programs and libraries that the dynamic loader mapped."""
    found: set[str] = field(default_factory=set)
    """Paths that were checked, as by `stat`, and exist."""
    missing: set[str] = field(default_factory=set)
    """Paths that were looked for and do not exist."""
    listed: set[str] = field(default_factory=set)
    """Folders whose entries were listed."""
    walked: set[str] = field(default_factory=set)
    """Folders that were moved or searched recursively, so any file in them may have been used."""
    written: set[str] = field(default_factory=set)
    """Paths that were created, changed or deleted."""
    appended: set[str] = field(default_factory=set)
    retimed: set[str] = field(default_factory=set)
    """Paths whose times were set."""
    sought_first: set[str] = field(default_factory=set)
    """The written paths that were read or looked for before they were written."""
    installed: set[str] = field(default_factory=set)
    """The files that the build wrote outside its copy, and that were put back for this run."""
    has_connected: bool = False
    """True if the command used a socket, so a daemon or a server may have done work for it."""
    blind: str = NOT_OBSERVED
    """The reason why some of the command's work was not observed. Empty if all of it was."""

    @property
    def read(self) -> set[str]:
        return self.opened | self.executed | self.loaded

    @property
    def consulted(self) -> set[str]:
        return self.read | self.found | self.missing


def read_trace(file: Path) -> Trace:
    try:
        records = dict.fromkeys(to_text(file.read_bytes()).split("\0"))
    except FileNotFoundError:
        return Trace()
    by_letter = defaultdict(set)
    for record in records:
        by_letter[record[:1]].add(record[1:])
    if not by_letter["s"]:
        return Trace()
    launched, started = ({path.rpartition("/")[2] for path in by_letter[key]} for key in "ps")
    unseen = (launched - started) | {path.rpartition("/")[2] for path in by_letter["b"]}
    program = min(
        (name for name in unseen if not _ONLY_LISTS_LIBRARIES.fullmatch(name)), default=""
    )
    return Trace(
        opened={_BYTECODE.sub(r"/\1.py", path) for path in _normal(by_letter["r"])},
        executed=_normal(by_letter["x"]),
        loaded=_normal(by_letter["c"]),
        found=_normal(by_letter["l"]),
        missing=_normal(by_letter["m"]),
        listed=_normal(by_letter["d"]),
        walked=_normal(by_letter["t"]),
        written=by_letter["w"],
        appended=by_letter["a"],
        retimed=_normal(by_letter["u"]),
        sought_first=_sought_first(records, by_letter["w"]),
        has_connected=bool(by_letter["n"]),
        blind=program and f"it started {program}, which cannot be observed",
    )


def _sought_first(records: Iterable[str], written: set[str]) -> set[str]:
    names, unwritten, sought = {path.rpartition("/")[2] for path in written}, set(written), set()
    for record in records:
        letter, path = record[:1], record[1:]
        if letter == "w":
            unwritten.discard(path)
        elif letter in ("r", "l", "m") and path.rpartition("/")[2] in names:
            sought |= unwritten & {path, os.path.realpath(path)}
    return sought


def _normal(paths: set[str]) -> set[str]:
    """Normalise paths. A path with `..` is resolved on disk, since it may lead through a link."""
    upward = {path for path in paths if "/.." in path}
    return real_paths(upward) | set(map(os.path.normpath, paths - upward))


def real_paths(paths: Iterable[str]) -> set[str]:
    """Apply `os.path.realpath` to many paths, resolving each of their folders only once."""
    real_folder = cache(os.path.realpath)

    def real(path: str) -> str:
        folder, _, name = path.rpartition("/")
        path = os.path.normpath(f"{real_folder(f'{folder}/').rstrip('/')}/{name}")
        return os.path.realpath(path) if os.path.islink(path) else path  # noqa: PTH114

    return set(map(real, paths))


def within(folder: Path | str, paths: Iterable[str]) -> set[str]:
    """Keep the paths inside `folder`, and make them relative to it.

    The folder itself becomes "".
    """
    top, start = str(folder), f"{folder}/"
    return {path[len(start) :] for path in paths if path.startswith(start) or path == top}
