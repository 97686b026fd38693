"""Find clips in a data set's own layout, and bring them to one size and length."""

import csv
import itertools
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from tools.headless.batch import named_like
from wiw_core.camera.formats.numbering import natural_order
from wiw_core.depth.pictures import VIDEO_SUFFIXES
from wiw_core.files import atomic_write
from wiw_core.images import resize, size_of, within_area
from wiw_core.media.playback import Playback
from wiw_core.media.video_reader import read_video
from wiw_core.media.video_writer import write_video

from .protocol import PIXELS

DAVIS_RATE = Fraction(24)
TRUE_VIDEO, CAMERAS = "video_right.mp4", "cameras.json"


class Clip(NamedTuple):
    name: str
    source: Path  # a video, or a folder of JPEG frames
    caption: str = ""
    depth: Path | None = None
    pair: Path | None = None  # the folder with its true second view and both cameras


def _captions(folder: Path) -> dict[str, str]:
    captions: dict[str, str] = {}
    for table in sorted((*folder.glob("*.csv"), *folder.glob("data/train/*.csv"))):
        with table.open(encoding="utf-8-sig", newline="") as file:
            try:
                separator = max(",;\t", key=(header := file.readline()).count)
                columns = [name.strip(' "\r\n').lower() for name in header.split(separator)]
                if not {"video", "caption"} <= set(columns):
                    raise csv.Error("its first line must name the columns video and caption")
                rows = csv.DictReader(file, columns, delimiter=separator, skipinitialspace=True)
                captions |= {row["video"]: row["caption"] or "" for row in rows}
            except (csv.Error, UnicodeDecodeError) as error:
                raise ValueError(f"{table.name} is not OpenVid-1M's table of captions: {error}.") from error
    return captions


def find_clips(folder: Path) -> list[Clip]:
    """By name. `depth/` may have an entry named like each clip, which then takes the place of Depth Anything 3."""
    if pairs := [each for each in (folder, *sorted(folder.iterdir())) if (each / TRUE_VIDEO).is_file()]:
        return [Clip(each.name, each / "video.mp4", "", next(each.glob("depth*"), None), each) for each in pairs]
    places = (folder / "JPEGImages" / size for size in ("480p", "Full-Resolution"))
    if frames := next((place for place in places if place.is_dir()), None):
        clips = [Clip(each.name, each) for each in sorted(frames.iterdir()) if next(each.glob("*.jpg"), None)]
    else:
        files = sorted((*folder.glob("*"), *folder.glob("video/*")))
        captions = _captions(folder)
        videos = (file for file in files if file.suffix.lower() in VIDEO_SUFFIXES and file.name[0] != ".")
        clips = [Clip(file.stem, file, captions.get(file.name, "")) for file in videos]
    if not clips:
        raise ValueError(f"{folder} has no JPEGImages/480p as DAVIS does, no videos as OpenVid-1M does, and no pairs.")
    if len({clip.name.casefold() for clip in clips}) < len(clips):
        raise ValueError(f"Two clips in {folder} have the same name.")
    depths = folder / "depth"
    return [clip._replace(depth=named_like(clip.source, depths)) for clip in clips] if depths.is_dir() else clips


def prepared(clip: Clip, frames: int, target: Path) -> Path:
    """The clip's start at no more than the model's area. A pair is used as it is, since its cameras are for that."""
    if clip.pair or target.exists():
        return clip.source if clip.pair else target
    if clip.source.is_dir():
        files = sorted(
            (file for file in clip.source.glob("*.jpg") if file.name[0] != "."), key=lambda f: natural_order(f.name)
        )
        images = (torch.from_numpy(np.array(Image.open(file).convert("RGB")))[None] for file in files[:frames])
        playback = Playback(DAVIS_RATE)
    else:
        footage = read_video(clip.source, max_frames=frames)
        images = (footage.frames[number] for number in torch.arange(len(footage.frames)).split(1))
        playback = Playback(footage.playback.frame_rate, colour=footage.playback.colour._replace(deep=False))
    first = next(images)
    width, height = (max(2, side // 2 * 2) for side in within_area(size_of(first), 1.05 * PIXELS))
    with atomic_write(target) as partial:
        write_video(
            partial, (resize(image, (width, height)) for image in itertools.chain([first], images)), playback, crf=8
        )
    return target
