"""Sets the modification times of a copy's files, in the order in which commits changed them.

Make regenerates a tracked file if its generator is newer, so the order matters. As in a real
checkout, a file that a later commit changed is newer, and a patched file is the newest.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from bisector.model.files import PLAIN_MODE, File
from bisector.model.text import to_bytes, to_text
from bisector.source.entry import Commit, Entry

_AGES = ".git/ages"
"""A file in the copy that lists paths, newest first, separated by NULs. An empty path ends a group
of files that have the same age."""
_MOST_COMMITS = 200
_STEP_NS = 1000


def ages(commit: Commit, entries: Mapping[str, Entry]) -> File:
    """Create the `_AGES` file, from which `set_times` later sets the modification times."""
    patched = [
        path
        for path, entry in entries.items()
        if isinstance(entry.origin, bytes) and commit.tree.get(path) != entry
    ]
    log = commit.repository.git(
        "rev-list", f"--max-count={_MOST_COMMITS}", "--first-parent", "--parents", commit.name, "--"
    )
    parents = {line.split()[0]: line.split()[1:] for line in log.splitlines()}
    groups = [patched, *commit.repository.changed_paths(parents, []).values()]
    names = (name for group in groups for name in (*group, ""))
    return _AGES, PLAIN_MODE, to_bytes("\0".join(names))


def set_times(copy: Path, names: Iterable[str]) -> None:
    if not (copy / _AGES).exists():
        return
    age_of: dict[str, int] = {}
    oldest = 0
    for name in to_text((copy / _AGES).read_bytes()).split("\0"):
        age_of.setdefault(name, oldest)
        oldest += not name
    # Use the file system's clock, since that is what stamps the build's outputs.
    now = (copy / _AGES).stat().st_mtime_ns
    for name in names:
        then = now - _STEP_NS * age_of.get(name, oldest)
        os.utime(f"{copy}/{name}", ns=(then, then), follow_symlinks=False)
