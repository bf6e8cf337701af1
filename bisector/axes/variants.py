"""Local versions such as `2.1.0+cpu` and `2.1.0+cu128` are variants of one release."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bisector.axes.axis import Release
from bisector.errors import Mistake


def public(version: str) -> str:
    return version.partition("+")[0]


def local(version: str) -> str:
    return version.partition("+")[2]


def usual(releases: Sequence[Release], installed: str | None, axis: str) -> str:
    """Where the user names no variant: the one that is installed, or else the plain one."""
    labels = list(dict.fromkeys(_labels(releases).values()))
    for label in (local(installed or ""), ""):
        if label in labels:
            return label
    if labels[1:]:
        raise Mistake(
            f"{axis} comes in the variants {', '.join('+' + label for label in labels[-6:])}. "
            f"Name one in each version, as in {releases[-1].version}."
        )
    return next(iter(labels), "")


def of_one_line(releases: Sequence[Release], older: str, newer: str) -> list[Release]:
    """The releases from the older end's variant to the newer one's. The ends are versions.

    Where the two differ, the variant changes within one release if it can, so that a search tells
    a change of variant from a change of release. A release with neither is set aside.
    """
    labels = _labels(releases)
    old, new = labels[older], labels[newer]
    order = list(dict.fromkeys(public(release.version) for release in releases))
    builds = {(public(its.version), labels[its.version]): its for its in releases}
    later = order[order.index(public(older)) :]
    turn = order.index(next(version for version in later if (version, new) in builds))
    any_build, line = {public(its.version): its for its in releases}, []
    for place, version in enumerate(order):
        wanted = dict.fromkeys([old] * (place <= turn) + [new] * (place >= turn))
        found = [builds[version, label] for label in wanted if (version, label) in builds]
        line += found or [replace(any_build[version], aside="another variant")]
    return line


def _labels(releases: Sequence[Release]) -> dict[str, str]:
    """By version. The label of a release's only build, which no other has, just names a commit."""
    versions = [release.version for release in releases]
    builds, uses = Counter(map(public, versions)), Counter(map(local, versions))
    return {
        version: local(version) if builds[public(version)] > 1 or uses[local(version)] > 1 else ""
        for version in versions
    }
