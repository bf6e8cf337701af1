"""Copying and writing trees of files."""

import os
import subprocess

import pytest

from bisector.execution.observer.trace import real_paths
from bisector.model.files import EXECUTABLE_MODE, LINK_MODE, PLAIN_MODE
from bisector.system import tree

FILES = [
    ("a/b/run.sh", EXECUTABLE_MODE, b"true\n"),
    ("a/empty", PLAIN_MODE, b""),
    ("a/link", LINK_MODE, b"b"),
    ("dangling", LINK_MODE, b"a/link/nothing"),
]


@pytest.mark.parametrize("cp", ["real", "exit 1", 'mkdir "$3"; echo half > "$3/dangling"; exit 1'])
def test_a_copy_is_whole_even_if_cp_fails(tmp_path, monkeypatch, cp):
    tree.write(tmp_path / "original", FILES)
    if cp != "real":
        tree.write(tmp_path / "bin", [("cp", EXECUTABLE_MODE, f"#!/bin/sh\n{cp}\n".encode())])
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    listing = tree.copy_all(tmp_path / "original", tmp_path / "copy")
    assert listing == tree.listing(tmp_path / "copy") == tree.listing(tmp_path / "original")
    assert (tmp_path / "copy/a/link/run.sh").read_bytes() == b"true\n"


@pytest.mark.parametrize("damage", ["rm a", "rm b", "rm a b", "echo more >> a", "rm b; cp a b"])
def test_a_mirror_restores_hard_links(tmp_path, damage):
    original, copy = tmp_path / "original", tmp_path / "copy"
    tree.write(original, [("a", PLAIN_MODE, b"same"), ("other", PLAIN_MODE, b"same")])
    os.utime(original / "a", (0, 0))
    os.link(original / "a", original / "b")
    listing = tree.copy_all(original, copy)
    subprocess.run(damage, shell=True, cwd=copy, check=True)
    tree.mirror(original, listing, copy)
    assert tree.listing(copy) == listing and (copy / "a").samefile(copy / "b")
    assert (copy / "a").stat().st_nlink == 2


def test_a_file_replaces_a_link_and_is_not_written_through_it(tmp_path):
    tree.write(tmp_path, [("kept", PLAIN_MODE, b"old"), ("file", LINK_MODE, b"kept")])
    tree.write(tmp_path, [("file", EXECUTABLE_MODE, b"new")])
    assert [(tmp_path / name).read_bytes() for name in ("kept", "file")] == [b"old", b"new"]
    assert (tmp_path / "file").lstat().st_mode & 0o777 == 0o755


def test_paths_resolve_together_as_they_do_one_by_one(tmp_path):
    tree.write(tmp_path, FILES)
    names = ["a", "link", "b", "..", ".", "", "dangling", "missing"]
    paths = [f"{tmp_path}/{x}/{y}/{z}" for x in names for y in names for z in names]
    for path in [*paths, "/", "/..", "/missing"]:
        assert real_paths([path]) == {os.path.realpath(path)}, path
