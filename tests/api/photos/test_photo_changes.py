import pytest

from slackwater import UsageError
from slackwater.photos.photo_changes import PhotoChanges


def test_a_shells_star_may_give_the_project_too(tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("a.jpg", "a.aae", "b.jpg", "b.xmp", "out/slackwater.db"):
        (tmp_path / name).write_bytes(b"bytes")
    campaign, files = PhotoChanges.of(list(tmp_path.iterdir())).scan({})
    photos = [str(tmp_path / name) for name in ("a.jpg", "b.jpg")]
    assert campaign.paths == [file.path for file in files] == photos
    with pytest.raises(UsageError, match="out holds no photos"):
        PhotoChanges.of(tmp_path / "out").scan({})
