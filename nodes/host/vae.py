"""The host's Wan VAE as a causal stream. Its public calls keep no state, and need the whole clip at once."""

from collections.abc import Iterable, Iterator
from typing import Any

import comfy.latent_formats
import comfy.ldm.wan.vae
import comfy.model_management
import torch
from torch import Tensor

from ...wiw_core import codec
from ...wiw_core.backbone.identity import weight_samples
from ...wiw_core.grid import FRAMES_PER_LATENT, LATENT_CHANNELS, LATENT_PIXELS, Encoder, Size
from .runtime import Progress

FORMAT = comfy.latent_formats.Wan21()
ENCODED_AT_ONCE = 2  # frames, which is as few as the encoder takes after the first


class _Stream:
    """One half of the VAE, and what its causal convolutions remember of the clip: the last two inputs of each."""

    def __init__(self, vae: Any, half: torch.nn.Module, bytes_needed: int) -> None:
        self._vae, self._network, self._bytes_needed = vae, vae.first_stage_model, bytes_needed
        self._memory: list[Any] = [None] * comfy.ldm.wan.vae.count_cache_layers(half)
        self._lone_inputs: dict[int, Tensor] = {}

    def _end_latent(self) -> None:
        """The host remembers only what its latest call brought, which in the coarsest layers is one input a latent.

        Every later result would then be wrong, with no error. So put the input before it back.
        """
        before, self._lone_inputs = self._lone_inputs, {}
        for index, latest in enumerate(self._memory):
            if isinstance(latest, Tensor) and latest.shape[2] == 1:
                self._lone_inputs[index] = latest
                if index in before:
                    self._memory[index] = torch.cat((before[index], latest), dim=2)

    def _load(self) -> None:
        """Another model may have taken the device since the last call."""
        comfy.model_management.load_models_gpu([self._vae.patcher], memory_required=self._bytes_needed)


class _Encoder(_Stream):
    _frames_wanted = 1  # for the next latent

    def __call__(self, batches: Iterable[Tensor]) -> Tensor:
        self._load()
        latents, waiting = [], []
        for frame in (frame for batch in batches for frame in batch.to(self._vae.device)):
            waiting.append(frame)
            if len(waiting) == self._frames_wanted:
                latents.append(self._latent(torch.stack(waiting)))
                waiting, self._frames_wanted = [], FRAMES_PER_LATENT
        if waiting:
            raise ValueError(
                f"The VAE encodes four frames at a time after the first, and {len(waiting)} are left over."
            )
        return _finite(FORMAT.process_in(torch.cat(latents, dim=2))[0])

    def _latent(self, frames: Tensor) -> Tensor:
        Progress().check()
        parts = (frames * 2 - 1).to(self._vae.vae_dtype).permute(3, 0, 1, 2)[None].split(ENCODED_AT_ONCE, dim=2)
        for part in parts:  # the encoder gives nothing until the final part
            features = self._network.encoder(
                part.contiguous(), feat_cache=self._memory, feat_idx=[0], final=part is parts[-1]
            )
        self._end_latent()
        return self._network.conv1(features)[:, :LATENT_CHANNELS].float().cpu()


class _Decoder(_Stream):
    def __call__(self, latents: Tensor) -> Iterator[Tensor]:
        self._load()
        for latent in FORMAT.process_out(latents[None]).to(self._vae.device, self._vae.vae_dtype).split(1, dim=2):
            Progress().check()
            pieces = self._network.decoder(self._network.conv2(latent), feat_cache=self._memory, feat_idx=[0])
            self._end_latent()
            frames = _finite(torch.cat(pieces, dim=2)[0].permute(1, 2, 3, 0).float())
            yield frames.add_(1).div_(2).clamp_(0, 1).cpu()


class Codec(codec.Codec):
    def __init__(self, vae: Any, size: Size) -> None:
        self._network = vae.first_stage_model
        if not isinstance(self._network, comfy.ldm.wan.vae.WanVAE) or vae.latent_channels != LATENT_CHANNELS:
            raise ValueError("This is not the Wan 2.1 VAE. Load wan_2.1_vae.safetensors.")
        self._vae, self._size, self.mark = vae, size, weight_samples(self._network)

    def encoder(self) -> Encoder:
        vae, (width, height) = self._vae, self._size
        return _Encoder(vae, self._network.encoder, vae.memory_used_encode((1, 3, 5, height, width), vae.vae_dtype))

    def decoder(self) -> codec.Decoder:
        vae, (width, height) = self._vae, self._size
        shape = (1, LATENT_CHANNELS, 5, height // LATENT_PIXELS, width // LATENT_PIXELS)
        return _Decoder(vae, self._network.decoder, vae.memory_used_decode(shape, vae.vae_dtype))


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise FloatingPointError("The VAE produced NaN. Check the frames and the VAE file, or start with --fp32-vae.")
    return values
