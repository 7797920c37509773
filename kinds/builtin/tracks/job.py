"""`track_builder.run`: chains verified matches into tracks across all photos."""

import msgspec

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.photos.results import Skipped
from slackwater.kinds.builtin.tracks.results import Tracks
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work

# One photo's positions, matches and union-find forest, at some thousands of features.
BYTES_PER_PHOTO = MIB // 2


class Sources(msgspec.Struct, frozen=True):
    photos: list[str]
    pairs: list[str]


class BuildTracks(Job):
    """One item, from all of `features` and `verified`."""

    revision = 1

    def plan(self, inputs: Inputs) -> list[Item]:
        features = inputs.results("features", Features | Skipped)
        photos = sorted(key for key, found in features.items() if isinstance(found, Features))
        pairs = sorted(inputs.keys("verified"))
        needs = [("features", photo) for photo in photos] + [("verified", pair) for pair in pairs]
        return [Item("", Sources(photos, pairs), needs, len(photos) * BYTES_PER_PHOTO)]

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=32 * MIB)

    def run(self, work: Work) -> Tracks:
        from slackwater.vision.matching.tracks import Link, chain

        sources = work.value(Sources)
        index_of = {photo: index for index, photo in enumerate(sources.photos)}
        # Copies, so that no photo's file stays mapped.
        positions = [
            work.load(work.input("features", photo, Features).arrays)["xy"].copy()
            for photo in sources.photos
        ]
        links = []
        for pair in sources.pairs:
            verdict = work.input("verified", pair, Verified | Rejected)
            if isinstance(verdict, Verified):
                first, second = (index_of[photo] for photo in photos_of(pair))
                links.append(Link(first, second, work.load(verdict.arrays)["indices"].copy()))
        chains = chain(positions, links)
        arrays = work.save(**chains._asdict())
        return Tracks(photos=sources.photos, count=len(chains.starts) - 1, arrays=arrays)
