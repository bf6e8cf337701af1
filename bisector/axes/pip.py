"""Asks pip, which knows the user's indexes, certificates and passwords."""

import os
import re
import shutil
import sys
import threading
import tomllib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import platformdirs
from packaging import utils
from packaging.version import Version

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
_LINK = re.compile(
    r"(?m)^\s*(?:Found link|Skipping link: (.*?):) \w+://\S*?([^/\s#]+)(?:#\S*)?(?: |$)"
)
_UNREACHED = re.compile(r"(?m)^\s*Could not fetch URL \S+ (?!404 )(.*)")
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

    def call(
        self,
        *arguments: str,
        cancel: threading.Event | None = None,
        say: Callable[[str], None] | None = None,
    ) -> tuple[bool, str]:
        """Whether it succeeded, and its output. pip itself passes over an index that is down."""
        output = bytearray()

        def sink(data: bytes) -> None:
            output.extend(data)
            for name, size in re.findall(r"Downloading (\S+) (\(.*\))", to_text(data)):
                if say:
                    say(f"downloading {name.rpartition('/')[2]} {size}")

        words, env = [*self._words, *arguments, "-vv"], _indexes_of_uv() | _SETTINGS
        status = process.run(words, timeout=INSTALL_SECONDS, sink=sink, env=env, cancel=cancel)
        text = _PASSWORD.sub("", to_text(bytes(output)))
        if unreached := _UNREACHED.search(text):
            raise MachineFault(
                f"the package index cannot be reached: {shorten(unreached[1], 200)}. Check the "
                "network, or run `bisect-kernel fetch` beforehand where there is one."
            )
        return status == 0, text

    def releases(self, package: str) -> list[Release]:
        """Its answer leaves out what it could not install, but its log names every file."""
        _, log = self.call("index", "versions", package, "--pre", "--only-binary", ":all:")
        refusals: dict[Version, set[str]] = {}
        for refusal, file in _LINK.findall(log):
            with suppress(ValueError):
                parse = utils.parse_wheel_filename if file.endswith(".whl") else None
                name, version, *_ = (parse or utils.parse_sdist_filename)(unquote(file))
                if name == utils.canonicalize_name(package):
                    refusals.setdefault(version, set()).add(refusal)
        if not refusals and "No matching distribution" not in log:
            raise MachineFault(f"pip could not list {package}: {complaint(log)}. Mend that.")
        return [_release(version, refusals[version]) for version in sorted(refusals)]


def _release(version: Version, refusals: set[str]) -> Release:
    if all(refusal.startswith("yanked") for refusal in refusals):
        return Release(str(version), "yanked")
    obstacle = "" if "" in refusals else "it has no wheel for this Python"
    return Release(str(version), "pre-release" if version.is_prerelease else "", obstacle)


def complaint(log: str) -> str:
    errors = re.findall(r"(?m)^\s*(?:ERROR|error): (.*)", log)
    return shorten(next(iter(errors or log.strip().splitlines()[-1:]), "no output"), 240)


def _indexes_of_uv() -> dict[str, str]:
    """As pip's variables, where those are not set."""
    main, extra = [os.getenv("UV_DEFAULT_INDEX"), os.getenv("UV_INDEX_URL")], []
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL"):
        extra += [re.sub(r"^[\w-]+=", "", url) for url in os.getenv(name, "").split()]
    user = platformdirs.user_config_path("uv") / "uv.toml"
    for file in (Path("uv.toml"), Path("pyproject.toml"), user):
        with suppress(OSError, ValueError, KeyError):
            keys = tomllib.loads(file.read_text())
            keys = keys["tool"]["uv"] if file.name == "pyproject.toml" else keys
            for index in keys.get("index", ()):
                if not index.get("explicit"):
                    (main if index.get("default") else extra).append(index["url"])
            main += [keys.get("index-url"), keys.get("pip", {}).get("index-url")]
    found = {
        "PIP_INDEX_URL": next(filter(None, main), None),
        "PIP_EXTRA_INDEX_URL": " ".join(filter(None, extra)),
    }
    return {name: urls for name, urls in found.items() if urls and name not in os.environ}
