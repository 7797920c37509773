"""The kinds that every runtime has."""

from slackwater.kinds.builtin.campaign.job import RunCampaign
from slackwater.kinds.builtin.develop.job import Develop, DevelopBatch
from slackwater.kinds.builtin.features.job import (
    ExtractOrb,
    ExtractOrbBatch,
    ExtractRootSift,
    ExtractSift,
)
from slackwater.kinds.builtin.index.job import UpdateIndex
from slackwater.kinds.builtin.mapping.job import ExtendScene, MapScene
from slackwater.kinds.builtin.matching.job import MatchPairs
from slackwater.kinds.builtin.pairs.job import GeneratePairs
from slackwater.kinds.builtin.photos.job import ImportImages
from slackwater.kinds.builtin.tracks.job import BuildTracks
from slackwater.kinds.builtin.triage.job import Triage
from slackwater.kinds.builtin.verification.job import VerifyPairs
from slackwater.kinds.contract import Job, Kind

KIND_OF_JOB: dict[type[Job], Kind] = {
    job: Kind(name, 1, job.rebuild)
    for name, job in (
        ("import.images", ImportImages),
        ("acquisition_campaign.run", RunCampaign),
        ("raw.develop", Develop),
        ("raw.develop.batch", DevelopBatch),
        ("photo_quality.triage", Triage),
        ("features.extract", ExtractOrb),
        ("features.extract.batch", ExtractOrbBatch),
        ("features.extract.sift", ExtractSift),
        ("features.extract.rootsift", ExtractRootSift),
        ("visual_index.update", UpdateIndex),
        ("candidate_pair.generate", GeneratePairs),
        ("matcher.run", MatchPairs),
        ("geometric_verifier.run", VerifyPairs),
        ("track_builder.run", BuildTracks),
        ("sparse_sfm.run", MapScene),
        ("incremental_reconstruction.run", ExtendScene),
    )
}
