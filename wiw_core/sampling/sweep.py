"""Run several forward passes through the layers together, so that each weight is fetched once for all of them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..backbone.block import Block, add_camera
from ..backbone.conditioning import fold_padding
from ..backbone.rope import rope_table
from ..backbone.transformer import Transformer
from ..memory.regions import CAMERA
from ..memory.store import Layer, Store
from .attention import Keys


class Text:
    """A prompt. Each layer's keys and values are computed the first time that layer asks."""

    def __init__(self, model: Transformer, prompt: Tensor, device: torch.device) -> None:
        rows, bias = fold_padding(prompt.cpu(), model.compute_dtype)
        self._tokens, self._bias = model.text_embedding(rows.to(device)), bias.to(device)
        self._layers: dict[Block, tuple[Tensor, Tensor, Tensor]] = {}

    def keys(self, block: Block) -> tuple[Tensor, Tensor, Tensor]:
        if block not in self._layers:
            attention = block.cross_attn
            self._layers[block] = attention.keys(self._tokens), attention.values(self._tokens), self._bias
        return self._layers[block]


@dataclass(frozen=True, eq=False)
class CameraTerms:
    """A chunk's camera scale and shift. Latents with equal rays share theirs."""

    order: Sequence[int]  # for each latent, which of the distinct rays it has
    tokens: Tensor | None = None  # of the distinct rays; None when the store already holds the terms
    stored: bool = True  # keep new terms in the store, for the chunk's later passes

    def load(self, block: Block, layer: Layer, per_latent: int) -> Tensor:
        """[distinct, tokens a latent, 2, width]"""
        if self.tokens is None:
            terms = layer.read(CAMERA, (max(self.order) + 1) * per_latent).flatten(2)
        else:
            terms = block.camera_terms(self.tokens)
            if self.stored:
                layer.write(CAMERA, 0, *terms.unflatten(2, (block.self_attn.heads, -1)).unbind(1))
        return terms.unflatten(0, (-1, per_latent))


@dataclass(frozen=True)
class Pass:
    """One forward pass over one chunk."""

    x: Tensor  # [36, latents, h, w]: the latents, then the image condition
    timestep: int
    times: Tensor  # [latents], the RoPE position of each
    text: Text
    camera: CameraTerms
    attend: Callable[[Layer, Tensor, Keys], Tensor]  # (layer, queries, the pass's own keys) → answers
    keep: Callable[[Layer, Keys], None] | None = None  # called after `attend`, to store the pass's keys


class Sweeper:
    def __init__(self, model: Transformer, store: Store, device: torch.device, check: Callable[[], None]) -> None:
        """`check` is called before each layer, and may raise to cancel."""
        self.model, self.store, self.check = model, store, check
        self.device = device
        self._time = functools.cache(functools.partial(model.embed_time, device=device))
        self._rope = functools.lru_cache(4)(
            lambda times, rows, columns: rope_table(torch.tensor(times), rows, columns, model.config.head_size).to(
                device
            )
        )

    def run(self, passes: Sequence[Pass], reads: Mapping[str, int]) -> Tensor:
        """The flow of the last pass. The others are run for their keys, and stop at the last layer's.

        In each layer the passes take turns in order, so one sees what those before it have just kept.
        """
        model, dtype = self.model, self.model.compute_dtype
        rows, columns = (size // 2 for size in passes[0].x.shape[-2:])
        x = model.embed_latents(torch.stack([each.x for each in passes]))
        time = torch.stack([self._time(each.timestep)[1] for each in passes])
        rope = torch.stack([self._rope(tuple(each.times.tolist()), rows, columns) for each in passes])
        for index, layer in enumerate(self.store.sweep(reads)):
            self.check()
            block = model.blocks[index]
            assert isinstance(block, Block)
            going_on = slice(-1 if index == len(model.blocks) - 1 else 0, None)
            modulation = block.modulate(time)
            answers = _self_attention(passes, layer, *block.project(x, modulation, rope, dtype, going_on))
            x, modulation = x[going_on], modulation[:, going_on]
            block.add_attention(x, answers, modulation)
            del answers
            _add_cameras(x, passes[going_on], block, layer)
            block.add_text(x, [each.text.keys(block) for each in passes[going_on]])
            block.add_ffn(x, modulation, dtype)
        return model.head(x[0], self._time(passes[-1].timestep)[0], rows, columns)


def _self_attention(passes: Sequence[Pass], layer: Layer, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """`q` belongs to the last passes. Answers overwrite it."""
    for turn, each in enumerate(passes, start=-len(passes)):
        own = Keys(k[turn], v[turn])
        if turn >= -len(q):
            q[turn] = each.attend(layer, q[turn], own)
        if each.keep:
            each.keep(layer, own)
    return q


def _add_cameras(x: Tensor, passes: Sequence[Pass], block: Block, layer: Layer) -> None:
    loaded: dict[CameraTerms, Tensor] = {}
    for tokens, each in zip(x, passes):
        latents = tokens.unflatten(0, (len(each.camera.order), -1))
        if each.camera not in loaded:
            loaded[each.camera] = each.camera.load(block, layer, latents.shape[1])
        terms = loaded[each.camera]
        if len(terms) in (1, len(latents)):
            add_camera(latents, terms)
        else:
            for latent, which in zip(latents, each.camera.order):
                add_camera(latent, terms[which])
