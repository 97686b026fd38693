"""A scene and a camera, fitted to the model once."""

import dataclasses
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.poses import between, blend, to_rotvec
from ..camera.steps import CameraSteps, camera_steps
from ..checks import require_shape
from ..grid import FRAMES_PER_LATENT, TOKEN_PIXELS, WORKING_PIXELS, Size, frame_count, latent_count, latent_of
from ..limits import require_within_limits
from ..media.playback import Playback
from .fingerprint import Fingerprint, require_match
from .scene import Scene
from .subject import near_depth

MAX_LEAD_IN = 48  # frames: three chunks of extra work at most
NEGLIGIBLE_PIXELS = 0.5


@dataclass(frozen=True, eq=False)
class Shot:
    scene: Scene
    camera: Camera  # as the artist made it: one pose for each delivered frame
    working: Camera  # as the model runs it: the lead-in, the shot and the padding, at the working size
    lead_in: int
    image: Tensor  # [H, W, 3]: the source frame that the model starts from
    steps: CameraSteps

    def __post_init__(self) -> None:
        require_shape("A shot's first image", self.image.shape, (*self.working.size[::-1], 3))
        if len(self.working) != frame_count(len(self.steps)) or self.delivered.stop > len(self.working):
            raise ValueError(f"{len(self.steps)} latents cannot hold a shot of {len(self.working)} frames.")

    @property
    def delivered(self) -> range:
        """The frames of `working` that the artist gets."""
        return range(self.lead_in, self.lead_in + len(self.camera))

    @property
    def playback(self) -> Playback:
        return self.scene.playback.retimed(self.camera.time, len(self.scene))

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.working, self.scene.content)

    def require_own(self, name: str, made_for: Fingerprint) -> None:
        """Raise unless the thing called `name` was made for this very shot."""
        remedy = "Connect the same Set Up Shot to both."
        require_match(name, made_for, self.fingerprint, remedy, lead_in=self.lead_in)

    def steps_of(self, camera: Camera) -> CameraSteps:
        """Another camera with a pose for each working frame, as the model is told it."""
        return _steps(camera, near_depth(self.scene))


def working_size(size: Size, pixels: int = WORKING_PIXELS) -> Size:
    """Whole tokens, near `pixels` in area and near the shape of `size`. The slight stretch is undone at the end."""
    aspect, tokens = size[0] / size[1], pixels / TOKEN_PIXELS**2
    columns, rows = (round(math.sqrt(tokens * ratio)) for ratio in (aspect, 1 / aspect))
    best = min(
        ((max(1, columns + i), max(1, rows + j)) for i in (-1, 0, 1) for j in (-1, 0, 1)),
        key=lambda grid: abs(math.log(grid[0] / grid[1] / aspect)) + abs(math.log(grid[0] * grid[1] / tokens)),
    )
    return best[0] * TOKEN_PIXELS, best[1] * TOKEN_PIXELS


def _picture_motion(first: Camera, second: Camera, near: float) -> Tensor:
    """Roughly how many pixels the picture moves between the poses, [N, 3]: by turning, travelling and the lens."""
    step, focal = between(first.c2w, second.c2w), second.intrinsics[:, 0]
    change = (second.intrinsics - first.intrinsics).abs()
    zoom = (change[:, :2] / second.intrinsics[:, :2] * max(second.size) / 2 + change[:, 2:]).amax(1)
    return torch.stack((to_rotvec(step).norm(dim=1) * focal, step[:, :3, 3].norm(dim=1) / near * focal, zoom), dim=1)


def _lead_in_length(source: Camera, camera: Camera, near: float) -> int:
    """Frames from the source's pose to the camera's first, at no more than the shot's own top speed."""
    gap = _picture_motion(source, camera[:1], near)[0]
    if gap.sum() < NEGLIGIBLE_PIXELS:
        return 0
    speed = _picture_motion(camera[:-1], camera[1:], near).amax(0) if len(camera) > 1 else torch.zeros(3)
    frames = float((gap / speed.clamp(min=NEGLIGIBLE_PIXELS)).max())
    return min(MAX_LEAD_IN, math.ceil(frames / FRAMES_PER_LATENT) * FRAMES_PER_LATENT)


def _steps(working: Camera, near: float) -> CameraSteps:
    negligible = NEGLIGIBLE_PIXELS * near / float(working.intrinsics[:, 0].max())
    return camera_steps(working, latent_of(len(working) - 1) + 1, negligible)


def set_up_shot(
    scene: Scene, camera: Camera, pixels: int = WORKING_PIXELS, size: Size | None = None, lead_in: int | None = None
) -> Shot:
    """The model starts from a source frame and makes whole chunks, so add a lead-in before and a hold after.

    A shot that goes on from a take is given that take's working `size` and `lead_in`.
    """
    first = scene.frames_shown(camera)[:1]
    if scene.is_edited and first:
        raise ValueError(f"The edit is of frame 0, and the shot starts at frame {int(first)}. Start it at frame 0.")
    size = size or working_size(camera.size, pixels)
    target, source, near = camera.resized(size), scene.camera[first].resized(size), near_depth(scene)
    lead_in = _lead_in_length(source, target, near) if lead_in is None else lead_in
    latents = latent_count(lead_in + len(camera))
    require_within_limits("The shot, with its lead-in,", frame_count(latents), camera.size)

    held = target[(torch.arange(frame_count(latents)) - lead_in).clamp(0, len(camera) - 1)]
    c2w, intrinsics = held.c2w.clone(), held.intrinsics.clone()
    if lead_in:
        fraction = torch.arange(lead_in) / lead_in
        c2w[:lead_in] = blend(source.c2w, target.c2w[:1], fraction)
        intrinsics[:lead_in] = source.intrinsics.lerp(target.intrinsics[:1], fraction[:, None])
    working = Camera(c2w, intrinsics, size, held.time, precise=held.precise)
    return Shot(scene, camera, working, lead_in, scene.colours(first, size)[0], _steps(working, near))


def shot_along(scene: Scene, camera: Camera, path: Camera, delivered: range) -> Shot:
    """A shot that keeps to a take's working `path` for as long as it lasts, and then moves on as `camera` does.

    A scene that is solved again, by another version or on another machine, gives a slightly different camera.
    """
    count = min(len(camera), len(delivered))
    own, last = path[delivered.start : delivered.start + count].resized(camera.size), camera[count - 1 : count]
    c2w = torch.cat((own.c2w, (own.c2w[-1].double() @ between(last.c2w, camera.c2w[count:])).float()))
    intrinsics = torch.cat((own.intrinsics, camera.intrinsics[count:] * own.intrinsics[-1] / last.intrinsics))
    shot = set_up_shot(
        scene, Camera(c2w, intrinsics, camera.size, camera.time), size=path.size, lead_in=delivered.start
    )
    for ours, theirs in ((shot.working.c2w, path.c2w), (shot.working.intrinsics, path.intrinsics)):
        ours[: delivered.start] = theirs[: delivered.start]
    return dataclasses.replace(shot, steps=shot.steps_of(shot.working))
