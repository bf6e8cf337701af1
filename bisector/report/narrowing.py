"""The view of `narrow`."""

import shlex
from pathlib import PurePosixPath
from typing import Any

from bisector.report.counts import Counts
from bisector.report.view import Row, View, plural

_ROLES = {
    "causes": ": **causes the failure**; without it the rest builds and passes",
    "compiles": ": needed only to compile",
    "unknown": ": needed, but whether as a cause cannot be told",
}


class NarrowView(View):
    @property
    def pieces(self) -> list[dict[str, Any]]:
        return list(self.facts.get("pieces", ()))

    @property
    def size(self) -> str:
        files = len({piece["path"] for piece in self.pieces})
        return f"{plural(len(self.pieces), 'hunk')} in {plural(files, 'file')}"

    @property
    def headline(self) -> str:
        if self.verdict == "narrowed":
            whole = f"{self.facts['all_hunks']:,} in {self.facts['all_files']:,}"
            return f"narrowed to {self.size}, of {whole}"
        if self.verdict == "not-reproduced":
            return f"not reproduced: {self.reason}"
        return super().headline

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            "commit": self.spec.options["commit"],
            "hunks": self.pieces,
            "patch": self.facts.get("patch", ""),
            "reverse": self.facts.get("reverse", ""),
        }

    def counts(self, role: str) -> Counts:
        return self.tables.of(self.facts.get("subjects", {}).get(role))

    @property
    def parent_builds(self) -> bool:
        build = self.builds.get(self.facts.get("subjects", {}).get("parent"))
        return bool(build and not build.error)

    def key_rows(self) -> list[Row]:
        titles = {"parent": "parent", "result": f"parent and {self.size}", "commit": "whole commit"}
        return [
            {"Source": titles[role]}
            | self.row(self.counts(role))
            | {"Note": build.error and f"does not build: {self.code(build.error.signature)}"}
            for role in titles
            if (build := self.builds.get(self.facts.get("subjects", {}).get(role)))
            and (self.pieces or role != "result")
        ]

    def hunk_lines(self) -> list[str]:
        """A line for each file and role: long paths would squeeze a table."""
        commit = self.spec.options["commit"]
        hazards = self.counts("commit").hazard_groups.values()
        places = sorted({place for hazard in hazards for place in hazard.places})
        groups: dict[tuple[str, str, str], list[int]] = {}
        for piece in self.pieces:
            numbers = groups.setdefault((piece["path"], piece["kind"], piece["role"]), [])
            numbers += filter(None, [piece["line"]])
        lines = []
        for (path, kind, role), numbers in groups.items():
            text = self.place(path, None, None if kind == "deleted file" else commit)
            text += f" ({kind})" * (kind != "edit")
            if kind == "new file":
                numbers = [line for file, line in places if file == PurePosixPath(path).name]
                text += ", hazards" * bool(numbers)
            if numbers:
                links = (self.link(str(line), path, line, commit) for line in numbers)
                text += f" at line{'s' * (len(numbers) > 1)} {', '.join(links)}"
            lines.append(text + _ROLES[role] * (self.verdict == "narrowed"))
        return lines

    def validate_command(self) -> str:
        """The reverse of the hunks, tried as a fix of the commit."""
        arguments = ["--rev" if word == "--commit" else word for word in self.spec.arguments]
        save = f"bisect-kernel patch {shlex.quote(self.id)} --reverse > candidate.patch"
        return f"{save}\nbisect-kernel validate {shlex.join(arguments)} --fix candidate.patch"
