"""Small operations on batches of images [N, H, W, C] and maps [N, H, W]."""

import math
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from .grid import Size

# A GPU keeps an antialiasing filter in shared memory. That overflows past about 47x on CUDA, and 31x with AMD's
# wider warps.
MAX_DEVICE_SHRINK = 30
# Other programs round a picture's sides to multiples of 8 to 32, which changes its aspect ratio by up to about 4%.
ROUNDED_ASPECT = math.exp(0.04)


def size_of(images: Tensor) -> Size:
    return images.shape[2], images.shape[1]


def same_aspect(first: Size, second: Size, factor: float = ROUNDED_ASPECT) -> bool:
    """Whether the two aspect ratios differ by less than `factor`."""
    products = first[0] * second[1], second[0] * first[1]
    return max(products) < factor * min(products)


def stack_frames(frames: Iterable[Tensor], expected: int) -> Tensor:
    """Like torch.stack, but it copies each frame into place as it arrives, and so never holds the clip twice.

    A video may decode to more or fewer frames than `expected`, and the result has as many as there were.
    """
    stack, count = torch.empty(0), 0
    for count, frame in enumerate(frames, start=1):
        if count == 1:
            stack = frame.new_empty(max(1, expected), *frame.shape)
        elif count > len(stack):
            stack.resize_(2 * count, *frame.shape)
        stack[count - 1] = frame
    return stack[:count]


def within_area(size: Size, pixels: float) -> Size:
    """`size`, scaled down to about `pixels` if it is larger."""
    scale = min(1.0, (pixels / (size[0] * size[1])) ** 0.5)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def as_float(images: Tensor) -> Tensor:
    return images.float().div_(255) if images.dtype == torch.uint8 else images.float()


def as_bytes(images: Tensor) -> Tensor:
    return images if images.dtype == torch.uint8 else images.clamp(0, 1).mul_(255).round_().to(torch.uint8)


def resize(images: Tensor, size: Size) -> Tensor:
    """Antialiased bicubic, in the type and on the device given."""
    if size_of(images) == size:
        return images
    if not images.is_cpu and any(old > MAX_DEVICE_SHRINK * new for old, new in zip(size_of(images), size)):
        return resize(images.cpu(), size).to(images.device)
    direct = images.dtype == torch.uint8 and images.device.type == "cpu"  # torch has a fast path for these
    planes = (images if direct else as_float(images)).permute(0, 3, 1, 2)
    resized = F.interpolate(planes, size[::-1], mode="bicubic", antialias=True).permute(0, 2, 3, 1)
    return as_bytes(resized) if images.dtype == torch.uint8 else resized.clamp_(0, 1).to(images.dtype)


def pick(maps: Tensor, size: Size) -> Tensor:
    """Resize by taking the nearest value, so that depth is never blended across an edge."""
    if size_of(maps) == size:
        return maps
    rows, columns = (
        ((torch.arange(new, device=maps.device) + 0.5) * (old / new)).long()
        for new, old in zip(size[::-1], maps.shape[1:3])
    )
    if len(rows) > maps.shape[1]:  # whole rows copy far faster than single values, so do those at the larger size
        return maps.index_select(2, columns).index_select(1, rows)
    return maps.index_select(1, rows).index_select(2, columns)


def stretch(maps: Tensor, size: Size) -> Tensor:
    """Bilinear resize of maps."""
    return maps if size_of(maps) == size else F.interpolate(maps[:, None], size[::-1], mode="bilinear")[:, 0]


def pixel_centres(size: Size, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """The pixels' centres in pixels: u [W] and v [H, 1], which broadcast to the whole grid."""
    return torch.arange(size[0], device=device) + 0.5, torch.arange(size[1], device=device)[:, None] + 0.5


def _spread(maps: Tensor, radius: int, choose: Callable[..., Tensor]) -> Tensor:
    """A square minimum or maximum filter from shifted copies, which is many times faster than pooling on a CPU."""
    for axis in (1, 2):
        reach = 0
        while reach < radius and (length := maps.shape[axis] - (shift := min(reach + 1, radius - reach))) > 0:
            spread = maps.clone()
            for to, source in ((0, shift), (shift, 0)):
                part = spread.narrow(axis, to, length)
                choose(part, maps.narrow(axis, source, length), out=part)
            maps, reach = spread, reach + shift
    return maps


def dilate(maps: Tensor, radius: int) -> Tensor:
    return _spread(maps, radius, torch.maximum)


def erode(maps: Tensor, radius: int) -> Tensor:
    return _spread(maps, radius, torch.minimum)


def box_mean(maps: Tensor, radius: int, outside: float | None = None) -> Tensor:
    """The mean over a square round each pixel. The maps are padded with `outside`, or else with their edge pixels."""
    side, padding = 2 * radius + 1, (radius + 1, radius) * 2
    sums = F.pad(maps, padding, mode="replicate") if outside is None else F.pad(maps, padding, value=outside)
    for axis in (2, 1):
        sums = sums.cumsum(axis)
        length = sums.shape[axis] - side
        sums = sums.narrow(axis, side, length) - sums.narrow(axis, 0, length)
    return sums.div_(side * side)


def sample(images: Tensor, u: Tensor, v: Tensor, mode: str = "bilinear") -> Tensor:
    """Values [N, h, w, C] at positions [N, h, w] given as fractions of the width and height."""
    grid = torch.stack((u, v), dim=-1).mul_(2).sub_(1)
    planes = F.grid_sample(images.permute(0, 3, 1, 2), grid, mode, padding_mode="border", align_corners=False)
    return planes.permute(0, 2, 3, 1)
