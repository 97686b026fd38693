"""Measures of a triangle mesh: vertices [V, 3] and faces [F, 3]."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor


def face_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """Each is as long as twice its face's area."""
    a, b, c = vertices[faces].unbind(1)
    return torch.linalg.cross(b - a, c - a)


def bulk(vertices: Tensor, faces: Tensor) -> float:
    """The root of the surface area: a size that hardly changes with the pose. About 1.35 m for an adult."""
    return float(face_normals(vertices, faces).norm(dim=1).sum() / 2) ** 0.5


def face_frames(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """Each face's centre [F, 3], and orthonormal axes [F, 3, 3] that turn with it."""
    corners = vertices[faces]
    along = F.normalize(corners[:, 1] - corners[:, 0], dim=1, eps=1e-30)
    normal = F.normalize(face_normals(vertices, faces), dim=1, eps=1e-30)
    return corners.mean(1), torch.stack((along, torch.linalg.cross(normal, along), normal), dim=2)


def welded(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Join vertices that were split at seams: an old one for each new, the new one of each old, and edges [E, 2]."""
    _, firsts, joined = np.unique(vertices.numpy(), axis=0, return_index=True, return_inverse=True)
    joined = joined.reshape(-1)
    pairs = np.sort(joined[torch.stack((faces, faces.roll(1, 1)), dim=2).reshape(-1, 2).numpy()], axis=1)
    codes = np.unique((pairs[:, 0] * len(firsts) + pairs[:, 1])[pairs[:, 0] != pairs[:, 1]])
    return (
        torch.from_numpy(firsts),
        torch.from_numpy(joined),
        torch.from_numpy(np.stack(np.divmod(codes, len(firsts)), 1)),
    )


def diagonal(values: np.ndarray) -> sparse.csr_array:
    """A square matrix with those values on its diagonal. SciPy has its own function for this only from 1.12."""
    return sparse.dia_array((values[None], [0]), shape=(len(values), len(values))).tocsr()


def differences(edges: Tensor, count: int) -> sparse.csr_array:
    """The matrix [E, count] that takes values at vertices to their change along each edge."""
    rows = np.arange(len(edges)).repeat(2)
    return sparse.csr_array((np.tile([-1.0, 1.0], len(edges)), (rows, edges.flatten().numpy())), (len(edges), count))
