"""Bring generated frames back to the source's size, with its real detail and its colours."""

import dataclasses
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from ..images import box_mean, erode, resize, size_of, stretch
from ..media.spool import one_at_a_time
from ..scene.shot import Shot
from .trust import MIN_SUPPORT
from .view import Picture
from .warp import warp

CELL = 8  # pixels of the take that are averaged to compare colours, so that its blur does not matter
FIT_DECAY = 0.7  # the weight of earlier frames in each frame's colour fit, which keeps the fit from flickering
# The source's detail fades out as its local mean difference from the take rises from the first to the second.
AGREE, DISAGREE = 0.03, 0.07
# Colour correction fades out as the take's contrast that it keeps falls from 60% to 40%.
FULL_FIT_CONTRAST, NO_FIT_CONTRAST = 0.6, 0.4
FADE_IN = 0.34  # detail takes at least three frames to appear, so that it does not pop
RIDGE = (2e-5, 2e-5, 2e-5, 2e-4)  # regularises the fit's red, green, blue and offset rows, for each cell
OUTLIER_SCALES = (0.1, 0.04, 0.02)  # the residual at which a cell counts a quarter, in each round of the robust fit
CONFIDENCE_POWER = 8  # a cell that is partly a hole is darkened by it, so it must count for almost nothing
SHADING_RADIUS = 6  # pixels of the take; anything broader is shading rather than detail


def _planes(image: Tensor) -> Tensor:
    return image[0].permute(2, 0, 1)


def _blur(maps: Tensor, radius: int) -> Tensor:
    return box_mean(box_mean(maps, radius), radius)


class ColourFit:
    """A colour matrix and offset from the take to the source, fitted where they show the same thing."""

    def __init__(self, device: torch.device) -> None:
        self.normal, self.moment = torch.zeros(4, 4, device=device), torch.zeros(4, 3, device=device)

    def update(self, take: Tensor, source: Tensor, confidence: Tensor) -> Tensor:
        """The change [4, 3] to add, from planes [3, h, w] and a map of where the source is known."""
        take, source, confidence = (
            F.avg_pool2d(maps, CELL, ceil_mode=True).flatten(1).T for maps in (take, source, confidence)
        )
        given, wanted = F.pad(take - 0.5, (0, 1), value=1), source - take
        # The ridge keeps colours that the supported pixels lack, or a frame with no support at all, as they are.
        ridge = len(given) * torch.diag(given.new_tensor(RIDGE))
        change = torch.linalg.solve(self.normal + ridge, self.moment)
        for tolerance in OUTLIER_SCALES:
            residual = (given @ change - wanted).norm(dim=1, keepdim=True)
            weighted = (given * confidence**CONFIDENCE_POWER / (1 + (residual / tolerance) ** 2) ** 2).T
            normal, moment = FIT_DECAY * self.normal + weighted @ given, FIT_DECAY * self.moment + weighted @ wanted
            change = torch.linalg.solve(normal + ridge, moment)
        self.normal, self.moment = normal, moment
        # If the take shows something else, the best fit flattens it to one colour. Such a fit must not be applied.
        varying = given[:, :3] - given[:, :3].mean(0)
        contrast = 1 + (varying * (varying @ change[:3])).sum() / (varying.square().sum() + 1e-5 * len(given))
        return change * ((contrast - NO_FIT_CONTRAST) / (FULL_FIT_CONTRAST - NO_FIT_CONTRAST)).clamp(0, 1)


class Finisher:
    def __init__(self, size: Size, detail: float, colour: float, device: torch.device) -> None:
        self.size, self.detail, self.colour = size, detail, colour
        self.fit, self.last = ColourFit(device), torch.ones(1, 1, 1, device=device)

    def __call__(self, frame: Tensor, picture: Picture) -> Tensor:
        small, take = size_of(frame), _planes(frame)
        source = _planes(resize(picture.rgb, small))
        known = F.adaptive_avg_pool2d((picture.support > 0).float(), small[::-1])
        support = F.adaptive_avg_pool2d(picture.support, small[::-1])
        change = self.fit.update(take, source, known)
        drift = torch.einsum("chw,cd->dhw", take - 0.5, change[:3]) + change[3, :, None, None]

        # The take is softer than the source, so compare them with the finest detail blurred away.
        whole = known > 0.999
        difference = (take + drift - source) * whole
        mismatch = box_mean(_blur(difference, 1).abs().amax(0, keepdim=True), 2)
        fraction = (
            ((DISAGREE - mismatch) / (DISAGREE - AGREE)).clamp(0, 1)
            * ((support - MIN_SUPPORT) / MIN_SUPPORT).clamp(0, 1)
            * whole
        )
        fraction = torch.minimum(box_mean(erode(fraction, 1), 1), self.last + FADE_IN)
        self.last = fraction

        # The take keeps its own broad shading, so that no edge shows where the detail begins.
        shading = (
            _blur(difference * fraction, SHADING_RADIUS) / _blur(fraction, SHADING_RADIUS).clamp(min=0.05)
            - (1 - self.colour) * drift
        )
        enlarged = resize((take + self.colour * drift).clamp(0, 1).permute(1, 2, 0)[None], self.size)
        sharp = picture.rgb + stretch(shading, self.size).permute(1, 2, 0)
        return enlarged.lerp(
            sharp, (self.detail * stretch(fraction, self.size) * (picture.support > 0))[..., None]
        ).clamp_(0, 1)


def finish(
    shot: Shot, frames: Tensor, detail: float = 1.0, colour: float = 1.0, device: torch.device | None = None
) -> Iterator[Tensor]:
    """The delivered frames [N, h, w, 3], one at a time at the camera's own size.

    `detail` and `colour`, from 0 to 1, are how much of each is taken from the source. What the warp gives no
    support, such as an edit, keeps the take's own content.
    """
    require_shape("The frames for this shot", frames[..., :3].shape, (len(shot.camera), "H", "W", 3))
    taken = (frame[..., :3] for frame in one_at_a_time(frames))
    if not detail and not colour:
        return (resize(frame, shot.camera.size) for frame in taken)
    # What is painted in a withheld region, or borrowed from behind it, is a guess and so no source of detail.
    scene = dataclasses.replace(shot.scene, withheld=shot.scene.withheld.without_evidence())
    # Detail is used only where the take agrees with it, which is a better test than the depth's likely error.
    view = warp(scene, shot.camera, device=device, doubt_depth=False)
    finisher, render = Finisher(shot.camera.size, detail, colour, view.device), view.start()
    return (finisher(frame.to(view.device).float(), render(torch.tensor([n]))).cpu() for n, frame in enumerate(taken))
