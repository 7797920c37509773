"""The kinds that every runtime has."""

from slackwater.kinds.campaign.job import RunCampaign
from slackwater.kinds.contract import Job, Kind
from slackwater.kinds.develop.job import Develop, DevelopBatch
from slackwater.kinds.features.job import ExtractOrb, ExtractOrbBatch, ExtractRootSift, ExtractSift
from slackwater.kinds.index.job import UpdateIndex
from slackwater.kinds.mapping.job import ExtendScene, MapScene
from slackwater.kinds.matching.job import MatchPairs
from slackwater.kinds.pairs.job import GeneratePairs
from slackwater.kinds.photos.job import ImportImages
from slackwater.kinds.tracks.job import BuildTracks
from slackwater.kinds.triage.job import Triage
from slackwater.kinds.verification.job import VerifyPairs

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
