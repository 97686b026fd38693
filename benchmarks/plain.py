"""The baseline: the authors' recipe, with none of the savings, written from its description. It passes the goldens.

Every pass runs whole, with its own camera terms, a time embedding for each token, all 512 text rows and RoPE in
complex fp64. Evidence gets one attention call for each distinct weight, and the cache shifts by copying.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from wiw_core.backbone.conditioning import camera_rays
from wiw_core.backbone.config import EPS, TEXT_ROWS
from wiw_core.backbone.transformer import unpatch
from wiw_core.sampling.job import FIRST_ROUTED_CHUNK, Job
from wiw_core.sampling.kernels import Partial, cpu_kernel, efficient_kernel, flash_kernel, run
from wiw_core.sampling.schedule import schedule

Mixer = Callable[[int, Tensor, Tensor, Tensor], Tensor]  # (layer, q, k, v) → answers


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Partial:
    """Flash attention, as the authors use, wherever it applies."""
    return run(cpu_kernel if q.is_cpu else efficient_kernel if q.dtype == torch.float32 else flash_kernel, q, k, v)


def _frequencies(count: int, device: torch.device) -> Tensor:
    return 10000.0 ** (-torch.arange(count, device=device, dtype=torch.float64) / count)


def _rope(x: Tensor, start: int, grid: tuple[int, int, int]) -> Tensor:
    spatial = x.shape[-1] // 6
    places = torch.meshgrid(*(torch.arange(n, device=x.device) for n in grid), indexing="ij")
    axes = zip((places[0] + start, *places[1:]), (x.shape[-1] // 2 - 2 * spatial, spatial, spatial))
    angles = torch.cat([place.reshape(-1, 1, 1) * _frequencies(count, x.device) for place, count in axes], dim=-1)
    turned = torch.view_as_complex(x.double().unflatten(-1, (-1, 2))) * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def plain_forward(
    model: Any, x: Tensor, timestep: int, start: int, rays: Tensor, text: Tensor, texts: dict, mix: Mixer
) -> Tensor:
    dtype, grid = model.compute_dtype, (x.shape[1], x.shape[2] // 2, x.shape[3] // 2)

    def norm(x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], eps=EPS)

    x, camera, text = model.embed_latents(x[None])[0], model.embed_camera(rays), model.text_embedding(text)
    angles = timestep * _frequencies(128, x.device).expand(len(x), -1)
    time = model.time_embedding(torch.cat((angles.cos(), angles.sin()), dim=1).float())
    projected = model.time_projection(time).unflatten(1, (6, -1))
    for layer, block in enumerate(model.blocks):
        m, own, cross = (block.modulation.float() + projected).unbind(1), block.self_attn, block.cross_attn
        u = (norm(x) * (1 + m[1]) + m[0]).to(dtype)
        answers = mix(layer, _rope(own.queries(u), start, grid), _rope(own.keys(u), start, grid), own.values(u))
        x = x + m[2] * own.o(answers.to(dtype).flatten(1))
        mixed = camera + block.cam_injector_layer2(F.silu(block.cam_injector_layer1(camera)))
        x = (1 + block.cam_scale_layer(mixed)) * x + block.cam_shift_layer(mixed)
        if layer not in texts:
            texts[layer] = cross.keys(text), cross.values(text)
        x = x + cross.o(_attention(cross.queries(block.norm3(x).to(dtype)), *texts[layer]).out.flatten(1))
        x = x + m[5] * block.ffn((norm(x) * (1 + m[4]) + m[3]).to(dtype))
    shift, scale = (model.head.modulation.float() + time[:, None]).unbind(1)
    patches = model.head.head(norm(x) * (1 + scale) + shift)
    return unpatch(patches, *grid[1:])


def _joint(parts: list[Partial]) -> Tensor:
    fractions = torch.stack([part.lse for part in parts]).softmax(0)[..., None]
    return sum(
        (part.out.float() * fraction for part, fraction in zip(parts[1:], fractions[1:])), parts[0].out * fractions[0]
    )


def _guided(out: Tensor, with_warp: Tensor, native: Tensor, strength: float) -> Tensor:
    length = native.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    cosine = F.cosine_similarity(with_warp, native, dim=-1)[..., None].clamp(-1, 1)
    across = with_warp - cosine * with_warp.norm(dim=-1, keepdim=True) / length * native
    out = out + strength * cosine.clamp(min=0) * across
    return out * (length / out.norm(dim=-1, keepdim=True).clamp(min=1e-12)).clamp(max=1)


def _chunk(model: Any, job: Job, number: int, y: Tensor, rays: Tensor, texts: dict, history: list[Tensor]) -> Tensor:
    span, device, guidance = job.span(number), y.device, job.guidance
    text = F.pad(job.prompts[number], (0, 0, 0, TEXT_ROWS - len(job.prompts[number]))).to(device, model.compute_dtype)

    def forward(x: Tensor, timestep: int, mix: Mixer) -> Tensor:
        return plain_forward(model, torch.cat((x.to(device), y)), timestep, span.start, rays, text, texts, mix)

    def evidence(latents: Tensor, where: torch.device | str) -> list[Tensor]:
        kept = []

        def keep(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            kept.append(torch.stack((k, v)).to(where))
            return _attention(q, k, v).out

        forward(latents[:, span], 0, keep)
        return kept

    support = job.evidence[0][span].usable_support.flatten() if job.evidence else torch.zeros(1)
    warp = evidence(job.evidence[0].latents, device) if support.any() else None
    links = guidance.correspondences if guidance.cgar > 0 else None
    source = evidence(links.latents, "cpu") if links else None

    def mixer(step: int) -> Mixer:
        def mix(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            parts, routed = [_attention(q, *torch.cat((history[layer], torch.stack((k, v))), dim=1))], []
            if warp and step in job.evidence[0].steps:
                for level in support[support > 0].unique():
                    out, lse = _attention(q, *warp[layer][:, (support == level).nonzero()[:, 0].to(device)])
                    parts.append(Partial(out.float(), lse + float(level.log())))
            if warp and source and links and number >= FIRST_ROUTED_CHUNK:
                rows = links.links[span].flatten().to(device) - span.start * job.tokens_per_latent
                linked_k, linked_v = source[layer].to(device)[:, rows.clamp(min=0)]
                logits = (q.float() * linked_k).sum(-1) / q.shape[-1] ** 0.5 + torch.tensor(guidance.cgar).log()
                routed.append(Partial(linked_v, logits.masked_fill(rows[:, None] < 0, -torch.inf)))
            out = _joint(parts + routed) if len(parts + routed) > 1 else parts[0].out
            strength = guidance.ewa_at(step) * job.evidence[0].strength if len(parts) > 1 else 0
            return _guided(out, _joint(parts), parts[0].out.float(), strength) if strength else out

        return mix

    def commit(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        seen = torch.cat((history[layer], torch.stack((k, v))), dim=1)
        sink, room = (count * job.tokens_per_latent for count in (job.window.sink, job.window.held(span.stop)))
        history[layer] = torch.cat((seen[:, :sink], seen[:, sink + seen.shape[1] - room :]), dim=1)
        return _attention(q, *seen).out

    shape = (16, *y.shape[1:])
    clean = job.noise(number, 0, shape).to(device)
    for index, step in enumerate(schedule(job.shift)):
        x = step.noised(clean, job.noise(number, index, shape).to(device)) if index else clean
        clean = step.clean(x, forward(x, step.timestep, mixer(index)))
    forward(clean, 0, commit)
    return clean


@torch.inference_mode()
def plain_rollout(model: Any, job: Job, condition: Tensor, device: torch.device | str = "cpu") -> Iterator[Tensor]:
    """Like `rollout`, for jobs with at most one evidence block."""
    config = model.config
    rays = camera_rays(job.camera.steps.to(device), job.camera.intrinsics.to(device), job.camera.size)
    history = [
        torch.empty(2, 0, config.heads, config.head_size, device=device, dtype=model.compute_dtype)
    ] * config.layers
    texts: dict[int, dict] = {}
    for number, prompt in enumerate(job.prompts):
        span, cached = job.span(number), texts.setdefault(id(prompt), {})
        clean = _chunk(model, job, number, condition[:, span].to(device), rays[:, span], cached, history)
        yield clean if clean.is_meta else clean.cpu()
