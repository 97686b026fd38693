"""Find a subject that the camera follows. Its tracks keep their place in the frame, and so pass for a still world."""

import numpy as np
from torch import Tensor

from ..grid import Size
from .parallax import fit_pair
from .points import MIN_POINTS, Sightings, Tracked, inverse_depth_at, shared

GAPS = (4, 16, 64)  # frames over which motion is measured: the longer ones show a slow camera
FAST_QUANTILE, MIN_SPEED = 0.85, 2.0  # the picture's speed is that of its quicker points, in pixels over a gap
# As fractions of that speed: slower points may be a followed subject, and much slower ones are pinned to the frame.
SLOW, PINNED = 0.35, 0.02
MIN_SUBJECT = 0.2  # of the points; the odometry drops a smaller subject by itself
TOLERANCE, MIN_RIGID = 0.12, 0.6  # this fraction of the quick points must fit one motion, within that of the speed
CELLS = 6  # along each side of the frame; the outermost are its border
# Quick points surround the slow if they are this fraction of the border's, and that much rarer in the middle.
MIN_ON_BORDER, MIN_BORDER_EXCESS = 0.45, 0.25
# The chance that a quick point is farther than a slow one: needed with that surround, and enough without it.
MIN_BEHIND, CLEARLY_BEHIND = 0.4, 0.85
FARTHEST = 0.1  # the fraction of the points that are surely background
# Clouds move behind a tripod's scenery too. They are told by their disparity, their pixels a frame, and the fraction
# of the width that still ground spans below them.
SKY_RANGE, CLOUD_PACE, MIN_HORIZON = 0.05, 0.3, 0.85
MIN_ERROR = 0.15  # pixels, added to the error that the world's own motion leaves. As multiples of that sum:
MIN_LAG = 5.0  # by how much a subject falls behind the world
MAX_JOINT_ERROR = 2.0  # how badly one motion may fit both, and still serve


def on_border(uv: np.ndarray, size: Size) -> np.ndarray:
    return (np.abs(uv / size - 0.5) > 0.5 - 1 / CELLS).any(1)


def _errors(matrix: np.ndarray, uv: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    moved = np.column_stack((uv[0], np.ones(len(disparity)), disparity)) @ matrix.T
    return np.linalg.norm(moved[:, :2] / moved[:, 2:] - uv[1], axis=1)


def _misfit(uv: np.ndarray, disparity: np.ndarray, chosen: np.ndarray, size: Size) -> np.ndarray:
    """Each point's distance in pixels from where the one rigid motion that fits the `chosen` would take it."""
    unit = (uv - np.array(size) / 2) / max(size)
    fit = fit_pair(unit[0, chosen], disparity[chosen], unit[1, chosen], 1 / max(size))
    return np.nan_to_num(_errors(fit.matrix, unit, disparity), nan=1) * max(size)


def surrounds(chosen: np.ndarray, uv: np.ndarray, size: Size) -> bool:
    """Whether the `chosen` points lie round the others. Each part of the picture counts alike, however detailed."""
    cells = (uv / size * CELLS).astype(int) @ (1, CELLS + 1)
    weights, outer = 1 / np.bincount(cells)[cells], on_border(uv, size)
    border, middle = (weights[chosen & part].sum() / max(1, weights[part].sum()) for part in (outer, ~outer))
    return bool(border > MIN_ON_BORDER and border - middle > MIN_BORDER_EXCESS)


def _are_clouds(quick: np.ndarray, uv: np.ndarray, disparity: np.ndarray, size: Size, pace: float) -> bool:
    """Whether the `quick` points at `uv` are as far as anything, and either drift or lie above a still horizon."""
    if np.quantile(disparity[quick], 0.9) > SKY_RANGE:
        return False
    is_above = np.quantile(uv[quick, 1], 0.9) < np.quantile(uv[~quick, 1], 0.25)
    return bool(pace < CLOUD_PACE or (is_above and np.ptp(uv[~quick, 0]) > MIN_HORIZON * size[0]))


def _is_background(quick: np.ndarray, uv: np.ndarray, disparity: np.ndarray, size: Size) -> bool:
    """Whether the `quick` points are the world, and the others a subject. On a tripod it is the other way round."""
    behind = (1 + np.sign(disparity[~quick, None] - disparity[quick]).mean()) / 2
    has_farthest = quick[disparity <= np.quantile(disparity, FARTHEST)].mean() > 0.5
    return bool(behind > MIN_BEHIND if surrounds(quick, uv.mean(0), size) else behind > CLEARLY_BEHIND and has_farthest)


def _subject(
    uv: np.ndarray, depth: Tensor | None, size: Size, slow: np.ndarray, speed: float, gap: int
) -> tuple[np.ndarray, bool] | None:
    """Which tracks [2, N, 2] are on a followed subject, and whether it moves in the world; or None if none is."""
    inverse_depth = np.zeros(len(slow)) if depth is None else inverse_depth_at(depth, uv[0], size)
    known = ~np.isnan(inverse_depth)
    if min((known & slow).sum(), (known & ~slow).sum()) < MIN_POINTS:
        return None
    low, high = np.quantile(inverse_depth[known], (0.02, 0.98))
    disparity = (np.nan_to_num(inverse_depth, nan=low) - low) / (high - low or 1)
    quick, at, depths = ~slow[known], uv[:, known], disparity[known]
    if not _is_background(quick, at, depths, size) or _are_clouds(quick, at[0], depths, size, speed / gap):
        return None
    world, tolerance = known & ~slow, max(1.0, TOLERANCE * speed)
    errors = _misfit(uv, disparity, world, size)
    if (errors[world] < tolerance).mean() < MIN_RIGID:
        return None
    steps = uv[1] - uv[0]
    subject = slow & ((errors > np.linalg.norm(steps - np.median(steps[slow], axis=0), axis=1)) | ~known)
    noise, lag = MIN_ERROR + np.median(errors[world]), np.median(errors[known & slow])
    if high == low:  # with no depth, parallax passes for error, and the far end of a street is slow as well
        return subject, bool(lag > MIN_LAG * noise)
    if np.median(np.linalg.norm(steps[slow], axis=1)) < PINNED * speed and lag > MIN_LAG * noise:
        return subject, True
    # A camera that circles a still thing keeps it in place too, but then one motion explains it and the world.
    together = _misfit(uv, disparity, known, size)
    return subject, bool(max(np.median(together[world]), np.median(together[known & slow])) > MAX_JOINT_ERROR * noise)


def without_followed_subject(clip: Tracked, depth: Tensor | None) -> Tracked:
    """`clip` without the tracks of a subject that the camera follows, as if it had been masked."""
    # For each track, in how many spans the picture moved, it was followed, and it also moved in the world.
    spans, followed, moving = np.zeros((3, clip.id_count))
    for gap in sorted({min(gap, len(clip.tracks) - 1) for gap in GAPS} - {0}):
        for first in sorted({*range(0, len(clip.tracks) - gap, gap), len(clip.tracks) - 1 - gap}):
            ids, uv = shared(clip.tracks[first], clip.tracks[first + gap])
            if len(ids) < 2 * MIN_POINTS:
                continue
            distance = np.linalg.norm(uv[1] - uv[0], axis=1)
            if (speed := np.quantile(distance, FAST_QUANTILE)) < MIN_SPEED:
                continue
            spans[ids] += 1
            slow, frame = distance < SLOW * speed, None if depth is None else depth[first]
            if slow.mean() >= MIN_SUBJECT and (found := _subject(uv, frame, clip.size, slow, speed, gap)):
                followed[ids[slow]] += 1
                moving[ids[found[0]]] += found[1]
    # Something that passes a tripod can look like the world for a moment, so most spans must agree.
    dropped = 2 * moving > spans
    if (2 * followed > spans).sum() < MIN_POINTS:
        return clip
    tracks = [Sightings(each.ids[kept], each.uv[kept]) for each in clip.tracks for kept in [~dropped[each.ids]]]
    return clip._replace(tracks=tracks, follows=True)
