"""Link target tokens to source tokens by the points that both see."""

import torch
from torch import Tensor

from ..camera.camera import project
from ..camera.poses import transform
from ..grid import TOKEN_PIXELS, Size
from .blocks import NO_LINK

DEPTH_BAND = 1.05  # points this far behind the nearest of their cell still count as seen
MIN_POINTS = 4  # a target token with fewer points gets no link
MIN_CONFIDENCE = 0.15  # a latent gets no links if any of its frames has a smaller fraction of usable points


def cell_of(positions: Tensor, size: Size, cell: int = TOKEN_PIXELS) -> Tensor:
    column, row = (positions / cell).floor().long().unbind(-1)
    return row * (size[0] // cell) + column


def last_seen(points: Tensor, intrinsics: Tensor, size: Size, cell: int) -> Tensor:
    """Each point's position [P, 2] in the last frame that sees it, or NaN, from camera-space points [frames, P, 3]."""
    positions, depth = project(points, intrinsics[:, None]), points[..., 2]
    inside = (depth > 1e-3) & (positions >= 0).all(-1) & (positions < torch.tensor(size)).all(-1)
    cells = cell_of(positions.where(inside[..., None], 0), size, cell)
    front = depth.new_full((len(depth), size[0] * size[1] // cell**2), torch.inf)
    front.scatter_reduce_(1, cells, depth.where(inside, torch.inf), "amin")
    last = torch.full_like(positions[0], torch.nan)
    for seen, position in zip(inside & (depth <= DEPTH_BAND * front.gather(1, cells)), positions):
        last = position.where(seen[:, None], last)
    return last


def _lower_medians(values: Tensor, groups: Tensor, counts: Tensor) -> Tensor:
    """The lower median of `values` [P, C] in each group."""
    by_value = values.argsort(dim=0)
    order = by_value.gather(0, groups[by_value].argsort(dim=0, stable=True))
    middle = (counts.cumsum(0) - counts + (counts - 1) // 2).clamp(0, len(values) - 1)
    return values.gather(0, order)[middle]


def vote(source: Tensor, target: Tensor, weights: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """For each target token: the source token that holds the median of its points, and the weight of those near it.

    `source` and `target` [P, 2] are where each point is seen, or NaN.
    """
    tokens = size[0] * size[1] // TOKEN_PIXELS**2
    both = ~(source + target).isnan().any(1)
    if not both.any():
        return torch.full((tokens,), NO_LINK), torch.zeros(tokens)
    source, groups = source[both], cell_of(target[both], size)
    counts = groups.bincount(minlength=tokens)
    centre = _lower_medians(source, groups, counts)
    offsets = (source - centre[groups]).abs()
    good = (counts >= MIN_POINTS) & (_lower_medians(offsets, groups, counts) <= TOKEN_PIXELS).all(1)
    agreeing = groups.bincount(weights[both] * (offsets <= TOKEN_PIXELS).all(1), minlength=tokens)
    return torch.where(good, cell_of(centre, size), NO_LINK), agreeing.float() * good


def link_latent(
    points: Tensor,
    confidence: Tensor,
    c2w: Tensor,
    intrinsics: tuple[Tensor, Tensor],
    size: Size,
    cell: int = TOKEN_PIXELS,
) -> tuple[Tensor, Tensor]:
    """The authors' links within one latent, as `vote` gives them. They test visibility in cells of a whole token.

    Each frame has `points` [P, 3] in its source camera (NaN if unseen), the fraction of them that are usable,
    the target's pose relative to the source, and the source's and the target's intrinsics.
    """
    if confidence.min() < MIN_CONFIDENCE:
        points = torch.full_like(points, torch.nan)
    source = last_seen(points, intrinsics[0], size, cell)
    target = last_seen(transform(c2w.double().inverse(), points), intrinsics[1], size, cell)
    return vote(source, target, torch.ones(len(source)), size)
