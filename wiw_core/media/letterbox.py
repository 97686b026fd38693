"""Find the black bars round a clip's picture, and put them back round frames made from it."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
import torch
from torch import Tensor

from ..images import as_bytes, as_float
from .boxes import Box

if TYPE_CHECKING:
    from .footage import FileFrames

PROBED_FRAMES, PROBED_COLUMNS = 9, 160
# Levels are of 255. A bar is not always black: video read at the wrong range has it at 16, and a worn print higher.
MAX_BAR_LEVEL = 32
NOISE = 8  # a pixel is lit if, with its neighbours along the line, it is ever this much brighter than the bar
MAX_LIT_IN_BAR = 0.02  # the fraction of each of a bar's lines
MAX_LIT_BY_CAPTIONS = 0.15  # the fraction of a whole bar that a logo or subtitles may take
# A bar ends in a straight edge, where this fraction of a line is lit at once. The dark parts of a scene do not.
MIN_LIT_AT_EDGE = 0.5
SOFT_EDGE, SOFT_LEVEL = 6, 0.7  # lines over which an edge may ring or fade, and the brightness at which it has faded in
MIN_OFF_CENTRE_PICTURE = 0.5  # between unequal bars, a smaller picture is more likely a lit part of a dark scene
MIN_BAR, MIN_PICTURE = 2, 0.25  # in lines, and as a fraction of the frame's side


@dataclass(frozen=True, eq=False)
class Letterbox:
    picture: Box
    blanked: Box  # the picture with its soft edge, which would keep a trace of the source's own view
    level: float  # of the bars, in 0..1
    source: "Tensor | FileFrames"  # the frames with their bars
    shown: tuple[int, ...] | None = None  # the source frame for each delivered frame, if time was changed

    def retimed(self, times: Tensor) -> "Letterbox":
        return dataclasses.replace(self, shown=tuple((times + 0.5).long().tolist()))

    @staticmethod
    def are_in(image: Tensor) -> bool:
        """Whether a picture [H, W, 3] that was made from the clip still has bars."""
        return find_letterbox(image[None]) is not None

    def put_back(self, image: Tensor, number: int) -> Tensor:
        """Delivered frame `number` [h, w, 3] inside the source's own bars, with any subtitles that they carry."""
        frame = min(number if self.shown is None else self.shown[number], len(self.source) - 1)
        canvas = as_float(self.source[frame].cpu().clone())
        canvas[self.blanked.rows, self.blanked.columns] = self.level
        canvas[self.picture.rows, self.picture.columns] = as_float(image)
        return canvas


def _lines(frame: np.ndarray) -> list[np.ndarray]:
    """The brightness along each row and along each column, averaged over short runs to remove noise."""
    height, width = frame.shape[:2]
    rows = cv2.resize(frame, (min(PROBED_COLUMNS, max(1, width // 4)), height), interpolation=cv2.INTER_AREA)
    columns = cv2.resize(frame, (width, min(PROBED_COLUMNS, max(1, height // 4))), interpolation=cv2.INTER_AREA)
    return [rows.max(-1), columns.max(-1).T]


def _bar_level(lines: np.ndarray) -> float | None:
    """The level of the two outermost of `lines` [n, along], if both are dark and even."""
    outer = lines[[0, -1]].astype(np.float32)
    level = float(np.median(outer))
    return level if level <= MAX_BAR_LEVEL and (outer > level + NOISE).mean() < MAX_LIT_BY_CAPTIONS else None


def _is_edge(line: int, lit: np.ndarray, brightness: np.ndarray) -> bool:
    """Whether the picture begins all at once within a few lines of `line`, unlike a vignette or a dark corner."""
    before, after, later = brightness.take(line - 1 + (SOFT_EDGE + 1) * np.arange(3), mode="clip")
    return bool(lit[line : line + SOFT_EDGE + 1].max() >= MIN_LIT_AT_EDGE and after - before > 2 * (later - after))


def _bars(lines: np.ndarray, level: float) -> list[tuple[int, int]]:
    """For each end of `lines` [n, along]: the length of its bar, without and with its soft edge. Empty with no bars."""
    lit = (lines > level + NOISE + 2 * lines[[0, -1]].std().clip(max=NOISE)).mean(1)
    ends = [(lit, lines.mean(1) - level), (lit[::-1], lines.mean(1)[::-1] - level)]
    runs = [int(np.argmax(each > MAX_LIT_IN_BAR)) for each, _ in ends]
    sharp = [run if run >= MIN_BAR and _is_edge(run, *end) else 0 for run, end in zip(runs, ends)]
    if not (longest := max(sharp)):
        return []
    bars = []
    for run, (each, brightness) in zip(sharp, ends):
        # Bars come in equal pairs, so one that meets dark scenery or holds a caption takes the length of the other.
        inside = each[: max(1, longest - SOFT_EDGE)]
        if longest - run > SOFT_EDGE or not run:
            is_bar = inside.mean() < MAX_LIT_BY_CAPTIONS and inside[-1] <= MAX_LIT_IN_BAR
            run = longest if is_bar else run
        if not run:
            return []
        fade = brightness[run : run + SOFT_EDGE + 1]
        soft = int(np.argmax(fade >= SOFT_LEVEL * fade[-1])) if _is_edge(run, each, brightness) else 0
        bars.append((run, run + soft))
    least = MIN_PICTURE if abs(bars[0][0] - bars[1][0]) <= SOFT_EDGE else MIN_OFF_CENTRE_PICTURE
    return bars if len(lines) - bars[0][1] - bars[1][1] >= least * len(lines) else []


def find_letterbox(frames: "Tensor | FileFrames") -> Letterbox | None:
    """The bars above and below the picture of frames [T, H, W, 3], beside it, or both."""
    brightest: list[np.ndarray] = []
    for number in torch.linspace(0, len(frames) - 1, PROBED_FRAMES).long().unique().tolist():
        lines = _lines(as_bytes(frames[number].cpu()).contiguous().numpy())
        brightest = list(map(np.maximum, brightest or lines, lines))
        if all(_bar_level(each) is None for each in brightest):
            return None
    size = (frames.shape[2], frames.shape[1])
    found, level = [[(0, 0)] * 2, [(0, 0)] * 2], None
    for axis in (0, 1, 0):  # with bars on all four sides, each pair is clearer once the other is left out
        (_, start), (_, end) = found[1 - axis]
        scale = brightest[axis].shape[1] / size[axis]
        inside = brightest[axis][:, round(start * scale) : round((size[axis] - end) * scale)]
        if inside.size and (own := _bar_level(inside)) is not None and (bars := _bars(inside, own)):
            found[axis], level = bars, float(np.median(lines[axis][[0, -1]]))
    if level is None:
        return None
    (top, bottom), (left, right) = found
    blanked, picture = (Box(left[n], top[n], size[0] - right[n], size[1] - bottom[n], size) for n in (0, 1))
    return Letterbox(picture, blanked, level / 255, frames)
