"""Run the host's Depth Anything 3 in slices, for the same result in bounded memory, with progress and Cancel.

Left alone, the host scores every token of a window against every other at once wherever it has no fused attention
(83 GB for 32 square frames), and runs the DPT head on all the frames together.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import comfy.model_management
import torch
from comfy.ldm.modules.attention import attention_pytorch
from torch import Tensor

from ...wiw_core.progress import Progress

MAX_SCORES = 2**26  # attention scores held at once by a kernel that builds them: 256 MiB in float32
CPU_QUERIES = 1024  # torch's CPU kernel builds no score matrix, so this only sets how soon Cancel is heard


def _attention(
    kernel: Callable[..., Tensor],
    progress: Progress,
    units: float,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    heads: int,
    *args: Any,
    **kw: Any,
) -> Tensor:
    """Some queries at a time. Tokens are the second-last axis, whether or not the heads are split off yet."""
    if q.device.type == "cpu":
        kernel, queries = attention_pytorch, CPU_QUERIES
    elif q.device.type == "cuda" and comfy.model_management.pytorch_attention_flash_attention():
        queries = q.shape[-2]
    else:
        queries = max(1, MAX_SCORES // (len(k) * heads * k.shape[-2]))
    results = []
    for part in q.split(queries, dim=-2):
        results.append(kernel(part, k, v, heads, *args, **kw))
        progress.advance(units * part.shape[-2] / q.shape[-2])
    return torch.cat(results, dim=-2)


def _block(
    forward: Callable[..., Tensor], progress: Progress, units: float, x: Tensor, optimized_attention: Any, **kw: Any
) -> Tensor:
    return forward(x, functools.partial(_attention, optimized_attention, progress, units), **kw)


def _head(
    forward: Callable[..., dict[str, Tensor]],
    progress: Progress,
    units: float,
    features: list[tuple[Tensor, ...]],
    **kw: Any,
) -> dict[str, Tensor]:
    """One frame at a time. Features and maps are [batch, frames, ...]."""
    frames, maps = features[0][0].shape[1], []
    for frame in range(frames):
        maps.append(forward([tuple(each[:, frame : frame + 1] for each in layer) for layer in features], **kw))
        progress.advance(units / frames)
    return {name: torch.cat([each[name] for each in maps], dim=1) for name in maps[0]}


def _cast_weights(decoder: torch.nn.Module, _: Any) -> None:
    """The camera decoder gives float32 to half-precision layers, which cast by themselves only under dynamic VRAM."""
    layer: Any
    for layer in decoder.modules():
        if hasattr(layer, "comfy_cast_weights"):
            layer.comfy_cast_weights = True


@contextlib.contextmanager
def sliced(network: Any, progress: Progress, units: float) -> Iterator[None]:
    """Slice this one network until the block ends. Each call of it advances `progress` by that many `units`."""
    stages: list[tuple[Any, Callable[..., Any]]] = [(block, _block) for block in network.backbone.encoder.layer]
    stages.append((network.head, _head))
    with contextlib.ExitStack() as undo:
        if network.cam_dec is not None:
            undo.enter_context(network.cam_dec.register_forward_pre_hook(_cast_weights))
        for module, wrapper in stages:
            if "forward" in vars(module):  # another pack's patch
                undo.callback(setattr, module, "forward", module.forward)
            else:
                undo.callback(delattr, module, "forward")
            module.forward = functools.partial(wrapper, module.forward, progress, units / len(stages))
        yield
