"""Tells which tags are releases, and in what order."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

# After a name the version needs a dot, since `ciflow/trunk/12345` marks a pull request.
_NAME = re.compile(
    r"(?:(?:release|rel|version|build)[/_-]?)?[vV]?(?P<plain>\d.*)"
    r"|(?P<letter>[br])(?P<number>\d.*)"
    r"|(?P<project>[A-Za-z][\w/-]*?)[/_-]v?(?P<dotted>\d+\.\d.*)"
)


class Tag(NamedTuple):
    name: str
    commit: str
    date: int
    """Of its commit."""


def _parse(name: str) -> tuple[str, Version] | None:
    """The series that it belongs to, and its version. A development marker is no release."""
    if not (found := _NAME.fullmatch(name)):
        return None
    try:
        version = Version(found["plain"] or found["number"] or found["dotted"])
    except InvalidVersion:
        return None
    return None if version.is_devrelease else (found["letter"] or found["project"] or "", version)


def is_pre_release(name: str) -> bool:
    return bool((parsed := _parse(name)) and parsed[1].is_prerelease)


def in_order(tags: Iterable[Tag]) -> list[Tag]:
    """The releases, by version. Series such as `b8323` and `v1.2` are interleaved by date."""
    parsed = {tag: found for tag in tags if (found := _parse(tag.name))}
    final = {tag.commit for tag, (_, version) in parsed.items() if not version.is_prerelease}
    series = defaultdict(list)
    for tag in sorted(parsed, key=lambda tag: parsed[tag][1]):
        name, version = parsed[tag]
        if not (version.is_prerelease and tag.commit in final):
            series[name].append(tag)
    longest_first = sorted(series.values(), key=len, reverse=True)
    return list(heapq.merge(*longest_first, key=lambda tag: tag.date))
