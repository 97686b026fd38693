"""Turn depth maps from any source into z-depth for a clip."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from ..images import as_bytes, pick, same_aspect, size_of, stack_frames, within_area
from ..media.boxes import Box
from ..media.footage import FileFrames
from ..progress import SILENT, Progress
from .colour_maps import Decoder
from .layout import MAX_MEAN_TINT, Layout, find_layout
from .stitch import Geometry

DepthKind = Literal["auto", "distance", "disparity", "distance, near is white"]
DEPTH_KINDS: tuple[DepthKind, ...] = get_args(DepthKind)

DEFAULT_DEPTH_RATIO = 10.0  # far : near, for maps that have lost their scale
MAX_STORED_PIXELS = 1280 * 832  # in one frame; the warp solves no finer geometry than this
MAX_STORED_VALUES = 2**30  # in a whole clip, which is 4 GiB
MAX_PICTURE_VALUE = 1.5  # resizing can overshoot 1 a little; higher values are measurements, and no picture
RANGE_SAMPLES = 2**20  # values from which a clip's nearest and farthest are estimated
RANGE_QUANTILES = (0.0005, 0.9995)  # leave out stray pixels, which would otherwise set the scale of the whole clip
MAX_ASPECT_FACTOR = 1.25  # networks round small sizes coarsely; 4:3 against 16:9 is 1.33, and is refused


@dataclass(frozen=True, eq=False)
class DepthMaps:
    values: Tensor  # [T, h, w]
    measured: bool  # numbers in some unit (EXR, 16-bit PNG, model geometry) rather than a picture in 0..1
    usual_kind: DepthKind | None  # what this source holds unless the artist says otherwise; None if it could be either
    colour_panel: Box | None = None  # where the source shows the clip itself, if it has colour beside depth
    c2w: Tensor | None = None  # [T, 4, 4], if a solver saved its poses with the depth
    intrinsics: Tensor | None = None  # [T, 4], as fractions of the frame's width and height
    is_estimated: bool = False  # the file is known to be a network's
    notes: tuple[str, ...] = ()  # what was assumed or left out, in words for the artist

    def __post_init__(self) -> None:
        require_shape("Depth", self.values.shape, ("T", "H", "W"))


def _stored_size(maps: Tensor, clip_length: int) -> Size:
    return within_area(size_of(maps), min(MAX_STORED_PIXELS, MAX_STORED_VALUES / clip_length))


def _picked(maps: Tensor, size: Size) -> Tensor:
    """`pick`, one frame at a time, so that its intermediate copies stay small."""
    return maps if size_of(maps) == size else stack_frames((pick(each, size)[0] for each in maps.split(1)), len(maps))


def compact(maps: Tensor, clip_length: int) -> Tensor:
    """Maps [n, H, W] at no more resolution than a scene of that length keeps. Small enough maps are not copied."""
    return _picked(maps, _stored_size(maps, clip_length))


def grey(image: Tensor, name: str) -> Tensor:
    """A view of one channel of a grey picture [H, W, C] in 0..1. A picture in colour is refused."""
    if image.shape[-1] < 3:
        return image[..., 0]
    probe = image[::8, ::8, :3].float().nan_to_num(0, 0, 0)
    if (probe.amax(-1) - probe.amin(-1)).mean() > MAX_MEAN_TINT / 255 * max(1.0, float(probe.mean())):
        raise ValueError(f"{name} has colour where grey depth was expected. Export all of it as grey.")
    return image[..., 1]


def rgb_bytes(images: Tensor | FileFrames, numbers: Iterable[int]) -> list[np.ndarray]:
    return [as_bytes(images[number, ..., :3].nan_to_num(0, 0, 0)).cpu().numpy() for number in numbers]


def from_colour_map(images: Tensor | FileFrames, colour_map: str, layout: Layout, progress: Progress) -> DepthMaps:
    decode, length = Decoder(colour_map), len(images)
    maps = (decode(layout.panel(rgb_bytes(images, [number])[0])) for number in progress.track(range(length)))
    values = stack_frames((compact(torch.from_numpy(each)[None], length)[0] for each in maps), length)
    return DepthMaps(values, False, "disparity", layout.colour)


def from_pictures(images: Tensor, progress: Progress = SILENT) -> DepthMaps:
    """From images [T, H, W, C]. The maps of grey ones are a view of them, unless they are too large to store."""
    layout = Layout() if images.shape[-1] < 3 else find_layout(partial(rgb_bytes, images), len(images), "The depth")
    if layout.colour_map:
        return from_colour_map(images, layout.colour_map, layout, progress)
    if layout.depth:
        images = images[:, layout.depth.rows, layout.depth.columns]
    for image in images:
        grey(image, "The depth")
    values = compact(images[..., 0 if images.shape[-1] < 3 else 1], len(images))
    measured = any(frame.nan_to_num(0, 0, 0).max() > MAX_PICTURE_VALUE for frame in values)
    return DepthMaps(values, measured, None if measured else "disparity", layout.colour)


def from_network(depth: Tensor, sky: Tensor | None, threshold: float) -> Tensor:
    """A network's depth [T, H, W] as a scene stores it, and infinite where `sky` reaches `threshold`.

    It is returned as it is if that changes nothing.
    """
    size = _stored_size(depth, len(depth))
    if sky is not None and not any((frame >= threshold).any() for frame in sky):
        sky = None
    if sky is None and size == size_of(depth):
        return depth.to("cpu", torch.float32)

    def stored(number: int) -> Tensor:
        frame = depth[number].to("cpu", torch.float32)
        frame = frame if sky is None else frame.masked_fill(sky[number].cpu() >= threshold, torch.inf)
        return pick(frame[None], size)[0]

    return stack_frames(map(stored, range(len(depth))), len(depth))


def extremes(values: Tensor, positive: bool) -> tuple[float, float]:
    """The clip's lowest and highest finite value, leaving out stray pixels."""
    probe = _picked(values, within_area(size_of(values), RANGE_SAMPLES / len(values))).float().flatten()
    probe = probe[probe.isfinite() & ((probe > 0) | (not positive))]
    if not len(probe):
        raise ValueError("The depth has no usable value: all of it is zero, negative, infinite or NaN.")
    low, high = probe.quantile(torch.tensor(RANGE_QUANTILES)).tolist()
    return low, high


def to_depth(
    maps: DepthMaps, kind: DepthKind = "auto", depth_ratio: float | None = None, in_place: bool = False
) -> Tensor:
    """z-depth [T, h, w], with 0 for unknown and inf for sky.

    Measured distance keeps its units unless `depth_ratio` is given. Anything else has lost its scale and offset,
    so the clip's nearest value goes to 1 and its farthest to `depth_ratio`.

    Maps that need no change are returned without a copy. Others are overwritten only with `in_place`.
    """
    held = maps.usual_kind if kind == "auto" else kind
    if held is None:
        raise ValueError(
            "This depth has values above 1, which could be distance or disparity. Say which with depth_kind, on "
            "Scene From Depth or Solve Camera (--depth-kind on the command line)."
        )
    if depth_ratio is not None and depth_ratio < 1:
        raise ValueError(f"The depth ratio is far : near, so it cannot be below 1, but it is {depth_ratio}.")
    return _converted(maps, held, depth_ratio, in_place)


def to_geometry(maps: DepthMaps, kind: DepthKind = "auto", depth_ratio: float | None = None) -> Geometry:
    """Disparity with no `depth_ratio` is marked as relative, so that making a scene of it estimates the ratio."""
    depth, held = to_depth(maps, kind, depth_ratio), maps.usual_kind if kind == "auto" else kind
    owns_depth = depth is not maps.values
    if held == "disparity" and depth_ratio is None:
        return Geometry(depth, owns_depth=owns_depth, origin="relative")
    is_exact = maps.measured and held == "distance" and not maps.is_estimated
    return Geometry(depth, owns_depth=owns_depth, origin="measured" if is_exact else "estimated")


def _converted(maps: DepthMaps, held: DepthKind, depth_ratio: float | None, in_place: bool) -> Tensor:
    values, in_units = maps.values, maps.measured and held == "distance"
    low, high = extremes(values, positive=in_units)
    keeps_units, far = in_units and depth_ratio is None, depth_ratio or DEFAULT_DEPTH_RATIO
    is_storable = values.dtype == torch.float32 and values.is_contiguous()
    if keeps_units and is_storable and values.min() >= 0:  # the minimum is NaN if any value is
        return values

    def converted(frame: Tensor) -> Tensor:
        if keeps_units:
            return frame.nan_to_num(0, torch.inf, 0).clamp_(min=0)
        depth = (frame - low).div_(high - low or 1)
        if held == "disparity":  # stray pixels may come to about half the nearest distance, and no nearer
            depth.clamp_(0, 2).mul_(1 - 1 / far).add_(1 / far).reciprocal_()
        elif held == "distance":
            depth.clamp_(min=0).mul_(far - 1).add_(1)
        else:
            depth.clamp_(max=1).mul_(1 - far).add_(far)
        if in_units:
            depth.masked_fill_(frame <= 0, 0)
        return depth.nan_to_num_(0, torch.inf, 0)

    result = values if in_place and is_storable else values.new_empty(values.shape, dtype=torch.float32)
    for number, frame in enumerate(values):
        result[number] = converted(frame.float())
    return result


def require_fit(name: str, maps: Tensor, frames: int, size: Size, whose: str = "the video") -> None:
    """Maps may have any resolution, since depth networks round theirs, but must show the same frames."""
    if len(maps) != frames:
        raise ValueError(f"{name} has {len(maps)} frames and {whose} has {frames}. Trim both to the same range.")
    width, height = size_of(maps)
    # Some networks squeeze every picture into a square.
    if width != height and not same_aspect((width, height), size, MAX_ASPECT_FACTOR):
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
