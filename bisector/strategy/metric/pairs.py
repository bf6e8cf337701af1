"""How far apart two builds' numbers are, from runs made in pairs.

The two runs of a pair follow each other, so drift cancels. Another process only ever makes a run
worse, so each side of a group of pairs counts by its best run. The interval is that of the sign
test on the groups, which holds for any noise.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bisector.model.numbers import Metric, Shift, is_nan, relative

Pairs = Sequence[tuple[float, float]]

_LARGEST_GROUP = 4
_FEWEST_PAIRS = 5
MOST_PAIRS = 200
_QUIET = 10
"""Too few pairs for the sign test will do if the answer stands at this many times their range."""


@dataclass(frozen=True)
class Comparison:
    shift: Shift
    differs: bool | None
    """By a real change of at least the smallest that counts. None if the noise hides that."""


def typical(values: Sequence[float], metric: Metric) -> float:
    """The value of one real run, a quarter of the way from the best."""
    return sorted(values, key=metric.loss)[(len(values) - 1) // 4]


def best_of(pairs: Pairs, metric: Metric) -> tuple[float, float]:
    best = max if metric.higher_is_better else min
    return best(pair[0] for pair in pairs), best(pair[1] for pair in pairs)


def _outside(groups: int, doubt: float) -> int:
    """How many groups at each end lie outside the interval of their median; -1 for no interval."""
    tail, count = 0.0, 0
    while (tail := tail + math.comb(groups, count) / 2**groups) <= doubt / 2:
        count += 1
    return count - 1


def _shift(pairs: Pairs, metric: Metric, change: float, low: float, high: float) -> Shift | None:
    """None where a change is no ratio. Disturbed runs skew one, so it is held to what runs gave."""
    firsts, seconds = zip(*pairs, strict=True)
    if not (math.isfinite(high - low) and (before := typical(firsts, metric))):
        return None
    after = before + abs(before) * change
    within_runs = min(max(after, min(seconds)), max(seconds))
    keeps_direction = (within_runs - before) * change > 0
    floor = -1 if min(*firsts, *seconds) >= 0 else low
    return Shift(before, within_runs if keeps_direction else after, (max(low, floor), high))


def compare(pairs: Pairs, metric: Metric, confidence: float) -> Comparison | None:
    """None while more pairs are needed."""
    if len(pairs) < _FEWEST_PAIRS:
        return None
    doubt, least = 1 - confidence, metric.min_change
    size = max(1, min(_LARGEST_GROUP, len(pairs) // math.ceil(math.log2(2 / doubt))))
    groups = [best_of(pairs[i : i + size], metric) for i in range(0, len(pairs) - size + 1, size)]
    groups.sort(key=lambda group: relative(*group))
    changes = [relative(*group) for group in groups]
    outside = _outside(len(groups), doubt)
    low, high = changes[max(0, outside)], changes[-1 - max(0, outside)]
    change = statistics.median_low(changes)
    if outside < 0 and low != high:
        low, high = change - _QUIET * (high - low), change + _QUIET * (high - low)

    shift = _shift(pairs, metric, change, low, high) or Shift(*groups[changes.index(change)])
    if is_nan(shift.before) or is_nan(shift.after):
        before, after = (typical(side, metric) for side in zip(*pairs, strict=True))
        shift = Shift(before, after)
    is_real = low > 0 or high < 0
    if low >= least or high <= -least or -least < low <= high < least:
        return Comparison(shift, abs(change) >= least)
    if is_real and (high - low < least / 2 or len(pairs) >= MOST_PAIRS):
        return Comparison(shift, abs(change) >= least)
    return Comparison(shift, None) if len(pairs) >= MOST_PAIRS else None


def pairs_for_a_glance(pairs: Pairs, metric: Metric) -> int:
    """After how many pairs each side has very likely had an undisturbed run, judging by these."""
    disturbed = sum(
        abs(relative(best, value)) > metric.min_change / 2
        for pair in pairs
        for best, value in zip(best_of(pairs, metric), pair, strict=True)
    )
    share = (disturbed + 1) / (2 * len(pairs) + 2)
    return min(12, max(3, math.ceil(math.log(0.002) / math.log(share))))
