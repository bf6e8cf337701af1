"""What a command takes from outside its copy: its variables, and the files that it used."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bisector.case.schema import Case
from bisector.lab.observer.trace import Trace
from bisector.lab.observer.watch import unwatched_folders
from bisector.system import machine, process
from bisector.system.digest import digest
from bisector.system.fingerprint import CHANGING, FOLDER, fingerprint

_NOT_AN_INPUT = re.compile(
    "|".join(
        [
            # The shell, the terminal, the editor and the desktop.
            r"_|(?:OLD)?PWD|SHLVL|SHELL|PS\d|PROMPT\w*|HIST\w+|LINES|COLUMNS|LS_?COLORS|LESS\w*",
            r"(?:COLOR)?TERM\w*|(?:NO|FORCE)_COLOR|(?:MAN|GIT_)?PAGER|EDITOR|VISUAL|BROWSER|MAIL",
            r"TMUX\w*|STY|WINDOW\w*|(?:WAYLAND_)?DISPLAY|XAUTHORITY|GPG_TTY|MOTD_SHOWN",
            r"(?:VSCODE|VTE|KITTY|WEZTERM|ITERM|LC_TERMINAL|ALACRITTY|GHOSTTY|KONSOLE|GNOME)\w*",
            r"(?:ZELLIJ|WT|WSL|STARSHIP|ATUIN|DIRENV|DBUS|DESKTOP|JPY|XDG_SESSION)_\w+|XDG_VTNR",
            # The login, the batch job and the CI job.
            r"(?:SSH|SLURMD?|SRUN|SALLOC|PBS|LSB|SGE|DASK|GITHUB|RUNNER|ACTIONS|CI)_\w+",
            r"HOST(?:NAME)?|TMP|TE?MPDIR|XDG_RUNTIME_DIR|KRB5CCNAME|ENVIRONMENT|JOB_ID",
            r"INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|\w+_SESSION_(?:ID|KEY)",
            # The GPU's model is compared instead of its number.
            r"(?:CUDA|NVIDIA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK",
            # Ways to reach a server. Not even a digest of a password should be stored.
            r"(?i:\w+_proxy)|\w*(?:TOKEN|PASSWORD|SECRET|API_KEY|ACCESS_KEY|ACCESS_KEY_ID)",
            # Our own, and those of git and pytest when they call us.
            r"BISECT_KERNEL\w*|PYTEST_CURRENT_TEST",
            r"GIT_(?:PYTHON_\w+|EDITOR|EXEC_PATH|ASKPASS|REFLOG_ACTION)",
        ]
    )
)
_COMPILER_FLAGS = re.compile(r"(?:C|CXX|CPP|CUDA|LD|RUST|NVCC\w*|CMAKE_\w+|CUTLASS_\w+)FLAGS")
_HOST_COMPILER = re.compile(
    r"(?:[\w-]+-linux-gnu-)?(?:cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(?:-[\d.]+)?"
)
_OF_THE_SYSTEM = re.compile(
    r"/(?:etc|var|(?:usr/)?(?:s?bin|lib\w*|share|include))/(?!.*-packages/)"
)


def variables(declared: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """A digest of each variable that may matter."""
    return {
        f"${name}": digest(_without_repeats(value) if name.endswith("PATH") else value)
        for name, value in environment.items()
        if name in declared or not _NOT_AN_INPUT.fullmatch(name)
    }


def _without_repeats(search_path: str) -> str:
    """A shell that is started from another adds the same folders again."""
    return ":".join(dict.fromkeys(search_path.split(":")))


def compiler_flags() -> dict[str, str]:
    return {k: v for k, v in process.users_environment().items() if _COMPILER_FLAGS.fullmatch(k)}


def declared_inputs(case: Case) -> dict[str, str]:
    return {path: _fingerprint_of_all(Path(path)) for path in case.inputs}


def _fingerprint_of_all(top: Path) -> str:
    if not top.is_dir():
        return fingerprint(str(top))
    files = (file for file in sorted(top.rglob("*")) if not file.is_dir())
    names = (file.relative_to(top) for file in files)
    shown = (name for name in names if not any(part[0] == "." for part in name.parent.parts))
    return digest([(str(name), fingerprint(str(top / name))) for name in shown])


def outside(paths: Iterable[str]) -> set[str]:
    """Those that are not ours, nor a download cache's, nor git's."""
    unwatched = tuple(f"{folder}/" for folder in unwatched_folders())
    return {
        path
        for path in paths
        if not f"{path}/".startswith(unwatched) and "/.git/" not in path
        if "/__pycache__" not in path
    }


def of_a_build(trace: Trace, others: Iterable[str], started: int) -> dict[str, str]:
    """The fingerprints of all that must stay as it is for the build to be used again."""
    written = trace.written | trace.appended
    with_new_names = {path.rpartition("/")[0] for path in written}
    listings = {f"{path}/" for path in (trace.listed | trace.walked) - with_new_names - written}
    paths = outside((trace.consulted - written) | listings | set(others))
    return {path: fingerprint(path, started) for path in paths}


def conditions(trace: Trace) -> dict[str, str]:
    """The outside files whose content must stay the same for runs to count together.

    The operating system's files are left out, since they differ between the nodes of a cluster.
    """
    written = {path for path in outside(trace.written | trace.appended) if os.path.isfile(path)}  # noqa: PTH113
    read = (path for path in outside(trace.read - trace.written) if not _OF_THE_SYSTEM.match(path))
    found = {path: its for path in read if (its := fingerprint(path)) != FOLDER}
    return found | dict.fromkeys(written - trace.installed, CHANGING)


def compilers(trace: Trace) -> dict[str, str]:
    """The versions of those that the build ran, under the names of `machine.compilers`."""
    found = {}
    for name, kind in (("nvcc", re.compile("nvcc")), ("C compiler", _HOST_COMPILER)):
        programs = sorted(path for path in trace.executed if kind.fullmatch(Path(path).name))
        if version := machine.version_of(next(iter(programs), None)):
            found[name] = version
    return found
