"""Make a network's blurred depth edges sharp, and put them where the picture's own edges are.

A pixel on a blurred edge floats between two surfaces in a new view, and a pixel that has the subject's colour but the
background's depth leaves a ghost of the outline behind. So each such pixel goes to one of the two surfaces.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from ..media.flow import sample_points

# Steps are fractions of the inverse depth on the nearer side of an edge, which is 1 at the clip's nearest.
MIN_STEP, MIN_ABSOLUTE_STEP = 0.04, 0.012  # a smaller step is relief within a surface, or noise
CLEAR_STEP = 0.1  # only edges with a step this large are used to measure blur
SHARP_WIDTH = 1.2  # pixels: depth whose edges are narrower was rendered or measured, and not estimated
MIN_RADIUS, MAX_RADIUS = 3, 10  # pixels on each side of an edge that may change sides
RADIUS_PER_WIDTH = 1.8  # the feet of a blurred edge reach this many of its widths from its middle
FAR, MIDDLE, NEAR = range(3)
# A pixel's level is where its inverse depth lies between the farthest (0) and the nearest (1) around it.
FAR_LEVEL, NEAR_LEVEL = 0.25, 0.7  # pixels beyond these show each surface's own depth and colour
PLATEAU = 0.1  # a pixel between them whose neighbours differ by less than this lies on a third surface
MIN_PLATEAU = 0.5  # such pixels for each square of the blur's radius by half of it; fewer are chance
MAX_MIXING = 0.12  # of a level: how far a surface's mean may be from its extreme
MIN_CONTRAST = 20.0  # levels of 255: where two surfaces' colours differ by this much, colour and depth count equally
# A pixel with this much of the nearer surface in it goes with that surface. It is below a half, because a fringe of
# background on a subject is hardly seen, and a line of the subject on the background is.
NEAR_FRACTION = 0.3
COLOUR_WEIGHT = 0.7  # of a pixel's colour against its level, where the colour is fully trusted
MIN_LEVEL = 0.06  # colour alone brings no pixel forward, or specks of the background would float beside the subject
TINGE = 0.1  # of the difference between the two surfaces' colours


class Snapped(NamedTuple):
    inverse_depth: np.ndarray  # [h, w]
    doubt: np.ndarray  # [h / 2, w / 2]: the step across an edge, in so far as colour could not tell the pixel's side


def _extremes(plane: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value in a square round each pixel."""
    square = np.ones((2 * radius + 1,) * 2, np.uint8)
    return cv2.erode(plane, square), cv2.dilate(plane, square)


def _wider(low: np.ndarray, high: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The extremes over twice the radius, and the part of `high` - `low` that is a step.

    Over twice the radius a slope doubles, and a step stays the same.
    """
    square = np.ones((2 * radius + 1,) * 2, np.uint8)
    lowest, highest = cv2.erode(low, square), cv2.dilate(high, square)
    wide, margin = highest - lowest, 2 * radius
    if min(wide.shape) > 2 * margin:  # the border cuts the wider square short, so that is moved inside the frame
        wide[:margin], wide[-margin:] = wide[margin], wide[-margin - 1]
        wide[:, :margin], wide[:, -margin:] = wide[:, margin, None], wide[:, -margin - 1, None]
    return lowest, highest, 2 * (high - low) - wide


def edge_radius(planes: Iterable[np.ndarray]) -> int:
    """How many pixels the blur reaches on each side of the edges in these inverse depths, or 0 if they are sharp."""
    widths = [np.zeros(0, np.float32)]
    for plane in planes:
        low, high = _extremes(plane, MAX_RADIUS)
        steepest = np.maximum(*(np.abs(np.diff(plane, axis=axis, append=plane.take([-1], axis))) for axis in (0, 1)))
        crest = (steepest >= _extremes(steepest, 1)[1]) & (steepest > MIN_ABSOLUTE_STEP / 2)
        # A floor grows steeper all the way to the border, where it has no crest but only ends.
        crest[:1] = crest[-2:] = crest[:, :1] = crest[:, -2:] = False
        step = _wider(low, high, MAX_RADIUS)[2]
        # On a slope, the range is many times the steepest step.
        crest &= (step > CLEAR_STEP * high + MIN_ABSOLUTE_STEP) & (high - low < 0.8 * MAX_RADIUS * steepest)
        widths.append(step[crest] / _extremes(steepest, MAX_RADIUS)[1][crest])
    found = np.concatenate(widths)
    if not len(found) or (width := float(np.median(found))) < SHARP_WIDTH:
        return 0
    return int(np.clip(round(RADIUS_PER_WIDTH * width), MIN_RADIUS, MAX_RADIUS))


def _halved(plane: np.ndarray) -> np.ndarray:
    """The means of 2x2 pixels. An odd side gets its last row or column twice."""
    if plane.shape[0] % 2 or plane.shape[1] % 2:
        plane = cv2.copyMakeBorder(plane, 0, plane.shape[0] % 2, 0, plane.shape[1] % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


class _Layers:
    """The local depth and colour of the far, middle and near surface, on a coarse grid."""

    def __init__(self, xy: np.ndarray, layer: np.ndarray, weights: np.ndarray, values: np.ndarray, cell: int) -> None:
        self._xy = (xy + np.float32(0.5)) / cell + np.float32(0.5)
        columns, rows = (self._xy + np.float32(0.5)).astype(np.int32)
        self._rows, width = int(rows.max()) + 2, int(columns.max()) + 2
        # The three grids lie one below the other, with empty cells between them.
        cells = ((layer * self._rows + rows) * width + columns).astype(np.intp)
        sums = [
            np.bincount(cells, each, 3 * self._rows * width).astype(np.float32).reshape(-1, width)
            for each in (weights, *(values * weights))
        ]
        self._weights, self._sums = (cv2.GaussianBlur(each, (3, 3), 0) for each in (sums[0], cv2.merge(sums[1:])))

    def _read(self, grid: np.ndarray, layer: int, chosen: np.ndarray | slice) -> np.ndarray:
        return sample_points(grid[layer * self._rows : (layer + 1) * self._rows], *self._xy[:, chosen])

    def weight(self, layer: int, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How much of that layer there is round each of the chosen pixels."""
        return self._read(self._weights, layer, chosen)[0]

    def mean(self, layer: int, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The layer's inverse depth and colour [4, N] round each of the chosen pixels, or NaN where it is absent."""
        with np.errstate(all="ignore"):
            return self._read(self._sums, layer, chosen) / self.weight(layer, chosen)


def snap_edges(inverse_depth: np.ndarray, colours: np.ndarray, radius: int) -> Snapped:
    """`inverse_depth` is [h, w], and `colours` [h, w, 3] are bytes. Noise within surfaces is averaged too."""
    height, width = inverse_depth.shape
    half, reach = _halved(inverse_depth), (radius + 1) // 2
    low, high = _extremes(half, reach)
    lowest, highest, step = _wider(low, high, reach)
    is_edge = step > MIN_STEP * high + MIN_ABSOLUTE_STEP
    counts, square = np.float32(1.0001) - is_edge, (2 * reach + 1,) * 2
    smooth = cv2.blur(half * counts, square) / cv2.blur(counts, square)
    result, doubt = np.ascontiguousarray(cv2.resize(smooth, None, fx=2, fy=2)[:height, :width]), np.zeros_like(half)
    if not is_edge.any():
        return Snapped(result, doubt)

    # Edges are about a tenth of the frame, so the rest of the work is done on a list of their pixels.
    coarse = np.flatnonzero(is_edge)
    y, x = np.divmod(coarse.astype(np.int32), half.shape[1])
    x = np.minimum(2 * x + np.array([[0], [1], [0], [1]], np.int32), width - 1).ravel()
    y = np.minimum(2 * y + np.array([[0], [0], [1], [1]], np.int32), height - 1).ravel()
    at = (y * width + x).astype(np.intp)
    values = np.empty((4, len(at)), np.float32)
    values[0], values[1:] = inverse_depth.take(at), colours.reshape(-1, 3).take(at, 0).T
    own, floor, span = values[0], np.tile(lowest.take(coarse), 4), np.tile((highest - lowest).take(coarse), 4)
    level = (own - floor) / span

    # Each surface is known from the pixels that clearly lie on it. Those between count only where they are level.
    layer = (level > FAR_LEVEL).astype(np.int32) + (level > NEAR_LEVEL)
    weights = np.square(np.maximum((FAR_LEVEL - level) / FAR_LEVEL, (level - NEAR_LEVEL) / (1 - NEAR_LEVEL)).clip(0, 1))
    middle = np.flatnonzero(layer == MIDDLE)
    around = inverse_depth.take(at[middle] + np.array([[-2], [2], [-2 * width], [2 * width]]), mode="clip")
    weights[middle] = np.ptp(around, axis=0) < PLATEAU * span[middle]
    layers = _Layers(np.stack((x, y), dtype=np.float32), layer, weights, values, 4 * reach)
    far, near = layers.mean(FAR), layers.mean(NEAR)
    # Where three surfaces meet, a mean can mix two of them and lie on neither. The local extreme is then better.
    for means, extreme in ((far[0], floor), (near[0], floor + span)):
        means -= extreme
        means /= 1 + np.square(np.square(means / (MAX_MIXING * span)))
        means += extreme
    if len(third := np.flatnonzero(layers.weight(MIDDLE) > MIN_PLATEAU * reach**2)):
        between = layers.mean(MIDDLE, third)
        is_above = own[third] > between[0]
        far[:, third[is_above]], near[:, third[~is_above]] = between[:, is_above], between[:, ~is_above]
    for means in (far, near):
        absent = np.flatnonzero(np.isnan(means[0]))
        means[:, absent] = values[:, absent]

    # The fraction of the nearer surface in a pixel's colour is trusted as far as the two colours explain the pixel.
    apart, offset = near - far, values - far
    level = (offset[0] / np.maximum(apart[0], 1e-6)).clip(0, 1)
    contrast, unlike, along = (
        np.einsum("cn,cn->n", a[1:], b[1:]) for a, b in ((apart, apart), (offset, offset), (offset, apart))
    )
    fraction = (along / (contrast + 1)).clip(0, 1)
    residual = unlike - 2 * fraction * along + fraction**2 * contrast
    trust = contrast / (contrast + MIN_CONTRAST**2 + 4 * residual)
    is_near = (level + COLOUR_WEIGHT * trust * (fraction - level) > NEAR_FRACTION) & (level > MIN_LEVEL)

    # The pixel just outside an outline often has a tinge of the subject, from the lens, sharpening or compression.
    marks = np.zeros((height, width), np.uint8)
    marks.ravel()[at] = is_near
    is_beside = cv2.dilate(marks, np.ones((3, 3), np.uint8)).take(at) > 0
    is_near |= is_beside & (unlike > TINGE**2 * contrast + MIN_CONTRAST**2 / 4) & (contrast > MIN_CONTRAST**2)

    result.ravel()[at] = far[0] + is_near * apart[0]
    doubt.put(coarse, (apart[0] * (1 - trust) * 4 * level * (1 - level)).reshape(4, -1).mean(0))
    return Snapped(result, doubt)
