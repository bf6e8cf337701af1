"""What leaves the machine, and what arrives from another. Every secret here is made up."""

import base64
import gzip
import json
from pathlib import Path

import pytest

import bisector
from tests.helpers.cli import cli, cli_json
from tests.helpers.repository import FAILING

SECRET = "madeUp0123456789abcdefMADEUP"


def test_a_variable_that_only_sounds_secret_is_still_matched_in_the_output(repo, monkeypatch):
    repo.commit()
    monkeypatch.setenv("PER_TOKEN_MODE", "blockwise")
    keys = {"run": "echo $PER_TOKEN_MODE broke; exit 1", "match": "blockwise", "runs": 1}
    assert bisector.check(repo=repo, **keys).verdict == "fail"


def exported(*ids):
    said = cli("export", "-o", "out.gz", *ids).stderr
    bundle = json.loads(gzip.decompress(Path("out.gz").read_bytes()))
    files = [base64.b64decode(content).decode() for content in bundle["files"].values()]
    return json.dumps([bundle, files]), said


def everything_that_leaves():
    return "".join([cli("comment").stdout, cli("report", "--json").stdout, exported()[0]])


def test_a_password_in_a_build_error_is_hidden_from_another_shell_too(repo, monkeypatch):
    repo.commit({"b.sh": f'echo "ERROR: nothing at https://me:{SECRET}@a.example/x $MORE"; exit 1'})
    monkeypatch.setenv("MORE", f"2{SECRET[::-1]}")
    monkeypatch.setenv("SOME_INDEX", f"https://me:2{SECRET[::-1]}@b.example/simple")
    assert bisector.check(repo=repo, build="sh b.sh", run="true").verdict == "unbuildable"
    monkeypatch.delenv("SOME_INDEX")
    text = everything_that_leaves()
    assert "nothing at" in text and SECRET not in text and SECRET[::-1] not in text


def test_a_secret_of_a_command_is_hidden_where_the_run_repeats_it(repo):
    repo.commit({"run.sh": 'echo "error: $2 was refused"; echo "$2 mismatches=3 FAIL"; exit 1'})
    bisector.check(repo=repo, run=f"sh run.sh --token '{SECRET}'", runs=1)
    text = everything_that_leaves()
    assert "REDACTED" in text and SECRET not in text


def test_a_patch_and_a_fixture_lose_their_secrets_and_the_original_stays(repo, monkeypatch):
    repo.commit(FAILING)
    Path("login.py").write_text(f'password = "{SECRET}1"\n')
    fix = repo.patch({"run.sh": f"API_KEY='{SECRET}2'\necho 'case mismatches=0 PASS'\n"})
    result = bisector.validate(repo=repo, fix=fix, files=["login.py"], run="sh run.sh", max_runs=2)
    assert SECRET not in everything_that_leaves() and "$NAME" in exported()[1]
    with monkeypatch.context() as patch:
        patch.setenv("BISECT_KERNEL_HOME", "elsewhere")
        assert cli("import", "out.gz").exit_code == 0
        assert bisector.result().headline == result.headline
        refusal = cli("resume", result.id)
        assert refusal.exit_code == 2 and "REDACTED" in refusal.stderr
    assert cli("import", "out.gz").exit_code == 0
    assert bisector.resume(max_runs=500).verdict == "fixed"


def test_an_export_empties_the_unread_hidden_files_of_a_folder_and_still_resumes(repo, monkeypatch):
    repo.commit()
    Path("folder").mkdir()
    Path("folder/.notes").write_text("not for others\n")
    Path("folder/.count").write_text("k mismatches=3\n")
    result = bisector.check(repo=repo, files=["folder"], run="cat folder/.count", max_runs=2)
    assert "not for others" not in exported()[0]
    monkeypatch.setenv("BISECT_KERNEL_HOME", "elsewhere")
    Path("folder").rename("gone")
    assert cli("import", "out.gz").exit_code == 0
    assert bisector.resume(result.id, max_runs=20).data["revisions"][0]["failures"] == 10


@pytest.mark.parametrize("build", [None, "sh run.sh > said"])
def test_an_imported_search_stops_if_another_commit_reads_an_emptied_file(repo, monkeypatch, build):
    good = repo.commit({"run.sh": "cat folder/.expected\n"})
    repo.commit({"run.sh": "echo k mismatches=3\n"})
    Path("folder").mkdir()
    Path("folder/.expected").write_text("k mismatches=0\n")
    keys = {"build": build, "run": "cat said" if build else "sh run.sh", "files": ["folder"]}
    result = bisector.bisect(repo=repo, good=good, jobs=1, max_runs=1, **keys)
    exported()
    monkeypatch.setenv("BISECT_KERNEL_HOME", "elsewhere")
    assert cli("import", "out.gz").exit_code == 0
    with pytest.raises(bisector.Mistake, match=r"folder/\.expected"):
        bisector.resume(result.id, max_runs=100)


@pytest.fixture
def theirs(repo, tmp_path, monkeypatch):
    """An unfinished check of someone else's, which leaves a file when it runs."""
    repo.commit()
    with monkeypatch.context() as patch:
        patch.setenv("BISECT_KERNEL_HOME", "theirs")
        result = bisector.check(repo=repo, run=f"touch {tmp_path}/ran # \x1b[2K", max_runs=1)
        cli("export", "-o", "theirs.gz")
    Path("ran").unlink()
    return result.id


@pytest.mark.parametrize("words", [[], ["check"]])
def test_a_resume_with_no_id_takes_the_users_own_or_stops(repo, theirs, words):
    mine = bisector.check(repo=repo, run="true", max_runs=1)
    assert "touch" in cli("import", "theirs.gz").stderr
    assert cli_json("resume", *words, "--max-runs", "50")[1]["id"] == mine.id
    refusal = cli("resume", *words)
    assert refusal.exit_code == 2 and f"resume {theirs}" in refusal.stderr
    assert "\\x1b[2K" in refusal.stderr and not Path("ran").exists()


def test_an_import_that_is_named_shows_its_commands_before_they_run(theirs):
    cli("import", "theirs.gz")
    with pytest.raises(bisector.Mistake):
        bisector.resume(theirs, confirm=lambda: False)
    assert not Path("ran").exists()
    lines = []

    def confirm():
        return any("touch" in line for line in lines) and not Path("ran").exists()

    bisector.resume(theirs, confirm=confirm, progress=lambda line, is_status: lines.append(line))
    assert Path("ran").exists()
    assert "touch" in cli("resume", theirs).stderr


def test_an_imported_stage_cannot_join_the_users_own_pipeline(repo, theirs):
    repo.history(".F")
    mine = bisector.bisect(repo=repo, run="sh run.sh", max_runs=1)
    bundle = json.loads(gzip.decompress(Path("theirs.gz").read_bytes()))
    bundle["investigations"][0]["spec"] |= {"follows": mine.id, "stage": "theirs"}
    Path("theirs.gz").write_bytes(gzip.compress(json.dumps(bundle).encode()))
    assert cli("import", "theirs.gz").exit_code == 0
    assert cli("resume").exit_code == 2 and not Path("ran").exists()
