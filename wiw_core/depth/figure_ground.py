"""What the layout of a depth map says about whether it is the right way round.

Only the order of its depths is used, so turning a map inside out in any way gives the same cues with the other sign.
"""

import cv2
import numpy as np
from torch import Tensor

from ..images import pick

FRAMES, SIDE = 8, 96
# A rank is the fraction of a frame that is nearer. Ranks differ by at least the first of these, and across an edge
# by the second.
SAME_RANK, EDGE_RANK = 0.004, 0.08
DISC = np.array([(y, x) for y in range(-8, 9, 2) for x in range(-8, 9, 2) if y * y + x * x <= 64])
MIN_BEND = 0.1  # by which the nearer side's share of a disc on an outline differs from a half
# Log odds for a cue that is wholly on one side. They follow a logistic fit to crops of real depth.
FLOOR, STANDING, ENCLOSED, CONVEX, ROUND = 1.5, 2.5, 1.2, 1.2, 1.5
BARE_SLOPE = 1.0  # a wall, a floor or a ceiling with nothing in front of it is taken as it is given


def balance(signs: np.ndarray, doubt: float) -> float:
    """The mean of the signs that are not zero or NaN, drawn towards zero as if `doubt` more had cancelled out."""
    return float(np.nansum(signs) / (np.nansum(np.abs(signs)) + doubt))


def ranks_among(ordered: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The fraction of the sorted depths that is nearer than each of `depth`. Equal ones count half."""
    return (ordered.searchsorted(depth, "left") + ordered.searchsorted(depth, "right")) / max(1, 2 * len(ordered))


def _sign(values: np.ndarray, least: float) -> np.ndarray:
    return np.sign(values) * (np.abs(values) > least)


def _outline_bends(ranks: np.ndarray) -> np.ndarray:
    """For each pixel on an edge: 1 if the edge curves round its nearer side, and -1 if round its farther."""
    known, square = np.nan_to_num(ranks, nan=0.5).astype(np.float32), np.ones((3, 3), np.uint8)
    far, near = cv2.dilate(known, square), cv2.erode(known, square)
    rows, columns = np.nonzero(
        (far - near > EDGE_RANK) & ~cv2.dilate(np.isnan(ranks).view(np.uint8), square).view(bool)
    )
    around = known[(rows[:, None] + DISC[:, 0]).clip(0, SIDE - 1), (columns[:, None] + DISC[:, 1]).clip(0, SIDE - 1)]
    return _sign((around > (far + near)[rows, columns, None] / 2).mean(1) - 0.5, MIN_BEND)


def _frame_evidence(depth: np.ndarray) -> float:
    known = depth > 0
    ranks = np.full(depth.shape, np.nan)
    ranks[known] = ranks_among(np.sort(depth[known]), depth[known])
    slopes = [_sign(np.diff(ranks[::4, ::4], axis=axis), SAME_RANK) for axis in (0, 1)]
    if not any((each > 0).any() and (each < 0).any() for each in slopes):
        return BARE_SLOPE

    def beside(reach: int) -> np.ndarray:
        """[2, H, w]: how much farther the picture is at that distance to the left and to the right."""
        return np.stack((ranks[:, : -2 * reach], ranks[:, 2 * reach :])) - ranks[:, reach:-reach]

    floor = _sign(ranks[: -SIDE // 3] - ranks[SIDE // 3 :], SAME_RANK)  # the ground recedes towards the top
    standing = _sign(ranks[:-2] - ranks[2:], EDGE_RANK)  # things have an edge on top, and none where they stand
    enclosed = [np.trunc(_sign(beside(reach), EDGE_RANK).mean(0)).ravel() for reach in (4, 8, 16, 32)]
    round_things = _sign(beside(3).sum(0), SAME_RANK) * (np.abs(beside(3)) < EDGE_RANK).all(0)
    return (
        FLOOR * balance(floor, ranks.size / 8)
        + STANDING * balance(standing, ranks.size / 100)
        + ENCLOSED * balance(np.concatenate(enclosed), ranks.size / 50)
        + CONVEX * balance(_outline_bends(ranks), ranks.size / 200)
        + ROUND * balance(round_things, ranks.size / 16)
    )


def layout_evidence(depth: Tensor) -> float:
    """The log odds that depth [T, h, w] is the right way round, from how scenes are usually laid out."""
    maps = pick(depth[:: -(-len(depth) // FRAMES)], (SIDE, SIDE)).float().cpu().numpy()
    return float(np.mean([_frame_evidence(each) for each in maps]))
