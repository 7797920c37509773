import pytest

from slackwater.errors import UsageError
from slackwater.photos.outputs.images import write_images
from slackwater.storage.assets import Asset
from slackwater.storage.files import Disk


def write(project, read=lambda asset: memoryview(asset.digest.encode()), **images):
    assets = {f"developed/day/{name}.jpg": Asset(text) for name, text in images.items()}
    write_images(Disk(), project, assets, read)
    return {path.stem: path.read_text() for path in project.rglob("*.jpg")}


def test_the_folder_follows_the_model_and_leaves_other_files(tmp_path):
    assert write(tmp_path) == {} and not any(tmp_path.iterdir())
    write(tmp_path, a="1", b="2")
    (tmp_path / "images/developed/mine.jpg").write_text("mine")
    assert write(tmp_path, a="3", c="4") == {"a": "3", "c": "4", "mine": "mine"}


def test_only_a_missing_image_is_read_again(tmp_path):
    write(tmp_path, a="1", b="2")
    (tmp_path / "images/developed/day/b.jpg").unlink()
    assert write(tmp_path, lambda _: memoryview(b"read"), a="1", b="2") == {"a": "1", "b": "read"}


def test_an_interrupted_update_is_neither_trusted_nor_left_behind(tmp_path):
    def failing(asset):
        if asset.digest == "last":
            raise KeyboardInterrupt
        return memoryview(asset.digest.encode())

    write(tmp_path, a="1")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, failing, a="2", b="3", c="last")
    assert write(tmp_path, a="1") == {"a": "1"}


def test_a_users_folder_of_that_name_is_not_taken_over(tmp_path):
    (tmp_path / "images/developed").mkdir(parents=True)
    (tmp_path / "images/developed/mine.jpg").touch()
    with pytest.raises(UsageError, match="rename it"):
        write(tmp_path, a="1")
