"""Put a body that already covers its person in the picture into the scene's frame and depth scale (paper 3.3)."""

import dataclasses

import torch
from torch import Tensor

from ..camera.camera import Camera, lift, project
from ..camera.poses import transform
from ..progress import SILENT, Progress
from ..render.triangles import rasterise
from ..scene.scene import Scene
from .closeup import close_up
from .mesh import bulk
from .people import Person
from .steady import steadied

PROBE_PIXELS = 64 * 64
MIN_MATCHES = 8  # pixels
ON_THE_MASK = 0.3  # the subject mask is this person's if it covers this fraction of their pixels
SIZE_SECONDS, PLACE_SECONDS = 3.0, 1.2  # the times over which a person's size and position are smoothed
MAX_SIZE_RATIO = 1.2  # a frame that makes the person this many times their usual size has measured something else


def through_lens(vertices: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """The body at the same pixels under another lens. It moves along the line of sight and keeps its thickness."""
    depth = vertices[:, 2] + vertices[:, 2].mean() * (new[1] / old[1] - 1)
    if vertices[:, 2].min() <= 0 or depth.min() <= 0:  # partly behind the camera, so it has no pixels to keep
        return vertices
    u, v = project(vertices, old).unbind(1)
    return lift(u, v, depth, new)


def _depth_ratios(vertices: Tensor, faces: Tensor, scene: Scene, frame: int) -> list[float]:
    """The median of scene depth over body depth: on all its pixels, and on the masked ones; and the fraction masked."""
    if (box := close_up(scene.camera[[frame]], vertices)) is None:
        return [torch.nan] * 3
    box = box.within(PROBE_PIXELS)
    raster, depth = rasterise(vertices, faces, box.intrinsics, box.size), box.read(scene.depth[frame].cpu())
    matched = raster.covered & (depth > 0) & depth.isfinite()
    masked = matched & (scene.mask is not None and box.read(scene.mask[frame].cpu()) > 0.5)
    ratios = depth * raster.inverse_depth
    medians = [float(ratios[each].median()) if each.sum() >= MIN_MATCHES else torch.nan for each in (matched, masked)]
    return [*medians, float(masked.sum() / matched.sum())]


def _without_strays(sizes: Tensor, scene: Scene) -> Tensor:
    """Something that passes in front of the person, for a second or two, makes them measure small."""
    reach = round(SIZE_SECONDS * float(scene.playback.frame_rate))
    usual = (
        torch.nn.functional.pad(sizes, (reach, reach), value=torch.nan).unfold(0, 2 * reach + 1, 1).nanmedian(1).values
    )
    return sizes.where((sizes < usual * MAX_SIZE_RATIO) & (sizes > usual / MAX_SIZE_RATIO), torch.nan)


def align(person: Person, body_camera: Camera, scene: Scene, progress: Progress = SILENT) -> Person | None:
    """`person` is in the axes of `body_camera`. None if the scene has no depth where they are.

    Each frame gives a size and a position. The size is held nearly constant, and the position is smoothed along the
    line of sight only, so the body stays on its pixels.
    """
    camera, count = scene.camera, len(person.present)
    vertices, measures = torch.empty_like(person.vertices), torch.full((count, 3), torch.nan)
    progress.start(count)
    for frame, old in enumerate(body_camera.resized(scene.size).intrinsics):
        vertices[frame] = through_lens(person.vertices[frame], old, camera.intrinsics[frame])
        if person.present[frame]:
            measures[frame] = torch.tensor(_depth_ratios(vertices[frame], person.faces, scene, frame))
        progress.advance()
    bulks = torch.tensor([bulk(each, person.faces) for each in vertices])
    sizes = _without_strays(bulks * measures[:, int(measures[:, 2].nanmedian() > ON_THE_MASK)], scene)
    if sizes.isnan().all():
        return None
    centres, poses = vertices.mean(1), camera.c2w[:count]
    positions = steadied(transform(poses, (centres * (sizes / bulks)[:, None])[:, None])[:, 0], scene, PLACE_SECONDS)
    along = (transform(poses.inverse(), positions[:, None])[:, 0] * centres).sum(1) / centres.square().sum(1)
    scales = steadied(sizes[:, None].log(), scene, SIZE_SECONDS, moving=False)[:, 0].exp() / bulks
    for frame, pose in enumerate(poses):
        local = (vertices[frame] - centres[frame]) * scales[frame] + centres[frame] * along[frame]
        vertices[frame] = transform(pose, local)
    return dataclasses.replace(person, vertices=vertices)
