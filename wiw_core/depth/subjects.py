"""What the thickness of the things that stand in front says about a scene's lens and its disparity's offset.

People, animals and most things that stand up show a depth of about a third of their size. Networks exaggerate that, so
the pair that suits the ground can stretch a subject several times over.
Sizes are in lengths of the picture's longer side.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

SAMPLES = 288  # along the longer side
WIDEST = 0.6  # a subject has background on both sides within this width
STANDS_OUT, EDGE_STEP = 0.03, 0.04  # of disparity: in front of that background, and across three samples at an outline
MIN_SIZE = 0.05
CENTRE_SPREAD = 0.3  # things near the middle of the picture count for more
# These were chosen on the tuning set of benchmarks/shape.py, and on clips with depth from networks.
USUAL_THICKNESS, MIN_THICKNESS = 0.38, 0.02  # depth over size
THICKER_SPREAD, THINNER_SPREAD = 0.4, 1.0  # of its logarithm: many things are flat, and few are very deep
INDEPENDENT_SUBJECTS, DEGREES_OF_FREEDOM = 3, 4  # what all subjects are worth together, and of Student's t
FULL_AREA = 0.01  # subjects that cover less of the picture count for less


class Subject(NamedTuple):
    disparity: float
    relief: float  # the range of its disparity, over its size
    weight: float
    uprightness: float  # 1 if it is at least as tall as it is wide. A low, wide thing may be a table, of any depth


def _subjects(disparity: np.ndarray) -> list[Subject]:
    size = tuple((np.array(disparity.shape[::-1]) * SAMPLES / max(disparity.shape)).round().clip(1).astype(int))
    small, square = cv2.resize(disparity, size, interpolation=cv2.INTER_NEAREST), np.ones((3, 3), np.uint8)
    is_known, small = cv2.erode(np.isfinite(small).astype(np.uint8), square) > 0, np.nan_to_num(small)
    in_front = cv2.morphologyEx(small, cv2.MORPH_TOPHAT, np.ones((1, round(WIDEST * SAMPLES) | 1), np.uint8))
    is_outline = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, square) > EDGE_STEP
    inside = ((in_front > STANDS_OUT) & ~is_outline & is_known).astype(np.uint8)
    _, labels, stats, centres = cv2.connectedComponentsWithStats(inside, connectivity=4)
    found = []
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] > (MIN_SIZE * SAMPLES) ** 2) + 1:
        region = labels == label
        rim = (cv2.dilate(region.astype(np.uint8), square) > 0) & ~region
        if is_outline[rim].mean() > 0.5:  # or else it is a bulge in a surface, such as the corner of a wall
            back, middle, front = np.quantile(small[region], (0.1, 0.5, 0.9)).tolist()
            area, off_centre = (region.sum() + rim.sum()) / SAMPLES**2, (centres[label] - np.array(size) / 2) / SAMPLES
            weight = area * np.exp(-0.5 * np.square(off_centre / CENTRE_SPREAD).sum())
            aspect = stats[label, cv2.CC_STAT_HEIGHT] / stats[label, cv2.CC_STAT_WIDTH]
            found.append(Subject(middle, (front - back) / area**0.5, weight, min(1, aspect) ** 2))
    return found


def find_subjects(disparities: Tensor) -> list[Subject]:
    """In maps [n, h, w], which are NaN where unknown. Their weights add up to 1 at most."""
    found = [subject for each in disparities for subject in _subjects(each.numpy())]
    total = max(sum(each.weight for each in found), FULL_AREA * len(disparities))
    return [each._replace(weight=each.weight / total) for each in found]


def thickness_evidence(subjects: Sequence[Subject], focals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The log likelihood [focals, offsets] of their thickness."""
    total = np.zeros((len(focals), len(offsets)))
    for disparity, relief, weight, uprightness in subjects:
        excess = np.log((focals[:, None] * relief / (disparity + offsets) + MIN_THICKNESS) / USUAL_THICKNESS)
        excess /= np.where(excess > 0, THICKER_SPREAD, THINNER_SPREAD)
        total -= weight * uprightness * (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(excess**2 / DEGREES_OF_FREEDOM)
    return INDEPENDENT_SUBJECTS * total
