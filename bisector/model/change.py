"""A hunk, reduced to the names that tie it to other hunks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    path: str
    names: frozenset[str] = frozenset()
    """Those in its changed lines."""
    provides: frozenset[str] = frozenset()
    """Names that it declares and the parent lacks, or uses no more and the commit lacks."""
    requires: frozenset[str] = frozenset()
    """Names that it uses and the parent lacks, or declares no more and the commit lacks."""
    comment_only: bool = False
    file_declares: frozenset[str] = frozenset()
    affinity: float = 1
    """How much its file has in common with the fixture."""
