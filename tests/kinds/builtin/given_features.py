"""Stand-ins for the stages before matching, made from bare descriptors."""

import hashlib

import msgspec
import numpy as np

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.contract import Item, Job


class GivenPhotos(Job):
    digests: dict[str, str | None]
    details: dict[str, dict] = {}

    def plan(self, inputs):
        return [Item(name) for name in self.digests]

    def run(self, work):
        digest = self.digests[work.key]
        fields = {"name": work.key, "digest": digest, "width": 9, "height": 9}
        fields |= self.details.get(work.key, {})
        return msgspec.convert(fields, Photo) if digest else Skipped("no")


class GivenFeatures(Job):
    descriptors: dict[str, tuple[bytes, int] | None]

    def plan(self, inputs):
        return [Item(digest) for digest in self.descriptors]

    def run(self, work):
        if self.descriptors[work.key] is None:
            return Skipped("undecodable")
        data, width = self.descriptors[work.key]
        values = np.frombuffer(data, np.uint8).reshape(-1, width)
        # No feature has the same place in two photos.
        xy = np.full((len(values), 2), int(work.key[:6], 16), np.float32)
        return Features(
            method="orb" if width == 32 else "sift",
            count=len(values),
            width=9,
            height=9,
            pixel_size=1,
            arrays=work.save(descriptors=values, xy=xy),
        )


def digest_of(name):
    return hashlib.sha256(name.encode()).hexdigest()


def given_stages(direct, descriptors_by_name, other_files=None, details=None):
    """None stands for a photo that gave no features. `other_files` maps names to digests,
    and `details` to further fields of their photos."""
    digests = {name: digest_of(name) for name in descriptors_by_name} | (other_files or {})
    descriptors = {
        digest_of(name): None if values is None else (values.tobytes(), values.shape[1])
        for name, values in descriptors_by_name.items()
    }
    return {
        "photos": direct.run(GivenPhotos(digests=digests, details=details or {})),
        "features": direct.run(GivenFeatures(descriptors=descriptors)),
    }
