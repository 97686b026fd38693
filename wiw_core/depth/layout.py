"""Tell how pictures show depth: in grey or in a colour map, and alone or beside the colour that it belongs to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from torch import Tensor

from ..media.boxes import Box
from .colour_maps import NAMES, fraction_on_map, recognise

Picture = TypeVar("Picture", np.ndarray, Tensor)

PROBED_FRAMES = 5  # spread over a clip, to choose one layout for all of it
PROBED_SIDE = 128  # about this many rows and columns of each are looked at
# A pixel's tint is the spread of its R, G and B, in bytes.
MAX_MEAN_TINT = 10  # lossy video of a grey picture stays below this
MAX_PANEL_TINT = 3  # half of a picture must be this grey to count as depth, because footage has pale parts too
STRONG_TINT, MAX_STRONG_FRACTION = 48, 0.005  # a colour map can be nearly all black, with one small bright subject
MIN_GAP_WHITE = 235  # Depth Anything puts a white strip between the colour and the depth
MIN_SEAM = 3.0  # two panels differ across their seam by this many times as much as across the lines beside it
SEAM_REACH = 3  # pixels to each side of the seam, which clears the blur of compression
MAX_CLIP_ON_MAP = 0.3  # with more of the map's colours in it, the other half holds depth too, as in a grid of panels
EDGE_QUANTILE, MIN_EDGE_GAIN = 0.98, 1.2
MIN_PANEL_SIDE = 16


@dataclass(frozen=True)
class Layout:
    colour_map: str | None = None  # None is grey
    depth: Box | None = None  # None is the whole picture
    colour: Box | None = None  # the panel that holds the clip itself, if there is one

    def panel(self, picture: Picture) -> Picture:
        """The part of a picture [H, W, ...] that shows depth."""
        return picture if self.depth is None else picture[self.depth.rows, self.depth.columns]


def probed(frames: int) -> list[int]:
    """The numbers of a few frames that stand for a clip of that length."""
    return sorted({int((each + 0.5) * frames / PROBED_FRAMES) for each in range(PROBED_FRAMES)})


def _thinned(pictures: np.ndarray, box: Box) -> np.ndarray:
    step = max(1, min(box.size) // PROBED_SIDE)
    return pictures[:, box.rows, box.columns][:, ::step, ::step]


def _tint(pictures: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(pictures, -1, 0)
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)


def _panel_length(pictures: np.ndarray) -> int:
    """The width of each of two equal panels side by side, or 0 if there is no seam between such panels."""
    width = pictures.shape[2]
    lines = pictures[:, :: max(1, pictures.shape[1] // PROBED_SIDE)]
    length = width // 2
    while length > width // 3 and min(lines[:, :, length - 1].mean(), lines[:, :, -length].mean()) > MIN_GAP_WHITE:
        length -= 1
    if length < MIN_PANEL_SIDE or length == width // 3:
        return 0
    if length < width // 2:
        return length
    ends = (length - 3 * SEAM_REACH, length - SEAM_REACH, SEAM_REACH - 1 - length, 3 * SEAM_REACH - 1 - length)
    before, across, after = np.abs(np.diff(lines[:, :, ends].astype(np.float32), axis=2)).mean((0, 1, 3))
    return length if across > MIN_SEAM * min(before, after) + 1 else 0


def _panels(pictures: np.ndarray) -> Iterator[tuple[Box, Box]]:
    """Each way in which the pictures could be a colour panel and a depth panel, the usual ways first."""
    height, width = pictures.shape[1:3]
    size = (width, height)
    if length := _panel_length(pictures):
        left, right = Box(0, 0, length, height, size), Box(width - length, 0, width, height, size)
        yield from ((left, right), (right, left))
    if length := _panel_length(pictures.swapaxes(1, 2)):
        top, bottom = Box(0, 0, width, length, size), Box(0, height - length, width, height, size)
        yield from ((top, bottom), (bottom, top))


def _share_edges(colour: np.ndarray, depth: np.ndarray) -> bool:
    """Whether the colour changes more than usual where the depth changes most. A grey sky over land does not."""
    in_colour, in_depth = (
        np.abs(np.gradient(each.astype(np.float32), axis=(1, 2))).sum((0, -1)) for each in (colour, depth)
    )
    return bool(in_colour[in_depth >= np.quantile(in_depth, EDGE_QUANTILE)].mean() > MIN_EDGE_GAIN * in_colour.mean())


def find_panels(pictures: np.ndarray) -> Layout | None:
    """The layout of RGB bytes [n, H, W, 3] that show colour beside depth, or None if they do not."""
    for colour, depth in _panels(pictures):
        beside, panel = _thinned(pictures, colour), _thinned(pictures, depth)
        if _tint(panel).mean() < MAX_PANEL_TINT:
            if _tint(beside).mean() > 2 * MAX_PANEL_TINT and _share_edges(beside, panel) and not recognise(beside):
                return Layout(None, depth, colour)
        elif (name := recognise(panel)) and fraction_on_map(beside, name) < MAX_CLIP_ON_MAP:
            return Layout(name, depth, colour)
    return None


def _is_grey(pictures: np.ndarray) -> bool:
    tint = _tint(pictures)
    return bool(tint.mean() < MAX_PANEL_TINT and (tint > STRONG_TINT).mean() < MAX_STRONG_FRACTION)


def find_layout(read: Callable[[Sequence[int]], Sequence[np.ndarray]], frames: int, name: str) -> Layout:
    """The one layout of a clip of depth, whose frames `read` gives as RGB bytes. Any other picture is refused."""
    first = read([0])
    if not len(first) or (_is_grey(first[0][::4, ::4]) and np.ptp(first[0]) > STRONG_TINT):
        return Layout()
    pictures = np.stack([each for each in read(probed(frames)) if each.shape == first[0].shape] or first)
    whole = _thinned(pictures, Box.all_of((pictures.shape[2], pictures.shape[1])))
    if _is_grey(whole):
        return Layout()
    if colour_map := recognise(whole):
        return Layout(colour_map)
    if layout := find_panels(pictures):
        return layout
    if _tint(whole).mean() < MAX_MEAN_TINT:
        return Layout()
    raise ValueError(
        f"{name} is in colour, but is neither in a known colour map ({', '.join(NAMES)}) nor one clip beside its "
        "depth. If it is depth and not an ordinary picture, export it alone, in grey."
    )
