"""Read depth files at their full precision."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ..camera.formats.track import natural_order
from ..checks import DAMAGED_ARRAY
from ..libraries import format_library
from ..limits import MAX_FRAMES, require_within_limits
from ..media.video_reader import count_frames, decode, displayed
from ..progress import SILENT, Progress
from .maps import DepthKind, DepthMaps, compact, grey

IMAGE_SUFFIXES = (".exr", ".png")
ARRAY_SUFFIXES = (".npy", ".npz")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v")
DEPTH_SUFFIXES = IMAGE_SUFFIXES + ARRAY_SUFFIXES + VIDEO_SUFFIXES
MAX_ARCHIVE_BYTES = 2**33  # an .npz is read whole
PNG_UNITS_PER_METRE = 1000
EXR_SKY = 1e9  # renderers write 1e10 or so where a ray hits nothing

# A frame [H, W], whether it is measured, and its usual kind.
Frame = tuple[Tensor, bool, DepthKind | None]


def _exr_channel(path: Path, names: list[str]) -> list[str]:
    """The depth pass; failing that the only channel, or R, G and B."""
    for wanted in (r"(.*\.)?z", r"(.*[._])?depth(\.[a-z])?"):
        found = [name for name in names if re.fullmatch(wanted, name, re.IGNORECASE)]
        if found := [name for name in found if "depth" in name.lower()] or [name for name in found if "." not in name]:
            return found[-1:]
    if colours := [name for name in names if name in ("R", "G", "B", "Y", "V")] or names[: len(names) == 1]:
        return colours
    raise ValueError(f"{path.name} has no depth channel. It has: {', '.join(names)}.")


def _read_exr(path: Path) -> Frame:
    exr = format_library("OpenEXR")
    try:
        with exr.File(str(path), header_only=True) as file:
            low, high = file.header()["dataWindow"]
            size = (int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1)
        require_within_limits(path.name, 1, size)
        with exr.File(str(path), separate_channels=True) as file:
            channels = {name: channel.pixels for part in file.parts for name, channel in part.channels.items()}
            planes = [channels[name].astype(np.float32) for name in _exr_channel(path, list(channels))]
    except (RuntimeError, UnicodeDecodeError, LookupError) as error:
        raise ValueError(f"{path.name} is not a readable EXR file.") from error
    values = grey(torch.from_numpy(np.stack(planes, axis=-1)), path.name)
    return values.masked_fill(values >= EXR_SKY, torch.inf), True, "distance"


def _read_png(path: Path) -> Frame:
    content, pixels = np.fromfile(path, np.uint8), None
    if len(content) > 24 and content[12:16].tobytes() == b"IHDR":
        width, height = content[16:24].view(">u4").tolist()
        require_within_limits(path.name, 1, (width, height))
        pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError(f"{path.name} is not a readable PNG file.")
    deep = pixels.dtype == np.uint16
    levels = torch.from_numpy(np.atleast_3d(pixels).astype(np.float32))
    values = grey(levels / (PNG_UNITS_PER_METRE if deep else 255), path.name)
    return values, deep, "distance" if deep else "disparity"


def _read_image(path: Path) -> Frame:
    return _read_exr(path) if path.suffix.lower() == ".exr" else _read_png(path)


def _sequence(folder: Path) -> list[Path]:
    """The folder's images, in the order of their numbers."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    if not files:
        raise ValueError(f"The folder {folder.name} has no EXR or PNG files.")
    if len(patterns := {re.sub(r"\d+", "#", file.name.lower()) for file in files}) > 1:
        raise ValueError(f"The folder {folder.name} mixes sequences: {', '.join(sorted(patterns)[:3])}. Keep one.")
    return sorted(files, key=lambda file: natural_order(file.name.lower()))


def _load_array(path: Path) -> tuple[str, np.ndarray]:
    """Its name in an archive, and the array as [T, H, W]."""
    try:
        loaded, name = np.load(path, mmap_mode="r", allow_pickle=False), ""
        if isinstance(loaded, np.lib.npyio.NpzFile):
            with loaded as archive:
                name = next((key for key in ("disp", "depth", "depths") if key in archive), archive.files[0])
                if archive.zip and max(member.file_size for member in archive.zip.infolist()) > MAX_ARCHIVE_BYTES:
                    raise MemoryError
                loaded = archive[name]
        array = np.squeeze(loaded)
    except MemoryError as error:
        raise ValueError(f"{path.name} unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB. Save it as .npy.") from error
    except DAMAGED_ARRAY as error:
        raise ValueError(f"{path.name} is not a readable array of numbers.") from error
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiu" or not array.size:
        raise ValueError(f"{path.name} must hold numbers of shape [T, H, W], not {array.dtype} {list(array.shape)}.")
    require_within_limits(path.name, 1, (array.shape[-1], array.shape[-2]))
    return name, array.reshape(-1, *array.shape[-2:])


def _array_frames(name: str, array: np.ndarray) -> Iterator[Frame]:
    """DepthCrafter's `depth` and the authors' `disp` are disparity; Video Depth Anything's `depths` can be either."""
    normalised = name == "disp" or np.fmax.reduce(array, axis=None) <= 1
    for frame in array:
        yield torch.from_numpy(np.array(frame, np.float32)), not normalised, "disparity" if normalised else None


def _read_video(path: Path) -> Iterator[Frame]:
    for number, (_, frame, _) in enumerate(decode(path)):
        size = (frame.width, frame.height)
        if number % 16 == 0:
            grey(torch.from_numpy(displayed(frame, size, "rgb24")) / 255, path.name)
        yield torch.from_numpy(displayed(frame, size, "gray16le") / np.float32(65535)), False, "disparity"


def read_depth(path: Path, first: int = 0, count: int = 0, progress: Progress = SILENT) -> DepthMaps:
    """A folder of EXR or PNG frames, one such file, a NumPy array or a grey video. A `count` of 0 is all frames."""
    if not path.exists():
        raise ValueError(f"The depth {path.name} does not exist.")
    suffix, stop = path.suffix.lower(), first + (count or MAX_FRAMES + 1)
    frames: Iterator[Frame]
    if path.is_dir() or suffix in IMAGE_SUFFIXES:
        files = _sequence(path) if path.is_dir() else [path]
        total, frames = len(files), map(_read_image, files[first:stop])
    elif suffix in ARRAY_SUFFIXES:
        name, array = _load_array(path)
        total, frames = len(array), itertools.islice(_array_frames(name, array), first, stop)
    else:
        total, frames = count_frames(path, stop), itertools.islice(_read_video(path), first, stop)
    require_within_limits(path.name, length := len(range(total)[first:stop]), (1, 1))
    maps: list[Tensor] = []
    forms = set()
    progress.start(length)
    for values, measured, kind in frames:
        progress.advance()
        forms.add((values.shape, measured, kind))
        if len(forms) > 1:
            raise ValueError(
                f"Frame {first + len(maps)} of {path.name} differs from those before in size or bit depth."
            )
        maps.append(compact(values[None], max(1, length)))
    if not maps:
        raise ValueError(f"{path.name} has no frame {first}.")
    return DepthMaps(torch.cat(maps), *forms.pop()[1:])
