"""Estimate a clip's rolling shutter, and how far to trust its depth, from its point tracks."""

import dataclasses
import itertools
from dataclasses import dataclass

import numpy as np

from .bundle import Observations, Path, Points, adjust, residuals
from .odometry import Frame
from .points import MIN_POINTS, Sightings

READOUTS = (0.0, 0.4, 0.8)  # the fraction of a frame's time that the shutter takes from top to bottom
# The first value above is kept unless another costs under this fraction of it, less the margin. Without the margin,
# noise would choose in a clip that every value explains well.
CLEARLY_BETTER, COST_MARGIN = 0.88, 0.01
# Each guess is tried on a sample, which keeps calibration quick at any length of clip.
PAIRS, MAX_GAP, POINTS_PER_PAIR = 10, 12, 160
ROBUST_SCALES = (64.0, 16.0, 4.0, 2.0, 1.0, 1.0)  # pixels: wide to catch a large move, then narrow to drop outliers
# A sensor's scale is fixed, and fitting one to each frame would only add drift. Depth counts as a sensor's if its log
# scale changes by less than these between two frames: in a typical pair, and on average with its sign.
MAX_SCALE_NOISE, MAX_SCALE_TREND = 0.015, 0.01
DEPTH_WEIGHT_RANGE = (10, 500)  # so that neither the depth nor the picture is ever ignored


@dataclass(frozen=True)
class Tracks:
    """A clip's sightings in pixels, with the inverse depth at each."""

    sightings: list[Sightings]
    inverse_depth: list[np.ndarray]
    intrinsics: np.ndarray  # [T, 4]
    height: int

    def frame(self, number: int, readout: float) -> Frame:
        """That frame's sightings on the plane z = 1, as if every row had been exposed at the same moment."""
        ids, uv = self.sightings[number]
        if readout:
            uv = uv - readout * (uv[:, 1:] / self.height - 0.5) * self._speed(number)
        return Frame(ids, (uv - self.intrinsics[number, 2:]) / self.intrinsics[number, :2], self.inverse_depth[number])

    def _speed(self, number: int) -> np.ndarray:
        """The picture's motion at each point, in pixels a frame: an affine fit to the steps before and after."""
        ids, uv = self.sightings[number]
        design, fits = np.column_stack((uv, np.ones(len(ids)))), []
        for side in (-1, 1):
            if 0 <= number + side < len(self.sightings):
                other = self.sightings[number + side]
                _, here, there = np.intersect1d(ids, other.ids, assume_unique=True, return_indices=True)
                if len(here) >= MIN_POINTS:
                    steps, kept = side * (other.uv[there] - uv[here]), np.ones(len(here), bool)
                    for _ in range(3):
                        fit = np.linalg.lstsq(design[here][kept], steps[kept], rcond=None)[0]
                        misses = np.linalg.norm(design[here] @ fit - steps, axis=1)
                        kept = misses <= 2 * np.median(misses)
                    fits.append(fit)
        return design @ np.mean(fits, axis=0) if fits else np.zeros_like(uv)


def frame_pairs(sightings: list[Sightings], count: int, max_gap: int) -> list[tuple[int, int]]:
    """Up to `count` frames spread over the clip, each with the latest one that still shares a third of its points."""
    found = []
    for first in np.unique(np.linspace(0, 0.8 * (len(sightings) - 1), count).astype(int)).tolist():
        ids = sightings[first].ids
        enough = max(2 * MIN_POINTS, len(ids) / 3)
        later = range(min(first + max_gap, len(sightings) - 1), first, -1)
        shared = (n for n in later if np.isin(ids, sightings[n].ids, assume_unique=True).sum() >= enough)
        found += [(first, n) for n in itertools.islice(shared, 1)]
    return found


@dataclass(frozen=True)
class Calibration:
    readout: float = 0.0
    depth_weight: float = 25.0  # an error of 1 in log depth costs as much as this many pixels
    scale_varies: bool = True  # the depth's, from frame to frame


def _pair_errors(tracks: Tracks, pairs: list[tuple[int, int]], guess: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """Errors [M, 3] left by the best rigid move between the frames of each pair, and each pair's log scale."""
    parts = []
    for number, pair in enumerate(pairs):
        first, second = (tracks.frame(each, guess.readout) for each in pair)
        _, here, there = np.intersect1d(first.ids, second.ids, assume_unique=True, return_indices=True)
        kept = np.flatnonzero(~np.isnan(first.inverse_depth[here]))[:: 1 + len(here) // POINTS_PER_PAIR]
        here, there = here[kept], there[kept]
        parts.append(
            (
                np.full(len(kept), number),
                first.uv[here],
                first.inverse_depth[here],
                second.uv[there],
                second.inverse_depth[there],
            )
        )
    frame, uv, inverse_depth, later_uv, later_inverse_depth = (np.concatenate(each) for each in zip(*parts))
    rays = np.column_stack((uv, np.ones(len(uv))))
    length = np.linalg.norm(rays, axis=1)
    points, path = Points(np.zeros_like(rays), rays / length[:, None], inverse_depth / length), Path.still(len(pairs))
    seen = Observations(
        frame,
        np.arange(len(frame)),
        later_uv,
        later_inverse_depth,
        tracks.intrinsics[0, 0],
        guess.depth_weight,
    )
    for scale in ROBUST_SCALES:
        adjust(path, points, seen, 0, 1, move_points=False, scale=scale)
    return residuals(path, points, seen)[0], path.log_scale


def calibrate(tracks: Tracks) -> Calibration:
    pairs = frame_pairs(tracks.sightings, PAIRS, MAX_GAP)
    if not pairs or sum(int((~np.isnan(tracks.inverse_depth[first])).sum()) for first, _ in pairs) < 4 * MIN_POINTS:
        return Calibration()
    errors, scales = zip(*(_pair_errors(tracks, pairs, Calibration(readout)) for readout in READOUTS))
    costs = np.array([np.log1p(np.square(each[:, :2]).sum(1)).mean() for each in errors])
    choice = int(costs.argmin()) if costs.min() < CLEARLY_BETTER * costs[0] - COST_MARGIN else 0
    is_steady = np.median(np.abs(scales[choice])) < MAX_SCALE_NOISE and abs(scales[choice].mean()) < MAX_SCALE_TREND
    best, left = Calibration(READOUTS[choice], scale_varies=not is_steady), errors[choice]
    if not len(depth_errors := np.abs(left[left[:, 2] != 0, 2])):
        return best
    # Weigh depth and picture by how well each fits: a sensor's depth counts for far more than a network's.
    weight = best.depth_weight * np.median(np.linalg.norm(left[:, :2], axis=1)) / np.median(depth_errors)
    return dataclasses.replace(best, depth_weight=float(np.clip(weight, *DEPTH_WEIGHT_RANGE)))
