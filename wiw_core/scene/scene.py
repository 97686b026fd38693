"""The source clip with its depth and its camera."""

import bisect
import functools
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera.camera import Camera
from ..checks import require_shape
from ..grid import Size
from ..images import as_bytes, as_float, dilate, pick
from ..media.frames import Frames, read_frames, unedited
from ..media.playback import Playback
from .fingerprint import DEPTH_QUANTILES, THUMBNAIL_SIZE, Content, summarise_painting
from .withheld import NOTHING_WITHHELD, Withheld


@dataclass(frozen=True, eq=False)
class Scene:
    """Depth and mask cover the same view as the frames, at any resolution."""

    frames: Frames  # [T, H, W, 3]: floats in 0..1, or bytes
    depth: Tensor  # [T, h, w] along z; 0 is unknown and inf is sky
    camera: Camera
    playback: Playback = field(default_factory=Playback)
    mask: Tensor | None = None  # [T, h, w]; true, or over 0.5, on the subject
    breaks: tuple[int, ...] = ()  # frames at which the camera's track starts afresh, as after a cut
    withheld: Withheld = NOTHING_WITHHELD  # where an edit has painted over the frames
    unfilmed: int = 0  # frames at the end that were added to go on past the clip
    # [T, h, w], at any resolution: how far a network's inverse depth disagreed with itself over time, or with the
    # picture's edges, as a fraction of its range. It is None for measured depth.
    depth_error: Tensor | None = None
    notes: tuple[str, ...] = ()  # what had to be estimated to make it, in words for the artist
    # Where its world's origin lies in its matchmove's, if that one's is too far away for fp32. Saved paths add it back.
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        require_shape("A scene's frames", self.frames.shape, ("T", "H", "W", 3))
        require_shape("A scene's depth", self.depth.shape, (len(self), "H", "W"))
        if self.mask is not None:
            require_shape("A scene's mask", self.mask.shape, (len(self), "H", "W"))
        size = (self.frames.shape[2], self.frames.shape[1])
        if len(self.camera) != len(self) or self.camera.size != size:
            raise ValueError(
                f"A scene of {len(self)} frames at {size} needs a camera of that length and size, "
                f"not {len(self.camera)} at {self.camera.size}."
            )

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def size(self) -> Size:
        return self.camera.size

    @property
    def filmed(self) -> int:
        return len(self) - self.unfilmed

    @property
    def is_edited(self) -> bool:
        return not self.withheld.is_empty

    @functools.cached_property
    def content(self) -> Content:
        """What its fingerprint is made of. This reads every frame, once."""
        frames = torch.arange(self.filmed)
        masks = (self.withheld.masks_at(frame).cpu() for frame in frames.split(1))
        edited = torch.cat([F.adaptive_max_pool2d(mask.float(), THUMBNAIL_SIZE) > 0 for mask in masks])
        thumbnails = as_bytes(read_frames(unedited(self.frames), frames, THUMBNAIL_SIZE)) * ~edited[..., None]
        painting = None
        if self.is_edited:
            painting = summarise_painting(self.colours(frames[:1], self.size), self.withheld.masks[:1].cpu())
        depth = pick(self.depth[: self.filmed], THUMBNAIL_SIZE).float().cpu().flatten(1)
        known = depth.reciprocal().where(depth > 0, torch.nan)
        inverse_depth = known.nanquantile(torch.tensor(DEPTH_QUANTILES), dim=1).T.nan_to_num(0)
        return Content(thumbnails, edited, inverse_depth, painting)

    def frames_shown(self, camera: Camera) -> Tensor:
        """The source frame nearest to each of `camera`'s times."""
        frames = camera.nearest_frames
        if frames.min() < 0 or frames.max() >= len(self):
            raise ValueError(
                f"The camera shows source frames {int(frames.min())} to {int(frames.max())}, "
                f"but the scene has 0 to {len(self) - 1}. It was made for another clip."
            )
        return frames

    def unbroken(self, frame: int) -> range:
        """The frames whose poses are known relative to this one's."""
        after = bisect.bisect_right(self.breaks, frame)
        return range(*(0, *self.breaks, len(self))[after : after + 2])

    def transient(self, frame: int, size: Size, device: torch.device) -> Tensor:
        """[1, H, W]: the subject and the withheld region of `frame`, which say nothing about any other moment."""
        transient = self.withheld.region(torch.tensor([frame]), size, device)
        if self.mask is not None:
            transient |= pick(self.mask[frame, None].to(device), size) > 0.5
        return dilate(transient, 1)

    def colours(self, frames: Tensor, size: Size, device: torch.device | str = "cpu") -> Tensor:
        """Those frames as floats [n, H, W, 3] at `size`. What an edit replaces is never among them."""
        return as_float(self.pixels(frames, size, device))

    def pixels(self, frames: Tensor, size: Size, device: torch.device | str = "cpu") -> Tensor:
        """The same, as bytes if that is how they are held."""
        return read_frames(self.frames, frames, size, device)
