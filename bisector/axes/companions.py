"""Finds the installed packages that are released in step with one, and must move with it.

A library and the package of its compiled kernels often check each other's version when they run,
and declare nothing that would tell pip.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from bisector.axes.axis import Release, Unusable
from bisector.axes.variants import local, public

_LEAST_SHARED = 0.8
"""Of a companion's releases, this share at least has the version of one of the package's."""


@dataclass(frozen=True)
class Installed:
    version: str
    requires: Sequence[str]
    modules: Sequence[str]


def companions(
    package: str,
    version: str,
    files: Iterable[Path],
    installed: Mapping[str, Installed],
    releases_of: Callable[[str], Sequence[Release]],
) -> dict[str, str]:
    """The version that each needs. `files` are those of this version of the package."""
    own = {public(release.version) for release in releases_of(package)}
    alike = {name: its for name, its in installed.items() if public(its.version) in own}
    code = b"\n".join(file.read_bytes() for file in files if alike and file.suffix == ".py")
    found = {}
    for name, its in alike.items():
        if public(its.version) == public(version) or not _are_related(package, code, name, its):
            continue
        theirs = [r.version for r in releases_of(name)]
        versions = set(map(public, theirs))
        if versions and len(versions & own) >= _LEAST_SHARED * len(versions):
            found[name] = _matching(name, theirs, version, its.version)
    return found


def bounded_by(requires: Iterable[str]) -> set[str]:
    """The packages for which these requirements already say which version will do."""
    return {_name_in(its) for its in _always(requires) if re.search("==|<|~=", its.split(";")[0])}


def _always(requires: Iterable[str]) -> list[str]:
    return [requirement for requirement in requires if not re.search(r";.*\bextra\b", requirement)]


def _name_in(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement)[0])


def _are_related(package: str, code: bytes, name: str, other: Installed) -> bool:
    words = "|".join(map(re.escape, (name, *other.modules)))
    uses = rf"""(?:import|from) +(?:{words})\b|["'](?:{words})["']"""
    return package in map(_name_in, _always(other.requires)) or bool(re.search(uses.encode(), code))


def _matching(name: str, versions: Sequence[str], wanted: str, installed: str) -> str:
    """A post-release may come alone, and then goes with the release that it follows."""
    for stem in dict.fromkeys((public(wanted), public(wanted).partition(".post")[0])):
        for label in (local(wanted), local(installed), ""):
            if (version := f"{stem}+{label}".removesuffix("+")) in versions:
                return version
    raise Unusable(f"your {name} is released in step with it, and has no release {wanted}")
