"""What a moving camera shows about its lens and about the offset that disparity has lost.

Whatever those two are, a still point moves between two frames as x' ~ H x + d e, where d is its disparity: a homography
plus parallax. That is fitted once for each pair of frames. A lens K and an offset b fit as well as a rigid move can
reproduce it, with H = K R K⁻¹ + b e (0, 0, 1). As in MegaSaM, a move that cannot tell them apart prefers none.
Positions and focal lengths are in lengths of the picture's longer side, from its centre.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

# Tracks are never taken to be better than this, since their errors are too alike to average out.
MIN_ERROR_PIXELS, MIN_DRIFT = 0.4, 0.01  # the second as a fraction of how far the points moved
INDEPENDENT_POINTS, INDEPENDENT_PAIRS = 20, 3  # how many observations a pair's points, and all pairs, are worth
FIT_ROUNDS, MOVE_ROUNDS = 12, 4
MAD_TO_SIGMA = 1.48
TURNS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1)  # how a rotation changes about each axis


class PairFit(NamedTuple):
    """The matrix [H | e], and the mean squared error of any other, m: |root m|² / (gauge · m)², for m flattened."""

    matrix: np.ndarray  # [3, 4]
    root: np.ndarray  # [12, 12]
    gauge: np.ndarray  # [12]


def fit_pair(before: np.ndarray, disparity: np.ndarray, after: np.ndarray, pixel: float) -> PairFit:
    """From points [N, 2] in two frames. Wrong depth moves a point along its parallax only, so that way counts less."""
    points = np.column_stack((before, np.ones(len(before)), disparity))
    design = np.zeros((len(points), 2, 12))
    design[:, 0, :4], design[:, 1, 4:8], design[:, :, 8:] = points, points, -after[:, :, None] * points[:, None]
    gauge, matrix = np.concatenate((np.zeros(8), points.mean(0))), np.eye(3, 4)
    matrix[:2, 2] = np.median(after - before, axis=0)
    least_error = max(MIN_ERROR_PIXELS * pixel, MIN_DRIFT * np.median(np.linalg.norm(after - before, axis=1)))
    for _ in range(FIT_ROUNDS):
        parallax = matrix[:2, 3] - after * matrix[2, 3] + 1e-9
        along = parallax / np.linalg.norm(parallax, axis=1, keepdims=True)
        rows = np.stack((along, along[:, ::-1] * (-1, 1)), axis=1) @ design / (points @ matrix[2])[:, None, None]
        errors = rows @ matrix.ravel()  # along the parallax, and across it
        sigma = np.maximum(MAD_TO_SIGMA * np.median(np.abs(errors), axis=0), least_error)
        sigma[0] = sigma.max()
        weight = 1 / (1 + np.square(errors / sigma).sum(1) / 4)  # so that moving things drop out
        weighted = (rows * weight[:, None, None] / sigma[:, None]).reshape(-1, 12)
        normal = weighted.T @ weighted / np.square(weight).sum()
        ridge = np.trace(normal) * np.tile([1e-14, 1e-14, 1e-14, 1e-9], 3)  # a flat scene leaves the parallax open
        solution = np.linalg.solve(normal + np.diag(ridge), gauge)
        matrix = (solution / (gauge @ solution)).reshape(3, 4)
    values, vectors = np.linalg.eigh(normal)
    return PairFit(matrix, (vectors * np.sqrt(values.clip(0))).T, gauge)


def _rigid_error(fit: PairFit, focal: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The mean squared error left by the best rigid move, for each focal length [N] with its offset [N]."""
    diagonal = np.column_stack((focal, focal, np.ones(len(focal))))
    through_lens = diagonal[:, :, None] / diagonal[:, None]  # K R K⁻¹, element by element
    roll = np.arctan2(fit.matrix[1, 0] - fit.matrix[0, 1], fit.matrix[0, 0] + fit.matrix[1, 1])
    rotation = np.tile(Rotation.from_rotvec([0, 0, roll]).as_matrix(), (len(focal), 1, 1))
    by_travel, travel = np.zeros((len(focal), 3, 12)), np.zeros((len(focal), 3))
    by_travel[:, range(3), range(2, 12, 4)], by_travel[:, range(3), range(3, 12, 4)] = offset[:, None], 1

    def padded(homographies: np.ndarray) -> np.ndarray:
        return np.concatenate((homographies, 0 * homographies[..., :1]), axis=-1).reshape(len(focal), -1, 12)

    for number in range(MOVE_ROUNDS + 1):  # Gauss-Newton
        matrix = padded(rotation * through_lens) + travel[:, None] @ by_travel
        scale = (matrix @ fit.gauge)[..., None]
        residual = matrix @ fit.root.T / scale
        if number < MOVE_ROUNDS:
            by_move = np.concatenate((padded(TURNS @ rotation[:, None] * through_lens[:, None]), by_travel), axis=1)
            jacobian = (by_move @ fit.root.T - (by_move @ fit.gauge)[..., None] * residual) / scale
            normal = jacobian @ jacobian.transpose(0, 2, 1)
            normal += np.eye(6) * 1e-9 * (normal + 1)
            step = -np.linalg.solve(normal, jacobian @ residual.transpose(0, 2, 1))[..., 0]
            rotation, travel = Rotation.from_rotvec(step[:, :3]).as_matrix() @ rotation, travel + step[:, 3:]
    return np.square(residual).sum((1, 2))


def parallax_evidence(fits: list[PairFit], focals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The log likelihood [focals, offsets] of the pairs. One that no move explains, such as a zoom, says little."""
    focal, offset = (each.ravel() for each in np.meshgrid(focals, offsets, indexing="ij"))
    total = np.zeros(len(focal))
    for fit in fits:
        total += np.log(np.nan_to_num(_rigid_error(fit, focal, offset), nan=1e12) + 0.5)  # exact tracks give 0.5 too
    return (-INDEPENDENT_POINTS / 2 * min(1, INDEPENDENT_PAIRS / max(1, len(fits))) * total).reshape(len(focals), -1)
