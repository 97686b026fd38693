"""The key frames from which a warp borrows background, each with the parts of it that stand still.

A frame borrows from a fixed number of keys, dense near it and sparse far away, so its cost does not depend on the
clip's length.
"""

import bisect
import functools

import torch
from torch import Tensor

from ..camera.reprojection import pixel_index
from ..grid import Size
from ..images import as_bytes, as_float, dilate, erode, pick, resize, within_area
from ..scene.scene import Scene
from .motion import DEPTH_MARGIN, SUBCELLS, Thumbnail, compare, moving_cells, stack, thumbnail
from .raster import NOTHING
from .surface import AXES, prepare, sides

KEYS = 16  # key frames that each frame may borrow from
MAX_STRIDE = 3  # frames between neighbouring keys
SPREAD_KEYS = 6  # how many of the keys are spread evenly over the whole clip
KEY_STEPS, NEAR_KEYS = (1, 4, 16), KEYS - SPREAD_KEYS  # the spacings of the keys round a frame, and their number
THUMBNAIL_PIXELS = 144 * 81
BANK_BYTES = 2**31  # for the colours of all keys; a long, large clip lends at a lower resolution
MAX_KEY_PIXELS = 1920 * 1080
SPARE_SLOTS = 4  # so that a key which drops out for a few frames need not be prepared again
MAX_THUMBNAILS = 4 * KEYS  # each key is compared with keys of its own, so more thumbnails than keys are in use
CLEARLY_NEARER = 3 * DEPTH_MARGIN  # with a smaller step of inverse depth, a sloping floor would count as an object
HALO = 4  # pixels of background round a network's outline, which may hold the colours of what is in front
RIM_CLEARANCE = 4  # pixels; a rim this near to something that moves may be part of it


def choose_keys(frame: int, grid: list[int]) -> list[int]:
    """At most KEYS frames of `grid`. Keys at the larger steps change seldom, so neighbouring frames share them."""
    at = bisect.bisect_right(grid, frame) - 1
    near = [at // step * step + side * step for step in KEY_STEPS for side in (0, 1, -1, 2)][:NEAR_KEYS]
    spread = [round(number * (len(grid) - 1) / (SPREAD_KEYS - 1)) for number in range(SPREAD_KEYS)]
    rest = sorted(range(at - KEYS, at + KEYS), key=lambda number: abs(number - at))
    return [grid[number] for number in dict.fromkeys(near + spread + rest) if 0 <= number < len(grid)][:KEYS]


class KeyFrames:
    """Keys are prepared when they are first wanted, into a fixed number of slots on the device."""

    def __init__(self, scene: Scene, size: Size, colour_size: Size, is_estimated: bool, device: torch.device) -> None:
        self.scene, self.is_estimated, self.device = scene, is_estimated, device
        self.camera, self.small = scene.camera.resized(size), scene.camera.resized(within_area(size, THUMBNAIL_PIXELS))
        stride = min(MAX_STRIDE, -(-scene.filmed // KEYS))
        self.grid = sorted({*range(0, scene.filmed, stride), scene.filmed - 1})
        self.colour_size = within_area(colour_size, min(MAX_KEY_PIXELS, BANK_BYTES / 3 / len(self.grid)))
        self._thumbnails: dict[int, Thumbnail] = {}
        self._slots: dict[int, int] = {}  # key frame → its place in the maps below, least recently used first

        count = min(KEYS + SPARE_SLOTS, len(self.grid))
        self._colours = torch.empty(count, *self.colour_size[::-1], 3, dtype=torch.uint8, device=device)
        # Each slot's inverse depth, with NOTHING where it must not be borrowed, in pixels and in a thumbnail's cells.
        self.inverse_depth = torch.empty(count, *size[::-1], device=device)
        self.cells = torch.empty(count, *self.small.size[::-1], device=device)
        self.rims: dict[int, Tensor] = {}  # for each slot, as `_still` gives them

    @functools.cached_property
    def _bank(self) -> dict[int, Tensor]:
        """Read in one pass, because a clip that stays in its file is slow to read out of order."""
        return {key: as_bytes(self.scene.pixels(torch.tensor([key]), self.colour_size)) for key in self.grid}

    def make_thumbnail(self, frame: int, colour: Tensor) -> Thumbnail:
        fine = (SUBCELLS * self.small.size[0], SUBCELLS * self.small.size[1])
        depth = pick(self.scene.depth[frame, None], fine).float().to(self.device)
        planes = as_float(resize(colour, self.small.size)).to(self.device).permute(0, 3, 1, 2).contiguous()
        depth = depth.masked_fill(self.scene.withheld.region(torch.tensor([frame]), fine, self.device), 0)
        return thumbnail(depth.reciprocal().where(depth > 0, torch.nan), planes)

    def thumbnail(self, key: int) -> Thumbnail:
        known = key in self._thumbnails
        self._thumbnails[key] = self._thumbnails.pop(key) if known else self.make_thumbnail(key, self._bank[key])
        if len(self._thumbnails) > MAX_THUMBNAILS:
            del self._thumbnails[next(iter(self._thumbnails))]
        return self._thumbnails[key]

    def chosen_for(self, frame: int) -> list[int]:
        shot = self.scene.unbroken(frame)
        grid = self.grid[bisect.bisect_left(self.grid, shot.start) : bisect.bisect_left(self.grid, shot.stop)]
        return [key for key in choose_keys(frame, grid) if key != frame]

    def _moving(self, key: int, inverse_depth: Tensor) -> Tensor:
        """The pixels [1, H, W] of a key that other keys show to have moved."""
        if not (others := self.chosen_for(key)):
            return torch.zeros_like(inverse_depth, dtype=torch.bool)
        own = self.thumbnail(key)
        found = compare(own, self.small[[key]], stack([self.thumbnail(each) for each in others]), self.small[others])
        weights = (torch.tensor(others, device=self.device) - key).abs() ** -0.5
        # Around a moving cell, whatever is as near as it moves with it. What is behind it stays.
        # A cell on a soft edge has a depth between the two, so it stands for the nearer.
        mover = erode(own.nearest.nan_to_num(0).where(moving_cells(own, found, weights), torch.inf), 1)
        return inverse_depth >= pick(mover, self.camera.size) * (1 - DEPTH_MARGIN)

    def _still(self, key: int) -> tuple[Tensor, Tensor]:
        """The key's inverse depth [H, W], with NOTHING wherever it moves, is masked, or has uncertain depth.

        Also the x, y and inverse depth [3, P] of the rims of still things, which lend nothing but hide what is behind.
        """
        surface = prepare(self.scene.depth[key, None].to(self.device), self.camera.size, self.is_estimated)
        inverse_depth, transient = surface.inverse_depth, self.scene.transient(key, self.camera.size, self.device)
        excluded = surface.filled | transient | self._moving(key, inverse_depth)
        across, down = (torch.logical_or(*sides(edges, axis)) for edges, axis in zip(surface.edges, AXES))
        unsure = across | down
        in_front = unsure & (inverse_depth > erode(inverse_depth, 1) * (1 + CLEARLY_NEARER))
        if self.scene.depth_error is not None:
            unsure |= dilate(in_front, HALO) & (dilate(inverse_depth, HALO) > inverse_depth * (1 + CLEARLY_NEARER))
        is_rim = (in_front & ~dilate(excluded, RIM_CLEARANCE))[0]
        y, x = is_rim.nonzero().T + 0.5
        return inverse_depth.masked_fill(excluded | unsure, NOTHING)[0], torch.stack((x, y, inverse_depth[0][is_rim]))

    def slot(self, key: int) -> int:
        """Where the key is in the maps. It stays there until more than KEYS others have been asked for."""
        if (slot := self._slots.pop(key, None)) is None:
            is_full = len(self._slots) == len(self.cells)
            slot = self._slots.pop(next(iter(self._slots))) if is_full else len(self._slots)
            self._colours[slot] = self._bank[key][0]
            self.inverse_depth[slot], self.rims[slot] = self._still(key)
            full = self.inverse_depth[slot, None]
            centres, nearby = pick(full, self.small.size), pick(dilate(full, 2), self.small.size)
            self.cells[slot] = centres.where(centres >= 0, nearby)[0]
        self._slots[key] = slot
        return slot

    def inverse_depth_at(self, slots: Tensor, x: Tensor, y: Tensor, scale: Tensor) -> Tensor:
        """[P], for the results of `transfer` into those slots' keys. It is NOTHING outside them."""
        index, inside = pixel_index(x, y, scale, self.camera.size)
        return self.inverse_depth.take(slots * self.inverse_depth[0].numel() + index).where(inside, NOTHING)

    def colours_at(self, slots: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Bilinear colours [P, 3] at positions in the keys, given in `self.camera`'s pixels."""
        width, height = self.colour_size
        x = (x * (width / self.camera.size[0]) - 0.5).clamp(0, width - 1.001)
        y = (y * (height / self.camera.size[1]) - 0.5).clamp(0, height - 1.001)
        corner, table = (slots * height + y.long()) * width + x.long(), self._colours.view(-1, 3)
        a, b, c, d = (table.index_select(0, corner + offset).float() for offset in (0, 1, width, width + 1))
        return a.lerp_(b, x.frac()[:, None]).lerp_(c.lerp_(d, x.frac()[:, None]), y.frac()[:, None]) / 255
