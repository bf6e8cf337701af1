"""What is stored of one investigation. A new field needs a default, or a new FORMAT."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_serializer,
    field_validator,
)

from bisector.case.schema import Case
from bisector.model.events import Abandoned, Build, Event, Run, inputs_of
from bisector.model.variant import Variant
from bisector.system.digest import digest

FORMAT = 1


class PatchFile(BaseModel):
    name: str
    sha256: str
    """The key of the patch's text in the store."""
    error: str | None = None
    """Why this pull request could not be fetched. Its content is then empty."""


class Fixture(BaseModel):
    path: str
    mode: str
    sha256: str
    is_emptied: bool = False
    """True if an export left out the content, because the file is hidden and was never read."""


class Step(BaseModel):
    """One entry in a pipeline's plan: a stage that ran, failed or was skipped, or a note."""

    name: str
    why: str = ""
    subject: str | None = None
    """What the stage is about, where several stages have the same name."""
    id: str | None = None
    """The stage's investigation. A stage that was skipped has none."""
    error: str | None = None
    found: dict[str, Any] = {}
    """For a note, the values that it adds to the pipeline's JSON and report."""


class PipelineRecord(BaseModel):
    """What a pipeline was asked, and how far it has got. The first stage's `Spec` holds this."""

    model_config = ConfigDict(populate_by_name=True)

    name: str = Field(validation_alias="recipe", serialization_alias="recipe")
    case: Case
    arguments: list[str]
    """The name of the case and `--repo`, as the user typed them."""
    keys: dict[str, Any] = {}
    """The case keys that the user gave as flags."""
    options: dict[str, Any] = {}
    fixes: list[PatchFile] = []
    steps: list[Step] = []
    finished: bool = False

    def id_after(self, first_stage: str) -> str:
        """The pipeline's ID, which is the first stage's ID with the pipeline's name in front."""
        return f"{self.name}-{first_stage.partition('-')[2]}"


def stage_identity(
    name: str,
    subject: str | None,
    arguments: Mapping[str, object],
    keys: Mapping[str, object],
    fix: PatchFile | None,
) -> str:
    """Hash everything that a pipeline asks of a stage.

    A resumed pipeline reuses a stored stage only if this hash is the same.
    """
    if "first_parent" in keys or name == "moves":
        # Earlier releases also reset `incremental` for these stages, and hashed that too.
        keys = {**keys, "incremental": None}
    asked = [name, subject, arguments, keys, fix and {"name": fix.name, "sha256": fix.sha256}]
    return digest(json.dumps(asked, default=vars, sort_keys=True))


class Spec(BaseModel):
    """What one command was asked, with every revision and file pinned."""

    model_config = ConfigDict(populate_by_name=True)

    kind: str
    """The command, such as `check` or `start`."""
    case: Case
    arguments: list[str]
    """The command-line arguments that repeat the command."""
    repository: str
    github: str | None = None
    """`https://github.com/OWNER/REPO`, if that is the repository's remote."""
    commits: list[str] = []
    """The commits that the request names."""
    options: dict[str, Any] = {}
    """The command's typed request, in the form of JSON."""
    fixtures: list[Fixture] = []
    prerequisites: list[PatchFile] = []
    repairs: list[PatchFile] = []
    fix: PatchFile | None = None
    revert: PatchFile | None = None
    environment: dict[str, str] = {}
    """The GPU, driver and compilers, for the report."""
    flags: dict[str, str] = {}
    """Variables such as NVCC_APPEND_FLAGS, without which the command does not reproduce."""
    conditions: dict[str, str] = {}
    """Everything that must be the same for runs to be counted together, such as the GPU model."""
    is_observed: bool = False
    """True if the commands' inputs were found by observing their file accesses. Earlier releases
    guessed the inputs from the text of the commands."""
    uncommitted: list[str] = []
    """The checkout's edited files and untracked tests, if the command is about its HEAD."""
    called_from: str = ""
    """The subfolder of the checkout from which the user started the tool. Empty if the build or run
    command mentions that folder."""
    started_in: str = ""
    """The absolute path of the folder from which the user started the tool."""
    private: dict[str, str] = {}
    """The home folder, the host name and the secrets in the commands, for reports to hide."""
    rebuild: bool = False
    seed: int = 0
    version: str = ""
    pipeline: PipelineRecord | None = Field(
        default=None, validation_alias="chain", serialization_alias="chain"
    )
    """Only the first stage of a pipeline has this."""
    follows: str | None = None
    """In a later stage of a pipeline, this is the ID of the first stage."""
    stage: str | None = None
    """In any stage of a pipeline, this is its `stage_identity`."""
    save_patch: str | None = None
    imported: bool = False
    redacted: bool = False
    """True if an export took a secret out of the commands or files."""

    @property
    def files(self) -> list[Fixture | PatchFile]:
        patches = (*self.prerequisites, *self.repairs, self.fix, self.revert)
        fixes = self.pipeline.fixes if self.pipeline else ()
        return [*self.fixtures, *filter(None, patches), *fixes]


class Stored(BaseModel):
    """One event of an investigation. Exactly one of the first three fields is set."""

    build: Build | None = None
    run: Run | None = None
    abandoned: Abandoned | None = None
    discarded: str | None = None
    """Why the user threw this run out."""

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls.model_validate({type(event).__name__.lower(): event})

    @field_validator("build", "run", "abandoned", mode="before")
    @classmethod
    def _read_variant(cls, event: object) -> object:
        """Parse the variant from its name, which the stored format keeps in the field `subject`."""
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
    """The command's findings, in the form of JSON. It is None until the command stops."""

    @property
    def runs(self) -> list[Run]:
        return [event.run for event in self.events if event.run and not event.discarded]

    @property
    def builds(self) -> list[Build]:
        return [event.build for event in self.events if event.build]

    @property
    def commands(self) -> list[Build | Run]:
        """Every build and run in order, discarded ones too."""
        return [event for stored in self.events if (event := stored.build or stored.run)]

    @property
    def counted_events(self) -> list[Build | Run]:
        """The builds and runs that a strategy is told again when it resumes."""
        kept = (stored for stored in self.events if not stored.discarded)
        return [event for stored in kept if (event := stored.build or stored.run)]

    @property
    def inputs(self) -> dict[str, str]:
        """The fingerprints of the files outside the copy that the commands read."""
        return inputs_of(self.commands)
