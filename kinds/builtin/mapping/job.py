"""`sparse_sfm.run` and `incremental_reconstruction.run`: one item, from all tracks and pairs."""

from collections.abc import Sequence

import msgspec

from slackwater.errors import UsageError
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.mapping.results import MAX_KEPT_PICTURES, Model, Reconstruction
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.kinds.builtin.tracks.results import Tracks
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.vision.cameras.intrinsics import Intrinsics

PICTURE_SIDE = 1600  # patches gain nothing from more, since surfaces are not flat at that scale
PICTURE_BYTES = 2 * MIB
BYTES_PER_PHOTO = MIB  # of tracks, and of the models that are tried
MAX_CORES = 8
LIMIT_S = 24 * 3600.0
FEW_FEATURES = 100
MAX_OFF_CENTRE = 0.2  # of a side; a principal point further out was meant for another size


class Sources(msgspec.Struct, frozen=True):
    photos: dict[str, tuple[str, Photo]]
    """By digest, with the key of each."""
    pairs: list[str]


class MapScene(Job):
    """Wire it with `after=` photos and features, and `each=` verified and tracks."""

    revision = 8

    intrinsics: Intrinsics | None = None

    def plan(self, inputs: Inputs) -> list[Item]:
        features = inputs.results("features", Features | Skipped)
        photos = {
            photo.digest: (key, photo)
            for key, photo in inputs.results("photos", Photo | Skipped).items()
            if isinstance(photo, Photo) and isinstance(features.get(photo.digest), Features)
        }
        if self.intrinsics and self.intrinsics.parameters:
            _check_fit(self.intrinsics, [photo for _, photo in photos.values()])
        sources = Sources(dict(sorted(photos.items())), sorted(inputs.keys("verified")))
        needs = [("tracks", key) for key in inputs.keys("tracks")]
        needs += [("features", digest) for digest in sources.photos]
        needs += [("verified", pair) for pair in sources.pairs]
        pictures = min(len(photos), MAX_KEPT_PICTURES) * PICTURE_BYTES
        return [Item("", sources, needs, pictures + len(photos) * BYTES_PER_PHOTO)]

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=96 * MIB, max_cores=MAX_CORES, item_limit_s=LIMIT_S)

    def identity(self, item: Item) -> object:
        return self.intrinsics, [
            (
                photo.digest,
                photo.camera,
                photo.focal_px,
                photo.working_copy,
                photo.orientation,
                photo.gps,
            )
            for _, photo in item.value.photos.values()
        ]

    def run(self, work: Work) -> Reconstruction:
        from slackwater.kinds.builtin.mapping.conversion import Frames
        from slackwater.kinds.builtin.photos.pixels import load_pixels
        from slackwater.vision.images.decode import Decoded
        from slackwater.vision.mapping.mapper import Mapper
        from slackwater.vision.mapping.pictures import Pictures

        sources, tracks = work.value(Sources), work.input("tracks", "", Tracks)
        features = [work.input("features", digest, Features) for digest in tracks.photos]
        if not tracks.photos:
            return Reconstruction([], {})
        frames = Frames([sources.photos[digest][1] for digest in tracks.photos], features)
        index = {digest: position for position, digest in enumerate(tracks.photos)}
        pairs = []
        for key in sources.pairs:
            if isinstance(verdict := work.input("verified", key, Verified | Rejected), Verified):
                first, second = (index[digest] for digest in photos_of(key))
                pairs.append(frames.pair(first, second, verdict, work.load(verdict.arrays)))

        def decode(photo: int) -> Decoded:
            return load_pixels(
                work, *sources.photos[tracks.photos[photo]], PICTURE_SIDE, colour=True
            )

        observations = work.load(tracks.arrays)
        blank, feature_index = (
            frames.bundle(observations, self.intrinsics),
            observations["feature_index"],
        )
        predecessors = [
            frames.recall(model, work.load(model.arrays), blank, feature_index)
            for model in self._stored_models(work)
        ]
        with Pictures(blank, frames.pixel_sizes, decode, work.contract.cores) as pictures:
            mapper = Mapper(blank, frames.photos, pictures, predecessors, work.seed)
            models = [frames.model(found, feature_index, work) for found in mapper.models(pairs)]
        models.sort(key=lambda model: -len(model.photos))

        placed = {digest for model in models for digest in model.photos}
        overlapping = {photo for pair in pairs for photo in pair[:2]}
        return Reconstruction(
            models,
            {
                digest: _why_left_out(features[position], position in overlapping)
                for digest, position in index.items()
                if digest not in placed
            },
        )

    def _stored_models(self, work: Work) -> list[Model]:
        return []


class ExtendScene(MapScene):
    """Wire it like `MapScene`, with the earlier result of either as `previous` in `after=`.

    That result must come from the same kind of features and the same `intrinsics`.
    """

    def plan(self, inputs: Inputs) -> list[Item]:
        (item,), previous = super().plan(inputs), inputs.keys("previous")
        if previous != [""]:
            raise UsageError("'previous' is no model: pass the task of an earlier reconstruction")
        return [msgspec.structs.replace(item, needs=[*item.needs, ("previous", "")])]

    def _stored_models(self, work: Work) -> list[Model]:
        return work.input("previous", "", Reconstruction).models


def _check_fit(intrinsics: Intrinsics, photos: Sequence[Photo]) -> None:
    _, cx, cy, *_ = intrinsics.parameters
    for photo in photos:
        size = f"{photo.name} has {photo.width} x {photo.height} pixels"
        if (photo.width, photo.height) != (photos[0].width, photos[0].height):
            raise UsageError(
                f"intrinsics fit one size, but {size} and {photos[0].name} has not "
                "(give the model without its parameters, or leave one size out)"
            )
        if max(abs(cx / photo.width - 0.5), abs(cy / photo.height - 0.5)) > MAX_OFF_CENTRE:
            raise UsageError(
                f"intrinsics put the centre at ({cx:g}, {cy:g}), but {size} "
                "(give them in full-size pixels)"
            )


def _why_left_out(features: Features, overlaps: bool) -> str:
    if overlaps:
        return (
            "it overlaps other photos, but too little or from the same spot to be placed "
            "(add photos between them, a step to the side)"
        )
    if features.count < FEW_FEATURES:
        return f"it has only {features.count} features (include more texture, in sharp focus)"
    return "it overlaps no other photo (add photos that lead to it from the others)"
