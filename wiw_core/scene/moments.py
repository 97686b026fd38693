"""The scene between two of its frames, for slow motion."""

import math

import torch
from torch import Tensor

from ..grid import Size
from ..images import sample, size_of, within_area
from ..media.flow import Flow, uv_grid
from ..media.frames import unedited
from .scene import Scene

FLOW_PIXELS = 640 * 360
ON_A_FRAME = 0.01  # a time this close to a frame is that frame


class Moments:
    def __init__(self, scene: Scene, size: Size, device: torch.device) -> None:
        self.scene, self.size, self.device = scene, size, device
        self._flow = Flow(unedited(scene.frames), within_area(scene.size, FLOW_PIXELS))

    def _between(self, time: float) -> tuple[Tensor, Tensor]:
        """The nearer frame, moved along the flow. A blend of both would show every error in the flow twice."""
        near = math.floor(time + 0.5)
        other, fraction = near + (1 if time > near else -1), abs(time - near)

        def moved(maps: Tensor, mode: str) -> Tensor:
            here = uv_grid(size_of(maps), self.device)
            origin = here - fraction * self._flow(near, other, here)
            origin = here - fraction * self._flow(near, other, origin)
            return sample(maps, origin[..., 0], origin[..., 1], mode)

        colours, depth = self._at(torch.tensor([near]))
        if fraction < ON_A_FRAME or other not in self.scene.unbroken(near):
            return colours, depth
        return moved(colours, "bilinear"), moved(depth[..., None].float(), "nearest")[..., 0]

    def _at(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return self.scene.colours(frames, self.size, self.device), self.scene.depth[frames].to(self.device)

    def __call__(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """Colours [n, H, W, 3] and depth [n, h, w], as the source camera at those times would see them."""
        if (times - times.round()).abs().max() < ON_A_FRAME:
            return self._at(times.round().long())
        colours, depth = zip(*map(self._between, times.tolist()))
        return torch.cat(colours), torch.cat(depth)
