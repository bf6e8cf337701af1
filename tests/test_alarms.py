"""Failures that are only printed, and the lines that merely look like them."""

import sys

import pytest

import bisector
from bisector.errors import Mistake
from bisector.reading import text
from bisector.reading.run import Rules, RunReader
from tests.conftest import DATA
from tests.test_reading import log, read

TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 3, in <module>\n    f()\n'
LOGGED = f"{TRACEBACK}triton.OutOfResources: shared memory\n"
NOT_LAUNCHED = "CUDA error: invalid configuration argument\n"
GOOD, BAD = "gemm mismatches=0 PASS\n", "gemm mismatches=473 FAIL\n"


@pytest.mark.parametrize("after", ["", GOOD])
@pytest.mark.parametrize(
    "output",
    [
        "CUDA error: an illegal memory access was encountered",
        "CUDA error: too many resources requested for launch",
        "GPUassert: invalid configuration argument k.cu 12",
        "k.cu:12: cudaErrorLaunchOutOfResources",
        "cudaMemcpy(d, h, n, kind) failed with 1",
        "cuBLAS returned CUBLAS_STATUS_EXECUTION_FAILED",
        "Memory access fault by GPU node-1 on address 0x7f00",
        f"{TRACEBACK}ValueError: no",
        f"{TRACEBACK}AssertionError",
        f"{TRACEBACK}my.Oddity",
        "".join(f"[rank1]: {line}\n" for line in LOGGED.splitlines()),
        "fx: fx.c:2: main: Assertion `1024 == 512' failed.",
        "run.sh: line 3:  812 Segmentation fault      ./fx",
        "❌ Triton and Torch differ",
        "Verification failed!",
        "Passed: 0 Failed: 4",
        "Passed: 4, Failed: 4",
        "3 tests failed, 5 passed",
        "Result verification failed at element 12",
        "Test FAILED (max error 0.3)",
        "Test 0 FAILED",
        "FAILED TESTS: 2",
        "Results do not match",
        "ERROR: the outputs differ",
        "Incorrect result at 3",
        "Mismatch at index 7: 1.5 != 2",
        "Error: mismatch at 3: actual=1 expected=2",
        "Found 12 errors",
        "ERROR: max diff 0.3 exceeds tolerance 1e-3",
        "Result: INCORRECT",
        "NaN detected in the output",
        "Accuracy test did not pass",
        "Error in kernel: too many resources requested for launch",
        "make: [Makefile:4: test] Error 1 (ignored)",
        "3 passed, 1 failed",
        "allclose: False",
        "max error: nan",
        "not ok 3 - gemm",
        "Verification failed, skipping the benchmark",
        "Run:  [1/1] gemm [Device=0]\nFail: Unexpected error: bench.cu:9: no launch",
        "BM_gemm/512 ERROR OCCURRED: 'no input'",
    ],
)
def test_exit_zero_does_not_outrank(output, after):
    assert read(f"{output}\n{after}").outcome == "fail"


@pytest.mark.parametrize(
    "output",
    [
        "FAILED TESTS: 0",
        "FAILED: 0",
        "PASS: 12 FAIL: 0",
        "Tests passed: 12, tests failed: 0",
        "12 tests, 0 failures",
        "No tests failed",
        "0/100 failed",
        "No NaN detected",
        "Running test: launch failure recovery",
        "Results differ by at most 1e-7",
        "No mismatches found",
        "Results do not differ",
        "CUDA error: no error",
        "cuda error: 0",
        "cublasSgemm: CUBLAS_STATUS_SUCCESS",
        "max error: 1.2e-07",
        "Error: 0.0003",
        "Error: cannot find a cache",
        "NAME PASS FAIL",
        "the launch failed as expected",
        "check_failed_launch: OK",
        "✅ Triton and Torch match",
        "autotune: config 256x256 failed: CUDA error: invalid argument, skipping",
        "autotune: config 256x256 skipped: CUDA out of memory",
        "cuDNN error in the fast path, falling back",
        "UserWarning: kernel compilation failed",
        "-- Performing Test HAVE_AVX - Failed",
        './fx || echo "Test FAILED"',
        "+ grep FAIL",
        'k.cu(9): warning #177-D: unused\n    puts("Test FAILED");',
        f"Exception ignored in: <function Pool.__del__>\n{TRACEBACK}OSError: closed",
        "BM_gemm/512 SKIPPED: 'too large'",
        "SKIPPED [1] test_k.py:3: the launch failed on this GPU\n1 passed, 1 skipped in 0.1s",
        f"{LOGGED}.\n1 passed in 0.1s",
        "[ RUN      ] K.Rejects\nCUDA error: invalid argument\n[       OK ] K.Rejects\n"
        "[==========] 1 test from 1 test suite ran.\n[  PASSED  ] 1 test.",
    ],
)
def test_what_only_sounds_alarming_passes(output):
    assert read(f"{output}\n").outcome == "pass"


def test_a_harness_does_not_speak_for_what_came_before_or_after_it():
    session = "=== test session starts ===\n=== 1 passed in 0.1s ===\n"
    assert [read(out).outcome for out in (LOGGED + session, session + LOGGED)] == ["fail"] * 2


def test_a_count_of_zero_and_another_do_not_share_their_reading():
    assert read("FAILED TESTS: 0\nFAILED TESTS: 10\n").outcome == "fail"
    assert read("CUDA error 700\nCUDA error 100\n", 1).obstacle == "machine"


def test_a_traceback_may_span_blocks(monkeypatch):
    whole = read(LOGGED)
    monkeypatch.setattr(text, "BLOCK_BYTES", 1)
    reader = RunReader(Rules())
    for line in LOGGED.splitlines(keepends=True):
        reader.feed(line.encode())
    assert reader.finish(0).alarms == whole.alarms != ()


def test_a_flood_is_counted_whole_and_keeps_few_names():
    reading = read("".join(f"c{n} n=1 mismatches=3 FAIL\n" for n in range(20_000)), 1)
    assert (reading.wrong_values, len(reading.cases), reading.names_passes) == (60_000, 500, False)


@pytest.mark.parametrize(
    "line",
    [
        "RuntimeError: No HIP GPUs are available",
        "HIP error: no ROCm-capable device is detected",
        'HIP API error = 0100 "none"',
        "hipGetDeviceCount returned 100",
        "hipErrorNoDevice",
        "hipErrorNoBinaryForGpu: Unable to find code object for all current devices!",
        "Unable to open /dev/kfd read-write: No such file or directory",
        "RuntimeError: 0 active drivers ([]). There should only be one.",
    ],
)
@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_machine_without_an_amd_gpu(line, exit_code):
    assert read(line, exit_code).outcome == "untestable"


def test_a_pass_after_an_error_of_the_machine_proves_nothing():
    assert read(f"CUDA error: no CUDA-capable device is detected\n{GOOD}").outcome == "untestable"


@pytest.mark.parametrize(
    ("line", "outcome", "wrong_values"),
    [
        ("gemm mismatches=3 allowed=16 PASS", "pass", 0),
        ("gemm mismatches=16 (max allowed: 16) PASS", "pass", 0),
        ("gemm mismatches=17 allowed=16 PASS", "fail", 17),
        ("gemm mismatches=3 allowed=16 FAIL", "fail", 3),
        ("gemm mismatches=3 threshold=5e-3 PASS", "fail", 3),
        ("gemm mismatches=3 PASS", "fail", 3),
    ],
)
def test_an_allowance(line, outcome, wrong_values):
    assert (read(line).outcome, read(line).wrong_values) == (outcome, wrong_values)


def catch2(name):
    return (DATA / "catch2" / f"{name}.log").read_text()


@pytest.mark.parametrize(
    ("name", "exit_code", "outcome", "tests", "failing", "skipped"),
    [
        ("ok", 0, "pass", 2, [], ()),
        ("skip", 0, "pass", 1, [], ("scan large",)),
        ("bug", 0, "fail", 2, ["scan large"], ()),
        ("crash", 134, "fail", 1, ["scan large"], ()),
    ],
)
def test_catch2(name, exit_code, outcome, tests, failing, skipped):
    reading = read(catch2(name), exit_code)
    assert (reading.outcome, reading.tests, reading.skipped) == (outcome, tests, skipped)
    assert [case.name for case in reading.cases if case.failed] == failing


def test_catch2_that_passes_nothing_or_expects_its_failure():
    assert read(catch2("skip").replace("2 | 1 passed", "1"), 4).outcome == "untestable"
    assert read("No tests ran\n", 2).outcome == "untestable"
    assert read(catch2("bug").replace("1 failed", "1 failed as expected")).outcome == "pass"


def test_ggmls_operations():
    output = "  ADD(type=f32): OK\n[MUL] NMSE = 0.1 > 0.0005   MUL(type=f16): FAIL\n"
    cases = [(case.name, case.failed) for case in read(output).cases]
    assert cases == [("ADD(type=f32)", False), ("MUL(type=f16)", True)]
    assert read("  MUL(type=f16): not supported [CUDA0]\n").outcome == "untestable"


def api_error(error, call, after=GOOD):
    return (
        f'========= COMPUTE-SANITIZER\n========= Program hit {error} due to "it" on CUDA API call '
        f"to {call}.\n=========     Saved host backtrace\n=========\n{after}"
        "========= ERROR SUMMARY: 1 error\n"
    )


@pytest.mark.parametrize(
    ("error", "call", "after", "outcome"),
    [
        ("cudaErrorPeerAccessAlreadyEnabled (error 704)", "cudaDeviceEnablePeerAccess", "", "pass"),
        ("cudaErrorMemoryAllocation (error 2)", "cudaMalloc", GOOD, "pass"),
        ("cudaErrorMemoryAllocation (error 2)", "cudaMalloc", BAD, "untestable"),
        ("cudaErrorInvalidConfiguration (error 9)", "cudaLaunchKernel", GOOD, "pass"),
        ("cudaErrorInvalidConfiguration (error 9)", "cudaLaunchKernel", "", "fail"),
        ("cudaErrorIllegalAddress (error 700)", "cudaDeviceSynchronize", GOOD, "fail"),
    ],
)
def test_an_api_error_under_the_sanitizer(error, call, after, outcome):
    assert read(api_error(error, call, after)).outcome == outcome


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        ("compute-sanitizer --error-exitcode 9 true; exit 9", "pass"),
        ("compute-sanitizer --error-exitcode 9 true; exit 1", "fail"),
        ("cat findings; exit 9", "untestable"),
    ],
)
def test_the_sanitizers_exit_code_for_an_api_error(repo, program, run, verdict):
    program("compute-sanitizer", '[ "$1" = --version ] && echo Version 2025.3 || cat findings')
    repo.commit({"findings": log("faults-api")})
    assert bisector.check(repo=repo, run=run, runs=1).verdict == verdict


def script(output, exit_code=0):
    return f"cat <<'END'\n{output}\nEND\nexit {exit_code}\n"


def search(repo, scripts, *, good=True, **keys):
    commits = [repo.commit({"run.sh": f"# {n}\n{text}"}) for n, text in enumerate(scripts)]
    keys = {"good": commits[0] if good else None, "min_rate": 0.2, "jobs": 1} | keys
    found = bisector.bisect(repo=repo, **{"run": "bash run.sh"} | keys)
    return commits.index(found.data["commit"]) if found.data["commit"] else found.headline


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(
    ("normal", "good", "bad"),
    [
        (LOGGED, GOOD, BAD),
        (LOGGED, "", "Verification failed!"),
        (LOGGED, "", f"{TRACEBACK}ValueError: no"),
        ("self-test with a planted error: FAILED\n", "", "Results differ"),
        ("CUDA error: out of memory\n", GOOD, BAD),
    ],
)
def test_the_good_end_shows_which_alarms_are_normal(repo, normal, good, bad, deterministic):
    scripts = [script(normal + good)] * 3 + [script(normal + bad)] * 2
    assert search(repo, scripts, deterministic=deterministic) == 3


@pytest.mark.parametrize("good", [False, True])
def test_a_harmless_error_that_begins_before_the_bug_is_not_blamed(repo, good):
    scripts = [script("")] + [script(LOGGED)] * 3 + [script(LOGGED + BAD, 1)] * 2
    assert search(repo, scripts, good=good) == 4


def test_a_harmless_error_does_not_hide_a_rare_failure(repo, tmp_path):
    counted = (
        f"echo >> {tmp_path}/n; (($(wc -l < {tmp_path}/n) % 3)) || {{ echo '{BAD}'; exit 1; }}"
    )
    scripts = [script(GOOD)] + [script(LOGGED + GOOD)] * 2
    scripts += [f"cat <<'END'\n{LOGGED}END\n{counted}\necho '{GOOD}'"]
    assert search(repo, scripts) == 3


def test_the_commit_that_only_adds_an_exit_code_is_not_blamed(repo):
    failure = "Verification failed!"
    assert search(repo, [script("")] * 2 + [script(failure)] * 2 + [script(failure, 1)]) == 2


@pytest.mark.parametrize(
    ("output", "headline"),
    [("Verification failed!", "no change"), (LOGGED + GOOD, "--fail-pattern")],
)
def test_an_alarm_of_both_ends(repo, output, headline):
    assert headline in search(repo, [script(output)] * 3)


def test_a_lack_of_memory_that_the_good_end_does_not_print_is_the_machines(repo):
    with pytest.raises(Mistake, match="machine failed"):
        search(repo, [script(GOOD), script(f"CUDA error: out of memory\n{BAD}", 1)])


def test_a_lack_of_memory_that_only_some_passes_print_stops_the_check(repo, tmp_path):
    count = f"echo >> {tmp_path}/n; n=$(wc -l < {tmp_path}/n)\n"
    repo.commit(
        {"run.sh": count + "((n == 1)) || echo CUDA out of memory; echo k mismatches=$((n/3))"}
    )
    with pytest.raises(Mistake, match="both print"):
        bisector.check(repo=repo, run="bash run.sh", runs=3)


@pytest.mark.parametrize(
    ("keys", "good", "bad", "answer"),
    [
        ({"match": "nan"}, "PPL = 6.2", "PPL = nan", 2),
        ({"match": "nan"}, "nan count: 0", "nan count: 7", 2),
        ({"match": "qq##"}, "Paris", "zx qq##", "--fail-pattern"),
        ({"match": "gemm"}, "", GOOD, "not reproduced"),
        ({"require": "Paris"}, "It is Paris.", "It is zx qq.", 2),
        ({"require": "Paris", "deterministic": True}, "It is Paris.", "It is zx qq.", 2),
        ({"require": "Parris"}, "It is Paris.", "It is zx qq.", "check the pattern"),
    ],
)
def test_nonsense_with_exit_zero(repo, keys, good, bad, answer):
    found = search(repo, [script(good)] * 2 + [script(bad)] * 2, **keys)
    assert found == answer or answer in found


def test_a_missing_line_is_no_evidence_where_the_bug_is_another(repo):
    scripts = [script("checked"), script("off"), script("off"), script("checked", 1)]
    assert "one of 3" in search(repo, scripts, require="checked")


def test_a_commit_that_stops_skipping_the_case_is_not_blamed(repo):
    scripts = [script(catch2("ok")), script(catch2("skip")), script(catch2("bug"), 42)]
    assert "one of 2" in search(repo, scripts)


def validate(repo, base, fix, **keys):
    repo.commit({"run.sh": base})
    keys = {"repo": repo, "run": "bash run.sh", "fix": repo.patch({"run.sh": fix})} | keys
    try:
        return bisector.validate(**{"deterministic": True} | keys).verdict
    except Mistake as stop:
        return str(stop)


@pytest.mark.parametrize(
    ("base", "fix", "answer"),
    [
        (script(LOGGED + BAD, 1), script(LOGGED + GOOD), "fixed"),
        (
            script(f"CUDA error: out of memory\n{BAD}", 1),
            script(f"CUDA error: out of memory\n{GOOD}"),
            "fixed",
        ),
        (script("Error: no cache\n" + BAD, 1), script("Error: no cache"), "fixed"),
        (script("Verification failed!"), script(""), "fixed"),
        (script(BAD, 1), script("gemm mismatches=3 allowed=16 PASS"), "fixed"),
        (script(LOGGED, 1), script(LOGGED), "not-fixed"),
        (script(LOGGED, 1), script(LOGGED + GOOD), "not-fixed"),
        (script(BAD, 1), script(f"CUDA error: invalid argument\n{GOOD}"), "not-fixed"),
        (script(NOT_LAUNCHED + BAD, 1), script(NOT_LAUNCHED + GOOD), "not-fixed"),
        (script(LOGGED + BAD, 1), script(LOGGED), "prints the base's error"),
        (script("Error: bad tile", 1), script("Error: bad tile"), "prints the base's error"),
        (script(BAD, 1), script("gemm mismatches=473 allowed=500 PASS"), "larger allowance"),
        (
            script("gemm mismatches=20 allowed=16 FAIL"),
            script("gemm mismatches=18 allowed=32 PASS"),
            "larger allowance",
        ),
        (script(catch2("bug"), 42), script(catch2("skip")), "inconclusive"),
    ],
    ids=range(14),
)
def test_validations(repo, base, fix, answer):
    found = validate(repo, base, fix)
    assert found == answer or (" " in answer and answer in found)


def test_a_harmless_error_does_not_count_against_a_second_validation(repo):
    for _ in range(2):
        assert validate(repo, script(LOGGED + BAD, 1), script(LOGGED + GOOD)) == "fixed"


@pytest.mark.parametrize(("fix", "verdict"), [("Paris", "fixed"), ("zx", "not-fixed")])
def test_validating_a_fix_for_nonsense(repo, fix, verdict):
    assert validate(repo, script("qq"), script(fix), require="Paris") == verdict


def test_narrowing_nonsense(repo):
    repo.commit({"a.sh": "echo Paris\n", "b.sh": "true\n"})
    commit = repo.commit({"a.sh": "echo qq\n", "b.sh": ":\n"})
    found = bisector.narrow(repo=repo, commit=commit, run="sh a.sh; sh b.sh", require="Paris")
    assert [hunk["path"] for hunk in found.data["hunks"]] == ["a.sh"]


def test_a_real_script_without_set_e(repo):
    repo.commit({"run.sh": f"{sys.executable} -c 'raise KeyError(1)'\necho done\n"})
    assert bisector.check(repo=repo, run="sh run.sh", runs=1).verdict == "fail"


@pytest.mark.parametrize(
    ("base", "fix", "answer"),
    [(LOGGED, LOGGED, "fixed"), ("", LOGGED, "not-fixed"), (LOGGED, "", "do not compare")],
)
def test_a_time_counts_beside_an_error_that_every_run_prints(repo, base, fix, answer):
    scripts = script(f"{base}time: 2 ms"), script(f"{fix}time: 1 ms")
    found = validate(repo, *scripts, metric="time", deterministic=False)
    assert found == answer or (" " in answer and answer in found)
