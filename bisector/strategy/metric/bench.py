"""The numbers measured so far, and the run that a comparison needs next."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from bisector.errors import Mistake
from bisector.model.events import Build, Run, Trial
from bisector.model.numbers import RENAMED, Measured, Metric, Number, Shift, relative
from bisector.model.reading import Reading
from bisector.model.variant import Variant
from bisector.strategy.bounds import UNTESTABLE_STREAK
from bisector.strategy.controls.claim import Alike, Claim, Interleaved
from bisector.strategy.metric import pairs
from bisector.strategy.metric.pairs import Comparison
from bisector.strategy.protocol import Load, Plan
from bisector.strategy.results import Results
from bisector.strategy.shared_errors import SharedErrors

NOISY = "the runs are too noisy for a change that small. Quiet the machine, or raise --min-change"

Numbers = Mapping[str, Number]
Direction = Literal["worse", "better", "either"]


class Wanted(Exception):
    """Raised where an answer needs one more run, to save every caller from passing that on."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    def plan(self, load: Load) -> Plan:
        """A timed run waits until nothing else of ours uses the machine."""
        return Plan(load.building, () if load.building or load.running else (Trial(self.variant),))


def numbers_of(event: Build | Run, metric: Metric) -> Numbers:
    if isinstance(event, Build):
        found = [number for number in event.numbers if number.kind == metric.name]
    else:
        found = [] if metric.is_exact else list(event.reading.numbers)
    return {its.name: its for its in found if re.search(metric.select or "", its.name)}


class Bench:
    def __init__(self, metric: Metric, confidence: float) -> None:
        self.metric, self._confidence = metric, confidence
        self.errors = SharedErrors()
        self.results: defaultdict[Variant, Results] = defaultdict(Results)
        self._samples: defaultdict[Variant, list[Numbers]] = defaultdict(list)
        self._pairs: defaultdict[tuple[Variant, Variant], list[tuple[Numbers, Numbers]]]
        self._pairs = defaultdict(list)
        self._unpaired: Run | None = None
        self._settled: dict[tuple[Variant, Variant, str], Comparison] = {}
        self._followed: Number | None = None
        self._among = 0
        self._glance = 1
        self._shared: set[str] = set()
        self.lost: list[str] = []
        self._gained: list[str] = []
        """The names that both ends have, only the first has, and only the second has."""

    def tell(self, event: Build | Run) -> None:
        event = self.errors.excuse(event) if isinstance(event, Run) else event
        numbers, variant = numbers_of(event, self.metric), event.variant
        first, self._unpaired = self._unpaired, None
        if isinstance(event, Run) and (why := self._why_useless(event.reading, numbers)):
            self.results[variant].add(replace(event, reading=Reading("untestable", why)))
            return
        self.results[variant].add(event)
        if not numbers:
            return
        self._samples[variant].append(numbers)
        if isinstance(event, Build):
            return
        if first is None or first.variant == variant or first.epoch != event.epoch:
            self._unpaired = event
            return
        self._pairs[first.variant, variant].append((self._samples[first.variant][-1], numbers))
        self._pairs[variant, first.variant].append((numbers, self._samples[first.variant][-1]))

    def _why_useless(self, reading: Reading, numbers: Numbers) -> str:
        if reading.outcome != "pass":
            return f"it fails with {reading.reason}" if reading.failed else reading.reason
        return "" if numbers or self.metric.is_exact else "no number's name matches --select"

    def is_built(self, variant: Variant) -> bool:
        return self.results[variant].build is not None

    def obstacle(self, variant: Variant) -> str:
        """Why a variant that has been built gives no number, if it gives none."""
        results, samples = self.results[variant], self._samples[variant]
        if results.build and results.build.error:
            return results.build.error.signature
        if self.metric.is_exact and results.build and not samples:
            return "nvcc gave no such kernel to ptxas during the build"
        if results.blocked and not self.metric.is_exact:
            return results.untestable[-1].reason
        enough = 1 if self.metric.is_exact else UNTESTABLE_STREAK
        if self._followed and len(samples) >= enough and not self._values(variant):
            return "the number that is followed is missing"
        return ""

    def require(self, variant: Variant, title: str) -> None:
        if obstacle := self.obstacle(variant):
            results = self.results[variant]
            why = results.why_blocked() if results.blocked else f"gives no number: {obstacle}."
            raise Mistake(f"{title} {why}")

    def _pick(self, numbers: Numbers, name: str) -> float | None:
        """A fixture's only number is the same one under any name."""
        if name == RENAMED:
            return max(
                (n.value for n in numbers.values() if n.name not in self._shared), default=None
            )
        if self._among == 1 and len(numbers) == 1:
            return next(iter(numbers.values())).value
        return numbers[name].value if name in numbers else None

    def _values(self, variant: Variant) -> list[float]:
        name = self._followed.name if self._followed else ""
        return [v for its in self._samples[variant] if (v := self._pick(its, name)) is not None]

    def _paired(self, first: Variant, second: Variant, name: str) -> pairs.Pairs:
        both = self._pairs[first, second]
        if self.metric.is_exact:
            both = list(zip(self._samples[first][-1:], self._samples[second][-1:], strict=True))
        picked = ((self._pick(one, name), self._pick(other, name)) for one, other in both)
        return [(one, other) for one, other in picked if one is not None and other is not None]

    def _next_run(self, first: Variant, second: Variant) -> Wanted:
        """Each goes first in turn, since a run may warm the machine for the next."""
        if self._unpaired and self._unpaired.variant in (first, second):
            return Wanted(second if self._unpaired.variant == first else first)
        return Wanted((first, second)[len(self._pairs[first, second]) % 2])

    def _settle(self, first: Variant, second: Variant, name: str) -> Comparison:
        if (first, second, name) not in self._settled:
            both = self._paired(first, second, name)
            if self.metric.is_exact:
                shift = Shift(*both[0])
                comparison = Comparison(shift, abs(shift.change) >= self.metric.min_change)
            elif (found := pairs.compare(both, self.metric, self._confidence)) is None:
                raise self._next_run(first, second)
            else:
                comparison = found
            self._settled[first, second, name] = comparison
        return self._settled[first, second, name]

    def learn(self, first: Variant, second: Variant, toward: Direction) -> Comparison:
        """Compares the ends, and from then on follows the number that moved most between them."""
        if self._followed:
            return self.compare(first, second)
        if not (self._pairs[first, second] or self.metric.is_exact):
            raise self._next_run(first, second)
        one, other = self._samples[first][0], self._samples[second][0]
        names = list(other) if len(one) == len(other) == 1 else [n for n in other if n in one]
        self._shared = set(names)
        if names != list(other) or len(one) > len(names):
            self.lost, self._gained = ([n for n in its if n not in names] for its in (one, other))
        if self.metric.is_exact and self.lost and self._gained:
            names, self.lost, self._gained = [*names, RENAMED], [], []
        if not names:
            raise Mistake(
                "the two ends have no number of the same name. Choose one on each side with "
                f"--select; one end has {', '.join(list(other)[:3])}."
            )
        self._among = max(len(one), len(other))

        def movement(name: str) -> tuple[float, ...]:
            both = self._paired(first, second, name) or [(0, 0)]
            before, after = pairs.best_of(both, self.metric)
            loss = self.metric.loss(relative(before, after))
            size = {"worse": loss, "better": -loss, "either": abs(loss)}[toward]
            # One that moved the other way still says more than one that stood still.
            return (size >= self.metric.min_change, abs(loss), abs(after - before), after)

        name = max(names, key=movement)
        comparison = self._settle(first, second, name)
        self._followed = replace(next(iter(other.values())), name=name)
        if not self.metric.is_exact:
            self._glance = pairs.pairs_for_a_glance(self._paired(first, second, name), self.metric)
        return comparison

    def compare(self, first: Variant, second: Variant) -> Comparison:
        assert self._followed
        return self._settle(first, second, self._followed.name)

    def is_paid_for(self, first: Variant, second: Variant, gain: Shift) -> bool:
        """Whether another number loses half as much as the followed one gains, or more."""
        for name in sorted(self._shared):
            loss = Shift(*pairs.best_of(self._paired(first, second, name) or [(0, 0)], self.metric))
            amounts = (abs(its.after - its.before) for its in (loss, gain))
            is_large = 2 * abs(loss.change) >= abs(gain.change) or 2 * next(amounts) >= next(
                amounts
            )
            if is_large and self.metric.loss(loss.change) >= self.metric.min_change:
                settled = self._settle(first, second, name)
                if settled.differs and self.metric.loss(settled.shift.change) > 0:
                    return True
        return False

    def glance(self, known: Variant, level: float, new: Variant) -> float:
        """The new variant's number, free of drift, from a few runs beside one of a known level."""
        assert self._followed
        both = self._paired(known, new, self._followed.name)
        if len(both) < self._glance:
            raise self._next_run(known, new)
        before, after = pairs.best_of(both, self.metric)
        return after * (level / before) if before else after

    def typical(self, variant: Variant) -> float | None:
        values = self._values(variant)
        return pairs.typical(values, self.metric) if values else None

    def follow_widest(self, variants: Sequence[Variant]) -> None:
        """Follows the number whose typical values lie furthest apart, or else the largest."""
        samples = [self._samples[variant] for variant in variants if self._samples[variant]]
        known = {name: number for its in samples for name, number in its[0].items()}
        self._among = max((len(its[0]) for its in samples), default=0)
        self._shared = {name for name in known if all(name in its[0] for its in samples)}
        if (
            self.metric.is_exact
            and samples
            and all(its[0].keys() - self._shared for its in samples)
        ):
            known[RENAMED] = replace(next(iter(known.values())), name=RENAMED)

        def spread(number: Number) -> tuple[float, ...]:
            self._followed = number
            values = [value for value in map(self.typical, variants) if value is not None]
            return len(values) > 1, abs(relative(min(values), max(values))), max(values)

        self._followed = max(known.values(), key=spread, default=None)

    def claim(self, alike: Variant | None) -> Claim:
        """`alike` is the variant whose number did not move. Numbers that did were run in turn."""
        if alike is None:
            return None if self.metric.is_exact else Interleaved()
        usual, name = self.typical(alike) or 0, self._followed.name if self._followed else ""

        def has_moved(reading: Reading) -> bool | None:
            value = self._pick({number.name: number for number in reading.numbers}, name)
            return None if value is None else abs(relative(usual, value)) >= self.metric.min_change

        return Alike(alike, has_moved, of_builds=self.metric.is_exact)

    def measured(self, shift: Shift | None, levels: Mapping[Variant, float]) -> Measured | None:
        if self._followed is None:
            return None
        values = {str(variant): level for variant, level in levels.items()}
        name, unit, unmatched = self._followed.name, self._followed.unit, self.lost + self._gained
        return Measured(name, unit, self._among, shift, values, unmatched=tuple(unmatched[:5]))
