"""`start` on real repositories."""

import pytest

import bisector
from tests.conftest import FAILING, PASSING, SCRIPT_FLAGS, SCRIPTS, Repo, cli, cli_json, snapshot


def start(repo, **keys):
    return bisector.bisect(repo=repo, **SCRIPTS | keys)


def test_a_regression_from_the_command_line_leaves_the_repository_alone(repo):
    commits = repo.history(".....FFF")
    repo.write({"run.sh": "an uncommitted edit"})
    before = snapshot(repo)
    code, data = cli_json("start", "--repo", repo, "--good", commits[0], *SCRIPT_FLAGS)
    assert (code, data["verdict"], data["commit"]) == (0, "regression", commits[5])
    assert data["confidence"] >= 0.99 and data["candidates"] == []
    assert snapshot(repo) == before


def test_since_first_build_says_what_was_inferred(repo):
    commits = repo.history("1" * 9 + "2" * 9 + "FF" + "3" * 12 + "F")
    result = start(repo)
    assert (result.verdict, result.data["commit"]) == ("since-first-build", commits[18])
    report = bisector.render(result)
    assert "Inferred, not built" in report and "does not build: `error: kind 2`" in report


@pytest.mark.parametrize(
    ("states", "keys", "verdict", "candidates"),
    [
        ("..1sFF", {}, "range", slice(2, 5)),
        ("..ooFF", {"match": "mismatches"}, "range", slice(2, 5)),
        ("...FFF", {"skip": ["HEAD~4..HEAD~2"]}, "range", slice(2, 5)),
        ("FFFF", {}, "no-change", slice(0)),
        ("....", {"confidence": 0.6}, "not-reproduced", slice(0)),
        ("....FFFF", {"max_runs": 3}, "inconclusive", slice(0)),
    ],
)
def test_verdicts_that_name_no_commit(repo, states, keys, verdict, candidates):
    commits = repo.history(states)
    result = start(repo, good=commits[0], **keys)
    assert (result.verdict, result.data["commit"], result.succeeded) == (verdict, None, False)
    assert result.data["candidates"] == commits[candidates]
    assert f"**Verdict: `{verdict}`.**" in bisector.render(result)


def test_another_bug_on_the_way(repo):
    commits = repo.history(".oooo..FF")
    assert start(repo, good=commits[0], match="mismatches").data["commit"] == commits[7]
    commits = Repo(repo.folder.with_name("other")).history("..ooooFF")
    unmatched = start(repo.folder.with_name("other"), good=commits[0])
    assert "This may be another bug" in bisector.render(unmatched)


@pytest.mark.parametrize("good", ["HEAD~7", None])
def test_ends_that_fail_in_different_ways_are_not_alike(repo, good):
    commits = repo.history("oo....FF")
    result = start(repo, good=good)
    assert result.verdict == "inconclusive" and "exit 3" in result.headline
    assert start(repo, good=good, match="mismatches").data["commit"] == commits[6]


def test_a_jump_that_is_not_the_answer_is_pointed_out(repo):
    counts = (3, 3, 500, 500)
    commits = [repo.commit({"k": f"k mismatches={c} FAIL\n{n}"}) for n, c in enumerate(counts)]
    keys = {"build": None, "run": "cat k"}
    assert f"`--good {commits[0][:10]}` looks for the jump" in bisector.render(start(repo, **keys))
    assert "swap them" in start(repo, good="HEAD", bad=commits[0], **keys).headline


def test_a_merge_that_loses_a_fix(repo):
    repo.commit(FAILING | {"build.sh": ""})
    repo.git("checkout", "-qb", "topic")
    good = repo.commit(PASSING)
    repo.git("checkout", "-q", "main")
    for n in range(4):
        repo.commit({"a": str(n)})
    repo.git("merge", "-q", "--no-edit", "-s", "ours", "topic")
    merge = repo.git("rev-parse", "HEAD").strip()
    repo.commit({"b": "1"})
    assert start(repo, good=good).data["commit"] == merge
    assert "lost the other's fix" in bisector.render()
    assert "leave out --first-parent" in start(repo, good=good, first_parent=True).headline


def test_a_newer_good_finds_the_fix(repo):
    commits = repo.history("FFF...")
    result = start(repo, bad=commits[0], good="HEAD")
    assert (result.verdict, result.data["commit"]) == ("fix", commits[3])


def test_merges(repo):
    root = repo.commit(PASSING | {"build.sh": ""})
    repo.git("checkout", "-qb", "topic")
    repo.commit({"a": "1"})
    culprit = repo.commit(FAILING)
    repo.commit({"a": "2"})
    repo.git("checkout", "-qb", "release", root)
    release = repo.commit({"version": "1"})
    repo.git("checkout", "-q", "main")
    repo.commit({"b": "1"})
    repo.git("merge", "-q", "--no-edit", "topic")
    merge = repo.git("rev-parse", "HEAD").strip()
    repo.commit({"b": "2"})
    assert start(repo, good=release).data["commit"] == culprit
    assert start(repo, good=root, first_parent=True).data["commit"] == merge


def test_commits_with_the_same_inputs_share_a_build(repo):
    commits = [
        repo.commit({"notes": str(n), "src/run.sh": f"exit {int(n >= 11)}"}) for n in range(20)
    ]
    result = start(repo, paths=["src"], build="true", run="sh src/run.sh")
    assert (result.data["commit"], result.data["builds"]) == (commits[11], 2)
    assert "same inputs as" in bisector.render(result)


def test_a_depfile_that_misses_the_cause(repo):
    commits = [
        repo.commit({"k.h": str(n // 4), "data": str(int(n >= 6)), "n": str(n)}) for n in range(16)
    ]
    result = start(repo, build="echo 'k: k.h' > k.d", depfile="k.d", run="exit $(cat data)")
    assert result.data["commit"] == commits[6]


def test_incremental_builds_reuse_a_folder_and_are_confirmed_by_clean_ones(repo, tmp_path):
    makefile = f"out: k slow.o\n\tcp k out\nslow.o: slow\n\techo >> {tmp_path}/slow; touch slow.o\n"
    commits = [
        repo.commit({"Makefile": makefile, "slow": "", "k": f"exit {int(n >= 21)} # {n}"})
        for n in range(32)
    ]
    result = start(repo, incremental=True, build="sleep 0.02; make", run="sh out")
    assert result.data["commit"] == commits[21]
    assert len((tmp_path / "slow").read_text()) == 3 < result.data["builds"]


def test_parallel_builds_that_no_longer_matter_are_cancelled(repo):
    commits = repo.history("." * 3 + "F" * 20)
    slow_when_new = (
        "[ $(sed -n 's/# //p' run.sh) -lt 12 -o $(sed -n 's/# //p' run.sh) = 22 ] || sleep 600"
    )
    result = start(repo, good=commits[0], jobs=6, build=slow_when_new)
    assert result.data["commit"] == commits[3]
    assert "of them cancelled" in bisector.render(result)


def test_a_search_out_of_runs_resumes_without_building_again(repo, tmp_path):
    commits = repo.history("." * 9 + "F" * 7)
    first = start(repo, max_runs=6, build=f"head -1 run.sh >> {tmp_path}/built")
    code, data = cli_json("resume", "--max-runs", "500")
    assert (code, data["id"], data["commit"]) == (0, first.id, commits[9])
    built = (tmp_path / "built").read_text().splitlines()
    assert first.data["builds"] < data["builds"] == len(built) == len(set(built))


def test_a_shallow_clone_is_not_since_first_build(repo, tmp_path):
    repo.history("..FFFF")
    repo.git("clone", "-q", "--depth=3", f"file://{repo.folder}", tmp_path / "shallow")
    result = start(tmp_path / "shallow")
    assert result.verdict == "no-change" and "--unshallow" in bisector.render(result)


@pytest.mark.parametrize(
    ("states", "flags", "message"),
    [
        ("ss", [], "cannot be tested: exit 125"),
        (".1", [], "error: kind 1"),
        (".F", ["--good", "v9"], "no commit 'v9'"),
        (".F", ["--good", "HEAD"], "both ends are"),
        (".F", ["--skip", "HEAD"], "--skip covers an end"),
        (".F", ["--path", "nowhere"], "nothing under 'nowhere'"),
        (".F", ["--sanitizer", "nope"], "is not one of"),
    ],
)
def test_mistakes_exit_with_2(repo, states, flags, message):
    repo.history(states)
    result = cli("start", "--repo", repo, *SCRIPT_FLAGS, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]


def test_the_demo():
    result = cli("demo")
    assert result.exit_code == 0
    assert "first fails at" in result.stdout and "Drop a barrier" in result.stdout
    assert "**Verdict: `fixed`.**" in result.stdout
