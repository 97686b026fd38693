"""Camera moves. Each takes a path and gives a new one, so they chain."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .camera import Camera
from .poses import between, from_rotvec, pose, transform

EASINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "smooth": lambda t: t**3 * (t * (6 * t - 15) + 10),  # smootherstep: no speed or acceleration at either end
    "linear": lambda t: t,
    "ease in": lambda t: 1 - (t * math.pi / 2).cos(),
    "ease out": lambda t: (t * math.pi / 2).sin(),
}


@dataclass(frozen=True)
class Timing:
    """When a move plays. Before `first` it has not begun; after `last` it holds."""

    first: int = 0
    last: int = -1  # negative counts from the end
    easing: str = "smooth"
    there_and_back: bool = False

    def progress(self, frames: int, swing: bool = False) -> Tensor:
        """How far the move has gone at each frame. A swing goes to +1 and then across to -1."""
        last = self.last % frames if -frames <= self.last < 0 else self.last
        if frames == 1:
            return torch.tensor([0.0 if self.there_and_back else 1.0], dtype=torch.float64)
        if not 0 <= self.first < last < frames:
            raise ValueError(
                f"The move runs from frame {self.first} to frame {self.last}, "
                f"but it needs a first frame before its last, both within 0 to {frames - 1}."
            )
        stops = torch.tensor([0, 1, *[-1] * swing, *[0] * self.there_and_back], dtype=torch.float64)
        lengths = stops.diff().abs()
        travelled = (torch.arange(frames) - self.first).double() / (last - self.first) * lengths.sum()
        legs = ((travelled[:, None] - (lengths.cumsum(0) - lengths)) / lengths).clamp(0, 1)
        return EASINGS[self.easing](legs) @ stops.diff()


@dataclass(frozen=True)
class Rig:
    """The camera, pivot, vertical and unit of length that a move uses in each frame, in fp64 world coordinates."""

    camera: Camera
    pivot: Tensor  # [N, 3], the subject
    down: Tensor  # [N, 3], the source camera's own, so that pans and orbits stay level after a tilt or a roll
    unit: Tensor  # [N], the subject's depth from the source camera

    @property
    def c2w(self) -> Tensor:
        return self.camera.c2w.double()

    def axis(self, index: int) -> Tensor:
        """The camera's right (0), down (1) or forward (2)."""
        return self.c2w[:, :3, index]

    def turned(self, axis: Tensor, degrees: Tensor, centre: Tensor | None = None) -> Camera:
        position = self.c2w[:, :3, 3]
        centre = position if centre is None else centre
        turn = from_rotvec(axis * degrees.deg2rad()[:, None])
        moved = centre + (turn @ (position - centre)[..., None])[..., 0]
        return dataclasses.replace(self.camera, c2w=pose(turn @ self.c2w[:, :3, :3], moved))

    def shifted(self, axis: Tensor, distance: Tensor) -> Camera:
        position = self.c2w[:, :3, 3] + axis * distance[:, None]
        return dataclasses.replace(self.camera, c2w=pose(self.c2w[:, :3, :3], position))


def _zoomed(camera: Camera, factor: Tensor) -> Camera:
    intrinsics = camera.intrinsics.clone()
    intrinsics[:, :2] *= factor[:, None]
    return dataclasses.replace(camera, intrinsics=intrinsics)


def orbit(rig: Rig, progress: Tensor, degrees_right: float, degrees_up: float = 0.0) -> Camera:
    """Circle the subject, which keeps its place in the frame."""
    raised = dataclasses.replace(rig, camera=rig.turned(rig.axis(0), -degrees_up * progress, rig.pivot))
    return raised.turned(rig.down, -degrees_right * progress, rig.pivot)


def pan(rig: Rig, progress: Tensor, degrees_right: float) -> Camera:
    return rig.turned(rig.down, degrees_right * progress)


def tilt(rig: Rig, progress: Tensor, degrees_up: float) -> Camera:
    return rig.turned(rig.axis(0), degrees_up * progress)


def roll(rig: Rig, progress: Tensor, degrees_clockwise: float) -> Camera:
    return rig.turned(rig.axis(2), degrees_clockwise * progress)


def dolly(rig: Rig, progress: Tensor, distance_in: float) -> Camera:
    return rig.shifted(rig.axis(2), distance_in * rig.unit * progress)


def truck(rig: Rig, progress: Tensor, distance_right: float) -> Camera:
    return rig.shifted(rig.axis(0), distance_right * rig.unit * progress)


def crane(rig: Rig, progress: Tensor, distance_up: float) -> Camera:
    return rig.shifted(rig.down, -distance_up * rig.unit * progress)


def zoom(rig: Rig, progress: Tensor, factor: float) -> Camera:
    return _zoomed(rig.camera, factor**progress)


def dolly_zoom(rig: Rig, progress: Tensor, distance_in: float) -> Camera:
    """Dolly, and zoom the other way so that the subject keeps its size and position in the frame."""
    depth = ((rig.pivot - rig.c2w[:, :3, 3]) * rig.axis(2)).sum(-1)
    remaining = depth - distance_in * rig.unit * progress
    if (torch.minimum(depth, remaining) <= 0).any():
        raise ValueError("A dolly-zoom must keep the subject in front of the camera. Use a shorter distance.")
    return _zoomed(dolly(rig, progress, distance_in), remaining / depth)


MOVES: dict[str, Callable[..., Camera]] = {
    "orbit": orbit,
    "arc": orbit,  # with a swing to both sides
    "pan": pan,
    "tilt": tilt,
    "roll": roll,
    "dolly": dolly,
    "truck": truck,
    "crane": crane,
    "zoom": zoom,
    "dolly-zoom": dolly_zoom,
}
ON_THE_SPOT = ("pan", "tilt", "roll", "zoom")


def make_rig(camera: Camera, source: Camera, subject: Tensor, lock: bool = False, first: int = 0) -> Rig:
    """`source` is the source camera at each of `camera`'s frames, and `subject` [N, 3] the pivot as it sees it.

    With `lock`, the source's own motion is taken out and the pivot stays where it is at frame `first`.
    """
    base = source.c2w.double()
    pivot = transform(base, subject.double()[:, None])[:, 0]
    unit = subject[:, 2].double().median().expand(len(camera))
    if lock and not camera.locked:
        intrinsics = camera.intrinsics * source.intrinsics[0] / source.intrinsics
        camera = dataclasses.replace(
            camera, c2w=base[0] @ between(base, camera.c2w), intrinsics=intrinsics, locked=True
        )
    if camera.locked:
        base, pivot = base[:1].expand_as(base), pivot[min(first, len(pivot) - 1)].expand_as(pivot)
    return Rig(camera, pivot, base[:, :3, 1], unit)


def move_camera(
    camera: Camera, source: Camera, subject: Tensor, move: str, timing: Timing, lock: bool = False, **amounts: float
) -> Camera:
    """Add one of `MOVES` to `camera`. The other arguments are those of `make_rig`."""
    progress = timing.progress(len(camera), swing=move == "arc")
    return MOVES[move](make_rig(camera, source, subject, lock, timing.first), progress, **amounts)
