"""Rigid transforms [..., 4, 4]."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

# Takes OpenGL's and glTF's axes (y up, looking down -z) to OpenCV's, and back. It is a half turn about x.
FLIP_YZ = np.diag([1.0, -1, -1, 1])


def flip_poses(c2w: np.ndarray) -> np.ndarray:
    """Poses in the other convention of `FLIP_YZ`, for the camera's axes and the world's alike."""
    return FLIP_YZ @ c2w @ FLIP_YZ


def flip_points(points: np.ndarray) -> np.ndarray:
    """Points [..., 3] in the other convention of `FLIP_YZ`."""
    return points * FLIP_YZ.diagonal()[:3]


def pose(rotation: Tensor, position: Tensor) -> Tensor:
    matrix = torch.eye(4, dtype=rotation.dtype).repeat(*rotation.shape[:-2], 1, 1)
    matrix[..., :3, :3], matrix[..., :3, 3] = rotation, position
    return matrix


def between(first: Tensor, second: Tensor) -> Tensor:
    """first⁻¹ · second in fp64: `second` as seen from `first`."""
    return torch.linalg.inv(first.double()) @ second.double()


def transform(matrix: Tensor, points: Tensor) -> Tensor:
    """Apply [..., 4, 4] to points [..., P, 3]."""
    matrix = matrix.to(points)
    return points @ matrix[..., :3, :3].mT + matrix[..., None, :3, 3]


def from_rotvec(rotvec: Tensor) -> Tensor:
    """Rotation matrices [N, 3, 3] in fp64, from axes scaled by angles in radians [N, 3]."""
    axes = rotvec.double()[:, None].expand(-1, 3, 3)
    return torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3).double().expand_as(axes), axes))


def aimed(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rotation [3, 3] whose z axis points along `z`, and whose y axis is as near to `y` as that allows."""
    x = np.cross(y, z)
    if not x.any():  # the two are parallel, so any direction across them will do
        x = np.cross(z, np.eye(3)[2 - np.abs(z[::-1]).argmin()])
    axes = np.column_stack((x, np.cross(z, x), z))
    return axes / np.linalg.norm(axes, axis=0)


def _rotations(matrix: Tensor) -> Any:
    from scipy.spatial.transform import Rotation  # here, so that the sampler imports without SciPy

    return Rotation.from_matrix(np.array(matrix[..., :3, :3].double().numpy()))


def to_rotvec(matrix: Tensor) -> Tensor:
    return torch.from_numpy(_rotations(matrix).as_rotvec())


def blend(first: Tensor, second: Tensor, fraction: Tensor) -> Tensor:
    """Poses `fraction` [N] of the way from `first` to `second`: a straight line, and the shortest arc."""
    first, second, fraction = first.double(), second.double(), fraction.double()[:, None]
    turn = from_rotvec(to_rotvec(between(first, second)) * fraction)
    return pose(first[..., :3, :3] @ turn, first[..., :3, 3].lerp(second[..., :3, 3], fraction))


def mean_pose(poses: Tensor) -> Tensor:
    rotation = _rotations(poses).mean().as_matrix()
    return pose(torch.from_numpy(rotation), poses[:, :3, 3].double().mean(0))
