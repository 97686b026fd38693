"""A View from frames that another program rendered through the shot's camera."""

import torch
from torch import Tensor

from ..camera.poses import between, transform
from ..depth.maps import require_fit
from ..images import as_float, pick, resize, within_area
from ..render.view import Picture, View
from ..scene.shot import Shot
from ..scene.subject import PROBE_PIXELS, find_subject
from .ordering import THICKNESS, Layers, layers, order

BULK_OVER_SILHOUETTE = 1.8  # the roots of a body's surface area and of its area as seen


def _is_inverted(images: Tensor, masks: Tensor) -> bool:
    """ComfyUI's Load Image gives one minus the alpha. Then all that is masked is the render's blank backdrop."""
    size, step = within_area((images.shape[2], images.shape[1]), PROBE_PIXELS), -(-len(images) // 8)
    colours, fraction = as_float(pick(images[::step, ..., :3], size)), pick(masks[::step], size)
    inside, outside = colours[fraction > 0.99], colours[fraction < 0.01]
    return min(len(inside), len(outside)) > 1 and bool(inside.std(0).max() < 0.005 < outside.std(0).max())


def _subject_depth(shot: Shot) -> Tensor:
    """[N]: how far the scene's subject is along each delivered camera's line of sight."""
    shown = shot.scene.frames_shown(shot.camera)
    move = between(shot.camera.c2w, shot.scene.camera.c2w[shown])
    return transform(move, find_subject(shot.scene)[shown, None])[:, 0, 2].clamp(min=1e-3)


def view_from_render(shot: Shot, warp: View, images: Tensor, masks: Tensor | None, depth: Tensor | None) -> Layers:
    """`images` [N, H, W, 3 or 4], `masks` and z-`depth` [N, h, w] have one frame for each delivered one.

    With no mask, the alpha serves, or else the depth. With no depth, the render stands where the subject is.
    """
    count, size = len(shot.camera), shot.working.size
    if masks is None and images.shape[-1] == 4:
        masks = images[..., 3]
    for name, maps in (("The render", images), ("The render's mask", masks), ("The render's depth", depth)):
        if maps is not None:
            require_fit(name, maps, count, shot.camera.size, "the shot")
    inverted = masks is not None and _is_inverted(images, masks)
    depths = _subject_depth(shot)[:, None, None] if depth is None else depth

    def picture(frame: int, device: torch.device) -> Picture:
        part = slice(index := min(max(frame - shot.lead_in, 0), count - 1), index + 1)
        z = pick(depths[part].to(device).float(), size)
        fraction = torch.ones_like(z) if masks is None else pick(masks[part].to(device).float(), size).clamp(0, 1)
        rgb = as_float(resize(images[part, ..., :3].expand(-1, -1, -1, 3).to(device), size))
        fraction = 1 - fraction if inverted else fraction
        return Picture(rgb, fraction, z).only((fraction > 0.02) & (z > 0) & z.isfinite() & (frame >= shot.lead_in))

    probes = [(frame, picture(frame, torch.device("cpu"))) for frame in shot.delivered[:: -(-count // 8)]]
    area = max(float((each.depth / shot.working.intrinsics[frame, 0]).square().sum()) for frame, each in probes)
    margin, sources = THICKNESS * BULK_OVER_SILHOUETTE * area**0.5, shot.scene.camera.at(shot.working.time)

    def ordered(frame: int, warped: Picture) -> tuple[Picture, Picture]:
        return order(picture(frame, warp.device), warped, shot.working[[frame]], sources[[frame]], margin)

    return layers(warp, lambda: ordered)
