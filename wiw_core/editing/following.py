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
REGROWTH = 12  # pixels a frame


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
    is_object = grown(first, before).sum() < 1.25 * first.sum()  # rather than a part of one, such as a shirt
    fraction, masks = first.float(), [first]
    for frame in progress.track(range(1, len(scene))):
        inverse_depth, origin = _inverse_depth(scene, frame, first), here + flow(frame, frame - 1, here)
        inner = before[erode(fraction > 0.5, 2) & ~before.isnan()]
        fraction = sample(fraction[..., None], origin[..., 0], origin[..., 1])[..., 0]
        # Leaning towards the mask makes up for what flow loses at a moving outline. Flow also drags the mask over
        # the background that the thing uncovers, which depth tells apart.
        fraction = (2 * fraction - 0.4).clamp(0, 1)
        if len(inner):
            fraction *= ~(inverse_depth < SAME_DEPTH * inner.quantile(0.1))
        if is_object:  # flow loses thin, fast parts such as limbs
            fraction = fraction.maximum(grown(fraction > 0.7, inverse_depth))
        # A few pixels that stay are only the mask's own margin of background.
        unmoved = _unmoved(scene, first, frame)
        stays = erode(unmoved, 3).sum() > 0.25 * erode(first, 3).sum()
        masks.append((fraction > 0.3) | unmoved if stays else fraction > 0.3)
        before = inverse_depth
    return torch.cat(masks)


def placements(scene: Scene, masks: Tensor) -> Tensor:
    """[T, 3]: the centre of each mask as shares of the frame, and how large things there look against frame 0."""
    here, found = uv_grid(size_of(masks)), [torch.tensor([0.5, 0.5, 1.0])]
    for frame, mask in enumerate(masks.split(1)):
        apparent = _inverse_depth(scene, frame, mask)[mask].nanmedian() * scene.camera.intrinsics[frame, 0]
        found.append(torch.cat((here[mask].mean(0), apparent[None])) if mask.any() else found[-1])
    table = torch.stack(found[1:])
    table[:, 2] = (table[:, 2] / table[0, 2]).nan_to_num(1, 1).clamp(0.25, 4)
    return table
