"""Converts between stored results and the input and output types of `vision.mapping`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.mapping.captures import folder_of
from slackwater.kinds.builtin.mapping.results import STORED_ARRAYS, Origin, StoredModel
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.tracks.results import Tracks
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.kinds.contract import Work
from slackwater.vision.cameras.intrinsics import Intrinsics
from slackwater.vision.geo.capture import Capture
from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.mapping.inputs import FeatureTracks, PhotoMetadata, RigMembership
from slackwater.vision.mapping.sparse_model import REMOVED_PHOTO, MappedModel
from slackwater.vision.two_view.photo_pair import PhotoPair


def photo_metadata(
    photo: Photo, features: Features, capture: Capture, intrinsics: Intrinsics | None
) -> PhotoMetadata:
    rig = None
    if view := photo.view:
        rig = RigMembership(photo.rig, view.view_from_panorama)
        # Developing has made the view's camera, so the user's lens does not apply to it.
        intrinsics = Intrinsics("SIMPLE_PINHOLE", (view.focal_px, view.width / 2, view.height / 2))
    return PhotoMetadata(
        width=photo.width,
        height=photo.height,
        pixel_size=features.pixel_size,
        camera_key=photo.camera,
        folder=folder_of(photo),
        intrinsics=intrinsics,
        focal_px=photo.focal_px,
        orientation=photo.orientation,
        gps=photo.gps,
        pitch_deg=photo.pitch_deg,
        capture=capture,
        rig=rig,
    )


def load_tracks(work: Work, tracks: Tracks) -> FeatureTracks:
    arrays = work.load(tracks.arrays)
    return FeatureTracks._make(arrays[name] for name in FeatureTracks._fields)


def load_pairs(
    work: Work, keys: Iterable[str], tracks: Tracks, index_of_digest: Mapping[str, int]
) -> Iterator[PhotoPair]:
    """Yields the pairs that verification accepted, as the track builder has revised them."""
    for key in keys:
        pair = tracks.revised.get(key) or work.input("verified", key, Verified | Rejected)
        if isinstance(pair, Verified):
            first, second = (index_of_digest[digest] for digest in photos_of(key))
            arrays = work.load(pair.arrays)
            sample, matrix = arrays["sample"], arrays["matrix"]
            yield PhotoPair(first, second, pair.count, pair.flat, sample, matrix)


def load_model(work: Work, model: StoredModel, index_of_digest: Mapping[str, int]) -> MappedModel:
    arrays, origin = work.load(model.arrays), None
    if model.origin:
        origin = GpsFix(
            model.origin.latitude_deg, model.origin.longitude_deg, model.origin.altitude_m
        )
    return MappedModel(
        photos=np.array([index_of_digest.get(digest, REMOVED_PHOTO) for digest in model.photos]),
        cameras=model.cameras,
        reprojection_px=model.reprojection_px,
        origin=origin,
        uncertainty_deg=model.uncertainty_deg,
        why_gps_unused=model.why_gps_unused,
        **{name: arrays[name] for name in STORED_ARRAYS},
    )


def save_model(work: Work, model: MappedModel, digests: Sequence[str]) -> StoredModel:
    fix = model.origin
    return StoredModel(
        photos=[digests[photo] for photo in model.photos.tolist()],
        cameras=model.cameras,
        point_count=len(model.points),
        reprojection_px=model.reprojection_px,
        arrays=work.save(**{name: getattr(model, name) for name in STORED_ARRAYS}),
        origin=Origin(fix.latitude_deg, fix.longitude_deg, fix.altitude_m) if fix else None,
        uncertainty_deg=model.uncertainty_deg,
        why_gps_unused=model.why_gps_unused,
    )
