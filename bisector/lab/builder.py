"""Builds a source, or finds it built."""

import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.errors import MachineFault
from bisector.lab.cache import (
    Cache,
    Record,
    await_deletion,
    size_limit,
    size_of,
    state_of,
    watching,
)
from bisector.lab.isolation import caches, setting
from bisector.lab.ptxas.recording import Recording
from bisector.lab.reads import Reads
from bisector.lab.shake import installation
from bisector.model.events import Build, BuildError
from bisector.model.files import File
from bisector.model.text import to_bytes, to_text
from bisector.model.variant import Variant
from bisector.reading.build import BuildReader, read_depfile
from bisector.reading.run import signal_name
from bisector.system import locks, process, tree
from bisector.system.log import logging_to

_SOURCES = ".bisect-kernel-sources"
"""In an incremental build folder: the files that came from the commit."""
_MAY_PASS_NEXT_TIME = re.compile(
    r"(?i)no such file|cannot find|not find|not found|download|network|connect|resolve host"
)

ReadFiles = Callable[[], Iterable[File]]
"""Gives the source's files. A cached build never calls it."""


@dataclass(frozen=True)
class BuildOrder:
    variant: Variant
    key: str
    source: str
    command: str | None
    depfile: str | None
    timeout: float
    investigation: str
    rebuild: bool = False
    slots: tuple[str, ...] = ()
    """The incremental build folders to choose from; none for a clean build."""
    checkout: str | None = None
    """The user's working tree, which the build must not take for its copy."""
    history: str = ""
    """What git answers in the copy, as a digest."""
    reads_ptxas: bool = False
    shakes: bool = False
    place: str | None = None
    """Where it must be built, from scratch, if not in a folder of its own."""
    variables: tuple[tuple[str, str], ...] = ()


def build(cache: Cache, order: BuildOrder, files: ReadFiles, cancel: threading.Event) -> Build:
    cache.hold(order.key, cancel)
    with locks.lock(cache.lock_file(f"build-{order.key}"), cancel):
        record = cache.record(order.key)
        if record and _can_reuse(record, order, cache):
            cache.stamps[order.key] = record.stamp
            os.utime(cache.entry(order.key) / "record")
            return replace(record.build, variant=order.variant, fresh=False)
        with _place(cache, order, cancel) as place, cache.compiling(cancel):
            cache.discard(order.key)
            record = _build_in(place, cache, order, files, cancel)
        cache.stamps[order.key] = record.stamp
    cache.trim(size_limit())
    return record.build


def _can_reuse(record: Record, order: BuildOrder, cache: Cache) -> bool:
    if not record.stamp or not (record.build.error or cache.is_whole(order.key, record)):
        return False
    if record.made_by == order.investigation:
        return True
    unchanged = all(state_of(path) == state for path, state in record.outside.items())
    # One that replaced ours is new enough, or two invocations would take turns to rebuild it.
    is_newer = cache.stamps.get(order.key, record.stamp) != record.stamp
    return record.reusable and unchanged and (is_newer or not order.rebuild)


@contextmanager
def _place(cache: Cache, order: BuildOrder, cancel: threading.Event) -> Iterator[str]:
    """The entry's own folder, or the free slot that was last built longest ago."""
    places = [f"slots/{name}" for name in order.slots] or [order.place or f"builds/{order.key}"]
    places.sort(key=lambda place: state_of(f"{cache.root}/{place}/record")[1:])
    for place in places:
        if held := locks.try_lock(cache.lock_file(place)):
            break
    else:
        place, held = places[0], locks.lock(cache.lock_file(places[0]), cancel)
    with held:
        yield place


def _build_in(
    place: str,
    cache: Cache,
    order: BuildOrder,
    files: ReadFiles,
    cancel: threading.Event,
) -> Record:
    entry, copy = cache.entry(order.key), cache.root / place / "tree"
    started = time.monotonic()
    if order.slots:
        sources = _update_slot(copy, list(files()), from_scratch=order.rebuild)
    else:
        tree.remove(copy)
        sources = tree.write(copy, files())
    reader, touched = BuildReader(str(copy), order.command or ""), Reads(copy)
    recording = Recording(copy, entry / "ptxas") if order.reads_ptxas else None
    with logging_to(entry / "log", reader.feed) as sink, watching(entry, copy) as is_there:
        preamble = installation.begin(copy) if order.shakes else ""
        exit_code = _run_command(order, preamble, copy, entry / "jit", recording, sink, cancel)
        exit_code = reader.exit_code(exit_code)
        if exit_code != 0:
            await_deletion(copy, sources)
        if not is_there():
            raise MachineFault("a build's folder vanished from the cache. Resume.")
        if order.shakes:
            installation.finish(copy, cancel)
    seconds, history = time.monotonic() - started, order.history if touched.asked_git else ""
    result = Build(order.variant, None, seconds, bool(order.command), source=order.source)
    result = replace(result, ignored_options=reader.ignored_options)
    if recording:  # Also after a failure: the next incremental build keeps what this one made.
        numbers, warnings = recording.finish()
        if exit_code == 0:
            result = replace(result, numbers=numbers, warnings=warnings)
    record = Record(replace(result, history=history), order.investigation, place)

    error = None if exit_code == 0 else _error_of(reader, exit_code, order.timeout)
    if absent := tuple(touched.absent):  # Whatever came of it is not the commit's doing.
        record = replace(record, absent=absent, reusable=error is None)
    if error and not absent:
        record = _failed(record, error, reader.has_diagnosis, cache)
        if not order.slots:
            tree.remove(copy)
    else:
        reads, outside = _dependencies(copy, order.depfile)
        tree.mirror(copy, tree.listing(copy), entry / "built")
        size = size_of(tree.listing(entry / "built"))
        record = replace(
            record, build=replace(record.build, reads=reads), size=size, outside=outside
        )
    record = replace(record, stamp=uuid.uuid4().hex)
    cache.complete(order.key, record)
    if order.slots:
        shutil.copy(entry / "record", copy.parent)
    return record


def _error_of(reader: BuildReader, exit_code: int | None, timeout: float) -> BuildError:
    error = reader.finish(f"exit {exit_code}")
    if exit_code is None:
        raise MachineFault(f"a build took over {timeout:g} s. Raise `build_timeout`.")
    if reader.machine_fault or signal_name(exit_code) == "SIGKILL":
        cause = reader.machine_fault or "it was killed, probably for lack of memory"
        raise MachineFault(f"a build failed because of the machine: {cause}.")
    return error


def _failed(record: Record, error: BuildError, has_diagnosis: bool, cache: Cache) -> Record:
    outside = [file for file in error.files if file.startswith("/")]
    copies = re.findall(
        rf"/{re.escape(cache.root.name)}/((?:builds|slots)/[\w-]+)/tree", " ".join(outside[:4])
    )
    clash = next((place for place in copies if place != record.place), "")
    # What was missing may get installed, and a failure with no diagnosis could be anything.
    lasting = has_diagnosis and not clash and not _MAY_PASS_NEXT_TIME.search(error.excerpt)
    return replace(
        record,
        build=replace(record.build, error=error, clash=clash),
        outside={file: state_of(file) for file in outside},
        reusable=lasting,
    )


def _run_command(
    order: BuildOrder,
    preamble: str,
    copy: Path,
    jit: Path,
    recording: Recording | None,
    sink: Callable[[bytes], None],
    cancel: threading.Event,
) -> int | None:
    if not order.command:
        return 0
    setting.mark(copy)
    with caches.using(jit) as use:
        isolated = setting.isolate(
            order.command, copy, jit, order.checkout, order.variables, building=True
        )
        use.exit_code = process.run(
            process.shell_words(preamble + isolated.command),
            cwd=copy,
            env=isolated.env | (recording.variables(isolated.env) if recording else {}),
            timeout=order.timeout,
            sink=sink,
            cancel=cancel,
        )
    setting.add_shims(copy)
    return use.exit_code


def _update_slot(copy: Path, files: list[File], *, from_scratch: bool) -> list[str]:
    record, sources = copy.parent / "record", copy / _SOURCES
    if from_scratch or not (record.exists() and sources.exists()):
        tree.remove(copy)  # Its last build never ended, and may have left half a file.
    else:
        record.unlink()
        kept = {name for name, _, _ in files}
        for name in to_text(sources.read_bytes()).split("\0"):
            if name and (name not in kept or (copy / name).is_symlink()):
                tree.remove(copy / name)
    record.unlink(missing_ok=True)
    names = tree.write(copy, files)
    sources.write_bytes(to_bytes("\0".join(names)))
    return names


def _dependencies(
    copy: Path, depfile: str | None
) -> tuple[tuple[str, ...] | None, dict[str, list[int]]]:
    """The copy's files that the depfile lists, and the state of the others."""
    if depfile is None or not (copy / depfile).is_file():
        return None, {}
    inside, outside = set(), {}
    for name in read_depfile((copy / depfile).read_text(errors="replace")):
        # A compiler that ran in a build folder wrote paths relative to that.
        bases = (copy / folder for folder in reversed(Path(depfile).parents))
        path = next(
            (base / name for base in bases if (base / name).exists()), copy / name
        ).resolve()
        if path.is_relative_to(copy):
            inside.add(str(path.relative_to(copy)))
        elif state := state_of(str(path)):
            outside[str(path)] = state
    return tuple(sorted(inside)), outside
