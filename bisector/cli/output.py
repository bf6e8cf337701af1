"""Results go to standard output, progress to standard error."""

import json
import logging
import re
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bisector.cli.streams import echo

if TYPE_CHECKING:
    from bisector.api import Result

_LOGGED_STATUS_SECONDS = 10
_COLOURS = {"+": "green", "-": "red", "!": "yellow"}


def clear_status() -> None:
    if sys.stderr.isatty():
        echo("\r\x1b[K", err=True, nl=False)


class ProgressPrinter:
    """On a terminal the status is one live line; in a log it is a plain line now and then."""

    def __init__(self) -> None:
        self._next_logged, self._logged = 0.0, ""

    def __call__(self, line: str, is_status: bool) -> None:
        clear_status()
        if is_status and sys.stderr.isatty():
            click.secho(
                line[: shutil.get_terminal_size().columns - 1], err=True, nl=False, bold=True
            )
        elif not is_status:
            echo(line, err=True)
        elif time.monotonic() >= self._next_logged and line != self._logged:
            self._logged = line
            echo(f"... {line}", err=True)
            self._next_logged = time.monotonic() + _LOGGED_STATUS_SECONDS


def say(line: str) -> None:
    echo(line, err=True)


class _Downloads(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        clear_status()
        say(record.getMessage())


def show_downloads() -> None:
    """Git's fetches lie too deep for a listener, and can take minutes."""
    log = logging.getLogger("bisector.source")
    log.handlers, log.propagate = [_Downloads()], False
    log.setLevel(logging.INFO)


def print_json(data: object) -> None:
    echo(json.dumps(data, indent=2, ensure_ascii=False))


def print_markdown(text: str) -> None:
    """On a terminal the pictures get the colours that GitHub would give them."""

    def colour(fence: re.Match[str]) -> str:
        lines = fence[0].split("\n")
        return "\n".join(click.style(line, fg=_COLOURS.get(line[:1])) for line in lines)

    clear_status()
    echo(re.sub(r"(?ms)^```diff$.*?^```$", colour, text) if sys.stdout.isatty() else text, nl=False)


def print_results(results: Sequence["Result"], as_json: bool, templates: Path | None) -> None:
    """In JSON, each result after the first lies under the name of its command."""
    from bisector import api

    if as_json:
        clear_status()
        print_json(results[0].data | {r.id.split("-")[0]: r.data for r in results[1:]})
    else:
        print_markdown(api.render(*results, templates=templates))


def finish(results: Sequence["Result"], as_json: bool, templates: Path | None) -> None:
    print_results(results, as_json, templates)
    sys.exit(0 if all(result.succeeded for result in results) else 1)
