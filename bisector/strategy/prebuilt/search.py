"""The strategy of `start --prebuilt`: searches among the artifacts, and then from source."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bisector.errors import Mistake, UntestableEnd
from bisector.model.artifacts import Agreement, ArtifactUse
from bisector.model.events import Build, Run, Trial
from bisector.strategy.prebuilt.among_artifacts import AmongArtifacts
from bisector.strategy.prebuilt.availability import Availability
from bisector.strategy.prebuilt.gap import (
    ConclusionWithArtifacts,
    GapFirst,
    SourceHistory,
    with_artifacts,
)
from bisector.strategy.prebuilt.procedure import (
    IGNORED,
    Guard,
    Procedure,
    Steps,
    artifact_of,
    ignore_the_artifacts,
)
from bisector.strategy.prebuilt.subranges import (
    MakeSearch,
    between,
    ends_of,
    placed_in,
    shows_a_change,
)
from bisector.strategy.protocol import Plan
from bisector.strategy.releases import evenly_spaced
from bisector.strategy.search.episodes import check_persistence
from bisector.strategy.search.graph import Graph
from bisector.strategy.search.search import SearchConclusion
from bisector.strategy.search.state import SearchState
from bisector.strategy.search.stopping import Finished
from bisector.strategy.stats.bounds import UNTESTABLE_STREAK

_MOST_SECOND_TRIES = 32
_FAILURES_TO_MISS = 16
"""An artifact is free of the bug after as many clean runs as should have given 16 failures."""


class SearchWithArtifacts(Procedure[SearchConclusion]):
    def __init__(
        self,
        graph: Graph,
        make_search: MakeSearch,
        source: SourceHistory,
        guard: Guard,
        *,
        can_build: bool,
        skipped: Collection[str] = (),
        tagged: Collection[str] = (),
    ) -> None:
        """`graph` has every commit, even those that change no file, since any may have an artifact.
        `make_search` makes the search among the artifacts."""
        self._graph, self._make_search, self._source = graph, make_search, source
        self._guard, self._can_build, self._skipped = guard, can_build, skipped
        self._availability = Availability(graph, tagged)
        self._among = self._among_artifacts(graph)
        super().__init__(self._among)

    def tell(self, event: Build | Run) -> None:
        super().tell(event)
        if event.prebuilt:
            self._availability.tell(event)

    def _procedure(self) -> Steps[SearchConclusion]:
        graph, set_aside = self._graph, 0
        while True:
            hint = found = yield from self._search_artifacts(graph)
            if (yield from self._finds_a_missed_artifact(graph, hint)):
                continue
            if self._can_build:
                found = yield from self._search_source(hint)
            elif not shows_a_change(found) and ignore_the_artifacts(self._events):
                found = self.give_up(IGNORED)
            found = self._described(found)
            if (clean := (yield from self._later_clean_artifact(hint, found))) is None:
                return replace(found, set_aside=found.set_aside + set_aside)
            graph = between(self._graph, clean, ends_of(self._graph)[1])
            set_aside = self._graph.size - graph.size

    def _among_artifacts(self, graph: Graph) -> AmongArtifacts:
        self._among = AmongArtifacts(
            graph, self._make_search, self._availability, self._skipped,
            is_final=not self._can_build,
        )  # fmt: skip
        return self._among

    def _search_artifacts(self, graph: Graph) -> Steps[SearchConclusion]:
        """The controls are needed only if the verdict is to rest on the artifacts."""
        if not self._can_build:
            guarded = self._guard(lambda: self._among_artifacts(graph), on_artifacts=True)
            try:
                return (yield from self._follow(guarded, lambda commit: True))
            except UntestableEnd as end:
                raise Mistake(
                    f"the artifact of {end.commit} cannot be tested: {end.reason}. Check what "
                    "--prebuilt fetches, or give --build."
                ) from None
        try:
            return (yield from self._follow(self._among_artifacts(graph), lambda commit: True))
        except Mistake:
            return self._among.give_up("the artifact nearest to an end cannot be tested")

    def _finds_a_missed_artifact(self, graph: Graph, hint: SearchConclusion) -> Steps[bool]:
        """A server may fail for a while. So try again where a miss would widen the answer."""
        availability = self._availability
        is_placed = hint.commit or shows_a_change(hint)
        missed = availability.missed_among(hint.candidates if is_placed else graph.commits)
        bad_end = availability.missed_among([ends_of(graph)[1]])
        for commit in [*bad_end, *evenly_spaced(missed, _MOST_SECOND_TRIES)]:
            while availability.may_try(commit):
                yield Plan((artifact_of(commit),))
            if commit in availability.fetched:
                return True
        return False

    def _search_source(self, hint: SearchConclusion) -> Steps[SearchConclusion]:
        guarded = self._guard(lambda: GapFirst(self._source, hint), on_artifacts=False)
        return (yield from self._follow(guarded, lambda commit: False))

    def _described(self, found: SearchConclusion) -> ConclusionWithArtifacts:
        if isinstance(found, ConclusionWithArtifacts):
            return found
        use = ArtifactUse(Agreement.UNCHECKED, *self._among.ends)
        return with_artifacts(placed_in(self._graph, found), use)

    def give_up(self, reason: str) -> SearchConclusion:
        return self._described(super().give_up(reason))

    def _later_clean_artifact(
        self, hint: SearchConclusion, found: ConclusionWithArtifacts
    ) -> Steps[str | None]:
        """Find an artifact after the culprit that lacks the bug, which must then have come back.

        An ordinary search builds the later commits that change the culprit's files. This fetches
        the first artifact after each of them instead.
        """
        has_searched_everywhere = found.artifacts and found.artifacts.agreement in (
            Agreement.CONTRADICTED,
            Agreement.UNHELPFUL,
        )
        at_bad_end = self._outcomes(self._among.ends[1], hint)
        if has_searched_everywhere or found.measured or not any(at_bad_end):
            return None
        enough = _FAILURES_TO_MISS * len(at_bad_end) / sum(at_bad_end)
        for change in self._later_changes(found):
            later = np.flatnonzero(self._graph.descendants(self._graph.index[change]))
            commits = [name for c in later if (name := self._graph.commits[c]) not in self._skipped]
            commit = yield from self._fetch_first_of(commits)
            if commit and (yield from self._stays_clean(commit, hint, enough)):
                return commit
        return None

    def _later_changes(self, found: SearchConclusion) -> list[str]:
        graph = self._source.graph
        if found.commit not in graph.index:
            return []
        state = SearchState(graph, self._source.changes, frozenset(), matched=False)
        for event in self._events:
            if not event.prebuilt:
                state.add_reads(event)
        need = check_persistence(state, Finished(found.verdict, graph.index[found.commit]))
        return [graph.commits[commit] for commit in reversed(need.commits)] if need else []

    def _fetch_first_of(self, commits: list[str]) -> Steps[str | None]:
        availability = self._availability
        while (commit := availability.first_of(commits)) and commit not in availability.fetched:
            yield Plan((artifact_of(commit),))
        return commit

    def _stays_clean(self, commit: str, hint: SearchConclusion, enough: float) -> Steps[bool]:
        while not any(outcomes := self._outcomes(commit, hint)):
            if len(outcomes) >= enough:
                return True
            if len(self._readings(commit, prebuilt=True)) - len(outcomes) >= UNTESTABLE_STREAK:
                break
            yield Plan((), (Trial(artifact_of(commit)),) * self._load.free_run_slots)
        return False

    def _outcomes(self, commit: str, hint: SearchConclusion) -> list[bool]:
        """For each run of the commit's artifact that gives evidence, whether it shows the bug."""
        readings = self._readings(commit, prebuilt=True)
        return [
            hint.jump.shows_in(reading) if hint.jump else reading.failed
            for reading in (map(hint.signature.sift, readings) if hint.signature else readings)
            if reading.outcome != "untestable"
        ]
