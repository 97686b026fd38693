"""Turn the colours in which networks publish depth back into values, with 1 at the end that they use for near."""

import functools

import cv2
import numpy as np
from scipy.spatial import KDTree

LEVELS = 256
# Depth Anything 1, Video Depth Anything, DepthCrafter and MiDaS publish inferno, Monodepth magma, and Depth Pro turbo.
# In all of those tables the last entry is near.
OPENCV_TABLES = {
    "inferno": cv2.COLORMAP_INFERNO,
    "magma": cv2.COLORMAP_MAGMA,
    "turbo": cv2.COLORMAP_TURBO,
    "plasma": cv2.COLORMAP_PLASMA,
    "viridis": cv2.COLORMAP_VIRIDIS,
}
# ColorBrewer's eleven colours, from violet to red. Red is near in Depth Anything 2 and 3, Marigold and MoGe.
SPECTRAL = "5e4fa2 3288bd 66c2a5 abdda4 e6f598 ffffbf fee08b fdae61 f46d43 d53e4f 9e0142"
NAMES = (*OPENCV_TABLES, "Spectral")

# Distances between colours are in RGB bytes.
BLACK = 24  # darker colours stand for far in every map, and say nothing about which map it is
MAX_MEDIAN_MISS = 7.0  # lossy video of a colour map stays below this, and footage in similar colours does not
OFF_MAP = 24.0  # a colour this far from the map is a blend across an edge, or no part of the map
MAX_OFF_MAP_FRACTION = 0.08
MAX_MENDED_FRACTION = 0.3  # of any one frame
MAX_FITTED_PIXELS = 5000
CHROMA_WEIGHT = 0.4  # video keeps brightness sharper and more exactly than hue, so brightness counts for more
STEPS = 2**15 - 2  # values are stored in 15 bits, beside one bit that marks a colour as off the map
NEIGHBOURS = np.array([(y, x) for r in (1, 2, 4) for y in (-r, 0, r) for x in (-r, 0, r) if y or x])
LUMA = np.array([0.299, 0.587, 0.114])


@functools.cache
def table(name: str) -> np.ndarray:
    """The map's RGB bytes [256, 3], from far to near."""
    if name in OPENCV_TABLES:
        return cv2.applyColorMap(np.arange(LEVELS, dtype=np.uint8)[None], OPENCV_TABLES[name])[0, :, ::-1].copy()
    anchors = np.frombuffer(bytes.fromhex(SPECTRAL), np.uint8).reshape(-1, 3)
    at = np.linspace(0, len(anchors) - 1, LEVELS)
    return np.stack([np.interp(at, range(len(anchors)), each) for each in anchors.T], -1).astype(np.uint8)


def _misses(colours: np.ndarray, name: str) -> np.ndarray:
    """Each colour's distance from the map, or infinity if it is far off."""
    return KDTree(table(name)).query(colours, distance_upper_bound=2 * OFF_MAP)[0]


def _sample(pictures: np.ndarray) -> np.ndarray:
    colours = pictures.reshape(-1, 3)
    colours = colours[np.random.default_rng(0).integers(len(colours), size=MAX_FITTED_PIXELS)]
    return colours[colours.max(1) > BLACK]


def fraction_on_map(pictures: np.ndarray, name: str) -> float:
    """The fraction of the colours in RGB bytes [..., 3], other than black, that belong to that map."""
    colours = _sample(pictures)
    return float((_misses(colours, name) < MAX_MEDIAN_MISS).sum() / max(1, len(colours)))


def recognise(pictures: np.ndarray) -> str | None:
    """The name of the colour map that these RGB bytes [..., 3] are drawn in, or None if they fit none."""
    if not len(colours := _sample(pictures)):
        return None
    misses = {name: _misses(colours, name) for name in NAMES}
    name = min(NAMES, key=lambda name: misses[name].clip(max=OFF_MAP).mean())
    fits = np.median(misses[name]) < MAX_MEDIAN_MISS and (misses[name] > OFF_MAP).mean() < MAX_OFF_MAP_FRACTION
    return name if fits else None


def _weighted(colours: np.ndarray) -> np.ndarray:
    luma = (colours @ LUMA)[:, None]
    return luma + CHROMA_WEIGHT * (colours - luma)


class Decoder:
    """Reads one map through a table of all 24-bit colours. An entry is worked out when its colour is first seen."""

    def __init__(self, name: str) -> None:
        self._name, self._curve = name, _weighted(table(name))
        self._tree = KDTree(self._curve)
        # The slope over several levels, because the table's own rounding to bytes would tilt a single step.
        self._slopes = np.gradient(cv2.blur(self._curve, (1, 5), borderType=cv2.BORDER_REPLICATE), axis=0)
        self._entries = np.zeros(2**24, np.uint16)  # 0 is not worked out yet

    def _learn(self, codes: np.ndarray) -> None:
        colours = codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]
        weighted = _weighted(colours)
        level = self._tree.query(weighted)[1]
        slope = self._slopes[level]
        fraction = ((weighted - self._curve[level]) * slope).sum(1) / np.square(slope).sum(1)
        values = ((level + fraction.clip(-0.5, 0.5)) / (LEVELS - 1)).clip(0, 1)
        off_map = _misses(colours, self._name) > OFF_MAP
        black = off_map & (colours.max(1) <= BLACK)
        self._entries[codes] = 2 * (1 + np.rint(values * ~black * STEPS)) + (off_map & ~black)

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """Values [H, W] in 0..1 from RGB bytes [H, W, 3]."""
        codes = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
        entries = self._entries.take(codes)
        if not entries.all():
            self._learn(np.unique(codes[entries == 0]))
            entries = self._entries.take(codes)
        off_map = np.flatnonzero((entries & 1).astype(bool))
        if len(off_map) > MAX_MENDED_FRACTION * entries.size:
            raise ValueError(f"The depth is in the {self._name} colour map, but some of its frames are not.")
        _mend_edges(entries, off_map, picture)
        return ((entries >> 1) - 1) * np.float32(1 / STEPS)


def _mend_edges(entries: np.ndarray, off_map: np.ndarray, picture: np.ndarray) -> None:
    """Give each pixel of `off_map`, in flat indices, the value of the neighbour on the map that looks most like it.

    Compression blends the colours on the two sides of an edge, and the level nearest to a blend can be any depth.
    """
    height, width = entries.shape
    rows, columns = np.divmod(off_map[:, None], width)
    around = (rows + NEIGHBOURS[:, 0]).clip(0, height - 1) * width + (columns + NEIGHBOURS[:, 1]).clip(0, width - 1)
    luma, candidates = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), entries.take(around)
    unlike = np.abs(luma.take(around).astype(np.int16) - luma.take(off_map)[:, None]) + LEVELS * (candidates & 1)
    entries.put(off_map, candidates[np.arange(len(off_map)), unlike.argmin(1)])
