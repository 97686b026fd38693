"""How video frames and pixels map to the model's latents and tokens."""

from collections.abc import Callable, Iterable

from torch import Tensor

CHUNK = 4  # latents generated together
FRAMES_PER_LATENT = 4  # except latent 0, which is frame 0 alone
LATENT_PIXELS = 8
TOKEN_PIXELS = 16
LATENT_CHANNELS = 16
CONDITION_CHANNELS = 20  # of the image condition: four of mask, then a latent
WORKING_PIXELS = 832 * 464  # the area at which the authors run the model
STEPS = 4  # denoising steps a chunk

Size = tuple[int, int]  # width, height

# Frames [n, H, W, 3] in 0..1, piece by piece → normalised latents [16, G, h, w] of them all as one causal clip.
Encoder = Callable[[Iterable[Tensor]], Tensor]


def latent_count(frames: int) -> int:
    """The fewest latents, in whole chunks, that decode to at least `frames` frames."""
    return -(-(frames + FRAMES_PER_LATENT - 1) // (CHUNK * FRAMES_PER_LATENT)) * CHUNK


def frame_count(latents: int) -> int:
    return max(0, FRAMES_PER_LATENT * (latents - 1) + 1)


def frames_of(latent: int, count: int = 1) -> range:
    """The frames that `count` latents cover, from `latent` on."""
    return range(frame_count(latent), frame_count(latent + count))


def latent_of(frame: int) -> int:
    return -(-frame // FRAMES_PER_LATENT)


def latent_shape(latents: int, size: Size) -> tuple[int, int, int, int]:
    return LATENT_CHANNELS, latents, size[1] // LATENT_PIXELS, size[0] // LATENT_PIXELS
