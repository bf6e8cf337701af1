"""What is stored of one investigation. A new field needs a default, or a new FORMAT."""

from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, field_serializer, field_validator

from bisector.case.schema import Case
from bisector.model.events import Abandoned, Build, Event, Run, inputs_of
from bisector.model.variant import Variant

FORMAT = 1


class PatchFile(BaseModel):
    name: str
    sha256: str
    """Names the content in the store."""
    error: str | None = None
    """Why one of several pull requests could not be had. Its content is then empty."""


class Fixture(BaseModel):
    path: str
    mode: str
    sha256: str


class Step(BaseModel):
    """A stage of a chain that ran, failed or was left out; or something that its recipe found."""

    name: str
    why: str = ""
    subject: str | None = None
    id: str | None = None
    error: str | None = None
    found: dict[str, Any] = {}


class Chain(BaseModel):
    """Questions that a recipe asks one after another."""

    recipe: str
    case: Case
    arguments: list[str]
    keys: dict[str, Any] = {}
    """The call's, which with `arguments` make each stage's command."""
    options: dict[str, Any] = {}
    fixes: list[PatchFile] = []
    steps: list[Step] = []
    finished: bool = False

    def id_after(self, first: str) -> str:
        """Its own ID, which is another name for its first stage's."""
        return f"{self.recipe}-{first.partition('-')[2]}"


class Spec(BaseModel):
    """The question, with every revision and file pinned."""

    kind: str
    case: Case
    arguments: list[str]
    """The command that asks it again."""
    repository: str
    github: str | None = None
    """`https://github.com/OWNER/REPO`, if that is the repository's remote."""
    commits: list[str] = []
    """The commits that the question names."""
    options: dict[str, Any] = {}
    """The question's `Request`."""
    fixtures: list[Fixture] = []
    prerequisites: list[PatchFile] = []
    repairs: list[PatchFile] = []
    fix: PatchFile | None = None
    revert: PatchFile | None = None
    environment: dict[str, str] = {}
    flags: dict[str, str] = {}
    """Variables such as NVCC_APPEND_FLAGS, without which the command does not reproduce."""
    conditions: dict[str, str] = {}
    """All that must stay the same for runs to be pooled."""
    surroundings: dict[str, str] | None = None
    """More of the same. None in the first release's evidence, which is not held to them."""
    is_observed: bool = False
    """False for earlier releases, which took the conditions from the text of the commands."""
    uncommitted: list[str] = []
    """The checkout's edited files and untracked tests, if the question is about its HEAD."""
    called_from: str = ""
    """The subfolder of the checkout in which the user called, if the commands do not name it."""
    private: dict[str, str] = {}
    """The home folder, the host name and the secrets in the commands, for reports to hide."""
    rebuild: bool = False
    seed: int = 0
    version: str = ""
    narrowing: list[str] | None = None
    """What older evidence of `start --narrow` has in place of `chain`."""
    chain: Chain | None = None
    """Of a chain's first stage."""
    follows: str | None = None
    """Of a later stage: the first one's ID."""
    stage: str | None = None
    """Its identity within its chain."""
    save_patch: str | None = None
    imported: bool = False
    redacted: bool = False
    """Whether an export took a secret out of its commands or files."""

    @property
    def files(self) -> list[Fixture | PatchFile]:
        patches = (*self.prerequisites, *self.repairs, self.fix, self.revert)
        return [*self.fixtures, *filter(None, patches), *(self.chain.fixes if self.chain else ())]


class Stored(BaseModel):
    build: Build | None = None
    run: Run | None = None
    abandoned: Abandoned | None = None
    discarded: str | None = None
    """Why the user threw this run out."""

    @field_validator("build", "run", "abandoned", mode="before")
    @classmethod
    def _read_variant(cls, event: object) -> object:
        """Format 1 holds the variant's name, as `subject`."""
        if isinstance(event, dict) and isinstance(name := event.get("subject"), str):
            return event | {"variant": Variant.parse(name)}
        return event

    @field_serializer("build", "run", "abandoned", mode="wrap", when_used="unless-none")
    def _write_variant(self, event: Event, dump: SerializerFunctionWrapHandler) -> object:
        fields = {key: value for key, value in dump(event).items() if key != "variant"}
        return {"subject": str(event.variant), **fields}


class Investigation(BaseModel):
    id: str
    created: str
    spec: Spec
    events: list[Stored] = []
    verdict: dict[str, Any] | None = None
    """The question's `Findings`."""

    @property
    def runs(self) -> list[Run]:
        return [event.run for event in self.events if event.run and not event.discarded]

    @property
    def builds(self) -> list[Build]:
        return [event.build for event in self.events if event.build]

    @property
    def commands(self) -> list[Build | Run]:
        """Every build and run in order, discarded ones too."""
        return [its for event in self.events if (its := event.build or event.run)]

    @property
    def inputs(self) -> dict[str, str]:
        return inputs_of(self.commands)
