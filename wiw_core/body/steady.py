"""Take the jitter out of what is measured in each frame, and keep the motion."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from ..scene.scene import Scene
from ..whittaker import whittaker

LEEWAY = 1.5  # a curve may miss the values by this many times their jitter; any more, and it has removed real motion
OUTLIER = 4  # a frame that misses the curve by this many times the median miss gets half its weight
GAP_WEIGHT = 1e-3  # of a frame with no measurement, so that a run with none at all can still be solved


def _smoothed(values: np.ndarray, weights: np.ndarray, period: float, order: int) -> np.ndarray:
    """Smooth three times, each time with less weight on the frames that the last curve missed."""
    robust_weights = weights
    for _ in range(3):
        smooth = whittaker(values, period / (2 * math.pi), order, robust_weights)
        residual = np.linalg.norm(smooth - values, axis=1)
        robust_weights = weights / (1 + (residual / (OUTLIER * np.median(residual) + 1e-12)) ** 2)
    return smooth


def _without_jitter(values: np.ndarray, weights: np.ndarray, period: float) -> np.ndarray:
    """The smoothest curve that misses the values by little more than their jitter, so that a real sway is kept."""
    measured = weights > 0.5
    # Third differences hold almost no real motion, and have 20 times the variance of the white noise that they hold.
    changes = np.diff(values[measured], 3, axis=0)
    jitter = np.median(np.linalg.norm(changes, axis=1)) / math.sqrt(20) if len(changes) else math.inf
    for attempt in range(6):
        smooth = _smoothed(values, weights, period / 2 ** (attempt / 2), 2)
        if not measured.any() or np.median(np.linalg.norm(smooth - values, axis=1)[measured]) <= LEEWAY * jitter:
            break
    return smooth


def steadied(values: Tensor, scene: Scene, seconds: float, moving: bool = True) -> Tensor:
    """Remove swings shorter than about `seconds` from `values` [T, C], whose rows are NaN where nothing was measured.

    Nothing is smoothed across a cut. With `moving`, a steady speed and swings larger than the jitter are kept.
    """
    given, known = values.double().numpy(), values.isfinite().all(1).numpy()
    parts, period = [], seconds * float(scene.playback.frame_rate)
    for start, stop in itertools.pairwise((0, *(cut for cut in scene.breaks if cut < len(values)), len(values))):
        frames = np.arange(start, stop)
        measured = frames[known[frames]] if known[frames].any() else np.flatnonzero(known)
        part = np.column_stack([np.interp(frames, measured, column) for column in given[measured].T])
        if len(frames) > 2:
            weights = known[frames] + GAP_WEIGHT
            part = _without_jitter(part, weights, period) if moving else _smoothed(part, weights, period, 1)
        parts.append(part)
    return torch.from_numpy(np.concatenate(parts)).float()
