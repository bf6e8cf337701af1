"""Lets two sources share one build if they differ only in files that the build never touched."""

import json
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from bisector.execution.building.order import BuildOrder, ReadFiles
from bisector.execution.cache import Cache, Record, size_of
from bisector.execution.observer.outside import outside
from bisector.execution.observer.trace import Trace, real_paths, within
from bisector.execution.usage.built_copy import is_in_git_folder
from bisector.model.files import LINK_MODE
from bisector.system import locks, tree

_USAGE = "use.json"


@dataclass(frozen=True)
class SourceUsage:
    """Which of its source's files and folders a build used. Paths are relative to the copy."""

    blobs: Mapping[str, str]
    touched: frozenset[str]
    """Paths that the build read, wrote or looked for, including ones that did not exist."""
    listed: frozenset[str]
    """Folders whose entries the build listed."""
    walked: frozenset[str]
    """Folders that the build moved or searched recursively."""

    @classmethod
    def of(cls, copy: Path, trace: Trace, blobs: Mapping[str, str]) -> "SourceUsage":
        looked_for = (f"{copy}/{name}" for name in within(copy, trace.missing))
        written = trace.written | trace.appended
        touched = trace.consulted | written | {path.rpartition("/")[0] for path in written}
        # A missing path may lead through a symbolic link.
        touched |= real_paths(looked_for)
        # If the build read an outside file with the same name as a source file, it may have used
        # the one for the other. So that source file must be the same too.
        names = {path.rpartition("/")[2] for path in outside(trace.read | trace.found)}
        touched |= {f"{copy}/{path}" for path in blobs if path.rpartition("/")[2] in names}
        parts = (touched, trace.listed, trace.walked)
        return cls(blobs, *(frozenset(within(copy, paths)) for paths in parts))

    @property
    def has_asked_git(self) -> bool:
        return any(map(is_in_git_folder, self.touched))

    def suits(self, blobs: Mapping[str, str]) -> bool:
        """True if the build would have done the same with a source that has these blobs."""
        changed = _changed(self.blobs, blobs)
        if changed & self.touched or any(self.walked & {path, *_above(path)} for path in changed):
            return False
        if any(
            source.get(path, "").startswith(LINK_MODE)
            for source in (self.blobs, blobs)
            for path in changed
        ):
            return False
        if self.blobs.keys() == blobs.keys():
            return True
        added_or_removed = _with_folders(self.blobs) ^ _with_folders(blobs)
        folders = {path.rpartition("/")[0] for path in added_or_removed}
        return not (added_or_removed & self.touched or folders & self.listed)


def _changed(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    return {path for path, _ in old.items() ^ new.items()}


def _above(path: str) -> list[str]:
    return ["", *map(str, PurePosixPath(path).parents[:-1])]


def _with_folders(files: Iterable[str]) -> set[str]:
    folders = {path.rpartition("/")[0] for path in files} - {""}
    return {*files, *folders, *(above for folder in folders for above in _above(folder))} - {""}


def offer(cache: Cache, order: BuildOrder, usage: SourceUsage) -> None:
    """Make a build available for sharing, unless it ran git, which can read any file."""
    if order.family and not usage.has_asked_git:
        (cache.entry(order.key) / _USAGE).write_bytes(
            json.dumps(vars(usage), default=sorted).encode()
        )
        tree.replace_file(cache.root / "families" / order.family / order.key, b"")


def borrow(
    cache: Cache,
    order: BuildOrder,
    files: ReadFiles,
    is_valid: Callable[[str, Record], bool],
    cancel: threading.Event,
) -> Record | None:
    """Fill this order's cache entry from a build that suits its source. None if there is none."""
    for offered in (cache.root / "families" / order.family).glob("*") if order.family else ():
        key = offered.name
        if not (held := locks.try_lock(cache.lock_file(f"build-{key}"), shared=True)):
            continue
        with held:
            if not (record := cache.record(key)) or not (cache.entry(key) / _USAGE).exists():
                offered.unlink(missing_ok=True)
                continue
            blobs, *paths = json.loads((cache.entry(key) / _USAGE).read_bytes()).values()
            usage = SourceUsage(blobs, *map(frozenset, paths))
            if usage.suits(order.blobs) and is_valid(key, record):
                cache.hold(key, cancel)
                return _copy_entry(cache, key, record, order, usage, files)
    return None


def _copy_entry(
    cache: Cache, key: str, record: Record, order: BuildOrder, usage: SourceUsage, files: ReadFiles
) -> Record:
    """Copy the entry `key` to the order's key, and replace the source files that differ.

    The new entry runs in the original's folder, since products contain the path they were built at.
    """
    lender, entry = cache.entry(key), cache.entry(order.key)
    cache.discard(order.key)
    entry.mkdir(parents=True)
    for name in ("log", "inputs.json"):
        shutil.copy(lender / name, entry)
    size = 0
    if not record.build.error:
        built, changed = entry / "built", _changed(usage.blobs, order.blobs)
        shutil.copytree(lender / "built", built, symlinks=True, copy_function=_link_or_copy)
        new = [file for file in files() if file[0] in changed or is_in_git_folder(file[0])]
        gone = _with_folders(usage.blobs) - _with_folders(order.blobs)
        for name in {*changed, *gone, *(name for name, _, _ in new)}:
            tree.remove(built / name)
        tree.write(built, new)
        size = size_of(tree.listing(built))
    build = replace(record.build, variant=order.variant, source=order.source, fresh=False)
    record = replace(record, build=build, made_by=order.investigation, size=size, compiled_size=0)
    cache.complete(order.key, record := replace(record, stamp=uuid.uuid4().hex))
    return record


def _link_or_copy(file: str, path: str) -> None:
    try:
        os.link(file, path)
    except OSError:
        shutil.copy2(file, path)
