"""Gaussians in the .ply layout of 3D Gaussian Splatting, which LHM++ exports."""

import itertools
import re
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..gaussians import Gaussians

FIELDS = ("x", "y", "z", "f_dc_0", "f_dc_1", "f_dc_2", "opacity", "scale_0", "scale_1", "scale_2")
QUATERNION = ("rot_1", "rot_2", "rot_3", "rot_0")  # the file has w first
SH_CONSTANT = 0.28209479177387814  # the spherical harmonic of degree 0
MIN_GAUSSIANS, MAX_GAUSSIANS = 16, 2**21
MIN_FINITE_FRACTION = 0.9  # training leaves a few broken Gaussians, which are dropped; more means a damaged file
MAX_HEADER = 2**16
ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {"float": "f4", "float32": "f4", "double": "f8", "float64": "f8", "uchar": "u1", "uint8": "u1", "int": "i4"}


def _table(path: Path) -> np.ndarray:
    """The FIELDS and QUATERNION of each Gaussian [G, 14]. General readers refuse
    the spare bytes that some splat tools leave at the end."""
    with path.open("rb") as file:
        header = re.match(rb"ply\s.*?\bend_header\r?\n", file.read(MAX_HEADER), re.DOTALL)
        if not header:
            raise ValueError("it is not a .ply file")
        lines = [line.split() for line in header[0].decode("latin-1").splitlines()]
        lines = [words for words in lines if words[:1] in (["format"], ["element"], ["property"])]
        if len(lines) < 2 or lines[0][1:2] not in [[name] for name in ORDERS]:
            raise ValueError("it is not binary. Export it as a standard 3D Gaussian Splatting .ply")
        columns = list(itertools.takewhile(lambda words: words[0] == "property", lines[2:]))
        types = {
            words[2]: ORDERS[lines[0][1]] + TYPES[words[1]]
            for words in columns
            if len(words) == 3 and words[1] in TYPES
        }
        if lines[1][1:2] != ["vertex"] or len(types) != len(columns) or not {*FIELDS, *QUATERNION} <= types.keys():
            raise ValueError("it is a mesh, a point cloud or a compressed splat, and not plain Gaussians")
        if not MIN_GAUSSIANS <= (count := int(lines[1][-1])) <= MAX_GAUSSIANS:
            raise ValueError(f"it has {count} Gaussians, and {MIN_GAUSSIANS} to {MAX_GAUSSIANS} are accepted")
        if header.end() + count * (row := np.dtype(list(types.items()))).itemsize > path.stat().st_size:
            raise ValueError("it is cut short")
        file.seek(header.end())
        rows = np.fromfile(file, row, count)
    return np.column_stack([rows[name].astype(np.float32) for name in (*FIELDS, *QUATERNION)])


def read_ply(path: Path) -> Gaussians:
    """Colour that changes with the view is left out."""
    table = _table(path)
    centres, colours, opacity, scales, quaternions = torch.from_numpy(table).split([3, 3, 1, 3, 4], dim=1)
    colours = torch.cat(((0.5 + SH_CONSTANT * colours).clamp(0, 1), opacity.sigmoid()), dim=1)
    finite = (
        torch.cat((centres.square(), colours, scales.exp(), quaternions.norm(dim=1, keepdim=True).log()), 1)
        .isfinite()
        .all(1)
    )
    if finite.sum() < max(MIN_GAUSSIANS, MIN_FINITE_FRACTION * len(finite)):
        raise ValueError("many of its numbers are not finite")
    axes = (
        torch.from_numpy(Rotation.from_quat(quaternions[finite].numpy()).as_matrix()).float()
        * scales[finite].exp()[:, None]
    )
    return Gaussians(centres[finite], axes, colours[finite])
