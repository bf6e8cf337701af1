"""Which hunks? Shrinks a commit to a minimal set that, on its parent, fails in the same way.

The smallest failing set so far is the *best*. Each subset that does not fail is a clue: the hunks
of the best set that it lacks hold at least one that is needed. The smallest clue that nothing
explains yet is halved until one hunk, or one knot of linked hunks, is left; that is kept. When
every clue is explained, the kept hunks are tried alone. Last, each is left out in turn, which
removes what the links wrongly held and tells each hunk's role.

All of this is derived from the evidence on every call, so results may come in any order.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bisector.errors import Mistake
from bisector.strategy.bounds import SMALLEST_RATE, clean_runs_needed
from bisector.strategy.links import Change, Hunks, Links
from bisector.strategy.protocol import Load, Outlook, Plan, Verdict
from bisector.strategy.rates import Tally, compare
from bisector.strategy.subsets import Subsets, hunks_of, subject_of
from bisector.strategy.survey import Jump
from bisector.trial import Build, Run, Trial

_FAILURES_TO_MEASURE = 8
_FAILURES_TO_CONFIRM = 4
"""One found the set; the others are fresh."""
_NOTHING: Hunks = frozenset()


@dataclass(frozen=True)
class NarrowVerdict(Verdict):
    hunks: tuple[int, ...] = ()
    roles: dict[str, str] = field(default_factory=dict)
    """By hunk: "causes", "compiles" (needed only for that) or "unknown"."""
    unread: int = 0


class Narrowing:
    def __init__(
        self, changes: Sequence[Change], *, confidence: float = 0.99, jump: Jump | None = None
    ) -> None:
        self._changes, self._confidence = changes, confidence
        self._everything = frozenset(range(len(changes)))
        self._subsets = Subsets(self._everything, confidence, jump)
        self._links = Links(changes)
        self._reads: set[str] = set()

    def tell(self, event: Build | Run) -> None:
        self._subsets.add(event)
        if isinstance(event, Build):
            self._reads.update(event.reads or ())
            if event.error and not self._breaks_like_parent(hunks_of(event.subject)):
                self._links.learn(hunks_of(event.subject), event.error)

    def _breaks_like_parent(self, hunks: Hunks) -> bool:
        builds = (self._subsets.parent.build, self._subsets.samples[hunks].build)
        parent, subset = (build and build.error and build.error.signature for build in builds)
        return bool(parent) and parent == subset

    def ask(self, load: Load) -> Plan | Verdict:
        if step := self._measure_ends(load):
            return step
        subsets, best = self._subsets, self._best()
        unfinished = [h for h in subsets.samples if subsets.state(h) == "undecided"]
        unfinished = sorted((h for h in unfinished if self._matters(h, best)), key=len)
        under_way = tuple(s for s in load.building if self._matters(hunks_of(s), best))
        if unfinished or under_way:
            return Plan(under_way, self._runs(unfinished[len(unfinished) // 2 :][:1], load))

        untried = (h for h in self._candidates(best, load.jobs) if subsets.state(h) == "unbuilt")
        batch: dict[Hunks, None] = {}
        for hunks in untried:
            batch[hunks] = None
            if len(batch) == load.jobs:
                break
        # Before builds are spent on it, the best set must show that its failure was no fluke.
        if subsets.samples[best].failures < (2 if batch else _FAILURES_TO_CONFIRM):
            return Plan((), self._runs([best], load))
        return Plan(tuple(map(subject_of, batch))) if batch else self._verdict("narrowed")

    def _runs(self, subsets: Sequence[Hunks], load: Load) -> tuple[Trial, ...]:
        return tuple(Trial(subject_of(hunks)) for hunks in subsets) * load.free_lanes

    def _measure_ends(self, load: Load) -> Plan | Verdict | None:
        commit, parent = self._subsets.commit, self._subsets.parent
        if commit.blocked:
            raise Mistake(f"the commit {commit.why_blocked()}")
        ends = ((self._everything, commit), (_NOTHING, parent))
        builds = tuple(subject_of(hunks) for hunks, sample in ends if not sample.build)
        if commit.failures < _FAILURES_TO_MEASURE:
            enough = clean_runs_needed(SMALLEST_RATE, self._confidence)
            if not commit.failures and len(commit.readings) >= enough:
                return NarrowVerdict("not-reproduced", "the whole commit never failed")
            runs = self._runs([self._everything] * bool(commit.build), load)
            return Plan(() if runs and load.jobs == 1 else builds, runs)
        if builds:
            return Plan(builds)
        if parent.failures and not parent.blocked:
            tallies = [Tally(r.failed for r in sample.readings) for sample in (parent, commit)]
            doubled = compare(*tallies)[1]
            if doubled < 1 - self._confidence or parent.failures >= 40:
                return NarrowVerdict("not-reproduced", "the parent fails in the same way")
            if doubled < self._confidence:
                fewer = min(ends, key=lambda end: len(end[1].readings))[0]
                return Plan((), self._runs([fewer], load))
        if self._subsets.state(_NOTHING) in ("undecided", "fails"):
            return Plan((), self._runs([_NOTHING], load))
        return None

    def _with_state(self, *states: str) -> list[Hunks]:
        return [hunks for hunks in self._subsets.samples if self._subsets.state(hunks) in states]

    def _best(self) -> Hunks:
        return min(self._with_state("fails"), key=len)

    def _matters(self, hunks: Hunks, best: Hunks) -> bool:
        is_last_test = len(hunks) == len(best) - 1 and hunks < best
        implied = hunks >= best or any(hunks <= passing for passing in self._with_state("passes"))
        return is_last_test or not implied

    def _candidates(self, best: Hunks, jobs: int) -> Iterator[Hunks]:
        """Proper subsets of `best` to try, the most promising first."""
        clues = sorted(self._clues(best), key=len)
        kept = _NOTHING
        unexplained = []
        for clue in clues:
            if not clue & kept and (cuts := self._cuts(best, clue, jobs)):
                unexplained.append(cuts)
            elif not clue & kept:
                kept |= self._links.closure(clue, best)
        # With several jobs, several hunks can prove spare at once: drop them together.
        common = best.intersection(*self._with_state("fails"))
        guesses = [common] + [kept] * (not unexplained)
        for guess in guesses:
            is_new = guess < best and self._subsets.state(guess) == "unbuilt"
            if is_new and all(guess & clue for clue in clues):
                yield guess
                # Should it fail, these would be the next round.
                yield from self._each_left_out(guess) if len(guess) <= jobs else ()
        if len(best - kept) > 2 * jobs or jobs == 1:
            yield from itertools.chain(*unexplained[:1])
        yield from sorted(self._each_left_out(best), key=lambda rest: not kept <= rest)

    def _each_left_out(self, hunks: Hunks) -> list[Hunks]:
        return [hunks - {hunk} for hunk in reversed(self._ordered(hunks))]

    def _clues(self, best: Hunks) -> Iterator[Hunks]:
        for hunks in self._with_state("passes", "untestable", "unbuildable"):
            # A broken build is no clue if a link now explains it.
            explained = not self._links.closure(hunks & best, best) <= hunks
            is_broken = self._subsets.state(hunks) == "unbuildable"
            if best - hunks and not (
                is_broken and explained and not self._breaks_like_parent(hunks)
            ):
                yield best - hunks

    def _cuts(self, best: Hunks, clue: Hunks, count: int) -> list[Hunks]:
        """Up to `count` untried sets that lack the end of the clue, evenly spaced by suspicion."""
        weights = self._weights()
        rest = self._links.closure(best - clue, best)
        order = [hunk for hunk in self._ordered(best, weights) if hunk not in rest]
        mass = list(itertools.accumulate(weights[hunk] for hunk in order))
        paths = [self._changes[hunk].path for hunk in order]

        def badness(size: int, target: float) -> float:
            """Whole files first: a cut between two of them may be a little off the mark."""
            splits_file = paths[size - 1] == paths[size]
            return abs(mass[size - 1] / mass[-1] - target) + splits_file * 0.3 / (count + 1)

        cuts: list[Hunks] = []
        for step in range(1, count + 1):
            for size in sorted(range(1, len(order)), key=lambda n: badness(n, step / (count + 1))):
                cut = rest | self._links.closure(order[:size], best)
                if cut != best and cut not in cuts and self._subsets.state(cut) == "unbuilt":
                    cuts.append(cut)
                    break
        return cuts

    def _ordered(self, hunks: Hunks, weights: Sequence[float] | None = None) -> list[int]:
        weight = weights or self._weights()
        return self._links.ordered(sorted(hunks, key=lambda hunk: (-weight[hunk], hunk)), hunks)

    def _weights(self) -> list[float]:
        """How suspect each hunk is. Comments and unread files are tried last, not ruled out."""
        weights = [
            1e-4 if self._is_unread(change) else 1e-3 if change.comment_only else 1.0
            for change in self._changes
        ]
        parent = self._subsets.parent.build
        files = [
            file
            for r in self._subsets.commit.readings
            for h in r.hazard_groups
            for file, _ in h.places
        ]
        files += parent.error.files if parent and parent.error else ()
        pointed_at = self._links.in_files(files)
        boost = max(1.0, 2 * sum(weights) / max(1, len(pointed_at)))
        return [
            weight * boost if hunk in pointed_at else weight for hunk, weight in enumerate(weights)
        ]

    def _is_unread(self, change: Change) -> bool:
        return bool(self._reads) and change.path not in self._reads

    def _role(self, hunk: int, best: Hunks) -> str:
        without = self._subsets.state(best - {hunk})
        if without == "passes":
            return "causes"
        harmless = any(hunk in passing and passing < best for passing in self._with_state("passes"))
        return "compiles" if without == "unbuildable" and harmless else "unknown"

    def _verdict(self, name: str, reason: str = "") -> Verdict:
        if not self._subsets.commit.failures:
            return NarrowVerdict(name, reason)
        best = self._best()
        roles = {str(hunk): self._role(hunk, best) for hunk in best}
        unread = sum(map(self._is_unread, self._changes))
        return NarrowVerdict(name, reason, tuple(sorted(best)), roles, unread)

    def give_up(self, reason: str) -> Verdict:
        return self._verdict("inconclusive", reason)

    def outlook(self, load: Load) -> Outlook:
        if not self._subsets.commit.failures:
            return Outlook(f"{len(self._changes):,} hunks; reproducing the failure")
        best = self._best()
        files = len({self._changes[hunk].path for hunk in best})
        return Outlook(f"smallest failing set: hunks {len(best):,}, files {files:,}")
