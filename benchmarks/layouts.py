"""Real project layouts and real tools against known answers: right, stopped or wrong.

Installs setuptools and pytest into a scratch environment, so it needs a package index.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tabulate import tabulate

from benchmarks import known_projects, projects

LAYOUTS = projects.LAYOUTS | known_projects.LAYOUTS
COMMITS, CULPRIT = 10, 6


class Project:
    def __init__(self, layout, top, wrong_at):
        self.layout, self.top, self.folder = layout, top, top / "repo"
        self.env = os.environ | {"BISECT_KERNEL_HOME": str(top / "home")}
        self.env["XDG_CACHE_HOME"] = str(top / "user-cache")
        for role in ("AUTHOR", "COMMITTER"):
            self.env |= {f"GIT_{role}_NAME": "A", f"GIT_{role}_EMAIL": "a@example.invalid"}
        self.repositories = [self.folder]
        if layout.submodule:
            self.repositories.insert(0, self.folder / layout.submodule)
        for folder in self.repositories:
            folder.mkdir(parents=True, exist_ok=True)
            self.shell("git init -q", folder)
        self.commits = [self.commit(wrong_at(n), f"commit {n}") for n in range(COMMITS)]
        if layout.prepared:
            self.shell(self.fill(layout.prepared))

    def fill(self, text, **values):
        for name, value in {"OUT": self.top, "REPO": self.folder, **values}.items():
            text = text.replace(f"@{name}@", str(value))
        return text

    def shell(self, command, folder=None):
        options = {"cwd": folder or self.folder, "env": self.env, "capture_output": True}
        return subprocess.run(command, shell=True, check=True, text=True, **options).stdout.strip()

    def edit(self, wrong, note, allowed=0):
        for name, text in self.layout.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(
                self.fill(text, WRONG=wrong, NOTE=note, ALLOWED=allowed)
            )

    def commit(self, wrong, note):
        self.edit(wrong, note)
        for folder in self.repositories:
            self.shell(f"git add -A && git commit -q -m '{note}'", folder)
        return self.shell("git rev-parse HEAD")

    def ask(self, *arguments):
        flags = ["--run", self.fill(self.layout.run), "--json", "--jobs", "2"]
        flags += ["--build", self.fill(self.layout.build)] if self.layout.build else []
        command = [sys.executable, "-m", "bisector", *arguments, *flags]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        return json.loads(done.stdout) if done.returncode in (0, 1) else {"error": done.stderr}


def search(wrong_at, verdict):
    def scenario(layout, top):
        project = Project(layout, top, wrong_at)
        answer = project.ask("start", "--good", project.commits[0])
        commit = project.commits[CULPRIT] if verdict == "regression" else None
        return answer, (answer.get("verdict"), answer.get("commit")) == (verdict, commit)

    return scenario


def validation(verdict, **edit):
    """The patch is the uncommitted edits."""

    def scenario(layout, top):
        project = Project(layout, top, lambda n: 473)
        project.edit(note="patched", **edit)
        answer = project.ask("validate")
        return answer, answer.get("verdict") == verdict

    return scenario


SCENARIOS = {
    "Regression": search(lambda n: 473 * (n >= CULPRIT), "regression"),
    "No regression": search(lambda n: 473, "no-change"),
    "Fix": validation("fixed", wrong=0),
    "Placebo": validation("not-fixed", wrong=473),
    "Evasion": validation("not-fixed", wrong=473, allowed=1000),
}


def try_once(layout, scenario, top, venv):
    """Each scenario gets the same clean environment, at the path for which it was made."""
    shutil.rmtree(top)
    shutil.copytree(venv, top / "venv", symlinks=True)
    answer, is_right = scenario(layout, top)
    if is_right:
        return "right", answer
    return "stopped" if answer.get("verdict") in (None, "inconclusive") else "wrong", answer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", nargs="*", default=list(LAYOUTS))
    rows, ends = [], Counter()
    with tempfile.TemporaryDirectory() as scratch:
        top, venv = Path(scratch, "work"), Path(scratch, "venv")
        subprocess.run([sys.executable, "-m", "venv", top / "venv"], check=True)
        packages = ["pip", "setuptools", "wheel", "pytest"]
        subprocess.run([top / "venv/bin/pip", "install", "-qU", *packages], check=True)
        shutil.copytree(top / "venv", venv, symlinks=True)
        for name in parser.parse_args().layouts:
            rows.append([name])
            for title, scenario in SCENARIOS.items():
                end, answer = try_once(LAYOUTS[name], scenario, top, venv)
                ends[end] += 1
                rows[-1].append(f"{end}, {answer['builds']}" if answer.get("builds") else end)
                said = answer.get("headline") or answer["error"][-300:]
                print(f"{name}, {title}: {end}: {said} [{answer.get('control')}]", file=sys.stderr)
    print(tabulate(rows, ["Layout (with the builds made)", *SCENARIOS], "github"))
    print("\n{right} right, {stopped} stopped, {wrong} wrong".format_map(ends))


if __name__ == "__main__":
    main()
