"""The pairs that a run has verified, over both of its rounds."""

from collections.abc import Mapping, Sequence

from slackwater.actors.client.task import Task
from slackwater.kinds.builtin.mapping.results import StoredModel
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.tracks.results import Tracks
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.photos.pipeline import MORE_TRACKS, MORE_VERIFIED, TRACKS, VERIFIED


async def count_inliers(tasks: Mapping[str, Task], models: Sequence[StoredModel]) -> dict[str, int]:
    """Each verified pair's number of inliers, by its key.

    The second round's stricter test overrules the first's, unless a model has both photos.
    """
    inliers = await _of_round(tasks, VERIFIED, TRACKS)
    for pair, count in (await _of_round(tasks, MORE_VERIFIED, MORE_TRACKS)).items():
        if count or not is_within_a_model(pair, models):
            inliers[pair] = count
    return {pair: count for pair, count in inliers.items() if count}


def is_within_a_model(pair: str, models: Sequence[StoredModel]) -> bool:
    return any(all(photo in model.photos for photo in photos_of(pair)) for model in models)


async def _of_round(tasks: Mapping[str, Task], verifier: str, builder: str) -> dict[str, int]:
    """The inliers of each pair that a round has judged, as its track builder has revised them."""
    verdicts: dict[str, Verified | Rejected] = {}
    if verifier in tasks:
        verdicts |= await tasks[verifier].result(Verified | Rejected)
    if builder in tasks:
        verdicts |= (await tasks[builder].result(Tracks))[""].revised
    return {pair: one.count if isinstance(one, Verified) else 0 for pair, one in verdicts.items()}
