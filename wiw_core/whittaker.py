"""The Whittaker smoother, for camera paths and for what is measured of a body in each frame."""

import numpy as np
from scipy.linalg import solveh_banded


def whittaker(values: np.ndarray, frames: float, order: int = 2, weights: np.ndarray | None = None) -> np.ndarray:
    """The curve [N, C] that stays near `values` while its differences of that `order` stay small. N exceeds `order`.

    Motion with a period of 2π `frames` is halved. Order 2 keeps a steady speed right to the ends, which a blur does
    not. `weights` [N] say how much each frame counts, and the curve bridges frames whose weight is near zero.
    """
    weights = np.ones(len(values)) if weights is None else weights
    stencil = np.diff(np.eye(order + 1), order)[:, 0]
    # The upper bands of DᵀD, where D is the matrix that takes the differences.
    bands = np.zeros((order + 1, len(values)))
    for offset in range(order + 1):
        products = stencil[: order + 1 - offset] * stencil[offset:]
        bands[order - offset, offset:] = np.convolve(np.ones(len(values) - order), products)
    bands *= frames ** (2 * order)
    bands[order] += weights
    return solveh_banded(bands, weights[:, None] * values)
