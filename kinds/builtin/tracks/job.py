"""The track builder's job: one item, for all photos and pairs."""

import msgspec

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.tracks.results import StillFeatures, Tracks
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work

# Memory for one photo's keypoints, matches and union-find nodes, with a few thousand features.
# Half of it is needed only where something stands still in the frame.
BYTES_PER_PHOTO = MIB


class _TrackInputs(msgspec.Struct, frozen=True, omit_defaults=True):
    photos: list[str]
    pairs: list[str]
    rigs: list[str] = []
    """For each photo, a key that only the views of one panorama share. Empty without panoramas."""


class BuildTracks(Job):
    """Chains matches into tracks, leaving out what stands still in the frame and is not the scene.

    It needs `features` in `after=`, and `verified` in `each=`. With `photos` in `after=` too, it
    knows which are the views of one panorama.
    """

    revision = 2

    def plan(self, inputs: Inputs) -> list[Item]:
        features = inputs.results("features", Features | Skipped)
        photos = sorted(key for key, found in features.items() if isinstance(found, Features))
        pairs = sorted(inputs.keys("verified"))
        needs = [("features", photo) for photo in photos] + [("verified", pair) for pair in pairs]
        sources = _TrackInputs(photos, pairs, _rigs(inputs, photos))
        return [Item("", sources, needs, len(photos) * BYTES_PER_PHOTO)]

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=32 * MIB)

    def run(self, work: Work) -> Tracks:
        from slackwater.vision.matching.tracks import MatchedPair, build_tracks

        sources = work.value(_TrackInputs)
        index_of = {photo: index for index, photo in enumerate(sources.photos)}
        # Copies, since a memory-mapped array would keep one file open for each photo.
        positions = [
            work.load(work.input("features", photo, Features).arrays)["xy"].copy()
            for photo in sources.photos
        ]
        verdicts = {key: work.input("verified", key, Verified | Rejected) for key in sources.pairs}
        still: dict[str, StillFeatures] = {}
        revised: dict[str, Verified | Rejected] = {}
        accepted = _accepted(verdicts)
        # Still matches are foreign only if something else has moved in their pair or their rigs.
        if any(one.still_count and (sources.rigs or not one.unmoved) for one in accepted.values()):
            from slackwater.kinds.builtin.tracks.still_content import separate_still_content

            still, revised = separate_still_content(work, sources.photos, sources.rigs, accepted)

        matched = []
        for pair, verdict in _accepted(verdicts | revised).items():
            first, second = (index_of[photo] for photo in photos_of(pair))
            matched.append(MatchedPair(first, second, work.load(verdict.arrays)["indices"].copy()))
        tracks = build_tracks(positions, matched)
        return Tracks(
            photos=sources.photos,
            count=len(tracks.starts) - 1,
            arrays=work.save(**tracks._asdict()),
            still=still,
            revised=revised,
        )


def _rigs(inputs: Inputs, digests: list[str]) -> list[str]:
    triaged = inputs.results("photos", Photo | Skipped).values() if "photos" in inputs else ()
    rig_of = {one.digest: one.rig for one in triaged if isinstance(one, Photo) and one.rig}
    return [rig_of.get(digest, digest) for digest in digests] if rig_of else []


def _accepted(verdicts: dict[str, Verified | Rejected]) -> dict[str, Verified]:
    return {pair: verdict for pair, verdict in verdicts.items() if isinstance(verdict, Verified)}
