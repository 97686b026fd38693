"""SMPTE timecode, as a count of frames."""

import re
from fractions import Fraction
from typing import NamedTuple


class Timecode(NamedTuple):
    frame: int  # since midnight
    rate: int  # frames to each second of the label, such as 30 for 29.97
    drops: bool = False  # labels are skipped in nine minutes of ten, to keep up with a clock

    @classmethod
    def parse(cls, text: str, frame_rate: Fraction) -> "Timecode | None":
        if not (found := re.fullmatch(r"(\d\d?):(\d\d):(\d\d)([:;.])(\d{2,3})", text.strip())):
            return None
        hours, minutes, seconds, frames = map(int, found.group(1, 2, 3, 5))
        rate, minutes = max(1, round(frame_rate)), 60 * hours + minutes
        start = cls((60 * minutes + seconds) * rate + frames, rate, found[4] != ":" and rate % 30 == 0)
        return start.later(-start._skipped * (minutes - minutes // 10))

    @property
    def _skipped(self) -> int:
        return self.rate // 15 * self.drops

    def later(self, frames: int) -> "Timecode":
        return self._replace(frame=self.frame + frames)

    @property
    def fields(self) -> tuple[int, int, int, int]:
        """Hours, minutes, seconds and frames."""
        minute = 60 * self.rate - self._skipped
        tens, rest = divmod(self.frame, 10 * minute + self._skipped)
        label = self.frame + self._skipped * (9 * tens + max(0, rest - self._skipped) // minute)
        seconds, frames = divmod(label, self.rate)
        return seconds // 3600 % 24, seconds // 60 % 60, seconds % 60, frames

    def __str__(self) -> str:
        hours, minutes, seconds, frames = self.fields
        return f"{hours:02}:{minutes:02}:{seconds:02}{';' if self.drops else ':'}{frames:02}"
