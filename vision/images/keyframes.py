"""Choosing a video's sharp, well-spaced frames in one pass.

Corners are tracked from frame to frame (Lucas and Kanade 1981). A span is a run of frames that ends
once its corners have moved by `spacing`, or are lost. The sharpest frame of each span's first half
is chosen. So chosen frames lie 0.5 to 1.5 spacings apart, however the camera's speed varies.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Frame = TypeVar("Frame")


class KeyframeOptions(NamedTuple):
    """How frames are tracked and chosen."""

    spacing: float
    """How far the view moves between chosen frames, as a share of the longest side."""
    tracking_side: int = 640
    """For tracking, frames are reduced until their longest side is at most this."""
    max_corners: int = 200
    moving_quantile: float = 0.8
    """The view's movement is this quantile of the corners' movements, as far ones move less."""
    min_moving_corners: int = 8
    """If this many corners move, the others do not count: they may be a turntable's backdrop."""
    parallax_weight: float = 10
    """The factor by which parallax counts more than a plain shift of the view.

    A subject that the camera circles stays in place, and only its parallax shows the angle: about
    0.1% of the view for each degree. With this weight, one degree counts as a shift of 1%.
    """
    max_round_trip_px: float = 1.0
    """A corner is lost unless tracking it backwards ends this close to where it began."""
    min_tracked_share: float = 0.5
    """A span ends when less than this share of its corners is left."""
    min_relative_sharpness: float = 0.4
    """A span's best frame is dropped if it is less sharp than this share of both its neighbours.

    Those are the best frames of the spans before and after. A jolt loses the corners, so its
    blurred frames form spans of their own, and would otherwise be chosen.
    """
    stride_share_of_span: float = 1 / 4
    """The step to the next frame to examine, as a share of the span's length so far.

    In a long span the view moves slowly, so frames can be skipped. A span's first frames are all
    examined, since a hand's tremor leaves only some of them sharp.
    """
    max_stride: int = 4


class _Candidate(NamedTuple, Generic[Frame]):
    number: int
    frame: Frame
    sharpness: float


class _Span:
    """The corners of one frame, tracked through the frames that follow it."""

    def __init__(self, grey: Pixels, options: KeyframeOptions) -> None:
        self._options = options
        corners = cv2.goodFeaturesToTrack(
            grey, options.max_corners, qualityLevel=0.01, minDistance=12
        )
        self._start = np.asarray([] if corners is None else corners, np.float32).reshape(-1, 2)
        self._current, self._grey = self._start, grey
        self._min_corners = max(options.min_tracked_share * len(self._start), 1)

    def advance(self, grey: Pixels) -> float:
        """Tracks to the next frame. Returns the movement since the span began, or inf if lost.

        The movement is a share of the longest side.
        """
        if not len(self._current) or grey.shape != self._grey.shape:
            return math.inf
        ahead, found = _track(self._grey, grey, self._current)
        back, _ = _track(grey, self._grey, ahead)
        round_trip_px = np.linalg.norm(back - self._current, axis=1)
        kept = found & (round_trip_px < self._options.max_round_trip_px)
        self._start, self._current, self._grey = self._start[kept], ahead[kept], grey
        if len(self._current) < self._min_corners:
            return math.inf
        start, shifts = self._start, self._current - self._start
        moving = np.linalg.norm(shifts, axis=1) > self._options.max_round_trip_px
        if moving.sum() >= self._options.min_moving_corners:
            start, shifts = start[moving], shifts[moving]
        # Parallax is what an affine fit of the shifts leaves unexplained.
        start = np.column_stack([start, np.ones(len(shifts))])
        parallax = shifts - start @ np.linalg.lstsq(start, shifts)[0]
        lengths = np.linalg.norm([shifts, self._options.parallax_weight * parallax], axis=2)
        moved_px = np.quantile(lengths, self._options.moving_quantile, axis=1).max()
        return float(moved_px / max(grey.shape))

    @property
    def is_blank(self) -> bool:
        return not len(self._start)


def choose_frames(
    frames: Iterable[tuple[int, Frame]],
    to_grey: Callable[[Frame], Pixels],
    options: KeyframeOptions,
) -> Iterator[tuple[int, Frame]]:
    """Yields the chosen ones of the numbered frames. `to_grey` is called only on those examined."""
    before = current = None
    for after in itertools.chain(_best_of_each_span(frames, to_grey, options), [None]):
        if current is not None:
            around = [frame.sharpness for frame in (before, after) if frame is not None]
            if current.sharpness >= options.min_relative_sharpness * min(around, default=0):
                yield current.number, current.frame
        before, current = current, after


def _best_of_each_span(
    frames: Iterable[tuple[int, Frame]],
    to_grey: Callable[[Frame], Pixels],
    options: KeyframeOptions,
) -> Iterator[_Candidate[Frame]]:
    span: _Span | None = None
    best: _Candidate[Frame] | None = None
    span_start = next_wanted = 0
    for number, frame in frames:
        if number < next_wanted:
            continue
        grey = _reduced(to_grey(frame), options.tracking_side)
        moved = span.advance(grey) if span else math.inf
        if moved >= options.spacing:
            if best is not None:
                yield best
            span, best, moved, span_start = _Span(grey, options), None, 0.0, number
            if span.is_blank:
                continue
        stride = int((number - span_start) * options.stride_share_of_span)
        next_wanted = number + min(stride, options.max_stride)
        if moved < options.spacing / 2:
            sharpness = cv2.norm(cv2.Laplacian(grey, cv2.CV_16S), cv2.NORM_L2)
            if best is None or sharpness > best.sharpness:
                best = _Candidate(number, frame, sharpness)
    if best is not None:
        yield best


def _reduced(grey: Pixels, max_side: int) -> Pixels:
    # An integer reduction factor takes OpenCV's fast path.
    shrink = 1 / min(math.ceil(max(grey.shape) / max_side), *grey.shape)
    reduced = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return np.asarray(reduced, np.uint8)


def _track(
    source: Pixels, target: Pixels, xy: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool]]:
    moved, status, _ = cv2.calcOpticalFlowPyrLK(source, target, xy, xy.copy())
    return np.asarray(moved, np.float32).reshape(-1, 2), status.ravel() == 1
