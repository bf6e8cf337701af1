"""Writes, lists, mirrors and packs trees of files."""

import io
import os
import shutil
import stat
import tarfile
import uuid
from collections.abc import Iterable
from pathlib import Path

from bisector.model.files import EXECUTABLE_MODE, LINK_MODE, File
from bisector.system import process

Listing = dict[str, tuple[int, int, int]]
"""The mode, size and modification time of each relative path, with parents first.

For a folder, a FIFO or a socket, only the file type is kept.
"""


def listing(top: Path) -> Listing:
    found: Listing = {}
    folders = [""]
    for folder in folders:
        with os.scandir(f"{top}/{folder}") as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    found[folder + entry.name] = (stat.S_IFDIR, 0, 0)
                    folders.append(f"{folder}{entry.name}/")
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    found[folder + entry.name] = (
                        status.st_mode,
                        status.st_size,
                        status.st_mtime_ns,
                    )
                else:
                    found[folder + entry.name] = (stat.S_IFMT(status.st_mode), 0, 0)
    return found


def replace_file(file: Path, content: bytes) -> None:
    """Write a file atomically, so that a reader never sees half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f"{file.name}.{uuid.uuid4().hex}")
    partial.write_bytes(content)
    partial.replace(file)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def mirror(original: Path, wanted: Listing, copy: Path) -> None:
    """Make `copy` equal to `original`, whose listing is `wanted`, touching only what differs."""
    copy.mkdir(parents=True, exist_ok=True)
    present = listing(copy)
    if present == wanted:
        return
    for name in reversed(present):
        if present[name] != wanted.get(name):
            remove(copy / name)
    missing = {name: state for name, state in wanted.items() if state != present.get(name)}
    in_place = (name for name in wanted if name not in missing)
    linked: dict[int, str] | None = None
    for name, (mode, _, _) in missing.items():
        if mode == stat.S_IFDIR:
            (copy / name).mkdir()
        elif mode == stat.S_IFIFO:
            os.mkfifo(copy / name)
        elif stat.S_ISREG(mode) and (status := (original / name).stat()).st_nlink > 1:
            # Files that are hard links to each other must be that again in the copy.
            if linked is None:
                linked = {(original / other).lstat().st_ino: other for other in in_place}
            if (first := linked.setdefault(status.st_ino, name)) == name:
                shutil.copy2(original / name, copy / name)
            else:
                os.link(copy / first, copy / name)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):  # Sockets are not copied.
            shutil.copy2(original / name, copy / name, follow_symlinks=False)


def copy_all(original: Path, copy: Path) -> Listing:
    """Copy a whole tree to a new path, and return its listing.

    `cp` does the work, so that parallel builds do not wait for the GIL. Its status is ignored,
    since it also fails if a network file system cannot keep an ACL. `mirror` checks the result.
    """
    process.output_of("cp", "-a", str(original), str(copy))
    mirror(original, wanted := listing(original), copy)
    return wanted


def pack(top: Path) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        tar.add(top, ".")
    return archive.getvalue()


def unpack(archive: bytes, top: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # The filter exists from Python 3.11.4.
        tar.extraction_filter = getattr(tarfile, "tar_filter", None)
        tar.extractall(top)


def write(top: Path, files: Iterable[File]) -> list[str]:
    """Write the files under `top`, replacing any that exist, and return their names."""
    top.mkdir(parents=True, exist_ok=True)
    names, links, folders = [], [], {""}
    for name, mode, content in files:
        names.append(name)
        if mode == LINK_MODE:
            links.append((top / name, content))
            continue
        if (folder := name.rpartition("/")[0]) not in folders:
            folders.add(folder)
            (top / folder).mkdir(parents=True, exist_ok=True)
        _create(f"{top}/{name}", 0o755 if mode == EXECUTABLE_MODE else 0o644, content)
    for path, target in links:  # Links come last, so that no file is written through one.
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(path)
        path.symlink_to(os.fsdecode(target))
    return names


def _create(path: str, permissions: int, content: bytes) -> None:
    """Write one file with as few system calls as possible.

    Parallel builds are threads, and each must wait for Python's GIL again after every system call.
    """
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        remove(Path(path))
        return _create(path, permissions, content)
    try:
        os.fchmod(descriptor, permissions)
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)
