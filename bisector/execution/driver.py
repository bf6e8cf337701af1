"""The main loop: asks a strategy what to build and run, does it, and reports each result back."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic

from bisector.errors import Cancelled, MachineFault, Mistake
from bisector.execution.progress import Progress
from bisector.execution.workbench import Workbench
from bisector.model.events import Abandoned, Build, Event, Run, Trial
from bisector.model.repairs import split
from bisector.model.text import duration, plural
from bisector.model.variant import Variant
from bisector.strategy.protocol import C, Load, Plan, Strategy

TRIES = 3
_PAUSE_SECONDS = 0.5
_TICK_SECONDS = 1.0


@dataclass(frozen=True)
class Limits:
    """How many runs and how much time one invocation may spend."""

    runs: int
    seconds: float | None = None
    stop_on_fault: bool = True
    """If False, a machine fault gives an untestable run instead of stopping the investigation.

    `check` needs this to report a result for every row of its table.
    """


@dataclass
class Spending:
    """The runs and time used so far. The stages of a pipeline share one `Spending`."""

    runs: int = 0
    started: float | None = None
    has_results: bool = False
    stage_deadline: float | None = None
    """After this time, the running stage finishes the work in progress and starts no more."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started if self.started else 0

    @property
    def is_past_stage_deadline(self) -> bool:
        return self.stage_deadline is not None and time.monotonic() >= self.stage_deadline

    def end(self, limits: Limits) -> str | None:
        """Return the limit that was reached, as a sentence, or None.

        The first call starts the clock.
        """
        self.started = self.started or time.monotonic()
        if self.runs >= limits.runs:
            return f"the limit of {plural(limits.runs, 'run')} was reached"
        if limits.seconds and time.monotonic() - self.started >= limits.seconds:
            # If the budget gave no result at all, resuming with the same budget would not help.
            remedy = "" if self.has_results else " before any result; resume with a larger --budget"
            return f"the budget of {duration(limits.seconds)} ran out{remedy}"
        return None


@dataclass
class _Task:
    work: Variant | Trial
    """A variant to build, or a trial to run."""
    again: bool = False
    """True if the strategy already knows the build's result, but a run needs the files again."""
    cancel: threading.Event = field(default_factory=threading.Event)
    started: float = field(default_factory=time.monotonic)


class Driver(Generic[C]):
    def __init__(
        self,
        strategy: Strategy[C],
        workbench: Workbench,
        store: Callable[[Event], None],
        limits: Limits,
        progress: Progress,
        spending: Spending | None = None,
    ) -> None:
        self._strategy, self._workbench, self._store = strategy, workbench, store
        self._limits, self._progress = limits, progress
        self._tasks: dict[Future[Build | Run], _Task] = {}
        self._spending = spending or Spending()
        self._tried: set[Variant] = set()
        self.stopped_early = True
        """False if the strategy reached its own conclusion, so that resuming would add nothing."""

    def drive(self) -> C:
        """Build and run until the strategy concludes or a limit is reached.

        Return the conclusion.
        """
        executor = self._workbench.executor
        # Allow two threads for each build job, because a cancelled build takes a moment to end.
        with ThreadPoolExecutor(2 * executor.jobs + executor.run_slots) as pool:
            try:
                return self._loop(pool)
            finally:
                self._wind_down()

    def _loop(self, pool: ThreadPoolExecutor) -> C:
        while True:
            load = self._load()
            step = self._strategy.ask(load)
            if not isinstance(step, Plan):
                self.stopped_early = False
                return step
            if reason := self._spending.end(self._limits):
                return self._strategy.give_up(reason)
            if self._spending.is_past_stage_deadline:
                # Start no new build. Builds that have not been run yet still get their runs, or the
                # time spent on building them would be wasted.
                step = Plan(load.building, step.runs if self._has_untried_build(step) else ())
            self._follow(step, load, pool)
            load = self._load()
            self._progress.waiting(partial(self._strategy.outlook, load), load.building)
            if not self._tasks and self._spending.is_past_stage_deadline:
                return self._strategy.give_up("its share of the time ran out")
            if not self._tasks:
                return self._strategy.give_up("nothing is left that could be tested")
            done, _ = wait(self._tasks, _TICK_SECONDS, FIRST_COMPLETED)
            for future in done:
                self._collect(future)

    def _has_untried_build(self, plan: Plan) -> bool:
        return any(trial.variant not in self._tried for trial in plan.runs)

    def _load(self) -> Load:
        """Describe the work in progress, for the strategy to plan around."""
        wanted = [t.work for t in self._tasks.values() if not t.cancel.is_set() and not t.again]
        return Load(
            self._workbench.executor.jobs,
            self._workbench.executor.run_slots,
            tuple(work for work in wanted if isinstance(work, Variant)),
            tuple(work for work in wanted if isinstance(work, Trial)),
        )

    def _follow(self, plan: Plan, load: Load, pool: ThreadPoolExecutor) -> None:
        """Cancel the builds that the plan no longer wants, and start what there is room for."""

        def start(task: _Task) -> None:
            self._tasks[pool.submit(self._attempt, task)] = task

        for task in self._tasks.values():
            if task.work in load.building and task.work not in plan.builds:
                task.cancel.set()
        building = list(map(self._workbench.build_behind, self._load().building))
        for variant in plan.builds:
            if len(building) >= load.jobs:
                break
            # A variant that shares a build which is under way would only keep a job waiting.
            if (build := self._workbench.build_behind(variant)) not in building:
                building.append(build)
                start(_Task(variant))
        room = min(load.free_run_slots, self._limits.runs - self._spending.runs - len(load.running))
        for trial in plan.runs[:room]:
            if self._workbench.is_ready(trial.variant):
                start(_Task(trial))
                self._tried.add(trial.variant)
            elif not any(task.again for task in self._tasks.values()):
                start(_Task(trial.variant, again=True))

    def _attempt(self, task: _Task) -> Build | Run:
        """Do a task, and retry it after a machine fault, which says nothing about the commit."""
        died = ""
        for attempt in range(1, TRIES + 1):
            try:
                if isinstance(task.work, Variant):
                    return self._workbench.build(task.work, task.cancel, again=task.again)
                run = self._workbench.run(task.work, task.cancel)
                if run.reading.obstacle != "machine" or not self._limits.stop_on_fault:
                    return replace(run, retried=attempt > 1, died=died)
                died = run.reading.reason
                fault = f"{run.reading.reason} (see {run.log})."
            except (MachineFault, OSError) as error:
                fault = str(error)
            if attempt < TRIES:
                self._progress.retrying(fault)
                if task.cancel.wait(_PAUSE_SECONDS * attempt):
                    raise Cancelled
        remedy = "Fix that and resume; if it is the bug itself, name it with --match."
        raise MachineFault(f"the machine failed {TRIES} times: {fault}\n{remedy}")

    def _collect(self, future: Future[Build | Run]) -> None:
        """Store a finished task's result, and pass it on to the strategy."""
        task = self._tasks.pop(future)
        try:
            event: Event = future.result()
        except Cancelled:
            if isinstance(task.work, Trial):
                return
            event = Abandoned(split(task.work)[0], time.monotonic() - task.started)
        if task.again and isinstance(event, Build):
            if event.error:
                raise Mistake(
                    f"what built before no longer does: {event.error.signature}. Restore the "
                    "toolchain, or begin a new investigation."
                )
            if not event.fresh:
                return
        self._store(event)
        self._progress.ended(event)
        self._spending.runs += isinstance(event, Run)
        if not isinstance(event, Abandoned):
            self._spending.has_results = True
            self._strategy.tell(event)

    def _wind_down(self) -> None:
        """Stop everything, and keep whatever had already finished."""
        for task in self._tasks.values():
            task.cancel.set()
        for future in list(self._tasks):
            if isinstance(future.exception(), Cancelled | None):
                self._collect(future)
