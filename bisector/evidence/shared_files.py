"""Decides which files from `--file` may be published, since a folder can hold private ones."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal

from bisector.case.schema import split_file
from bisector.evidence.record import Investigation
from bisector.model.events import Build

Withheld = Literal["unused", "unseen", "hidden"]
"""Why a file's content is not published.

* "unused": it came with a folder, and no command read it.
* "unseen": it came with a folder, and a command that could not be observed may have read it.
* "hidden": it is a file such as `.env`, and the commands may need it.
"""


def withheld_files(investigation: Investigation) -> dict[str, Withheld]:
    """Map the path of each fixture whose content must stay out of a report to the reason."""
    spec, (read, is_complete) = investigation.spec, _reads(investigation)
    withheld: dict[str, Withheld] = {}
    for file in spec.fixtures:
        is_named, is_hidden = _origin(PurePosixPath(file.path), spec.case.files)
        is_needed = is_named or file.path in read
        if not is_needed and (is_complete or is_hidden):
            withheld[file.path] = "unused"
        elif is_hidden or not is_needed:
            withheld[file.path] = "hidden" if is_hidden else "unseen"
    return withheld


def unused_hidden_files(investigations: Sequence[Investigation]) -> set[str]:
    """The hidden files, such as `.env`, in a `--file` folder that no build or run has read."""
    unused, used = set[str](), set[str]()
    for investigation in investigations:
        spec, (read, is_complete) = investigation.spec, _reads(investigation)
        for file in spec.fixtures:
            is_named, is_hidden = _origin(PurePosixPath(file.path), spec.case.files)
            is_unused = is_hidden and is_complete and not (is_named or file.path in read)
            (unused if is_unused else used).add(file.path)
    return unused - used


def _origin(path: PurePosixPath, entries: Sequence[str]) -> tuple[bool, bool]:
    """Whether the user named this very file, and whether it is hidden or in a hidden folder."""
    is_named = is_hidden = False
    for source, destination in map(split_file, entries):
        if path.is_relative_to(destination):
            below = path.relative_to(destination).parts
            names = (PurePosixPath(source).name, *below)
            is_named |= not below
            is_hidden |= any(name.startswith(".") and name != ".." for name in names)
    return is_named, is_hidden


def _reads(investigation: Investigation) -> tuple[set[str], bool]:
    """The files that the commands were seen to read, and whether they can have read no other."""
    read: set[str] = set()
    is_complete = True
    for event in investigation.commands:
        if isinstance(event, Build):
            if not (investigation.spec.case.build and event.log):
                continue  # No command was run.
            read.update(event.reads or ())
            is_complete &= event.reads is not None
        read.update(event.seen.reads if event.seen else ())
        is_complete &= bool(event.seen and not event.seen.blind)
    return read, is_complete
