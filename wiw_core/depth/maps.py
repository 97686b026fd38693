"""Turn depth maps from any source into z-depth for a clip."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from ..images import pick, size_of, within_area

DepthKind = Literal["auto", "distance", "disparity", "distance, near is white"]
DEPTH_KINDS: tuple[DepthKind, ...] = get_args(DepthKind)

DEFAULT_DEPTH_RATIO = 10.0  # far : near, for maps that have lost their scale
MAX_STORED_PIXELS = 1280 * 832  # a frame; the warp solves no finer geometry than this
MAX_STORED_VALUES = 2**30  # a clip


@dataclass(frozen=True, eq=False)
class DepthMaps:
    values: Tensor  # [T, h, w]
    measured: bool  # numbers in some unit (EXR, 16-bit PNG, model geometry) rather than a picture in 0..1
    usual_kind: DepthKind | None  # what this source holds unless the artist says otherwise; None if it could be either

    def __post_init__(self) -> None:
        require_shape("Depth", self.values.shape, ("T", "H", "W"))


def compact(maps: Tensor, clip_length: int) -> Tensor:
    """Maps [n, H, W] at no more resolution than a scene of that length keeps."""
    return pick(maps, within_area(size_of(maps), min(MAX_STORED_PIXELS, MAX_STORED_VALUES / clip_length)))


def grey(image: Tensor, name: str) -> Tensor:
    """The one channel of a grey picture [H, W, C] in 0..1. Lossy video tints grey a little; a colour map, a lot."""
    if image.shape[-1] < 3:
        return image[..., 0].float()
    probe = image[::8, ::8, :3].float().nan_to_num(0, 0, 0)
    if (probe.amax(-1) - probe.amin(-1)).mean() > 0.04 * max(1.0, float(probe.mean())):
        raise ValueError(f"{name} is in colour, so it is a colour map or an ordinary picture. Export depth as grey.")
    return image[..., 1].float()


def from_pictures(images: Tensor) -> DepthMaps:
    """From grey images [T, H, W, C]."""
    values = torch.cat([compact(grey(image, "The depth")[None], len(images)) for image in images])
    measured = bool(values.nan_to_num(0, 0, 0).max() > 1.5)
    return DepthMaps(values, measured, None if measured else "disparity")


def _extremes(values: Tensor, positive: bool) -> tuple[float, float]:
    """The clip's lowest and highest finite value, leaving out stray pixels."""
    probe = pick(values, within_area(size_of(values), 2**20 / len(values))).flatten()
    probe = probe[probe.isfinite() & ((probe > 0) | (not positive))]
    if not len(probe):
        raise ValueError("The depth has no usable value: all of it is zero, negative, infinite or NaN.")
    low, high = probe.quantile(torch.tensor([0.0005, 0.9995])).tolist()
    return low, high


def looks_inverted(depth: Tensor) -> bool:
    """Whether a scene with things in it comes nearer towards the top. A floor makes nearly all do the opposite."""
    probe = pick(depth[:: -(-len(depth) // 16)], (24, 24))

    def farther(first: Tensor, second: Tensor) -> Tensor:
        known = (first > 0) & (second > 0)
        return ((first > 1.02 * second).float() - (second > 1.02 * first).float()).where(known, torch.nan)

    left, right = (farther(side, probe[..., 8:-8]) for side in (probe[..., :-16], probe[..., 16:]))
    return bool(farther(probe[:, :-8], probe[:, 8:]).nanmean() < -0.3 and (left * right > 0).float().mean() > 0.05)


def to_depth(maps: DepthMaps, kind: DepthKind = "auto", depth_ratio: float | None = None) -> Tensor:
    """z-depth [T, h, w], with 0 for unknown and inf for sky.

    Measured distance keeps its units unless `depth_ratio` is given. Anything else has lost its scale and offset,
    so the clip's nearest value goes to 1 and its farthest to `depth_ratio`.
    """
    held = maps.usual_kind if kind == "auto" else kind
    if held is None:
        raise ValueError("This depth has values above 1, which could be distance or disparity. Say which kind it is.")
    if depth_ratio is not None and depth_ratio < 1:
        raise ValueError(f"The depth ratio is far : near, so it cannot be below 1, but it is {depth_ratio}.")
    depth = _converted(maps, held, depth_ratio)
    if kind == "auto" and looks_inverted(depth):
        other = "disparity" if held == "distance" else "distance"
        raise ValueError(
            f"The depth looks inverted: read as {held}, the top of the picture is nearer than the bottom. "
            f"Set its kind to {other}, or if that is truly so, to {held}."
        )
    return depth


def _converted(maps: DepthMaps, held: DepthKind, depth_ratio: float | None) -> Tensor:
    values = maps.values.float()
    in_units = maps.measured and held == "distance"
    low, high = _extremes(values, positive=in_units)
    if in_units and depth_ratio is None:
        return values.nan_to_num(0, torch.inf, 0).clamp_(min=0)
    far = depth_ratio or DEFAULT_DEPTH_RATIO
    depth = (values - low).div_(high - low or 1)
    if held == "disparity":
        depth.clamp_(0, 2).mul_(1 - 1 / far).add_(1 / far).reciprocal_()
    elif held == "distance":
        depth.clamp_(min=0).mul_(far - 1).add_(1)
    else:
        depth.clamp_(max=1).mul_(1 - far).add_(far)
    if in_units:
        depth.masked_fill_(values <= 0, 0)
    return depth.nan_to_num_(0, torch.inf, 0)


def require_fit(name: str, maps: Tensor, frames: int, size: Size, whose: str = "the video") -> None:
    """Maps may have any resolution, since depth networks round theirs, but must show the same frames."""
    if len(maps) != frames:
        raise ValueError(f"{name} has {len(maps)} frames and {whose} has {frames}. Trim both to the same range.")
    width, height = size_of(maps)
    if not 0.8 < (width / height) / (size[0] / size[1]) < 1.25 and width != height:
        raise ValueError(
            f"{name} is {width}x{height} and {whose} is {size[0]}x{size[1]}. "
            "One of them is rotated, cropped or from another clip."
        )


def fit_mask(mask: Tensor | None, frames: int, size: Size) -> Tensor | None:
    """A scene's mask from one mask for all frames, or one for each. An empty one marks no subject."""
    if mask is None or not mask.max() > 0.5:
        return None
    masks = compact(mask.reshape(-1, *mask.shape[-2:]), frames) > 0.5
    masks = masks.expand(frames, -1, -1) if len(masks) == 1 else masks
    require_fit("The mask", masks, frames, size)
    return masks
