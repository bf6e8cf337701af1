"""Detects that a command used code from outside its copy in place of the copy's own.

The usual causes are the user's checkout, an installed copy of the project, and a stale cache.
"""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from bisector.execution.observer.journal import is_machine_code
from bisector.execution.observer.outside import outside
from bisector.execution.observer.trace import Trace, within
from bisector.model.seen import OutsideFile

_LIBRARY = re.compile(r".*\.(?:a|so[.\d]*)")
_COMPILED = {".c", ".cc", ".cpp", ".cxx", ".cu"}
_COMMENT = re.compile(rb"(?m)^\s*(?:#(?:\s|$)|//|/\*|\*).*")
_SHARE_OF_WORDS = 0.5
"""Two text files count as versions of one file if they share at least this fraction of words."""
_MOST_NAMESAKES = 4
"""If more files than this have the same name, such as `__init__.py`, compare folder names too."""
_MOST_BYTES = 1 << 20


class OutsideCode:
    """Finds the outside files that a command used in place of files in its copy.

    All runs of a build share one instance, so that each outside file is compared only once.
    """

    def __init__(
        self, copy: Path, files: Iterable[str], products: Collection[str], checkout: str | None
    ) -> None:
        self._copy, self._products, self._checkout = copy, products, checkout
        self._by_name = defaultdict(list)
        for file in files:
            self._by_name[_name_of(file)].append(file)
        self._copies_of = cache(self._find_copies_of)
        self._is_cached_code = cache(self._find_if_cached_code)

    def used_by(
        self, trace: Trace, own_reads: set[str], *, is_build: bool
    ) -> Iterator[OutsideFile]:
        elsewhere = outside(trace.read - trace.written)
        if self._checkout:
            used = within(self._checkout, elsewhere)
            # If the command builds in the user's own build folder and that is up to date, it only
            # calls stat on the checkout's sources. So count those files as used too.
            if is_build:
                unread_kinds = _COMPILED - {Path(name).suffix for name in own_reads}
                looked_at = within(self._checkout, outside(trace.found))
                used |= {name for name in looked_at if Path(name).suffix in unread_kinds}
            yield from self._from_the_checkout(Path(self._checkout), sorted(used))
        for path in sorted(elsewhere):
            if (copies := self._copies_of(path)) and own_reads.isdisjoint(copies):
                if sources := [own for own in copies if own not in self._products]:
                    yield OutsideFile(path, "installed", sources[0])
                elif _LIBRARY.fullmatch(path) or not is_build:
                    yield OutsideFile(path, "installed")
            elif not is_build and path in trace.opened and self._is_cached_code(path):
                yield OutsideFile(path, "cache")

    def _from_the_checkout(self, checkout: Path, names: list[str]) -> Iterator[OutsideFile]:
        for name in names:
            path = f"{checkout}/{name}"
            if self._differs(path, name):
                yield OutsideFile(path, "checkout", "" if name in self._products else name)
            elif _is_stray_code(path, checkout) and not (self._copy / name).exists():
                yield OutsideFile(path, "checkout")

    def _find_if_cached_code(self, path: str) -> bool:
        """True for machine code in a cache, or in a package such as `flashinfer_jit_cache`.

        Such a package holds precompiled kernels for the project that it is named after.
        """
        if package := re.search(r"-packages/([^\W_]+)_\w*cache/", path):
            return (self._copy / package[1]).is_dir() and is_machine_code(path)
        return _is_in_a_cache(path)

    def _differs(self, path: str, own: str) -> bool:
        with suppress(OSError):
            is_file = (self._copy / own).is_file() and Path(path).is_file()
            return is_file and not filecmp.cmp(path, self._copy / own, shallow=False)
        return False

    def _find_copies_of(self, path: str) -> list[str]:
        """Return the copy's files that look like a different version of the outside file `path`."""
        if not (same_name := self._by_name.get(_name_of(path))):
            return []
        folder = Path(path).parent.name
        in_same_folder = [own for own in same_name if Path(own).parent.name == folder]
        candidates = in_same_folder or (same_name if len(same_name) <= _MOST_NAMESAKES else [])
        alike = [own for own in candidates if _are_alike(Path(path), self._copy / own)]
        return alike if all(self._differs(path, own) for own in alike) else []


def _name_of(path: str) -> str:
    """The file's name, without a library's version: `libk.so.1.2` gives `libk.so`."""
    name = path.rpartition("/")[2]
    return name.partition(".so.")[0] + ".so" if ".so." in name else name


def _are_alike(other: Path, own: Path) -> bool:
    if is_machine_code(other):
        is_a_tool = other.parent in (Path("/bin"), Path("/usr/bin"))
        return is_machine_code(own) and not is_a_tool
    with suppress(OSError):
        theirs, ours = _words(other), _words(own)
        return bool(ours) and len(theirs & ours) >= _SHARE_OF_WORDS * len(theirs | ours)
    return False


def _words(file: Path) -> frozenset[bytes]:
    if not file.is_file():
        return frozenset()
    with file.open("rb") as stream:
        return _words_in(stream.read(_MOST_BYTES))


@lru_cache(maxsize=128)
def _words_in(text: bytes) -> frozenset[bytes]:
    """The result is cached, since every commit's build compares mostly the same files."""
    return frozenset(re.findall(rb"\w+", _COMMENT.sub(b"", text)))


def _is_in_a_cache(path: str) -> bool:
    """True for machine code in a hidden folder of $HOME, or in a folder named like a cache."""
    if hidden := re.match(rf"{re.escape(str(Path.home()))}(?=/\.(?!local/))", path):
        return _is_stray_code(path, Path(hidden[0]))
    named = re.match(r"(?i)(.*?)/(?:[^/]*[._-])?caches?/", path)
    return bool(named and _is_stray_code(path, Path(named[1])))


def _is_stray_code(path: str, top: Path) -> bool:
    """True for machine code below `top` that is not part of a toolkit or Python environment."""
    if re.search(r"-packages/|/lib/python", path) or not is_machine_code(path):
        return False
    between = (folder for folder in Path(path).parents if top in folder.parents)
    return not any(
        all(os.path.isdir(folder / part) for part in ("bin", "lib"))  # noqa: PTH112
        and not (folder / "CMakeCache.txt").exists()
        for folder in between
    )
