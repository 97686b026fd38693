"""3D Gaussians, projected to ellipses and blended front to back, in plain torch."""

import torch
from torch import Tensor

from ..camera.camera import project
from ..grid import Size
from .raster import DepthBuffer, in_batches
from .view import Picture

PIXEL_VARIANCE = 0.1  # the variance of the low-pass filter that stands for one pixel
MIN_ALPHA = 1 / 255  # a Gaussian is cut off where its opacity falls below one 8-bit level
MIN_DISTANCE = 3  # in multiples of its own size: a Gaussian nearer than this is touching the lens


def splat(centres: Tensor, axes: Tensor, colours: Tensor, intrinsics: Tensor, size: Size) -> Picture:
    """One frame, whose support is its opacity.

    `centres` [G, 3] and `axes` [G, 3, 3], whose columns are standard deviations, are in the camera's axes.
    `colours` [G, 4] ends with the opacity.
    """
    intrinsics, (width, height) = intrinsics.to(centres), size
    kept = ((centres[:, 2] > MIN_DISTANCE * axes.flatten(1).norm(dim=1)) & (colours[:, 3] > MIN_ALPHA)).nonzero()[:, 0]
    kept = kept[centres[kept, 2].argsort(stable=True)]
    centres, axes, colours = centres[kept], axes[kept], colours[kept]
    depth, (u, v) = centres[:, 2:], project(centres, intrinsics).unbind(1)
    across, down = (intrinsics[i] / depth * (axes[:, i] - centres[:, i, None] / depth * axes[:, 2]) for i in (0, 1))
    uu, uv, vv = across.square().sum(1) + PIXEL_VARIANCE, (across * down).sum(1), down.square().sum(1) + PIXEL_VARIANCE
    # The filter spreads a Gaussian smaller than a pixel, which must not thicken the outline.
    peak = (
        colours[:, 3]
        * (((uu - PIXEL_VARIANCE) * (vv - PIXEL_VARIANCE) - uv * uv) / (uu * vv - uv * uv)).clamp(min=0).sqrt()
    )
    reach = (2 * (peak / MIN_ALPHA).clamp(min=1).log()).sqrt()
    reach_u, reach_v, half = reach * uu.sqrt(), reach * vv.sqrt(), 0.5 / (uu * vv - uv * uv)
    shapes = torch.stack((u - 0.5, v - 0.5, vv * half, -2 * uv * half, uu * half, peak), dim=1)
    values = torch.cat((colours[:, :3], depth), dim=1)

    grid, sums = DepthBuffer(0, size, centres.device), centres.new_zeros(height * width, 4)
    log_transmittance = centres.new_zeros(height * width, dtype=torch.float64)
    for part in in_batches(((2 * reach_u + 1).clamp(max=width) * (2 * reach_v + 1).clamp(max=height)).int()):
        owner, pixel = grid.cover(u[part], v[part], reach_u[part], reach_v[part], torch.tensor(0))
        x, y, a, b, c, opacity = shapes[part].index_select(0, owner).unbind(1)
        x, y = pixel % width - x, pixel // width - y
        alpha = (-(a * x * x + b * x * y + c * y * y)).exp_().mul_(opacity).clamp_(max=0.99)
        strong = (alpha > MIN_ALPHA).nonzero()[:, 0]
        pixel, order = pixel[strong].sort(stable=True)
        owner, alpha = owner[strong[order]], alpha[strong[order]]
        if not len(pixel):
            continue
        pixels, counts = pixel.unique_consecutive(return_counts=True)
        ends, passed = counts.cumsum(0), (-alpha).log1p().double()
        before = passed.cumsum(0) - passed
        before += (log_transmittance[pixels] - before[ends - counts]).repeat_interleave(counts)
        weighted = values[part].index_select(0, owner).mul_((before.float().exp_() * alpha)[:, None])
        sums[pixels] += torch.segment_reduce(weighted, "sum", lengths=counts)
        log_transmittance[pixels] = (before + passed)[ends - 1]
    opacity = (1 - log_transmittance.exp()).float()
    means = (sums / opacity.clamp(min=1e-6)[:, None]).view(1, height, width, 4)
    return Picture(means[..., :3].clamp(0, 1), opacity.view(1, height, width), means[..., 3])
