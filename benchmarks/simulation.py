"""Drives a shipped strategy against a simulated machine, on a simulated clock."""

from dataclasses import dataclass

from bisector.strategy.protocol import Load, Plan, Verdict
from bisector.trial import Build, Reading, Run

PASS = Reading("pass")
FAIL = Reading("fail", "exit 1")


@dataclass
class Result:
    verdict: Verdict = None
    seconds: float = 0.0
    builds: int = 0
    """Builds started, the cancelled ones included."""
    runs: int = 0
    rounds: int = 0
    """The longest chain of finished builds in which each began after the one before had ended."""


def simulate(strategy, world, *, jobs=1, lanes=1, max_runs=5000, history=None):
    """`world` has `build(subject) -> Build` and `run(trial) -> Run`, each with its duration."""
    result = Result()
    building, running = {}, []
    while True:
        load = Load(jobs, lanes, tuple(building), tuple(trial for _, trial, _ in running))
        step = strategy.ask(load)
        if isinstance(step, Plan) and result.runs >= max_runs:
            step = strategy.give_up("out of runs")
        if isinstance(step, Verdict):
            result.verdict = step
            return result

        building = {subject: building[subject] for subject in building if subject in step.builds}
        for subject in step.builds:
            if subject not in building and len(building) < jobs:
                build = world.build(subject)
                building[subject] = (result.seconds + build.seconds, result.rounds + 1, build)
                result.builds += 1
        for trial in step.runs[: load.free_lanes]:
            run = world.run(trial)
            running.append((result.seconds + run.seconds, trial, run))

        ending = min([*building.values(), *running], key=lambda entry: entry[0])
        result.seconds, detail, event = ending
        if isinstance(event, Build):
            del building[event.subject]
            result.rounds = max(result.rounds, detail)
        else:
            running.remove(ending)
            result.runs += 1
        if history is not None:
            history.append(event)
        strategy.tell(event)


class FlakyWorld:
    """Every subject builds, and fails at the rate that `rate_of(subject)` gives.

    With chance `stickiness` a run repeats that subject's last one. Each subject's rate is
    multiplied by its own factor, log-uniform between 1/`unevenness` and `unevenness`.
    """

    def __init__(self, rate_of, random, *, stickiness=0.0, unevenness=1.0, build_seconds=60.0):
        self.rate_of, self.random = rate_of, random
        self.stickiness, self.unevenness = stickiness, unevenness
        self.build_seconds = build_seconds
        self.rates, self.last = {}, {}

    def build(self, subject):
        return Build(subject, seconds=self.build_seconds)

    def fails(self, subject):
        if subject not in self.rates:
            factor = self.unevenness ** self.random.uniform(-1, 1)
            self.rates[subject] = self.rate_of(subject) * factor
        if subject not in self.last or self.random.random() >= self.stickiness:
            self.last[subject] = self.random.random() < self.rates[subject]
        return self.last[subject]

    def run(self, trial):
        return Run(trial.subject, FAIL if self.fails(trial.subject) else PASS, 2.0, trial.mode)


def straight_history(commits):
    """The parents of commits "1" to `commits`; commit "0" is the boundary."""
    return {str(n): [str(n - 1)] for n in range(1, commits + 1)}
