"""Runs the stages from files to photos, as one project that remembers."""

from slackwater.kinds.campaign.job import RunCampaign
from slackwater.kinds.campaign.results import Entry
from slackwater.kinds.develop.job import DevelopBatch
from slackwater.kinds.photos.job import ImportImages
from slackwater.kinds.triage.job import Triage
from tests.kinds.direct import Direct


class Shoot(Direct):
    campaign = None

    def add(self, *paths, **options):
        """Runs a campaign. Returns its entries by name."""
        paths = [str(path) for path in paths]
        after = {"previous": self.campaign} if self.campaign else {}
        known = tuple(self.campaign.stored) if self.campaign else ()
        after["files"] = self.run(ImportImages(paths=paths, known=known))
        self.campaign = self.run(RunCampaign(paths=paths, **options), after=after)
        entries = self.campaign.results(Entry).values()
        assert len({entry.name for entry in entries}) == len(entries)
        return {entry.name: entry for entry in entries}

    def develop(self, job=None):
        return self.run(job or DevelopBatch(), after={"campaign": self.campaign})

    def triage(self, **options):
        after = {"campaign": self.campaign, "developed": self.develop()}
        return self.run(Triage(**options), after=after)
