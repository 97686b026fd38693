"""Refine the depth that a network estimated: sharp edges in the right place, and no flicker."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from ..grid import Size
from ..images import as_bytes, pick, size_of, within_area
from ..media.flow import MIN_SIDE
from ..media.frames import Frames
from ..progress import SILENT, Progress
from ..whittaker import whittaker
from .along_flow import Correction, Small, corrections
from .edges import edge_radius, snap_edges
from .flicker import Levels, fit_levels, measure_jitter, read_points

FLOW_PIXELS = 208 * 120
ERROR_PIXELS = 104 * 60
DRIFT_FRAMES = 6.0  # a change of scale with a period above 2π times this is drift
PROBE_FRAMES = 3  # on which the clip's blur is measured
NEAREST_QUANTILE = 0.995  # of inverse depth, so that stray pixels do not set the unit
SKY = 1e-6  # inverse depth up to this is sky, which stays sky; a running mean over zeros is not quite 0
MIN_KEPT = 0.25  # no correction leaves less than this fraction of a pixel's inverse depth, so none becomes sky

# For each frame, the ids [P] of its tracked points in ascending order, and their positions [P, 2] in pixels.
Tracks = Sequence[tuple[np.ndarray, np.ndarray]]


class Steadied(NamedTuple):
    depth: Tensor  # [T, h, w]
    # [T, small h, small w]: the error of inverse depth, as a fraction of the clip's nearest, that refining brought to
    # light. It is None if the depth was exact, and so is returned as it was.
    error: Tensor | None


def _nearest(depth: Tensor) -> float:
    """The depth of the clip's nearest things, or infinity if nothing is solid."""
    probe = pick(depth[:: -(-len(depth) // 16)], (64, 64))
    solid = probe[(probe > 0) & probe.isfinite()]
    return float(solid.quantile(1 - NEAREST_QUANTILE)) if len(solid) else np.inf


def _inverse(depth: np.ndarray, nearest: float) -> np.ndarray:
    """Inverse depth that is 1 at `nearest`. Unknown pixels take that of the closest known one."""
    if not depth.min() > 0:
        unknown = ~(depth > 0)
        if unknown.all():
            return np.zeros_like(depth)
        depth = depth[tuple(distance_transform_edt(unknown, return_distances=False, return_indices=True))]
    return np.float32(nearest) / depth


def blur_radius(depth: Tensor) -> int:
    """How many pixels the blur reaches on each side of the edges in z-depth [T, h, w]. Only a network's has any."""
    if (nearest := _nearest(depth)) == np.inf:
        return 0
    probes = np.unique((np.arange(PROBE_FRAMES) + 0.5) * len(depth) // PROBE_FRAMES).astype(int)
    return edge_radius(_inverse(depth[number].numpy(), nearest) for number in probes)


def _resized(plane: np.ndarray, size: Size) -> np.ndarray:
    """Halving is many times faster than averaging over cells of any other size, so most of the way is gone by that."""
    while plane.shape[1] >= 2 * size[0] and plane.shape[0] >= 2 * size[1]:
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return plane if plane.shape[1::-1] == size else cv2.resize(plane, size)


class _Refiner:
    """Takes each frame through two stages. Between them `result` holds its inverse depth, so no frame is kept twice."""

    def __init__(self, frames: Frames, depth: Tensor, result: Tensor, nearest: float, radius: int) -> None:
        self.frames, self.depth, self.result = frames, depth.numpy(), result.numpy()
        self.nearest, self.radius, self.size = nearest, radius, size_of(depth)
        width, height = within_area(self.size, FLOW_PIXELS)
        self.flow_size = (max(MIN_SIDE, width), max(MIN_SIDE, height))
        self.error_size = within_area(self.size, min(ERROR_PIXELS, depth[0].numel() / 16))
        self.error = np.zeros((len(depth), *self.error_size[::-1]), np.float32)

    def _colours(self, number: int) -> np.ndarray:
        is_held = isinstance(self.frames, Tensor)  # a slice of those needs no copy
        frame = self.frames[number : number + 1] if is_held else self.frames[torch.tensor([number])]  # type: ignore[index]
        return _resized(as_bytes(frame.cpu())[0].contiguous().numpy(), self.size)

    def begin(self, number: int, scale: float, offset: float) -> Small:
        """Snap the frame's edges, and give it at the flow's size with its levels applied."""
        depth, colours = self.depth[number], self._colours(number)
        inverse_depth = _inverse(depth, self.nearest)
        if self.radius:
            inverse_depth, doubt = snap_edges(inverse_depth, colours, self.radius)
            self.error[number] = _resized(doubt, self.error_size)
        self.result[number] = inverse_depth if depth.min() > 0 else np.where(depth > 0, inverse_depth, np.nan)
        small = _resized(inverse_depth, self.flow_size)
        grey = _resized(cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY), self.flow_size)
        return Small(grey, small * np.float32(scale) + np.float32(offset) * (small > SKY))

    def finish(self, number: int, scale: float, offset: float, correction: Correction | None) -> None:
        """Apply the frame's levels and then its correction, and turn it back into depth."""
        given, a, b = self.result[number], np.float32(scale), np.float32(offset)
        if correction:
            corrected = cv2.resize(correction.scale * a, self.size)
            corrected *= given
            corrected += cv2.resize(correction.scale * b + correction.offset, self.size)
            self.error[number] += _resized(correction.disagreement, self.error_size)
        else:
            corrected = given * a + b
        is_solid = given.min() > SKY  # the minimum is NaN if any pixel is unknown
        if not (is_solid and corrected.min() > MIN_KEPT * given.min()):
            np.maximum(corrected, MIN_KEPT * given, out=corrected)
        if not is_solid:
            corrected[given <= SKY], corrected[np.isnan(given)] = 0, np.inf
        with np.errstate(divide="ignore"):
            np.divide(np.float32(self.nearest), corrected, out=given)


def steady_depth(
    frames: Frames,
    depth: Tensor,
    tracks: Tracks,
    tracked_size: Size,
    cuts: Sequence[int] = (),
    progress: Progress = SILENT,
    *,
    undo_drift: bool = True,
    in_place: bool = False,
) -> Steadied:
    """Refine z-depth [T, h, w], in which 0 is unknown and infinity is sky. Nothing is carried across `cuts`.

    Depth that is sharp and steady already is returned as it is. Without `undo_drift`, the depth keeps its scale over
    the seconds, which it must if camera poses came with it.
    """
    given, depth = depth, depth.detach().to("cpu", torch.float32).contiguous()
    if (nearest := _nearest(depth)) == np.inf:
        return Steadied(given, None)
    radius = blur_radius(depth)

    shots: list[tuple[range, Levels, float]] = []
    for shot in itertools.starmap(range, itertools.pairwise((0, *cuts, len(depth)))):
        progress.check()
        points = [read_points(depth[number].numpy(), nearest, *tracks[number], tracked_size) for number in shot]
        levels = fit_levels(points, undo_drift)
        jitter = measure_jitter(levels.applied(points))
        is_noisy = len(shot) > 2 and (radius or jitter.flicker_fraction)
        shots.append((shot, levels, max(jitter.found, 1 / 255) if is_noisy else 0.0))
    if not radius and not any(noise or levels.offset.any() for _, levels, noise in shots):
        return Steadied(given, None)

    result = depth if in_place or depth.data_ptr() != given.data_ptr() else torch.empty_like(depth)
    refiner = _Refiner(frames, depth, result, nearest, radius)

    def begun(shot: range, levels: Levels) -> Iterator[Small]:
        for number, scale, offset in zip(shot, *levels):
            yield refiner.begin(number, scale, offset)
            progress.advance()

    progress.start(len(depth))
    for shot, levels, noise in shots:
        small = begun(shot, levels)
        found = corrections(small, noise) if noise else (None for _ in small)
        for number, scale, offset, correction in zip(shot, *levels, found, strict=True):
            refiner.finish(number, scale, offset, correction)
            progress.check()
    return Steadied(result, torch.from_numpy(refiner.error))


def slow_scales(scales: Tensor, breaks: Sequence[int]) -> Tensor:
    """The drift in a camera solver's scales [T]. On steadied depth, their quick changes are its own noise."""
    parts = np.split(scales.double().log().numpy()[:, None], list(breaks))
    smooth = [whittaker(part, DRIFT_FRAMES) if len(part) > 2 else part for part in parts]
    return torch.from_numpy(np.concatenate(smooth)[:, 0]).exp().float()
