"""Compiler calls and wall time of `start`, as ratios to `git bisect run` in one warm build folder.

The project is generated, with 60 C files, and is built by Make and by CMake with Ninja. `--zstd`
adds the history that zstd_releases.sh makes. Needs git, gcc, make, cmake and ninja, but no GPU.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from tabulate import tabulate

from bisector.model.files import PLAIN_MODE
from bisector.source import git

BUILDS = {"make": "make", "ninja": "cmake -G Ninja -B build && cmake --build build"}
ROWS = {
    "one-job": ["--jobs", "1"],
    "default": [],
    "deterministic": ["--jobs", "1", "--deterministic"],
    "clean": ["--jobs", "1", "--no-incremental"],
}
MAKEFILE = """OBJECTS := $(patsubst %.c,%.o,$(wildcard src/*.c))
build/test: $(OBJECTS)
\tmkdir -p build; $(CC) $^ -o $@
%.o: %.c include/common.h
\t$(CC) -O2 -g -Iinclude -c $< -o $@
"""
CMAKE = """cmake_minimum_required(VERSION 3.16)
project(many C)
file(GLOB sources src/*.c)
add_executable(test ${sources})
target_include_directories(test PRIVATE include)
target_compile_options(test PRIVATE -O2 -g)
"""
MAIN = """#include <stdio.h>
{declarations}
int main(void) {{
  int wrong = {calls};
  printf("parts mismatches=%d %s\\n", wrong, wrong ? "FAIL" : "PASS");
  return wrong != 0;
}}
"""


@dataclass(frozen=True)
class Project:
    name: str
    history: Path
    build: str
    run: str
    culprit: str


def part(number, revision, is_wrong, functions):
    """A source file. Its `functions` are there only to keep the compiler busy."""
    loop = "{ for (int i = 0; i < n; i++) p[i] = p[i] * SCALE + p[n - i] / (i + %d); }"
    lines = [f"void work_{number}_{n}(int *p, int n) {loop % (n + 1)}" for n in range(functions)]
    lines += [f"int revision_{number} = {revision};"]
    lines += [f"int part_{number}(void) {{ return {int(is_wrong)}; }}"]
    return "\n".join(['#include "common.h"', *lines, ""])


def history(options, seed, culprit):
    """Each commit edits one file, chosen at random."""
    choice, numbers = random.Random(seed), range(1, options.files)
    files = {f"src/part{n}.c": part(n, 0, False, options.functions) for n in numbers}
    files["src/main.c"] = MAIN.format(
        declarations="".join(f"int part_{n}(void);\n" for n in numbers),
        calls=" + ".join(f"part_{n}()" for n in numbers),
    )
    files |= {"Makefile": MAKEFILE, "CMakeLists.txt": CMAKE, ".gitignore": "*.o\nbuild\n"}
    files["include/common.h"] = "#include <stdlib.h>\n#define SCALE 3\n"
    broken = None
    for revision in range(options.commits + 1):
        if revision:
            number = choice.choice(numbers)
            broken = number if revision == culprit else broken
            files[f"src/part{number}.c"] = part(
                number, revision, number == broken, options.functions
            )
        yield f"Revision {revision}", {n: (PLAIN_MODE, text.encode()) for n, text in files.items()}


def output_of(*command, cwd, env=None):
    ended = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if ended.returncode:
        sys.exit(ended.stdout + ended.stderr)
    return ended.stdout.strip()


def projects(options, folder):
    for seed in range(options.seeds):
        culprit, generated = random.Random(seed).randint(1, options.commits), folder / f"many{seed}"
        git.create_repository(generated, history(options, seed, culprit))
        right = output_of("git", "rev-parse", f"HEAD~{options.commits - culprit}", cwd=generated)
        for name in options.builds:
            yield Project(name, generated, BUILDS[name], "build/test", right)
    if options.zstd:
        # The "bug" is that the library reports version 1.5.4 or later.
        right = output_of("git", "rev-list", "--grep=zstd 1.5.4", "HEAD", cwd=options.zstd)
        run = "test $(./version) -lt 10504"
        yield Project("zstd", options.zstd.resolve(), "make", run, right.split()[-1])


def measure(project, flags, folder):
    """Search a new clone with an empty cache. Without `flags`, `git bisect run` searches."""
    folder.mkdir()
    clone, compiler, log = folder / "clone", folder / "counting-cc", folder / "calls"
    compiler.write_text(f'#!/bin/sh\necho >> {shlex.quote(str(log))}\nexec gcc "$@"\n')
    compiler.chmod(0o755)
    env = os.environ | {"CC": str(compiler), "BISECT_KERNEL_HOME": str(folder / "home")}
    output_of("git", "clone", "--quiet", project.history, clone, cwd=folder)
    good = output_of("git", "rev-list", "--max-parents=0", "HEAD", cwd=clone)
    started = time.monotonic()
    if flags is None:
        output_of("git", "bisect", "start", "HEAD", good, cwd=clone)
        script = f"({project.build}) >/dev/null 2>&1 || exit 125; {project.run}"
        output_of("git", "bisect", "run", "sh", "-c", script, cwd=clone, env=env)
        found = output_of("git", "rev-parse", "refs/bisect/bad", cwd=clone)
    else:
        words = ["start", "--good", good, "--build", project.build, "--run", project.run, *flags]
        answer = output_of(sys.executable, "-m", "bisector", *words, "--json", cwd=clone, env=env)
        found = json.loads(answer)["commit"]
    return found == project.culprit, len(log.read_text()), time.monotonic() - started


def summary(rows):
    """One row for each project and search, with the means over the histories."""
    for name in dict.fromkeys((row[0], row[1]) for row in rows):
        own = (row[2:] for row in rows if (row[0], row[1]) == name)
        right, calls, ratios, seconds, time_ratios = zip(*own, strict=True)
        yield (
            *name,
            all(right),
            mean(calls),
            mean(ratios),
            max(ratios),
            *map(mean, (seconds, time_ratios)),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", nargs="*", choices=BUILDS, default=list(BUILDS))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=["one-job", "default"])
    parser.add_argument("--zstd", type=Path, help="The repository that zstd_releases.sh made.")
    parser.add_argument("--files", type=int, default=60)
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--functions", type=int, default=15, help="The size of each file.")
    parser.add_argument("--jobs", help="For the row `default`, in place of the default.")
    parser.add_argument("--seeds", type=int, default=1, help="How many histories to generate.")
    options = parser.parse_args()
    searches = {"git bisect run": None}
    for name in options.rows:
        flags = ROWS[name] or (["--jobs", options.jobs] if options.jobs else [])
        searches[" ".join(["start", *flags])] = flags
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for project in projects(options, Path(folder)):
            for title, flags in searches.items():
                place = Path(folder, str(len(rows)))
                is_right, calls, seconds = measure(project, flags, place)
                if flags is None:
                    gits_calls, gits_seconds = calls, seconds
                figures = (calls, calls / gits_calls, seconds, seconds / gits_seconds)
                rows.append([project.name, f"`{title}`", is_right, *figures])
                print(rows[-1], file=sys.stderr, flush=True)
    titles = ("Project", "", "All right", "Calls", "Ratio", "Worst", "Seconds", "Ratio")
    print(tabulate(summary(rows), titles, "github", floatfmt=".2f"))
    print(f"\n{options.files} files, {options.commits} commits, {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
