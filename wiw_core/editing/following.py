"""Follow a mask of the first frame through the clip."""

import torch
from torch import Tensor

from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..depth.objects import grow_over_object
from ..images import erode, pick, pixel_centres, sample, size_of
from ..media.flow import Flow, uv_grid
from ..progress import Progress
from ..scene.scene import Scene

SAME_DEPTH = 0.88  # inverse depths within this factor are one surface
REGROWTH = 12  # pixels by which the mask may grow over its object in one frame
MAX_OBJECT_GROWTH = 1.25  # a mask that grows more than this over its surface is only part of an object, as a shirt is
SHARPEN_OFFSET = 0.4  # 0.5 would be neutral; less favours the mask, which makes up for what flow loses at an outline
INSIDE, SURELY_INSIDE = 0.3, 0.7  # the soft mask's thresholds: low to cover the object, and high to grow from
FAR_QUANTILE = 0.1  # of the inverse depths under the mask: the object's far side, leaving out stray pixels
MIN_UNMOVED = 0.25  # the fraction of the first mask that must be in place for the object to count as still
SCALE_RANGE = (0.25, 4)  # beyond these, a change of apparent size is more likely an error of depth


def _inverse_depth(scene: Scene, frame: int, like: Tensor) -> Tensor:
    depth = pick(scene.depth[frame, None].cpu(), size_of(like)).float()
    return depth.reciprocal().where(depth > 0, torch.nan)


def _unmoved(scene: Scene, first: Tensor, frame: int) -> Tensor:
    """Where `frame` shows the masked surface still in its place. Unlike flow, this survives things passing in front."""
    size, camera, inverse_depth = (
        size_of(first),
        scene.camera.resized(size_of(first)),
        _inverse_depth(scene, frame, first),
    )
    matrix = transfer_matrix(camera[[frame]], camera[[0]], first.device)[..., None, None]
    u, v, scale = transfer(matrix, *pixel_centres(size), inverse_depth.nan_to_num(0))
    index, inside = pixel_index(u, v, scale, size)
    then, now = _inverse_depth(scene, 0, first).take(index), inverse_depth * scale
    return inside & first.take(index) & ~(torch.minimum(then, now) < SAME_DEPTH * torch.maximum(then, now))


def follow_mask(scene: Scene, first: Tensor, progress: Progress) -> Tensor:
    """[T, h, w] from `first` [1, h, w]."""
    size = size_of(first)
    flow, here = Flow(scene.frames, (size[0] // 2, size[1] // 2)), uv_grid(size)

    def grown(mask: Tensor, inverse_depth: Tensor) -> Tensor:
        coarse = (max(1, size[0] // 2), max(1, size[1] // 2))
        found = grow_over_object(
            pick(erode(mask, 1), coarse), pick(inverse_depth, coarse), REGROWTH // 2, coarse[0] // 8
        )
        return mask | pick(found, size)

    before = _inverse_depth(scene, 0, first)
    is_object = grown(first, before).sum() < MAX_OBJECT_GROWTH * first.sum()
    fraction, masks = first.float(), [first]
    for frame in progress.track(range(1, len(scene))):
        inverse_depth, origin = _inverse_depth(scene, frame, first), here + flow(frame, frame - 1, here)
        inner = before[erode(fraction > 0.5, 2) & ~before.isnan()]
        fraction = sample(fraction[..., None], origin[..., 0], origin[..., 1])[..., 0]
        # Resampling blurs the mask, so it is sharpened again. Flow also drags it over the background that the object
        # uncovers, so pixels that are farther than the object was are dropped.
        fraction = (2 * fraction - SHARPEN_OFFSET).clamp(0, 1)
        if len(inner):
            fraction *= ~(inverse_depth < SAME_DEPTH * inner.quantile(FAR_QUANTILE))
        if is_object:  # flow loses thin, fast parts such as limbs
            fraction = fraction.maximum(grown(fraction > SURELY_INSIDE, inverse_depth))
        # If only a few masked pixels have not moved, they are background that the mask's margin took in.
        unmoved = _unmoved(scene, first, frame)
        stays = erode(unmoved, 3).sum() > MIN_UNMOVED * erode(first, 3).sum()
        masks.append((fraction > INSIDE) | unmoved if stays else fraction > INSIDE)
        before = inverse_depth
    return torch.cat(masks)


def placements(scene: Scene, masks: Tensor) -> Tensor:
    """[T, 3]: the centre of each mask as fractions of the frame, and its scale relative to frame 0."""
    here, found = uv_grid(size_of(masks)), [torch.tensor([0.5, 0.5, 1.0])]
    for frame, mask in enumerate(masks.split(1)):
        apparent = _inverse_depth(scene, frame, mask)[mask].nanmedian() * scene.camera.intrinsics[frame, 0]
        found.append(torch.cat((here[mask].mean(0), apparent[None])) if mask.any() else found[-1])
    table = torch.stack(found[1:])
    table[:, 2] = (table[:, 2] / table[0, 2]).nan_to_num(1, 1).clamp(*SCALE_RANGE)
    return table
