"""What the transformer is told besides the latents: camera rays, the first image and the text."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..grid import FRAMES_PER_LATENT, LATENT_PIXELS, Encoder, Size, frame_count
from .config import TEXT_ROWS

SETTLED_LATENT = 29  # the VAE's memory of frame 0 ends before this latent, so all later ones are equal


def camera_rays(steps: Tensor, intrinsics: Tensor, size: Size) -> Tensor:
    """Π [384, latents, h, w]: each pixel's ray origin and direction, from steps [latents, 4, 4] and their lenses."""
    width, height = size
    fx, fy, cx, cy = intrinsics.float().T[:, :, None, None]
    x = (torch.arange(width, device=steps.device) + 0.5 - cx) / fx
    y = (torch.arange(height, device=steps.device)[:, None] + 0.5 - cy) / fy
    x, y = torch.broadcast_tensors(x, y)
    length = (x * x + y * y + 1).sqrt()
    pose = steps.float()[:, :3, :, None, None]
    direction = (pose[:, :, 0] * x[:, None] + pose[:, :, 1] * y[:, None] + pose[:, :, 2]) / length[:, None]
    rays = torch.cat((pose[:, :, 3].expand_as(direction), direction), dim=1)
    return F.pixel_unshuffle(rays, LATENT_PIXELS).transpose(0, 1)


def image_condition(image: Tensor, latents: int, encode: Encoder) -> Tensor:
    """y [20, latents, h, w]: a mask of latent 0, then the latents of `image` [H, W, 3] followed by mid grey."""
    encoded = min(latents, SETTLED_LATENT + 1)

    def clip() -> Iterator[Tensor]:
        yield image[None]
        for _ in range(1, frame_count(encoded), FRAMES_PER_LATENT):
            yield torch.full_like(image, 0.5).expand(FRAMES_PER_LATENT, -1, -1, -1)

    z = encode(clip())[:, torch.arange(latents).clamp(max=encoded - 1)]
    mask = torch.zeros_like(z[:4])
    mask[:, 0] = 1
    return torch.cat((mask, z))


def _tokens(text: Tensor) -> int:
    return int((text.ne(0).any(dim=1) * torch.arange(1, len(text) + 1)).max())


def require_prompt(text: Tensor, width: int) -> Tensor:
    """Check a prompt as ComfyUI's UMT5 gives it: [rows, width], padded with zeros to 512 rows and never cut."""
    if text.shape[-1] != width or len(text) < TEXT_ROWS:
        raise ValueError(
            f"The prompt has shape {list(text.shape)}, not [{TEXT_ROWS}, {width}], so it comes from another text "
            "encoder. Load umt5_xxl with the type set to wan."
        )
    if (used := _tokens(text)) > TEXT_ROWS:
        raise ValueError(
            f"The prompt is {used} tokens long, and the model reads {TEXT_ROWS}: about 350 words. Shorten it."
        )
    return text


def fold_padding(text: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Rows and a key bias that attend exactly like `text` [tokens, width] padded with zeros to 512 rows.

    The padding rows are equal, so a few stand for all. The count is carried by two of them, because one logarithm
    rounded to bf16 would be over 1% off. Rows come in multiples of 16, which fused kernels prefer.
    """
    used = _tokens(text)
    rows = min(TEXT_ROWS, (used + 2 + 15) // 16 * 16)
    bias = torch.zeros(rows, dtype=dtype)
    if rows < TEXT_ROWS:
        count = TEXT_ROWS - rows + 2
        bias[-2] = math.log(0.9 * count)
        bias[-1] = math.log(count - math.exp(bias[-2].item()))
    return F.pad(text[:used], (0, 0, 0, rows - used)).to(dtype), bias
