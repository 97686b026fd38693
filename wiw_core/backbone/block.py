"""One transformer layer.

Tensors have a leading axis of passes. The residual stream and the modulation are fp32; everything else is in the
compute type.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fused import fused
from .config import EPS, Config
from .passes import CAMERA_TERMS, Cache, CameraTokens, LayerCache, Pass, Text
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
        width, self.compute_dtype = config.width, factory["dtype"]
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

    def forward(
        self, x: Tensor, time: Tensor, rope: Tensor, passes: Sequence[Pass[Cache]], cache: Cache, is_last: bool
    ) -> Tensor:
        """Update the tokens x [passes, tokens, width] in place, given `time` [passes, 6, width].

        All passes but the final one are run only for their keys and values, so they end at the last layer's.
        """
        going_on = slice(-1 if is_last else 0, None)  # the passes whose output is needed
        # Rows 0 to 2 are the self-attention's shift, scale and gate, and rows 3 to 5 the feed-forward's.
        modulation = (self.modulation.to(time, non_blocking=True) + time).transpose(0, 1)[:, :, None]

        # Self-attention. The passes take turns, so each sees the keys that those before it have just kept.
        u = modulated_norm(x, modulation[0], modulation[1], self.compute_dtype)
        q = rotate(self.self_attn.queries(u[going_on]), rope[going_on])
        k, v = rotate(self.self_attn.keys(u), rope), self.self_attn.values(u)
        del u
        for turn, each in enumerate(passes, start=-len(passes)):
            if turn >= -len(q):  # turns count from the end, where `q` has the passes that go on
                q[turn] = each.attend(cache, q[turn], k[turn], v[turn])  # the answers overwrite the queries
            each.keep(cache, k[turn], v[turn])
        del k, v
        x, passes, modulation = x[going_on], passes[going_on], modulation[:, going_on]
        x.addcmul_(self.self_attn.o(q.flatten(-2)), modulation[2])
        del q

        # The camera, the prompt, and the feed-forward network.
        self._add_cameras(x, [each.camera for each in passes], cache)
        x.add_(self._cross_attention(x, [each.text for each in passes], cache.index))
        return x.addcmul_(self.ffn(modulated_norm(x, modulation[3], modulation[4], self.compute_dtype)), modulation[5])

    def _camera_terms(self, camera: CameraTokens, cache: LayerCache, latent_tokens: int) -> Tensor:
        """Scale and shift, [distinct steps, tokens a latent, 2, width]. They depend on the camera alone."""
        if camera.tokens is None:
            terms = cache.read(CAMERA_TERMS, camera.distinct * latent_tokens).flatten(2)
        else:
            mixed = camera.tokens + self.cam_injector_layer2(F.silu(self.cam_injector_layer1(camera.tokens)))
            terms = torch.stack((self.cam_scale_layer(mixed), self.cam_shift_layer(mixed)), dim=1)
            if camera.cached:
                cache.write(CAMERA_TERMS, 0, *terms.unflatten(2, (self.self_attn.heads, -1)).unbind(1))
        return terms.unflatten(0, (-1, latent_tokens))

    def _add_cameras(self, x: Tensor, cameras: Sequence[CameraTokens], cache: LayerCache) -> None:
        """x ← (1 + scale) x + shift, in place."""
        terms: dict[CameraTokens, Tensor] = {}
        for tokens, camera in zip(x, cameras):
            latents = tokens.unflatten(0, (len(camera.order), -1))
            if camera not in terms:
                terms[camera] = self._camera_terms(camera, cache, latents.shape[1])
            scale, shift = terms[camera].unbind(-2)
            if camera.distinct in (1, len(latents)):
                latents.addcmul_(latents, scale).add_(shift)
            else:
                for latent, step in zip(latents, camera.order):
                    latent.addcmul_(latent, scale[step]).add_(shift[step])

    def _cross_attention(self, x: Tensor, texts: Sequence[Text], layer: int) -> Tensor:
        answers = []
        for q, text in zip(self.cross_attn.queries(self.norm3(x).to(self.compute_dtype)), texts):
            if layer not in text.kv:
                text.kv[layer] = self.cross_attn.keys(text.tokens), self.cross_attn.values(text.tokens)
            k, v = text.kv[layer]
            answer = F.scaled_dot_product_attention(_by_head(q), _by_head(k), _by_head(v), text.bias.view(1, 1, 1, -1))
            answers.append(answer.transpose(1, 2).flatten(-2))
        return self.cross_attn.o(torch.cat(answers))
