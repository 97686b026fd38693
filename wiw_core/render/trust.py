"""How far a warped pixel is trusted, from the likely error of its depth times the parallax."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.poses import between
from ..images import box_mean, dilate, erode, pick, size_of, stretch
from ..scene.scene import Scene
from .surface import Surface, looks_estimated

MIN_SUPPORT = 0.25  # a pixel that is blurred by magnification, or probably misplaced, still shows the right colour
PROBED_FRAMES, PROBE_SIZE = 3, (64, 64)
OUTLIERS = 0.02  # the fraction of the pixels at each end that does not count towards the range of inverse depth
# A network's error in inverse depth is the sum of these fractions of four things. They are a fit to the 90th
# percentile of the errors of real networks, in benchmarks/support.py.
RANGE_ERROR = 0.03  # of the clip's range
NEARNESS_ERROR = 0.15  # of the pixel's distance from the far end of that range: near things are misjudged the most
RELIEF_ERROR = 0.1  # of its distance from what the move holds still, which a wrong offset or lens stretches
LOCAL_ERROR = 0.2  # of the range round the pixel, which is large at edges, on thin parts and on steep slopes
LOCAL_CELL = 4  # pixels; that range is taken over 3x3 cells of this size
DISAGREEMENT_ERROR = 0.5  # this part of `Scene.depth_error` is added, since steadying removes the rest
# Support falls as a power of the error, in pixels, past a limit. A token's rounds to 1 until about 1.3 times the first
# limit, which is short of half a token. A surface that is misplaced as a whole is still a plausible picture, so its
# support falls slowly. A local error bends an object out of shape, so there it falls fast.
MAX_TRUSTED_ERROR, FALLOFF = 4.5, 0.2
MAX_TRUSTED_LOCAL_ERROR, LOCAL_FALLOFF = 3.0, 0.6


class DepthError(NamedTuple):
    """Maps [N, H, W], in the units of the surface's inverse depth."""

    total: Tensor
    local: Tensor  # the part of it that differs between neighbouring pixels

    def trust(self, parallax: Tensor) -> Tensor:
        """The most support that each pixel earns."""
        overall = (self.total * parallax).div_(MAX_TRUSTED_ERROR).clamp_(min=1).pow_(-FALLOFF)
        local = (self.local * parallax).div_(MAX_TRUSTED_LOCAL_ERROR).clamp_(min=1).pow_(-LOCAL_FALLOFF)
        return overall.clamp_(max=local).clamp_(min=MIN_SUPPORT)


def _held_inverse_depth(source: Camera, target: Camera) -> Tensor:
    """[N]: the inverse depth at which the two cameras' axes cross, such as that of an orbit's pivot, or else 0."""
    move = between(target.c2w, source.c2w)
    axis, position = move[:, :2, 2], move[:, :3, 3]
    return (-(axis * position[:, :2]).sum(1) / position.square().sum(1)).nan_to_num(0, 0, 0)


def _probed(scene: Scene) -> Tensor:
    return scene.depth[torch.linspace(0, scene.filmed - 1, min(scene.filmed, PROBED_FRAMES)).long()]


def has_estimated_depth(scene: Scene) -> bool:
    """A scene that a script made may not say so, and then a few of its frames are looked at."""
    return scene.depth_error is not None or looks_estimated(_probed(scene))


class DepthErrors:
    """Gives the likely error of a scene's estimated depth."""

    def __init__(self, scene: Scene) -> None:
        depth = pick(_probed(scene), PROBE_SIZE).float().cpu()
        ends = depth.reciprocal().where(depth > 0, torch.nan).nanquantile(torch.tensor([OUTLIERS, 1 - OUTLIERS]))
        self.scene, (self.far, self.near) = scene, ends.nan_to_num(0).tolist()

    def __call__(self, surface: Surface, frames: Tensor, source: Camera, target: Camera) -> DepthError:
        """For the `surface` of those source frames."""
        size, span = size_of(surface.inverse_depth), self.near - self.far
        cells = (-(-size[0] // LOCAL_CELL), -(-size[1] // LOCAL_CELL))
        inverse_depth = pick(surface.inverse_depth, cells)
        local = LOCAL_ERROR * box_mean(dilate(inverse_depth, 1) - erode(inverse_depth, 1), 1)
        if self.scene.depth_error is not None:
            local += DISAGREEMENT_ERROR * span * stretch(self.scene.depth_error[frames].to(inverse_depth), cells)
        held = _held_inverse_depth(source, target).to(inverse_depth).clamp(self.far, self.near)[:, None, None]
        total = local + RANGE_ERROR * span + NEARNESS_ERROR * (inverse_depth - self.far).clamp(min=0)
        total += RELIEF_ERROR * (inverse_depth - held).abs()
        return DepthError(stretch(total, size), stretch(local, size))
