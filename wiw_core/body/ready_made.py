"""A View from frames that another program rendered through the shot's camera."""

from pathlib import Path

import torch
from torch import Tensor

from ..camera.poses import between, transform
from ..depth.maps import require_fit
from ..images import as_float, pick, resize, within_area
from ..render.view import Picture, View
from ..scene.bars import without_bars
from ..scene.shot import Shot
from ..scene.subject import PROBE_PIXELS, find_subject
from .layers import Layers, layers
from .ordering import THICKNESS, order

BULK_OVER_SILHOUETTE = 1.8  # the roots of a body's surface area and of its area as seen
MIN_ALPHA = 0.02  # fainter pixels are a render's noise or its shadow catcher
PROBED_FRAMES = 8


def _is_inverted(images: Tensor, masks: Tensor) -> bool:
    """ComfyUI's Load Image gives one minus the alpha. Then all that is masked is the render's blank backdrop."""
    size, step = within_area((images.shape[2], images.shape[1]), PROBE_PIXELS), -(-len(images) // PROBED_FRAMES)
    colours, fraction = as_float(pick(images[::step, ..., :3], size)), pick(masks[::step], size)
    inside, outside = colours[fraction > 0.99], colours[fraction < 0.01]
    return min(len(inside), len(outside)) > 1 and bool(inside.std(0).max() < 0.005 < outside.std(0).max())


def _subject_depth(shot: Shot) -> Tensor:
    """[N]: how far the scene's subject is along each delivered camera's line of sight."""
    shown = shot.scene.frames_shown(shot.camera)
    move = between(shot.camera.c2w, shot.scene.camera.c2w[shown])
    return transform(move, find_subject(shot.scene)[shown, None])[:, 0, 2].clamp(min=1e-3)


class RenderOrderer:
    """Reads one frame of the render, and orders it against that frame's warp. It holds no device memory."""

    def __init__(self, shot: Shot, images: Tensor, masks: Tensor | None, depth: Tensor | None) -> None:
        self.shot, self.images, self.masks = shot, images, masks
        self.inverted = masks is not None and _is_inverted(images, masks)
        self.depth = _subject_depth(shot)[:, None, None] if depth is None else depth
        self.source = shot.scene.camera.at(shot.working.time)
        area = max(map(self._silhouette_area, shot.delivered[:: -(-len(images) // PROBED_FRAMES)]))
        self.margin = THICKNESS * BULK_OVER_SILHOUETTE * area**0.5

    def _silhouette_area(self, frame: int) -> float:
        """In the scene's units, squared."""
        depth = self._picture(frame, torch.device("cpu")).depth
        return float((depth / self.shot.working.intrinsics[frame, 0]).square().sum())

    def _picture(self, frame: int, device: torch.device) -> Picture:
        size, number = self.shot.working.size, frame - self.shot.lead_in
        part = slice(index := min(max(number, 0), len(self.images) - 1), index + 1)
        z = pick(self.depth[part].to(device).float(), size)
        alpha = torch.ones_like(z) if self.masks is None else pick(self.masks[part].to(device).float(), size)
        alpha = 1 - alpha.clamp(0, 1) if self.inverted else alpha.clamp(0, 1)
        rgb = as_float(resize(self.images[part, ..., :3].expand(-1, -1, -1, 3).to(device), size))
        return Picture(rgb, alpha, z).only((alpha > MIN_ALPHA) & (z > 0) & z.isfinite() & (number >= 0))

    def __call__(self, frame: int, warped: Picture) -> tuple[Picture, Picture]:
        body = self._picture(frame, warped.rgb.device)
        return order(body, warped, self.shot.working[[frame]], self.source[[frame]], self.margin)


def view_from_render(
    shot: Shot, warp: View, images: Tensor, masks: Tensor | None, depth: Tensor | None, folder: Path | None = None
) -> Layers:
    """`images` [N, H, W, 3 or 4], `masks` and z-`depth` [N, h, w] have one frame for each delivered one.

    With no mask, the alpha serves, or else the depth. With no depth, the render stands where the subject is.
    """
    images = without_bars(images, shot.scene)
    masks, depth = (maps if maps is None else without_bars(maps, shot.scene) for maps in (masks, depth))
    if masks is None and images.shape[-1] == 4:
        masks = images[..., 3]
    for name, maps in (("The render", images), ("The render's mask", masks), ("The render's depth", depth)):
        if maps is not None:
            require_fit(name, maps, len(shot.camera), shot.camera.size, "the shot")
    orderer = RenderOrderer(shot, images, masks, depth)
    return layers(warp, lambda: orderer, folder)
