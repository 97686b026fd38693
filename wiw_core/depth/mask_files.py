"""Read masks from images, sequences, videos and arrays, as 1 on the subject and 0 elsewhere."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import av
import numpy as np
import torch
from torch import Tensor

from ..files import reading
from ..images import stack_frames
from ..limits import MAX_FRAMES, require_within_limits
from ..media.decoder import count_frames, decode, displayed, has_alpha, is_deep, square_pixel_size
from ..media.exr import read_exr
from ..media.sequence import existing
from ..progress import SILENT, Progress
from .arrays import DepthArray
from .maps import compact
from .mask_levels import BYTE, WHITE, Ramp, Survey, brightest
from .pictures import ARRAY_SUFFIXES, holds_images, image_files, read_picture

MaskChannel = Literal["auto", "alpha", "brightness", "red", "green", "blue"]
MASK_CHANNELS: tuple[MaskChannel, ...] = get_args(MaskChannel)
ARRAY_NAMES = ("mask", "masks")  # in an .npz
LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp")
LOSSLESS_CODECS = frozenset(("ffv1", "png", "qtrle", "rawvideo", "utvideo", "huffyuv", "gif"))
MASK_EDITOR_PREFIX = "clipspace"  # ComfyUI's mask editor saves what was painted as the transparent part
EXR_MATTE = re.compile(r"(?<!crypto)matte|mask|alpha|indexob|object index", re.IGNORECASE)

Picture = tuple[np.ndarray, np.ndarray | None]  # 16-bit levels: colour [H, W, 1 or 3], and any alpha [H, W]


def _levels(values: np.ndarray) -> np.ndarray:
    """Floats are white from 1, so that an index pass and a network's logits come out right too."""
    if values.dtype.kind in "fb":
        return (np.nan_to_num(values.astype(np.float32)).clip(0, 1) * WHITE).round().astype(np.uint16)
    if values.dtype == np.uint8:
        return values * np.uint16(BYTE)
    return values.astype(np.int64).clip(0, WHITE).astype(np.uint16) if values.dtype != np.uint16 else values


def _split(pixels: np.ndarray) -> Picture:
    levels = _levels(pixels)
    return levels[..., :3], np.ascontiguousarray(levels[..., 3]) if levels.shape[-1] == 4 else None


def _exr_picture(path: Path) -> Picture:
    """The layer that is named as a matte, or else the file's own colour and alpha."""
    channels = read_exr(path, np.nan).channels
    layers = sorted({name.rpartition(".")[0] or name for name in channels if EXR_MATTE.search(name)})
    if len(layers) > 1:
        raise ValueError(f"{path.name} has several mattes: {', '.join(layers)}. Export one alone.")
    if layers:
        names = [name for name in channels if layers[0] in (name, name.rpartition(".")[0])]
    else:
        names = [name for name in channels if name in ("R", "G", "B", "Y", "A")] or list(channels)
    if len(names) == 1:
        levels = _levels(channels[names[0]])
        return levels[..., None], levels if names[0] == "A" else None
    planes = {name.rpartition(".")[2].upper()[:1]: channels[name] for name in names}
    if len(planes) < len(names) or not planes.keys() & set("RGBY"):
        raise ValueError(f"{path.name} has no alpha or matte channel. It has: {', '.join(channels)}.")
    blank = planes.get("Y", np.zeros_like(channels[names[0]]))
    colour, alpha = np.stack([planes.get(name, blank) for name in "RGB"], axis=-1), planes.get("A")
    # An alpha that fills the data window says nothing, if the colour inside that window does.
    if alpha is not None and not (alpha < 1).any() and (brightest(colour) <= 0).any() and (colour > 0).any():
        alpha = None
    return _levels(colour), None if alpha is None else _levels(alpha)


def _image(path: Path) -> Picture:
    return _exr_picture(path) if path.suffix.lower() == ".exr" else _split(read_picture(path))


def _video_picture(frame: av.VideoFrame, stream: av.VideoStream) -> Picture:
    size = square_pixel_size(frame, stream)
    if frame.format.name.startswith("gray"):
        return _split(displayed(frame, size, "gray16le" if is_deep(frame) else "gray")[..., None])
    formats = ("rgba", "rgba64le") if has_alpha(frame) or frame.format.has_palette else ("rgb24", "rgb48le")
    return _split(displayed(frame, size, formats[is_deep(frame)]))


def _array_pictures(path: Path) -> Iterator[Picture]:
    with contextlib.ExitStack() as files:
        yield from (_split(frame[..., None]) for frame in DepthArray(path, files, ARRAY_NAMES).frames())


@dataclass(frozen=True)
class _Source:
    pictures: Callable[[], Iterator[Picture]]  # the wanted frames, from their start at each call
    length: int  # which for a video is an estimate
    is_lossy: bool


@contextlib.contextmanager
def _source(path: Path, first: int, stop: int) -> Iterator[_Source]:
    if holds_images(path):
        with image_files(path) as sequence:
            wanted, is_lossy = sequence.files[first:stop], sequence.files[0].suffix.lower() in LOSSY_SUFFIXES
            yield _Source(lambda: map(_image, wanted), len(wanted), is_lossy)
    elif path.suffix.lower() in ARRAY_SUFFIXES:
        with contextlib.ExitStack() as stack:
            length = len(range(DepthArray(path, stack, ARRAY_NAMES).shape[0])[first:stop])
        yield _Source(lambda: itertools.islice(_array_pictures(path), first, stop), length, False)
    else:

        def pictures() -> Iterator[Picture]:
            return (_video_picture(frame, stream) for _, frame, stream in itertools.islice(decode(path), first, stop))

        with contextlib.closing(decode(path)) as frames:
            codecs = [stream.codec_context.name for _, _, stream in itertools.islice(frames, 1)]
        yield _Source(pictures, max(0, count_frames(path, stop) - first), LOSSLESS_CODECS.isdisjoint(codecs))


def _chosen(picture: Picture, channel: MaskChannel) -> Picture:
    colour, alpha = picture
    if channel in ("red", "green", "blue"):
        return colour[..., ("red", "green", "blue").index(channel) % colour.shape[-1], None], None
    return colour, None if channel == "brightness" else alpha


def _reading_of(survey: Survey, channel: MaskChannel, is_lossy: bool) -> tuple[bool, Ramp]:
    """Whether the mask is in the alpha, and how its levels map to 0..1."""
    if channel == "alpha" and survey.alpha.levels[0] == WHITE:
        raise ValueError("it has no alpha, or is opaque everywhere. Set Load Mask's channel to auto.")
    if channel == "alpha" or survey.is_in_alpha():
        return True, survey.alpha.ramp(is_lossy)
    if channel == "auto":
        survey.require_plain_colours()
    return False, survey.colour.ramp(is_lossy)


@dataclass(frozen=True)
class Masks:
    shape: tuple[int, ...]  # [T, h, w], at no more resolution than a scene keeps
    frames: Iterator[Tensor]  # each [1, h, w] in 0..1, with soft edges kept


@contextlib.contextmanager
def open_masks(
    path: Path,
    first: int = 0,
    count: int = 0,
    channel: MaskChannel = "auto",
    invert: bool = False,
    progress: Progress = SILENT,
) -> Iterator[Masks]:
    """The frames are read twice, first to learn what marks the subject, so only one is in memory at a time.

    A `count` of 0 is all frames.
    """
    with reading(existing(path), "a mask"), _source(path, first, first + (count or MAX_FRAMES + 1)) as source:
        require_within_limits(path.name, source.length, (1, 1))
        progress.start(2 * source.length)
        survey, shapes, length = Survey(), set(), 0
        for length, picture in enumerate(source.pictures(), start=1):
            shapes.add(picture[0].shape[:2])
            if len(shapes) > 1:
                raise ValueError(f"frame {first + length - 1} differs from those before in size")
            survey.add(*_chosen(picture, channel))
            progress.advance()
        if not length:
            raise ValueError(f"{path.name} has no frame {first}.")
        is_in_alpha, ramp = _reading_of(survey, channel, source.is_lossy)
        is_inverted = invert != (is_in_alpha and channel == "auto" and path.name.startswith(MASK_EDITOR_PREFIX))

        def frames() -> Iterator[Tensor]:
            for colour, alpha in (_chosen(picture, channel) for picture in source.pictures()):
                if is_in_alpha:
                    levels = np.full(colour.shape[:2], WHITE, np.uint16) if alpha is None else alpha
                else:
                    levels = brightest(colour)
                mask = compact(torch.from_numpy(ramp(levels))[None], length)
                yield 1 - mask if is_inverted else mask
                progress.advance()

        yield Masks((length, *compact(torch.empty(1, *shapes.pop(), dtype=torch.bool), length).shape[1:]), frames())


def read_mask(path: Path, first: int = 0, count: int = 0, channel: MaskChannel = "auto") -> Tensor:
    """[T, h, w], true on the subject."""
    with open_masks(path, first, count, channel) as masks:
        return stack_frames((mask[0] > 0.5 for mask in masks.frames), masks.shape[0])
