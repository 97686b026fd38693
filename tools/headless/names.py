"""The formats that the command writes, and the names of its files. It is used before anything is installed."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple


class Format(NamedTuple):
    choice: str  # what Save Shot calls it
    suffix: str


H264 = Format("H.264", ".mp4")
FORMATS = {  # by the word for --format; the first with a suffix is the one that the suffix stands for
    "h264": H264,
    "prores": Format("ProRes", ".mov"),
    "prores422": Format("ProRes 422 HQ", ".mov"),
    "prores4444": Format("ProRes 4444", ".mov"),
    "lossless": Format("lossless video", ".mkv"),
    "png": Format("PNG frames", ".png"),
    "exr": Format("EXR frames", ".exr"),
}
BY_CHOICE = {each.choice: each for each in FORMATS.values()}
BY_SUFFIX = {each.suffix: each for each in reversed(FORMATS.values())}
NUMBERED = (".png", ".exr")
OUT_FORMS = "shot.mp4, shot.mov, shot.mkv, shot.####.exr or shot.####.png"

NO_PASSES = "none"
PASSES = {"layers": "EXR layers", "sequences": "EXR sequences"}
PASS_TAGS = {NO_PASSES: (), PASSES["layers"]: ("passes",), PASSES["sequences"]: ("matte", "depth", "stmap")}
CAMERA_TAG, CAMERA_SUFFIX = "camera", ".chan"  # saved with either kind of passes

# The last run of # or printf field in a name, with the punctuation before it.
_PATTERN = re.compile(r"(?P<head>.*)(?:(?<!#)(?P<hashes>#+)|%(?P<width>[0-9]{0,2})d)(?P<ending>[^#]*)", re.DOTALL)


@dataclass(frozen=True)
class Name:
    """One file, or with `digits` a sequence: the stem, the separator, a frame number and the ending."""

    folder: Path
    stem: str
    ending: str
    digits: int = 0
    separator: str = "."

    @staticmethod
    def parse(path: Path) -> "Name":
        if path.suffix.lower() not in NUMBERED or not (parts := _PATTERN.fullmatch(path.name)):
            return Name(path.parent, path.stem, path.suffix)
        stem = parts["head"].rstrip("._- ")
        digits = len(parts["hashes"] or "") or max(1, int(parts["width"] or 0))
        return Name(path.parent, stem, parts["ending"], digits, parts["head"][len(stem) :])

    @property
    def suffix(self) -> str:
        return self.ending[self.ending.rfind(".") :].lower()

    @property
    def path(self) -> Path:
        """The file, or the sequence's pattern."""
        return self._with(self.separator + "#" * self.digits if self.digits else "")

    def _with(self, middle: str) -> Path:
        return self.folder / f"{self.stem}{middle}{self.ending}"

    def frame(self, number: int) -> Path:
        return self._with(f"{self.separator}{number:0{self.digits}d}")

    def tagged(self, tag: str) -> "Name":
        """With `tag` after the stem, as in shot_draft.mov."""
        if not tag:
            return self
        return replace(self, stem=f"{self.stem}_{tag}" if self.stem else tag, separator=self.separator or ".")

    def as_file(self, ending: str) -> "Name":
        """Beside frames that are named by their numbers alone, it takes the folder's name."""
        return Name(self.folder, self.stem or self.folder.resolve().name, ending)

    def as_frames(self, suffix: str) -> "Name":
        """Numbered as this is, or with four digits."""
        return replace(self, ending=suffix, digits=self.digits or 4)

    def with_suffix(self, suffix: str) -> "Name":
        if suffix == self.suffix:
            return self
        return self.as_frames(suffix) if suffix in NUMBERED else self.as_file(suffix)

    def existing(self) -> list[Path]:
        """The files of this name that are there now. The file system decides whether capitals matter."""
        paths = {self.path}
        if self.digits:
            shape = re.compile(f"{re.escape(self.stem + self.separator)}(-?[0-9]+){re.escape(self.ending)}", re.I)
            found = (shape.fullmatch(each.name) for each in self.folder.glob("*"))
            paths = {self.frame(int(parts[1])) for parts in found if parts}
        return sorted(path for path in paths if path.exists())

    def unused(self, is_used: Callable[["Name"], object] = existing) -> "Name":
        """This name, or the first with a number after its stem that is free."""
        names = itertools.chain([self], (self.tagged(str(number)) for number in itertools.count(2)))
        return next(name for name in names if not is_used(name))
