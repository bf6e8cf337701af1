"""A search uses the machine code of the launched kernels as a hint, and never as proof."""

import random
from dataclasses import replace

import pytest

from benchmarks.machine_code import WorldWithKernels
from benchmarks.simulation import FlakyWorld, simulate
from bisector.model.kernels import Kernel
from bisector.strategy.search.search import Search
from tests.helpers.histories import straight

CULPRIT = 77


def rate_of(commit):
    return 0.3 * (int(commit) >= CULPRIT)


def search(world):
    strategy = Search(straight(129, True))
    return strategy, simulate(strategy, world)


def test_a_search_needs_fewer_runs_if_only_the_culprit_changes_the_kernel():
    runs = {}
    for changes in ((), (CULPRIT,)):
        worlds = (WorldWithKernels(rate_of, random.Random(seed), changes) for seed in range(5))
        results = [search(world)[1] for world in worlds]
        assert {result.conclusion.commit for result in results} == {str(CULPRIT)}
        runs[changes] = sum(result.runs for result in results)
    assert runs[(CULPRIT,)] < 0.7 * runs[()]


@pytest.mark.parametrize("distance", [-40, -1, 1, 2, 40])
def test_a_commit_that_changes_the_kernel_is_not_blamed_for_host_code(distance):
    world = WorldWithKernels(rate_of, random.Random(distance), [CULPRIT + distance])
    assert search(world)[1].conclusion.commit == str(CULPRIT)


class Autotuned(FlakyWorld):
    """A run fails exactly when it happens to choose the faulty one of two kernels."""

    def run(self, trial):
        run = super().run(trial)
        return replace(run, kernels=(Kernel("k", 1, run.reading.outcome),))


def test_machine_code_that_follows_the_outcome_of_a_run_moves_no_weight():
    strategy, result = search(Autotuned(rate_of, random.Random(0)))
    assert result.conclusion.commit == str(CULPRIT)
    assert set(strategy.state.prior[1:-1]) == {1}
