"""The source clip as evidence of its own (paper 3.1): not warped, and seen from the camera that filmed it."""

import functools

import torch
from torch import Tensor

from ..images import pick
from ..scene.moments import Moments
from ..scene.shot import Shot
from .view import Picture, View, render_device


class SourceRenderer:
    def __init__(self, shot: Shot, device: torch.device) -> None:
        self.scene, self.size, self.times, self.device = shot.scene, shot.working.size, shot.working.time, device
        self.shown, self.moments = shot.scene.frames_shown(shot.working), Moments(shot.scene, self.size, device)

    def __call__(self, frames: Tensor) -> Picture:
        moment = self.moments(self.times[frames])
        filmed = (self.shown[frames] < self.scene.filmed).to(self.device)[:, None, None]
        known = filmed & ~moment.carried(self.scene.withheld.region(self.shown[frames], self.size, self.device))
        depth = pick(moment.depth, self.size).float()
        return Picture(moment.colours, torch.ones_like(depth), depth.where(depth > 0, torch.inf)).only(known)


def source_view(shot: Shot, device: torch.device | None = None) -> View:
    """For each working frame, the moment that it shows. The scene's withheld region has no support."""
    device, camera = render_device(device), shot.scene.camera.at(shot.working.time).resized(shot.working.size)
    start = functools.partial(SourceRenderer, shot, device)
    return View(shot.scene, camera, start, device, is_warp=False, shot_camera=shot.working)
