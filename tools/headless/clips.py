"""What a folder given as --video holds: many clips, or the frames of one."""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from wiw_core.media.decoder import decode

from .batch import PER_CLIP, named_like, prompt_file
from .options import USUAL_SUFFIXES, names_a_file
from .sources import is_picture, stem_of

PROXY_SUFFIXES = (".lrv", ".lrf")  # small copies that GoPro and DJI cameras write beside each clip
STILL = "a still picture"
MAX_STILLS_NAMED = 10  # more than these are probably the frames of a sequence
TEXT_CODECS = ("ansi", "bintext", "xbin", "idf")  # with these, FFmpeg plays a text file as a scrolling terminal


def _why_not_a_clip(file: Path) -> str:
    """Empty for a clip. One with a usual suffix is not tried, so that if it is broken it fails and is not skipped."""
    if file.suffix.lower() in USUAL_SUFFIXES:
        return ""
    if file.suffix.lower() in PROXY_SUFFIXES:
        return "a camera's preview copy"
    if is_picture(file):
        return STILL
    try:
        codecs = [stream.codec_context.name for *_, stream in itertools.islice(decode(file), 2)]
    except (ValueError, OSError):
        codecs = []
    if not codecs or codecs[0] in TEXT_CODECS:
        return "no video that FFmpeg can decode"
    return "" if len(codecs) > 1 else STILL


def _holds_frames(folder: Path) -> bool:
    try:
        return len(list(itertools.islice(filter(is_picture, folder.iterdir()), 2))) > 1
    except OSError:  # such as System Volume Information, on a camera's card
        return False


def _refuse_twins(clips: list[Path]) -> None:
    stems = [stem_of(clip).casefold() for clip in clips]
    for stem in stems:
        if len(twins := [clip.name for clip, own in zip(clips, stems) if own == stem]) > 1:
            raise ValueError(f"{' and '.join(twins[:2])} would give results of one name. Rename one.")


def find_clips(options: argparse.Namespace) -> tuple[list[Path], dict[Path, str]]:
    """The clips in --video, and why each other entry is skipped. There are none if --video is itself one clip."""
    folder = options.video
    if not folder or not folder.is_dir() or names_a_file(options.out):
        return [], {}
    given = [path for name in PER_CLIP if (path := getattr(options, name))]
    spoken_for = [*given, options.workflow, *([options.out.resolve()] if options.out else [])]
    entries = [
        each
        for each in sorted(folder.iterdir())
        if not each.name.startswith(".") and not any(path.is_relative_to(each) for path in spoken_for)
    ]
    reasons = {each: _why_not_a_clip(each) if each.is_file() else "a folder with no frames in it" for each in entries}
    clips = [each for each in entries if not reasons[each]]
    if not clips and _holds_frames(folder):
        return [], {}
    stems = {clip.stem for clip in clips}
    for each in filter(_holds_frames, entries):
        if each.name in stems:
            reasons[each] = "frames with the name of a clip"
        else:
            clips.append(each)
    if not clips:
        names = ", ".join(each.name for each in entries[:5]) + ", ..." * (len(entries) > 5)
        raise ValueError(f"{folder} has no clips and no numbered frames. It has {names or 'nothing'}.")
    _refuse_twins(clips)
    used = {*clips, *map(prompt_file, clips), *(named_like(clip, folder) for clip in clips if folder in given)}
    return sorted(clips), {each: reason for each, reason in reasons.items() if each not in used}


def describe_skipped(skipped: dict[Path, str]) -> Iterator[str]:
    """One line for each reason."""
    for reason in dict.fromkeys(skipped.values()):
        names = [each.name for each in skipped if skipped[each] == reason]
        if reason == STILL and len(names) > MAX_STILLS_NAMED:
            advice = "To use frames that lie beside clips, give their pattern, as in shot.####.exr."
            yield f"Skipping {len(names)} pictures, from {names[0]} to {names[-1]}. {advice}"
        else:
            yield f"Skipping {', '.join(names)}: {reason}."
