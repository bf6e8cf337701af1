"""Finds a change that shows in only some runs, which a comparison of the best runs cannot see.

If two builds behave alike, each of the worst runs is as likely to be one's as the other's, whatever
the noise. So many runs of one build beyond nearly all of the other's show a real change.
"""

import math
import statistics
from dataclasses import dataclass

from bisector.model.numbers import Metric, Shift, is_nan, relative
from bisector.strategy.metric.pairs import MOST_PAIRS, Pairs, typical

FEWEST_PAIRS = 16
"""So many miss a change in a quarter of the runs once in a hundred times."""
_LEAST_MARGIN = 0.1
_LOOKS = 10
"""The test is made after every pair, which counts as about this many independent looks."""


@dataclass(frozen=True)
class Outliers:
    shift: Shift | None = None
    """From the first build's usual number to the second's bad one, once that is beyond doubt."""
    is_suspected: bool = False


def in_second(pairs: Pairs, metric: Metric, doubt: float) -> Outliers:
    """Whether the second build has bad runs, beside good ones, that the first does not have."""
    # The first's worst runs are left out, since a cold cache makes one in any build.
    ignored, margin = 1 + len(pairs) // 50, max(_LEAST_MARGIN, metric.min_change)
    if len(pairs) <= ignored:
        return Outliers()
    firsts, seconds = (sorted(side, key=metric.loss) for side in zip(*pairs, strict=True))
    usual, edge = typical(firsts, metric), firsts[-1 - ignored]
    # Its few good runs may all have been disturbed, but they still lie far from its bad ones.
    best, middle = (metric.loss(relative(usual, seconds[n])) for n in (0, len(pairs) // 2))
    if best >= max(margin / 2, middle / 5):
        return Outliers()  # All its runs are worse.
    nans = [] if is_nan(firsts[-1]) else list(filter(is_nan, seconds))
    bad = nans or [value for value in seconds if metric.loss(relative(edge, value)) >= margin]
    if nans or _chance(len(bad), ignored) <= doubt / _LOOKS:
        after = statistics.median_low(bad)
        share, limit = len(bad) / len(pairs), (edge + after) / 2
        return Outliers(Shift(usual, after, share=share, limit=limit))
    allowed = min(max(0, len(pairs) - FEWEST_PAIRS) // 6, len(pairs) // 8)
    return Outliers(is_suspected=len(bad) > allowed and len(pairs) < MOST_PAIRS)


def _chance(beyond: int, ignored: int) -> float:
    """That no more than `ignored` of the worst runs are the first build's, if both are alike."""
    worst = beyond + ignored
    return sum(math.comb(worst, count) for count in range(ignored + 1)) / 2.0**worst
