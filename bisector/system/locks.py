"""Locks between threads and processes. The kernel frees them when their holder dies."""

import fcntl
import threading
import time
from pathlib import Path
from typing import IO

from bisector.errors import Cancelled


def try_lock(file: Path, *, shared: bool = False) -> IO[bytes] | None:
    """Closing the result unlocks."""
    file.parent.mkdir(parents=True, exist_ok=True)
    stream = file.open("a+b")
    try:
        fcntl.flock(stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        stream.close()
        return None
    return stream


def lock(file: Path, cancel: threading.Event | None = None, *, shared: bool = False) -> IO[bytes]:
    # Waiters queue on a second lock, or a holder that locks again at once would always win.
    with _wait_for(file.with_name(f"{file.name}.queue"), cancel, shared=False):
        return _wait_for(file, cancel, shared=shared)


def share(held: IO[bytes]) -> None:
    """Turns an exclusive lock into a shared one."""
    fcntl.flock(held, fcntl.LOCK_SH)


def _wait_for(file: Path, cancel: threading.Event | None, *, shared: bool) -> IO[bytes]:
    while (stream := try_lock(file, shared=shared)) is None:
        if cancel and cancel.is_set():
            raise Cancelled
        time.sleep(0.01)
    return stream
