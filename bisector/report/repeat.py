"""Writes the one command that repeats an investigation on someone else's machine.

The command names no local path. It refers to the files that the script of `reproduce.py` writes.
"""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath

from bisector.answers.answer import AnyAnswer
from bisector.answers.check import CheckAnswer
from bisector.answers.start import SearchAnswer
from bisector.case.flags import FIX_KEYS, LIMIT_KEYS, SEARCH_KEYS, as_flags
from bisector.case.load import load_case
from bisector.case.schema import Case
from bisector.evidence.record import PatchFile, Spec
from bisector.evidence.shared_files import withheld_files
from bisector.model.pins import version_at
from bisector.report.shaken import Shaken
from bisector.system.folders import bundled_cases

CHECKOUT = "CHECKOUT"
"""The variable that stands for the path of the user's checkout in their commands."""

_LOCAL_KEYS = ("format", "name", "summary", "needs", "inputs", "jobs", "incremental", *LIMIT_KEYS)
_FILE_KEYS = ("files", "apply", "repair", "revert", *FIX_KEYS)
_REVISION_KEYS = ("rev", "good", "bad")
_KEYS_WITH_FLAGS = {
    "check": ("over", "also"),
    "shrink": ("over",),
    "start": ("over", "first_parent"),
    "triage": ("over", "first_parent", "bench", *FIX_KEYS),
    "validate": ("also", "revert", "tests", "bench", *FIX_KEYS),
}
"""For each command, the case keys that it accepts as flags although other commands do not."""
_KEYS_FOR_A_CASE_FILE = ("standalone", "also", "revert", "tests", "parameters")


class NamedFiles:
    """Chooses a file name for each fixture and patch, for use in the report reader's clone."""

    def __init__(self, answer: AnyAnswer, first_stage: Spec | None) -> None:
        spec, self.withheld = answer.spec, withheld_files(answer.investigation)
        used = (file for file in spec.fixtures if self.withheld.get(file.path) != "unused")
        self.contents = {file.path: file.sha256 for file in used}
        """Maps each name to the SHA-256 of the file."""
        self.fixtures = list(self.contents)
        self.prerequisites = [self._add(file, "prerequisite") for file in spec.prerequisites]
        self.repairs = [self._add(file, "repair") for file in spec.repairs]
        pipeline = first_stage and first_stage.pipeline
        fixes = pipeline.fixes if pipeline else filter(None, [spec.fix])
        names = {fix.sha256: self._add(fix, "fix") for fix in fixes if not fix.error}
        self.fixes = list(names.values())
        # A combination of the pipeline's fixes is a patch of its own.
        own = spec.fix
        self.own_fix = (names.get(own.sha256) or self._add(own, "together")) if own else ""
        self.revert = self._add(spec.revert, "revert") if spec.revert else None

    def _add(self, patch: PatchFile, role: str) -> str:
        """Give a patch its own file name if that is simple, or else name it after its role."""
        is_plain = re.fullmatch(r"\w[\w.-]*\.(?:patch|diff)", patch.name)
        name = PurePosixPath(patch.name if is_plain else f"{role}.patch")
        numbered = (f"{name.stem}-{n}{name.suffix}" for n in range(2, len(self.contents) + 3))
        chosen = next(n for n in (str(name), *numbered) if n not in self.contents)
        self.contents[chosen] = patch.sha256
        return chosen

    def as_keys(self) -> dict[str, object]:
        files = [f"{path}:{path}" if "/" in path or ":" in path else path for path in self.fixtures]
        return {
            "files": files,
            "apply": self.prerequisites,
            "repair": self.repairs,
            "fix": self.fixes,
            "revert": self.revert,
        }


def repeat_command(answer: AnyAnswer, first_stage: Spec | None = None) -> str:
    """Write the command line. For a pipeline, pass the answer that heads its report, and the `Spec`
    of its first stage."""
    pipeline = first_stage and first_stage.pipeline
    command = pipeline.name if pipeline else answer.command
    case = pipeline.case if pipeline else answer.case
    keys = _settings(case, answer.spec) | NamedFiles(answer, first_stage).as_keys()
    keys |= _revisions(answer, command)
    options = pipeline.options if pipeline else answer.spec.options
    keys |= {name: True for name in ("narrow", "each_hunk") if options.get(name)}
    typed = pipeline.arguments if pipeline else answer.spec.arguments
    if typed and typed[0] == case.name and case.name in bundled_cases():
        return _of_bundled_case(command, case, keys, answer.spec)
    return _command_line(command, keys, answer.spec)


def shaken_check(answer: AnyAnswer, files: NamedFiles) -> str:
    """The `check` command that reproduces a bug with injected delays at the checked-out commit."""
    keys = _settings(answer.case, answer.spec) | files.as_keys()
    for key in (*SEARCH_KEYS, "over", "skip", "inside", "revert", "tests", "also", *FIX_KEYS):
        keys.pop(key, None)
    keys.pop("parameters", None)  # The script has already exported their values.
    keys["shake_seed"] = Shaken.of(answer.investigation.runs).seed
    return _command_line("check", keys, answer.spec)


def portable(command: str, spec: Spec) -> str:
    """Put a variable in place of the checkout's path."""
    return re.sub(rf"(?<![\w./]){re.escape(spec.repository)}(?![\w.-])", f"${CHECKOUT}", command)


def _settings(case: Case, spec: Spec) -> dict[str, object]:
    """The case's keys that name no file and no revision, and that differ from their defaults."""
    changed = {
        key for key, field in Case.model_fields.items() if getattr(case, key) != field.default
    }
    keys = case.model_dump(include=changed - {*_LOCAL_KEYS, *_FILE_KEYS, *_REVISION_KEYS})
    if not case.metric:  # Early releases stored this key as false in every case.
        keys.pop("higher_is_better", None)
    if not (case.shake or "--no-shake" in spec.arguments):  # They did the same with this one.
        keys.pop("shake", None)
    given = (key for key in ("build", "prebuilt", "run", "bench") if key in keys)
    commands = {key: portable(keys.pop(key), spec) for key in given}
    return commands | {key: _tidy(value) for key, value in keys.items()}


def _tidy(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _revisions(answer: AnyAnswer, command: str) -> dict[str, object]:
    def name(point: str | None) -> str | None:
        described = answer.findings.commits.get(point or "")
        return described.tag if described and described.tag else point and version_at(point)

    commit = None if answer.case.standalone else name(answer.spec.commits[0])
    if isinstance(answer, SearchAnswer):
        request = answer.asked
        ends = {"good": None if request.cut_off else name(request.good), "bad": name(request.bad)}
        # `triage` has no --rev. With --over it takes the commit that is checked out.
        return {**ends, "rev": commit if request.span and command != "triage" else None}
    if command == "triage":
        return {"bad": commit}
    if isinstance(answer, CheckAnswer):
        commits = dict.fromkeys(row.commit for row in answer.revisions if row.run)
        ends = {"good": answer.case.good, "bad": answer.case.bad} if answer.case.over else {}
        revisions = list(map(name, commits)) if commit else None
        return {"rev": revisions, "runs": answer.request.runs, **ends}
    return {"commit" if command == "narrow" else "rev": commit}


def _of_bundled_case(command: str, case: Case, keys: Mapping[str, object], spec: Spec) -> str:
    """Write the command for a case that ships with the tool, with only the keys that differ."""
    bundled = load_case(case.name)
    same = {key for key in Case.model_fields if getattr(case, key) == getattr(bundled, key)}
    same |= {
        key for key in _FILE_KEYS if _names(getattr(case, key)) == _names(getattr(bundled, key))
    }
    different = {
        key: value for key, value in keys.items() if key in _REVISION_KEYS or key not in same
    }
    return _command_line(command, different, spec, case.name)


def _names(paths: str | list[str] | None) -> list[str]:
    """Keep only the file names, since the case may have been in another folder when it was run."""
    return [
        PurePosixPath(path).name for path in ([paths] if isinstance(paths, str) else paths or [])
    ]


def _command_line(command: str, keys: Mapping[str, object], spec: Spec, case: str = "") -> str:
    with_flags = _KEYS_WITH_FLAGS.get(command, ())
    lacks_flag = {key for flags in _KEYS_WITH_FLAGS.values() for key in flags} - {*with_flags}
    lacks_flag |= {"standalone", "parameters", *(["tests"] if keys.get("tests") == [] else [])}
    flags = {key: value for key, value in keys.items() if key not in lacks_flag}
    in_file = [
        f"{key} = {json.dumps(keys[key], ensure_ascii=False)}"
        for key in _KEYS_FOR_A_CASE_FILE
        if key in lacks_flag and keys.get(key) is not None
    ]
    before = ""
    if in_file and not case:
        case, before = "repeat.toml", f"printf '%s\\n' {shlex.join(in_file)} > repeat.toml && "
    before += "".join(f"{name}={shlex.quote(value)} " for name, value in spec.flags.items())
    words = ["bisect-kernel", command, *filter(None, [case]), *as_flags(flags)]
    if any(f"${CHECKOUT}" in word for word in words):
        before += f'{CHECKOUT}="$PWD" '
    return before + shlex.join(words)
