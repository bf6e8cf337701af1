"""The strategy of `start`: a Bayesian search for the commit that changed the failure rate.

It builds or runs whatever gives the most information per second; docs/statistics.md explains the
model. `SearchState` holds the evidence, `conclude` decides when to stop, and this module chooses
what to build and run until then. Commits are numbered as in `Graph`.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bisector.errors import UntestableEnd
from bisector.model.events import Build, Run, Trial
from bisector.model.findings import Conclusion
from bisector.model.pins import short
from bisector.model.reading import Jump
from bisector.model.signature import Signature, describe_failure, unreported_match
from bisector.model.variant import Variant
from bisector.strategy.controls.claim import Alike, Claim, Differ
from bisector.strategy.observed.build_options import unequal_options
from bisector.strategy.observed.results import hidden_by_retries
from bisector.strategy.protocol import Load, Outlook, Plan
from bisector.strategy.search.episodes import check_persistence, earlier_episode
from bisector.strategy.search.gaps import spread
from bisector.strategy.search.graph import Graph
from bisector.strategy.search.other_failures import OtherFailure, other_failures, trace
from bisector.strategy.search.state import SearchState
from bisector.strategy.search.stopping import (
    UNEVEN,
    CommitsToTest,
    Decision,
    Exclusion,
    Finished,
    SearchVerdict,
    conclude,
)
from bisector.strategy.stats.bounds import SMALLEST_RATE, clean_runs_needed
from bisector.strategy.stats.determinism import Determinism
from bisector.strategy.stats.rates import IS_STICKY, IS_UNEVEN, Tally, grid_for

Side = Literal["fails", "passes", "unbuildable", "untestable"]

_LIKELY = 0.8
"""The progress display names a commit as the likely culprit once it has failed, and its probability
has reached this value."""
_UNTRIED = Tally()
_WELL_MEASURED = 80
"""A build is not run again once it has this many passes and this many failures. Its failure rate is
then known to about a tenth (1/sqrt(80)), and more runs add little."""
_FAILURES_TO_LEARN = 6
"""Once some failure has been judged not to be the bug, the bad end must fail this many times. That
shows whether the bug's failing cases vary from run to run."""


@dataclass(frozen=True)
class Stretch:
    """Commits that were never built, and are presumed untestable because the commits on both sides
    of them are untestable for the same reason."""

    first: str
    last: str
    commits: int
    reason: str
    unbuildable: bool


@dataclass(frozen=True)
class Mix:
    """The result of testing the older of two neighbouring toolkits with the newer one's ptxas."""

    point: str
    is_like_newer: bool | None
    """True if it behaves like the newer toolkit, so ptxas is to blame. None if untestable."""


@dataclass(frozen=True)
class SearchConclusion(Conclusion):
    verdict: SearchVerdict
    commit: str | None = None
    candidates: tuple[str, ...] = ()
    """For the verdict `range`, every commit that could be the first to fail."""
    confidence: float | None = None
    witnesses: tuple[str, ...] = ()
    """The tested commits on which the verdict rests."""
    suspect: str | None = None
    """The likeliest commit so far, even if it is unproven."""
    positions: dict[str, int] = field(default_factory=dict)
    """The position of each tested commit among the `size` searched commits, oldest first."""
    size: int = 0
    sides: dict[str, Side] = field(default_factory=dict)
    """What was found at each commit that was tested."""
    inferred: tuple[Stretch, ...] = ()
    set_aside: int = 0
    """How many commits were excluded because they have an earlier occurrence of the bug."""
    jump: Jump | None = None
    sticky: bool = False
    """True if runs tended to repeat the outcome of the run before."""
    uneven: bool = False
    """True if the failure rate differed between builds on the same side of the culprit."""
    stale: bool = False
    """Only in evidence from earlier releases: clean builds contradicted the incremental ones."""
    signature: Signature | None = None
    other_failures: tuple[OtherFailure, ...] = ()
    promise: Determinism | None = None
    mix: Mix | None = None


class Search:
    def __init__(
        self,
        graph: Graph,
        *,
        confidence: float = 0.99,
        changes: dict[str, list[str]] | None = None,
        skipped: frozenset[str] = frozenset(),
        matched: bool = False,
        min_rate: float = SMALLEST_RATE,
        build_cost: float | None = None,
    ) -> None:
        """`changes` has the files that each commit changes. `build_cost` is the cost of one build,
        counted in runs; without it, builds and runs are timed."""
        self.graph, self.confidence = graph, confidence
        self.state = SearchState(graph, changes or {}, skipped, matched)
        self.state.tally_on(grid_for(min_rate))
        self._min_rate, self._build_cost = min_rate, build_cost
        self._build_seconds: list[float] = []
        self._run_seconds = self._runs = 0.0
        self._deaths: list[str] = []
        """How each run of the bad end died that was put down to the machine and tried again."""
        self._batch: list[int] = []
        """Further runs that were chosen in advance, to save recomputing the posterior for each."""

    def tell(self, event: Build | Run) -> None:
        commit = self._commit(event.variant)
        if isinstance(event, Build):
            self._build_seconds.append(event.seconds)
        if event.variant != self._variant(commit):
            return
        self.state.add_reads(event)
        if isinstance(event, Build):
            self.state.add_build(commit, event)
            return
        self._run_seconds += event.seconds
        self._runs += 1
        if event.died and commit == self.graph.bad:
            self._deaths.append(event.died)
        self.state.add_kernels(commit, event)
        self.state.add_run(commit, event.reading)
        tally = self.state.tallies.get(commit)
        if tally is None or (event.reading.failed and tally.runs <= 8):
            self._batch.clear()

    def ask(self, load: Load) -> Plan | SearchConclusion:
        if load.building or load.jobs > 1 or not self._batch:
            step = self._decision()
            if isinstance(step, Exclusion):
                self.state.exclude(step.commits)
                return self.ask(load)
            if isinstance(step, Finished):
                if self.state.drop_the_hint() or self._revises_signature(step):
                    return self.ask(load)
                if objection := self._objection(step):
                    return self._conclusion(Finished(SearchVerdict.INCONCLUSIVE, reason=objection))
                need = self._follow_up(step)
                return self._meet(need, load) if need else self._conclusion(step)
            return self._meet(step, load) if step else self._explore(load)
        return self._plan(load, [], [self._batch.pop() for _ in self._batch[: load.free_run_slots]])

    def _decision(self) -> Decision:
        return self._ends() or earlier_episode(self.state) or conclude(self.state, self.confidence)

    def _follow_up(self, answer: Finished) -> CommitsToTest | None:
        return trace(self.state, answer, self.confidence) or check_persistence(self.state, answer)

    def _objection(self, answer: Finished) -> str:
        """A reason to distrust the answer even though the runs support it, or "" if there is
        none."""
        state, bug = self.state, self.state.signature
        if answer.verdict == SearchVerdict.NOT_REPRODUCED:
            readings = state.readings.get(self.graph.bad, ())
            return unreported_match(readings) or hidden_by_retries(self._deaths)
        if answer.verdict == SearchVerdict.INCONCLUSIVE or bug is None:
            return ""
        tested = [commit for commit in answer.witnesses if commit in state.tallies]
        if all(state.tallies[commit].failures for commit in tested):
            if bug.example.lacks_required:
                return "no commit was seen to print what --require asks for; check the pattern"
            if bug.is_tentative and all(alarm.went_on for alarm in bug.example.alarms):
                return (
                    f"the only failure is {describe_failure(bug.example)} that every commit "
                    "prints; if that is the bug, name it with --fail-pattern"
                )
            return ""
        first, *others = map(state.builds.get, tested)
        return next(filter(None, (unequal_options(first, other) for other in others)), "")

    def give_up(self, reason: str) -> SearchConclusion:
        self.state.drop_the_hint()
        return self._conclusion(Finished(SearchVerdict.INCONCLUSIVE, reason=reason))

    @property
    def compared(self) -> list[Variant]:
        graph = self.graph
        return [
            self._variant(graph.bad),
            self._variant(graph.root if graph.good is None else graph.good),
        ]

    def claim(self, conclusion: SearchConclusion) -> Claim:
        index, tallies, judge = self.graph.index, self.state.tallies, self.state.judge
        witnesses = [index[name] for name in conclusion.witnesses if index[name] in tallies]
        sides = {conclusion.sides[self.graph.commits[commit]]: commit for commit in witnesses}
        if len(sides) == 2 and conclusion.verdict != SearchVerdict.INCONCLUSIVE:
            return Differ(self._variant(sides["fails"]), self._variant(sides["passes"]), judge)
        if len(tallies) < 2 and conclusion.verdict != SearchVerdict.NOT_REPRODUCED:
            return None
        return Alike(self._variant(next(iter(witnesses), self.graph.bad)), judge)

    def _commit(self, variant: Variant) -> int:
        return self.graph.index[variant.source]

    def _variant(self, commit: int) -> Variant:
        return Variant(self.graph.commits[commit])

    def _revises_signature(self, answer: Finished) -> bool:
        """Revise the bug's signature in the light of the answer; returns True if it changed.

        A similar failure that directly precedes the bug, with no passing commit between, is taken
        to be the same bug.
        """
        state, graph = self.state, self.graph
        if answer.verdict in (SearchVerdict.REGRESSION, SearchVerdict.FIX):
            return state.demand_proof(answer.witnesses)
        if answer.verdict != SearchVerdict.RANGE:
            return False
        failing = {commit for commit, tally in state.tallies.items() if tally.failures}
        hidden = [c for c in state.blocked if c in answer.candidates or c in answer.witnesses]
        touching = [
            commit
            for commit in hidden
            if failing.intersection(graph.parents[commit])
            or any(commit in graph.parents[child] for child in failing)
        ]
        apart = state.blocked.keys() - {*hidden, graph.good, graph.root}
        if not state.widen(touching):
            return False
        episodes = np.zeros(graph.size, bool)
        episodes[[c for c in apart if state.tallies.get(c, _UNTRIED).failures]] = True
        state.exclude(episodes)
        return True

    def _ends(self) -> Finished | CommitsToTest | None:
        """Test the two ends first: no other build is worth making until the bad end has failed."""
        graph, state = self.graph, self.state
        old = graph.root if graph.good is None else graph.good
        bad = state.tallies.get(graph.bad, _UNTRIED)
        enough = self._runs_to_reproduce()
        if state.has_other_failures and 0 < bad.failures < _FAILURES_TO_LEARN and bad.runs < enough:
            return CommitsToTest((graph.bad,))
        if graph.good_side[old] and old in state.blocked:
            state.widen([old])
        for end, flag in ((graph.bad, "--bad"), (old, "--good")):
            if end in state.blocked and (end == graph.bad or graph.good_side[end]):
                raise UntestableEnd(flag, short(graph.commits[end]), state.blocked[end].reason)
        wanted = (old,) if state.can_test(old) and self._needs_old_end() else ()
        if bad.failures:
            if wanted and old not in state.tallies:
                return CommitsToTest(wanted)
            is_tentative = state.signature and state.signature.is_tentative
            return CommitsToTest((graph.bad,)) if is_tentative and bad.runs < enough else None
        if bad.has_run(enough):
            return Finished(
                SearchVerdict.NOT_REPRODUCED, witnesses=(graph.bad,), confidence=self.confidence
            )
        return CommitsToTest((graph.bad, *wanted))

    def _runs_to_reproduce(self) -> int:
        return clean_runs_needed(self._min_rate, self.confidence)

    def _needs_old_end(self) -> bool:
        return True

    def _meet(self, need: CommitsToTest, load: Load) -> Plan | SearchConclusion:
        """Plan the builds and runs that a stopping rule has asked for."""
        state, bad = self.state, self.graph.bad
        builds = [commit for commit in need.commits if commit not in state.built]
        runs = [commit for commit in need.commits if commit in state.built]
        if not state.tallies.get(bad, _UNTRIED).failures:
            runs = [bad] if bad in runs else []
        elif runs and not builds and all(map(self._is_well_measured, runs)):
            return self._nothing_to_learn(load)
        if state.grid.is_certain:
            runs = []
        runs.sort(key=lambda commit: state.tallies.get(commit, _UNTRIED).runs)
        if load.jobs == 1:
            return self._plan(load, [] if runs else builds, runs[:1] * load.free_run_slots)
        if need.gaps and len(builds) == 1 and builds[0] == need.gaps[0].cut(0.5):
            builds = []  # `_speculate` will split this gap among all the jobs instead.
        builds += self._speculate(load, load.jobs - len(builds), need, hold=bool(runs))
        if state.grid.is_certain and state.posterior.leader == state.cells.of[-1]:
            # Every commit seems to fail. Keep the builds under way, since they will test that.
            builds += map(self._commit, load.building)
        return self._plan(load, builds, runs[:1] * load.free_run_slots)

    def _explore(self, load: Load) -> Plan | SearchConclusion:
        """Plan the build or run that gives the most information about the culprit for its cost."""
        state = self.state
        built = [commit for commit in state.built if not self._is_well_measured(commit)]
        commits = built + self._worth_building()
        if not commits:
            return self._nothing_to_learn(load)
        untried = Tally(grid=state.grid)
        tallies = [state.tallies.get(commit, untried) for commit in commits]
        bits, runs = state.posterior.information(commits, tallies)
        # If the failure rate varies from build to build, no number of runs may find a culprit. So
        # give up once further runs would tell little.
        is_uneven = state.posterior.regimes()[IS_UNEVEN].sum() > 0.95
        if bits.max() < (0.02 if is_uneven else 1e-4) * state.posterior.entropy():
            return Plan(load.building) if load.running else self._nothing_to_learn(load)
        runs[len(built) :] += self._runs_per_build()
        scores = (bits if state.grid.is_certain else bits / runs).max(1)
        best = int(np.argmax(scores))
        if load.jobs == 1 and (load.building or best >= len(built)):
            under_way = [self._commit(variant) for variant in load.building]
            return self._plan(load, under_way or [commits[best]], [])
        if load.jobs == 1:
            self._batch = [commits[best]] * (tallies[best].runs // 6)
            return self._plan(load, [], [commits[best]] * load.free_run_slots)

        hold = bool(built and bits[: len(built), 0].max() > 0.1)
        builds = self._speculate(load, load.jobs, None, hold=hold)
        if best >= len(built) and not builds:
            builds = [commits[best]]
        # The GPU is idle while builds are awaited, so a less informative run is still worth it.
        if built and scores[: len(built)].max() > scores[best] / 4:
            chosen = commits[int(np.argmax(scores[: len(built)]))]
            return self._plan(load, builds, [chosen] * load.free_run_slots)
        return self._plan(load, builds, [])

    def _nothing_to_learn(self, load: Load) -> Plan | SearchConclusion:
        """Give up, unless only the hint from the kernels made further work seem useless."""
        return self.ask(load) if self.state.drop_the_hint() else self._conclusion(UNEVEN)

    def _plan(self, load: Load, builds: list[int], runs: list[int]) -> Plan:
        variants = tuple(dict.fromkeys(map(self._variant, builds)))[: load.jobs]
        return Plan(variants, tuple(Trial(self._variant(commit)) for commit in runs))

    def _worth_building(self) -> list[int]:
        state, graph = self.state, self.graph
        gaps = sorted(state.gaps, key=state.mass_of, reverse=True)[:3]
        commits = [gap.cut(fraction) for gap in gaps for fraction in (0.5, 0.35, 0.65)]
        suspect = state.cells.likeliest(state.posterior.leader)
        if suspect < graph.size and state.prior[suspect] > self._leading_weight() / 2:
            commits += filter(state.can_test, (suspect, *graph.parents[suspect]))
        return [commit for commit in dict.fromkeys(commits) if commit not in state.built]

    def _leading_weight(self) -> float:
        return float(self.state.cells.weight[self.state.posterior.leader])

    def _speculate(
        self, load: Load, slots: int, need: CommitsToTest | None, *, hold: bool
    ) -> list[int]:
        """Choose builds for the spare jobs. With `hold`, keep the builds that are under way and
        start no new one, because a pending run will soon show where to build."""
        state = self.state
        masses = {gap: state.mass_of(gap) for gap in state.gaps}
        if need and need.gaps:
            total = sum(gap.weight for gap in need.gaps)
            masses = {gap: gap.weight / total for gap in need.gaps}
        under_way = {self._commit(variant) for variant in load.building}
        under_way -= set(need.commits if need and not need.gaps else ())
        return spread(masses, sorted(under_way), 0 if hold else slots)

    def _is_well_measured(self, commit: int) -> bool:
        if self.state.grid.is_certain:
            return True
        tally = self.state.tallies.get(commit, _UNTRIED)
        return min(tally.failures, tally.runs - tally.failures) >= _WELL_MEASURED

    def _runs_per_build(self) -> float:
        timed = self._seconds_per_build() / max(self._seconds_per_run(), 1e-3)
        return self._build_cost or max(1.0, timed)

    def _seconds_per_build(self) -> float:
        return sum(self._build_seconds) / max(1, len(self._build_seconds))

    def _seconds_per_run(self) -> float:
        return self._run_seconds / max(1, self._runs)

    def outlook(self, load: Load) -> Outlook:
        chances = self.state.posterior.per_hypothesis()
        bad = self.state.tallies.get(self.graph.bad, _UNTRIED)
        suspects = chances[:-1] * ~self._known_untestable()
        suspects /= suspects.sum() or 1
        ranked = np.sort(suspects[suspects > 0])[::-1]
        left = min(len(ranked), int(np.searchsorted(np.cumsum(ranked), self.confidence)) + 1)
        if not bad.failures or not left:
            return Outlook(f"{len(ranked):,} candidates; measuring the ends")
        suspect = int(np.argmax(suspects))
        text = f"{left:,} candidates left"
        text += f", leading suspect {short(self.graph.commits[suspect])} ({suspects[suspect]:.0%})"
        bits = float(-(ranked * np.log2(ranked)).sum())
        runs = self._runs_to_find(bits)
        rounds = math.ceil(bits / math.log2(load.jobs + 1) - 0.2)
        seconds = (
            rounds * self._seconds_per_build() + runs * self._seconds_per_run() / load.run_slots
        )
        is_likely = (
            suspects[suspect] >= _LIKELY and self.state.tallies.get(suspect, _UNTRIED).failures
        )
        likely_commit = short(self.graph.commits[suspect]) if is_likely else None
        return Outlook(text, seconds, likely_commit=likely_commit)

    def _runs_to_find(self, bits: float) -> float:
        """Estimate the runs that remain. In simulation a search sees about 3 failures for each bit
        of uncertainty, and 15 more to confirm the answer."""
        return self.state.runs_for_failures(3 * bits + 15)

    def _known_untestable(self) -> np.typing.NDArray[np.bool_]:
        mask = ~self.state.open
        mask[list(self.state.built)] = False
        return mask

    def _conclusion(self, answer: Finished) -> SearchConclusion:
        state, names = self.state, self.graph.commits
        posterior = state.posterior
        suspect = state.cells.likeliest(posterior.leader)
        confidence = answer.confidence
        if confidence and state.grid.is_certain:
            confidence = self.confidence  # The posterior is 1 only because the results are trusted.
        if answer.verdict == SearchVerdict.INCONCLUSIVE and suspect < len(names):
            confidence = float(posterior.per_hypothesis()[suspect])
        sides: dict[str, Side] = {
            names[commit]: "fails" if state.cells.fails[posterior.leader, i] else "passes"
            for i, commit in enumerate(state.cells.tested)
        }
        for commit, block in state.blocked.items():
            sides[names[commit]] = "unbuildable" if block.unbuildable else "untestable"
        inferred = tuple(
            Stretch(names[found[0]], names[found[-1]], len(found), why.reason, why.unbuildable)
            for why, stretch in state.inferred.items()
            if len(found := np.flatnonzero(stretch))
        )
        regimes = posterior.regimes()
        return SearchConclusion(
            verdict=answer.verdict,
            reason=answer.reason,
            commit=None if answer.commit is None else names[answer.commit],
            candidates=tuple(names[commit] for commit in answer.candidates),
            confidence=confidence,
            witnesses=tuple(names[commit] for commit in answer.witnesses),
            suspect=names[suspect] if suspect < len(names) else None,
            positions={names[c]: c for c in sorted({*state.built, *state.blocked})},
            size=len(names),
            sides=sides,
            inferred=inferred,
            set_aside=int(state.set_aside.sum()),
            jump=state.jump,
            signature=state.signature,
            other_failures=other_failures(state, answer, self.confidence),
            sticky=bool(regimes[IS_STICKY].sum() > 0.95),
            uneven=bool(regimes[IS_UNEVEN].sum() > 0.95),
        )
