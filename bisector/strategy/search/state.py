"""What a search has measured at each commit, and what follows for the commits in between."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bisector.model.events import Build, Run
from bisector.model.reading import Jump, Reading, ways_of_failing
from bisector.model.signature import Signature, failure_ids
from bisector.strategy.observed.reads import Reads
from bisector.strategy.search.gaps import Gap
from bisector.strategy.search.graph import Graph, Mask
from bisector.strategy.search.machine_code import MachineCode
from bisector.strategy.search.posterior import Cells, Posterior
from bisector.strategy.stats.bounds import is_hopeless
from bisector.strategy.stats.rates import CERTAIN, Floats, Grid, Tally, grid_for

_UNREAD_WEIGHT = 0.01
"""The prior weight of a commit that changes no file that a build or run has read. It is not 0,
since the builds of other commits may read more files."""
_FIX_WEIGHT = 0.2
"""The prior weight of a commit on the good end's branch. With the ends on two branches, a
regression on the bad one is likelier than a fix on the good one."""


@dataclass(frozen=True)
class BlockReason:
    """Why a commit cannot be tested."""

    reason: str
    unbuildable: bool


class SearchState:
    """The evidence of a search. What follows from it is computed on demand, and cached."""

    def __init__(
        self, graph: Graph, changes: dict[str, list[str]], skipped: frozenset[str], matched: bool
    ) -> None:
        self.graph, self.grid = graph, grid_for()
        self.built: set[int] = set()
        self.builds: dict[int, Build] = {}
        self.blocked: dict[int, BlockReason] = {}
        self.tallies: dict[int, Tally] = {}
        self.jump: Jump | None = None
        self.skipped = np.zeros(graph.size, bool)
        self.skipped[[graph.index[commit] for commit in skipped & graph.index.keys()]] = True
        self.set_aside = np.zeros(graph.size, bool)
        """The commits that are excluded because they have a separate occurrence of the bug."""
        self._changes = {graph.index[c]: paths for c, paths in changes.items() if c in graph.index}
        self._reads, self._machine_code = Reads(), MachineCode(graph)
        self.readings: dict[int, list[Reading]] = {}
        """Every run of each commit, before it is compared with the bug's signature."""
        self.learnt: Signature | None = None
        """The bug's signature as the bad end shows it."""
        self.signature: Signature | None = None
        """The signature in use: `learnt`, revised by the runs of the commits near the culprit."""
        self.has_other_failures = False
        """True if some run's outcome was changed because it did not match the signature."""
        self._matched = matched
        self._akin: list[list[Reading]] = []
        self._proof: set[str] = set()
        self._sifted: defaultdict[int, list[Reading]] = defaultdict(list)
        self._untestable_in_a_row: defaultdict[int, int] = defaultdict(int)

    def add_build(self, commit: int, build: Build) -> None:
        if build.error:
            self.blocked[commit] = BlockReason(build.error.signature, build.is_unbuildable)
        else:
            self.built.add(commit)
            self.builds[commit] = build
        self._invalidate("inferred", "open", "gaps")

    def add_reads(self, event: Build | Run) -> None:
        if self._reads.add(event):
            self._forget_the_prior()

    def add_kernels(self, commit: int, run: Run) -> None:
        if self._machine_code.add(commit, run):
            self._forget_the_prior()

    def drop_the_hint(self) -> bool:
        """Stop suspecting a commit more because it may have changed a kernel.

        Returns True if that changes the probabilities, so that the search must decide again.
        """
        if was_in_use := self._machine_code.drop():
            self._forget_the_prior()
        return was_in_use

    def add_run(self, commit: int, reading: Reading) -> None:
        if self.set_aside[commit]:
            return
        if reading.certain and not self.grid.is_certain:
            self.tally_on(CERTAIN)
        self.readings.setdefault(commit, []).append(reading)
        self._count(commit, reading)
        may_change_signature = reading.failed or reading.is_provisional or self._has_normal_alarms
        if may_change_signature and commit in (self.graph.good, self.graph.bad):
            self._learn()

    @property
    def _has_normal_alarms(self) -> bool:
        return bool(self.signature and self.signature.normal_alarms)

    def _count(self, commit: int, raw: Reading) -> None:
        if commit in self.blocked:
            return
        reading = self.signature.sift(raw) if self.signature else raw
        self.has_other_failures |= reading is not raw and not raw.is_provisional
        if reading.outcome == "untestable":
            self._untestable_in_a_row[commit] += 1
            may_yet_give_result = bool(self._sifted[commit]) or (
                reading.unverified and not self.signature
            )
            if raw.certain or is_hopeless(self._untestable_in_a_row[commit], may_yet_give_result):
                self._uncount({commit})
                self.blocked[commit] = BlockReason(reading.reason, unbuildable=False)
            return
        self._untestable_in_a_row[commit] = 0
        self._sifted[commit].append(reading)
        if commit not in self.tallies:
            self.tallies[commit] = Tally(grid=self.grid)
            self._invalidate("cells", "gaps")
        self.tallies[commit].add(self._shows_the_bug(reading))
        if reading.count and not self.jump and commit in (self.graph.good, self.graph.bad):
            self._look_for_jump()
        self._invalidate("posterior")

    def _learn(self) -> None:
        """Derive the signature again from the ends' runs. If it has changed, judge every run
        again."""
        ends = (self.graph.bad, self.graph.good)
        bad, good = ([] if end is None else self.readings.get(end, []) for end in ends)
        signature = self.learnt = Signature.learn(bad, good, matched=self._matched)
        for readings in self._akin:
            signature = signature and signature.widened(readings)
        if signature and (proof := sorted(self._proof.intersection(signature.proof))):
            signature = replace(signature, proof=tuple(proof))
        if signature == self.signature:
            return
        self.signature, self.jump, self.has_other_failures = signature, None, False
        self._uncount(set(self.readings))
        self.built.update(self.readings)
        for commit, readings in self.readings.items():
            for reading in readings:
                self._count(commit, reading)

    def widen(self, commits: list[int]) -> bool:
        """Find the first of `commits` with failures that resemble the bug, and count those as the
        bug from now on. Returns True if there was one."""
        for commit in commits:
            akin = [r for r in self.readings.get(commit, ()) if self._is_akin(r)]
            if akin and akin not in self._akin:
                self._akin.append(akin)
                self._learn()
                return True
        return False

    def _is_akin(self, reading: Reading) -> bool:
        return self.signature is not None and self.signature.relation(reading) == "akin"

    def demand_proof(self, witnesses: tuple[int, ...]) -> bool:
        """Require that a test case which fails next to the culprit passes on its other side.

        This matters if the bug fails several test cases, since a pass of a different case proves
        nothing. Returns True if the signature became stricter.
        """
        if not self.signature or self.signature.roams:
            return False
        runs = [reading for commit in witnesses for reading in self._sifted[commit]]
        failing = set().union(*(failure_ids(reading) for reading in runs if reading.failed))
        proof = tuple(name for name in self.signature.proof if name in failing)
        stricter = replace(self.signature, proof=proof)
        passes = (reading for reading in runs if not reading.failed and not reading.unverified)
        if proof in ((), self.signature.proof) or "unseen" not in map(stricter.relation, passes):
            return False
        self._proof = set(proof)
        self._learn()
        return True

    def forget(self, commits: set[int]) -> None:
        self._uncount(commits)
        for commit in commits:
            self.readings.pop(commit, None)

    def _uncount(self, commits: set[int]) -> None:
        self.built -= commits
        for commit in commits:
            for table in (self.blocked, self.tallies, self._sifted, self._untestable_in_a_row):
                table.pop(commit, None)
        self._invalidate("inferred", "prior", "open", "cells", "gaps", "posterior")

    def exclude(self, commits: Mask) -> None:
        """Exclude commits from the search, because they have a separate occurrence of the bug."""
        self.set_aside |= commits
        self.forget(set(np.flatnonzero(commits).tolist()))

    def _forget_the_prior(self) -> None:
        self._invalidate("prior", "cells", "posterior", "gaps")

    def _invalidate(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _shows_the_bug(self, reading: Reading) -> bool:
        return self.jump.shows_in(reading) if self.jump else reading.failed

    def judge(self, raw: Reading) -> bool | None:
        """True if the run shows the bug, False if it does not, and None if it gives no evidence."""
        reading = self.signature.sift(raw) if self.signature else raw
        return None if reading.outcome == "untestable" else self._shows_the_bug(reading)

    def _look_for_jump(self) -> None:
        good, bad = self.graph.good, self.graph.bad
        if good is not None and (jump := self.jump_between(good, bad)):
            self.jump = jump
            self.tally_on(self.grid)

    def tally_on(self, grid: Grid) -> None:
        """Count every run again, on another grid of failure rates."""
        self.grid = grid
        for commit in self.tallies:
            self.tallies[commit] = Tally(map(self._shows_the_bug, self._sifted[commit]), grid)
        self._invalidate("posterior")

    def ways_of_failing(self, commit: int) -> set[str]:
        return ways_of_failing(self._sifted[commit])

    def runs_fewer_tests(self, passing: int, failing: int) -> bool:
        """True if the passing commit runs fewer tests than the failing one. Where a harness only
        counts its passes, that is the only sign that the failing test was removed."""
        passes = [r for r in self._sifted[passing] if not r.names_passes and r.tests is not None]
        before = min((r.tests or 0 for r in self._sifted[failing]), default=0)
        return bool(passes) and all((r.tests or 0) < before for r in passes)

    def jump_between(self, lower: int, higher: int) -> Jump | None:
        """Find a count of wrong values or hazards that is clearly larger at `higher`. The medians
        must differ fourfold, and the quartiles must be well apart."""
        for signal in ("wrong_values", "hazards"):
            low, high = (
                [n for r in self._sifted[end] if r.failed and (n := getattr(r, signal)) is not None]
                for end in (lower, higher)
            )
            if min(len(low), len(high)) < 6:
                continue
            lows, highs = statistics.quantiles(low), statistics.quantiles(high)
            if highs[1] >= 4 * max(lows[1], 0.5) and highs[0] > 1.5 * lows[2]:
                return Jump(signal, math.sqrt(max(lows[2], 0.25) * highs[0]))
        return None

    @cached_property
    def prior(self) -> Floats:
        """The prior weight of each hypothesis; `Graph.fails_if` says how they are numbered."""
        graph = self.graph
        weights = np.ones(graph.size)
        for commit, paths in self._changes.items():
            inputs = sum(map(self._reads.may_include, paths))
            weights[commit] = min(math.sqrt(inputs), 8) or _UNREAD_WEIGHT
        weights[graph.good_side] *= _FIX_WEIGHT
        weights[graph.boundary | self.set_aside] = 0
        weights = self._machine_code.reweigh(weights)
        always_failed = 0.3 if graph.good is None else 0.05
        return np.append(weights, always_failed * weights.sum() or 1.0)

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.graph, self.prior, list(self.tallies))

    @cached_property
    def posterior(self) -> Posterior:
        tallies = [self.tallies[commit] for commit in self.cells.tested]
        return Posterior(self.cells, tallies, self.grid)

    @cached_property
    def inferred(self) -> dict[BlockReason, Mask]:
        """The untested commits that lie between two which are untestable for the same reason."""
        measured = sorted(self.built | self.blocked.keys())
        before = {commit: self.graph.ancestors(commit) for commit in measured}
        stretches: dict[BlockReason, Mask] = {}
        for first, block in self.blocked.items():
            later = [commit for commit in measured if commit != first and before[commit][first]]
            unlike = [commit for commit in later if self.blocked.get(commit) != block]
            lasts = [c for c in later if not any(before[c][other] for other in unlike)]
            if lasts:
                between = self.graph.descendants(first) & np.any([before[c] for c in lasts], 0)
                between[measured] = False
                stretches[block] = stretches.get(block, False) | between
        return stretches

    @cached_property
    def open(self) -> Mask:
        """The commits that are still worth a build."""
        closed: Mask = self.skipped | self.set_aside | self.graph.boundary
        for stretch in self.inferred.values():
            closed = closed | stretch
        closed[[*self.built, *self.blocked]] = True
        return ~closed

    @cached_property
    def gaps(self) -> list[Gap]:
        return self.gaps_among(self.open)

    def gaps_among(self, mask: Mask) -> list[Gap]:
        """The commits in `mask`, grouped so that no measured commit separates a group."""
        commits = np.flatnonzero(mask)
        fences = np.searchsorted(sorted(self.built | self.blocked.keys()), commits)
        keys = self.cells.of[commits] * (self.graph.size + 1) + fences
        order = np.argsort(keys, kind="stable")
        groups = np.split(commits[order], np.flatnonzero(np.diff(keys[order])) + 1)
        return [Gap(g, self.prior[g], int(self.cells.of[g[0]])) for g in groups if len(g)]

    def mass_of(self, gap: Gap) -> float:
        """The probability that the culprit is in the gap."""
        return float(self.posterior.mass[gap.cell] * gap.weight / self.cells.weight[gap.cell])

    def runs_for_failures(self, count: float) -> float:
        """How many runs the bad end is expected to need in order to fail `count` times."""
        bad = self.tallies[self.graph.bad]
        return count * bad.runs / bad.failures

    def later_changes(self, commit: int, later: list[int]) -> list[list[int]]:
        """For each input that the commit changes, the later commits that change it too."""
        paths = set(self._changes.get(commit, ()))
        read = set(filter(self._reads.may_include, paths))
        by_path: dict[str, list[int]] = {path: [] for path in read or paths}
        for other in later:
            for path in by_path.keys() & self._changes.get(other, ()):
                by_path[path].append(other)
        return list(by_path.values())

    def can_test(self, commit: int) -> bool:
        return not (commit in self.blocked or self.skipped[commit] or self.set_aside[commit])
