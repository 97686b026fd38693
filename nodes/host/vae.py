"""The host's Wan VAE as one causal stream. Its public calls keep no state, and need the whole clip at once."""

from collections.abc import Iterable, Iterator
from typing import Any

import comfy.latent_formats
import comfy.ldm.wan.vae
import comfy.model_management
import torch
from torch import Tensor

from ...wiw_core.grid import LATENT_CHANNELS, LATENT_PIXELS, Size
from .runtime import Progress, check_cancelled

FORMAT = comfy.latent_formats.Wan21()
PAIR = 2  # frames or latents a call. The VAE's state is wrong, with no error, after a later call with fewer


class Codec:
    """Frames are [n, H, W, 3] in 0..1, and latents [16, G, h, w] in the transformer's normalised space."""

    def __init__(self, vae: Any, size: Size, progress: Progress | None = None) -> None:
        self._network = vae.first_stage_model
        if not isinstance(self._network, comfy.ldm.wan.vae.WanVAE) or vae.latent_channels != LATENT_CHANNELS:
            raise ValueError("This is not the Wan 2.1 VAE. Load wan_2.1_vae.safetensors.")
        self._vae, self._size, self._progress = vae, size, progress

    def _start(self, half: torch.nn.Module, memory: int) -> list[Any]:
        comfy.model_management.load_models_gpu([self._vae.patcher], memory_required=memory)
        return [None] * comfy.ldm.wan.vae.count_cache_layers(half)

    def _advance(self, frames: int) -> None:
        if self._progress:
            self._progress.advance(frames)
        check_cancelled()

    def encode(self, batches: Iterable[Tensor]) -> Tensor:
        """The latents of 4k + 1 frames, however they are batched."""
        vae, network, (width, height) = self._vae, self._network, self._size
        state = self._start(network.encoder, vae.memory_used_encode((1, 3, 5, height, width), vae.vae_dtype))
        latents: list[Tensor] = []

        def feed(frames: list[Tensor], final: bool) -> None:
            pixels = (torch.stack(frames) * 2 - 1).to(vae.vae_dtype).permute(3, 0, 1, 2)[None].contiguous()
            features = network.encoder(pixels, feat_cache=state, feat_idx=[0], final=final)
            if features is not None:  # the encoder holds a lone latent back until it has a second
                latents.append(network.conv1(features)[:, :LATENT_CHANNELS].float().cpu())
            self._advance(len(frames))

        waiting: list[Tensor] = []
        for frame in (frame for batch in batches for frame in batch.to(vae.device)):
            if len(waiting) == (PAIR if latents else 1):
                feed(waiting, final=False)
                waiting = []
            waiting.append(frame)
        feed(waiting, final=True)
        encoded = FORMAT.process_in(torch.cat(latents, dim=2))[0]
        _require_finite(encoded)
        return encoded

    def decode(self, latents: Tensor) -> Iterator[Tensor]:
        vae, network, (width, height) = self._vae, self._network, self._size
        shape = (1, LATENT_CHANNELS, 5, height // LATENT_PIXELS, width // LATENT_PIXELS)
        state = self._start(network.decoder, vae.memory_used_decode(shape, vae.vae_dtype))
        raw = FORMAT.process_out(latents[None])
        for part in raw.tensor_split(list(range(1, raw.shape[2], PAIR)), dim=2):
            pieces = network.decoder(network.conv2(part.to(vae.device, vae.vae_dtype)), feat_cache=state, feat_idx=[0])
            frames = torch.cat(pieces, dim=2)[0].permute(1, 2, 3, 0).float()
            _require_finite(frames)
            self._advance(len(frames))
            yield frames.add_(1).div_(2).clamp_(0, 1).cpu()


def _require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise FloatingPointError("The VAE produced NaN. Check the frames and the VAE file, or start with --fp32-vae.")


def latent_preview(latent: Tensor) -> Tensor:
    """A rough picture [h, w, 3] of one normalised latent [16, h, w], with no network."""
    factors, bias = torch.tensor(FORMAT.latent_rgb_factors), torch.tensor(FORMAT.latent_rgb_factors_bias)
    return (latent.float().cpu().permute(1, 2, 0) @ factors + bias + 1) / 2
