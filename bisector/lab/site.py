"""Where builds and runs happen. This module's site is the machine that the tool runs on."""

import queue
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from bisector.case.schema import Case
from bisector.errors import Mistake
from bisector.lab import builder, inputs, machine, runner
from bisector.lab.builder import BuildOrder
from bisector.lab.cache import Cache
from bisector.lab.machine import Gpu
from bisector.lab.runner import RunOrder
from bisector.lab.source import File
from bisector.trial import Build, Reading

Files = Callable[[], Iterable[File]]


class Site(Protocol):
    jobs: int
    lanes: int
    """How many builds, and how many runs, can be under way at once."""
    environment: dict[str, str]
    """For the report: GPU, driver, compilers and sanitizer."""
    build_inputs: dict[str, str]
    flags: dict[str, str]
    """The compiler flags that the builds get from their environment."""

    def build(
        self, order: BuildOrder, files: Files, log: Path, cancel: threading.Event
    ) -> Build: ...

    def run(self, order: RunOrder, log: Path, cancel: threading.Event) -> tuple[Reading, float]: ...

    def close(self) -> None: ...


def uses_sanitizer(case: Case) -> bool:
    return bool(case.sanitizer or set(case.also) - {"plain"} or runner.calls_sanitizer(case.run))


def require_sanitizer(case: Case, found: str | None, where: str = "this machine") -> None:
    if not found and uses_sanitizer(case) and not runner.calls_sanitizer(case.run):
        raise Mistake(
            f"compute-sanitizer is not on {where}'s PATH. It comes with the CUDA toolkit: "
            "add the toolkit's bin folder, or set CUDA_HOME."
        )


class LocalSite:
    def __init__(self, case: Case) -> None:
        self.cache = Cache()
        self.jobs = case.jobs or machine.default_jobs(case)
        gpus, runner_facts = self._survey(case)
        groups = machine.lanes_of(gpus, case.multi_gpu)
        self.lanes = len(groups)
        self._free: queue.SimpleQueue[list[Gpu]] = queue.SimpleQueue()
        for group in groups:
            self._free.put(group)
        self.build_inputs = inputs.build_inputs(case)
        self.flags = inputs.compiler_flags()
        self.environment = runner_facts | machine.compilers_in(self.build_inputs)

    def _survey(self, case: Case) -> tuple[list[Gpu], dict[str, str]]:
        gpus = machine.choose_gpus(machine.visible_gpus(), case.gpu)
        sanitizer = machine.find_sanitizer() if uses_sanitizer(case) else None
        require_sanitizer(case, sanitizer)
        return gpus, machine.describe_runner(gpus, machine.version_of(sanitizer))

    def build(self, order: BuildOrder, files: Files, log: Path, cancel: threading.Event) -> Build:
        try:
            return builder.build(self.cache, order, files, cancel)
        finally:
            if (written := self.cache.entry(order.key) / "log").exists():
                shutil.copyfile(written, log)

    def run(self, order: RunOrder, log: Path, cancel: threading.Event) -> tuple[Reading, float]:
        gpus = self._free.get()
        try:
            return self._run_on(gpus, order, log, cancel)
        finally:
            self._free.put(gpus)

    def _run_on(
        self, gpus: list[Gpu], order: RunOrder, log: Path, cancel: threading.Event
    ) -> tuple[Reading, float]:
        return runner.run(self.cache, order, gpus, log, cancel)

    def close(self) -> None:
        self.cache.close()
