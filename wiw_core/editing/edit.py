"""Make an Edit from an edited first frame."""

import dataclasses

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..depth.maps import require_fit
from ..images import as_float, box_mean, dilate, erode, pick, resize, same_aspect, size_of, stretch, within_area
from ..progress import SILENT, Progress
from ..scene.edit import Edit
from ..scene.scene import Scene
from .following import follow_mask, placements

MASK_PIXELS = 832 * 464  # lengths below are in pixels at this size
CHANGED = 28 / 255
GROWTH = 4
SPECK, ENCLOSED_HOLE = 1e-4, 0.02  # shares of the frame


def _small_parts(mask: np.ndarray, fraction: float) -> np.ndarray:
    labels = ndimage.label(mask)[0]
    return mask & (np.bincount(labels.ravel()) < fraction * mask.size)[labels]


def changed_region(before: Tensor, after: Tensor) -> Tensor:
    """[1, h, w] where two pictures [1, h, w, 3] differ by more than an editor's noise, with no specks or pinholes."""
    mask = erode(dilate(box_mean((after - before).abs().amax(-1), 2) > CHANGED, 3), 3)[0].numpy()
    mask &= ~_small_parts(mask, SPECK)
    return torch.from_numpy(mask | _small_parts(ndimage.binary_fill_holes(mask) & ~mask, ENCLOSED_HOLE))[None]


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
    if scene.edit:
        raise ValueError("This scene is already edited. Make all the changes in one edited frame.")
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
        if changed.float().mean() > 0.5:
            raise ValueError("Most of the edited frame differs from the clip's first. If that is meant, give a mask.")
        masks = changed
    else:
        given = mask.reshape(-1, *mask.shape[-2:])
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
    shape, places = masks[:1], placements(scene, masks)
    masks = dilate(masks, max(1, round(GROWTH * (size[0] * size[1] / MASK_PIXELS) ** 0.5)))
    # Outside the mask the source stays as it is, since image editors shift every colour a little.
    fraction = stretch(torch.maximum(masks[:1].float(), box_mean(masks[:1].float(), 2)), scene.size)[..., None]
    return dataclasses.replace(scene, edit=Edit(original.lerp(edited, fraction), masks, shape, places, carry, removal))
