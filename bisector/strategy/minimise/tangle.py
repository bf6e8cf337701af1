"""For a commit so tangled that its halves do not build, as when it brings in a whole release.

Sets near either end still do: the commit without one file, and the parent with a few hunks. So the
cause is sought from the one end, and what it needs is gathered from the other.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from bisector.model.change import Change
from bisector.model.events import BuildError
from bisector.model.variant import Hunks
from bisector.strategy.minimise.dependencies import Dependencies
from bisector.strategy.minimise.subsets import Subsets

_FEW_FILES = 4
_CUTS_TO_COME = 8
"""For each cut so far: a guess at what halving has yet to spend, which a probe must beat."""

Key = TypeVar("Key")


class Tangle:
    def __init__(self, changes: Sequence[Change], subsets: Subsets) -> None:
        self._changes, self._subsets = changes, subsets
        self._by_names = Dependencies(changes)
        """Learns nothing, since the errors of broken halves tie almost all hunks together."""
        self._hunks_naming = Counter(name for change in changes for name in change.names)
        declared = {change.path: change.file_declares for change in changes}
        self._files_declaring = Counter(itertools.chain(*declared.values()))

    def _paths(self, hunks: Iterable[int]) -> set[str]:
        return {self._changes[hunk].path for hunk in hunks}

    def _is_wide(self, hunks: Hunks) -> bool:
        return len(self._paths(hunks)) > _FEW_FILES

    def _cuts(self) -> list[bool]:
        """For each cut through the middle so far: whether it broke the build."""
        subsets, best, cuts = self._subsets, frozenset(range(len(self._changes))), []
        for hunks in subsets.results:
            if self._is_wide(best - hunks) and self._is_wide(best & hunks):
                cuts.append(bool(subsets.own_error(hunks)))
            if subsets.state(hunks) == "fails":
                best = min(best, hunks, key=len)
        return cuts

    def holds(self, best: Hunks, jobs: int) -> bool:
        """Whether halving has had its chance, and has mostly broken the build."""
        broken = enumerate(itertools.accumulate(self._cuts()), 1)
        has_failed = any(count >= max(6 + 2 * jobs, 0.9 * cuts) for cuts, count in broken)
        return has_failed and self._is_wide(best)

    def probes(self, best: Hunks, clue: Hunks, weights: Sequence[float], count: int) -> list[Hunks]:
        """`best` without one of the clue's files, the most suspect first.

        Halving may yet learn enough from its errors, so a broken cut must pay for each probe.
        """
        cuts = len(list(itertools.takewhile(bool, reversed(self._cuts()))))
        tried = {best - h: h for h in self._subsets.results if not self._is_wide(best - h)}
        if not self._is_wide(clue) or len(tried) > cuts:
            return []
        files = defaultdict(list)
        for hunk in sorted(clue):
            files[self._changes[hunk].path].append(hunk)
        suspicion: dict[Hunks, float] = {}
        for hunks in files.values():
            odds = max(weights[hunk] * self._changes[hunk].affinity for hunk in hunks)
            dropped = frozenset(hunks)
            while dropped in tried and (more := self._to_drop(tried[dropped], best, weights)):
                dropped, odds = dropped | more, odds / 2
            if dropped not in tried and not self._is_wide(dropped):
                suspicion.setdefault(dropped, odds)
        if max(suspicion.values(), default=0) * _CUTS_TO_COME * cuts < sum(suspicion.values()):
            return []
        return [best - dropped for dropped in _likeliest(suspicion, count)]

    def _to_drop(self, tried: Hunks, best: Hunks, weights: Sequence[float]) -> Hunks:
        """The file that has the error, or if that is gone already, the one that the error names."""
        if not (error := self._subsets.own_error(tried)):
            return frozenset()
        kept = tried & best
        named = _likeliest(self._named_by(error, kept, weights), 1)
        paths = self._paths(kept & self._by_names.in_files(error.files[:1]) or named)
        return frozenset(hunk for hunk in kept if self._changes[hunk].path in paths)

    def with_needs(self, hunks: Hunks, best: Hunks, weights: Sequence[float]) -> Hunks:
        """Each time that they do not build, they get more of what the error seems to ask for."""
        for count in itertools.count(1):
            hunks = self._by_names.closure(hunks, best)
            error = self._subsets.own_error(hunks)
            if not (error and (odds := self._named_by(error, best - hunks, weights))):
                break
            hunks = hunks.union(_likeliest(odds, count))
        return hunks

    def _named_by(
        self, error: BuildError, among: Hunks, weights: Sequence[float]
    ) -> dict[int, float]:
        """Rare names count most. "A has no member b" asks for a b in the file that declares A."""
        nearby, names = self._by_names.in_files(error.files[:1]), frozenset(error.names)
        odds = {}
        for hunk in sorted(among):
            change = self._changes[hunk]
            if (shared := names & change.names) or hunk in nearby:
                rarity = math.fsum(1 / self._hunks_naming[name] for name in shared)
                home = math.fsum(1 / self._files_declaring[n] for n in names & change.file_declares)
                odds[hunk] = weights[hunk] * rarity * (1 + home)
        return odds


def _likeliest(odds: Mapping[Key, float], count: int) -> list[Key]:
    return heapq.nlargest(count, odds, odds.__getitem__)
