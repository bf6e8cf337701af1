"""Wall time of `start` and of `git bisect run` for a one-file CUTLASS fixture. Needs a GPU.

CUTLASS is a repository with the tag v4.3.5, as `cutlass_releases.sh` makes one. The history is
generated on top of that release. Every commit edits a header that the fixture reads.
"""

import argparse
import io
import json
import os
import random
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from statistics import median

from tabulate import tabulate

from benchmarks.mutants import HERE, KERNELS, NVCC
from bisector.model.files import PLAIN_MODE
from bisector.source import git

RUN = "./gemm 4"
EDITED = "include/cutlass/cutlass.h"
ROWS = {"git": None, "deterministic": ["--deterministic"], "start": []}


def history(cutlass, commits, culprit):
    """Yield the commits. The culprit plants the bug, by passing the GEMM its output D as C."""
    archive = subprocess.check_output(["git", "-C", cutlass, "archive", "v4.3.5", "include"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        files = {file.name: tar.extractfile(file).read() for file in tar if file.isfile()}
    files |= {name: (HERE / name).read_bytes() for name in ("gemm.cu", "check.h")}
    header, changed = files[EDITED], files
    for number in range(commits + 1):
        changed[EDITED] = header + f"#define REVISION {number}\n".encode()
        if number == culprit:
            changed["gemm.cu"] = files["gemm.cu"].replace(
                b"multiply(A, B, C,", b"multiply(A, B, D,"
            )
        yield f"Revision {number}", {name: (PLAIN_MODE, data) for name, data in changed.items()}
        changed = {}


def timed(*command, cwd):
    started = time.monotonic()
    output = subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout
    return output, time.monotonic() - started


def stamped(command, kind, file):
    """The command, which also notes when it began and ended."""
    note = f"echo {kind} $began $(date +%s.%N) >> {shlex.quote(str(file))}"
    return f"began=$(date +%s.%N); {command}; code=$?; {note}; exit $code"


def covered(spans):
    total = reached = 0
    for began, ended in sorted(spans):
        total += max(0, ended - max(began, reached))
        reached = max(reached, ended)
    return total


def breakdown(file, launched, seconds):
    spans = {"build": [], "run": []}
    for kind, *times in map(str.split, file.read_text().splitlines()):
        spans[kind].append([float(moment) - launched for moment in times])
    both = spans["build"] + spans["run"]
    first, last = min(began for began, _ in both), max(ended for _, ended in both)
    parts = {
        "Seconds": seconds,
        "Start-up": first,
        "Waiting for builds": covered(both) - covered(spans["run"]),
        "Running": covered(spans["run"]),
        "Between them": last - first - covered(both),
        "Closing": seconds - last,
        "A build": median(ended - began for began, ended in spans["build"]),
    }
    return {title: round(part, 1) for title, part in parts.items()}


def measure(name, clone, good, right, build, jobs):
    stamps = clone.with_name(f"{name}.stamps")
    build, run = stamped(build, "build", stamps), stamped(RUN, "run", stamps)
    os.environ["BISECT_KERNEL_HOME"] = str(clone.with_name(name))  # No row uses another's builds.
    if name == "git":
        timed("git", "bisect", "start", "HEAD", good, cwd=clone)
        title, command = (
            "git bisect run",
            ["git", "bisect", "run", "sh", "-c", f"({build}) && ({run})"],
        )
    else:
        title, command = " ".join(["start", *ROWS[name]]), [sys.executable, "-m", "bisector"]
        command += [*title.split(), "--good", good, "--build", build, "--run", run, "--json"]
        command += ["--jobs", str(jobs)] if jobs else []
    launched = time.time()
    output, seconds = timed(*command, cwd=clone)
    if name == "git":
        timed("git", "bisect", "reset", cwd=clone)
        steps = stamps.read_text().count("run ")
        cells = f"{right} is the first" in output, steps, steps
    else:
        found = json.loads(output)
        cells = found["commit"] == right, found["builds"], found["runs"]
    row = dict(zip(("", "Right", "Builds started", "Runs"), (f"`{title}`", *cells), strict=True))
    return row | breakdown(stamps, launched, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cutlass")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--kernel", choices=["split_k", "hopper"], default="hopper")
    options = parser.parse_args()
    build = f"{NVCC} {KERNELS[options.kernel]} -o gemm"
    culprit = random.Random(options.seed).randint(1, options.commits)
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        commits = history(options.cutlass, options.commits, culprit)
        git.create_repository(Path(folder, "history"), commits)
        timed("git", "clone", "--quiet", "history", "clone", cwd=folder)
        clone, good = Path(folder, "clone"), f"HEAD~{options.commits}"
        right = timed("git", "rev-parse", f"HEAD~{options.commits - culprit}", cwd=clone)[0].strip()
        # This also warms the disk cache for all rows.
        _, alone = timed("sh", "-c", f"{build}; {RUN}; true", cwd=clone)
        print(f"One build and one run take {alone:.1f} s on the idle machine", flush=True)
        for name in options.rows:
            rows[name] = measure(name, clone, good, right, build, options.jobs)
            print(rows[name], file=sys.stderr, flush=True)
    if "git" in rows:
        for row in rows.values():
            row["Ratio"] = round(row["Seconds"] / rows["git"]["Seconds"], 2)
    print(tabulate(rows.values(), "keys", "github"))
    print(f"\n{options.commits} commits, {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
