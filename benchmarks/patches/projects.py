"""Small projects, each with one bug. None needs a GPU: a header runs the CUDA grids on the host."""

from benchmarks.patches.patch import PYTHON, Project

SOFTMAX = Project(
    "pytest",
    {
        "ops/__init__.py": "",
        "ops/softmax.py": """import math

BLOCK = 8


def softmax(row):
    total = 0.0
    for block in range(len(row) // BLOCK):
        total += sum(math.exp(x) for x in row[block * BLOCK : (block + 1) * BLOCK])
    return [math.exp(x) / total for x in row]
""",
        "ops/reference.py": """import math


def softmax_reference(row):
    total = sum(math.exp(x) for x in row)
    return [math.exp(x) / total for x in row]
""",
        "ops/numerics.py": """ATOL = 1e-6


def assert_close(actual, expected):
    worst = max(abs(a - b) for a, b in zip(actual, expected))
    assert worst <= ATOL, f"off by {worst}"
""",
        "tests/test_softmax.py": """import pytest

from ops.numerics import assert_close
from ops.reference import softmax_reference
from ops.softmax import softmax


@pytest.mark.parametrize("width", [8, 16, 20])
def test_softmax(width):
    row = [n / width for n in range(width)]
    assert_close(softmax(row), softmax_reference(row))
""",
        "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    },
    {"run": f"{PYTHON} -m pytest -q"},
)

SCAN = Project(
    "ctest",
    {
        "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(scan C)
enable_testing()
add_library(scan src/scan.c)
target_compile_definitions(scan PRIVATE CHUNK=16)
add_executable(verify app/verify.c)
target_include_directories(verify PRIVATE src)
target_link_libraries(verify scan)
add_test(NAME small COMMAND verify 16)
add_test(NAME large COMMAND verify 40)
""",
        "src/scan.h": "void scan(const int *in, int *out, int n);\nint scan_supports(int n);\n",
        "src/scan.c": """#include "scan.h"

int scan_supports(int n) { return n <= 1024; }

void scan(const int *in, int *out, int n) {
  int sum = 0;
  for (int i = 0; i < n; ++i) {
    if (i % CHUNK == 0) sum = 0;
    sum += in[i];
    out[i] = sum;
  }
}
""",
        "app/verify.c": """#include <stdio.h>
#include <stdlib.h>
#include "scan.h"

int main(int argc, char **argv) {
  int n = atoi(argv[1]), in[1024], out[1024], wrong = 0;
  if (!scan_supports(n)) return 0;
  for (int i = 0; i < n; ++i) in[i] = 1;
  scan(in, out, n);
  for (int i = 0; i < n; ++i) {
    if (out[i] != i + 1) wrong++;
  }
  printf("%d of %d differ\\n", wrong, n);
  return wrong != 0;
}
""",
    },
    {"build": "cmake -B b -G Ninja && cmake --build b", "run": "ctest --test-dir b"},
)

ON_THE_HOST = """#define __global__
#define __device__
struct Index { int x; };
static Index threadIdx, blockIdx, blockDim;

template <class Kernel, class... Arguments>
void launch(Kernel kernel, int blocks, int threads, Arguments... arguments) {
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel(arguments...);
}
"""

SAXPY = Project(
    "one CUDA file",
    {
        "host.h": ON_THE_HOST,
        "saxpy.cu": """#include <math.h>
#include <stdio.h>
#include "host.h"

constexpr int kCount = 1000;
constexpr float kEpsilon = 1e-5f;

__global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

void saxpy_cpu(float a, const float* x, float* y, int n) {
  for (int i = 0; i < n; ++i) y[i] += a * x[i];
}

int main() {
  static float x[1024], y[1024], ref[1024];
  for (int i = 0; i < kCount; ++i) x[i] = y[i] = ref[i] = 1 + i % 7;
  int threads = 256;
  int blocks = kCount / threads;
  launch(saxpy, blocks, threads, 2.0f, x, y, kCount);
  saxpy_cpu(2.0f, x, ref, kCount);
  int mismatches = 0;
  for (int i = 0; i < kCount; ++i) {
    if (fabsf(y[i] - ref[i]) > kEpsilon) ++mismatches;
  }
  printf("saxpy mismatches=%d %s\\n", mismatches, mismatches ? "FAIL" : "PASS");
  return mismatches != 0;
}
""",
    },
    {"build": "c++ -x c++ saxpy.cu -o saxpy", "run": "./saxpy"},
)

TRANSPOSE = Project(
    "make",
    {
        "Makefile": """CFLAGS = -O1
ROWS = 3

demo: demo.c tile.c
\tcc $(CFLAGS) demo.c tile.c -o demo

check: demo
\t./demo $(ROWS) > out.txt
\tdiff out.txt data/rows$(ROWS).txt
""",
        "tile.c": """#include <assert.h>

void transpose(const int *in, int *out, int rows, int cols) {
  assert(rows > 0);
  for (int r = 0; r < rows; ++r)
    for (int c = 0; c < cols; ++c) out[c * cols + r] = in[r * cols + c];
}
""",
        "demo.c": """#include <stdio.h>
#include <stdlib.h>
void transpose(const int *in, int *out, int rows, int cols);

int main(int argc, char **argv) {
  int rows = atoi(argv[1]), in[6] = {1, 2, 3, 4, 5, 6}, out[6] = {0};
  transpose(in, out, rows, 2);
  for (int i = 0; i < 2 * rows; ++i) printf("%d\\n", out[i]);
}
""",
        "data/rows2.txt": "1\n3\n2\n4\n",
        "data/rows3.txt": "1\n3\n5\n2\n4\n6\n",
    },
    {"build": "make", "run": "make check"},
)

MEAN = Project(
    "one script",
    {
        "repro.py": """LIMIT = 1e-3


def mean(values):
    assert values
    return sum(values) / (len(values) + 1)


data = [float(n) for n in range(100)]
error = abs(mean(data) - 49.5)
assert error < LIMIT, f"max error {error}"
""",
    },
    {"run": f"{PYTHON} -S repro.py"},
)

PAD = Project(
    "assertion in the library",
    {
        "pad.py": """def pack(values):
    assert len(values) % 4 == 0, "needs whole words"
    words = []
    for start in range(0, len(values) - 3, 4):
        words.append(sum(values[start : start + 4]))
    return words
""",
        "verify.py": "from pad import pack\n\nassert sum(pack([1] * 10)) == 10\n",
        "smoke.py": "from pad import pack\n\nprint(pack([1] * 10))\n",
    },
    {"run": f"{PYTHON} -S verify.py"},
)
PAD_UNCHECKED = Project("assertion alone", PAD.files, {"run": f"{PYTHON} -S smoke.py"})

SEARCH = Project(
    "benchmark",
    {
        "search.py": """def find(keys, wanted):
    steps = 0
    for key in keys:
        steps += 1
        if key == wanted:
            break
    return steps
""",
        "measure.py": """from search import find

count = 4096
steps = find(range(count), count - 1)
print(f"Avg runtime: {steps} us")
""",
    },
    {"run": f"{PYTHON} -S measure.py", "metric": "time"},
)
