"""Save a result in a format for editing or compositing, with its passes."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..camera.formats.export import save_camera
from ..files import atomic_write
from ..media.colour import LINEAR
from ..media.delivery import Carried, delivered, unmoved, video_tags
from ..media.exr import HALF_MAX
from ..media.footage import Footage
from ..media.frame_writer import write_exr, write_png, write_wavs
from ..media.playback import Playback
from ..media.video_writer import H264, LOSSLESS, PRORES_422, PRORES_4444, write_video
from ..progress import SILENT, Progress
from ..scene.bars import lens_with_bars
from ..scene.shot import Shot
from .passes import Passes, carried, layers, render_passes

PRORES, PNG_FRAMES, EXR_FRAMES = "ProRes", "PNG frames", "EXR frames"
VIDEO_FORMATS = {"ProRes 422 HQ": PRORES_422, "ProRes 4444": PRORES_4444, "lossless video": LOSSLESS, "H.264": H264}
FORMATS = (PRORES, *list(VIDEO_FORMATS)[:-1], PNG_FRAMES, EXR_FRAMES, "H.264")
NO_PASSES, AS_LAYERS, AS_SEQUENCES = PASS_FORMS = ("none", "EXR layers", "EXR sequences")


@dataclass(frozen=True, eq=False)
class Result:
    """A clip that is rendered each time it is written, so that no format holds another's losses."""

    render: Callable[[], Iterable[Tensor]]  # gives sRGB batches [n, H, W, 3]
    frames: int
    playback: Playback
    shot: Shot | None = None  # None for footage that has not been through one
    whole_clip: bool = True  # the shot's holes were filled from other frames
    device: torch.device | None = None

    @classmethod
    def of_footage(cls, footage: Footage) -> "Result":
        count = len(footage.frames)
        return cls(lambda: (footage.frames[n : n + 1] for n in range(count)), count, footage.playback)

    @property
    def has_alpha(self) -> bool:
        return self.playback.original is not None and self.playback.original.shape[3] == 4

    def carried(self, keeps_alpha: bool, passes: Iterable[Passes] | None = None) -> Iterator[Carried] | None:
        """What each frame takes from the source's file. It is None if sRGB holds all that a format can keep."""
        colour, shot = self.playback.colour, self.shot
        if self.playback.original is None or not (colour.is_mapped or keeps_alpha):
            return None
        if shot is None:
            return unmoved(self.playback)
        return (carried(shot, each) for each in passes or render_passes(shot, False, self.device))


def _numbered(stem: Path, playback: Playback, number: int, suffix: str) -> Path:
    return stem.with_name(f"{stem.name}.{playback.first_number + number:04}{suffix}")


class _PassWriter:
    """Writes each frame's passes as the picture's writer asks for them, so that they are rendered once."""

    def __init__(self, result: Result, shot: Shot, stem: Path, form: str, picture_is_exr: bool) -> None:
        self.result, self.shot, self.stem, self.form = result, shot, stem, form
        self.in_picture = picture_is_exr and form == AS_LAYERS
        self.channels: dict[str, Tensor] = {}  # of the newest frame, if they go into the picture's file
        self.attributes: dict[str, int] = {}

    def __iter__(self) -> Iterator[Passes]:
        playback = self.result.playback
        for number, passes in enumerate(render_passes(self.shot, self.result.whole_clip, self.result.device)):
            files = layers(self.shot, passes)
            self.attributes = {"sourceFrame": self.shot.scene.playback.first_number + passes.source_frame}
            if self.form == AS_LAYERS:
                files = {"passes": {f"{name}.{c}": plane for name, each in files.items() for c, plane in each.items()}}
            if self.in_picture:
                self.channels = files.pop("passes")
            for name, channels in files.items():
                file = _numbered(self.stem.with_name(f"{self.stem.name}_{name}"), playback, number, ".exr")
                write_exr(file, channels, playback, number, **self.attributes)
            yield passes


def _write(result: Result, stem: Path, kind: str, writer: _PassWriter | None, progress: Progress) -> None:
    playback, video = result.playback, VIDEO_FORMATS.get(kind)
    batches = progress.track_frames(result.render(), result.frames)
    passes = None
    if writer:  # each frame of the picture first draws its passes, whether or not it carries anything from them
        drawn, passes = itertools.tee(writer)
        batches = (image[None] for image, _ in zip(itertools.chain.from_iterable(batches), drawn))
    extras = result.carried(video is None or video.keeps_alpha, passes)
    del passes  # or `tee` would keep every frame for a reader that never comes
    if video:
        write_video(Path(f"{stem}{video.suffix}"), batches, playback, kind=video, carried=extras)
        return
    tags = video_tags(playback.colour)
    if kind == EXR_FRAMES and not tags.is_mapped:
        tags = tags._replace(transfer=LINEAR)
    for number, image in enumerate(delivered(batches, playback, tags, extras, keeps_alpha=True)):
        if kind == PNG_FRAMES:
            write_png(_numbered(stem, playback, number, ".png"), image, tags)
            continue
        channels = dict(zip("RGBA", image.clamp(max=HALF_MAX).half().unbind(-1)))
        more, attributes = (writer.channels, writer.attributes) if writer else ({}, {})
        write_exr(_numbered(stem, playback, number, ".exr"), channels | more, playback, number, **attributes)
    write_wavs(stem, playback, result.frames)


@torch.inference_mode()
def save_result(
    result: Result, folder: Path, name: str, kind: str = PRORES, passes: str = NO_PASSES, progress: Progress = SILENT
) -> list[Path]:
    """Write a new `folder`, which appears whole or not at all, and return its files. Each starts with `name`."""
    if kind not in FORMATS or passes not in PASS_FORMS:
        raise ValueError(f"The formats are {', '.join(FORMATS)}, and the passes {', '.join(PASS_FORMS)}.")
    if passes != NO_PASSES and result.shot is None:
        raise ValueError("Passes need the shot's geometry. Connect the video straight from Draft or Finish.")
    if kind == PRORES:
        kind = "ProRes 4444" if result.has_alpha else "ProRes 422 HQ"
    with atomic_write(folder) as partial:
        partial.mkdir()
        stem, writer = partial / name, None
        if result.shot and passes != NO_PASSES:
            writer = _PassWriter(result, result.shot, stem, passes, kind == EXR_FRAMES)
            camera, playback = lens_with_bars(result.shot.camera, result.shot.scene), result.playback
            timing = float(playback.frame_rate), playback.first_number
            save_camera(camera, partial / f"{name}_camera", "chan", *timing, origin=result.shot.scene.origin)
        _write(result, stem, kind, writer, progress)
    return sorted(folder.iterdir())
