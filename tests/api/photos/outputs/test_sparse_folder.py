import itertools

import pytest

from slackwater.photos.outputs.sparse_folder import write_models
from slackwater.storage.files import Disk


class KilledError(BaseException):
    pass


class DyingDisk:
    """Does so many steps, and then none: not even those that would clean up."""

    def __init__(self, steps):
        self.steps = steps

    def __getattr__(self, step):
        self.steps -= 1
        if self.steps < 0:
            raise KilledError
        return getattr(Disk(), step)


def model(version):
    return {"cameras.bin": b"shared", "images.bin": b"i" + version, "points3D.bin": b"p" + version}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_crash_at_any_step_mixes_nothing_and_the_next_run_repairs_it(tmp_path):
    old, new, newer = model(b"old"), model(b"new"), model(b"newer")
    for steps in itertools.count():
        project = tmp_path / str(steps)
        write_models(Disk(), project, [old, old])
        try:
            write_models(DyingDisk(steps), project, [new])
            break
        except KilledError:
            left = contents(project / "sparse/0").items()
        assert left <= old.items() or left <= new.items()

        write_models(Disk(), project, [newer])
        assert contents(project / "sparse/0") == newer
        assert [path.name for path in project.iterdir()] == ["sparse"]
        assert not [*project.glob("sparse/1/*"), *project.rglob("*.partial")]
    assert steps > 10


def test_stale_models_go_and_a_users_files_stay(tmp_path):
    write_models(Disk(), tmp_path, [model(b"a"), model(b"b"), model(b"c")])
    for number in "01":
        (tmp_path / "sparse" / number / "notes.txt").write_bytes(b"mine")
    write_models(Disk(), tmp_path, [model(b"d")])
    assert contents(tmp_path / "sparse/0") == model(b"d") | {"notes.txt": b"mine"}
    assert not (tmp_path / "sparse/2").exists()
    write_models(Disk(), tmp_path, [])
    assert [contents(tmp_path / "sparse" / n) for n in "01"] == [{"notes.txt": b"mine"}] * 2


@pytest.mark.parametrize(
    ("ours_before", "name"),
    [(False, "images.bin"), (False, "images.txt"), (True, "images.bin"), (True, "frames.bin")],
)
def test_another_tools_model_is_set_aside_whole_and_named(tmp_path, caplog, ours_before, name):
    folder = tmp_path / "sparse/0"
    folder.mkdir(parents=True)
    (tmp_path / "sparse-kept/0-1").mkdir(parents=True)
    write_models(Disk(), tmp_path, [model(b"a")] * ours_before)
    (folder / name).write_bytes(b"theirs")
    theirs = contents(folder)

    write_models(Disk(), tmp_path, [])
    assert contents(folder) == theirs
    write_models(Disk(), tmp_path, [model(b"b")])
    assert contents(folder) == model(b"b")
    assert contents(tmp_path / "sparse-kept/0-2") == theirs
    assert "0-2" in caplog.text


def test_a_copy_of_our_model_under_another_name_stays(tmp_path):
    write_models(Disk(), tmp_path, [model(b"a")])
    backup = (tmp_path / "sparse/0").rename(tmp_path / "sparse/backup")
    write_models(Disk(), tmp_path, [])
    assert contents(backup) == model(b"a")
