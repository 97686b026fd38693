"""Which of a track's poses falls on which of a clip's frames."""

import dataclasses
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..camera import Camera
from .numbering import are_frames, in_words
from .track import CameraTrack

Length = Literal["auto", "stretch to the clip", "one pose a frame"]
LENGTHS = get_args(Length)
USUAL_FIRST_NUMBERS = (0, 1, 1001)  # of a clip's frames: in scripts, in FFmpeg and Blender, and in visual effects
MIN_COVERAGE = 2 / 3  # numbers that end earlier in the clip are of images picked from it and counted afresh
GAP_STEPS = 1.5  # poses this many usual steps apart have lost one between them
SAME_FRAME = 0.05  # frames: how far a time that was written with few decimals is from its frame


class Placed(NamedTuple):
    camera: Camera  # a pose for each frame
    notes: tuple[str, ...]


def counted_in_frames(track: CameraTrack, frame_rate: float) -> CameraTrack:
    """`track` with frame numbers, if its stamps are the seconds at which frames begin at that rate."""
    frames = track.stamps * frame_rate
    whole = frames.round()
    if track.numbered or len(frames) < 2 or np.abs(frames - whole).max() > SAME_FRAME or np.diff(whole).min() != 1:
        return track
    return dataclasses.replace(track, stamps=whole, numbered="frames") if are_frames(whole) else track


def _number_of_first_frame(track: CameraTrack, frames: int, clip_number: int) -> float | None:
    """The track's number for the clip's first frame, if all its numbers fall within the clip and reach far enough."""
    first, last = track.stamps[[0, -1]]
    if track.first_number is not None:
        candidates = [track.first_number]
    else:  # a start from 0 and a start from 1 may both fit; then one that puts a pose on an end of the clip wins
        usual = sorted(USUAL_FIRST_NUMBERS, key=lambda n: (n != first, n != last - frames + 1, -n))
        candidates = usual if clip_number == 1 else [clip_number, *usual]
    return next((n for n in candidates if n <= first and MIN_COVERAGE * frames < last - n + 1 <= frames), None)


def _start_on_own_frames(track: CameraTrack, frames: int, length: Length, clip_number: int | None) -> float | None:
    """The track's number for the clip's first frame, or None if it should be stretched instead."""
    first, last = track.stamps[[0, -1]]
    if not track.numbered:
        return None
    if last - first + 1 == frames:
        return first
    if length == "stretch to the clip":
        return None
    if clip_number is None:  # a new camera may be from any clip, so only a solver's lost frames tie it to this one
        has_lost_some = track.numbered == "images" and (len(track.missing()) or first not in USUAL_FIRST_NUMBERS)
        return _number_of_first_frame(track, frames, 1) if has_lost_some else None
    # The clip may be a trimmed part of what was tracked. A video's frames count from 1, and some tracks' from 0.
    start = clip_number - (first == 0 and clip_number > 0)
    if (clip_number != 1 or length == "one pose a frame") and first <= start <= last - frames + 1:
        return start
    return _number_of_first_frame(track, frames, clip_number)


def _gap_notes(track: CameraTrack, wanted: np.ndarray) -> list[str]:
    stamps, notes = track.stamps, []
    outside = (wanted < stamps[0]) | (wanted > stamps[-1])
    steps, after = np.diff(stamps), np.searchsorted(stamps, wanted).clip(1, len(stamps) - 1)
    in_gap = steps[after - 1] > GAP_STEPS * (1 if track.numbered else np.median(steps))
    nearest = np.minimum(wanted - stamps[after - 1], stamps[after] - wanted)
    if (bridged := in_gap & ~outside & (nearest > (wanted[-1] - wanted[0]) / len(wanted) / 2)).any():
        notes.append(f"The file has no pose for {in_words(np.flatnonzero(bridged))}. The path is bridged there.")
    if outside.any():
        notes.append(
            f"The file has no pose for {in_words(np.flatnonzero(outside))}, if its number {wanted[0]:.0f} is frame 0. "
            "The camera holds still there."
        )
    return notes


def place(track: CameraTrack, frames: int, length: Length, clip_number: int | None = None) -> Placed:
    """For a clip's own matchmove, `clip_number` is the number of the clip's first frame. Notes count from 0."""
    count = len(track.camera)
    if count == 1:
        return Placed(track.camera[[0] * frames], ())
    start = _start_on_own_frames(track, frames, length, clip_number)
    if start is not None:
        wanted = start + np.arange(frames)
        notes = _gap_notes(track, wanted)
        if track.stamps[0] < wanted[0] or track.stamps[-1] > wanted[-1]:
            notes.append(f"The clip takes the file's frames {wanted[0]:.0f} to {wanted[-1]:.0f}.")
        return Placed(track.at(wanted), tuple(notes))
    if count == frames:
        return Placed(track.camera, ())
    if length == "one pose a frame":
        raise ValueError(f"The path has {count} poses and the shot {frames} frames. Stretch it, or trim one.")
    wanted = np.linspace(track.stamps[0], track.stamps[-1], frames)
    stretched = f"The file's {count} poses are spread over {frames} frames, from the first to the last."
    return Placed(track.at(wanted), (stretched, *_gap_notes(track, wanted)))
