"""The scene between two of its frames, for slow motion."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..grid import Size
from ..images import box_mean, resize, sample, size_of, stretch, within_area
from ..media.flow import Flow, uv_grid
from ..media.frames import unedited
from .scene import Scene

FLOW_PIXELS = 640 * 360
ON_A_FRAME = 0.01  # a time this close to a frame is that frame
INVERSION_STEPS = 2  # fixed-point steps that find which pixel of a frame has arrived at a position
MATCH_RADIUS = 4  # pixels of the flow, over which the two frames' colours are compared
NOISE = 0.01  # a difference of colour that says nothing about which motion is right
MIN_VISIBILITY = 0.02  # a frame that cannot see a point keeps this much weight, so that the weights never sum to 0


class Moment(NamedTuple):
    """What the source camera would see at n times."""

    colours: Tensor  # [n, H, W, 3]
    depth: Tensor  # [n, h, w]
    offsets: Tensor | None = None  # [n, h', w', 2]: from each position to its place in the nearest frame, in uv

    def carried(self, maps: Tensor) -> Tensor:
        """Maps [n, h, w] of the nearest frames, moved to these times. No value is blended with another."""
        return maps if self.offsets is None else _carried(maps, self.offsets)


def _displaced(offsets: Tensor, size: Size) -> Tensor:
    """Every pixel's centre [n, H, W, 2] at `size`, plus `offsets` [n, h, w, 2] of any size."""
    planes = stretch(offsets.permute(0, 3, 1, 2).flatten(0, 1), size)
    return planes.unflatten(0, (-1, 2)).permute(0, 2, 3, 1) + uv_grid(size, offsets.device)


def _sampled(images: Tensor, uv: Tensor, mode: str = "bilinear") -> Tensor:
    return sample(images, uv[..., 0], uv[..., 1], mode)


def _carried(maps: Tensor, offsets: Tensor) -> Tensor:
    uv = _displaced(offsets, size_of(maps))
    return _sampled(maps[..., None].float(), uv, "nearest")[..., 0].to(maps.dtype)


def _in_frame(uv: Tensor) -> Tensor:
    return ((uv >= 0) & (uv <= 1)).all(-1)


class Moments:
    def __init__(self, scene: Scene, size: Size, device: torch.device) -> None:
        self.scene, self.size, self.device = scene, size, device
        self._flow = Flow(unedited(scene.frames), within_area(scene.size, FLOW_PIXELS))

    def _motion(self, start: int, end: int, fraction: float) -> Tensor:
        """The flow [1, h, w, 2] from `start` to `end` of whatever is at each position, that fraction of the way."""
        here = uv_grid(self._flow.size, self.device)
        motion = torch.zeros_like(here)
        for _ in range(INVERSION_STEPS):
            motion = self._flow(start, end, here - fraction * motion)
        return motion

    def _between(self, near: int, other: int, fraction: float) -> Moment:
        """Colours come from both frames, so that nothing pops half way. Depth comes from the nearer alone.

        The flow in each direction proposes a motion. They differ where something is covered or uncovered, and there
        the one under which the two frames look more alike counts for more. No motion at all is a third proposal, for
        captions and for thin, still things that the flow drags along.
        """
        frames = torch.tensor([near, other])
        colours = self.scene.colours(frames, self.size, self.device)
        small, here = resize(colours, self._flow.size), uv_grid(self._flow.size, self.device)
        reach = colours.new_tensor([-fraction, 1 - fraction]).view(2, 1, 1, 1)
        forward, backward = self._motion(near, other, fraction), -self._motion(other, near, 1 - fraction)
        motions = torch.cat((forward, backward, torch.zeros_like(forward)))
        differences = torch.cat(
            [_sampled(small, here + reach * motion).diff(dim=0).abs().mean(-1) for motion in motions]
        )
        weights = (box_mean(differences, MATCH_RADIUS) + NOISE) ** -2
        weights /= weights.sum(0)

        withheld = self.scene.withheld
        painted = None if withheld.is_empty else withheld.region(frames, self.size, self.device)[..., None].float()
        blend = torch.zeros_like(colours[:1])
        for motion, weight in zip(motions, stretch(weights, self.size)):
            uv = _displaced(reach * motion, self.size)
            seen = _in_frame(uv).float().clamp_(min=MIN_VISIBILITY)
            from_other = fraction * seen[1] / (fraction * seen[1] + (1 - fraction) * seen[0])
            if painted is not None:  # only the nearer frame's region is withheld, so the other's paint must not show
                from_other *= _sampled(painted, uv)[..., 0].amax(0) == 0
            first, second = _sampled(colours, uv)
            blend.addcmul_(first.lerp(second, from_other[..., None]), weight[..., None])
        offsets = -fraction * forward.where((weights[0] >= weights[1])[..., None], backward)
        return Moment(blend, _carried(self.scene.depth[near, None].to(self.device).float(), offsets), offsets)

    def _at(self, frames: Tensor) -> Moment:
        return Moment(self.scene.colours(frames, self.size, self.device), self.scene.depth[frames].to(self.device))

    def _one(self, time: float) -> Moment:
        near = math.floor(time + 0.5)
        other, fraction = near + (1 if time > near else -1), abs(time - near)
        if fraction >= ON_A_FRAME and other in self.scene.unbroken(near):
            return self._between(near, other, fraction)
        colours, depth, _ = self._at(torch.tensor([near]))
        return Moment(colours, depth.float(), colours.new_zeros(1, *self._flow.size[::-1], 2))

    def __call__(self, times: Tensor) -> Moment:
        if (times - times.round()).abs().max() < ON_A_FRAME:
            return self._at(times.round().long())
        return Moment(*map(torch.cat, zip(*map(self._one, times.tolist()))))
