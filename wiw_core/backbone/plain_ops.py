"""Layer classes for use without ComfyUI. Like the host's, they bring their weights to the input's type and device."""

import torch.nn.functional as F
from torch import Tensor, nn


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x), self.bias.to(x))


class Conv3d(nn.Conv3d):
    def forward(self, x: Tensor) -> Tensor:
        assert self.bias is not None
        return F.conv3d(x, self.weight.to(x), self.bias.to(x), self.stride)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, self.weight.to(x), self.bias.to(x), self.eps)


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight.to(x), self.eps)
