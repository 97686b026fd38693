"""Report how far a long job is, and let it be cancelled."""

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:  # downloads report progress too, and need no torch
    from torch import Tensor

Item = TypeVar("Item")


class Progress:
    """This one reports nothing and never cancels. A subclass overrides what it needs, and cancels by raising."""

    def check(self) -> None:
        """A point at which the job may be cancelled."""

    def start(self, total: int) -> None:
        """Begin a stage of `total` units of work."""

    def advance(self, amount: float = 1) -> None:
        """That many more units are done. The job may be cancelled here too."""
        self.check()

    def preview(self, latent: "Tensor") -> None:
        """The newest estimate [16, h, w] of the latent being generated."""

    def say(self, message: str) -> None:
        """Something that the user should know."""

    def track(self, items: Collection[Item]) -> Iterator[Item]:
        """A stage in which each of `items` is one unit."""
        self.start(len(items))
        for item in items:
            yield item
            self.advance()

    def track_frames(self, batches: Iterable["Tensor"], total: int) -> Iterator["Tensor"]:
        """A stage in which each frame of each batch is one unit."""
        self.start(total)
        for batch in batches:
            yield batch
            self.advance(len(batch))


SILENT = Progress()
