"""The keys of `case.toml`, and their validation.

Each field's description completes the sentence "Give ..." in an error message.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_serializer

from bisector.model.numbers import METRICS, definition_of
from bisector.model.pins import AXIS, Pin

FORMAT = 1
WORKTREE = "WORKTREE"
"""Given in place of a patch, this name means the user's uncommitted edits."""
PULL_REQUEST = "pull request "
"""A patch's name that starts with this prefix is a pull request, such as "pull request 12"."""

_RANGE = re.compile(r"(-?[0-9]+)\.\.(-?[0-9]+)(?::(-?[0-9]+))?")
_BROKEN_RANGE = re.compile(r"-?[0-9][0-9.]*\.\.")
_MOST_DIGITS = 15

Tool = Literal["racecheck", "memcheck", "initcheck", "synccheck"]


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression ({error})") from None
    return pattern


def _has_group(pattern: str) -> str:
    if not re.compile(pattern).groups:
        raise ValueError("has no group in brackets")
    return pattern


def inside_the_copy(path: str) -> str:
    pure = PurePosixPath(path)
    if pure.is_absolute() or ".." in pure.parts or ".git" in pure.parts:
        raise ValueError(f"{path!r} leaves the private copy")
    return str(pure)


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    units = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
    part = r"(\d+(?:\.\d+)?) ?(min|[smhd]|$) ?"
    if not re.fullmatch(f"(?:{part})+", value):
        raise ValueError(f"{value!r} is not a duration")
    return sum(float(number) * units[unit] for number, unit in re.findall(part, value))


def _metric(name: str) -> str:
    if name not in METRICS and not re.compile(_regex(name)).groups:
        raise ValueError(f"{name!r:.80} is no metric's name, and has no group in brackets")
    return name


def _percentage(value: object) -> object:
    """Parse "2%" or 0.02. A bare 2 is refused, because it could mean 2% or 200%."""
    if isinstance(value, str):
        if not (found := re.fullmatch(r" *(\d*\.?\d+(?:e-?\d)?) *(%?) *", value)):
            raise ValueError(f"{value!r} is not a percentage")
        if found[2]:
            return float(found[1]) / 100
        value = float(found[1])
    if isinstance(value, int | float) and value >= 1:
        raise ValueError(f"{value:g} needs a percent sign")
    return value


def split_axis(text: str) -> tuple[str, Sequence[str] | range]:
    """Split `NAME=A,B,C` or `NAME=LO..HI[:STEP]` into the name and the values.

    A backslash escapes a comma. A range may be too long to list, so it stays a `range`.
    """
    name, is_listed, listed = text.partition("=")
    if Pin(name, "").is_variable and (found := _RANGE.fullmatch(listed)):
        if any(len(number or "") > _MOST_DIGITS for number in found.groups()):
            raise ValueError(f"has a number of over {_MOST_DIGITS} digits")
        low, high, step = (int(number or 1) for number in found.groups())
        if low > high or step < 1:
            raise ValueError(f"{text!r} does not count upwards")
        return name, range(low, high + 1, step)
    values = re.split(r"(?<!\\),", listed) if is_listed else []
    return name, [value.replace("\\,", ",") for value in values]


def _axis(text: str) -> str:
    name, values = split_axis(text)
    if not re.fullmatch(AXIS, name, re.ASCII) or (Pin(name, "").is_variable and not values):
        raise ValueError(f"{text!r} names no axis")
    if isinstance(values, range):
        return text
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    if Pin(name, "").is_variable and not values[1:] and _BROKEN_RANGE.match(values[0]):
        raise ValueError(f"{text!r} is not a range of whole numbers")
    return text


def _variable(text: str) -> str:
    if not Pin.parse(text).is_variable:
        raise ValueError(f"{text!r} is not a variable")
    return text


def _pin(text: str) -> str:
    if not re.match(f"{AXIS}=", text, re.ASCII):
        raise ValueError(f"{text!r} names no axis and version")
    return text


def _none_as_unset(value: object) -> object:
    """Accept the word "none", so that a flag can switch off what the case file sets."""
    return None if value == "none" else value


def _one_or_several(items: object) -> object:
    """Store a single fix or axis as a string, which is the form that stored evidence uses."""
    if not isinstance(items, list):
        return items
    return items if items[1:] else next(iter(items), None)


def _pull_request_numbers(value: object) -> object:
    values = value if isinstance(value, list) else [value]
    return [str(item).removeprefix("#") if isinstance(item, int | str) else item for item in values]


def _command(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text.strip()


Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Command = Annotated[Text, AfterValidator(_command)]
Regex = Annotated[Text, AfterValidator(_regex)]
PathInCopy = Annotated[Text, AfterValidator(inside_the_copy)]
AxisText = Annotated[Text, AfterValidator(_axis)]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=1e9)]
Share = Annotated[float, BeforeValidator(_percentage), Field(gt=0)]
Count = Annotated[int, Field(ge=1)]

_DURATION = 'a duration, such as 90 or "30m"'
_PATCH = "a patch file or a revision"
_REVISION = 'a revision in quotes, such as "v4.3.5"'
_REGEX = "a regular expression"
_SHARE = 'a percentage, such as "2%"'
_SWITCH = "true or false"


class Case(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    format: Literal[1] = Field(1, description="1")
    name: str = Field("", description="a short name")
    summary: str = Field("", description="a line of text")
    needs: str = Field("", description="a line of text")
    standalone: bool = Field(False, description=_SWITCH)

    run: Command | Literal[""] = Field("", description='a shell command, such as "./fixture"')
    build: Command | None = Field(None, description="a shell command")
    prebuilt: Command | None = Field(None, description="a shell command")
    files: list[Text] = Field([], description='a list such as ["fixture.cu", "URL:name.cu"]')
    apply: list[Text] = Field([], description="a list of patch files or revisions")
    paths: list[PathInCopy] = Field(
        [], description='a list of paths in the repository, such as ["src"]'
    )
    depfile: PathInCopy | None = Field(None, description="a path in the copy")
    inputs: list[Text] = Field([], description="a list of outside files or folders")
    env: list[Annotated[str, Field(pattern=r"^\w+$")]] = Field(
        [], description="variables' names alone; to set one, put NAME=VALUE before the command"
    )
    incremental: bool = Field(True, description=_SWITCH)
    build_timeout: Seconds = Field(4 * 3600, description=_DURATION)

    gpu: Annotated[str, Field(pattern=r"^(?i:sm_?)\d{2,3}[af]?\+?$")] | None = Field(
        None, description='an architecture, such as "sm_90", or "sm_80+" for that or newer'
    )
    multi_gpu: bool = Field(False, description=_SWITCH)
    sanitizer: Annotated[Tool | None, BeforeValidator(_none_as_unset)] = Field(
        None, description="racecheck, memcheck, initcheck, synccheck or none"
    )
    also: list[Literal["plain"] | Tool] = Field([], description='a list of "plain" and tools')
    timeout: Seconds = Field(600, description=_DURATION)
    on_timeout: Literal["fail", "skip"] = Field("fail", description='"fail" or "skip"')

    match: Regex | None = Field(None, description=_REGEX)
    require: Regex | None = Field(None, description=_REGEX)
    fail_pattern: Regex | None = Field(None, description=_REGEX)
    count_pattern: Annotated[Regex, AfterValidator(_has_group)] | None = Field(
        None, description=f"{_REGEX} whose last group is a count"
    )
    skip_exit_codes: list[Annotated[int, Field(ge=1, le=255)]] = Field(
        [], description="a list of exit codes, such as [2]"
    )
    ignore_hazards: list[Regex] = Field([], description="a list of regular expressions")

    metric: Annotated[Text, AfterValidator(_metric)] | None = Field(
        None, description=f"one of {', '.join(METRICS)}, or {_REGEX} whose last group is the number"
    )
    select: Regex | None = Field(None, description=_REGEX)
    higher_is_better: bool | None = Field(None, description=_SWITCH)
    min_change: Annotated[Share, Field(le=1000)] = Field(0.02, description=_SHARE)
    build_error: bool = Field(False, description=_SWITCH)
    repair: list[Text] = Field([], description="a list of patch files or revisions")
    deterministic: bool = Field(False, description=_SWITCH)
    min_rate: Annotated[Share, Field(ge=1e-5, le=1)] = Field(0.02, description=_SHARE)
    shake: bool | None = Field(None, description=_SWITCH)
    """None leaves it to each command to add delays where the bug may be a race."""
    shake_seed: Annotated[int, Field(ge=0)] | None = Field(None, description="a whole number")

    rev: Text | None = Field(None, description=_REVISION)
    good: Text | None = Field(None, description=_REVISION)
    bad: Text | None = Field(None, description=_REVISION)
    skip: list[Text] = Field([], description='a list of revisions or ranges, such as ["a..b"]')
    over: Annotated[AxisText | list[AxisText] | None, BeforeValidator(_one_or_several)] = Field(
        None, description="NAME=A,B,C, NAME=LO..HI[:STEP], cuda, pypi:NAME or conda:NAME"
    )
    parameters: list[Annotated[AxisText, AfterValidator(_variable)]] = Field(
        [], description='a list such as ["TILE_M=64,128", "K=128..1024:128"], smallest values first'
    )
    pins: list[Annotated[Text, AfterValidator(_pin)]] = Field(
        [], description='a list of AXIS=VERSION, such as ["cuda=12.4"]'
    )
    inside: list[Annotated[Text, Field(pattern=r"^[^:\x00]+:[^\x00]+$")]] = Field(
        [], description='a list of REV:PATH, outermost first, such as ["v2.0:third_party/cutlass"]'
    )
    first_parent: bool = Field(False, description=_SWITCH)
    fix: Annotated[Text | list[Text] | None, BeforeValidator(_one_or_several)] = Field(
        None, description=f"{_PATCH}, or a list of them"
    )
    pr: Annotated[
        list[Annotated[str, Field(pattern=r"^[1-9][0-9]*(@[0-9a-f]{7,64})?$")]],
        BeforeValidator(_pull_request_numbers),
    ] = Field([], description="a pull request's number, or NUMBER@COMMIT")
    revert: Text | None = Field(None, description=_PATCH)
    bench: Command | None = Field(None, description="a shell command that prints a time")
    tests: list[Text] | None = Field(
        None, description='a list of paths or globs, such as ["checks", "*.golden"]'
    )

    confidence: float = Field(0.99, ge=0.5, le=0.99999, description="a number from 0.5 to 0.99999")
    max_runs: Count = Field(5000, description="a whole number, at least 1")
    budget: Seconds | None = Field(None, description=_DURATION)
    jobs: Annotated[int, Field(ge=1, le=256)] | None = Field(None, description="from 1 to 256")
    via: Command | None = Field(None, description='a command, such as "ssh gpu-box" or "srun -G1"')
    scheduler: Text | None = Field(None, description='an address, such as "tls://head:8786"')

    @field_serializer("min_change", "min_rate")
    def _as_percentage(self, share: float) -> str:
        return f"{100 * share:.12g}%"

    @property
    def varied(self) -> list[str]:
        """Each `--over`."""
        return [self.over] if isinstance(self.over, str) else self.over or []

    @property
    def all_pins(self) -> list[str]:
        """Each `--with`, and the last value of each parameter that nothing else varies or pins."""
        taken = set(map(axis_of, (*self.varied, *self.pins)))
        others = (split_axis(text) for text in self.parameters if axis_of(text) not in taken)
        return [*self.pins, *(f"{name}={values[-1]}" for name, values in others)]

    @property
    def free_parameters(self) -> list[str]:
        """The parameters that `--with` does not pin."""
        pinned = set(map(axis_of, self.pins))
        return [text for text in self.parameters if axis_of(text) not in pinned]

    @property
    def axes(self) -> list[str]:
        """The names of the axes that `--over`, `--with` and the parameters use."""
        return list(map(axis_of, (*self.varied, *self.all_pins)))

    @property
    def fixes(self) -> list[str]:
        named = [self.fix] if isinstance(self.fix, str) else self.fix or []
        return [*named, *(PULL_REQUEST + number for number in self.pr)]

    @property
    def inside_prefix(self) -> str:
        """The folder of the `--inside` submodule, with a final slash. It is empty without one."""
        return "".join(f"{entry.partition(':')[2].rstrip('/')}/" for entry in self.inside)

    @property
    def may_be_shaken(self) -> bool:
        """True if a run of this case's builds may get delays, so that they must keep their PTX."""
        return not (self.reads_ptxas or self.build_error) if self.shake is None else self.shake

    @property
    def reads_ptxas(self) -> bool:
        """True if builds record the kernels' sizes. The stage that runs `--bench` does without
        them, so that it can use the builds of the validation."""
        return bool(self.metric) and (self.metric, self.run) != ("time", self.bench)

    @property
    def needs_a_run(self) -> bool:
        is_of_build = self.metric and definition_of(self.metric).source in ("ptxas", "build timer")
        return not (self.build_error or is_of_build)

    @property
    def commands(self) -> str:
        """The text of all the shell commands, one to a line."""
        return "\n".join(filter(None, (self.build, self.prebuilt, self.run)))

    @property
    def needs_source(self) -> str | None:
        """The first setting that a finished artifact cannot serve, as the user writes it."""
        settings = {
            "--apply": self.apply,
            "--shake": self.shake and self.build,  # An artifact may lack the PTX that delays need.
            "--build-error": self.build_error,
            f"--metric {self.metric}": not self.needs_a_run,
            "--over": self.over,
            "--inside": self.inside,
            "standalone": self.standalone,
        }
        return next((name for name, is_set in settings.items() if is_set), None)

    @property
    def uses_artifacts(self) -> bool:
        return bool(self.prebuilt) and not self.needs_source

    @property
    def has_only_artifacts(self) -> bool:
        """True if the case has `prebuilt` but no `build`, so that nothing can be built here."""
        return bool(self.prebuilt) and not self.build


def axis_of(text: str) -> str:
    return text.partition("=")[0]


def is_url(text: str) -> bool:
    return text.startswith(("https://", "http://"))


def split_file(entry: str) -> tuple[str, str]:
    """Split `SRC[:DEST]` into its source and destination.

    The colons in a URL's scheme and host do not count.
    """
    start = entry.find("/", len("https://")) if is_url(entry) else 0
    colon = entry.rfind(":", max(start, 0)) if start >= 0 else -1
    source, destination = (entry, "") if colon < 0 else (entry[:colon], entry[colon + 1 :])
    name = PurePosixPath(re.split(r"[?#]", source)[0] if is_url(source) else source).name
    return source, destination + name if destination[-1:] in ("", "/") else destination
