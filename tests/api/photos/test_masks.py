"""Masks through `reconstruct`, the report and `export`. What they hide is painted magenta."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pycolmap
import pytest
from PIL import Image

from slackwater import UsageError
from slackwater.kinds.builtin.importing.mask_search import MaskSearch
from slackwater.kinds.builtin.photo import MaskSources, Photo
from slackwater.kinds.builtin.photo_list.results import Entry
from slackwater.photos.export.writing import export
from slackwater.photos.mask_choice import mask_files
from slackwater.photos.photo_changes import PhotoChanges
from slackwater.photos.pipeline import triage_inputs
from tests.api.photos import harbour
from tests.api.photos.damage import prune, reconstruct, sql
from tests.vision.images.pictures import exif, save, stored_for, texture

VISIBLE = np.ones(harbour.SIZE[::-1], bool)
VISIBLE[203:311, 61:205] = False
MASK = VISIBLE * np.uint8(255)


def has_magenta(pixels):
    red, green, blue = np.moveaxis(np.asarray(pixels, int)[..., :3], -1, 0)
    return (np.minimum(red, blue) - green > 40).any()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Photo 0 has alpha, 1 a mask, 2 a mask and an EXIF orientation, and 3 hides nothing."""
    root = tmp_path_factory.mktemp("masks")
    images = harbour.put(root / "data/images", [3])
    painted = []
    for view in range(3):
        with Image.open(harbour.source(view)) as image:
            painted.append(np.where(VISIBLE[..., None], image, np.uint8([255, 0, 255])))
    save(images / "0.png", np.dstack([painted[0], MASK]))
    save(images / "1.jpg", painted[1], quality=95)
    save(images / "2.jpg", stored_for(painted[2], 6), quality=95, exif=exif(6))
    for view in (1, 2):
        save(root / f"data/mattes/{view}.png", MASK)
    summary = reconstruct(root / "project", root / "data", masks=root / "data/mattes")
    assert (summary.photos, summary.registered, summary.masked) == (4, 4, 3)
    return root


def test_hidden_pixels_reach_neither_the_model_nor_the_report(root, tmp_path):
    export(root / "project", "colmap-text", tmp_path)
    images, model = harbour.images(root / "project")
    assert not has_magenta([point.color for point in model.points3D.values()])
    expected = {"images/0.png": VISIBLE, "images/1.jpg": VISIBLE}
    expected |= {"images/2.jpg": stored_for(VISIBLE, 6), "images/view_003.jpg": VISIBLE | True}
    for name, visible in expected.items():
        x, y = np.array([each.xy for each in images[name].points2D], int).T
        assert visible[y, x].all()
        mask = pycolmap.Bitmap.read(tmp_path / f"masks/{name}.png", as_rgb=False).to_array()
        assert np.array_equal(mask > 0, visible)

    page = (root / "project/report.html").read_text("utf-8")
    jpegs = [base64.b64decode(text) for text in re.findall(r"jpeg;base64,([\w+/=]+)", page)]
    assert len(jpegs) == 4
    for jpeg in jpegs:
        with Image.open(io.BytesIO(jpeg)) as thumbnail:
            assert not has_magenta(thumbnail)


@pytest.mark.parametrize("max_size", [None, 150])
def test_a_3dgs_export_hides_the_same_in_alpha_and_masks_at_every_size(root, tmp_path, max_size):
    exported = export(root / "project", "3dgs", tmp_path, max_size=max_size, downscale=[4])
    assert exported.folders == ["images", "images_4", "masks", "masks_4"]
    model = pycolmap.Reconstruction(tmp_path / "sparse")  # where OpenMVS looks
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() < 0.5
    for image in model.images.values():
        stem, is_masked = image.name[:-4], "view" not in image.name
        for suffix, factor in ("", 1), ("_4", 4):
            pixels = np.array(Image.open(tmp_path / f"images{suffix}/{image.name}"))
            mask = np.array(Image.open(tmp_path / f"masks{suffix}/{stem}.png"))
            assert tuple(factor * np.array(mask.shape)) == (image.camera.height, image.camera.width)
            assert not has_magenta(pixels) and not pixels[mask == 0].any()
            assert np.array_equal(pixels[..., 3], mask) if is_masked else mask.all()
        hidden = np.array(Image.open(tmp_path / f"masks/{stem}.mask.png")) == 0
        assert hidden.mean() == pytest.approx(is_masked * (~VISIBLE).mean(), abs=0.035)


def test_nerfstudio_gets_a_mask_for_every_frame_which_is_not_taken_for_a_photos(root, tmp_path):
    export(root / "project", "nerfstudio", tmp_path)
    for frame in json.loads((tmp_path / "transforms.json").read_text())["frames"]:
        pixels, mask = (
            np.array(Image.open(tmp_path / frame[k])) for k in ("file_path", "mask_path")
        )
        assert mask.shape == pixels.shape[:2] and not has_magenta(pixels)
    assert MaskSearch(None).find(str(tmp_path / "images_1.jpg")) is None


def test_a_wrong_folder_of_masks_is_refused_with_the_cause(root):
    for folder, cause in [
        ("absent", "no such folder"),
        ("project", "has no mask for any photo .* 0.png.png or 0.png"),
        ("data", "holds the photos"),
    ]:
        with pytest.raises(UsageError, match=cause):
            PhotoChanges.of(root / "data/images").scan({}, str(root / folder))


@pytest.mark.parametrize("photo", ["images/a.jpg", "images/day/a.jpg"])
@pytest.mark.parametrize("mask", ["mask_a.png", "a.gif"])
def test_a_folder_of_masks_that_serves_no_photo_is_named(tmp_path, caplog, photo, mask):
    photos = [str(save(tmp_path / each, MASK)) for each in (photo, "other/images/b.jpg")]
    save(tmp_path / "masks" / mask, MASK)
    used = save(tmp_path / "other/masks/b.bmp", MASK)
    assert [file.path for file in mask_files(None, photos, {})] == [str(used)]
    (message,) = caplog.messages
    assert message.startswith(f"{tmp_path / 'masks'} has no mask for any photo")
    assert "a.jpg.png or a.png" in message


def test_masks_that_look_like_photos_are_not_passed_over_in_silence(tmp_path, caplog):
    photo, _ = (save(tmp_path / name, texture()) for name in ("images/a.jpg", "masks/a.png"))
    assert not mask_files(None, [str(photo)], {})
    assert "give it as --masks" in caplog.text


def test_a_changed_mask_costs_only_its_photo_and_the_masks_outlast_their_files(root, caplog):
    project = shutil.copytree(root / "project", root / "copy")
    save(root / "data/mattes/view_003.png", MASK[:, ::-1])
    added = reconstruct(project)
    assert (added.registered, added.masked) == (4, 4)
    kinds = "photo_quality.triage", "features.extract.rootsift", "matcher.run"
    assert [added.computed[kind] for kind in kinds] == [1, 1, 3]
    prune(project)
    assert len(sql(project, "SELECT id FROM tasks WHERE kind = ?", kinds[0])) == 1

    (root / "data/mattes").rename(root / "away")
    try:
        gone = reconstruct(project)
    finally:
        (root / "away").rename(root / "data/mattes")
    assert (gone.digest, gone.computed["photo_quality.triage"]) == (added.digest, 0)
    assert "going on with the masks that the project knows" in caplog.text


def test_a_working_copy_made_without_its_mask_does_not_stand_for_the_masked_one():
    """So a call whose new masks need an original that is gone is undone."""
    photo = Photo(name="a.png", digest="a", width=4, height=3)
    plain, masked = (
        triage_inputs({"/a.png": Entry(name="a.png", scan_set="", photo=photo, masks=masks)})
        for masks in (None, MaskSources(None, photo.digest, 1))
    )
    assert plain != masked
