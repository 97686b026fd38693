"""Tell which values of a clip of masks mean the subject: white, any label or colour but black, or the opaque part.

One decision holds for the whole clip, since a single frame may be empty or full. Levels are 16-bit integers.
"""

from dataclasses import dataclass

import cv2
import numpy as np

WHITE, BYTE = 65535, 257  # BYTE is one 8-bit level
NOISE = 32 * BYTE  # compression moves black and white by less than this
FLAT_RANGE = 4 * BYTE  # a pixel is in a flat area if it and its eight neighbours differ by no more than this
MAX_LABELS, MIN_FLAT_LABELS = 128, 0.7  # labels are few, and this fraction of them fill an area; soft edges fill none
BANDS = 32  # compression spreads a colour over nearby levels, so its pixels are counted in this many bands
PEAK_RATIO = 4  # a flat colour's band has this many times the pixels of those two bands away; a gradient's has not
MIN_PEAK_FRACTION, MIN_PEAK_PIXELS = 0.01, 16  # of the subject's flat pixels
TOE = 0.1  # compressed values this near to the background's or the subject's become exactly 0 or 1
MAX_SHADED_FRACTION = 0.05  # a colour picture with more pixels than this between its flat colours is footage
MIN_TINT, MIN_TINTED_FRACTION = 48 * BYTE, 0.01  # the spread of R, G and B in a coloured pixel, and how many there are
MIN_PURE_FRACTION, MIN_SIDE_FRACTION = 0.95, 0.02  # of an opaque part that is itself a black and white mask
PROBE_STEP = 4  # colours are counted in every fourth row and column


@dataclass(frozen=True)
class Ramp:
    """Levels up to `low` are the background, and those from `high` are the subject."""

    low: float
    high: float

    def __call__(self, levels: np.ndarray) -> np.ndarray:
        return ((levels - np.float32(self.low)) / np.float32(self.high - self.low)).clip(0, 1)


class Histogram:
    """How often each level occurs in a clip: anywhere, in areas of exactly one level, and in nearly flat areas."""

    def __init__(self) -> None:
        self.counts, self._exact, self._flat = np.zeros((3, WHITE + 1), np.int64)

    def add(self, levels: np.ndarray) -> None:
        spread = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        for total, values in (
            (self.counts, levels.ravel()),
            (self._exact, levels[spread == 0]),
            (self._flat, levels[spread <= FLAT_RANGE]),
        ):
            total += np.bincount(values, minlength=WHITE + 1)

    @property
    def levels(self) -> np.ndarray:
        return np.flatnonzero(self.counts)

    def are_labels(self) -> bool:
        levels = self.levels
        if len(levels) <= 2:
            return True
        # Dark levels beside white are an impure black, unless they count up from 1 as labels do.
        dark = levels[levels < NOISE]
        counts_up = np.array_equal(dark, np.arange(len(dark)) * BYTE) or np.array_equal(dark, np.arange(len(dark)))
        if levels[-1] > WHITE - NOISE and len(dark) > 1 and (not counts_up or (levels > WHITE - NOISE).sum() > 1):
            return False
        return len(levels) <= MAX_LABELS and bool((self._exact[levels] > 0).mean() >= MIN_FLAT_LABELS)

    def flat_colours(self) -> list[int]:
        """The levels above the noise that fill areas, from the darkest up."""
        bands = self._flat.reshape(BANDS, -1)
        totals, first = np.pad(bands.sum(1), 2), NOISE * BANDS // WHITE + 1
        least = max(MIN_PEAK_PIXELS, MIN_PEAK_FRACTION * bands[first:].sum())
        return [
            band * bands.shape[1] + int(bands[band].argmax())
            for band in range(first, BANDS)
            if totals[band + 2] >= max(least, totals[band + 1], totals[band + 3])
            and totals[band + 2] > PEAK_RATIO * max(totals[band] * (band > first + 1), totals[band + 4])
        ]

    def shaded_fraction(self) -> float:
        """The fraction of pixels that are neither black nor near a flat colour."""
        shaded = self.counts.copy()
        for level in (0, *self.flat_colours()):
            shaded[max(0, level - NOISE) : level + NOISE] = 0
        return float(shaded.sum() / self.counts.sum())

    def _background(self) -> int:
        """The darkest level that fills an area, or black if nothing is clearly brighter than that."""
        darkest = int(np.searchsorted(self._flat.cumsum(), MIN_PEAK_FRACTION * self._flat.sum()))
        level = darkest + int(self._flat[darkest : darkest + NOISE].argmax())
        return level if level < WHITE // 2 and level + 2 * NOISE < self.levels[-1] else 0

    def ramp(self, is_lossy: bool) -> Ramp:
        levels = self.levels
        if len(levels) == 1:  # all of the clip is the subject or none of it is
            return Ramp(0, 1) if levels[0] > WHITE // 2 or levels[0] in (1, BYTE) else Ramp(WHITE, WHITE + 1)
        is_dark, has_noise = levels[-1] < NOISE, is_lossy and np.diff(levels).min() <= FLAT_RANGE
        if not has_noise and (is_dark or self.are_labels()):
            return Ramp(levels[0], levels[1])
        if is_dark:
            raise ValueError(
                "it is nearly black, and compression may have blurred its labels. Export it as PNG frames."
            )
        low = self._background()
        colours = [level for level in self.flat_colours() if level > low + NOISE]
        high = colours[0] if colours else int(levels[-1])
        toe = TOE * (high - low) * is_lossy
        return Ramp(low + toe, high - toe)


def brightest(colour: np.ndarray) -> np.ndarray:
    """The highest channel of [H, W, C], by which dark red and pure blue count as much as grey of that level."""
    return np.ascontiguousarray(np.maximum.reduce([colour[..., each] for each in range(colour.shape[-1])]))


class Survey:
    """Looks at every frame of a clip, and then says how to read it."""

    def __init__(self) -> None:
        self.colour, self.alpha = Histogram(), Histogram()
        self._probed = self._tinted = self._opaque = self._opaque_black = self._opaque_white = 0

    def add(self, colour: np.ndarray, alpha: np.ndarray | None) -> None:
        levels = brightest(colour)
        self.colour.add(levels)
        probe = np.s_[::PROBE_STEP, ::PROBE_STEP]
        highest, lowest = levels[probe], colour[probe].min(-1)
        self._probed += highest.size
        self._tinted += int((highest - lowest > MIN_TINT).sum())
        if alpha is None or alpha.min() == WHITE:  # optimisers drop the alpha of a frame that is all opaque
            self.alpha.counts[WHITE] += levels.size
        else:
            self.alpha.add(alpha)
        opaque = np.ones(highest.shape, bool) if alpha is None else alpha[probe] > WHITE - NOISE
        self._opaque += int(opaque.sum())
        self._opaque_black += int((opaque & (highest < NOISE)).sum())
        self._opaque_white += int((opaque & (lowest > WHITE - NOISE)).sum())

    def is_in_alpha(self) -> bool:
        levels = self.alpha.levels
        if levels[0] > WHITE - NOISE:
            return False
        if len(levels) == 1:  # an alpha that nobody set, unless the colour is blank too
            return len(self.colour.levels) == 1
        black, white = self._opaque_black, self._opaque_white
        if black + white > MIN_PURE_FRACTION * self._opaque and min(black, white) > MIN_SIDE_FRACTION * self._opaque:
            raise ValueError(
                "its alpha and its black and white picture are different masks. Choose Load Mask's channel."
            )
        return True

    def require_plain_colours(self) -> None:
        """Refuse footage, and colours among which none is clearly the background."""
        if self._tinted < MIN_TINTED_FRACTION * self._probed:
            return
        histogram, levels = self.colour, self.colour.levels
        if not histogram.are_labels() and histogram.shaded_fraction() > MAX_SHADED_FRACTION:
            raise ValueError(
                "it is a picture in colour, with no alpha. Export the mask alone, or choose Load Mask's channel."
            )
        darkest = histogram.counts[: levels[0] + (1 if histogram.are_labels() else 2 * NOISE)].sum()
        if levels[0] > NOISE and not histogram.counts.sum() / 2 < darkest < histogram.counts.sum():
            raise ValueError(
                "none of its colours is black, so any could be the background. Export it as white on black, "
                "or choose Load Mask's channel."
            )
