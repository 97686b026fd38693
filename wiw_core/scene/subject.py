"""Where the subject is: the pivot and the unit of distance for camera moves."""

import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..camera.camera import lift
from ..images import pick, pixel_centres, within_area
from .scene import Scene

PROBE_PIXELS = 160 * 90
FOLLOW_SECONDS = 0.5  # smooths the pivot's track, so that a waving arm does not shake the camera
CENTRAL_SIGMA = 0.2  # as a fraction of the frame: how far from its middle a subject is likely to be
BACKGROUND_QUANTILE = 0.25  # the farthest quarter of a row is taken for its background
MAX_PROMINENCE = 0.5  # being nearer than half the background's distance earns no more, so a foreground post cannot win
MIN_PROMINENCE = 0.02  # so that the middle of the frame wins where nothing stands out
MIN_SCORE = 0.6  # the fraction of the frame's best score from which a pixel belongs to the subject


def _probe(scene: Scene) -> tuple[Tensor, Tensor]:
    """Small depth maps, and where they are known and finite."""
    depth = pick(scene.depth, within_area(scene.size, PROBE_PIXELS)).float().cpu()
    return depth, depth.isfinite() & (depth > 0)


def typical_depth(scene: Scene, fraction: float = 0.5) -> float:
    """The depth within which that fraction of the clip's solid things lie."""
    depth, solid = _probe(scene)
    return float(depth[solid].kthvalue(max(1, int(int(solid.sum()) * fraction))).values) if solid.any() else torch.inf


def near_depth(scene: Scene) -> float:
    """The depth of the nearest 5% of the clip, which shows the most parallax."""
    return typical_depth(scene, 0.05)


def _standing_out(depth: Tensor, solid: Tensor) -> Tensor:
    """Pixels that look like a subject: central, and in front of the rest of their row, which a floor never is."""
    height, width = depth.shape[1:]
    u, v = pixel_centres((width, height))
    central = (-((u / width - 0.5) ** 2 + (v / height - 0.5) ** 2) / (2 * CENTRAL_SIGMA**2)).exp()
    inverse_depth = torch.where(depth > 0, 1 / depth, torch.nan)
    behind = inverse_depth.nanquantile(BACKGROUND_QUANTILE, dim=2, keepdim=True)
    score = (
        ((1 - behind / inverse_depth).nan_to_num(0, 0, 0).clamp(0, MAX_PROMINENCE) + MIN_PROMINENCE) * central * solid
    )
    return solid & (score >= MIN_SCORE * score.amax((1, 2), keepdim=True))


def find_subject(scene: Scene) -> Tensor:
    """The subject's position [T, 3] in each frame's source camera.

    With a mask it follows the masked subject. Without one it is a single place in the frame, found from depth.
    """
    depth, solid = _probe(scene)
    size = (depth.shape[2], depth.shape[1])
    marked = solid & False if scene.mask is None else solid & (pick(scene.mask, size).cpu() > 0.5)
    chosen = marked if marked.any() else _standing_out(depth, solid)
    seen = chosen.flatten(1).any(1).nonzero()[:, 0]
    if not len(seen):
        raise ValueError("The scene has no depth, so the camera can only turn or zoom. Make it with Estimate Depth.")
    u, v, z = (
        torch.where(chosen, values, torch.nan)[seen].flatten(1).nanmedian(1).values
        for values in (*pixel_centres(size), depth)
    )
    points = lift(u, v, z, scene.camera.resized(size).intrinsics[seen])
    if not marked.any():
        return points[z.median(0).indices].expand(len(scene), 3)
    nearest = (torch.arange(len(scene))[:, None] - seen).abs().argmin(1)
    sigma = FOLLOW_SECONDS * float(scene.playback.frame_rate)
    return torch.from_numpy(gaussian_filter1d(points[nearest].numpy(), sigma, axis=0, mode="nearest"))
