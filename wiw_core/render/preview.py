"""Pictures for the artist to judge a view by."""

import torch
from torch import Tensor

from ..images import pick, size_of

# From no trust to full trust: red, amber, green.
TRUST_COLOURS = torch.tensor([[0.85, 0.1, 0.1], [1.0, 0.75, 0.1], [0.1, 0.75, 0.3]])


def trust_map(rgb: Tensor, support: Tensor) -> Tensor:
    """A frame [H, W, 3] in grey, tinted by each token's support [rows, columns]."""
    fraction = pick(support[None], size_of(rgb[None]))[0, ..., None] * 2
    none, half, full = TRUST_COLOURS
    tint = none.lerp(half, fraction.clamp(max=1)).lerp(full, (fraction - 1).clamp(min=0))
    return tint * (0.35 + 0.65 * rgb.mean(-1, keepdim=True))
