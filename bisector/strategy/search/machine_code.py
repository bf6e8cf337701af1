"""Points the search at the commits that change the machine code of the launched kernels."""

from collections import defaultdict

import numpy as np

from bisector.model.events import Run
from bisector.strategy.search.graph import Graph, Mask
from bisector.strategy.stats.rates import Floats

_KERNEL_SHARE = 0.5
"""The prior chance that the culprit changed a kernel, if some commit did. The rest is spread over
all commits, since host code can be the culprit too."""


class MachineCode:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._launched: dict[int, frozenset[str]] = {}
        """The digests of the kernels that each commit launches."""
        self._varies = False
        """True if two runs of one commit launched different code, as happens with an autotuner or
        with a test that stops at its first failure. The code may then follow the run's outcome, and
        trusting it would count a lucky pass twice."""

    def add(self, commit: int, run: Run) -> bool:
        """Record the kernels that a run launched. Returns True if that added anything new."""
        digests = frozenset(kernel.code for kernel in run.kernels if kernel.code)
        if self._varies or not digests or self._launched.get(commit) == digests:
            return False
        self._varies = commit in self._launched
        self._launched[commit] = digests
        return True

    def reweigh(self, weights: Floats) -> Floats:
        """Move prior weight to the commits that may have changed a kernel."""
        if self._varies or len(set(self._launched.values())) < 2:
            return weights
        if not (changing := weights * ~self._unchanged()).any():
            return weights
        changing *= weights.sum() / changing.sum()
        return _KERNEL_SHARE * changing + (1 - _KERNEL_SHARE) * weights

    def _unchanged(self) -> Mask:
        """The commits that lead from one tested commit to another with the same kernels."""
        graph, alike = self._graph, defaultdict(list)
        for commit, digests in self._launched.items():
            alike[digests].append(commit)
        unchanged = np.zeros(graph.size, bool)
        for commits in alike.values():
            oldest = min(commits)
            between = graph.descendants(oldest) & graph.ancestors(max(commits))
            between[oldest] = False
            unchanged |= between
        return unchanged
