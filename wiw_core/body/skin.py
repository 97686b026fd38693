"""Colour on a mesh, as a small triangular grid of texels on each face. It needs no texture coordinates."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..render.raster import runs
from .mesh import face_normals

TEXELS = 200_000  # 3 mm apart on an adult, which is finer than the model's pixels on a whole figure


def texel_levels(vertices: Tensor, faces: Tensor) -> Tensor:
    """Into how many parts each face's sides are cut, for about TEXELS in all. Long, thin faces get extra."""
    corners = vertices[faces]
    size = (corners - corners.roll(1, 1)).norm(dim=2).amax(1) * face_normals(vertices, faces).norm(dim=1).sqrt()
    return (2 * TEXELS * size / size.sum()).sqrt().nan_to_num(1).ceil().clamp(min=1).long()


def texels(levels: Tensor) -> tuple[Tensor, Tensor]:
    """Each texel's face [S], and the weights [S, 3] of that face's corners."""
    face, i = runs(levels.int() + 1)
    line, j = runs((levels[face] + 1 - i).int())
    face = face[line].long()
    second, third = i[line] / levels[face], j / levels[face]
    return face, torch.stack((1 - second - third, second, third), dim=1)


def interpolate(values: Tensor, corners: Tensor, weights: Tensor) -> Tensor:
    """`values` [V, C] at points given by their `corners` [P, 3] and those corners' `weights`."""
    total = values.index_select(0, corners[:, 0]) * weights[:, :1]
    for k in (1, 2):
        total.addcmul_(values.index_select(0, corners[:, k]), weights[:, k, None])
    return total


@dataclass(frozen=True, eq=False)
class Skin:
    levels: Tensor  # [F]
    colours: Tensor  # [S, 4], in the order of `texels`: red, green, blue and support

    def to(self, device: torch.device) -> "Skin":
        return Skin(self.levels.to(device), self.colours.to(device))

    def at(self, face: Tensor, weights: Tensor) -> Tensor:
        """[P, 4], linear between the three texels around each point."""
        counts = (self.levels + 1) * (self.levels + 2) // 2
        level, start = self.levels[face], (counts.cumsum(0) - counts)[face]
        x, y = weights[:, 1] * level, weights[:, 2] * level
        i = x.long().minimum(level - 1)
        j = y.long().minimum(level - 1 - i)
        x, y = x - i, y - j
        here = start + i * (2 * level + 3 - i) // 2 + j
        below = here + level + 1 - i
        far = (x + y > 1) & (i + j < level - 1)  # in the cell's other half
        corners = torch.stack((torch.where(far, below + 1, here), below, here + 1), dim=1)
        fractions = (1 - x - y).abs(), torch.where(far, 1 - y, x), torch.where(far, 1 - x, y)
        return interpolate(self.colours, corners, torch.stack(fractions, dim=1))
