"""A search uses the machine code of the launched kernels as a hint, and never as proof."""

import random
from dataclasses import replace

import pytest

from benchmarks.machine_code import WatchedSearch, WorldWithKernels
from benchmarks.simulation import simulate
from bisector.model.events import Run
from bisector.model.kernels import Kernel
from bisector.model.reading import Reading
from bisector.model.variant import Variant
from bisector.strategy.protocol import Load
from tests.helpers.histories import straight

CULPRIT = 77


def rate_of(commit):
    return 0.3 * (int(commit) >= CULPRIT)


def search(world):
    strategy = WatchedSearch(straight(129, True))
    return strategy, simulate(strategy, world)


def test_the_culprit_is_shown_sooner_if_only_it_changes_the_kernel():
    runs = {}
    for changes in ((), (CULPRIT,)):
        worlds = (WorldWithKernels(rate_of, random.Random(seed), changes) for seed in range(5))
        runs[changes] = sum(search(world)[0].shown_after[str(CULPRIT)] for world in worlds)
    assert runs[(CULPRIT,)] < 0.7 * runs[()]


def test_the_verdict_is_as_sure_without_the_kernels():
    events, world = [], WorldWithKernels(rate_of, random.Random(0), [CULPRIT])
    hinted = simulate(WatchedSearch(straight(129, True)), world, history=events).conclusion
    unhinted = WatchedSearch(straight(129, True))
    for event in events:
        unhinted.tell(replace(event, kernels=()) if isinstance(event, Run) else event)
    assert unhinted.ask(Load()) == hinted and hinted.commit == str(CULPRIT)


@pytest.mark.parametrize("distance", [-40, -1, 1, 2, 40])
def test_a_commit_that_changes_the_kernel_is_not_blamed_for_host_code(distance):
    world = WorldWithKernels(rate_of, random.Random(distance), [CULPRIT + distance])
    assert search(world)[1].conclusion.commit == str(CULPRIT)


def test_machine_code_that_follows_the_outcome_of_a_run_moves_no_weight():
    strategy = WatchedSearch(straight(129, True))
    for commit, outcomes in ((0, "pass"), (128, "fail"), (100, "pass fail")):
        for outcome in outcomes.split():
            kernels = (Kernel("k", 1, code=outcome),)
            strategy.tell(Run(Variant(str(commit)), Reading(outcome), kernels=kernels))
    assert set(strategy.state.prior[1:-1]) == {1}
