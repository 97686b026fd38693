"""Which earlier latents a chunk sees, and where each is stored."""

from dataclasses import dataclass

from ..grid import CHUNK


@dataclass(frozen=True)
class Window:
    """Counted in latents. `size` includes the sink and the chunk being generated."""

    size: int = 18  # this and the sink are the authors' settings
    sink: int = 6  # the first latents of a run, which every later chunk sees
    chunk: int = CHUNK

    def __post_init__(self) -> None:
        if self.sink < 0 or self.size < self.sink + self.chunk:
            raise ValueError(
                f"A window of {self.size} latents cannot hold a sink of {self.sink} and {self.chunk} more."
            )

    def held(self, start: int) -> int:
        """How many latents the chunk at `start` sees before it. They fill the first slots."""
        return min(start, self.size - self.chunk)

    def sees(self, start: int) -> list[int]:
        """Which latents those are."""
        sink = min(start, self.sink)
        return [*range(sink), *range(start - self.held(start) + sink, start)]

    def slots(self, start: int) -> list[tuple[int, int]]:
        """(latent within the chunk at `start`, its slot) for those that later chunks see.

        The order of keys has no effect, so the recent latents go round a ring and nothing is ever shifted.
        """
        recent = self.size - self.chunk - self.sink
        return [
            (latent - start, latent if latent < self.sink else self.sink + (latent - self.sink) % recent)
            for latent in range(start, start + self.chunk)
            if latent < self.sink or latent >= start + self.chunk - recent
        ]
