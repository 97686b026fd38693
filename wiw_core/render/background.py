"""Fill a warp's holes with still background that other frames of the clip saw.

Small copies of the key frames propose a depth for each hole, and the full ones confirm it pixel by pixel.
"""

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..images import dilate, erode, pick, pixel_centres, within_area
from .keys import CLEARLY_NEARER, THUMBNAIL_PIXELS, KeyFrames
from .motion import DEPTH_MARGIN, Thumbnail, compare, stack
from .raster import NOTHING
from .registration import Registration, register

MIN_AGREEMENT = 0.6  # a key that disputes more of the current frame is badly aligned, or from another shot
MAX_DISPUTES = 0.4  # the fraction of the keys that may dispute a part of the frame which stands still
LENDERS = 8  # keys that lend to one frame; fitting each to it is the slowest step
BACKUP_WORTH = 0.01  # of a key's score where another's is better, since the other may fail
ROUNDS = 3  # keys that are tried for each hole, best first
# How far an object that the border cuts may go on outside the frame, as a fraction of the frame's width.
CUT_REACH = 0.05
MOVER_REACH = 0.25  # the same for something that moves, which has no depth to tell it by
PROBE_PIXELS = THUMBNAIL_PIXELS / 6  # enough to measure a key's exposure and agreement
MAX_REPROJECTION_ERROR = 1.5  # pixels by which a borrowed point may miss its hole; rounding alone gives up to one


def _is_hidden(own: Tensor, refused: Tensor, x: Tensor, y: Tensor, inverse_depth: Tensor, scale: Tensor) -> Tensor:
    """Whether a source frame has a reason not to show points at x, y [P]. If it has none, the point is gone.

    `own` [H, W] is the frame's inverse depth. `refused` [P] is whether something moves at the nearest place in it.
    """
    height, width = own.shape
    index, in_frame = pixel_index(x, y, scale, (width, height))
    beyond = torch.maximum((x - width / 2).abs() - width / 2, (y - height / 2).abs() - height / 2)
    in_frame &= beyond < -MAX_REPROJECTION_ERROR  # the outermost pixels may have been missed by rounding
    is_covered = dilate(own[None], 2).take(index) > inverse_depth * (1 + DEPTH_MARGIN / 2)
    # Just outside the frame a point may be behind the rest of something that the border cuts, and must not show.
    cut_off = (beyond < CUT_REACH * width) & (own.take(index) > inverse_depth * (1 + CLEARLY_NEARER))
    cut_off |= (beyond < MOVER_REACH * width) & refused
    return torch.where(in_frame, is_covered, ~cut_off)


def _lenders(scores: Tensor) -> Tensor:
    """At most LENDERS of the keys, by their `scores` [keys, holes]. Each adds the most to those before it."""
    chosen, best, scores = [], torch.zeros_like(scores[0]), scores.clone()
    for _ in range(min(LENDERS, len(scores))):
        gain, key = (scores - best).maximum(BACKUP_WORTH * scores).sum(1).max(0)
        if gain <= 0:
            break
        chosen.append(int(key))
        best = best.maximum(scores[key])
        scores[key] = 0
    return torch.tensor(chosen, dtype=torch.long, device=scores.device)


class Background:
    def __init__(self, keys: KeyFrames) -> None:
        self.keys, self.camera, self.small, self.device = keys, keys.camera, keys.small, keys.device

    def _proposals(
        self, keys: list[int], slots: Tensor, usable: Tensor, frame: int, target: Camera
    ) -> tuple[Tensor, Tensor]:
        """For each key and each cell of the target, [keys, cells]: its score, and the inverse depth it proposes."""
        cells = self.keys.cells[slots]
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
        return score.flatten(1), proposed.flatten(1)

    def _rim_depths(self, keys: list[int], target: Camera) -> Tensor:
        """The nearest inverse depth [H, W] at which the keys put the rim of a still thing, or NOTHING."""
        nearest = torch.full((1, *target.size[::-1]), float(NOTHING), device=self.device)
        for key, matrix in zip(keys, transfer_matrix(self.camera[keys], target, self.device).unbind(2)):
            x, y, inverse_depth = self.keys.rims[self.keys.slot(key)]
            u, v, scale = transfer(matrix[..., None], x, y, inverse_depth)
            index, inside = pixel_index(u, v, scale, target.size)
            nearest.view(-1).scatter_reduce_(0, index, (inverse_depth * scale).where(inside, NOTHING), "amax")
        return dilate(nearest, 1)[0]

    def _registered(
        self, frame: int, own: Thumbnail, source: Camera, lenders: list[int], gain: Tensor
    ) -> tuple[Registration, Tensor]:
        """The lenders' fit to the frame, and for each the cells [n, h, w] of the frame in which something moves."""
        lendable = self.keys.cells[[self.keys.slot(key) for key in lenders]] >= 0
        others = stack([self.keys.thumbnail(key) for key in lenders])
        fitted = register(own, source.resized(self.small.size), others, self.small[lenders], gain, lendable)
        # What most keys dispute has moved in this frame, and goes on past its border whichever key lends.
        votes = fitted.compared / (torch.tensor(lenders, device=self.device) - frame).square()[:, None, None]
        moving = (votes * fitted.disputed).sum(0) > MAX_DISPUTES * votes.sum(0)
        return fitted, fitted.disputed | moving | self.keys.scene.transient(frame, self.small.size, self.device)

    def _confirm(
        self, slots: Tensor, there: Tensor, back: Tensor, u: Tensor, v: Tensor, guess: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Refine the inverse depth that is guessed for target pixels, with each key's own where they project.

        Gives x, y and inverse depth in the key, inverse depth in the target, and by how far each point misses u, v.
        """
        for _ in range(2):
            x, y, scale = transfer(there, u, v, guess)
            seen = self.keys.inverse_depth_at(slots, x, y, scale)
            landed_u, landed_v, scale = transfer(back, x, y, seen)
            guess = torch.where(seen >= 0, seen * scale, guess)
        return x, y, seen, guess, torch.hypot(landed_u - u, landed_v - v).where(seen >= 0, torch.inf)

    def fill(
        self,
        frame: int,
        colour: Tensor,
        own: Tensor,
        source: Camera,
        target: Camera,
        rgb: Tensor,
        is_hole: Tensor,
        inverse_depth: Tensor,
    ) -> Tensor:
        """Fill a frame's `rgb` and `inverse_depth` in place, and return the flat indices of the pixels filled.

        `colour` and `own` are its source's colours and inverse depth.
        """
        holes = is_hole.flatten().nonzero()[:, 0]
        filled = [holes[:0]]
        if not len(holes) or not (keys := self.keys.chosen_for(frame)) or min(self.keys.colour_size) < 2:
            return filled[0]
        slots = torch.tensor([self.keys.slot(key) for key in keys], device=self.device)
        mine = self.keys.make_thumbnail(frame, colour[None])
        probe = source.resized(within_area(self.small.size, PROBE_PIXELS))
        others = stack([self.keys.thumbnail(key) for key in keys])
        found = compare(mine.picked(probe.size), probe, others, self.small[keys])
        agreed, disputed = found.agreed.sum((1, 2)), found.disputed.sum((1, 2))
        coarse = target.resized(within_area(target.size, THUMBNAIL_PIXELS))
        scores, proposals = self._proposals(keys, slots, agreed >= MIN_AGREEMENT * (agreed + disputed), frame, coarse)
        cells = torch.arange(scores.shape[1], device=self.device).view(1, *coarse.size[::-1])
        cell = pick(cells, target.size).take(holes)
        if not len(used := _lenders(scores[:, cell.unique()])):
            return filled[0]
        lenders, slots = [keys[each] for each in used.tolist()], slots[used]
        scores, choices = scores[used].topk(min(ROUNDS, len(used)), dim=0)
        proposals = proposals[used].gather(0, choices).where(scores > 0, NOTHING)
        fitted, refused = self._registered(frame, mine, source, lenders, found.gain[used])

        width, key_size = target.size[0], own.new_tensor(self.camera.size)[:, None]
        to_key = transfer_matrix(target, self.camera[lenders], self.device).flatten(0, 1)
        from_key = transfer_matrix(self.camera[lenders], target, self.device).flatten(0, 1)
        to_source = transfer_matrix(target, source, self.device)
        # An object's unseen side, and the rim of a still thing, hide what is behind them.
        nearest = (inverse_depth * (1 - DEPTH_MARGIN)).maximum(self._rim_depths(keys, target) * (1 - CLEARLY_NEARER))
        for choice, proposal in zip(choices, proposals):
            trying = (proposal[cell] >= 0).nonzero()[:, 0]
            pixel, key, guess = holes[trying], choice[cell[trying]], proposal[cell[trying]]
            u, v = pixel % width + 0.5, pixel // width + 0.5
            there, back = (each.gather(1, key.expand(12, -1)).view(3, 4, -1) for each in (to_key, from_key))
            x, y, seen, guess, miss = self._confirm(slots[key], there, back, u, v, guess)
            good = miss < MAX_REPROJECTION_ERROR * max(1.0, width / self.camera.size[0])
            good &= guess >= nearest.take(pixel)

            source_x, source_y, scale = transfer(to_source, u, v, guess)
            in_frame = torch.stack((source_x, source_y)) / key_size
            cell_x, cell_y = in_frame * own.new_tensor(self.small.size)[:, None]
            index, _ = pixel_index(cell_x, cell_y, scale, self.small.size)
            good &= _is_hidden(own, refused.flatten(1)[key, index], source_x, source_y, guess * scale, scale)

            xy, gain = fitted.corrected(key, in_frame, torch.stack((x, y)) / key_size)
            x, y = xy * key_size
            shifted = self.keys.inverse_depth_at(slots[key], x, y, torch.ones_like(x))
            good &= (shifted - seen).abs() <= DEPTH_MARGIN * seen  # the shift must stay on the same surface

            taken = good.nonzero()[:, 0]
            colours = self.keys.colours_at(slots[key[taken]], x[taken], y[taken]) / gain[taken]
            rgb.view(-1, 3)[pixel[taken]], inverse_depth.view(-1)[pixel[taken]] = colours.clamp_(max=1), guess[taken]
            filled.append(pixel[taken])
            left = torch.ones_like(holes, dtype=torch.bool).index_fill_(0, trying[taken], False)
            holes, cell = holes[left], cell[left]
        return torch.cat(filled)
