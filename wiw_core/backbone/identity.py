"""Tell models apart, whatever precision or file format each is stored in."""

from dataclasses import dataclass

from torch import Tensor

from .config import Config
from .transformer import Transformer

MARK = "head.modulation"  # small, trained, and never quantised
ROUNDING = 0.01  # bf16 is off by at most 0.4%


@dataclass(frozen=True, eq=False)
class Identity:
    config: Config
    mark: Tensor

    def matches(self, other: "Identity") -> bool:
        if self.config != other.config or self.mark.shape != other.mark.shape:
            return False
        return bool((self.mark - other.mark).norm() <= ROUNDING * self.mark.norm())

    def __str__(self) -> str:
        return f"{self.config.layers} layers of width {self.config.width}"


def identity_of(model: Transformer) -> Identity:
    return Identity(model.config, model.get_parameter(MARK).detach().float().cpu())
