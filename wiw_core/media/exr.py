"""Read an OpenEXR file as a compositor sees it: every channel, on the display window."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..grid import Size
from ..libraries import format_library
from ..limits import require_within_limits

HALF_MAX = 65504  # the largest half float
COLOUR_PARTS = ("rgba", "rgb", "beauty", "color", "c")  # what programs call the picture in a file of several parts


@dataclass(frozen=True, eq=False)
class Exr:
    channels: dict[str, np.ndarray]  # float32 [H, W]; those of further parts are named "part.channel"
    header: dict[str, Any]  # of the part that holds the picture


def _size(window: Any) -> Size:
    low, high = window
    return int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1


def _displayed(channel: Any, header: dict[str, Any], outside: float) -> np.ndarray:
    """The channel with its overscan cut off, and with `outside` where it has no data."""
    pixels, (width, height) = channel.pixels, _size(header["displayWindow"])
    if pixels.shape[::-1] != _size(header["dataWindow"]):
        pixels = pixels.repeat(channel.ySampling, 0).repeat(channel.xSampling, 1)
    left, top = (int(a) - int(b) for a, b in zip(header["dataWindow"][0], header["displayWindow"][0], strict=True))
    if (left, top) == (0, 0) and pixels.shape == (height, width):
        return pixels.astype(np.float32, copy=False)
    plane = np.full((height, width), outside, np.float32)
    seen = pixels[max(0, -top) : max(0, height - top), max(0, -left) : max(0, width - left)]
    plane[max(0, top) :, max(0, left) :][: seen.shape[0], : seen.shape[1]] = seen
    return plane


def _require_readable(name: str, header: dict[str, Any]) -> None:
    for window in ("dataWindow", "displayWindow"):
        require_within_limits(name, 1, _size(header[window]))
    if "deep" in str(header.get("type", "")).lower():
        raise ValueError(f"{name} is a deep EXR, with many samples in each pixel. Flatten it first.")


def read_exr(path: Path, outside: float) -> Exr:
    """Pixels beyond the data window, which is the box that a renderer or a compositor stored, are `outside`."""
    exr = format_library("OpenEXR")
    try:
        with exr.File(str(path), header_only=True) as file:
            part_count = len(file.parts)
            for part in file.parts:
                _require_readable(path.name, part.header)
        with exr.File(str(path), separate_channels=True) as file:
            if len(file.parts) != part_count:  # the library skips a damaged part with no more than a warning
                raise RuntimeError("A part is damaged.")
            parts = sorted(file.parts, key=lambda part: part.header.get("name", "").lower() not in COLOUR_PARTS)
            header, channels = dict(parts[0].header), dict[str, np.ndarray]()
            for part in parts:
                for name, channel in part.channels.items():
                    is_depth = name == "Z" and "X" not in part.channels  # beside X, it is a position or a normal
                    has_own_name = part is parts[0] or ((is_depth or "." in name) and name not in channels)
                    full_name = name if has_own_name else f"{part.header['name']}.{name}"
                    channels[full_name] = _displayed(channel, part.header, outside)
    except (RuntimeError, UnicodeDecodeError, LookupError) as error:
        raise ValueError(f"{path.name} is not a readable EXR file.") from error
    return Exr(channels, header)
