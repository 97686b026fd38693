"""The LingBot-World transformer."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..grid import LATENT_CHANNELS
from . import plain_ops
from .block import Block, modulated_norm
from .conditioning import fold_padding
from .config import CAMERA_FEATURES, INPUT_CHANNELS, TIME_FEATURES, Config
from .passes import Cache, Pass, Text, Time


def unpatch(patches: Tensor, rows: int, columns: int) -> Tensor:
    """[tokens, 64] → [16, latents, h, w]. Within a token the channel runs fastest, unlike on the input side."""
    cells = patches.view(-1, rows, columns, 2, 2, LATENT_CHANNELS)
    return cells.permute(5, 0, 1, 3, 2, 4).reshape(LATENT_CHANNELS, -1, 2 * rows, 2 * columns)


class Head(nn.Module):
    def __init__(self, width: int, ops: Any, **factory: Any) -> None:
        super().__init__()
        self.modulation = nn.Parameter(torch.empty(1, 2, width, **factory))
        self.head = ops.Linear(width, 4 * LATENT_CHANNELS, **factory)

    def forward(self, x: Tensor, time: Tensor, rows: int, columns: int) -> Tensor:
        """The flow [16, latents, h, w] from the last layer's tokens [tokens, width], all in fp32."""
        shift, scale = self.modulation[0].to(time, non_blocking=True) + time
        patches = self.head(modulated_norm(x, shift, scale, torch.float32))
        return unpatch(patches, rows, columns)


class Transformer(nn.Module):
    """Built without storage; `checkpoint.load_weights` gives it its tensors. Names are the released checkpoints'.

    `ops` supplies Linear, Conv3d, LayerNorm and RMSNorm classes that cast their weights to the input.
    `block_ops` may replace it inside the layers, where weights can be quantised.
    """

    def __init__(
        self, config: Config, ops: Any = plain_ops, dtype: torch.dtype = torch.float32, block_ops: Any = None
    ) -> None:
        super().__init__()
        self.config = config
        self.compute_dtype = dtype
        width, factory = config.width, {"dtype": dtype}
        with torch.device("meta"):
            self.patch_embedding = ops.Conv3d(INPUT_CHANNELS, width, (1, 2, 2), stride=(1, 2, 2), **factory)
            self.patch_embedding_wancamctrl = ops.Linear(CAMERA_FEATURES, width, **factory)
            self.c2ws_hidden_states_layer1 = ops.Linear(width, width, **factory)
            self.c2ws_hidden_states_layer2 = ops.Linear(width, width, **factory)
            self.text_embedding = nn.Sequential(
                ops.Linear(config.text_width, width, **factory),
                nn.GELU(approximate="tanh"),
                ops.Linear(width, width, **factory),
            )
            self.time_embedding = nn.Sequential(
                ops.Linear(TIME_FEATURES, width, **factory), nn.SiLU(), ops.Linear(width, width, **factory)
            )
            self.time_projection = nn.Sequential(nn.SiLU(), ops.Linear(width, 6 * width, **factory))
            self.blocks = nn.ModuleList(Block(config, block_ops or ops, **factory) for _ in range(config.layers))
            self.head = Head(width, ops, **factory)

    def forward(self, passes: Sequence[Pass[Cache]], caches: Iterable[Cache]) -> Tensor:
        """The flow [16, latents, h, w] of the final pass. `caches` gives each layer's cache when its turn comes."""
        x = self.embed_latents(torch.stack([each.x for each in passes]))
        time = torch.stack([each.time.layers for each in passes])
        rope = torch.stack([each.rope for each in passes])
        for cache in caches:
            x = self.blocks[cache.index](x, time, rope, passes, cache, is_last=cache.index == len(self.blocks) - 1)
        rows, columns = (size // 2 for size in passes[-1].x.shape[-2:])
        return self.head(x[0], passes[-1].time.head, rows, columns)

    def embed_latents(self, x: Tensor) -> Tensor:
        """[passes, 36, latents, h, w] → the fp32 residual stream [passes, tokens, width]."""
        # A convolution rounds differently in a batch, and a replayed pass must equal the one that was batched.
        passes = [self.patch_embedding(each) for each in x.to(self.compute_dtype).split(1)]
        return torch.cat(passes).flatten(2).mT.contiguous().float()

    def embed_camera(self, rays: Tensor) -> Tensor:
        """Π [384, latents, h, w] → camera tokens [tokens, width]."""
        patches = F.pixel_unshuffle(rays.to(self.compute_dtype).transpose(0, 1), 2).permute(0, 2, 3, 1).flatten(0, 2)
        tokens = self.patch_embedding_wancamctrl(patches)
        return tokens + self.c2ws_hidden_states_layer2(F.silu(self.c2ws_hidden_states_layer1(tokens)))

    def embed_text(self, prompt: Tensor, device: torch.device) -> Text:
        """From UMT5's rows [tokens, text width]."""
        rows, bias = fold_padding(prompt.cpu(), self.compute_dtype)
        return Text(self.text_embedding(rows.to(device)), bias.to(device))

    def embed_time(self, timestep: int, device: torch.device) -> Time:
        half = TIME_FEATURES // 2
        angles = timestep * 10000.0 ** (-torch.arange(half).double() / half)
        time = self.time_embedding(torch.cat((angles.cos(), angles.sin())).float()[None].to(device))
        return Time(time[0], self.time_projection(time).view(6, -1))
