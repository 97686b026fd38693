"""Take the jitter out of what is measured in each frame, and keep the motion."""

import itertools
import math

import numpy as np
import torch
from scipy.sparse.linalg import spsolve
from torch import Tensor

from ..scene.scene import Scene
from .mesh import diagonal

LEEWAY = 1.5


def _smoothed(values: np.ndarray, weights: np.ndarray, period: float, order: int) -> np.ndarray:
    """Whittaker's smoother, which bridges gaps, refitted with less weight on frames that stray."""
    change = diagonal(np.ones(len(values)))
    for _ in range(order):
        change = change[1:] - change[:-1]
    stiffness, trust = (period / (2 * math.pi)) ** (2 * order) * (change.T @ change), weights
    for _ in range(3):
        smooth = spsolve((diagonal(trust) + stiffness).tocsc(), trust[:, None] * values).reshape(values.shape)
        miss = np.linalg.norm(smooth - values, axis=1)
        trust = weights / (1 + (miss / (4 * np.median(miss) + 1e-12)) ** 2)
    return smooth


def _without_jitter(values: np.ndarray, weights: np.ndarray, period: float) -> np.ndarray:
    """The smoothest curve that strays no further than the values jitter, so that a real sway is kept."""
    measured = weights > 0.5
    changes = np.diff(values[measured], 3, axis=0)
    jitter = np.median(np.linalg.norm(changes, axis=1)) / math.sqrt(20) if len(changes) else math.inf  # of white noise
    for halving in range(6):
        smooth = _smoothed(values, weights, period / 2 ** (halving / 2), 2)
        if not measured.any() or np.median(np.linalg.norm(smooth - values, axis=1)[measured]) <= LEEWAY * jitter:
            break
    return smooth


def steadied(values: Tensor, scene: Scene, seconds: float, moving: bool = True) -> Tensor:
    """`values` [T, C], with NaN rows where nothing was measured, without swings shorter than about `seconds`.

    Cuts are kept. So, if `moving`, are a steady speed and swings that stand clear of the jitter.
    """
    given, known = values.double().numpy(), values.isfinite().all(1).numpy()
    parts, period = [], seconds * float(scene.playback.frame_rate)
    for start, stop in itertools.pairwise((0, *(cut for cut in scene.breaks if cut < len(values)), len(values))):
        frames = np.arange(start, stop)
        measured = frames[known[frames]] if known[frames].any() else np.flatnonzero(known)
        part = np.column_stack([np.interp(frames, measured, column) for column in given[measured].T])
        if len(frames) > 2:
            weights = known[frames] + 1e-3
            part = _without_jitter(part, weights, period) if moving else _smoothed(part, weights, period, 1)
        parts.append(part)
    return torch.from_numpy(np.concatenate(parts)).float()
