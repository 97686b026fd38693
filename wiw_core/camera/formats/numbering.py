"""Which frame a pose belongs to, when a solver names each by its image."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

import numpy as np

MAX_SPAN = 2**16  # numbers that spread wider than this are times, and not frames
MAX_NAMED_RUNS = 6


def natural_order(name: str) -> list[str]:
    """A sort key that puts frame_2 before frame_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def are_frames(stamps: np.ndarray) -> bool:
    return bool((stamps == stamps.round()).all() and np.ptp(stamps) < MAX_SPAN)


def _counter(names: Sequence[str]) -> list[float] | None:
    """The number in each name, if the names differ in that alone. It may be a time with decimals."""
    for number in (r"(\d+)", r"(\d+(?:\.\d+)?)"):
        parts = [re.split(number, name) for name in names]
        if len({len(each) for each in parts}) == 1:
            varying = [n for n, column in enumerate(zip(*parts)) if len(set(column)) > 1]
            if len(varying) == 1 and varying[0] % 2:
                return [float(each[varying[0]]) for each in parts]
    return None


def order_images(names: Sequence[str], folder: str = "") -> tuple[list[int], np.ndarray | None]:
    """The indices of the images in playing order, and their numbers if they have any.

    A rig's cameras each have a folder of images with the same names, and `folder` picks one of them.
    """
    paths = [PureWindowsPath(name) for name in names]  # reads both kinds of slash
    chosen, folders = list(range(len(paths))), sorted({path.parent.name for path in paths})
    if len(folders) > 1 and (folder in folders or len({path.name for path in paths}) < len(paths)):
        if folder not in folders:
            raise ValueError(f"it has several cameras. Give camera_name as one of {', '.join(folders[:20])}")
        chosen = [n for n in chosen if paths[n].parent.name == folder]
    numbers = _counter([paths[n].name for n in chosen])
    if numbers is None or len(set(numbers)) < len(numbers) or not np.isfinite(numbers).all():
        return sorted(chosen, key=lambda n: natural_order(names[n])), None
    return [chosen[n] for n in np.argsort(numbers)], np.sort(numbers)


def in_words(frames: np.ndarray) -> str:
    """Ascending whole numbers, as "frames 3 to 6, 9"."""
    runs = np.split(frames.astype(int), np.flatnonzero(np.diff(frames) > 1) + 1)
    words = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:MAX_NAMED_RUNS]]
    rest = sum(map(len, runs[MAX_NAMED_RUNS:]))
    return f"frame{'s' * (len(frames) > 1)} {', '.join(words)}" + (f" and {rest} more" if rest else "")
