"""Points that keep their identity through a few source frames, even while something hides them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import lift, project
from ..camera.poses import transform
from ..grid import Size
from ..images import pick, pixel_centres
from ..media.flow import Flow
from ..media.frames import unedited
from ..scene.scene import Scene

SPACING = 4  # pixels between points
SKY_DEPTH = 1e6  # the sky is put at this many times the frame's median depth, so that its points stay finite
MAX_ROUND_TRIP_ERROR = 2.0  # pixels by which flow may miss its start when followed back
STILL_FLOW = 1.5  # pixels; a point whose flow is this close to the camera's own is not moving
OCCLUSION_RATIO = 1.08  # a point this much deeper than what the frame shows there is behind it
FADE_STILL, FADE_MOVING = 0.85, 0.6  # the confidence left after each step for which a point is only predicted
MAX_LOG_DEPTH_CHANGE = 0.15  # in one step; a point whose depth changes more has landed on another surface


class Carried(NamedTuple):
    frame: int  # an index into the frames asked for
    points: Tensor  # [P, 3] in the world; NaN unless the point is hidden from the source in that frame
    confidence: Tensor  # [P]


class Tracker:
    def __init__(self, scene: Scene, size: Size) -> None:
        self.scene, self.size, self.camera = scene, size, scene.camera.resized(size)
        self.grid = (size[0] // SPACING, size[1] // SPACING)
        self.uv = torch.stack(torch.broadcast_tensors(*pixel_centres(self.grid)), dim=-1).flatten(0, 1) * SPACING
        self.flow = Flow(unedited(scene.frames), (size[0] // 2, size[1] // 2))

    def depth(self, frame: int) -> Tensor:
        """[P] at the grid's points: NaN where it is unknown."""
        depth = pick(self.scene.depth[frame, None], self.grid).float().cpu().flatten()
        depth = depth.clamp(
            max=SKY_DEPTH * depth.where(depth.isfinite() & (depth > 0), torch.nan).nanmedian().nan_to_num(1)
        )
        return depth.where(depth > 0, torch.nan)

    def _depth_at(self, frame: int, uv: Tensor) -> Tensor:
        """The depth at `uv`. It is 0 outside the frame, so that every point there counts as hidden."""
        column, row = (uv.nan_to_num(-1) / SPACING).floor().clamp(-1, 2**15).long().T
        inside = (column >= 0) & (column < self.grid[0]) & (row >= 0) & (row < self.grid[1])
        return self.depth(frame)[(row * self.grid[0] + column) * inside].where(inside, 0)

    def local(self, frame: int, uv: Tensor | None = None) -> Tensor:
        """The points that `frame` shows at `uv`, by default the grid, in its own camera."""
        depth = self.depth(frame) if uv is None else self._depth_at(frame, uv)
        u, v = (self.uv if uv is None else uv).T
        return lift(u, v, depth, self.camera.intrinsics[frame])

    def _seen_from(self, frame: int, world: Tensor) -> tuple[Tensor, Tensor]:
        local = transform(self.camera.c2w[frame].inverse(), world)
        return project(local, self.camera.intrinsics[frame]).where(local[:, 2:] > 0, torch.nan), local[:, 2]

    def _step(self, first: int, second: int, world: Tensor) -> Tensor:
        """How points that `first` shows move by `second`, [P, 3]; NaN where flow and its way back disagree."""

        def flow_at(a: int, b: int, uv: Tensor) -> Tensor:
            pixels = torch.tensor(self.size)
            return self.flow(a, b, (uv.nan_to_num(0) / pixels)[None, None])[0, 0] * pixels

        uv = self._seen_from(first, world)[0]
        there = uv + (forward := flow_at(first, second, uv))
        found = self.local(second, there)
        followed = ((forward + flow_at(second, first, there)).norm(dim=1) < MAX_ROUND_TRIP_ERROR) & (found[:, 2] > 0)
        if_still, depth = self._seen_from(second, world)
        # Flow drags the background along with what covers it, and depth tells the two apart.
        followed &= (found[:, 2] / depth).log().abs() < MAX_LOG_DEPTH_CHANGE
        moves = (there - if_still).norm(dim=1, keepdim=True) > STILL_FLOW
        return ((transform(self.camera.c2w[second], found) - world) * moves).where(followed[:, None], torch.nan)

    def carry(self, frames: Sequence[int], behind: int | None) -> Iterator[Carried]:
        """Follow the grid of `frames[0]` through the rest. A lost point goes on at its last velocity, or stays.

        `behind` is a frame on the other side, which gives a velocity to points that are lost at once.
        """
        world = transform(self.camera.c2w[frames[0]], self.local(frames[0]))
        velocity, confidence = torch.zeros_like(world), torch.ones(len(world))
        if behind is not None and behind != frames[0]:
            velocity = (self._step(frames[0], behind, world) / (behind - frames[0])).nan_to_num(0)
        lost = torch.zeros(len(world), dtype=torch.bool)
        for number, (first, second) in enumerate(zip(frames, frames[1:]), start=1):  # noqa: RUF007
            if second not in self.scene.unbroken(first):
                return
            if first != second:
                step = self._step(first, second, world)
                lost |= step.isnan().any(1)
                velocity = velocity.where(lost[:, None], step / (second - first))
                world = world + velocity * (second - first)
                confidence = confidence * torch.where(lost, torch.where(velocity.any(1), FADE_MOVING, FADE_STILL), 1)
            uv, depth = self._seen_from(second, world)
            hidden = depth > OCCLUSION_RATIO * self._depth_at(second, uv)
            yield Carried(number, world.where(hidden[:, None], torch.nan), confidence)
