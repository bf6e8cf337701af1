"""What is stored of one investigation. A new field needs a default, or a new FORMAT."""

from typing import Any, Literal

from pydantic import BaseModel

from bisector.case.schema import Case
from bisector.trial import Abandoned, Build, Run

FORMAT = 1

Kind = Literal["check", "start", "validate", "narrow"]


class PatchFile(BaseModel):
    name: str
    sha256: str
    """Names the content in the store."""


class Fixture(BaseModel):
    path: str
    mode: str
    sha256: str


class Spec(BaseModel):
    """The question, with every revision and file pinned."""

    kind: Kind
    case: Case
    arguments: list[str]
    """The command that asks it again."""
    repository: str
    github: str | None = None
    """`https://github.com/OWNER/REPO`, if that is the repository's remote."""
    commits: list[str] = []
    """The commits that the question names."""
    options: dict[str, Any] = {}
    fixtures: list[Fixture] = []
    prerequisites: list[PatchFile] = []
    fix: PatchFile | None = None
    revert: PatchFile | None = None
    environment: dict[str, str] = {}
    flags: dict[str, str] = {}
    """Variables such as NVCC_APPEND_FLAGS, without which the command does not reproduce."""
    conditions: dict[str, str] = {}
    """All that must stay the same for runs to be pooled."""
    private: dict[str, str] = {}
    """The home folder, the host name and the secrets in the commands, for reports to hide."""
    rebuild: bool = False
    seed: int = 0
    version: str = ""


class Stored(BaseModel):
    build: Build | None = None
    run: Run | None = None
    abandoned: Abandoned | None = None
    discarded: str | None = None
    """Why the user threw this run out."""


class Investigation(BaseModel):
    id: str
    created: str
    spec: Spec
    events: list[Stored] = []
    verdict: dict[str, Any] | None = None
    """The strategy's verdict, with what the report needs from the repository."""

    @property
    def runs(self) -> list[Run]:
        return [event.run for event in self.events if event.run and not event.discarded]

    @property
    def builds(self) -> list[Build]:
        return [event.build for event in self.events if event.build]
