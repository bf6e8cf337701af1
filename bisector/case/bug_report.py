"""Reads a bug report: each key's lines, and its value in the few shapes that are certain."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from bisector.case import report_words as words
from bisector.errors import Mistake

MOST_REPORT_BYTES = 1 << 20
Reading = tuple[str, str | list[str] | None, bool]  # A key, its value, and whether that is certain.


class ReportedCase(NamedTuple):
    summary: str
    values: dict[str, object]
    guesses: dict[str, object]
    quotes: dict[str, list[str]]
    inline: dict[str, str]  # The report's listings and diffs, by the name to save each under.


def read_report(text: str) -> ReportedCase:
    if not text.strip():
        raise Mistake("The report is empty. Leave out --from-issue for a blank case.")
    text = re.sub(r"\x1b\[[\d;]*m", "", text).replace("\xa0", " ").strip() + "\n"
    lines = [line[:2000] for line in re.sub(r"\\ *[\r\n]\s*", " ", text).splitlines()]
    inline = _listings(text)
    quotes = {key: _grep(topic, lines) for key, topic in words.TOPICS.items()}
    case = ReportedCase(lines[0].strip("# ")[:200], {}, {}, quotes | {"rev": quotes["bad"]}, inline)
    is_plain = not _grep(f"{words.OTHER_REPO}|{words.SHOWS_A_PASS}", lines)
    for key, value, is_certain in [*_commands(lines, inline), *_ends(lines), *_gpu(quotes["gpu"])]:
        if value:
            (case.values if is_certain and is_plain else case.guesses)[key] = value
    return case


def _grep(pattern: str, lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(re.compile(pattern, re.I | re.M).search, lines)))


def _clauses(line: str) -> list[str]:
    return re.split(r"[,;]|\. | (?:but|and|while) ", line)


def _listings(text: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for block in MarkdownIt().disable("inline").parse(text):
        shown = [f"{block.info}\n{block.content}"]
        suffixes = [suffix for suffix, sign in words.LISTINGS.items() if _grep(sign, shown)]
        if block.tag == "code" and suffixes:
            found[f"report{len(found) + 1}{suffixes[0]}"] = block.content
    if not _grep(r"\.patch$", found) and _grep(words.LISTINGS[".patch"], [text]):
        found["report.patch"] = text  # A diff with no fence: git skips the prose around it.
    return found


def _commands(lines: list[str], inline: dict[str, str]) -> Iterator[Reading]:
    commands = [
        " ".join(part.split())
        for line in lines
        for text in re.findall("`([^`]+)`", line) or [re.sub(words.PROMPT, "", line)]
        for part in re.sub(r"-I ?\S*cutlass/", "-I", text).split(" # ")[0].split("&&")
    ]
    builds, runs = _grep(words.BUILD, commands), _grep(words.RUN, commands)
    yield from _files(commands, re.findall(words.SOURCE, " ".join(builds + runs)), inline)

    steps = _grep(f"{words.BUILD}|{words.SET_UP}", commands) if builds else []
    if _grep(r"^cmake.* \.\.(?: |$)", steps) and not _grep("^cd ", steps):
        steps = ["mkdir -p build", "cd build", *steps]
    configures, makes = _grep("cmake (?!--build)", builds), _grep(words.MAKE, builds)
    # One call of a compiler, or one cmake and one make.
    is_one_build = (len(builds), len(configures), len(makes)) in [(1, 0, 0), (2, 1, 1)]
    yield "build", " && ".join(steps), is_one_build and not _grep(words.NEEDS_EDITING, steps)

    programs = [*dict.fromkeys(re.sub(words.SANITIZED, "", run) for run in runs)]
    setting = _grep("^export " if _grep("build/", runs) else "^(?:cd|export) ", steps or commands)
    run = [*setting, programs[0]] if runs else []
    is_ready = len(programs) == 1 and bool(builds or _grep("python|pytest", runs))
    yield "run", " && ".join(run), is_ready and not _grep(words.NEEDS_EDITING, run)
    if tools := re.findall(words.SANITIZED, "".join(runs[-1:])):
        yield "sanitizer", tools[0] or "memcheck", len(runs) == 1


def _files(commands: list[str], named: list[str], inline: dict[str, str]) -> Iterator[Reading]:
    """A source file that a command names with no folder is a fixture, not the repository's."""
    urls = re.findall(r"https?://[^\s'\"]+", " ".join(_grep("^(?:curl|wget) ", commands)))
    patches = _grep(r"\.patch$", inline)
    listings = [name for name in inline if name not in patches]
    whole = [name for name in listings if _grep(words.WHOLE_PROGRAM, [inline[name]])]
    yield "apply", patches, False  # A diff may cause the bug or cure it.
    if len({*named}) != 1 or len(urls + whole) != 1:
        saved = [f"{whole[0]}:{named[0]}"] if named and len(listings) == len(whole) == 1 else []
        yield "files", urls + (saved or listings), False
        yield from (("run", f"python {name}", False) for name in _grep(r"\.py$", whole)[:1])
    elif urls:
        yield "files", [f"{urls[0]}:{named[0]}"], "/blob/" not in urls[0]
    else:
        inline[named[0]] = inline.pop(whole[0])
        yield "files", named[:1], named[0].endswith(".py") == whole[0].endswith(".py")


def _side(clause: str, *, is_ours: bool) -> str:
    """Good, bad, unclear, or empty for a mere remark. What a reporter just uses is bad."""
    before, *after = re.split(words.REVISION, clause)
    passes = _grep(f"(?<!longer ){words.PASSES}", [clause])
    is_label = _grep(rf"^(?=.*\w){words.LABEL}$", [before + after[0]])
    fails = is_label or _grep(words.FAILS, [clause])
    if _grep(words.HEDGES, [clause]) or (passes and fails):
        return "unclear"
    if len(after) > 1 or not (is_ours and _grep(words.LEAD, [before[-80:]])):
        return "unclear" if passes else ""
    return "good" if passes else "bad" if fails else ""


def _sides(lines: list[str]) -> dict[str, set[str]]:
    """What the report says of each revision that it names."""
    sides: dict[str, set[str]] = defaultdict(set)
    for line in _grep(words.REVISION, lines):
        is_ours = bool(_grep(rf"{words.PROJECT}|\bv\d|{words.HASH}", [line]))
        for clause in _grep(words.REVISION, _clauses(line)):
            is_slow = _grep(words.TOPICS["metric"], [line])  # What "works" may be the slow end.
            side = "unclear" if is_slow else _side(clause, is_ours=is_ours)
            is_ours = side in ("good", "bad")  # Else the rest may speak of another thing.
            for revision in re.findall(words.REVISION, clause):
                sides[revision.lstrip("v")] |= {side}
    return sides


def _ends(lines: list[str]) -> Iterator[Reading]:
    sides = _sides(lines)
    commits = [revision for revision in sides if "." not in revision]
    projects = set(re.findall(words.PROJECT, " ".join(lines).lower().replace("_", "")))
    project, *others = sorted(projects - {"cutlass"} if "dsl" in projects else projects or {""})
    package = None if commits else words.PACKAGES.get(project)
    blames_toolkit = package and _grep(words.PASSES, _grep(words.TOOLKIT, lines))
    is_clear = not (others or blames_toolkit) and all(sides[c] & {"good", "bad"} for c in commits)
    # A build from source carries the number of a release that it is not.
    is_built = project == "deepgemm" or bool(_grep(words.UNRELEASED, lines))
    for side, keys in [("good", ["good"]), ("bad", ["bad"] if package else ["bad", "rev"])]:
        found = [revision for revision in sides if side in sides[revision]]
        for end in found[:1]:
            is_release = re.fullmatch(r"\d\.\d+\.\d+", end) and not (is_built and side == "bad")
            is_exact = bool(is_release or end in commits or not project)
            said = sides[end] - {""} if side == "bad" else sides[end]  # A remark may undo a pass.
            is_certain = is_clear and is_exact and len(found) == len(said) == 1
            name = end if package or end in commits else f"v{end}"
            yield from ((key, name, is_certain) for key in keys)
            yield "over", package and f"pypi:{package}", is_certain


def _gpu(lines: list[str]) -> Iterator[Reading]:
    cards = {sm for names, sm in words.GPUS.items() if _grep(rf"\b(?:{names})\b", lines)}
    targets = set(map(int, re.findall(r"(?i)\bsm_?(\d{2,3})", " ".join(lines))))
    clauses = _grep(words.TOPICS["gpu"], _clauses(";".join(lines)))
    is_plain = not _grep(f"{words.PASSES}|{words.HEDGES}|{words.OTHER_GPUS}", clauses)
    if cards:
        yield "gpu", f"sm_{min(cards)}", is_plain and len(cards | targets) == 1
