"""Correspondences (paper eq. 4): for each target token, the source token that shows the same surface."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..camera.camera import Camera, lift, project
from ..camera.poses import between, transform
from ..checks import require_shape
from ..grid import FRAMES_PER_LATENT, LATENT_CHANNELS, TOKEN_PIXELS, Encoder, Size, frames_of
from ..images import pick, pixel_centres
from ..scene.shot import Shot

NO_LINK = -1
POINT_SPACING = 4  # pixels
DEPTH_BAND = 1.05  # points this far behind the nearest of their token still count as seen
FEWEST_POINTS = 4
LEAST_CONFIDENCE = 0.15
SKY_DEPTH = 1e12


@dataclass(frozen=True, eq=False)
class Correspondences:
    latents: Tensor  # [16, G, h, w]: the unwarped source
    links: Tensor  # [G, h / 2, w / 2]: a source token in the same chunk, counted over the whole clip, or NO_LINK
    weights: Tensor  # [G, h / 2, w / 2]: each link's confidence, above 0 and up to 1
    made_for: Camera | None = None  # the working camera of its shot

    def __post_init__(self) -> None:
        require_shape("Links", self.links.shape, ("G", "rows", "columns"))
        count, rows, columns = self.links.shape
        require_shape("Source latents", self.latents.shape, (LATENT_CHANNELS, count, 2 * rows, 2 * columns))
        require_shape("Link weights", self.weights.shape, self.links.shape)

    def within(self, latents: slice) -> tuple[Tensor, Tensor, Tensor]:
        """A chunk's linked tokens, their source tokens (both counted from the chunk's start) and their weights."""
        links = self.links[latents].flatten()
        tokens = links - latents.start * self.links[0].numel()
        queries = ((tokens >= 0) & (tokens < len(links)) & (self.weights[latents].flatten() > 0)).nonzero()[:, 0]
        return queries, tokens[queries], self.weights[latents].flatten()[queries]


def over_clip(links: Tensor) -> Tensor:
    """Links [G, rows, columns] that each count tokens within their own latent, counted over the whole clip."""
    return torch.where(links < 0, NO_LINK, links + torch.arange(len(links))[:, None, None] * links[0].numel())


def _token(positions: Tensor, size: Size) -> Tensor:
    column, row = (positions / TOKEN_PIXELS).floor().long().unbind(-1)
    return row * (size[0] // TOKEN_PIXELS) + column


def _last_seen(points: Tensor, intrinsics: Tensor, size: Size) -> Tensor:
    """Each point's position [P, 2] in the last frame that sees it, or NaN, from camera-space points [frames, P, 3]."""
    positions, depth = project(points, intrinsics[:, None]), points[..., 2]
    inside = (depth > 1e-3) & (positions >= 0).all(-1) & (positions < torch.tensor(size)).all(-1)
    tokens = _token(positions.where(inside[..., None], 0), size)
    front = depth.new_full((len(depth), size[0] * size[1] // TOKEN_PIXELS**2), torch.inf)
    front.scatter_reduce_(1, tokens, depth.where(inside, torch.inf), "amin")
    last = torch.full_like(positions[0], torch.nan)
    for seen, position in zip(inside & (depth <= DEPTH_BAND * front.gather(1, tokens)), positions):
        last = position.where(seen[:, None], last)
    return last


def _lower_medians(values: Tensor, groups: Tensor, counts: Tensor) -> Tensor:
    """The lower median of `values` [P, C] in each group."""
    by_value = values.argsort(dim=0)
    order = by_value.gather(0, groups[by_value].argsort(dim=0, stable=True))
    middle = (counts.cumsum(0) - counts + (counts - 1) // 2).clamp(0, len(values) - 1)
    return values.gather(0, order)[middle]


def link_latent(
    points: Tensor, confidence: Tensor, c2w: Tensor, source_lens: Tensor, target_lens: Tensor, size: Size
) -> Tensor:
    """Links [rows, columns] within one latent.

    Each of its frames has `points` [P, 3] in that frame's source camera (NaN if unseen), the share of them that are
    usable, the target's pose relative to the source, and both lenses.
    """
    links = torch.full((size[1] // TOKEN_PIXELS, size[0] // TOKEN_PIXELS), NO_LINK)
    source = _last_seen(points, source_lens, size)
    target = _last_seen(transform(c2w.double().inverse(), points), target_lens, size)
    both = ~(source + target).isnan().any(1)
    if confidence.min() < LEAST_CONFIDENCE or not both.any():
        return links
    source, groups = source[both], _token(target[both], size)
    counts = groups.bincount(minlength=links.numel())
    centre = _lower_medians(source, groups, counts)
    spread = _lower_medians((source - centre[groups]).abs(), groups, counts)
    good = (counts >= FEWEST_POINTS) & (spread <= TOKEN_PIXELS).all(1)
    return torch.where(good, _token(centre, size), NO_LINK).view_as(links)


def link_shot(shot: Shot, check: Callable[[], None] = lambda: None) -> Tensor:
    """Links for every latent, from a grid of points lifted with each frame's depth."""
    scene, camera = shot.scene, shot.working
    shown = scene.frames_shown(camera)
    source = scene.camera[shown].resized(camera.size)
    grid = (camera.size[0] // POINT_SPACING, camera.size[1] // POINT_SPACING)
    u, v = (centres * POINT_SPACING for centres in pixel_centres(grid))
    links = []
    for latent in range(len(shot.steps)):
        check()
        frames = list(frames_of(latent))
        depth = pick(scene.depth[shown[frames]], grid).float().cpu().clamp(max=SKY_DEPTH)
        lenses = source.intrinsics[frames]
        points = lift(u, v, depth.where(depth > 0, torch.nan), lenses[:, None, None]).flatten(1, 2)
        confidence = (depth > 0).float().mean((1, 2))
        move = between(source.c2w[frames], camera.c2w[frames])
        links.append(link_latent(points, confidence, move, lenses, camera.intrinsics[frames], camera.size))
    return over_clip(torch.stack(links))


def find_correspondences(shot: Shot, encode: Encoder, check: Callable[[], None] = lambda: None) -> Correspondences:
    links = link_shot(shot, check)
    shown = shot.scene.frames_shown(shot.working).split(FRAMES_PER_LATENT)
    latents = encode(shot.scene.colours(frames, shot.working.size) for frames in shown)
    return Correspondences(latents, links, torch.ones(links.shape), shot.working)
