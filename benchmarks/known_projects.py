"""The library of projects.py, built and tested in the ways that five GPU projects describe.

Each layout keeps what makes that project hard to bisect. The C compiler stands in for nvcc.
"""

from benchmarks.projects import C_FILES, C_TEST, JIT, KERNEL, PACKAGE, PIP, PYTEST, PYTHON, Layout

# A shared library beside the test in build/bin, and a version that is taken from git.
LLAMA_CMAKE = """cmake_minimum_required(VERSION 3.16)
project(llama C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
execute_process(COMMAND git rev-list --count HEAD OUTPUT_VARIABLE NUMBER
                OUTPUT_STRIP_TRAILING_WHITESPACE)
add_library(ggml SHARED src/kernel.c)
target_compile_definitions(ggml PRIVATE BUILD_NUMBER=${NUMBER})
add_executable(test-backend-ops tests/check.c)
target_link_libraries(test-backend-ops ggml)
"""
# The user has run the test before, so their own cache holds a kernel of the newest commit.
VLLM_CACHE = 'os.getenv("XDG_CACHE_HOME", os.path.expanduser("~/.cache")), "vllm"'
VLLM = PACKAGE | {"src/mykernels/__init__.py": JIT % VLLM_CACHE, "src/mykernels/kernel.c": KERNEL}

EXTENSION = """from setuptools import Extension, setup
setup(name="mykernels", version="1.0", py_modules=[], ext_modules=[Extension("%s", ["%s"])])
"""
# An extension that a subfolder installs, with its kernel in a submodule.
FLASH_ATTENTION = {
    "csrc/cutlass/include/kernel.h": KERNEL,
    "hopper/api.c": '#include "../csrc/cutlass/include/kernel.h"\n',
    "hopper/setup.py": EXTENSION % ("flash_cuda", "api.c"),
    "hopper/test_flash_attn.py": "import ctypes, importlib.util\n\n"
    "def test_output():\n"
    '    library = ctypes.CDLL(importlib.util.find_spec("flash_cuda").origin)\n'
    "    assert library.wrong_values() <= @ALLOWED@\n",
}
# A script links a submodule's headers into the package, which compiles them when it first runs.
DEEP_GEMM = {
    "third-party/cutlass/include/kernel.h": KERNEL,
    "develop.sh": 'ln -sfn "$PWD/third-party/cutlass/include" mykernels/include\n',
    ".gitignore": "mykernels/include\n",
    "mykernels/__init__.py": JIT % 'os.getenv("DG_JIT_CACHE_DIR", "@OUT@/.deep_gemm")',
    "mykernels/kernel.c": '#include "include/kernel.h"\n',
    "tests/test_core.py": "import mykernels\nassert mykernels.wrong_values() <= @ALLOWED@\n",
}
# Headers only, built with presets. The toolkit has its own release of the same headers.
CCCL = {
    "cub/cub/kernel.h": KERNEL,
    "cub/test/check.c": "#include <cub/kernel.h>\n" + C_TEST,
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.21)
project(cccl C)
enable_testing()
add_executable(check cub/test/check.c)
target_include_directories(check PRIVATE cub)
target_include_directories(check SYSTEM PRIVATE @OUT@/toolkit/include)
add_test(NAME cub.gemm COMMAND check)
""",
    "CMakePresets.json": """{
  "version": 3,
  "configurePresets": [{"name": "cub", "binaryDir": "${sourceDir}/build/${presetName}"}],
  "buildPresets": [{"name": "cub", "configurePreset": "cub"}],
  "testPresets": [{"name": "cub", "configurePreset": "cub"}]
}
""",
}

LAYOUTS = {
    "llama.cpp": Layout(
        C_FILES | {"CMakeLists.txt": LLAMA_CMAKE, ".gitignore": "build\n"},
        "./build/bin/test-backend-ops",
        "cmake -B build && cmake --build build --config Release",
        prepared="cmake -B build && cmake --build build",
    ),
    "vLLM": Layout(VLLM, PYTEST, f"{PIP} -e .", prepared=f"{PIP} -e . && ({PYTEST} || true)"),
    "FlashAttention": Layout(
        FLASH_ATTENTION,
        f"cd hopper && export PYTHONPATH=$PWD && {PYTHON} -m pytest -q -s test_flash_attn.py",
        f"cd hopper && {PYTHON} setup.py install",
        submodule="csrc/cutlass",
    ),
    "DeepGEMM": Layout(
        DEEP_GEMM,
        f"PYTHONPATH=. {PYTHON} tests/test_core.py",
        "sh develop.sh",
        prepared="sh develop.sh",
        submodule="third-party/cutlass",
    ),
    "CCCL": Layout(
        CCCL,
        "ctest --preset cub",
        "cmake --preset cub && cmake --build --preset cub",
        prepared="mkdir -p @OUT@/toolkit/include && cp -r cub/cub @OUT@/toolkit/include",
    ),
}
