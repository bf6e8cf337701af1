"""Keeps other people's text from becoming markup, and private details from being posted.

Inside code GitHub makes no mention, backlink or HTML, so all such text goes into code.
"""

import re
import socket
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

from bisector.evidence.secrets import recorded_secrets
from bisector.system.redaction import Redactor, secrets_in, secrets_in_environment

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def private_facts(commands: str) -> dict[str, str]:
    """What a report must hide, even from another shell. A secret is kept only if it is stored
    anyway, as part of `commands`."""
    used = sorted(secrets_in(commands) | {s for s in secrets_in_environment() if s in commands})
    secrets = {f"secret {number}": secret for number, secret in enumerate(used)}
    return {"home": str(Path.home()), "host": socket.gethostname(), **secrets}


def _printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


class Escaper:
    def __init__(self, recorded: Iterable[Mapping[str, str]] = ()) -> None:
        machines = [private_facts(""), *recorded]
        self._homes = {m["home"] for m in machines if len(m.get("home", "")) > 1}
        names = {m["host"] for m in machines if "host" in m}
        self._hosts = {host for name in names for host in (name, name.split(".")[0])} - {
            "localhost",
            "",
        }
        self.redactor = Redactor(set().union(*map(recorded_secrets, machines)))

    def redact(self, text: str) -> str:
        text = self.redactor.hide(text)
        for home in (*map(re.escape, self._homes), r"/(?:home|Users)/[\w.-]+"):
            text = re.sub(rf"(?:(?<![\w./])|(?<=-[IL])){home}(?![\w.-])", "$HOME", text)
        for host in sorted(self._hosts, key=len, reverse=True):
            text = re.sub(rf"(?<![\w-]){re.escape(host)}(?![\w-])", "HOST", text)
        return text

    def code(self, text: object) -> str:
        line = " ".join(_printable(self.redact(str(text))).split()) or " "
        ticks = "`" * (_longest_ticks(line) + 1)
        return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"

    def fence(self, text: str, language: str = "text") -> str:
        body = _printable(self.redact(text)).rstrip("\n")
        ticks = "`" * max(3, _longest_ticks(body) + 1)
        return f"{ticks}{language}\n{body}\n{ticks}"


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """The keys are the headers. A column in which nothing was measured is left out."""
    headers = [key for key in rows[0] if any(row[key] is not None for row in rows)] if rows else []
    cells = [
        ["–" if row[key] is None else str(row[key]).replace("|", "\\|") for key in headers]
        for row in rows
    ]
    return tabulate(cells, headers, "github", disable_numparse=True)
