"""Tell models apart, whatever precision or file format each is stored in."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .config import Config
from .transformer import Transformer

MARK = "head.modulation"  # small, trained, and never quantised
ROUNDING = 0.01  # bf16 is off by at most 0.4%
SAMPLES = 8  # of each tensor


@dataclass(frozen=True, eq=False)
class Identity:
    config: Config
    mark: Tensor
    loras: str | None = None  # a digest of those that patch it: empty if there are none, and None if that is not known

    def matches(self, other: "Identity") -> bool:
        if self.config != other.config or self.mark.shape != other.mark.shape:
            return False
        return bool((self.mark - other.mark).norm() <= ROUNDING * self.mark.norm())

    def __str__(self) -> str:
        return f"{self.config.layers} layers of width {self.config.width}"


def identity_of(model: Transformer) -> Identity:
    return Identity(model.config, model.get_parameter(MARK).detach().float().cpu(), loras="")


def weight_samples(module: nn.Module) -> Tensor:
    """A few values of every weight, so that retraining any part of a network changes them."""
    weights = (weight.detach().flatten() for _, weight in sorted(module.named_parameters()))
    return torch.cat([weight[:: -(-len(weight) // SAMPLES)].float().cpu() for weight in weights])


def same_weights(first: Tensor, second: Tensor) -> bool:
    """Whether two sets of `weight_samples` differ by no more than storing them in 16 bits would make them."""
    return first.shape == second.shape and torch.allclose(first, second, rtol=ROUNDING, atol=1e-6)
