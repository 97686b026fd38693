"""Tell whether depth is the right way round, from its occlusions, its parallax and its layout."""

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..depth.figure_ground import balance, layout_evidence, ranks_among
from ..images import pick
from .calibrate import frame_pairs
from .parallax import fit_pair, parallax_evidence
from .points import MIN_POINTS, Tracked, inverse_depth_at, shared

PAIRS, GAPS = 6, (3, 16)  # a short gap suits quick motion, and a long one slow
NEIGHBOURS, MAX_JOIN = 12, 0.15  # each track is joined to this many others, within this fraction of the longer side
PROFILE = 24  # samples of depth along a join
MIN_STEP = 0.08  # in rank, between two tracks that have an edge between them
MIN_SHARPNESS = 0.6  # the fraction of that step that lies within an eighth of the join
MIN_SLIDE = 2.5  # pixels by which two tracks must move against each other to show which of them an edge follows
WINDOW = np.array([(x, y) for x in (-6, 0, 6) for y in (-6, 0, 6)])  # a track with an edge in its window follows it
# Each cue counts only past the level that it reaches by chance, as when a sensor's depth lags behind its colour.
OCCLUSION_CHANCE, OCCLUSION_WEIGHT, OCCLUSION_DOUBT = 0.15, 8.0, 20
PARALLAX_CHANCE, PARALLAX_WEIGHT, MAX_PARALLAX = 4.0, 0.15, 5.0
FOCALS, OFFSETS = np.geomspace(0.4, 6, 12), np.geomspace(0.004, 5, 10)
CLEAR = 2.5  # log odds


def _past(value: float, chance: float) -> float:
    return float(np.sign(value)) * max(0.0, abs(value) - chance)


class _Ranks:
    """Reads one frame's depth as ranks: the fraction of the frame that is nearer, or NaN where it is unknown."""

    def __init__(self, depth: Tensor, clip: Tracked) -> None:
        self._depth = pick(depth[None], clip.size)[0].float().cpu().contiguous().numpy()
        probe = self._depth[::5, ::5]
        self._order = np.sort(probe[probe > 0])

    def __call__(self, uv: np.ndarray) -> np.ndarray:
        at = (uv - 0.5).astype(np.float32)
        depth = cv2.remap(self._depth, at[..., 0], at[..., 1], cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        return np.where(depth > 0, ranks_among(self._order, depth), np.nan)


def _edge_votes(frames: list[_Ranks], uv: np.ndarray, max_join: float) -> np.ndarray:
    """An edge belongs to the thing in front, and moves with it. So each of the tracks [2, N, 2] in two frames votes 1
    if the edges round it move with their nearer side, and -1 if with their farther.
    """
    windows = np.stack([ranks(at[:, None] + WINDOW) for ranks, at in zip(frames, uv)])
    middle, motion = windows[..., len(WINDOW) // 2], uv[1] - uv[0]
    is_clean = (np.fmax.reduce(windows, -1) - np.fmin.reduce(windows, -1) < MIN_STEP).all(0) & ~np.isnan(middle).any(0)
    uv, middle, motion = uv[0, is_clean], middle[:, is_clean], motion[is_clean]
    if len(uv) <= NEIGHBOURS:
        return np.zeros(0)
    lengths, others = KDTree(uv).query(uv, NEIGHBOURS + 1)
    one, other = np.repeat(np.arange(len(uv)), NEIGHBOURS + 1), others.ravel()
    joined = (np.abs(middle[:, one] - middle[:, other]) > MIN_STEP).all(0) & (lengths.ravel() < max_join)
    joined &= np.linalg.norm(motion[one] - motion[other], axis=1) > MIN_SLIDE
    if not joined.any():
        return np.zeros(0)
    is_nearer = middle[0, one] < middle[0, other]
    near, far = np.where(is_nearer, one, other)[joined], np.where(is_nearer, other, one)[joined]
    line = uv[near, None] + np.linspace(0, 1, PROFILE)[:, None] * (uv[far] - uv[near])[:, None]

    def profile(frame: int, at: np.ndarray) -> np.ndarray:
        """0 at the nearer track's depth, and 1 at the farther's."""
        low, high = middle[frame, near, None], middle[frame, far, None]
        return ((frames[frame](at) - low) / (high - low)).clip(0, 1)

    before, reach = profile(0, line), PROFILE // 8
    has_edge = (np.abs(before[:, reach:] - before[:, :-reach]) > MIN_SHARPNESS).any(1)
    misses = np.stack([np.abs(profile(1, line + motion[side, None]) - before) for side in (near, far)])
    with_near, with_far = np.nan_to_num(misses * ~np.isnan(misses).any(0)).mean(2) * lengths.ravel()[joined]  # pixels
    is_clear = np.abs(with_far - with_near) > np.maximum(MIN_SLIDE / 2, np.minimum(with_near, with_far))
    votes = np.sign(with_far - with_near) * (has_edge & is_clear)
    # The side with fewer tracks votes, so that one wrong track cannot turn all its neighbours.
    return min((np.sign(np.bincount(side, votes)) for side in (near, far)), key=np.count_nonzero)


def _occlusion_evidence(depth: Tensor, clip: Tracked) -> float:
    votes = [np.zeros(0)]
    for pair in sorted({pair for gap in GAPS for pair in frame_pairs(clip.tracks, PAIRS, gap)}):
        uv = shared(*(clip.tracks[each] for each in pair))[1]
        votes.append(_edge_votes([_Ranks(depth[each], clip) for each in pair], uv, MAX_JOIN * max(clip.size)))
    return OCCLUSION_WEIGHT * _past(balance(np.concatenate(votes), OCCLUSION_DOUBT), OCCLUSION_CHANCE)


def _parallax_evidence(depth: Tensor, clip: Tracked) -> float:
    """How much better a rigid move explains the tracks with this depth than with it turned inside out.

    Only perspective tells the two apart, so a long lens that moves sideways says nothing.
    """
    size, samples = np.array(clip.size), []
    for first, second in frame_pairs(clip.tracks, PAIRS, GAPS[-1]):
        uv = shared(clip.tracks[first], clip.tracks[second])[1]
        inverse_depth = inverse_depth_at(depth[first], uv[0], clip.size)
        if (known := inverse_depth > 0).sum() >= 2 * MIN_POINTS:
            samples.append(((uv[:, known] - size / 2) / size.max(), inverse_depth[known]))
    if not samples:
        return 0.0

    def best_fit(values: list[np.ndarray]) -> float:
        low, high = np.quantile(np.concatenate(values), (0.01, 0.99))
        disparities = [(each - low) / (high - low or 1) for each in values]
        fits = [fit_pair(uv[0], each, uv[1], 1 / size.max()) for (uv, _), each in zip(samples, disparities)]
        return float(parallax_evidence(fits, FOCALS, OFFSETS).max())

    given = [inverse_depth for _, inverse_depth in samples]
    inside_out = max(best_fit([-each for each in given]), best_fit([1 / each for each in given]))
    evidence = PARALLAX_WEIGHT * _past(best_fit(given) - inside_out, PARALLAX_CHANCE)
    return float(np.clip(evidence, -MAX_PARALLAX, MAX_PARALLAX))


@torch.inference_mode()
def right_way_round(depth: Tensor, clip: Tracked) -> float:
    """The log odds that near and far are not swapped in `depth` [T, h, w]. Past `CLEAR` there is no doubt."""
    evidence = layout_evidence(depth) + _occlusion_evidence(depth, clip)
    return evidence if abs(evidence) > CLEAR else evidence + _parallax_evidence(depth, clip)
