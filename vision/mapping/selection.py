"""The tracks that an adjustment needs: a photo's pose rests on its longest few hundred."""

import numpy as np

from slackwater.vision.arrays import Indices, starts_of
from slackwater.vision.mapping.reconstruction import Bundle

# Nothing checks a point of two views along its epipolar line, so those count only for a photo
# that has fewer longer tracks than this.
ENOUGH_LONG_TRACKS = 100
FINAL_TRACKS_PER_PHOTO = 700
LONG = 6  # views; longer tracks cost more than they add, and crowd the middle of the scene
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def strongest_tracks(bundle: Bundle, per_photo: int, photos: Indices | None = None) -> Indices:
    """At least so many for each of these photos, or of all, where it has them."""
    if photos is None:
        rows = np.flatnonzero(bundle.used)
    else:
        rows = np.concatenate([bundle.seen_by(photo) for photo in photos])
        rows = rows[bundle.used[rows]]
    tracks = bundle.track[rows]
    length = bundle.length[tracks]
    # Every photo breaks ties in the same scattered order, so that photos choose the same tracks.
    photo = bundle.photo[rows]
    keys = photo * (LONG + 1) - np.minimum(length, LONG) + (tracks * _GOLDEN_RATIO) % 1
    order = np.argsort(keys)
    tracks, length, counts = tracks[order], length[order], np.bincount(photo)
    rank = np.arange(len(order)) - np.repeat(starts_of(counts)[:-1], counts)
    chosen = np.zeros(len(bundle.points), np.bool_)
    chosen[tracks[rank < np.where(length > 2, per_photo, ENOUGH_LONG_TRACKS)]] = True
    return np.flatnonzero(chosen)
