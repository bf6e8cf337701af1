"""The time that counts toward a child's timeout: only that in which it was free to go on."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LONGEST_TICK_SECONDS = 0.2
_SUSPENSION_SECONDS = 1
_FREE_SECONDS = 2
"""Past this much reading the rest counts too, or a loop that prints would never time out."""
_ENDLESS_BYTES, _ENDLESS_LINES = 64 << 20, 2_000_000
"""A child that has printed this much when its time is up is taken to print for ever."""


class Stopwatch:
    """It must be read several times a second. A longer gap means that the tool was suspended."""

    def __init__(self) -> None:
        self._seconds, self._last, self._bytes = 0.0, time.monotonic(), 0
        self._reading, self._lines = 0.0, 0

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._last, _LONGEST_TICK_SECONDS)
        self._last = now
        return self._seconds + max(0, self._reading - _FREE_SECONDS)

    def held_up(self, timeout: float, *, was_ours: bool = False) -> bool:
        """Whether our reading took so much of this time that the child might have finished.

        `was_ours` says that this stopwatch kept the time, and so left some reading out of it.
        """
        is_endless = self._bytes >= _ENDLESS_BYTES or self._lines >= _ENDLESS_LINES
        return self._reading - _FREE_SECONDS * was_ours > timeout / 4 and not is_endless

    def feed(self, sink: Callable[[bytes], object], data: bytes) -> None:
        """A child whose pipe is full waits while we read."""
        self.read()
        worked = time.thread_time()
        sink(data)
        now, worked = time.monotonic(), time.thread_time() - worked
        self._reading += max(worked, min(now - self._last, _SUSPENSION_SECONDS))
        self._last = now
        self._bytes += len(data)
        self._lines += data.count(b"\n")


@contextmanager
def noticing_suspension() -> Iterator[threading.Event]:
    """By a gap in time. A SIGCONT handler would run in the main thread, and perhaps too late."""
    was_suspended, ended = threading.Event(), threading.Event()

    def watch(last: float) -> None:
        has_ended = False
        while not has_ended:
            has_ended = ended.wait(_LONGEST_TICK_SECONDS)
            now = time.monotonic()
            if now - last > _SUSPENSION_SECONDS:
                was_suspended.set()
            last = now

    watcher = threading.Thread(target=watch, args=[time.monotonic()], daemon=True)
    watcher.start()
    try:
        yield was_suspended
    finally:
        ended.set()
        watcher.join()
