"""Score results against the sample, whose depth and second view are known exactly.

The pass marks tell working weights from broken or wrong ones. They do not grade picture quality.
"""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ..grid import Encoder, Size
from ..images import as_float, pick, resize, size_of
from ..render.fill import filled
from ..render.warp import warp
from ..scene.sample import second_view
from ..scene.scene import Scene
from ..scene.shot import Shot
from .report import Outcome, verdict

PROMPT = "A toy robot with a striped teal body walks through a sunny brick courtyard with a tiled floor."
DEPTH_FRAMES = range(0, 73, 24)
VAE_FRAMES = 5  # two latents, so that compression in time takes part
VAE_CROP = (320, 240)  # the middle of the frame, so that a CPU can do it too
MIN_VAE_PSNR = 24.0
MAX_DEPTH_ERROR = 0.2  # mean relative error
MIN_DRAFT_GAIN, MIN_TAKE_GAIN = 6.0, 2.0  # dB over the best picture that ignores the new camera
DOWNLOAD_AGAIN = "The file may be damaged or another model: download it again."


def psnr(found: Tensor, true: Tensor) -> float:
    """In dB, of frames [N, H, W, 3]. Higher is closer."""
    return -10 * math.log10(float((as_float(found) - as_float(true)).square().mean()) + 1e-10)


def check_vae(scene: Scene, size: Size, encode: Encoder, decode: Callable[[Tensor], Iterable[Tensor]]) -> Outcome:
    left, top = (max(0, whole - part) // 2 for whole, part in zip(size, VAE_CROP))
    frames = scene.colours(torch.arange(VAE_FRAMES), size)[:, top : top + VAE_CROP[1], left : left + VAE_CROP[0]]
    score = psnr(torch.cat(list(decode(encode([frames])))), frames)
    found = f"The sample scores {score:.1f} dB after a round trip (the pass mark is {MIN_VAE_PSNR:.0f})."
    return verdict(score >= MIN_VAE_PSNR, found, DOWNLOAD_AGAIN)


def depth_error(found: Tensor, true: Tensor) -> float:
    """The mean relative error off the sky, after one scale for all frames. A pixel counts as 100% off at most."""
    true = pick(true, size_of(found))
    ratio = (found / true)[true.isfinite()]
    return float((ratio / ratio.nanmedian() - 1).abs().nan_to_num(1).clamp(max=1).mean())


def check_depth(scene: Scene, estimated: Tensor) -> Outcome:
    """`estimated` is the depth of `DEPTH_FRAMES`, at any size and scale."""
    true = scene.depth[torch.tensor(DEPTH_FRAMES)]
    error, flat = depth_error(estimated, true), depth_error(torch.ones_like(estimated), true)
    found = (
        f"Estimated depth is {error:.0%} off the sample's exact depth "
        f"(the pass mark is {MAX_DEPTH_ERROR:.0%}; a flat card is {flat:.0%} off)."
    )
    return verdict(error <= MAX_DEPTH_ERROR, found, f"{DOWNLOAD_AGAIN} Or try its fp32 weight type.")


class SecondView:
    """Scores one chunk of a shot along `second_camera`. The first frame is the source's own, so it is left out."""

    def __init__(self, shot: Shot, device: torch.device) -> None:
        size = shot.working.size
        self._true = resize(as_float(second_view()), size)[1:]
        unmoved = shot.scene.colours(torch.arange(1, len(shot.camera)), size)
        self.baseline = max(self._score(each) for each in (unmoved, unmoved.mean((0, 1, 2)).expand_as(unmoved)))
        pictures = warp(shot.scene, shot.working, device=device).pictures(shot.delivered[1:])
        self.draft = self._score(torch.cat([filled(picture).cpu() for picture in pictures]))

    def _score(self, frames: Tensor) -> float:
        return psnr(frames, self._true)

    def _marks(self, gain: float) -> str:
        return f"(the pass mark is {self.baseline + gain:.1f}; ignoring the new camera scores {self.baseline:.1f})"

    def check_draft(self) -> Outcome:
        found = (
            f"The Draft scores {self.draft:.1f} dB against the sample's true second view {self._marks(MIN_DRAFT_GAIN)}."
        )
        return verdict(self.draft >= self.baseline + MIN_DRAFT_GAIN, found, "The warp is wrong on this device.")

    def check_take(self, frames: Tensor) -> Outcome:
        """`frames` are the Sampler's own, because Finish would put the source's pixels back."""
        score = self._score(frames[1:])
        found = (
            f"One generated chunk scores {score:.1f} dB against the true second view, "
            f"beside the Draft's {self.draft:.1f} {self._marks(MIN_TAKE_GAIN)}."
        )
        advice = "The picture does not follow the camera. Use a causal-fast LingBot-World 2.0 model, with no LoRA."
        return verdict(score >= self.baseline + MIN_TAKE_GAIN, found, advice)
