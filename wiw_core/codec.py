"""The video VAE, which ComfyUI or a script supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

from torch import Tensor

from .grid import Encoder

Decoder = Callable[[Tensor], Iterator[Tensor]]  # normalised latents [16, n, h, w] → their frames, batch by batch


class Codec(ABC):
    """Frames are [n, H, W, 3] in 0..1, and latents [16, n, h, w] in the transformer's normalised space.

    The VAE is causal: each latent depends on all the frames before it. So an encoder or a decoder keeps its state,
    and each call goes on with the same clip from where the last one ended.
    """

    mark: Tensor  # `backbone.identity.weight_samples` of the VAE, by which a take tells it from any other

    @abstractmethod
    def encoder(self) -> Encoder:
        """For a new clip. A call must end with a whole latent: the clip's first frame, or four more."""

    @abstractmethod
    def decoder(self) -> Decoder:
        """For a new clip."""

    def encode(self, batches: Iterable[Tensor]) -> Tensor:
        """The latents of a whole clip."""
        return self.encoder()(batches)
