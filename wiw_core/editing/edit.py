"""Edit a scene, given its first frame as edited."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..depth.maps import require_fit
from ..images import as_float, box_mean, dilate, erode, pick, resize, same_aspect, size_of, stretch, within_area
from ..progress import SILENT, Progress
from ..scene.bars import without_bars
from ..scene.scene import Scene
from ..scene.withheld import Withheld
from .following import follow_mask, placements
from .painted import CarriedMask, paint_over

MASK_PIXELS = 832 * 464  # lengths below are in pixels at this size
MIN_CHANGE = 28 / 255  # a smaller difference in colour may be an image editor's noise or compression
MASK_MARGIN = 4  # motion blur and compression leave the colours of a thing this far outside its mask
# Fractions of the frame: smaller specks are dropped, and smaller enclosed holes are filled.
MAX_SPECK, MAX_HOLE = 1e-4, 0.02
MAX_CHANGED = 0.5  # if more of the frame differs, the picture is probably of another frame or clip


def _small_parts(mask: np.ndarray, fraction: float) -> np.ndarray:
    labels = ndimage.label(mask)[0]
    return mask & (np.bincount(labels.ravel()) < fraction * mask.size)[labels]


def with_margin(masks: Tensor) -> Tensor:
    """Masks [T, h, w], grown to take in the soft edge of what they mark."""
    return dilate(masks, max(1, round(MASK_MARGIN * (masks[0].numel() / MASK_PIXELS) ** 0.5)))


def changed_region(before: Tensor, after: Tensor) -> Tensor:
    """[1, h, w] where two pictures [1, h, w, 3] differ by more than an editor's noise, with no specks or pinholes."""
    mask = erode(dilate(box_mean((after - before).abs().amax(-1), 2) > MIN_CHANGE, 3), 3)[0].numpy()
    mask &= ~_small_parts(mask, MAX_SPECK)
    return torch.from_numpy(mask | _small_parts(ndimage.binary_fill_holes(mask) & ~mask, MAX_HOLE))[None]


def edit_scene(
    scene: Scene,
    image: Tensor,
    mask: Tensor | None = None,
    *,
    follow: bool = True,
    carry: float = 0.0,
    removal: bool = False,
    progress: Progress = SILENT,
) -> Scene:
    """`image` [H, W, C] is the first frame, edited, or with alpha, a layer over it.

    `mask` [T or 1, H, W] marks the edit; by default, what changed. A single mask follows the picture through the clip,
    or without `follow` stays where it is.
    """
    if scene.is_edited:
        raise ValueError("This scene is already edited. Make all the changes in one edited frame.")
    image = without_bars(image[None], scene)[0]
    (width, height), size = size_of(image[None]), within_area(scene.size, MASK_PIXELS)
    if not same_aspect((width, height), scene.size):
        raise ValueError(f"The edited frame is {width}x{height}, which is not the shape of the clip's {scene.size}.")
    original, edited = scene.colours(torch.tensor([0]), scene.size), resize(as_float(image[None].cpu()), scene.size)
    edited = original.lerp(edited[..., :3], edited[..., 3:]) if edited.shape[-1] == 4 else edited.expand_as(original)
    changed = changed_region(resize(original, size), resize(edited, size))
    if mask is None or not (mask > 0.5).any():
        if not changed.any():
            raise ValueError(
                "The edited frame does not differ from the clip's first frame. Give a mask, or edit it more."
            )
        if changed.float().mean() > MAX_CHANGED:
            raise ValueError("Most of the edited frame differs from the clip's first. If that is meant, give a mask.")
        masks = changed
    else:
        given = without_bars(mask.reshape(-1, *mask.shape[-2:]), scene)
        require_fit("The edit's mask", given, 1 if len(given) == 1 else len(scene), scene.size)
        masks = pick(given.cpu(), size) > 0.5
    if len(masks) == 1 and not follow:
        masks = masks.expand(len(scene), -1, -1)
    elif len(masks) == 1:
        subject = None if scene.mask is None else pick(scene.mask.cpu(), size) > 0.5
        is_subject = subject is not None and 2 * (masks[0] & subject[0]).sum() > (masks[0] | subject[0]).sum()
        masks = follow_mask(scene, masks, progress)
        if subject is not None and is_subject:
            masks |= subject
    carried_to = placements(scene, masks)
    withheld = Withheld(with_margin(masks), carry, CarriedMask(masks[:1], carried_to), vacant=removal)
    first = withheld.masks[:1].float()
    # Outside the mask the source stays as it is, since image editors shift every colour a little.
    fraction = stretch(torch.maximum(first, box_mean(first, 2)), scene.size)[..., None]
    return paint_over(scene, original.lerp(edited, fraction), withheld, carried_to)
