"""`--prebuilt`, against a server of artifacts on the loopback interface."""

import gzip
import shutil
import subprocess

import pytest

import bisector
from bisector import Mistake
from tests.helpers import indexes
from tests.helpers.cli import cli, cli_json

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is missing")

GOOD, BAD = "echo 'case mismatches=0 PASS'\n", "echo 'case mismatches=473 FAIL'; exit 1\n"
BUILD, RUN = "cp kernel.sh program", "sh program"
QUICK = {"deterministic": True, "confidence": 0.75}


class Project:
    """A history whose build copies a script, and a server that has some of the copies."""

    def __init__(self, repo, server):
        self.repo, self.server, self.commits, self.sources = repo, server, [], []
        self.fetch = f'curl -fsS -o program "{server.url}/$BISECT_KERNEL_COMMIT"'

    def write(self, scripts):
        for script in scripts:
            self.sources.append(f"# {len(self.commits)}\n{script}")
            self.commits.append(self.repo.commit({"kernel.sh": self.sources[-1]}))

    def publish(self, numbers, script=None):
        for n in numbers:
            content = script(n) if script else self.sources[n]
            self.server.files[f"/{self.commits[n]}"] = content.encode()

    def keys(self, **keys):
        return (
            {"repo": self.repo, "prebuilt": self.fetch, "build": BUILD, "run": RUN} | QUICK | keys
        )

    def search(self, **keys):
        return bisector.bisect(**self.keys(good=self.commits[0]) | keys)

    def check(self, numbers, **keys):
        return bisector.check(revs=[self.commits[n] for n in numbers], runs=2, **self.keys(**keys))

    def reproduce(self, found):
        clone = self.repo.folder.parent / "clone"
        self.repo.git("clone", "--quiet", self.repo.folder, clone)
        script = found.data["reproduce"]
        return subprocess.run(["sh", "-c", script], cwd=clone, capture_output=True, text=True)


@pytest.fixture
def empty(repo):
    with indexes.serving() as server:
        yield Project(repo, server)


@pytest.fixture
def project(empty):
    """Commit 6 of 0 to 12 brings the bug, and every fourth has an artifact."""
    empty.write([GOOD] * 6 + [BAD] * 7)
    empty.publish(range(0, 13, 4))
    return empty


def test_only_the_last_gap_is_built(project):
    flags = ["--prebuilt", project.fetch, "--build", BUILD, "--run", RUN]
    status, found = cli_json("start", "--repo", project.repo, "--good", project.commits[0], *flags)
    assert (status, found["commit"]) == (0, project.commits[6])
    artifacts = found["artifacts"]
    assert found["builds"] == len(artifacts["built"]) == 4
    assert {project.commits[4], project.commits[8]} <= {*artifacts["built"]} & {
        *artifacts["fetched"]
    }
    assert found["fetches"] >= len(artifacts["fetched"] + artifacts["missing"])
    assert artifacts["agreement"] == "confirmed"
    report = cli("report", "--full").stdout
    assert "**Fetched:**" in report and "**Built from source:**" in report
    assert f"--good {project.commits[0]}" in report
    shown = project.reproduce(bisector.result())
    assert shown.returncode == 1 and "473" in shown.stdout


def test_without_a_build_the_answer_is_the_range(project):
    found = project.search(build=None, narrow=True)
    assert (found.verdict, found.data["candidates"]) == ("range", project.commits[5:9])
    assert found.data["builds"] == 0
    assert "Only artifacts were tested" in bisector.render(found)
    shown = project.reproduce(found)
    assert shown.returncode == 1 and "473" in shown.stdout


def test_neighbouring_artifacts_name_the_commit_even_if_it_changes_no_file(empty):
    empty.commits = [empty.repo.commit({"kernel.sh": GOOD}) for _ in range(5)]
    empty.publish(range(5), lambda n: BAD if n >= 3 else GOOD)
    found = empty.search(build=None, narrow=True)
    assert (found.verdict, found.data["commit"]) == ("regression", empty.commits[3])
    assert found.data["plan"][-1]["state"] == "left out"
    rows = empty.check([2, 3], build=None).data["revisions"]
    assert [row["verdict"] for row in rows] == ["pass", "fail"]


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(lambda n: GOOD, id="other flags hide the bug"),
        pytest.param(lambda n: BAD, id="always the latest"),
        pytest.param(lambda n: BAD if n >= 4 else GOOD, id="a later commit's"),
    ],
)
def test_artifacts_that_disagree_with_the_source_are_set_aside(project, script):
    project.publish(range(0, 13, 4), script)
    found = project.search()
    assert found.data["commit"] == project.commits[6]
    assert found.data["artifacts"]["agreement"] == "contradicted"
    assert "the source builds disagree" in bisector.render(found)


def test_the_same_artifact_for_every_commit_is_not_called_no_change(project):
    found = project.search(build=None, prebuilt=f"curl -fsS -o program {project.server.url}/latest")
    assert found.verdict == "inconclusive" and "no commit" in found.headline
    project.server.files["/latest"] = BAD.encode()
    found = project.search(build=None, prebuilt=f"curl -fsS -o program {project.server.url}/latest")
    assert found.verdict == "inconclusive" and "the same one" in found.headline


def test_a_server_that_is_down_costs_only_time(project):
    project.server.shutdown()
    project.server.server_close()
    found = project.search(
        prebuilt=f"curl -fsS {project.server.url}/$BISECT_KERNEL_COMMIT | tar xz"
    )
    assert found.data["commit"] == project.commits[6]
    assert "found no artifact" in bisector.render(found)


def test_ends_without_artifacts_and_a_search_for_the_fix(empty):
    empty.write([BAD] * 5 + [GOOD] * 6)
    empty.publish([2, 6, 9])
    found = empty.search(good=empty.commits[-1], bad=empty.commits[0])
    assert (found.verdict, found.data["commit"]) == ("fix", empty.commits[5])
    assert empty.commits[0] in found.data["artifacts"]["missing"]
    assert empty.reproduce(found).returncode == 1


def test_a_culprit_on_a_merged_branch_with_no_good_end(empty):
    repo = empty.repo
    empty.write([GOOD] * 3)
    repo.git("checkout", "--quiet", "-b", "side")
    empty.write([GOOD, BAD, BAD])
    repo.git("checkout", "--quiet", "main")
    main = repo.commit({"other": "1"})
    repo.git("merge", "--quiet", "--no-edit", "side")
    empty.commits += [main, repo.commit({"other": "2"})]
    empty.publish([1, 6, 7], lambda n: BAD if n == 7 else GOOD)
    found = empty.search(good=None)
    assert found.data["commit"] == empty.commits[4]
    assert found.data["artifacts"]["agreement"] == "confirmed"


def timed(milliseconds):
    return f"echo 'time: {milliseconds} ms'\n"


def test_faster_artifacts_are_never_compared_with_source_builds(empty):
    times = [100] * 6 + [105] * 7
    empty.write(map(timed, times))
    empty.publish(range(0, 13, 4), lambda n: timed(times[n] * 0.9))
    found = empty.search(metric="time").data
    assert (found["commit"], len(found["steps"])) == (empty.commits[6], 1)
    assert (found["metric"]["before"], found["metric"]["after"]) == (100, 105)
    assert found["artifacts"]["agreement"] == "confirmed"
    rows = empty.check([4, 5], metric="time").data["revisions"]
    assert [row["value"] for row in rows] == [100, 100]
    assert empty.search(metric="time", build=None).data["candidates"] == empty.commits[5:9]


def test_the_largest_step_may_come_after_the_last_artifact(empty):
    empty.write(map(timed, [100] * 2 + [110] * 4 + [200] * 2))
    empty.publish([0, 4])
    assert empty.search(metric="time").data["commit"] == empty.commits[6]


def test_a_step_that_only_the_artifacts_take_is_not_blamed(empty):
    empty.write(map(timed, [100] * 2 + [110] * 7))
    empty.publish([0, 4, 8], lambda n: timed(200 if n == 8 else 100))
    found = empty.search(metric="time").data
    assert (found["commit"], found["artifacts"]["agreement"]) == (empty.commits[2], "contradicted")


def test_check_fetches_by_tag_and_builds_the_rest(project, tmp_path):
    project.repo.git("tag", "v1.0", project.commits[8])
    project.server.files["/v1.0"] = BAD.encode()
    (tmp_path / "fixture.sh").write_text(RUN)
    keys = {"files": [tmp_path / "fixture.sh"], "run": "sh fixture.sh"}
    keys["prebuilt"] = f'curl -fsS -o program "{project.server.url}/$BISECT_KERNEL_TAG"'
    project.repo.git("tag", "v2.0", project.commits[12])
    project.server.files["/v2.0"] = BAD.encode()
    found = project.check([5, 8, 12], **keys)
    rows = [(row["verdict"], row["prebuilt"]) for row in found.data["revisions"]]
    assert rows == [("pass", False), ("fail", False), ("fail", True)]
    assert found.data["artifacts"]["built"] == [project.commits[5], project.commits[8]]
    assert "473" in project.reproduce(found).stdout


def test_check_builds_every_revision_if_the_artifacts_hide_the_bug(project):
    project.publish(range(0, 13, 4), lambda n: GOOD)
    rows = project.check([4, 8, 9, 12]).data["revisions"]
    assert [row["verdict"] for row in rows] == ["pass", "fail", "fail", "fail"]
    assert not any(row["prebuilt"] for row in rows)


def test_a_fetch_that_fails_once_is_tried_again(project):
    asked = set()
    project.server.refuses = lambda path: path not in asked and not asked.add(path)
    assert project.search(build=None).data["candidates"] == project.commits[5:9]
    asked.clear()
    assert project.check([8], build=None).verdict == "fail"


def test_an_artifact_that_is_gone_on_resuming_is_asked_for_again(project):
    stopped = project.search(build=None, max_runs=1)
    assert cli("gc", "--max-size", "0").exit_code == 0
    files, project.server.files = project.server.files, {}
    with pytest.raises(Mistake, match="no longer be fetched"):
        bisector.resume(stopped.id, max_runs=100)
    project.server.files = files
    assert bisector.resume(stopped.id, max_runs=100).data["candidates"] == project.commits[5:9]


def test_an_export_hides_the_secret_of_a_fetch_and_an_import_shows_the_command(
    project, tmp_path, monkeypatch
):
    secret = "s3cr3tvalue123456"
    stopped = project.search(build=None, max_runs=1, prebuilt=f"TOKEN={secret} {project.fetch}")
    cli("export", stopped.id, "-o", tmp_path / "evidence")
    exported = gzip.decompress((tmp_path / "evidence").read_bytes()).decode()
    assert secret not in exported + bisector.render(stopped)
    monkeypatch.setenv("BISECT_KERNEL_HOME", str(tmp_path / "elsewhere"))
    cli("import", tmp_path / "evidence")
    assert "prebuilt: TOKEN=" in cli("resume").stderr


def test_a_triage_with_no_build_leaves_out_the_stages_that_need_one(project):
    fix = project.repo.patch({"kernel.sh": f"# 12\n{GOOD}"})
    found = bisector.triage(**project.keys(good=project.commits[0], fix=fix, build=None))
    assert (found.verdict, found.data["candidates"]) == ("range", project.commits[5:9])
    states = {step["name"]: step["state"] for step in found.data["plan"]}
    assert states["validate"] == states["narrow"] == "left out" and "error" not in states.values()
    assert project.reproduce(found).returncode == 1


def test_an_artifact_that_cannot_run_is_not_called_the_bad_end(project):
    with pytest.raises(bisector.Mistake, match=r"the artifact of .* cannot be tested"):
        project.search(build=None, run="exit 125")


def test_a_missing_artifact_is_untestable_until_it_is_published(project):
    assert project.check([1], build=None).verdict == "untestable"
    project.publish([1])
    assert project.check([0, 1], build=None).verdict == "pass"


def test_runs_that_ignore_the_artifact_are_no_evidence(project):
    found = project.check([8, 12], build=None, run="true")
    assert found.verdict == "inconclusive" and "do not use" in found.headline


def test_a_resumed_search_finds_what_was_published_since(project):
    stopped = project.search(build=None, max_runs=1)
    assert stopped.verdict == "inconclusive"
    project.publish(range(13))
    assert bisector.resume(stopped.id, max_runs=100).data["commit"] == project.commits[6]


def test_git_bisect_is_not_given_both_kinds(project):
    flags = ["--repo", project.repo, "--prebuilt", project.fetch, "--run", RUN]
    assert cli("predicate", *flags, "--build", BUILD).exit_code == 128
    assert cli("predicate", *flags).exit_code == 1
    project.server.files.clear()
    assert cli("predicate", *flags).exit_code == 125


def test_a_patch_needs_a_source_build(project):
    patch = project.repo.patch({"extra": "1\n"})
    with pytest.raises(Mistake, match=r"--apply.*Give --build"):
        project.search(build=None, apply=[patch])
    with pytest.raises(Mistake, match="Give --build"):
        bisector.validate(**project.keys(build=None, fix=patch))
    assert cli("status", "--json").stdout.count('"id"') == 0
    found = project.search(apply=[patch]).data
    assert (found["commit"], found["fetches"]) == (project.commits[6], 0)


@pytest.mark.parametrize("are_right", [True, False])
def test_triage_uses_artifacts_for_releases_only_if_they_were_confirmed(project, are_right):
    project.repo.git("tag", "v1.0", project.commits[8])
    project.repo.git("tag", "v2.0", project.commits[12])
    if not are_right:
        project.publish(range(0, 13, 4), lambda n: GOOD)
    fix = project.repo.patch({"kernel.sh": f"# 12\n{GOOD}"})
    found = bisector.triage(**project.keys(good=project.commits[0], fix=fix))
    assert found.succeeded and found.data["commit"] == project.commits[6]
    states = {release["name"]: release["state"] for release in found.data["releases"]}
    assert states["v1.0"] == states["v2.0"] == "affected"
    assert "--prebuilt" in bisector.render(found, full=True)
