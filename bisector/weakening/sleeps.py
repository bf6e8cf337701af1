"""Finds the sleeps that a patch adds. A sleep makes a race rarer, and never removes it."""

import re
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher

from bisector.model.paths import DOCUMENT_PATH
from bisector.model.text import to_bytes, to_text
from bisector.source.source import Source

_LARGEST_FILE = 2_000_000
_GROUP = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
"""Matches parentheses, which may be nested three deep."""
_EMPTY_BODY = r"\s*(?:;|\{\s*\})"
_CLOCK = r"\bclock(?:64)?\(\)"
_CALL = (
    r"(?:\(void\)\s*|await\s+)?(?<![\w:.])(?:\w*(?:::|\.))*"
    r"(?:_*(?:u|m|nano|clock_nano|thrd_)?sleep(?:_for|_ms)?|Sleep|(?:sched|pthread)_yield"
    rf"|(?<=this_thread::)yield|_mm_pause)\s*{_GROUP}(?:\s*;)?"
)
_INSTRUCTION = (
    r'\b_*asm_*\b[\w\s]*(?=\(\s*"\s*(?:nanosleep[^;"]*|pause|nop|yield);?\s*")' rf"{_GROUP}\s*;"
)
_WAIT_FOR_THE_CLOCK = (
    rf"(?:\b(?:(?:auto|long|unsigned|const|\w+_t)\s+)*\w+\s*=\s*{_CLOCK}[^;]*;\s*)?"
    rf"\b(?:while|for)\s*(?=\([^{{}}\n]*{_CLOCK})(?![^{{}}\n]*(?:&&|\|\|)){_GROUP}{_EMPTY_BODY}"
)
_IDLE_LOOP = rf"\bfor\s*\(\s*volatile\b[^()]*\){_EMPTY_BODY}"
_DURATION = (
    r"""(?:[\d.]+[smh]?\b|"[^"\n]*"|'[^'\n]*'|[\d.]*\$(?:\w+|\{[^}\n]*\}|\([^\n]*\))[smh]?)"""
)
_COMMAND = rf"(?<![\w./-])(?:/(?:usr/)?bin/)?sleep +{_DURATION}(?P<end> *(?:;|&&))?"
_RENAMING = r"\bfrom time import sleep as (?P<alias>\w+)"
_WAIT_FOR_NO_FILE = rf"\b(?:p?poll|p?select)\s*(?=\(\s*(?:0|NULL|nullptr)\s*,){_GROUP}\s*;"
_FORMS = (
    _CALL, _WAIT_FOR_NO_FILE, _INSTRUCTION, _WAIT_FOR_THE_CLOCK, _IDLE_LOOP, _COMMAND, _RENAMING,
)  # fmt: skip
_SLEEP = re.compile("|".join(_FORMS))
_DECLARES = re.compile(r'[ \t]*(?:(?!(?:else|do|return|if|while)\b)[\w"]+[ \t*]+)+')
"""Matches the text before a function's name where that function is declared, and not called."""
_GONE = "\0"
_AROUND_A_SLEEP = re.compile(
    r"\{\s*\x00[\x00\s]*\}"
    rf"|\b(?:if\s*{_GROUP}|for\s*\([^;()]*;\s*\w+\s*<=?\s*\d+\s*;[^;()]*\))\s*\x00(?!\s*else\b)"
    r"|^(?P<indent>[ \t]*)(?:if\b[^\n]*|for \w+ in range\(\d+\)):\s*\x00[ \t]*$"
    r"(?!\n(?P=indent)[ \t]+\S)",
    re.MULTILINE,
)
"""Matches a block, a condition or a counting loop whose only statement was a sleep.

A `while` loop is not among them: one that sleeps until a flag is set is real synchronisation.
"""
_INERT = re.compile(
    r"//[^\n]*|/\*.*?\*/|^[ \t]*(?:#[ \t]*include\b|import (?:time|asyncio)\b"
    r"|from time\b(?! import sleep as ))[^\n]*"
    r"|(?:^|(?<=\s))#(?:[ \t][^\n]*|$)",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class Sleeps:
    added: int
    """How many more sleeps there are with the patch."""
    are_changed: bool
    """True if the patched code has a sleep that the base lacks, or one of another length."""
    are_the_whole_patch: bool


def sleeps_in(base: Source, fixed: Source) -> Sleeps:
    before, after = Counter[str](), Counter[str]()
    paths = _changed_code(base, fixed)
    old = "\n\1\n".join(_without_sleeps(base, path, before) for path in paths)
    new = "\n\1\n".join(_without_sleeps(fixed, path, after) for path in paths)
    new = _without_durations(new, _names(*after), _names(old))
    is_all = "".join(old.split()) == "".join(new.split())
    return Sleeps(after.total() - before.total(), bool(after - before), is_all)


def without_new_sleeps(base: Source, fixed: Source) -> Source:
    """The patched source, in which each sleep on an added line is replaced by doing nothing."""
    changes = {}
    for path in _changed_code(base, fixed):
        if path in fixed.entries and _is_text(content := fixed.read(path)):
            old = to_text(base.read(path)) if path in base.entries else ""
            text = _skip_new_sleeps(old, to_text(content), is_python=path.endswith(".py"))
            changes[path] = fixed.entry_for(to_bytes(text), fixed.entries[path].mode)
    return fixed.changed(changes)


def _skip_new_sleeps(old: str, new: str, *, is_python: bool) -> str:
    blocks = SequenceMatcher(None, old.split("\n"), new.split("\n")).get_matching_blocks()
    old_lines = {line for block in blocks for line in range(block.b, block.b + block.size)}

    def replacement(sleep: re.Match[str]) -> str:
        before, text = new[: sleep.start()], sleep[0]
        first = before.count("\n")
        is_old = old_lines.issuperset(range(first, first + text.count("\n") + 1))
        if is_old:
            return text
        if sleep["alias"]:
            return f"{sleep['alias']} = lambda seconds: None"
        if re.fullmatch(_COMMAND, text):
            return f"true{sleep['end'] or ''}"
        if _DECLARES.fullmatch(before.rpartition("\n")[2]):
            return text
        if is_python:
            return "None" + ";" * text.endswith(";")
        # The statement stays in a dead branch, or -Werror would reject its unused variables.
        return f"{{ if (0 > 1) {{ {text} }} }}" if text.endswith((";", "}")) else "0"

    return _SLEEP.sub(replacement, new)


def _changed_code(base: Source, fixed: Source) -> list[str]:
    return [path for path in base.paths_unlike(fixed) if not DOCUMENT_PATH.fullmatch(path)]


def _is_text(content: bytes) -> bool:
    return len(content) <= _LARGEST_FILE and b"\0" not in content


def _names(*texts: str) -> set[str]:
    return {name for text in texts for name in re.findall(r"\b[A-Za-z_]\w*", text)}


def _without_durations(text: str, in_sleeps: set[str], old_names: set[str]) -> str:
    """Remove the new variables and macros that say how long to sleep.

    If the patch uses one of them for anything else, that use remains, and counts as a real edit.
    """
    waiting = sorted(in_sleeps - old_names)
    for name in waiting:
        definition = re.compile(
            rf"^[ \t]*(?:#[ \t]*define[ \t]+{name}\b.*|{name} = [\d.e]+$)"
            rf"|(?:\b[\w:]+[ \t]+)*\b{name}(?:\.\w+)?\s*(?:=[^;()]*|\{{[^;()]*)?;",
            re.MULTILINE,
        )
        waiting += sorted(_names(*definition.findall(text)) - old_names - {*waiting})
        text = definition.sub("", text)
    return text


def _without_sleeps(source: Source, path: str, sleeps: Counter[str]) -> str:
    """Return the file's code without its sleeps, and add those to `sleeps`."""
    if path not in source.entries:
        return ""
    content = source.read(path)
    if not _is_text(content):
        return source.entries[path].blob
    text = _INERT.sub("", to_text(content))
    sleeps.update(re.sub(r"\s+(?=\W)|(?<=\W)\s+", "", found[0]) for found in _SLEEP.finditer(text))
    text, count = _SLEEP.subn(_GONE, text)
    while count:
        text, count = _AROUND_A_SLEEP.subn(_GONE, text)
    return text.replace(_GONE, "")
