"""Bundle adjustment: the poses, depth scales and points that best explain tracked points and their depths.

A point is a direction from its anchor frame's position and an inverse depth, so far points and sky are ordinary,
and a camera that only turns is the case in which every inverse depth is zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

PIXEL_SCALE = 1.0  # pixels of error at which a sighting gets half its weight
UNKNOWNS = 7  # of each frame: three of rotation, three of position, and the log scale of its depth
MIN_Z = 1e-3  # of a direction in a camera, so that a point behind it gives a large error and not a division by zero
# Damping keeps the equations solvable where nothing fixes an unknown, such as position when all points are far.
FRAME_DAMPING, MIN_DAMPING, POINT_DAMPING = 1e-6, 1e-9, 1e-2
MAX_LOG_DEPTH_STEP = 0.5  # in one iteration, since the linear model of a point's depth holds only nearby


@dataclass
class Path:
    """Camera-to-world, for some frames."""

    rotation: np.ndarray  # [F, 3, 3]
    position: np.ndarray  # [F, 3]
    log_scale: np.ndarray  # [F]: what each frame's depth must be multiplied by

    @staticmethod
    def still(frames: int) -> "Path":
        return Path(np.tile(np.eye(3), (frames, 1, 1)), np.zeros((frames, 3)), np.zeros(frames))

    def __getitem__(self, frames: slice) -> "Path":
        """A view of those frames, so that adjusting it changes this path too."""
        return Path(self.rotation[frames], self.position[frames], self.log_scale[frames])


@dataclass
class Points:
    origin: np.ndarray  # [P, 3]
    ray: np.ndarray  # [P, 3], unit
    inverse_depth: np.ndarray  # [P]: the point is at origin + ray / inverse depth


@dataclass(frozen=True)
class Observations:
    frame: np.ndarray  # [M]
    point: np.ndarray  # [M]
    uv: np.ndarray  # [M, 2], on the plane z = 1
    inverse_depth: np.ndarray  # [M]: 0 for sky and NaN for unknown
    focal: float
    depth_weight: float  # an error of 1 in log depth costs as much as this many pixels
    scale_varies: bool = True  # if not, no frame's `log_scale` is adjusted


def _cross(vectors: np.ndarray) -> np.ndarray:
    matrix = np.zeros((len(vectors), 3, 3))
    matrix[:, [2, 0, 1], [1, 2, 0]], matrix[:, [1, 2, 0], [2, 0, 1]] = vectors, -vectors
    return matrix


def _normals(rays: np.ndarray) -> np.ndarray:
    """Two unit directions normal to each ray, [P, 3, 2]."""
    first = np.cross(rays, np.eye(3)[np.abs(rays).argmin(1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    return np.stack((first, np.cross(rays, first)), axis=2)


def residuals(path: Path, points: Points, seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Errors [M, 3] in pixels (u, v, depth), and each point's direction [M, 3] in the camera that sees it."""
    inverse_depth = points.inverse_depth[seen.point]
    world = points.ray[seen.point] + inverse_depth[:, None] * (points.origin[seen.point] - path.position[seen.frame])
    local = np.einsum("mji,mj->mi", path.rotation[seen.frame], world)
    local[:, 2] = local[:, 2].clip(MIN_Z)
    with np.errstate(all="ignore"):
        depth = np.log(local[:, 2] / inverse_depth * seen.inverse_depth) - path.log_scale[seen.frame]
    depth = np.nan_to_num(depth, nan=0, posinf=0, neginf=0)
    return np.column_stack(((local[:, :2] / local[:, 2:] - seen.uv) * seen.focal, seen.depth_weight * depth)), local


def _sums(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    return np.stack([np.bincount(groups, column, count) for column in flat.T], axis=1).reshape(count, *values.shape[1:])


def adjust(
    path: Path,
    points: Points,
    seen: Observations,
    fixed: int,
    iterations: int,
    move_points: bool = True,
    scale: float = PIXEL_SCALE,
) -> None:
    """Robust Gauss-Newton, in place. The first `fixed` frames stay where they are."""
    frames, count = len(path.position), len(points.ray)
    has_depth = (seen.inverse_depth > 0) & (points.inverse_depth[seen.point] > 0)
    for _ in range(iterations):
        errors, local = residuals(path, points, seen)
        inverse_depth, to_camera = points.inverse_depth[seen.point], path.rotation[seen.frame].transpose(0, 2, 1)
        weight = 1 / (1 + np.square(errors[:, :2]).sum(1, keepdims=True) / scale**2)
        root = np.sqrt(
            np.column_stack((weight, weight, weight[:, 0] * has_depth / (1 + np.square(errors[:, 2] / scale))))
        )
        # Each d_x is the Jacobian of the weighted errors with respect to x.
        d_local = np.zeros((len(local), 3, 3))
        d_local[:, [0, 1], [0, 1]] = seen.focal / local[:, 2:]
        d_local[:, :2, 2], d_local[:, 2, 2] = (
            -seen.focal * local[:, :2] / local[:, 2:] ** 2,
            seen.depth_weight / local[:, 2],
        )
        d_local *= root[..., None]
        d_world, errors = d_local @ to_camera, errors * root
        d_scale = (root * (0, 0, -seen.depth_weight))[..., None]
        d_position = -inverse_depth[:, None, None] * d_world
        d_frame = np.concatenate((d_local @ _cross(local), d_position, d_scale * seen.scale_varies), axis=2)

        # Sightings are in frame order, so each frame's block is one product.
        ends = np.searchsorted(seen.frame, np.arange(frames + 1))
        blocks, slopes = np.zeros((frames, UNKNOWNS, frames, UNKNOWNS)), np.zeros((frames, UNKNOWNS))
        for frame in range(fixed, frames):
            rows = d_frame[ends[frame] : ends[frame + 1]].reshape(-1, UNKNOWNS)
            blocks[frame, :, frame], slopes[frame] = (
                rows.T @ rows,
                rows.T @ errors[ends[frame] : ends[frame + 1]].ravel(),
            )
        free = (frames - fixed) * UNKNOWNS
        system, gradient = blocks[fixed:, :, fixed:].reshape(free, free), slopes[fixed:].ravel()
        system += np.diag(FRAME_DAMPING * system.diagonal() + MIN_DAMPING)
        if move_points:  # eliminate the points from the equations (the Schur complement)
            across = _normals(points.ray)
            baseline = inverse_depth[:, None] * (points.origin[seen.point] - path.position[seen.frame])
            d_point = np.concatenate((d_world @ across[seen.point], d_world @ baseline[..., None] + d_scale), axis=2)
            inverse = np.linalg.inv(
                _sums(d_point.transpose(0, 2, 1) @ d_point, seen.point, count) + POINT_DAMPING * np.eye(3)
            )
            point_gradient = _sums(np.einsum("mij,mi->mj", d_point, errors), seen.point, count)
            mixed = np.zeros((count, 3, frames, UNKNOWNS))
            mixed[seen.point, :, seen.frame] = d_point.transpose(0, 2, 1) @ d_frame
            coupling = mixed[:, :, fixed:].reshape(count, 3, free)
            solved = (inverse @ coupling).reshape(-1, free)
            system -= coupling.reshape(-1, free).T @ solved
            gradient -= solved.T @ point_gradient.ravel()
        step = -np.linalg.solve(system, gradient)
        if move_points:
            moves = -np.einsum("pij,pj->pi", inverse, point_gradient + coupling @ step)
            points.ray += np.einsum("pij,pj->pi", across, moves[:, :2])
            points.ray /= np.linalg.norm(points.ray, axis=1, keepdims=True)
            points.inverse_depth *= np.exp(moves[:, 2].clip(-MAX_LOG_DEPTH_STEP, MAX_LOG_DEPTH_STEP))
        step = step.reshape(-1, UNKNOWNS)
        path.rotation[fixed:] = path.rotation[fixed:] @ Rotation.from_rotvec(step[:, :3]).as_matrix()
        path.position[fixed:] += step[:, 3:6]
        path.log_scale[fixed:] += step[:, 6]
