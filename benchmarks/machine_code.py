"""What a search saves by knowing which commits launch the same machine code."""

import argparse
import random
from bisect import bisect_right
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import mean

from tabulate import tabulate

from benchmarks.search import COMMITS, GRAPH
from benchmarks.simulation import FlakyWorld, simulate
from bisector.model.events import Run
from bisector.model.kernels import Kernel
from bisector.strategy.protocol import Load
from bisector.strategy.search.search import Search

RATES = [(0, 0.2), (0.1, 0.5)]
CULPRITS = [("kernel", 0), ("kernel", 8), ("host", 1), ("host", 8)]
"""What the culprit changes, and how many other commits change the kernel."""


class WorldWithKernels(FlakyWorld):
    """Each run launches one kernel, whose machine code changes at the commits in `changes`."""

    def __init__(self, rate_of, chance, changes):
        super().__init__(rate_of, chance)
        self.changes = sorted(changes)

    def run(self, trial):
        version = bisect_right(self.changes, int(trial.variant.source))
        return replace(super().run(trial), kernels=(Kernel("k", 1, f"version {version}"),))


class WatchedSearch(Search):
    """Notes after how many runs the progress display first shows each commit as the likely one."""

    def __init__(self, graph):
        super().__init__(graph)
        self.runs, self.shown_after = 0, {}

    def tell(self, event):
        super().tell(event)
        self.runs += isinstance(event, Run)
        self.shown_after.setdefault(self.outlook(Load()).likely_commit, self.runs)


def search_once(rates, place, others, seed, *, sees_kernels):
    chance = random.Random(f"{seed} {rates}")
    culprit, *changes = chance.sample(range(1, COMMITS + 1), 1 + others)
    changes += [culprit] * (place == "kernel")
    world = WorldWithKernels(
        lambda commit: rates[int(commit) >= culprit], chance, changes if sees_kernels else []
    )
    result = simulate(search := WatchedSearch(GRAPH), world)
    is_wrong = result.conclusion.commit not in (None, str(culprit))
    shown_after = search.shown_after.get(str(culprit), result.runs)
    return is_wrong, shown_after, result.runs, result.builds, result.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=200)
    seeds, rows = range(parser.parse_args().searches), []
    with ProcessPoolExecutor() as pool:
        for rates, (place, others) in product(RATES, [(None, 0), *CULPRITS]):
            once = partial(search_once, rates, place, others, sees_kernels=bool(place))
            wrong, *costs = zip(*pool.map(once, seeds, chunksize=10), strict=True)
            rows.append([rates, place or "no kernels seen", others, sum(wrong), *map(mean, costs)])
    titles = [
        "Rates",
        "Culprit",
        "Other changes",
        "Wrong",
        "Runs until shown",
        "Runs",
        "Builds",
        "Seconds",
    ]
    print(tabulate(rows, titles, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
