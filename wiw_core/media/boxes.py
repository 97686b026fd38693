"""A rectangle within a picture."""

from typing import NamedTuple

from ..grid import Size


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

    def part(self, inner: "Box") -> "Box":
        """Where `inner`, a box in the picture that this one cuts out, lies in the whole."""
        left, top = self.left + inner.left, self.top + inner.top
        return Box(left, top, left + inner.size[0], top + inner.size[1], self.whole)

    def within(self, size: Size) -> "Box":
        """The same part of the picture, when the whole is resized to `size`."""
        x, y = size[0] / self.whole[0], size[1] / self.whole[1]
        left, top = min(round(self.left * x), size[0] - 1), min(round(self.top * y), size[1] - 1)
        return Box(left, top, max(round(self.right * x), left + 1), max(round(self.bottom * y), top + 1), size)
