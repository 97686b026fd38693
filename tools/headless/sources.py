"""The files behind an option: one file, a folder, or a pattern of frames. It is used before anything is installed."""

import re
from pathlib import Path

from wiw_core.media.sequence import FRAME_SUFFIXES, find_sequence, is_pattern


def frames_of(source: Path) -> list[Path]:
    try:
        return find_sequence(source, FRAME_SUFFIXES).files
    except ValueError as error:
        raise ValueError(f"{source.name} cannot be read as frames: {error}") from error


def files_of(source: Path) -> list[Path]:
    if is_pattern(source):
        return frames_of(source)
    return sorted(each for each in source.rglob("*") if each.is_file()) if source.is_dir() else [source]


def is_frames(clip: Path) -> bool:
    return clip.is_dir() or is_pattern(clip)


def is_picture(file: Path) -> bool:
    return file.suffix.lower() in FRAME_SUFFIXES and not file.name.startswith(".") and file.is_file()


def stem_of(source: Path) -> str:
    """What results are named after: shot, for shot.mov, for shot.####.exr and for the folder shot."""
    if is_pattern(source):
        return re.sub(r"[._\- ]*(#+|%\d*d)", "", source.stem) or source.parent.name
    return source.name if source.is_dir() else source.stem
