import json
import shutil

import pytest

from slackwater import UsageError
from slackwater.kinds.builtin.importing.scan import EXPORT_MANIFEST as MANIFEST
from slackwater.photos.export.folder import replacing_export


def write(folder, files):
    with replacing_export(folder, files) as put:
        for name, data in files.items():
            put(name, data)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_an_earlier_export_is_removed_and_other_files_stay(tmp_path):
    write(tmp_path, {"images/a": b"1", "images/b": b"2", "sparse/0/c": b"3", "edited": b"4"})
    (tmp_path / "images/mine").write_bytes(b"5")
    (tmp_path / "edited").write_bytes(b"6")
    write(tmp_path, {"images/a": b"7"})
    assert contents(tmp_path) == {"images/a": b"7", "images/mine": b"5", "edited": b"6"}
    assert not (tmp_path / "sparse").exists()


@pytest.mark.parametrize("mine", ["images/a", "images", "images/photo.jpg", "slackwater.db"])
def test_a_file_in_the_way_stops_the_export_before_anything_changes(tmp_path, mine):
    (tmp_path / mine).parent.mkdir(exist_ok=True)
    (tmp_path / mine).write_bytes(b"mine")
    with pytest.raises(UsageError, match="folder"):
        write(tmp_path, {"images/a": b"1"})
    assert contents(tmp_path) == {mine: b"mine"}


def test_a_failure_while_making_files_leaves_the_earlier_export(tmp_path):
    write(tmp_path, {"a": b"1"})
    with pytest.raises(KeyboardInterrupt), replacing_export(tmp_path, ["a", "b"]) as put:
        put("a", b"2")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": b"1"}


def test_an_export_that_was_cut_short_is_replaced_too(tmp_path, monkeypatch):
    def move_one(source, target):
        if target.name == "c":
            raise KeyboardInterrupt
        source.rename(target)

    write(tmp_path, {"a": b"1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", move_one)
        write(tmp_path, {"a": b"2", "b": b"3", "c": b"4"})
    write(tmp_path, {"a": b"5"})
    assert contents(tmp_path) == {"a": b"5"}


def test_a_manifest_entry_outside_its_folder_is_ignored(tmp_path):
    write(tmp_path, {"a": b"1"})
    digests = json.loads((tmp_path / MANIFEST).read_text())["a"]
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / MANIFEST).write_text(json.dumps({"../a": digests}))
    write(tmp_path / "out", {"b": b"2"})
    assert (tmp_path / "a").exists()


@pytest.mark.parametrize("own", ["assets", "sparse/0"])
def test_exporting_into_a_projects_own_folders_is_refused(tmp_path, own):
    (tmp_path / "slackwater.db").touch()
    with pytest.raises(UsageError, match="the project's own"):
        write(tmp_path / own, {"cameras.txt": b"1"})
    write(tmp_path / "export", {"cameras.txt": b"1"})
