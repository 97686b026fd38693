"""The one place that ties a path from elsewhere to a scene: its origin, its scale, its length and its lens."""

import dataclasses
from typing import Literal, get_args

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.formats.lenses import NOMINAL_SIZE, size_among
from ..camera.formats.placement import Length, Placed, counted_in_frames, place
from ..camera.formats.track import CameraTrack
from ..camera.poses import between
from .bars import lens_with_bars, lens_without_bars
from .scene import Scene
from .subject import find_subject

Origin = Literal["auto", "start at the source camera", "ride on the source camera", "keep the file's world"]
ORIGINS = get_args(Origin)
MAX_REACH = 20  # times the subject's distance; a path that goes farther is in other units
MIN_PATH_COSINE = 0.7  # two paths that agree less in direction say nothing about the scale between them
MIN_TRAVEL = 0.002  # of the subject's distance: a pixel or two of parallax, which is a solver's noise
MAX_UNSEEN_TRAVEL = 0.05  # of the subject's distance: the most that a solver can mistake for standing still
FAR_FROM_ORIGIN = 100  # times the subject's distance; farther out, fp32 would round a pose by a visible amount
MAX_PIXEL_STRETCH = 0.05  # a lens whose pixels would be less square than this was made for a picture of another shape


def _lens(track: CameraTrack, camera: Camera, scene: Scene, base: Camera) -> Tensor:
    """The lens of `camera`, which is `track` at each of `base`'s frames, on `base`'s pixels."""
    stored, whole = track.stored_intrinsics, lens_with_bars(base, scene).size
    if stored == "none":
        return base.intrinsics
    if stored == "vertical" and camera.size == NOMINAL_SIZE:  # with no size, it is of the whole frame
        camera = camera.resized(whole)
    elif stored == "focal":
        centre = (torch.tensor(whole) / 2).expand(len(camera), 2)
        camera = dataclasses.replace(camera, intrinsics=torch.cat((camera.intrinsics[:, :2], centre), 1), size=whole)
    elif stored == "unsized":
        camera = dataclasses.replace(camera, size=size_among(camera.intrinsics.numpy(), [whole]) or camera.size)
    intrinsics = lens_without_bars(camera, scene).resized(base.size).intrinsics
    if stored == "vertical":
        intrinsics[:, 0] = intrinsics[:, 1]
    elif camera.size != whole and abs(float((intrinsics[0, 0] / intrinsics[0, 1]).log())) > MAX_PIXEL_STRETCH:
        intrinsics[:, 1] = intrinsics[:, 0]  # it keeps its width
    return intrinsics


def _moved(c2w: Tensor, factor: float = 1.0, origin: tuple[float, ...] = (0, 0, 0)) -> Tensor:
    """Poses in fp64, scaled by `factor` and then measured from `origin`."""
    moved = c2w.double().clone()
    moved[:, :3, 3] = moved[:, :3, 3] * factor - torch.tensor(origin, dtype=torch.float64)
    return moved


def _subject_depth(scene: Scene) -> float:
    return float(find_subject(scene)[:, 2].median()) if (scene.depth[:, ::8, ::8] < torch.inf).any() else torch.inf


def _saved_timing(track: CameraTrack, scene: Scene) -> Camera:
    """The source camera, retimed as the shot that `track` was saved from, if that fits this clip."""
    time = track.camera.time
    is_retimed = track.is_ours and not torch.equal(time, torch.arange(len(time)).to(time))
    if not is_retimed or time.min() < 0 or time.max() > len(scene) - 1:
        return scene.camera
    return dataclasses.replace(scene.camera.at(time), time=time)


def tie_target(
    track: CameraTrack,
    scene: Scene,
    base: Camera | None = None,
    origin: Origin = "auto",
    length: Length = "auto",
    subject_distance: float = 0.0,
    reference: Tensor | None = None,
) -> Placed:
    """A new camera for `scene`, with the frames and times of `base`, and notes on what was assumed.

    `base` is by default the source camera, with any retime that was saved with the path. `subject_distance` is in the
    file's units, or 0 if they are the scene's. `reference` is the pose in the file's world that stands for the source
    camera, by default the first.
    """
    base, depth, notes = base or _saved_timing(track, scene), _subject_depth(scene), [*track.notes]
    camera, placing = place(track, len(base), length)
    if origin == "auto":
        origin = "keep the file's world" if track.is_ours else "start at the source camera"
        if track.is_ours:
            notes.append("This path was saved from a shot, so it keeps its place in the scene.")
    keeps_world = origin == "keep the file's world"
    if track.subject_distance and not subject_distance and not keeps_world:
        subject_distance = track.subject_distance
        notes.append(f"The subject is taken to be {subject_distance:.0f} away. Set subject_distance to change that.")
    factor = depth / subject_distance if subject_distance and depth < torch.inf else track.metres
    if keeps_world:
        c2w = _moved(camera.c2w, factor, scene.origin)
    else:
        relative = _moved(between(camera.c2w[0] if reference is None else reference, camera.c2w), factor)
        c2w = (base.c2w if origin == "ride on the source camera" else base.c2w[:1]).double() @ relative
    if not subject_distance and (reach := float((c2w - base.c2w)[:, :3, 3].norm(dim=1).max()) / depth) > MAX_REACH:
        elsewhere = ", or if it is from another scene, start it at the source camera" if keeps_world else ""
        raise ValueError(
            f"The path goes {reach:.0f} times as far as the subject is. Give subject_distance in its units{elsewhere}."
        )
    locked = base.locked or origin != "ride on the source camera"
    tied = Camera(c2w, _lens(track, camera, scene, base), base.size, base.time, locked, base.precise)
    return Placed(tied, (*notes, *placing))


def _travel(camera: Camera, scene: Scene) -> Tensor:
    """[T, 3]: each position, as seen from the first pose after the scene's last break before it."""
    starts = [scene.unbroken(frame).start for frame in range(len(scene))]
    return between(camera.c2w[starts], camera.c2w)[:, :3, 3]


def _fitted_scale(track: CameraTrack, camera: Camera, scene: Scene, depth: float) -> tuple[float, tuple[str, ...]]:
    """Scene units in one of the file's, from the path that was already found with the scene's depth."""
    ours, theirs = _travel(scene.camera, scene), _travel(camera, scene)
    ours_moves = ours.norm(dim=1).max() > MIN_TRAVEL * depth
    agreement = (ours * theirs).sum() / (ours.norm() * theirs.norm())
    if ours_moves and agreement > MIN_PATH_COSINE:
        return float(ours.norm() / theirs.norm()), ()
    reach = between(camera.c2w[0], camera.c2w)[:, :3, 3].norm(dim=1).max() * track.metres / depth
    if reach <= (MIN_TRAVEL if ours_moves else MAX_UNSEEN_TRAVEL):
        note = (
            "The matchmove's scale cannot be fitted to the depth, because the camera hardly travels. "
            "To put the depth in the file's units, give Load Camera a subject_distance."
        )
        return track.metres, (note,)
    cause = "it goes another way than the clip seems to" if ours_moves else "the clip shows too little travel"
    raise ValueError(
        f"The matchmove's scale cannot be fitted to the depth, because {cause}. Check that it is this clip's, and "
        "give Load Camera a subject_distance: how far the subject is in the file's units."
    )


def as_source(track: CameraTrack, scene: Scene, length: Length = "auto", subject_distance: float = 0.0) -> Scene:
    """`scene` with `track` as the camera that filmed it, in the file's world, and with notes on what was assumed.

    With no `subject_distance`, the scale is the one that fits the path already found from the scene's depth.
    """
    track = counted_in_frames(track, float(scene.playback.frame_rate))
    camera, notes = place(track, len(scene), length, scene.playback.first_number)
    depth, factor = _subject_depth(scene), track.metres
    if depth < torch.inf:
        factor, doubts = (
            (depth / subject_distance, ()) if subject_distance else _fitted_scale(track, camera, scene, depth)
        )
        notes += doubts
    first = camera.c2w[0, :3, 3].double()
    is_far = camera.precise if depth == torch.inf else first.abs().max() * factor > FAR_FROM_ORIGIN * depth
    origin = tuple(first.tolist()) if is_far else (0.0, 0.0, 0.0)
    lens = _lens(track, camera, scene, scene.camera)
    return dataclasses.replace(
        scene,
        camera=Camera(_moved(camera.c2w, origin=origin), lens, scene.size, scene.camera.time),
        depth=scene.depth / factor,  # in the file's unit, so that cameras saved later land in the file's own world
        breaks=(),
        origin=origin,
        notes=(*scene.notes, *track.notes, *notes),
    )
