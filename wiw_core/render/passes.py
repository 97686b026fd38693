"""What a compositor needs beside a shot's picture, and what its picture takes from the source beyond sRGB."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..images import as_float, sample
from ..media.boxes import Box
from ..media.delivery import Carried, with_bars
from ..scene.shot import Shot
from .fill import filled
from .view import Picture, render_device
from .warp import WarpRenderer

EXR_SKY = 1e10  # as renderers write it, since infinity breaks filtering


class Passes(NamedTuple):
    """One frame's maps [H, W, C], at the size of the scene's picture."""

    source_frame: int
    uv: Tensor  # where each pixel is in that frame, as fractions of its width and height
    in_source: Tensor  # 1 where it is there at all
    invented: Tensor  # 1 where no frame of the source saw it, or an edit replaces it
    depth: Tensor  # along z; 0 where nothing was seen, and infinity for sky


def render_passes(shot: Shot, whole_clip: bool, device: torch.device | None = None) -> Iterator[Passes]:
    scene = dataclasses.replace(shot.scene, withheld=shot.scene.withheld.without_evidence())
    renderer = WarpRenderer(scene, shot.camera, whole_clip, False, False, render_device(device))
    for frame in torch.arange(len(shot.camera)).split(1):
        picture, uv, is_own = renderer.traced(frame)
        maps = (each[0, ..., None].float() for each in (is_own, picture.support == 0, picture.depth))
        yield Passes(min(int(renderer.shown[frame]), scene.filmed - 1), uv[0], *maps)


def carried(shot: Shot, passes: Passes) -> Carried:
    """The source's original values, as that frame of the shot sees them. Alpha is filled as a Draft's colours are."""
    assert shot.scene.playback.original is not None
    original = as_float(shot.scene.playback.original[passes.source_frame].to(passes.uv.device))
    values = sample(original[None], passes.uv[None, ..., 0], passes.uv[None, ..., 1])[0].contiguous()
    if values.shape[2] == 4:
        alpha = values[None, ..., 3:].expand(-1, -1, -1, 3)
        seen = Picture(alpha, passes.in_source[None, ..., 0], passes.depth[None, ..., 0])
        values[..., 3] = filled(seen)[0, ..., 0] if passes.in_source.any() else 1
    return Carried(values, passes.in_source)


def layers(shot: Shot, passes: Passes) -> dict[str, dict[str, Tensor]]:
    """Each pass's channels [H, W] on the delivered frame, with any bars. The ST map starts at the bottom left."""
    playback = shot.scene.playback
    box = playback.letterbox.picture if playback.letterbox else Box.all_of(shot.scene.size)
    size, corner, whole = map(passes.uv.new_tensor, (box.size, (box.left, box.top), box.whole))
    uv = ((passes.uv * size).clamp(min=0.5).minimum(size - 0.5) + corner) / whole  # never half way into a bar
    st = torch.stack((uv[..., 0], 1 - uv[..., 1]), -1) * passes.in_source
    maps = torch.cat((st, passes.in_source, passes.invented, passes.depth.clamp(max=EXR_SKY)), -1)
    s, t, in_source, invented, depth = with_bars(maps.cpu(), playback, 0).unbind(-1)
    return {
        "matte": dict.fromkeys("RGBA", invented.half()),
        "depth": {"Z": depth},
        "stmap": {"R": s, "G": t, "B": torch.zeros_like(s), "A": in_source},
    }
