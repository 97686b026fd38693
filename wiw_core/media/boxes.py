"""A rectangle within a picture."""

import math
from typing import NamedTuple

from torch import Tensor

from ..grid import Size
from ..images import ROUNDED_ASPECT, size_of


class Box(NamedTuple):
    """In pixels of a picture whose size is `whole`. `right` and `bottom` are just outside it."""

    left: int
    top: int
    right: int
    bottom: int
    whole: Size

    @classmethod
    def all_of(cls, size: Size) -> "Box":
        return cls(0, 0, *size, size)

    @property
    def size(self) -> Size:
        return self.right - self.left, self.bottom - self.top

    @property
    def rows(self) -> slice:
        return slice(self.top, self.bottom)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.right)

    def is_cut_from(self, size: Size) -> bool:
        """Whether a picture of `size`, at any resolution, shows the whole and not just this part of it."""
        from_whole, from_part = (abs(math.log(size[0] * y / (size[1] * x))) for x, y in (self.whole, self.size))
        if self.size == self.whole or size == self.size:
            return False
        if size[0] == size[1]:  # some networks squeeze every picture into a square
            return from_part > math.log(ROUNDED_ASPECT)
        return from_whole < max(2 * from_part, math.log(ROUNDED_ASPECT))

    def cut(self, maps: Tensor) -> Tensor:
        """A view of this part of maps [n, h, w, ...] that show the whole. Other maps are returned as they are."""
        if not self.is_cut_from(size_of(maps)):
            return maps
        box = self.within(size_of(maps))
        return maps[:, box.rows, box.columns]

    def within(self, size: Size) -> "Box":
        """The same part of the picture, when the whole is resized to `size`."""
        x, y = size[0] / self.whole[0], size[1] / self.whole[1]
        left, top = min(round(self.left * x), size[0] - 1), min(round(self.top * y), size[1] - 1)
        return Box(left, top, max(round(self.right * x), left + 1), max(round(self.bottom * y), top + 1), size)
