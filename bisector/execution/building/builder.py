"""Carries out a `BuildOrder` on this machine: finds the build in the cache, or makes it."""

import json
import os
import re
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bisector.execution.building import command, compile_cache, sharing
from bisector.execution.building.order import BuildOrder, ReadFiles
from bisector.execution.cache import Cache, Record, size_limit, size_of
from bisector.execution.observer.outside import outside
from bisector.execution.observer.trace import within
from bisector.execution.observer.watch import Repeat
from bisector.execution.usage import built_copy, inputs, variable_reads
from bisector.model.events import Build
from bisector.reading.build import read_depfile
from bisector.source.file_times import set_times
from bisector.system import locks, tree
from bisector.system.fingerprint import fingerprint

_MAY_PASS_NEXT_TIME = re.compile(
    r"(?i)no such file|cannot find|not find|not found|download|network|connect|resolve host"
)


def build(cache: Cache, order: BuildOrder, files: ReadFiles, cancel: threading.Event) -> Build:
    """Reuse this key's cache entry, or else share another source's build, or else build."""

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
        place = f"builds/{order.key}"
        while record is None:
            with locks.lock(cache.lock_file(place), cancel), suppress(Repeat):
                cache.discard(order.key)
                record = _build_in(place, cache, order, files, cancel)
        cache.stamps[order.key] = record.stamp
    # A build that was reused from another commit runs in that commit's folder. Keep `gc` from
    # deleting that folder too.
    cache.hold(record.place.partition("/")[2], cancel)
    if record.made_by == order.investigation:
        cache.trim(size_limit())
    return record.build


def _can_reuse(record: Record, order: BuildOrder, cache: Cache) -> bool:
    # Under --rebuild, accept a build that another process made after ours. Otherwise two processes
    # would keep replacing each other's build.
    is_newer = cache.stamps.get(order.key, record.stamp) != record.stamp
    is_trusted = record.reusable and (is_newer or not order.rebuild)
    is_ours = record.made_by == order.investigation
    return (is_ours or is_trusted) and _is_current(cache, order.key, record)


def _is_current(cache: Cache, key: str, record: Record) -> bool:
    """True if the entry is complete, and no outside file that the build used has changed."""
    try:
        used = json.loads((cache.entry(key) / "inputs.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    is_whole = bool(record.build.error) or cache.is_whole(key, record)
    return is_whole and all(fingerprint(path) == then for path, then in used.items())


def _build_in(
    place: str, cache: Cache, order: BuildOrder, files: ReadFiles, cancel: threading.Event
) -> Record:
    """Write the source into `place`, run the build command there, and cache the result."""
    entry, copy = cache.entry(order.key), cache.root / place / "tree"
    started, clock = time.time_ns(), time.monotonic()
    sources = tree.write(copy, files())
    set_times(copy, sources)
    before = tree.listing(copy)
    build, trace, has_diagnosis = command.run(cache, order, copy, sources, cancel)
    build = replace(build, seconds=time.monotonic() - clock)

    after = tree.listing(copy)
    unchanged = {name for name in sources if before.get(name) == after.get(name)}
    built_copy.list_products(copy, after, unchanged)
    built = built_copy.BuiltCopy(copy, after, order.checkout)
    seen, usage = (
        built.seen(copy, trace, is_build=True),
        sharing.SourceUsage.of(copy, trace, order.blobs),
    )
    listed_inside, listed_outside = _in_depfile(copy, order.depfile)
    (entry / "inputs.json").write_text(
        json.dumps(inputs.of_a_build(trace, listed_outside, started))
    )
    knows_reads = listed_inside or (order.command and not trace.blind)
    build = replace(
        build,
        reads=tuple(sorted({*seen.reads, *listed_inside})) if knows_reads else None,
        seen=replace(seen, reads=()),
        asked_for=variable_reads.signs_of_reading(order, copy, trace, entry / "log"),
        history=order.history if trace.blind or usage.has_asked_git else "",
    )

    # Other investigations reuse a failure only if it is sure to happen again. A missing file may
    # get installed, and a failure without a compiler diagnostic could have any cause.
    is_lasting = not build.error or (
        has_diagnosis and not _MAY_PASS_NEXT_TIME.search(build.error.excerpt)
    )
    record = Record(build, order.investigation, place, reusable=is_lasting and not trace.blind)
    if absent := built.absent_among(seen, has_failed=bool(build.error)):
        # Missing content, as of an LFS file, is not the commit's fault. So the build counts as
        # successful, and each of its runs is reported as untestable.
        is_reusable = record.reusable and not build.error
        record = replace(
            record, build=replace(build, error=None), absent=absent, reusable=is_reusable
        )
    return _store(cache, order, record, usage)


def _store(cache: Cache, order: BuildOrder, record: Record, usage: sharing.SourceUsage) -> Record:
    entry, copy = cache.entry(order.key), cache.root / record.place / "tree"
    record = replace(record, compiled_size=compile_cache.size_in(entry))
    if not record.build.error:
        record = replace(record, size=size_of(tree.copy_all(copy, entry / "built")))
    else:
        tree.remove(copy)
    if record.reusable:
        sharing.offer(cache, order, usage)
    cache.complete(order.key, record := replace(record, stamp=uuid.uuid4().hex))
    return record


def _in_depfile(copy: Path, depfile: str | None) -> tuple[set[str], set[str]]:
    """Return the files that the depfile lists inside the copy, and those outside it."""
    if depfile is None or not (copy / depfile).is_file():
        return set(), set()
    paths = set()
    for name in read_depfile((copy / depfile).read_text(errors="replace")):
        # If the compiler ran in a build folder, the depfile's paths are relative to that folder.
        bases = (copy / folder for folder in reversed(Path(depfile).parents))
        path = next((base / name for base in bases if (base / name).exists()), copy / name)
        paths.add(str(path.resolve()))
    return within(copy, paths), outside(paths)
