"""Paper section 3 with dense float64 softmaxes. It keeps every key, and shares no attention with the sampler."""

import torch
import torch.nn.functional as F

from benchmarks.plain import plain_forward
from wiw_core.backbone.conditioning import camera_rays
from wiw_core.sampling.schedule import schedule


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


def _pass(model, latents, timestep, start, camera, condition, prompt, mix):
    span = slice(start, start + 4)
    rays = camera_rays(camera.steps[span], camera.intrinsics[span], camera.size)
    x, text = torch.cat((latents, condition[:, span])), F.pad(prompt, (0, 0, 0, 512 - len(prompt)))
    return plain_forward(model, x, timestep, start, rays, text, {}, mix)


def _joined(parts):
    return [torch.cat(each) for each in zip(*parts)]


def _window(kept, start, layer, k, v):
    return _joined([*(kept[n][layer] for n in range(start) if n < 6 or n >= start - 8), (k, v)])


def clean_keys(model, latents, start, camera, condition, prompt, kept=None):
    """[latent][layer] → (k, v). With `kept`, the chunk attends to its window too."""
    found = []

    def mix(layer, q, k, v):
        found.append(list(zip(k.chunk(4), v.chunk(4))))
        return attention(q, (k, v) if kept is None else _window(kept, start, layer, k, v), [])

    _pass(model, latents, 0, start, camera, condition, prompt, mix)
    return list(zip(*found))


def committed(model, latents, camera, condition, prompts):
    kept = []
    for start, prompt in zip(range(0, len(camera), 4), prompts):
        kept += clean_keys(model, latents[:, start : start + 4], start, camera, condition, prompt, kept)
    return kept


def _chunk(model, job, condition, number, runs):
    start, guidance, history, prompt = 4 * number, job.guidance, job.history, job.prompts[number]
    span, tokens = slice(start, start + 4), 4 * job.tokens_per_latent
    blocks = [
        (
            each,
            clean_keys(model, each.latents[:, span], start, each.camera, condition, prompt),
            each[span].usable_support.flatten(),
        )
        for each in job.evidence
    ]
    if history and history.reads[number]:
        blocks.append((history, [runs[run][n] for run, n in history.reads[number]], torch.ones(1)))
    links = guidance.correspondences if number >= 2 else None
    if links:
        source = clean_keys(model, links.latents[:, span], start, job.camera, condition, prompt)
        linked = links.links[span].flatten()[:, None] == torch.arange(tokens) + number * tokens
        beta = linked * guidance.cgar * links.weights[span].flatten()[:, None]

    clean = job.noise(number, 0, (16, 4, *condition.shape[2:]))
    for index, step in enumerate(schedule(job.shift)):

        def mix(layer, q, k, v, index=index):
            active = [
                (*_joined(latent[layer] for latent in keys), support, guidance.ewa * each.strength * (index < 3))
                for each, keys, support in blocks
                if index in each.steps
            ]
            routes = (*_joined(latent[layer] for latent in source), beta) if links else None
            return attention(q, _window(runs[-1], start, layer, k, v), active, routes)

        x = step.noised(clean, job.noise(number, index, clean.shape)) if index else clean
        clean = step.clean(x, _pass(model, x, step.timestep, start, job.camera, condition, prompt, mix))
    runs[-1] += clean_keys(model, clean, start, job.camera, condition, prompt, runs[-1])
    return clean


@torch.inference_mode()
def rollout(model, job, condition, take_conditions=()):
    takes = zip(job.history.takes if job.history else (), take_conditions)
    runs = [*(committed(model, each.latents, each.camera, y, each.prompts) for each, y in takes), []]
    return torch.cat([_chunk(model, job, condition, number, runs) for number in range(len(job.prompts))], dim=1)
