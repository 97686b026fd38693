"""Turn a view into evidence."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from ..grid import Encoder, frames_of
from ..progress import SILENT, Progress
from ..render.fill import filled
from ..render.view import View
from ..scene.shot import Shot
from .blocks import DEFAULT_STEPS, MIN_WARP_TOKENS, Evidence, usable
from .support import by_latent, token_means, token_support


def min_tokens(view: View) -> int:
    """A few stray tokens of a warp are noise, but a distant body may be no larger."""
    return MIN_WARP_TOKENS if view.is_warp else 1


def shown_to_model(view: View, latents: Iterable[int]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each latent's last frame [H, W, 3] as the encoder gets it, and its ω [rows, columns] as the sampler does."""
    render = view.start()
    for latent in latents:
        pictures = [render(frame) for frame in torch.tensor(frames_of(latent)).split(1)]
        support = token_support(torch.cat([token_means(picture.support) for picture in pictures]))
        yield filled(pictures[-1])[0].cpu(), usable(support[None], min_tokens(view))[0].cpu()


def encode_view(
    view: View,
    shot: Shot,
    encode: Encoder,
    steps: frozenset[int] = DEFAULT_STEPS,
    strength: float = 1.0,
    progress: Progress = SILENT,
) -> Evidence:
    """Render each frame once, and stream it to the encoder with its holes filled. The fill earns no support."""
    shot.require_own("The view", view.fingerprint)
    means = []

    def frames() -> Iterator[Tensor]:
        for picture in view.pictures():
            means.append(token_means(picture.support).cpu())
            yield filled(picture)

    latents = encode(progress.track_frames(frames(), len(view.camera)))
    support = torch.stack([token_support(part) for part in by_latent(torch.cat(means))])
    camera = shot.steps_of(view.camera) if view.shot_camera else shot.steps
    return Evidence(latents, support, camera, None, steps, strength, min_tokens(view), view.is_warp, shot.fingerprint)
