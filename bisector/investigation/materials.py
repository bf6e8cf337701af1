"""What goes into every copy: a commit's files, then the fixtures, then the prerequisites."""

from collections.abc import Collection
from pathlib import Path

from bisector import folders
from bisector.case.schema import WORKTREE, Case
from bisector.errors import Mistake
from bisector.evidence.record import PatchFile, Spec
from bisector.evidence.store import Store
from bisector.lab import git, locks, patch, tree
from bisector.lab.git import Repository
from bisector.lab.patch import FileDiff
from bisector.lab.patcher import Patcher
from bisector.lab.source import Source, is_within


def open_repository(case: Case, folder: Path) -> Repository:
    """A standalone case is all fixture, so one empty commit stands in for its history."""
    if not case.standalone:
        return Repository(folder)
    empty = folders.cache() / "standalone.git"
    with locks.lock(folders.cache() / "locks" / "standalone"):
        if not (empty / "refs" / "heads" / "main").exists():
            tree.remove(empty)
            git.create_repository(empty, [("Standalone case", {})])
    return Repository(empty)


def read_patch(name: str, repository: Repository, case: Case, store: Store) -> PatchFile:
    """From a file, a commit, a range of commits, or the uncommitted edits."""
    if name == WORKTREE:
        name, text = "uncommitted edits", repository.uncommitted_edits()
        if not text:
            raise Mistake(
                "there is no fix to try: no tracked file has uncommitted edits. Give a patch or "
                "a commit with --fix."
            )
    elif Path(name).is_absolute() and Path(name).is_file():
        name, text = (
            Path(name).name,
            git.to_text(folders.read_limited(Path(name), patch.MOST_PATCH_BYTES)),
        )
    else:
        old, new = (
            Source.of_commit(repository, end, case.paths) for end in _ends(name, repository)
        )
        if not (text := old.patch_to(new)):
            raise Mistake(f"{name} changes nothing in the copy. Check the revision, and --path.")
    patch.parse(text, name)
    return PatchFile(name=name, sha256=store.keep(git.to_bytes(text)))


def _ends(name: str, repository: Repository) -> tuple[str, str]:
    old, dots, new = name.partition("..." if "..." in name else "..")
    first, last = (repository.find(end or "HEAD") for end in (old, new if dots else old))
    if first is None or last is None:
        raise Mistake(f"{name!r} is neither a patch file nor a revision. Check the name.")
    if dots == "...":
        return repository.merge_base(first, last) or first, last
    return (first if dots else parent_of(last, repository)), last


def parent_of(commit: str, repository: Repository) -> str:
    if parents := repository.parents(commit):
        return parents[0]
    remedy = "Run `git fetch --unshallow`." if repository.is_cut_off(commit) else "Give another."
    raise Mistake(f"commit {commit[:10]} has no parent here. {remedy}")


def require_paths(sources: list[Source], case: Case) -> None:
    for wanted in case.paths:
        if not any(is_within(path, [wanted]) for source in sources for path in source.entries):
            folder = sources[0].repository.folder
            raise Mistake(f"{folder} has nothing under {wanted!r}. Check --path, and --repo.")


class Materials:
    def __init__(self, spec: Spec, repository: Repository, store: Store) -> None:
        self.repository, self._paths = repository, spec.case.paths
        self.patcher = Patcher(spec.case.paths)
        self._store = store
        empty = Source(repository, {})
        self._fixtures = {
            f.path: empty.entry_for(store.file(f.sha256), f.mode) for f in spec.fixtures
        }
        self._prerequisites = [(file.name, self.diffs(file)) for file in spec.prerequisites]

    def diffs(self, file: PatchFile) -> list[FileDiff]:
        return patch.parse(git.to_text(self._store.file(file.sha256)), file.name)

    def committed(self, commit: str) -> Source:
        return Source.of_commit(self.repository, commit, self._paths)

    def complete(self, source: Source) -> Source:
        source = source.changed(self._fixtures)
        for name, diffs in self._prerequisites:
            source = self.patcher.apply(source, diffs, name)
        return source

    def at(self, commit: str) -> Source:
        return self.complete(self.committed(commit))

    def unpatched(self, commit: str | None, names: Collection[str]) -> dict[str, str]:
        """By file name: the one file of that name, if the copy has it as the commit does."""
        if not (commit and names):
            return {}
        committed, copy = self.committed(commit), self.at(commit)
        found = {name: [p for p in copy.entries if f"/{p}".endswith(f"/{name}")] for name in names}
        return {
            name: paths[0]
            for name, paths in found.items()
            if len(paths) == 1 and committed.entries.get(paths[0]) == copy.entries[paths[0]]
        }
