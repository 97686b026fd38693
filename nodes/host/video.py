"""Between the host's VIDEO and our frames, without its whole-clip float tensors."""

import functools
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from comfy_api.latest import InputImpl, Types
from torch import Tensor

from ...wiw_core.files import atomic_write
from ...wiw_core.images import size_of
from ...wiw_core.limits import require_within_limits
from ...wiw_core.media.colour import ColourTags
from ...wiw_core.media.footage import Footage
from ...wiw_core.media.playback import Audio, Playback, exact_rate
from ...wiw_core.media.video_reader import read_video
from ...wiw_core.media.video_writer import write_video
from ...wiw_core.render.save import Result
from .runtime import Progress

PLAIN_FILE = ("__file", "__start_time", "__duration")  # the ends of the names of all that a trimmed file holds
SAVE_SHOT = "WiWSaveShot"


def _is_plain_file(video: Any) -> bool:
    """Newer hosts keep a crop or a resize as a note beside the file, which only their own decoding applies."""
    return isinstance(video, InputImpl.VideoFromFile) and not any(
        value for name, value in vars(video).items() if not name.endswith(PLAIN_FILE)
    )


class _Video(InputImpl.VideoFromFile):
    """To other nodes it is an H.264 file, which is encoded when the first of them reads it."""

    def __init__(self, result: Result) -> None:
        super().__init__(io.BytesIO())
        del self._VideoFromFile__file
        self.result = result

    @functools.cached_property
    def _VideoFromFile__file(self) -> io.BytesIO:  # the host's own name for it
        result, buffer = self.result, io.BytesIO()
        batches = Progress().track_frames(result.render(), result.frames)
        write_video(buffer, batches, result.playback, carried=result.carried(keeps_alpha=False))
        return buffer

    def save_to(self, path: Any, *args: Any, **options: Any) -> None:
        """Save Video writes straight to the final name, so a kill or a full disk would leave half a file there."""
        if not isinstance(path, (str, Path)):
            return super().save_to(path, *args, **options)
        with atomic_write(Path(path), keep_suffix=True) as partial:
            super().save_to(str(partial), *args, **options)


class _Frames(_Video):
    """Numbered frames. Our nodes read them as they are, after the host's Trim Video too."""

    def __init__(self, read: Callable[[int, int], Footage], first: int, count: int) -> None:
        self.read, self.first, self.footage = read, first, read(first, count)
        super().__init__(Result.of_footage(self.footage))

    def get_dimensions(self) -> tuple[int, int]:
        return self.footage.size

    def get_duration(self) -> float:
        return self.footage.playback.start(self.result.frames)

    def as_trimmed(self, start_time: float = 0, duration: float = 0, strict_duration: bool = True) -> Any:
        rate, frames = self.footage.playback.frame_rate, self.result.frames
        first = round(start_time * rate) if start_time >= 0 else max(0, frames + round(start_time * rate))
        count = max(1, round(duration * rate)) if duration else frames - first
        if first >= frames or (strict_duration and first + count > frames):
            return None
        return _Frames(self.read, self.first + first, min(count, frames - first))


def to_footage(video: Any, max_frames: int = 0) -> Footage:
    """With `max_frames`, a file is read no further than that."""
    if isinstance(video, _Frames):
        return video.footage
    if isinstance(video, _Video) or _is_plain_file(video):
        start, duration = video.get_active_trim_window()
        return read_video(video.get_stream_source(), start, duration, Progress(), max_frames)
    if isinstance(video, Tensor):
        video = InputImpl.VideoFromComponents(Types.VideoComponents(images=video, frame_rate=Playback.frame_rate))
    parts = video.get_components()
    require_within_limits("The video", len(parts.images), size_of(parts.images))
    audio = Audio(parts.audio["waveform"][0].cpu(), parts.audio["sample_rate"]) if parts.audio else None
    playback = Playback(exact_rate(parts.frame_rate), audio, colour=ColourTags(deep=video.get_bit_depth() > 8))
    return Footage(parts.images[..., :3].expand(-1, -1, -1, 3), playback)


def to_result(video: Any) -> Result:
    return video.result if isinstance(video, _Video) else Result.of_footage(to_footage(video))


def frames_video(read: Callable[[int, int], Footage], first: int, count: int) -> Any:
    """`read` gives that many frames, after skipping the first so many."""
    return _Frames(read, first, count)


def to_video(result: Result, hidden: Any = None) -> Any:
    """Encode now, so that progress and errors show on the node that `hidden` is of, unless only Save Shot reads it."""
    video = _Video(result)
    nodes = (hidden.prompt or {}).values() if hidden else ()
    readers = {node["class_type"] for node in nodes if [hidden.unique_id, 0] in node["inputs"].values()}
    if readers != {SAVE_SHOT}:
        video.get_stream_source()
    return video
