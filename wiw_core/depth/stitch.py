"""Join a depth network's overlapping windows, each in its own scale and world frame, into one clip."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ..camera.poses import between, blend, mean_pose

ZOOM_RANGE = 1.15  # a focal length that varies by less than this factor is a fixed lens with a noisy estimate
SAME_SURFACE = 0.1  # two depths whose logarithms differ by less than this are blended; others are not
MEDIAN_RADIUS, MEAN_RADIUS = 7, 3  # frames: the median removes wrong estimates of the lens, and the mean its steps


@dataclass(frozen=True, eq=False)
class Geometry:
    """The depth of some frames, with their poses and intrinsics if the source gives them."""

    depth: Tensor  # [n, h, w]
    c2w: Tensor | None = None  # [n, 4, 4]
    intrinsics: Tensor | None = None  # [n, 4], as fractions of the frame's width and height
    owns_depth: bool = False  # nothing else holds `depth`, so making a scene of it may overwrite it
    # Measured depth is exact. Estimated depth is a network's. Relative depth has lost its offset as well.
    origin: Literal["measured", "estimated", "relative"] = "measured"


def windows(frames: int, length: int, overlap: int) -> list[range]:
    """Evenly spread ranges of `length` that share at least `overlap` frames with their neighbours."""
    if frames <= length:
        return [range(frames)]
    if not 0 < overlap < length:
        raise ValueError(f"Windows of {length} frames cannot overlap by {overlap}.")
    count = -(-(frames - overlap) // (length - overlap))
    return [range(start, start + length) for start in (i * (frames - length) // (count - 1) for i in range(count))]


def windows_between(cuts: Sequence[int], frames: int, length: int, overlap: int) -> list[range]:
    """No window spans a cut, since the network would take both sides for one place."""
    return [
        range(start + each.start, start + each.stop)
        for start, stop in itertools.pairwise((0, *cuts, frames))
        for each in windows(stop - start, length, overlap)
    ]


def _scale(known: Tensor, new: Tensor) -> float:
    """The factor that takes `new` depth to `known`, where both have a value."""
    ratio = (known / new)[:, ::4, ::4].flatten()
    ratio = ratio[ratio.isfinite() & (ratio > 0)]
    return float(ratio.median()) if len(ratio) else 1.0


def stitch(estimate: Callable[[range], Geometry], spans: list[range]) -> Geometry:
    """Estimate each span, fit it to the frames that it shares with those before, and fade from one to the other.

    The scale comes from depth, never from the cameras' positions, which say nothing on a tripod.
    """
    total, done = spans[-1].stop, 0
    c2w, intrinsics = torch.eye(4, dtype=torch.float64).repeat(total, 1, 1), torch.zeros(total, 4)
    for span in spans:
        part = estimate(span)
        if not done:
            depth = torch.empty(total, *part.depth.shape[1:])
        old, new, shared = slice(span.start, done), slice(done, span.stop), done - span.start
        fade = torch.arange(1, shared + 1) / (shared + 1)
        scale = _scale(depth[old], part.depth[:shared])
        before, after = depth[old], part.depth[:shared] * scale
        # Where the two disagree about the surface, a blend would float between them.
        alike, fraction = (after / before).log().abs() < SAME_SURFACE, fade[:, None, None]
        depth[old] = torch.where(alike, before.lerp(after, fraction), torch.where(fraction < 0.5, before, after))
        depth[new] = part.depth[shared:] * scale
        if part.c2w is not None:
            poses = part.c2w.double().clone()
            poses[:, :3, 3] *= scale
            if shared:
                poses = mean_pose(c2w[old] @ poses[:shared].inverse()) @ poses
                c2w[old] = blend(c2w[old], poses[:shared], fade)
            elif done:  # the pose is held across a cut
                poses = c2w[done - 1] @ between(poses[0], poses)
            c2w[new] = poses[shared:]
        if part.intrinsics is not None:
            intrinsics[old] = intrinsics[old].lerp(part.intrinsics[:shared], fade[:, None])
            intrinsics[new] = part.intrinsics[shared:]
        done = span.stop
    c2w_found, intrinsics_found = part.c2w is not None, part.intrinsics is not None
    poses_found = between(c2w[0], c2w) if c2w_found else None
    return Geometry(depth, poses_found, intrinsics if intrinsics_found else None, owns_depth=True, origin=part.origin)


def steady_intrinsics(intrinsics: Tensor) -> Tensor:
    """Per-frame intrinsics [T, 4] without their jitter: one lens for the clip, unless it clearly zooms."""

    def around(radius: int) -> Tensor:
        return (torch.arange(len(intrinsics))[:, None] + torch.arange(-radius, radius + 1)).clamp(
            0, len(intrinsics) - 1
        )

    smooth = intrinsics[around(MEDIAN_RADIUS)].median(1).values[around(MEAN_RADIUS)].mean(1)
    if smooth[:, 0].max() > ZOOM_RANGE * smooth[:, 0].min():
        return smooth
    # torch 2.14 gives uninitialised memory for the median along an expanded axis.
    return intrinsics.contiguous().median(0).values.expand_as(intrinsics)
