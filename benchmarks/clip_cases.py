"""Clips in which other frames saw what each frame hides, with the truth about what that was."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tools.sample import courtyard
from tools.sample.tracer import Box, Hits, Shape, is_seen, trace
from wiw_core import Camera, Scene, View

from .warp_cases import WRONG_COLOUR, orbited, placed, room_colours, room_shapes


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    scene: Scene
    camera: Camera
    shapes: Callable[[int], list[Shape]]
    movers: Callable[[Tensor], Tensor]  # shape indices → whether they move
    paint: Callable[[list[Shape], Hits], Tensor]
    rays: int = 1  # along each side of a pixel of the true colours; the sample was filmed with 2

    def _seen(self, frame: int, hits: Hits) -> Tensor:
        source = self.scene.camera
        return is_seen(self.shapes(frame), hits, source.c2w[frame], source.intrinsics[frame], source.size)

    @functools.cache  # noqa: B019  (a clip lives as long as its benchmark)
    def truth(self, frame: int) -> tuple[Tensor, Tensor]:
        """The true colours, and the still background that is hidden in this frame and seen in another."""
        shapes = self.shapes(frame)
        hits = trace(shapes, self.camera.c2w[frame], self.camera.intrinsics[frame], self.camera.size)
        hidden = ~self._seen(frame, hits) & ~self.movers(hits.shape)
        never = hidden.clone()
        for other in range(len(self.scene)):
            never[never.clone()] = ~self._seen(other, Hits(*(maps[never] for maps in hits)))
        if self.rays > 1:
            fine = self.camera.resized((self.rays * self.camera.size[0], self.rays * self.camera.size[1]))
            hits = trace(shapes, fine.c2w[frame], fine.intrinsics[frame], fine.size)
        colours = F.avg_pool2d(self.paint(shapes, hits).permute(2, 0, 1), self.rays).permute(1, 2, 0)
        return colours, hidden & ~never

    def score(self, view: View, alone: View, frames: list[int]) -> dict[str, float]:
        """Percentages over `frames`: background hidden now but seen at another time that `view` recovers, and
        pixels that it adds to the single-frame warp `alone` that are wrong."""
        totals = torch.zeros(4)
        for frame, rgb, support, own in zip(frames, *view.picture(frames)[:2], alone.picture(frames).support):
            colours, hidden = self.truth(frame)
            right = (support > 0) & ((rgb - colours).abs().mean(-1) <= WRONG_COLOUR)
            added = (support > 0) & (own == 0)
            totals += torch.stack([(hidden & right).sum(), hidden.sum(), (added & ~right).sum(), added.sum()])
        return {"recovered": float(100 * totals[0] / totals[1]), "wrong": float(100 * totals[2] / totals[3])}


def room_clip(
    name: str,
    mover: Callable[[float], tuple[float, float, float]],
    path: Callable[[float], Tensor],
    move: Tensor,
    frames: int = 33,
    size: tuple[int, int] = (832, 464),
    cube: bool = False,
) -> Clip:
    """The ball, or a cube, follows `mover` and the source follows `path`, both over 0..1. Its colours move with it."""

    def shapes(frame: int) -> list[Shape]:
        x, y, z = centre = mover(frame / (frames - 1))
        found = room_shapes(centre)
        if cube:
            found[1] = Box((x - 1.2, y - 1.5, z - 1.2), (x + 1.2, y + 2, z + 1.2), found[1].paint)
        return found

    def paint(now: list[Shape], hits: Hits) -> Tensor:
        return room_colours(
            hits._replace(points=hits.points - (hits.shape == 1)[..., None] * torch.tensor(now[1].anchor))
        )

    intrinsics = torch.tensor([size[0] / 2, size[0] / 2, size[0] / 2, size[1] / 2]).expand(frames, 4)
    source = Camera(torch.stack([path(frame / (frames - 1)) for frame in range(frames)]), intrinsics, size)
    traced = [trace(shapes(frame), source.c2w[frame], intrinsics[0], size) for frame in range(frames)]
    colours = torch.stack([paint(shapes(frame), hits) for frame, hits in enumerate(traced)])
    mask = torch.stack([hits.shape == 1 for hits in traced])
    scene = Scene(colours, torch.stack([hits.depth for hits in traced]), source, mask=mask)
    return Clip(name, scene, Camera(source.c2w @ move, intrinsics, size), shapes, lambda shape: shape == 1, paint)


def clips(size: tuple[int, int] = (832, 464)) -> Iterator[Clip]:
    def still(t: float) -> Tensor:
        return placed()

    def across(t: float) -> tuple[float, float, float]:
        return -1.5 + 5 * t, 0, 10

    yield room_clip("still camera", across, still, orbited(20, 10), size=size)
    yield room_clip("still camera, slow ball", lambda t: (-1 + t, 0, 10), still, orbited(-15, 10), size=size)
    yield room_clip(
        "still camera, ball comes closer", lambda t: (2 * t, 0, 15 - 8 * t), still, placed((1.5, 0, 0)), size=size
    )
    yield room_clip("still camera, cube", across, still, placed((-2, -1, 0)), size=size, cube=True)
    yield room_clip(
        "still camera, ball leaves the box", lambda t: (4 * t - 2, 0, 11), still, orbited(-18, 10), size=size
    )
    yield room_clip("trucking camera", across, lambda t: placed((3 * t - 1.5, 0, 0)), orbited(15, 10), size=size)
    yield room_clip(
        "panning camera",
        lambda t: (3 * math.sin(5 * t), 0, 10),
        lambda t: placed((0, 0, 2 * t), (0, 40 * t - 20, 0)),
        orbited(-20, 10),
        size=size,
    )


def sample_clip(scene: Scene, camera: Camera) -> Clip:
    return Clip(
        "the sample",
        scene,
        camera,
        courtyard.shapes_at,
        lambda shape: shape >= len(courtyard.scenery()),
        courtyard.shade,
    )
