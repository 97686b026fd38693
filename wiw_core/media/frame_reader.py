"""Read numbered PNG, JPEG, TIFF or EXR frames as a clip."""

import io
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..files import reading
from ..images import as_bytes, as_float, stack_frames
from ..limits import require_within_limits
from ..progress import SILENT, Progress
from .colour import LINEAR, ColourTags
from .decoder import decode
from .exr import read_exr
from .footage import HELD_BYTES, Footage, footage_of, for_scene
from .pictures import colour_tags, stored
from .playback import Playback, exact_rate
from .sequence import FRAME_SUFFIXES, existing, find_sequence, is_pattern
from .timecode import Timecode

# Renderers name the layer of their finished picture so, when a file has no plain R, G and B.
PICTURE_LAYERS = ("combined", "image", "rgba", "rgb", "beauty", "finalimage", "c")

Still = tuple[Tensor, ColourTags, dict[str, Any]]  # the picture, its colours, and an EXR's header


def is_sequence(path: Path) -> bool:
    """A folder of frames, a pattern such as shot.####.exr, or one EXR."""
    return path.is_dir() or path.suffix.lower() == ".exr" or is_pattern(path)


def _exr(file: Path) -> Still:
    exr = read_exr(file, outside=0)
    channels, header = exr.channels, exr.header
    layers = [name[:-1] for name in channels if name.split(".")[-1] == "R"]
    pictures = [each for each in layers if not each or each.lower().split(".")[-2] in PICTURE_LAYERS] or layers
    layer = "" if "" in pictures else pictures[0] if len(pictures) == 1 else None
    names = ["Y"] * 3 if not layers else [f"{layer}{each}" for each in "RGB"]
    if not set(names) <= set(channels) or "RY" in channels:
        raise ValueError(f"{file.name} has no single RGB picture. Its channels are: {', '.join(channels)}.")
    names += [name for name in channels if name == f"{layer or ''}A"]
    chromaticities = header.get("chromaticities")
    tags = ColourTags(transfer=LINEAR, deep=True, chromaticities=chromaticities and tuple(chromaticities))
    return torch.from_numpy(np.stack([channels[name] for name in names], -1)), tags, header


def _still(file: Path) -> Still:
    if file.suffix.lower() == ".exr":
        return _exr(file)
    content = io.BytesIO(file.read_bytes())  # given the name, FFmpeg would take a % in it for a pattern
    content.name = file.name
    for _, frame, stream in decode(content):
        tags = colour_tags(frame, stream)
        tags = tags if tags.is_mapped or tags.is_linear else ColourTags(deep=tags.deep)
        return stored(frame, (frame.width, frame.height)), tags, {}
    raise ValueError(f"{file.name} has no picture.")


def _timecode(header: dict[str, Any], rate: Fraction) -> Timecode | None:
    if (code := header.get("timeCode")) is None:
        return None
    separator = ";" if code.dropFrame else ":"
    return Timecode.parse(f"{code.hours:02}:{code.minutes:02}:{code.seconds:02}{separator}{code.frame:02}", rate)


def read_sequence(
    path: Path, frame_rate: float | None = None, first: int = 0, count: int = 0, progress: Progress = SILENT
) -> Footage:
    """`count` frames (0 is all) after skipping `first`. With no `frame_rate`, it is the files' own, or 24."""
    with reading(existing(path), "a clip"):
        sequence = find_sequence(path, FRAME_SUFFIXES)
        if not (files := sequence.files[first : first + count if count else None]):
            raise ValueError(f"it has only {len(sequence.files)} frames")
        example, tags, header = _still(files[0])
        require_within_limits(path.name, len(files), (example.shape[1], example.shape[0]))

    def read(number: int) -> Tensor:
        picture, own, _ = _still(files[number])
        if picture.shape[:2] != example.shape[:2] or own.transfer != tags.transfer:
            raise ValueError(f"{files[number].name} differs from {files[0].name} in its size or its colour space.")
        if picture.dtype != example.dtype:  # optimisers store each frame in as few bits and channels as it needs
            picture = as_bytes(picture) if example.dtype == torch.uint8 else as_float(picture)
        opaque = picture.new_full((*picture.shape[:2], 1), 255 if picture.dtype == torch.uint8 else 1)
        return torch.cat((picture, opaque), -1)[..., : example.shape[2]]

    rate = exact_rate(Fraction(frame_rate or header.get("framesPerSecond") or Playback.frame_rate))
    playback = Playback(rate, colour=tags, timecode=_timecode(header, rate), first_number=sequence.first_number + first)
    held = None
    if len(files) * for_scene(example, tags).nbytes <= HELD_BYTES:
        held = stack_frames((for_scene(read(number), tags) for number in progress.track(range(len(files)))), len(files))
    return footage_of(read, len(files), example, playback, held)
