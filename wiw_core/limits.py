"""The largest input that is accepted."""

from .grid import Size

MAX_FRAMES = 4093  # the frames in 1024 latents, which is as many time positions as the model has
MAX_PIXELS = 8192 * 4320


def require_within_limits(name: str, frames: int, size: Size) -> None:
    if frames > MAX_FRAMES:
        raise ValueError(f"{name} has more than {MAX_FRAMES} frames, the longest shot that the model takes. Trim it.")
    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"{name} is {size[0]}x{size[1]}, which is more pixels than 8K. Scale it down.")
