"""The conditions that must stay the same for an investigation's old and new runs to be combined."""

import hashlib
from pathlib import Path

from bisector.case.schema import Case, is_url, split_file
from bisector.errors import Mistake
from bisector.evidence.earlier_runs import BUILD_PREFIX, MACHINE_CONDITIONS
from bisector.evidence.record import Fixture, Investigation, Spec
from bisector.execution.executors import probe
from bisector.execution.executors.interface import Executor
from bisector.execution.usage import inputs
from bisector.execution.usage.observations import changed_conditions
from bisector.investigation import earlier_conditions
from bisector.model import delays
from bisector.source import fixtures
from bisector.source.git import Repository
from bisector.system.digest import digest
from bisector.system.fingerprint import changed_files


def conditions_of(case: Case, executor: Executor, files: list[Fixture]) -> dict[str, str]:
    """Maps the name of each condition, as an error message shows it, to a version or a digest."""
    return {
        **{name: fact for name, fact in executor.environment.items() if name in MACHINE_CONDITIONS},
        **inputs.declared_inputs(case),
        **{f"fixture {file.path}": file.sha256 for file in files},
        "commands": digest(case.build, case.run, case.sanitizer, _reading_rules(case)),
        **({"delays": delays.VERSION} if case.shake else {}),
        **{BUILD_PREFIX + name: value for name, value in executor.build_inputs.items()},
        **executor.run_inputs,
        "timeout": f"{case.timeout:g}",
        **({"metric": case.metric} if case.metric else {}),
        **({"repairs": digest(case.repair)} if case.repair else {}),
        **({"versions": digest(case.over, sorted(case.all_pins))} if case.axes else {}),
    }


def _reading_rules(case: Case) -> dict[str, object]:
    """The settings that decide whether a run passed. Do not change this dictionary, because stored
    digests depend on its exact form. Add a new setting as a separate condition."""
    keys = {
        "match",
        "require",
        "fail_pattern",
        "count_pattern",
        "skip_exit_codes",
        "ignore_hazards",
    }
    return case.model_dump(include=keys) | {
        "hang_fails": case.on_timeout == "fail",
        "sanitized": False,
    }


def identity_of(repository: Repository, commit: str) -> dict[str, str]:
    """Identify a repository by its root commit, which stays the same after a move or a clone."""
    root = repository.git("rev-list", "--first-parent", "--max-parents=0", commit, "--")
    return {"repository": root.strip()}


def require_same_conditions(investigation: Investigation, case: Case, executor: Executor) -> None:
    """Refuse to resume if a condition has changed, and name what has."""
    spec = investigation.spec
    then = dict(spec.conditions)
    then.pop("repository", None)  # Any repository that has the commits will do.
    now = conditions_of(case, executor, _fixtures_now(spec))
    if not spec.is_observed:
        then, now = earlier_conditions.comparable(spec, then, now)
    elif bool(case.via) != bool(spec.case.via):
        # Package versions are recorded only with --via, because remote runs are not observed.
        here = probe.packages_here(case.run, spec.repository) if spec.case.via else {}
        now = {name: value for name, value in now.items() if not name.startswith("package ")} | here
    changed = {
        name.removeprefix(BUILD_PREFIX): then.get(name)
        for name in sorted(then.keys() | now.keys())
        if then.get(name) != now.get(name)
    }
    names = [
        f"{name} (was {was})" if was and _is_a_version(name, spec) else name
        for name, was in changed.items()
    ]
    # On a Dask cluster the files are on the workers, so they cannot be checked here. They are
    # checked later, when a build or a run reads them.
    if not (case.scheduler or spec.case.scheduler):
        names += [path for path in changed_files(investigation.inputs) if path not in changed]
    if names:
        raise changed_conditions(names)
    _require_same_patches(spec)


def _is_a_version(name: str, spec: Spec) -> bool:
    """Whether a condition's value is a version, which is worth showing, and not a digest."""
    return name in spec.environment or name.startswith("package ")


def _fixtures_now(spec: Spec) -> list[Fixture]:
    """The stored fixtures, followed by their current copies on disk, so that edits are noticed.

    A stored fixture counts with the hash that it had at first, since an export may have emptied it.
    """
    stored = [
        file.model_copy(update={"sha256": spec.conditions.get(f"fixture {file.path}", file.sha256)})
        for file in spec.fixtures
    ]
    sources = ((entry, split_file(entry)[0]) for entry in spec.case.files)
    here = [entry for entry, source in sources if not is_url(source) and Path(source).exists()]
    return stored + [
        Fixture(path=path, mode=mode, sha256=hashlib.sha256(content).hexdigest())
        for path, mode, content in fixtures.load(here)
    ]


def _require_same_patches(spec: Spec) -> None:
    names = [
        next(iter(spec.case.fixes), None),
        spec.case.revert,
        *spec.case.apply,
        *spec.case.repair,
    ]
    patches = [spec.fix, spec.revert, *spec.prerequisites, *spec.repairs]
    for name, pinned in zip(names, patches, strict=True):
        is_here = name and (file := Path(name)).is_absolute() and file.is_file()
        if pinned and is_here and hashlib.sha256(file.read_bytes()).hexdigest() != pinned.sha256:
            raise Mistake(
                f"{name} has changed since this investigation began. Restore it, or begin anew."
            )
