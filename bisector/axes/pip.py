"""Asks pip, which knows the user's indexes, certificates and passwords."""

import ast
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from urllib.parse import unquote

from packaging import utils
from packaging.version import Version

from bisector.axes import uv
from bisector.axes.axis import INSTALL_SECONDS, Release
from bisector.errors import MachineFault, Mistake
from bisector.model.text import shorten, to_text
from bisector.system import process

_FIRST_WITH_REPORTS = (22, 2)
_SETTINGS = {
    # Nothing is installed but into a folder of ours, so these guards have nothing to guard.
    "PIP_REQUIRE_VIRTUALENV": "0", "PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_USER": "0",
    "PIP_QUIET": "0", "PIP_NO_INPUT": "1", "PIP_NO_COLOR": "1", "PIP_PROGRESS_BAR": "off",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}  # fmt: skip
_SKIPPED = re.compile(r"(?m)^\s*Skipping link: (.*?): \w+://\S*?([^/\s#]+)(?:#\S*)?(?: |$)")
_AVAILABLE = re.compile(r"Available versions: ([\w.+!-]+(?:, [\w.+!-]+)*)")
# PyTorch's index answers 403 for a package that it lacks.
_UNREACHED = re.compile(
    r"(?m)^\s*Could not fetch URL (?!https://download\.pytorch\.org/\S+ 403 )\S+ (?!404 )(.*)"
)
_PASSWORD = re.compile(r"(?<=://)[^\s/@]+@")


class Pip:
    def __init__(self) -> None:
        if not (python := shutil.which("python3") or shutil.which("python")):
            raise Mistake("no python3 is on the PATH. Activate the environment that the run uses.")
        self.python = python

    @cached_property
    def _words(self) -> list[str]:
        """An environment that uv made has no pip, so ours stands in."""
        own = re.match(r"pip (\d+)\.(\d+)", process.output_of(self.python, "-m", "pip", "-V") or "")
        if own and (int(own[1]), int(own[2])) >= _FIRST_WITH_REPORTS:
            # After `-m pip`, pyenv rehashes. If killed then, it leaves a lock that stalls pip.
            return [self.python, "-mpip"]
        if not process.output_of(sys.executable, "-m", "pip", "-V"):
            raise Mistake(f"{self.python} has no pip. Run `{self.python} -m ensurepip --upgrade`.")
        return [sys.executable, "-m", "pip", "--python", self.python]

    @property
    def version(self) -> str | None:
        return process.output_of(*self._words, "-V")

    @cached_property
    def _uv(self) -> uv.Places:
        return uv.places()

    def _places(self, listed: str | None) -> dict[str, str]:
        """Variables that add uv's places to pip's own. They keep passwords out of `ps`."""
        its, found = self._uv, {}
        if only := its.pinned.get(listed or ""):
            return {"PIP_INDEX_URL": only[0], "PIP_EXTRA_INDEX_URL": " ".join(only)}
        extra = its.extra + (
            [] if listed else [url for urls in its.pinned.values() for url in urls]
        )
        if "PIP_INDEX_URL" in os.environ:
            extra += its.default[:1]
        elif its.no_index:
            found["PIP_NO_INDEX"] = "1"
        elif its.default:
            found["PIP_INDEX_URL"] = its.default[0]
        for key, urls in (("extra-index-url", extra), ("find-links", its.links)):
            if urls:
                name = f"PIP_{key.upper().replace('-', '_')}"
                found[name] = " ".join([*(os.getenv(name) or self._configured(key)).split(), *urls])
        return found

    @cached_property
    def _configuration(self) -> str:
        return process.output_of(*self._words, "config", "list") or ""

    def _configured(self, key: str) -> str:
        values = re.findall(rf"(?m)^(?:global|install)\.{key}=(.*)", self._configuration)
        return str(ast.literal_eval(values[-1])) if values else ""

    def call(
        self,
        *arguments: str,
        listed: str | None = None,
        cancel: threading.Event | None = None,
        say: Callable[[str], None] | None = None,
    ) -> tuple[bool, str]:
        """Whether it succeeded, and its output. pip itself passes over an index that is down.

        `listed` is the package whose versions are asked for.
        """
        output = bytearray()

        def sink(data: bytes) -> None:
            output.extend(data)
            for name, size in re.findall(r"Downloading (\S+) (\(.*\))", to_text(data)):
                if say:
                    say(f"downloading {name.rpartition('/')[2]} {size}")

        words, env = [*self._words, *arguments, "-vv"], self._places(listed) | _SETTINGS
        status = process.run(words, timeout=INSTALL_SECONDS, sink=sink, env=env, cancel=cancel)
        text = _PASSWORD.sub("", to_text(bytes(output)))
        if unreached := _UNREACHED.search(text):
            raise MachineFault(
                f"the package index cannot be reached: {shorten(unreached[1], 200)}. Check the "
                "network, or run `bisect-kernel fetch` beforehand where there is one."
            )
        return status == 0, text

    def releases(self, package: str) -> list[Release]:
        """Its answer leaves out what it could not install, but its log names those files."""
        words = ("index", "versions", package, "--pre", "--only-binary", ":all:")
        _, log = self.call(*words, listed=package)
        refusals: dict[Version, set[str]] = {}
        for refusal, file in _SKIPPED.findall(log):
            with suppress(ValueError):
                parse = utils.parse_wheel_filename if file.endswith(".whl") else None
                name, version, *_ = (parse or utils.parse_sdist_filename)(unquote(file))
                if name == utils.canonicalize_name(package):
                    refusals.setdefault(version, set()).add(refusal)
        # Its two streams are mixed, so a warning may follow the last version with no line break.
        for text in ", ".join(_AVAILABLE.findall(log.replace("WARNING", "\n"))).split(", "):
            with suppress(ValueError):
                refusals[Version(text)] = set()
        if not refusals and "No matching distribution" not in log:
            raise MachineFault(f"pip could not list {package}: {complaint(log)}. Mend that.")
        return [_release(version, refusals[version]) for version in sorted(refusals)]


def _release(version: Version, refusals: set[str]) -> Release:
    if refusals and all(refusal.startswith("yanked") for refusal in refusals):
        return Release(str(version), "yanked")
    obstacle = "it has no wheel for this Python" if refusals else ""
    return Release(str(version), "pre-release" if version.is_prerelease else "", obstacle)


def complaint(log: str) -> str:
    errors = re.findall(r"(?m)^\s*(?:ERROR|error): (.*)", log)
    return shorten(next(iter(errors or log.strip().splitlines()[-1:]), "no output"), 240)
