"""Fit a scale and an offset to each frame's inverse depth, so that tracked points keep their depth from frame to frame.

Points really do come nearer and go away. What is undone is only the change that the picture's motion cannot explain:
any that is quick, and any at all on points that stay in one place.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..whittaker import whittaker

MIN_POINTS = 12  # a fit to fewer says nothing
PATCH_SPACING = 1 / 320  # of the frame's width, between the 3x3 values that are read round a point
MAX_BEND = 0.05  # a point lies on an edge if the values round it miss a plane by this fraction of its inverse depth
SMOOTH_FRAMES = 8.0  # change with a period below 2π times this is flicker
MIN_SPREAD = 0.005  # of inverse depth; points that differ by less show an offset, and no scale
# A camera that comes nearer by some fraction moves a typical point by 0.3 of that fraction of the frame's width.
DEPTH_PER_MOTION = 3.0
ROUNDING = 0.5 / 255  # the jitter that 8 bits alone give to inverse depth
STILL_EXTENT = 1.5 / 640  # of the frame's width: a point that never strays farther stays in one place
MIN_STILL_FRAMES, MIN_STILL_FRACTION = 12, 0.5  # how long it must do so, and how many of a frame's points must
MIN_DRIFT = 0.01  # of inverse depth; less is left alone


class Points(NamedTuple):
    """The tracked points of one frame."""

    ids: np.ndarray  # [P], ascending
    xy: np.ndarray  # [P, 2], in frame widths
    inverse_depth: np.ndarray  # [P], where the clip's nearest is 1

    def subset(self, chosen: np.ndarray) -> "Points":
        return Points(self.ids[chosen], self.xy[chosen], self.inverse_depth[chosen])


class Levels(NamedTuple):
    """Each frame's inverse depth is to be multiplied by its scale, and then have its offset added."""

    scale: np.ndarray  # [T]
    offset: np.ndarray  # [T]

    def applied(self, frames: Sequence[Points]) -> list[Points]:
        return [each._replace(inverse_depth=a * each.inverse_depth + b) for each, a, b in zip(frames, *self)]


class Jitter(NamedTuple):
    """The size of a typical point's second difference in inverse depth."""

    found: float
    explained: float  # by rounding, and by how unevenly the points move in the picture

    @property
    def flicker_fraction(self) -> float:
        return 1 - (self.explained / max(self.found, self.explained)) ** 2


def read_points(depth: np.ndarray, nearest: float, ids: np.ndarray, uv: np.ndarray, size: tuple[int, int]) -> Points:
    """Those of the points at `uv`, in a frame of `size`, that lie on a smooth surface of `depth` [h, w]."""
    if not len(ids):
        return Points(ids, uv, np.zeros(0))
    spacing = max(1.0, PATCH_SPACING * depth.shape[1])
    centres = uv * (depth.shape[1] / size[0], depth.shape[0] / size[1]) - 0.5
    places = centres[:, None] + spacing * np.array(list(itertools.product((-1, 0, 1), repeat=2)))
    across, down = places.astype(np.float32).transpose(2, 0, 1).copy()
    depths = cv2.remap(depth, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    with np.errstate(all="ignore"):
        around = nearest / depths
        mean = around.mean(1)
        smooth = np.abs(around + around[:, ::-1] - 2 * mean[:, None]).max(1) < 2 * MAX_BEND * mean
    return Points(ids[smooth], uv[smooth] / size[0], mean[smooth].astype(float))


def _shared(*frames: Points) -> list[Points]:
    """Each of the frames, with only the points that all of them have."""
    ids = frames[0].ids
    for frame in frames[1:]:
        ids = np.intersect1d(ids, frame.ids, assume_unique=True)
    return [frame.subset(np.searchsorted(frame.ids, ids)) for frame in frames]


def measure_jitter(frames: Sequence[Points]) -> Jitter:
    measures = []
    for three in zip(frames, frames[1:], frames[2:]):
        before, now, after = _shared(*three)
        if len(now.ids) >= MIN_POINTS:
            found = np.abs(before.inverse_depth + after.inverse_depth - 2 * now.inverse_depth)
            uneven = np.linalg.norm(before.xy + after.xy - 2 * now.xy, axis=1) * now.inverse_depth
            measures.append(np.median((found, DEPTH_PER_MOTION * uneven), axis=1))
    typical, explained = np.mean(measures, axis=0) if measures else (0.0, 0.0)
    return Jitter(float(typical), float(explained) + ROUNDING)


def _compare(before: Points, after: Points) -> tuple[float, float, float]:
    """The mean inverse depth of the same points in two frames, and the logarithm of the ratio of its spread.

    A ratio of spreads is the same forwards and backwards. A regression is not, and would shrink the clip as it goes.
    """
    values = np.stack([each.inverse_depth for each in _shared(before, after)])
    if values.shape[1] < MIN_POINTS:
        return 0.0, 0.0, 0.0
    misses = values[1] - values[0] - np.median(values[1] - values[0])
    for _ in range(4):  # points that miss the fit by much more than most are on something that moves
        weights = 1 / (1 + np.square(misses / (3 * np.median(np.abs(misses)) + ROUNDING))) ** 2
        weights /= weights.sum()
        centred = values - (means := values @ weights)[:, None]
        spreads = np.sqrt(np.square(centred) @ weights + MIN_SPREAD**2)
        misses = centred[1] - centred[0] * spreads[1] / spreads[0]
    return means[0], means[1], np.log(spreads[1] / spreads[0])


def _undo(frames: Sequence[Points], quick: float, slow: float) -> Levels:
    """Levels that undo those fractions of the quick and of the slow change. On average they change nothing."""

    def unwanted(steps: np.ndarray) -> np.ndarray:
        total = np.concatenate(([0], steps.cumsum()))
        trend = whittaker(total[:, None], SMOOTH_FRAMES)[:, 0]
        return quick * (total - trend) + slow * (trend - trend.mean())

    before, after, growth = np.array([_compare(*pair) for pair in itertools.pairwise(frames)]).T
    scale = np.exp(-unwanted(growth))
    # Scale about the points' own level, so that the offset has only the change of that level to undo.
    level = np.concatenate((before[:1], (after[:-1] + before[1:]) / 2, after[-1:]))
    offset = (1 - scale) * whittaker(level[:, None], SMOOTH_FRAMES, weights=(level > 0) + 1e-6)[:, 0]
    steps = (scale[1:] * after + offset[1:] - scale[:-1] * before - offset[:-1]) * (after > 0)
    return Levels(scale, offset - unwanted(steps))


def _still_points(frames: Sequence[Points]) -> list[Points]:
    """Each frame with only the points that stay in one place, or with none if the camera moves."""
    ids, xy = np.concatenate([each.ids for each in frames]), np.concatenate([each.xy for each in frames])
    known, first, which, counts = np.unique(ids, return_index=True, return_inverse=True, return_counts=True)
    strays = np.bincount(which, np.linalg.norm(xy - xy[first][which], axis=1) > STILL_EXTENT, len(known)) > 0
    still = known[~strays & (counts >= min(MIN_STILL_FRAMES, len(frames)))]
    chosen = [np.isin(each.ids, still) for each in frames]
    return [each.subset(kept & (kept.sum() >= MIN_STILL_FRACTION * len(kept))) for each, kept in zip(frames, chosen)]


def fit_levels(frames: Sequence[Points], undo_drift: bool) -> Levels:
    """The levels of one shot. They are exactly 1 and 0 if its depth is steady already."""
    levels = Levels(np.ones(len(frames)), np.zeros(len(frames)))
    if len(frames) < 3:
        return levels
    if fraction := measure_jitter(frames).flicker_fraction:
        levels = _undo(frames, quick=fraction, slow=0)
    still = _still_points(frames) if undo_drift else []
    if any(len(each.ids) for each in still):
        drift = _undo(levels.applied(still), quick=1, slow=1)
        if max(np.ptp(drift.offset), np.ptp(drift.scale + drift.offset)) > MIN_DRIFT:
            levels = Levels(drift.scale * levels.scale, drift.scale * levels.offset + drift.offset)
    return levels
