"""Follow corner points through a clip, keeping each one's identity for as long as it can be trusted."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from ..grid import Size

CELLS = 14  # across the longer side. Each gets its own corners, so that a busy subject cannot outvote the rest
PER_CELL = 4  # corners
ROUND_TRIP = 0.6  # pixels by which a point may miss its start when it is followed back
MIN_POINTS = 12  # a pose from fewer cannot be told from chance
MAX_PATCH_DIFFERENCE = 40  # mean grey levels of 255; a patch that changes more has been covered or has left the frame
RETRY_BELOW = 0.6  # if a smaller fraction of the points is followed, the step may be too large for optical flow
MATCH_RATIO = 0.8  # Lowe's test: a feature's best match must be this much closer than its second best
HOMOGRAPHY_PIXELS = 12.0  # RANSAC's tolerance, which is loose because parallax does not fit a homography
CORNER_QUALITY = 0.003  # as a fraction of the strongest corner; it is low so that dull regions get corners too
BORDER = 6  # pixels at the frame's edge in which no corner is started, since it would soon leave
REPLENISH_BELOW = 0.92  # the search for corners is slow, so it waits until only this fraction of the points is left
EDGE_STEP = 0.1  # a larger relative change of inverse depth round a point is the edge of an object
FLOW = {"winSize": (17, 17), "maxLevel": 3, "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.01)}


class Sightings(NamedTuple):
    """The points seen in one frame."""

    ids: np.ndarray  # [P], ascending
    uv: np.ndarray  # [P, 2], with pixel centres at +0.5


class Tracked(NamedTuple):
    tracks: list[Sightings]
    size: Size  # at which they were tracked
    cuts: tuple[int, ...]  # frames that share no points with the one before, and look unlike it too
    follows: bool = False  # the camera moves, and keeps a large subject in its place in the frame

    @property
    def id_count(self) -> int:
        """One more than the highest id."""
        return max(int(each.ids.max(initial=0)) for each in self.tracks) + 1


def shared(first: Sightings, second: Sightings) -> tuple[np.ndarray, np.ndarray]:
    """The ids [N] of the points that both frames see, and their positions [2, N, 2] in each."""
    ids, here, there = np.intersect1d(first.ids, second.ids, assume_unique=True, return_indices=True)
    return ids, np.stack((first.uv[here], second.uv[there]))


def inverse_depth_at(depth: Tensor, uv: np.ndarray, size: Size) -> np.ndarray:
    """Inverse depth at `uv` in a frame of `size`. It is NaN near an edge, where a corner belongs to neither side."""
    height, width = depth.shape
    x, y = torch.from_numpy(uv * (width / size[0], height / size[1])).long().T
    offsets = torch.tensor([-1, 0, 1]) * max(1, round(2 * width / size[0]))
    rows, columns = (y[:, None] + offsets).clamp(0, height - 1), (x[:, None] + offsets).clamp(0, width - 1)
    around = depth.cpu()[rows[:, :, None], columns[:, None]].flatten(1).double()
    around = around.reciprocal().where(around > 0, torch.nan)
    middle = around.nanmedian(1).values
    smooth = (around - middle[:, None]).abs().nan_to_num(0).amax(1) <= EDGE_STEP * middle
    return around[:, 4].where(~around[:, 4].isnan(), middle).where(smooth, torch.nan).numpy()


def follow(before: np.ndarray, after: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where `points` went, and which of them come back when followed the other way."""
    there, found, difference = cv2.calcOpticalFlowPyrLK(before, after, points, None, **FLOW)  # type: ignore[call-overload]
    back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, there, None, **FLOW)  # type: ignore[call-overload]
    good = (found & returned)[:, 0].astype(bool) & (np.linalg.norm(back - points, axis=1) < ROUND_TRIP)
    return there, good & (difference[:, 0] < MAX_PATCH_DIFFERENCE) & (
        (there > 3) & (there < np.array(after.shape[::-1]) - 4)
    ).all(1)


def _rough_alignment(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """A homography from matched features, for a step too large to follow."""
    sift = cv2.SIFT.create(1000, contrastThreshold=0.02)
    (first, first_descriptors), (second, second_descriptors) = (
        sift.detectAndCompute(image, None) for image in (before, after)
    )
    if min(len(first), len(second)) < MIN_POINTS:
        return None
    pairs = cv2.BFMatcher().knnMatch(first_descriptors, second_descriptors, 2)
    matches = [(first[a.queryIdx].pt, second[a.trainIdx].pt) for a, b in pairs if a.distance < MATCH_RATIO * b.distance]
    if len(matches) < MIN_POINTS:
        return None
    uv = np.array(matches, np.float32)
    homography, inliers = cv2.findHomography(uv[:, 0], uv[:, 1], cv2.RANSAC, HOMOGRAPHY_PIXELS)
    return homography if homography is not None and inliers.sum() >= MIN_POINTS else None


def _advance(before: np.ndarray, after: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    there, good = follow(before, after, points)
    if good.mean() < RETRY_BELOW and (homography := _rough_alignment(before, after)) is not None:
        aligned = cv2.warpPerspective(before, homography, after.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        retried, better = follow(aligned, after, cv2.perspectiveTransform(points[None], homography)[0])
        if better.sum() > good.sum():
            return retried, better
    return there, good


def _new_corners(image: np.ndarray, points: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
    cell = max(image.shape) / CELLS
    free = np.zeros(image.shape, np.uint8)
    free[BORDER:-BORDER, BORDER:-BORDER] = 255 if allowed is None else allowed[BORDER:-BORDER, BORDER:-BORDER] * 255
    for x, y in points.astype(int).tolist():
        cv2.circle(free, (x, y), round(cell / 4), (0,), -1)
    found = cv2.goodFeaturesToTrack(image, 0, CORNER_QUALITY, cell / 4, mask=free, blockSize=5)
    if found is None:
        return points[:0]
    # They come strongest first, so each cell keeps its best.
    both = np.concatenate((points, found.reshape(-1, 2)))
    cells = (both // cell).astype(int) @ (1, CELLS + 1)
    order = np.argsort(cells, kind="stable")
    rank = np.empty(len(both), int)
    rank[order] = np.arange(len(both)) - np.searchsorted(cells[order], cells[order])
    return both[len(points) :][rank[len(points) :] < PER_CELL]


def track(images: Iterable[np.ndarray], allowed: Iterable[np.ndarray] | None = None) -> Iterator[Sightings]:
    """Each frame's sightings, from grey 8-bit images. Points outside that frame's `allowed` mask are dropped."""
    ids, points, before, count, replenished = np.zeros(0, int), np.zeros((0, 2), np.float32), None, 0, 0
    masks: Iterable[np.ndarray | None] = itertools.repeat(None) if allowed is None else allowed
    for image, where in zip(images, masks):
        if before is not None and len(points):
            points, good = _advance(before, image, points)
            ids, points = ids[good], points[good]
            if where is not None:
                kept = where[points[:, 1].astype(int), points[:, 0].astype(int)]
                ids, points = ids[kept], points[kept]
        if len(points) <= REPLENISH_BELOW * replenished or len(points) < 4 * MIN_POINTS:
            new = _new_corners(image, points, where)
            ids, points = np.concatenate((ids, count + np.arange(len(new)))), np.concatenate((points, new))
            count, replenished = count + len(new), len(points)
        before = image
        yield Sightings(ids, points.astype(float) + 0.5)
