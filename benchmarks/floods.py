"""The CPU time and memory that reading a flood of output takes, and whether the timeout holds."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from random import Random

from tabulate import tabulate

from bisector.reading.build import BuildReader
from bisector.reading.run import Rules, RunReader
from bisector.system import process

MISMATCHES = {
    "A count a line": "gemm m={n} n=64 mismatches=3 FAIL",
    "A case a line": "gemm_{n} m=128 mismatches=3 FAIL",
    "A sample a line": "gemm i={n} actual={x:.4f} expected=512",
    "Plain words": "Mismatch at index {n}: got {x:.6f}, expected 1.5",
    "Hexadecimal": "Error: mismatch at {n}: gpu 0x{h:08x} != cpu 0x3f800000",
    "FAILED in each": "Verification FAILED at [{n}]: cuda {x:.3e} vs reference 0.25",
    "PyTorch's": "Mismatched elements: 3 / {n} (0.1%)",
}
WARNING = "k.cu:{n}:9: warning: unused variable ‘tile{n}’ [-Wunused]\n  {n} |   int tile{n};"
LINES = 100_000


def feed(reader, template, lines):
    """Returns the CPU seconds in the reader alone. The text is made a piece at a time."""
    chance, seconds = Random(0), 0.0
    for start in range(0, lines, 1000):
        rows = (
            template.format(n=n, x=chance.uniform(-9, 9), h=chance.getrandbits(32))
            for n in range(start, start + 1000)
        )
        data = "\n".join([*rows, ""]).encode()
        began = time.process_time()
        reader.feed(data)
        seconds += time.process_time() - began
    return seconds


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def read_run(template, lines):
    reader = RunReader(Rules())
    seconds, began = feed(reader, template, lines), time.process_time()
    reading = reader.finish(1)
    assert reading.failed and reading.wrong_values in (None, 3 * lines)
    return seconds + time.process_time() - began, megabytes()


def read_build(lines):
    reader = BuildReader("/copy")
    seconds = feed(reader, WARNING, lines)
    reader.feed(b"k.cu:1:1: error: the last\n")
    assert reader.finish("exit 1").signature == "error: the last"
    return seconds, megabytes()


def endless(line):
    reader, began = RunReader(Rules()), time.monotonic()
    reading = reader.finish(process.run(["yes", line], timeout=2, sink=reader.feed))
    return time.monotonic() - began, reading.reason


def apart(function, *arguments):
    """In a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    rows = []
    for name, template in MISMATCHES.items():
        small, large = (apart(read_run, template, lines) for lines in (LINES, 10 * LINES))
        rows.append([name, *(f"{s:.2f} s, {mb:.0f} MB" for s, mb in (small, large))])
        print(*rows[-1], file=sys.stderr, flush=True)
    headers = ["Mismatch lines", f"{LINES:,}", f"{10 * LINES:,}"]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    lines = round(500e6 / len(WARNING.format(n=1_000_000).encode()), -3)
    print("\n500 MB of build warnings: {:.1f} s, {:.0f} MB".format(*apart(read_build, int(lines))))
    for line in ("gemm mismatches=3 FAIL", "waiting"):
        print("`{}` for ever, timeout 2 s: {:.1f} s, {}".format(line, *endless(line)))


if __name__ == "__main__":
    main()
