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
from .view import Picture
from .warp import warp

CELL = 8  # pixels of the take that are averaged to compare colours, so that its blur does not matter
MEMORY = 0.7  # how much of the frames before counts in each frame's colour fit
AGREE, DISAGREE = 0.03, 0.07  # local mean difference below which the take shows what the warp does, and above which not
KEPT, WIPED = 0.6, 0.4  # of the take's contrast: a fit that leaves more is applied whole, and one that leaves less, not
FADE_IN = 0.34  # the most that detail can grow from one frame to the next


def _planes(image: Tensor) -> Tensor:
    return image[0].permute(2, 0, 1)


def _blur(maps: Tensor, radius: int) -> Tensor:
    return box_mean(box_mean(maps, radius), radius)


class ColourFit:
    """A colour matrix and offset from the take to the source, fitted where they show the same thing."""

    def __init__(self, device: torch.device) -> None:
        self.normal, self.moment = torch.zeros(4, 4, device=device), torch.zeros(4, 3, device=device)

    def update(self, take: Tensor, source: Tensor, trust: Tensor) -> Tensor:
        """The change [4, 3] to add, from planes [3, h, w] and a map of where the source is known."""
        take, source, trust = (F.avg_pool2d(maps, CELL, ceil_mode=True).flatten(1).T for maps in (take, source, trust))
        given, wanted = F.pad(take - 0.5, (0, 1), value=1), source - take
        # The ridge keeps colours that the supported pixels lack, or a frame with no support at all, as they are.
        ridge = len(given) * torch.diag(given.new_tensor([2e-5, 2e-5, 2e-5, 2e-4]))
        change = torch.linalg.solve(self.normal + ridge, self.moment)
        for tolerance in (0.1, 0.04, 0.02):
            miss = (given @ change - wanted).norm(dim=1, keepdim=True)
            weighted = (given * trust**8 / (1 + (miss / tolerance) ** 2) ** 2).T
            normal, moment = MEMORY * self.normal + weighted @ given, MEMORY * self.moment + weighted @ wanted
            change = torch.linalg.solve(normal + ridge, moment)
        self.normal, self.moment = normal, moment
        # A take that shows something else is best matched by wiping its picture out, and that is no drift.
        varying = given[:, :3] - given[:, :3].mean(0)
        contrast = 1 + (varying * (varying @ change[:3])).sum() / (varying.square().sum() + 1e-5 * len(given))
        return change * ((contrast - WIPED) / (KEPT - WIPED)).clamp(0, 1)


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
        fraction = ((DISAGREE - mismatch) / (DISAGREE - AGREE)).clamp(0, 1) * (4 * support - 1).clamp(0, 1) * whole
        fraction = torch.minimum(box_mean(erode(fraction, 1), 1), self.last + FADE_IN)
        self.last = fraction

        # The take keeps its own broad shading, so nothing steps where detail begins.
        shading = _blur(difference * fraction, 6) / _blur(fraction, 6).clamp(min=0.05) - (1 - self.colour) * drift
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
    scene = shot.scene
    if scene.edit:  # a carried edit is a guess, and no source of detail
        scene = dataclasses.replace(scene, edit=dataclasses.replace(scene.edit, carry=0.0, removal=False))
    view = warp(scene, shot.camera, device=device)
    finisher, render = Finisher(shot.camera.size, detail, colour, view.device), view.start()
    return (finisher(frame.to(view.device).float(), render(torch.tensor([n]))).cpu() for n, frame in enumerate(taken))
