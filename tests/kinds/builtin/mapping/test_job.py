import numpy as np
import pytest
from PIL import ExifTags, Image

from slackwater.errors import UsageError
from slackwater.kinds.builtin import pixels
from slackwater.kinds.builtin.features.job import ExtractRootSift
from slackwater.kinds.builtin.importing.job import ImportImages
from slackwater.kinds.builtin.index.job import UpdateIndex
from slackwater.kinds.builtin.mapping.job import ExtendScene, MapScene
from slackwater.kinds.builtin.mapping.results import MappingResult
from slackwater.kinds.builtin.matching.job import MatchPairs
from slackwater.kinds.builtin.pairs.job import GeneratePairs
from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.tracks.job import BuildTracks
from slackwater.kinds.builtin.verification.job import VerifyPairs
from slackwater.kinds.contract import Inputs
from slackwater.sim.scene import render_photos
from slackwater.sim.scene.accuracy import pose_errors_deg
from slackwater.sim.scene.camera import centre_of
from slackwater.sim.scene.survey import render_survey
from slackwater.vision.cameras.intrinsics import Intrinsics
from tests.kinds.direct import Direct


class Project(Direct):
    def __init__(self, folder, render, **options):
        super().__init__(folder / "project")
        self.truth = render(folder / "photos", **options)
        self.paths = sorted((folder / "photos").iterdir())
        self.names, self._stages = {}, {}

    def stages(self, views):
        views = tuple(views)
        if views not in self._stages:
            photos = self.run(ImportImages(paths=[str(self.paths[view]) for view in views]))
            self.names |= {photo.digest: photo.name for photo in photos.results(Photo).values()}
            features = self.run(ExtractRootSift(max_features=1000), after={"photos": photos})
            after = {"photos": photos, "features": features}
            each = {"features": features}
            index = self.run(UpdateIndex(), each=each)
            pairs = self.run(GeneratePairs(), after=after, each={"index": index})
            each["matches"] = self.run(MatchPairs(device="cpu"), after={"pairs": pairs}, each=each)
            each = {"verified": self.run(VerifyPairs(), each=each)}
            each["tracks"] = self.run(BuildTracks(), after={"features": features}, each=each)
            self._stages[views] = after, each
        return self._stages[views]

    def map(self, views, job=None, previous=None, cores=1):
        after, each = self.stages(views)
        if previous:
            return self.run(ExtendScene(), after=after | {"previous": previous}, each=each)
        return self.run(job or MapScene(), after=after, each=each, cores=cores)

    def poses(self, task):
        model = task.only(MappingResult).models[0]
        names = [self.names[digest] for digest in model.photos]
        return dict(zip(names, self.load(model.arrays)["camera_from_world"], strict=True))

    def worst_error_deg(self, task):
        poses = self.poses(task)
        return pose_errors_deg(poses, {n: self.truth.camera_from_world[n] for n in poses}).max()


@pytest.fixture(scope="module")
def harbour(tmp_path_factory):
    options = {"count": 6, "size": (480, 360), "distortion": (-0.1, 0), "exif": False}
    return Project(tmp_path_factory.mktemp("harbour"), render_photos, **options)


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("survey"), render_survey, count=24)


def sizes(task):
    return [len(model.photos) for model in task.only(MappingResult).models]


def test_photos_give_the_true_cameras_and_coloured_points(harbour):
    task = harbour.map(range(6))
    (model,) = task.only(MappingResult).models
    assert len(model.photos) == 6 and harbour.worst_error_deg(task) < 0.5
    assert model.cameras[0].parameters[:3] == pytest.approx((504, 240, 180), abs=5)
    assert model.reprojection_px < 0.2 and model.origin is None
    red, _, blue = harbour.load(model.arrays)["colours"].mean(axis=0)
    assert red > blue + 10


def test_cores_change_no_byte(harbour):
    assert harbour.map(range(6)).stored == harbour.map(range(6), cores=2).stored


def test_given_intrinsics_come_back_and_must_fit_the_photos(harbour):
    lens = Intrinsics("RADIAL", (504, 240, 180, -0.1, 0))
    (model,) = harbour.map(range(6), MapScene(intrinsics=lens)).only(MappingResult).models
    assert [camera.parameters for camera in model.cameras] == [lens.parameters]
    with pytest.raises(UsageError, match="full-size pixels"):
        harbour.map(range(6), MapScene(intrinsics=Intrinsics("SIMPLE_PINHOLE", (2000, 960, 720))))


def test_a_selector_must_match_a_photo(harbour):
    with pytest.raises(UsageError, match="@left matches no photo"):
        harbour.map(range(6), MapScene(intrinsics=["RADIAL", "OPENCV@left"]))


def test_added_photos_join_the_model_in_its_coordinate_frame(harbour):
    before = harbour.map(range(4))
    after = harbour.map(range(6), previous=before)
    assert sizes(after) == [6] and harbour.worst_error_deg(after) < 0.5
    for name, pose in harbour.poses(before).items():
        assert harbour.poses(after)[name] == pytest.approx(pose, abs=0.02)


def test_an_extension_reserves_as_much_memory_as_a_new_model(harbour):
    after, each = harbour.stages(range(4))
    stages = {
        name: {key: result.value for key, result in task.stored.items()}
        for name, task in (after | each).items()
    }
    (afresh,) = MapScene().plan(Inputs(stages))
    (extension,) = ExtendScene().plan(Inputs(stages | {"previous": {"": None}}))
    assert extension.memory_bytes == afresh.memory_bytes > 0


def test_removing_photos_decodes_no_image(harbour, monkeypatch):
    before, afresh = harbour.map(range(6)), harbour.map(range(4))
    monkeypatch.setattr(pixels, "load_pixels", None)
    after = harbour.map(range(4), previous=before)
    assert sizes(after) == [4] and harbour.worst_error_deg(after) < 0.5
    kept, found = (task.only(MappingResult).models[0] for task in (after, afresh))
    assert kept.point_count > 0.9 * found.point_count and kept.reprojection_px < 0.2


def test_new_photos_join_separate_models_in_the_coordinate_frame_of_the_larger(survey):
    before = survey.map([0, 1, 2, 12, 13, 21, 22])
    after = survey.map(range(24), previous=before)
    assert sizes(before) == [5, 2] and sizes(after) == [24] and survey.worst_error_deg(after) < 1
    old, new = (task.only(MappingResult).models[0].origin for task in (before, after))
    assert old is not None and new == old
    for name, pose in survey.poses(before).items():
        assert np.abs(survey.poses(after)[name] - pose).max() < 0.5


def test_a_photo_that_overlaps_no_other_is_named(survey):
    result = survey.map([0, 1, 12, 13, 21]).only(MappingResult)
    ((digest, reason),) = result.left_out.items()
    assert survey.names[digest] == "survey_0021.jpg" and "overlaps no other" in reason


def test_gps_that_comes_with_later_photos_places_the_model(tmp_path):
    def render(folder):
        truth = render_survey(folder, count=8)
        for path in sorted(folder.iterdir())[:3]:
            with Image.open(path) as image:
                exif = image.getexif()
                del exif[ExifTags.IFD.GPSInfo]
                image.copy().save(path, quality=95, exif=exif)
        return truth

    project = Project(tmp_path, render)
    before = project.map(range(4))
    after = project.map(range(8), previous=before)
    unplaced, placed = (task.only(MappingResult).models[0] for task in (before, after))
    assert unplaced.origin is None and "only 1 of" in unplaced.why_gps_unused
    assert placed.origin and placed.why_gps_unused is None
    first, *_, last = (centre_of(pose) for _, pose in sorted(project.poses(after).items()))
    assert last - first == pytest.approx([25, 0, 0], abs=3)
