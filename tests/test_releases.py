"""Tags and package versions, as projects really name them."""

import io
import zipfile
from pathlib import Path

import pytest

import bisector
from bisector.axes import variants
from bisector.axes.axis import Release
from bisector.axes.choice import span_of
from bisector.case.load import load_case
from bisector.source.git import Repository
from tests.conftest import SCRIPTS
from tests.indexes import serving, wheel
from tests.test_packages import IMPORTS, QUICK, kern


def test_tags_are_ordered_as_versions(repo):
    releases = ["v0.6.9", "v0.6.16rc5", "v0.6.16", "v0.6.16.post4", "v0.6.16.post10", "v2.19.3-1"]
    for tag in [*releases[::-1], "v3.0.dev0", "ciflow/trunk/12345", "nightly-20260101", "latest"]:
        repo.git("tag", "-m", tag, tag, repo.commit())
    repo.git("tag", "v0.6.16rc6", "v0.6.16^{}")
    assert list(Repository(repo.folder).releases()) == releases


def test_several_series_of_tags_go_by_date(repo, monkeypatch):
    tags = ["b999", "gguf-v0.17.0", "b1000", "v1.0"]
    for year, tag in enumerate(tags, 2020):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{year}-01-01T00:00:00Z")
        repo.git("tag", tag, repo.commit())
    assert list(Repository(repo.folder).releases()) == tags


@pytest.mark.parametrize("first", ["v0.6.16.post4", "v0.6.17rc5"])
def test_the_first_release_may_be_a_post_release_or_a_candidate(repo, first):
    commits = repo.history(".FFFFF")
    for tag, place in (("v0.6.16", 0), (first, 2), ("v0.6.17", 4), ("v0.7rc1", 5)):
        repo.git("tag", tag, commits[place])
    result = bisector.triage(repo=repo, good="v0.6.16", deterministic=True, **SCRIPTS)
    assert f"first released in `{first}`" in bisector.render(result)
    assert [its["name"] for its in result.data["releases"]] == [first, "v0.6.17"]


def lines(*changes):
    text = {n: f"line {n}\n" for n in range(20)} | dict(changes)
    return {"k": "".join(text.values())}


@pytest.mark.parametrize(
    ("backport", "message", "year", "first"),
    [
        (lines((5, "bug\n")), "Other words", 2021, "v1.0.1"),
        (lines((5, "bug\n")), "Other words", 2023, "v1.1"),
        (lines((5, "bugs\n")), "Resolved\n\n(cherry picked from commit {})", 2021, "v1.0.1"),
        (lines((5, "mended\n")), "Speed up (#12)", 2021, "v1.1"),
    ],
)
def test_a_cherry_pick_may_be_released_first(repo, monkeypatch, backport, message, year, first):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    fork, culprit = repo.commit(lines()), repo.commit(lines((5, "bug\n")), "Speed up (#12)")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2022-01-01T00:00:00Z")
    repo.git("tag", "v1.1", repo.commit())
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{year}-01-01T00:00:00Z")
    repo.git("checkout", "-q", fork)
    repo.commit(backport, message.format(culprit))
    repo.git("tag", "v1.0.1", repo.commit())
    assert next(iter(Repository(repo.folder).releases(culprit))) == first


@pytest.mark.parametrize(
    ("subject", "is_a_copy"), [("[1.0] Speed up (#13)", True), ("Other", False)]
)
def test_the_same_lines_in_other_surroundings_need_the_same_subject(repo, subject, is_a_copy):
    fork, culprit = repo.commit(lines()), repo.commit(lines((5, "bug\n")), "Speed up (#12)")
    repo.git("checkout", "-q", fork)
    repo.commit(lines((4, "old\n")))
    repo.git("tag", "v1.0.1", repo.commit(lines((4, "old\n"), (5, "bug\n")), subject))
    assert bool(Repository(repo.folder).releases(culprit)) == is_a_copy


def boundary(**keys):
    found = bisector.bisect(**{"over": "pypi:kern", "run": IMPORTS, **QUICK, **keys}).data
    return found["previous_version"], found["version"]


def in_a_folder(folder, *versions):
    Path(folder).mkdir()
    for version in versions:
        name, content = wheel("kern", version, {"kern/__init__.py": f"OK = {version == '1.0'}\n"})
        Path(folder, name).write_bytes(content)


def installed(monkeypatch, name, version, files, **more):
    zipfile.ZipFile(io.BytesIO(wheel(name, version, files, **more)[1])).extractall("site")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))


def versions(**keys):
    return span_of(load_case(None, {"run": "true", "over": "pypi:kern", **keys})).versions


def test_a_folder_of_wheels(index, monkeypatch):
    in_a_folder("wheels", "1.0", "1.1", "1.2")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("wheels").absolute()))
    assert boundary(good="1.0") == ("1.0", "1.1")


def test_uvs_places_are_added_to_pips(index, monkeypatch, tmp_path):
    kern(index, "1", True)
    in_a_folder("wheels", "4")
    with serving() as of_pip, serving() as of_uv:
        kern(of_pip, "2", True)
        kern(of_uv, "3", True)
        Path("pip.conf").write_text(f"[global]\nextra-index-url = {of_pip.url}/simple\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        Path("uv.toml").write_text(
            f'extra-index-url = ["{of_uv.url}/simple"]\nfind-links = ["wheels"]\n'
        )
        Path("below").mkdir()
        monkeypatch.chdir("below")
        assert versions() == ["1", "2", "3", "4"]


def test_an_explicit_index_serves_only_the_packages_that_are_tied_to_it(index):
    kern(index, "9", True)
    with serving() as explicit:
        kern(explicit, "1", True)
        kern(explicit, "2", False)
        text = f'[[tool.uv.index]]\nname = "gpu"\nurl = "{explicit.url}/simple"\nexplicit = true\n'
        Path("pyproject.toml").write_text(text)
        assert versions() == ["9"]
        Path("pyproject.toml").write_text(f'{text}[tool.uv.sources]\nkern = {{ index = "gpu" }}\n')
        assert boundary(good="1") == ("1", "2")


def test_a_search_keeps_to_one_variant(index, monkeypatch):
    for version in ("2.0.0", "2.1.0", "2.2.0"):
        kern(index, f"{version}+cpu", False)
        kern(index, f"{version}+cu128", version < "2.2")
    kern(index, "2.1.1+cpu", False)
    assert boundary(good="2.0+cu128", bad="2.2.0") == ("2.1.0+cu128", "2.2.0+cu128")
    assert bisector.result().data["passed_over"] == ["2.1.1+cpu (another variant)"]
    with pytest.raises(bisector.Mistake, match=r"variants \+cpu, \+cu128"):
        versions(good="2.0.0")
    installed(monkeypatch, "kern", "2.2.0+cu128", {})
    assert versions(good="2.1.0") == ["2.1.0+cu128", "2.2.0+cu128"]
    assert versions(over="pypi:kern=2.1.0+cpu,2.1.0+cu128") == ["2.1.0+cpu", "2.1.0+cu128"]


@pytest.mark.parametrize(
    ("listed", "older", "newer", "line"),
    [
        ("1+a 2+a 2+b 3+a 3+b", "1+a", "3+b", "1+a 2+a 2+b 3+b"),
        ("1+b 2+a 2+b 3+a", "1+b", "3+a", "1+b 2+b 2+a 3+a"),
        ("1 1+a 2 2+a", "1", "2", "1 2"),
        ("1+g12ab 2+g34cd 3", "1+g12ab", "3", "1+g12ab 2+g34cd 3"),
    ],
)
def test_the_variant_changes_only_once_and_within_a_release(listed, older, newer, line):
    found = variants.of_one_line(list(map(Release, listed.split())), older, newer)
    assert [release.version for release in found if not release.aside] == line.split()


def test_a_package_of_kernels_moves_with_its_library_and_a_stranger_does_not(index, monkeypatch):
    check = "def ok(): import kernels, arrays; return kernels.V in V and kernels.OK and arrays.OK"
    releases = ["0.5", "0.6rc4", "0.6rc5", "0.6", "0.6.post4", "0.7"]
    for place, version in enumerate(releases):
        index.add_wheel("kern", version, {"kern.py": f"V = {version!r}\n{check}\nimport arrays"})
        code = {"kernels.py": f"V, OK = {version!r}, {place < 2}"}
        if "post" not in version:
            index.add_wheel("kern_cubin", version, code)
    index.files["/simple/kern-cubin/"] = index.files["/simple/kern_cubin/"]
    for version in ("0.1", "0.2", "0.6rc4", "0.7"):
        index.add_wheel("arrays", version, {"arrays.py": "OK = False"})
    installed(monkeypatch, "kern_cubin", "0.7", code)
    installed(monkeypatch, "arrays", "0.7", {"arrays.py": "OK = True"})
    run = "python3 -c 'import kern; assert kern.ok()'"
    assert boundary(good="0.6-rc4", run=run) == ("0.6rc4", "0.6rc5")
    assert bisector.result().data["also_changed"] == {"kern-cubin": ["0.6rc4", "0.6rc5"]}
