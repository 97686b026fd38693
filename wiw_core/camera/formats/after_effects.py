"""A camera layer's keyframes, as After Effects copies them to the clipboard and as trackers export them for it.

Its axes are OpenCV's, and its unit is the composition's pixel. The text has each key's value, but not its easing.
"""

import itertools
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from ..poses import aimed
from .lenses import NOMINAL_SIZE, StoredIntrinsics
from .lines import HEADER_LINES, NUMBER, Line, numbers, raw_lines
from .numbering import MAX_SPAN
from .track import CameraTrack, make_track, matrices, require_few_enough

POSITION, TARGET, ORIENTATION = "Transform Position", "Transform Point of Interest", "Transform Orientation"
ZOOM = "Camera Options Zoom"
SEPARATE_POSITIONS = tuple(f"Transform {axis} Position" for axis in "XYZ")
TURNS = tuple(f"Transform {axis} Rotation" for axis in "XYZ")
WIDTHS = {POSITION: 3, TARGET: 3, ORIENTATION: 3, ZOOM: 1} | dict.fromkeys(SEPARATE_POSITIONS + TURNS, 1)
OTHER_NAMES = {"Transform Rotation": TURNS[2]}
SETTINGS = ("Source Width", "Source Height", "Comp Pixel Aspect Ratio")
PLACEHOLDER_SIZE = (100, 100)  # stated for a layer that has no picture of its own

Keys = dict[str, np.ndarray]  # for each property, rows of a frame and its values. A constant's frame is NaN


def is_keyframe_data(path: Path) -> bool:
    lines = itertools.islice(raw_lines(path), HEADER_LINES)
    return any(text.replace('"', " ").split()[:3] == ["Adobe", "After", "Effects"] for _, text in lines)


def _parse(path: Path) -> tuple[Keys, dict[str, float]]:
    keys: dict[str, list[list[float]]] = {}
    settings, current, count = {}, None, 0
    for number, text in raw_lines(path):
        # Commas do not separate here: "2666,7" would read as a key at frame 2666.
        if not (words := text.partition("#")[0].replace('"', " ").split()) or words[0] == "Frame":
            continue
        if NUMBER.match(words[0]):
            if current:
                if "," in "".join(words):
                    raise ValueError(f"line {number} has a comma. Decimals need a point, and columns a tab")
                width = WIDTHS[current]
                values = numbers(Line(number, words), (width, width + 1), f"a frame and {width} for {current}")
                keys[current].append([np.nan, *values][-width - 1 :])
                require_few_enough(count := count + 1)
        elif (setting := " ".join(words[:-1])) in SETTINGS:
            (settings[setting],) = numbers(Line(number, words[-1:]), (1,), setting)
        elif (title := " ".join(words)) == "Expression Data" and current:
            raise ValueError(f"{current} has an expression. Use Convert Expression to Keyframes, and copy those")
        elif (current := OTHER_NAMES.get(title, title if title in WIDTHS else None)) is not None:
            if current in keys:
                raise ValueError(f"line {number} starts a second {current}. Copy the keyframes of the camera alone")
            keys[current] = []
    tables = {name: np.array(sorted(rows)) for name, rows in keys.items() if rows}
    for name, table in tables.items():
        if not (np.diff(table[:, 0]) > 0).all():
            raise ValueError(f"{name} repeats a frame, or has a row with a value missing")
    return tables, settings


def _values(keys: Keys, name: str, frames: np.ndarray) -> np.ndarray:
    """[N, width]: straight from key to key, and zero for a property that was not copied."""
    table = keys.get(name, np.zeros((1, 1 + WIDTHS[name])))
    return np.column_stack([np.interp(frames, np.nan_to_num(table[:, 0]), column) for column in table.T[1:]])


def _rotations(keys: Keys, frames: np.ndarray, position: np.ndarray) -> np.ndarray:
    """The camera aims at its point of interest, then takes its orientation, and then its X, Y and Z rotations."""
    if len(table := keys.get(ORIENTATION, np.empty(0))) > 1:  # it goes the short way round, as from 359° to 1°
        arc = Slerp(table[:, 0], Rotation.from_euler("XYZ", table[:, 1:], degrees=True))
        orientation = arc(frames.clip(table[0, 0], table[-1, 0]))
    else:
        orientation = Rotation.from_euler("XYZ", _values(keys, ORIENTATION, frames), degrees=True)
    turns = Rotation.from_euler("XYZ", np.hstack([_values(keys, name, frames) for name in TURNS]), degrees=True)
    rotation = (orientation * turns).as_matrix()
    if TARGET not in keys:
        return rotation
    if not (sights := _values(keys, TARGET, frames) - position).any(1).all():
        raise ValueError("the camera stands on its point of interest")
    return np.stack([aimed(sight, np.array([0, 1, 0])) for sight in sights]) @ rotation


def _notes(keys: Keys) -> tuple[str, ...]:
    notes = []
    if any((np.diff(table[:, 0]) > 1).any() for table in keys.values()):
        notes.append("After Effects does not copy easing or curves, so the path goes straight from key to key.")
    if not keys.keys() & {TARGET, ORIENTATION, *TURNS}:
        notes.append("The keyframes have no Point of Interest, Orientation or Rotation, so the camera does not turn.")
    return tuple(notes)


def read_keyframes(path: Path) -> CameraTrack:
    keys, settings = _parse(path)
    has_position = bool(keys.keys() & {POSITION, *SEPARATE_POSITIONS})
    if not keys.keys() - {ZOOM} or (TARGET in keys and not has_position):
        raise ValueError("it has no Position. Copy a camera's Transform and Zoom, with After Effects in English")
    keyed = np.concatenate([table[:, 0] for table in keys.values()])
    keyed = keyed[np.isfinite(keyed)] if np.isfinite(keyed).any() else np.zeros(1)
    if np.ptp(keyed) > MAX_SPAN:
        raise ValueError(f"its keys span more than {MAX_SPAN} frames")
    frames = np.arange(np.floor(keyed.min()), np.ceil(keyed.max()) + 1)
    separate = np.hstack([_values(keys, name, frames) for name in SEPARATE_POSITIONS])
    position = _values(keys, POSITION, frames) if POSITION in keys else separate
    size = (int(settings.get("Source Width", 0)), int(settings.get("Source Height", 0)))
    stored: StoredIntrinsics = "full"
    if min(size) < 1 or size == PLACEHOLDER_SIZE:
        size, stored = NOMINAL_SIZE, "focal"
    zoom, intrinsics = _values(keys, ZOOM, frames), None
    if ZOOM in keys:
        across = zoom / (settings.get("Comp Pixel Aspect Ratio") or 1)
        intrinsics = np.hstack((across, zoom, np.tile(size, (len(frames), 1)) / 2))
    # A layer that is as far away as the zoom shows at its own size, so that is where a composition's subject stands.
    distance = np.linalg.norm(_values(keys, TARGET, frames)[0] - position[0]) if TARGET in keys else zoom[0, 0]
    return make_track(
        matrices(_rotations(keys, frames, position), position),
        intrinsics,
        size,
        frames,
        stored,
        numbered="frames",
        subject_distance=float(distance),
        notes=_notes(keys),
    )
