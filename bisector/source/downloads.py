"""Frees what git has fetched into the cache. Any of it is fetched again when it is needed."""

from pathlib import Path

from bisector.system import folders, locks, tree

_KINDS = ("mirrors/*.git", "objects/*", "lfs/objects/*/*/*", "lfs/incomplete/*", "lfs/tmp/*")
"""Submodules, pull requests with the blobs of partial clones, and the files of Git LFS."""


def _usage(place: Path) -> tuple[float, int]:
    """When it was last written, and its size."""
    states = [file.stat() for file in (place, *place.rglob("*")) if file.is_file()]
    return max((its.st_mtime for its in states), default=0), sum(its.st_size for its in states)


def trim(limit: int | None) -> tuple[int, int]:
    """Removes the oldest down to `limit` bytes, or none. Returns the bytes freed and kept."""
    usage = {place: _usage(place) for kind in _KINDS for place in folders.cache().glob(kind)}
    total = kept = sum(size for _, size in usage.values())
    for place in sorted(usage, key=usage.__getitem__):
        if limit is None or kept <= limit:
            break
        if place.is_file():
            place.unlink()
        elif place.suffix != ".git":
            tree.remove(place)
        elif unused := locks.try_lock(place.with_suffix(".lock")):
            with unused:
                (place / "HEAD").unlink(missing_ok=True)  # A half-deleted mirror must not count.
                tree.remove(place / "refs")
                tree.remove(place)
        else:
            continue
        kept -= usage[place][1]
    return total - kept, kept
