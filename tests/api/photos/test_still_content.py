"""Photos of which a part stands still in the frame, from the files to the summary."""

import numpy as np
from PIL import Image

from slackwater.cli.reconstruct import show_summary
from tests.api.photos import harbour
from tests.api.photos.damage import reconstruct
from tests.vision.images.pictures import texture


def put_behind_bonnet(folder, views):
    folder.mkdir(exist_ok=True)
    width, height = harbour.SIZE
    for view in views:
        with Image.open(harbour.source(view)) as image:
            image.paste(Image.fromarray(texture(width, height // 4)), (0, height - height // 4))
            image.save(folder / harbour.name(view), quality=95, exif=image.getexif())
    return folder


def rotations(summary):
    """Each photo's rotation relative to the first."""
    poses = np.array([pose for _, pose in sorted(summary.camera_from_world.items())])[..., :3]
    return poses @ poses[0].T


def test_a_bonnet_is_ignored_and_reported_and_a_new_photo_costs_only_its_own_pairs(
    tmp_path, capsys
):
    project = tmp_path / "project"
    reconstruct(project, put_behind_bonnet(tmp_path / "photos", range(3)))
    summary = reconstruct(project, put_behind_bonnet(tmp_path / "photos", [3]))
    assert (summary.registered, summary.still_content) == (4, 4)
    assert summary.computed["matcher.run"] == summary.computed["geometric_verifier.run"] == 3
    show_summary(summary, project, as_json=False)
    assert "Ignored what stands still in the frame" in capsys.readouterr().out

    plain = reconstruct(tmp_path / "plain", harbour.put(tmp_path / "clean", range(4)))
    assert plain.still_content == 0
    assert np.allclose(rotations(summary), rotations(plain), atol=0.01)
