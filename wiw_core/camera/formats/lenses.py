"""Lenses as files state them: an angle, a matrix, or pixels of a picture whose size may be left out."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...grid import Size
from ..camera import Camera

NOMINAL_SIZE = (1920, 1080)  # for files that store none
LINGBOT_SIZE = (832, 480)  # its intrinsics are stated for this size, whatever the picture's
USUAL_SIZES = (LINGBOT_SIZE, (640, 480), (1280, 720), NOMINAL_SIZE, (2560, 1440), (3840, 2160))
MAX_OFF_CENTRE = 0.08  # of the half size: how far a calibrated principal point strays from the picture's middle
MAX_FRACTIONAL_CENTRE = 1.0  # a principal point below this is a fraction of the picture, and not pixels
MAX_STATED_OFF_CENTRE = 0.5  # of the half size: beyond it, the lens was not measured on the file's own pictures

# What a file says of its lens: nothing; a vertical field of view; a focal length in pixels of the clip; all four
# values in pixels of a size that had to be guessed; or all four with their size.
StoredIntrinsics = Literal["none", "vertical", "focal", "unsized", "full"]


def vertical_intrinsics(degrees: ArrayLike, size: Size) -> np.ndarray:
    degrees = np.asarray(degrees, float)
    if not ((degrees > 0) & (degrees < 180)).all():
        raise ValueError("a field of view is not between 0 and 180 degrees")
    focal = size[1] / 2 / np.tan(np.radians(degrees) / 2)
    return np.stack(np.broadcast_arrays(focal, focal, size[0] / 2, size[1] / 2), axis=-1)


def vertical_degrees(camera: Camera) -> np.ndarray:
    return np.degrees(2 * np.arctan(camera.size[1] / 2 / camera.intrinsics[:, 1].double().numpy()))


def lens_rows(lenses: ArrayLike) -> np.ndarray:
    """[N, 4] as fx, fy, cx, cy, from such rows or from 3x3 matrices."""
    rows = np.asarray(lenses, float)
    if rows.shape[-2:] == (3, 3):
        if (np.abs(rows[..., 2, :2]) > 1e-6).any():
            raise ValueError("the last row of its intrinsics is not 0 0 1, so they may be transposed")
        rows = rows[..., (0, 1, 0, 1), (0, 1, 2, 2)]
    if rows.shape[-1:] != (4,) or not np.isfinite(rows).all(-1).any():
        raise ValueError("its intrinsics are neither rows of fx fy cx cy nor 3x3 matrices")
    return rows.reshape(-1, 4)


def _doubled_centre(rows: np.ndarray) -> np.ndarray:
    return 2 * np.median(rows[np.isfinite(rows).all(1), 2:], axis=0)


def size_among(rows: np.ndarray, sizes: Iterable[Size], tolerance: float = MAX_OFF_CENTRE) -> Size | None:
    """The one of those sizes whose middle is nearest to the lenses' principal point, if any is near."""
    misses = {size: np.abs(_doubled_centre(rows) / size - 1).max() for size in sizes if min(size) > 0}
    return min((size for size in misses if misses[size] < tolerance), key=misses.__getitem__, default=None)


def guess_size(rows: np.ndarray) -> Size:
    """The size of the picture that lenses in pixels were measured on, from their principal point."""
    doubled = _doubled_centre(rows)
    is_exactly_central = np.abs(doubled / 2 - (doubled / 2).round()).max() < 1e-3
    usual = None if is_exactly_central else size_among(rows, [*USUAL_SIZES, *((h, w) for w, h in USUAL_SIZES)])
    return usual or (round(doubled[0]), round(doubled[1]))


def sized_lenses(
    lenses: ArrayLike | None, sizes: Sequence[Size] = ()
) -> tuple[np.ndarray | None, Size, StoredIntrinsics]:
    """Rows in pixels, and the size of their picture. `sizes` are those of any pictures that came with them."""
    usual = next((size for size in sizes if min(size) > 0), NOMINAL_SIZE)
    if lenses is None:
        return None, usual, "none"
    rows = lens_rows(lenses)
    if (_doubled_centre(rows) < 2 * MAX_FRACTIONAL_CENTRE).all():
        return rows * np.tile(usual, 2), usual, "full"
    if stated := size_among(rows, sizes, MAX_STATED_OFF_CENTRE):
        return rows, stated, "full"
    size = guess_size(rows)
    return rows, size, "full" if size == LINGBOT_SIZE else "unsized"
