"""From the support of pixels to the support ω of tokens."""

import torch.nn.functional as F
from torch import Tensor

from ..grid import TOKEN_PIXELS, frames_of, latent_of

LEVELS = 8


def token_means(support: Tensor) -> Tensor:
    """Each frame's mean support over each token, [n, H / 16, W / 16]."""
    return F.avg_pool2d(support, TOKEN_PIXELS)


def token_support(means: Tensor) -> Tensor:
    """ω of one latent from its frames' `token_means`: in eighths, with ties going to even."""
    return (means.mean(0) * LEVELS).round() / LEVELS


def by_latent(frames: Tensor) -> list[Tensor]:
    """Split a whole clip's frames among its latents."""
    return list(frames.split([len(frames_of(latent)) for latent in range(latent_of(len(frames) - 1) + 1)]))
