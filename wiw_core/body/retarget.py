"""Motion transfer: the clip's person, with their own looks and build, in another clip's poses."""

import dataclasses

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.sparse.linalg import splu
from torch import Tensor

from ..camera.camera import Camera
from ..camera.poses import from_rotvec, transform
from ..depth.objects import grow_over_object
from ..editing.edit import MASK_PIXELS, with_margin
from ..editing.painted import paint_over
from ..images import dilate, pick, resize, stretch, within_area
from ..progress import SILENT, Progress
from ..render.triangles import rasterise
from ..render.warp import warp
from ..scene.extend import extend_scene
from ..scene.scene import Scene
from ..scene.withheld import Withheld
from .avatar_view import draft_with
from .closeup import in_camera
from .mesh import bulk, diagonal, differences, welded
from .people import Avatar, Bodies, Person, require_small_enough

PROBED_POSES = 16
DOWN = torch.tensor([0.0, 1, 0])
UPRIGHT = 0.8  # a body's long axis is taken for the vertical if its cosine with the camera's vertical is above this
# A person is cut out this far beyond their body where depth agrees, as a fraction of their height in the picture.
CLOTHES = 0.06
STRETCH_RANGE = (0.25, 4)  # an edge whose length differs more between the two bodies is degenerate in one of them
FLOOR_QUANTILE = 0.75  # of the poses' lowest points, so that jumps do not raise the floor
MIN_REPAINT = 0.1  # the change of colour in the first frame that marks where the person now stands


def _probed(person: Person) -> Tensor:
    frames = person.present.nonzero()[:, 0]
    return person.vertices[frames[:: -(-len(frames) // PROBED_POSES)]]


def retarget(source: Person, driver: Person, progress: Progress = SILENT) -> Tensor:
    """Vertices [T, V, 3] whose edges point as the driver's do, and are on average as long as the source's.

    That needs no skeleton, keeps the source's limb lengths and girth, and is exact when both are the same body.
    """
    if not torch.equal(source.faces, driver.faces) or source.vertices.shape[1] != driver.vertices.shape[1]:
        raise ValueError(
            f"The avatar has {source.vertices.shape[1]} vertices and the driver {driver.vertices.shape[1]}, or other "
            "faces. Both must come from one body model: SAM 3D Body, SMPL-X, or the same glTF figure."
        )
    firsts, joined, edges = welded(source.typical, source.faces)
    own, theirs = (
        torch.stack(
            [pose[firsts][edges].diff(dim=1)[:, 0].norm(dim=1) / bulk(pose, each.faces) for pose in _probed(each)]
        )
        for each in (source, driver)
    )
    stretching = (own.median(0).values / theirs.median(0).values.clamp(min=1e-9)).clamp(*STRETCH_RANGE).numpy()[:, None]
    along, pull = differences(edges, len(firsts)), 1e-6  # the pull only places each separate piece
    solver = splu((along.T @ along + pull * diagonal(np.ones(len(firsts)))).tocsc())
    vertices, scale = torch.empty_like(driver.vertices), source.bulk / driver.bulk
    progress.start(len(driver.vertices))
    for frame, pose in enumerate(driver.vertices):
        points = pose[firsts].double().numpy() * scale
        vertices[frame] = torch.from_numpy(solver.solve(along.T @ (along @ points * stretching) + pull * points))[
            joined
        ]
        progress.advance()
    return vertices


def _down(poses: Tensor, camera_down: Tensor) -> Tensor:
    """The way that the feet of a standing person point, in poses [n, V, 3]."""
    centred = (poses - poses.mean(1, keepdim=True)).flatten(0, 1)
    axis = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    return axis * (axis @ camera_down).sign() if abs(axis @ camera_down) > UPRIGHT else camera_down


def _standing_on(vertices: Tensor, driver: Person, source: Person, camera: Camera, level: bool) -> Tensor:
    """`vertices`, upright as the source is, facing its camera as they faced their own, and starting on its spot."""
    turn = camera.c2w[0, :3, :3]
    down, theirs = _down(_probed(source), turn[:, 1]), turn @ (DOWN if level else _down(_probed(driver), DOWN))
    axis = torch.linalg.cross(theirs, down)
    vertices = (
        vertices @ (from_rotvec(F.normalize(axis, dim=0)[None] * axis.norm().atan2(theirs @ down))[0].float() @ turn).T
    )
    start, first = source.vertices[source.present.int().argmax()], vertices[driver.present.int().argmax()]
    shift = start.mean(0) - first.mean(0)
    floor = (
        (vertices[driver.present][:: -(-int(driver.present.sum()) // PROBED_POSES)] @ down)
        .amax(1)
        .quantile(FLOOR_QUANTILE)
    )
    return vertices.add_(shift + ((start @ down).max() - floor - shift @ down) * down)


def _outline(person: Person, scene: Scene, frame: int, size: tuple[int, int]) -> Tensor:
    """[1, h, w]: where the clip shows the person, with clothes and hair, and all the mask that touches them."""
    camera = scene.camera[[frame]].resized(size)
    if (pose := person.at(frame)) is None:
        return torch.zeros(1, *size[::-1], dtype=torch.bool)
    body = rasterise(in_camera(pose, camera), person.faces, camera.intrinsics[0], size).covered[None]
    reach = max(1, round(CLOTHES * int(body.any(2).sum())))
    if scene.mask is not None:
        masked = pick(scene.mask[frame, None].cpu(), size) > 0.5
        if 2 * (masked & body).sum() > body.sum():
            pieces = torch.from_numpy(ndimage.label(dilate(masked, reach).numpy())[0])
            return body | (masked & torch.isin(pieces, pieces[body & masked].unique()))
    depth = pick(scene.depth[frame, None].cpu(), size).float()
    return grow_over_object(body, depth.reciprocal().where(depth > 0, torch.nan), reach, 8 * reach)


def _cut_out(person: Person, avatar: Avatar, scene: Scene, progress: Progress) -> Scene:
    """`scene` without `person`, and with a first frame that shows `avatar`."""
    size, frames = within_area(scene.size, MASK_PIXELS), range(len(person.present))
    outlines = [with_margin(_outline(person, scene, frame, size)) for frame in progress.track(frames)]
    masks = torch.cat(outlines)[torch.arange(len(scene)).clamp(max=len(outlines) - 1)]
    original, first = scene.colours(torch.tensor([0]), scene.size), scene.camera[:1]
    emptied = paint_over(scene, original, Withheld(masks, vacant=True))
    view = warp(emptied, first, device=torch.device("cpu"))
    image = next(draft_with(avatar, emptied, view))
    masks = masks.clone()
    masks[:1] |= dilate((resize(image, size) - resize(original, size)).abs().amax(-1) > MIN_REPAINT, 2)
    image = torch.where(stretch(dilate(masks[:1], 2).float(), scene.size)[..., None] > 0, image, original)
    return paint_over(scene, image, Withheld(masks, vacant=True))


def transfer_motion(
    scene: Scene,
    avatar: Avatar,
    driver: Bodies | Avatar,
    person: int = 0,
    driver_person: int = 0,
    progress: Progress = SILENT,
) -> tuple[Scene, Avatar, Camera]:
    """The scene without that person, the avatar in the driver's poses, and the source camera at the driver's length.

    If the driver is longer than the clip, the clip's last frame goes on as the background.
    """
    avatar.require_scene(scene)
    if scene.is_edited:
        raise ValueError("This scene is already edited, and a motion transfer is an edit too. Use the scene before it.")
    for name, people, number in (("avatar", avatar.people, person), ("driver", driver.people, driver_person)):
        if not 0 <= number < len(people):
            raise ValueError(f"The {name} has people 0 to {len(people) - 1}, and no {number}.")
    source, moving = avatar.people[person], driver.people[driver_person]
    count = len(moving.present)
    require_small_enough(len(source.faces), source.vertices.shape[1], count)
    if isinstance(driver, Avatar):  # its camera's own motion is out of it
        moving = dataclasses.replace(
            moving, vertices=transform(driver.made_for.camera.c2w[0].inverse(), moving.vertices)
        )
    level = isinstance(driver, Bodies) and driver.camera is None
    vertices = _standing_on(retarget(source, moving, progress), moving, source, scene.camera, level)
    moved = dataclasses.replace(source, vertices=vertices, present=moving.present, in_clip=False)
    longer = dataclasses.replace(extend_scene(scene, count), unfilmed=max(0, len(scene) - max(count, scene.filmed)))
    result = Avatar([moved if each is source else each for each in avatar.people], avatar.made_for)
    return _cut_out(source, result, longer, progress), result, longer.camera[:count]
