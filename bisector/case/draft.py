"""Writes a commented case, blank or from what a bug report gave."""

import json
import re
from pathlib import Path

from bisector.case.bug_report import ReportedCase
from bisector.case.schema import FORMAT
from bisector.errors import Mistake

_KEYS = {
    "rev": ("v1.0", "Where check and validate run; HEAD by default."),
    "bad": ("v1.0", "Where start expects the failure; HEAD by default."),
    "good": ("v0.9", "Where start expects a pass; optional."),
    "gpu": ("sm_90", "Any other GPU is refused before a build; optional."),
    "files": (["fixture.cu"], "Put into every copy: SRC[:DEST], beside this file or an https URL."),
    "build": (
        "nvcc -lineinfo -arch=sm_90 -Iinclude fixture.cu -o fixture",
        "Runs in the root of a private copy of each commit; optional.",
    ),
    "run": ("./fixture", "Fails by its exit code, or by printing `NAME mismatches=3 FAIL`."),
    "sanitizer": ("racecheck", "Or memcheck, initcheck or synccheck."),
}
"""An example and a meaning for each key of a blank case."""
_FURTHER_KEYS = {
    "apply": (
        ["reproducer.patch"],
        "Applied to every commit. A diff that cures the bug is a `fix`.",
    ),
    "metric": ("time", "The bug is a number that got worse: see docs/numbers.md."),
    "build_error": (True, "The bug is that `build` fails. Then leave out `run` and `gpu`."),
    "over": ("cuda", "Search releases of cuda or pypi:NAME; `good` and `bad` are then releases."),
    "pins": (["cuda=12.4"], "Build and run with this release, as --with does."),
}
_EXPECTED = ("rev", "bad", "gpu", "files", "build", "run")
"""Marked even if the report is silent on them."""
_MOST_QUOTES = 12
_HEADER = "# A bisect-kernel case. docs/cases.md explains every key."
_WARNING = "# Drafted from a bug report. Read the commands and the fixture before you run them."
_OPTIONAL = """
# A patch or a branch that should cure the bug, for triage and validate.
# fix = "fix.patch"
# Copy only what the build needs: faster, and commits that change none of it share a build.
# paths = ["include"]
# If the build writes one (-MD -MF fixture.d), changes that it never reads are tried last.
# depfile = "fixture.d"
# Only a failure whose output matches is the bug.
# match = "mismatches"
# Exit codes that mean "could not test", besides 125.
# skip_exit_codes = [2]
# timeout = "10m"
"""


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "")


def _comment(text: str) -> str:
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)


def _open_key(key: str, example: object, reported: ReportedCase) -> list[str]:
    guess, said = reported.guesses.get(key), reported.quotes.get(key, [])
    quotes = [f"  > {line.strip()}" for line in said[:_MOST_QUOTES]]
    if rest := said[_MOST_QUOTES:]:
        quotes.append(f"  and {len(rest)} more lines")
    if guess:
        return ["TODO: a guess; check it against the report", *quotes, f"{key} = {_toml(guess)}"]
    task = "set it if these lines call for it" if said else "not found in the report"
    return [f"TODO: {task}", *quotes, f"For example: {key} = {_toml(example)}"]


def _blank() -> str:
    lines = [_HEADER, f"format = {FORMAT}"]
    for key, (example, meaning) in _KEYS.items():
        setting = f"{key} = {_toml(example)}"
        lines += ["", _comment(meaning), setting if key in ("build", "run") else _comment(setting)]
    return "\n".join(lines) + "\n" + _OPTIONAL


def draft(reported: ReportedCase) -> tuple[str, list[str]]:
    """The text of `case.toml`, and the keys that the report left open."""
    lines = [_HEADER, _WARNING, f"format = {FORMAT}", f"summary = {_toml(reported.summary)}"]
    left_open = []
    for key, (example, meaning) in (_KEYS | _FURTHER_KEYS).items():
        if key in reported.values:
            lines += ["", _comment(meaning), f"{key} = {_toml(reported.values[key])}"]
        elif key in _EXPECTED or key in reported.guesses or reported.quotes.get(key):
            left_open.append(key)
            lines += ["", *map(_comment, [meaning, *_open_key(key, example, reported)])]
    return "\n".join(lines) + "\n" + _OPTIONAL, left_open


def write_case(
    place: Path, reported: ReportedCase | None, *, force: bool
) -> tuple[Path, list[str]]:
    file = place if place.suffix == ".toml" else place / "case.toml"
    text, missing = draft(reported) if reported else (_blank(), [])
    sources = reported.inline if reported else {}
    contents = {file: text} | {file.parent / name: code for name, code in sources.items()}
    if not force and (existing := next(filter(Path.exists, contents), None)):
        raise Mistake(f"{existing} exists. Give another folder, or --force to replace it.")
    file.parent.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_text(content, encoding="utf-8", errors="replace")
    return file, missing
