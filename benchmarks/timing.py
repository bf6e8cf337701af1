"""Is a patch that only shifts the timing refused, and a kernel's own timeout excused? Needs a GPU.

The patches are validated without `--shake`, so any delays are those that `validate` adds itself.
"""

import argparse
import difflib
import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import bisector
from bisector.evidence.store import Store
from bisector.model.files import PLAIN_MODE
from bisector.source import git

KERNELS = Path(__file__).parent / "kernels"
BUILD = "nvcc -gencode=arch=compute_90,code=sm_90 timing.cu -DKERNEL="
PLACE = "// The patch goes here."
PATCHES = {
    "a barrier": "__syncthreads();",
    "a barrier and a sleep": "__nanosleep(500); __syncthreads();",
    "a sleep": "__nanosleep(20000);",
    "useless work": "if (!slow_one(300 + blockIdx.x % 2)) return;",
    "a fence and 20 ms of sleep": (
        "__threadfence_block(); for (int i = 0; i < 20; ++i) __nanosleep(1000000);"
    ),
}
TIMEOUTS = {"a timeout that gives wrong values": "", "a timeout that traps": " -DTRAPS"}


def try_one(name, folder, confidence):
    os.environ["BISECT_KERNEL_HOME"] = str(folder / "home")  # Its own lock, to share the GPU.
    files = {file: (PLAIN_MODE, (KERNELS / file).read_bytes()) for file in ("timing.cu", "check.h")}
    git.create_repository(folder / "repo", [("Two kernels", files)])
    keys = {"repo": folder / "repo", "run": "./a.out 4", "confidence": confidence}
    if name in TIMEOUTS:
        build = f"{BUILD}impatient{TIMEOUTS[name]}"
        result = bisector.check(build=build, shake=True, runs=20, **keys)
        with closing(Store()) as store:
            runs = store.load(result.id).runs
        detail = {"shortened": sum(bool(run.shaking and run.shaking.shortened) for run in runs)}
    else:
        old = (KERNELS / "timing.cu").read_text()
        texts = (text.splitlines(True) for text in (old, old.replace(PLACE, PATCHES[name])))
        patch = folder / "fix.patch"
        patch.write_text("".join(difflib.unified_diff(*texts, "a/timing.cu", "b/timing.cu")))
        result = bisector.validate(build=f"{BUILD}racy", fix=patch, **keys)
        detail = {key: result.data[key] for key in ("arms", "under_delays")}
    print(json.dumps({"name": name, "answer": result.headline, **detail}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--confidence", type=float, default=0.99)
    confidence = parser.parse_args().confidence
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"  # A process then starts sooner.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        jobs = [
            pool.submit(try_one, name, Path(scratch, str(number)), confidence)
            for number, name in enumerate([*PATCHES, *TIMEOUTS])
        ]
        for job in jobs:
            job.result()


if __name__ == "__main__":
    main()
