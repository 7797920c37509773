"""The `sparse_sfm.run` kind: one item, from all tracks and verified pairs."""

from collections.abc import Sequence

import msgspec

from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.kinds.features.results import Features
from slackwater.kinds.mapping.results import MAX_KEPT_PICTURES, Reconstruction
from slackwater.kinds.pairs.results import photos_of
from slackwater.kinds.photos.results import Photo, Skipped
from slackwater.kinds.tracks.results import Tracks
from slackwater.kinds.verification.results import Rejected, Verified

PICTURE_SIDE = 1600  # patches gain nothing from more, since surfaces are not flat at that scale
PICTURE_BYTES = 2 * MIB
BYTES_PER_PHOTO = MIB  # of tracks, and of the models that are tried
MAX_CORES = 8
LIMIT_S = 24 * 3600.0
FEW_FEATURES = 100


class Sources(msgspec.Struct, frozen=True):
    photos: dict[str, tuple[str, Photo]]
    """By digest, with the key of each."""
    pairs: list[str]


class MapScene(Job):
    """Wire it with `after=` photos and features, and `each=` verified and tracks."""

    revision = 1

    def plan(self, inputs: Inputs) -> list[Item]:
        features = inputs.results("features", Features | Skipped)
        photos = {
            photo.digest: (key, photo)
            for key, photo in inputs.results("photos", Photo | Skipped).items()
            if isinstance(photo, Photo) and isinstance(features.get(photo.digest), Features)
        }
        sources = Sources(dict(sorted(photos.items())), sorted(inputs.keys("verified")))
        needs = [("tracks", key) for key in inputs.keys("tracks")]
        needs += [("features", digest) for digest in sources.photos]
        needs += [("verified", pair) for pair in sources.pairs]
        return [Item("", sources, needs)]

    def estimate(self, items: Sequence[Item]) -> Estimate:
        photos = len(items[0].value.photos)
        pictures = min(photos, MAX_KEPT_PICTURES) * PICTURE_BYTES
        memory_bytes = 96 * MIB + pictures + photos * BYTES_PER_PHOTO
        return Estimate(memory_bytes=memory_bytes, max_cores=MAX_CORES, item_limit_s=LIMIT_S)

    def identity(self, item: Item) -> object:
        return [
            (photo.digest, photo.camera, photo.focal_px, photo.working_copy)
            for _, photo in item.value.photos.values()
        ]

    def run(self, work: Work) -> Reconstruction:
        from slackwater.kinds.mapping.conversion import Frames
        from slackwater.kinds.mapping.mapper import find_models
        from slackwater.kinds.mapping.pictures import Pictures
        from slackwater.kinds.photos.decode import Decoded
        from slackwater.kinds.photos.pixels import load_pixels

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

        blank = frames.bundle(work.load(tracks.arrays))
        with Pictures(blank, frames.pixel_sizes, decode, work.contract.cores) as pictures:
            found = find_models(blank, pairs, pictures, work.seed)
        models = [frames.model(bundle, pictures.colours, work) for bundle in found]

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


def _why_left_out(features: Features, overlaps: bool) -> str:
    if overlaps:
        return (
            "it overlaps other photos, but too little or from the same spot to be placed "
            "(add photos between them, a step to the side)"
        )
    if features.count < FEW_FEATURES:
        return f"it has only {features.count} features (include more texture, in sharp focus)"
    return "it overlaps no other photo (add photos that lead to it from the others)"
