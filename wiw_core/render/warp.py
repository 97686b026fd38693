"""The source clip as another camera sees it (paper 3.2)."""

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..images import box_mean, sample, within_area
from ..scene.depth import MOST_STORED_PIXELS
from ..scene.scene import Scene
from .outlines import find_outlines
from .reproject import reproject
from .surface import prepare
from .view import Picture, View, default_device

FEATHER_RADIUS = 8  # pixels at the working size: the VAE mixes a hole's fill into the latents around it


def feather(covered: Tensor, radius: int = FEATHER_RADIUS, outside: float | None = None) -> Tensor:
    """Lower the support near holes. With `outside` at 0 the frame's border counts as one, as for the authors."""
    return covered * box_mean(covered, radius, outside)


def warp(scene: Scene, camera: Camera, device: torch.device | None = None) -> View:
    """A view of `scene` from `camera`, at `camera.size`. Nothing is rendered until it is asked for."""
    device = device or default_device()
    shown = scene.frames_shown(camera)
    # Read the source no finer than the camera resolves it: that is faster, and does not alias.
    magnification = float((camera.intrinsics[:, :2] / scene.camera.intrinsics[shown, :2]).prod(1).max())
    colour_size = within_area(scene.size, scene.size[0] * scene.size[1] * magnification)
    source = scene.camera.resized(within_area(colour_size, MOST_STORED_PIXELS))
    target = camera.resized(within_area(camera.size, MOST_STORED_PIXELS))

    def render(frames: range) -> Picture:
        part = slice(frames.start, frames.stop, frames.step)
        surface = prepare(scene.depth[shown[part]].to(device), source.size)
        lookup = reproject(surface, find_outlines(surface), source[shown[part]], target[part], camera.size)
        covered = lookup.support > 0
        rgb = sample(scene.colours(shown[part], colour_size, device), lookup.u, lookup.v)
        support = lookup.support * feather(covered.float())
        return Picture(rgb.mul_(covered[..., None]), support, torch.where(covered, 1 / lookup.nearness, 0))

    return View(camera, render, device)
