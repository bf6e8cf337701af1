"""Runs a command under the observer, and keeps what it writes outside away from other commands.

Commands run side by side until one of them leaves products outside its copy. From then on it runs
alone. Its products are stored with its build, are in place only during that build's runs, and the
user's own files come back after each command.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

from bisector.lab.isolation import caches
from bisector.lab.notes import ALONE, FILLS_A_CACHE, Notes
from bisector.lab.observer import leftovers, library
from bisector.lab.observer.journal import Journal, undo_all
from bisector.lab.observer.trace import Trace, read_trace
from bisector.system import folders, locks, tree

T = TypeVar("T")

_KERNELS_OWN = ("/dev", "/proc", "/sys", "/run")


class Repeat(Exception):
    """The command's result is void. What was learnt from it makes the next try sound."""


@dataclass(frozen=True)
class Task:
    kind: Literal["build", "run"]
    key: str
    """That of the build which it makes or runs."""
    notes: Notes
    store_in: Path
    """Where its own outside products are stored."""
    installs: tuple[Path, ...] = ()
    """The stored products that must be in place while it runs."""
    unseen_work: Callable[[Trace], str] = lambda trace: ""
    """Afterwards: any sign that something worked for it out of sight."""


def unwatched_folders() -> list[str]:
    """What is written in these is neither a product nor the user's file."""
    ours = (folders.cache(), folders.state(), *caches.shared_folders())
    return [*_KERNELS_OWN, *(str(folder.resolve()) for folder in ours)]


def observe(
    task: Task, perform: Callable[[dict[str, str]], T], cancel: threading.Event
) -> tuple[T, Trace]:
    """`perform` gets the variables to add. The trace counts installed products as written."""
    is_alone = ALONE in task.notes or any(folder.is_dir() for folder in task.installs)
    with _turn(is_alone, cancel), _installing(task.installs) as installed:
        journal = Journal.begin(task.kind)
        has_products: bool | None = None
        try:
            with _noticing_other_builds(journal) as had_company:
                result = perform(
                    library.variables(journal.trace, journal.folder, unwatched_folders())
                )
            trace = read_trace(journal.trace)
            trace = replace(trace, blind=trace.blind or task.unseen_work(trace))
            has_products = _has_products(task, journal)
            if has_products:
                journal.store_products(task.store_in)
            is_blind_build = task.kind == "build" and bool(trace.blind)
            is_void = not is_alone and (
                _has_met_another(journal, trace, has_products) or (is_blind_build and had_company())
            )
            if has_products or is_blind_build or is_void:
                task.notes.add(ALONE)
            elif task.kind == "build":
                task.notes.remove(ALONE)
            if task.kind == "run" and leftovers.remove_if_read(trace, task.key):
                task.notes.add(ALONE, FILLS_A_CACHE)
                is_void = True
            if is_void:
                tree.remove(task.store_in)
                raise Repeat
            if task.kind == "run" and not has_products:
                leftovers.remember(journal, trace, task.key)
        finally:
            if has_products is None:
                has_products = _has_products(task, journal)
            journal.leave_to_undo() if has_products else journal.discard()
    return result, replace(trace, written=trace.written | installed, installed=installed)


@contextmanager
def with_products(folder: Path, cancel: threading.Event) -> Iterator[None]:
    """For a run that cannot be observed."""
    with _turn(folder.is_dir(), cancel), _installing((folder,)):
        yield


def put_files_back() -> None:
    """If another command is under way, that is left to whichever ends last."""
    if Journal.all() and (held := locks.try_lock(_lock_file())):
        with held:
            undo_all()


def _has_products(task: Task, journal: Journal) -> bool:
    fills_a_cache = FILLS_A_CACHE in task.notes and any(
        change.has_content and not change.original for change in journal.changes()
    )
    return fills_a_cache or journal.has_products()


def _lock_file() -> Path:
    return folders.state() / "originals" / "turn"


@contextmanager
def _turn(is_alone: bool, cancel: threading.Event) -> Iterator[None]:
    put_files_back()
    try:
        with locks.lock(_lock_file(), cancel, shared=not is_alone):
            if not is_alone:
                yield
                return
            undo_all()
            try:
                yield
            finally:
                undo_all()
    finally:
        put_files_back()


@contextmanager
def _installing(stored: tuple[Path, ...]) -> Iterator[set[str]]:
    installed: set[str] = set()
    with ExitStack() as stack:
        for folder in filter(Path.is_dir, stored):
            journal = Journal.begin("install")
            stack.callback(journal.leave_to_undo)
            installed |= journal.install(folder)
        yield installed


def _has_met_another(journal: Journal, trace: Trace, has_products: bool) -> bool:
    """Whether the command used an outside file while another command had changed it."""
    others = [other for other in Journal.all() if other.folder != journal.folder]
    theirs = {str(its.path) for other in others for its in other.changes() if its.has_content}
    return bool(theirs) and bool(
        theirs & (trace.consulted | (trace.written if has_products else set()))
    )


@contextmanager
def _noticing_other_builds(journal: Journal) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether another build was under way at any time during this one."""
    if journal.kind != "build":
        yield lambda: False
        return
    latest = _lock_file().with_name("latest")
    tree.replace_file(latest, journal.folder.name.encode())
    was_first = sum(its.kind == "build" and not its.has_ended for its in Journal.all()) == 1
    yield lambda: not was_first or latest.read_text() != journal.folder.name
