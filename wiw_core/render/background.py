"""Fill a warp's holes with still background that other frames of the clip saw.

Each frame borrows from a fixed number of key frames, dense near it and sparse far away, so its cost does not depend
on the clip's length. Small copies of the keys propose a depth for each hole; the full ones confirm it pixel by pixel.
"""

import bisect
import functools

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..grid import Size
from ..images import as_bytes, as_float, dilate, erode, pick, pixel_centres, resize, within_area
from ..scene.scene import Scene
from .motion import DEPTH_MARGIN, Thumbnail, compare, moving_cells, stack, thumbnail
from .raster import NOTHING
from .surface import AXES, prepare, sides

KEYS = 16  # key frames that each frame may borrow from
MAX_STRIDE = 3  # frames between neighbouring keys
SPREAD_KEYS = 6  # how many of the keys are spread evenly over the whole clip
THUMBNAIL_PIXELS = 144 * 81
BANK_BYTES = 2**31  # for the colours of all keys; a long, large clip lends at a lower resolution
MAX_KEY_PIXELS = 1920 * 1080
BORROWED_SUPPORT = 0.7  # lower than a frame's own pixels, because light and alignment differ between frames
MIN_AGREEMENT = 0.6  # a key that disputes more of the current frame is badly aligned, or from another shot
ROUNDS = 3  # keys that are tried for each hole, best first
# How far an object that the border cuts may go on outside the frame, as a fraction of the frame's width.
CUT_REACH = 0.05
CUT_DEPTH_MARGIN = 3 * DEPTH_MARGIN  # such an object must be clearly nearer, or a sloping floor would count as one
KEY_STEPS, NEAR_KEYS = (1, 4, 16), KEYS - SPREAD_KEYS  # the spacings of the keys round a frame, and their number
SPARE_SLOTS = 4  # so that a key which drops out for a few frames need not be prepared again
MAX_THUMBNAILS = 4 * KEYS  # each key is compared with keys of its own, so more thumbnails than keys are in use
PROBE_PIXELS = THUMBNAIL_PIXELS / 6  # enough to measure a key's exposure and agreement
MAX_REPROJECTION_ERROR = 1.5  # pixels by which a borrowed point may miss its hole; rounding alone gives up to one


def choose_keys(frame: int, grid: list[int]) -> list[int]:
    """At most KEYS frames of `grid`. Keys at the larger steps change seldom, so neighbouring frames share them."""
    at = bisect.bisect_right(grid, frame) - 1
    near = [at // step * step + side * step for step in KEY_STEPS for side in (0, 1, -1, 2)][:NEAR_KEYS]
    spread = [round(number * (len(grid) - 1) / (SPREAD_KEYS - 1)) for number in range(SPREAD_KEYS)]
    rest = sorted(range(at - KEYS, at + KEYS), key=lambda number: abs(number - at))
    return [grid[number] for number in dict.fromkeys(near + spread + rest) if 0 <= number < len(grid)][:KEYS]


class Background:
    """Holds its keys on the device, so it lives only as long as one rendering does."""

    def __init__(self, scene: Scene, size: Size, colour_size: Size, device: torch.device) -> None:
        self.scene, self.device = scene, device
        self.camera, self.small = scene.camera.resized(size), scene.camera.resized(within_area(size, THUMBNAIL_PIXELS))
        stride = min(MAX_STRIDE, -(-scene.filmed // KEYS))
        self.grid = sorted({*range(0, scene.filmed, stride), scene.filmed - 1})
        self.colour_size = within_area(colour_size, min(MAX_KEY_PIXELS, BANK_BYTES / 3 / len(self.grid)))
        self._thumbnails: dict[int, Thumbnail] = {}
        self._slots: dict[int, int] = {}  # key frame → its place in the maps below, least recently used first

    @functools.cached_property
    def _bank(self) -> dict[int, Tensor]:
        """Read in one pass, because a clip that stays in its file is slow to read out of order."""
        return {key: as_bytes(self.scene.pixels(torch.tensor([key]), self.colour_size)) for key in self.grid}

    @functools.cached_property
    def _maps(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each slot: colours; inverse depth, NOTHING where it must not be borrowed; and the same for its cells."""
        count = min(KEYS + SPARE_SLOTS, len(self.grid))
        colours = torch.empty(count, *self.colour_size[::-1], 3, dtype=torch.uint8, device=self.device)
        full, small = (torch.empty(count, *each.size[::-1], device=self.device) for each in (self.camera, self.small))
        return colours, full, small

    def _make_thumbnail(self, frame: int, colour: Tensor) -> Thumbnail:
        depth = pick(self.scene.depth[frame, None], self.small.size).float().to(self.device)
        planes = as_float(resize(colour, self.small.size)).to(self.device).permute(0, 3, 1, 2).contiguous()
        depth = depth.masked_fill(self.scene.withheld.region(torch.tensor([frame]), self.small.size, self.device), 0)
        return thumbnail(depth.reciprocal().where(depth > 0, torch.nan), planes)

    def _thumbnail(self, key: int) -> Thumbnail:
        known = key in self._thumbnails
        self._thumbnails[key] = self._thumbnails.pop(key) if known else self._make_thumbnail(key, self._bank[key])
        if len(self._thumbnails) > MAX_THUMBNAILS:
            del self._thumbnails[next(iter(self._thumbnails))]
        return self._thumbnails[key]

    def _keys(self, frame: int) -> list[int]:
        shot = self.scene.unbroken(frame)
        grid = self.grid[bisect.bisect_left(self.grid, shot.start) : bisect.bisect_left(self.grid, shot.stop)]
        return [key for key in choose_keys(frame, grid) if key != frame]

    def _still_inverse_depth(self, key: int) -> Tensor:
        """The key's inverse depth [1, H, W], with NOTHING wherever it moves, is masked, or has uncertain depth."""
        own, others = self._thumbnail(key), self._keys(key)
        surface = prepare(self.scene.depth[key, None].to(self.device), self.camera.size)
        excluded = surface.filled | self.scene.transient(key, self.camera.size, self.device)
        for edges, axis in zip(surface.edges, AXES):
            excluded = excluded | torch.logical_or(*sides(edges, axis))
        if others:
            found = compare(
                own, self.small[[key]], stack([self._thumbnail(each) for each in others]), self.small[others]
            )
            weights = (torch.tensor(others, device=self.device) - key).abs() ** -0.5
            # Around a moving cell, whatever is as near as it moves with it. What is behind it stays.
            # A cell on a soft edge has a depth between the two, so it stands for the nearer.
            mover = erode(own.nearest.nan_to_num(0).where(moving_cells(own, found, weights), torch.inf), 1)
            excluded |= surface.inverse_depth >= pick(mover, self.camera.size) * (1 - DEPTH_MARGIN)
        return surface.inverse_depth.masked_fill(excluded, NOTHING)

    def _slot(self, key: int) -> int:
        colours, inverse_depth, cells = self._maps
        if (slot := self._slots.pop(key, None)) is None:
            slot = len(self._slots) if len(self._slots) < len(colours) else self._slots.pop(next(iter(self._slots)))
            colours[slot], inverse_depth[slot] = self._bank[key][0], self._still_inverse_depth(key)[0]
            centres, nearby = (
                pick(maps, self.small.size)[0]
                for maps in (inverse_depth[slot, None], dilate(inverse_depth[slot, None], 2))
            )
            cells[slot] = centres.where(centres >= 0, nearby)
        self._slots[key] = slot
        return slot

    def _proposals(
        self, keys: list[int], slots: Tensor, usable: Tensor, frame: int, target: Camera
    ) -> tuple[Tensor, Tensor]:
        """For each cell of the target, the best few keys and the inverse depth that each proposes, [rounds, cells]."""
        cells = self._maps[2][slots]
        matrix = transfer_matrix(self.small[keys], target, self.device)[..., None, None]
        u, v, scale = transfer(matrix, *pixel_centres(self.small.size, self.device), cells)
        index, inside = pixel_index(u, v, scale, target.size)
        values = torch.where(inside & (cells >= 0) & usable[:, None, None], cells * scale, NOTHING)
        drawn = cells.new_full((len(keys), *target.size[::-1]), NOTHING)
        drawn.flatten(1).scatter_reduce_(1, index.flatten(1), values.flatten(1), "amax")
        grown = dilate(drawn, 1)
        closed = drawn.where(drawn >= 0, erode(grown, 1))
        in_front = closed >= erode(closed.amax(0, keepdim=True), 1) * (1 - DEPTH_MARGIN)
        proposed = closed.where(closed >= 0, grown)
        recency = 1 / (2 + (torch.tensor(keys, device=self.device) - frame).abs())[:, None, None]
        score = (recency + (closed >= 0) * in_front + (erode(closed, 1) >= 0) * in_front) * (proposed >= 0)
        score *= in_front | (closed < 0)
        choices, depths = [], []
        for _ in range(min(ROUNDS, len(keys))):
            best, choice = score.max(0, keepdim=True)
            choices.append(choice.flatten())
            depths.append(proposed.gather(0, choice).where(best > 0, NOTHING).flatten())
            score.scatter_(0, choice, 0)
        return torch.stack(choices), torch.stack(depths)

    def _colours(self, slots: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Bilinear colours [P, 3] at positions in the keys, given in `self.camera`'s pixels."""
        width, height = self.colour_size
        x = (x * (width / self.camera.size[0]) - 0.5).clamp(0, width - 1.001)
        y = (y * (height / self.camera.size[1]) - 0.5).clamp(0, height - 1.001)
        corner, table = (slots * height + y.long()) * width + x.long(), self._maps[0].view(-1, 3)
        a, b, c, d = (table.index_select(0, corner + offset).float() for offset in (0, 1, width, width + 1))
        return a.lerp_(b, x.frac()[:, None]).lerp_(c.lerp_(d, x.frac()[:, None]), y.frac()[:, None]) / 255

    def fill(
        self,
        frame: int,
        colour: Tensor,
        own: Tensor,
        target: Camera,
        rgb: Tensor,
        support: Tensor,
        inverse_depth: Tensor,
    ) -> None:
        """Fill a frame's `rgb`, `support` and `inverse_depth` in place. `own` is its source's inverse depth."""
        holes = (support == 0).flatten().nonzero()[:, 0]
        if not len(holes) or not (keys := self._keys(frame)) or min(self.colour_size) < 2:
            return
        slots = torch.tensor([self._slot(key) for key in keys], device=self.device)
        others = stack([self._thumbnail(key) for key in keys])
        probe = self.camera[[frame]].resized(within_area(self.small.size, PROBE_PIXELS))
        found = compare(self._make_thumbnail(frame, colour[None]).picked(probe.size), probe, others, self.small[keys])
        agreed, disputed = found.agreed.sum((1, 2)), found.disputed.sum((1, 2))
        coarse = target.resized(within_area(target.size, THUMBNAIL_PIXELS))
        choices, proposals = self._proposals(keys, slots, agreed >= MIN_AGREEMENT * (agreed + disputed), frame, coarse)

        width, (key_width, key_height) = target.size[0], self.camera.size
        to_key = transfer_matrix(target, self.camera[keys], self.device)
        from_key = transfer_matrix(self.camera[keys], target, self.device)
        to_source = transfer_matrix(target, self.camera[[frame]], self.device)
        occluder, tolerance = dilate(own[None], 2).flatten(), MAX_REPROJECTION_ERROR * max(1.0, width / key_width)
        cell = pick(torch.arange(len(choices[0]), device=self.device).view(1, *coarse.size[::-1]), target.size).take(
            holes
        )
        for choice, proposal in zip(choices, proposals):
            trying = (proposal[cell] >= 0).nonzero()[:, 0]
            pixel, key, guess = holes[trying], choice[cell[trying]], proposal[cell[trying]]
            u, v = pixel % width + 0.5, pixel // width + 0.5
            there, back = (
                each.flatten(0, 1).gather(1, key.expand(12, -1)).view(3, 4, -1) for each in (to_key, from_key)
            )
            for _ in range(2):  # refine the guess with the key's own depth at the pixel that it projects to
                x, y, scale = transfer(there, u, v, guess)
                index, inside = pixel_index(x, y, scale, self.camera.size)
                seen = self._maps[1].take(slots[key] * (key_width * key_height) + index)
                landed_u, landed_v, scale = transfer(back, x, y, seen)
                guess = torch.where(seen >= 0, seen * scale, guess)
            good = inside & (seen >= 0) & (torch.hypot(landed_u - u, landed_v - v) < tolerance)
            good &= guess >= inverse_depth.take(pixel) * (1 - DEPTH_MARGIN)  # an object's unseen side hides the rest
            # If this frame could have seen the point and did not bring it here, the point is gone.
            source_x, source_y, scale = transfer(to_source, u, v, guess)
            index, in_frame = pixel_index(source_x, source_y, scale, self.camera.size)
            # Just outside the frame it may be behind the rest of something that the border cuts.
            beyond = torch.maximum(
                (source_x - key_width / 2).abs() - key_width / 2, (source_y - key_height / 2).abs() - key_height / 2
            )
            cut_off = (beyond < CUT_REACH * key_width) & (own.take(index) > guess * scale * (1 + CUT_DEPTH_MARGIN))
            good &= torch.where(in_frame, occluder[index] > guess * scale * (1 + DEPTH_MARGIN / 2), ~cut_off)
            taken = good.nonzero()[:, 0]
            pixel, key = pixel[taken], key[taken]
            rgb.view(-1, 3)[pixel] = (self._colours(slots[key], x[taken], y[taken]) / found.gain[key]).clamp_(max=1)
            support.view(-1)[pixel], inverse_depth.view(-1)[pixel] = BORROWED_SUPPORT, guess[taken]
            left = torch.ones_like(holes, dtype=torch.bool).index_fill_(0, trying[taken], False)
            holes, cell = holes[left], cell[left]
