"""Evidence (paper eq. 1): all that fixes one block of keys and values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..grid import STEPS, TOKEN_PIXELS, Encoder, frames_of, latent_shape
from ..render.fill import filled
from ..render.view import View
from ..scene.shot import Shot
from .support import by_latent, token_means, token_support

DEFAULT_STEPS = frozenset({0, 1, 2})
FEWEST_WARP_TOKENS = 16


@dataclass(frozen=True, eq=False)
class Evidence:
    latents: Tensor  # [16, G, h, w], normalised
    support: Tensor  # ω [G, h / 2, w / 2], on the CPU
    camera: CameraSteps  # from which it was seen
    times: Tensor | None = None  # [G] RoPE positions; by default each latent's own
    steps: frozenset[int] = DEFAULT_STEPS  # at which it is attached
    strength: float = 1.0  # multiplies the EWA strength
    fewest_tokens: int = FEWEST_WARP_TOKENS  # a latent with fewer supported tokens gives no evidence
    enables_routing: bool = True  # CGAR acts only in chunks where such a block is present
    made_for: Camera | None = None  # the working camera of its shot

    def __post_init__(self) -> None:
        count, (width, height) = len(self.camera), self.camera.size
        require_shape("Evidence latents", self.latents.shape, latent_shape(count, self.camera.size))
        require_shape("Evidence support", self.support.shape, (count, height // TOKEN_PIXELS, width // TOKEN_PIXELS))
        if self.times is not None:
            require_shape("Evidence times", self.times.shape, (count,))
        if not self.steps <= set(range(STEPS)):
            raise ValueError(f"Evidence can be active at steps 0 to {STEPS - 1}, not at {sorted(self.steps)}.")

    def usable_support(self, latents: slice) -> Tensor:
        return usable(self.support[latents], self.fewest_tokens) * bool(self.steps)


def usable(support: Tensor, fewest_tokens: int) -> Tensor:
    """ω [G, rows, columns], with latents that have too few supported tokens cleared."""
    return support * ((support > 0).sum((1, 2), keepdim=True) >= fewest_tokens)


def fewest_tokens(view: View) -> int:
    """A few stray tokens of a warp are noise, but a distant body may be no larger."""
    return FEWEST_WARP_TOKENS if view.is_warp else 1


def shown_to_model(view: View, latents: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each latent's last frame [H, W, 3] as the encoder gets it, and its ω [rows, columns] as the sampler does."""
    render = view.start()
    for latent in latents:
        pictures = [render(frame) for frame in torch.tensor(frames_of(latent)).split(1)]
        support = token_support(torch.cat([token_means(picture.support) for picture in pictures]))
        yield filled(pictures[-1])[0].cpu(), usable(support[None], fewest_tokens(view))[0].cpu()


def encode_view(
    view: View, shot: Shot, encode: Encoder, steps: frozenset[int] = DEFAULT_STEPS, strength: float = 1.0
) -> Evidence:
    """Render each frame once, and stream it to the encoder with its holes filled. The fill earns no support."""
    shot.require_camera(view.camera, "The view")
    means = []

    def frames() -> Iterator[Tensor]:
        for picture in view.pictures():
            means.append(token_means(picture.support).cpu())
            yield filled(picture)

    latents = encode(frames())
    support = torch.stack([token_support(part) for part in by_latent(torch.cat(means))])
    return Evidence(
        latents, support, shot.steps, None, steps, strength, fewest_tokens(view), view.is_warp, shot.working
    )
