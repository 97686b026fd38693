"""Find the depth among an EXR's channels."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..media.exr import HALF_MAX, read_exr

COLOURS = ("R", "G", "B", "Y", "V")


def _depth_names(path: Path, names: Sequence[str]) -> list[str]:
    """The name of the depth pass. A file with none gives its colour channels, or its only channel."""
    for wanted in (r"(.*\.)?z", r"(.*[._])?depth(\.[b-z])?", r".*depth.*(?<!\.a)|z\.[b-z]"):
        found = [name for name in names if re.fullmatch(wanted, name, re.IGNORECASE)]
        # A Z in any other layer is part of a normal or a position.
        alone = [name for name in found if name.lower().split(".")[0] == "z"]
        if found := [name for name in found if "depth" in name.lower()] or alone:
            layer = found[-1].rpartition(".")[0]
            is_colour = layer and found[-1].rpartition(".")[2].upper() in ("R", "G", "B")
            return [name for name in found if name.rpartition(".")[0] == layer] if is_colour else found[-1:]
    if colours := [name for name in names if name in COLOURS] or list(names[: len(names) == 1]):
        return colours
    raise ValueError(f"{path.name} has no depth channel. It has: {', '.join(names)}.")


def without_blank_channels(pixels: np.ndarray) -> np.ndarray:
    """Of [H, W, C], the one channel that holds anything if the others are blank, as after a shuffle into red."""
    if pixels.shape[-1] == 1:
        return pixels
    planes = np.moveaxis(pixels, -1, 0)
    low, high = (np.array([each.reduce(plane, axis=None) for plane in planes]) for each in (np.fmin, np.fmax))
    for used in (high > low, high > 0):
        if used.sum() == 1:
            return pixels[..., used]
    return pixels


def read_depth_pass(path: Path) -> np.ndarray:
    """[H, W, 1], or 3 for a picture. It is NaN, which is unknown, beyond the data window."""
    channels = read_exr(path, np.nan).channels
    pixels = np.stack([channels[name] for name in _depth_names(path, list(channels))], axis=-1)
    if "A" in channels and not np.nan_to_num(pixels).any() and np.fmax.reduce(channels["A"], axis=None) > 1:
        pixels = channels["A"][..., None]  # no matte is above 1, so the depth was shuffled into the alpha
    pixels[pixels == HALF_MAX] = np.inf  # where a renderer's sky lands in a file of half floats
    return without_blank_channels(pixels)
