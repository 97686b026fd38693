"""Between the host's VIDEO and our frames, without its whole-clip float tensors."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from comfy_api.latest import InputImpl, Types
from torch import Tensor

from ...wiw_core.images import size_of
from ...wiw_core.limits import require_within_limits
from ...wiw_core.media.playback import Audio, ColourTags, Playback, exact_rate
from ...wiw_core.media.video_reader import Footage, read_video
from ...wiw_core.media.video_writer import write_video
from .runtime import Progress

PLAIN_FILE = ("__file", "__start_time", "__duration")  # the ends of the names of all that a trimmed file holds


def _is_plain_file(video: Any) -> bool:
    """Newer hosts keep a crop or a resize as a note beside the file, which only their own decoding applies."""
    return isinstance(video, InputImpl.VideoFromFile) and not any(
        value for name, value in vars(video).items() if not name.endswith(PLAIN_FILE)
    )


class _Video(InputImpl.VideoFromFile):
    def save_to(self, path: Any, *args: Any, **options: Any) -> None:
        """Save Video writes straight to the final name, so a full disk would leave half a file there."""
        try:
            super().save_to(path, *args, **options)
        except BaseException:
            if isinstance(path, (str, Path)):
                Path(path).unlink(missing_ok=True)
            raise


def to_footage(video: Any, max_frames: int = 0) -> Footage:
    """With `max_frames`, a file is read no further than that."""
    if _is_plain_file(video):
        start, duration = video.get_active_trim_window()
        return read_video(video.get_stream_source(), start, duration, Progress(), max_frames)
    if isinstance(video, Tensor):
        video = InputImpl.VideoFromComponents(Types.VideoComponents(images=video, frame_rate=Playback.frame_rate))
    parts = video.get_components()
    require_within_limits("The video", len(parts.images), size_of(parts.images))
    audio = Audio(parts.audio["waveform"][0].cpu(), parts.audio["sample_rate"]) if parts.audio else None
    playback = Playback(exact_rate(parts.frame_rate), audio, colour=ColourTags(deep=video.get_bit_depth() > 8))
    return Footage(parts.images[..., :3].expand(-1, -1, -1, 3), playback)


def to_video(batches: Iterable[Tensor], frames: int, playback: Playback) -> Any:
    """Encode as the frames arrive. The result is held compressed, and Save Video copies it without encoding again."""
    buffer = io.BytesIO()
    write_video(buffer, Progress().track_frames(batches, frames), playback)
    return _Video(buffer)
