"""Attention over the native block and any number of evidence blocks (paper 3.5)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..fused import fused
from ..memory.regions import key_granule
from .kernels import ABSENT, Partial, best_kernel, run

MIN_NORM = 1e-12  # a norm that divides is never taken to be smaller


class Keys(NamedTuple):
    """Keys and values [tokens, heads, head size] that go to a kernel together. Never empty."""

    k: Tensor
    v: Tensor
    bias: Tensor | None = None  # [tokens], added to the logits


class KeyBlock(NamedTuple):
    """One evidence block as a layer sees it."""

    keys: Sequence[Keys]
    ewa: float = 0.0  # g of eq. 5; 0 leaves the block to the joint softmax


class Routes(NamedTuple):
    """CGAR: one more key for each linked query."""

    queries: Tensor  # [links], rows of q
    keys: Keys  # one for each link, with log β as the bias


class Selection(NamedTuple):
    """The tokens of an evidence block that have support: first those that need no bias, then the rest with log ω."""

    tokens: Tensor
    bias: Tensor

    def split(self, k: Tensor, v: Tensor) -> list[Keys]:
        """Keys for the fast kernel and for the biased one, from the keys and values at `tokens`."""
        plain = len(self.tokens) - len(self.bias)
        parts = [Keys(k[:plain], v[:plain]), Keys(k[plain:], v[plain:], self.bias)]
        return [part for part in parts if len(part.k)]


def select(support: Tensor, device: torch.device, dtype: torch.dtype) -> Selection:
    """Order a block's tokens by their support ω [tokens], given on the CPU so that the device is never waited for."""
    granule = key_granule(len(support))
    weights, tokens = support.sort(descending=True, stable=True)
    full, kept = int((weights >= 1).sum()), int((weights > 0).sum())
    # Both counts are multiples of the granule: a few full tokens join the biased keys, which are then padded.
    plain = full if full == len(support) else full - full % granule
    padding = (plain - kept) % granule
    bias = torch.cat((weights[plain:kept].log(), torch.full((padding,), ABSENT)))
    return Selection(torch.cat((tokens[:kept], tokens[:1].expand(padding))).to(device), bias.to(device, dtype))


def routed(q: Tensor, routes: Routes) -> Partial:
    """Eq. 4. A query with no link gets no mass."""
    k, v, log_weight = routes.keys
    assert log_weight is not None
    logits = (q[routes.queries].float() * k).sum(-1) / q.shape[-1] ** 0.5 + log_weight[:, None]
    lse = logits.new_full(q.shape[:2], -torch.inf).index_copy_(0, routes.queries, logits)
    return Partial(torch.zeros_like(q).index_copy_(0, routes.queries, v), lse)


def merge(parts: Sequence[Partial]) -> Partial:
    """One softmax over the keys of all the parts, in fp32."""
    lse = torch.stack([part.lse for part in parts]).logsumexp(0)
    out = parts[0].out * (parts[0].lse - lse).exp()[..., None]
    for part in parts[1:]:
        out.addcmul_(part.out, (part.lse - lse).exp()[..., None])
    return Partial(out, lse)


def _length(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp(min=MIN_NORM)


def ewa_correction(with_evidence: Tensor, native: Tensor) -> Tensor:
    """Eq. 5 at g = 1: the part of `with_evidence` at right angles to `native`, times their cosine if positive."""
    length, native_length = _length(with_evidence), _length(native)
    cosine = ((with_evidence * native).sum(-1, keepdim=True) / (length * native_length)).clamp(-1, 1)
    return with_evidence.addcmul(native, cosine * length / native_length, value=-1).mul_(cosine.clamp(min=0))


def limit_norm(out: Tensor, native: Tensor) -> Tensor:
    return out.mul_((_length(native) / _length(out)).clamp(max=1))


@fused
def combine(
    q: Tensor, native: list[Partial], unguided: list[Partial], guided: list[list[Partial]], strengths: list[float]
) -> Tensor:
    """The joint answer, plus each guided block's own EWA correction, under one norm limit."""
    base = merge(native)
    others = [*unguided, *(part for block in guided for part in block)]
    if not others:
        return base.out.to(q.dtype)
    out = merge([base, *others]).out
    alone = len(guided) == 1 and not unguided  # then the joint answer is that block's own
    for block, strength in zip(guided, strengths):
        out.add_(ewa_correction(out if alone else merge([base, *block]).out, base.out).mul_(strength))
    return (limit_norm(out, base.out) if guided else out).to(q.dtype)


def attend(
    q: Tensor, native: Sequence[Keys], blocks: Sequence[KeyBlock] = (), routes: Routes | None = None, sage: bool = False
) -> Tensor:
    """Answer queries [tokens, heads, head size]. No score matrix is built."""

    def answer(group: Sequence[Keys]) -> list[Partial]:
        return [
            run(best_kernel(q.device, q.dtype, q.shape[-1], keys.bias is not None, sage), q, *keys) for keys in group
        ]

    own = answer(native)
    unguided = answer([keys for block in blocks if block.ewa <= 0 for keys in block.keys])
    if routes is not None:
        unguided.append(routed(q, routes))
    guided = [block for block in blocks if block.ewa > 0 and block.keys]
    if len(own) == 1 and not unguided and not guided:
        return own[0].out
    return combine(q, own, unguided, [answer(block.keys) for block in guided], [block.ewa for block in guided])
