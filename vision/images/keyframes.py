"""Choosing a video's sharp, well-spaced frames in one pass.

Corners are tracked from frame to frame (Lucas and Kanade 1981). A span of frames ends once they
have moved far enough, or are lost, and gives the sharpest frame of its first half. So chosen frames
lie between a half and one and a half spacings apart, however the camera's speed varies.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Frames = Iterable[tuple[int, Callable[[], Pixels]]]
"""Each frame's number, and a function that gives it as (rows, columns, 3) BGR."""

TRACKING_SIDE = 640
MAX_CORNERS = 200
# Much of the view may be a background that stands still.
MOVING_QUANTILE = 0.8
# A subject that the camera circles stays in place, and only its parallax shows the angle: about
# 0.1% of the view for each degree. Weighted so, a degree counts as a shift of 1%.
PARALLAX_WEIGHT = 10
# A corner is lost unless tracking it backwards ends this close to where it began.
MAX_ROUND_TRIP_PX = 1.0
MIN_TRACKED_SHARE = 0.5
# A jolt loses the corners, so its blurred frames form spans of their own. This tells them apart.
MIN_SHARE_OF_NEIGHBOURS_SHARPNESS = 0.4
# A span that has lasted long moves slowly, so each step may be this share of its age. Its first
# frames are all seen, since a hand's tremor leaves only some of them sharp.
STRIDE_SHARE_OF_AGE = 1 / 4
MAX_STRIDE = 4


class _Frame(NamedTuple):
    number: int
    pixels: Pixels
    sharpness: float


class _Span:
    def __init__(self, grey: Pixels) -> None:
        corners = cv2.goodFeaturesToTrack(grey, MAX_CORNERS, qualityLevel=0.01, minDistance=12)
        self._start = np.asarray([] if corners is None else corners, np.float32).reshape(-1, 2)
        self._now, self._grey = self._start, grey
        self._needed = max(MIN_TRACKED_SHARE * len(self._start), 1)

    def advance(self, grey: Pixels) -> float:
        """How far the view has moved since the span began, in longest sides; inf if it is lost."""
        if not len(self._now) or grey.shape != self._grey.shape:
            return math.inf
        ahead, found = _track(self._grey, grey, self._now)
        back, _ = _track(grey, self._grey, ahead)
        held = found & (np.linalg.norm(back - self._now, axis=1) < MAX_ROUND_TRIP_PX)
        self._start, self._now, self._grey = self._start[held], ahead[held], grey
        if len(self._now) < self._needed:
            return math.inf
        shifts = self._now - self._start
        start = np.column_stack([self._start, np.ones(len(shifts))])
        parallax = shifts - start @ np.linalg.lstsq(start, shifts)[0]
        lengths = np.linalg.norm([shifts, PARALLAX_WEIGHT * parallax], axis=2)
        return float(np.quantile(lengths, MOVING_QUANTILE, axis=1).max() / max(grey.shape))

    @property
    def is_blank(self) -> bool:
        return not len(self._start)


def choose_frames(frames: Frames, spacing: float) -> Iterator[tuple[int, Pixels]]:
    """The numbers and pixels of the chosen frames."""
    before = current = None
    for after in itertools.chain(_best_of_each_span(frames, spacing), [None]):
        if current is not None:
            around = [frame.sharpness for frame in (before, after) if frame is not None]
            if current.sharpness >= MIN_SHARE_OF_NEIGHBOURS_SHARPNESS * min(around, default=0):
                yield current.number, current.pixels
        before, current = current, after


def _best_of_each_span(frames: Frames, spacing: float) -> Iterator[_Frame]:
    span: _Span | None = None
    best: _Frame | None = None
    began = due = 0
    for number, convert in frames:
        if number < due:
            continue
        pixels = convert()
        grey = _reduced_grey(pixels)
        moved = span.advance(grey) if span else math.inf
        if moved >= spacing:
            if best is not None:
                yield best
            span, best, moved, began = _Span(grey), None, 0.0, number
            if span.is_blank:
                continue
        due = number + min(int((number - began) * STRIDE_SHARE_OF_AGE), MAX_STRIDE)
        if moved < spacing / 2:
            sharpness = cv2.norm(cv2.Laplacian(grey, cv2.CV_16S), cv2.NORM_L2)
            if best is None or sharpness > best.sharpness:
                best = _Frame(number, pixels, sharpness)
    if best is not None:
        yield best


def _reduced_grey(bgr: Pixels) -> Pixels:
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    # A whole factor takes OpenCV's fast path.
    shrink = 1 / min(math.ceil(max(grey.shape) / TRACKING_SIDE), *grey.shape)
    reduced = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return np.asarray(reduced, np.uint8)


def _track(
    source: Pixels, target: Pixels, xy: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool]]:
    moved, status, _ = cv2.calcOpticalFlowPyrLK(source, target, xy, xy.copy())
    return np.asarray(moved, np.float32).reshape(-1, 2), status.ravel() == 1
