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
from ..images import as_bytes, as_float, dilate, pick, resize
from ..media.frames import Frames
from ..media.playback import Playback
from .edit import Edit
from .fingerprint import THUMBNAIL_SIZE, Content


@dataclass(frozen=True, eq=False)
class Scene:
    """Depth and mask cover the same view as the frames, at any resolution."""

    frames: Frames  # [T, H, W, 3]: floats in 0..1, or bytes
    depth: Tensor  # [T, h, w] along z; 0 is unknown and inf is sky
    camera: Camera
    playback: Playback = field(default_factory=Playback)
    mask: Tensor | None = None  # [T, h, w]; true, or over 0.5, on the subject
    breaks: tuple[int, ...] = ()  # frames at which the camera's track starts afresh, as after a cut
    edit: Edit | None = None
    unfilmed: int = 0  # frames at the end that were added to go on past the clip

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

    @functools.cached_property
    def content(self) -> Content:
        """What its fingerprint is made of. This reads every frame, once."""
        frames = torch.arange(self.filmed)
        thumbnails = as_bytes(self.pixels(frames, THUMBNAIL_SIZE))
        edited = torch.zeros(thumbnails.shape[:3], dtype=torch.bool)
        if self.edit:
            edited = torch.cat(
                [
                    F.adaptive_max_pool2d(mask.float(), THUMBNAIL_SIZE) > 0
                    for mask in self.edit.masks[: self.filmed].split(1)
                ]
            )
        depth = pick(self.depth[: self.filmed], THUMBNAIL_SIZE).float().cpu().flatten(1)
        return Content(
            thumbnails, edited, depth.reciprocal().where(depth > 0, torch.nan).nanmedian(1).values.nan_to_num(0)
        )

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

    def withheld(self, frame: int, size: Size, device: torch.device) -> Tensor:
        """[1, H, W]: the pixels of `frame` that say nothing about any other moment."""
        withheld = torch.zeros(1, *size[::-1], dtype=torch.bool, device=device)
        if self.mask is not None:
            withheld |= pick(self.mask[frame, None].to(device), size) > 0.5
        if self.edit:
            withheld |= self.edit.region(torch.tensor([frame]), size, device)
        return dilate(withheld, 1)

    def colours(self, frames: Tensor, size: Size, device: torch.device | str = "cpu") -> Tensor:
        """Those frames as floats [n, H, W, 3] at `size`. What an edit replaces is never among them."""
        return as_float(self.pixels(frames, size, device))

    def pixels(self, frames: Tensor, size: Size, device: torch.device | str = "cpu") -> Tensor:
        """The same, as bytes if that is how they are held."""
        pixels = torch.cat([resize(self.frames[part].to(device), size) for part in frames.split(4)])
        return self.edit.painted(as_float(pixels), frames) if self.edit else pixels
