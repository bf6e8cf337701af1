"""Begins an investigation, or takes one up again, and carries it to its verdict."""

import hashlib
import importlib.util
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from bisector.case.schema import Case, is_url, split_file
from bisector.driver.loop import Driver, Limits
from bisector.driver.progress import Listener, Progress
from bisector.errors import Mistake
from bisector.evidence.record import Fixture, Spec
from bisector.evidence.store import Store
from bisector.investigation.materials import Materials, open_repository, read_patch
from bisector.investigation.questions import Question, Setting, pose
from bisector.lab import fixtures, inputs
from bisector.lab.git import Repository
from bisector.lab.lab import Lab, rules_of
from bisector.lab.runner import calls_sanitizer
from bisector.lab.site import LocalSite, Site
from bisector.lab.wrapped import WrappedSite
from bisector.report.escape import private_facts
from bisector.strategy.protocol import Verdict

_STATUS_SECONDS = 2
_GITHUB = re.compile(r"(?:\w+://)?(?:[^@/]*@)?github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")


def open_site(case: Case) -> Site:
    if case.also and calls_sanitizer(case.run):
        raise Mistake(
            "--also must choose the tool, but the run command calls compute-sanitizer itself. "
            "Give the bare program as --run, and the tool as --sanitizer."
        )
    if case.scheduler and case.via:
        raise Mistake("--scheduler and --via are two ways to reach a GPU. Give one.")
    if case.scheduler:
        if not importlib.util.find_spec("distributed"):
            raise Mistake("--scheduler needs Dask. Install this package as `.[cluster]`.")
        from bisector.lab.cluster import ClusterSite

        return ClusterSite(case)
    return WrappedSite(case) if case.via else LocalSite(case)


def _conditions(case: Case, site: Site, files: list[Fixture]) -> dict[str, str]:
    return {
        **{name: fact for name, fact in site.environment.items() if name != "System"},
        **inputs.conditions(case, site.build_inputs),
        **{f"fixture {file.path}": file.sha256 for file in files},
        "commands": inputs.digest(case.build, case.run, case.sanitizer, asdict(rules_of(case))),
    }


def begin(draft: Spec, repository: Repository, store: Store, listener: Listener) -> str:
    """`draft` holds the question; this pins the files and the machine."""
    case = draft.case
    with closing(open_site(case)) as site:
        files = [
            Fixture(path=path, mode=mode, sha256=store.keep(content))
            for path, mode, content in fixtures.load(case.files)
        ]
        remote = _GITHUB.fullmatch(repository.remote or "")
        pinned = {
            "github": remote and f"https://github.com/{remote[1]}",
            "fixtures": files,
            "prerequisites": [read_patch(name, repository, case, store) for name in case.apply],
            "environment": site.environment,
            "flags": site.flags if case.build else {},
            "conditions": _conditions(case, site, files),
            "private": private_facts(f"{case.build} {case.run} {draft.arguments}"),
            "seed": secrets.randbits(32),
            "version": metadata.version("bisect-kernel"),
        }
        investigation = store.draft(draft.model_copy(update=pinned))
        # Posed before it is stored, so that a mistaken call leaves nothing behind.
        setting = Setting(investigation, Materials(investigation.spec, repository, store), store)
        question = pose(setting)
        store.put(investigation)
        with store.claim(investigation.id):
            _carry_out(setting, case, question, site, listener)
    return investigation.id


def resume(
    name: str, repo: Path | None, overrides: Mapping[str, Any], store: Store, listener: Listener
) -> None:
    with store.claim(name):
        investigation = store.load(name)
        if investigation.verdict and investigation.verdict["name"] != "inconclusive":
            return
        spec = investigation.spec
        if {"via", "scheduler"} & overrides.keys():
            overrides = {"via": None, "scheduler": None, **overrides}
        case = spec.case.model_copy(update=overrides)
        repository = open_repository(case, repo or Path(spec.repository))
        for commit in spec.commits:
            repository.resolve(commit)
        with closing(open_site(case)) as site:
            _require_same(spec, _conditions(case, site, _fixtures_now(spec)))
            _require_same_patches(spec)
            setting = Setting(investigation, Materials(spec, repository, store), store)
            question = pose(setting)
            for stored in investigation.events:
                if (event := stored.build or stored.run) and not stored.discarded:
                    question.strategy.tell(event)
            store.conclude(name, None)
            _carry_out(setting, case, question, site, listener)


def _fixtures_now(spec: Spec) -> list[Fixture]:
    """The stored copies are what gets used; but a file that is here and has changed is noticed."""
    sources = ((entry, split_file(entry)[0]) for entry in spec.case.files)
    here = [entry for entry, source in sources if not is_url(source) and Path(source).exists()]
    return spec.fixtures + [
        Fixture(path=path, mode=mode, sha256=hashlib.sha256(content).hexdigest())
        for path, mode, content in fixtures.load(here)
    ]


def _require_same_patches(spec: Spec) -> None:
    names = [spec.case.fix, spec.case.revert, *spec.case.apply]
    for name, pinned in zip(names, [spec.fix, spec.revert, *spec.prerequisites], strict=True):
        is_here = name and (file := Path(name)).is_absolute() and file.is_file()
        if pinned and is_here and hashlib.sha256(file.read_bytes()).hexdigest() != pinned.sha256:
            raise Mistake(
                f"{name} has changed since this investigation began. Restore it, or begin anew."
            )


def _require_same(spec: Spec, now: dict[str, str]) -> None:
    changed = [
        f"{name} (was {spec.environment[name]})" if name in spec.environment else name
        for name in sorted(spec.conditions.keys() | now.keys())
        if spec.conditions.get(name) != now.get(name)
    ]
    if changed:
        raise Mistake(
            f"changed since this investigation began: {', '.join(changed)}. Runs under other "
            "conditions are not pooled: restore them, or begin a new investigation."
        )


def _carry_out(
    setting: Setting, case: Case, question: Question, site: Site, listener: Listener
) -> None:
    name, spec = setting.investigation.id, setting.investigation.spec
    materials, store = setting.materials, setting.store
    next_status = time.monotonic() + _STATUS_SECONDS

    def listen(line: str, is_status: bool) -> None:
        nonlocal next_status
        listener(line, is_status)
        if is_status and time.monotonic() > next_status:
            store.set_status(name, line)
            next_status = time.monotonic() + _STATUS_SECONDS

    def conclude(verdict: Verdict) -> None:
        fields: dict[str, Any] = asdict(verdict) | {"stopped": driver.stopped_early}
        hazards = (h for run in store.load(name).runs for h in run.reading.hazard_groups)
        files = {file for hazard in hazards for file, _ in hazard.places}
        unpatched = materials.unpatched(fields.get("commit") or spec.options.get("commit"), files)
        store.conclude(name, fields | question.facts(fields) | {"unpatched": unpatched})

    listener(f"Investigation {name}; logs in {store.logs(name)}", False)
    lab = Lab(case, site, question.source_of, store.logs(name), rebuild=spec.rebuild)
    limits = Limits(case.max_runs, case.budget, stop_on_fault=spec.kind != "check")
    driver = Driver(
        question.strategy, lab, lambda event: store.add(name, event), limits, Progress(listen)
    )
    try:
        conclude(driver.drive())
    except (KeyboardInterrupt, Mistake) as stop:
        reason = "it stopped on an error" if isinstance(stop, Mistake) else "it was interrupted"
        with suppress(Exception):  # The first trouble is the one to tell.
            conclude(question.strategy.give_up(reason))
        raise
