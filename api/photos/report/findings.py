"""What the report tells of a run, and whether it does so already. This loads nothing heavy."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from slackwater.kinds.builtin.mapping.results import Model
from slackwater.kinds.builtin.photos.results import Photo
from slackwater.photos.outputs.layout import REPORT_NAME

SIGNATURE = "<!doctype html>\n<!-- Slackwater report"
REVISION = 2  # raise it when the page changes, so that the next run writes it again
_HEAD_BYTES = 512

Thumbnails = Mapping[Photo, bytes | None]


class Shot(NamedTuple):
    """A file or a video's frame, whatever became of it."""

    name: str
    remark: str
    """Why it is suspect, or in no model."""
    photo: Photo | None = None
    model: int | None = None
    path: str = ""
    """Of a photo that did not reach the mapper, for its thumbnail alone."""

    @property
    def is_mapped(self) -> bool:
        """Whether the mapper had it, and so whether it can have links."""
        return self.photo is not None and not self.path

    @property
    def verdict(self) -> str:
        if self.model is None:
            return "not placed" if self.is_mapped else "skipped"
        return "suspect" if self.remark else "good"

    @property
    def style(self) -> str:
        """The verdict's class on the page."""
        return "bad" if self.model is None else "doubt" if self.remark else "good"


class Link(NamedTuple):
    """Two shots, by index, and how many of their matches fit one scene."""

    first: int
    second: int
    matches: int


class Effort(NamedTuple):
    stage: str
    items: int
    seconds: float
    """Summed over the workers."""


class Findings(NamedTuple):
    stamp: str
    """Changes with anything here but the efforts."""
    models: Sequence[Model]
    shots: Sequence[Shot]
    """By name."""
    links: Sequence[Link]
    efforts: Sequence[Effort]
    thumbnails: Thumbnails = {}
    """Those that have been made already."""


def stamp_line(stamp: str) -> str:
    """The start of the page."""
    return f"{SIGNATURE} {REVISION} of {stamp} -->"


def is_reported(project: Path, stamp: str) -> bool:
    try:
        with (project / REPORT_NAME).open("rb") as page:
            return stamp_line(stamp).encode() in page.read(_HEAD_BYTES)
    except OSError:
        return False
