"""The source clip as another camera sees it (paper 3.2)."""

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..depth.maps import MAX_STORED_PIXELS
from ..grid import WORKING_PIXELS
from ..images import box_mean, sample, size_of, within_area
from ..scene.moments import Moments
from ..scene.scene import Scene
from .background import Background
from .raster import NOTHING
from .reproject import reproject
from .surface import prepare
from .view import Picture, Renderer, View, render_device

FEATHER_RADIUS = 8  # pixels at the working size: the VAE mixes a hole's fill into the latents around it


def feather(covered: Tensor, radius: int = FEATHER_RADIUS, outside: float | None = None) -> Tensor:
    """Lower the support near holes. With `outside` at 0 the frame's border counts as one, as for the authors."""
    return covered * box_mean(covered, radius, outside)


def warp(
    scene: Scene, camera: Camera, whole_clip: bool = True, device: torch.device | None = None, hold: bool = False
) -> View:
    """A view of `scene` from `camera`, at `camera.size`. Nothing is rendered until it is asked for.

    With `whole_clip`, background that a frame hides is taken from the frames that saw it. Past the end of
    an extended clip there is no evidence, or with `hold`, its last frame.
    """
    device = render_device(device)
    shown, edit = scene.frames_shown(camera), scene.edit
    # Read the source no finer than the camera resolves it: that is faster, and does not alias.
    magnification = float((camera.intrinsics[:, :2] / scene.camera.intrinsics[shown, :2]).prod(1).max())
    colour_size = within_area(scene.size, scene.size[0] * scene.size[1] * magnification)
    # Solve visibility no finer than the depth knows it. Colours are still read at full resolution.
    geometry = min(max(scene.depth[0].numel(), WORKING_PIXELS), MAX_STORED_PIXELS) * 1.01
    source = scene.camera.at(camera.time).resized(within_area(colour_size, geometry))
    target = camera.resized(within_area(camera.size, geometry))

    def start() -> Renderer:
        background = Background(scene, source.size, colour_size, device) if whole_clip else None

        moments = Moments(scene, colour_size, device)

        def render(frames: Tensor) -> Picture:
            filmed = (shown[frames] < scene.filmed) | hold
            if not filmed.any():
                empty = torch.zeros(len(frames), *camera.size[::-1], 5, device=device)
                return Picture(empty[..., :3], empty[..., 3], empty[..., 4])
            colours, depth = moments(camera.time[frames])
            if edit and edit.removal:  # the background goes on behind what is gone
                depth = depth.masked_fill(edit.region(shown[frames], size_of(depth), device), 0)
            surface = prepare(depth, source.size)
            u, v, inverse_depth, support = reproject(surface, source[frames], target[frames], camera.size)
            rgb, occluders = sample(colours, u, v).contiguous(), surface.inverse_depth
            if edit:
                region = edit.region(shown[frames], source.size, device)
                edited = (sample(region[..., None].float(), u, v)[..., 0] > 0) & (support > 0)
                support[edited] *= edit.carry
                if edit.carry:
                    carried = edit.carried(edit.shape[..., None].to(colours), shown[frames], source.size)
                    support[edited] *= (sample(carried, u, v)[..., 0] > 0.5)[edited]
                if edit.removal:
                    inverse_depth[edited & (support == 0)], occluders = (
                        NOTHING,
                        occluders.masked_fill(region, torch.inf),
                    )
            if background:
                for n, frame in enumerate(frames.tolist()):
                    own = (min(int(shown[frame]), scene.filmed - 1), colours[n], occluders[n])
                    background.fill(*own, camera[[frame]], rgb[n], support[n], inverse_depth[n])
            if edit and not edit.removal and not edit.carry:
                support[edited] = 0  # the place of the new thing is not background
            covered = support.mul_(filmed.to(device)[:, None, None]).sign()
            depth = inverse_depth.reciprocal_().masked_fill_(support == 0, 0)
            return Picture(rgb.mul_(covered[..., None]), support.mul_(feather(covered)), depth)

        return render

    return View(scene, camera, start, device)
