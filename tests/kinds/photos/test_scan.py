import errno
import os
import sys
from pathlib import Path

import pytest

from slackwater.kinds.photos.scan import scan
from slackwater.storage.errors import UsageError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files and names")


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"bytes")


def names(*paths):
    return [file.name for file in scan(paths)]


def test_photos_are_found_at_any_depth_in_any_case_and_script(tmp_path):
    expected = ["A.JPG", "a/IMG 1.jpeg", "b/IMG 1.jpeg", "b/c/x.HeIc", "z.tif", "写真/ö.webp"]
    make(tmp_path, *expected)
    files = scan([tmp_path])
    assert [file.name for file in files] == expected
    assert [file.path for file in files] == [str(tmp_path / name) for name in expected]
    assert {(file.size, file.problem) for file in files} == {(5, None)}


def test_sidecars_hidden_files_thumbnails_and_projects_are_passed_over(tmp_path):
    make(tmp_path, "a.jpg", "a.xmp", "a.jpg.json", "a.THM", "._a.jpg", ".cache/b.jpg")
    make(tmp_path, "THMBNL/a.jpg", "@eaDir/a.jpg/small.jpg", "out/slackwater.db", "out/x/b.png")
    assert names(tmp_path) == ["a.jpg"]


def test_a_folder_that_is_its_own_project_keeps_its_photos(tmp_path):
    make(tmp_path, "a.jpg", "slackwater.db")
    assert names(tmp_path) == ["a.jpg"]


def test_several_inputs_are_named_from_their_common_parent_and_count_once(tmp_path, monkeypatch):
    make(tmp_path, "day1/a.jpg", "day2/a.jpg", "day2/b.jpg")
    monkeypatch.chdir(tmp_path)
    inputs = "day1", "day2/a.jpg", tmp_path / "day1/a.jpg", "day2/../day1"
    assert names(*inputs) == ["day1/a.jpg", "day2/a.jpg"]
    assert names("day2/b.jpg") == ["b.jpg"]


def test_raw_and_video_are_named_unless_a_photo_of_the_shot_is_beside_them(tmp_path):
    make(tmp_path, "a.CR2", "A.jpg", "b.heic", "b.MOV", "c.nef", "d.mp4", "other/c.jpg", "e.arw")
    (tmp_path / "e.jpg").touch()
    problems = {file.name: file.problem for file in scan([tmp_path]) if file.problem}
    assert problems.keys() == {"c.nef", "d.mp4", "e.arw"}
    assert "export it" in problems["c.nef"] and "frames" in problems["d.mp4"]
    assert not {"a.CR2", "b.MOV"} & set(names(tmp_path))


def test_a_missing_input_is_the_callers_fault(tmp_path):
    with pytest.raises(UsageError, match="nowhere: no such file or folder"):
        scan([tmp_path / "nowhere"])


@on_linux
def test_links_are_followed_once_and_a_folder_keeps_its_own_name(tmp_path):
    make(tmp_path, "in/real/a.jpg", "card/b.jpg")
    (tmp_path / "in/real/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/alias").symlink_to("real")
    (tmp_path / "in/z").symlink_to("real")
    (tmp_path / "in/card").symlink_to("../card")
    assert names(tmp_path / "in") == ["card/b.jpg", "real/a.jpg"]


@on_linux
def test_odd_files_are_named_with_their_problem(tmp_path):
    make(tmp_path, os.fsdecode(b"caf\xe9.jpg"))
    (tmp_path / "dangling.jpg").symlink_to("gone.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    latin, dangling, pipe = scan([tmp_path])
    assert latin.name == r"caf\xe9.jpg" and "UTF-8" in latin.problem
    assert "cannot be opened" in dangling.problem
    assert "not a regular file" in pipe.problem


@on_linux
def test_an_input_that_is_not_utf8_is_refused_in_printable_words(tmp_path):
    folder = tmp_path / os.fsdecode(b"\xff")
    folder.mkdir()
    with pytest.raises(UsageError, match=r"\\xff: the path is not valid UTF-8"):
        scan([folder])


def test_a_folder_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    make(tmp_path, "a.jpg", "locked/b.jpg")
    scandir = os.scandir

    def refusing(path):
        if Path(path).name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    photo, locked = scan([tmp_path])
    assert photo.problem is None
    assert locked.name == "locked" and "Permission denied" in locked.problem
