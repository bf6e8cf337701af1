"""Signals that reach the tool, and so perhaps its children: those end by no fault of a commit."""

import re
import signal
import threading
from types import FrameType

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LAST_WORDS = re.compile(
    rb"\b(?:Terminated|Hangup|SIGTERM|SIGHUP|[Ss]ignal:? 15|Error 143|Subprocess terminated)\b"
    rb"|interrupted by user"
)

stopping = threading.Event()
"""Once it is set, whatever ends may have been ended by the same signal."""


def listen() -> None:
    """SIGTERM and SIGHUP then stop the tool as Ctrl-C does."""

    def stop(number: int, frame: FrameType | None) -> None:
        stopping.set()
        raise KeyboardInterrupt

    for number in STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:  # Respect nohup.
            signal.signal(number, stop)


def seems_stopped(exit_code: int | None, last_output: bytes) -> bool:
    """Make, ninja and test runners exit with a code of their own when a child is stopped."""
    if not exit_code:
        return False
    by_signal = any(exit_code in (-number, 128 + number) for number in STOPPING)
    return by_signal or bool(_LAST_WORDS.search(last_output))
