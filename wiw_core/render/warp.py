"""The source clip as another camera sees it (paper 3.2)."""

import functools

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..depth.maps import MAX_STORED_PIXELS
from ..grid import WORKING_PIXELS
from ..images import box_mean, sample, size_of, within_area
from ..scene.moments import Moment, Moments
from ..scene.scene import Scene
from .background import Background
from .fragments import small_parts
from .keys import KeyFrames
from .raster import NOTHING
from .reproject import Lookup, reproject
from .surface import prepare
from .trust import DepthErrors, has_estimated_depth
from .view import Picture, View, render_device

FEATHER_RADIUS = 8  # pixels at the working size: the VAE mixes a hole's fill into the latents around it
BORROWED_SUPPORT = 0.7  # lower than a frame's own pixels, because light and alignment differ between frames
AREA_SLACK = 1.01  # so that a size which rounding has put just over a limit is not resampled


def feather(covered: Tensor, radius: int = FEATHER_RADIUS, outside: float | None = None) -> Tensor:
    """Lower the support near holes. With `outside` at 0 the frame's border counts as one, as for the authors."""
    return covered * box_mean(covered, radius, outside)


class WarpRenderer:
    """Holds key frames on the device, so it lives only as long as one rendering does."""

    def __init__(
        self, scene: Scene, camera: Camera, whole_clip: bool, hold: bool, doubt_depth: bool, device: torch.device
    ) -> None:
        self.scene, self.camera, self.device = scene, camera, device
        self.shown = scene.frames_shown(camera)
        self.has_evidence = (self.shown < scene.filmed) | hold
        # Read the source no finer than the camera resolves it: that is faster, and does not alias.
        magnification = float((camera.intrinsics[:, :2] / scene.camera.intrinsics[self.shown, :2]).prod(1).max())
        colour_size = within_area(scene.size, scene.size[0] * scene.size[1] * magnification)
        # Solve visibility no finer than the depth knows it. Colours are still read at full resolution.
        pixels = min(max(scene.depth[0].numel(), WORKING_PIXELS), MAX_STORED_PIXELS) * AREA_SLACK
        self.source = scene.camera.at(camera.time).resized(within_area(colour_size, pixels))
        self.target = camera.resized(within_area(camera.size, pixels))
        self.moments = Moments(scene, colour_size, device)
        self.is_estimated = has_estimated_depth(scene)
        self.depth_errors = DepthErrors(scene) if doubt_depth and self.is_estimated else None
        self.background = (
            Background(KeyFrames(scene, self.source.size, colour_size, self.is_estimated, device))
            if whole_clip
            else None
        )

    def __call__(self, frames: Tensor) -> Picture:
        return self._render(frames)[0]

    def traced(self, frames: Tensor) -> tuple[Picture, Tensor, Tensor]:
        """The picture, each pixel's uv [n, H, W, 2] in the nearest source frame, and whether it is in that frame."""
        picture, found = self._render(frames)
        if found is None:
            return picture, picture.rgb[..., :2], picture.support > 0
        lookup, moment, is_own = found
        uv = torch.stack((lookup.u, lookup.v), -1)
        if moment.offsets is not None:
            uv += sample(moment.offsets, lookup.u, lookup.v)
        return picture, uv, is_own & (picture.support > 0)

    def _render(self, frames: Tensor) -> tuple[Picture, tuple[Lookup, Moment, Tensor] | None]:
        if not self.has_evidence[frames].any():
            empty = torch.zeros(len(frames), *self.camera.size[::-1], 5, device=self.device)
            return Picture(empty[..., :3], empty[..., 3], empty[..., 4]), None
        shown, withheld = self.shown[frames], self.scene.withheld

        # Each target pixel takes its colour from the source frame of the same moment.
        moment = self.moments(self.camera.time[frames])
        surface = prepare(self._vacate(moment.depth, moment, shown, 0), self.source.size, self.is_estimated)
        source, target = self.source[frames], self.target[frames]
        errors = self.depth_errors(surface, shown, source, target) if self.depth_errors else None
        lookup = reproject(surface, source, target, self.camera.size, errors)
        u, v, inverse_depth, support = lookup
        rgb = sample(moment.colours, u, v).contiguous()
        in_withheld = self._withhold(lookup, moment, shown)
        is_own = support > 0

        # Holes take the still background that other frames saw.
        if self.background:
            occluders = self._vacate(surface.inverse_depth, moment, shown, torch.inf)
            for n, frame in enumerate(frames.tolist()):
                own = (min(int(shown[n]), self.scene.filmed - 1), moment.colours[n], occluders[n], source[[n]])
                # Other frames' depth is taken to be as wrong as this frame's is on average.
                trust = support[n].sum().add(1) / (support[n].count_nonzero() + 1) if errors else 1.0
                borrowed = self.background.fill(*own, self.camera[[frame]], rgb[n], ~is_own[n], inverse_depth[n])
                support[n].view(-1)[borrowed] = BORROWED_SUPPORT * trust
            support.masked_fill_(in_withheld & (not withheld.shows_background), 0)

        if self.is_estimated:
            support.masked_fill_(small_parts(support > 0), 0)
        covered = support.mul_(self.has_evidence[frames].to(self.device)[:, None, None]).sign()
        depth = inverse_depth.reciprocal_().masked_fill_(support == 0, 0)
        return Picture(rgb.mul_(covered[..., None]), support.mul_(feather(covered)), depth), (lookup, moment, is_own)

    def _vacate(self, maps: Tensor, moment: Moment, shown: Tensor, value: float) -> Tensor:
        """Maps [n, h, w] of those source frames, with `value` where the thing that was filmed is gone."""
        if not self.scene.withheld.vacant:
            return maps
        return maps.masked_fill(moment.carried(self.scene.withheld.region(shown, size_of(maps), self.device)), value)

    def _withhold(self, lookup: Lookup, moment: Moment, shown: Tensor) -> Tensor:
        """Lower the support, in place, of the target pixels that see the withheld region, and return those pixels."""
        withheld, (u, v, inverse_depth, support) = self.scene.withheld, lookup
        if withheld.is_empty:  # saves two lookups a frame
            return torch.zeros_like(support, dtype=torch.bool)
        region = moment.carried(withheld.region(shown, self.source.size, self.device))[..., None].float()
        inside = (sample(region, u, v)[..., 0] > 0) & (support > 0)
        coverage = moment.carried(withheld.coverage_at(shown, self.source.size, self.device)[..., 0])
        is_new = sample(coverage[..., None], u, v)[..., 0] > 0.5
        support[inside] *= withheld.support * is_new[inside]
        inverse_depth.masked_fill_(inside & (support == 0) & withheld.vacant, NOTHING)
        return inside


def warp(
    scene: Scene,
    camera: Camera,
    whole_clip: bool = True,
    device: torch.device | None = None,
    hold: bool = False,
    doubt_depth: bool = True,
) -> View:
    """A view of `scene` from `camera`, at `camera.size`. Nothing is rendered until it is asked for.

    With `whole_clip`, background that a frame hides is taken from the frames that saw it. Past the end of
    an extended clip there is no evidence, or with `hold`, its last frame. With `doubt_depth`, support falls
    where estimated depth is likely to misplace a pixel.
    """
    scene.frames_shown(camera)  # refuses a camera that was made for a longer clip
    device = render_device(device)
    return View(
        scene, camera, functools.partial(WarpRenderer, scene, camera, whole_clip, hold, doubt_depth, device), device
    )
