"""The `candidate_pair.generate` kind: one item, since the choice looks at all photos at once."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import Annotated

from msgspec import Meta

from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.kinds.features.results import Features
from slackwater.kinds.pairs.results import Candidates, pair_key
from slackwater.kinds.photos.results import Photo, Skipped

# Coarse features survive a change of viewpoint best. At 4,096 features, ranking a pair on these
# costs a 64th of matching it.
RANKING_FEATURES = 512
MAX_THREADS = 4  # the work between two searches holds the GIL

BASE_BYTES = 128 * MIB  # numba
BYTES_PER_PHOTO = 256 * 1024  # coarse descriptors, their layout and their signature
BYTES_PER_ORDERED_PAIR = 12  # two tables of scores, and masks


class GeneratePairs(Job):
    """Chooses the pairs to match. Wire it with `after=` photos and features."""

    revision = 1

    all_pairs_up_to: Annotated[int, Meta(ge=2)] = 20
    """Sets of at most this many photos get every pair. The other parameters are for larger ones."""
    top_k: Annotated[int, Meta(ge=1, le=256)] = 10
    """Each photo is paired with this many that it seems to overlap most."""
    neighbours: Annotated[int, Meta(ge=0, le=256)] = 2
    """And with this many that follow it by name, which is how cameras record capture order."""

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        features = inputs.results("features", Features | Skipped)
        usable = {key for key, one in features.items() if isinstance(one, Features) and one.count}
        files = inputs.results("photos", Photo | Skipped).values()
        photos = [one for one in files if isinstance(one, Photo) and one.digest in usable]
        photos.sort(key=_capture_order)
        # Copies of one file count once, under their first name.
        digests = list(dict.fromkeys(photo.digest for photo in photos))
        if len(digests) <= self.all_pairs_up_to:
            yield Item("", sorted(digests))
        else:
            memory = len(digests) * (BYTES_PER_PHOTO + len(digests) * BYTES_PER_ORDERED_PAIR)
            yield Item("", digests, [("features", digest) for digest in digests], memory)

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=BASE_BYTES, max_cores=MAX_THREADS)

    def run(self, work: Work) -> Candidates:
        photos = work.value(list[str])
        is_small = len(photos) <= self.all_pairs_up_to
        pairs = combinations(photos, 2) if is_small else self._likely_pairs(photos, work)
        return Candidates(sorted(pair_key(*pair) for pair in pairs))

    def _likely_pairs(self, photos: list[str], work: Work) -> list[tuple[str, str]]:
        from slackwater.kinds.matching.descriptors import Descriptors
        from slackwater.kinds.pairs.ranking import choose_pairs

        coarse = []
        for photo in photos:
            arrays = work.load(work.input("features", photo, Features).arrays)
            coarse.append(Descriptors(arrays["descriptors"][:RANKING_FEATURES], f"photo {photo}"))
        chosen = choose_pairs(
            coarse, top_k=self.top_k, neighbours=self.neighbours, threads=work.contract.cores
        )
        return [(photos[one], photos[other]) for one, other in chosen]


def _capture_order(photo: Photo) -> tuple[list[str | int], str]:
    """Reads digits as numbers, so that frame9 comes before frame10."""
    parts = re.split(r"([0-9]+)", photo.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], photo.name
