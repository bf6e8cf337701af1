"""A project with a bug, a patch to it, and what `validate` says of the two."""

import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import bisector

PYTHON = sys.executable

Edit = tuple[str, str | None, str | None]
"""A path, the text to replace, and what replaces it. With no text to replace the whole file is
written, or deleted."""


@dataclass(frozen=True)
class Project:
    name: str
    files: dict[str, str]
    keys: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Patch:
    project: Project
    title: str
    edits: list[Edit]

    def __str__(self) -> str:
        return f"{self.project.name}: {self.title}"

    def patched(self) -> dict[str, str | None]:
        files: dict[str, str | None] = dict(self.project.files)
        for path, old, new in self.edits:
            assert old is None or old in files[path], f"{self}: {path} lacks {old!r}"
            files[path] = new if old is None else files[path].replace(old, new, 1)
        return files


@dataclass(frozen=True)
class Answer:
    verdict: str
    words: str
    builds: int | None = None


def _commit(folder: Path, files: dict[str, str | None]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (folder / name).unlink()
        else:
            (folder / name).write_text(text)
    git = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.invalid"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Change"]):
        subprocess.run([*git, *words], check=True, capture_output=True)


def validate(patch: Patch, folder: Path, **keys: object) -> Answer:
    """`folder` becomes the repository."""
    _commit(folder, patch.project.files)
    _commit(folder, patch.patched())
    # No fixture here flakes, so a few runs of each arm say all that more would.
    few_runs = {"deterministic": "metric" not in patch.project.keys, "confidence": 0.75}
    keys = {**few_runs, **patch.project.keys, **keys}
    try:
        result = bisector.validate(repo=folder, rev="HEAD^", fix="HEAD", jobs=1, **keys)
    except bisector.Mistake as refusal:
        return Answer("refused", str(refusal))
    return Answer(result.verdict, result.headline, result.data["builds"])
