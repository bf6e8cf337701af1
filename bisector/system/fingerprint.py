"""A short text that changes when a file does."""

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from bisector.system import folders, tree
from bisector.system.digest import digest

ABSENT, FOLDER = "absent", "folder"
_CHANGING = "changing"
"""Stands for a file that changed while a command ran. It matches no fingerprint."""

_HASHED_BYTES = 4 << 20
_CLOCK_TICK_NS = 20_000_000


def fingerprint(path: str, unchanged_since: int | None = None) -> str:
    """A path that ends with a slash means the names in that folder."""
    try:
        status = os.stat(path)  # noqa: PTH116
        if path.endswith("/"):
            return digest(sorted(set(os.listdir(path)) - {"__pycache__"}))  # noqa: PTH208
        if not stat.S_ISREG(status.st_mode):
            return FOLDER
        if unchanged_since and status.st_ctime_ns > unchanged_since:
            return _CHANGING
        if status.st_size > _HASHED_BYTES:
            return digest(status.st_size, status.st_mtime_ns)
        # A second edit within one tick of the file system's clock would keep the same time.
        is_settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
        hashed = _hash if is_settled else _hash.__wrapped__
        return hashed(path, status.st_ino, status.st_ctime_ns)
    except OSError:
        return ABSENT


@lru_cache(maxsize=100_000)
def _hash(path: str, *version: int) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def changed_files(recorded: Mapping[str, str]) -> dict[str, str]:
    """Those that no longer match their recorded fingerprint, with the one that they have now."""
    now = {path: fingerprint(path) for path in sorted(recorded)}
    return {path: its for path, its in now.items() if its != recorded[path] and not is_a_log(path)}


def note_logs(paths: Iterable[str]) -> None:
    """Remembers files that the user's commands keep writing to, such as logs and counters."""
    for path in paths:
        if not is_a_log(path):
            tree.replace_file(_note_of(path), b"")


def is_a_log(path: str) -> bool:
    return _note_of(path).exists()


def _note_of(path: str) -> Path:
    return folders.state() / "written" / digest(path)
