"""The source clip as evidence of its own (paper 3.1): not warped, and seen from the camera that filmed it."""

import torch
from torch import Tensor

from ..images import pick
from ..scene.moments import Moments
from ..scene.shot import Shot
from .view import Picture, Renderer, View, render_device


def source_view(shot: Shot, device: torch.device | None = None) -> View:
    """For each working frame, the moment that it shows. What an edit replaces has no support."""
    scene, size, times, where = shot.scene, shot.working.size, shot.working.time, render_device(device)
    shown = scene.frames_shown(shot.working)

    def start() -> Renderer:
        moments = Moments(scene, size, where)

        def render(frames: Tensor) -> Picture:
            colours, depth = moments(times[frames])
            known = (shown[frames] < scene.filmed).to(where)[:, None, None]
            if scene.edit:
                known = known & ~scene.edit.region(shown[frames], size, where)
            depth = pick(depth, size).float()
            return Picture(colours, torch.ones_like(depth), depth.where(depth > 0, torch.inf)).only(known)

        return render

    return View(scene, scene.camera.at(times).resized(size), start, where, is_warp=False, made_for=shot.working)
