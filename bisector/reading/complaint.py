"""What a failing run that names no case says is wrong, in words that recur from run to run."""

import re

from bisector.model.reading import gist

_ASSERTION = re.compile(
    r"Assertion [`'\"](.+?)['`\"] failed|^AssertionError: (.+)"
    r"|^ +assert (.+)\n(?:[ ^~]+\n)?AssertionError$",
    re.MULTILINE,
)
_EXCEPTION = re.compile(r"^Traceback |^terminate called", re.MULTILINE)
_COMPLAINS = re.compile(r"(?im)^.*\b(?:error|fail|cannot|can't|unable|invalid|wrong|usage).*$")
_OF_A_DRIVER = re.compile(r"make(?:\[\d+\])?: |=========|.*\bCUDA\b")
TAIL_CHARACTERS = 2000


def complaint_in(tail: str) -> str:
    """A kernel's fault shows as any of several exceptions and CUDA errors, so those give none."""
    if assertions := _ASSERTION.findall(tail):
        text = "".join(assertions[-1])
    elif _EXCEPTION.search(tail):
        return ""
    else:
        lines = [line for line in _COMPLAINS.findall(tail) if not _OF_A_DRIVER.match(line)]
        text = lines[-1] if lines else ""
    return gist(text)
