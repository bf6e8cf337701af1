"""The Python API. See docs/api.md.

`case` is a bundled case's name, a case folder or a `case.toml`. Any case key can be given as a
keyword, and overrides the case's. Each function raises `Mistake` when it cannot go on.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bisector.case.load import checked_keys, flag_for, load_case
from bisector.case.schema import WORKTREE
from bisector.driver.progress import Listener
from bisector.errors import Mistake
from bisector.evidence.record import Kind, Spec
from bisector.evidence.store import Store
from bisector.investigation import conduct
from bisector.investigation.materials import open_repository, read_patch, require_paths
from bisector.lab.source import Source
from bisector.report.render import markdown, view_of

_OF_THE_INVOCATION = ("budget", "max_runs", "scheduler", "via")

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    id: str
    verdict: str
    headline: str
    succeeded: bool
    """Whether the command line would exit with 0."""
    data: dict[str, Any] = field(repr=False)
    """What `--json` prints."""


def _quiet(line: str, is_status: bool) -> None:
    pass


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _words(keys: Mapping[str, Any]) -> list[str]:
    words = []
    for key, value in keys.items():
        flag = flag_for(key)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, bool):
                words.append(flag if item else flag.replace("--", "--no-", 1))
            elif item is not None:
                words += [flag, str(item)]
    return words


class _Call:
    """One call's case and repository, on their way to becoming an investigation."""

    def __init__(self, case: Location | None, repo: Location | None, keys: dict[str, Any]) -> None:
        self._keys = {key: _plain(value) for key, value in keys.items() if value is not None}
        self._leading = [os.fspath(case)] if case else []
        self._leading += ["--repo", os.fspath(repo)] if repo else []
        self.case = load_case(os.fspath(case) if case else None, self._keys)
        self.repository = open_repository(self.case, Path(repo or "."))

    def investigate(
        self,
        kind: Kind,
        commits: Sequence[str],
        options: dict[str, Any],
        pinned_flags: Mapping[str, Any],
        rebuild: bool,
        progress: Listener | None,
        patches: Mapping[str, str | None] | None = None,
    ) -> Result:
        case, repository = self.case, self.repository
        if case.paths:
            require_paths([Source.of_commit(repository, c, case.paths) for c in commits], case)
        # Limits and machines belong to this invocation, not to the question.
        question = {k: v for k, v in self._keys.items() if k not in _OF_THE_INVOCATION}
        flags = question | {
            key: value
            for key, value in pinned_flags.items()
            if not (case.standalone and key == "rev")
        }
        with closing(Store()) as store:
            files = {
                role: read_patch(name, repository, case, store)
                for role, name in (patches or {}).items()
                if name
            }
            draft = Spec(
                kind=kind,
                case=case,
                arguments=self._leading + _words(flags),
                repository=str(repository.folder),
                commits=list(commits),
                options=options,
                rebuild=rebuild,
                fix=files.get("fix"),
                revert=files.get("revert"),
            )
            return result(conduct.begin(draft, repository, store, progress or _quiet))

    def tagged(self, patterns: Sequence[str]) -> list[str]:
        """Each pattern's tags in the order of their versions; or else the revision of that name."""
        names = []
        for pattern in patterns:
            found = self.repository.tags(pattern) or [pattern] * bool(self.repository.find(pattern))
            if not found:
                raise Mistake(f"no tag matches {pattern!r}. Check it, or `git fetch --tags`.")
            names += found
        return names


def check(
    case: Location | None = None,
    *,
    repo: Location | None = None,
    revs: Sequence[str] = (),
    tags: Sequence[str] = (),
    compare: Sequence[str] = (),
    runs: int | None = 10,
    rebuild: bool = False,
    progress: Listener | None = None,
    **keys: Any,
) -> Result:
    """Run the fixture at `revs` and `tags`; only compare the sources of those in `compare`.

    With `runs=None` it stops at a few failures, or at as many clean runs as the evidence needs.
    """
    call = _Call(case, repo, keys)
    if isinstance(revs, str) or isinstance(tags, str) or isinstance(compare, str):
        raise Mistake("revs, tags and compare are lists. Put the name in brackets.")
    if runs is not None and runs < 1:
        raise Mistake(f"--runs cannot be {runs}. Give at least 1.")
    run = list(dict.fromkeys([*revs, *call.tagged(tags)] or [call.case.rev or "HEAD"]))
    others = [name for name in dict.fromkeys(call.tagged(compare)) if name not in run]
    rows = [
        {"name": name, "commit": call.repository.resolve(name), "run": name in run}
        for name in run + others
    ]
    commits = [str(row["commit"]) for row in rows]
    tag_names = call.repository.tags("*") if len(run) > 1 else []
    pinned = [
        name if name in tag_names else commit for name, commit in zip(run, commits, strict=False)
    ]
    flags = {"rev": pinned, "compare": others, "runs": runs}
    patches = {"fix": call.case.fix if others else None}
    return call.investigate(
        "check", commits, {"revisions": rows, "runs": runs}, flags, rebuild, progress, patches
    )


def bisect(
    case: Location | None = None,
    *,
    repo: Location | None = None,
    rebuild: bool = False,
    progress: Listener | None = None,
    **keys: Any,
) -> Result:
    """Find the commit between `good`, which may be left out, and `bad`."""
    call = _Call(case, repo, keys)
    repository, settings = call.repository, call.case
    if settings.standalone:
        raise Mistake(f"the case {settings.name} has no history to search. Use check or validate.")
    bad = repository.resolve(settings.bad or "HEAD")
    good = settings.good and repository.resolve(settings.good)
    flags, cut_off = {"good": good, "bad": bad}, False
    if good is None and repository.is_shallow:
        # Where a shallow history ends is not where the fixture first builds.
        oldest = list(repository.history(bad, None, first_parent=True))[-1]
        if cut_off := repository.is_cut_off(oldest):
            good = oldest
    unshallow = "Run `git fetch --unshallow`."
    if good == bad:
        remedy = unshallow if cut_off else "Give a --good where the fixture passes, or none."
        raise Mistake(f"there is no history to search: both ends are {bad[:10]}. {remedy}")
    if good and not repository.merge_base(good, bad):
        remedy = unshallow if repository.is_shallow else "Give ends from one history."
        raise Mistake(f"--good and --bad have no common ancestor. {remedy}")
    skipped = sorted({commit for entry in settings.skip for commit in repository.expand(entry)})
    if bad in skipped or (good in skipped and repository.merge_base(bad, good) != good):
        raise Mistake("--skip covers an end that must be tested. Move that end, or skip less.")
    options = {"good": good, "bad": bad, "skipped": skipped, "cut_off": cut_off}
    return call.investigate(
        "start", [bad, *filter(None, [good])], options, flags, rebuild, progress
    )


def narrow(
    case: Location | None = None,
    *,
    commit: str | Result,
    repo: Location | None = None,
    rebuild: bool = False,
    progress: Listener | None = None,
    **keys: Any,
) -> Result:
    """Find the hunks of `commit`, a revision or the result of `bisect`, that bring the failure."""
    for_the_search = ("good", "bad", "skip", "first_parent")
    call = _Call(
        case, repo, {key: value for key, value in keys.items() if key not in for_the_search}
    )
    jump = None
    if isinstance(commit, Result):
        if commit.verdict not in ("regression", "since-first-build"):
            raise Mistake(f"a verdict of {commit.verdict} names no commit to narrow. Give one.")
        jump = commit.data["jump"]
        commit = str(commit.data["commit"])
    full = call.repository.resolve(commit)
    return call.investigate(
        "narrow", [full], {"commit": full, "jump": jump}, {"commit": full}, rebuild, progress
    )


def validate(
    case: Location | None = None,
    *,
    repo: Location | None = None,
    each_hunk: bool = False,
    rebuild: bool = False,
    progress: Listener | None = None,
    **keys: Any,
) -> Result:
    """Judge `fix` at `rev`. With no `fix`, here or in the case, the uncommitted edits are tried."""
    call = _Call(case, repo, keys)
    commit = call.repository.resolve(call.case.rev or "HEAD")
    # A case's revert undoes the case's fix, not another one.
    revert = None if keys.get("fix") and not keys.get("revert") else call.case.revert
    patches = {"fix": call.case.fix or WORKTREE, "revert": revert}
    options, flags = (
        {"commit": commit, "each_hunk": each_hunk},
        {"rev": commit, "each_hunk": each_hunk or None},
    )
    return call.investigate("validate", [commit], options, flags, rebuild, progress, patches)


def resume(
    id: str | None = None,
    *,
    repo: Location | None = None,
    progress: Listener | None = None,
    **keys: Any,
) -> Result:
    """Go on with an investigation, the latest by default. `keys` may change only its limits."""
    here = {key: None for key in ("via", "scheduler") if keys.get(key) == ""}
    given = {key: value for key, value in keys.items() if value is not None and key not in here}
    overrides = checked_keys(given) | here
    if fixed := overrides.keys() - {*_OF_THE_INVOCATION, "jobs"}:
        raise Mistake(f"`{min(fixed)}` cannot change within an investigation. Begin a new one.")
    with closing(Store()) as store:
        name = store.resolve(id)
        conduct.resume(name, Path(repo) if repo else None, overrides, store, progress or _quiet)
    return result(name)


def result(id: str | None = None) -> Result:
    """The stored result of an investigation, the latest by default."""
    with closing(Store()) as store:
        view = view_of(store.load(store.resolve(id)))
    return Result(view.id, view.verdict, view.headline, view.succeeded, view.as_json())


def render(*ids: str | Result, templates: Location | None = None, limit: int | None = None) -> str:
    """One Markdown report on these investigations, or the latest, in at most `limit` bytes."""
    names = [item.id if isinstance(item, Result) else item for item in ids]
    with closing(Store()) as store:
        resolved = dict.fromkeys(map(store.resolve, names) if names else [store.resolve(None)])
        investigations = [store.load(name) for name in resolved]
    return markdown(investigations, Path(templates) if templates else None, limit)
