"""A Python package's releases, each in a folder that comes before the user's own packages."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from bisector.axes.axis import (
    Contents,
    Job,
    Release,
    Supplier,
    Unusable,
    first_on,
    remembered,
    root_variable,
)
from bisector.axes.companions import Installed, bounded_by, companions
from bisector.axes.pip import Pip, complaint
from bisector.errors import MachineFault, Mistake
from bisector.model.text import shorten, to_text
from bisector.reading.faults import MACHINE_FAULT
from bisector.system import process, tree

_IMPORT_SECONDS = 600
_DESCRIBE = """
import json, sys, sysconfig
from importlib import metadata
def modules(d):
    paths = (line.partition(",")[0] for line in (d.read_text("RECORD") or "").splitlines())
    return sorted({p.split("/")[0].split(".")[0] for p in paths if p.endswith(".py")} - {""})
found = {
    d.metadata["Name"] or "": [d.version, d.requires or [], modules(d)]
    for d in list(metadata.distributions())[::-1]
}
print(json.dumps([sys.implementation.cache_tag, sysconfig.get_platform(), found]))
"""
_IMPORT_ONE = """
import sys
for name in sys.argv[1:]:
    try:
        __import__(name)
        break
    except Exception as error:
        print("%s: %s" % (type(error).__name__, error))
else:
    sys.exit(1)
"""
_UNSOLVABLE = re.compile(r"ResolutionImpossible|No matching distribution|a different Python")
_REPOSITORY = re.compile(r"https://(?:github|gitlab)\.com/[\w.-]+/[\w-]+(?:\.(?!git\b)[\w-]+)*")


class PythonPackage(Supplier):
    def __init__(self, name: str, commands: str = "") -> None:
        super().__init__(name, commands)
        self._package, self._pip = canonicalize_name(name.partition(":")[2]), Pip()
        self._listed: dict[str, list[Release]] = {}

    @cached_property
    def _releases(self) -> list[Release]:
        if not (found := self._releases_of(self._package)):
            raise Mistake(
                f"pip's indexes have no package {self._package!r}. Check the name, which may "
                "differ from the one that is imported, and `pip config list`."
            )
        return found

    def _releases_of(self, package: str) -> list[Release]:
        if package not in self._listed:
            key = (package, self._environment[0])
            self._listed[package] = remembered(key, lambda: self._pip.releases(package))
        return self._listed[package]

    def releases(self) -> Sequence[Release]:
        return self._releases

    @cached_property
    def _environment(self) -> tuple[list[str], dict[str, Installed]]:
        """The interpreter's kind, and its packages."""
        # Without the current folder on its path, where an egg-info may lie.
        script = f"import sys; sys.path[:] = filter(None, sys.path){_DESCRIBE}"
        if not (answer := process.output_of(self._pip.python, "-c", script)):
            raise Mistake(f"{self._pip.python} does not start, or is older than 3.8. Use another.")
        *kind, found = json.loads(answer.splitlines()[-1])
        return kind, {str(canonicalize_name(name)): Installed(*its) for name, its in found.items()}

    def installed(self) -> str | None:
        own = self._environment[1].get(self._package)
        return own.version if own else None

    @property
    def _beside(self) -> dict[str, Installed]:
        """The user's other packages, less those that the case pins or searches."""
        axes = (name for name in (self.name, *self.others) if name.startswith("pypi:"))
        chosen = {canonicalize_name(name.partition(":")[2]) for name in axes}
        return {name: its for name, its in self._environment[1].items() if name not in chosen}

    def identity(self, version: str) -> object:
        kind, packages = self._environment
        others = {name: its.version for name, its in packages.items() if name != self._package}
        return kind, others, sorted(self._beside)

    def install(self, version: str, folder: Path, job: Job) -> Contents:
        if obstacle := next((r.obstacle for r in self._releases if r.version == version), ""):
            raise Unusable(obstacle)
        parts = self._fill(folder, {self._package: version}, job)
        own = self._distribution(folder)
        paths = filter(Path.is_file, (Path(str(file.locate())) for file in own.files or ()))
        bounded = bounded_by(own.requires or ())
        beside = {name: its for name, its in self._beside.items() if name not in bounded}
        if more := companions(self._package, version, paths, beside, self._releases_of):
            # pip would not add to a folder that two packages share, so all are installed anew.
            tree.remove(folder / "site")
            parts = self._fill(folder, {self._package: version} | more, job)
        del parts[self._package]

        files = [file for file in own.files or () if not file.parts[0].endswith(".dist-info")]
        names = [f"site/{re.sub('^([.][.]/)+(?=bin/)', '', str(file))}" for file in files]
        links = [*own.metadata.get_all("Project-URL", []), *own.metadata.get_all("Home-page", [])]
        project = _REPOSITORY.search(" ".join(links))
        return Contents(parts, names, project[0] if project else "")

    def _fill(self, folder: Path, wanted: Mapping[str, str], job: Job) -> dict[str, str]:
        """Installs these and what they need, and returns the versions of all."""
        # What the user's environment satisfies is used from there, and so stays the same.
        report, exact = folder / "report.json", [f"{name}==={v}" for name, v in wanted.items()]
        self._install(job, "--dry-run", "--report", str(report), *exact)
        needed = (item["metadata"] for item in json.loads(report.read_bytes())["install"])
        parts = {str(canonicalize_name(its["name"])): its["version"] for its in needed}
        report.unlink()
        others = (f"{name}=={its}" for name, its in parts.items() if name not in wanted)
        self._install(job, "--no-deps", "--target", str(folder / "site"), *exact, *others)
        return {**parts, **wanted}

    def _install(self, job: Job, *arguments: str) -> None:
        words = ("install", "--only-binary", self._package, "--prefer-binary", *arguments)
        succeeded, log = self._pip.call(*words, cancel=job.cancel, say=job.say)
        if not succeeded and _UNSOLVABLE.search(log) and "--dry-run" in arguments:
            raise Unusable(f"its requirements cannot be met: {complaint(log)}")
        if not succeeded:
            raise MachineFault(f"pip could not install {self._package}: {complaint(log)}.")

    def _distribution(self, folder: Path) -> metadata.Distribution:
        return next(iter(metadata.distributions(name=self._package, path=[str(folder / "site")])))

    def variables(self, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
        site = folder / "site"
        # Python reads these files only in its own folders.
        lines = (line for file in sorted(site.glob("*.pth")) for line in _lines(file))
        more = [site / line for line in lines if line and (site / line).is_dir()]
        paths = first_on(env, PYTHONPATH=[site, *more], PATH=[site / "bin"])
        return paths | {root_variable(self._package): str(site)}

    def try_out(self, version: str, folder: Path, job: Job, driver: str | None) -> None:
        """The module of the package's name must import; if it has none, any of its modules."""
        files = self._distribution(folder).files or ()
        tops = {f.parts[0].partition(".")[0] for f in files if f.suffix in (".py", ".so")}
        modules = sorted(filter(str.isidentifier, tops))
        modules = [m for m in modules if canonicalize_name(m) == self._package] or modules
        if not modules:
            return
        output = bytearray()
        status = process.run(
            [self._pip.python, "-c", _IMPORT_ONE, *modules], cwd=folder, sink=output.extend,
            env=self.variables(folder, process.users_environment()), timeout=_IMPORT_SECONDS,
            cancel=job.cancel,
        )  # fmt: skip
        text = to_text(bytes(output)).replace(f"{folder}/site/", "").strip()
        why = shorten(text.rpartition("\n")[2], 200) or f"exit {status}"
        if status in (None, -9) or (status and MACHINE_FAULT.search(why)):
            raise MachineFault(f"{self._package} {version} could not be imported: {why}.")
        if status:
            raise Unusable(f"it does not import: {why}")


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in to_text(file.read_bytes()).splitlines() if len(line) < 200]
