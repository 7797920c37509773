import errno
import os
import sys
from pathlib import Path

import pytest

from slackwater.kinds.photos.file_names import without_companions
from slackwater.kinds.photos.scan import scan
from slackwater.storage.errors import UsageError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files and names")


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"bytes")


def names(folder, *more, known=()):
    files = scan([folder, *more], [os.path.normpath(f"{folder}/{name}") for name in known])
    return [Path(os.path.relpath(file.path, folder)).as_posix() for file in files]


def test_photos_are_found_at_any_depth_in_any_case_and_script(tmp_path):
    expected = ["A.JPG", "a/IMG 1.jpeg", "b/IMG 1.jpeg", "b/c/x.HeIc", "z.tif", "写真/ö.webp"]
    make(tmp_path, *expected)
    files = scan([tmp_path])
    assert [file.path for file in files] == [str(tmp_path / name) for name in expected]
    assert {(file.size, file.problem) for file in files} == {(5, None)}


def test_sidecars_hidden_files_thumbnails_and_projects_are_passed_over(tmp_path):
    make(tmp_path, "a.jpg", "a.xmp", "a.jpg.json", "a.THM", "._a.jpg", ".cache/b.jpg")
    make(tmp_path, "THMBNL/a.jpg", "@eaDir/a.jpg/small.jpg", "out/slackwater.db", "out/x/b.png")
    make(tmp_path, "images/developed/.slackwater", "images/developed/c.jpg")
    assert names(tmp_path) == ["a.jpg"]


def test_a_thumbnail_is_passed_over_only_beside_its_photo(tmp_path):
    make(tmp_path, "a.CR2", "A_thumb.jpg", "a.thumbnail.png", "thumb_a.jpg", "left_thumb.jpg")
    assert names(tmp_path) == ["a.CR2", "left_thumb.jpg"]


def test_a_shells_star_gives_what_the_folder_would(tmp_path):
    make(tmp_path, "a.HEIC", "a.MOV", "a.AAE", "a_thumb.jpg", "b.mov", "b.xmp", "day/c.jpg")
    make(tmp_path, "Thumbs/a.jpg")
    given = without_companions([str(path) for path in tmp_path.iterdir()])
    assert scan(given) == scan([tmp_path])
    assert without_companions([str(tmp_path / "b.xmp")]) == [str(tmp_path / "b.xmp")]


def test_photos_are_found_where_another_project_was_made_among_them(tmp_path):
    own = ["one/DCIM/100/b.jpg", "one/a.jpg", "two/images/c.jpg"]
    make(tmp_path, *own, "one/slackwater.db", "two/slackwater.db", "two/renders/d.png")
    make(tmp_path, "two/images/developed/.slackwater", "two/images/developed/e.jpg")
    assert names(tmp_path) == own


def test_a_folder_that_is_its_own_project_keeps_its_photos(tmp_path):
    make(tmp_path, "a.jpg", "slackwater.db")
    assert names(tmp_path) == ["a.jpg"]


def test_overlapping_inputs_count_once(tmp_path, monkeypatch):
    make(tmp_path, "day1/a.jpg", "day2/a.jpg", "day2/b.jpg")
    monkeypatch.chdir(tmp_path)
    inputs = "day1", "day2/a.jpg", tmp_path / "day1/a.jpg", "day2/../day1"
    assert names(*inputs) == ["a.jpg", "../day2/a.jpg"]


def test_known_files_are_listed_while_they_exist(tmp_path):
    make(tmp_path, "new/a.jpg", "old/b.jpg", "old/c.jpg")
    known = ["a.jpg", "../old/b.jpg", "../old/gone.jpg"]
    assert names(tmp_path / "new", known=known) == ["a.jpg", "../old/b.jpg"]


def test_a_live_photos_clip_is_passed_over_unless_it_is_given_or_long(tmp_path, monkeypatch):
    make(tmp_path, "B.heic", "b.MOV", "c.CR2", "d.mp4", "other/d.jpg")
    assert names(tmp_path) == ["B.heic", "c.CR2", "d.mp4", "other/d.jpg"]
    assert "b.MOV" in names(tmp_path, tmp_path / "b.MOV")
    monkeypatch.setattr("slackwater.kinds.photos.file_names.MAX_CLIP_BYTES", 4)
    assert "b.MOV" in names(tmp_path)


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
    assert latin.path.endswith(r"caf\xe9.jpg") and "UTF-8" in latin.problem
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
    assert locked.path.endswith("locked") and "Permission denied" in locked.problem
