"""Estimate a clip's lens together with the offset that its disparity has lost. The two decide the scene's shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor

from ..camera.camera import DEFAULT_FOV_DEGREES, centred_intrinsics
from ..depth.maps import extremes
from ..depth.subjects import Subject, find_subjects, thickness_evidence
from ..depth.surfaces import Surfaces, find_surfaces, surface_evidence
from ..grid import Size
from ..images import as_float, pick, size_of, within_area
from ..media.frames import Frames
from .calibrate import frame_pairs
from .parallax import PairFit, fit_pair, parallax_evidence
from .points import MIN_POINTS, Tracked, inverse_depth_at, shared

# Focal lengths are in lengths of the picture's longer side. Inverse depth is disparity (0 to 1) plus the offset.
FOCAL_RANGE = (0.25, 12.0)  # 127° to 5°
OFFSET_RANGE = (0.004, 30.0)  # far : near from 250 down to 1.03
USUAL_FOCAL = 0.5 / math.tan(math.radians(DEFAULT_FOV_DEGREES) / 2)
USUAL_OFFSET, OFFSET_SPREAD = 0.4, 1.4  # spreads are standard deviations of the logarithm
WIDER_SPREAD, LONGER_SPREAD = 0.4, 0.75
OPEN_VIEW = 0.08  # the odds that a view reaches to infinity
# Seeing sky multiplies those odds. White may as well be a wall, so it counts for less, and only at the very back.
BLUE_SKY_ODDS, WHITE_SKY_ODDS = 1000, 100
BLUE_SKY_DISPARITY, WHITE_SKY_DISPARITY = 0.2, 0.005  # video networks bend the sky towards the camera, like a ceiling
MIN_SKY_FRACTION = 0.02
SURFACE_GRID, PARALLAX_GRID = (12, 19), (20, 24)  # how many focal lengths and offsets are tried
SURFACE_FRAMES, PAIRS, MAX_GAP = 3, 6, 40
PROBE_PIXELS = 640 * 480


@dataclass(frozen=True)
class Shape:
    focal: float  # in lengths of the picture's longer side
    far: float  # the inverse depth, as it is given, of the clip's farthest point
    near: float
    offset: float | None  # None if it was not asked for

    @property
    def depth_ratio(self) -> float | None:
        return None if self.offset is None else (1 + self.offset) / self.offset

    def intrinsics(self, size: Size) -> Tensor:
        return centred_intrinsics(size, math.degrees(2 * math.atan(size[0] / 2 / (self.focal * max(size)))))

    def apply_(self, depth: Tensor) -> None:
        """Give `depth` the offset, in place. Its nearest point goes to 1, and unknown depth stays unknown."""
        if self.offset is None:
            return
        for frame in depth:
            unknown = frame <= 0 if frame.min() <= 0 else None
            frame.reciprocal_().sub_(self.far).div_(self.near - self.far).clamp_(min=0)  # disparity
            frame.add_(self.offset).div_(1 + self.offset).reciprocal_()
            if unknown is not None:
                frame.masked_fill_(unknown, 0)


def _sky_odds(colours: Tensor, disparities: Tensor) -> float:
    """By how much the top of the picture multiplies the odds of an open view."""
    top = slice(disparities.shape[1] // 3)
    is_far = disparities[:, top] < BLUE_SKY_DISPARITY
    if is_far.sum() < MIN_SKY_FRACTION * disparities.numel():
        return 1
    red, green, blue = as_float(pick(colours, size_of(disparities)))[:, top][is_far].T
    is_pale = (torch.maximum(green, blue) > 0.55) & (blue > red - 0.15) & (blue > green - 0.05)
    is_blue = is_pale & (blue - red > 0.2 * blue) & (green - red > 0.3 * (blue - red))
    is_blue &= blue < 0.97  # a burnt-out wall keeps only the tint of the light
    if is_pale.float().mean() < 0.5:
        return 1
    if is_blue.float().mean() > 0.2:
        return BLUE_SKY_ODDS
    return WHITE_SKY_ODDS if disparities[:, top][is_far][is_pale].median() < WHITE_SKY_DISPARITY else 1


def _prior(focals: np.ndarray, offsets: np.ndarray, sky_odds: float) -> np.ndarray:
    """The log probability [focals, offsets] of each cell of a grid that is even in the logarithms."""
    zoom = np.log(focals / USUAL_FOCAL)[:, None]
    prior = -0.5 * (zoom / np.where(zoom > 0, LONGER_SPREAD, WIDER_SPREAD)) ** 2
    if len(offsets) == 1:
        return prior
    cell = np.log(offsets[1] / offsets[0]) / (OFFSET_SPREAD * math.sqrt(2 * math.pi))
    mass = cell * np.exp(-0.5 * (np.log(offsets / USUAL_OFFSET) / OFFSET_SPREAD) ** 2)
    return prior + np.log(mass + (offsets <= OFFSET_RANGE[0]) * OPEN_VIEW * sky_odds)


def _pair_fits(clip: Tracked, depth: Tensor | None, far: float, near: float) -> list[PairFit]:
    fits, size = [], np.array(clip.size)
    for first, second in frame_pairs(clip.tracks, PAIRS, MAX_GAP):
        uv = shared(clip.tracks[first], clip.tracks[second])[1]
        inverse_depth = np.zeros(uv.shape[1]) if depth is None else inverse_depth_at(depth[first], uv[0], clip.size)
        if (known := ~np.isnan(inverse_depth)).sum() >= 2 * MIN_POINTS:
            start, end = (uv[:, known] - size / 2) / size.max()
            fits.append(fit_pair(start, (inverse_depth[known] - far) / (near - far), end, 1 / size.max()))
    return fits


def _resampled(table: np.ndarray, old: list[np.ndarray], new: list[np.ndarray]) -> np.ndarray:
    for axis, (before, after) in enumerate(zip(old, new)):
        if len(before) > 1:
            table = make_interp_spline(np.log(before), table, k=2, axis=axis)(np.log(after))
    return table


def _likely_part(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """As many values again, over only the part of their range that holds nearly all the probability."""
    low, high = np.searchsorted(mass.cumsum() / mass.sum(), (0.002, 0.998))
    if len(values) == 1:
        return values
    return np.geomspace(values[max(0, low - 1)], values[min(len(values) - 1, high + 1)], len(values))


def _middle(values: np.ndarray, mass: np.ndarray) -> float:
    """The geometric mean of the middle half of a distribution: as robust as its median, and not tied to the grid."""
    order = values.argsort(axis=None)
    chosen = np.searchsorted(mass.ravel()[order].cumsum() / mass.sum(), np.linspace(0.25, 0.75, 21))
    return float(np.exp(np.log(values.ravel()[order][chosen]).mean()))


@dataclass(frozen=True)
class Look:
    """What a few frames show without any motion. The defaults are those of a clip with no depth."""

    surfaces: Surfaces | None = None
    subjects: Sequence[Subject] = ()
    sky_odds: float = 1.0
    central_disparity: float = 1.0  # of the nearer things in the middle of the picture


def _look(frames: Frames, depth: Tensor, far: float, near: float) -> Look:
    shown = torch.linspace(0, len(depth) - 1, SURFACE_FRAMES).long().unique()
    maps = (
        pick(depth[shown], within_area((frames.shape[2], frames.shape[1]), min(PROBE_PIXELS, depth[0].numel())))
        .float()
        .cpu()
    )
    disparities = ((1 / maps - far) / (near - far)).clamp(min=0).where(maps > 0, torch.nan)
    return Look(
        find_surfaces(disparities),
        find_subjects(disparities),
        _sky_odds(frames[shown].cpu(), pick(disparities, (96, 54))),
        float(pick(disparities, (32, 32))[:, 8:-8, 8:-8].nanquantile(0.7).nan_to_num(0.5)),
    )


def estimate_shape(
    frames: Frames, depth: Tensor | None, clip: Tracked, focal: float | None = None, offset_is_lost: bool = False
) -> Shape:
    """Weigh what the camera's motion shows, what the picture shows, and what is usual. A given `focal` is kept.

    With `offset_is_lost`, the inverse of `depth` is right only up to a scale and an offset.
    """
    if depth is not None and ((probe := pick(depth, (16, 16))) < torch.inf).logical_and(probe > 0).any():
        nearest, farthest = extremes(depth, positive=True)
        offset_is_lost &= farthest > nearest * 1.001  # a flat card has no shape to find
        far, near = offset_is_lost / farthest, 1 / nearest
        look = _look(frames, depth, far, near)
    else:
        depth, offset_is_lost, far, near, look = None, False, 0.0, 1.0, Look()

    def grid(counts: tuple[int, int]) -> list[np.ndarray]:
        focals = np.array([focal]) if focal else np.geomspace(*FOCAL_RANGE, counts[0])
        return [focals, np.geomspace(*OFFSET_RANGE, counts[1]) if offset_is_lost else np.zeros(1)]

    coarse, fits = grid(SURFACE_GRID), _pair_fits(clip, depth, far, near)
    if not (fits or look.surfaces or look.subjects or look.sky_odds > 1):
        return Shape(focal or USUAL_FOCAL, far, near, USUAL_OFFSET if offset_is_lost else None)
    slants = surface_evidence(look.surfaces, *coarse) if look.surfaces else np.zeros([len(each) for each in coarse])
    focals, offsets = grid(PARALLAX_GRID)
    for is_last in (False, True):  # parallax can be far sharper than the first grid, so look again where it points
        score = _prior(focals, offsets, look.sky_odds) + parallax_evidence(fits, focals, offsets)
        score += _resampled(slants, coarse, [focals, offsets]) + thickness_evidence(look.subjects, focals, offsets)
        mass = np.exp(score - score.max())
        if not is_last:
            focals, offsets = _likely_part(focals, mass.sum(1)), _likely_part(offsets, mass.sum(0))

    found = _middle(focals[:, None] + 0 * offsets, mass)
    if not offset_is_lost:
        return Shape(found, far, near, None)
    # How far things slide under a move goes by the focal length over the subject's inverse depth, so get that right.
    relief = _middle(focals[:, None] / (look.central_disparity + offsets), mass)
    return Shape(found, far, near, float(np.clip(found / relief - look.central_disparity, *OFFSET_RANGE)))
