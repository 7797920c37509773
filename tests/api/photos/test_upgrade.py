"""A project after a release that has raised the revisions of the stages that read originals."""

import shutil

import pytest
from PIL import ExifTags, Image, ImageOps

from tests.api.photos import harbour
from tests.api.photos.damage import prune, reconstruct


def put_mirrored(folder, view):
    """Writes a photo that needs developing."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 2
    with Image.open(harbour.source(view)) as image:
        ImageOps.mirror(image).save(folder / harbour.name(view), quality=95, exif=exif)


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    """A function that raises the revisions of developing and triage, here and in the workers."""

    def raise_revisions():
        from slackwater.kinds.builtin.develop.job import Develop
        from slackwater.kinds.builtin.triage.job import Triage

        script = ""
        for job in (Develop, Triage):
            monkeypatch.setattr(job, "revision", job.revision + 1)
            script += f"import {job.__module__} as m; m.{job.__name__}.revision = {job.revision}\n"
        (tmp_path / "sitecustomize.py").write_text(script)
        monkeypatch.syspath_prepend(tmp_path)

    return raise_revisions


def test_stored_images_stand_in_for_originals_that_are_gone(tmp_path, upgrade):
    project, card = tmp_path / "project", harbour.put(tmp_path / "card", range(4))
    Image.new("RGB", harbour.SIZE).save(card / "lens_cap.jpg")
    put_mirrored(card, 2)
    before = reconstruct(project, card, quality="fast", forget=harbour.name(3))
    shutil.rmtree(card)

    upgrade()
    after = reconstruct(project)
    assert after.computed["photo_quality.triage"] == 4
    assert (after.digest, after.skipped) == (before.digest, before.skipped)
    prune(project)
    again = reconstruct(project)
    assert again.digest == before.digest and not any(again.computed.values())
