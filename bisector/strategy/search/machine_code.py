"""Points the search at the commits that change the machine code of the launched kernels.

This is only a hint about what to test, and the search drops it before it gives a verdict. A verdict
that rested on it would sometimes blame a harmless change to a kernel for a bug in host code.
"""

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
        self._is_dropped = False

    def add(self, commit: int, run: Run) -> bool:
        """Record the kernels that a run launched. Returns True if that added anything new."""
        digests = frozenset(kernel.code for kernel in run.kernels if kernel.code)
        if self._is_dropped or not digests or self._launched.get(commit) == digests:
            return False
        # An autotuner can make two runs of one commit launch different code, and so can a test
        # that stops at its first failure. Different machine code at two commits then does not
        # show that a commit between them changed a kernel, so the hint is dropped.
        self._is_dropped = commit in self._launched
        self._launched[commit] = digests
        return True

    @property
    def _is_in_use(self) -> bool:
        return not self._is_dropped and len(set(self._launched.values())) > 1

    def drop(self) -> bool:
        """Stop giving the hint. Returns True if it was in use."""
        was_in_use, self._is_dropped = self._is_in_use, True
        return was_in_use

    def reweigh(self, weights: Floats) -> Floats:
        """Make the commits that may have changed a kernel likelier suspects.

        `weights` says how likely each commit is to be the culprit, before any run is counted.
        """
        if not self._is_in_use or not (changing := weights * ~self._unchanged()).any():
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
