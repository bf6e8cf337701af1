"""Cuts a byte stream into blocks of whole, clean lines."""

import re
from collections.abc import Callable, Collection

from bisector.system.redaction import Redactor

BLOCK_BYTES = 1 << 20
LONGEST_LINE = 4000

_TERMINAL_CODES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\([A-Z]")


def words_in(block: str, words: Collection[str]) -> set[str]:
    """A character is found far faster than a word, and a flood of output has few different ones."""
    absent = {char for char in set("".join(words)) if char not in block}
    return {word for word in words if absent.isdisjoint(word) and word in block}


class Blocks:
    def __init__(self, consume: Callable[[str], None]) -> None:
        # Secrets go first, since a line that is later cut or normalised no longer shows its secret.
        hide = Redactor().hide_in_output
        self._consume: Callable[[str], None] = lambda text: consume(hide(text))
        self._pending = bytearray()

    def feed(self, data: bytes) -> None:
        self._pending += data
        if len(self._pending) >= BLOCK_BYTES:
            # A line longer than a block is cut, with room left for a result at its end.
            self._flush(self._pending.rfind(b"\n") + 1 or len(self._pending) - LONGEST_LINE)

    def close(self) -> None:
        self._flush(len(self._pending))

    def _flush(self, end: int) -> None:
        block = _TERMINAL_CODES.sub(b"", self._pending[:end]).replace(b"\0", b"")
        del self._pending[:end]
        self._consume(block.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n"))
