"""A camera path: OpenCV axes (x right, y down, z forward), camera-to-world, pixel centres at +0.5."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from .poses import blend

DEFAULT_FOV_DEGREES = 60.0  # across the longer side: about a 31 mm lens on full frame
MAX_ROTATION_ERROR = 0.02  # in RᵀR - I; files round their matrices, but a scale of 1% is refused


@dataclass(frozen=True, eq=False, init=False)
class Camera:
    """For each output frame: a pose, a lens and the source frame that it shows. Held in fp32 on the CPU."""

    c2w: Tensor  # [N, 4, 4]
    intrinsics: Tensor  # [N, 4]: fx, fy, cx, cy in pixels of `size`
    size: Size
    time: Tensor  # [N], in source frames
    locked: bool  # true if the source camera's own motion has been taken out of this path
    precise: bool  # true if `c2w` is held in fp64, for a path from a file whose origin is far away

    def __init__(
        self,
        c2w: Tensor,
        intrinsics: Tensor,
        size: Size,
        time: Tensor | None = None,
        locked: bool = False,
        precise: bool = False,
    ) -> None:
        c2w = torch.as_tensor(c2w).detach().to("cpu", torch.float64 if precise else torch.float32)
        intrinsics, time = (
            torch.as_tensor(value).detach().to("cpu", torch.float32)
            for value in (intrinsics, torch.arange(len(c2w)) if time is None else time)
        )
        require_shape("A camera's c2w", c2w.shape, ("N", 4, 4))
        require_shape("A camera's intrinsics", intrinsics.shape, (len(c2w), 4))
        require_shape("A camera's time", time.shape, (len(c2w),))
        if len(size) != 2 or min(size) < 1:
            raise ValueError(f"A camera's size must be (width, height), both above zero, but is {size}.")
        if not all(value.isfinite().all() for value in (c2w, intrinsics, time)):
            raise ValueError("A camera's poses, lenses and times must be finite.")
        if (intrinsics[:, :2] <= 0).any():
            raise ValueError("A camera's focal lengths must be above zero.")
        rotation = c2w[:, :3, :3]
        if ((rotation.mT @ rotation - torch.eye(3)).abs() > MAX_ROTATION_ERROR).any() or (rotation.det() < 0).any():
            raise ValueError("A camera's poses must be rotations and translations, with no scale or mirroring.")
        size = (int(size[0]), int(size[1]))
        self.__dict__.update(c2w=c2w, intrinsics=intrinsics, size=size, time=time, locked=locked, precise=precise)

    def __len__(self) -> int:
        return len(self.c2w)

    def __getitem__(self, frames: slice | Tensor | Sequence[int]) -> "Camera":
        return dataclasses.replace(
            self, c2w=self.c2w[frames], intrinsics=self.intrinsics[frames], time=self.time[frames]
        )

    @property
    def nearest_frames(self) -> Tensor:
        """The source frame nearest to each of its times."""
        return (self.time + 0.5).floor().long()

    def at(self, positions: Tensor) -> "Camera":
        """The path at fractional frames."""
        positions = positions.double().clamp(0, len(self) - 1)
        before, fraction = self[positions.floor().long()], positions.frac()
        if not fraction.any():
            return before
        after = self[positions.ceil().long()]
        intrinsics, time = (
            before.intrinsics.lerp(after.intrinsics, fraction[:, None].float()),
            before.time.lerp(after.time, fraction.float()),
        )
        return dataclasses.replace(self, c2w=blend(before.c2w, after.c2w, fraction), intrinsics=intrinsics, time=time)

    def resized(self, size: Size) -> "Camera":
        """The same view on another grid of pixels."""
        scale = torch.tensor([size[0] / self.size[0], size[1] / self.size[1]] * 2, dtype=torch.float64)
        return dataclasses.replace(self, intrinsics=self.intrinsics * scale, size=size)

    def matches(self, other: "Camera") -> bool:
        """Whether both show the same thing, whatever their sizes."""
        return len(other) == len(self) and bool(self.agrees(other).all())

    def agrees(self, other: "Camera", tolerance: float = 1e-5) -> Tensor:
        """[N]: the frames in which two paths of one length show the same thing."""
        mine, theirs = (
            torch.cat((each.c2w.flatten(1), each.intrinsics, each.time[:, None]), dim=1).to(self.c2w.dtype)
            for each in (self, other.resized(self.size))
        )
        return torch.isclose(mine, theirs, atol=tolerance).all(1)


def centred_intrinsics(size: Size, fov_x_degrees: float | None = None) -> Tensor:
    """Centred intrinsics [4] with square pixels."""
    across, degrees = (size[0], fov_x_degrees) if fov_x_degrees else (max(size), DEFAULT_FOV_DEGREES)
    if not 0 < degrees < 180:
        raise ValueError(f"A field of view must be between 0 and 180 degrees, but is {degrees}.")
    focal = across / 2 / math.tan(math.radians(degrees) / 2)
    return torch.tensor([focal, focal, size[0] / 2, size[1] / 2])


def still_camera(frames: int, intrinsics: Tensor, size: Size) -> Camera:
    return Camera(torch.eye(4).repeat(frames, 1, 1), intrinsics.expand(frames, -1), size)


def lift(u: Tensor, v: Tensor, depth: Tensor, intrinsics: Tensor) -> Tensor:
    """Camera-space points [..., 3] at pixel positions and z-depths. `intrinsics` [..., 4] broadcasts against them."""
    fx, fy, cx, cy = intrinsics.unbind(-1)
    return torch.stack(torch.broadcast_tensors((u - cx) / fx * depth, (v - cy) / fy * depth, depth), dim=-1)


def project(points: Tensor, intrinsics: Tensor) -> Tensor:
    """Pixel positions [..., 2] of camera-space points [..., 3]."""
    return points[..., :2] / points[..., 2:] * intrinsics[..., :2] + intrinsics[..., 2:]
