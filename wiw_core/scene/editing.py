"""Make an Edit from an edited first frame."""

import dataclasses
from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..images import as_float, box_mean, dilate, erode, pick, resize, sample, size_of, stretch, within_area
from .depth import require_fit
from .edit import Edit
from .flow import Flow, places
from .objects import grow_over_object
from .scene import Scene

MASK_PIXELS = 832 * 464  # lengths below are in pixels at this size
CHANGED = 28 / 255
GROWTH = 4
REGROWTH = 6  # coarse pixels a frame
SPECK, ENCLOSED_HOLE = 1e-4, 0.02  # shares of the frame


def _small_parts(mask: np.ndarray, share: float) -> np.ndarray:
    labels = ndimage.label(mask)[0]
    return mask & (np.bincount(labels.ravel()) < share * mask.size)[labels]


def changed_region(before: Tensor, after: Tensor) -> Tensor:
    """[1, h, w] where two pictures [1, h, w, 3] differ by more than an editor's noise, with no specks or pinholes."""
    mask = erode(dilate(box_mean((after - before).abs().amax(-1), 2) > CHANGED, 3), 3)[0].numpy()
    mask &= ~_small_parts(mask, SPECK)
    return torch.from_numpy(mask | _small_parts(ndimage.binary_fill_holes(mask) & ~mask, ENCLOSED_HOLE))[None]


def _followed(scene: Scene, first: Tensor, advance: Callable[[], None]) -> tuple[Tensor, Tensor]:
    """Carry the mask `first` [1, h, w] along the flow. Returns it in every frame, and every place's origin."""
    size = size_of(first)
    flow, here, coarse = Flow(scene.frames, size), places(size), within_area(size, MASK_PIXELS / 9)

    def grown(mask: Tensor, frame: int) -> Tensor:
        depth = pick(scene.depth[frame, None].cpu(), coarse).float()
        seed = erode(pick(mask, coarse), 1)
        found = grow_over_object(seed, depth.reciprocal().where(depth > 0, torch.nan), REGROWTH, coarse[0] // 8)
        return mask | pick(found, size)

    is_object = grown(first, 0).sum() < 1.25 * first.sum()  # rather than a part of one, such as a shirt
    carried, masks = torch.cat((here, first[..., None].float()), dim=-1), [first]
    origins = [torch.zeros(1, *coarse[::-1], 2, dtype=torch.half)]
    for frame in range(1, len(scene)):
        advance()
        before = here + flow(frame, frame - 1, here)
        carried = sample(carried, before[..., 0], before[..., 1]).contiguous()
        # Leaning a little towards the mask at each step makes up for what flow loses at a moving outline.
        carried[..., 2] = (2 * carried[..., 2] - 0.35).clamp(0, 1)
        if is_object:  # flow loses thin, fast parts such as limbs, and depth finds them again
            carried[..., 2] = carried[..., 2].maximum(grown(carried[..., 2] > 0.7, frame))
        masks.append(carried[..., 2] > 0.3)
        origins.append(pick(carried[..., :2] - here, coarse).half())
    return torch.cat(masks), torch.cat(origins)


def edit_scene(
    scene: Scene,
    image: Tensor,
    mask: Tensor | None = None,
    *,
    follow: bool = True,
    carry: float = 0.0,
    removal: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Scene:
    """`image` [H, W, 3] is the first frame, edited. `mask` [T or 1, H, W] marks the edit; by default, what changed.

    A single mask follows the picture through the clip, or without `follow` stays where it is.
    """
    if scene.edit:
        raise ValueError("This scene is already edited. Make all the changes in one edited frame.")
    (width, height), size = size_of(image[None]), within_area(scene.size, MASK_PIXELS)
    if abs(np.log(width / height * scene.size[1] / scene.size[0])) > 0.04:
        raise ValueError(f"The edited frame is {width}x{height}, which is not the shape of the clip's {scene.size}.")
    original, edited = scene.colours(torch.tensor([0]), scene.size), resize(as_float(image[None].cpu()), scene.size)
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
        masks = pick(mask.reshape(-1, *mask.shape[-2:]).cpu(), size) > 0.5
        require_fit(
            "The edit's mask", mask.reshape(-1, *mask.shape[-2:]), 1 if len(masks) == 1 else len(scene), scene.size
        )

    followed, origins = _followed(scene, masks[:1], advance)
    if len(masks) == 1 and follow:
        subject = None if scene.mask is None else pick(scene.mask.cpu(), size) > 0.5
        mostly_subject = subject is not None and (masks[0] & subject[0]).sum() > 0.5 * subject[0].sum()
        masks = followed | subject if subject is not None and mostly_subject else followed
    elif len(masks) == 1:
        masks, origins = masks.expand(len(scene), -1, -1), torch.zeros_like(origins)
    masks = dilate(masks, max(1, round(GROWTH * (size[0] * size[1] / MASK_PIXELS) ** 0.5)))
    # Outside the mask the source stays as it is, since image editors shift every colour a little.
    share = stretch(torch.maximum(masks[:1].float(), box_mean(masks[:1].float(), 2)), scene.size)[..., None]
    return dataclasses.replace(scene, edit=Edit(original.lerp(edited, share), masks, origins, carry, removal))
