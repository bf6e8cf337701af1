"""--shake and locate, with the real nvcc and a pretend driver in place of the GPU."""

import shutil

import pytest

import bisector
from tests.helpers.cli import cli
from tests.helpers.repository import PASSING
from tests.helpers.shake import BUILD, GPU, KEYS, SHAKEN, kernel, needs_nvcc

pytestmark = needs_nvcc


def test_a_race_fails_only_under_delays_and_the_report_gives_both_rates(repo):
    repo.commit(kernel())
    plain = bisector.check(repo=repo, runs=2, **KEYS)
    shaken = bisector.check(repo=repo, **SHAKEN)
    assert (plain.verdict, shaken.verdict, shaken.data["builds"]) == ("pass", "fail", 0)
    assert plain.data["kernels"] == [{"name": "k(int*)", "launches": 1, "shaken": False}]
    assert shaken.data["kernels"] == [{"name": "k(int*)", "launches": 1, "shaken": True}]
    rates, report = shaken.data["shake"], bisector.render(shaken, full=True)
    assert rates["plain"] == {"runs": 10, "failures": 0} and rates["shaken"]["runs"] == 10
    assert "0 of 10" in report and f"--shake-seed {rates['seed']}" in report
    assert bisector.check(repo=repo, runs=2, **KEYS).verdict == "pass"


def test_a_search_under_delays_finds_the_commit(repo):
    commits = [repo.commit(kernel(n >= 2, n)) for n in range(4)]
    result = bisector.bisect(repo=repo, good=commits[0], **SHAKEN)
    assert result.data["commit"] == commits[2]
    (change,) = result.data["kernel_changes"]["changed"]
    assert (change["before"]["barriers"], change["after"]["barriers"]) == (4, 3)
    assert "4 → 3" in bisector.render(result, full=True)


def test_artifacts_that_keep_their_ptx_can_be_shaken(repo):
    commits = [repo.commit(kernel(n >= 2, n)) for n in range(4)]
    keys = {"files": KEYS["files"], "run": KEYS["run"], "shake": True, "confidence": 0.8}
    result = bisector.bisect(repo=repo, good=commits[0], prebuilt=f"{BUILD} -lineinfo", **keys)
    assert (result.data["commit"], result.data["builds"]) == (commits[2], 0)
    with pytest.raises(bisector.Mistake, match="neither PTX nor"):
        bisector.bisect(repo=repo, good=commits[0], prebuilt=f"{PREBUILT} k.cu", **keys)


def test_shrinking_under_delays_shares_one_shaken_build(repo):
    repo.commit(kernel())
    run = f'[ "$K" -lt 2 ] || {KEYS["run"]}'
    found = bisector.shrink(repo=repo, over="K=1..3", confidence=0.8, **SHAKEN | {"run": run}).data
    assert (found["values"], found["builds"]) == ({"K": "2"}, 1)
    assert "export K=2" in found["reproduce"]


def test_a_patch_that_fails_only_without_delays_is_no_fix(repo):
    repo.commit(kernel())
    fix = repo.patch(kernel(False, "hidden by delays"))
    run = f'{KEYS["run"]} && {{ [ -n "$BISECT_KERNEL_DELAYS" ] || ! grep -q hidden k.cu; }}'
    result = bisector.validate(repo=repo, fix=fix, confidence=0.5, **SHAKEN | {"run": run})
    assert result.verdict == "not-fixed"
    assert result.data["shake"]["plain_fix"] == {"runs": 1, "failures": 1}
    assert "1 of 1" in bisector.render(result, full=True)


def test_locate_names_the_call_site_and_not_the_inlined_function(repo):
    repo.commit(kernel())
    result = bisector.locate(repo=repo, sanitizer=None, **KEYS)
    (site,) = result.data["sites"]
    assert (site["path"], site["line"], site["kind"]) == ("k.cu", 4, "after the barrier")
    assert site["through"] == [{"path": "arch/sync.h", "line": 1}]
    last = result.data["last_harmful"]
    assert (last["line"], last["kind"]) == (5, "before the store")
    assert result.data["first_harmless"]["line"] == 7
    report = bisector.render(result, full=True)
    assert "`k.cu:4`" in report
    assert "wait(); // LATE" in report


def test_locate_reaches_code_that_the_run_compiles_and_resumes(repo):
    repo.commit(kernel())
    cubin = "$TRITON_CACHE_DIR/k.cubin"
    run = f"mkdir -p $TRITON_CACHE_DIR; [ -e {cubin} ] || {BUILD} -o {cubin}; {GPU} {cubin}"
    stopped = bisector.locate(repo=repo, files=KEYS["files"], run=run, max_runs=16)
    assert stopped.verdict == "inconclusive"
    assert [site["line"] for site in bisector.resume(max_runs=500).data["sites"]] == [4]


def test_locate_names_no_site_where_delays_do_not_matter(repo):
    repo.commit(kernel(False))
    assert bisector.locate(repo=repo, min_rate=0.5, **KEYS).verdict == "not-reproduced"
    result = bisector.locate(repo=repo, **KEYS | {"run": f"{KEYS['run']}; echo k mismatches=3"})
    assert (result.verdict, result.data["sites"]) == ("inconclusive", [])


PREBUILT = "NVCC_APPEND_FLAGS= NVCC_PREPEND_FLAGS= nvcc -arch=sm_90 -cubin"


@pytest.mark.parametrize(
    ("build", "run", "words"),
    [
        ("true", "true", "no kernel"),
        ("true", "false", "no kernel"),
        (f"{PREBUILT} k.cu", KEYS["run"], "neither PTX nor"),
        ("nvcc -arch=sm_90 -fatbin k.cu", f"PRETEND_TO_REFUSE=1 {GPU} k.fatbin", "refused"),
    ],
)
def test_delays_that_reach_no_kernel_stop_the_command(repo, build, run, words):
    repo.commit(kernel())
    with pytest.raises(bisector.Mistake, match=words):
        keys = SHAKEN | {"build": build, "run": run}
        bisector.validate(repo=repo, fix=repo.patch(kernel(False)), **keys)


def test_the_report_names_a_kernel_that_ran_without_delays(repo):
    repo.commit(kernel(False) | {"blas.cu": 'extern "C" __global__ void gemm() {}\n'})
    keys = {"build": f"{BUILD}; {PREBUILT} blas.cu", "run": f"{KEYS['run']} blas.cubin:gemm"}
    result = bisector.check(repo=repo, runs=1, **SHAKEN | keys)
    assert {k["name"]: k["shaken"] for k in result.data["kernels"]} == {
        "k(int*)": True,
        "gemm": False,
    }
    assert result.verdict == "pass" and "`gemm`" in bisector.render(result)


FILLS_THE_BANK = "__constant__ int c[16384];\n__global__ void l(int *p) { *p = c[*p]; }\n"


def test_a_patch_that_only_keeps_the_delays_out_of_the_racy_kernel_is_not_fixed(repo):
    repo.commit(kernel() | {"other.cu": 'extern "C" __global__ void other() {}\n'})
    fix = repo.patch({"k.cu": kernel()["k.cu"] + FILLS_THE_BANK})
    keys = {"build": f"{BUILD} other.cu", "run": f"{KEYS['run']} other.cubin:other"}
    with pytest.raises(bisector.Mistake, match="could not delay k"):
        bisector.validate(repo=repo, fix=fix, **SHAKEN | keys)


def test_a_kernel_with_no_synchronisation_is_delayed_at_its_start(repo):
    repo.commit({"k.cu": "__global__ void k(int *p) { *p = 1; }\n"})
    result = bisector.check(repo=repo, runs=1, **SHAKEN)
    assert result.verdict == "pass" and "--shake" in bisector.render(result, full=True)


def test_ptxas_rejecting_the_delays_is_untestable_and_rejecting_the_source_is_unbuildable(repo):
    repo.commit({"k.cu": kernel()["k.cu"] + FILLS_THE_BANK} | {"arch/sync.h": "#define wait()"})
    assert bisector.check(repo=repo, **SHAKEN).verdict == "untestable"
    repo.commit({"k.cu": '__global__ void k() { asm("bar.sync 0; nonsense;"); }\n'})
    assert bisector.check(repo=repo, **SHAKEN).verdict == "unbuildable"


@pytest.mark.parametrize(
    "build",
    [
        f"{shutil.which('nvcc')} -arch=sm_90 -Xfatbin -compress-all -c k.cu -o k.cubin",
        "NVCC_APPEND_FLAGS=-O2 nvcc -arch=sm_90 -Werror all-warnings -fatbin k.cu -o k.cubin",
        "nvcc -arch=sm_90 -dc k.cu other.cu && nvcc -arch=sm_90 -dlink k.o other.o -o k.cubin",
        "nvcc -arch=compute_80 -fatbin k.cu -o k.cubin",
        "cmake -S . -B b >/dev/null && cmake --build b && cp b/libk.a k.cubin",
    ],
)
def test_delays_reach_any_way_of_building(repo, build):
    if not shutil.which(build.split()[0]) and "=" not in build.split()[0]:
        pytest.skip("needs cmake")
    lists = "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 90)\n"
    lists += "project(k CUDA)\nadd_library(k k.cu)\n"
    repo.commit(kernel() | {"CMakeLists.txt": lists, "other.cu": "__global__ void other() {}\n"})
    keys = SHAKEN | {"build": build, "max_runs": 4}
    assert bisector.check(repo=repo, runs=20, **keys).data["revisions"][0]["failures"]


@pytest.mark.parametrize("cache", ["ccache", "sccache"])
def test_a_compiler_cache_gives_no_object_that_cannot_be_shaken(repo, tmp_path, monkeypatch, cache):
    if not shutil.which(cache):
        pytest.skip(f"needs {cache}")
    monkeypatch.setenv(f"{cache.upper()}_DIR", str(tmp_path / "objects"))
    monkeypatch.setenv("SCCACHE_SERVER_UDS", str(tmp_path / "socket"))
    monkeypatch.setenv("SCCACHE_IDLE_TIMEOUT", "20")
    repo.commit(kernel())
    build = f"{cache} nvcc -gencode arch=compute_90,code=sm_90 -c k.cu -o k.o"
    keys = KEYS | {"build": build, "run": f"{GPU} k.o"}
    assert bisector.check(repo=repo, runs=1, shake=False, **keys).verdict == "pass"
    assert bisector.check(repo=repo, runs=4, shake=True, **keys).verdict == "fail"
    assert bisector.check(repo=repo, runs=1, rebuild=True, **keys).verdict == "pass"


def test_a_strict_debug_build_can_be_shaken(repo):
    repo.commit(kernel(False))
    keys = SHAKEN | {"build": f"{BUILD} -G -Werror all-warnings"}
    assert bisector.check(repo=repo, runs=1, **keys).verdict == "pass"


# The plain runs of the base fail by themselves, with a count that varies, as a race's does.
RACES_ANYWAY = KEYS | {
    "run": f"{KEYS['run']} && if grep -q LATE k.cu && ! grep -q shifted k.cu; then "
    'echo "k mismatches=$((RANDOM + 1))"; fi',
    "confidence": 0.5,
}


@pytest.mark.parametrize(
    ("patched", "keys", "verdict", "failures"),
    [
        (kernel(False), {}, "fixed", 0),
        (kernel(note="shifted", instead="p[9] = 9;"), {}, "not-fixed", 1),
        (kernel(note="shifted", instead="p[9] = 9;"), {"shake": False}, "fixed", None),
        (
            kernel(note="shifted", instead="__nanosleep(99);"),
            {"shake": False},
            "inconclusive",
            None,
        ),
    ],
)
def test_the_fix_of_a_race_is_tried_under_delays_by_default(repo, patched, keys, verdict, failures):
    repo.commit(kernel())
    result = bisector.validate(repo=repo, fix=repo.patch(patched), **RACES_ANYWAY | keys)
    under_delays = result.data["under_delays"]
    assert (result.verdict, under_delays and under_delays["failures"]) == (verdict, failures)
    assert result.data["builds"] == 3 and bisector.render(result, full=True)


def test_a_fix_of_host_code_changes_no_kernel_and_gets_no_delays(repo):
    repo.commit(kernel() | {"count": "3"})
    keys = KEYS | {"run": f"{KEYS['run']}; echo host mismatches=$(cat count)", "tests": []}
    result = bisector.validate(repo=repo, fix=repo.patch({"count": "0"}), confidence=0.5, **keys)
    assert (result.verdict, result.data["under_delays"]) == ("fixed", None)
    assert result.data["kernel_changes"] == {"changed": [], "same": 1, "unknown": 0}


@pytest.mark.parametrize(("harmless", "verdict"), [(10_000, "pass"), (0, "fail")])
def test_a_kernel_that_reads_the_clock_must_fail_under_short_delays_too(repo, harmless, verdict):
    repo.commit(kernel(instead="if (clock64() - p[8] > 9999) return;"))
    keys = SHAKEN | {"run": f"HARMLESS_DELAY={harmless} {KEYS['run']}"}
    assert bisector.check(repo=repo, runs=3, **keys).verdict == verdict


def test_no_kernel_is_recorded_while_a_time_is_measured(repo):
    repo.commit(kernel())
    run = '[ -z "$BISECT_KERNEL_LAUNCHES$NVCC_APPEND_FLAGS" ] && echo time: 1 ms'
    assert bisector.check(repo=repo, run=run, metric="time", runs=1).verdict == "pass"


def test_delays_reach_a_remote_machine(repo):
    repo.commit(kernel())
    result = bisector.locate(repo=repo, via="env", **KEYS)
    assert [site["line"] for site in result.data["sites"]] == [4]


@pytest.mark.parametrize("flags", [["--metric", "time"], ["--metric", "wall"], ["--build-error"]])
def test_only_a_failing_run_can_be_shaken(repo, flags):
    result = cli("check", "--repo", repo, "--build", "true", "--run", "true", "--shake", *flags)
    assert result.exit_code == 2 and "--shake" in result.stderr


def test_not_reproduced_suggests_shaking(repo):
    repo.commit(PASSING)
    result = bisector.validate(repo=repo, fix=repo.patch({"a": ""}), run="sh run.sh", min_rate=0.5)
    assert "`--shake`" in bisector.render(result, full=True)
