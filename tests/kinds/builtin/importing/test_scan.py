import errno
import os
import sys
from pathlib import Path

import pytest

from slackwater.errors import UsageError
from slackwater.kinds.builtin.importing.file_names import without_companions
from slackwater.kinds.builtin.importing.scan import scan
from tests.vision.images.pictures import box, quadrants, save, save_video

LIVE = b"com.apple.quicktime.content.identifier"

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files and names")


def make(folder, *names, size=5):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(size))


def make_movie(path, seconds, key, version=0):
    """Writes a movie with no frames and one metadata key, laid out as QuickTime does."""
    width = 4 + 4 * version
    times = bytes(2 * width) + (600).to_bytes(4) + round(600 * seconds).to_bytes(width)
    keys = box(b"keys", (1).to_bytes(8), box(b"mdta", key))
    movie = box(b"moov", box(b"mvhd", bytes([version, 0, 0, 0]), times), box(b"meta", keys))
    path.write_bytes(box(b"ftyp", b"qt  ") + box(b"mdat") + movie)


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
    make(tmp_path, "a.CR2", size=100)
    make(tmp_path, "A_thumb.jpg", "a.thumbnail.png", "thumb_a.jpg", "left_thumb.jpg")
    assert names(tmp_path) == ["a.CR2", "left_thumb.jpg"]


def test_a_shell_glob_gives_the_same_photos_as_its_folder(tmp_path):
    make(tmp_path, "a.AAE", "a_thumb.jpg", "b.mov", "b.xmp", "day/c.jpg", "Thumbs/a.jpg")
    make(tmp_path, "a.HEIC", size=100)
    make_movie(tmp_path / "a.MOV", 3, LIVE)
    given = without_companions([str(path) for path in tmp_path.iterdir()])
    assert scan(given) == scan([tmp_path]) and len(given) == 3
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


@pytest.mark.parametrize("version", [0, 1])
def test_a_live_photos_clip_is_passed_over_unless_it_is_given_or_alone(tmp_path, version):
    make(tmp_path, "B.heic", "other/d.jpg")
    for name in ("b.MOV", "d.mov"):
        make_movie(tmp_path / name, 2.9, LIVE, version)
    assert names(tmp_path) == ["B.heic", "d.mov", "other/d.jpg"]
    assert "b.MOV" in names(tmp_path, tmp_path / "b.MOV")


@pytest.mark.parametrize(
    ("seconds", "key", "xmp", "is_clip"),
    [
        (2, b"com.apple.quicktime.make", b"", False),
        (20, LIVE, b"", False),
        (2, b"com.apple.quicktime.still-image-time", b"", True),
        (2, b"", b'GCamera:MotionPhoto="1"', True),
        (2, b"", b"<GCamera:MicroVideo>1</GCamera:MicroVideo>", True),
        (2, b"", b'Camera:MotionPhoto="0"', False),
        (20, b"", b'Camera:MotionPhoto="1"', False),
    ],
)
def test_a_clip_is_short_and_marked_as_one(tmp_path, seconds, key, xmp, is_clip):
    save(tmp_path / "walk.jpg", quadrants(), xmp=xmp)
    make_movie(tmp_path / "walk.mp4", seconds, key)
    assert names(tmp_path) == (["walk.jpg"] if is_clip else ["walk.jpg", "walk.mp4"])


def test_a_video_beside_a_photo_of_its_name_is_found_however_small_or_damaged(tmp_path):
    save(tmp_path / "walk.jpg", quadrants())
    save_video(tmp_path / "walk.mp4", [quadrants()] * 30)
    make(tmp_path, "walk.mov")
    assert names(tmp_path) == ["walk.jpg", "walk.mov", "walk.mp4"]
    assert len(without_companions([str(path) for path in tmp_path.iterdir()])) == 3


def test_a_photo_is_no_thumbnail_for_its_name_or_its_folders(tmp_path):
    make(tmp_path, "left.jpg", "left_thumb.jpg", size=50_000)
    make(tmp_path, "right.CR2", size=2_000_000)
    make(tmp_path, "right_thumb.jpg", "thumbs/day/a.jpg", size=400_000)
    assert len(names(tmp_path)) == 5
    assert len(without_companions([str(path) for path in tmp_path.iterdir()])) == 5


def test_neither_a_missing_folder_nor_the_namesake_of_a_document_is_a_companion(tmp_path):
    make(tmp_path, "a.pdf", size=100)
    make(tmp_path, "a_thumb.jpg")
    given = [str(tmp_path / name) for name in ("a.pdf", "a_thumb.jpg", "thumbs")]
    assert without_companions(given) == given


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
def test_odd_files_are_reported_with_their_problem(tmp_path):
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


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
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
