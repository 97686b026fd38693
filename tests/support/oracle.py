"""Paper section 3.5 as dense float64 softmaxes, sharing nothing with the sampler."""

import torch


def _softmax_answer(q, keys):
    """`keys` holds (k, v, weight), with weight broadcasting to [queries, keys]."""
    k, v = (torch.cat([each[part].double() for each in keys]) for part in (0, 1))
    weight = torch.cat([each[2].double().expand(len(q), len(each[0])) for each in keys], dim=1)
    logits = torch.einsum("qhd,khd->qhk", q.double(), k) / q.shape[-1] ** 0.5 + weight.log()[:, None]
    return torch.einsum("qhk,khd->qhd", logits.softmax(-1), v)


def attention(q, native, blocks, routes=None):
    """`native` is (k, v); each block is (k, v, ω, g); `routes` is (k, v, β [queries, keys])."""
    native = (*native, torch.ones(1))
    own = _softmax_answer(q, [native])
    out = _softmax_answer(q, [native, *(block[:3] for block in blocks), *([routes] if routes else [])])
    guided = [block for block in blocks if block[3] > 0 and block[2].any()]
    for *block, strength in guided:
        with_evidence = _softmax_answer(q, [native, block])
        along = (with_evidence * own).sum(-1, keepdim=True) / own.square().sum(-1, keepdim=True) * own
        agreement = torch.cosine_similarity(with_evidence, own, dim=-1)[..., None].clamp(min=0)
        out = out + strength * agreement * (with_evidence - along)
    return out * (own.norm(dim=-1, keepdim=True) / out.norm(dim=-1, keepdim=True)).clamp(max=1) if guided else out
