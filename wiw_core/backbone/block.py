"""One transformer layer, in the pieces that the sampler puts its own attention between.

Tensors have a leading axis of passes, so that several passes share one use of the weights. The residual stream
and the modulation are fp32; everything else is in the compute type.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fused import fused
from .config import EPS, Config
from .rope import rotate


@fused
def modulated_norm(x: Tensor, shift: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=EPS).mul_(1 + scale).add_(shift).to(dtype)


def _by_head(x: Tensor) -> Tensor:
    return x.transpose(0, 1)[None]


class Projections(nn.Module):
    """The weights of one attention. Queries and keys are normalised over all channels, before the split into heads."""

    def __init__(self, config: Config, ops: Any, **factory: Any) -> None:
        super().__init__()
        self.heads = config.heads
        self.q, self.k, self.v, self.o = (ops.Linear(config.width, config.width, **factory) for _ in range(4))
        self.norm_q, self.norm_k = (ops.RMSNorm(config.width, eps=EPS, **factory) for _ in range(2))

    def queries(self, u: Tensor) -> Tensor:
        return self.norm_q(self.q(u)).unflatten(-1, (self.heads, -1))

    def keys(self, u: Tensor) -> Tensor:
        return self.norm_k(self.k(u)).unflatten(-1, (self.heads, -1))

    def values(self, u: Tensor) -> Tensor:
        return self.v(u).unflatten(-1, (self.heads, -1))


class Block(nn.Module):
    def __init__(self, config: Config, ops: Any, **factory: Any) -> None:
        super().__init__()
        width = config.width
        self.modulation = nn.Parameter(torch.empty(1, 6, width, **factory))
        self.self_attn = Projections(config, ops, **factory)
        self.cam_injector_layer1, self.cam_injector_layer2, self.cam_scale_layer, self.cam_shift_layer = (
            ops.Linear(width, width, **factory) for _ in range(4)
        )
        self.norm3 = ops.LayerNorm(width, eps=EPS, **factory)
        self.cross_attn = Projections(config, ops, **factory)
        self.ffn = nn.Sequential(
            ops.Linear(width, config.ffn_width, **factory),
            nn.GELU(approximate="tanh"),
            ops.Linear(config.ffn_width, width, **factory),
        )

    def modulate(self, time: Tensor) -> Tensor:
        """The six modulation rows, [6, passes, 1, width], from the time projection [passes, 6, width]."""
        return (self.modulation.to(time, non_blocking=True) + time).transpose(0, 1)[:, :, None]

    def camera_terms(self, camera: Tensor) -> Tensor:
        """Scale and shift, [tokens, 2, width]. They depend on the camera tokens alone."""
        mixed = camera + self.cam_injector_layer2(F.silu(self.cam_injector_layer1(camera)))
        return torch.stack((self.cam_scale_layer(mixed), self.cam_shift_layer(mixed)), dim=1)

    def project(
        self, x: Tensor, modulation: Tensor, rope: Tensor, dtype: torch.dtype, asking: slice
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Queries of the passes in `asking`, and keys and values of all, each [passes, tokens, heads, head size]."""
        u = modulated_norm(x, modulation[0], modulation[1], dtype)
        attention = self.self_attn
        q = rotate(attention.queries(u[asking]), rope[asking])
        return q, rotate(attention.keys(u), rope), attention.values(u)

    def add_attention(self, x: Tensor, answers: Tensor, modulation: Tensor) -> None:
        x.addcmul_(self.self_attn.o(answers.flatten(-2)), modulation[2])

    def add_text(self, x: Tensor, texts: list[tuple[Tensor, Tensor, Tensor]]) -> None:
        """Cross-attention. Each pass has its text's keys and values [rows, heads, head size] and key bias [rows]."""
        queries = self.cross_attn.queries(self.norm3(x).to(texts[0][0].dtype))
        answers = [
            F.scaled_dot_product_attention(_by_head(q), _by_head(k), _by_head(v), bias.view(1, 1, 1, -1))
            for q, (k, v, bias) in zip(queries, texts)
        ]
        x.add_(self.cross_attn.o(torch.cat([answer.transpose(1, 2).flatten(-2) for answer in answers])))

    def add_ffn(self, x: Tensor, modulation: Tensor, dtype: torch.dtype) -> None:
        x.addcmul_(self.ffn(modulated_norm(x, modulation[3], modulation[4], dtype)), modulation[5])


def add_camera(x: Tensor, terms: Tensor) -> None:
    """x ← (1 + scale) x + shift, in place, with `terms` [..., 2, width] from `Block.camera_terms`."""
    scale, shift = terms.unbind(-2)
    x.addcmul_(x, scale).add_(shift)
