"""Rotary position embedding over latent, row and column."""

import torch
from torch import Tensor

from ..fused import fused


def rope_table(times: Tensor, rows: int, columns: int, head_size: int) -> Tensor:
    """Cosine and sine of each token's angles, [tokens, 1, head_size / 2, 2], for latents at absolute `times`."""
    spatial = head_size // 6
    axes = (times.double(), torch.arange(rows).double(), torch.arange(columns).double())
    angles = torch.cat(
        [
            position.reshape(-1, 1) * 10000.0 ** (-torch.arange(pairs).double() / pairs)
            for position, pairs in zip(
                torch.meshgrid(*axes, indexing="ij"), (head_size // 2 - 2 * spatial, spatial, spatial)
            )
        ],
        dim=1,
    )
    return torch.stack((angles.cos(), angles.sin()), dim=-1).float()[:, None]


@fused
def rotate(x: Tensor, table: Tensor) -> Tensor:
    """Turn each pair of neighbouring channels of x [..., tokens, heads, head_size], in fp32."""
    a, b = x.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = table.unbind(-1)
    first = (a * cos).addcmul_(b, sin, value=-1).to(x.dtype)
    second = (a * sin).addcmul_(b, cos).to(x.dtype)
    return torch.stack((first, second), dim=-1).flatten(-2)
