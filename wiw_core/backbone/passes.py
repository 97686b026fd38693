"""What one forward pass is given. Several passes cross the layers together, so each weight is fetched once for all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor

CAMERA_TERMS = "camera terms"  # the region of a layer's cache that keeps a chunk's camera scale and shift


class LayerCache(Protocol):
    """What one layer keeps from pass to pass: named regions, each of rows [2, heads, head size]."""

    index: int

    def read(self, name: str, rows: int) -> Tensor: ...

    def write(self, name: str, start: int, first: Tensor, second: Tensor) -> None: ...


Cache = TypeVar("Cache", bound=LayerCache)


class Time(NamedTuple):
    """An embedded timestep."""

    head: Tensor  # [width], which modulates the head
    layers: Tensor  # [6, width], which modulates every layer


@dataclass(frozen=True, eq=False)
class Text:
    """An embedded prompt."""

    tokens: Tensor  # [rows, width]
    bias: Tensor  # [rows], added to the logits, so that a few rows stand for all the padding
    kv: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # by layer, computed when it first needs them


@dataclass(frozen=True, eq=False)
class CameraTokens:
    """An embedded camera. Latents that make the same step have the same rays, and are embedded once."""

    order: Sequence[int]  # for each latent, which of the distinct steps it makes
    tokens: Tensor | None  # of the distinct steps; None once the caches hold each layer's scale and shift
    cached: bool = True  # whether to keep those for the chunk's later passes

    @property
    def distinct(self) -> int:
        return max(self.order) + 1


@dataclass(frozen=True, eq=False)
class Pass(ABC, Generic[Cache]):
    """One forward pass over one chunk. A subclass says what its self-attention sees, and which keys it keeps."""

    x: Tensor  # [36, latents, h, w]: the latents, then the image condition
    time: Time
    rope: Tensor
    text: Text
    camera: CameraTokens

    @abstractmethod
    def attend(self, cache: Cache, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """The answers to its queries, given its own keys and values. All are [tokens, heads, head size]."""

    def keep(self, cache: Cache, k: Tensor, v: Tensor) -> None:
        """Store its keys and values. This follows `attend`, and comes before the next pass's turn."""
