"""Choose the generated latents that each chunk reads again (paper 3.4). The path is known, so this is done ahead."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera.camera import Camera, lift
from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..grid import CHUNK, FRAMES_PER_LATENT
from ..images import erode, pixel_centres, within_area
from ..progress import SILENT, Progress
from ..render.warp import warp
from ..scene.scene import Scene
from ..scene.shot import Shot
from ..scene.subject import typical_depth
from .blocks import OWN, Latent

PROBE_PIXELS = 48 * 27
POINT_STRIDE = 2  # every second pixel of the probe, each way, is tested for coverage
# Multiples of the median inverse depth, cycled over unknown pixels, because what is invented may be at any distance.
PROXY_FACTORS = torch.tensor([2.5, 1, 0.4, 0])
OCCLUSION_RATIO = 1.1  # a surface this many times nearer hides a point
KNOWN_WEIGHT = 0.25  # the weight of a point that the source or the window already shows; any other has 1
# Evicted latents are read only if this fraction of the points is lost, which is 4% of the view at one proxy depth.
MIN_EVICTED_FRACTION = 0.01
MIN_GAIN = 0.002  # one more latent is read only if it covers this fraction of the view's total weight
# Another take's latent counts double at the same moment, and that bonus decays over this many latents.
NEARBY_LATENTS = 2.0
LOST_RATIO = 2  # a point is lost if an evicted latent sees it this many times better than the window does


class Visibility(NamedTuple):
    """What one camera for each latent sees of the scene."""

    camera: Camera
    inverse_depth: Tensor  # [latents, h, w], NaN where the model must invent


def _joined(sights: Sequence[Visibility]) -> Visibility:
    c2w, intrinsics, time = (
        torch.cat([getattr(each.camera, name) for each in sights]) for name in ("c2w", "intrinsics", "time")
    )
    return Visibility(
        Camera(c2w, intrinsics, sights[0].camera.size, time), torch.cat([each.inverse_depth for each in sights])
    )


def _visibility(scene: Scene, path: Camera, device: torch.device | None, progress: Progress) -> Visibility:
    camera = path[::FRAMES_PER_LATENT].resized(within_area(path.size, PROBE_PIXELS))
    camera = dataclasses.replace(camera, time=camera.time.round().clamp(0, len(scene) - 1))
    maps = []
    for picture in warp(scene, camera, False, device).pictures():
        progress.check()
        maps.append(torch.where(picture.support > 0, 1 / picture.depth, torch.nan).cpu())
    return Visibility(camera, torch.cat(maps))


def coverage(target: Visibility, latent: int, others: Camera, blockers: Tensor, proxy: float) -> Tensor:
    """[others, points]: how well each camera sees each point of one target view, from 0 to 1.

    A point counts if it is in the frame and not behind `blockers`, and more the closer the two lines of sight are.
    Where the target has no surface, the point is put at a multiple of `proxy` inverse depth, and nothing hides it.
    """
    camera = target.camera[[latent]]
    x, y = (centres[::POINT_STRIDE] for centres in pixel_centres(camera.size))
    known = target.inverse_depth[latent, ::POINT_STRIDE, ::POINT_STRIDE]
    turns = (torch.arange(len(y))[:, None] + torch.arange(len(x))) % len(PROXY_FACTORS)
    inverse_depth = known.where(~known.isnan(), proxy * PROXY_FACTORS[turns])
    u, v, scale = transfer(transfer_matrix(camera, others, known.device)[..., None, None], x, y, inverse_depth)
    index, inside = pixel_index(u, v, scale, others.size)
    hidden = blockers.flatten(1).gather(1, index.flatten(1)).view_as(u) > known * scale * OCCLUSION_RATIO
    rays = lift(x, y, torch.ones(()), camera.intrinsics[0]) @ camera.c2w[0, :3, :3].T
    theirs = rays + (camera.c2w[0, :3, 3] - others.c2w[:, :3, 3])[:, None, None] * inverse_depth[..., None]
    agreement = F.cosine_similarity(rays, theirs, dim=-1).clamp(min=0)
    return (agreement * (inside & ~hidden)).flatten(1)


def diverse_best(scores: Tensor, weights: Tensor, count: int) -> list[int]:
    """Up to `count` rows of `scores` [candidates, points], each adding the most to what those before it cover."""
    chosen: list[int] = []
    covered = torch.zeros_like(weights)
    while len(chosen) < min(count, len(scores)):
        gain, best = ((scores - covered).clamp_(min=0) @ weights).max(0)
        if gain < MIN_GAIN * weights.sum():
            break
        chosen.append(int(best))
        covered = covered.maximum(scores[best])
    return chosen


def plan_retrieval(
    shot: Shot,
    in_window: Callable[[int], Sequence[int]],
    takes: Sequence[Camera],
    count: int,
    device: torch.device | None = None,
    progress: Progress = SILENT,
) -> list[list[Latent]]:
    """For each chunk, at most `count` latents. `in_window` gives those that the chunk at a latent sees anyway."""
    own, *others = (_visibility(shot.scene, path, device, progress) for path in (shot.working, *takes))
    everything, proxy = _joined([own, *others]), 1 / typical_depth(shot.scene)
    # Each pixel takes the farthest depth near it, so that a slope does not hide itself.
    blockers = erode(everything.inverse_depth.nan_to_num(0), 1)
    latents = [Latent(run, n) for run, each in enumerate((own, *others), OWN) for n in range(len(each.camera))]
    shared = list(range(len(own.camera), len(latents)))
    sides = torch.bucketize(everything.camera.time, torch.tensor(shot.scene.breaks), right=True)  # counts the cuts
    plan: list[list[Latent]] = []
    for start in progress.track(range(0, len(own.camera), CHUNK)):
        window = list(in_window(start))
        rows = [*window, *sorted(set(range(start)) - set(window)), *shared]
        if len(rows) == len(window):
            plan.append([])
            continue
        numbers, parts = torch.tensor([latents[row].number for row in rows]), []
        cameras, in_the_way = everything.camera[rows], blockers[rows]
        for latent in range(start, start + CHUNK):
            seen = coverage(own, latent, cameras, in_the_way, proxy)
            seen *= (sides[rows] == sides[latent])[:, None]
            seen[start:] *= 1 + (-(numbers[start:, None] - latent).abs() / NEARBY_LATENTS).exp()
            parts.append(seen)
        scores = torch.cat(parts, dim=1)
        held = F.pad(scores[: len(window)], (0, 0, 0, 1)).amax(0)
        evicted = F.pad(scores[len(window) : start], (0, 0, 0, 1)).amax(0)
        lost = evicted > LOST_RATIO * held
        first = len(window) if lost.float().mean() >= MIN_EVICTED_FRACTION else start
        invented = own.inverse_depth[start : start + CHUNK, ::POINT_STRIDE, ::POINT_STRIDE].isnan().flatten()
        weights = torch.where(invented, 1, KNOWN_WEIGHT) * torch.where(lost | (held == 0), 1, KNOWN_WEIGHT)
        plan.append(sorted(latents[rows[first + row]] for row in diverse_best(scores[first:], weights, count)))
    return plan
