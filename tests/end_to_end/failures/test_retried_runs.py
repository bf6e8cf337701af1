"""A bug that looks like a fault of the machine is not hidden by trying its runs again."""

import pytest

import bisector

QUICK = {"min_rate": 0.5, "confidence": 0.9, "jobs": 1}


@pytest.fixture
def dying(repo, tmp_path, monkeypatch):
    """Return the keys for a repository whose fixture is killed in the runs with given numbers."""
    monkeypatch.setattr("bisector.execution.driver._PAUSE_SECONDS", 0)
    repo.commit({"run.sh": "true\n"})
    count = tmp_path / "count"
    repo.commit({"run.sh": f"echo >> {count}; case $(wc -l < {count}) in $1) kill -9 $$; esac\n"})
    return lambda numbers: {"repo": repo, "run": f"exec sh run.sh '{numbers}'", **QUICK}


@pytest.mark.parametrize(
    ("numbers", "verdict"), [("2", "not-reproduced"), ("[24]", "inconclusive")]
)
def test_a_search_forgives_only_one_death(dying, numbers, verdict):
    assert bisector.bisect(good="HEAD~", **dying(numbers)).verdict == verdict


def test_a_narrowing_counts_deaths(dying):
    assert bisector.narrow(commit="HEAD", **dying("[24]")).verdict == "inconclusive"


def test_a_validation_counts_deaths(dying, repo):
    fix = repo.patch({"run.sh": "true\n"})
    assert bisector.validate(fix=fix, **dying("[24]")).verdict == "inconclusive"


@pytest.mark.parametrize(("numbers", "verdict"), [("2", "pass"), ("[24]", "untestable")])
def test_a_check_forgives_only_one_death(dying, numbers, verdict):
    result = bisector.check(runs=5, **dying(numbers))
    assert result.verdict == result.data["revisions"][0]["verdict"] == verdict


def test_the_remedy_makes_a_killed_run_the_bug(dying):
    keys = dying("2") | {"run": "sh run.sh 2 || { echo died; exit 1; }", "match": "died"}
    assert bisector.check(runs=2, **keys).verdict == "fail"
