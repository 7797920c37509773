"""Selects the tracks for a bundle adjustment: a photo's longest ones are enough for its pose."""

import numpy as np

from slackwater.vision.arrays import Indices, group_starts
from slackwater.vision.mapping.options import TrackSelectionOptions
from slackwater.vision.mapping.reconstruction import Reconstruction

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def select_tracks(
    model: Reconstruction, options: TrackSelectionOptions, photos: Indices | None = None
) -> Indices:
    """Returns the union of the longest tracks of each given photo, or of every photo."""
    if photos is None:
        rows = np.flatnonzero(model.is_inlier)
    else:
        rows = np.concatenate([model.observations_of(photo) for photo in photos])
        rows = rows[model.is_inlier[rows]]
    tracks, photo, longest = model.track[rows], model.photo[rows], options.long_track_views
    length = model.track_length[tracks]
    # Sort by photo, and then longest first. Ties are broken by a pseudo-random number for each
    # track, so that photos tend to choose the same tracks and the union stays small.
    tie_break = (tracks * _GOLDEN_RATIO) % 1
    order = np.argsort(photo * (longest + 1) - np.minimum(length, longest) + tie_break)
    tracks, length, counts = tracks[order], length[order], np.bincount(photo)
    rank_in_photo = np.arange(len(order)) - np.repeat(group_starts(counts)[:-1], counts)
    # Two-view tracks rank last, and are taken only if a photo has too few longer ones.
    is_checked = length >= min(3, model.pose_count)
    quota = np.where(is_checked, options.per_photo, options.two_view_quota)
    chosen = np.zeros(len(model.points), np.bool_)
    chosen[tracks[rank_in_photo < quota]] = True
    return np.flatnonzero(chosen)
