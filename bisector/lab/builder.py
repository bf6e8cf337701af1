"""Builds a source, or finds it built."""

import json
import os
import re
import shutil
import stat
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bisector.errors import MachineFault
from bisector.lab import inputs, reads, sharing
from bisector.lab.build_order import BuildOrder, ReadFiles
from bisector.lab.cache import Cache, Record, await_deletion, size_limit, size_of, watching
from bisector.lab.isolation import caches, setting
from bisector.lab.isolation.links import Links
from bisector.lab.notes import Notes
from bisector.lab.observer.trace import Trace, within
from bisector.lab.observer.watch import Repeat, Task, observe, outside
from bisector.lab.ptxas.recording import Recording
from bisector.lab.shake import installation
from bisector.model.events import Build, BuildError
from bisector.model.files import File
from bisector.model.text import to_bytes, to_text
from bisector.reading.build import BuildReader, read_depfile
from bisector.reading.run import signal_name
from bisector.source.file_times import set_times
from bisector.system import locks, process, tree
from bisector.system.fingerprint import fingerprint
from bisector.system.log import logging_to

_SOURCES = ".bisect-kernel-sources"
"""In an incremental build folder: the files that came from the commit."""
_MAY_PASS_NEXT_TIME = re.compile(
    r"(?i)no such file|cannot find|not find|not found|download|network|connect|resolve host"
)


def build(cache: Cache, order: BuildOrder, files: ReadFiles, cancel: threading.Event) -> Build:
    def can_lend(key: str, record: Record) -> bool:
        is_trusted = record.made_by == order.investigation or not order.rebuild
        return record.reusable and is_trusted and _is_current(cache, key, record)

    cache.hold(order.key, cancel)
    with locks.lock(cache.lock_file(f"build-{order.key}"), cancel):
        record = cache.record(order.key)
        if record and _can_reuse(record, order, cache):
            os.utime(cache.entry(order.key) / "record")
            record = replace(
                record, build=replace(record.build, variant=order.variant, fresh=False)
            )
        else:
            record = sharing.borrow(cache, order, files, can_lend, cancel)
        while record is None:
            with _place(cache, order, cancel) as place, suppress(Repeat):
                cache.discard(order.key)
                record = _build_in(place, cache, order, files, cancel)
        cache.stamps[order.key] = record.stamp
    cache.hold(record.place.partition("/")[2], cancel)  # A borrowed build runs in its lender's.
    if record.made_by == order.investigation:
        cache.trim(size_limit())
    return record.build


def _can_reuse(record: Record, order: BuildOrder, cache: Cache) -> bool:
    # One that replaced ours is new enough, or two invocations would take turns to rebuild it.
    is_newer = cache.stamps.get(order.key, record.stamp) != record.stamp
    is_trusted = record.reusable and (is_newer or not order.rebuild)
    is_ours = record.made_by == order.investigation
    return (is_ours or is_trusted) and _is_current(cache, order.key, record)


def _is_current(cache: Cache, key: str, record: Record) -> bool:
    """Whether the entry is whole, and all that the build used from outside is unchanged."""
    try:
        used = json.loads((cache.entry(key) / "inputs.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    is_whole = bool(record.build.error) or cache.is_whole(key, record)
    return is_whole and all(fingerprint(path) == then for path, then in used.items())


@contextmanager
def _place(cache: Cache, order: BuildOrder, cancel: threading.Event) -> Iterator[str]:
    """The entry's own folder, or the free slot that was last built longest ago."""

    def last_built(place: str) -> int:
        with suppress(OSError):
            return (cache.root / place / "record").stat().st_mtime_ns
        return 0

    places = [f"slots/{name}" for name in order.slots] or [f"builds/{order.key}"]
    places.sort(key=last_built)
    for place in places:
        if held := locks.try_lock(cache.lock_file(place)):
            break
    else:
        place, held = places[0], locks.lock(cache.lock_file(places[0]), cancel)
    with held:
        yield place


def _build_in(
    place: str, cache: Cache, order: BuildOrder, files: ReadFiles, cancel: threading.Event
) -> Record:
    entry, copy = cache.entry(order.key), cache.root / place / "tree"
    started, clock = time.time_ns(), time.monotonic()
    if order.slots:
        sources = _update_slot(copy, list(files()), from_scratch=order.rebuild)
    else:
        tree.remove(copy)
        sources = tree.write(copy, files())
        set_times(copy, sources)
    before, reader = tree.listing(copy), BuildReader(str(copy), order.command or "")
    recording = Recording(copy, entry / "ptxas") if order.reads_ptxas else None
    links = Links(Notes(order.command, order.checkout), copy, order.checkout, copy / setting.CACHE)
    with logging_to(entry / "log", reader.feed) as sink, watching(entry, copy) as is_there:
        preamble = installation.begin(copy) if order.shakes else ""
        exit_code, trace = _run_command(
            cache, order, preamble, copy, links, recording, sink, cancel
        )
        exit_code = reader.exit_code(exit_code)
        if exit_code != 0:
            await_deletion(copy, sources)
        if not is_there():
            raise MachineFault("a build's folder vanished from the cache. Resume.")
        if order.shakes:
            installation.finish(copy, cancel)
    result = Build(
        order.variant, None, time.monotonic() - clock, bool(order.command), source=order.source
    )
    result = replace(result, ignored_options=reader.ignored_options)
    if recording:  # Also after a failure: the next incremental build keeps what this one made.
        numbers, warnings = recording.finish()
        if exit_code == 0:
            result = replace(result, numbers=numbers, warnings=warnings)
    error = None if exit_code == 0 else _error_of(reader, exit_code, order.timeout)

    after = tree.listing(copy)
    unchanged = {name for name in sources if before.get(name) == after.get(name)}
    files_now = {name for name, state in after.items() if state[0] != stat.S_IFDIR}
    reads.list_products(copy, files_now - unchanged if order.command else ())
    built = reads.Built(copy, after, order.checkout)
    seen, use = built.seen(copy, trace, is_build=True), sharing.Use.of(copy, trace, order.blobs)
    listed_inside, listed_outside = _in_depfile(copy, order.depfile)
    is_complete = order.command and not (trace.blind or order.slots)
    result = replace(
        result,
        reads=tuple(sorted({*seen.reads, *listed_inside}))
        if is_complete or listed_inside
        else None,
        seen=replace(seen, reads=()),
        history=order.history if trace.blind or any(map(reads.is_gits, use.touched)) else "",
    )
    used = inputs.of_a_build(trace, listed_outside | links.missed(trace), started)
    (entry / "inputs.json").write_text(json.dumps(used))

    # A file without content is not the commit's doing, so its runs say so instead of the build.
    absent = built.absent_among(seen, has_failed=bool(error))
    record = Record(result, order.investigation, place, absent=absent, stamp=uuid.uuid4().hex)
    if error and not absent:
        # What was missing may get installed, and a failure with no diagnosis could be anything.
        is_lasting = reader.has_diagnosis and not _MAY_PASS_NEXT_TIME.search(error.excerpt)
        record = replace(record, build=replace(result, error=error), reusable=is_lasting)
        if not order.slots:
            tree.remove(copy)
    else:
        tree.mirror(copy, tree.listing(copy), entry / "built")
        record = replace(record, size=size_of(tree.listing(entry / "built")), reusable=not error)
    record = replace(record, reusable=record.reusable and not trace.blind)
    if record.reusable:
        sharing.offer(cache, order, use)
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


def _run_command(
    cache: Cache,
    order: BuildOrder,
    preamble: str,
    copy: Path,
    links: Links,
    recording: Recording | None,
    sink: Callable[[bytes], None],
    cancel: threading.Event,
) -> tuple[int | None, Trace]:
    if not (command := order.command):
        return 0, Trace(blind="")
    setting.mark(copy)
    caches.make_cache_home(copy / setting.CACHE)
    links.make()
    jit, before = cache.entry(order.key) / "jit", tree.listing(copy)

    def perform(observing: dict[str, str]) -> int | None:
        with cache.compiling(cancel), caches.using(jit) as use:
            isolated = setting.isolate(
                command, copy, jit, order.checkout, order.variables, building=True
            )
            env = isolated.env | (recording.variables(isolated.env) if recording else {})
            use.exit_code = process.run(
                process.shell_words(preamble + isolated.command),
                cwd=copy,
                env=env | observing,
                timeout=order.timeout,
                sink=sink,
                cancel=cancel,
            )
        return use.exit_code

    notes, stored = Notes(command, order.checkout), copy / setting.OUTSIDE
    task = Task("build", order.key, notes, stored, (stored,), partial(_unseen_work, copy, before))
    exit_code, trace = observe(task, perform, cancel)
    if links.learn(trace):
        raise Repeat
    setting.add_shims(copy)
    return exit_code, trace


def _unseen_work(copy: Path, before: tree.Listing, trace: Trace) -> str:
    """A file that no observed process wrote is the work of a daemon or another machine."""
    written = within(copy, trace.written | trace.appended)
    with suppress(FileNotFoundError):
        for name, (mode, size, _) in tree.listing(copy).items():
            if stat.S_ISREG(mode) and name not in before and name not in written and size:
                return f"something that cannot be observed wrote {name}"
    return ""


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


def _in_depfile(copy: Path, depfile: str | None) -> tuple[set[str], set[str]]:
    """The copy's files that the depfile lists, and the others."""
    if depfile is None or not (copy / depfile).is_file():
        return set(), set()
    paths = set()
    for name in read_depfile((copy / depfile).read_text(errors="replace")):
        # A compiler that ran in a build folder wrote paths relative to that.
        bases = (copy / folder for folder in reversed(Path(depfile).parents))
        path = next((base / name for base in bases if (base / name).exists()), copy / name)
        paths.add(str(path.resolve()))
    return within(copy, paths), outside(paths)
