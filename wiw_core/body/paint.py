"""Colour a fitted body from the frames that see each part of it best."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree
from torch import Tensor

from ..camera.camera import project
from ..images import box_mean, dilate, erode, sample, within_area
from ..progress import SILENT, Progress
from ..render.triangles import rasterise
from ..scene.scene import Scene
from .closeup import CloseUp, close_up, in_camera
from .mesh import diagonal, differences, face_normals, welded
from .people import Person
from .skin import Skin, interpolate, texel_levels, texels

KEY_FRAMES = 24  # one for each stretch of the clip
TRIED = 3  # frames of a stretch that are compared for sharpness
FRAME_PIXELS = 1920 * 1080
OWN_DEPTH = 0.02  # a texel within this fraction of the body's bulk of the nearest surface is visible
# Scene depth within this fraction of the body's bulk belongs to the person, not to something before or behind.
SCENE_DEPTH = 0.15
BLUR_PIXELS = 3.0  # a part that moves this many pixels a frame has half the weight, because of motion blur
GRAZING = 0.2  # the cosine below which a surface is not seen at all
UNSEEN_SUPPORT = 0.25  # the colour of a part that no frame saw is a guess, but its shape is known
VERTICAL_SPREAD = 0.02  # how readily colour spreads up the body, where round it is 1
UNKNOWN_GREY = 0.5


def _sharpness(colours: Tensor, box: CloseUp) -> float:
    """Fine detail over coarser detail, which depends on blur and hardly on what is shown."""
    grey = colours[box.region].mean(-1)[None]
    fine, coarse = grey - box_mean(grey, 1), grey - box_mean(grey, 4)
    return float(fine.square().mean() / (coarse.square().mean() + 1e-8))


def _visible(person: Person, others: Sequence[Person], scene: Scene, frame: int, box: CloseUp) -> Tensor:
    """[h, w]: the depth of the person where the clip surely shows them, and 0 elsewhere."""
    raster = rasterise(in_camera(person.vertices[frame], box.camera), person.faces, box.intrinsics, box.size)
    own, depth, size = 1 / raster.inverse_depth, box.read(scene.depth[frame].cpu()), person.bulk
    shown = raster.covered & ((depth == 0) | ((depth - own).abs() < SCENE_DEPTH * size))
    if scene.mask is not None:  # a mask of this person knows thin limbs better than depth does
        masked = raster.covered & (box.read(scene.mask[frame].cpu()) > 0.5)
        shown = masked if 2 * masked.sum() > shown.sum() else shown
    for other in others:
        if other.present[frame]:
            theirs = rasterise(in_camera(other.vertices[frame], box.camera), other.faces, box.intrinsics, box.size)
            shown &= dilate(theirs.inverse_depth[None], 1)[0] < raster.inverse_depth
    if frame:  # in later frames, an edit is only a guess
        shown &= box.read(scene.withheld.masks_at(torch.tensor([frame]))[0].cpu()) < 0.5
    return own * shown


def _observe(
    person: Person, corners: Tensor, face: Tensor, weights: Tensor, frame: int, box: CloseUp, depth: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The texels that `frame` sees: their numbers, their uv within the box, their viewing cosines and their weights."""
    vertices = in_camera(person.vertices[frame], box.camera)
    normals = F.normalize(face_normals(vertices, person.faces), dim=1, eps=1e-30)
    cosines = (normals * F.normalize(vertices[person.faces[:, 0]], dim=1)).sum(1).abs()[face]
    points = interpolate(vertices, corners, weights)
    uv = project(points, box.intrinsics) / torch.tensor(box.size)
    # A pixel at an outline has the colours of both sides.
    inner = erode(depth[None], 1)[0] > (depth - SCENE_DEPTH * person.bulk).clamp(min=0)
    u, v = uv.T[:, None, None]
    nearest, clean = sample(torch.stack((depth, inner), -1)[None], u, v, "nearest")[0, 0].unbind(1)
    tolerance = OWN_DEPTH * person.bulk + nearest / box.intrinsics[0] / cosines.clamp(min=GRAZING)
    inside = ((uv > 0) & (uv < 1)).all(1) & (nearest > 0) & (cosines > GRAZING)
    seen = (inside & ((points[:, 2] - nearest).abs() < tolerance)).nonzero()[:, 0]

    beside = frame - 1 if frame else min(1, len(person.present) - 1)
    moved = project(in_camera(person.vertices[beside], box.camera), box.intrinsics) - project(vertices, box.intrinsics)
    speed = interpolate(moved.norm(dim=1, keepdim=True).nan_to_num(0, 0), corners[seen], weights[seen])[:, 0]
    squareness = cosines[seen] * (0.1 + 0.9 * clean[seen])
    detail = (box.intrinsics[0] * person.bulk / points[seen, 2]) ** 2 / (1 + (speed / BLUR_PIXELS) ** 2)
    return seen, uv[seen], squareness, squareness**4 * detail


def _spread_over(
    person: Person, corners: Tensor, weights: Tensor, colours: Tensor, confidence: Tensor, down: Tensor
) -> Tensor:
    """A smooth colour for every texel, which flows over the surface from the parts that were seen.

    It flows round the body far more readily than up it, as belts, hems and hairlines do.
    """
    firsts, joined, edges = welded(person.typical, person.faces)
    nearest = joined[corners.gather(1, weights.argmax(1, keepdim=True))[:, 0]]
    table = torch.cat((colours * confidence[:, None], confidence[:, None], torch.ones(len(confidence), 1)), dim=1)
    sums = torch.zeros(len(firsts), 5).index_add_(0, nearest, table)
    known, means = sums[:, 3] / sums[:, 4].clamp(min=1), sums[:, :3] / sums[:, 3:4].clamp(min=1e-9)
    if not (sure := known > known.max() / 2).any():
        return torch.full_like(colours, UNKNOWN_GREY)
    # A piece of the mesh that no frame saw at all takes after what is near it.
    positions = person.typical[firsts]
    near = KDTree(positions[sure]).query(positions, [*range(1, min(8, int(sure.sum())) + 1)])[1]
    along, hold, pull = differences(edges, len(firsts)), 4 * known.numpy() ** 2, 1e-4
    steepness = (F.normalize(positions[edges].diff(dim=1)[:, 0], dim=1) @ down).square()
    system = along.T @ diagonal((VERTICAL_SPREAD / (VERTICAL_SPREAD + steepness)).double().numpy()) @ along + diagonal(
        hold + pull
    )
    wanted = hold[:, None] * means.numpy() + pull * means[sure][near].mean(1).numpy()
    smooth = torch.from_numpy(spsolve(system.tocsc(), wanted.astype(np.float64)).reshape(-1, 3)).float()
    return interpolate(smooth[joined], corners, weights)


def paint(person: Person, others: Sequence[Person], scene: Scene, progress: Progress = SILENT) -> Skin:
    """`others` may hide the person. Parts that no frame saw get their surroundings' colour, with low support."""
    levels = texel_levels(person.typical, person.faces)
    face, weights = texels(levels)
    corners, size = person.faces[face], within_area(scene.size, FRAME_PIXELS)
    sums, best, cameras = torch.zeros(len(face), 4).double(), torch.zeros(len(face)), scene.camera.resized(size)
    present = person.present.nonzero()[:, 0]
    for stretch in progress.track(present.tensor_split(min(KEY_FRAMES, len(present)))):
        tried = []
        for frame in stretch[:: -(-len(stretch) // TRIED)].tolist():
            if box := close_up(cameras[[frame]], in_camera(person.vertices[frame], cameras[[frame]])):
                colours = scene.colours(torch.tensor([frame]), size)[0]
                tried.append((_sharpness(colours, box), frame, box, colours[box.region]))
        if not tried:
            continue
        sharpness, frame, box, colours = max(tried, key=lambda each: each[:2])
        depth = _visible(person, others, scene, frame, box)
        seen, uv, squareness, quality = _observe(person, corners, face, weights, frame, box, depth)
        found = F.pad(sample(colours[None], *uv.T[:, None, None])[0, 0], (0, 1), value=1)
        sums[seen] += found * (quality.double() * (sharpness + 1e-3) ** 3)[:, None]
        best[seen] = best[seen].maximum(squareness)
    colours, confidence = (sums[:, :3] / sums[:, 3:].clamp(min=1e-300)).float(), (best / (2 * GRAZING)).clamp(max=1)
    spread = _spread_over(person, corners, weights, colours, confidence**2, scene.camera.c2w[present.median(), :3, 1])
    colours = spread.lerp(colours, (4 * confidence[:, None]).clamp(max=1))
    return Skin(
        levels, torch.cat((colours.clamp(0, 1), UNSEEN_SUPPORT + (1 - UNSEEN_SUPPORT) * confidence[:, None]), dim=1)
    )
